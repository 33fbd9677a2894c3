//! OSWorld's `traj.jsonl`: Python source for each action, and the screenshot after it.
//!
//! The source has the executed pixels. The prediction is in `action.input` or `response`, if the
//! agent records either; otherwise it is the source itself.

use std::{path::Path, sync::Arc};

use super::{Format, Reader, RecordReader, start};
use crate::{
    action::{self, Action, Operation},
    geometry::{Model, Point, Points, Space},
    import::{
        context::Context,
        episode_file::select_last_steps,
        error::RecordError,
        executed::Predictions,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Episode, Executed, SourceFormat, Step},
    support::pluralize,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::OsWorld,
    reader: Reader::Sequence { recognize, start: start::<TrajectoryReader>, spans_files: false },
    companions: &[RESULT_FILE, INITIAL_SCREENSHOT],
};

const ACTION_SPACES: [&str; 3] = ["pyautogui", "computer_13", "claude_computer_use"];
const RESULT_FILE: &str = "result.txt";
const INSTRUCTION_FILE: &str = "instruction.txt";
/// Where the runner reads `DOMAIN/ID.json`, relative to the directory that it runs in.
const TASK_DIRECTORY: &str = "evaluation_examples/examples";
/// How many directories above an episode are searched for [`TASK_DIRECTORY`].
const MAX_TASK_SEARCH_DEPTH: usize = 10;
const INITIAL_SCREENSHOT: &str = "step_0.png";
/// The minimum score in [`RESULT_FILE`] of a successful episode.
const SUCCESS_SCORE: f64 = 1.0;

fn recognize(line: &RawObject) -> bool {
    line.contains("step_num") && line.contains("screenshot_file")
}

#[derive(Default)]
struct TrajectoryReader {
    episode: Option<Arc<Episode>>,
    model: Option<String>,
    /// The screenshot after the last action, which the model saw next.
    image_name: Option<String>,
    pointer: Option<Point<Model>>,
    /// The last model response that has coordinates.
    response: Option<ModelResponse>,
    step_count: usize,
    unexecuted_count: usize,
}

/// The runner repeats a response on one line for each of its actions.
struct ModelResponse {
    step_number: Option<String>,
    text: String,
    predictions: Predictions,
}

impl TrajectoryReader {
    /// Makes the response of `line` the current one, unless the executed `source` is a part of it.
    fn update_response(
        &mut self,
        line: &RawObject,
        source: &str,
        context: &Context,
    ) -> Result<(), RecordError> {
        let step_number = line.get_string("step_num");
        let text = read_response(line).filter(|text| !text.contains(source.trim()));
        if self.response.as_ref().is_some_and(|response| {
            response.step_number == step_number && Some(&response.text) == text.as_ref()
        }) {
            return Ok(());
        }
        self.discard_response();
        let Some(text) = text else { return Ok(()) };
        let predictions = Predictions::new(context.parse_actions(&text)?);
        if predictions.remaining_count() > 0 {
            self.response = Some(ModelResponse { step_number, text, predictions });
        }
        Ok(())
    }

    fn discard_response(&mut self) {
        if let Some(response) = self.response.take() {
            self.unexecuted_count += response.predictions.remaining_count();
        }
    }

    /// Records the executed `call` in `step`, with the prediction that it came from.
    fn apply_pointer_call(&mut self, call: Action, step: &mut Step, context: &Context) {
        self.update_pointer(&call);
        step.executed = Executed::from_predicted(&call);
        if let Some(response) = self.response.as_ref().filter(|_| !call.points.is_empty()) {
            // Annotations are stored under the id that the executed source gives.
            context.pin_step_id(step);
            step.response = Some(response.text.clone());
        }
        step.action = self.take_prediction(call);
    }

    /// The prediction that the runner executed as `call`.
    fn take_prediction(&mut self, call: Action) -> Action {
        let Some(response) = self.response.as_mut().filter(|_| !call.points.is_empty()) else {
            return call;
        };
        // The runner may add calls of its own, such as a move before a drag.
        let prediction = response.predictions.take(call.gesture);
        prediction.unwrap_or_else(|| Action::new(call.gesture, Points::new()))
    }

    /// Tracks the pointer position, which is unknown after invalid coordinates.
    fn update_pointer(&mut self, action: &Action) {
        if let Some(point) = action.points.last() {
            self.pointer = Some(*point);
        } else if action.has_invalid_coordinates {
            self.pointer = None;
        }
    }
}

impl RecordReader for TrajectoryReader {
    fn read_record(&mut self, line: &RawObject, context: &mut Context) -> Result<(), RecordError> {
        if self.episode.is_none() {
            let directory = context.directory();
            self.episode = Some(Arc::new(read_episode(line, context)));
            self.model = find_model(&context.config.display_path(directory));
            if directory.join(INITIAL_SCREENSHOT).is_file() {
                self.image_name = Some(INITIAL_SCREENSHOT.into());
            }
        }
        let Some(action) = line.get("action") else {
            if let Some(error) = line.get_string("error") {
                context.report_info(format!("the runner reported: {error}"));
            }
            return Ok(());
        };
        let source = action.get_path(&["command"]).unwrap_or(action).to_text();
        // A bare `click()` acts where an earlier line left the pointer.
        let prefix = self
            .pointer
            .map(|point| format!("pyautogui.moveTo({}, {})\n", point.x, point.y))
            .unwrap_or_default();
        let image_name =
            std::mem::replace(&mut self.image_name, line.get_string("screenshot_file"));
        if let Err(error) = self.update_response(line, &source, context) {
            context.report_info(format!("line {}: `response` is not read: {error}", context.line));
        }
        let mut actions = context.parse_actions(&format!("{prefix}{source}"))?;
        actions.retain(|action| action.span.start >= prefix.len());
        // OpenAI's agent wraps its script in an object.
        let script = action.get_path(&["action"]).and_then(RawJson::to_str);
        let script = script.filter(|_| action.get_path(&["action_space"]).is_some());
        let script = script.as_deref().unwrap_or(&source);
        let mut calls = action::insert_operations(actions, script);
        if calls.is_empty() && !script.trim().is_empty() {
            calls.push(Operation::Other(script.trim().into()).into());
        }
        let model_text = action.get_path(&["raw_response"]).or(line.get("response"));
        let model_text = model_text.and_then(RawJson::to_str).filter(|text| *text != source);
        let reasoning = model_text.as_deref().and_then(action::extract_reasoning);
        let first_index = context.steps.len();
        for call in calls {
            let mut step = context.create_step(|origin| {
                origin.space = self.response.is_none().then_some(Space::PIXELS);
                origin.episode = self.episode.clone();
                origin.model.clone_from(&self.model);
            });
            step.set_call(call);
            step.set_reasoning(reasoning.as_deref());
            step.set_numbered_id(line.get_string("step_num"));
            step.image_name.clone_from(&image_name);
            step.response = Some(source.to_string());
            if step.is_counted {
                let mut call = std::mem::take(&mut step.action);
                call.span = call.span.start - prefix.len()..call.span.end - prefix.len();
                step.instruction = find_last_comment(&source[..call.span.start]).map(Into::into);
                self.apply_pointer_call(call, &mut step, context);
            } else if let Some(text) = &model_text {
                // A runner waits in place of a call that it cannot execute.
                step.response = Some(text.to_string());
            }
            context.steps.push(step);
            self.step_count += 1;
        }
        if context.steps.len() > first_index {
            let image =
                line.get("screenshot_file").and_then(|name| context.resolve_after_image(name));
            let steps = &mut context.steps[first_index..];
            // With no screenshot before them, each call shows the one after all of them.
            for step in steps.iter_mut().filter(|step| step.image_name.is_none()) {
                step.metadata_mut().image_after.clone_from(&image);
            }
            for step in select_last_steps(steps) {
                step.metadata_mut().image_after.clone_from(&image);
            }
        }
        Ok(())
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.discard_response();
        if self.unexecuted_count > 0 {
            let actions = pluralize(self.unexecuted_count, "pointer action");
            context.report_info(format!("skipped {actions} in `response`: not executed"));
        }
        if let Some(episode) = self.episode.as_ref().filter(|_| self.step_count == 0) {
            context.report_episode_without_clicks(episode);
        }
        Ok(())
    }
}

/// The model's tool call, or else its text.
fn read_response(line: &RawObject) -> Option<String> {
    let call = line.get_object("action").unwrap_or_default();
    let Some(input) = call.get("input") else { return line.get_string("response") };
    let tool = call.get_text("name").unwrap_or("computer".into());
    Some(action::format_tool_call(&tool, input.0))
}

fn read_episode(first_line: &RawObject, context: &Context) -> Episode {
    let result_text = context.read_side_file(RESULT_FILE);
    let score = result_text.and_then(|text| text.trim().parse::<f64>().ok());
    Episode {
        name: context.directory_name(),
        goal: first_line.get_string("instruction").or_else(|| find_goal(context)),
        success: score.map(|score| score >= SUCCESS_SCORE),
    }
}

/// The runner writes an episode to `ACTION_SPACE/OBSERVATION_TYPE/MODEL/DOMAIN/ID`.
fn find_model(directory: &Path) -> Option<String> {
    let names: Vec<_> = directory.iter().filter_map(|name| name.to_str()).collect();
    let index = names.iter().rposition(|name| ACTION_SPACES.contains(name))?;
    // A model's name may have a slash in it.
    let model = names.get(index + 2..names.len().checked_sub(2)?)?;
    (!model.is_empty()).then(|| model.join("/"))
}

/// The instruction beside the trajectory, or else in the task's file. The runner saves none itself.
fn find_goal(context: &Context) -> Option<String> {
    if let Some(text) = context.read_side_file(INSTRUCTION_FILE) {
        return Some(text.trim().into());
    }
    let directory = context.directory();
    let domain = directory.parent()?.file_name()?;
    let file_name = format!("{}.json", context.directory_name());
    let task = directory.ancestors().take(MAX_TASK_SEARCH_DEPTH).find_map(|ancestor| {
        context.read_related_file(ancestor.join(TASK_DIRECTORY).join(domain).join(&file_name))
    })?;
    RawObject::parse(&task)?.get_string("instruction")
}

/// The text of the last full-line comment in Python `source`.
fn find_last_comment(source: &str) -> Option<&str> {
    source.lines().rev().find_map(|line| line.trim().strip_prefix('#')).map(str::trim)
}
