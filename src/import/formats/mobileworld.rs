//! MobileWorld: a task's `traj.json`, or the published object of every task of one model.

use std::{collections::HashMap, sync::Arc};

use serde::de::IgnoredAny;

use super::{Format, Reader};
use crate::{
    action::{Gesture, Operation, extract_reasoning},
    geometry::Size,
    import::{
        context::Context,
        error::RecordError,
        executed::{ExecutedAction, Predictions, create_element_action, find_gesture},
        json::{RawJson, RawObject},
    },
    model::{Episode, Failure, SourceFormat},
    support::pluralize,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::MobileWorld,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

const METADATA_FIELD: &str = "_meta";
/// The key of the only task in a `traj.json`. Its directory has the task's name.
const LOCAL_TASK_KEY: &str = "0";
const RESULT_FILE: &str = "result.txt";
/// The `action_type` of a response that the harness could not parse.
const UNKNOWN_ACTION_TYPE: &str = "unknown";
/// The number of leading fields in which a task is searched for.
const MAX_PROBED_FIELDS: usize = 8;
const SUCCESS_SCORE: f64 = 1.0;

fn recognize(record: &RawObject) -> bool {
    let mut fields = record.fields.iter().take(MAX_PROBED_FIELDS);
    is_task(record) || fields.any(|(_, json)| json.to_object().is_some_and(|task| is_task(&task)))
}

fn is_task(object: &RawObject) -> bool {
    let first_row = object.get_items("traj").first().and_then(|row| row.to_object());
    first_row.is_some_and(|row| row.contains("task_goal") && row.contains("prediction"))
}

/// What the rows of one task share.
struct Task {
    episode: Arc<Episode>,
    size: Option<Size>,
    has_screenshots: bool,
}

fn read(record: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let size = (record.get_object(METADATA_FIELD))
        .and_then(|metadata| metadata.get_size("original_width", "original_height"));
    // A `RawObject` has its field names in lower case.
    let keys: HashMap<String, IgnoredAny> = serde_json::from_str(record.text).unwrap_or_default();
    let task_names: HashMap<_, _> =
        keys.keys().map(|name| (name.to_ascii_lowercase(), name.as_str())).collect();
    // A `traj.json` has the shape of a data frame with one row, and so may arrive as that row.
    let tasks: Vec<_> = if record.contains("traj") {
        vec![(LOCAL_TASK_KEY, record.json())]
    } else {
        let fields = record.fields.iter().filter(|(key, _)| key != METADATA_FIELD);
        fields.map(|(key, json)| (task_names.get(&**key).copied().unwrap_or(key), *json)).collect()
    };
    let mut unexecuted_count = 0;
    for (name, json) in tasks {
        let Some(fields) = json.to_object().filter(|fields| fields.contains("traj")) else {
            context.report_error(json.to_error(name, "an object with the list `traj`"));
            continue;
        };
        let rows = fields.get_items("traj");
        let episode = Arc::new(read_episode(name, &fields, rows.first().copied(), context));
        let task = Task { episode, size, has_screenshots: name == LOCAL_TASK_KEY };
        let initial_count = context.steps.len();
        for (index, row) in rows.into_iter().enumerate() {
            match read_row(row, &task, context) {
                Ok(count) => unexecuted_count += count,
                Err(error) => context.report_error(format!("{name}.traj[{index}]: {error}")),
            }
        }
        if context.steps.len() == initial_count {
            context.report_episode_without_clicks(&task.episode);
        }
    }
    if unexecuted_count > 0 {
        let actions = pluralize(unexecuted_count, "pointer action");
        context.report_info(format!("skipped {actions} in `prediction`: not executed"));
    }
    Ok(())
}

fn read_episode(
    name: &str,
    task: &RawObject,
    first_row: Option<RawJson>,
    context: &Context,
) -> Episode {
    let mut name = name.to_owned();
    let mut result = task.get_string("result");
    if name == LOCAL_TASK_KEY {
        name = context.directory_name();
        result = result.or_else(|| context.read_side_file(RESULT_FILE));
    }
    let score = result.and_then(|result| {
        result.lines().find_map(|line| line.strip_prefix("score:")?.trim().parse::<f64>().ok())
    });
    Episode {
        name,
        goal: first_row.and_then(|row| row.to_object()?.get_string("task_goal")),
        success: score.map(|score| score >= SUCCESS_SCORE),
    }
}

/// Adds the step of a row. Returns the number of predictions that were not executed.
fn read_row(json: RawJson, task: &Task, context: &mut Context) -> Result<usize, RecordError> {
    let row = json.to_object().ok_or_else(|| json.to_error("traj", "an object"))?;
    let response = row.get_string("prediction");
    let response_text = response.as_deref().unwrap_or_default();
    let mut predictions = Predictions::new(context.parse_actions(response_text)?);
    let action = row.get_object("action").unwrap_or_default();
    let action_type = action.get_text("action_type").unwrap_or(UNKNOWN_ACTION_TYPE.into());
    let mut step = context.create_step(|origin| origin.episode = Some(task.episode.clone()));
    if let Some(executed) = ExecutedAction::read(&action_type, &action)? {
        let prediction = predictions.take(executed.gesture);
        executed.apply(prediction, &mut step);
    } else if let Some(gesture) = find_gesture(&action_type).filter(|gesture| is_click(*gesture)) {
        step.action = predictions.take(gesture).unwrap_or_else(|| create_element_action(None));
    } else if action_type == UNKNOWN_ACTION_TYPE && predictions.remaining_count() > 0 {
        step.action = context.parse_action(response_text)?;
        predictions.take(step.action.gesture);
        step.failure = Some(Failure::Rejected("the harness executed no action".into()));
    } else {
        step.set_operation(Operation::from_tool_call(&action_type, action.text));
    }
    step.set_reasoning(extract_reasoning(response_text).as_deref());
    step.set_numbered_id(row.get_string("step"));
    if task.has_screenshots {
        step.image_name = (step.external_id.as_ref())
            .map(|id| format!("screenshots/{}-{LOCAL_TASK_KEY}-{id}.png", task.episode.name));
    }
    step.size = task.size;
    step.response = response;
    context.push_step(step, json);
    Ok(predictions.remaining_count())
}

const fn is_click(gesture: Gesture) -> bool {
    matches!(gesture, Gesture::Tap | Gesture::DoubleTap | Gesture::LongPress)
}
