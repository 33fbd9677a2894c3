//! Harbor's Agent Trajectory Interchange Format (ATIF).
//!
//! A step's observation follows its tool calls, so a call is drawn on the last image before it.

use std::{collections::HashMap, sync::Arc};

use super::{Format, Reader};
use crate::{
    action::{self, Action, Operation},
    geometry::Space,
    import::{
        context::Context,
        episode_file::{Role, select_last_steps},
        error::RecordError,
        executed::{ExecutedAction, add_typed_text, read_point},
        json::{RawJson, RawObject},
    },
    model::{Episode, SourceFormat, Step},
};

pub const FORMAT: Format =
    Format { id: SourceFormat::Atif, reader: Reader::Rows { recognize, read }, companions: &[] };

/// The tool of Harbor's own agent, whose `x` and `y` are executed pixels.
const HARBOR_TOOL: &str = "computer_action";

/// The arguments in which an agent passes a program to run.
const SOURCE_ARGUMENTS: [&str; 3] = ["code", "command", "script"];

fn recognize(record: &RawObject) -> bool {
    record.get_str("schema_version").is_some_and(|version| version.starts_with("ATIF"))
}

fn read(trajectory: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let list = trajectory.get("steps").ok_or(RecordError::MissingField("steps"))?;
    let entries = list.to_objects();
    let goal = (entries.iter())
        .filter(|entry| matches!(Role::read(entry, &["source"]), Ok(Role::User)))
        .find_map(|entry| read_text(entry.get("message")?));
    let name = (trajectory.get_string("trajectory_id"))
        .or_else(|| trajectory.get_string("session_id"))
        .unwrap_or_else(|| context.directory_name());
    let mut reader = TrajectoryReader {
        episode: Arc::new(Episode { name, goal, success: read_outcome(context) }),
        model: trajectory.get_object("agent").and_then(|agent| agent.get_string("model_name")),
        has_tool_calls: entries.iter().any(|entry| !entry.get_items("tool_calls").is_empty()),
        image: None,
    };
    let initial_count = context.steps.len();
    for (index, json) in list.to_items().into_iter().enumerate() {
        if let Err(error) = reader.read_entry(json, context) {
            context.report_error(format!("steps[{index}]: {error}"));
        }
    }
    if let Some(entry) = entries.last() {
        reader.add_final_answer(entry, context);
    }
    if context.steps.len() == initial_count {
        context.report_episode_without_clicks(&reader.episode);
    }
    let subagents = trajectory.get_objects("subagent_trajectories");
    subagents.iter().try_for_each(|subagent| read(subagent, context))
}

/// Whether the verifier gave the full reward. A trial has the directories `agent` and `verifier`.
fn read_outcome(context: &Context) -> Option<bool> {
    let trial = context.directory().parent().filter(|_| context.directory().ends_with("agent"))?;
    let reward = context.read_related_file(trial.join("verifier/reward.txt"))?;
    Some(reward.trim().parse::<f64>().ok()? >= 1.0)
}

/// The text of `content`, which is a string or a list of parts.
fn read_text(content: RawJson) -> Option<String> {
    let text = content.to_str().map(String::from).unwrap_or_else(|| {
        let texts = content.to_objects().into_iter().filter_map(|part| part.get_string("text"));
        texts.collect::<Vec<_>>().join("\n")
    });
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// The path of the last image in `content`.
fn find_last_image(content: RawJson<'_>) -> Option<RawJson<'_>> {
    let parts = content.to_objects();
    let mut images = parts.iter().filter(|part| part.type_name() == "image");
    images.next_back()?.get("source")?.get_path(&["path"])
}

/// Whether the image that `call` returns is a crop, and so not the frame of later coordinates.
fn is_zoom(call: &RawObject) -> bool {
    let action =
        call.get_object("arguments").and_then(|fields| fields.get_first(&["action", "type"]));
    (action.or(call.get("function_name"))).is_some_and(|name| name.to_text() == "zoom")
}

fn find_pyautogui_source(arguments: &RawObject) -> Option<String> {
    let mut sources = SOURCE_ARGUMENTS.iter().filter_map(|name| arguments.get_str(name));
    sources.find(|source| source.contains("pyautogui.")).map(Into::into)
}

/// The JSON of `arguments` that number their points from `x0`, under the parser's names. It would
/// otherwise take `x1` for the first point.
fn rename_zero_based_coordinates(arguments: &RawObject) -> Option<String> {
    arguments.get("x0").zip(arguments.get("y0"))?;
    let new_names: &[&str] =
        if arguments.get("x1").is_some() { &["x1", "y1", "x2", "y2"] } else { &["x", "y"] };
    let fields = arguments.fields.iter().filter(|(_, value)| !value.is_null());
    let fields = fields.map(|(name, value)| {
        let index = ["x0", "y0", "x1", "y1"].iter().position(|old_name| old_name == name);
        let name = index.and_then(|index| new_names.get(index).copied()).unwrap_or(name);
        format!("{}: {}", serde_json::Value::from(name), value.0)
    });
    Some(format!("{{{}}}", fields.collect::<Vec<_>>().join(", ")))
}

struct TrajectoryReader<'a> {
    episode: Arc<Episode>,
    model: Option<String>,
    /// An agent that has tools does not act through its messages.
    has_tool_calls: bool,
    /// The last screenshot that the model saw.
    image: Option<RawJson<'a>>,
}

impl<'a> TrajectoryReader<'a> {
    fn read_entry(&mut self, json: RawJson<'a>, context: &mut Context) -> Result<(), RecordError> {
        let entry = json.to_object().ok_or_else(|| json.to_error("steps", "an object"))?;
        let image = entry.get("message").and_then(find_last_image).or(self.image);
        let calls = entry.get_objects("tool_calls");
        let observation = entry.get_object("observation").unwrap_or_default();
        let mut images_by_call_id = HashMap::new();
        let mut last_image = None;
        for result in observation.get_objects("results") {
            let Some(path) = result.get("content").and_then(find_last_image) else { continue };
            images_by_call_id.extend(result.get("source_call_id").map(|id| (id, path)));
            last_image = Some(path);
        }
        last_image.take_if(|_| calls.last().is_some_and(is_zoom));
        self.image = last_image.or(image);
        let is_copy = entry.get("is_copied_context").and_then(RawJson::to_bool) == Some(true);
        if is_copy || Role::read(&entry, &["source"])? != Role::Model {
            return Ok(());
        }
        if !self.has_tool_calls
            && let Some(message) = entry.get("message").and_then(read_text)
        {
            let steps = self.parse_steps(&message, &entry, context)?;
            add_steps(steps, &entry, ImagePair { before: image, after: last_image }, context);
        }
        for (index, call) in calls.iter().enumerate().filter(|(_, call)| !is_zoom(call)) {
            let own_image = call.get("tool_call_id").and_then(|id| images_by_call_id.get(&id));
            let after = own_image.copied().or(last_image.filter(|_| index + 1 == calls.len()));
            let steps = self.read_call(call, &entry, context)?;
            add_steps(steps, &entry, ImagePair { before: image, after }, context);
        }
        Ok(())
    }

    /// Adds the message of the last `entry`, if the agent ends with one instead of a tool call.
    fn add_final_answer(&self, entry: &RawObject, context: &mut Context) {
        if self.has_tool_calls
            && entry.get_items("tool_calls").is_empty()
            && matches!(Role::read(entry, &["source"]), Ok(Role::Model))
            && let Some(answer) = entry.get("message").and_then(read_text)
        {
            let mut step = self.create_step(&answer, entry, None, context);
            step.metadata_mut().reasoning = entry.get_string("reasoning_content");
            step.set_operation(Operation::Finish(Some(answer)));
            add_steps(vec![step], entry, ImagePair { before: self.image, after: None }, context);
        }
    }

    fn read_call(
        &self,
        call: &RawObject,
        entry: &RawObject,
        context: &mut Context,
    ) -> Result<Vec<Step>, RecordError> {
        let tool =
            call.get_text("function_name").ok_or(RecordError::MissingField("function_name"))?;
        let arguments_text = call.get_text("arguments").unwrap_or("{}".into());
        let response = action::format_tool_call(&tool, &arguments_text);
        let arguments = call.get_object("arguments").unwrap_or_default();
        if let Some(source) = find_pyautogui_source(&arguments) {
            return self.parse_steps(&source, entry, context);
        } else if let Some(renamed) = rename_zero_based_coordinates(&arguments) {
            return self.parse_steps(&action::format_tool_call(&tool, &renamed), entry, context);
        } else if tool != HARBOR_TOOL {
            return self.parse_steps(&response, entry, context);
        }
        let Some(executed) = ExecutedAction::read(&arguments.type_name(), &arguments)? else {
            return self.parse_steps(&response, entry, context);
        };
        let (points, space) = match read_point(&arguments, &[["model_x", "model_y"]])? {
            Some(point) => ([point].into(), None),
            None => {
                let points = executed.points.iter().map(|point| point.cast_unit());
                (points.collect(), Some(Space::PIXELS))
            }
        };
        let mut step = self.create_step(&response, entry, space, context);
        let prediction = Action::new(executed.gesture, points);
        executed.apply(Some(prediction), &mut step);
        if arguments.type_name() == "type" {
            add_typed_text(&mut step.action, arguments.get_string("text"));
        }
        Ok(vec![step])
    }

    fn parse_steps(
        &self,
        response: &str,
        entry: &RawObject,
        context: &mut Context,
    ) -> Result<Vec<Step>, RecordError> {
        let steps = context.parse_calls(response)?.into_iter().map(|mut call| {
            let mut step = self.create_step(response, entry, None, context);
            call.reasoning.take_if(|_| step.metadata().reasoning.is_some());
            step.set_call(call);
            step
        });
        Ok(steps.collect())
    }

    fn create_step(
        &self,
        response: &str,
        entry: &RawObject,
        space: Option<Space>,
        context: &mut Context,
    ) -> Step {
        let mut step = context.create_step(|origin| {
            origin.model = entry.get_string("model_name").or_else(|| self.model.clone());
            origin.space = space;
            origin.episode = Some(self.episode.clone());
        });
        step.set_numbered_id(entry.get_string("step_id"));
        let message = entry.get("message").filter(|_| self.has_tool_calls).and_then(read_text);
        let texts = [entry.get_string("reasoning_content"), message].into_iter().flatten();
        step.set_reasoning(Some(&texts.collect::<Vec<_>>().join("\n")));
        step.response = Some(response.into());
        step
    }
}

/// The screenshots around one tool call.
struct ImagePair<'a> {
    before: Option<RawJson<'a>>,
    after: Option<RawJson<'a>>,
}

fn add_steps(mut steps: Vec<Step>, entry: &RawObject, images: ImagePair, context: &mut Context) {
    if let Some(path) = images.after {
        select_last_steps(&mut steps)
            .for_each(|step| context.set_after_image_path_or_data(step, path));
    }
    for mut step in steps {
        if let Some(path) = images.before {
            context.set_image_path_or_data(&mut step, path);
        }
        context.push_step(step, entry.json());
    }
}
