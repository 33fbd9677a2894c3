//! Extracts the model's explanation from the text around a call.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Action,
    literal::{Item, LiteralParser, Value, find_item},
};

/// A longer explanation is truncated, since each call of a response has a copy.
const MAX_REASONING_BYTES: usize = 16 << 10;
/// The keys of a call that explain it.
const REASONING_KEYS: &[&str] =
    &["thought", "reasoning", "thinking", "reason", "intent", "explanation", "log"];

/// Tags that structure a response. Midscene's `<action-type>` holds a verb.
static MARKUP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let names = r"\w*think\w*|thought|reasoning|answer|action[\w-]*|(seed:)?tool_call|log|code";
    Regex::new(&format!(r"(?i)<action-type>[^<]*|</?({names})>|<\|\w+\|>")).ok()
});
/// A label such as `Thought:` or `### Action ###` at the start of a line.
static LABEL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let names = "thoughts?|reason|reasoning|explain|actions?|code";
    Regex::new(&format!(r"(?i)^[#* ]*({names})\**(:[*]*| *#+|$)")).ok()
});

/// The explanation of `call`, which follows a call that ends at `previous_end`, or 0.
pub fn explain_call(text: &str, previous_end: usize, call: &Action) -> Option<String> {
    if call.is_prose {
        return extract_prose(text);
    }
    // The calls of one list share its span.
    let preceding = text.get(previous_end..call.span.start)?;
    let prose = if previous_end == 0 {
        extract_prose(preceding)
    } else {
        join_lines(preceding.lines().filter_map(parse_comment))
    };
    prose.or_else(|| {
        let source = &text[call.span.clone()];
        let items =
            LiteralParser::new(source, source.find(['{', '(', '['])?).parse_group(0).ok()?;
        join_lines(find_reasoning_field(&items).into_iter())
    })
}

fn find_reasoning_field<'a>(items: &'a [Item]) -> Option<&'a str> {
    let own = find_item(items, REASONING_KEYS).and_then(|item| item.value.as_text());
    own.or_else(|| {
        items.iter().find_map(|item| match &item.value {
            Value::Group(inner) => find_reasoning_field(inner),
            _ => None,
        })
    })
}

/// The prose and the comments of `text`, without its markup, labels and code.
pub fn extract_prose(text: &str) -> Option<String> {
    if text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let text = MARKUP.as_ref()?.replace_all(text, "\n");
    let label = LABEL.as_ref()?;
    let mut is_code = false;
    let lines = text.lines().map(str::trim).filter_map(|line| {
        if line.starts_with("```") {
            is_code = !is_code;
            return None;
        }
        is_code |= line.starts_with("import ");
        if is_code {
            return parse_comment(line);
        }
        let line = &line[label.find(line).map_or(0, |found| found.end())..];
        let line = line.trim_suffix("Action:").trim_suffix("adb shell");
        Some(parse_comment(line).unwrap_or(line))
    });
    join_lines(lines)
}

fn parse_comment(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start_matches('#'))
}

fn join_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let lines = lines.map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    let mut text = lines.collect::<Vec<_>>().join("\n");
    text.truncate(text.floor_char_boundary(MAX_REASONING_BYTES));
    (!text.is_empty()).then_some(text)
}
