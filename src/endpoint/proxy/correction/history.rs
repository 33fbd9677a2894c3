//! The original literals of rewritten values, and their matching to the history of a request.
//!
//! A value is looked up by its tool and its rewritten points. Call ids may be absent or repeat, and
//! several originals may round to one point, so each record also has the position it was made at.

use std::{
    cmp::Reverse,
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use lru::LruCache;

use super::MAX_ID_COUNT;

const MAX_RECORDS_PER_KEY: usize = 256;
const MAX_HISTORY_BYTES: usize = 16 << 20;

pub fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The turn of a conversation that a value answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// The hash of the user's text before the model's first output.
    pub conversation_hash: u64,
    /// The hash of the texts and the images since the model's previous output.
    pub input_hash: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub call_id_hash: Option<u64>,
    pub turn: Turn,
    /// The number of earlier values in the conversation that have the same key.
    pub ordinal: usize,
}

#[derive(Debug)]
pub struct Record {
    pub position: Position,
    /// The key of the value as the model wrote it.
    pub original_key: u64,
    pub original_literals: Vec<String>,
}

impl Record {
    fn estimate_size(&self) -> usize {
        let literals = self.original_literals.iter();
        size_of::<Self>() + literals.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

pub struct History {
    /// The records of each key, oldest first.
    records: LruCache<u64, VecDeque<Arc<Record>>>,
    byte_count: usize,
    /// The hashes of the conversations whose first request was seen.
    started_conversations: LruCache<u64, ()>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            records: LruCache::unbounded(),
            byte_count: 0,
            started_conversations: LruCache::sparse(MAX_ID_COUNT),
        }
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn start_conversation(&mut self, conversation_hash: u64) {
        self.started_conversations.put(conversation_hash, ());
    }

    /// Adds `record`. It replaces the record of an earlier attempt at the same request.
    pub fn insert_record(&mut self, key: u64, record: Record) {
        let records = self.records.get_or_insert_mut(key, VecDeque::new);
        let replaced_index = (records.iter())
            .position(|earlier| earlier.position == record.position)
            .or((records.len() >= MAX_RECORDS_PER_KEY).then_some(0));
        if let Some(replaced) = replaced_index.and_then(|index| records.remove(index)) {
            self.byte_count -= replaced.estimate_size();
        }
        self.byte_count += record.estimate_size();
        records.push_back(record.into());
        while self.byte_count > MAX_HISTORY_BYTES
            && let Some((_, evicted)) = self.records.pop_lru()
        {
            self.byte_count -= evicted.iter().map(|record| record.estimate_size()).sum::<usize>();
        }
    }

    /// The record of each of the `positions` at which a request has `key`. None is used twice.
    pub fn match_records(&mut self, key: u64, positions: &[Position]) -> Vec<Option<Arc<Record>>> {
        let mut matches = vec![None; positions.len()];
        let Some(records) = self.records.get(&key) else { return matches };
        let mut candidates = Vec::new();
        for (position_index, position) in
            positions.iter().enumerate().rev().take(MAX_RECORDS_PER_KEY)
        {
            let turn = position.turn;
            // An agent that drops its oldest messages changes the conversation hash.
            let is_known_conversation =
                self.started_conversations.get(&turn.conversation_hash).is_some();
            for (record_index, record) in records.iter().enumerate() {
                let recorded = record.position;
                let is_same_id = (position.call_id_hash.zip(recorded.call_id_hash))
                    .map(|(actual, expected)| actual == expected);
                let is_same_conversation =
                    turn.conversation_hash == recorded.turn.conversation_hash;
                let is_same_input = turn.input_hash == recorded.turn.input_hash;
                if is_same_id != Some(false)
                    && (is_same_conversation || is_same_input || !is_known_conversation)
                {
                    let is_same_ordinal = position.ordinal == recorded.ordinal;
                    let score = (is_same_id, is_same_input, is_same_conversation, is_same_ordinal);
                    candidates.push(Reverse((score, record_index, position_index)));
                }
            }
        }
        candidates.sort_unstable();
        let mut unused_records: Vec<_> = records.iter().map(Some).collect();
        for Reverse((_, record_index, position_index)) in candidates {
            if matches[position_index].is_none() {
                matches[position_index] = unused_records[record_index].take().cloned();
            }
        }
        matches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn least_recently_used_key_is_evicted_at_the_byte_limit() {
        let position = Position { call_id_hash: None, turn: Turn::default(), ordinal: 0 };
        let mut history = History::default();
        for key in 0..20 {
            let original_literals = vec!["1".repeat(1 << 20)];
            history.insert_record(key, Record { position, original_key: 0, original_literals });
            assert!(history.match_records(0, &[position])[0].is_some(), "after key {key}");
        }
        assert!(history.match_records(1, &[position])[0].is_none());
        assert!(history.byte_count <= MAX_HISTORY_BYTES, "{}", history.byte_count);
    }
}
