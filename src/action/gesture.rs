//! Gesture types and their serialized names.

use strum::{EnumIter, EnumString, IntoStaticStr};

use crate::geometry::Point;

/// What an action does with its points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive, const_into_str)]
pub enum Gesture {
    /// One click of any button, or a bare point.
    Tap,
    /// Two or three clicks in a row.
    DoubleTap,
    /// A press that is held.
    LongPress,
    /// A hover.
    Move,
    /// A press, a path and a release.
    Drag,
    /// A quick drag. With a direction it has only a start.
    Swipe,
    /// An atomic sequence of downs, moves, waits and ups.
    Touch,
    /// Focuses a text field, then types in it.
    Focus,
    /// Scrolls a picker wheel. The points are the optional row to tap, then the wheel's center.
    Wheel,
    /// A scroll, with its anchor or with no point.
    Scroll,
    /// A bounding box by two corners, scored at its center.
    Box,
    /// Several points in order.
    Points,
    /// Addresses an element by id instead of by coordinates.
    Element,
    /// No coordinates: a refusal, typing, a key press or the end of the task.
    #[default]
    None,
}

impl Gesture {
    /// The name in the trace format's `gesture` key.
    pub const fn name(self) -> &'static str {
        self.into_str()
    }

    /// The coarser category that `parse` and `score --each` report as `kind`.
    pub const fn kind(self) -> &'static str {
        let category = match self {
            Self::Swipe | Self::Touch => Self::Drag,
            Self::Focus => Self::Tap,
            Self::Wheel => Self::Scroll,
            Self::Element => Self::None,
            other => other,
        };
        category.name()
    }

    /// The inverse of [`Self::name`], ignoring ASCII case.
    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// The name for display.
    pub fn label(self) -> String {
        match self {
            Self::None => "no point".into(),
            _ => self.name().replace('_', " "),
        }
    }

    /// Whether the points are a path that a finger follows.
    pub const fn is_path(self) -> bool {
        matches!(self, Self::Drag | Self::Swipe | Self::Touch)
    }

    /// Whether it presses a single point, so that a screen change is expected.
    pub const fn is_press(self) -> bool {
        matches!(self, Self::Tap | Self::DoubleTap | Self::LongPress | Self::Focus | Self::Box)
    }

    /// The point that is scored: a box's center, else the first.
    pub fn primary_point<P>(self, points: &[Point<P>]) -> Option<Point<P>> {
        match (self, points) {
            (Self::Box, [a, b]) => Some((*a + b.to_vector()) / 2.0),
            _ => points.first().copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn names_are_as_released() {
        let names: Vec<_> = Gesture::iter().map(Gesture::name).collect();
        let expected = "tap double_tap long_press move drag swipe touch focus wheel scroll box \
                        points element none";
        assert_eq!(names.join(" "), expected);
    }

    #[test]
    fn kinds_are_as_released() {
        let kinds: Vec<_> = Gesture::iter().map(Gesture::kind).collect();
        let expected = "tap double_tap long_press move drag drag drag tap scroll scroll box \
                        points none none";
        assert_eq!(kinds.join(" "), expected);
    }

    #[test]
    fn from_name_ignores_case() {
        for gesture in Gesture::iter() {
            assert_eq!(Gesture::from_name(&gesture.name().to_uppercase()), Some(gesture));
        }
    }
}
