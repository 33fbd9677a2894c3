//! What a diagnosis concludes.

use serde::Serialize;

use super::{DECISION_MARGIN, DiagnosisScope, EvidenceKind, Finding, Outlier, SampleAdvice};
use crate::{
    analysis::ExecutionError,
    geometry::{Size, Space},
    support::ExifOrientation,
};

/// The conclusion about the cause of the misses, in increasing order of severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// There is too little evidence.
    #[default]
    Undecided,
    /// The space is right, and the remaining misses are grounding errors.
    RightSpace,
    /// No space explains the numbers.
    BadGrounding,
    /// The predictions are right, and the harness clicks elsewhere.
    HarnessError,
    /// Another space explains the numbers.
    WrongSpace,
}

/// A space that might explain the numbers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    pub space: Space,
    /// Number of samples that hit in this space.
    pub hits: usize,
    /// Number of samples that hit in this space and miss in the score.
    pub fixed: usize,
    /// Number of samples that miss in this space and hit in the score.
    pub broken: usize,
    /// Number of the examined clicks that it puts on a recorded or a detected control.
    #[serde(rename = "on_controls")]
    pub on_control_count: usize,
    /// The log-likelihood ratio minus the penalties. Uniformly random clicks score zero.
    pub score: f64,
    /// Whether its score is within the decision margin of the best candidate.
    #[serde(rename = "tied")]
    pub is_tied: bool,
    /// Whether its parameters were fitted to the evidence.
    #[serde(rename = "fitted")]
    pub is_fitted: bool,
    /// The EXIF orientation that accounts for its rotation.
    #[serde(skip)]
    pub exif_orientation: Option<ExifOrientation>,
}

impl Candidate {
    pub(super) fn new(space: Space, score: f64, best_score: f64) -> Self {
        Self {
            space,
            hits: 0,
            fixed: 0,
            broken: 0,
            on_control_count: 0,
            score,
            is_tied: best_score - score < DECISION_MARGIN,
            is_fitted: false,
            exif_orientation: None,
        }
    }
}

/// The cause of the misses of a group or a step.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// The model's space, if the evidence is conclusive.
    pub space: Option<Space>,
    /// The spaces that might explain the numbers, best first.
    pub candidates: Vec<Candidate>,
    /// The space in use, or pixels if none is known.
    pub current: Space,
    /// The number of steps with a target, or of all examined steps if none has one.
    #[serde(rename = "samples")]
    pub sample_count: usize,
    /// Whether no step has a target.
    #[serde(rename = "weak")]
    pub is_untargeted: bool,
    pub evidence: Vec<EvidenceKind>,
    /// The number of clicks that were examined against their screenshot or its elements.
    #[serde(rename = "clicks")]
    pub click_count: usize,
    /// How the executed points differ from the first candidate's.
    pub execution_error: Option<ExecutionError>,
    #[serde(rename = "next_sample")]
    pub sample_advice: Option<SampleAdvice>,
    pub outliers: Vec<Outlier>,
    pub findings: Vec<Finding>,
    /// The indices of the steps whose screenshots were examined, in ascending order.
    #[serde(skip)]
    pub screenshot_steps: Vec<usize>,
    /// The size of the screenshots, if they all have the same.
    #[serde(skip)]
    pub screenshot_size: Option<Size>,
    /// The number of samples that hit as the run is scored.
    #[serde(skip)]
    pub scored_hit_count: usize,
    /// Under a right space, the number of samples that hit as predicted and miss as executed.
    #[serde(skip)]
    pub harness_miss_count: usize,
    /// Whether the first candidate is worth applying in place of the current space.
    #[serde(skip)]
    pub is_suggested: bool,
    /// Whether the evidence separates the first candidate from the spaces that disagree with it.
    #[serde(skip)]
    pub is_separated: bool,
    /// Whether nothing states the current space.
    #[serde(skip)]
    pub is_current_assumed: bool,
    /// Whether the executed points hit although no space explains the predicted ones.
    #[serde(skip)]
    pub has_unexplained_hits: bool,
    /// Number of misses that only the EXIF orientation of their own screenshot explains.
    #[serde(skip)]
    pub exif_miss_count: usize,
    /// The index of the group that was diagnosed.
    #[serde(skip)]
    pub group: usize,
    #[serde(skip)]
    pub scope: DiagnosisScope,
}

impl Diagnosis {
    /// The first candidate, if it is a sufficient improvement on the current space.
    pub fn suggestion(&self) -> Option<&Candidate> {
        if self.is_suggested { self.candidates.first() } else { None }
    }

    /// Whether a change to the agent's code or settings follows from the diagnosis.
    pub fn has_fix(&self) -> bool {
        // Converting every point avoids a harness that converts only some.
        let can_correct_harness = self.execution_error.is_some_and(|error| error.is_invertible())
            || self.candidates.first().is_some_and(|first| first.space != Space::PIXELS);
        self.is_suggested || self.verdict == Verdict::HarnessError && can_correct_harness
    }

    pub(super) fn current_candidate(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.space == self.current)
    }

    /// The number of steps that the conclusion rests on.
    pub fn count_evidence_steps(&self) -> usize {
        match self.click_count {
            0 => self.sample_count,
            click_count if self.is_untargeted => click_count,
            click_count => click_count.max(self.sample_count),
        }
    }
}
