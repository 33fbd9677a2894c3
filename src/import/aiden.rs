//! Aiden's tool calls, which its episodes and its live results share.

use super::error::RecordError;
use crate::{
    action::{self, Action, Gesture},
    geometry::{Point, Points},
    model::Executed,
};

/// The default vertical center of `wheel_nudge`, on the 0–1000 grid.
const WHEEL_CENTER_Y: f64 = 460.0;

/// The action of one of Aiden's tools.
pub fn parse_tool_call(tool: &str, input: &str) -> Result<Action, RecordError> {
    action::parse(&action::format_tool_call(tool, input), None).map_err(RecordError::from)
}

/// The executed points of an action whose numbers are on the 0–1000 grid.
pub fn to_executed(action: &Action) -> Option<Executed> {
    let mut points: Points<_> = action.points.iter().map(|point| point.cast_unit()).collect();
    if points.is_empty() && action.gesture == Gesture::Wheel {
        points
            .extend(action.numeric_argument(&["column_x"]).map(|x| Point::new(x, WHEEL_CENTER_Y)));
    }
    (!points.is_empty()).then_some(Executed::Normalized(points))
}
