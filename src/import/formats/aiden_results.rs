//! The results of Aiden's live harness: one file for each task, variant and repeat.

use super::{Format, Reader};
use crate::{
    action::Action,
    geometry::{CoordinateUnit, Size, Space, Target, rect_from_corners},
    import::{
        aiden,
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Failure, SourceFormat},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::AidenResults,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

/// The prefixes of errors that mean the harness rejected the model's response.
const REJECTION_PREFIXES: &[&str] =
    &["expected exactly one", "unexpected tool", "not a tap", "missing point"];

/// The maximum distance from an integer, in pixels, of an inferred frame side.
const INTEGER_TOLERANCE: f64 = 1e-6;
/// The normalized coordinate of a frame's last pixel.
const NORMALIZED_MAX: f64 = 1000.0;

fn recognize(result: &RawObject) -> bool {
    ["task", "bounds", "hit"].iter().all(|key| result.contains(key))
}

fn read(result: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let bounds = result.get("bounds").ok_or(RecordError::MissingField("bounds"))?;
    let [x1, x2, y1, y2] = bounds.parse_array("bounds", "[x_min, x_max, y_min, y_max]")?;
    let parse_input = |key| {
        result
            .get_string(key)
            .map(|input| aiden::parse_tool_call("touch_gesture", &input))
            .transpose()
    };
    let predicted = parse_input("model_input")?.unwrap_or_default();
    let executed = parse_input("normalized_input")?;
    let variant = result.get_string("variant").ok_or(RecordError::MissingField("variant"))?;
    let variant_contains =
        |names: [&str; 2]| names.iter().any(|name| variant.to_lowercase().contains(name));
    let is_in_pixels = variant_contains(["pixel", "prepared"]);
    let frame_size = match &executed {
        Some(executed) if is_in_pixels => infer_frame_size(&predicted, executed),
        _ => None,
    };
    let mut size = None;
    let space = if variant_contains(["normalized", "baseline"]) {
        Some(Space::NORMALIZED)
    } else if variant.starts_with("small") {
        // The frame is a downscaled copy, so it does not give the screenshot's size.
        frame_size.map(|size| CoordinateUnit::Aligned(size).into())
    } else {
        size = frame_size;
        is_in_pixels.then_some(Space::PIXELS)
    };
    let mut step = context.create_step(|origin| {
        origin.model = result.get_string("model");
        origin.variant = Some(variant.clone());
        origin.space = space;
    });
    let task = result.get_string("task");
    let repeat = result.get_f64("repeat").map(|repeat| repeat as u32);
    step.external_id = Some(format!(
        "{}-{variant}-{:02}",
        task.as_deref().unwrap_or_default(),
        repeat.unwrap_or(1)
    ));
    let input = result.get_string("model_input");
    step.failure = result.get_string("error").map(|error| {
        let is_rejection =
            input.is_some() || REJECTION_PREFIXES.iter().any(|prefix| error.starts_with(prefix));
        if is_rejection { Failure::Rejected(error.into()) } else { Failure::from_message(&error) }
    });
    step.response = input
        .map(|input| crate::action::format_tool_call("touch_gesture", &input))
        .or(result.get_string("response"));
    step.action = predicted;
    step.size = size;
    step.executed = executed.as_ref().and_then(aiden::to_executed);
    step.target = Some(Target::Normalized(rect_from_corners([x1, y1, x2, y2])));
    let metadata = step.metadata_mut();
    metadata.task = task;
    metadata.repeat = repeat;
    metadata.latency_ms = result.get_f64("latency_ms");
    metadata.recorded_hit = result.get("hit").and_then(RawJson::to_bool);
    context.steps.push(step);
    Ok(())
}

/// The frame size that the adapter divided by, if both sides are integers.
fn infer_frame_size(predicted: &Action, executed: &Action) -> Option<Size> {
    let predicted = predicted.primary_point()?.to_array();
    let executed = executed.primary_point()?.to_array();
    let sides = [0, 1].map(|axis| predicted[axis] / executed[axis] * NORMALIZED_MAX + 1.0);
    let are_integers = sides.iter().all(|side| (side - side.round()).abs() < INTEGER_TOLERANCE);
    if are_integers { Size::try_from(sides.map(f64::round)).ok() } else { None }
}
