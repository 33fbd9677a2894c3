//! Splits a streamed body into frames, each with at most one event.

use std::mem;

use crate::protocol::sse::{EventSplitter, find_data_ranges};

/// The `data` that ends a stream of Chat Completions.
pub const END_MARKER: &str = "[DONE]";

pub enum Framer {
    ServerSentEvents(EventSplitter),
    /// Holds the incomplete line.
    JsonLines(Vec<u8>),
    /// Gemini's stream without `alt=sse`.
    JsonArray(ArraySplitter),
}

impl Framer {
    /// Returns the frames that `chunk` completes.
    pub fn push_chunk(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        match self {
            Self::ServerSentEvents(splitter) => splitter.push_chunk(chunk),
            Self::JsonArray(splitter) => splitter.push_chunk(chunk),
            Self::JsonLines(pending) => {
                let mut lines = Vec::new();
                for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                    pending.extend_from_slice(part);
                    if part.ends_with(b"\n") {
                        lines.push(mem::take(pending));
                    }
                }
                lines
            }
        }
    }

    pub fn pending_length(&self) -> usize {
        match self {
            Self::ServerSentEvents(splitter) => splitter.pending_length(),
            Self::JsonLines(pending) | Self::JsonArray(ArraySplitter { pending, .. }) => {
                pending.len()
            }
        }
    }

    /// Takes the bytes after the last complete frame.
    pub fn take_pending(&mut self) -> Vec<u8> {
        match self {
            Self::ServerSentEvents(splitter) => splitter.take_pending(),
            Self::JsonLines(pending) | Self::JsonArray(ArraySplitter { pending, .. }) => {
                mem::take(pending)
            }
        }
    }

    /// Whether `frame` can be removed, or sent before earlier frames, without a syntax error.
    pub fn is_movable(&self, frame: &str) -> bool {
        !matches!(self, Self::JsonArray(_)) || frame.trim_start().starts_with(',')
    }

    /// The event of `frame`, padded with spaces so that an offset is valid in both.
    pub fn extract_event(&self, frame: &str) -> String {
        match self {
            Self::JsonLines(_) => frame.into(),
            Self::JsonArray(_) if frame.trim_start_matches(['[', ' ', '\r', '\n', '\t']) == "]" => {
                END_MARKER.into()
            }
            Self::JsonArray(_) => {
                let element = frame.trim_start().trim_prefix(['[', ',']);
                " ".repeat(frame.len() - element.len()) + element
            }
            Self::ServerSentEvents(_) => {
                let mut event = String::with_capacity(frame.len());
                for range in find_data_ranges(frame) {
                    event.push_str(&" ".repeat(range.start - event.len()));
                    event.push_str(&frame[range]);
                }
                event
            }
        }
    }
}

/// Ends a frame after each element of a JSON array of objects, and after the array.
#[derive(Default)]
pub struct ArraySplitter {
    pending: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl ArraySplitter {
    fn push_chunk(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        for &byte in chunk {
            self.pending.push(byte);
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.is_in_string,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => {}
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth <= 1 {
                        frames.push(mem::take(&mut self.pending));
                    }
                }
                _ => {}
            }
        }
        frames
    }
}
