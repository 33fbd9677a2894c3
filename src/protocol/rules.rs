//! The rules that decide which outputs of a model are actions, for the API log importer and the proxy.

use std::collections::HashSet;

use super::{
    RawObject, ToolCall, declares_gemini_computer_tool, find_declared_display,
    find_gemini_computer_space,
};
use crate::{
    action::{Action, Gesture, Operation},
    geometry::{Size, Space},
    model::ContentHash,
};

/// An id with this many consecutive letters and digits is random, unlike `call_0`.
const MIN_RANDOM_ID_LENGTH: usize = 12;
/// A longer text that is about no image is taken for an ordinary answer, in bytes.
const MAX_IMAGELESS_ANSWER_LENGTH: usize = 500;
/// More blocks of prose before one call are ignored, which keeps the search for copies linear.
const MAX_PROSE_BLOCKS: usize = 16;

/// Identifies one action of a model output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallKey {
    hash: ContentHash,
    pub has_random_id: bool,
}

impl CallKey {
    pub fn new(call_id: Option<&str>, action: &Action) -> Self {
        let call_id = call_id.unwrap_or_default();
        let mut words = call_id.split(|character: char| !character.is_ascii_alphanumeric());
        let seed = ContentHash::from_bytes(call_id).combine(action.gesture.name());
        let coordinates = action.points.iter().flat_map(|point| point.to_array());
        Self {
            hash: coordinates.fold(seed, |hash, value| hash.combine(value.to_le_bytes())),
            has_random_id: words.any(|word| word.len() >= MIN_RANDOM_ID_LENGTH),
        }
    }

    pub fn for_operation(call_id: Option<&str>, operation: &Operation) -> Self {
        let key = Self::new(call_id, &Action::default());
        Self { hash: key.hash.combine(operation.to_string()), ..key }
    }

    pub const fn content_hash(self) -> ContentHash {
        self.hash
    }
}

/// What the latest request declared about a vendor's built-in computer tool.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeclaredTools {
    pub display: Option<Size>,
    has_gemini_computer_tool: bool,
}

impl DeclaredTools {
    /// Reads the tools of `request`, if it has any.
    pub fn update(&mut self, request: &RawObject) {
        // Gemini's SDKs take the tools in `config`.
        if let Some(tools) =
            request.get("tools").or_else(|| request.get_object("config")?.get("tools"))
        {
            self.display = find_declared_display(tools).or(self.display);
            self.has_gemini_computer_tool = declares_gemini_computer_tool(tools);
        }
    }

    /// The space of `call`, if it calls a built-in tool.
    pub fn find_space(&self, call: &ToolCall, is_gemini: bool) -> Option<Space> {
        let is_declared = self.has_gemini_computer_tool;
        call.space.or_else(|| {
            (is_gemini || is_declared).then(|| find_gemini_computer_space(call, is_declared))?
        })
    }
}

/// The text and the reasoning of the model's current turn, which explain its tool calls.
#[derive(Default)]
pub struct TurnProse {
    texts: Vec<String>,
    /// Whether a call has followed `texts`.
    has_call: bool,
}

impl TurnProse {
    pub fn clear(&mut self) {
        self.texts.clear();
        self.has_call = false;
    }

    /// Records `texts`, which an enclosing message may have given already.
    pub fn extend(&mut self, texts: impl IntoIterator<Item = String>) {
        for text in texts {
            if !text.trim().is_empty() && !self.texts.contains(&text) {
                if self.has_call {
                    self.clear();
                }
                self.texts.push(text);
                self.texts.truncate(MAX_PROSE_BLOCKS);
            }
        }
    }

    /// The reasoning for the next call.
    pub fn explain_call(&mut self) -> String {
        self.has_call = true;
        self.texts.join("\n")
    }
}

/// The keys by which a later text recalls the `actions` of a tool call.
pub fn list_tool_actions(actions: &[Action]) -> impl Iterator<Item = CallKey> {
    // A box is a crop that a model can request before it answers in text.
    let pointer_actions = actions.iter().filter(|action| action.gesture != Gesture::Box);
    pointer_actions.map(|action| CallKey::new(None, action))
}

/// Discards the `actions` of a text that only recall the conversation's `tool_actions`.
pub fn discard_recalled_actions(actions: &mut Vec<Action>, tool_actions: &HashSet<CallKey>) {
    actions.retain(|action| {
        !(action.is_prose && !tool_actions.is_empty()
            || tool_actions.contains(&CallKey::new(None, action)))
    });
}

/// Discards what only resembles an action in a long `text` about no image: a pair of numbers or a
/// call such as `focus("name")` before its last line. Returns the number of discarded actions.
pub fn discard_incidental_actions(text: &str, actions: &mut Vec<Action>) -> usize {
    if text.len() <= MAX_IMAGELESS_ANSWER_LENGTH {
        return 0;
    }
    let last_line_offset = text.trim_end().rfind('\n').unwrap_or(0);
    let initial_count = actions.len();
    actions.retain(|action| {
        !(action.is_prose || action.gesture == Gesture::Element)
            || action.span.end > last_line_offset
    });
    initial_count - actions.len()
}
