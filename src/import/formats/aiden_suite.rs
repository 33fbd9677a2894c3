//! Aiden's perception suite: tasks whose target is written in the prose of a rubric.

use super::{Format, Reader};
use crate::{
    geometry::{Target, rect_from_corners},
    import::{
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
        trace_line::add_tag,
    },
    model::SourceFormat,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::AidenSuite,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

fn recognize(suite: &RawObject) -> bool {
    suite.get_items("tasks").iter().any(|task| task.get_path(&["input_screenshot"]).is_some())
}

fn read(suite: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let tasks = suite.get("tasks").ok_or(RecordError::MissingField("tasks"))?;
    context.read_items(suite, tasks, read_task);
    Ok(())
}

fn read_task(task: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let mut step = context.create_step(|_| {});
    step.external_id = task.get_string("id");
    step.instruction = task.get_string("prompt");
    step.is_attempted = false;
    let checks = task.get_items("rubric").into_iter().filter_map(|item| item.get_path(&["check"]));
    step.target = checks.rev().find_map(|check| parse_target(&check.to_text()));
    if let Some(image_name) = task.get("input_screenshot") {
        context.set_image(&mut step, image_name);
    }
    if let Some(category) = task.get("category") {
        add_tag(&mut step, "category", category);
    }
    context.steps.push(step);
    Ok(())
}

/// The box of a check that holds exactly two `[low, high]` pairs: x, then y.
fn parse_target(check: &str) -> Option<Target> {
    let brackets = check.split('[').skip(1).filter_map(|rest| rest.split_once(']'));
    let pairs: Vec<[f64; 2]> =
        brackets.filter_map(|(inside, _)| RawJson(inside).to_array()).collect();
    let [[x1, x2], [y1, y2]] = pairs.try_into().ok()?;
    Some(Target::Normalized(rect_from_corners([x1, y1, x2, y2])))
}
