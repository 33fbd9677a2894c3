//! Decodes a stream event of any API into operations on channels.
//!
//! A channel is one text or one call whose content arrives in fragments.

use std::borrow::Cow;

use super::{
    CorrectionFailure,
    value::{ModelValue, ValueHeader, ValueKind, strip_quotes},
    walk::{decode_call, find_function, list_response_values},
};
use crate::protocol::{RawJson, RawObject, is_reasoning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelKey {
    /// The index of the choice, the content block or the output item.
    pub group: u64,
    pub member: Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Text(u64),
    Call(u64),
}

pub enum Operation<'a> {
    /// Opens a call, or repeats or completes the header of the open one.
    Declare(ChannelKey, ValueHeader),
    /// Appends the escaped content of a JSON string.
    Append(ChannelKey, &'a str),
    /// Ends a channel, with a copy of its whole content.
    CloseWithCopy(ChannelKey, RawJson<'a>),
    CloseGroup(u64),
    /// Ends a group that the server has withdrawn.
    WithdrawGroup(u64),
    CloseAll,
    /// An error ends the stream.
    Abort,
    /// A value that the event contains whole.
    Convert(ModelValue<'a>),
    Fail(CorrectionFailure),
}

#[derive(Default)]
pub struct StreamEvent<'a> {
    pub operations: Vec<Operation<'a>>,
    pub response_id: Option<Cow<'a, str>>,
    /// Whether the event has no information other than one fragment.
    pub is_fragment_only: bool,
    /// Whether it must stay behind earlier events, even if it has no operations.
    pub is_ordered: bool,
}

impl<'a> StreamEvent<'a> {
    pub fn decode(event: &RawObject<'a>) -> Self {
        let mut decoded = Self::default();
        let name = event.get_str("event_type").unwrap_or_else(|| event.type_name());
        if matches!(&*name, "ping" | "keepalive") {
            return decoded;
        }
        if name == "error" || event.get("error").is_some() {
            decoded.operations.push(Operation::Abort);
        } else if name.starts_with("response.") {
            decoded.decode_responses_event(event, &name);
        } else if event.contains("choices") {
            decoded.decode_chat_chunk(event);
        } else if event.contains("candidates") {
            decoded.decode_gemini_chunk(event);
        } else if event.contains("done") {
            decoded.decode_ollama_chunk(event);
        } else if !name.is_empty() {
            decoded.decode_block_event(event, &name);
        }
        decoded
    }

    fn append_fragment(&mut self, group: u64, member: Member, json: Option<RawJson<'a>>) {
        let fragment = json.and_then(strip_quotes);
        // An empty fragment of a call can be in the event that has its id and its name.
        let fragment =
            fragment.filter(|text| !text.is_empty() || matches!(member, Member::Call(_)));
        let key = ChannelKey { group, member };
        self.operations.extend(fragment.map(|fragment| Operation::Append(key, fragment)));
    }

    fn convert_values(&mut self, object: &RawObject<'a>) {
        self.operations.extend(list_response_values(object).into_iter().map(Operation::Convert));
    }

    fn declare_call(&mut self, group: u64, index: u64, header: ValueHeader) {
        let key = ChannelKey { group, member: Member::Call(index) };
        self.operations.push(Operation::Declare(key, header));
    }

    /// Anthropic Messages and Gemini Interactions.
    fn decode_block_event(&mut self, event: &RawObject<'a>, name: &str) {
        self.is_ordered = true;
        let group = event.get_number("index").unwrap_or(0);
        let get_object = |names: &[&str]| event.get_first(names)?.to_object();
        if matches!(name, "message_stop" | "interaction.completed" | "interaction.complete")
            || event.get_object("delta").is_some_and(|delta| delta.get("stop_reason").is_some())
        {
            self.operations.push(Operation::CloseAll);
        }
        if let Some(response) = get_object(&["message", "interaction"]) {
            self.response_id = response.get_str("id");
            self.convert_values(&response);
        } else if let Some(block) = get_object(&["content_block", "step"]) {
            self.operations.push(Operation::CloseGroup(group));
            if let Some((header, _)) = decode_call(&block) {
                self.declare_call(group, 0, header);
            } else if block.type_name().ends_with("tool_use") {
                self.declare_call(group, 0, ValueHeader::from_kind(ValueKind::ServerInput));
            }
            if block.type_name() == "text" {
                self.append_fragment(group, Member::Text(0), block.get("text"));
            } else {
                self.convert_values(&block);
            }
        } else if let Some(delta) = event.get_object("delta") {
            self.is_fragment_only =
                has_only_fields(&delta, &["type", "text", "partial_json", "arguments"]);
            match &*delta.type_name() {
                "text" | "text_delta" => {
                    self.append_fragment(group, Member::Text(0), delta.get("text"))
                }
                "input_json_delta" | "arguments_delta" => {
                    let fragment = delta.get_first(&["partial_json", "arguments"]);
                    self.append_fragment(group, Member::Call(0), fragment);
                }
                _ => self.convert_values(&delta),
            }
        } else if event.get("incomplete") == Some(RawJson("true")) {
            self.operations.push(Operation::WithdrawGroup(group));
        } else if matches!(name, "content_block_stop" | "step.stop" | "content.stop") {
            self.operations.push(Operation::CloseGroup(group));
        }
    }

    fn decode_responses_event(&mut self, event: &RawObject<'a>, name: &str) {
        self.is_ordered = true;
        let group = event.get_number("output_index").unwrap_or(0);
        let (subject, stage) = name.trim_prefix("response.").rsplit_once('.').unwrap_or_default();
        let member = match subject {
            "output_text" => Some(Member::Text(event.get_number("content_index").unwrap_or(0))),
            "function_call_arguments" | "custom_tool_call_input" => Some(Member::Call(0)),
            _ => None,
        };
        if let Some(member) = member {
            if stage == "delta" {
                self.is_fragment_only = true;
                self.append_fragment(group, member, event.get("delta"));
            } else if let Some(copy) = event.get_first(&["text", "arguments", "input"]) {
                self.operations.push(Operation::CloseWithCopy(ChannelKey { group, member }, copy));
            }
        } else if let Some(item) = event.get_first(&["item", "part"]).and_then(RawJson::to_object) {
            if stage == "done" {
                self.operations.push(Operation::CloseGroup(group));
            } else if let Some((header, _)) = decode_call(&item) {
                self.declare_call(group, 0, header);
            }
            self.convert_values(&item);
        } else if let Some(response) = event.get_object("response") {
            if matches!(name, "response.completed" | "response.incomplete" | "response.failed") {
                self.operations.push(Operation::CloseAll);
            }
            self.response_id = response.get_str("id");
            self.convert_values(&response);
        }
    }

    fn decode_chat_chunk(&mut self, chunk: &RawObject<'a>) {
        let choices = chunk.get_objects("choices");
        self.is_fragment_only = choices.len() == 1 && chunk.get("usage").is_none();
        for choice in choices {
            let group = choice.get_number("index").unwrap_or(0);
            let delta = choice.get_object("delta").unwrap_or_default();
            self.is_fragment_only &= has_only_fields(&choice, &["index", "delta"])
                && has_only_fields(&delta, &["content", "tool_calls", "function_call"]);
            self.append_fragment(group, Member::Text(0), delta.get("content"));
            for block in delta.get_objects("content") {
                self.is_fragment_only = false;
                if !is_reasoning(&block) {
                    self.append_fragment(group, Member::Text(0), block.get("text"));
                }
            }
            let deprecated_call = delta.get("function_call").map(|_| delta.clone());
            for call in delta.get_objects("tool_calls").into_iter().chain(deprecated_call) {
                self.decode_chat_call(group, &call);
            }
            if choice.get_text("finish_reason").is_some() {
                self.operations.push(Operation::CloseGroup(group));
            }
            self.convert_values(&choice);
        }
    }

    fn decode_chat_call(&mut self, group: u64, call: &RawObject<'a>) {
        let index = call.get_number("index").unwrap_or(0);
        self.is_fragment_only &=
            has_only_fields(call, &["index", "id", "type", "function", "function_call"]);
        let Some((header, arguments)) = decode_call(call) else {
            self.is_fragment_only = false;
            let call_id = call.get_text("id").map(Into::into);
            let header = ValueHeader { call_id, ..ValueHeader::from_kind(ValueKind::Arguments) };
            return self.declare_call(group, index, header);
        };
        match arguments {
            Some(json) if strip_quotes(json).is_none() => {
                self.operations.push(Operation::Convert(ModelValue::new(header, json)));
            }
            fragment => {
                self.is_fragment_only &= fragment.is_some();
                self.declare_call(group, index, header);
                self.append_fragment(group, Member::Call(index), fragment);
            }
        }
    }

    fn decode_gemini_chunk(&mut self, chunk: &RawObject<'a>) {
        let candidates = chunk.get_objects("candidates");
        self.is_fragment_only = candidates.len() == 1;
        for candidate in candidates {
            let group = candidate.get_number("index").unwrap_or(0);
            self.is_fragment_only &= has_only_fields(&candidate, &["index", "content"]);
            for part in candidate.get_object("content").unwrap_or_default().get_objects("parts") {
                self.is_fragment_only &= has_only_fields(&part, &["text"]);
                if let Some(function) = find_function(&part) {
                    if function.contains("partialargs") {
                        self.operations.push(Operation::Fail(CorrectionFailure::PartialArguments));
                    }
                    self.is_ordered = true;
                    // The call ends the text, as it does in a whole response.
                    self.operations.push(Operation::CloseGroup(group));
                    self.convert_values(&part);
                } else if !is_reasoning(&part) {
                    self.append_fragment(group, Member::Text(0), part.get("text"));
                }
            }
            if candidate.get_text("finishreason").is_some() {
                self.operations.push(Operation::CloseGroup(group));
            }
        }
    }

    fn decode_ollama_chunk(&mut self, chunk: &RawObject<'a>) {
        let message = chunk.get_object("message").unwrap_or_default();
        self.is_fragment_only = has_only_fields(&message, &["role", "content"])
            && has_only_fields(chunk, &["model", "created_at", "message", "response", "done"]);
        self.append_fragment(0, Member::Text(0), message.get("content").or(chunk.get("response")));
        for call in message.get_objects("tool_calls") {
            self.convert_values(&call);
        }
        if chunk.get("done") == Some(RawJson("true")) {
            self.is_fragment_only = false;
            self.operations.push(Operation::CloseAll);
        }
    }
}

/// Whether each field of `object` is in `names`, or is null or empty.
fn has_only_fields(object: &RawObject, names: &[&str]) -> bool {
    (object.fields.iter())
        .all(|(name, value)| names.contains(&&**name) || matches!(value.0, "null" | "\"\"" | "[]"))
}
