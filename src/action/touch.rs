//! Aiden's compound gestures: atomic touch sequences and picker wheels.

use super::{
    Action, Gesture, Touch,
    arguments::Arguments,
    literal::{Item, Value, find_item},
};
use crate::geometry::{Point, Vector};

/// Parses a list of `touch_down`, `move_to`, `wait` and `touch_up`. Any other list gives `None`.
pub fn parse_sequence(list: &[Item]) -> Option<Action> {
    let mut action = Action::new(Gesture::Touch, Default::default());
    let mut touches = Vec::new();
    for item in list {
        let Value::Group(fields) = &item.value else { return None };
        let mut arguments = Arguments::new(fields);
        action.points.extend(arguments.take_named_position().into_iter().flatten().take(1));
        let point_index = action.points.len().checked_sub(1);
        touches.push(match find_item(fields, &["action", "type"])?.value.as_text()? {
            "touch_down" => Touch::Down(point_index?),
            "move_to" => Touch::Move(point_index?),
            "touch_up" => Touch::Up(point_index?),
            "wait" => {
                let duration_ms =
                    arguments.take_number("ms").or_else(|| arguments.take_number("duration_ms"));
                Touch::Wait(duration_ms.unwrap_or(0.0) as u32)
            }
            _ => return None,
        });
    }
    action.details_mut().touches = touches;
    (!action.points.is_empty()).then_some(action)
}

/// Parses a `wheel_nudge`: the optional row to tap, then the wheel's center.
pub fn parse_wheel(arguments: &mut Arguments) -> Option<Action> {
    let x = arguments.take_number("column_x")?;
    let rows = [arguments.take_number("visible_target_y"), arguments.take_number("center_y")];
    let points = rows.into_iter().flatten().map(|y| Point::new(x, y)).collect();
    let mut action = Action::new(Gesture::Wheel, points);
    action.details_mut().delta =
        arguments.take_number("row_spacing").map(|row| Vector::new(0.0, row));
    if action.points.is_empty() {
        action.details_mut().arguments.push(("column_x".into(), x.to_string()));
    }
    Some(action)
}
