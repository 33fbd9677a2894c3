//! The recordings of cua-driver: each turn has one tool call, and screenshots before and after it.

use std::{path::Path, sync::Arc};

use super::{get_turn_name, list_turn_files};
use crate::{
    action::{self, Gesture, Operation},
    import::{
        context::Context,
        episode_file::parse_document,
        error::RecordError,
        executed::{ExecutedAction, create_element_action, find_gesture},
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Episode, Failure, Step},
    support::{ImageSource, RawRecord, file},
};

pub const SESSION_FILE: &str = "session.json";
const FIRST_TURN: &str = "turn-00001";
const ACTION_FILE: &str = "action.json";
const BEFORE_FILE: &str = "before.png";
/// The screenshot after the action, under its current name and its former one.
const AFTER_FILES: [&str; 2] = ["after.png", "screenshot.png"];

pub fn recognize(directory: &Path) -> bool {
    let first_turn = directory.join(FIRST_TURN);
    first_turn.is_dir()
        && (first_turn.join(ACTION_FILE).is_file() || directory.join(SESSION_FILE).is_file())
}

pub fn read(episode: &Arc<Episode>, context: &mut Context) {
    for path in list_turn_files(context.directory()) {
        if path.ends_with(ACTION_FILE)
            && let Err(diagnostic) = read_turn(&path, episode, context)
        {
            context.diagnostics.push(diagnostic);
        }
    }
}

fn read_turn(path: &Path, episode: &Arc<Episode>, context: &mut Context) -> Result<(), Diagnostic> {
    let text = file::read_json(path).map_err(|error| Diagnostic::new(path, error))?;
    let call = parse_document(&text, path)?;
    let mut step =
        read_call(&call, episode, context).map_err(|error| Diagnostic::new(path, error))?;

    let turn_name = get_turn_name(path);
    // `click_point` is in the pixels of `click_point_image`, if the call names one.
    let image_file = call.get_text("click_point_image").unwrap_or(BEFORE_FILE.into());
    step.image_name = Some(format!("{turn_name}/{image_file}"));
    step.external_id = Some(turn_name);
    let mut after_paths = AFTER_FILES.iter().map(|name| path.with_file_name(name));
    step.metadata_mut().image_after =
        after_paths.find(|path| path.is_file()).map(ImageSource::file);
    step.record = RawRecord::Fields(call.text.into());
    context.steps.push(step);
    Ok(())
}

fn read_call(
    call: &RawObject,
    episode: &Arc<Episode>,
    context: &mut Context,
) -> Result<Step, RecordError> {
    let tool = call.get_text("tool").ok_or(RecordError::MissingField("tool"))?;
    let arguments = call.get_object("arguments").unwrap_or_default();
    let response = action::format_tool_call(&tool, arguments.text);
    let gesture = find_gesture(&tool);
    let prediction = Some(context.parse_action(&response)?).filter(|action| {
        gesture.is_some() && (!action.points.is_empty() || action.has_invalid_coordinates)
    });
    let has_failed = call.get("result_error").and_then(RawJson::to_bool) == Some(true);
    let mut step = context.create_step(|origin| origin.episode = Some(episode.clone()));
    if let Some(json) = call.get("click_point").filter(|_| !has_failed) {
        let points = json.parse_points("click_point")?;
        let gesture = gesture.unwrap_or(Gesture::Tap);
        ExecutedAction { gesture, points }.apply(prediction, &mut step);
    } else if let Some(action) = prediction {
        step.action = action;
    } else if gesture.is_some_and(Gesture::is_press) {
        let element = arguments.get_first(&["element_index", "element_token"]);
        step.action = create_element_action(element.map(|id| id.to_text().into()));
    } else {
        step.set_operation(Operation::from_tool_call(&tool, arguments.text));
    }
    if has_failed {
        let message = call.get_text("result_summary").unwrap_or("the tool call failed".into());
        step.failure = Some(Failure::Rejected(message.into()));
    }
    step.response = Some(response);
    Ok(step)
}
