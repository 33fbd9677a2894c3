//! Search and replacement through backslash escapes, percent-encoding and HTML character
//! references.

use std::{borrow::Cow, ops::Range};

/// Maximum number of nested encodings that are decoded.
const MAX_DEPTH: usize = 6;
/// Length of the longest numeric character reference, `&#x10FFFF;`.
const MAX_REFERENCE_LENGTH: usize = 10;

/// A byte range, and the text that replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub range: Range<usize>,
    pub text: &'static str,
}

/// A text with one level of escapes decoded.
pub(crate) struct Layer {
    pub bytes: Vec<u8>,
    /// The end of each escape, in ascending order.
    anchors: Vec<Anchor>,
}

/// One position, as an offset in a layer and in the text that it was decoded from.
struct Anchor {
    decoded_offset: usize,
    source_offset: usize,
}

/// One escape sequence.
struct Escape {
    character: char,
    source_length: usize,
}

impl Escape {
    /// Parses the escape at the start of `source`, if there is one.
    fn parse(source: &[u8]) -> Option<Self> {
        let parse_digits = |range: Range<usize>, radix: u32| {
            let append = |code: u32, digit: &u8| {
                code.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?)
            };
            char::from_u32(source.get(range)?.iter().try_fold(0, append)?)
        };
        let (character, source_length) = match source {
            [b'\\', b'u', ..] => (parse_digits(2..6, 16)?, 6),
            [b'\\', b'x', ..] => (parse_digits(2..4, 16)?, 4),
            [b'\\', b'n', ..] => ('\n', 2),
            [b'\\', b'r', ..] => ('\r', 2),
            [b'\\', b't', ..] => ('\t', 2),
            [b'\\', b'b', ..] => ('\u{8}', 2),
            [b'\\', b'f', ..] => ('\u{c}', 2),
            [b'\\', byte @ (b'\\' | b'/' | b'"' | b'\''), ..] => (char::from(*byte), 2),
            [b'%', ..] => (parse_digits(1..3, 16).filter(char::is_ascii)?, 3),
            [b'&', b'#', base, ..] => {
                let end =
                    source.iter().take(MAX_REFERENCE_LENGTH).position(|byte| *byte == b';')?;
                let character = match base {
                    b'x' | b'X' => parse_digits(3..end, 16)?,
                    _ => parse_digits(2..end, 10)?,
                };
                (character, end + 1)
            }
            _ => return None,
        };
        Some(Self { character, source_length })
    }
}

impl Layer {
    /// Decodes one level of escapes. Returns `None` if `source` has none.
    fn decode(source: &[u8]) -> Option<Self> {
        let mut layer = Self { bytes: Vec::new(), anchors: Vec::new() };
        let mut source_offset = 0;
        for start in memchr::memchr3_iter(b'\\', b'%', b'&', source) {
            if start >= source_offset
                && let Some(escape) = Escape::parse(&source[start..])
            {
                layer.bytes.extend_from_slice(&source[source_offset..start]);
                layer.bytes.extend(escape.character.encode_utf8(&mut [0; 4]).bytes());
                source_offset = start + escape.source_length;
                layer.anchors.push(Anchor { decoded_offset: layer.bytes.len(), source_offset });
            }
        }
        if layer.anchors.is_empty() {
            return None;
        }
        layer.bytes.extend_from_slice(&source[source_offset..]);
        Some(layer)
    }

    /// Converts an offset in this layer to one in the text that it was decoded from.
    fn to_source_offset(&self, offset: usize) -> usize {
        let count = self.anchors.partition_point(|anchor| anchor.decoded_offset <= offset);
        let anchor = self.anchors[..count].last();
        anchor.map_or(offset, |anchor| anchor.source_offset + offset - anchor.decoded_offset)
    }
}

/// Decodes `source` repeatedly, outermost encoding first. Text without escapes has no layers.
pub(crate) fn decode_layers(source: &[u8]) -> Vec<Layer> {
    let mut layers: Vec<Layer> = Vec::new();
    while layers.len() < MAX_DEPTH
        && let Some(layer) = Layer::decode(layers.last().map_or(source, |layer| &layer.bytes))
    {
        layers.push(layer);
    }
    layers
}

/// Calls `find` on `text` and on each decoded form of it, and applies the results to `text`.
///
/// Overlapping ranges are merged, and take the replacement text of the one that ends last.
pub fn replace_decoded(text: &str, find: impl Fn(&[u8]) -> Vec<Replacement>) -> Cow<'_, str> {
    let mut replacements = Vec::new();
    for layer in decode_layers(text.as_bytes()).iter().rev() {
        replacements.extend(find(&layer.bytes));
        for Replacement { range, .. } in &mut replacements {
            *range = layer.to_source_offset(range.start)..layer.to_source_offset(range.end);
        }
    }
    replacements.extend(find(text.as_bytes()));
    if replacements.is_empty() {
        return Cow::Borrowed(text);
    }

    replacements.sort_by_key(|replacement| replacement.range.start);
    replacements.dedup_by(|next, merged| {
        let is_overlapping = next.range.start < merged.range.end;
        if is_overlapping && next.range.end > merged.range.end {
            merged.range.end = next.range.end;
            merged.text = next.text;
        }
        is_overlapping
    });

    let mut output = String::with_capacity(text.len());
    let mut offset = 0;
    for replacement in replacements {
        let start = text.floor_char_boundary(replacement.range.start).max(offset);
        output.extend([&text[offset..start], replacement.text]);
        offset = text.ceil_char_boundary(replacement.range.end);
    }
    Cow::Owned(output + &text[offset..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_encodings_decode_outermost_first() {
        let layers = decode_layers(b"a%255Cn");
        let actual: Vec<_> =
            layers.iter().map(|layer| str::from_utf8(&layer.bytes).unwrap()).collect();
        assert_eq!(actual, ["a%5Cn", r"a\n", "a\n"]);
    }
}
