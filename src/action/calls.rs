//! Every call of a response in order: its pointer actions, and the operations between them.

use super::{
    Action, ActionFormat, Operation, ParseError,
    raw_operation::{self, RawOperation},
    reasoning, scanner,
};

/// One call of a response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// It has no gesture if the call is an operation.
    pub action: Action,
    pub operation: Option<Operation>,
    pub reasoning: Option<String>,
}

impl From<Operation> for Call {
    fn from(operation: Operation) -> Self {
        Self { operation: Some(operation), ..Self::default() }
    }
}

/// Parses the actions of [`super::parse_all`], and the operations around them.
pub fn parse_calls(
    text: &str,
    format: Option<&'static ActionFormat>,
) -> Result<Vec<Call>, ParseError> {
    Ok(insert_operations(super::parse_all(text, format)?, text))
}

/// Inserts the operations of `text` among `actions`, which are its pointer actions.
///
/// The operations come from a second scan, so that the names that only it knows cannot change
/// what is scored.
pub fn insert_operations(actions: Vec<Action>, text: &str) -> Vec<Call> {
    let scanned = scanner::scan_operations(text).unwrap_or_default();
    let is_pointer = |action: &Action| action.is_pointer() || action.has_invalid_coordinates;
    // The caller may know the position that a bare `click()` acts at.
    let mut surplus_count =
        actions.len().saturating_sub(scanned.iter().filter(|call| is_pointer(call)).count());
    let mut actions = actions.into_iter();
    let mut sequence = CallSequence::default();
    let mut previous_end = 0;
    for call in &scanned {
        let explanation = reasoning::explain_call(text, previous_end, call);
        sequence.reasoning = explanation.or(sequence.reasoning.take());
        previous_end = previous_end.max(call.span.end);
        match &call.details().operations[..] {
            _ if is_pointer(call) => sequence.push_actions(actions.next()),
            [RawOperation::Unpositioned(_)] if surplus_count > 0 => {
                surplus_count -= 1;
                sequence.push_actions(actions.next());
            }
            [] => sequence.extend(raw_operation::parse_command(&text[call.span.clone()])),
            operations => sequence.extend(operations.iter().cloned()),
        }
    }
    sequence.push_actions(actions);
    let mut calls = sequence.finish();
    if calls.is_empty()
        && let Some((operation, offset)) = raw_operation::parse_keyword(text)
    {
        let reasoning = reasoning::extract_prose(&text[..offset]);
        calls.push(Call { reasoning, ..operation.into() });
    }
    calls
}

/// The model's explanation of its first call, or all of its prose if `text` has no call.
pub fn extract_reasoning(text: &str) -> Option<String> {
    let scanned = scanner::scan_operations(text).unwrap_or_default();
    match (scanned.first().filter(|call| !call.is_truncated), raw_operation::parse_keyword(text)) {
        (Some(call), _) => reasoning::explain_call(text, 0, call),
        (None, Some((_, offset))) => reasoning::extract_prose(&text[..offset]),
        (None, None) => reasoning::extract_prose(text),
    }
}

/// Joins the calls that make one operation, such as the presses and releases of a chord.
#[derive(Default)]
struct CallSequence {
    calls: Vec<Call>,
    /// The explanation of the current call.
    reasoning: Option<String>,
    held_keys: Vec<String>,
    /// Whether the last of `held_keys` is in no call yet.
    has_unreported_key: bool,
    clipboard: Option<String>,
    /// Whether the last call is text that was pressed one character at a time.
    is_spelling: bool,
    /// A script's pause, which is an action only if the script has no other.
    sleep: Option<Call>,
}

impl CallSequence {
    fn push(&mut self, call: Call) {
        self.is_spelling = false;
        self.calls.push(Call { reasoning: self.reasoning.clone(), ..call });
    }

    fn push_actions(&mut self, actions: impl IntoIterator<Item = Action>) {
        for action in actions {
            self.report_held_keys();
            self.push(Call { action, ..Call::default() });
        }
    }

    fn report_held_keys(&mut self) {
        if std::mem::take(&mut self.has_unreported_key) {
            self.push(Operation::Other(format!("keyDown({})", self.held_keys.join("+"))).into());
        }
    }

    /// Presses the held keys, and then `key`.
    fn push_chord(&mut self, key: Option<String>) {
        self.has_unreported_key = false;
        let chord = self.held_keys.iter().cloned().chain(key).collect::<Vec<_>>().join("+");
        let is_paste = matches!(&*chord, "ctrl+v" | "cmd+v");
        let pasted_text = self.clipboard.take_if(|_| is_paste);
        self.push(pasted_text.map_or(Operation::Key(chord), Operation::Type).into());
    }

    fn push_character(&mut self, character: char) {
        match self.calls.last_mut().and_then(|call| call.operation.as_mut()) {
            Some(Operation::Type(text)) if self.is_spelling => text.push(character),
            _ => self.push(Operation::Type(character.into()).into()),
        }
        self.is_spelling = true;
    }

    fn extend(&mut self, operations: impl IntoIterator<Item = RawOperation>) {
        /// More keys than a keyboard has modifiers. The limit keeps parsing linear.
        const MAX_HELD_KEYS: usize = 8;
        for operation in operations {
            match operation {
                RawOperation::Complete(Operation::Key(key)) => self.push_chord(Some(key)),
                RawOperation::Complete(operation) | RawOperation::Unpositioned(operation) => {
                    self.report_held_keys();
                    self.push(operation.into());
                }
                RawOperation::Character(key) if self.held_keys.is_empty() => {
                    self.push_character(key);
                }
                RawOperation::Character(key) => self.push_chord(Some(key.to_lowercase().collect())),
                RawOperation::KeyDown(key) if self.held_keys.len() < MAX_HELD_KEYS => {
                    self.held_keys.push(key);
                    self.has_unreported_key = true;
                }
                RawOperation::KeyUp(key) if self.held_keys.contains(&key) => {
                    if self.has_unreported_key {
                        self.push_chord(None);
                    }
                    self.held_keys.retain(|held_key| *held_key != key);
                }
                RawOperation::KeyDown(key) => {
                    self.push(Operation::Other(format!("keyDown({key})")).into());
                }
                RawOperation::KeyUp(key) => {
                    self.push(Operation::Other(format!("keyUp({key})")).into());
                }
                RawOperation::Copy(text) => self.clipboard = Some(text),
                RawOperation::Sleep(duration) => {
                    let reasoning = self.reasoning.clone();
                    self.sleep
                        .get_or_insert(Call { reasoning, ..Operation::Wait(duration).into() });
                }
            }
        }
    }

    fn finish(mut self) -> Vec<Call> {
        self.report_held_keys();
        if self.calls.is_empty() { self.sleep.into_iter().collect() } else { self.calls }
    }
}
