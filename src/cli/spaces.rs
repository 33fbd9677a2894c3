//! `tapscope spaces`.

use anyhow::Result;
use serde_json::{Value, json};

use super::output::{Output, TableAlignment};
use crate::{
    action::ACTION_FORMATS,
    geometry::{PRESETS, Preset},
};

/// Table rows: a notation and its meaning.
const NOTATION_ROWS: &[[&str; 2]] = &[
    ["pixels", "screenshot pixels; also coord_scale 0"],
    ["grid:N", "pixel = v * size / N; also coord_scale N"],
    ["grid:WxH", "the same for each axis: the model saw a W×H image"],
    ["normalized", "pixel = v / 1000 * (size - 1)"],
    ["scale:KX,KY", "predicted = k * pixel"],
    ["ratio:R", "pixel = v * R, for a device pixel ratio"],
    ["bins:N", "pixel = (v + 0.5) * size / N"],
    ["aligned:WxH", "pixels of a W×H copy with aligned corners"],
    [
        "resize:RULE,KEY=N,…",
        "pixels after claude, smart_resize, openai_patch, openai_tile, long_edge, short_edge or \
         area",
    ],
    ["…+yx", "y comes first"],
    ["…+then:UNIT, …+undo:UNIT", "a second conversion, or its inverse"],
    ["…+letterbox:WxH", "the image was centered on a W×H canvas"],
    ["…+turn:90", "the image was rotated clockwise"],
    ["…+crop:X,Y,W,H", "the model saw only this area"],
    ["…+offset:DX,DY", "pixels added last"],
];

pub fn print_spaces(output: &mut Output) -> Result<()> {
    let presets: Vec<_> = PRESETS.iter().map(serialize_preset).collect();
    let format_names: Vec<_> = ACTION_FORMATS.iter().map(|format| format.name).collect();
    output.print_result(&json!({"presets": presets, "families": format_names}), |output| {
        output.print_table(NOTATION_ROWS, TableAlignment::Left)?;
        output.print_line("\nPresets (* is unconfirmed)")?;
        output.print_table(PRESETS.iter().map(format_preset_row), TableAlignment::Left)?;
        output.print_line(format_args!("\nAction formats: {}", format_names.join(", ")))
    })
}

fn serialize_preset(preset: &Preset) -> Value {
    json!({
        "name": preset.name,
        "models": preset.models,
        "space": preset.unit.to_string(),
        "unconfirmed": preset.unconfirmed,
    })
}

fn format_preset_row(preset: &Preset) -> [String; 3] {
    let suffix = if preset.unconfirmed.is_some() { " *" } else { "" };
    [format!("{}{suffix}", preset.name), preset.models.into(), preset.unit.to_string()]
}
