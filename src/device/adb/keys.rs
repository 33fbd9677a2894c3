//! Maps keys to Android's key codes.

use crate::device::{Key, KeyChord, Modifier, NamedKey};

const MAX_FUNCTION_KEY: u8 = 12;
/// The characters that need Shift on Android's virtual keyboard, and the key of each.
const SHIFTED_CHARACTERS: &str = "~!$%^&()_{}|:\"<>?";
const UNSHIFTED_CHARACTERS: &str = "`1456790-[]\\;',./";

/// Returns the key codes of `chord`, modifiers first, or `None` if Android lacks its key.
pub(super) fn list_key_codes(chord: &KeyChord) -> Option<Vec<String>> {
    let mut modifiers = chord.modifiers.clone();
    let key_name = match chord.key {
        // With a modifier, it is the keyboard's Home key.
        Key::Named(NamedKey::Home) if !modifiers.is_empty() => "MOVE_HOME".into(),
        Key::Named(key) => get_key_name(key).into(),
        Key::Function(number) => (number <= MAX_FUNCTION_KEY).then(|| format!("F{number}"))?,
        Key::Character(character) => {
            let unshifted = (SHIFTED_CHARACTERS.find(character))
                .and_then(|index| UNSHIFTED_CHARACTERS.chars().nth(index));
            if unshifted.is_some() && !modifiers.contains(&Modifier::Shift) {
                modifiers.push(Modifier::Shift);
            }
            get_character_name(unshifted.unwrap_or(character))?
        }
    };
    let names = modifiers.into_iter().map(get_modifier_name).chain([key_name.as_str()]);
    Some(names.map(|name| format!("KEYCODE_{name}")).collect())
}

fn get_modifier_name<'a>(modifier: Modifier) -> &'a str {
    match modifier {
        Modifier::Ctrl => "CTRL_LEFT",
        Modifier::Alt => "ALT_LEFT",
        Modifier::Shift => "SHIFT_LEFT",
        Modifier::Meta => "META_LEFT",
    }
}

fn get_key_name(key: NamedKey) -> &'static str {
    match key {
        NamedKey::Back => "BACK",
        NamedKey::Home => "HOME",
        NamedKey::Recents => "APP_SWITCH",
        NamedKey::Enter => "ENTER",
        NamedKey::Tab => "TAB",
        NamedKey::Space => "SPACE",
        NamedKey::Escape => "ESCAPE",
        NamedKey::Backspace => "DEL",
        NamedKey::Delete => "FORWARD_DEL",
        NamedKey::Up => "DPAD_UP",
        NamedKey::Down => "DPAD_DOWN",
        NamedKey::Left => "DPAD_LEFT",
        NamedKey::Right => "DPAD_RIGHT",
        NamedKey::PageUp => "PAGE_UP",
        NamedKey::PageDown => "PAGE_DOWN",
        NamedKey::End => "MOVE_END",
    }
}

fn get_character_name(character: char) -> Option<String> {
    let name = match character {
        'a'..='z' | '0'..='9' => return Some(character.to_ascii_uppercase().into()),
        '`' => "GRAVE",
        '-' => "MINUS",
        '=' => "EQUALS",
        '[' => "LEFT_BRACKET",
        ']' => "RIGHT_BRACKET",
        '\\' => "BACKSLASH",
        ';' => "SEMICOLON",
        '\'' => "APOSTROPHE",
        ',' => "COMMA",
        '.' => "PERIOD",
        '/' => "SLASH",
        '@' => "AT",
        '#' => "POUND",
        '*' => "STAR",
        '+' => "PLUS",
        _ => return None,
    };
    Some(name.into())
}
