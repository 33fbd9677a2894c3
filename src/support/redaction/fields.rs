//! Values of secret-named fields in text: JSON, Python literals, headers and assignments.
//!
//! The text may be truncated or embedded in prose, so it is scanned and not parsed.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::patterns::{compile_pattern, is_word};

/// Numbers with fewer digits could be coordinates.
const MIN_SECRET_DIGIT_COUNT: usize = 6;
/// After a colon, a shorter unquoted value is taken for prose.
const MIN_HEADER_VALUE_LENGTH: usize = 8;

/// A field's name and its separator, up to the start of the value.
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| compile_pattern(r#"((?i:api key)|[\w-]+)(?:(["']\s*:\s*)|(:[ \t]*)|=| = )"#));

/// Whether a field of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '_', ' '], "").replace("secretar", "");
    let parts = [
        "apikey",
        "accesskey",
        "privatekey",
        "subscriptionkey",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "cookie",
    ];
    let suffixes = ["token", "accesstokens", "authtokens", "authorization", "auth"];
    parts.iter().any(|part| name.contains(part))
        || suffixes.iter().any(|suffix| name.ends_with(suffix))
}

pub(crate) fn find_secret_values(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut offset = 0;
    while let Some(field) = FIELD.captures_at(text, offset) {
        let start = field.get_match().end();
        let name = String::from_utf8_lossy(&field[1]).to_ascii_lowercase();
        offset = start;
        if !is_secret_name(&name) {
            continue;
        }
        let is_quoted_name = field.get(2).is_some();
        let has_colon = is_quoted_name || field.get(3).is_some();
        match text.get(start) {
            Some(b'"' | b'\'') => offset = scan_strings(text, start, &mut ranges),
            Some(b'[' | b'{') if is_quoted_name => offset = scan_strings(text, start, &mut ranges),
            _ => {
                let value = take_until(&text[start..], b" \t\r\n&\"'<>\\,;()[]{}");
                let is_cookie_header = has_colon && name.ends_with("cookie");
                offset += value.len();
                if is_cookie_header && value.contains(&b'=') {
                    offset += take_until(&text[offset..], b"\r\n\"'\\").len();
                    ranges.push(start..offset);
                } else if is_secret_value(value) && !(has_colon && is_prose(value)) {
                    ranges.push(start..offset);
                }
            }
        }
    }
    ranges
}

/// Returns the start of `text`, up to the first of `delimiters`.
fn take_until<'a>(text: &'a [u8], delimiters: &[u8]) -> &'a [u8] {
    text.split(|byte| delimiters.contains(byte)).next().unwrap_or_default()
}

/// Adds the strings of the literal at `start` to `ranges`, except keys. Returns the literal's end.
fn scan_strings(text: &[u8], start: usize, ranges: &mut Vec<Range<usize>>) -> usize {
    let mut depth = 0_usize;
    let mut offset = start;
    while let Some(byte) = text.get(offset) {
        offset += 1;
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' | b'\'' => {
                let content = offset..find_string_end(text, offset, *byte);
                offset = text.len().min(content.end + 1);
                let is_key = depth > 0 && text[offset..].trim_ascii_start().starts_with(b":");
                if !is_key && !is_constant(&text[content.clone()]) {
                    ranges.push(content);
                }
            }
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    offset
}

/// Returns the offset of the closing `quote`, or of the line's end if the string is truncated.
fn find_string_end(text: &[u8], mut offset: usize, quote: u8) -> usize {
    while let Some(byte) = text.get(offset).filter(|byte| ![quote, b'\n'].contains(byte)) {
        offset += if *byte == b'\\' { 2 } else { 1 };
    }
    offset.min(text.len())
}

fn is_constant(value: &[u8]) -> bool {
    let constants = ["", "true", "false", "null", "none"];
    constants.iter().any(|constant| value.eq_ignore_ascii_case(constant.as_bytes()))
}

/// Whether an unquoted value is neither a constant, a variable reference nor a coordinate.
fn is_secret_value(value: &[u8]) -> bool {
    let is_number = value.iter().all(|byte| byte.is_ascii_digit() || b".-".contains(byte));
    if is_number {
        take_until(value, b".").len() >= MIN_SECRET_DIGIT_COUNT
    } else {
        !is_constant(value) && !value.starts_with(b"$") && !value.starts_with(b"=")
    }
}

/// Whether an unquoted value after a colon reads as text, as in "Password: required".
fn is_prose(value: &[u8]) -> bool {
    let value = take_until(value, b":");
    let length = value.iter().rposition(|byte| !b".!?".contains(byte)).map_or(0, |last| last + 1);
    let is_number = value.iter().all(u8::is_ascii_digit);
    !value.is_ascii() || is_word(&value[..length]) || length < MIN_HEADER_VALUE_LENGTH && !is_number
}
