//! The named action formats.

use std::str::FromStr;

use crate::geometry::{CoordinateUnit, Preset, Space};

/// The syntax in which a model family or a harness writes actions.
#[derive(Debug, PartialEq)]
pub struct ActionFormat {
    /// The name that `--family` accepts.
    pub name: &'static str,
    /// The preset for a null `coord_scale`. `None` means pixels.
    preset: Option<&'static str>,
    /// Whether lists under `point` and `box_2d` give y first.
    pub(super) lists_y_first: bool,
    /// Whether it is inferred from a model's name. The syntax of a response then takes precedence.
    pub(super) is_inferred: bool,
}

const fn format_with(name: &'static str, preset: Option<&'static str>) -> ActionFormat {
    ActionFormat { name, preset, lists_y_first: false, is_inferred: false }
}

/// A format whose preset has the same name.
const fn model_format(name: &'static str) -> ActionFormat {
    format_with(name, Some(name))
}

pub const ACTION_FORMATS: &[ActionFormat] = &[
    format_with("claude", None),
    format_with("openai", None),
    ActionFormat { lists_y_first: true, ..model_format("gemini") },
    ActionFormat { lists_y_first: true, ..model_format("gemma-4") },
    model_format("qwen2-vl"),
    model_format("qwen2.5-vl"),
    model_format("qwen3-vl"),
    // UI-TARS versions share a syntax but not a space. OpenApps assumes pixels.
    format_with("ui-tars", None),
    model_format("glm-v"),
    model_format("autoglm"),
    model_format("mai-ui"),
    model_format("agentcpm"),
    model_format("paligemma"),
    model_format("molmo"),
    model_format("molmo2"),
    model_format("florence-2"),
    model_format("moondream"),
    model_format("showui"),
    model_format("seeclick"),
    model_format("os-atlas"),
    model_format("uground"),
    model_format("aguvis"),
    model_format("opencua"),
    format_with("holo", Some("holo1")),
    model_format("fara"),
    model_format("gelab"),
    model_format("doubao"),
    model_format("deepseek"),
    format_with("browsergym", None),
    format_with("pyautogui", None),
    format_with("tool-call", None),
    format_with("adb", None),
];

impl ActionFormat {
    /// The format for the responses of a Gemini or Gemma model, when the user has chosen none.
    pub const INFERRED_GEMINI: &'static Self =
        &Self { lists_y_first: true, is_inferred: true, ..model_format("gemini") };

    /// The format that the model id `name` implies, if it changes how a response is parsed.
    ///
    /// It only decides the axis order of a bare `{"point": [a, b]}`. A prompt can give any model
    /// any syntax, so a response in another syntax is detected as usual.
    pub fn for_model(name: &str) -> Option<&'static Self> {
        let contains = |family: &[u8]| {
            name.as_bytes().windows(family.len()).any(|part| part.eq_ignore_ascii_case(family))
        };
        (contains(b"gemini") || contains(b"gemma")).then_some(Self::INFERRED_GEMINI)
    }

    /// Finds a format by name, ignoring case and punctuation: `qwen3vl` matches `qwen3-vl`.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        fn normalize_name(text: &str) -> impl Iterator<Item = u8> {
            text.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
        }
        // The parser looks up an exact name for every response.
        let exact_match = ACTION_FORMATS.iter().find(|format| format.name == name);
        exact_match.or_else(|| {
            ACTION_FORMATS
                .iter()
                .find(|format| normalize_name(format.name).eq(normalize_name(name)))
        })
    }

    /// The space for a null `coord_scale`.
    pub fn default_space(&self) -> Space {
        self.preset
            .and_then(Preset::from_name)
            .map_or(CoordinateUnit::Pixels, |preset| preset.unit)
            .into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown action format {name:?}: expected one of {}", list_format_names())]
pub struct UnknownFormatError {
    name: String,
}

fn list_format_names() -> String {
    let names: Vec<_> = ACTION_FORMATS.iter().map(|format| format.name).collect();
    names.join(", ")
}

impl FromStr for &'static ActionFormat {
    type Err = UnknownFormatError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        ActionFormat::from_name(name).ok_or_else(|| UnknownFormatError { name: name.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_name_ignores_case_and_punctuation() {
        assert_eq!(ActionFormat::from_name("Qwen3VL").map(|format| format.name), Some("qwen3-vl"));
    }

    #[test]
    fn every_referenced_preset_exists() {
        for name in ACTION_FORMATS.iter().filter_map(|format| format.preset) {
            assert!(Preset::from_name(name).is_some(), "no preset named {name}");
        }
    }
}
