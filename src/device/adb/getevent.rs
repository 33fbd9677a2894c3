//! Parses the output of `getevent`, which reports the kernel's input devices and their events.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
};

const AXIS_NAMES: [&str; 2] = ["ABS_MT_POSITION_X", "ABS_MT_POSITION_Y"];
/// The tracking id that ends a contact.
const NO_TRACKING_ID: i32 = -1;

/// A touch's position on one axis of the panel, in the panel's natural orientation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct AxisPosition {
    /// Distance from the axis's minimum, as a fraction of its length.
    pub from_start: f64,
    /// Distance from the axis's maximum, as a fraction of its length.
    pub from_end: f64,
}

impl AxisPosition {
    fn new(value: i32, range: &RangeInclusive<i32>) -> Self {
        let [value, min, max] = [value, *range.start(), *range.end()].map(f64::from);
        let length = max - min + 1.0;
        Self { from_start: (value - min) / length, from_end: (max - value) / length }
    }
}

#[derive(Default)]
struct Contact {
    /// The kernel reports only values that change, so these persist between touches.
    position: [Option<i32>; 2],
    /// Whether it has started and has not been reported.
    is_new: bool,
}

struct Touchscreen {
    ranges: [RangeInclusive<i32>; 2],
    /// `None` until an event selects one.
    current_slot: Option<i32>,
    contacts: BTreeMap<Option<i32>, Contact>,
}

impl Touchscreen {
    fn from_description(description: &str) -> Option<Self> {
        let [x, y] = AXIS_NAMES.map(|name| parse_range(description, name));
        Some(Self { ranges: [x?, y?], current_slot: None, contacts: BTreeMap::new() })
    }

    fn apply_event(&mut self, code: &str, value: &str) -> Option<[AxisPosition; 2]> {
        let number = u32::from_str_radix(value, 16).ok().map(u32::cast_signed);
        let contact = self.contacts.entry(self.current_slot).or_default();
        match code {
            "ABS_MT_SLOT" => self.current_slot = number,
            "ABS_MT_TRACKING_ID" => contact.is_new = number != Some(NO_TRACKING_ID),
            "BTN_TOUCH" => contact.is_new = value == "DOWN",
            "ABS_MT_POSITION_X" => contact.position[0] = number,
            "ABS_MT_POSITION_Y" => contact.position[1] = number,
            "SYN_REPORT" => return self.take_new_touch(),
            _ => {}
        }
        None
    }

    fn take_new_touch(&mut self) -> Option<[AxisPosition; 2]> {
        self.contacts.values_mut().filter(|contact| contact.is_new).find_map(|contact| {
            let values = [contact.position[0]?, contact.position[1]?];
            contact.is_new = false;
            Some([0, 1].map(|axis| AxisPosition::new(values[axis], &self.ranges[axis])))
        })
    }
}

/// Parses a line such as `ABS_MT_POSITION_X : value 0, min 0, max 1079, fuzz 0`.
fn parse_range(description: &str, axis_name: &str) -> Option<RangeInclusive<i32>> {
    let line = description.lines().find(|line| line.contains(axis_name))?;
    let parse_field =
        |prefix| line.split(", ").find_map(|field| field.strip_prefix(prefix)?.trim().parse().ok());
    Some(parse_field("min ")?..=parse_field("max ")?).filter(|range| range.start() < range.end())
}

/// Detects the start of each touch, on any touchscreen.
pub(super) struct TouchDetector {
    /// By device path.
    touchscreens: HashMap<String, Touchscreen>,
}

impl TouchDetector {
    /// Parses the output of `getevent -lp`. Returns `None` if it lists no touchscreen.
    pub fn from_listing(listing: &str) -> Option<Self> {
        // A touchpad has the same axes, but they do not map to the screen.
        let descriptions = (listing.split("add device ").skip(1))
            .filter(|description| !description.contains("INPUT_PROP_POINTER"))
            .filter(|description| Touchscreen::from_description(description).is_some());
        let (direct, undeclared): (Vec<_>, Vec<_>) =
            descriptions.partition(|description| description.contains("INPUT_PROP_DIRECT"));
        let touchscreens: HashMap<_, _> = (if direct.is_empty() { undeclared } else { direct })
            .into_iter()
            .filter_map(|description| {
                let path = description.split_whitespace().nth(1)?;
                Some((path.into(), Touchscreen::from_description(description)?))
            })
            .collect();
        (!touchscreens.is_empty()).then_some(Self { touchscreens })
    }

    /// Applies a line of `getevent -lt`, and returns the x and y of a touch that it completes.
    pub fn apply_line(&mut self, line: &str) -> Option<[AxisPosition; 2]> {
        let (_timestamp, event) = line.split_once(']')?;
        let [path, _event_type, code, value, ..] = event.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        self.touchscreens.get_mut(path.trim_end_matches(':'))?.apply_event(code, value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "add device 1: /dev/input/event2
    ABS (0003): ABS_MT_POSITION_X     : value 0, min 16, max 31, fuzz 0, flat 0, resolution 0
                ABS_MT_POSITION_Y     : value 0, min 0, max 15, fuzz 0, flat 0, resolution 0";

    /// Returns the touches in `events`, whose items are separated by commas.
    fn detect_touches(events: &str) -> Vec<[f64; 2]> {
        let mut detector = TouchDetector::from_listing(LISTING).unwrap();
        let lines = events.split(',').map(|event| format!("[ 1.5] /dev/input/event2: EV {event}"));
        let touches = lines.filter_map(|line| detector.apply_line(&line));
        touches.map(|touch| touch.map(|axis| axis.from_start)).collect()
    }

    #[test]
    fn finger_that_was_already_down_is_ignored() {
        let events = "ABS_MT_POSITION_X 14, ABS_MT_POSITION_Y 4, SYN_REPORT 0, ABS_MT_SLOT 1, \
            ABS_MT_TRACKING_ID 9, ABS_MT_POSITION_X 18, ABS_MT_POSITION_Y c, SYN_REPORT 0";
        assert_eq!(detect_touches(events), [[0.5, 0.75]]);
    }

    #[test]
    fn omitted_coordinate_is_not_guessed() {
        let events = "ABS_MT_TRACKING_ID 1, ABS_MT_POSITION_Y 4, SYN_REPORT 0, \
            ABS_MT_TRACKING_ID ffffffff, SYN_REPORT 0, \
            ABS_MT_TRACKING_ID 2, ABS_MT_POSITION_X 18, SYN_REPORT 0";
        assert_eq!(detect_touches(events), [[0.5, 0.25]]);
    }

    #[test]
    fn touch_without_a_tracking_id_is_detected() {
        let events = "ABS_MT_POSITION_X 14, ABS_MT_POSITION_Y 8, SYN_MT_REPORT 0, BTN_TOUCH DOWN, \
            SYN_REPORT 0";
        assert_eq!(detect_touches(events), [[0.25, 0.5]]);
    }

    #[test]
    fn touchpad_is_not_a_touchscreen() {
        assert!(TouchDetector::from_listing(&format!("{LISTING}\nINPUT_PROP_POINTER")).is_none());
    }
}
