//! Pairs indistinguishable steps so that only unavoidable changes count as fixed or broken.

use std::collections::{HashMap, VecDeque};

use super::{Metric, Side};
use crate::analysis::Outcome;

/// Ever coarser classes of outcomes. Steps are paired within a class before the next is tried.
const CLASSIFIERS: [fn(Outcome) -> &'static str; 4] = [
    Outcome::label,
    Outcome::name,
    |outcome| if outcome == Outcome::Hit { "hit" } else { "not a hit" },
    |_| "any",
];

/// Pairs the step `indices` of A with those of B, until one side has none left.
pub fn pair_steps(sides: &[Side; 2], mut indices: [Vec<usize>; 2]) -> Vec<[usize; 2]> {
    let get_outcome = |side: usize, index: usize| sides[side].scored_run.scores[index].outcome;
    let sort_steps = |side: usize, indices: &mut Vec<usize>| {
        // Both metrics are non-negative, so their bit patterns sort as their values do.
        indices.sort_by_cached_key(|index| {
            let outcome = get_outcome(side, *index);
            let values = [Metric::CenterError, Metric::Latency].map(|metric| {
                metric.measure_step(sides[side].scored_run, *index).map(f64::to_bits)
            });
            (outcome.is_scored(), outcome.label(), values, *index)
        });
    };
    let mut pairs = Vec::new();
    sort_steps(0, &mut indices[0]);
    for classify in CLASSIFIERS {
        sort_steps(1, &mut indices[1]);
        let mut queues: HashMap<_, VecDeque<_>> = HashMap::new();
        for index_b in indices[1].drain(..) {
            queues.entry(classify(get_outcome(1, index_b))).or_default().push_back(index_b);
        }
        indices[0].retain(|index_a| {
            let queue = queues.get_mut(classify(get_outcome(0, *index_a)));
            let index_b = queue.and_then(VecDeque::pop_front);
            pairs.extend(index_b.map(|index_b| [*index_a, index_b]));
            index_b.is_none()
        });
        indices[1].extend(queues.into_values().flatten());
    }
    pairs
}
