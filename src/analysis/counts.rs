//! Counts of outcomes.

use std::{fmt, ops::Add};

use serde::Serialize;

use super::{Outcome, StepScore, UnscoredReason};
use crate::{model::Judgment, support::format_count};

/// The number of steps with each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OutcomeCounts {
    /// The sum of the other fields.
    pub steps: usize,
    pub hits: usize,
    pub misses: usize,
    /// Responses with no usable point.
    pub protocol_failures: usize,
    /// Failures of the transport or the endpoint.
    pub errors: usize,
    pub timeouts: usize,
    pub unscored: usize,
}

impl OutcomeCounts {
    pub fn record(&mut self, outcome: Outcome) {
        let count = match outcome {
            Outcome::Unscored(UnscoredReason::NoPointer) => return,
            Outcome::Hit => &mut self.hits,
            Outcome::Miss => &mut self.misses,
            Outcome::Protocol(_) => &mut self.protocol_failures,
            Outcome::Error => &mut self.errors,
            Outcome::Timeout => &mut self.timeouts,
            Outcome::Unscored(_) => &mut self.unscored,
        };
        *count += 1;
        self.steps += 1;
    }

    /// The denominator of the hit rate.
    pub fn scored_count(&self) -> usize {
        self.steps - self.unscored
    }

    /// Hits over scored steps, if any step is scored.
    pub fn hit_rate(&self) -> Option<f64> {
        (self.scored_count() > 0).then(|| self.hits as f64 / self.scored_count() as f64)
    }
}

impl Add for OutcomeCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            steps: self.steps + other.steps,
            hits: self.hits + other.hits,
            misses: self.misses + other.misses,
            protocol_failures: self.protocol_failures + other.protocol_failures,
            errors: self.errors + other.errors,
            timeouts: self.timeouts + other.timeouts,
            unscored: self.unscored + other.unscored,
        }
    }
}

/// The hits, as `1,060 / 1,581`.
impl fmt::Display for OutcomeCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} / {}", format_count(self.hits), format_count(self.scored_count()))
    }
}

/// The number of clicks that the operator has labeled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LabelCounts {
    pub right: usize,
    pub wrong: usize,
}

impl LabelCounts {
    pub fn from_scores<'a>(scores: impl IntoIterator<Item = &'a StepScore>) -> Self {
        let mut counts = Self::default();
        for judgment in scores.into_iter().filter_map(|score| score.judgment) {
            match judgment {
                Judgment::Right => counts.right += 1,
                Judgment::Wrong => counts.wrong += 1,
            }
        }
        counts
    }

    pub fn total(self) -> usize {
        self.right + self.wrong
    }
}

/// `3 right, 5 wrong`.
impl fmt::Display for LabelCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} right, {} wrong", format_count(self.right), format_count(self.wrong))
    }
}
