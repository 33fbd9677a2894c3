//! Completes a row of a CSV export that has no `details`, so that it scores as its `outcome` says.
//!
//! Such a row holds only the scored point, the bounds of the target and the outcome.

use super::{context::Context, error::RecordError, exported_table::Row};
use crate::{
    action::{Action, Gesture},
    geometry::{Image, Model, Point, Rect, Target},
    model::{Executed, Failure, Step},
};

/// An upper bound on the error of a cell, which is rounded to six decimals.
const ROUNDING_TOLERANCE: f64 = 1e-5;
/// How far outside a narrowed target its missed click lies, in pixels.
const MISS_MARGIN: f64 = 0.5;
const NO_MESSAGE: &str = "the CSV export does not record the message";

/// Restores the action, the failure and the target kind of `step` from `row`.
pub fn restore_step(step: &mut Step, row: &Row, context: &mut Context) -> Result<(), RecordError> {
    let Some(outcome) = row.cell("outcome") else { return Ok(()) };
    restore_action(step, row, context)?;
    let converted = row.parse_numbers(["pixel_x", "pixel_y"])?.map(Point::from);
    let click = restore_scored_point(step, converted, outcome);
    let has_point = click.is_some() || !step.action.points.is_empty();
    match outcome {
        "timeout" => step.failure = Some(Failure::Timeout(NO_MESSAGE.into())),
        "error" => step.failure = Some(Failure::Error(NO_MESSAGE.into())),
        "protocol_failure" => {
            let lacks_point =
                !has_point && step.target.is_some() && step.action.gesture != Gesture::Element;
            if !lacks_point && !is_out_of_bounds(step, click) {
                step.failure = Some(Failure::Rejected(NO_MESSAGE.into()));
            }
        }
        "unscored" if !has_point && step.response.is_none() => step.is_attempted = false,
        "unscored" if !has_point && step.target.is_some() => step.action.gesture = Gesture::Element,
        "hit" | "miss" => {
            step.metadata_mut().recorded_hit = Some(outcome == "hit");
            restore_target(step, click, context);
        }
        _ => {}
    }
    Ok(())
}

/// Selects the call of the response that the row describes, or else builds one from the row.
fn restore_action(step: &mut Step, row: &Row, context: &Context) -> Result<(), RecordError> {
    let predicted = row.parse_numbers(["stated_x", "stated_y"])?.map(Point::<Model>::from);
    let Some(gesture) = row.cell("kind").and_then(Gesture::from_name) else { return Ok(()) };
    let matches_row = |action: &Action| {
        let has_same_point = match (action.primary_point(), predicted) {
            (Some(actual), Some(expected)) => actual.distance_to(expected) < ROUNDING_TOLERANCE,
            (actual, expected) => actual == expected,
        };
        has_same_point && action.gesture.kind() == gesture.kind()
    };
    if !matches_row(&step.action) {
        let calls = context.parse_actions(step.response.as_deref().unwrap_or_default())?;
        let call = calls.into_iter().find(matches_row);
        step.action = call.unwrap_or_else(|| Action::new(gesture, predicted.into_iter().collect()));
    }
    Ok(())
}

/// Returns the point that was scored. If that was the `converted` point although an executed one
/// exists, the space had been chosen, and this records it on `step`.
fn restore_scored_point(
    step: &mut Step,
    converted: Option<Point<Image>>,
    outcome: &str,
) -> Option<Point<Image>> {
    let Some(Executed::Pixels(points)) = &step.executed else { return converted };
    let executed = *points.first()?;
    let explains_outcome = |click| {
        let expected = match &step.target {
            _ if step.size.is_some_and(|size| !size.contains(click)) => "protocol_failure",
            Some(target) if target.contains(click, step.size) == Some(true) => "hit",
            Some(_) => "miss",
            None => "unscored",
        };
        expected == outcome
    };
    if explains_outcome(executed) || !converted.is_some_and(explains_outcome) {
        return Some(executed);
    }
    step.metadata_mut().chosen_space = step.origin.space;
    converted
}

fn is_out_of_bounds(step: &Step, click: Option<Point<Image>>) -> bool {
    let Some(size) = step.size else { return false };
    let is_path_scored = step.executed.is_none() && step.action.gesture != Gesture::Box;
    let mapping = match step.origin.space {
        Some(space) if is_path_scored => space.mapping_for(size).ok(),
        _ => None,
    };
    let path =
        step.action.points.iter().filter_map(|point| Some(mapping?.image_from_model(*point)));
    path.chain(click).any(|point| !size.contains(point))
}

/// Replaces the bounds in `step.target` with a target that gives the recorded hit or miss.
fn restore_target(step: &mut Step, click: Option<Point<Image>>, context: &mut Context) {
    let is_hit = step.metadata().recorded_hit == Some(true);
    let Some(size) = step.size else {
        context.report_info(
            "rows with no width and height do not record their target, so they are unscored; \
             export the run again, or supply the targets with --with",
        );
        return;
    };
    let Some(target) = &step.target else {
        // With a size, only an absent target has no bounds.
        step.target = Some(Target::Absent);
        step.action.is_truncated =
            !is_hit && click.is_none() && step.action.gesture != Gesture::Element;
        return;
    };
    let Some((click, bounds)) = click.and_then(|click| Some((click, target.bounds(click, size)?)))
    else {
        return;
    };
    let diameter = 2.0 * Target::POINT_RADIUS * size.diagonal();
    let is_diameter = |side: f64| (side - diameter).abs() < ROUNDING_TOLERANCE;
    let outer_bounds = bounds.inflate(ROUNDING_TOLERANCE, ROUNDING_TOLERANCE);
    let inner_bounds = bounds.inflate(-ROUNDING_TOLERANCE, -ROUNDING_TOLERANCE);
    let has_rounded_edge = bounds.min != bounds.min.round() || bounds.max != bounds.max.round();
    if is_diameter(bounds.width()) && is_diameter(bounds.height()) {
        step.target = Some(Target::Point(bounds.center()));
    } else if is_hit && has_rounded_edge && !inner_bounds.contains_inclusive(click) {
        step.target = Some(Target::from_box(outer_bounds));
    } else if !is_hit && bounds.contains_inclusive(click) {
        step.target = Some(Target::from_box(exclude_point(bounds, click)));
        context.report_info(format!(
            "line {} records a miss inside the bounds of a target whose shape was not exported; \
             the box is narrowed to exclude the click",
            context.line
        ));
    }
}

/// Moves the edge of `bounds` that is nearest to `point` just past it.
fn exclude_point(bounds: Rect<Image>, point: Point<Image>) -> Rect<Image> {
    let mut min = bounds.min.to_array();
    let mut max = bounds.max.to_array();
    let point = point.to_array();
    let edge_distance = |axis: usize| (point[axis] - min[axis]).min(max[axis] - point[axis]);
    let axis = usize::from(edge_distance(1) < edge_distance(0));
    if point[axis] - min[axis] < max[axis] - point[axis] {
        min[axis] = point[axis] + MISS_MARGIN;
        max[axis] = max[axis].max(min[axis]);
    } else {
        max[axis] = point[axis] - MISS_MARGIN;
        min[axis] = min[axis].min(max[axis]);
    }
    Rect::new(min.into(), max.into())
}
