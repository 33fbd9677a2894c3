//! Aiden's episodes: `events.jsonl` beside `episode.yaml`, or one `episode.json`.

use std::sync::Arc;

use serde::Deserialize;

use super::{Format, Reader, RecordReader, start};
use crate::{
    action::{self, Action, Operation},
    geometry::{CoordinateUnit, Size, Space},
    import::{
        aiden::{parse_tool_call, to_executed},
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Episode, Executed, Failure, SourceFormat, Step},
    support::{RawRecord, file},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::AidenEpisode,
    reader: Reader::Sequence { recognize, start: start::<EpisodeReader>, spans_files: false },
    companions: &["episode.yaml", "index.yaml"],
};

const POINTER_TOOLS: &[&str] =
    &["touch_gesture", "mouse_move", "mouse_click", "enter_text", "wheel_nudge"];

fn recognize(record: &RawObject) -> bool {
    record.contains("event_id") && record.contains("type")
        || record.contains("events") && record.contains("user_goal")
        || record.contains("tool_name") && record.contains("tool_input")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EpisodeSummary {
    id: Option<String>,
    status: Option<String>,
    user_goal: Option<String>,
    outcome: Option<EpisodeOutcome>,
}

#[derive(Deserialize)]
struct EpisodeOutcome {
    success: Option<bool>,
}

/// What the pixel adapter did with the call that follows it.
struct CoordinateMapping {
    tool: String,
    size: Option<Size>,
    executed: Option<Executed>,
}

/// A tool call whose result has not been read yet.
struct PendingCall {
    tool: String,
    step: Step,
}

#[derive(Default)]
struct EpisodeReader {
    episode: Option<Arc<Episode>>,
    /// The latest screenshot, which the next action is drawn on.
    image_name: Option<String>,
    image_size: Option<Size>,
    /// The space of the latest adapted call. An episode that has one is in pixels throughout.
    pixel_space: Option<Space>,
    mapping: Option<CoordinateMapping>,
    pending_calls: Vec<PendingCall>,
    /// The number of the current iteration of the agent loop.
    iteration: Option<u32>,
}

impl RecordReader for EpisodeReader {
    fn read_record(
        &mut self,
        record: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        if let Some(events) = record.get("events") {
            let summary = serde_json::from_str(record.text).unwrap_or_default();
            *self = Self { episode: Some(create_episode(summary, context)), ..Self::default() };
            context.read_items(record, events, |event, context| self.read_event(event, context));
            self.emit_pending_calls(context);
            return Ok(());
        }
        if self.episode.is_none() {
            let summary = read_summary(context);
            self.episode = Some(create_episode(summary, context));
        }
        self.read_event(record, context)
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.emit_pending_calls(context);
        Ok(())
    }
}

fn read_summary(context: &mut Context) -> EpisodeSummary {
    let path = context.directory().join("episode.yaml");
    let Ok(text) = file::read_text(&path) else { return EpisodeSummary::default() };
    serde_saphyr::from_str(&text).unwrap_or_else(|error| {
        let message = error.to_string();
        context
            .diagnostics
            .push(Diagnostic::new(&path, message.lines().next().unwrap_or_default()));
        EpisodeSummary::default()
    })
}

fn create_episode(summary: EpisodeSummary, context: &Context) -> Arc<Episode> {
    let directory = context.directory().file_name().unwrap_or_default().to_string_lossy();
    let success = match summary.status.as_deref() {
        Some("running") => None,
        _ => summary.outcome.and_then(|outcome| outcome.success),
    };
    Arc::new(Episode {
        name: summary.id.unwrap_or(directory.into()),
        goal: summary.user_goal,
        success,
    })
}

impl EpisodeReader {
    fn emit_pending_calls(&mut self, context: &mut Context) {
        context.steps.extend(self.pending_calls.drain(..).map(|call| call.step));
    }

    fn read_event(&mut self, event: &RawObject, context: &mut Context) -> Result<(), RecordError> {
        let tool = event.get_string("tool_name").unwrap_or_default();
        match event.get_string("type").as_deref() {
            Some("visual_coordinate_mapping") => self.read_mapping(event),
            Some("iteration_start") => {
                self.iteration = event
                    .get_object("metadata")
                    .and_then(|metadata| metadata.get_number("iteration"));
            }
            Some("default_finish") => {
                let mut step =
                    self.create_step(self.pixel_space.or(Some(Space::NORMALIZED)), event, context);
                step.set_operation(Operation::Finish(event.get_string("content")));
                context.steps.push(step);
            }
            Some("tool_call") => {
                let step = self.create_call_step(&tool, event, context)?;
                self.pending_calls.extend(step.map(|step| PendingCall { tool, step }));
            }
            Some("tool_result") => {
                let step = match self.pending_calls.iter().position(|call| call.tool == tool) {
                    Some(index) => Some(self.pending_calls.remove(index).step),
                    None => self.create_call_step(&tool, event, context)?,
                };
                if let Some(mut step) = step {
                    self.apply_result(&mut step, event, context);
                    context.steps.push(step);
                }
                if let Some(name) = event.get_string("screenshot_ref") {
                    let observation = event.get_string("observation");
                    let size = observation.and_then(|observation| {
                        RawObject::try_parse(&observation).ok()?.get_size("width", "height")
                    });
                    self.image_name = Some(name.replace('\\', "/"));
                    self.image_size = size;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_mapping(&mut self, event: &RawObject) {
        let Some(metadata) = event.get("metadata").and_then(RawJson::to_object) else { return };
        let tool = metadata.get_string("tool").unwrap_or_default();
        // The first adapter downscaled the image, and its pixels refer to the downscaled frame.
        let model_size = metadata.get_size("image_width", "image_height");
        let source_size = metadata.get_size("source_width", "source_height");
        self.pixel_space = Some(match (model_size, source_size) {
            (Some(model_size), Some(source_size)) if model_size != source_size => {
                CoordinateUnit::Aligned(model_size).into()
            }
            _ => Space::PIXELS,
        });
        let executed_action = metadata
            .get_string("normalized_input")
            .and_then(|input| parse_tool_call(&tool, &input).ok());
        self.mapping = Some(CoordinateMapping {
            tool,
            size: source_size.or(model_size),
            executed: executed_action.as_ref().and_then(to_executed),
        });
    }

    fn create_call_step(
        &mut self,
        tool: &str,
        event: &RawObject,
        context: &mut Context,
    ) -> Result<Option<Step>, RecordError> {
        let Some(input) = event.get_string("tool_input") else { return Ok(None) };
        let is_pointer_tool = POINTER_TOOLS.contains(&tool);
        let mapping = self.mapping.take_if(|mapping| is_pointer_tool && mapping.tool == tool);
        let action =
            if is_pointer_tool { parse_tool_call(tool, &input)? } else { Action::default() };
        let space = match action.argument(&["coord_space"]) {
            Some("screenshot") => Some(Space::PIXELS),
            Some("normalized") | None => self.pixel_space.or(Some(Space::NORMALIZED)),
            Some(_) => None,
        };
        let mut step = self.create_step(space, event, context);
        if !is_pointer_tool || !action.is_pointer() && tool == "enter_text" {
            step.set_operation(Operation::from_tool_call(tool, &input));
        } else if let Some(mapping) = mapping {
            step.size = mapping.size.or(step.size);
            step.executed = mapping.executed;
        } else if space == Some(Space::NORMALIZED) {
            step.executed = to_executed(&action);
        }
        if event.get_text("type").as_deref() == Some("tool_call") {
            step.set_reasoning(event.get_text("content").as_deref());
            step.instruction = event.get_string("content").filter(|_| step.is_counted);
        }
        step.response = Some(action::format_tool_call(tool, &input));
        step.action = action;
        Ok(Some(step))
    }

    /// A step for `event`, on the latest screenshot.
    fn create_step(&self, space: Option<Space>, event: &RawObject, context: &mut Context) -> Step {
        let mut step = context.create_step(|origin| {
            origin.space = space;
            origin.episode = self.episode.clone();
        });
        step.image_name = self.image_name.clone();
        step.size = self.image_size;
        step.metadata_mut().action_number = self.iteration;
        step.line = context.line;
        step.record = context.span(event.json()).map_or(RawRecord::None, RawRecord::Span);
        step
    }

    fn apply_result(&mut self, step: &mut Step, result: &RawObject, context: &mut Context) {
        step.metadata_mut().image_after =
            result.get("screenshot_ref").and_then(|name| context.resolve_after_image(name));
        let get_error_field = |path: &[&str]| result.get("tool_error")?.get_path(path);
        let has_completed = get_error_field(&["details", "action_completed"])
            .and_then(RawJson::to_bool)
            == Some(true);
        if has_completed || result.get("is_error").and_then(RawJson::to_bool) != Some(true) {
            return;
        }
        let message = get_error_field(&["message"])
            .or(result.get("content"))
            .map(RawJson::to_text)
            .unwrap_or_default();
        let is_invalid =
            get_error_field(&["code"]).is_some_and(|code| code.to_text() == "invalid_arguments");
        if step.is_counted && message.contains("pixel value") && self.pixel_space.is_none() {
            self.pixel_space = Some(Space::PIXELS);
            step.origin = context
                .create_step(|origin| {
                    origin.space = self.pixel_space;
                    origin.episode = self.episode.clone();
                })
                .origin;
        }
        step.executed = None;
        step.failure = Some(if is_invalid {
            Failure::Rejected(message.into())
        } else {
            Failure::from_message(&message)
        });
    }
}
