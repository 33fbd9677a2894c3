//! Prepares a group's samples for scoring, and counts the hits of each candidate.

use std::collections::HashMap;

use rayon::prelude::*;

use super::Candidate;
use crate::{
    analysis::{Sample, subsample_evenly},
    geometry::Space,
};

const MAX_SCORED_SAMPLE_COUNT: usize = 1500;
/// Maximum number of predictions per target, since repeats are not independent.
const MAX_REPEAT_COUNT: usize = 2;
/// Factor that moves a prediction far out of bounds.
const OUT_OF_BOUNDS_FACTOR: f64 = -1e6;
/// Number of samples per parallel task.
const CHUNK_SIZE: usize = 2048;

/// Subsamples `samples`, drops repeats of a target, and sorts the rest by screenshot size.
pub fn select_independent_samples(samples: &[Sample]) -> Vec<Sample> {
    let mut predictions_by_target: HashMap<_, Vec<_>> = HashMap::new();
    let mut selected = Vec::new();
    for sample in subsample_evenly(samples, MAX_SCORED_SAMPLE_COUNT) {
        let target = (sample.size, sample.center.to_array().map(f64::to_bits));
        let predictions = predictions_by_target.entry(target).or_default();
        if predictions.len() < MAX_REPEAT_COUNT && !predictions.contains(&sample.predicted) {
            predictions.push(sample.predicted);
            selected.push(sample.clone());
        }
    }
    selected.sort_by_key(|sample| sample.size);
    selected
}

/// Permutes the predictions within each screenshot size, so that none keeps its own target.
pub fn shuffle_pairs(samples: &[Sample]) -> Vec<Sample> {
    let mut shuffled = samples.to_vec();
    for same_size in shuffled.chunk_by_mut(|a, b| a.size == b.size) {
        if let [sample] = same_size {
            sample.predicted *= OUT_OF_BOUNDS_FACTOR;
            continue;
        }
        let mut predictions: Vec<_> = same_size.iter().map(|sample| sample.predicted).collect();
        predictions.rotate_left(same_size.len() / 2);
        for (sample, predicted) in same_size.iter_mut().zip(predictions) {
            sample.predicted = predicted;
        }
    }
    shuffled
}

#[derive(Clone, Copy, Default)]
struct HitCounts {
    hits: usize,
    fixed: usize,
    broken: usize,
}

/// Counts the `samples` that each candidate hits, and those that it fixes and breaks.
///
/// The baseline is each sample's score, or its hit in `current` if it has none. Returns the number
/// of hits in the baseline.
pub fn count_hits(candidates: &mut [Candidate], samples: &[Sample], current: Space) -> usize {
    let count_in_chunk = |samples: &[Sample]| {
        let baseline: Vec<_> = Sample::project(samples, &current)
            .map(|(sample, point)| sample.scored_hit.unwrap_or_else(|| sample.is_hit_by(point)))
            .collect();
        let count_candidate = |candidate: &Candidate| {
            let mut counts = HitCounts::default();
            for ((sample, point), &was_hit) in
                Sample::project(samples, &candidate.space).zip(&baseline)
            {
                let is_hit = sample.is_hit_by(point);
                counts.hits += usize::from(is_hit);
                counts.fixed += usize::from(is_hit && !was_hit);
                counts.broken += usize::from(!is_hit && was_hit);
            }
            counts
        };
        candidates.iter().map(count_candidate).collect::<Vec<_>>()
    };
    let chunks: Vec<_> = samples.par_chunks(CHUNK_SIZE).map(count_in_chunk).collect();
    for chunk in chunks {
        for (candidate, counts) in candidates.iter_mut().zip(chunk) {
            candidate.hits += counts.hits;
            candidate.fixed += counts.fixed;
            candidate.broken += counts.broken;
        }
    }
    candidates.first().map_or(0, |first| first.hits + first.broken - first.fixed)
}
