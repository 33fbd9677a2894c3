//! Rows that name an action in one field and give its arguments in others, such as
//! `{"action": "scroll", "x": 5, "y": 6, "direction": "down"}`.

use serde_json::{Map, Value, json};

use super::{context::Context, json::RawObject};
use crate::{
    action::{self, Gesture},
    model::Step,
};

/// The fields of a row that are arguments of its action.
const ARGUMENT_FIELDS: &[&str] = &[
    "amount",
    "button",
    "clicks",
    "delta_x",
    "delta_y",
    "direction",
    "duration",
    "duration_ms",
    "dx",
    "dy",
    "end_x",
    "end_y",
    "key",
    "keys",
    "ms",
    "press_enter",
    "scroll_amount",
    "scroll_direction",
    "scroll_x",
    "scroll_y",
    "seconds",
    "text",
    "value",
];
const DIRECTIONS: [&str; 4] = ["up", "down", "left", "right"];

/// If the response of `step` is only an action's name, replaces it by the call that `row` makes.
pub fn join_flat_call(step: &mut Step, row: &RawObject, context: &Context) {
    let Some(mut call) = step.response.as_deref().and_then(parse_action_name) else { return };
    if let [point] = step.action.points[..] {
        call.extend([("x".into(), json!(point.x)), ("y".into(), json!(point.y))]);
    }
    for name in ARGUMENT_FIELDS {
        let value = row.get(name).and_then(|value| serde_json::from_str(value.0).ok());
        call.extend(value.map(|value| ((*name).into(), value)));
    }
    let text = Value::Object(call).to_string();
    let Ok(mut calls) = action::parse_calls(&text, None) else { return };
    let Some(call) = calls.pop().filter(|_| calls.is_empty()) else { return };
    let is_plain_tap =
        call.action.gesture == Gesture::Tap && call.action.argument(&["button"]).is_none();
    if is_plain_tap || call.operation.is_none() && !call.action.is_pointer() {
        return;
    }
    context.pin_step_id(step);
    step.response = Some(text);
    step.action = call.action;
    if call.operation.is_some() && step.executed.is_none() {
        step.metadata_mut().operation = call.operation;
    }
}

/// The fields of a call named `name`, which may end in a direction, as `scroll_down` does.
fn parse_action_name(name: &str) -> Option<Map<String, Value>> {
    let name = name.trim();
    if action::is_call_name(name) {
        return Some(Map::from_iter([("action".into(), name.into())]));
    }
    let (verb, direction) = name.split_once(['_', ' ', '-'])?;
    let is_directed = DIRECTIONS.iter().any(|known| known.eq_ignore_ascii_case(direction));
    (is_directed && action::is_call_name(verb)).then(|| {
        Map::from_iter([("action".into(), verb.into()), ("direction".into(), direction.into())])
    })
}
