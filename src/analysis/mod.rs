//! Scoring, diagnosis, calibration and comparison. This layer performs no I/O.

mod anomaly;
mod attribution;
mod breakdown;
mod calibrate;
mod click_plot;
mod compare;
mod counts;
mod diagnose;
mod episodes;
mod execution;
pub mod fit;
mod gate;
mod harness;
mod inspection;
mod message;
mod metrics;
mod outcome;
mod overview;
mod point_target;
mod sample;
mod scored_run;
mod scored_step;
mod screen_findings;
mod validation;

pub use anomaly::Anomaly;
pub use breakdown::{Breakdown, BreakdownRow, compute_breakdowns};
pub use calibrate::{Calibration, Estimate};
pub use click_plot::{ClickDot, ClickPlot, is_click};
pub use compare::{
    ChangedStep, Comparison, Difference, EpisodeComparison, EpisodeName, EpisodePair, ImageReader,
    Metric, Pair, ScreenshotRelation, Side, relate_screenshots,
};
pub use counts::{LabelCounts, OutcomeCounts};
pub use diagnose::{
    Candidate, Corner, Diagnosis, DiagnosisScope, EvidenceKind, Finding, Outlier, OutlierReason,
    SampleAdvice, StepCount, Tiebreaker, Verdict, diagnose, diagnose_group, diagnose_run,
    diagnose_run_with_screens, diagnose_step, explain_step, explain_step_with_screens,
    propose_calibration_steps, select_diagnosis, select_fix_scope,
};
pub use episodes::{EpisodeCounts, EpisodeSummary, summarize_episodes};
pub use execution::ExecutionError;
pub use gate::{GateCounts, GateError, check_min_hit_rate};
pub use harness::{ExecutionMismatch, MismatchExplanation};
pub use inspection::Inspection;
pub use metrics::{Metrics, SummaryStatistics};
pub use outcome::{Outcome, ProtocolFailure, UnscoredReason};
pub use overview::Overview;
pub use sample::Sample;
pub use scored_run::{ScoredRun, StepScore};
pub use scored_step::{ResolvedSpace, ScoredStep, SpaceSource, format_miss_distance};
pub use screen_findings::{Decoder, ScreenFinding, ScreenFindings};
pub use validation::{ValidationWarning, validate_steps};

/// Yields at most `limit` of `items`, at evenly spaced indices.
fn subsample_evenly<T>(items: &[T], limit: usize) -> impl Iterator<Item = &T> {
    let count = items.len().min(limit);
    (0..count).map(move |index| &items[index * items.len() / count])
}

/// The item with the highest score, or the last of several. Items scored `None` are skipped.
fn find_max_by_score<T>(
    items: impl IntoIterator<Item = T>,
    compute_score: impl Fn(&T) -> Option<f64>,
) -> Option<T> {
    items
        .into_iter()
        .filter_map(|item| Some((compute_score(&item)?, item)))
        .max_by(|(score_a, _), (score_b, _)| score_a.total_cmp(score_b))
        .map(|(_, item)| item)
}
