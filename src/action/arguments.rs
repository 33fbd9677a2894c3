//! Extracts coordinates from the arguments of one call.

use smallvec::SmallVec;

use super::{
    Action, Gesture,
    literal::{Item, Value, find_item},
};
use crate::geometry::{Model, Point, Points, Vector};

/// Keys whose value is a point or a box.
const POSITION_KEYS: &[&str] = &[
    "coordinate",
    "point",
    "point_2d",
    "start_box",
    "position",
    "element",
    "focus",
    "coordinates",
    "click_point",
    "location",
    "bbox_2d",
    "box_2d",
    "bbox",
    "box",
    "region",
];
const START_KEYS: &[&str] =
    &["start_coordinate", "start_point", "start", "from_coord", "from", "point1"];
const END_KEYS: &[&str] =
    &["coordinate2", "end_coordinate", "end_box", "end_point", "end", "to_coord", "to", "point2"];
const PATH_KEYS: &[&str] = &["path", "points"];
/// Key pairs whose values are the x and y of a point.
const START_KEY_PAIRS: &[[&str; 2]] = &[
    ["start_x", "start_y"],
    ["from_x", "from_y"],
    ["x1", "y1"],
    ["x_min", "y_min"],
    ["xmin", "ymin"],
];
const END_KEY_PAIRS: &[[&str; 2]] = &[
    ["destination_x", "destination_y"],
    ["end_x", "end_y"],
    ["to_x", "to_y"],
    ["x2", "y2"],
    ["x_max", "y_max"],
    ["xmax", "ymax"],
];
const DELTA_KEY_PAIRS: &[[&str; 2]] =
    &[["delta_x", "delta_y"], ["dx", "dy"], ["scroll_x", "scroll_y"]];
const OFFSET_KEY_PAIRS: &[[&str; 2]] = &[["x", "y"], ["xOffset", "yOffset"]];
const ELEMENT_KEYS: &[&str] = &["bid", "from_bid", "element_id"];
/// Other keys that address an element. They stay in the action's arguments.
pub const ELEMENT_REFERENCE_KEYS: &[&str] = &[
    "element_index",
    "elementIndex",
    "elementId",
    "index",
    "ref",
    "uid",
    "selector",
    "xpath",
    "element",
    "target",
];
/// Keys that say how or why to click, but not where.
const CLICK_OPTION_KEYS: &[&str] = &[
    "action",
    "action_type",
    "type",
    "button",
    "clicks",
    "click_count",
    "duration",
    "duration_ms",
    "interval",
    "tween",
    "_pause",
    "keys",
    "modifiers",
    "intent",
    "thought",
    "tab_id",
];
/// Values that name a mouse button or a modifier key.
const BUTTON_NAMES: &[&str] =
    &["left", "middle", "right", "shift", "ctrl", "alt", "super", "cmd", "meta"];
/// A third positional argument up to this value is a click count, not a coordinate.
const MAX_CLICK_COUNT: f64 = 3.0;

/// The arguments of one call. The `take_` methods mark the items that they use as consumed.
pub struct Arguments<'i, 'a> {
    items: &'i [Item<'a>],
    /// The start offset of each consumed item.
    consumed: SmallVec<usize, 6>,
    y_first_lists: YFirstLists,
    /// Whether a y-first list was converted to x first.
    pub has_swapped_axes: bool,
}

/// Which keys hold lists that give y first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YFirstLists {
    None,
    /// `box_2d`.
    Boxes,
    /// `box_2d` and `point`.
    BoxesAndPoints,
}

impl<'i, 'a> Arguments<'i, 'a> {
    pub fn new(items: &'i [Item<'a>]) -> Self {
        Self::with_y_first_lists(items, YFirstLists::None)
    }

    pub fn with_y_first_lists(items: &'i [Item<'a>], y_first_lists: YFirstLists) -> Self {
        Self { items, consumed: SmallVec::new(), y_first_lists, has_swapped_axes: false }
    }

    pub fn consume(&mut self, item: &Item) {
        self.consumed.push(item.span.start);
    }

    pub fn take_number(&mut self, name: &str) -> Option<f64> {
        let item = find_item(self.items, &[name])?;
        item.value.to_number().inspect(|_| self.consume(item))
    }

    fn remaining_positional(&self) -> impl Iterator<Item = &'i Item<'a>> {
        self.items
            .iter()
            .filter(|item| item.key.is_none() && !self.consumed.contains(&item.span.start))
    }

    /// Takes leading positional arguments, scalar or bracketed, until it has `max_count` numbers.
    fn take_positional_numbers(&mut self, max_count: usize) -> Vec<f64> {
        let mut numbers = Vec::new();
        while numbers.len() < max_count {
            let Some(item) = self.remaining_positional().next() else { break };
            // One quoted number is an element's id or typed text.
            let min_count = if matches!(item.value, Value::Text(_)) { 2 } else { 1 };
            match item.value.to_numbers() {
                Some(values) if values.len() >= min_count => numbers.extend(values),
                _ => break,
            }
            self.consume(item);
        }
        numbers
    }

    fn take_pair(&mut self, names: &[[&str; 2]]) -> Option<Point<Model>> {
        let items = self.items;
        let (x, y) =
            names.iter().find_map(|[x, y]| find_item(items, &[x]).zip(find_item(items, &[y])))?;
        let point = Point::new(x.value.to_number()?, y.value.to_number()?);
        self.consume(x);
        self.consume(y);
        Some(point)
    }

    /// Takes `x` and `y`, also as `click(5, y=6)` or the malformed `{"x": 5, 6}` and
    /// `{"x": [5, 6]}`.
    fn take_xy(&mut self) -> Option<Points<Model>> {
        if let Some(point) = self.take_pair(&[["x", "y"]]) {
            return Some([point].into_iter().collect());
        }
        let named = find_item(self.items, &["x", "y"])?;
        let mut numbers = named.value.to_numbers()?;
        if numbers.len() == 1 {
            numbers.extend(self.take_positional_numbers(1));
            if named.has_key("y") {
                numbers.rotate_left(1);
            }
        }
        pair_numbers(&numbers).inspect(|_| self.consume(named))
    }

    /// Takes the points under the first key of `names` that has valid coordinates.
    fn take_named_points(&mut self, names: &[&str]) -> Option<Points<Model>> {
        let items = self.items;
        let (item, mut points) = names.iter().find_map(|name| {
            let item = find_item(items, &[name])?;
            Some((item, extract_points(&item.value)?))
        })?;
        let is_y_first = match self.y_first_lists {
            YFirstLists::None => false,
            YFirstLists::Boxes => item.has_key("box_2d"),
            YFirstLists::BoxesAndPoints => item.has_key("box_2d") || item.has_key("point"),
        };
        if is_y_first && item.value.to_numbers().is_some() {
            for point in &mut points {
                *point = point.yx();
            }
            self.has_swapped_axes = true;
        }
        self.consume(item);
        Some(points)
    }

    /// Takes a point, or the two corners of a box, from named arguments.
    pub fn take_named_position(&mut self) -> Option<Points<Model>> {
        self.take_xy()
            .or_else(|| self.take_named_points(POSITION_KEYS))
            .or_else(|| self.take_target())
    }

    /// Takes the `target` of Claude's browser toolset, if it is `{"type": "coordinate", x, y}`.
    fn take_target(&mut self) -> Option<Points<Model>> {
        let (item, fields) = self.find_target()?;
        Arguments::new(fields).take_xy().inspect(|_| self.consume(item))
    }

    fn find_target(&self) -> Option<(&'i Item<'a>, &'i [Item<'a>])> {
        let item = find_item(self.items, &["target"])?;
        let Value::Group(fields) = &item.value else { return None };
        Some((item, fields))
    }

    /// Whether the call names both ends of a path.
    pub fn has_start_and_end(&self) -> bool {
        [START_KEYS, END_KEYS].iter().all(|keys| {
            find_item(self.items, keys).is_some_and(|item| extract_points(&item.value).is_some())
        })
    }

    /// Whether no argument can say where to act, so that the pointer's position applies.
    pub fn has_only_click_options(&self) -> bool {
        let is_option = |item: &Item| match &item.value {
            Value::Word("None" | "null") => true,
            Value::Text(text) if text.split('+').all(|name| BUTTON_NAMES.contains(&name)) => true,
            _ => CLICK_OPTION_KEYS.iter().any(|key| item.has_key(key)),
        };
        // The other keys of a call with empty arguments, such as its id, are not arguments.
        let is_empty =
            |item: &Item| matches!(&item.value, Value::Group(fields) if fields.is_empty());
        find_item(self.items, &["input", "arguments", "args"]).is_some_and(is_empty)
            || self
                .items
                .iter()
                .all(|item| self.consumed.contains(&item.span.start) || is_option(item))
    }

    /// Takes a point or a box, from named or positional arguments.
    pub fn take_position(&mut self) -> Option<Points<Model>> {
        self.take_named_position()
            .or_else(|| self.take_named_points(START_KEYS))
            .or_else(|| self.take_corners())
            .or_else(|| self.take_positional_position())
    }

    fn take_positional_position(&mut self) -> Option<Points<Model>> {
        let scalars: SmallVec<f64, 5> =
            self.remaining_positional().map_while(|item| item.value.to_number()).take(5).collect();
        // Exactly four scalars are `click(x, y, clicks, interval)` unless they form a box.
        let is_box =
            matches!(*scalars, [x1, y1, x2, y2] if x2 > x1.max(MAX_CLICK_COUNT) && y2 > y1);
        pair_numbers(&self.take_positional_numbers(if is_box { 4 } else { 2 }))
    }

    /// Whether a position argument is present, valid or not.
    pub fn has_position_argument(&self) -> bool {
        let is_named = |names: &&[&str]| {
            find_item(self.items, names).is_some_and(|item| !item.has_key("element"))
        };
        let is_positional_coordinate = |item: &Item| {
            item.key.is_none() && !matches!(item.value, Value::Text(_) | Value::Word("None"))
        };
        [&["x", "y"], POSITION_KEYS, START_KEYS, END_KEYS, PATH_KEYS].iter().any(is_named)
            || self.items.first().is_some_and(is_positional_coordinate)
            || self
                .find_target()
                .is_some_and(|(_, fields)| find_item(fields, &["x", "y"]).is_some())
    }

    pub fn take_corners(&mut self) -> Option<Points<Model>> {
        Some([self.take_pair(START_KEY_PAIRS)?, self.take_pair(END_KEY_PAIRS)?].into())
    }

    pub fn take_point_list(&mut self) -> Option<Points<Model>> {
        self.take_named_points(PATH_KEYS)
    }

    /// Takes the points of a drag. Positional arguments fill it up to `max_point_count` points. A
    /// single point is the end, or the start of a swipe with a direction.
    pub fn take_path(&mut self, max_point_count: usize) -> Points<Model> {
        if let Some(path) = self.take_point_list() {
            return path;
        }
        let center = |points: Points<Model>| Gesture::Box.primary_point(&points);
        let start = self
            .take_named_points(START_KEYS)
            .and_then(center)
            .or_else(|| self.take_pair(START_KEY_PAIRS));
        let middle = self.take_named_position().and_then(center);
        let end = self
            .take_named_points(END_KEYS)
            .and_then(center)
            .or_else(|| self.take_pair(END_KEY_PAIRS));
        let named: Points<Model> = [start, middle, end].into_iter().flatten().collect();
        let missing_point_count = max_point_count.saturating_sub(named.len());
        pair_numbers(&self.take_positional_numbers(missing_point_count * 2))
            .into_iter()
            .flatten()
            .chain(named)
            .collect()
    }

    /// Takes the offset of a relative move.
    pub fn take_offset(&mut self) -> Option<Vector<Model>> {
        let point = self
            .take_pair(OFFSET_KEY_PAIRS)
            .or_else(|| pair_numbers(&self.take_positional_numbers(2))?.first().copied());
        point.map(Point::to_vector)
    }

    /// Takes the anchor, delta and amount of a scroll.
    pub fn take_scroll(&mut self, call_name: &str) -> Action {
        // pyautogui passes the amount first, and `scroll_at` passes the anchor first.
        let is_amount_first = call_name.starts_with("pyautogui.");
        let is_anchored = call_name.ends_with("at");
        let mut action =
            Action::new(Gesture::Scroll, self.take_named_position().unwrap_or_default());
        let mut delta = self
            .take_pair(DELTA_KEY_PAIRS)
            .or_else(|| self.take_named_points(&["delta"])?.first().copied());
        let numbers = self.take_positional_numbers(4);
        let has_direction = find_item(self.items, &["direction"]).is_some();
        let mut rest = numbers.as_slice();
        if (numbers.len() % 2 == 1 || is_amount_first)
            && let Some(amount) = rest.split_off_first()
        {
            action.details_mut().arguments.push(("clicks".into(), amount.to_string()));
        }
        if call_name.ends_with("hscroll") {
            action.details_mut().arguments.push(("axis".into(), "horizontal".into()));
        }
        let mut pairs = pair_numbers(rest).unwrap_or_default().into_iter();
        if action.points.is_empty() && (is_anchored || has_direction || numbers.len() > 2) {
            action.points.extend(pairs.next());
        }
        delta = delta.or(pairs.next());
        if let Some(anchor) = Gesture::Box.primary_point(&action.points) {
            action.points = [anchor].into_iter().collect();
        }
        if let Some(delta) = delta {
            action.details_mut().delta = Some(delta.to_vector());
        }
        action
    }

    /// Takes the element id that the call has instead of coordinates.
    pub fn take_element_id(&mut self) -> Option<String> {
        let item = find_item(self.items, ELEMENT_KEYS)
            .or_else(|| self.items.first().filter(|item| item.key.is_none()))?;
        let id = match &item.value {
            Value::Text(id) => id.to_string(),
            Value::Number(id) => id.to_string(),
            _ => return None,
        };
        self.consume(item);
        Some(id)
    }

    /// The value of an argument in [`ELEMENT_REFERENCE_KEYS`].
    pub fn find_element_reference(&self) -> Option<String> {
        let fields = self.find_target().map_or(self.items, |(_, fields)| fields);
        match &find_item(fields, ELEMENT_REFERENCE_KEYS)?.value {
            Value::Text(reference) => Some(reference.to_string()),
            Value::Number(index) => Some(index.to_string()),
            Value::Word(_) | Value::Group(_) => None,
        }
    }

    /// Appends the unconsumed arguments to `action`, as they are written in `source`.
    pub fn append_remaining(&self, source: &str, action: &mut Action) {
        for item in self.items.iter().filter(|item| !self.consumed.contains(&item.span.start)) {
            let value = item.value.as_text().unwrap_or(&source[item.span.clone()]);
            let name = match (&item.key, value) {
                (Some(key), _) => key.as_ref(),
                (None, "left" | "middle" | "right") => "button",
                (None, _) if action.gesture == Gesture::Focus => "text",
                (None, _) => "argument",
            };
            action.details_mut().arguments.push((name.to_owned(), value.to_owned()));
        }
    }
}

/// Groups `numbers` into points. Returns `None` if the count is zero or odd.
pub fn pair_numbers(numbers: &[f64]) -> Option<Points<Model>> {
    let (pairs, remainder) = numbers.as_chunks::<2>();
    (!pairs.is_empty() && remainder.is_empty())
        .then(|| pairs.iter().map(|pair| Point::from(*pair)).collect())
}

/// The points of a value: numbers, an `{x, y}` object, or a list of either.
fn extract_points(value: &Value) -> Option<Points<Model>> {
    if let Some(numbers) = value.to_numbers() {
        return pair_numbers(&numbers);
    }
    let Value::Group(items) = value else { return None };
    if items.iter().any(|item| item.key.is_some()) {
        let mut fields = Arguments::new(items);
        return (fields.take_xy().or_else(|| fields.take_corners()))
            .or_else(|| fields.take_named_points(&["point", "bbox"]));
    }
    let point_lists: Option<Vec<_>> =
        items.iter().map(|item| extract_points(&item.value)).collect();
    Some(point_lists?.into_iter().flatten().collect())
}
