//! Redaction of JSON values and of serialized JSON.

use std::{borrow::Cow, sync::LazyLock};

use regex::bytes::{Captures, Regex};
use serde_json::Value;

use super::{REDACTED, is_secret_name, patterns::compile_pattern, redact};

/// A longer string without spaces is taken for an embedded image.
const MAX_UNBROKEN_LENGTH: usize = 400;

static STRING_LITERAL: LazyLock<Regex> = LazyLock::new(|| compile_pattern(r#""(?:[^"\\]|\\.)*""#));

/// Applies `redact` to every string and object key of `value`.
pub fn redact_strings(value: &mut Value, redact: &impl Fn(&str) -> Cow<'_, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(redacted) = redact(text) {
                *text = redacted;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact_strings(item, redact)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| redact_strings(field, redact));
            if fields.keys().any(|name| redact(name) != name.as_str()) {
                let entries = std::mem::take(fields).into_iter();
                *fields = entries.map(|(name, field)| (redact(&name).into(), field)).collect();
            }
        }
        _ => {}
    }
}

/// Redacts the secret-named fields of `value` at any depth, and the secrets in its strings.
pub fn redact_json(value: &mut Value) {
    redact_secret_fields(value);
    redact_strings(value, &redact);
}

fn redact_secret_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_secret_name(name) && !field.is_null() {
                    *field = REDACTED.into();
                }
                redact_secret_fields(field);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(redact_secret_fields),
        _ => {}
    }
}

/// Prepares a raw record for display: shortens its embedded images, and applies [`redact_json`].
pub fn sanitize_record(value: &mut Value) {
    elide_embedded_data(value);
    redact_json(value);
}

fn elide_embedded_data(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(elide_embedded_data),
        Value::Array(items) => items.iter_mut().for_each(elide_embedded_data),
        Value::String(text) if text.len() > MAX_UNBROKEN_LENGTH && !text.contains(' ') => {
            *text = format!("[{} characters of data]", text.len());
        }
        Value::String(text) => {
            if let Ok(mut inner @ Value::Object(_)) = serde_json::from_str(text) {
                sanitize_record(&mut inner);
                *text = inner.to_string();
            }
        }
        _ => {}
    }
}

/// Redacts each string of serialized JSON or JSON Lines. Structure and numbers are unchanged.
pub fn redact_json_text(json: &[u8]) -> Cow<'_, [u8]> {
    // One pass over the whole text is much faster than decoding each string.
    if let Ok(text) = str::from_utf8(json)
        && !text.contains('\\')
        && matches!(redact(text), Cow::Borrowed(_))
    {
        return Cow::Borrowed(json);
    }
    STRING_LITERAL.replace_all(json, |literal: &Captures| {
        let text: String = serde_json::from_slice(&literal[0]).unwrap_or_default();
        match redact(&text) {
            Cow::Borrowed(_) => literal[0].to_vec(),
            Cow::Owned(redacted) => Value::from(redacted).to_string().into_bytes(),
        }
    })
}
