//! Converts input events to a board's requests. Does no I/O.

use std::{fmt, time::Duration};

use serde_json::{Value, json};

use super::{Route, keys::format_chord, response::Platform};
use crate::{
    device::{
        DeviceInputEvent, DevicePoint, InputEvent, KeyChord, NamedKey, PlanError, TouchPhase,
    },
    geometry::Size,
};

const MAX_COMMAND_COUNT: usize = 256;
const MAX_TEXT_LENGTH: usize = 5000;
/// The slowest case: over ADB, the board may start one process for each character.
const TYPING_DURATION_PER_CHARACTER: Duration = Duration::from_millis(200);

// The firmware's limits.
const MAX_ACTION_COUNT: usize = 128;
const MAX_SWIPE_DURATION: Duration = Duration::from_secs(10);
const MAX_ACTION_WAIT: Duration = Duration::from_secs(30);
const MAX_TOTAL_ACTION_WAIT: Duration = Duration::from_secs(60);
/// The firmware reads a duration of 0 as absent or invalid.
const MIN_DURATION: Duration = Duration::from_millis(1);

/// The timing of the firmware's own double tap.
const TAP_HOLD: Duration = Duration::from_millis(60);
const TAP_INTERVAL: Duration = Duration::from_millis(100);
const DRAG_START_HOLD: Duration = Duration::from_millis(800);
const DRAG_MOVE_DURATION: Duration = Duration::from_millis(600);
const DRAG_END_HOLD: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) enum Command {
    Request {
        route: Route,
        body: Value,
        /// How long the input itself takes.
        duration: Duration,
    },
    Sleep(Duration),
}

impl Command {
    fn from_gesture(input: Value, duration: Duration) -> Self {
        Self::Request { route: Route::TouchGesture, body: json!({"input": input}), duration }
    }

    fn from_text(text: &str) -> Self {
        Self::Request {
            route: Route::KeyboardText,
            body: json!({"operation": "keyboard_text", "keyboard_text": {"text": text}}),
            duration: TYPING_DURATION_PER_CHARACTER * text.len() as u32,
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request { route, body, .. } => write!(f, "POST {route} {body}"),
            Self::Sleep(duration) => write!(f, "sleep {}", duration.as_millis() as f64 / 1000.0),
        }
    }
}

/// One item of a touch program, which the board runs in one request.
#[derive(Clone, Copy)]
enum TouchAction {
    Touch(TouchPhase, DevicePoint),
    TimedMove(DevicePoint, Duration),
    Wait(Duration),
}

/// What the conversion needs to know of a board.
#[derive(Clone, Copy, Debug)]
pub(super) struct CommandPlanner {
    pub platform: Platform,
    /// The size of the latest screenshot, if there is one.
    pub screen_size: Option<Size>,
}

impl CommandPlanner {
    pub fn plan_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<Command>, PlanError> {
        let mut commands = Vec::new();
        let mut remaining = events;
        while let Some(group) = remaining.split_off(..count_grouped_events(remaining))
            && let Some(first) = group.first()
        {
            match *first {
                InputEvent::Tap(point) => commands.push(self.plan_taps(point, group.len())?),
                InputEvent::LongPress { point, duration } => {
                    commands.push(self.plan_long_press(point, duration)?);
                }
                InputEvent::Swipe { start, end, duration } => {
                    commands.push(self.plan_swipe(start, end, duration)?);
                }
                InputEvent::Drag { start, end } => commands.push(self.plan_drag(start, end)?),
                InputEvent::Touch { .. } => commands.push(self.plan_touches(group)?),
                InputEvent::Wait(duration) => commands.push(Command::Sleep(duration)),
                InputEvent::Text(ref text) => commands.extend(self.plan_text(text)?),
                InputEvent::Key(ref chord) => commands.push(self.plan_key(chord)?),
                InputEvent::Hover(_)
                | InputEvent::ButtonClick { .. }
                | InputEvent::Scroll { .. } => return Err(PlanError::UnsupportedGesture),
            }
        }
        check_count(commands.len(), MAX_COMMAND_COUNT)?;
        Ok(commands)
    }

    /// Converts `point` to the 0–1000 plane, without rounding.
    fn encode_point(&self, point: DevicePoint) -> Result<Value, PlanError> {
        let frame_size = self.screen_size.ok_or_else(|| {
            PlanError::UnsupportedOperation("a point before the first screenshot".into())
        })?;
        let point = point.cast_unit();
        let [x, y] =
            frame_size.tap_pixel(point).ok_or(PlanError::OutOfBounds { point, frame_size })?;
        let normalized = frame_size.normalized_from_image((f64::from(x), f64::from(y)).into());
        Ok(json!({"x": normalized.x, "y": normalized.y}))
    }

    /// Uses one request, since the board waits for the screen to settle after each.
    fn plan_taps(&self, point: DevicePoint, tap_count: usize) -> Result<Command, PlanError> {
        let gesture = match tap_count {
            1 => "tap",
            2 => "double_tap",
            _ => {
                let tap = [
                    TouchAction::Wait(TAP_INTERVAL),
                    TouchAction::Touch(TouchPhase::Down, point),
                    TouchAction::Wait(TAP_HOLD),
                    TouchAction::Touch(TouchPhase::Up, point),
                ];
                return self.plan_program(&tap.repeat(tap_count)[1..]);
            }
        };
        let input = json!({"type": gesture, "point": self.encode_point(point)?});
        Ok(Command::from_gesture(input, Duration::ZERO))
    }

    fn plan_long_press(&self, point: DevicePoint, hold: Duration) -> Result<Command, PlanError> {
        let point = self.encode_point(point)?;
        let hold_ms = hold.max(MIN_DURATION).as_millis();
        let input = json!({"type": "long_press", "point": point, "hold_ms": hold_ms});
        Ok(Command::from_gesture(input, hold))
    }

    fn plan_swipe(
        &self,
        start: DevicePoint,
        end: DevicePoint,
        duration: Duration,
    ) -> Result<Command, PlanError> {
        // The firmware rejects a swipe of length 0, which is the same contact as a press.
        if start == end {
            return self.plan_long_press(start, duration);
        }
        check_duration("swipe", duration, MAX_SWIPE_DURATION)?;
        let input = json!({
            "type": "swipe",
            "start": self.encode_point(start)?,
            "end": self.encode_point(end)?,
            "duration_ms": duration.max(MIN_DURATION).as_millis(),
        });
        Ok(Command::from_gesture(input, duration))
    }

    /// The firmware's `drag_start` and `drag_release` are two requests, so a connection lost
    /// between them would leave the contact pressed.
    fn plan_drag(&self, start: DevicePoint, end: DevicePoint) -> Result<Command, PlanError> {
        self.plan_program(&[
            TouchAction::Touch(TouchPhase::Down, start),
            TouchAction::Wait(DRAG_START_HOLD),
            TouchAction::TimedMove(end, DRAG_MOVE_DURATION),
            TouchAction::Wait(DRAG_END_HOLD),
            TouchAction::Touch(TouchPhase::Up, end),
        ])
    }

    /// Requires one contact at a time, and a release of the last one.
    fn plan_touches(&self, events: &[DeviceInputEvent]) -> Result<Command, PlanError> {
        let mut actions = Vec::new();
        let mut is_pressed = false;
        for event in events {
            match *event {
                InputEvent::Wait(duration) => actions.push(TouchAction::Wait(duration)),
                InputEvent::Touch { phase, point } if is_pressed != (phase == TouchPhase::Down) => {
                    is_pressed = phase != TouchPhase::Up;
                    actions.push(TouchAction::Touch(phase, point));
                }
                _ => return Err(PlanError::UnsupportedGesture),
            }
        }
        if is_pressed {
            return Err(PlanError::UnsupportedGesture);
        }
        self.plan_program(&actions)
    }

    fn plan_program(&self, actions: &[TouchAction]) -> Result<Command, PlanError> {
        check_count(actions.len(), MAX_ACTION_COUNT)?;
        let mut items = Vec::new();
        let mut total_duration = Duration::ZERO;
        for action in actions {
            items.push(match *action {
                TouchAction::Touch(phase, point) => {
                    let name = match phase {
                        TouchPhase::Down => "touch_down",
                        TouchPhase::Move => "move_to",
                        TouchPhase::Up => "touch_up",
                    };
                    json!({"action": name, "point": self.encode_point(point)?})
                }
                TouchAction::TimedMove(point, duration) => {
                    total_duration += duration;
                    let point = self.encode_point(point)?;
                    json!({"action": "move_to", "point": point, "duration_ms": duration.as_millis()})
                }
                TouchAction::Wait(duration) => {
                    check_duration("wait in a touch sequence", duration, MAX_ACTION_WAIT)?;
                    total_duration += duration;
                    json!({"action": "wait", "ms": duration.as_millis()})
                }
            });
        }
        check_duration("touch sequence", total_duration, MAX_TOTAL_ACTION_WAIT)?;
        Ok(Command::from_gesture(json!({"actions": items}), total_duration))
    }

    fn plan_key(&self, chord: &KeyChord) -> Result<Command, PlanError> {
        let body = json!({"input": {"keys": format_chord(chord, self.platform)?}});
        Ok(Command::Request { route: Route::KeyboardTap, body, duration: Duration::ZERO })
    }

    fn plan_text(&self, text: &str) -> Result<Vec<Command>, PlanError> {
        let is_supported = |character: &char| matches!(character, ' '..='~' | '\n' | '\t');
        if let Some(character) = text.chars().find(|character| !is_supported(character)) {
            return Err(PlanError::NonAsciiCharacter(character));
        }
        if text.len() > MAX_TEXT_LENGTH {
            return Err(PlanError::TextTooLong { length: text.len(), limit: MAX_TEXT_LENGTH });
        }
        let mut commands = Vec::new();
        // Over ADB, a newline or a tab in the text would be inserted instead of pressed.
        for segment in text.split_inclusive(['\n', '\t']) {
            let printable = segment.trim_end_matches(['\n', '\t']);
            // The firmware takes several lower-case words for pinyin, and rejects them.
            if printable.bytes().all(|byte| byte == b' ' || byte.is_ascii_lowercase()) {
                commands.extend(printable.split_inclusive(' ').map(Command::from_text));
            } else {
                commands.push(Command::from_text(printable));
            }
            if segment.ends_with('\n') {
                commands.push(self.plan_key(&NamedKey::Enter.into())?);
            } else if segment.ends_with('\t') {
                commands.push(self.plan_key(&NamedKey::Tab.into())?);
            }
        }
        Ok(commands)
    }
}

/// The number of leading `events` that one request sends: repeated taps, or a touch sequence.
fn count_grouped_events(events: &[DeviceInputEvent]) -> usize {
    let is_touch = |event: &DeviceInputEvent| matches!(event, InputEvent::Touch { .. });
    match events.first() {
        None => 0,
        Some(tap @ InputEvent::Tap(_)) => events.iter().take_while(|event| *event == tap).count(),
        Some(InputEvent::Touch { .. }) => {
            let sequence = events
                .iter()
                .take_while(|event| is_touch(event) || matches!(event, InputEvent::Wait(_)));
            events[..sequence.count()].iter().rposition(is_touch).unwrap_or(0) + 1
        }
        Some(_) => 1,
    }
}

fn check_count(count: usize, limit: usize) -> Result<(), PlanError> {
    if count > limit {
        return Err(PlanError::TooManyCommands { count, limit });
    }
    Ok(())
}

fn check_duration(name: &str, duration: Duration, limit: Duration) -> Result<(), PlanError> {
    if duration > limit {
        let description = format!("a {name} of more than {} s", limit.as_secs());
        return Err(PlanError::UnsupportedOperation(description));
    }
    Ok(())
}
