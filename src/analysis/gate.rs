//! The minimum hit rate that a build requires of a run.

use std::path::PathBuf;

use super::ScoredRun;
use crate::support::{format_count, format_percent, pluralize};

/// Why a run does not pass a minimum hit rate.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GateError {
    /// No step has a target.
    #[error("no step is scored, so the hit rate cannot be checked")]
    NothingScored,
    /// A file could not be read, and the number of its steps is unknown.
    #[error("{} could not be read, so the hit rate cannot be checked", .0.display())]
    UnreadableFile(PathBuf),
    #[error("the hit rate is {}, below {}", .counts.describe(), format_percent(*.minimum))]
    BelowMinimum { counts: GateCounts, minimum: f64 },
}

/// The steps that a gate counts. Missing data counts as a failure, so it cannot raise the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateCounts {
    hit_count: usize,
    scored_count: usize,
    /// Steps that have a target and could not be scored.
    incomplete_count: usize,
    unreadable_row_count: usize,
    /// Pointer steps that have no target, and so are not counted.
    untargeted_count: usize,
}

impl GateCounts {
    fn total(self) -> usize {
        self.scored_count + self.incomplete_count + self.unreadable_row_count
    }

    fn hit_rate(self) -> f64 {
        self.hit_count as f64 / self.total() as f64
    }

    /// The rate, with the counts behind it.
    pub fn describe(self) -> String {
        let mut parts =
            vec![format!("{} / {}", format_count(self.hit_count), format_count(self.total()))];
        if self.incomplete_count > 0 {
            let steps = pluralize(self.incomplete_count, "step");
            parts.push(format!("counting {steps} with a target and no usable size or point"));
        }
        if self.unreadable_row_count > 0 {
            parts.push(format!(
                "counting {}",
                pluralize(self.unreadable_row_count, "unreadable row")
            ));
        }
        if self.untargeted_count > 0 {
            parts.push(format!(
                "not counting {} with no target",
                pluralize(self.untargeted_count, "step")
            ));
        }
        format!("{} ({})", format_percent(self.hit_rate()), parts.join(", "))
    }
}

/// Checks that at least `minimum` of the steps that should have been scored are hits.
pub fn check_min_hit_rate(scored_run: &ScoredRun, minimum: f64) -> Result<GateCounts, GateError> {
    let unreadable = scored_run.run.unreadable_input();
    if let Some(file) = unreadable.files.into_iter().next() {
        return Err(GateError::UnreadableFile(file));
    }
    let is_incomplete = |index: &usize| {
        let score = scored_run.scores[*index];
        let step = &scored_run.run.steps[*index];
        let has_target = score.has_annotated_target
            || step.target.is_some()
            || step.metadata().target_fractions.is_some();
        has_target && !score.outcome.is_scored()
    };
    let outcomes = scored_run.counts();
    let incomplete_count = scored_run.step_indices().into_iter().filter(is_incomplete).count();
    let counts = GateCounts {
        hit_count: outcomes.hits,
        scored_count: outcomes.scored_count(),
        incomplete_count,
        untargeted_count: outcomes.unscored - incomplete_count,
        unreadable_row_count: unreadable.row_count,
    };
    if counts.scored_count == 0 {
        Err(GateError::NothingScored)
    } else if counts.hit_rate() < minimum {
        Err(GateError::BelowMinimum { counts, minimum })
    } else {
        Ok(counts)
    }
}
