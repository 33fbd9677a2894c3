//! Signs of a failed step that need no ground truth.

use rayon::prelude::*;

use super::{
    ExecutionMismatch, Outcome, ProtocolFailure, ScoredRun, ScreenFindings, UnscoredReason,
};
use crate::{
    action::{Gesture, Operation},
    model::Element,
};

/// Maximum distance between repeated clicks, as a fraction of the screenshot's diagonal.
const REPEAT_RADIUS_FRACTION: f64 = 0.005;
/// Maximum distance in pixels between repeated clicks, if the screenshot's size is unknown.
const DEFAULT_REPEAT_RADIUS: f64 = 10.0;
/// The number of earlier actions that are searched for one that is no wait or hover.
const MAX_LOOKBACK: usize = 8;
const MIN_LOOP_LENGTH: usize = 3;
const MIN_STEPS_PER_THREAD: usize = 2048;

/// A reason to inspect a step. A step that has several is given the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anomaly {
    /// The harness refused the action.
    Rejected,
    OutOfBounds,
    /// The screen did not change after the click.
    Unchanged,
    /// The step has an [`ExecutionMismatch`].
    ExecutionMismatch,
    /// The click is on none of the recorded elements.
    NoElement,
    /// The previous action, other than a wait or a hover, clicked the same point.
    Repeated,
    /// Nothing is drawn around the click.
    OnBackground,
    /// An action other than a click, such as a wait or a scroll, occurs three times in a row.
    Loop,
}

impl Anomaly {
    /// Those that only screenshots show are found only for the steps that `screens` covers.
    pub fn detect(scored_run: &ScoredRun, index: usize, screens: &ScreenFindings) -> Option<Self> {
        match scored_run.scores[index].outcome {
            _ if is_in_loop(scored_run, index) => Some(Self::Loop),
            Outcome::Unscored(UnscoredReason::NoPointer) => None,
            Outcome::Protocol(ProtocolFailure::Rejected) => Some(Self::Rejected),
            Outcome::Protocol(ProtocolFailure::OutOfBounds) => Some(Self::OutOfBounds),
            _ if screens.unchanged_steps.contains(&index) => Some(Self::Unchanged),
            _ if ExecutionMismatch::detect(scored_run, index).is_some() => {
                Some(Self::ExecutionMismatch)
            }
            Outcome::Unscored(UnscoredReason::NoTarget) => {
                Self::judge_press(scored_run, index, screens)
            }
            _ => None,
        }
    }

    /// The anomaly of each step.
    pub fn detect_all(scored_run: &ScoredRun, screens: &ScreenFindings) -> Vec<Option<Self>> {
        let indices = (0..scored_run.scores.len()).into_par_iter();
        let indices = indices.with_min_len(MIN_STEPS_PER_THREAD);
        indices.map(|index| Self::detect(scored_run, index, screens)).collect()
    }

    fn judge_press(scored_run: &ScoredRun, index: usize, screens: &ScreenFindings) -> Option<Self> {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        let click = scored_step.click().filter(|_| step.action.gesture.is_press())?;
        if !step.elements().is_empty() && Element::find_at(step.elements(), click).is_none() {
            return Some(Self::NoElement);
        }
        let radius = step
            .size
            .map_or(DEFAULT_REPEAT_RADIUS, |size| REPEAT_RADIUS_FRACTION * size.diagonal());
        let is_passive = |index: &usize| {
            let step = &scored_run.run.steps[*index];
            step.action.gesture == Gesture::Move
                || matches!(step.metadata().operation, Some(Operation::Wait(_)))
        };
        let earlier_steps = (0..index)
            .rev()
            .take_while(|earlier| scored_run.run.previous_step(earlier + 1).is_some());
        let previous_click =
            (earlier_steps.take(MAX_LOOKBACK).find(|earlier| !is_passive(earlier)))
                .filter(|previous| scored_run.run.steps[*previous].action.gesture.is_press())
                .and_then(|previous| scored_run.scored_step(previous).click());
        if previous_click.is_some_and(|previous| previous.distance_to(click) <= radius) {
            return Some(Self::Repeated);
        }
        screens.content_masks.get(&index)?.is_blank_at(click).then_some(Self::OnBackground)
    }

    pub const fn label(self) -> &'static str {
        match self {
            Self::Rejected => "Rejected",
            Self::OutOfBounds => "Out of bounds",
            Self::Unchanged => "Screen unchanged",
            Self::ExecutionMismatch => "Harness clicked elsewhere",
            Self::NoElement => "On no element",
            Self::Repeated => "Repeated click",
            Self::OnBackground => "On empty background",
            Self::Loop => "Looping without a click",
        }
    }
}

fn is_in_loop(scored_run: &ScoredRun, index: usize) -> bool {
    let run = &scored_run.run;
    let step = &run.steps[index];
    let operation = &step.metadata().operation;
    let repeats = |later: usize| {
        run.previous_step(later).is_some_and(|earlier| {
            earlier.metadata().operation == *operation
                && (operation.is_some() || earlier.response == step.response)
        })
    };
    let can_loop = step.origin.episode.is_some()
        && step.failure.is_none()
        && (operation.is_some()
            || step.action.gesture == Gesture::Scroll && step.action.points.is_empty());
    can_loop && (0..MIN_LOOP_LENGTH - 1).all(|offset| repeats(index.saturating_sub(offset)))
}
