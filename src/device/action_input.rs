//! Converts a recorded action into input.

use super::{
    Input, InputEvent, Key, KeyChord, Modifier, MouseButton, PlanError, TouchPhase,
    input::to_event_duration,
};
use crate::{
    action::{Action, Gesture, Operation, Touch},
    geometry::{Image, Mapping, Model, Point, Size, Vector},
};

/// A swipe or scroll that has only a direction covers the screen's side divided by this.
const SWIPE_LENGTH_DIVISOR: f64 = 3.0;
/// The distance that a browser scrolls for one notch of a mouse wheel.
const PIXELS_PER_WHEEL_NOTCH: f64 = 120.0;
const MAX_CLICK_COUNT: f64 = 3.0;
const ENTER_FLAGS: &[&str] = &["press_enter", "enter", "submit"];
const CLEAR_FLAGS: &[&str] = &["clear", "clear_before_typing", "delete_existing_text"];

/// The screenshot that an action was predicted on.
#[derive(Clone, Copy, Debug)]
pub struct ActionFrame {
    pub size: Size,
    /// Converts the distances that the model predicted. They are pixels if it is `None`.
    pub mapping: Option<Mapping>,
    /// Where the previous action left the pointer.
    pub pointer: Option<Point<Image>>,
}

impl ActionFrame {
    /// The frame of an action that is predicted in pixels, and follows no other.
    pub fn from_size(size: Size) -> Self {
        Self { size, mapping: None, pointer: None }
    }

    fn image_from_delta(&self, delta: Vector<Model>) -> Vector<Image> {
        self.mapping.map_or(delta.cast_unit(), |mapping| mapping.image_from_delta(delta))
    }

    fn default_swipe_length(&self) -> Vector<Image> {
        Vector::from(self.size.to_f64_array()) / SWIPE_LENGTH_DIVISOR
    }
}

impl Input {
    /// Converts typing and key presses, and the waits between them.
    pub fn from_operations(operations: &[Operation]) -> Result<Self, PlanError> {
        let convert = |operation: &Operation| match operation {
            Operation::Type(text) => Ok(InputEvent::Text(text.clone())),
            Operation::Key(chord) => Ok(InputEvent::Key(chord.parse()?)),
            Operation::Wait(Some(duration)) if operations.len() > 1 => {
                let milliseconds = duration.as_millis().try_into().unwrap_or(u32::MAX);
                Ok(InputEvent::Wait(to_event_duration(milliseconds)))
            }
            _ => Err(PlanError::UnsupportedOperation(operation.to_string())),
        };
        let events = operations.iter().map(convert).collect::<Result<_, _>>()?;
        Ok(Self { gesture: Gesture::None, events })
    }

    /// Converts `action`, with `points` replacing its predicted points.
    pub fn from_action(
        action: &Action,
        points: &[Point<Image>],
        frame: &ActionFrame,
    ) -> Result<Self, PlanError> {
        let gesture = action.gesture;
        let from_events = |events| Ok(Self { gesture, events });
        if gesture == Gesture::Scroll {
            let anchor = points.first().copied().or(frame.pointer);
            let point = anchor.unwrap_or(frame.size.rect().center());
            let delta = compute_scroll_delta(action, frame).ok_or(PlanError::UnknownScroll)?;
            return from_events(vec![InputEvent::Scroll { point, delta }]);
        }
        let point = gesture.primary_point(points).ok_or(PlanError::NoPoint)?;
        if let Some(name) = action.argument(&["button"]).filter(|name| *name != "left") {
            let button = match (gesture, name) {
                (Gesture::Tap, "right") => MouseButton::Right,
                (Gesture::Tap, "middle" | "wheel") => MouseButton::Middle,
                _ => return Err(PlanError::UnsupportedGesture),
            };
            return from_events(vec![InputEvent::ButtonClick { point, button }]);
        }
        let duration_ms =
            action.numeric_argument(&["duration_ms", "hold_ms"]).map(|value| value as u32);
        let touches = &action.details().touches;
        match (gesture, points) {
            (Gesture::LongPress, _) => Ok(Self::long_press(point, duration_ms)),
            (Gesture::DoubleTap, _) => {
                let count = action.numeric_argument(&["clicks"]).unwrap_or_default();
                from_events(vec![
                    InputEvent::Tap(point);
                    count.clamp(2.0, MAX_CLICK_COUNT) as usize
                ])
            }
            (Gesture::Tap | Gesture::Box, _) | (Gesture::Wheel, [_, _]) => {
                Ok(Self::press(gesture, point))
            }
            (Gesture::Move, _) => from_events(vec![InputEvent::Hover(point)]),
            (Gesture::Focus, _) => Ok(convert_typing(action, point)),
            (Gesture::Touch, _) if !touches.is_empty() => {
                from_events(convert_touches(touches, points).ok_or(PlanError::UnsupportedGesture)?)
            }
            (Gesture::Swipe | Gesture::Drag | Gesture::Touch, [start, .., end]) => {
                Ok(Self::stroke(gesture, [*start, *end], duration_ms))
            }
            (Gesture::Swipe, _) => {
                let direction = action.direction().ok_or(PlanError::UnsupportedGesture)?;
                let offset = direction.unit_vector().component_mul(frame.default_swipe_length());
                let end = (point + offset).clamp(Point::origin(), frame.size.rect().max);
                Ok(Self::stroke(Gesture::Swipe, [point, end], duration_ms))
            }
            (Gesture::Points, _) => {
                from_events(points.iter().copied().map(InputEvent::Tap).collect())
            }
            _ => Err(PlanError::UnsupportedGesture),
        }
    }
}

fn convert_typing(action: &Action, field: Point<Image>) -> Input {
    let has_flag =
        |names| action.argument(names).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let mut text = action.argument(&["text", "content", "value"]).unwrap_or_default().to_owned();
    if has_flag(ENTER_FLAGS) {
        text.push('\n');
    }
    let mut input = Input::text(Some(field), &text);
    if has_flag(CLEAR_FLAGS) {
        let select_all = KeyChord { modifiers: vec![Modifier::Ctrl], key: Key::Character('a') };
        input.events.insert(input.events.len() - 1, InputEvent::Key(select_all));
    }
    input
}

/// The distance by which the viewport moves, with y pointing down.
fn compute_scroll_delta(action: &Action, frame: &ActionFrame) -> Option<Vector<Image>> {
    if let Some(delta) = action.details().delta {
        return Some(frame.image_from_delta(delta));
    }
    let notch_count = action.numeric_argument(&["clicks", "scroll_amount", "amount"]);
    let pixel_count = (notch_count.map(|count| count * PIXELS_PER_WHEEL_NOTCH))
        .or_else(|| action.numeric_argument(&["pixels"]));
    let Some(direction) = action.direction() else {
        // As in pyautogui, a positive amount scrolls up, or to the right.
        let is_horizontal = action.argument(&["axis"]) == Some("horizontal");
        let unit = if is_horizontal { Vector::new(1.0, 0.0) } else { Vector::new(0.0, -1.0) };
        return Some(unit * pixel_count?);
    };
    let length = match (pixel_count, action.numeric_argument(&["magnitude"])) {
        (Some(pixel_count), _) => Vector::splat(pixel_count.abs()),
        (None, Some(magnitude)) => frame.image_from_delta(Vector::splat(magnitude)).abs(),
        (None, None) => frame.default_swipe_length(),
    };
    Some(direction.unit_vector().component_mul(length))
}

/// Returns `None` if a touch has an index outside `points`.
fn convert_touches(touches: &[Touch], points: &[Point<Image>]) -> Option<Vec<InputEvent<Image>>> {
    let mut events = Vec::new();
    let mut is_pressed = false;
    for touch in touches {
        let (phase, index) = match *touch {
            Touch::Down(index) => (TouchPhase::Down, index),
            Touch::Move(index) => (TouchPhase::Move, index),
            Touch::Up(index) => (TouchPhase::Up, index),
            Touch::Wait(milliseconds) => {
                events.push(InputEvent::Wait(to_event_duration(milliseconds)));
                continue;
            }
        };
        events.push(InputEvent::Touch { phase, point: *points.get(index)? });
        is_pressed = phase != TouchPhase::Up;
    }
    // An unreleased touch would block all further input.
    if is_pressed {
        events.push(InputEvent::Touch { phase: TouchPhase::Up, point: *points.last()? });
    }
    Some(events)
}
