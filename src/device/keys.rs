//! Keys and chords, independent of any backend.

use std::{fmt, str::FromStr};

/// The highest function key.
const MAX_FUNCTION_KEY: u8 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Modifier {
    #[strum(to_string = "ctrl", serialize = "control")]
    Ctrl,
    #[strum(to_string = "alt", serialize = "option")]
    Alt,
    Shift,
    #[strum(to_string = "meta", serialize = "cmd", serialize = "super", serialize = "win")]
    Meta,
}

/// A key that types no character, or the space bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum NamedKey {
    /// A phone's Back key, or a browser's Back button.
    Back,
    /// A phone's Home key, or a keyboard's.
    Home,
    /// A phone's app switcher.
    #[strum(to_string = "recents", serialize = "app_switch")]
    Recents,
    #[strum(to_string = "enter", serialize = "return")]
    Enter,
    Tab,
    Space,
    #[strum(to_string = "escape", serialize = "esc")]
    Escape,
    Backspace,
    Delete,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Named(NamedKey),
    /// From 1 to 24.
    Function(u8),
    /// A printable ASCII character other than an upper-case letter.
    Character(char),
}

/// A key, pressed while modifiers are held. Its text form is `ctrl+shift+a`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyChord {
    /// Sorted, with no duplicate.
    pub modifiers: Vec<Modifier>,
    pub key: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown key {0:?}: expected a key such as back, home, recents, enter, f5 or ctrl+a")]
pub struct UnknownKey(pub String);

impl Key {
    fn from_name(name: &str) -> Option<Self> {
        let character = if name == "plus" { Ok('+') } else { name.parse::<char>() };
        if let Ok(character) = character {
            return character.is_ascii_graphic().then_some(Self::Character(character));
        }
        match name.strip_prefix('f').and_then(|number| number.parse().ok()) {
            Some(number @ 1..=MAX_FUNCTION_KEY) => Some(Self::Function(number)),
            _ => name.parse().ok().map(Self::Named),
        }
    }
}

impl From<NamedKey> for KeyChord {
    fn from(key: NamedKey) -> Self {
        Self { modifiers: Vec::new(), key: Key::Named(key) }
    }
}

impl FromStr for KeyChord {
    type Err = UnknownKey;

    fn from_str(text: &str) -> Result<Self, UnknownKey> {
        let lowercase = text.to_lowercase();
        let mut names = lowercase.split('+').map(str::trim);
        let key = names.next_back().and_then(Key::from_name);
        let modifiers = names.map(|name| name.parse().ok()).collect::<Option<Vec<Modifier>>>();
        let (key, mut modifiers) = key.zip(modifiers).ok_or_else(|| UnknownKey(text.into()))?;
        modifiers.sort();
        modifiers.dedup();
        Ok(Self { modifiers, key })
    }
}

impl fmt::Display for KeyChord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for modifier in &self.modifiers {
            write!(f, "{modifier}+")?;
        }
        match self.key {
            Key::Named(key) => write!(f, "{key}"),
            Key::Function(number) => write!(f, "f{number}"),
            Key::Character('+') => f.write_str("plus"),
            Key::Character(character) => write!(f, "{character}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chord_has_one_text_form() {
        for (text, expected) in [
            ("Back", "back"),
            ("app_switch", "recents"),
            ("Shift + Control + T", "ctrl+shift+t"),
            ("cmd+plus", "meta+plus"),
            ("f", "f"),
            ("F12", "f12"),
        ] {
            let chord: KeyChord = text.parse().unwrap();
            assert_eq!(chord.to_string(), expected);
            assert_eq!(expected.parse(), Ok(chord));
        }
    }

    #[test]
    fn unknown_key_is_rejected() {
        for text in ["", "ctrl", "ctrl+", "a+b", "f0", "f25", "é", "power"] {
            assert_eq!(text.parse::<KeyChord>(), Err(UnknownKey(text.into())));
        }
    }
}
