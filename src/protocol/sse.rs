//! Splits a `text/event-stream` body into events, and keeps every byte of each.

use std::{mem, ops::Range};

/// Accepts a body in chunks of any size. Lines end in LF, CRLF or CR.
#[derive(Debug, Default)]
pub struct EventSplitter {
    /// The bytes of the incomplete event.
    pending: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    LineStart,
    InLine,
    /// After the CR that ends a line with content.
    LineCarriageReturn,
    /// After the CR of a blank line, whose LF is expected.
    BlankCarriageReturn,
}

impl EventSplitter {
    /// Returns the events that `chunk` completes, each with its terminating blank line.
    pub fn push_chunk(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut events = Vec::new();
        for &byte in chunk {
            if self.state == State::BlankCarriageReturn && byte != b'\n' {
                events.push(self.take_pending());
            }
            self.pending.push(byte);
            match (self.state, byte) {
                (State::LineStart | State::BlankCarriageReturn, b'\n')
                | (State::LineCarriageReturn, b'\r') => events.push(self.take_pending()),
                (State::LineStart, b'\r') => self.state = State::BlankCarriageReturn,
                (_, b'\r') => self.state = State::LineCarriageReturn,
                (_, b'\n') => self.state = State::LineStart,
                _ => self.state = State::InLine,
            }
        }
        events
    }

    pub fn pending_length(&self) -> usize {
        self.pending.len()
    }

    /// Takes the bytes after the last complete event.
    pub fn take_pending(&mut self) -> Vec<u8> {
        mem::take(self).pending
    }
}

/// The byte range of the value of each `data` line in `event`.
pub fn find_data_ranges(event: &str) -> impl Iterator<Item = Range<usize>> {
    let lines = event.trim_prefix('\u{feff}').split(['\n', '\r']);
    lines.filter_map(|line| Some(event.substr_range(line.strip_prefix("data:")?)?.into()))
}

/// The trimmed `data` lines of each event of a whole `body`, joined with LF.
pub fn split_event_data(body: &str) -> Vec<String> {
    let mut splitter = EventSplitter::default();
    let mut events = splitter.push_chunk(body.as_bytes());
    events.push(splitter.take_pending());
    let join_data = |event: &Vec<u8>| {
        let event = String::from_utf8_lossy(event);
        find_data_ranges(&event).map(|range| event[range].trim()).collect::<Vec<_>>().join("\n")
    };
    events.iter().map(join_data).collect()
}
