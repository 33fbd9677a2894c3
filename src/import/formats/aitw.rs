//! Android in the Wild as JSON: one flat record a step, with y-first fractions.

use std::sync::Arc;

use super::{Format, Reader, RecordReader, start};
use crate::{
    action::{Action, Call, Gesture, Operation},
    geometry::{Model, Point, Size, Space, rect_from_corners},
    import::{
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Element, Episode, SourceFormat},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::AndroidInTheWild,
    reader: Reader::Sequence { recognize, start: start::<StepReader>, spans_files: false },
    companions: &[],
};

// The second name of each field is that of the Android in the Zoo subset.
const ACTION_TYPE_FIELDS: [&str; 2] = ["results/action_type", "result_action_type"];
const TOUCH_FIELDS: [&str; 2] = ["results/yx_touch", "result_touch_yx"];
const LIFT_FIELDS: [&str; 2] = ["results/yx_lift", "result_lift_yx"];
const TEXT_FIELDS: [&str; 2] = ["results/type_action", "result_action_text"];
const GOAL_FIELDS: [&str; 2] = ["goal_info", "instruction"];
const IMAGE_FIELDS: [&str; 2] = ["image_path", "image/encoded"];
/// The action type of a tap or a swipe.
const DUAL_POINT_TYPE: f64 = 4.0;
/// The dataset's own threshold: a gesture whose ends are at most this far apart is a tap.
const MAX_TAP_DISTANCE: f64 = 0.04;

fn recognize(record: &RawObject) -> bool {
    TOUCH_FIELDS.iter().any(|name| record.contains(name)) || record.contains(ACTION_TYPE_FIELDS[0])
}

/// The first of `names`. A converted `tf.Example` wraps each scalar in a list.
fn get_scalar<'a>(record: &RawObject<'a>, names: &[&str]) -> Option<RawJson<'a>> {
    let json = record.get_first(names)?;
    Some(if let [item] = *json.to_items() { item } else { json })
}

fn get_scalar_text(record: &RawObject, names: &[&str]) -> Option<String> {
    get_scalar(record, names).map(|json| json.to_text().into())
}

#[derive(Default)]
struct StepReader {
    episode: Option<Arc<Episode>>,
    has_action: bool,
}

impl StepReader {
    fn finish_episode(&mut self, context: &mut Context) {
        if let Some(episode) = self.episode.take().filter(|_| !self.has_action) {
            context.report_episode_without_clicks(&episode);
        }
        self.has_action = false;
    }
}

impl RecordReader for StepReader {
    fn read_record(
        &mut self,
        record: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let name = get_scalar_text(record, &["episode_id"]).unwrap_or_default();
        if self.episode.as_ref().is_none_or(|episode| episode.name != name) {
            self.finish_episode(context);
            let goal = get_scalar_text(record, &GOAL_FIELDS);
            self.episode = Some(Arc::new(Episode { name, goal, success: None }));
        }
        let call = read_call(record)?;
        let mut step = context.create_step(|origin| {
            origin.space = Some(Space::grid(1.0));
            origin.episode = self.episode.clone();
        });
        step.set_call(call);
        step.set_reasoning(record.get_text("coat_action_think").as_deref());
        step.set_numbered_id(get_scalar_text(record, &["step_id"]));
        if step.is_counted {
            step.size = read_size(record)?;
            if let Some(size) = step.size {
                step.metadata_mut().elements = read_elements(record, size)?;
            }
        } else {
            step.size = read_size(record).unwrap_or_default();
        }
        if let Some(image) = get_scalar(record, &IMAGE_FIELDS) {
            context.set_image_path_or_data(&mut step, image);
        }
        context.steps.push(step);
        self.has_action = true;
        Ok(())
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.finish_episode(context);
        Ok(())
    }
}

fn read_call(record: &RawObject) -> Result<Call, RecordError> {
    let [type_field, _] = ACTION_TYPE_FIELDS;
    let json =
        get_scalar(record, &ACTION_TYPE_FIELDS).ok_or(RecordError::MissingField(type_field))?;
    let action_type = json.to_f64().ok_or_else(|| json.to_error(type_field, "a number"))?;
    if action_type == DUAL_POINT_TYPE {
        return Ok(Call { action: read_gesture(record)?, ..Call::default() });
    }
    // The values of the dataset's `ActionType`.
    let operation = match action_type as u8 {
        3 => Operation::Type(get_scalar_text(record, &TEXT_FIELDS).unwrap_or_default()),
        5 => Operation::Key("back".into()),
        6 => Operation::Key("home".into()),
        7 => Operation::Key("enter".into()),
        10 => Operation::Finish(Some("complete".into())),
        11 => Operation::Finish(Some("impossible".into())),
        _ => Operation::Other(format!("action type {action_type}")),
    };
    Ok(operation.into())
}

/// The tap or swipe of `record`.
fn read_gesture(record: &RawObject) -> Result<Action, RecordError> {
    let touch = read_yx_point(record, TOUCH_FIELDS)?;
    let lift = read_yx_point(record, LIFT_FIELDS)?;
    Ok(if touch.distance_to(lift) <= MAX_TAP_DISTANCE {
        Action::tap(touch)
    } else {
        Action::new(Gesture::Swipe, [touch, lift].into())
    })
}

fn read_yx_point(
    record: &RawObject,
    names: [&'static str; 2],
) -> Result<Point<Model>, RecordError> {
    let json = record.get_first(&names).ok_or(RecordError::MissingField(names[0]))?;
    let [y, x] = json.parse_array(names[0], "[y, x]")?;
    Ok(Point::new(x, y))
}

fn read_size(record: &RawObject) -> Result<Option<Size>, RecordError> {
    let get_number = |name| get_scalar(record, &[name])?.to_f64();
    let Some((width, height)) = get_number("image/width").zip(get_number("image/height")) else {
        return Ok(None);
    };
    let size = Size::checked(width, height);
    size.map(Some)
        .map_err(|source| RecordError::InvalidSize { field: "image/width".into(), source })
}

fn read_elements(record: &RawObject, size: Size) -> Result<Option<Arc<[Element]>>, RecordError> {
    const FIELD: &str = "image/ui_annotations_positions";
    let Some(json) = record.get(FIELD) else { return Ok(None) };
    let numbers = json.to_numbers().filter(|numbers| numbers.len() % 4 == 0);
    let numbers =
        numbers.ok_or_else(|| json.to_error(FIELD, "y, x, height, width for each element"))?;
    let names = record.get_items("image/ui_annotations_text");
    let roles = record.get_items("image/ui_annotations_ui_types");
    let [image_width, image_height] = size.to_f64_array();
    let positions = numbers.as_chunks::<4>().0.iter().enumerate();
    let elements = positions.map(|(index, [y, x, height, width])| Element {
        id: index.to_string(),
        name: names.get(index).map_or_default(|name| name.to_text().into()),
        role: roles.get(index).map_or_default(|role| role.to_text().into()),
        bounds: rect_from_corners([
            x * image_width,
            y * image_height,
            (x + width) * image_width,
            (y + height) * image_height,
        ]),
        clickable: false,
    });
    Ok(Some(elements.collect()))
}
