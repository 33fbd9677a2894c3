//! The key names of Aiden's `keyboard_tap` tool.

use super::response::Platform;
use crate::device::{Key, KeyChord, NamedKey, PlanError};

const MAX_FUNCTION_KEY: u8 = 12;

/// Returns the names of the modifiers and the key of `chord`.
pub(super) fn format_chord(chord: &KeyChord, platform: Platform) -> Result<Vec<String>, PlanError> {
    let name =
        format_key(chord, platform).ok_or_else(|| PlanError::UnsupportedKey(chord.clone()))?;
    Ok(chord.modifiers.iter().map(ToString::to_string).chain([name]).collect())
}

fn format_key(chord: &KeyChord, platform: Platform) -> Option<String> {
    let has_modifiers = !chord.modifiers.is_empty();
    // The board has system keys only for Android, and cannot combine them with a modifier.
    let format_system_key =
        |name: &str| (platform == Platform::Android && !has_modifiers).then(|| name.to_owned());
    match chord.key {
        Key::Named(NamedKey::Back) => format_system_key("android_back"),
        Key::Named(NamedKey::Recents) => format_system_key("app_switch"),
        Key::Named(NamedKey::Home) if !has_modifiers && !platform.is_desktop() => {
            format_system_key("android_home")
        }
        Key::Named(key) => Some(key.to_string()),
        Key::Function(number) => (number <= MAX_FUNCTION_KEY).then(|| format!("f{number}")),
        Key::Character(character) => format_character(character, platform),
    }
}

/// An Android board may use ADB, which has only the unshifted punctuation keys, and only by name.
fn format_character(character: char, platform: Platform) -> Option<String> {
    let name = match character {
        '-' => "minus",
        '=' => "equal",
        '[' => "leftbrace",
        ']' => "rightbrace",
        '\\' => "backslash",
        ';' => "semicolon",
        '\'' => "apostrophe",
        '`' => "grave",
        ',' => "comma",
        '.' => "dot",
        '/' => "slash",
        _ => {
            let is_supported = character.is_ascii_alphanumeric() || platform != Platform::Android;
            return is_supported.then(|| character.into());
        }
    };
    Some(name.into())
}
