//! Hit rate, center error and latency, each with its sample size.

use std::{collections::HashMap, ops::Add};

use rayon::prelude::*;
use serde::Serialize;

use super::{Outcome, OutcomeCounts, ScoredRun};
use crate::{
    geometry::format_number,
    support::{format_count, format_percent},
};

/// The standard normal quantile for a two-sided 95% confidence interval.
const Z_95: f64 = 1.96;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SummaryStatistics {
    pub median: f64,
    pub mean: f64,
    pub count: usize,
}

impl SummaryStatistics {
    /// Returns `None` if `values` is empty.
    pub fn from_values(mut values: Vec<f64>) -> Option<Self> {
        let count = values.len();
        if count == 0 {
            return None;
        }
        let mut select_nth = |index| *values.select_nth_unstable_by(index, f64::total_cmp).1;
        let median = select_nth(count / 2).midpoint(select_nth((count - 1) / 2));
        Some(Self { median, mean: values.iter().sum::<f64>() / count as f64, count })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metrics {
    /// The outcomes. Each step is a first attempt, since nothing is retried.
    #[serde(flatten)]
    pub counts: OutcomeCounts,
    /// The 95% confidence interval of the hit rate, with a task's repeats counted as one cluster.
    pub interval: Option<[f64; 2]>,
    /// The distance to the target's center, on the 0–1000 plane.
    #[serde(rename = "centre_error")]
    pub center_error: Option<SummaryStatistics>,
    /// The response time, in milliseconds.
    pub latency_ms: Option<SummaryStatistics>,
}

impl Metrics {
    /// The headings of [`Self::format_cells`].
    pub const HEADINGS: [&str; 9] = [
        "Hits",
        "Rate",
        "95% interval",
        "Center error",
        "Protocol failures",
        "Errors",
        "Timeouts",
        "Unscored",
        "Latency",
    ];

    pub fn compute(scored_run: &ScoredRun, steps: &[usize]) -> Self {
        let center_errors = steps
            .par_iter()
            .filter_map(|index| scored_run.scored_step(*index).center_error())
            .collect();
        Self::with_center_errors(scored_run, steps, center_errors)
    }

    /// Like [`Self::compute`], for a caller that already has the `center_errors` of `steps`.
    pub(super) fn with_center_errors(
        scored_run: &ScoredRun,
        steps: &[usize],
        center_errors: Vec<f64>,
    ) -> Self {
        let mut counts = OutcomeCounts::default();
        let mut counts_by_task: HashMap<_, OutcomeCounts> = HashMap::new();
        let mut latencies = Vec::new();
        for &index in steps {
            let outcome = scored_run.scores[index].outcome;
            let metadata = scored_run.run.steps[index].metadata();
            counts.record(outcome);
            if !matches!(outcome, Outcome::Timeout | Outcome::Error) {
                latencies.extend(metadata.latency_ms);
            }
            if let Some(task) = &metadata.task {
                counts_by_task.entry(task).or_default().record(outcome);
            }
        }
        Self {
            counts,
            interval: compute_confidence_interval(counts, counts_by_task.into_values().collect()),
            center_error: SummaryStatistics::from_values(center_errors),
            latency_ms: SummaryStatistics::from_values(latencies),
        }
    }

    /// Formats each metric. Center error and latency are medians.
    pub fn format_cells(&self) -> [String; 9] {
        let counts = self.counts;
        let placeholder = || "–".to_owned();
        // Without targets a step can fail but never hit, so a rate would always be zero.
        let has_rate = counts.hits + counts.misses > 0 || counts.unscored == 0;
        let (rate, interval) =
            if has_rate { (counts.hit_rate(), self.interval) } else { (None, None) };
        [
            if has_rate { counts.to_string() } else { placeholder() },
            rate.map_or_else(placeholder, format_percent),
            interval.map_or_else(placeholder, |[low, high]| {
                format!("{:.1}–{}", low * 100.0, format_percent(high))
            }),
            self.center_error.map_or_else(placeholder, |error| {
                format!("{:.1} (n={})", error.median, format_count(error.count))
            }),
            format_count(counts.protocol_failures),
            format_count(counts.errors),
            format_count(counts.timeouts),
            format_count(counts.unscored),
            self.latency_ms.map_or_else(placeholder, |latency| {
                format!("{} ms", format_number(latency.median, 0))
            }),
        ]
    }
}

/// The Wilson score interval of the hit rate, on the effective sample size from the cluster-robust
/// variance. Each of `tasks` is a cluster, and so is each remaining step of `counts`.
fn compute_confidence_interval(
    counts: OutcomeCounts,
    mut tasks: Vec<OutcomeCounts>,
) -> Option<[f64; 2]> {
    let rate = counts.hit_rate()?;
    let total = counts.scored_count() as f64;
    tasks.retain(|task| task.scored_count() > 0);
    let clustered = tasks.iter().copied().fold(OutcomeCounts::default(), Add::add);
    let singleton_count = (counts.scored_count() - clustered.scored_count()) as f64;
    let singleton_hits = (counts.hits - clustered.hits) as f64;
    let cluster_count = tasks.len() as f64 + singleton_count;

    let task_residuals =
        tasks.iter().map(|task| task.hits as f64 - rate * task.scored_count() as f64);
    let squared_residuals = task_residuals.map(|residual| residual.powi(2)).sum::<f64>()
        + singleton_hits * (1.0 - rate).powi(2)
        + (singleton_count - singleton_hits) * rate.powi(2);
    let effective_size = if squared_residuals > 0.0 {
        rate * (1.0 - rate) * total * total / squared_residuals
    } else {
        cluster_count
    };
    Some(compute_wilson_interval(rate, effective_size.clamp(cluster_count.min(total), total)))
}

fn compute_wilson_interval(rate: f64, sample_size: f64) -> [f64; 2] {
    let z_squared = Z_95.powi(2);
    let center = rate + z_squared / (2.0 * sample_size);
    let margin =
        (z_squared * (rate * (1.0 - rate) + z_squared / (4.0 * sample_size)) / sample_size).sqrt();
    let denominator = 1.0 + z_squared / sample_size;
    [center - margin, center + margin].map(|bound| (bound / denominator).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilson_interval_matches_the_reference_value() {
        let actual = compute_wilson_interval(0.7, 10.0).map(|bound| format_number(bound, 4));
        assert_eq!(actual, ["0.3968", "0.8922"]);
    }

    #[test]
    fn median_of_an_even_count_is_the_midpoint() {
        let actual = SummaryStatistics::from_values(vec![9.0, 1.0, 2.0, 4.0]);
        assert_eq!(actual, Some(SummaryStatistics { median: 3.0, mean: 4.0, count: 4 }));
    }
}
