//! Interprets one call that uses no pointer.

use std::time::Duration;

use super::{
    Operation,
    literal::{Item, Value, find_item, parse_leading_number},
};

const MAX_NAME_LENGTH: usize = 64;
/// A key that is repeated more often is kept as its call.
const MAX_REPEAT_COUNT: f64 = 50.0;
const TEXT_KEYS: &[&str] = &["text", "content", "message", "value", "input_text", "input"];
const KEY_KEYS: &[&str] = &[
    "keys", "key", "key_name", "keyname", "key_comb", "hotkey", "button", "text", "value",
    "keycode",
];
const ANSWER_KEYS: &[&str] = &[
    "answer",
    "text",
    "content",
    "message",
    "result",
    "return",
    "value",
    "reason",
    "status",
    "goal_status",
];
const ENTER_FLAGS: &[&str] = &["press_enter", "pressenter", "enter", "submit"];
const CLEAR_FLAGS: &[&str] =
    &["clear", "clear_text", "clear_before_typing", "delete_existing_text", "overwrite"];

/// A call, before it is joined with its neighbors.
#[derive(Clone, Debug, PartialEq)]
pub enum RawOperation {
    Complete(Operation),
    /// A pointer call at a position that the response does not give.
    Unpositioned(Operation),
    /// The press of a printable key, in its letter case.
    Character(char),
    KeyDown(String),
    KeyUp(String),
    /// Sets the clipboard.
    Copy(String),
    Sleep(Option<Duration>),
}

#[derive(Clone, Copy)]
enum Kind {
    Type,
    /// Presses all of its keys together.
    Chord,
    /// Presses its keys, or its chords, one after another.
    Presses,
    NamedKey(&'static str),
    KeyDown,
    KeyUp,
    Copy,
    Wait,
    Sleep,
    Finish,
    Fail,
}

fn find_kind(name: &str) -> Option<Kind> {
    if name.len() > MAX_NAME_LENGTH {
        return None;
    } else if name == "pyperclip.copy" {
        return Some(Kind::Copy);
    }
    Some(match &*name.rsplit('.').next()?.replace([' ', '_', '-'], "").to_ascii_lowercase() {
        "type" | "typing" | "typetext" | "input" | "inputtext" | "entertext" | "write"
        | "typewrite" | "keyboardtype" | "keyboardtext" | "keyboardinserttext" => Kind::Type,
        "hotkey" | "keypress" | "keycombination" | "keyboardtap" | "presskey" => Kind::Chord,
        "press" | "key" | "keyboardpress" | "sendkeys" | "systembutton" | "pressbutton"
        | "keyevent" => Kind::Presses,
        "back" | "pressback" | "goback" | "navigateback" | "androidbackbutton" => {
            Kind::NamedKey("back")
        }
        "home" | "presshome" | "navigatehome" | "androidhomebutton" => Kind::NamedKey("home"),
        "enter" | "pressenter" | "keyboardenter" => Kind::NamedKey("enter"),
        "keydown" | "keyboarddown" => Kind::KeyDown,
        "keyup" | "keyboardup" => Kind::KeyUp,
        "wait" | "noop" | "wait5seconds" | "waitfortimeout" => Kind::Wait,
        "sleep" => Kind::Sleep,
        "finish" | "finished" | "done" | "terminate" | "answer" | "complete" | "status"
        | "submit" | "sendmsgtouser" => Kind::Finish,
        "fail" | "abort" | "impossible" | "reportinfeasible" => Kind::Fail,
        _ => return None,
    })
}

pub fn is_operation_name(name: &str) -> bool {
    find_kind(name).is_some()
}

/// The arguments of a call, whose spans index `source`.
pub struct OperationCall<'a> {
    pub source: &'a str,
    pub name: &'a str,
    pub items: &'a [Item<'a>],
}

impl OperationCall<'_> {
    /// A call whose effect is not exactly known is kept as [`Operation::Other`].
    pub fn interpret(&self) -> Vec<RawOperation> {
        let operations = find_kind(self.name).and_then(|kind| self.interpret_as(kind));
        (operations.filter(|operations| !operations.is_empty()))
            .unwrap_or_else(|| vec![RawOperation::Complete(self.describe())])
    }

    /// The call as `name(arguments)`.
    pub fn describe(&self) -> Operation {
        let is_argument = |item: &&Item| {
            !matches!(item.value, Value::Word("null")) && item.value.as_text() != Some(self.name)
        };
        let arguments = self.items.iter().filter(is_argument).map(|item| {
            let value = &self.source[item.span.clone()];
            item.key.as_ref().map_or_else(|| value.into(), |key| format!("{key}={value}"))
        });
        Operation::Other(format!("{}({})", self.name, arguments.collect::<Vec<_>>().join(", ")))
    }

    fn interpret_as(&self, kind: Kind) -> Option<Vec<RawOperation>> {
        let operation = match kind {
            Kind::Type => return self.read_typing(),
            Kind::Presses => return self.read_presses(self.list_keys()?),
            Kind::KeyDown => return self.map_keys(RawOperation::KeyDown),
            Kind::KeyUp => return self.map_keys(RawOperation::KeyUp),
            Kind::Copy => return Some(vec![RawOperation::Copy(self.find_text(TEXT_KEYS)?)]),
            Kind::Sleep => return Some(vec![RawOperation::Sleep(self.read_duration())]),
            Kind::Chord => {
                let keys = self.list_keys()?;
                let keys = keys.iter().flat_map(|keys| keys.split_whitespace());
                Operation::Key(keys.map(normalize_chord).collect::<Option<Vec<_>>>()?.join("+"))
            }
            Kind::NamedKey(key) => Operation::Key(key.into()),
            Kind::Wait => Operation::Wait(self.read_duration()),
            Kind::Finish => {
                Operation::Finish(self.find_text(ANSWER_KEYS).filter(|text| !text.is_empty()))
            }
            Kind::Fail => Operation::Finish(Some(match self.find_text(ANSWER_KEYS) {
                Some(reason) => format!("failure: {reason}"),
                None => "failure".into(),
            })),
        };
        (operation != Operation::Key(String::new()))
            .then(|| vec![RawOperation::Complete(operation)])
    }

    /// The first of `keys`, or else the first positional argument.
    fn find_argument(&self, keys: &[&str]) -> Option<&Item<'_>> {
        find_item(self.items, keys).or(self.items.first().filter(|item| self.is_positional(item)))
    }

    /// AgentCPM-GUI's only argument has the call's name as its key.
    fn is_positional(&self, item: &Item) -> bool {
        item.key.as_deref().is_none_or(|key| key == self.name && key.contains(char::is_uppercase))
    }

    fn find_text(&self, keys: &[&str]) -> Option<String> {
        self.decode_text(self.find_argument(keys)?)
    }

    /// The exact value of a string or a number. A variable has none.
    fn decode_text(&self, item: &Item) -> Option<String> {
        let literal = &self.source[item.span.clone()];
        match &item.value {
            // The value of a tag is not quoted, and so its text is its literal.
            Value::Text(text) if literal.trim() == text => Some(literal.trim_matches('\n').into()),
            Value::Text(text) => Some(decode_string(literal).unwrap_or_else(|| text.to_string())),
            Value::Number(_) => Some(literal.into()),
            Value::Word(_) | Value::Group(_) => None,
        }
    }

    fn has_flag(&self, keys: &[&str]) -> bool {
        let value = find_item(self.items, keys).and_then(|item| item.value.as_text());
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn read_typing(&self) -> Option<Vec<RawOperation>> {
        let argument = self.find_argument(TEXT_KEYS).filter(|_| !self.has_flag(CLEAR_FLAGS))?;
        if matches!(argument.value, Value::Group(_)) {
            return self.read_presses(self.decode_list(argument)?);
        }
        let mut text = self.decode_text(argument)?;
        if self.has_flag(ENTER_FLAGS) {
            text.push('\n');
        }
        Some(vec![RawOperation::Complete(Operation::Type(text))])
    }

    fn decode_list(&self, item: &Item) -> Option<Vec<String>> {
        match &item.value {
            Value::Group(items) => items.iter().map(|item| self.decode_text(item)).collect(),
            // A tag's value may be a list in JSON.
            _ => {
                self.decode_text(item).map(|text| serde_json::from_str(&text).unwrap_or(vec![text]))
            }
        }
    }

    fn list_keys(&self) -> Option<Vec<String>> {
        if let Some(item) = find_item(self.items, KEY_KEYS) {
            let keys = self.decode_list(item)?;
            let is_android_code = item.has_key("keycode");
            return keys
                .iter()
                .map(|key| if is_android_code { name_android_key(key) } else { Some(key.clone()) })
                .collect();
        }
        let is_key =
            |item: &&Item| self.is_positional(item) && !matches!(item.value, Value::Number(_));
        let lists = self.items.iter().filter(is_key).map(|item| self.decode_list(item));
        let mut lists = lists.collect::<Option<Vec<_>>>()?;
        // BrowserGym's `press` takes an element's id first.
        if self.name == "press" && lists.len() == 2 {
            lists.remove(0);
        }
        Some(lists.concat())
    }

    fn map_keys(&self, create: fn(String) -> RawOperation) -> Option<Vec<RawOperation>> {
        self.list_keys()?.iter().map(|key| normalize_chord(key).map(create)).collect()
    }

    fn read_presses(&self, keys: Vec<String>) -> Option<Vec<RawOperation>> {
        let is_pyautogui = self.name.starts_with("pyautogui.");
        let mut presses = Vec::new();
        // Qwen's `key` takes a chord as a list.
        let keys = if self.name == "key" { vec![keys.join("+")] } else { keys };
        for key in &keys {
            if let Some(character) = key.parse().ok().filter(|_| is_pyautogui || key == " ") {
                presses.push(RawOperation::Character(character));
                continue;
            }
            // xdotool separates successive chords with spaces.
            for chord in key.replace(" + ", "+").split_whitespace() {
                presses.push(RawOperation::Complete(Operation::Key(normalize_chord(chord)?)));
            }
        }
        let positional_count =
            self.items.get(1).filter(|item| item.key.is_none() && self.name == "pyautogui.press");
        let count = find_item(self.items, &["presses", "repeat"]).or(positional_count);
        let count = count.map_or(Some(1.0), |item| item.value.to_number())?;
        (count <= MAX_REPEAT_COUNT).then(|| vec![presses; count as usize].concat())
    }

    fn read_duration(&self) -> Option<Duration> {
        let read_number = |item: &Item| Some(parse_leading_number(&self.decode_text(item)?)?.0);
        let milliseconds = find_item(self.items, &["ms", "duration_ms", "wait_ms", "timems"]);
        let seconds = match (milliseconds, self.name) {
            (Some(item), _) => read_number(item)? / 1000.0,
            (None, "wait_5_seconds") => 5.0,
            (None, "noop" | "waitForTimeout") => {
                read_number(self.find_argument(&["timeout", "waittimeout"])?)? / 1000.0
            }
            (None, _) => {
                read_number(self.find_argument(&["seconds", "duration", "time", "value"])?)?
            }
        };
        Duration::try_from_secs_f64(seconds).ok()
    }
}

/// The value of a quoted `literal` of JSON or Python.
fn decode_string(literal: &str) -> Option<String> {
    if let Ok(text) = serde_json::from_str(literal) {
        return Some(text);
    }
    let mut quotes = ["\"\"\"", "'''", "\"", "'"].into_iter();
    let mut rest = quotes.find_map(|quote| literal.strip_circumfix(quote, quote))?;
    let mut text = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        let decode_hex = |digit_count: usize| {
            let code = u32::from_str_radix(escape.get(1..=digit_count)?, 16).ok()?;
            Some((char::from_u32(code)?, 1 + digit_count))
        };
        let decoded = match escape.chars().next() {
            Some('n') => Some(('\n', 1)),
            Some('t') => Some(('\t', 1)),
            Some('r') => Some(('\r', 1)),
            Some('x') => decode_hex(2),
            Some('u') => decode_hex(4),
            Some('U') => decode_hex(8),
            Some(character @ ('\\' | '\'' | '"')) => Some((character, 1)),
            _ => None,
        };
        // Python keeps the backslash of an unknown escape.
        let (character, length) = decoded.unwrap_or(('\\', 0));
        text.push_str(plain);
        text.push(character);
        rest = &escape[length..];
    }
    Some(text + rest)
}

/// `chord` in lower case, with one name for each key.
fn normalize_chord(chord: &str) -> Option<String> {
    let normalize_key = |key: &str| {
        let key = key.trim().to_lowercase();
        if key.starts_with("keycode_") {
            return name_android_key(&key);
        }
        let name = match key.trim_prefix("android_").trim_prefix("arrow") {
            "return" => "enter",
            "control" => "ctrl",
            "command" => "cmd",
            "esc" => "escape",
            "del" => "delete",
            "page_down" | "pgdn" => "pagedown",
            "page_up" | "pgup" => "pageup",
            "" => return None,
            name => name,
        };
        Some(name.to_owned())
    };
    let chord = match chord.strip_suffix('+') {
        Some(modifiers) => format!("{modifiers}plus"),
        None => chord.into(),
    };
    Some(chord.split('+').map(normalize_key).collect::<Option<Vec<_>>>()?.join("+"))
}

/// The name of an Android key code, which is a number or a constant.
fn name_android_key(code: &str) -> Option<String> {
    let code = code.to_lowercase();
    let name = match &*code {
        "3" => "home",
        "4" => "back",
        "61" => "tab",
        "66" => "enter",
        "67" | "del" | "keycode_del" => "backspace",
        "112" | "keycode_forward_del" => "delete",
        "187" => "app_switch",
        _ if code.parse::<u32>().is_ok() => return None,
        _ => code.trim_prefix("keycode_"),
    };
    Some(name.into())
}

/// Interprets adb's `input text` and `input keyevent`, and OS-Atlas's `TYPE [text]`.
pub fn parse_command(command: &str) -> Vec<RawOperation> {
    let command = command.trim_end();
    let operations = if let Some(text) = command.strip_circumfix("TYPE [", ']') {
        Some(vec![Operation::Type(text.into())])
    } else if !command.starts_with("input ") {
        return Vec::new();
    } else if let Some((_, argument)) = command.split_once(" text ") {
        parse_shell_word(argument).map(|text| vec![Operation::Type(text.replace("%s", " "))])
    } else {
        let codes = command.split_whitespace().skip_while(|word| *word != "keyevent").skip(1);
        let name_key = |code: &str| name_android_key(code).filter(|_| !code.starts_with('-'));
        codes.map(|code| name_key(code).map(Operation::Key)).collect()
    };
    let operations = operations.unwrap_or_else(|| vec![Operation::Other(command.into())]);
    operations.into_iter().map(RawOperation::Complete).collect()
}

/// The value of `text`, if it is one shell word without escapes.
fn parse_shell_word(text: &str) -> Option<&str> {
    let unquote = |quote| text.strip_circumfix(quote, quote).filter(|word| !word.contains(quote));
    let is_plain = !text.contains([' ', '\'', '"', ';', '&', '|', '`']);
    let word = unquote('\'').or_else(|| unquote('"')).or(is_plain.then_some(text))?;
    (!word.contains('\\')).then_some(word)
}

/// Parses a keyword such as `DONE` that ends `text`. Also returns the offset of its line.
pub fn parse_keyword(text: &str) -> Option<(Operation, usize)> {
    let body = text.trim_end_matches(|last: char| last == '`' || last.is_whitespace());
    let offset = body.rfind('\n').map_or(0, |offset| offset + 1);
    let name = body[offset..].trim_prefix("Action:").trim_start_matches(['`', ' ']);
    if name.contains(char::is_lowercase) || name.contains('.') {
        return None;
    }
    let call = OperationCall { source: text, name, items: &[] };
    match call.interpret_as(find_kind(name)?)?.pop()? {
        RawOperation::Complete(operation) => Some((operation, offset)),
        _ => None,
    }
}
