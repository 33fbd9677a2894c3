//! Keys whose value is known, whatever their shape.

use std::{
    collections::BTreeSet,
    env,
    ops::Range,
    sync::{LazyLock, PoisonError, RwLock},
};

use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::escapes::decode_layers;

/// Shorter keys are placeholders such as "x", which local servers accept and every response
/// contains.
const MIN_KEY_LENGTH: usize = 6;
/// Length of the shortest part of a key that is redacted from its own endpoint's responses.
const RESPONSE_FRAGMENT_LENGTH: usize = 8;
/// The same two limits for all other output, where a placeholder such as "ollama" is ordinary text.
const MIN_REGISTERED_KEY_LENGTH: usize = 12;
const REGISTERED_FRAGMENT_LENGTH: usize = 16;
/// Environment variables with these suffixes are registered on first use.
const KEY_VARIABLE_SUFFIXES: [&str; 2] = ["_API_KEY", "_AUTH_TOKEN"];

static REGISTERED_KEYS: LazyLock<RwLock<Vec<KeyMatcher>>> = LazyLock::new(|| {
    let matchers = env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?;
        let is_key = KEY_VARIABLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        if is_key { KeyMatcher::for_all_output(value.to_str()?) } else { None }
    });
    RwLock::new(matchers.collect())
});

/// Finds one key, and the parts of it that truncation leaves.
pub struct KeyMatcher {
    key: Finder<'static>,
    /// An alternation of the key's substrings, if it has any that are not plain numbers.
    fragments: Option<Regex>,
}

impl KeyMatcher {
    /// A matcher for the responses of the endpoint that receives `key`, unless it is a placeholder.
    pub fn for_responses(key: &str) -> Option<Self> {
        let key = key.trim();
        (key.len() >= MIN_KEY_LENGTH).then(|| Self::new(key, RESPONSE_FRAGMENT_LENGTH))
    }

    fn for_all_output(key: &str) -> Option<Self> {
        let key = key.trim();
        (key.len() >= MIN_REGISTERED_KEY_LENGTH).then(|| Self::new(key, REGISTERED_FRAGMENT_LENGTH))
    }

    fn new(key: &str, fragment_length: usize) -> Self {
        // A part of the key that resembles an escape is decoded along with the text around it.
        let layers = decode_layers(key.as_bytes());
        let forms = layers.iter().map(|layer| layer.bytes.as_slice()).chain([key.as_bytes()]);
        let alternatives: BTreeSet<String> = forms
            .filter(|form| form.len() >= MIN_KEY_LENGTH)
            .flat_map(|form| form.windows(fragment_length.min(form.len())))
            // Digits alone could be a coordinate.
            .filter(|fragment| !fragment.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.'))
            .map(|fragment| fragment.iter().map(|byte| format!(r"\x{byte:02x}")).collect())
            .collect();
        let pattern = Vec::from_iter(alternatives).join("|");
        let fragments =
            if pattern.is_empty() { None } else { Regex::new(&format!("(?-u){pattern}")).ok() };
        Self { key: Finder::new(key).into_owned(), fragments }
    }

    /// Returns the ranges of the key and of its fragments in `text`. They may overlap.
    pub(crate) fn find_fragments(&self, text: &[u8]) -> Vec<Range<usize>> {
        let key_length = self.key.needle().len();
        let mut ranges: Vec<_> =
            self.key.find_iter(text).map(|start| start..start + key_length).collect();
        let mut offset = 0;
        while let Some(fragment) =
            self.fragments.as_ref().and_then(|fragments| fragments.find_at(text, offset))
        {
            ranges.push(fragment.range());
            offset = fragment.start() + 1;
        }
        ranges
    }
}

/// Redacts `key` from all further output of this process.
pub fn register_key(key: &str) {
    let Some(matcher) = KeyMatcher::for_all_output(key) else { return };
    let mut matchers = REGISTERED_KEYS.write().unwrap_or_else(PoisonError::into_inner);
    if matchers.iter().all(|other| other.key.needle() != matcher.key.needle()) {
        matchers.push(matcher);
    }
}

pub(crate) fn find_registered_keys(text: &[u8]) -> Vec<Range<usize>> {
    if text.len() < MIN_REGISTERED_KEY_LENGTH {
        return Vec::new();
    }
    let matchers = REGISTERED_KEYS.read().unwrap_or_else(PoisonError::into_inner);
    matchers.iter().flat_map(|matcher| matcher.find_fragments(text)).collect()
}
