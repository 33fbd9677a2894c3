//! Coordinates in prose, other than in ASCII brackets.

use super::{
    Action,
    literal::{parse_leading_number, parse_numbers},
    markup::action_from_numbers,
};

/// Maximum length of a tuple in full-width parentheses, in bytes.
const MAX_TUPLE_LENGTH: usize = 100;
/// Number of bytes before a pair that are searched for a size label.
const SIZE_LABEL_LOOKBEHIND: usize = 32;

/// Parses a leading `x=611, y=645` or `Y: 645 X: 611`. Also returns its length in bytes.
pub fn parse_labeled_pair(text: &str) -> Option<(Action, usize)> {
    fn parse_value(text: &str) -> Option<(f64, &str)> {
        let text =
            text.trim_start_matches(' ').strip_prefix(['=', ':'])?.trim_start_matches([' ', '"']);
        parse_leading_number(text).map(|(value, length)| (value, &text[length..]))
    }
    let is_x_first = text.starts_with(['x', 'X']);
    let (first, rest) = parse_value(&text[1..])?;
    let rest = rest.trim_start_matches("px").trim_start_matches(['"', ',', '，', ';', ' ', '\n']);
    let other_axis = if is_x_first { ['y', 'Y'] } else { ['x', 'X'] };
    let (second, rest) = parse_value(rest.trim_start_matches("and ").strip_prefix(other_axis)?)?;
    let pair = if is_x_first { [first, second] } else { [second, first] };
    Some((action_from_numbers(&pair)?, text.len() - rest.len()))
}

/// Parses a leading `（611，645）`. Also returns its length in bytes.
pub fn parse_full_width_tuple(text: &str) -> Option<(Action, usize)> {
    if !text.starts_with('（') {
        return None;
    }
    let length = text[..text.floor_char_boundary(MAX_TUPLE_LENGTH)].find('）')? + '）'.len_utf8();
    Some((action_from_numbers(&parse_numbers(&text[..length])?)?, length))
}

/// Parses a leading `<click>611, 645</click>`, up to its closing tag. Also returns that length.
pub fn parse_tagged_pair(text: &str) -> Option<(Action, usize)> {
    let head = &text[..text.floor_char_boundary(MAX_TUPLE_LENGTH)];
    let (name, body) = head.strip_prefix('<')?.split_once('>')?;
    let content = body.split_once("</")?.0;
    let names = ["click", "tap", "coord", "coords", "coordinate", "coordinates", "position"];
    let numbers = names.contains(&name).then(|| parse_numbers(content))??;
    Some((action_from_numbers(&numbers)?, "<>".len() + name.len() + content.len()))
}

/// Whether `prefix` introduces a size and not a position, as in "the resolution is".
pub fn ends_with_size_label(prefix: &str) -> bool {
    let last_words = prefix
        [prefix.floor_char_boundary(prefix.len().saturating_sub(SIZE_LABEL_LOOKBEHIND))..]
        .to_lowercase();
    let mut subject = last_words.trim_end_matches([' ', ':', '：', '=', '*', '是', '为']);
    for verb in [" is", " are", " of"] {
        subject = subject.trim_end_matches(verb);
    }
    ["size", "resolution", "dimensions", "尺寸", "分辨率"]
        .iter()
        .any(|noun| subject.ends_with(noun))
}

/// Whether `text` has a hyphen between two digits, as the range `(0-1000)` does.
pub fn has_range(text: &str) -> bool {
    (text.as_bytes().array_windows()).any(|[before, sign, after]| {
        before.is_ascii_digit() && *sign == b'-' && after.is_ascii_digit()
    })
}
