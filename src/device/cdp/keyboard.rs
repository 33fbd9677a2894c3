//! Converts chords and text to the key events of a US keyboard.

use serde_json::{Value, json};

use super::input::Step;
use crate::device::{Key, KeyChord, Modifier, NamedKey, PlanError};

const F1_KEY_CODE: u32 = 112;
/// The characters of the digit keys with Shift, from 0 to 9.
const SHIFTED_DIGITS: &str = ")!@#$%^&*(";
/// The characters without and with Shift, the `code`, and the Windows virtual key code.
const PUNCTUATION_KEYS: [([char; 2], &str, u32); 12] = [
    ([' ', ' '], "Space", 32),
    ([';', ':'], "Semicolon", 186),
    (['=', '+'], "Equal", 187),
    ([',', '<'], "Comma", 188),
    (['-', '_'], "Minus", 189),
    (['.', '>'], "Period", 190),
    (['/', '?'], "Slash", 191),
    (['`', '~'], "Backquote", 192),
    (['[', '{'], "BracketLeft", 219),
    (['\\', '|'], "Backslash", 220),
    ([']', '}'], "BracketRight", 221),
    (['\'', '"'], "Quote", 222),
];

/// The fields of a `KeyboardEvent`.
struct KeyDefinition {
    key: String,
    code: String,
    key_code: u32,
    /// The character that the key types.
    text: Option<char>,
}

impl KeyDefinition {
    fn new(key: &str, code: &str, key_code: u32) -> Self {
        Self { key: key.into(), code: code.into(), key_code, text: None }
    }

    /// Returns `None` for a key that no keyboard has.
    fn from_key(key: Key, modifiers: &[Modifier]) -> Option<Self> {
        let (name, key_code) = match key {
            Key::Character(character) => return Self::from_character(character, modifiers),
            Key::Function(number) => {
                let name = format!("F{number}");
                return Some(Self::new(&name, &name, F1_KEY_CODE + u32::from(number) - 1));
            }
            Key::Named(key) => match key {
                NamedKey::Back | NamedKey::Recents => return None,
                NamedKey::Space => return Self::from_character(' ', modifiers),
                NamedKey::Enter => {
                    return Some(Self { text: Some('\r'), ..Self::new("Enter", "Enter", 13) });
                }
                NamedKey::Backspace => ("Backspace", 8),
                NamedKey::Tab => ("Tab", 9),
                NamedKey::Escape => ("Escape", 27),
                NamedKey::PageUp => ("PageUp", 33),
                NamedKey::PageDown => ("PageDown", 34),
                NamedKey::End => ("End", 35),
                NamedKey::Home => ("Home", 36),
                NamedKey::Left => ("ArrowLeft", 37),
                NamedKey::Up => ("ArrowUp", 38),
                NamedKey::Right => ("ArrowRight", 39),
                NamedKey::Down => ("ArrowDown", 40),
                NamedKey::Delete => ("Delete", 46),
            },
        };
        Some(Self::new(name, name, key_code))
    }

    fn from_character(character: char, modifiers: &[Modifier]) -> Option<Self> {
        let letters = ('a'..='z')
            .zip('A'..='Z')
            .map(|(lower, upper)| ([lower, upper], format!("Key{upper}"), u32::from(upper)));
        let digits = ('0'..='9')
            .zip(SHIFTED_DIGITS.chars())
            .map(|(digit, shifted)| ([digit, shifted], format!("Digit{digit}"), u32::from(digit)));
        let punctuation = PUNCTUATION_KEYS
            .map(|(characters, code, key_code)| (characters, code.into(), key_code));
        let ([_, shifted], code, key_code) = (letters.chain(digits).chain(punctuation))
            .find(|(characters, ..)| characters.contains(&character))?;
        let text = if modifiers.contains(&Modifier::Shift) { shifted } else { character };
        Some(Self { key: text.into(), code, key_code, text: Some(text) })
    }

    fn from_modifier(modifier: Modifier) -> Self {
        match modifier {
            Modifier::Shift => Self::new("Shift", "ShiftLeft", 16),
            Modifier::Ctrl => Self::new("Control", "ControlLeft", 17),
            Modifier::Alt => Self::new("Alt", "AltLeft", 18),
            Modifier::Meta => Self::new("Meta", "MetaLeft", 91),
        }
    }

    fn create_event(&self, kind: &str, modifiers: &[Modifier]) -> Value {
        let to_bit = |modifier: &Modifier| match modifier {
            Modifier::Alt => 1,
            Modifier::Ctrl => 2,
            Modifier::Meta => 4,
            Modifier::Shift => 8,
        };
        json!({
            "type": kind,
            "key": self.key,
            "code": self.code,
            "windowsVirtualKeyCode": self.key_code,
            "modifiers": modifiers.iter().map(to_bit).sum::<u8>(),
        })
    }

    fn plan_stroke(&self, modifiers: &[Modifier], editing_command: Option<&str>) -> [Step; 2] {
        let mut down = self.create_event("rawKeyDown", modifiers);
        if let (Some(text), [] | [Modifier::Shift]) = (self.text, modifiers) {
            down["type"] = json!("keyDown");
            down["text"] = json!(text);
        }
        down["commands"] = json!(editing_command.as_slice());
        [Step::KeyDown(down), Step::KeyUp(self.create_event("keyUp", modifiers))]
    }
}

/// On macOS, these shortcuts belong to the menu bar, which injected keys do not reach.
fn find_editing_command(chord: &KeyChord) -> Option<&'static str> {
    use Modifier::{Ctrl, Meta, Shift};

    match (&chord.modifiers[..], chord.key) {
        ([Ctrl | Meta], Key::Character('a')) => Some("selectAll"),
        ([Ctrl | Meta], Key::Character('c')) => Some("copy"),
        ([Ctrl | Meta], Key::Character('x')) => Some("cut"),
        ([Ctrl | Meta], Key::Character('v')) => Some("paste"),
        ([Ctrl | Meta], Key::Character('z')) => Some("undo"),
        ([Ctrl, Shift] | [Shift, Meta], Key::Character('z')) => Some("redo"),
        _ => None,
    }
}

/// Injected keys reach only the page, so the browser's navigation shortcuts are commands.
pub fn find_navigation_step(chord: &KeyChord) -> Option<Step> {
    use Modifier::{Alt, Ctrl, Meta};

    match (&chord.modifiers[..], chord.key) {
        ([], Key::Named(NamedKey::Back)) | ([Alt], Key::Named(NamedKey::Left)) => {
            Some(Step::NavigateHistory { offset: -1 })
        }
        ([Alt], Key::Named(NamedKey::Right)) => Some(Step::NavigateHistory { offset: 1 }),
        ([], Key::Function(5)) | ([Ctrl | Meta], Key::Character('r')) => Some(Step::Reload),
        _ => None,
    }
}

pub fn plan_chord(chord: &KeyChord) -> Result<Vec<Step>, PlanError> {
    if let Some(step) = find_navigation_step(chord) {
        return Ok(vec![step]);
    }
    let modifiers = &chord.modifiers[..];
    let key = KeyDefinition::from_key(chord.key, modifiers)
        .ok_or_else(|| PlanError::UnsupportedKey(chord.clone()))?;
    let modifier_keys = modifiers.iter().copied().map(KeyDefinition::from_modifier).enumerate();
    let presses = (modifier_keys.clone())
        .map(|(index, key)| Step::KeyDown(key.create_event("rawKeyDown", &modifiers[..=index])));
    let releases = (modifier_keys.rev())
        .map(|(index, key)| Step::KeyUp(key.create_event("keyUp", &modifiers[..index])));
    let stroke = key.plan_stroke(modifiers, find_editing_command(chord));
    Ok(presses.chain(stroke).chain(releases).collect())
}

/// A character that has a key is a key stroke. Any other is inserted, as by an input method.
pub fn plan_text(text: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for character in text.replace("\r\n", "\n").chars() {
        let key = match character {
            '\n' | '\r' => Key::Named(NamedKey::Enter),
            _ => Key::Character(character),
        };
        match (KeyDefinition::from_key(key, &[]), steps.last_mut()) {
            (Some(key), _) => steps.extend(key.plan_stroke(&[], None)),
            (None, Some(Step::InsertText(text))) => text.push(character),
            (None, _) => steps.push(Step::InsertText(character.into())),
        }
    }
    steps
}
