//! DroidRun's and mobilerun's trajectory directories, whose `macro.json` has the executed actions.
//!
//! The agent saves a screenshot and a UI state at each turn, and a turn may execute any number of
//! actions. An action names neither, so it is paired with the UI state that has its elements.

use std::{collections::HashMap, path::Path, sync::Arc};

use super::{Format, Reader};
use crate::{
    action::{Gesture, MAX_DEPTH, Operation},
    geometry::{Image, Rect, rect_from_corners},
    import::{
        context::Context,
        episode_file::{parse_document, to_file_record},
        error::RecordError,
        executed::ExecutedAction,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Element, Episode, SourceFormat},
    support::{file, pluralize},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::DroidRun,
    reader: Reader::Directory { recognize, read },
    companions: &[MACRO_FILE],
};

const MACRO_FILE: &str = "macro.json";
/// The screenshots of the turn that ends the task and of the final screen follow the last action.
const MAX_TRAILING_SCREENSHOTS: usize = 2;
/// The number of consecutive turns in which the UI state of an action is searched for.
const SEARCHED_TURN_COUNT: usize = 6;

fn recognize(directory: &Path) -> bool {
    file::read_text(&directory.join(MACRO_FILE))
        .is_ok_and(|text| text.contains("\"total_actions\""))
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let text =
        file::read_text(&context.source).map_err(|error| context.create_diagnostic(error))?;
    let document = parse_document(&text, &context.source)?;
    context.set_current_record(&to_file_record(&text));
    let actions = (document.get("actions"))
        .ok_or_else(|| context.create_diagnostic(RecordError::MissingField("actions")))?;
    let goal = document.get_string("description");
    let has_screenshot =
        |turn: &usize| context.directory().join(format_screenshot_name(*turn)).is_file();
    let screenshot_count = (0..).take_while(has_screenshot).count();
    let trailing_count = screenshot_count.checked_sub(actions.to_items().len());
    let mut reader = MacroReader {
        episode: Arc::new(Episode { name: context.directory_name(), goal, success: None }),
        screenshot_count,
        thoughts: Some(read_thoughts(context))
            .filter(|thoughts| thoughts.len() == actions.to_items().len())
            .unwrap_or_default(),
        has_one_action_per_turn: trailing_count
            .is_some_and(|count| count <= MAX_TRAILING_SCREENSHOTS),
        ..MacroReader::default()
    };
    context.read_items(&document, actions, |action, context| reader.read_action(action, context));
    if context.steps.is_empty() {
        context.report_episode_without_clicks(&reader.episode);
    }
    if reader.unmatched_count > 0 && screenshot_count > 0 {
        let actions = pluralize(reader.unmatched_count, "action");
        let consequence = if reader.has_one_action_per_turn {
            "each takes the screenshot with its own index"
        } else {
            "none has a screenshot, since the counts of actions and screenshots differ"
        };
        context.report_info(format!("no UI state identifies {actions}; {consequence}"));
    }
    Ok(())
}

/// The executor's thought for each action that succeeded.
fn read_thoughts(context: &Context) -> Vec<Option<String>> {
    let text = context.read_side_file("trajectory.json").unwrap_or_default();
    let events = RawJson(text.trim()).to_objects();
    let results = events.iter().filter(|event| {
        event.type_name() == "ExecutorActionResultEvent"
            && event.get("success").and_then(RawJson::to_bool) == Some(true)
    });
    results.map(|event| event.get_string("thought")).collect()
}

fn format_screenshot_name(turn: usize) -> String {
    format!("screenshots/{turn:04}.png")
}

#[derive(Default)]
struct MacroReader {
    episode: Arc<Episode>,
    screenshot_count: usize,
    has_one_action_per_turn: bool,
    /// One for each action, or none if their counts differ.
    thoughts: Vec<Option<String>>,
    action_count: usize,
    /// The turn after that of the last action whose UI state was found.
    next_turn: usize,
    /// The number of actions since that one.
    skipped_count: usize,
    unmatched_count: usize,
    elements_by_turn: HashMap<usize, Arc<[Element]>>,
}

impl MacroReader {
    fn read_action(
        &mut self,
        action: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let action_index = self.action_count;
        self.action_count += 1;
        let matched_turn = self.find_turn(action, context);
        let action_type = action.get_first(&["action_type", "type"]);
        let action_type = action_type.map_or_default(RawJson::to_text);
        let mut step = context.create_step(|origin| origin.episode = Some(self.episode.clone()));
        let turn = matched_turn.or(self.has_one_action_per_turn.then_some(action_index));
        step.image_name = turn.map(format_screenshot_name);
        step.external_id = Some(action_index.to_string());
        step.metadata_mut().action_number = u32::try_from(self.action_count).ok();
        step.set_reasoning(self.thoughts.get(action_index).and_then(Option::as_deref));
        let Some(mut executed) = ExecutedAction::read(&action_type, action)? else {
            step.set_operation(Operation::from_tool_call(&action_type, action.text));
            context.steps.push(step);
            return Ok(());
        };
        // A long press is recorded as a swipe that does not move.
        if matches!(*executed.points, [start, end] if start == end) {
            executed.gesture = Gesture::LongPress;
            executed.points.truncate(1);
        }
        executed.apply(None, &mut step);
        step.instruction = action.get_string("description");
        step.size =
            action.get_object("screen").and_then(|screen| screen.get_size("width", "height"));
        self.unmatched_count += usize::from(matched_turn.is_none());
        if let Some(turn) = turn {
            let elements = self.load_elements(turn, context);
            step.metadata_mut().elements = Some(elements).filter(|elements| !elements.is_empty());
        }
        context.steps.push(step);
        Ok(())
    }

    /// The turn whose UI state has the elements that `action` recorded.
    fn find_turn(&mut self, action: &RawObject, context: &mut Context) -> Option<usize> {
        let element_id = action.get_string("element_index");
        let element_bounds = action.get("element_bounds").and_then(read_bounds);
        let nodes = action.get("pre_state").and_then(|state| state.get_path(&["nodes"]));
        let node_bounds: Vec<_> = (nodes.map_or_default(RawJson::to_objects).iter())
            .filter_map(|node| read_bounds(node.get("bounds")?))
            .collect();
        let is_match = |elements: &[Element]| match element_bounds {
            Some(bounds) => elements.iter().any(|element| {
                element.bounds == bounds && Some(&element.id) == element_id.as_ref()
            }),
            None => {
                let actual = elements.iter().map(|element| &element.bounds);
                !node_bounds.is_empty() && actual.eq(&node_bounds)
            }
        };
        // The expected turn and later ones, then earlier ones, for turns with several actions.
        let expected_turn = self.next_turn + self.skipped_count;
        let earlier_turns = (self.next_turn.saturating_sub(1)..expected_turn).rev();
        let screenshot_count = self.screenshot_count;
        let turn = (expected_turn..expected_turn + SEARCHED_TURN_COUNT)
            .chain(earlier_turns.take(SEARCHED_TURN_COUNT))
            .filter(|turn| *turn < screenshot_count)
            .find(|turn| is_match(&self.load_elements(*turn, context)));
        match turn {
            Some(turn) => {
                self.next_turn = turn + 1;
                self.skipped_count = 0;
            }
            None => self.skipped_count += 1,
        }
        turn
    }

    /// The elements of the UI state of `turn`. A run may have no UI states.
    fn load_elements(&mut self, turn: usize, context: &mut Context) -> Arc<[Element]> {
        let elements = self.elements_by_turn.entry(turn).or_insert_with(|| {
            let path = context.directory().join(format!("ui_states/{turn:04}.json"));
            let mut elements = Vec::new();
            match file::read_json(&path) {
                Ok(text) => collect_elements(RawJson(&text), 0, &mut elements),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => context.diagnostics.push(Diagnostic::new(&path, error)),
            }
            elements.into()
        });
        elements.clone()
    }
}

fn read_bounds(json: RawJson) -> Option<Rect<Image>> {
    json.to_array().map(rect_from_corners)
}

/// Appends the nodes of `list` and their descendants, in document order.
fn collect_elements(list: RawJson, depth: usize, elements: &mut Vec<Element>) {
    for node in list.to_objects() {
        if let Some(bounds) = node.get("bounds").and_then(read_bounds) {
            elements.push(Element {
                id: node.get_string("index").unwrap_or_default(),
                name: node.get_string("text").unwrap_or_default(),
                role: node.get_string("classname").unwrap_or_default(),
                bounds,
                clickable: node.get("clickable").and_then(RawJson::to_bool) == Some(true),
            });
        }
        if let Some(children) = node.get("children").filter(|_| depth < MAX_DEPTH) {
            collect_elements(children, depth + 1, elements);
        }
    }
}
