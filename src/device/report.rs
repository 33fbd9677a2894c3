//! The result of a send.

use std::sync::Arc;

use serde::Serialize;

use super::{Capture, Display, InputFailure, InputPlan, Landing};
use crate::{model::Element, vision::ScreenDiff};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InputOutcome {
    /// The device accepted the input, and the screen changed.
    Changed,
    /// The device accepted the input, and the screen did not change.
    Unchanged,
    /// No input was delivered.
    Refused,
    /// The input may have been delivered.
    Unknown,
}

impl InputOutcome {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Changed => "The screen changed",
            Self::Unchanged => "The screen did not change",
            Self::Refused => "Refused",
            Self::Unknown => "Outcome unknown",
        }
    }
}

/// What was sent, and its effect.
#[derive(Clone, Debug)]
pub struct InputReport {
    pub outcome: InputOutcome,
    /// Set if the outcome is `Refused` or `Unknown`.
    pub failure: Option<InputFailure>,
    /// Set if injection was attempted.
    pub plan: Option<InputPlan>,
    /// Where the device reports that the input arrived.
    pub landing: Option<Landing>,
    /// The display directly before the input.
    pub display: Option<Display>,
    pub capture_before: Option<Capture>,
    pub capture_after: Option<Capture>,
    /// The difference between the two captures.
    pub diff: ScreenDiff,
    /// The elements before the input.
    pub elements: Option<Arc<[Element]>>,
}

impl InputReport {
    pub(super) fn new(outcome: InputOutcome) -> Self {
        Self {
            outcome,
            failure: None,
            plan: None,
            landing: None,
            display: None,
            capture_before: None,
            capture_after: None,
            diff: ScreenDiff::default(),
            elements: None,
        }
    }

    /// The report of a send that failed before injection.
    pub fn from_failure(failure: impl Into<InputFailure>) -> Self {
        let mut report = Self::new(InputOutcome::Refused);
        report.set_failure(failure.into());
        report
    }

    pub(super) fn set_failure(&mut self, failure: InputFailure) {
        self.outcome = failure.outcome();
        self.failure = Some(failure);
    }

    /// The label of the element that received the input, or else of the one under its first point.
    pub fn element_label(&self) -> Option<String> {
        let reported = self.landing.as_ref().and_then(|landing| landing.element.clone());
        reported.or_else(|| {
            let point = self.plan.as_ref()?.points.first()?;
            Element::find_at(self.elements.as_deref()?, point.cast_unit()).map(Element::label)
        })
    }
}
