//! Input events, independent of any backend.

use std::time::Duration;

use super::KeyChord;
use crate::{
    action::Gesture,
    geometry::{Image, Point, Vector},
};

const DEFAULT_LONG_PRESS_DURATION: Duration = Duration::from_millis(800);
pub(super) const DEFAULT_SWIPE_DURATION: Duration = Duration::from_millis(300);
const MAX_EVENT_DURATION: Duration = Duration::from_secs(10);
/// Delay between the tap on a text field and the typing.
const FOCUS_DELAY: Duration = Duration::from_millis(300);

/// A mouse button other than the primary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum MouseButton {
    Right,
    Middle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TouchPhase {
    Down,
    Move,
    Up,
}

/// One event of an input, in coordinate system `P`.
#[derive(Clone, Debug, PartialEq)]
pub enum InputEvent<P> {
    /// Consecutive taps on one point are a double or triple click.
    Tap(Point<P>),
    LongPress {
        point: Point<P>,
        duration: Duration,
    },
    Swipe {
        start: Point<P>,
        end: Point<P>,
        duration: Duration,
    },
    /// A long press at `start`, then a move to `end` and a release.
    Drag {
        start: Point<P>,
        end: Point<P>,
    },
    /// One event of a touch sequence.
    Touch {
        phase: TouchPhase,
        point: Point<P>,
    },
    /// Only for a mouse.
    Hover(Point<P>),
    /// Only for a mouse.
    ButtonClick {
        point: Point<P>,
        button: MouseButton,
    },
    /// Moves the viewport under `point` by `delta`. A touch screen receives a swipe instead.
    Scroll {
        point: Point<P>,
        delta: Vector<P>,
    },
    Wait(Duration),
    Text(String),
    Key(KeyChord),
}

impl<P: Copy> InputEvent<P> {
    /// Returns the touched points, in order.
    pub fn points(&self) -> Vec<Point<P>> {
        match *self {
            Self::Tap(point)
            | Self::Hover(point)
            | Self::Touch { point, .. }
            | Self::ButtonClick { point, .. }
            | Self::Scroll { point, .. } => vec![point],
            // A long press has a start and an end, as a swipe does.
            Self::LongPress { point, .. } => vec![point, point],
            Self::Swipe { start, end, .. } | Self::Drag { start, end } => vec![start, end],
            Self::Wait(_) | Self::Text(_) | Self::Key(_) => Vec::new(),
        }
    }

    /// Converts each point with `convert`, and multiplies each distance by `scale`.
    pub(super) fn try_map_points<Q, E>(
        &self,
        convert: impl Fn(Point<P>) -> Result<Point<Q>, E>,
        scale: Vector<Q>,
    ) -> Result<InputEvent<Q>, E> {
        Ok(match *self {
            Self::Tap(point) => InputEvent::Tap(convert(point)?),
            Self::LongPress { point, duration } => {
                InputEvent::LongPress { point: convert(point)?, duration }
            }
            Self::Swipe { start, end, duration } => {
                InputEvent::Swipe { start: convert(start)?, end: convert(end)?, duration }
            }
            Self::Drag { start, end } => {
                InputEvent::Drag { start: convert(start)?, end: convert(end)? }
            }
            Self::Touch { phase, point } => InputEvent::Touch { phase, point: convert(point)? },
            Self::Wait(duration) => InputEvent::Wait(duration),
            Self::Text(ref text) => InputEvent::Text(text.clone()),
            Self::Key(ref chord) => InputEvent::Key(chord.clone()),
            Self::Hover(point) => InputEvent::Hover(convert(point)?),
            Self::ButtonClick { point, button } => {
                InputEvent::ButtonClick { point: convert(point)?, button }
            }
            Self::Scroll { point, delta } => InputEvent::Scroll {
                point: convert(point)?,
                delta: delta.cast_unit().component_mul(scale).round(),
            },
        })
    }
}

/// A gesture, text or a key press, in screenshot pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub gesture: Gesture,
    pub events: Vec<InputEvent<Image>>,
}

impl Input {
    /// A double tap or a long press. Any other `gesture` gives a tap.
    pub fn press(gesture: Gesture, point: Point<Image>) -> Self {
        match gesture {
            Gesture::DoubleTap => Self { gesture, events: vec![InputEvent::Tap(point); 2] },
            Gesture::LongPress => Self::long_press(point, None),
            _ => Self { gesture: Gesture::Tap, events: vec![InputEvent::Tap(point)] },
        }
    }

    pub(super) fn long_press(point: Point<Image>, duration_ms: Option<u32>) -> Self {
        let duration = duration_ms.map_or(DEFAULT_LONG_PRESS_DURATION, to_event_duration);
        let events = vec![InputEvent::LongPress { point, duration }];
        Self { gesture: Gesture::LongPress, events }
    }

    /// A drag. Any other `gesture` gives a swipe that lasts `duration_ms`.
    pub fn stroke(
        gesture: Gesture,
        [start, end]: [Point<Image>; 2],
        duration_ms: Option<u32>,
    ) -> Self {
        let event = if gesture == Gesture::Drag {
            InputEvent::Drag { start, end }
        } else {
            let duration = duration_ms.map_or(DEFAULT_SWIPE_DURATION, to_event_duration);
            InputEvent::Swipe { start, end, duration }
        };
        Self { gesture, events: vec![event] }
    }

    /// Types `text`, after a tap on `field` if it is given.
    pub fn text(field: Option<Point<Image>>, text: &str) -> Self {
        let typing = InputEvent::Text(text.into());
        match field {
            Some(point) => Self {
                gesture: Gesture::Focus,
                events: vec![InputEvent::Tap(point), InputEvent::Wait(FOCUS_DELAY), typing],
            },
            None => Self { gesture: Gesture::None, events: vec![typing] },
        }
    }

    pub fn key(chord: impl Into<KeyChord>) -> Self {
        Self { gesture: Gesture::None, events: vec![InputEvent::Key(chord.into())] }
    }

    /// Returns every touched point, in order.
    pub fn points(&self) -> Vec<Point<Image>> {
        self.events.iter().flat_map(InputEvent::points).collect()
    }
}

pub(super) fn to_event_duration(milliseconds: u32) -> Duration {
    Duration::from_millis(milliseconds.into()).min(MAX_EVENT_DURATION)
}
