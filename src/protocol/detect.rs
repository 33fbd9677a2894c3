//! Decodes blocks of an unknown API by trying every codec. Logs mix APIs, and rarely name them.

use std::{borrow::Cow, sync::LazyLock};

use super::{
    FieldRole, RawJson, RawObject, ToolCall, codec::all_codecs, gemini_interactions,
    openai_responses,
};

/// The author of a message or a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Speaker {
    #[default]
    User,
    Model,
    /// A tool or a system prompt.
    Other,
}

/// The conversation fields of all APIs, each once, in chronological order.
pub fn conversation_fields() -> &'static [(&'static str, FieldRole)] {
    static FIELDS: LazyLock<Vec<(&str, FieldRole)>> = LazyLock::new(|| {
        let mut fields = Vec::new();
        for field in all_codecs().flat_map(|codec| codec.spec().conversation_fields) {
            if !fields.contains(field) {
                fields.push(*field);
            }
        }
        fields.sort_by_key(|(_, role)| *role);
        fields
    });
    &FIELDS
}

pub fn decode_model_name<'a>(object: &RawObject<'a>) -> Option<Cow<'a, str>> {
    all_codecs().find_map(|codec| object.get_text(codec.spec().model_field))
}

/// Returns `None` if `object` does not name its speaker.
pub fn decode_speaker(object: &RawObject) -> Option<Speaker> {
    if all_codecs().any(|codec| codec.is_tool_result(object)) {
        return Some(Speaker::Other);
    }
    let Some(role) = object.get_text("role") else {
        return gemini_interactions::decode_speaker(object);
    };
    Some(if role == "user" {
        Speaker::User
    } else if all_codecs().any(|codec| codec.spec().model_role == role) {
        Speaker::Model
    } else {
        Speaker::Other
    })
}

/// If several codecs accept `block`, prefers one that finds the tool's name.
pub fn decode_tool_call<'a>(block: &RawObject<'a>) -> Option<ToolCall<'a>> {
    all_codecs()
        .filter_map(|codec| codec.decode_tool_call(block))
        .min_by_key(|call| call.name.is_empty())
}

/// Returns the JSON string with the base64 or the URL of an image block.
pub fn find_image<'a>(block: &RawObject<'a>) -> Option<RawJson<'a>> {
    all_codecs()
        .find_map(|codec| codec.find_image(block))
        .or_else(|| gemini_interactions::find_image(block))
}

pub fn is_reasoning(block: &RawObject) -> bool {
    all_codecs().any(|codec| codec.is_reasoning(block)) || gemini_interactions::is_reasoning(block)
}

/// Whether `item` is a call of a built-in computer tool, or the output of one.
pub fn is_computer_item(item: &RawObject) -> bool {
    item.type_name().starts_with(openai_responses::COMPUTER_CALL_TYPE)
}

/// The text and the reasoning in a model's `block`, which may be a whole message.
pub fn read_prose(block: &RawObject) -> Vec<String> {
    let fields =
        ["reasoning_content", "reasoning", "thinking", "summary", "text", "content", "parts"];
    let mut texts = Vec::new();
    for json in fields.iter().filter_map(|name| block.get(name)) {
        texts.extend(json.to_str().map(String::from));
        let parts = json.to_objects();
        let part_texts =
            parts.iter().filter_map(|part| part.get_first(&["thinking", "text"])?.to_str());
        texts.extend(part_texts.map(String::from));
    }
    texts.retain(|text| !text.trim().is_empty());
    texts
}

/// The reasoning that a `message`, or a delta of one, has beside its content.
pub(super) fn find_reasoning_text<'a>(message: &RawObject<'a>) -> Option<Cow<'a, str>> {
    let fields = ["reasoning_content", "reasoning", "thinking"].into_iter();
    fields.filter_map(|name| message.get_str(name)).find(|text| !text.is_empty())
}
