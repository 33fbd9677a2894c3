//! Warnings about trace fields that are inconsistent with the screenshots.

use std::fmt;

use super::message::impl_message_conversions;
use crate::{
    geometry::{Size, Target, is_fractional_box},
    model::Step,
    support::ExifOrientation,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValidationWarning {
    /// The display size declared to the computer tool is not the screenshot's size.
    DisplaySizeMismatch {
        declared: Size,
        actual: Size,
    },
    /// The size in the trace is not the screenshot's size.
    ImageSizeMismatch {
        declared: Size,
        actual: Size,
    },
    /// All coordinates of a target box are between 0 and 1.
    FractionalTarget,
    ExifOrientation(ExifOrientation),
    /// A response has a pair of numbers, and parses as no action.
    UnparsedResponse,
}

impl_message_conversions!(ValidationWarning);

impl fmt::Display for ValidationWarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DisplaySizeMismatch { declared, actual } => write!(
                f,
                "The computer tool was declared with a {declared} display, but the screenshots \
                 are {actual}. Declare the size of the image that is sent."
            ),
            Self::ImageSizeMismatch { declared, actual } => write!(
                f,
                "The trace gives a size of {declared} for a screenshot that is {actual}. The \
                 image's own size is used."
            ),
            Self::FractionalTarget => f.write_str(
                "A target lies within the screenshot's first pixel. Boxes are read as pixels, so \
                 multiply fractions by the width and height.",
            ),
            Self::UnparsedResponse => f.write_str(
                "A response has a pair of numbers in no syntax that tapscope knows, so it counts \
                 as having no point. If the numbers are the click, give them as `point`.",
            ),
            Self::ExifOrientation(orientation) => {
                write!(
                    f,
                    "A screenshot has {orientation}. Points and targets refer to the stored \
                     pixels. If the model saw the upright image, "
                )?;
                if orientation.is_mirrored() {
                    f.write_str("remove the tag before the image is sent.")
                } else {
                    write!(
                        f,
                        "its space needs a rotation of {}°.",
                        orientation.rotation().degrees()
                    )
                }
            }
        }
    }
}

const CHECKS: [fn(&Step) -> Option<ValidationWarning>; 5] = [
    check_display_size,
    check_image_size,
    check_target_units,
    check_exif_orientation,
    check_response,
];

/// Returns the first warning of each kind among `steps`.
pub fn validate_steps<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<ValidationWarning> {
    let mut warnings = [None; CHECKS.len()];
    for step in steps {
        for (warning, check) in warnings.iter_mut().zip(CHECKS) {
            if warning.is_none() {
                *warning = check(step);
            }
        }
    }
    warnings.into_iter().flatten().collect()
}

pub(super) fn check_exif_orientation(step: &Step) -> Option<ValidationWarning> {
    step.metadata().exif_rotation.map(ValidationWarning::ExifOrientation)
}

fn check_display_size(step: &Step) -> Option<ValidationWarning> {
    let declared = step.metadata().declared_display?;
    let actual = step.size?;
    (declared != actual).then_some(ValidationWarning::DisplaySizeMismatch { declared, actual })
}

fn check_image_size(step: &Step) -> Option<ValidationWarning> {
    let declared = step.metadata().declared_size?;
    Some(ValidationWarning::ImageSizeMismatch { declared, actual: step.size? })
}

fn check_target_units(step: &Step) -> Option<ValidationWarning> {
    let Target::Boxes(boxes) = step.target.as_ref()? else { return None };
    let rect = boxes.first()?;
    is_fractional_box(&[rect.min.x, rect.min.y, rect.max.x, rect.max.y])
        .then_some(ValidationWarning::FractionalTarget)
}

fn check_response(step: &Step) -> Option<ValidationWarning> {
    let expects_point = step.target.as_ref().is_some_and(|target| *target != Target::Absent);
    if !expects_point || step.action.is_pointer() || step.action.is_truncated {
        return None;
    }
    let mut gaps = step.response.as_deref()?.split(|character: char| character.is_ascii_digit());
    // The first and the last part are not between two numbers.
    gaps.next();
    gaps.next_back();
    let is_separator = |gap: &str| !gap.is_empty() && ["", ",", ";", "|"].contains(&gap.trim());
    gaps.any(is_separator).then_some(ValidationWarning::UnparsedResponse)
}
