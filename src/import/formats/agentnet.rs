//! AgentNetBench: demonstrations in 0–1 coordinates, with target boxes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Format, Reader};
use crate::{
    geometry::{Image, Rect, Space, Target, rect_from_corners},
    import::{
        BoxFormat,
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Episode, SourceFormat},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::AgentNet,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

fn recognize(task: &RawObject) -> bool {
    task.get_items("steps")
        .first()
        .is_some_and(|step| step.get_path(&["ground_truth_actions"]).is_some())
}

fn read(task: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let name = task.get_string("task_id").unwrap_or_default();
    let episode =
        Arc::new(Episode { name, goal: task.get_string("user_task_description"), success: None });
    let rows = task.get("steps").ok_or(RecordError::MissingField("steps"))?;
    let initial_count = context.steps.len();
    context.read_items_in_parallel(task, rows, |row, context| read_row(row, &episode, context));
    if context.steps.len() == initial_count {
        context.report_episode_without_clicks(&episode);
    }
    Ok(())
}

fn read_row(
    row: &RawObject,
    episode: &Arc<Episode>,
    context: &mut Context,
) -> Result<(), RecordError> {
    let response = row.get_string("action").unwrap_or_default();
    let action_lists =
        row.get("ground_truth_actions").into_iter().chain(row.get_items("alternative_options"));
    let action_lists: Vec<_> = action_lists.map(list_positioned_actions).collect();
    let mut action_index = 0;
    for call in context.parse_calls(&response)? {
        let mut step = context.create_step(|origin| {
            origin.space = Some(Space::grid(1.0));
            origin.episode = Some(episode.clone());
        });
        step.set_call(call);
        step.set_numbered_id(row.get_string("step_num"));
        let monologue = row.get_object("inner_monologue").unwrap_or_default();
        step.set_reasoning(monologue.get_text("thought").as_deref());
        let instruction = monologue.get("low_level_instruction").filter(|_| step.is_counted);
        step.instruction = instruction.map(|text| text.to_text().into());
        if let Some(name) = row.get("image") {
            context.set_image(&mut step, name);
        }
        if !step.action.points.is_empty() {
            step.target = read_target(&action_lists, action_index);
            action_index += 1;
        }
        step.response = Some(response.clone());

        context.steps.push(step);
    }
    Ok(())
}

/// The boxes of the action at `action_index` in each of `action_lists`.
///
/// The first list is the ground truth. An alternative counts only if its action has the same type.
fn read_target(action_lists: &[Vec<RawJson>], action_index: usize) -> Option<Target> {
    let primary_action = action_lists.first().and_then(|actions| actions.get(action_index));
    let expected_type = primary_action.and_then(|action| action.get_path(&["type"]));
    let boxes: SmallVec<_, 1> = action_lists
        .iter()
        .filter_map(|actions| actions.get(action_index))
        .filter(|action| action.get_path(&["type"]) == expected_type)
        .flat_map(|action| read_boxes(*action))
        .collect();
    (!boxes.is_empty()).then_some(Target::Boxes(boxes))
}

/// The actions of a list that have a position.
fn list_positioned_actions(list: RawJson<'_>) -> Vec<RawJson<'_>> {
    list.to_items()
        .into_iter()
        .filter(|action| action.get_path(&["params", "position"]).is_some())
        .collect()
}

fn read_boxes(action: RawJson) -> Vec<Rect<Image>> {
    let entries =
        action.get_path(&["metadata", "bboxes"]).map(RawJson::to_items).unwrap_or_default();
    let numbers = entries.iter().filter_map(|item| item.get_path(&["abs_bbox"])?.to_array());
    numbers.map(|numbers| rect_from_corners(BoxFormat::Xywh.to_corners(numbers))).collect()
}
