//! Takes the embedded images out of a JSON body, so that parsing it never scans them.

use memchr::memchr_iter;

use crate::{model::ContentHash, protocol::RawJson};

/// A shorter JSON string stays in the outline.
const MIN_ELIDED_LENGTH: usize = 4096;
/// A string is taken for base64 if this many leading bytes are ASCII without a space.
const INSPECTED_LENGTH: usize = 256;
/// The start of the JSON string that stands for an elided one. Its index follows.
const PLACEHOLDER_PREFIX: &str = r#""\u0000elided "#;

/// A JSON body with a placeholder for each long base64 string.
pub struct Outline<'a> {
    pub text: String,
    /// With their quotes.
    elided_strings: Vec<&'a [u8]>,
    /// For each placeholder, the offsets of its end in `text` and of its string's end in the body.
    end_offsets: Vec<[usize; 2]>,
}

impl<'a> Outline<'a> {
    pub fn new(body: &'a [u8]) -> Self {
        let is_delimiter = |index: &usize| {
            body[..*index].iter().rev().take_while(|byte| **byte == b'\\').count().is_multiple_of(2)
        };
        let mut quote_indices = memchr_iter(b'"', body).filter(is_delimiter);
        let mut text = Vec::new();
        let mut elided_strings = Vec::new();
        let mut end_offsets = Vec::new();
        let mut copied_length = 0;
        while let Some((start, end)) = quote_indices.next().zip(quote_indices.next()) {
            let string = &body[start..=end];
            if string.len() >= MIN_ELIDED_LENGTH
                && string[..INSPECTED_LENGTH].iter().all(is_base64_or_url_byte)
            {
                text.extend_from_slice(&body[copied_length..start]);
                text.extend(format!("{PLACEHOLDER_PREFIX}{}\"", elided_strings.len()).bytes());
                elided_strings.push(string);
                copied_length = end + 1;
                end_offsets.push([text.len(), copied_length]);
            }
        }
        text.extend_from_slice(&body[copied_length..]);
        Self { text: String::from_utf8_lossy_owned(text), elided_strings, end_offsets }
    }

    /// Converts an `offset` in the outline of a valid UTF-8 body to that in the body.
    pub fn find_body_offset(&self, offset: usize) -> usize {
        let count = self.end_offsets.partition_point(|[outline_end, _]| *outline_end <= offset);
        let [outline_end, body_end] = self.end_offsets[..count].last().copied().unwrap_or_default();
        body_end + (offset - outline_end)
    }

    /// The bytes that the body has for `value`, which is a part of the outline.
    pub fn resolve<'b>(&'b self, value: RawJson<'b>) -> &'b [u8] {
        let find_elided = || {
            let index: usize = value.0.strip_circumfix(PLACEHOLDER_PREFIX, '"')?.parse().ok()?;
            self.elided_strings.get(index).copied()
        };
        find_elided().unwrap_or(value.0.as_bytes())
    }

    /// The trimmed content of the JSON string `value`.
    pub fn read_text(&self, value: RawJson) -> String {
        RawJson(&String::from_utf8_lossy(self.resolve(value))).to_text().trim().into()
    }

    /// A hash of the length and the end of `image`, which is where a PNG has its checksums.
    pub fn fingerprint_image(&self, image: RawJson) -> ContentHash {
        let bytes = self.resolve(image);
        let tail = &bytes[bytes.len().saturating_sub(MIN_ELIDED_LENGTH)..];
        ContentHash::from_bytes(tail).combine(bytes.len().to_le_bytes())
    }
}

/// Includes the string's own quote and JSON's escapes, but no brace of serialized arguments.
fn is_base64_or_url_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || br#""\+/-_=:;,"#.contains(byte)
}
