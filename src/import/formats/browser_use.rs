//! browser-use's saved history: an object with the list `history`, or that list alone.

use std::sync::Arc;

use super::{Format, Reader, RecordReader, start};
use crate::{
    action::{Action, Gesture, Operation},
    geometry::Points,
    import::{
        context::Context,
        error::RecordError,
        executed::{
            ExecutedAction, add_typed_text, create_element_action, find_gesture, read_point,
        },
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Episode, Failure, SourceFormat},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::BrowserUse,
    reader: Reader::Sequence { recognize, start: start::<HistoryReader>, spans_files: false },
    companions: &[],
};

const PREDICTED_FIELDS: [[&str; 2]; 3] =
    [["coordinate_x", "coordinate_y"], ["coord_source_x", "coord_source_y"], ["x", "y"]];
const PREDICTED_END_FIELDS: [[&str; 2]; 1] = [["coord_target_x", "coord_target_y"]];
const EXECUTED_FIELDS: [[&str; 2]; 2] = [["click_x", "click_y"], ["input_x", "input_y"]];

fn recognize(record: &RawObject) -> bool {
    let first_item = record.get_items("history").first().and_then(|item| item.to_object());
    is_item(record) || first_item.is_some_and(|item| is_item(&item))
}

fn is_item(object: &RawObject) -> bool {
    object.contains("model_output")
        && object.get_object("state").is_some_and(|state| {
            ["interacted_element", "url", "screenshot_path"].iter().any(|key| state.contains(key))
        })
}

#[derive(Default)]
struct HistoryReader {
    episode: Option<Arc<Episode>>,
    /// The number of items and of steps in the current episode.
    item_count: usize,
    step_count: usize,
    history_count: usize,
    has_executed_points: bool,
}

impl RecordReader for HistoryReader {
    fn read_record(
        &mut self,
        record: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let Some(history) = record.get("history") else {
            if self.episode.is_none() {
                self.start_episode(&RawObject::default(), context);
            }
            return self.read_item(record, context);
        };
        self.start_episode(record, context);
        context.read_items(record, history, |item, context| self.read_item(item, context));
        Ok(())
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.finish_episode(context);
        if self.has_executed_points {
            context.report_info(
                "the history states no device pixel ratio, so its executed points, which are CSS \
                 pixels, are read as screenshot pixels",
            );
        }
        Ok(())
    }
}

impl HistoryReader {
    fn start_episode(&mut self, record: &RawObject, context: &mut Context) {
        self.finish_episode(context);
        self.history_count += 1;
        let mut name: String =
            context.source.file_stem().unwrap_or_default().to_string_lossy().into();
        if self.history_count > 1 {
            name = format!("{name} {}", self.history_count);
        }
        let success = record.get_items("history").last().and_then(|item| {
            item.get_path(&["result"])?.to_items().last()?.get_path(&["success"])?.to_bool()
        });
        self.episode = Some(Arc::new(Episode { name, goal: record.get_string("task"), success }));
    }

    fn finish_episode(&mut self, context: &mut Context) {
        if let Some(episode) = self.episode.take().filter(|_| self.step_count == 0) {
            context.report_episode_without_clicks(&episode);
        }
        self.item_count = 0;
        self.step_count = 0;
    }

    fn read_item(&mut self, item: &RawObject, context: &mut Context) -> Result<(), RecordError> {
        self.item_count += 1;
        let output = item.get_object("model_output").unwrap_or_default();
        let state = item.get_object("state").unwrap_or_default();
        let results = item.get_items("result");
        let plan = output.get_object("current_state");
        let instruction = plan.as_ref().unwrap_or(&output).get_string("next_goal");
        let reasoning = output.get_string("thinking").or_else(|| instruction.clone());
        for (index, json) in output.get_items("action").into_iter().enumerate() {
            // The actions after a page change are not executed, and have no result.
            let result = results.get(index).and_then(|result| result.to_object());
            let result = result.unwrap_or_default();
            let metadata = result.get_object("metadata").unwrap_or_default();
            let executed_point = read_point(&metadata, &EXECUTED_FIELDS)?;
            let call = Call::parse(json)?;
            let mut step = context.create_step(|origin| origin.episode = self.episode.clone());
            let prediction = call.read_prediction()?;
            if let Some(point) = executed_point {
                let gesture = call.gesture.unwrap_or(Gesture::Tap);
                ExecutedAction { gesture, points: [point].into() }.apply(prediction, &mut step);
                self.has_executed_points = true;
            } else if let Some(action) = prediction.or_else(|| call.to_element_action()) {
                step.action = action;
                step.failure =
                    result.get_text("error").map(|error| Failure::Rejected(error.into()));
            } else if let Some(name) = &call.name {
                step.set_operation(Operation::from_tool_call(name, call.arguments.text));
            } else {
                continue;
            }
            if step.is_counted {
                step.instruction.clone_from(&instruction);
                add_typed_text(
                    &mut step.action,
                    call.arguments
                        .get_string("text")
                        .filter(|_| call.gesture == Some(Gesture::Focus)),
                );
            }
            if let Some(image) = state.get_first(&["screenshot", "screenshot_path"]) {
                context.set_image_path_or_data(&mut step, image);
            }
            step.set_numbered_id(Some(self.item_count.to_string()));
            step.set_reasoning(reasoning.as_deref());
            step.response = Some(json.0.into());
            context.push_step(step, item.json());
            self.step_count += 1;
        }
        Ok(())
    }
}

/// One action of the model.
struct Call<'a> {
    name: Option<String>,
    gesture: Option<Gesture>,
    arguments: RawObject<'a>,
}

impl<'a> Call<'a> {
    /// `json` has one field that is not null, which has the action's name.
    fn parse(json: RawJson<'a>) -> Result<Self, RecordError> {
        let object = json.to_object().ok_or_else(|| json.to_error("action", "an object"))?;
        let field = object.fields.iter().find(|(_, arguments)| !arguments.is_null());
        Ok(Self {
            name: field.map(|(name, _)| name.to_string()),
            gesture: field.and_then(|(name, _)| find_gesture(name)),
            arguments: field.and_then(|(_, arguments)| arguments.to_object()).unwrap_or_default(),
        })
    }

    fn read_prediction(&self) -> Result<Option<Action>, RecordError> {
        let Some(gesture) = self.gesture else { return Ok(None) };
        let Some(start) = read_point(&self.arguments, &PREDICTED_FIELDS)? else { return Ok(None) };
        let mut points = Points::from([start]);
        points.extend(read_point(&self.arguments, &PREDICTED_END_FIELDS)?);
        Ok(Some(Action::new(gesture, points)))
    }

    fn to_element_action(&self) -> Option<Action> {
        let index = self.arguments.get_string("index")?;
        self.gesture?.is_press().then(|| create_element_action(Some(index)))
    }
}
