//! Gemini's Interactions API, which tapscope reads in logs but does not call.
//!
//! Its calls are `function_call` items, which the OpenAI Responses codec decodes.

use super::{RawJson, RawObject, Speaker};

/// The field of an interaction that lists its steps.
pub const STEPS_FIELD: &str = "steps";
/// The same list in the API's first version, where it holds content blocks.
pub const OUTPUTS_FIELD: &str = "outputs";

/// Whether `object` is an interaction whose list `field` holds this API's items. Other formats
/// use the same field names.
pub fn has_items(object: &RawObject, field: &str) -> bool {
    let is_item = |item: &RawObject| match &*item.type_name() {
        "function_call" => item.contains("arguments"),
        "model_output" | "user_input" => item.contains("content"),
        "text" => field == OUTPUTS_FIELD,
        _ => false,
    };
    object.get_objects(field).iter().any(is_item)
}

pub(super) fn decode_speaker(step: &RawObject) -> Option<Speaker> {
    match &*step.type_name() {
        "user_input" => Some(Speaker::User),
        "model_output" => Some(Speaker::Model),
        "function_result" => Some(Speaker::Other),
        _ => None,
    }
}

pub(super) fn find_image<'a>(block: &RawObject<'a>) -> Option<RawJson<'a>> {
    (block.type_name() == "image").then(|| block.get_first(&["data", "uri"]))?
}

pub(super) fn is_reasoning(step: &RawObject) -> bool {
    step.type_name() == "thought"
}
