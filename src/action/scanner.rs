//! A single-pass scanner that separates a response's answer from its reasoning.
//!
//! Calls, objects and tags take precedence over coordinates in prose. Markers such as `Action:` are
//! recognized only outside them, so typed text cannot be mistaken for one.

use std::ops::Range;

use super::{
    Action, ActionFormat, Gesture, MAX_RESPONSE_BYTES, ParseError,
    arguments::pair_numbers,
    gelab,
    interpreter::Interpreter,
    literal::{Item, LiteralError, LiteralParser, NumericPrefix, Value, parse_numbers},
    markup::{self, MarkupMatch, action_from_numbers},
    prose,
    verbs::Verb,
    xml_call,
};

const LABEL_END: &str = "<|object_ref_end|>";
/// Maximum length of a structural tag such as `<answer>`, in bytes.
const MAX_TAG_LENGTH: usize = 32;
/// The bytes that lookahead may read, per byte of input. This keeps parsing linear.
const BACKTRACK_BUDGET_PER_BYTE: usize = 16;
const BASE_BACKTRACK_BUDGET: usize = 100_000;

/// Returns every action of the response's answer, in order.
pub fn scan_actions(
    text: &str,
    format: Option<&'static ActionFormat>,
) -> Result<Vec<Action>, ParseError> {
    scan(text, Interpreter::new(format))
}

/// Like [`scan_actions`], and also interprets the calls that use no pointer.
pub fn scan_operations(text: &str) -> Result<Vec<Action>, ParseError> {
    scan(text, Interpreter::for_operations())
}

fn scan(text: &str, interpreter: Interpreter) -> Result<Vec<Action>, ParseError> {
    if text.len() > MAX_RESPONSE_BYTES {
        return Err(ParseError::TooLong);
    }
    let mut scanner = Scanner {
        text,
        offset: 0,
        backtrack_budget: text.len() * BACKTRACK_BUDGET_PER_BYTE + BASE_BACKTRACK_BUDGET,
        last_think_tag_offset: text.rfind("think>"),
        numeric_prefix: NumericPrefix::new(text),
        interpreter,
        prose_action: None,
        line_gesture: None,
        tagged_verb: None,
        is_in_reasoning: false,
        is_after_answer: false,
        is_truncated: false,
    };
    while scanner.offset < text.len() {
        scanner.advance()?;
    }
    Ok(scanner.finish())
}

struct Scanner<'a> {
    text: &'a str,
    offset: usize,
    /// Remaining bytes that lookahead may read.
    backtrack_budget: usize,
    /// Byte offset of the last `think>` in `text`.
    last_think_tag_offset: Option<usize>,
    numeric_prefix: NumericPrefix<'a>,
    interpreter: Interpreter,
    /// The last point or box that was found in prose.
    prose_action: Option<Action>,
    /// The gesture of an uppercase verb on this line, as in `LONG_PRESS <point>…`.
    line_gesture: Option<Gesture>,
    /// The content of Midscene's `<action-type>`, which names the verb of the next object.
    tagged_verb: Option<&'a str>,
    is_in_reasoning: bool,
    /// Whether the answer's closing tag has been scanned.
    is_after_answer: bool,
    is_truncated: bool,
}

impl<'a> Scanner<'a> {
    fn remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn advance(&mut self) -> Result<(), ParseError> {
        let remaining = self.remaining();
        match remaining.as_bytes()[0] {
            b'<' => self.scan_tag()?,
            b'(' | b'[' | b'{' => self.scan_brackets()?,
            b'#' => self.skip_comment(),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.scan_word()?,
            _ if let Some((action, length)) = prose::parse_full_width_tuple(remaining) => {
                self.record_prose_action(action, self.offset..self.offset + length)
            }
            byte => {
                if byte == b'\n' {
                    self.line_gesture = None;
                }
                self.offset += remaining.ceil_char_boundary(1);
            }
        }
        Ok(())
    }

    /// Discards everything scanned so far, which was reasoning.
    fn discard_actions(&mut self) {
        self.interpreter.reset();
        self.prose_action = None;
        self.tagged_verb = None;
        self.is_after_answer = false;
        self.is_truncated = false;
    }

    fn charge_budget(&mut self, byte_count: usize) -> Result<(), ParseError> {
        self.backtrack_budget =
            self.backtrack_budget.checked_sub(byte_count).ok_or(ParseError::TooComplex)?;
        Ok(())
    }

    fn skip_comment(&mut self) {
        let remaining = self.remaining();
        let follows_whitespace =
            self.text[..self.offset].chars().next_back().is_none_or(char::is_whitespace);
        let title = remaining.trim_start_matches('#');
        let is_heading =
            remaining.len() - title.len() > 1 || title.trim_start().starts_with("Action:");
        let is_number = title.starts_with(|next: char| next.is_ascii_digit());
        self.offset += if follows_whitespace && !is_heading && !is_number {
            remaining.find(['\n', '\r']).unwrap_or(remaining.len())
        } else {
            remaining.len() - title.len()
        };
    }

    fn scan_tag(&mut self) -> Result<(), ParseError> {
        let remaining = self.remaining();
        if let Some(markup_match) = markup::parse_tag(remaining) {
            self.record_markup(markup_match);
            return Ok(());
        }
        if let Some((action, length)) = prose::parse_tagged_pair(remaining) {
            self.record_prose_action(action, self.offset..self.offset + length);
            return Ok(());
        }
        match xml_call::parse_call(self.text, self.offset) {
            Ok((items, end)) => {
                self.record_fields(&items, end);
                return Ok(());
            }
            Err(LiteralError::Truncated) => {
                self.skip_truncated_call();
                return Ok(());
            }
            Err(_) => {}
        }
        if remaining.starts_with("<point") {
            // An attribute that never closes was read to the end.
            self.charge_budget(remaining.len())?;
            self.is_truncated = !remaining.contains("</");
        }
        let length = remaining.bytes().take(MAX_TAG_LENGTH).position(|byte| byte == b'>');
        let name = length.map_or_default(|length| remaining[1..length].to_ascii_lowercase());
        let is_reasoning_tag = |name: &str| {
            name.ends_with("think") || matches!(name, "thinking" | "thought" | "reasoning")
        };
        match name.as_str() {
            _ if name.strip_prefix('/').is_some_and(is_reasoning_tag) => {
                self.discard_actions();
                self.is_in_reasoning = false;
            }
            _ if is_reasoning_tag(&name) => self.is_in_reasoning = true,
            "answer" | "action" | "tool_call" | "seed:tool_call" | "|begin_of_box|" => {
                // Several tool calls in a row are one answer.
                if !(self.is_after_answer && name.ends_with("tool_call")) {
                    self.discard_actions();
                }
                self.is_in_reasoning &=
                    self.last_think_tag_offset.is_some_and(|offset| offset >= self.offset);
                self.is_after_answer = false;
                match name.as_str() {
                    "tool_call" => self.interpreter.suggest_format("qwen3-vl"),
                    "seed:tool_call" => self.interpreter.suggest_format("doubao"),
                    "|begin_of_box|" => self.interpreter.detected_format = Some("glm-v"),
                    _ => {}
                }
            }
            "/answer" | "/action" | "/tool_call" | "/seed:tool_call" | "|end_of_box|" => {
                self.is_after_answer = true
            }
            "action-type" => {
                let content = &remaining["<action-type>".len()..];
                let length = content.bytes().take(MAX_TAG_LENGTH).position(|byte| byte == b'<');
                let verb = length.map(|length| content[..length].trim());
                self.tagged_verb = verb.filter(|verb| Verb::from_name(verb).is_some());
            }
            "｜｜point｜｜" | "｜｜box｜｜" => self.interpreter.suggest_format("deepseek"),
            "|box_start|" | "|box_end|" => self.interpreter.suggest_format("qwen2-vl"),
            "|object_ref_start|" => {
                if let Some(label_length) = remaining.find(LABEL_END) {
                    self.offset += label_length + LABEL_END.len();
                    return Ok(());
                }
                self.charge_budget(remaining.len())?;
            }
            _ => {
                self.offset += 1;
                return Ok(());
            }
        }
        self.offset += 1 + name.len();
        Ok(())
    }

    /// Interprets `items` as the fields of one call, and advances to `end`.
    fn record_fields(&mut self, items: &[Item], end: usize) {
        let first_index = self.interpreter.actions.len();
        self.interpreter.interpret_object(self.text, items, None, 0);
        self.commit_actions(first_index, end);
    }

    fn skip_truncated_call(&mut self) {
        self.is_truncated = true;
        self.offset = self.text.len();
    }

    fn record_markup(&mut self, markup: MarkupMatch) {
        let MarkupMatch { mut action, format_name, length } = markup;
        if action.gesture == Gesture::Tap
            && let Some(gesture) = self.line_gesture
        {
            action.gesture = gesture;
        }
        let first_index = self.interpreter.actions.len();
        self.interpreter.suggest_format(format_name);
        self.interpreter.actions.push(action);
        self.commit_actions(first_index, self.offset + length);
    }

    /// Sets the span of the actions from `first_index` on to `offset..end`, and advances to `end`.
    fn commit_actions(&mut self, first_index: usize, end: usize) {
        let first_index = if self.is_after_answer {
            // Actions after the end of the answer are discarded.
            self.interpreter.actions.truncate(first_index);
            first_index
        } else {
            // A release removes the actions since its press, so `first_index` can be out of range.
            first_index.min(self.interpreter.actions.len().saturating_sub(1))
        };
        let new_actions = self.interpreter.actions.iter_mut().skip(first_index);
        for action in new_actions.filter(|action| action.span.is_empty()) {
            action.span = self.offset..end;
        }
        self.offset = end;
    }

    fn scan_word(&mut self) -> Result<(), ParseError> {
        let remaining = self.remaining();
        let is_word_byte = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.');
        let (word, after) = remaining.split_at(remaining.bytes().take_while(is_word_byte).count());
        let is_label = after.trim_start_matches('*').starts_with(':');
        match word {
            "Action" | "ACTION" | "actions"
                if is_label && !self.is_in_reasoning && !self.is_after_answer =>
            {
                self.discard_actions()
            }
            "action"
                if !self.is_in_reasoning
                    && !self.is_after_answer
                    && let Some((items, end)) = gelab::parse_pairs(self.text, self.offset) =>
            {
                // The explanation before the verb and the summary after it are prose.
                self.discard_actions();
                self.interpreter.detected_format = Some("gelab");
                self.record_fields(&items, end);
                self.is_after_answer = true;
                return Ok(());
            }
            _ if after.trim_start().starts_with(xml_call::GLM_KEY_START) => {
                match xml_call::parse_glm_call(self.text, self.offset..self.offset + word.len()) {
                    Some((items, end)) => {
                        self.interpreter.detected_format = Some("glm-v");
                        self.record_fields(&items, end);
                    }
                    None => self.skip_truncated_call(),
                }
                return Ok(());
            }
            "assistantos" => self.interpreter.detected_format = Some("aguvis"),
            "input" if after.starts_with(' ') => {
                if let Some(markup_match) = markup::parse_adb_input(remaining) {
                    self.record_markup(markup_match);
                    return Ok(());
                }
            }
            "x" | "X" | "y" | "Y" => {
                if let Some((action, length)) = prose::parse_labeled_pair(remaining) {
                    self.record_prose_action(action, self.offset..self.offset + length);
                    return Ok(());
                }
            }
            _ if after.starts_with('(') => return self.scan_call(word),
            // OS-Atlas types with `TYPE [text]`.
            "TYPE" if after.starts_with(" [") => {
                let length = remaining.find('\n').unwrap_or(remaining.len());
                self.record_markup(MarkupMatch {
                    action: Action::default(),
                    format_name: "os-atlas",
                    length,
                });
                return Ok(());
            }
            _ if word.bytes().all(|byte| !byte.is_ascii_lowercase()) => {
                let is_single_point = |gesture: &Gesture| {
                    matches!(gesture, Gesture::DoubleTap | Gesture::LongPress | Gesture::Move)
                };
                self.line_gesture =
                    Verb::from_name(word).map(|verb| verb.gesture).filter(is_single_point);
            }
            _ => {}
        }
        self.offset += word.len();
        Ok(())
    }

    /// Parses the group that opens at `start`. Returns `None` if it is prose or truncated.
    fn try_parse_group(
        &mut self,
        start: usize,
    ) -> Result<Option<(Vec<Item<'a>>, LiteralParser<'a>)>, ParseError> {
        let mut parser = LiteralParser::new(self.text, start);
        let result = parser.parse_group(0);
        self.charge_budget(parser.offset - start)?;
        match result {
            Ok(items) => Ok(Some((items, parser))),
            Err(LiteralError::Limit(error)) => Err(error),
            Err(error) => {
                let remaining = self.remaining();
                let is_object = remaining
                    .trim_start_matches(['[', '{', ' ', '\n', '\t'])
                    .starts_with(['"', '\'']);
                let is_call = start > self.offset
                    && Verb::from_name(&remaining[..start - self.offset]).is_some();
                self.is_truncated |= error == LiteralError::Truncated && (is_object || is_call);
                Ok(None)
            }
        }
    }

    fn scan_call(&mut self, name: &str) -> Result<(), ParseError> {
        let bracket_offset = self.offset + name.len();
        if let Some((items, parser)) = self.try_parse_group(bracket_offset)?
            // In `label(1,2),(3,4)` the label is not a call, even if it is the name of a verb.
            && !self.text[parser.offset..].starts_with(",(")
        {
            let first_index = self.interpreter.actions.len();
            let has_text_argument = items.iter().any(|item| matches!(item.value, Value::Text(_)));
            if self.interpreter.interpret_call(self.text, name, &items)
                || has_text_argument
                || name.contains('.')
            {
                self.commit_group(first_index, &parser);
                return Ok(());
            }
        }
        self.offset = bracket_offset;
        Ok(())
    }

    /// Commits the actions of a group. An unclosed group is truncated if its path has no end point.
    fn commit_group(&mut self, first_index: usize, parser: &LiteralParser) {
        let lacks_end = |action: &Action| action.gesture.is_path() && action.points.len() < 2;
        self.is_truncated |=
            parser.is_unclosed && self.interpreter.actions.last().is_some_and(lacks_end);
        self.commit_actions(first_index, parser.offset);
    }

    fn scan_brackets(&mut self) -> Result<(), ParseError> {
        let start = self.offset;
        let Some((items, parser)) = self.try_parse_group(start)? else {
            self.offset += 1;
            return Ok(());
        };
        let first_index = self.interpreter.actions.len();
        let is_tuple = self.remaining().starts_with('(');
        let is_list_of_pairs = items.len() > 2 && matches!(items[0].value, Value::Group(_));
        let value = Value::Group(items);
        if let Some(numbers) = value.to_numbers() {
            let action = match pair_numbers(&numbers) {
                Some(points) if is_list_of_pairs => Some(Action::new(Gesture::Points, points)),
                _ => action_from_numbers(&numbers),
            };
            let is_complete = !parser.is_unclosed || numbers.len() == 4;
            let is_range = prose::has_range(&self.text[start..parser.offset]);
            match action {
                Some(_) if is_range => self.offset = parser.offset,
                Some(action) if is_complete => {
                    self.record_prose_action(action, start..parser.offset)
                }
                _ => self.offset += 1,
            }
        } else if let Value::Group(items) = &value {
            if !is_tuple {
                self.interpreter.interpret_object(self.text, items, self.tagged_verb.take(), 0);
            }
            // Strings in an object are labels or typed text, so skip them. Other brackets may
            // enclose prose.
            if self.interpreter.actions.len() > first_index
                || self.remaining().starts_with("{\"") && !Self::wraps_response_text(items)
            {
                self.commit_group(first_index, &parser);
            } else {
                self.offset += 1;
            }
        }
        Ok(())
    }

    /// Whether an object wraps the text of a response, as an API message does.
    fn wraps_response_text(items: &[Item]) -> bool {
        items.iter().any(|item| match &item.value {
            Value::Group(inner) => Self::wraps_response_text(inner),
            Value::Text(_) => {
                ["text", "content", "action", "answer"].iter().any(|key| item.has_key(key))
            }
            _ => false,
        })
    }

    /// Records a pair or a box in prose. Two comma-separated pairs are the corners of a box.
    fn record_prose_action(&mut self, mut action: Action, span: Range<usize>) {
        self.offset = span.end;
        action.span = span.clone();
        action.is_prose = true;
        let prefix = self.text[..span.start].trim_end_matches(' ');
        if action.gesture == Gesture::Tap && prefix.ends_with("),") {
            let first = match &self.prose_action {
                Some(prose_action)
                    if prose_action.gesture == Gesture::Tap
                        && prose_action.span.end + 1 == prefix.len() =>
                {
                    Some((prose_action.points[0], prose_action.span.start))
                }
                // A prompt that ends in the opening bracket leaves `66,462),(934,551)`.
                None => match self.numeric_prefix.read_to(prefix.len()) {
                    Some(numbers @ [x, y, ..]) if numbers.len().is_multiple_of(2) => {
                        Some(([*x, *y].into(), 0))
                    }
                    _ => None,
                },
                _ => None,
            };
            if let Some((corner, start)) = first {
                action.points.insert(0, corner);
                action.gesture = Gesture::Box;
                action.span.start = start;
            }
        }
        let is_size = self.prose_action.is_some() && prose::ends_with_size_label(prefix);
        if !self.is_after_answer && !is_size {
            self.prose_action = Some(action);
        }
    }

    fn finish(self) -> Vec<Action> {
        let format = self
            .interpreter
            .requested_format()
            .or_else(|| ActionFormat::from_name(self.interpreter.detected_format?));
        let mut actions = self.interpreter.actions;
        let trimmed_length = self.text.trim_end().len();
        let is_complete = |action: &Action| action.is_pointer() && action.span.end < trimmed_length;
        if self.is_in_reasoning || self.is_truncated && !actions.iter().any(is_complete) {
            actions = vec![Action::default()];
            actions[0].is_truncated = true;
        } else if actions.is_empty() {
            let parse_whole_text = || {
                let mut action = action_from_numbers(&parse_numbers(self.text)?)?;
                let is_unclosed =
                    self.text.contains(['(', '[', '<']) && !self.text.contains([')', ']']);
                action.span = 0..self.text.len();
                (!is_unclosed).then_some(action)
            };
            actions.extend(self.prose_action.or_else(parse_whole_text));
        }
        for action in &mut actions {
            action.format = format;
        }
        actions
    }
}
