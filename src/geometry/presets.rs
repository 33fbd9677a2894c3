//! The spaces that known models use by default. A prompt or a relay can change any of them.

use super::{CoordinateUnit, Resize};

/// The default coordinate space of a model.
#[derive(Debug)]
pub struct Preset {
    /// The name that the notation accepts.
    pub name: &'static str,
    /// The models that it covers.
    pub models: &'static str,
    /// No preset swaps axes, because the action parser normalizes each format to x first.
    pub unit: CoordinateUnit,
    /// The assumption that no primary source confirms, if any.
    pub unconfirmed: Option<&'static str>,
}

const fn preset(name: &'static str, models: &'static str, unit: CoordinateUnit) -> Preset {
    Preset { name, models, unit, unconfirmed: None }
}

const fn claude_resize(max_edge: u32, max_tokens: u32) -> CoordinateUnit {
    CoordinateUnit::Resize(Resize::Claude { max_edge, max_tokens })
}

const fn smart_resize(min_pixels: u32, max_pixels: u32) -> CoordinateUnit {
    CoordinateUnit::Resize(Resize::Smart { factor: 28, min_pixels, max_pixels })
}

const fn openai_patch(max_edge: u32, max_patches: Option<u32>) -> CoordinateUnit {
    CoordinateUnit::Resize(Resize::OpenAiPatch { max_edge, max_patches })
}

const fn openai_preset(name: &'static str, models: &'static str, unit: CoordinateUnit) -> Preset {
    preset(name, models, unit).with_unconfirmed("that responses are in the resized image's pixels")
}

const GRID_1000: CoordinateUnit = CoordinateUnit::grid(1000.0);
const FRACTIONS: CoordinateUnit = CoordinateUnit::grid(1.0);
const QWEN_RESIZE: CoordinateUnit = smart_resize(3136, 12_845_056);
const OPENAI_TILE: CoordinateUnit =
    CoordinateUnit::Resize(Resize::OpenAiTile { max_edge: 2048, short_edge: 768 });

const THIRD_PARTY_GRID: &str = "the grid, seen only in third-party harnesses";

pub const PRESETS: &[Preset] = &[
    preset("claude-4.7", "Claude 4.7 and later", claude_resize(2576, 4784)),
    preset("claude-4.6", "Claude 4.6 and earlier", claude_resize(1568, 1568)),
    openai_preset(
        "gpt-6-astra",
        "gpt-6-astra, detail auto or original",
        openai_patch(65_535, None),
    ),
    openai_preset("gpt-6-astra-high", "gpt-6-astra, detail high", openai_patch(65_535, Some(2500))),
    preset("gpt-6", "other gpt-6 models, detail auto or original", openai_patch(65_535, None))
        .with_unconfirmed("that they resize as gpt-6-astra does"),
    openai_preset("gpt-5.6", "gpt-5.6, detail auto or original", openai_patch(65_535, None)),
    openai_preset(
        "gpt-5.5",
        "gpt-5.5, and gpt-5.4 at detail original",
        openai_patch(6000, Some(10_000)),
    ),
    openai_preset(
        "gpt-5.4",
        "gpt-5.4, and gpt-5.5 or 5.6 at detail high",
        openai_patch(2048, Some(2500)),
    ),
    openai_preset("gpt-5.2", "gpt-5.2, and gpt-5.4 at detail low", openai_patch(2048, Some(6144))),
    openai_preset("gpt-4.1-mini", "gpt-4.1-mini", openai_patch(2048, Some(6144))),
    openai_preset("gpt-5.1", "gpt-5.1", OPENAI_TILE),
    openai_preset("gpt-4.1", "gpt-4.1", OPENAI_TILE),
    openai_preset("gpt-4o", "gpt-4o", OPENAI_TILE),
    openai_preset("gpt-low", "gpt-5.5 and later, detail low", openai_patch(512, None)),
    preset("gemini", "Gemini", GRID_1000),
    preset("gemma-4", "Gemma 4", GRID_1000).with_unconfirmed("that box_2d gives y first"),
    preset("paligemma", "PaliGemma", CoordinateUnit::grid(1024.0))
        .with_unconfirmed("that its tokens give y first"),
    preset("qwen2-vl", "Qwen2-VL", GRID_1000),
    preset("qwen2.5-vl", "Qwen2.5-VL, the model's own budget", QWEN_RESIZE),
    preset(
        "qwen2.5-vl-transformers",
        "Qwen2.5-VL, transformers' default",
        smart_resize(3136, 1_003_520),
    ),
    preset("qwen2.5-vl-llama.cpp", "Qwen2.5-VL on llama.cpp", smart_resize(6272, 3_211_264)),
    preset("qwen3-vl", "Qwen3-VL", GRID_1000),
    preset(
        "qwen3-vl-mobile",
        "Qwen3-VL, as its mobile example divides",
        CoordinateUnit::grid(999.0),
    ),
    preset("qwen3.5", "Qwen3.5 and later", GRID_1000)
        .with_unconfirmed("the grid, which third-party harnesses divide by 1000 or by 999"),
    preset("ui-tars-1.0", "UI-TARS 1.0", GRID_1000),
    preset("ui-tars-1.5", "UI-TARS 1.5", smart_resize(78_400, 12_845_056)),
    preset("glm-v", "GLM-4.1V and 4.5V", GRID_1000),
    preset("autoglm", "AutoGLM", GRID_1000),
    preset("mai-ui", "MAI-UI", GRID_1000),
    preset("agentcpm", "AgentCPM-GUI", GRID_1000),
    preset("molmo", "Molmo", CoordinateUnit::grid(100.0)),
    preset("molmo2", "Molmo 2", GRID_1000),
    preset("florence-2", "Florence-2", CoordinateUnit::Bins(1000.0)),
    preset("moondream", "Moondream", FRACTIONS),
    preset("showui", "ShowUI", FRACTIONS),
    preset("seeclick", "SeeClick", FRACTIONS),
    preset("os-atlas", "OS-Atlas", GRID_1000),
    preset("uground", "UGround V1", GRID_1000),
    preset("aguvis", "Aguvis", FRACTIONS)
        .with_unconfirmed("the grid, seen only in third-party traces"),
    preset("opencua", "OpenCUA 7B and 32B", QWEN_RESIZE),
    preset("opencua-qwen2", "OpenCUA Qwen2-7B", FRACTIONS),
    preset("opencua-a3b", "OpenCUA A3B", FRACTIONS),
    preset("holo1", "Holo 1 and 1.5", QWEN_RESIZE),
    preset("holo2", "Holo2", GRID_1000),
    preset("fara", "Fara-7B", QWEN_RESIZE),
    preset("fara1.5", "Fara1.5", GRID_1000),
    preset("gui-owl", "GUI-Owl 7B and 32B", QWEN_RESIZE)
        .with_unconfirmed("that the pixel budget is Qwen2.5-VL's"),
    preset("gui-owl-1.5", "GUI-Owl 1.5", GRID_1000),
    preset("ui-venus-1.5", "UI-Venus 1.5", GRID_1000),
    preset("ui-venus-2", "UI-Venus 2", GRID_1000),
    preset("gelab", "GELab-Zero", GRID_1000),
    preset("kimi", "Kimi", FRACTIONS).with_unconfirmed(THIRD_PARTY_GRID),
    preset("doubao", "Doubao Seed", GRID_1000).with_unconfirmed(THIRD_PARTY_GRID),
    preset("deepseek", "DeepSeek", GRID_1000).with_unconfirmed(THIRD_PARTY_GRID),
];

impl Preset {
    const fn with_unconfirmed(self, assumption: &'static str) -> Self {
        Self { unconfirmed: Some(assumption), ..self }
    }

    /// Finds a preset by name, ignoring ASCII case.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name))
    }

    /// Infers the preset from a model id, such as `anthropic/claude-opus-4-7`.
    pub fn for_model(model: &str) -> Option<&'static Self> {
        let model = model.to_lowercase();
        if let Some((_, rest)) = model.split_once("claude") {
            // A date overflows `u8`, so it is not parsed as a version.
            let words = rest.split(|character: char| !character.is_ascii_digit());
            let mut numbers = words.filter_map(|word| word.parse::<u8>().ok());
            let major = numbers.next()?;
            let minor = numbers.next().unwrap_or(0);
            return Self::from_name(if (major, minor) >= (4, 7) {
                "claude-4.7"
            } else {
                "claude-4.6"
            });
        }
        if parse_qwen_version(&model).is_some_and(|version| version >= (3, 5)) {
            return Self::from_name("qwen3.5");
        }
        let strip_separators = |text: &str| text.replace(['-', '_', '.', ' '], "");
        let model = strip_separators(&model);
        let matches =
            PRESETS.iter().filter(|preset| model.contains(&strip_separators(preset.name)));
        matches.max_by_key(|preset| preset.name.len())
    }
}

/// The major and minor version in a lowercase id such as `qwen3.6-plus`. `qwen3-8b` is 3.0.
fn parse_qwen_version(model: &str) -> Option<(u32, u32)> {
    let to_digit = |byte: u8| char::from(byte).to_digit(10);
    match *model.rsplit_once("qwen")?.1.as_bytes() {
        // A parameter count, or a version without its separator as in `qwen25vl`.
        [_, b'b' | b'0'..=b'9', ..] | [_, b'_', _, b'b', ..] => None,
        [major, b'.' | b'_' | b'p', minor, ..] => {
            Some((to_digit(major)?, to_digit(minor).unwrap_or(0)))
        }
        [major, ..] => Some((to_digit(major)?, 0)),
        [] => None,
    }
}
