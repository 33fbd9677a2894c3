//! Lists the texts, the tool calls and the inputs of a request or a response of any API.

use super::value::{ModelValue, ValueHeader, ValueKind, strip_quotes};
use crate::{
    action::MAX_DEPTH,
    protocol::{
        FieldRole, RawJson, RawObject, Speaker, conversation_fields, decode_speaker,
        decode_tool_call, find_image,
        gemini_interactions::{OUTPUTS_FIELD, STEPS_FIELD},
        is_computer_item, is_reasoning,
    },
};

/// The types of a model's blocks that contain its text. Others hold the results of server tools.
const TEXT_TYPES: [&str; 6] = ["", "message", "model_output", "text", "output_text", "input_text"];
/// Ollama's generate API has its text in `response`.
const TEXT_FIELDS: [&str; 4] = ["content", "text", "output_text", "response"];

pub enum Entry<'a> {
    Output(ModelValue<'a>),
    /// A JSON string that a user, a tool or a system prompt contributes.
    InputText(Speaker, RawJson<'a>),
    /// The JSON string with the base64 or the URL of an image.
    Image(RawJson<'a>),
}

/// The entries of `request`, in chronological order.
pub fn list_request_entries<'a>(request: &RawObject<'a>) -> Vec<Entry<'a>> {
    let mut walker = Walker::default();
    walker.visit_object(request, None, 0);
    walker.entries
}

/// The texts and the calls in a `response`, or in one of its blocks.
pub fn list_response_values<'a>(response: &RawObject<'a>) -> Vec<ModelValue<'a>> {
    let mut walker = Walker::default();
    walker.visit_object(response, Some(Speaker::Model), 0);
    let outputs = walker.entries.into_iter().filter_map(|entry| match entry {
        Entry::Output(value) => Some(value),
        _ => None,
    });
    outputs.collect()
}

/// The header of the call in `block`, and its arguments if it has any.
pub fn decode_call<'a>(block: &RawObject<'a>) -> Option<(ValueHeader, Option<RawJson<'a>>)> {
    let build_header = |kind, call_id: Option<&str>, tool_name: &str| ValueHeader {
        kind,
        call_id: call_id.map(Into::into),
        tool_name: tool_name.into(),
    };
    if block.type_name() == "custom_tool_call" {
        let name = block.get_str("name").unwrap_or_default();
        let header = build_header(ValueKind::Verbatim, block.get_str("call_id").as_deref(), &name);
        return Some((header, block.get("input")));
    }
    let call = decode_tool_call(block)?;
    if is_computer_item(block) {
        let header = build_header(ValueKind::Verbatim, call.id.as_deref(), &call.name);
        return Some((header, Some(block.json())));
    }
    let function = find_function(block);
    let arguments = function.as_ref().unwrap_or(block).get_first(&["input", "arguments", "args"]);
    Some((build_header(ValueKind::Arguments, call.id.as_deref(), &call.name), arguments))
}

pub fn find_function<'a>(block: &RawObject<'a>) -> Option<RawObject<'a>> {
    block.get_first(&["function", "functioncall", "function_call"])?.to_object()
}

#[derive(Default)]
struct Walker<'a> {
    entries: Vec<Entry<'a>>,
    /// Whether the last entry is a Gemini text part, which the next part may continue.
    is_after_text_part: bool,
}

impl<'a> Walker<'a> {
    fn push_entry(&mut self, entry: Entry<'a>) {
        self.entries.push(entry);
        self.is_after_text_part = false;
    }

    /// `outer_speaker` is `None` outside the messages of a request.
    fn visit_object(
        &mut self,
        object: &RawObject<'a>,
        outer_speaker: Option<Speaker>,
        depth: usize,
    ) {
        if depth > MAX_DEPTH || is_reasoning(object) {
            return;
        }
        let speaker = match outer_speaker {
            None | Some(Speaker::Model) => decode_speaker(object).or(outer_speaker),
            Some(Speaker::User) => {
                decode_speaker(object).filter(|inner| *inner == Speaker::Other).or(outer_speaker)
            }
            Some(Speaker::Other) => outer_speaker,
        };
        if matches!(speaker, None | Some(Speaker::Model))
            && let Some((header, arguments)) = decode_call(object)
        {
            if let Some(arguments) = arguments {
                self.push_entry(Entry::Output(ModelValue::new(header, arguments)));
            }
            // A Chat message with the deprecated `function_call` can have content too.
            if !object.contains("role") {
                return;
            }
        }
        let is_model = speaker == Some(Speaker::Model);
        if !is_model {
            self.visit_input(object, speaker.unwrap_or_default());
        } else if TEXT_TYPES.contains(&&*object.type_name()) {
            self.visit_model_text(object);
        } else {
            return;
        }

        // A response can repeat the input of its request.
        let is_history = |role| matches!(role, FieldRole::History | FieldRole::IncrementalHistory);
        let names = (conversation_fields().iter())
            .filter(|(_, role)| !(is_model && is_history(*role)))
            .map(|(name, _)| *name);
        let mut visited_names = Vec::new();
        for name in names.chain([STEPS_FIELD, OUTPUTS_FIELD, "result"]) {
            if let Some(field) = object.get(name).filter(|_| !visited_names.contains(&name)) {
                visited_names.push(name);
                for child in field.to_object().into_iter().chain(field.to_objects()) {
                    self.visit_object(&child, speaker, depth + 1);
                }
            }
        }
    }

    fn visit_model_text(&mut self, object: &RawObject<'a>) {
        let is_part = object.contains("text") && !object.contains("type");
        for json in TEXT_FIELDS.iter().filter_map(|name| object.get(name)) {
            let Some(content) = strip_quotes(json) else { continue };
            // The Gemini SDKs store each chunk of a streamed text as a message of its own.
            if let Some(Entry::Output(text)) = self.entries.last_mut()
                && is_part
                && self.is_after_text_part
            {
                text.pieces.push(content);
            } else {
                self.push_entry(Entry::Output(ModelValue::new(ValueHeader::default(), json)));
                self.is_after_text_part = is_part;
            }
        }
        // Candidates are alternatives, so one does not continue another.
        if object.contains("content") {
            self.is_after_text_part = false;
        }
    }

    fn visit_input(&mut self, object: &RawObject<'a>, speaker: Speaker) {
        self.is_after_text_part = false;
        let fields = ["content", "text", "input", "output", "prompt"];
        let texts = fields.iter().filter_map(|name| object.get(name));
        for json in texts.filter(|json| strip_quotes(*json).is_some()) {
            self.push_entry(Entry::InputText(speaker, json));
        }
        let listed_images = object.get("images").map_or_default(RawJson::to_items);
        self.entries.extend(find_image(object).into_iter().chain(listed_images).map(Entry::Image));
    }
}
