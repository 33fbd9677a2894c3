//! Credentials that are recognized by their shape.

use std::{ops::Range, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use regex::bytes::{Regex, RegexBuilder};

/// Length of the longest run of letters that is taken for a word, as in "Bearer authentication".
const MAX_WORD_LENGTH: usize = 14;
/// Length of the shortest key, without its vendor prefix.
const MIN_KEY_LENGTH: usize = 12;
/// Length of the longest segment of an identifier that need not be a word, such as a version.
const MAX_SHORT_SEGMENT_LENGTH: usize = 4;

/// Text without a match holds nothing that [`PATTERNS`] or a secret field name could match.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(
        r"sk[-_]|AIza|A[KS]IA|hf_|xai-|gh[opsur]_|github_pat_|xox[abp]-|ya29\.|eyJ|://|(?i:bearer|basic|key|secret|pass[wp]|credential|cookie|token|auth|sig(?:nature)?=)",
    )
});

/// One shape of credential.
struct Pattern {
    /// Its first group captures the secret.
    regex: Regex,
    /// Rejects a capture that is ordinary text.
    is_secret: fn(&[u8]) -> bool,
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let pattern = |source: &str, is_secret| Pattern { regex: compile_pattern(source), is_secret };
    // A key can contain periods, but a final one ends the sentence.
    let tail = r"[\w+/=.~-]{11,}[\w+/=~-]";
    let vendors = r"AIza|A[KS]IA|hf_|xai-|gsk_|sk_|gh[opsur]_|github_pat_|xox[abp]-|ya29\.";
    vec![
        // Vendor keys.
        pattern(&format!(r"(?:\b|_)(sk-{tail})"), |key| !is_slovak_locale(key)),
        pattern(&format!(r"(?:\b|_)((?:{vendors}){tail})"), |key| !is_identifier(key)),
        // JSON Web Tokens, with all of their segments.
        pattern(r"(?:\b|_)(eyJ[\w=-]{6,}(?:\.+[\w+/=-]+)+)", |_| true),
        // HTTP authentication schemes.
        pattern(
            r#"(?i)authorization["']?[ \t]*[:=][ \t]*["']?(?:bearer|basic|token)[ \t]+([\w+/=.~-]+)"#,
            |_| true,
        ),
        pattern(r"(?i)\bbearer[ \t]+([\w+/=.~-]{7,}[\w+/=~-])", |token| !is_term(token)),
        pattern(r"(?i)\bbasic[ \t]+([a-z0-9+/]{4,}=*)", is_basic_credential),
        // URL passwords, and the query parameters that `is_secret_name` does not cover.
        pattern(r#"://[^\s/:?\#"<>\[]*:([^\s/"<>]+)@"#, |password| !starts_with_port(password)),
        pattern(
            r#"(?i)[?&](?:amp;)?(?:[\w-]*[_-])?(?:key|sig|signature)=([^\s&\#"'<>\\)]+)"#,
            |_| true,
        ),
        // PEM private keys.
        pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY-----([A-Za-z0-9+/=\s]+)", |_| true),
    ]
});

/// Compiles a constant pattern that matches bytes, with ASCII character classes.
pub(crate) fn compile_pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("constant patterns are valid")
}

/// The fast path: whether `text` needs to be searched at all.
pub(crate) fn has_marker(text: &[u8]) -> bool {
    MARKER.is_match(text)
}

pub(crate) fn find_credentials(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for pattern in PATTERNS.iter().filter(|pattern| pattern.regex.is_match(text)) {
        let captures = pattern.regex.captures_iter(text).filter_map(|captures| captures.get(1));
        let secrets = captures.filter(|capture| (pattern.is_secret)(capture.as_bytes()));
        ranges.extend(secrets.map(|secret| secret.range()));
    }
    ranges
}

/// Whether `text` is one word: lower case, capitalized or upper case.
pub(crate) fn is_word(text: &[u8]) -> bool {
    let [first, rest @ ..] = text else { return false };
    let is_one_case =
        rest.iter().all(u8::is_ascii_lowercase) || text.iter().all(u8::is_ascii_uppercase);
    text.len() <= MAX_WORD_LENGTH && first.is_ascii_alphabetic() && is_one_case
}

/// Whether `text` is one word or a short hyphenated term, as in "bearer token-based".
fn is_term(text: &[u8]) -> bool {
    is_word(text) || text.len() < MIN_KEY_LENGTH && text.split(|byte| *byte == b'-').all(is_word)
}

/// Whether `text` is made of words and short numbers, like `hf_hub_download` or `xai-grok-2`.
fn is_identifier(text: &[u8]) -> bool {
    text.split(|byte| b"_-./".contains(byte)).all(|segment| {
        segment.len() <= MAX_SHORT_SEGMENT_LENGTH
            || segment.len() < MIN_KEY_LENGTH && is_word(segment)
    })
}

/// Whether `text` is a path that starts with the locale `sk-SK`.
fn is_slovak_locale(text: &[u8]) -> bool {
    text.get(..6).is_some_and(|start| start.eq_ignore_ascii_case(b"sk-sk/"))
}

/// Whether `text` is the base64 of `user:password`.
fn is_basic_credential(text: &[u8]) -> bool {
    let decoded = BASE64.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.is_some_and(|pair| pair.contains(':') && !pair.contains(char::is_control))
}

/// Whether `text` is a port and what follows it, as in `http://host:8080?mail=a@b`.
fn starts_with_port(text: &[u8]) -> bool {
    let digit_count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    digit_count > 0 && text.get(digit_count).is_some_and(|next| b"?#,".contains(next))
}
