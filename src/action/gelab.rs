//! GELab-Zero's syntax: one line of tab-separated `key:value` pairs.

use super::literal::{Item, Value};

/// The tag that some prompts put before the plan and the summary.
const PAYLOAD_TAG: &str = "<PAYLOAD>";

/// Parses the pairs from the `action:VERB` at offset `start` on, as the fields of an object. Also
/// returns their end offset.
pub fn parse_pairs(text: &str, start: usize) -> Option<(Vec<Item<'_>>, usize)> {
    let verb = text[start..].strip_prefix("action:")?.trim_prefix(" ");
    let after_verb = verb.trim_start_matches(|next: char| next.is_ascii_uppercase() || next == '_');
    let is_last_pair =
        text[..start].ends_with('\t') && after_verb.chars().next().is_none_or(char::is_whitespace);
    if after_verb.len() == verb.len() || !(after_verb.starts_with('\t') || is_last_pair) {
        return None;
    }
    let line = text[start..].lines().next()?;
    let parse_pair = |pair| {
        let (key, value) = str::split_once(pair, ':')?;
        let value = value.split(PAYLOAD_TAG).next()?.trim();
        Some(Item {
            key: Some(key.trim().into()),
            value: Value::Text(value.into()),
            span: text.substr_range(value)?.into(),
        })
    };
    Some((line.split('\t').filter_map(parse_pair).collect(), start + line.len()))
}
