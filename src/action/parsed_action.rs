//! The result of parsing a response.

use std::ops::Range;

use super::{
    ActionFormat, Gesture, arguments::ELEMENT_REFERENCE_KEYS, raw_operation::RawOperation,
};
use crate::geometry::{Model, Point, Points, Vector};

/// One action. Coordinates are unscaled, as the model predicted them, with x first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Action {
    pub gesture: Gesture,
    /// A drag keeps its whole path.
    pub points: Points<Model>,
    /// The byte range of the response that the action was parsed from.
    pub span: Range<usize>,
    /// The requested or detected action format.
    pub format: Option<&'static ActionFormat>,
    /// Whether the response ends inside its reasoning or inside the action.
    pub is_truncated: bool,
    /// Whether it is a pointer call whose coordinates are not a pair of numbers.
    pub has_invalid_coordinates: bool,
    /// Whether the coordinates are in running text, outside any call, object or tag.
    pub is_prose: bool,
    details: Option<Box<ActionDetails>>,
}

/// The less common fields of an [`Action`], boxed to keep it small.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ActionDetails {
    /// The button and the other arguments, as written.
    pub arguments: Vec<(String, String)>,
    /// The id of the element that it acts on.
    pub element: Option<String>,
    /// A scroll delta, or a wheel's row spacing as y. It is scaled but never translated.
    pub delta: Option<Vector<Model>>,
    /// The events of an atomic touch sequence.
    pub touches: Vec<Touch>,
    /// What a call without a gesture does. Only the scan for operations fills it.
    pub(super) operations: Vec<RawOperation>,
}

/// One event of an atomic touch sequence. A `usize` is an index into [`Action::points`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Down(usize),
    Move(usize),
    /// A pause, in milliseconds.
    Wait(u32),
    Up(usize),
}

/// The direction of a swipe or a scroll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
}

impl Direction {
    /// The unit vector, with y pointing down.
    pub fn unit_vector<P>(self) -> Vector<P> {
        match self {
            Self::Up => Vector::new(0.0, -1.0),
            Self::Down => Vector::new(0.0, 1.0),
            Self::Left => Vector::new(-1.0, 0.0),
            Self::Right => Vector::new(1.0, 0.0),
        }
    }
}

static EMPTY_DETAILS: ActionDetails = ActionDetails {
    arguments: Vec::new(),
    element: None,
    delta: None,
    touches: Vec::new(),
    operations: Vec::new(),
};

impl Action {
    pub fn new(gesture: Gesture, points: Points<Model>) -> Self {
        Self { gesture, points, ..Self::default() }
    }

    pub fn tap(point: Point<Model>) -> Self {
        Self::new(Gesture::Tap, [point].into())
    }

    pub fn details(&self) -> &ActionDetails {
        self.details.as_deref().unwrap_or(&EMPTY_DETAILS)
    }

    pub fn details_mut(&mut self) -> &mut ActionDetails {
        self.details.get_or_insert_default()
    }

    /// The value of the first argument whose name is in `names`.
    pub fn argument(&self, names: &[&str]) -> Option<&str> {
        let mut arguments = self.details().arguments.iter();
        arguments.find(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value.as_str())
    }

    /// Like [`Self::argument`], parsed as a finite number.
    pub fn numeric_argument(&self, names: &[&str]) -> Option<f64> {
        self.argument(names)?.parse().ok().filter(|value: &f64| value.is_finite())
    }

    /// The `direction` argument.
    pub fn direction(&self) -> Option<Direction> {
        match self.argument(&["direction", "scroll_direction"])?.to_lowercase().as_str() {
            "up" => Some(Direction::Up),
            "down" => Some(Direction::Down),
            "left" => Some(Direction::Left),
            "right" => Some(Direction::Right),
            _ => None,
        }
    }

    /// Whether it addresses an element by an index, a reference, a selector or a label.
    pub fn has_element_reference(&self) -> bool {
        self.gesture == Gesture::Element && self.argument(ELEMENT_REFERENCE_KEYS).is_some()
    }

    /// The predicted point that is scored.
    pub fn primary_point(&self) -> Option<Point<Model>> {
        self.gesture.primary_point(&self.points)
    }

    /// The points, with a path reduced to its start and end.
    pub fn endpoints(&self) -> Points<Model> {
        match *self.points {
            [first, _, .., last] if self.gesture.is_path() => [first, last].into(),
            _ => self.points.clone(),
        }
    }

    /// Whether the action uses the pointer, unlike typing and key presses.
    pub fn is_pointer(&self) -> bool {
        self.gesture != Gesture::None
    }
}
