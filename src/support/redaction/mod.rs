//! Redaction of credentials. Every output passes through this module.
//!
//! Secrets are searched for in the text and in each decoded form of it, and replaced in the
//! original, so the surrounding text keeps its exact bytes. Time is linear in the text's length.

mod escapes;
mod fields;
mod json;
mod keys;
mod patterns;

use std::borrow::Cow;

pub use escapes::{Replacement, replace_decoded};
pub use fields::is_secret_name;
pub use json::{redact_json, redact_json_text, redact_strings, sanitize_record};
pub use keys::{KeyMatcher, register_key};

/// The text that replaces a secret.
pub const REDACTED: &str = "[hidden]";

/// Replaces each registered key and each recognizable credential in `text` with [`REDACTED`].
pub fn redact(text: &str) -> Cow<'_, str> {
    redact_with_key(text, None)
}

/// Like [`redact`], and also replaces the fragments of a key that `key_matcher` finds.
pub fn redact_with_key<'a>(text: &'a str, key_matcher: Option<&KeyMatcher>) -> Cow<'a, str> {
    replace_decoded(text, |decoded| {
        let mut ranges = keys::find_registered_keys(decoded);
        if let Some(key_matcher) = key_matcher {
            ranges.extend(key_matcher.find_fragments(decoded));
        }
        if patterns::has_marker(decoded) {
            ranges.extend(patterns::find_credentials(decoded));
            ranges.extend(fields::find_secret_values(decoded));
        }
        ranges.into_iter().map(|range| Replacement { range, text: REDACTED }).collect()
    })
}
