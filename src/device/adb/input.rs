//! Injects input events with Android's `input` command.

use std::time::Duration;

use super::{
    AdbDevice, AdbError,
    keys::list_key_codes,
    shell::{STATUS_SIGKILL, ShellOutput},
};
use crate::device::{
    DeviceError, DeviceInputEvent, DevicePoint, InjectError, InputEvent, Key, KeyChord, PlanError,
    TouchPhase,
};

/// `draganddrop` counts its initial hold against this, so less would leave no time to move.
const DRAG_DURATION: Duration = Duration::from_millis(1500);
const TYPING_DURATION_PER_CHARACTER: Duration = Duration::from_millis(20);
/// Timeout of a command, in addition to the input's own duration.
const BASE_TIMEOUT: Duration = Duration::from_secs(5);
const STARTUP_DURATION_PER_COMMAND: Duration = Duration::from_millis(500);
const MAX_TEXT_LENGTH: usize = 5000;
const MAX_COMMAND_COUNT: usize = 256;
/// Up to this API level (Android 9), forbidden input is killed with no message.
const MAX_SILENT_DENIAL_API_LEVEL: u32 = 28;
/// Android 12 has `input keycombination` too, but sets no modifier state, so it types the bare key.
const MIN_KEY_CHORD_API_LEVEL: u32 = 33;
const KEY_CHORD_COMMAND: &str = "input keycombination";

pub(super) fn format_commands(events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
    let mut commands = Vec::new();
    for event in events {
        commands.extend(format_event(event)?);
    }
    if commands.len() > MAX_COMMAND_COUNT {
        return Err(PlanError::TooManyCommands { count: commands.len(), limit: MAX_COMMAND_COUNT });
    }
    Ok(commands)
}

fn format_event(event: &DeviceInputEvent) -> Result<Vec<String>, PlanError> {
    let format_stroke = |name: &str, start: DevicePoint, end: DevicePoint, duration: Duration| {
        format!("input {name} {} {} {} {} {}", start.x, start.y, end.x, end.y, duration.as_millis())
    };
    let command = match *event {
        InputEvent::Tap(point) => format!("input tap {} {}", point.x, point.y),
        InputEvent::LongPress { point, duration } => format_stroke("swipe", point, point, duration),
        InputEvent::Swipe { start, end, duration } => format_stroke("swipe", start, end, duration),
        InputEvent::Drag { start, end } => format_stroke("draganddrop", start, end, DRAG_DURATION),
        InputEvent::Touch { phase, point } => {
            let action = match phase {
                TouchPhase::Down => "DOWN",
                TouchPhase::Move => "MOVE",
                TouchPhase::Up => "UP",
            };
            format!("input motionevent {action} {} {}", point.x, point.y)
        }
        InputEvent::Wait(duration) => format!("sleep {}", duration.as_millis() as f64 / 1000.0),
        InputEvent::Key(ref chord) => return format_key(chord),
        InputEvent::Hover(_) | InputEvent::ButtonClick { .. } | InputEvent::Scroll { .. } => {
            return Err(PlanError::UnsupportedGesture);
        }
        InputEvent::Text(ref text) => return format_text(text),
    };
    Ok(vec![command])
}

fn format_key(chord: &KeyChord) -> Result<Vec<String>, PlanError> {
    let codes = list_key_codes(chord).ok_or_else(|| PlanError::UnsupportedKey(chord.clone()))?;
    match (&codes[..], chord.key) {
        ([code], _) => Ok(vec![format!("input keyevent {code}")]),
        // Typing a shifted character works on every API level.
        (_, Key::Character(character)) if chord.modifiers.is_empty() => {
            format_text(&character.to_string())
        }
        _ => Ok(vec![format!("{KEY_CHORD_COMMAND} {}", codes.join(" "))]),
    }
}

fn format_text(text: &str) -> Result<Vec<String>, PlanError> {
    let is_supported = |character: &char| matches!(character, ' '..='~' | '\n' | '\t');
    if let Some(character) = text.chars().find(|character| !is_supported(character)) {
        return Err(PlanError::NonAsciiCharacter(character));
    }
    if text.len() > MAX_TEXT_LENGTH {
        return Err(PlanError::TextTooLong { length: text.len(), limit: MAX_TEXT_LENGTH });
    }
    // `input text` reads %s as a space and has no escape, so the text is split between % and s.
    let chunks = text.as_bytes().chunk_by(|left, right| {
        !left.is_ascii_control() && !right.is_ascii_control() && [*left, *right] != *b"%s"
    });
    let format_chunk = |chunk: &[u8]| match chunk {
        b"\n" => "input keyevent KEYCODE_ENTER".into(),
        b"\t" => "input keyevent KEYCODE_TAB".into(),
        _ => format!("input text '{}'", String::from_utf8_lossy(chunk).replace('\'', r"'\''")),
    };
    Ok(chunks.map(format_chunk).collect())
}

fn estimate_duration(event: &DeviceInputEvent) -> Duration {
    match event {
        InputEvent::LongPress { duration, .. }
        | InputEvent::Swipe { duration, .. }
        | InputEvent::Wait(duration) => *duration,
        InputEvent::Drag { .. } => DRAG_DURATION,
        InputEvent::Text(text) => TYPING_DURATION_PER_CHARACTER * text.len() as u32,
        _ => Duration::ZERO,
    }
}

pub(super) fn inject_events(
    device: &AdbDevice,
    events: &[DeviceInputEvent],
) -> Result<(), InjectError> {
    let commands = format_commands(events)?;
    if commands.is_empty() {
        return Ok(());
    }
    if commands.iter().any(|command| command.starts_with(KEY_CHORD_COMMAND)) {
        let api_level = read_api_level(device).map_err(InjectError::NotDelivered)?;
        if api_level < MIN_KEY_CHORD_API_LEVEL {
            let error = AdbError::KeyChordUnsupported { api_level };
            return Err(InjectError::NotDelivered(error.into()));
        }
    }
    let timeout = BASE_TIMEOUT + events.iter().map(estimate_duration).sum::<Duration>();
    let add_timeout = |command: &String| format!("timeout {} {command}", timeout.as_secs());
    let script = commands.iter().map(add_timeout).collect::<Vec<_>>().join(" && ");
    let script_timeout = timeout + STARTUP_DURATION_PER_COMMAND * commands.len() as u32;
    let output = device.run_script(&script, script_timeout).map_err(|error| match error {
        DeviceError::Adb(AdbError::RequestRejected { .. }) => InjectError::NotDelivered(error),
        _ => InjectError::DeliveryUnknown(error),
    })?;
    tracing::debug!(command_count = commands.len(), status = output.status, "input script exited");
    check_output(device, &output, &commands)
}

/// Android exits with 0 after many failures, so any output is a failure too.
fn check_output(
    device: &AdbDevice,
    output: &ShellOutput,
    commands: &[String],
) -> Result<(), InjectError> {
    let text = format!("{}\n{}", String::from_utf8_lossy(&output.stdout), output.stderr);
    let first_line = text.lines().map(str::trim).find(|line| !line.is_empty());
    if first_line.is_none() && output.status == 0 {
        return Ok(());
    }
    if text.contains("INJECT_EVENTS") || output.status == STATUS_SIGKILL && denies_silently(device)
    {
        return Err(InjectError::NotDelivered(AdbError::InputForbidden.into()));
    }
    if text.contains("Usage:") && commands[0].starts_with("input motionevent") {
        return Err(InjectError::NotDelivered(AdbError::MotionEventUnsupported.into()));
    }
    match first_line {
        Some(line) if !output.was_terminated() => {
            let error = DeviceError::InputRejected { message: line.into() };
            // With several commands, those before the failed one have run.
            if commands.len() == 1 {
                Err(InjectError::NotDelivered(error))
            } else {
                Err(InjectError::DeliveryUnknown(error))
            }
        }
        _ => {
            let error = AdbError::InputInterrupted { status: output.status };
            Err(InjectError::DeliveryUnknown(error.into()))
        }
    }
}

fn read_api_level(device: &AdbDevice) -> Result<u32, DeviceError> {
    let level = device.query_text("getprop ro.build.version.sdk")?;
    level.parse().map_err(|_| AdbError::ApiLevelUnavailable.into())
}

fn denies_silently(device: &AdbDevice) -> bool {
    match read_api_level(device) {
        Ok(level) => level <= MAX_SILENT_DENIAL_API_LEVEL,
        Err(error) => {
            tracing::debug!(%error, "cannot read the API level");
            false
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        action,
        device::{ActionFrame, Input, InputPlan},
        geometry::{Crop, Size},
    };

    fn plan_response(response: &str) -> Result<String, PlanError> {
        const SCREEN_SIZE: Size = Size::new(1080, 2340);
        let server = super::super::AdbServer("127.0.0.1:0".parse().unwrap());
        let device = AdbDevice { server, serial: String::new() };
        let action = action::parse(response, None).unwrap();
        let points: Vec<_> = action.points.iter().map(|point| point.cast_unit()).collect();
        let input = Input::from_action(&action, &points, &ActionFrame::from_size(SCREEN_SIZE))?;
        Ok(InputPlan::new(&device, &input, Crop::from_size(SCREEN_SIZE), SCREEN_SIZE)?.command())
    }

    #[test]
    fn actions_become_commands() {
        for (response, expected) in [
            ("double_click(5, 6)", "input tap 5 6 && input tap 5 6"),
            ("drag(1, 2, 3, 4)", "input draganddrop 1 2 3 4 1500"),
            (
                r#"{"type": "long_press", "point": {"x": 5, "y": 6}, "hold_ms": 900}"#,
                "input swipe 5 6 5 6 900",
            ),
            (
                r#"{"type": "swipe", "start": {"x": 5, "y": 900}, "direction": "up"}"#,
                "input swipe 5 900 5 120 300",
            ),
            (
                r#"{"name": "enter_text", "arguments": {"focus": {"x": 1, "y": 2}, "text": "Hi"}}"#,
                "input tap 1 2 && sleep 0.3 && input text 'Hi'",
            ),
        ] {
            assert_eq!(plan_response(response).unwrap(), expected, "{response}");
        }
    }

    #[test]
    fn unreleased_touch_is_released() {
        let response = r#"{"actions": [
            {"action": "touch_down", "point": {"x": 1, "y": 2}},
            {"action": "wait", "ms": 200},
            {"action": "move_to", "x": 3, "y": 4}
        ]}"#;
        let expected = "input motionevent DOWN 1 2 && sleep 0.2 && input motionevent MOVE 3 4 && \
                        input motionevent UP 3 4";
        assert_eq!(plan_response(response).unwrap(), expected);
    }

    #[test]
    fn mouse_only_actions_are_refused() {
        for response in ["right_click(5, 6)", "mouse_move(5, 6)"] {
            assert_eq!(plan_response(response), Err(PlanError::UnsupportedGesture), "{response}");
        }
    }

    #[test]
    fn keys_become_commands() {
        for (chord, expected) in [
            ("recents", "keyevent KEYCODE_APP_SWITCH"),
            ("backspace", "keyevent KEYCODE_DEL"),
            ("7", "keyevent KEYCODE_7"),
            ("f12", "keyevent KEYCODE_F12"),
            ("?", "text '?'"),
            ("shift+home", "keycombination KEYCODE_SHIFT_LEFT KEYCODE_MOVE_HOME"),
            ("ctrl+?", "keycombination KEYCODE_CTRL_LEFT KEYCODE_SHIFT_LEFT KEYCODE_SLASH"),
            ("alt+)", "keycombination KEYCODE_ALT_LEFT KEYCODE_SHIFT_LEFT KEYCODE_0"),
        ] {
            assert_eq!(format_key(&chord.parse().unwrap()).unwrap(), [format!("input {expected}")]);
        }
    }

    #[test]
    fn every_printable_character_has_a_key() {
        for character in ('!'..='~').filter(|character| !character.is_ascii_uppercase()) {
            let chord = KeyChord { modifiers: Vec::new(), key: Key::Character(character) };
            assert!(list_key_codes(&chord).is_some(), "{character:?}");
        }
    }

    #[test]
    fn key_that_android_lacks_is_refused() {
        let chord = "f13".parse().unwrap();
        assert_eq!(format_key(&chord), Err(PlanError::UnsupportedKey(chord)));
    }

    #[test]
    fn text_is_quoted_and_split() {
        let expected = [
            r"input text 'it'\''s; $(x) 100%'",
            "input text 'sure'",
            "input keyevent KEYCODE_ENTER",
        ];
        assert_eq!(format_text("it's; $(x) 100%sure\n").unwrap(), expected);
    }

    #[test]
    fn non_ascii_text_is_refused() {
        assert_eq!(format_text("café"), Err(PlanError::NonAsciiCharacter('é')));
    }
}
