//! The change in each metric over the matched steps, and its significance.

use std::collections::HashMap;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::{Pair, Side};
use crate::{
    analysis::{Outcome, ScoredRun, SummaryStatistics},
    geometry::format_number,
    support::{format_count, format_percent},
};

/// Changes of at most this magnitude are rounding errors, and count as ties in the sign test.
const TIE_TOLERANCE: f64 = 1e-9;

/// A quantity that is compared. The serialized names are part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumIter)]
pub enum Metric {
    /// The fraction of hits among the pairs that are scored on the first side.
    #[serde(rename = "Hit rate")]
    HitRate,
    /// The median distance to the target's center on the 0–1000 plane.
    #[serde(rename = "Centre error")]
    CenterError,
    /// The number of protocol failures.
    #[serde(rename = "Protocol failures")]
    ProtocolFailures,
    /// The number of transport and endpoint errors.
    Errors,
    /// The number of timeouts.
    Timeouts,
    /// The median latency in milliseconds.
    Latency,
}

impl Metric {
    /// The name in tables.
    pub const fn label(self) -> &'static str {
        match self {
            Self::HitRate => "Hit rate",
            Self::CenterError => "Center error",
            Self::ProtocolFailures => "Protocol failures",
            Self::Errors => "Errors",
            Self::Timeouts => "Timeouts",
            Self::Latency => "Latency",
        }
    }

    /// The value of the step at `index`. Counts and rates use 0 or 1.
    pub(super) fn measure_step(self, scored_run: &ScoredRun, index: usize) -> Option<f64> {
        let outcome = scored_run.scores[index].outcome;
        match self {
            Self::HitRate => Some(f64::from(outcome == Outcome::Hit)),
            Self::CenterError => scored_run.scored_step(index).center_error(),
            Self::ProtocolFailures => Some(f64::from(matches!(outcome, Outcome::Protocol(_)))),
            Self::Errors => Some(f64::from(outcome == Outcome::Error)),
            Self::Timeouts => Some(f64::from(outcome == Outcome::Timeout)),
            Self::Latency => scored_run.run.steps[index].metadata().latency_ms,
        }
    }

    fn measure_pair(self, sides: &[Side; 2], pair: &Pair) -> Option<[f64; 2]> {
        // A step that is unscored only on the second side counts against that side's hit rate.
        if self == Self::HitRate && !pair.outcomes[0].is_scored() {
            return None;
        }
        // A protocol failure with no target is no evidence of the other side's hit rate.
        let has_target = |side: usize| {
            sides[side].scored_run.scored_step(pair.steps[side]).step.target.is_some()
        };
        if self == Self::HitRate
            && !pair.outcomes[1].is_scored()
            && !has_target(0)
            && !has_target(1)
        {
            return None;
        }
        let measure = |side: usize| self.measure_step(sides[side].scored_run, pair.steps[side]);
        Some([measure(0)?, measure(1)?])
    }

    fn aggregate_values(self, values: Vec<f64>) -> Option<f64> {
        let statistics = SummaryStatistics::from_values(values)?;
        Some(match self {
            Self::HitRate => statistics.mean,
            Self::CenterError | Self::Latency => statistics.median,
            Self::ProtocolFailures | Self::Errors | Self::Timeouts => {
                statistics.mean * statistics.count as f64
            }
        })
    }

    fn format_value(self, value: f64) -> String {
        match self {
            Self::HitRate => format_percent(value),
            Self::CenterError => format_number(value, 1),
            Self::ProtocolFailures | Self::Errors | Self::Timeouts => {
                format_count(value.round() as usize)
            }
            Self::Latency => format!("{value:.0} ms"),
        }
    }
}

/// How one metric differs over the matched steps.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    #[serde(rename = "figure")]
    pub metric: Metric,
    /// Its formatted value on each side.
    pub values: [String; 2],
    /// The second value minus the first, formatted.
    pub change: String,
    /// The two-sided p-value of the sign test.
    pub p_value: f64,
}

impl Difference {
    /// Whether the change is statistically significant, in words.
    pub fn describe_significance(&self) -> String {
        match self.p_value {
            ..0.001 => "statistically significant (p < 0.001)".into(),
            p @ ..0.05 => format!("statistically significant (p = {p:.3})"),
            _ => "not significant".into(),
        }
    }
}

/// One observation of the sign test. The pairs within it are not independent.
#[derive(PartialEq, Eq, Hash)]
enum SamplingUnit<'a> {
    Task(&'a str),
    AmbiguousGroup(usize),
    Step(usize),
}

/// The difference in each metric that at least one of `pairs` has on both sides.
pub(super) fn compute_differences(sides: &[Side; 2], pairs: &[Pair]) -> Vec<Difference> {
    Metric::iter().filter_map(|metric| compute_difference(metric, sides, pairs)).collect()
}

fn compute_difference(metric: Metric, sides: &[Side; 2], pairs: &[Pair]) -> Option<Difference> {
    let mut values_a = Vec::new();
    let mut values_b = Vec::new();
    let mut changes: HashMap<SamplingUnit, f64> = HashMap::new();
    for pair in pairs {
        let Some([value_a, value_b]) = metric.measure_pair(sides, pair) else { continue };
        values_a.push(value_a);
        values_b.push(value_b);
        if value_a == value_b {
            continue;
        }
        let task = sides[0].scored_run.run.steps[pair.steps[0]].metadata().task.as_deref();
        let unit = match (task, pair.ambiguous_group) {
            (Some(task), _) => SamplingUnit::Task(task),
            (None, Some(group)) => SamplingUnit::AmbiguousGroup(group),
            (None, None) => SamplingUnit::Step(pair.steps[0]),
        };
        *changes.entry(unit).or_default() += value_b - value_a;
    }
    let value_a = metric.aggregate_values(values_a)?;
    let value_b = metric.aggregate_values(values_b)?;
    let increase_count = changes.values().filter(|change| **change > TIE_TOLERANCE).count();
    let decrease_count = changes.values().filter(|change| **change < -TIE_TOLERANCE).count();
    let sign = if value_b < value_a { "−" } else { "+" };
    Some(Difference {
        metric,
        values: [metric.format_value(value_a), metric.format_value(value_b)],
        change: format!("{sign}{}", metric.format_value((value_b - value_a).abs())),
        p_value: compute_sign_test(increase_count, decrease_count),
    })
}

/// The two-sided binomial p-value for equally likely increases and decreases.
fn compute_sign_test(increase_count: usize, decrease_count: usize) -> f64 {
    let trial_count = (increase_count + decrease_count) as f64;
    let mut log_probability = -trial_count * std::f64::consts::LN_2;
    let mut tail = 0.0;
    for successes in (0..=increase_count.min(decrease_count)).map(|count| count as f64) {
        tail += log_probability.exp();
        log_probability += ((trial_count - successes) / (successes + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}
