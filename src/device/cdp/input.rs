//! Converts input events to protocol commands, and dispatches them.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use super::{
    CdpError, keyboard,
    landing::PressObserver,
    session::{Session, Target},
    viewport::Viewport,
};
use crate::{
    device::{
        DeviceInputEvent, DevicePoint, InputEvent, Landing, MouseButton, PlanError, TouchPhase,
    },
    geometry::{Device, Vector, format_point},
};

const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// Pages with a drag threshold in time need the button held before the first move.
const DRAG_HOLD_DURATION: Duration = Duration::from_millis(300);
const DRAG_MOVE_COUNT: u32 = 10;
const DRAG_MOVE_INTERVAL: Duration = Duration::from_millis(20);

/// A mouse button in the protocol's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Button {
    name: &'static str,
    /// Its bit in `MouseEvent.buttons`.
    mask: u8,
}

impl Button {
    const NONE: Self = Self { name: "none", mask: 0 };
    const LEFT: Self = Self { name: "left", mask: 1 };
    const RIGHT: Self = Self { name: "right", mask: 2 };
    const MIDDLE: Self = Self { name: "middle", mask: 4 };
}

/// One protocol command, or a delay.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Move {
        point: DevicePoint,
        button: Button,
    },
    Press {
        point: DevicePoint,
        button: Button,
        click_count: u32,
    },
    Release {
        point: DevicePoint,
        button: Button,
        click_count: u32,
    },
    Wheel {
        point: DevicePoint,
        delta: Vector<Device>,
    },
    /// The parameters of `Input.dispatchKeyEvent`.
    KeyDown(Value),
    KeyUp(Value),
    InsertText(String),
    NavigateHistory {
        offset: i64,
    },
    Reload,
    Wait(Duration),
}

pub fn plan_steps(events: &[DeviceInputEvent]) -> Result<Vec<Step>, PlanError> {
    let mut steps = Vec::new();
    let mut click_count = 1;
    for (index, event) in events.iter().enumerate() {
        let is_repeated_tap =
            matches!(event, InputEvent::Tap(_)) && events[..index].last() == Some(event);
        click_count = if is_repeated_tap { click_count + 1 } else { 1 };
        steps.extend(plan_event(event, click_count)?);
    }
    Ok(steps)
}

fn plan_event(event: &DeviceInputEvent, click_count: u32) -> Result<Vec<Step>, PlanError> {
    let hover = |point| Step::Move { point, button: Button::NONE };
    let drag_to = |point| Step::Move { point, button: Button::LEFT };
    let press = |point, button| Step::Press { point, button, click_count };
    let release = |point, button| Step::Release { point, button, click_count };
    let click = |point, button| vec![hover(point), press(point, button), release(point, button)];
    let scroll = |point, delta| vec![hover(point), Step::Wheel { point, delta }];
    Ok(match *event {
        InputEvent::Tap(point) => click(point, Button::LEFT),
        InputEvent::ButtonClick { point, button: MouseButton::Right } => {
            click(point, Button::RIGHT)
        }
        InputEvent::ButtonClick { point, button: MouseButton::Middle } => {
            click(point, Button::MIDDLE)
        }
        InputEvent::LongPress { point, duration } => vec![
            hover(point),
            press(point, Button::LEFT),
            Step::Wait(duration),
            release(point, Button::LEFT),
        ],
        InputEvent::Drag { start, end } => {
            let mut steps =
                vec![hover(start), press(start, Button::LEFT), Step::Wait(DRAG_HOLD_DURATION)];
            for index in 1..=DRAG_MOVE_COUNT {
                let point = start.lerp(end, f64::from(index) / f64::from(DRAG_MOVE_COUNT));
                steps.extend([drag_to(point), Step::Wait(DRAG_MOVE_INTERVAL)]);
            }
            // A drop needs a `dragover`, and the first move onto an element is a `dragenter`.
            steps.extend([drag_to(end), release(end, Button::LEFT)]);
            steps
        }
        InputEvent::Touch { phase, point } => match phase {
            TouchPhase::Down => vec![hover(point), press(point, Button::LEFT)],
            TouchPhase::Move => vec![drag_to(point)],
            TouchPhase::Up => vec![release(point, Button::LEFT)],
        },
        InputEvent::Hover(point) => vec![hover(point)],
        InputEvent::Scroll { point, delta } => scroll(point, delta),
        // The viewport moves opposite to the finger.
        InputEvent::Swipe { start, end, .. } => scroll(start, start - end),
        InputEvent::Wait(duration) => vec![Step::Wait(duration)],
        InputEvent::Text(ref text) => keyboard::plan_text(text),
        InputEvent::Key(ref chord) => keyboard::plan_chord(chord)?,
    })
}

/// What the browser receives for `event`, in capture pixels.
pub fn describe_event(event: &DeviceInputEvent) -> String {
    let format = |point: DevicePoint| format_point(point, 0);
    let describe_scroll = |point, delta: Vector<Device>| {
        format!("wheel by {} at {}", format(delta.to_point()), format(point))
    };
    match *event {
        InputEvent::Tap(point) => format!("click {}", format(point)),
        InputEvent::ButtonClick { point, button } => format!("{button} click {}", format(point)),
        InputEvent::LongPress { point, duration } => {
            format!("hold {} for {} ms", format(point), duration.as_millis())
        }
        InputEvent::Drag { start, end } => format!("drag {} to {}", format(start), format(end)),
        InputEvent::Touch { phase, point } => match phase {
            TouchPhase::Down => format!("mouse down {}", format(point)),
            TouchPhase::Move => format!("mouse move {}", format(point)),
            TouchPhase::Up => format!("mouse up {}", format(point)),
        },
        InputEvent::Hover(point) => format!("hover {}", format(point)),
        InputEvent::Scroll { point, delta } => describe_scroll(point, delta),
        InputEvent::Swipe { start, end, .. } => {
            format!("{} (a swipe is sent as a scroll)", describe_scroll(start, start - end))
        }
        InputEvent::Wait(duration) => format!("wait {} ms", duration.as_millis()),
        InputEvent::Text(ref text) => format!("type {text:?}"),
        InputEvent::Key(ref chord) => match keyboard::find_navigation_step(chord) {
            Some(Step::NavigateHistory { offset: ..0 }) => "history back".into(),
            Some(Step::NavigateHistory { .. }) => "history forward".into(),
            Some(Step::Reload) => "reload".into(),
            _ => format!("press {chord}"),
        },
    }
}

/// Dispatches each of `steps` once, and returns where the page saw the first press.
pub fn dispatch_steps(
    session: &mut Session,
    viewport: &Viewport,
    steps: &[Step],
) -> Result<Option<Landing>, CdpError> {
    let first_press_index = steps.iter().position(|step| matches!(step, Step::Press { .. }));
    let mut observer = None;
    for (index, step) in steps.iter().enumerate() {
        session.set_timeout(STEP_TIMEOUT);
        session.check_ready()?;
        if let Step::Press { point, .. } = *step
            && first_press_index == Some(index)
        {
            observer = Some(PressObserver::install(session, viewport, point)?);
        }
        let is_complete = || {
            let is_trailing =
                |step: &Step| matches!(step, Step::Release { .. } | Step::KeyUp(_) | Step::Wait(_));
            steps[index + 1..].iter().all(is_trailing)
        };
        match dispatch_step(session, viewport, step) {
            // The dialog is the page's reaction, and it would receive a real release too.
            Err(CdpError::DialogOpen { .. }) if is_complete() => break,
            result => result?,
        }
    }
    Ok(observer.and_then(|observer| observer.read_landing(session, viewport)))
}

fn dispatch_step(session: &mut Session, viewport: &Viewport, step: &Step) -> Result<(), CdpError> {
    let mut dispatch_mouse = |point, mut parameters: Value| {
        let point = viewport.css_from_device(point);
        parameters["x"] = json!(point.x);
        parameters["y"] = json!(point.y);
        session.execute("Input.dispatchMouseEvent", parameters)
    };
    match *step {
        Step::Move { point, button: Button { name, mask } } => {
            dispatch_mouse(point, json!({"type": "mouseMoved", "button": name, "buttons": mask}))
        }
        Step::Press { point, button: Button { name, mask }, click_count } => {
            let parameters = json!({
                "type": "mousePressed", "button": name, "buttons": mask, "clickCount": click_count,
            });
            dispatch_mouse(point, parameters)
        }
        Step::Release { point, button, click_count } => dispatch_mouse(
            point,
            json!({"type": "mouseReleased", "button": button.name, "clickCount": click_count}),
        ),
        Step::Wheel { point, delta } => {
            let [x, y] = viewport.wheel_from_device(delta);
            dispatch_mouse(point, json!({"type": "mouseWheel", "deltaX": x, "deltaY": y}))
        }
        Step::KeyDown(ref parameters) | Step::KeyUp(ref parameters) => {
            session.execute("Input.dispatchKeyEvent", parameters.clone())
        }
        Step::InsertText(ref text) => session.execute("Input.insertText", json!({"text": text})),
        Step::NavigateHistory { offset } => navigate_history(session, offset),
        Step::Reload => session.execute("Page.reload", json!({})),
        Step::Wait(duration) => {
            thread::sleep(duration);
            Ok(())
        }
    }
}

/// Does nothing at either end of the history, like the browser's own buttons.
fn navigate_history(session: &mut Session, offset: i64) -> Result<(), CdpError> {
    let history: Value = session.query(&Target::Tab, "Page.getNavigationHistory", json!({}))?;
    let index =
        history["currentIndex"].as_i64().and_then(|index| usize::try_from(index + offset).ok());
    match index.and_then(|index| history["entries"].get(index)) {
        Some(entry) => {
            session.execute("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]}))
        }
        None => Ok(()),
    }
}
