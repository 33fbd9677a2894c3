//! A lenient parser for JSON, Python literals and call arguments.

use std::{borrow::Cow, ops::Range};

use super::{MAX_DEPTH, ParseError};

/// Maximum length of an unquoted tagged value, in bytes.
const MAX_TAGGED_LENGTH: usize = 120;

/// An element of a group: an optional key, a value and the value's byte range.
#[derive(Debug)]
pub struct Item<'a> {
    pub key: Option<Cow<'a, str>>,
    pub value: Value<'a>,
    pub span: Range<usize>,
}

#[derive(Debug)]
pub enum Value<'a> {
    Number(f64),
    Text(Cow<'a, str>),
    /// An unquoted word, such as `None` or a variable.
    Word(&'a str),
    /// Any bracketed sequence: a list, a tuple, an object or an argument list.
    Group(Vec<Item<'a>>),
}

#[derive(Debug, PartialEq)]
pub enum LiteralError {
    /// The text is prose. The scanner backtracks.
    NotALiteral,
    /// The text ends inside the value.
    Truncated,
    Limit(ParseError),
}

pub struct LiteralParser<'a> {
    text: &'a str,
    /// Offset of the next byte to parse.
    pub offset: usize,
    /// Whether the text ended with only closing brackets missing.
    pub is_unclosed: bool,
}

impl<'a> LiteralParser<'a> {
    pub fn new(text: &'a str, offset: usize) -> Self {
        Self { text, offset, is_unclosed: false }
    }

    fn remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Skips whitespace and comments, and returns the next byte.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.offset = self.text.len() - self.remaining().trim_start().len();
            let remaining = self.remaining();
            if !remaining.starts_with("# ") && !remaining.starts_with("//") {
                return remaining.bytes().next();
            }
            self.offset += remaining.find('\n').unwrap_or(remaining.len());
        }
    }

    /// Parses the group whose opening bracket is at the current offset.
    pub fn parse_group(&mut self, depth: usize) -> Result<Vec<Item<'a>>, LiteralError> {
        if depth >= MAX_DEPTH {
            return Err(LiteralError::Limit(ParseError::TooDeep));
        }
        self.offset += 1;
        let mut items = Vec::new();
        loop {
            match self.peek() {
                Some(b',' | b';') => self.offset += 1,
                Some(_) if self.remaining().starts_with('，') => self.offset += '，'.len_utf8(),
                // Models mismatch brackets, so any closing bracket ends the group.
                Some(b')' | b']' | b'}') => {
                    self.offset += 1;
                    return Ok(items);
                }
                Some(b'<' | b'`') if self.is_at_end_marker() && !items.is_empty() => {
                    return Ok(items);
                }
                Some(_) => items.push(self.parse_item(depth)?),
                None if self.text.trim_end().ends_with([')', ']', '}']) && !items.is_empty() => {
                    self.is_unclosed = true;
                    return Ok(items);
                }
                None => return Err(LiteralError::Truncated),
            }
        }
    }

    fn is_at_end_marker(&self) -> bool {
        ["</", "<|", "```"].iter().any(|marker| self.remaining().starts_with(marker))
    }

    fn parse_item(&mut self, depth: usize) -> Result<Item<'a>, LiteralError> {
        let mut start = self.offset;
        let mut key = None;
        let mut value = self.parse_value(depth)?;
        let mut end = self.offset;
        if let Some(b':' | b'=') = self.peek() {
            key = Some(match value {
                Value::Text(text) => text,
                _ => self.text[start..end].into(),
            });
            self.offset += 1;
            self.peek();
            start = self.offset;
            value = self.parse_value(depth)?;
            end = self.offset;
        }
        Ok(Item { key, value, span: start..end })
    }

    fn parse_value(&mut self, depth: usize) -> Result<Value<'a>, LiteralError> {
        let first = self.remaining().chars().next().ok_or(LiteralError::Truncated)?;
        match first {
            '(' | '[' | '{' => self.parse_group(depth + 1).map(Value::Group),
            '"' | '\'' => self.parse_string(first, first).map(Value::Text),
            '“' => self.parse_string('“', '”').map(Value::Text),
            '<' => self.parse_tagged_text(),
            _ => {
                if let Some((value, length)) = parse_leading_number(self.remaining()) {
                    self.offset += length;
                    if self.remaining().starts_with("px") {
                        self.offset += "px".len();
                    }
                    return Ok(Value::Number(value));
                }
                let remaining = self.remaining();
                let is_end = |character: char| {
                    !(character.is_alphanumeric() || matches!(character, '_' | '.' | '-'))
                };
                let word = &remaining[..remaining.find(is_end).unwrap_or(remaining.len())];
                self.offset += word.len();
                match word {
                    "" => {
                        // The digits of a non-finite number count against the scanner's budget.
                        self.offset += measure_number(remaining);
                        Err(LiteralError::NotALiteral)
                    }
                    // A key without its opening quote.
                    _ if self.remaining().starts_with("\":") => {
                        self.offset += 1;
                        Ok(Value::Word(word))
                    }
                    _ => Ok(Value::Word(word)),
                }
            }
        }
    }

    /// Parses an unquoted `<point>x y</point>` or `<|box_start|>(x,y)<|box_end|>` as text.
    fn parse_tagged_text(&mut self) -> Result<Value<'a>, LiteralError> {
        let remaining = self.remaining();
        let mut tag_ends =
            remaining.bytes().take(MAX_TAGGED_LENGTH).enumerate().filter(|(_, byte)| *byte == b'>');
        let (last, _) = tag_ends.nth(1).ok_or(LiteralError::NotALiteral)?;
        self.offset += last + 1;
        Ok(Value::Text(remaining[..=last].into()))
    }

    fn parse_string(&mut self, open: char, close: char) -> Result<Cow<'a, str>, LiteralError> {
        let remaining = self.remaining();
        if let Some(delimiter) =
            ["\"\"\"", "'''"].into_iter().find(|quotes| remaining.starts_with(quotes))
        {
            let Some(length) = remaining[delimiter.len()..].find(delimiter) else {
                self.offset = self.text.len();
                return Err(LiteralError::Truncated);
            };
            self.offset += length + 2 * delimiter.len();
            return Ok(remaining[delimiter.len()..][..length].into());
        }
        let body = &remaining[open.len_utf8()..];
        let mut is_escaped = false;
        for (offset, character) in body.char_indices() {
            let after = &body[offset + character.len_utf8()..];
            // A quote followed by a letter is an apostrophe or an unescaped quote.
            if character == close && !is_escaped && !after.starts_with(char::is_alphabetic) {
                self.offset = self.text.len() - after.len();
                return Ok(unescape(&body[..offset]));
            }
            // A structural marker at the start of a line ends an unterminated string.
            if character == '\n'
                && ["</", "<tool_call>", "Action:"].iter().any(|marker| after.starts_with(marker))
            {
                self.offset = self.text.len() - after.len();
                return Err(LiteralError::NotALiteral);
            }
            is_escaped = character == '\\' && !is_escaped;
        }
        self.offset = self.text.len();
        Err(LiteralError::Truncated)
    }
}

fn unescape(body: &str) -> Cow<'_, str> {
    if !body.contains('\\') {
        return body.into();
    }
    let as_json = format!("\"{}\"", body.replace("\\'", "'"));
    serde_json::from_str::<String>(&as_json).map_or(body.into(), Cow::Owned)
}

/// Parses the finite number at the start of `text`. Also returns its length in bytes.
pub fn parse_leading_number(text: &str) -> Option<(f64, usize)> {
    let length = measure_number(text);
    let value: f64 = text[..length].parse().ok()?;
    value.is_finite().then_some((value, length))
}

/// The length in bytes of the sign, digits, fraction and exponent that `text` starts with.
fn measure_number(text: &str) -> usize {
    let bytes = text.as_bytes();
    let skip_digits = |start: usize| {
        start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count()
    };
    let skip_sign =
        |start: usize| start + usize::from(matches!(bytes.get(start), Some(b'-' | b'+')));
    let mut end = skip_digits(skip_sign(0));
    if bytes.get(end) == Some(&b'.') && skip_digits(end + 1) > end + 1 {
        end = skip_digits(end + 1);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E'))
        && skip_digits(skip_sign(end + 1)) > skip_sign(end + 1)
    {
        end = skip_digits(skip_sign(end + 1));
    }
    end
}

/// Parses all numbers in `text`, which may otherwise contain only brackets, separators and tags.
pub fn parse_numbers(text: &str) -> Option<Vec<f64>> {
    let mut prefix = NumericPrefix::new(text);
    prefix.read_to(text.len())?;
    Some(prefix.numbers)
}

/// Incremental [`parse_numbers`] for growing prefixes of one text. Each byte is read once.
pub struct NumericPrefix<'a> {
    text: &'a str,
    /// Byte offset of the next token, or `None` after an invalid token.
    offset: Option<usize>,
    numbers: Vec<f64>,
}

impl<'a> NumericPrefix<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: Some(0), numbers: Vec::new() }
    }

    /// The numbers of `text[..end]`, or `None` if it holds other tokens or `end` splits a token.
    ///
    /// `end` must not decrease between calls.
    pub fn read_to(&mut self, end: usize) -> Option<&[f64]> {
        while let Some(offset) = self.offset.filter(|offset| *offset < end) {
            self.offset = self.read_token(offset).map(|length| offset + length);
        }
        (self.offset == Some(end)).then_some(&self.numbers)
    }

    /// Reads the number, tag or separator at `offset`, and returns its length in bytes.
    fn read_token(&mut self, offset: usize) -> Option<usize> {
        let remaining = &self.text[offset..];
        if let Some((value, length)) = parse_leading_number(remaining) {
            self.numbers.push(value);
            return Some(length);
        }
        match remaining.chars().next()? {
            '<' => Some(remaining.find('>')? + 1),
            first if first.is_whitespace() || "()[],;，（）".contains(first) => {
                Some(first.len_utf8())
            }
            _ => None,
        }
    }
}

impl Value<'_> {
    /// The value as one number, quoted or not.
    pub fn to_number(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Text(text) => parse_leading_number(text.trim())
                .filter(|(_, end)| *end == text.trim().len())
                .map(|(value, _)| value),
            _ => None,
        }
    }

    /// The value as a flat list of numbers, however it is bracketed or quoted.
    pub fn to_numbers(&self) -> Option<Vec<f64>> {
        match self {
            Self::Number(value) => Some(vec![*value]),
            Self::Text(text) => parse_numbers(text),
            Self::Word(_) => None,
            Self::Group(items) => items.iter().try_fold(Vec::new(), |mut numbers, item| {
                if item.key.is_some() {
                    return None;
                }
                numbers.extend(item.value.to_numbers()?);
                Some(numbers)
            }),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Word(word) => Some(word),
            _ => None,
        }
    }
}

impl Item<'_> {
    pub fn has_key(&self, name: &str) -> bool {
        self.key.as_ref().is_some_and(|key| key.eq_ignore_ascii_case(name))
    }
}

/// Finds the non-null item with the earliest key in `names`.
pub fn find_item<'i, 'a>(items: &'i [Item<'a>], names: &[&str]) -> Option<&'i Item<'a>> {
    let is_null = |item: &Item| matches!(item.value, Value::Word("None" | "null"));
    names.iter().find_map(|name| items.iter().find(|item| item.has_key(name) && !is_null(item)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_number_stops_at_incomplete_exponent() {
        assert_eq!(parse_leading_number("-1.5e2,"), Some((-150.0, 6)));
        assert_eq!(parse_leading_number("12em"), Some((12.0, 2)));
    }

    #[test]
    fn leading_number_rejects_overflow() {
        assert_eq!(parse_leading_number("1e999"), None);
    }

    #[test]
    fn group_accepts_mismatched_bracket() {
        let items = LiteralParser::new("(1, 2px]", 0).parse_group(0).unwrap();
        assert_eq!(Value::Group(items).to_numbers(), Some(vec![1.0, 2.0]));
    }

    #[test]
    fn unterminated_string_is_truncated() {
        let error = LiteralParser::new("('abc", 0).parse_group(0).unwrap_err();
        assert_eq!(error, LiteralError::Truncated);
    }
}
