//! A model's text or tool call, and the mapping of edits back to the JSON that contains it.

use serde::de::IgnoredAny;

use super::{CorrectionFailure, history::compute_hash};
use crate::{
    action::{ActionFilter, ActionFormat, ActionText, TextEdit, format_tool_call},
    protocol::{RawJson, RawObject},
};

/// Arguments whose strings are typed or stored, even if they quote an action.
const TEXT_ARGUMENTS: [&str; 3] = ["text", "content", "answer"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueKind {
    #[default]
    Text,
    /// The JSON arguments of a function.
    Arguments,
    /// A `computer_call` item, or the free-form input of a custom tool.
    Verbatim,
    /// The input of a tool that the server runs.
    ServerInput,
}

/// What a value belongs to. A text has no id and no name.
#[derive(Clone, Debug, Default)]
pub struct ValueHeader {
    pub kind: ValueKind,
    pub call_id: Option<String>,
    pub tool_name: String,
}

impl ValueHeader {
    pub fn from_kind(kind: ValueKind) -> Self {
        Self { kind, ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub struct ModelValue<'a> {
    pub header: ValueHeader,
    /// Slices of the body that concatenate to the value. A string's quotes are excluded.
    pub pieces: Vec<&'a str>,
    /// Whether `pieces` are the content of JSON strings.
    pub is_escaped: bool,
}

/// The content of a JSON string, with its escapes.
pub fn strip_quotes(json: RawJson<'_>) -> Option<&str> {
    json.0.strip_circumfix('"', '"')
}

impl<'a> ModelValue<'a> {
    pub fn new(header: ValueHeader, json: RawJson<'a>) -> Self {
        let content = strip_quotes(json);
        Self { header, pieces: vec![content.unwrap_or(json.0)], is_escaped: content.is_some() }
    }

    /// Returns `None` if the value has no points. `text_filter` applies only to a text.
    pub fn parse_actions(
        &self,
        format: Option<&'static ActionFormat>,
        text_filter: ActionFilter,
    ) -> Result<Option<ParsedValue>, CorrectionFailure> {
        let source = self.pieces.concat();
        let content = if self.is_escaped {
            RawJson(&format!("\"{source}\"")).to_text().into_owned()
        } else {
            source.clone()
        };
        let content_length = content.len();
        let mut prefix_length = 0;
        let mut is_malformed = false;
        let actions = match self.header.kind {
            ValueKind::ServerInput => return Ok(None),
            _ if content.trim().is_empty() => return Ok(None),
            ValueKind::Text if !has_digit(&content) => return Ok(None),
            ValueKind::Text => ActionText::parse(content, format, text_filter)?,
            ValueKind::Verbatim => ActionText::parse(content, format, ActionFilter::Structured)?,
            ValueKind::Arguments => {
                is_malformed = serde_json::from_str::<IgnoredAny>(&content).is_err();
                // The action parser would accept a truncated number.
                if is_malformed && !content.trim_end().ends_with('}') {
                    return Err(CorrectionFailure::MalformedArguments);
                }
                let has_text = RawObject::parse(&content)
                    .is_some_and(|arguments| arguments.get_first(&TEXT_ARGUMENTS).is_some());
                let filter =
                    if has_text { ActionFilter::Outermost } else { ActionFilter::Structured };
                let call = format_tool_call(&self.header.tool_name, &content);
                prefix_length = call.len() - content_length - "}".len();
                ActionText::parse(call, format, filter)?
            }
        };
        if actions.list_stated_points().is_empty() {
            return if is_malformed {
                Err(CorrectionFailure::MalformedArguments)
            } else {
                Ok(None)
            };
        }
        // Every escape is longer than its character.
        let escaped_source = (source.len() != content_length).then_some(source);
        Ok(Some(ParsedValue { actions, prefix_length, escaped_source }))
    }

    /// Identifies the value by its tool and the points of `actions`, however it is serialized.
    pub fn compute_key(&self, actions: &ActionText) -> u64 {
        // Adding zero normalizes a negative zero.
        let coordinates: Vec<_> = (actions.list_stated_points().iter())
            .map(|point| point.to_array().map(|value| (value + 0.0).to_bits()))
            .collect();
        compute_hash((&self.header.tool_name, coordinates))
    }

    /// Converts sorted `edits` of the concatenated pieces to edits of `body`, which contains them.
    pub fn locate_edits(&self, body: &str, edits: Vec<TextEdit>) -> Vec<TextEdit> {
        let mut located = Vec::new();
        let mut edits = edits.into_iter().peekable();
        let mut piece_start = 0;
        for piece in &self.pieces {
            let Some(body_range) = body.substr_range(piece) else { return Vec::new() };
            let piece_end = piece_start + piece.len();
            let to_body_offset = |offset: usize| {
                offset.clamp(piece_start, piece_end) - piece_start + body_range.start
            };
            // A literal that spans pieces is replaced in the first, and removed from the others.
            while let Some(edit) = edits.peek_mut().filter(|edit| edit.range.start < piece_end) {
                located.push(TextEdit {
                    range: to_body_offset(edit.range.start)..to_body_offset(edit.range.end),
                    replacement: std::mem::take(&mut edit.replacement),
                });
                if edits.next_if(|edit| edit.range.end <= piece_end).is_none() {
                    break;
                }
            }
            piece_start = piece_end;
        }
        located
    }
}

pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub struct ParsedValue {
    pub actions: ActionText,
    /// The number of bytes that precede the value in the text of `actions`.
    prefix_length: usize,
    /// The concatenated pieces, if they have escapes.
    escaped_source: Option<String>,
}

impl ParsedValue {
    /// Converts `edits` of the text of `actions` to sorted edits of the concatenated pieces.
    pub fn map_edits(&self, mut edits: Vec<TextEdit>) -> Vec<TextEdit> {
        edits.sort_by_key(|edit| edit.range.start);
        let mut source_offset = 0;
        let mut decoded_offset = 0;
        let mut map_offset = |offset: usize| {
            let offset = offset.saturating_sub(self.prefix_length);
            let Some(source) = &self.escaped_source else { return offset };
            while decoded_offset < offset {
                let rest = source.as_bytes().get(source_offset..).unwrap_or_default();
                let (source_length, decoded_length) = measure_escape(rest);
                source_offset += source_length;
                decoded_offset += decoded_length;
            }
            source_offset
        };
        for edit in &mut edits {
            edit.range = map_offset(edit.range.start)..map_offset(edit.range.end);
        }
        edits
    }
}

/// The length of the escape or the byte that `source` starts with, and its decoded length.
fn measure_escape(source: &[u8]) -> (usize, usize) {
    match source {
        [b'\\', b'u', rest @ ..] => {
            let digits = rest.get(..4).and_then(|digits| str::from_utf8(digits).ok());
            let code = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
            // A surrogate is not a `char`, and is half of a character of four bytes.
            ("\\uXXXX".len(), code.and_then(char::from_u32).map_or(2, char::len_utf8))
        }
        [b'\\', ..] => (2, 1),
        _ => (1, 1),
    }
}
