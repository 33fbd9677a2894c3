//! Findings, outlier reasons and sample advice: their data and their wording.

use std::fmt;

use super::{
    MIN_SAMPLE_COUNT,
    causes::{describe_interpretation, describe_setting},
};
use crate::{
    analysis::{
        ExecutionError, MismatchExplanation, ValidationWarning, message::impl_message_conversions,
    },
    geometry::{Size, Space, format_number},
    support::{ExifOrientation, format_count, pluralize},
};

/// A number of steps out of a total. It displays as `3 of 8 steps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepCount {
    pub count: usize,
    pub total: usize,
}

impl fmt::Display for StepCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", format_count(self.count), pluralize(self.total, "step"))
    }
}

/// An observation about a group or a step, in addition to the verdict.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// No space maps the predicted points to the executed points.
    UnknownHarnessConversion,
    /// This space maps every predicted point to its executed point.
    ConsistentHarnessConversion(Space),
    ExecutionMismatches {
        space: Space,
        steps: StepCount,
        first_number: usize,
        first_explanation: MismatchExplanation,
    },
    /// Executed points hit, although no space explains the predicted points.
    ExecutedPointsHit {
        hit_count: usize,
    },
    Validation(ValidationWarning),
    /// The ratio of screenshot pixels to the viewport pixels that actions run in.
    DeviceScale(f64),
    UnchangedScreens(StepCount),
    /// The outliers are concentrated on one screenshot size, which may fit another `space`.
    OutlierSize {
        size: Size,
        steps: StepCount,
        space: Option<Space>,
    },
    /// Misses that hit under the orientation of their own screenshot.
    ExifMisses {
        orientation: ExifOrientation,
        steps: StepCount,
        upright_space: Space,
    },
    /// The coordinates stay within 0–1000 on a larger screenshot.
    GridRange {
        max_coordinate: f64,
        size: Size,
    },
    OutOfBounds {
        space: Space,
        steps: StepCount,
    },
    /// The operator has chosen the right space, and the harness still clicks elsewhere.
    UncorrectedHarness(ExecutionError),
    /// The operator has chosen the right space, and the agent still uses the trace's.
    UnappliedChoice {
        trace_space: Space,
        chosen: Space,
    },
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownHarnessConversion => f.write_str(
                "No single space maps the predicted points to the executed points, so the harness \
                 did something that the trace does not record, such as cropping.",
            ),
            Self::ConsistentHarnessConversion(space) => write!(
                f,
                "The harness read every predicted point {}.",
                describe_interpretation(space)
            ),
            Self::ExecutionMismatches { space, steps, first_number, first_explanation } => write!(
                f,
                "The harness deviated from {} on {steps}, first on step {}. {first_explanation} \
                 Those misses are not the model's.",
                space.describe(),
                first_number,
            ),
            Self::ExecutedPointsHit { hit_count } => write!(
                f,
                "The executed points hit {}, so the model is not at fault.",
                pluralize(*hit_count, "time")
            ),
            Self::Validation(warning) => warning.fmt(f),
            Self::DeviceScale(scale) => write!(
                f,
                "The screenshots are {} times the viewport, and actions run in viewport pixels. \
                 Set device_scale_factor to 1.",
                format_number(*scale, 3)
            ),
            Self::UnchangedScreens(steps) => {
                write!(f, "The screen did not change after {steps} compared.")
            }
            Self::OutlierSize { size, steps, space } => {
                write!(f, "{steps} on {size} screenshots are outliers, unlike the other sizes.")?;
                match space {
                    Some(space) => write!(f, " They fit {}.", space.describe()),
                    None => Ok(()),
                }
            }
            Self::ExifMisses { orientation, steps, upright_space } => {
                write!(f, "{steps} with {orientation} would hit in the upright image. ")?;
                if orientation.is_mirrored() {
                    f.write_str("Remove the tag before the image is sent.")
                } else {
                    write!(f, "Read such screenshots {}.", describe_interpretation(upright_space))
                }
            }
            Self::GridRange { max_coordinate, size } => write!(
                f,
                "No coordinate exceeds {} on a {size} screen, as on a 0–1000 grid.",
                format_number(*max_coordinate, 2)
            ),
            Self::OutOfBounds { space, steps } => write!(
                f,
                "Read {}, {} of {} clicks fall out of bounds.",
                describe_interpretation(space),
                format_count(steps.count),
                format_count(steps.total)
            ),
            Self::UncorrectedHarness(error) => {
                write!(
                    f,
                    "In a chosen space the predictions are scored, not the executed clicks. {error}"
                )
            }
            Self::UnappliedChoice { trace_space, chosen } => write!(
                f,
                "The chosen space applies only here. The agent still reads the numbers {}. {}",
                describe_interpretation(trace_space),
                describe_setting(chosen)
            ),
        }
    }
}

impl Finding {
    /// Whether it leads the summary, because it can explain every miss by itself.
    pub fn is_headline(&self) -> bool {
        self.is_about_choice()
            || matches!(self, Self::Validation(ValidationWarning::DisplaySizeMismatch { .. }))
    }

    /// Whether it says that choosing the right space has not changed the agent.
    pub(super) fn is_about_choice(&self) -> bool {
        matches!(self, Self::UnappliedChoice { .. } | Self::UncorrectedHarness(_))
    }
}

/// The likely reason that the diagnosed space does not explain a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutlierReason {
    /// See [`Finding::OutlierSize`].
    OutlierSize(Size),
    /// The click hits if it is converted with the size of the previous screenshot.
    StaleSize,
    /// The click is only displaced vertically, by this many pixels. Positive is downward.
    VerticalOffset(f64),
    /// The click is this many pixels from the target's center.
    FarFromTarget(f64),
    ExifOrientation(ExifOrientation),
    ExecutionMismatch(MismatchExplanation),
    UnchangedScreen,
}

impl fmt::Display for OutlierReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutlierSize(size) => write!(f, "Most steps on {size} screenshots are outliers."),
            Self::StaleSize => {
                f.write_str("It fits the size of the previous screenshot: a stale size.")
            }
            Self::VerticalOffset(offset) => write!(
                f,
                "It is {} px too {} and right in x: the screen may have scrolled after the capture.",
                format_number(offset.abs(), 0),
                if *offset > 0.0 { "low" } else { "high" }
            ),
            Self::FarFromTarget(distance) => write!(
                f,
                "It is {} px from its target's center: a stale frame, or the model chose another \
                 element.",
                format_number(*distance, 0)
            ),
            Self::ExifOrientation(orientation) => {
                write!(f, "It hits in the upright image: its screenshot has {orientation}.")
            }
            Self::ExecutionMismatch(explanation) => explanation.fmt(f),
            Self::UnchangedScreen => f.write_str("The screen did not change after this click."),
        }
    }
}

/// The additional sample that would decide between the remaining candidates.
#[derive(Clone, Debug, PartialEq)]
pub enum SampleAdvice {
    AnnotateTarget,
    /// A second sample, near the corner that is farthest from the first.
    SecondSample(Corner),
    /// A second step with an executed point.
    SecondExecution,
    MoreSamples,
    /// The two best `spaces` are tied.
    Tie {
        spaces: Box<[Space; 2]>,
        tiebreaker: Tiebreaker,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Corner {
    #[strum(to_string = "top left")]
    TopLeft,
    #[strum(to_string = "bottom right")]
    BottomRight,
}

/// The sample that would distinguish two tied spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiebreaker {
    SmallTargets,
    ScreenshotSize(Size),
    Indistinguishable,
}

impl fmt::Display for SampleAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AnnotateTarget => f.write_str(
                "Mark the target of a click, far from the top left corner, for stronger evidence.",
            ),
            Self::SecondSample(corner) => write!(
                f,
                "One point cannot tell a scale from an offset. A second, near the {corner} \
                 corner, can."
            ),
            Self::SecondExecution => f.write_str(
                "One step cannot tell a scale from an offset. Check a second, far from this one.",
            ),
            Self::MoreSamples => write!(
                f,
                "About {MIN_SAMPLE_COUNT} samples, spread over the screen, would settle it."
            ),
            Self::Tie { spaces, tiebreaker } => {
                let [first, second] = &**spaces;
                write!(f, "Two spaces are tied: {}, and {}", first.describe(), second.describe())?;
                match tiebreaker {
                    Tiebreaker::SmallTargets => f.write_str(
                        ". Small targets near the bottom right corner would tell them apart.",
                    ),
                    Tiebreaker::ScreenshotSize(size) => {
                        write!(f, ". A sample on a {size} screenshot would tell them apart.")
                    }
                    Tiebreaker::Indistinguishable => {
                        f.write_str(". They differ too little for clicks to tell them apart.")
                    }
                }
            }
        }
    }
}

impl_message_conversions!(Finding);
impl_message_conversions!(OutlierReason);
impl_message_conversions!(SampleAdvice);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn out_of_bounds_finding_names_its_space() {
        let steps = StepCount { count: 3, total: 8 };
        let finding = Finding::OutOfBounds { space: Space::PIXELS, steps };
        assert_eq!(finding.to_string(), "Read as pixels, 3 of 8 clicks fall out of bounds.");
    }

    #[test]
    fn messages_are_serialized_as_strings() {
        let finding = Finding::UnchangedScreens(StepCount { count: 1, total: 2 });
        assert_eq!(json!(finding), "The screen did not change after 1 of 2 steps compared.");
        assert_eq!(json!(OutlierReason::StaleSize), OutlierReason::StaleSize.to_string());
        assert_eq!(json!(SampleAdvice::MoreSamples), SampleAdvice::MoreSamples.to_string());
    }
}
