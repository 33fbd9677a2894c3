//! Reads the messages of a request or a response of any API.

use std::borrow::Cow;

use super::{
    FieldRole, RawJson, RawObject, Speaker, ToolCall, conversation_fields, decode_speaker,
    decode_tool_call, find_image, gemini_interactions, is_reasoning, read_prose,
};
use crate::action::MAX_DEPTH;

/// The fields that name the earlier response, or the conversation, that the server stores.
pub const CONTINUATION_FIELDS: [&str; 3] =
    ["previous_response_id", "previous_interaction_id", "conversation"];

/// The id of what `request` continues, if the server stores its history.
pub fn find_continued_id<'a>(request: &RawObject<'a>) -> Option<Cow<'a, str>> {
    let field = request.get_first(&CONTINUATION_FIELDS)?;
    field.to_str().or_else(|| field.to_object()?.get_str("id"))
}

/// The JSON string with the base64 or the URL of the screenshot that the next action refers to.
///
/// That is the last image of `request`, other than the enlarged crop that a zoom returns.
pub fn find_latest_screenshot<'a>(request: &RawObject<'a>) -> Option<RawJson<'a>> {
    select_screenshot(&list_items(request, Speaker::User), &[])
}

/// Like [`find_latest_screenshot`]. `stored_zoom_ids` are the zoom calls that only the server has.
pub fn select_screenshot<'a>(
    items: &[MessageItem<'a>],
    stored_zoom_ids: &[String],
) -> Option<RawJson<'a>> {
    let mut zoom_ids: Vec<&str> = stored_zoom_ids.iter().map(String::as_str).collect();
    let mut follows_zoom = false;
    let mut screenshot = None;
    for item in items {
        match item {
            MessageItem::Call(call) => {
                follows_zoom = call.is_zoom();
                // An id such as `call_0` recurs in later turns.
                zoom_ids.retain(|id| Some(*id) != call.id.as_deref());
                zoom_ids.extend(call.id.as_deref().filter(|_| follows_zoom));
            }
            MessageItem::Image { image, answered_id } => {
                let is_crop =
                    answered_id.as_deref().map_or(follows_zoom, |id| zoom_ids.contains(&id));
                follows_zoom = false;
                if !is_crop {
                    screenshot = Some(*image);
                }
            }
            MessageItem::Text { speaker: Speaker::User | Speaker::Model, .. } => {
                follows_zoom = false
            }
            MessageItem::Text { .. } | MessageItem::Reasoning(_) => {}
        }
    }
    screenshot
}

/// One part of a message.
#[derive(Clone, Debug)]
pub enum MessageItem<'a> {
    /// `text` is a JSON string.
    Text {
        speaker: Speaker,
        text: RawJson<'a>,
    },
    Reasoning(Vec<String>),
    Call(ToolCall<'a>),
    Image {
        /// A JSON string with base64 or a URL, or the object that names an uploaded file.
        image: RawJson<'a>,
        /// The id of the call whose result it is.
        answered_id: Option<Cow<'a, str>>,
    },
}

/// Lists the items of `body` in order. `speaker` is [`Speaker::Model`] for a response.
pub fn list_items<'a>(body: &RawObject<'a>, speaker: Speaker) -> Vec<MessageItem<'a>> {
    let mut items = Vec::new();
    let scope = Scope { speaker, answered_id: None, depth: 0 };
    let extra_fields: &[&str] = if speaker == Speaker::Model {
        &[gemini_interactions::STEPS_FIELD, gemini_interactions::OUTPUTS_FIELD]
    } else {
        if let Some(system) = body.get_first(&SYSTEM_FIELDS) {
            visit_value(system, &Scope { speaker: Speaker::Other, ..scope.clone() }, &mut items);
        }
        // Ollama's /api/generate.
        &["prompt"]
    };
    for value in extra_fields.iter().filter_map(|name| body.get(name)) {
        visit_value(value, &scope, &mut items);
    }
    visit_fields(body, &scope, &mut items);
    items
}

const SYSTEM_FIELDS: [&str; 4] =
    ["system", "instructions", "systeminstruction", "system_instruction"];

/// What a value inherits from the objects that contain it.
#[derive(Clone)]
struct Scope<'a> {
    speaker: Speaker,
    answered_id: Option<Cow<'a, str>>,
    depth: usize,
}

fn visit_value<'a>(value: RawJson<'a>, scope: &Scope<'a>, items: &mut Vec<MessageItem<'a>>) {
    if value.0.starts_with('"') {
        items.push(MessageItem::Text { speaker: scope.speaker, text: value });
    } else if scope.depth < MAX_DEPTH {
        for object in value.to_object().into_iter().chain(value.to_objects()) {
            visit_object(&object, scope, items);
        }
    }
}

fn visit_object<'a>(object: &RawObject<'a>, outer: &Scope<'a>, items: &mut Vec<MessageItem<'a>>) {
    if let Some(call) = decode_tool_call(object) {
        return items.push(MessageItem::Call(call));
    }
    if let Some(image) = find_image(object).or_else(|| find_uploaded_image(object)) {
        return items.push(MessageItem::Image { image, answered_id: outer.answered_id.clone() });
    }
    if is_reasoning(object) {
        return items.push(MessageItem::Reasoning(read_prose(object)));
    }
    let answered_id =
        object.get_first(&["tool_use_id", "tool_call_id", "call_id"]).and_then(RawJson::to_str);
    let scope = Scope {
        // The content of a tool result or a system prompt is nobody's message, whatever its role.
        speaker: decode_speaker(object)
            .filter(|_| outer.speaker != Speaker::Other)
            .unwrap_or(outer.speaker),
        answered_id: answered_id.or_else(|| outer.answered_id.clone()),
        depth: outer.depth + 1,
    };
    if let Some(reasoning) = super::detect::find_reasoning_text(object) {
        items.push(MessageItem::Reasoning(vec![reasoning.into()]));
    }
    // A tool's result in Gemini's Interactions API is in `result`.
    if let Some(value) = object.get_first(&["text", "result"]) {
        visit_value(value, &scope, items);
    }
    visit_fields(object, &scope, items);
}

fn visit_fields<'a>(object: &RawObject<'a>, scope: &Scope<'a>, items: &mut Vec<MessageItem<'a>>) {
    for (name, role) in conversation_fields() {
        let Some(value) = object.get(name) else { continue };
        let speaker = if *role == FieldRole::ToolResult { Speaker::Other } else { scope.speaker };
        visit_value(value, &Scope { speaker, ..scope.clone() }, items);
    }
    // Ollama lists images apart from the content.
    for image in object.get("images").map_or_default(RawJson::to_items) {
        items.push(MessageItem::Image { image, answered_id: scope.answered_id.clone() });
    }
}

/// The reference of an image `block` that only names an uploaded file.
fn find_uploaded_image<'a>(block: &RawObject<'a>) -> Option<RawJson<'a>> {
    let is_image = matches!(&*block.type_name(), "input_image" | "computer_screenshot")
        || block
            .get_first(&["filedata", "file_data"])
            .is_some_and(|file| file.0.contains("image/"));
    is_image.then(|| block.json())
}
