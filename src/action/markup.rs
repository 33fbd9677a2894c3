//! Syntaxes that are neither calls nor JSON: location tokens, point tags and adb commands.

use super::{
    Action, Gesture,
    arguments::pair_numbers,
    literal::{parse_leading_number, parse_numbers},
};
use crate::geometry::{Model, Point, Points};

/// Maximum length of a tag's content or of an adb command, in bytes.
const MAX_CONTENT_LENGTH: usize = 200;
const MAX_ATTRIBUTE_NAME_LENGTH: usize = 24;

/// An action that was parsed from the start of a text.
pub struct MarkupMatch {
    pub action: Action,
    /// The action format that uses this syntax.
    pub format_name: &'static str,
    /// Number of bytes consumed.
    pub length: usize,
}

/// Builds a tap from two numbers, or a box from four.
pub fn action_from_numbers(numbers: &[f64]) -> Option<Action> {
    let gesture = match numbers.len() {
        2 => Gesture::Tap,
        4 => Gesture::Box,
        _ => return None,
    };
    Some(Action::new(gesture, pair_numbers(numbers)?))
}

/// Parses the coordinate tag at the start of `text`.
pub fn parse_tag(text: &str) -> Option<MarkupMatch> {
    if text.starts_with("<loc") {
        parse_location_tokens(text)
    } else if text.starts_with("<point ") || text.starts_with("<points ") {
        parse_point_attributes(text)
    } else {
        let name =
            ["<point>", "<bbox>", "<box>"].into_iter().find(|name| text.starts_with(name))?;
        let body = &text[name.len()..];
        let length = body.bytes().take(MAX_CONTENT_LENGTH).position(|byte| byte == b'<')?;
        let action = action_from_numbers(&parse_numbers(&body[..length])?)?;
        Some(MarkupMatch { action, format_name: "os-atlas", length: name.len() + length })
    }
}

/// Florence's `<loc_X><loc_Y>…` and PaliGemma's `<locYYYY><locXXXX>…`.
fn parse_location_tokens(text: &str) -> Option<MarkupMatch> {
    let is_florence = text.starts_with("<loc_");
    let mut rest = text;
    let mut numbers = Vec::new();
    while let Some(token) = rest.strip_prefix(if is_florence { "<loc_" } else { "<loc" })
        && numbers.len() < 4
    {
        let (value, length) = parse_leading_number(token)?;
        numbers.push(value);
        rest = token[length..].strip_prefix('>')?;
    }
    // Two tokens at the end of the text may be a truncated box.
    if numbers.len() < 4 && rest.is_empty() {
        return None;
    }
    let mut action = action_from_numbers(&numbers)?;
    if !is_florence {
        for point in &mut action.points {
            *point = point.yx();
        }
    }
    let format_name = if is_florence { "florence-2" } else { "paligemma" };
    Some(MarkupMatch { action, format_name, length: text.len() - rest.len() })
}

/// Molmo's `<point x="" y="">` and `<points x1="" y1="" …>`, and Molmo 2's `<points coords="">`.
fn parse_point_attributes(text: &str) -> Option<MarkupMatch> {
    let mut rest = text.split_once(' ')?.1;
    let mut x_values = Vec::new();
    let mut y_values = Vec::new();
    let mut coords = None;
    while !rest.trim_start().starts_with(['>', '/']) {
        let name_length =
            rest.bytes().take(MAX_ATTRIBUTE_NAME_LENGTH).position(|byte| byte == b'=')?;
        let name = rest[..name_length].trim();
        let after = rest[name_length + 1..].trim_start();
        let quote = after.chars().next().filter(|first| matches!(first, '"' | '\''))?;
        let (value, after) = after[1..].split_once(quote)?;
        match name.trim_end_matches(|last: char| last.is_ascii_digit()) {
            "x" => x_values.push(parse_leading_number(value.trim())?.0),
            "y" => y_values.push(parse_leading_number(value.trim())?.0),
            "coords" => coords = Some(value),
            _ => {}
        }
        rest = after;
    }
    let points: Points<Model> = match coords {
        // Each list is an image index, followed by (id, x, y) triples.
        Some(coords) => (coords.split([';', '\t']).filter_map(parse_numbers))
            .flat_map(|list| {
                let triples = list.get(1..).unwrap_or_default().as_chunks::<3>().0;
                triples.iter().map(|[_, x, y]| Point::new(*x, *y)).collect::<Vec<_>>()
            })
            .collect(),
        None => x_values.into_iter().zip(y_values).map(Point::from).collect(),
    };
    let gesture = match points.len() {
        0 => return None,
        1 => Gesture::Tap,
        _ => Gesture::Points,
    };
    let format_name = if coords.is_some() { "molmo2" } else { "molmo" };
    let action = Action::new(gesture, points);
    Some(MarkupMatch { action, format_name, length: text.len() - rest.len() })
}

/// Parses a leading `input [SOURCE] [-d DISPLAY] COMMAND ARGUMENTS`.
pub fn parse_adb_input(text: &str) -> Option<MarkupMatch> {
    const SOURCES: &[&str] = &["touchscreen", "touchpad", "mouse", "stylus", "keyboard", "dpad"];
    let is_end = |character: char| "\n;&|`".contains(character);
    let end =
        text.char_indices().take(MAX_CONTENT_LENGTH).find(|(_, character)| is_end(*character));
    let line =
        &text[..end.map_or(text.floor_char_boundary(MAX_CONTENT_LENGTH), |(offset, _)| offset)];
    let mut words = line.split_whitespace().skip(1).skip_while(|word| SOURCES.contains(word));
    let mut verb = words.next()?;
    if verb == "-d" {
        verb = words.nth(1)?;
    }
    let numbers: Vec<_> = words.map_while(|word| Some(parse_leading_number(word)?.0)).collect();
    let mut action = match verb {
        "tap" => action_from_numbers(numbers.get(..2)?)?,
        "swipe" | "draganddrop" => match pair_numbers(numbers.get(..4)?)? {
            path if path[0] == path[1] => Action::new(Gesture::LongPress, path[..1].into()),
            path => Action::new(if verb == "swipe" { Gesture::Swipe } else { Gesture::Drag }, path),
        },
        "keyevent" => Action::default(),
        // The rest of the line is typed text, even if it contains shell separators.
        "text" => {
            let length = text.find('\n').unwrap_or(text.len());
            return Some(MarkupMatch { action: Action::default(), format_name: "adb", length });
        }
        _ => return None,
    };
    if let Some(duration) = numbers.get(4) {
        action.details_mut().arguments.push(("duration_ms".into(), duration.to_string()));
    }
    Some(MarkupMatch { action, format_name: "adb", length: line.len() })
}
