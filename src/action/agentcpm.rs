//! AgentCPM-GUI's gestures, which have no verb: the keys beside `POINT` select one.

use super::{
    Action, Gesture,
    arguments::Arguments,
    literal::{Item, find_item},
    raw_operation::OperationCall,
};

/// Parses a swipe, which has `to`, or a long press, which has `duration`. A tap gives `None`.
pub fn parse_gesture(arguments: &mut Arguments, items: &[Item]) -> Option<Action> {
    if !items.iter().any(|item| item.key.as_deref() == Some("POINT")) {
        return None;
    }
    let destination = find_item(items, &["to"]);
    let gesture = match destination {
        Some(_) => Gesture::Swipe,
        None => find_item(items, &["duration"]).map(|_| Gesture::LongPress)?,
    };
    let points = Some(arguments.take_path(2)).filter(|points| !points.is_empty())?;
    let mut action = Action::new(gesture, points);
    if action.points.len() == 1
        && let Some(item) = destination
        && let Some(direction) = item.value.as_text()
    {
        arguments.consume(item);
        action.details_mut().arguments.push(("direction".into(), direction.into()));
    }
    if let Some(duration_ms) = arguments.take_number("duration") {
        action.details_mut().arguments.push(("duration_ms".into(), duration_ms.to_string()));
    }
    Some(action)
}

/// The call of an object with `TYPE`, `PRESS` or a final `STATUS`.
pub fn find_operation<'a>(source: &'a str, items: &'a [Item<'a>]) -> Option<OperationCall<'a>> {
    items.iter().find_map(|item| {
        let name = match item.key.as_deref()? {
            "STATUS" if matches!(item.value.as_text()?, "start" | "continue") => return None,
            name @ ("TYPE" | "PRESS" | "STATUS") => name,
            _ => return None,
        };
        Some(OperationCall { source, name, items: std::slice::from_ref(item) })
    })
}
