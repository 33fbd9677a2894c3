//! Converts the calls and objects that the scanner parsed into actions.

use super::{
    Action, ActionFormat, Gesture, MAX_DEPTH, agentcpm,
    arguments::{Arguments, YFirstLists},
    literal::{Item, LiteralParser, Value, find_item},
    raw_operation::{OperationCall, RawOperation, is_operation_name},
    touch,
    verbs::{PointerMode, Verb},
};
use crate::geometry::{Model, Point};

/// Keys whose value names the action, in order of preference.
const VERB_KEYS: &[&str] = &["action", "action_type", "type", "name"];
/// Keys whose value holds the arguments, or further calls.
const WRAPPER_KEYS: &[&str] = &[
    "arguments",
    "args",
    "input",
    "parameters",
    "params",
    "param",
    "locate",
    "action_inputs",
    "function",
    "functionCall",
    "function_call",
    "tool_calls",
    "action",
    "actions",
    "objects",
    "content",
    "parts",
    "output",
    "message",
    "choices",
    "candidates",
];
/// Keys that identify a drag in a call without a known verb.
const DRAG_KEYS: &[&str] =
    &["end", "end_box", "end_point", "coordinate2", "end_x", "start_coordinate"];

/// A button press that has not been released.
struct Press {
    point: Point<Model>,
    /// The index of its action in [`Interpreter::actions`].
    action_index: usize,
}

/// What directly encloses an object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    List,
    Other,
}

/// Collects the actions of one response, in order.
#[derive(Default)]
pub struct Interpreter {
    /// The format that the caller specified, or inferred from the model.
    given_format: Option<&'static ActionFormat>,
    /// The name of the format that the syntax indicates.
    pub detected_format: Option<&'static str>,
    pub actions: Vec<Action>,
    /// The pointer's position after the preceding calls.
    pointer_position: Option<Point<Model>>,
    pending_press: Option<Press>,
    /// Whether the calls that use no pointer are interpreted too.
    reads_operations: bool,
}

impl Interpreter {
    pub fn new(given_format: Option<&'static ActionFormat>) -> Self {
        Self { given_format, ..Self::default() }
    }

    pub fn for_operations() -> Self {
        Self { reads_operations: true, ..Self::default() }
    }

    /// The format that overrides detection.
    pub fn requested_format(&self) -> Option<&'static ActionFormat> {
        self.given_format.filter(|format| !format.is_inferred)
    }

    /// Discards the actions so far, which were part of the reasoning.
    pub fn reset(&mut self) {
        *self = Self {
            detected_format: self.detected_format,
            reads_operations: self.reads_operations,
            ..Self::new(self.given_format)
        };
    }

    /// The actions from `index` on. A release removes actions, so `index` may be out of range.
    fn actions_from(&self, index: usize) -> &[Action] {
        self.actions.get(index..).unwrap_or_default()
    }

    /// Sets the detected format, unless it is already set.
    pub fn suggest_format(&mut self, format: &'static str) {
        self.detected_format.get_or_insert(format);
    }

    /// Interprets the call `name(items)`. Returns whether it added an action.
    pub fn interpret_call(&mut self, source: &str, name: &str, items: &[Item]) -> bool {
        let verb = Verb::from_name(name);
        if name == "do" {
            self.suggest_format("autoglm");
        } else if name.starts_with("pyautogui.") {
            self.suggest_format("pyautogui");
        } else if name.starts_with("mouse_") || name == "scroll_at" {
            self.suggest_format("browsergym");
        } else if find_item(items, &["start_box", "start_point", "point"]).is_some() {
            self.suggest_format("ui-tars");
        }
        let first_index = self.actions.len();
        match verb {
            Some(verb) => {
                self.push_action(source, Some((name, verb)), Arguments::new(items), items)
            }
            None if self.is_operation(name) => {
                self.push_operation(OperationCall { source, name, items })
            }
            None => self.interpret_object(source, items, None, 0),
        }
        self.actions.len() > first_index
    }

    /// Interprets an object or a list. `outer_verb` is the verb of an enclosing object.
    pub fn interpret_object(
        &mut self,
        source: &str,
        items: &[Item],
        outer_verb: Option<&str>,
        depth: usize,
    ) {
        self.interpret_group(source, items, outer_verb, Container::Other, depth);
    }

    fn interpret_group(
        &mut self,
        source: &str,
        items: &[Item],
        outer_verb: Option<&str>,
        container: Container,
        depth: usize,
    ) {
        if depth >= MAX_DEPTH {
            return;
        }
        if items.iter().all(|item| item.key.is_none()) {
            return self.interpret_list(source, items, outer_verb, depth);
        }
        self.detect_format_from_keys(items);
        let verb_candidates = VERB_KEYS.iter().filter_map(|key| find_item(items, &[key]));
        let is_verb = |name: &str| Verb::from_name(name).is_some() || self.is_operation(name);
        let verb_item =
            verb_candidates.clone().find(|item| item.value.as_text().is_some_and(is_verb));
        let name = verb_item.and_then(|item| item.value.as_text()).or(outer_verb);

        if let Some(Value::Group(list)) = find_item(items, &["actions"]).map(|item| &item.value)
            && let Some(sequence) = touch::parse_sequence(list)
        {
            return self.actions.push(sequence);
        }
        let first_index = self.actions.len();
        for wrapper in items.iter().filter(|item| WRAPPER_KEYS.iter().any(|key| item.has_key(key)))
        {
            match &wrapper.value {
                Value::Group(inner) => self.interpret_object(source, inner, name, depth + 1),
                Value::Text(text)
                    if wrapper.has_key("arguments") && text.trim_start().starts_with('{') =>
                {
                    let text = text.trim_start();
                    if let Ok(inner) = LiteralParser::new(text, 0).parse_group(depth) {
                        self.interpret_object(text, &inner, name, depth + 1);
                    }
                }
                Value::Text(text) if wrapper.has_key("action") => self.interpret_quoted_call(text),
                _ => {}
            }
        }
        let inner_actions = self.actions_from(first_index);
        let is_complete = |action: &Action| {
            action.is_pointer()
                || action.has_invalid_coordinates
                || !action.details().operations.is_empty()
        };
        if inner_actions.iter().any(is_complete) {
            return;
        }
        let y_first_lists = match self.requested_format() {
            Some(format) if format.lists_y_first => YFirstLists::BoxesAndPoints,
            None if name.is_none() => self.detect_y_first_lists(source, items, container),
            _ => YFirstLists::None,
        };
        let mut arguments = Arguments::with_y_first_lists(items, y_first_lists);
        if let Some(item) = verb_item {
            arguments.consume(item);
        }
        let verb = name.and_then(|name| Some((name, Verb::from_name(name)?)));
        self.push_action(source, verb, arguments, items);
        if self.reads_operations && self.actions_from(first_index).is_empty() {
            self.interpret_unknown_object(source, name, items);
        }
    }

    fn is_operation(&self, name: &str) -> bool {
        self.reads_operations && is_operation_name(name)
    }

    fn push_operation(&mut self, call: OperationCall) {
        let mut action = Action::default();
        action.details_mut().operations = call.interpret();
        self.actions.push(action);
    }

    /// Interprets an object that has no coordinates and no pointer verb, if it is a call.
    fn interpret_unknown_object(&mut self, source: &str, name: Option<&str>, items: &[Item]) {
        let find_text = |keys| find_item(items, keys)?.value.as_text();
        let call = if let Some(name) = name.or_else(|| find_text(&["action", "action_type"])) {
            OperationCall { source, name, items }
        } else if let Some(name) = find_text(&["name"])
            && let Some(arguments) = find_item(items, &["arguments", "args", "input"])
        {
            match &arguments.value {
                Value::Group(items) => OperationCall { source, name, items },
                _ => OperationCall { source, name, items: std::slice::from_ref(arguments) },
            }
        } else if let Some(call) = agentcpm::find_operation(source, items) {
            call
        } else {
            return;
        };
        // Any other text is a script or prose, which the scanner reads.
        if !call.name.contains(['(', '\n']) {
            self.push_operation(call);
        }
    }

    /// Interprets `text` if it is exactly one call, as in `{"action": "click(point='1 2')"}`.
    fn interpret_quoted_call(&mut self, text: &str) {
        let text = text.trim();
        if let Some((name, _)) = text.split_once('(')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
            && Verb::from_name(name).is_some()
        {
            let mut parser = LiteralParser::new(text, name.len());
            if let Ok(items) = parser.parse_group(0)
                && parser.offset == text.len()
            {
                self.interpret_call(text, name, &items);
            }
        }
    }

    /// The axis order in an object without a verb. Only Gemini's lists are y first.
    fn detect_y_first_lists(
        &self,
        source: &str,
        items: &[Item],
        container: Container,
    ) -> YFirstLists {
        // GLM writes `box_2d` x first, in double brackets.
        let has_double_brackets = |item: &Item| source[item.span.start..].starts_with("[[");
        if !matches!(self.detected_format, None | Some("gemini"))
            || find_item(items, &["box_2d"]).is_some_and(has_double_brackets)
        {
            YFirstLists::None
        } else if self.detected_format.is_some()
            || self.given_format.is_some_and(|format| format.lists_y_first)
            || container == Container::List && find_item(items, &["label"]).is_some()
        {
            YFirstLists::BoxesAndPoints
        } else {
            YFirstLists::Boxes
        }
    }

    fn interpret_list(
        &mut self,
        source: &str,
        items: &[Item],
        outer_verb: Option<&str>,
        depth: usize,
    ) {
        let first_index = self.actions.len();
        for item in items {
            if let Value::Group(inner) = &item.value {
                self.interpret_group(source, inner, outer_verb, Container::List, depth + 1);
            }
        }
        // A list of labeled points is one action, unlike a list of clicks.
        let is_plain_object = |item: &Item| match &item.value {
            Value::Group(fields) => {
                find_item(fields, VERB_KEYS).is_none() && find_item(fields, WRAPPER_KEYS).is_none()
            }
            _ => false,
        };
        let new_actions = self.actions_from(first_index);
        if new_actions.len() > 1
            && new_actions.iter().all(|action| action.gesture == Gesture::Tap)
            && items.iter().all(is_plain_object)
        {
            let points =
                self.actions.drain(first_index..).flat_map(|action| action.points).collect();
            self.actions.push(Action::new(Gesture::Points, points));
        }
    }

    fn detect_format_from_keys(&mut self, items: &[Item]) {
        let has_key = |key: &str| find_item(items, &[key]).is_some();
        match find_item(items, &["type"]).and_then(|item| item.value.as_text()) {
            Some("tool_use") => self.suggest_format("claude"),
            Some("computer_call") => self.suggest_format("openai"),
            Some(_) if has_key("point") => self.suggest_format("tool-call"),
            // Gemini writes this key in lowercase, with y first.
            _ if items.iter().any(|item| item.key.as_deref() == Some("POINT")) => {
                self.suggest_format("agentcpm")
            }
            _ if has_key("functionCall") => self.suggest_format("gemini"),
            _ if has_key("point_2d") || has_key("bbox_2d") => self.suggest_format("qwen3-vl"),
            _ if has_key("objects") || has_key("points") && items.len() == 1 => {
                self.suggest_format("moondream")
            }
            _ if has_key("position") && has_key("value") => self.suggest_format("showui"),
            _ => {}
        }
    }

    fn push_action(
        &mut self,
        source: &str,
        verb: Option<(&str, Verb)>,
        mut arguments: Arguments,
        items: &[Item],
    ) {
        let mut action = match verb {
            Some((name, verb)) => self.build_action(name, verb, &mut arguments, items),
            None => match infer_action(&mut arguments, items) {
                Some(action) => action,
                None => return,
            },
        };
        if let Some((name, verb)) = verb.filter(|_| self.reads_operations)
            && !action.is_pointer()
        {
            let call = OperationCall { source, name, items };
            action.details_mut().operations = match verb.gesture {
                Gesture::None | Gesture::Focus => call.interpret(),
                _ => vec![RawOperation::Unpositioned(call.describe())],
            };
        }
        if arguments.has_swapped_axes {
            self.suggest_format("gemini");
        }
        if let Some((name, value)) = verb.and_then(|(_, verb)| verb.implied_argument) {
            action.details_mut().arguments.push((name.into(), value.into()));
        }
        arguments.append_remaining(source, &mut action);
        if action.gesture == Gesture::Tap
            && action.numeric_argument(&["clicks"]).is_some_and(|clicks| clicks > 1.0)
        {
            action.gesture = Gesture::DoubleTap;
        }
        self.pointer_position = match action.gesture {
            // The pointer is now at the element, whose position is unknown.
            Gesture::Element => None,
            _ => action.points.last().copied().or(self.pointer_position),
        };
        self.actions.push(action);
    }

    fn build_action(
        &mut self,
        name: &str,
        verb: Verb,
        arguments: &mut Arguments,
        items: &[Item],
    ) -> Action {
        let has_keys = || items.iter().any(|item| item.key.is_some());
        let is_relative = verb.mode == PointerMode::Relative
            || matches!(name, "pyautogui.move" | "pyautogui.drag");
        let points = match verb.gesture {
            Gesture::None => return Action::default(),
            Gesture::Scroll if arguments.has_start_and_end() => {
                return Action::new(Gesture::Swipe, arguments.take_path(2));
            }
            Gesture::Scroll => return arguments.take_scroll(name),
            Gesture::Wheel => return touch::parse_wheel(arguments).unwrap_or_default(),
            Gesture::Element => None,
            _ if is_relative => {
                let Some((from, offset)) = self.pointer_position.zip(arguments.take_offset())
                else {
                    return Action::default();
                };
                let start = verb.gesture.is_path().then_some(from);
                Some(start.into_iter().chain([from + offset]).collect())
            }
            Gesture::Drag | Gesture::Swipe => {
                // `dragTo` takes only the end point.
                let max_point_count = if name.to_lowercase().ends_with("to") { 1 } else { 2 };
                let mut path = arguments.take_path(max_point_count);
                if path.len() == 1
                    && verb.gesture == Gesture::Drag
                    && arguments.find_element_reference().is_none()
                    && let Some(from) = self.pointer_position
                {
                    path.insert(0, from);
                }
                (!path.is_empty()).then_some(path)
            }
            Gesture::Points => arguments.take_point_list(),
            // The first positional argument of `type('3, 4')` is text, not coordinates.
            Gesture::Focus if has_keys() && !name.contains("click") => {
                arguments.take_named_position()
            }
            Gesture::Focus if !name.contains("click") => None,
            _ => arguments.take_position(),
        };
        let gesture = match (&points, verb.gesture) {
            (Some(points), gesture)
                if points.len() == 2 && !gesture.is_path() && gesture != Gesture::Points =>
            {
                Gesture::Box
            }
            (Some(points), Gesture::Swipe) if points.len() == 2 && points[0] == points[1] => {
                Gesture::LongPress
            }
            (None, Gesture::Focus) => return Action::default(),
            (_, gesture) => gesture,
        };
        let Some(points) = points else {
            if let Some(id) = arguments.take_element_id() {
                return create_element_action(name, id);
            }
            if arguments.has_position_argument() {
                self.pointer_position = None;
                let mut action = Action::default();
                action.has_invalid_coordinates = true;
                return action;
            }
            if let Some(reference) = arguments.find_element_reference() {
                return create_element_action(name, reference);
            }
            // An unknown argument may name an element, so the click has no known position.
            if !gesture.is_path() && !arguments.has_only_click_options() {
                let had_position = self.pointer_position.take().is_some();
                return if had_position {
                    create_element_action(name, String::new())
                } else {
                    Action::default()
                };
            }
            // A click without coordinates uses the pointer's position.
            return match self.pointer_position {
                Some(position) if !gesture.is_path() && gesture != Gesture::Element => {
                    let action = Action::new(gesture, [position].into_iter().collect());
                    self.apply_button_state(verb, action)
                }
                _ if gesture == Gesture::Swipe => Action::new(Gesture::Scroll, Default::default()),
                _ => Action::default(),
            };
        };
        self.apply_button_state(verb, Action::new(gesture, points))
    }

    /// Records a press, or merges a release with the pending press into a drag or a tap.
    fn apply_button_state(&mut self, verb: Verb, mut action: Action) -> Action {
        match (verb.mode, action.primary_point()) {
            (PointerMode::Press, point) => {
                self.pending_press =
                    point.map(|point| Press { point, action_index: self.actions.len() });
            }
            (PointerMode::Release, Some(end)) => {
                if let Some(Press { point: start, action_index }) = self.pending_press.take() {
                    let is_press = |earlier: &Action| earlier.gesture == Gesture::LongPress;
                    if let Some(offset) = self.actions_from(action_index).iter().rposition(is_press)
                    {
                        self.actions.truncate(action_index + offset);
                    }
                    action = if start == end {
                        Action::tap(end)
                    } else {
                        Action::new(Gesture::Drag, [start, end].into())
                    };
                }
            }
            _ => {}
        }
        action
    }
}

/// The call `name` on the element `id`, which is empty if no known argument holds it.
fn create_element_action(name: &str, id: String) -> Action {
    let mut action = Action::new(Gesture::Element, Default::default());
    action.details_mut().element = Some(id).filter(|id| !id.is_empty());
    action.details_mut().arguments.push(("call".into(), name.into()));
    action
}

/// Infers the action from the argument names, for a call without a known verb.
fn infer_action(arguments: &mut Arguments, items: &[Item]) -> Option<Action> {
    if find_item(items, &["column_x"]).is_some() {
        return touch::parse_wheel(arguments);
    }
    if items.iter().all(|item| item.key.is_none()) {
        return None;
    }
    if let Some(points) = arguments.take_point_list().filter(|points| !points.is_empty()) {
        let gesture = if points.len() == 1 { Gesture::Tap } else { Gesture::Points };
        return Some(Action::new(gesture, points));
    }
    if let Some(action) = agentcpm::parse_gesture(arguments, items) {
        return Some(action);
    }
    if find_item(items, DRAG_KEYS).is_some() {
        let path = arguments.take_path(2);
        return (path.len() > 1).then(|| Action::new(Gesture::Drag, path));
    }
    let points = arguments.take_named_position().or_else(|| arguments.take_corners())?;
    let gesture = match points.len() {
        1 if find_item(items, &["focus"]).is_some() => Gesture::Focus,
        1 => Gesture::Tap,
        2 => Gesture::Box,
        _ => Gesture::Points,
    };
    Some(Action::new(gesture, points))
}
