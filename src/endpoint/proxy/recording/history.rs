//! Fingerprints of a conversation, by which a request finds the response that it continues.

use std::cmp::Reverse;

use crate::{
    action::{self, Action, Call},
    model::ContentHash,
    protocol::{MessageItem, rules::CallKey},
};

/// The number of marks that are kept of a request. Half of them are compared with a later one.
const MAX_MARK_COUNT: usize = 64;
/// The number of user texts that are kept of a request, beside its first.
const MAX_TEXT_COUNT: usize = 32;

/// The fingerprint of one part of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Image(ContentHash),
    /// An action of the model, or a text that has none.
    Output(ContentHash),
    /// A call id that any conversation can have, such as `call_0`.
    SequentialId(ContentHash),
    RandomId(ContentHash),
}

impl Mark {
    /// The marks of the model's `item`. They do not depend on how an agent formats it again.
    pub fn list_for_output(item: &MessageItem) -> Vec<Self> {
        let (text, call_id) = match item {
            MessageItem::Text { text, .. } => (text.to_text(), None),
            MessageItem::Call(call) => (call.to_compact_text().into(), call.id.as_deref()),
            MessageItem::Reasoning(_) | MessageItem::Image { .. } => return Vec::new(),
        };
        let mut marks = Self::list_for_text(&text);
        marks.extend(call_id.map(|id| match CallKey::new(Some(id), &Action::default()) {
            key if key.has_random_id => Self::RandomId(key.content_hash()),
            key => Self::SequentialId(key.content_hash()),
        }));
        marks
    }

    /// The marks of the actions in `text`, or else of the text itself.
    pub fn list_for_text(text: &str) -> Vec<Self> {
        let to_mark = |call: &Call| {
            let key = match &call.operation {
                Some(operation) => CallKey::for_operation(None, operation),
                None => CallKey::new(None, &call.action),
            };
            Self::Output(key.content_hash())
        };
        let mut marks: Vec<_> =
            action::parse_calls(text, None).unwrap_or_default().iter().map(to_mark).collect();
        if marks.is_empty() && !text.trim().is_empty() {
            marks.push(Self::Output(ContentHash::from_bytes(text.trim())));
        }
        marks
    }

    /// Whether it is enough to select the responses that a request may continue.
    pub const fn identifies_output(self) -> bool {
        matches!(self, Self::Output(_) | Self::RandomId(_))
    }
}

/// The end of the conversation in a request.
#[derive(Clone, Default)]
pub struct History {
    /// Oldest first.
    pub marks: Vec<Mark>,
    /// The hash of the first user text, if no output of the model precedes it.
    opening_hash: Option<ContentHash>,
    text_hashes: Vec<ContentHash>,
    /// The hash of the model, the end user and the system prompt.
    agent_hash: ContentHash,
}

/// How well a request matches a recorded exchange. Earlier fields take precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Similarity {
    shared_count: usize,
    has_same_opening: bool,
    has_same_agent: bool,
    is_latest_turn: bool,
    surplus_count: Reverse<usize>,
}

impl History {
    /// `marks` are newest first, and only the needed ones are evaluated.
    pub fn new(
        marks: impl Iterator<Item = Mark>,
        opening_hash: Option<ContentHash>,
        text_hashes: &[ContentHash],
        agent_hash: ContentHash,
    ) -> Self {
        let mut marks: Vec<_> = marks.take(MAX_MARK_COUNT).collect();
        marks.reverse();
        let recent_hashes = text_hashes.iter().rev().take(MAX_TEXT_COUNT).copied();
        Self {
            marks,
            opening_hash,
            text_hashes: recent_hashes.chain(opening_hash).collect(),
            agent_hash,
        }
    }

    /// Compares the marks up to `output_index` with `earlier`, which includes its response.
    ///
    /// Returns `None` if they are different conversations that only have an output in common.
    pub fn compare(
        &self,
        output_index: usize,
        earlier: &Self,
        is_latest_turn: bool,
    ) -> Option<Similarity> {
        let mut unmatched = earlier.marks.clone();
        let mut shared_count = 0;
        let mut has_distinctive_mark = false;
        for mark in self.marks[..=output_index].iter().rev().take(MAX_MARK_COUNT / 2) {
            if let Some(index) = unmatched.iter().position(|other| other == mark) {
                unmatched.swap_remove(index);
                shared_count += 1;
                has_distinctive_mark |= matches!(mark, Mark::Image(_) | Mark::RandomId(_));
            }
        }
        let has_same_opening =
            self.opening_hash.is_none_or(|hash| earlier.text_hashes.contains(&hash));
        (has_same_opening || has_distinctive_mark).then_some(Similarity {
            shared_count,
            has_same_opening,
            has_same_agent: self.agent_hash == earlier.agent_hash,
            is_latest_turn,
            surplus_count: Reverse(unmatched.len()),
        })
    }
}
