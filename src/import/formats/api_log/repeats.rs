//! Decides whether a call in a request's history has been counted.
//!
//! A call is new if it occurs in the history more often than it has been counted. A call with a
//! random id is the same call wherever it occurs. Any other is counted within its conversation,
//! which the first user message identifies.

use std::collections::{HashMap, HashSet};

use crate::{model::ContentHash, protocol::rules::CallKey};

/// Where a call was found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallSource {
    #[default]
    Response,
    /// A response that was joined from stream events.
    Stream,
    History,
}

/// A history that ends with the model's message: a finished row, and not a request.
#[derive(Clone, Copy)]
pub struct Transcript {
    /// The hash of the model's first message.
    pub opening_hash: ContentHash,
    pub message_count: usize,
}

#[derive(Default)]
struct Counts {
    step_count: u32,
    /// Number of those steps that came from a history, and whose response has not been read.
    unanswered_count: u32,
}

#[derive(Default)]
struct Conversation {
    counts: HashMap<CallKey, Counts>,
    /// Whether a step came from a history. If none did, the log has the responses.
    has_history_steps: bool,
}

/// The history that is being read, or else the last one.
#[derive(Default)]
struct History {
    occurrence_counts: HashMap<CallKey, u32>,
    has_opening_text: bool,
    has_output: bool,
    /// Whether the latest screenshot is in no earlier record.
    has_new_screenshot: bool,
    /// Whether it resembles an earlier history, but cannot be its continuation.
    is_independent: bool,
}

#[derive(Default)]
pub struct RepeatFilter {
    /// The counts of calls with random ids.
    global_counts: HashMap<CallKey, Counts>,
    conversations: HashMap<ContentHash, Conversation>,
    /// The current conversation. A history whose first messages were trimmed keeps it.
    conversation_hash: ContentHash,
    history: History,
    screenshot_hashes: HashSet<ContentHash>,
    /// The length of the last transcript with each opening.
    transcript_lengths: HashMap<ContentHash, usize>,
}

impl RepeatFilter {
    pub fn begin_history(&mut self, transcript: Option<Transcript>) {
        // A later copy of the same conversation would be longer.
        let is_independent =
            transcript.is_some_and(|Transcript { opening_hash, message_count }| {
                let previous_length = self.transcript_lengths.insert(opening_hash, message_count);
                previous_length.is_some_and(|length| message_count <= length)
            });
        self.history = History { is_independent, ..History::default() };
    }

    /// A request with a task and no model output starts its conversation again.
    pub fn end_history(&mut self) {
        if self.history.has_opening_text
            && !self.history.has_output
            && self.conversation().has_history_steps
        {
            self.conversations.remove(&self.conversation_hash);
        }
    }

    /// Returns whether `text` opens a conversation.
    pub fn observe_user_text(&mut self, text: &str) -> bool {
        let is_opening = !self.history.has_opening_text && !self.history.has_output;
        if is_opening {
            self.history.has_opening_text = true;
            self.conversation_hash = ContentHash::from_bytes(text);
        }
        is_opening
    }

    pub fn observe_screenshot(&mut self, hash: ContentHash) {
        self.history.has_new_screenshot = self.screenshot_hashes.insert(hash);
    }

    /// Records a text or a tool call of the model, with or without a pointer action.
    pub fn observe_output(&mut self) {
        // The same task on another first screen is another conversation.
        if !self.history.has_output && self.history.has_new_screenshot {
            self.history.is_independent |= self.conversation().has_history_steps;
        }
        self.history.has_output = true;
    }

    /// Counts an occurrence of `key`, and returns whether it is a new step.
    pub fn count_call(&mut self, key: CallKey, source: CallSource) -> bool {
        let occurrence_count = self.history.occurrence_counts.entry(key).or_default();
        *occurrence_count += 1;
        let conversation = self.conversations.entry(self.conversation_hash).or_default();
        let table =
            if key.has_random_id { &mut self.global_counts } else { &mut conversation.counts };
        let counts = table.entry(key).or_default();
        if source == CallSource::History {
            let is_independent = self.history.is_independent && !key.has_random_id;
            if *occurrence_count <= counts.step_count && !is_independent {
                return false;
            }
            counts.unanswered_count += 1;
            conversation.has_history_steps = true;
        } else if key.has_random_id && counts.unanswered_count > 0 {
            // Response files can sort after all request files.
            counts.unanswered_count -= 1;
            return false;
        }
        counts.step_count += 1;
        true
    }

    /// Like [`Self::count_call`], without affecting how pointer actions are counted.
    pub fn count_operation(&mut self, key: CallKey, source: CallSource) -> bool {
        let has_history_steps = self.conversation().has_history_steps;
        let is_new = self.count_call(key, source);
        self.conversation().has_history_steps = has_history_steps;
        is_new
    }

    /// Whether the next occurrence of `key` in this history is the one that was counted last.
    pub fn is_last_counted(&mut self, key: CallKey) -> bool {
        let occurrence_count =
            self.history.occurrence_counts.get(&key).map_or(1, |count| count + 1);
        let table =
            if key.has_random_id { &self.global_counts } else { &self.conversation().counts };
        table.get(&key).is_some_and(|counts| counts.step_count == occurrence_count)
    }

    fn conversation(&mut self) -> &mut Conversation {
        self.conversations.entry(self.conversation_hash).or_default()
    }
}
