//! Keeps a vendor's resize rule out of a conclusion that the evidence for it does not reach.
//!
//! On screenshots of one size, a rule cannot be told from any other resize to the same size.

use crate::{
    geometry::{CoordinateUnit, Preset, Resize, SecondaryTransform, Size, Space},
    model::Step,
};

/// A word in the names of the models and action formats that `rule` belongs to, if it is a vendor's.
fn list_vendor_words(rule: Resize) -> Option<&'static [&'static str]> {
    match rule {
        Resize::Claude { .. } => Some(&["claude", "anthropic", "opus", "sonnet", "haiku"]),
        Resize::Smart { .. } => Some(&["qwen", "tars"]),
        Resize::OpenAiPatch { .. } | Resize::OpenAiTile { .. } => Some(&["gpt", "openai"]),
        Resize::LongEdge(_) | Resize::ShortEdge(_) | Resize::Area(_) => None,
    }
}

/// Whether `rule` is no vendor's, or the model or the action format of `step` is that vendor's.
fn is_rule_expected(rule: Resize, step: &Step) -> bool {
    let Some(words) = list_vendor_words(rule) else { return true };
    let names = [step.origin.model.as_deref(), step.action.format.map(|format| format.name)];
    names.into_iter().flatten().any(|name| {
        let preset_rule = Preset::for_model(name).and_then(|preset| match preset.unit {
            CoordinateUnit::Resize(rule) => Some(rule),
            _ => None,
        });
        preset_rule.and_then(list_vendor_words) == Some(words)
            || words.iter().any(|word| name.to_lowercase().contains(word))
    })
}

/// The screenshot size of `steps`, if they have only one.
pub fn find_common_size(steps: &[&Step]) -> Option<Size> {
    let mut sizes = steps.iter().filter_map(|step| step.size);
    let first = sizes.next()?;
    sizes.all(|size| size == first).then_some(first)
}

/// `space`, with each vendor's rule that `steps` do not support replaced by the size that it gives.
pub fn remove_unsupported_rules(space: Space, steps: &[&Step]) -> Space {
    let Some(size) = find_common_size(steps) else { return space };
    let input_size = space.compute_input_size(size);
    let replace_unit = |unit| match unit {
        CoordinateUnit::Resize(rule) if !steps.iter().any(|step| is_rule_expected(rule, step)) => {
            let resized = rule.apply(input_size);
            resized.map_or(unit, |resized| CoordinateUnit::Grid(resized.to_f64_array()))
        }
        _ => unit,
    };
    let secondary = space.secondary.map(|secondary| match secondary {
        SecondaryTransform::Then(unit) => SecondaryTransform::Then(replace_unit(unit)),
        SecondaryTransform::Undo(unit) => SecondaryTransform::Undo(replace_unit(unit)),
    });
    Space { unit: replace_unit(space.unit), secondary, ..space }
}
