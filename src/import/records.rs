//! Splits a JSON file into records without holding it whole.
//!
//! A record is a line of JSON Lines, an item of a top-level list, or a top-level object.

use std::{
    io::{self, Read},
    ops::Range,
};

use super::json::RawObject;
use crate::{
    action::MAX_DEPTH,
    model::{Diagnostic, Severity},
    support::{
        file::{MAX_RECORD_BYTES, create_size_limit_error},
        python_json,
    },
};

/// The first read is small, so that the first steps appear early.
const INITIAL_READ_LENGTH: usize = 32 << 10;
const MAX_READ_LENGTH: usize = 2 << 20;
const READ_GROWTH_FACTOR: usize = 4;
/// The number of bytes of a parser's message that an error quotes.
const MAX_MESSAGE_LENGTH: usize = 100;

/// A position in a file's decoded text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    /// Counted from 1.
    pub line: u64,
}

impl Default for Position {
    fn default() -> Self {
        Self { offset: 0, line: 1 }
    }
}

impl Position {
    fn advance(self, bytes: &[u8]) -> Self {
        Self {
            offset: self.offset + bytes.len() as u64,
            line: self.line + memchr::memchr_iter(b'\n', bytes).count() as u64,
        }
    }
}

/// One record, and its position in the file.
#[derive(Clone, Copy, Debug)]
pub struct RecordBytes<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
    pub line: u64,
    /// Whether no newline follows it, so that appended data may extend it.
    pub is_unterminated: bool,
}

/// Why a record is not a JSON object.
#[derive(Debug, thiserror::Error)]
pub enum SyntaxErrorKind {
    #[error("the file ends before this record does")]
    Truncated,
    #[error("invalid UTF-8; save the file as UTF-8")]
    InvalidUtf8,
    #[error("nested past the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("not valid JSON at column {column}: {message}")]
    InvalidJson { column: usize, message: String },
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: u64,
    pub kind: SyntaxErrorKind,
}

impl SyntaxError {
    pub fn to_diagnostic(&self, path: &std::path::Path) -> Diagnostic {
        let severity = match self.kind {
            SyntaxErrorKind::Truncated => Severity::Incomplete,
            _ => Severity::Error,
        };
        Diagnostic::new(path, &self.kind).at_line(self.line).with_severity(severity)
    }
}

impl<'a> RecordBytes<'a> {
    pub fn position(&self) -> Position {
        Position { offset: self.offset, line: self.line }
    }

    pub fn parse(&self) -> Result<RawObject<'a>, SyntaxError> {
        let create_error = |kind| SyntaxError { line: self.line, kind };
        let text = str::from_utf8(self.bytes).map_err(|error| match error.error_len() {
            None if self.is_unterminated => create_error(SyntaxErrorKind::Truncated),
            _ => create_error(SyntaxErrorKind::InvalidUtf8),
        })?;
        if is_too_deep(self.bytes) {
            return Err(create_error(SyntaxErrorKind::TooDeep));
        }
        RawObject::try_parse(text).map_err(|error| {
            if error.is_eof() && self.is_unterminated {
                return create_error(SyntaxErrorKind::Truncated);
            }
            // The parser's own position is relative to the record.
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(start, _)| start);
            let message = message[..message.floor_char_boundary(MAX_MESSAGE_LENGTH)].into();
            SyntaxError {
                line: self.line + (error.line() as u64).saturating_sub(1),
                kind: SyntaxErrorKind::InvalidJson { column: error.column(), message },
            }
        })
    }
}

fn is_too_deep(bytes: &[u8]) -> bool {
    if memchr::memchr2_iter(b'[', b'{', bytes).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let mut scanner = BracketScanner::default();
    while scanner.next(bytes).is_some() {
        if scanner.depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

/// Finds the brackets that are outside strings. It resumes when more bytes arrive.
#[derive(Default)]
struct BracketScanner {
    offset: usize,
    depth: usize,
    in_string: bool,
}

impl BracketScanner {
    /// Moves past the next bracket, and returns it.
    fn next(&mut self, bytes: &[u8]) -> Option<u8> {
        while self.offset < bytes.len() {
            if self.in_string {
                let Some(distance) = memchr::memchr2(b'"', b'\\', &bytes[self.offset..]) else {
                    break;
                };
                self.in_string = bytes[self.offset + distance] == b'\\';
                self.offset += distance + 1 + usize::from(self.in_string);
                continue;
            }
            let byte = bytes[self.offset];
            self.offset += 1;
            match byte {
                b'"' => self.in_string = true,
                b'[' | b'{' => self.depth += 1,
                b']' | b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if b"[]{}".contains(&byte) {
                return Some(byte);
            }
        }
        self.offset = self.offset.max(bytes.len());
        None
    }
}

/// Reads a file a chunk at a time.
pub struct Records<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The position of the buffer's first byte.
    start: Position,
    /// The records of the current chunk, and how much of the buffer they use up.
    record_ranges: Vec<Range<usize>>,
    consumed_length: usize,
    next_read_length: usize,
    is_at_end: bool,
    is_json_lines: bool,
    /// Whether the file is JSON Lines, and no appended data can change that.
    is_appendable: bool,
    scanner: BracketScanner,
    /// The start and depth of a record whose end has not been read.
    open_record: Option<(usize, usize)>,
}

impl<R: Read> Records<R> {
    pub fn new(reader: R) -> io::Result<Self> {
        let mut records = Self::from_line(reader, Position::default());
        records.fill_buffer()?;
        records.is_json_lines = is_json_lines(&records.buffer);
        let first_line =
            records.buffer.trim_ascii_start().split_inclusive(|byte| *byte == b'\n').next();
        let starts_with_object_line = first_line.is_some_and(|line| {
            line.ends_with(b"\n") && matches!(line.trim_ascii(), [b'{', .., b'}'])
        });
        records.is_appendable =
            records.is_json_lines && (starts_with_object_line || !records.is_at_end);
        Ok(records)
    }

    /// Reads JSON Lines from `reader`, which is at `start`.
    pub fn from_line(reader: R, start: Position) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            start,
            record_ranges: Vec::new(),
            consumed_length: 0,
            next_read_length: INITIAL_READ_LENGTH,
            is_at_end: false,
            is_json_lines: true,
            is_appendable: true,
            scanner: BracketScanner::default(),
            open_record: None,
        }
    }

    pub fn is_appendable(&self) -> bool {
        self.is_appendable
    }

    /// The position after all bytes that have been read.
    pub fn end_position(&self) -> Position {
        self.start.advance(&self.buffer)
    }

    /// The start of the file, until [`Self::advance`] is called.
    pub fn head(&self) -> &[u8] {
        &self.buffer
    }

    /// Moves to the next chunk of records, and returns whether there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.start = self.start.advance(&self.buffer[..self.consumed_length]);
        self.buffer.drain(..self.consumed_length);
        self.scanner.offset -= self.consumed_length;
        self.open_record =
            self.open_record.map(|(start, depth)| (start - self.consumed_length, depth));
        self.record_ranges.clear();
        self.consumed_length = 0;
        loop {
            self.find_records();
            if !self.record_ranges.is_empty() || self.is_at_end {
                self.replace_non_finite_literals();
                return Ok(!self.record_ranges.is_empty());
            }
            self.fill_buffer()?;
        }
    }

    /// Adds records to the current chunk while `needs_more` accepts its record and byte counts.
    pub fn extend_current(&mut self, needs_more: impl Fn(usize, usize) -> bool) -> io::Result<()> {
        let initial_count = self.record_ranges.len();
        let get_end = |ranges: &[Range<usize>]| ranges.last().map_or(0, |range| range.end);
        while !self.is_at_end && needs_more(self.record_ranges.len(), get_end(&self.record_ranges))
        {
            self.fill_buffer()?;
            self.find_records();
        }
        if self.record_ranges.len() > initial_count {
            self.replace_non_finite_literals();
        }
        Ok(())
    }

    fn find_records(&mut self) {
        if self.is_json_lines { self.find_lines() } else { self.find_objects() }
    }

    /// The records of the current chunk.
    pub fn current(&self) -> Vec<RecordBytes<'_>> {
        let mut counted_length = 0;
        let mut line = self.start.line;
        let raw = |span: &Range<usize>| {
            line +=
                memchr::memchr_iter(b'\n', &self.buffer[counted_length..span.start]).count() as u64;
            counted_length = span.start;
            let is_unterminated = self.is_at_end && !self.buffer[span.end..].contains(&b'\n');
            let offset = self.start.offset + span.start as u64;
            RecordBytes { bytes: &self.buffer[span.clone()], offset, line, is_unterminated }
        };
        self.record_ranges.iter().map(raw).collect()
    }

    fn replace_non_finite_literals(&mut self) {
        if python_json::may_have_non_finite_literals(&self.buffer[..self.consumed_length]) {
            for span in &self.record_ranges {
                python_json::replace_non_finite_literals(&mut self.buffer[span.clone()]);
            }
        }
    }

    fn fill_buffer(&mut self) -> io::Result<()> {
        if self.buffer.len() as u64 > MAX_RECORD_BYTES {
            return Err(create_size_limit_error());
        }
        // Growing a huge record step by step would hold it twice.
        if self.buffer.len() as u64 > MAX_RECORD_BYTES / 8 {
            self.buffer.try_reserve_exact(
                MAX_RECORD_BYTES as usize + 2 * MAX_READ_LENGTH - self.buffer.len(),
            )?;
        }
        self.buffer.reserve(self.next_read_length);
        let read = self
            .reader
            .by_ref()
            .take(self.next_read_length as u64)
            .read_to_end(&mut self.buffer)?;
        self.is_at_end = read < self.next_read_length;
        self.next_read_length = (self.next_read_length * READ_GROWTH_FACTOR).min(MAX_READ_LENGTH);
        Ok(())
    }

    fn find_lines(&mut self) {
        let scan_start = std::mem::replace(&mut self.scanner.offset, self.buffer.len());
        let ends = memchr::memchr2_iter(b'\n', b'\r', &self.buffer[scan_start..])
            .map(|offset| scan_start + offset + 1);
        for end in ends.chain(self.is_at_end.then_some(self.buffer.len())) {
            // A crash can leave NUL bytes, and files that were joined keep their byte order marks.
            let line = &self.buffer[self.consumed_length..end];
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            let is_content = |byte: &u8| *byte > b' ' && *byte != b',';
            if let Some((first, last)) =
                line.iter().position(is_content).zip(line.iter().rposition(is_content))
            {
                let start = end - line.len();
                self.record_ranges.push(start + first..start + last + 1);
            }
            self.consumed_length = end;
        }
    }

    fn find_objects(&mut self) {
        while let Some(bracket) = self.scanner.next(&self.buffer) {
            let BracketScanner { offset, depth, .. } = self.scanner;
            match self.open_record {
                None if bracket == b'{' => self.open_record = Some((offset - 1, depth)),
                Some((start, record_depth)) if depth < record_depth => {
                    self.record_ranges.push(start..offset);
                    self.open_record = None;
                    self.consumed_length = offset;
                }
                _ => {}
            }
        }
        if let Some((start, _)) = self.open_record.take_if(|_| self.is_at_end) {
            self.record_ranges.push(start..self.buffer.len());
            self.consumed_length = self.buffer.len();
        }
    }
}

/// Whether each record has a line to itself, so that an invalid one affects only that line.
fn is_json_lines(head: &[u8]) -> bool {
    let lines = || head.split(|byte| b"\n\r".contains(byte)).map(<[u8]>::trim_ascii_end);
    let Some(first) = lines().map(<[u8]>::trim_ascii).find(|line| !line.is_empty()) else {
        return true;
    };
    let count_lines_ending_in =
        |end: &[u8]| lines().filter(|line| line.starts_with(b"{\"") && line.ends_with(end)).count();
    match first {
        [b'[', ..] => false,
        [b'{', .., b'}'] => true,
        // The first record is longer than the head.
        [b'{', ..] if lines().count() == 1 => true,
        _ => count_lines_ending_in(b"}") > count_lines_ending_in(b"},"),
    }
}
