//! Reads the actions that a harness executed, and pairs them with the model's predictions.

use std::collections::{HashMap, VecDeque};

use super::{error::RecordError, json::RawObject};
use crate::{
    action::{Action, Gesture},
    geometry::{Image, Point, Points},
    model::{Executed, Step},
};

const START_FIELDS: [[&str; 2]; 2] = [["x", "y"], ["start_x", "start_y"]];
const END_FIELDS: [[&str; 2]; 2] = [["end_x", "end_y"], ["x2", "y2"]];
/// The gesture of an action type that contains a word. The first match applies.
const GESTURE_WORDS: [(&str, Gesture); 11] = [
    ("double", Gesture::DoubleTap),
    ("triple", Gesture::DoubleTap),
    ("long", Gesture::LongPress),
    ("drag", Gesture::Drag),
    ("swipe", Gesture::Swipe),
    ("scroll", Gesture::Scroll),
    ("move", Gesture::Move),
    ("hover", Gesture::Move),
    ("click", Gesture::Tap),
    ("tap", Gesture::Tap),
    ("input", Gesture::Focus),
];

/// A pointer action that a harness executed.
pub struct ExecutedAction {
    pub gesture: Gesture,
    pub points: Points<Image>,
}

impl ExecutedAction {
    /// Reads the coordinate `fields` of an action of `action_type`, if it has any.
    pub fn read(action_type: &str, fields: &RawObject) -> Result<Option<Self>, RecordError> {
        let Some(start) = read_point(fields, &START_FIELDS)? else { return Ok(None) };
        let gesture = find_gesture(action_type).unwrap_or(Gesture::Tap);
        let mut points = Points::from([start]);
        if gesture.is_path() {
            points.extend(read_point(fields, &END_FIELDS)?);
        }
        Ok(Some(Self { gesture, points }))
    }

    /// Records the action in `step`. Without a `prediction`, the step has no predicted point.
    pub fn apply(self, prediction: Option<Action>, step: &mut Step) {
        step.action = prediction.unwrap_or_else(|| Action::new(self.gesture, Points::new()));
        step.executed = Some(Executed::Pixels(self.points));
    }
}

/// The gesture that a harness's `action_type` names.
pub fn find_gesture(action_type: &str) -> Option<Gesture> {
    let action_type = action_type.to_ascii_lowercase();
    let mut entries = GESTURE_WORDS.into_iter();
    entries.find(|(word, _)| action_type.contains(word)).map(|(_, gesture)| gesture)
}

/// The point in the first of `field_pairs` that `object` has. Half a pair is an error.
pub fn read_point<P>(
    object: &RawObject,
    field_pairs: &[[&'static str; 2]],
) -> Result<Option<Point<P>>, RecordError> {
    let Some([x_field, y_field]) =
        field_pairs.iter().find(|pair| object.get_first(*pair).is_some())
    else {
        return Ok(None);
    };
    let read_coordinate = |field: &'static str| {
        let json = object.get(field).ok_or(RecordError::MissingField(field))?;
        json.to_f64().ok_or_else(|| json.to_error(field, "a number"))
    };
    Ok(Some(Point::new(read_coordinate(x_field)?, read_coordinate(y_field)?)))
}

/// An action that addresses an element, and whose coordinates are not recorded.
pub fn create_element_action(element_id: Option<String>) -> Action {
    let mut action = Action::new(Gesture::Element, Points::new());
    action.details_mut().element = element_id;
    action
}

/// Records the `text` that a click also types, unless `action` has it.
pub fn add_typed_text(action: &mut Action, text: Option<String>) {
    if let Some(text) = text.filter(|_| action.argument(&["text"]).is_none()) {
        action.details_mut().arguments.push(("text".into(), text));
    }
}

/// The gestures that a harness may substitute for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum GestureClass {
    Press,
    Path,
    Scroll,
    Hover,
}

impl From<Gesture> for GestureClass {
    fn from(gesture: Gesture) -> Self {
        match gesture {
            Gesture::Drag | Gesture::Swipe | Gesture::Touch => Self::Path,
            Gesture::Scroll | Gesture::Wheel => Self::Scroll,
            Gesture::Move => Self::Hover,
            _ => Self::Press,
        }
    }
}

/// The actions with coordinates in a model response that no executed action is paired with yet.
#[derive(Default)]
pub struct Predictions(HashMap<GestureClass, VecDeque<Action>>);

impl Predictions {
    pub fn new(actions: Vec<Action>) -> Self {
        let mut predictions = Self::default();
        for action in actions.into_iter().filter(|action| !action.points.is_empty()) {
            predictions.0.entry(action.gesture.into()).or_default().push_back(action);
        }
        predictions
    }

    /// Removes the first prediction that a harness could have executed as `gesture`.
    pub fn take(&mut self, gesture: Gesture) -> Option<Action> {
        self.0.get_mut(&gesture.into())?.pop_front()
    }

    pub fn remaining_count(&self) -> usize {
        self.0.values().map(VecDeque::len).sum()
    }
}
