//! Tool calls written as tags, which some chat templates use in place of JSON.
//!
//! `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or the same with `invoke` and
//! `name="…"` attributes. GLM writes `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>`.

use std::ops::Range;

use super::literal::{Item, LiteralError, Value};

const VALUE_END: &str = "</parameter>";
pub const GLM_KEY_START: &str = "<arg_key>";
/// Maximum length of a function or parameter name, in bytes.
const MAX_NAME_LENGTH: usize = 80;

/// Parses the call at offset `start` as the fields of an object. Also returns its end offset.
pub fn parse_call(text: &str, start: usize) -> Result<(Vec<Item<'_>>, usize), LiteralError> {
    let call =
        ["<function", "<invoke"].into_iter().find_map(|tag| parse_opening_tag(&text[start..], tag));
    let (name, mut rest) = call.ok_or(LiteralError::NotALiteral)?;
    let offset_of = |rest: &str| text.len() - rest.len();
    let mut items = vec![Item {
        key: Some("name".into()),
        value: Value::Word(name),
        span: start..offset_of(rest),
    }];
    while let Some((key, body)) = parse_opening_tag(rest.trim_start(), "<parameter") {
        let (value, after) = body.split_once(VALUE_END).ok_or(LiteralError::Truncated)?;
        // Midscene's prompt asks for `<prompt>label</prompt><point>x y</point>` under `locate`.
        let content = value.split_once("</prompt>").map_or(value, |(_, location)| location);
        let key = if key == "locate" && content.contains('<') { "point" } else { key };
        items.push(Item {
            key: Some(key.into()),
            value: Value::Text(content.trim().into()),
            span: offset_of(body)..offset_of(body) + value.len(),
        });
        rest = after;
    }
    if rest.contains('>') { Ok((items, offset_of(rest))) } else { Err(LiteralError::Truncated) }
}

/// Like [`parse_call`], for GLM's call of the function at `name_span`. `None` means truncated.
pub fn parse_glm_call(text: &str, name_span: Range<usize>) -> Option<(Vec<Item<'_>>, usize)> {
    let mut rest = &text[name_span.end..];
    let name = Value::Word(&text[name_span.clone()]);
    let mut items = vec![Item { key: Some("name".into()), value: name, span: name_span }];
    while let Some(body) = rest.trim_start().strip_prefix(GLM_KEY_START) {
        let (key, body) = body.split_once("</arg_key>")?;
        let (value, after) = body.split_once("<arg_value>")?.1.split_once("</arg_value>")?;
        items.push(Item {
            key: Some(key.trim().into()),
            value: Value::Text(value.trim().into()),
            span: text.substr_range(value)?.into(),
        });
        rest = after;
    }
    Some((items, text.len() - rest.len()))
}

/// Parses `tag` at the start of `text`. Returns its name attribute and the text after the tag.
fn parse_opening_tag<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let attribute = text.strip_prefix(tag)?;
    let attribute = attribute.trim_prefix(" name").strip_prefix('=')?;
    let length = attribute.bytes().take(MAX_NAME_LENGTH).position(|byte| byte == b'>')?;
    // Other attributes may follow the name's closing quote.
    let name =
        attribute[..length].trim_start_matches(['"', '\'', ' ']).split(['"', '\'']).next()?;
    Some((name.trim_end(), &attribute[length + 1..]))
}
