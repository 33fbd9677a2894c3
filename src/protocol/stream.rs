//! Joins the events of a streamed response, of any API, into one response.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use serde_json::{Value, json};

use super::{
    RawJson, RawObject, decode_model_name, decode_tool_call, detect::find_reasoning_text,
    is_reasoning, read_prose,
};

/// The `data` of each event of a `text/event-stream` body, without OpenAI's `[DONE]` marker.
pub fn split_server_sent_events(body: &str) -> Vec<String> {
    let mut events = super::sse::split_event_data(body);
    events.retain(|data| !matches!(&**data, "" | "[DONE]"));
    events
}

/// Whether `object` is a part of a streamed response.
///
/// A chunk of Gemini's generateContent looks like a whole response, so it does not count.
pub fn is_stream_event(object: &RawObject) -> bool {
    detect_dialect(object).is_some()
}

#[derive(Clone, Copy)]
enum Dialect {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    GeminiInteractions,
    Ollama,
}

fn detect_dialect(event: &RawObject) -> Option<Dialect> {
    let type_name = event.type_name();
    let is_interaction_event =
        |name: &str| name.starts_with("step.") || name.starts_with("interaction.");
    if type_name.starts_with("content_block_")
        || matches!(&*type_name, "message_start" | "message_delta" | "message_stop" | "ping")
    {
        Some(Dialect::Anthropic)
    } else if type_name.starts_with("response.") && type_name != "response.create" {
        Some(Dialect::OpenaiResponses)
    } else if event.get_str("event_type").is_some_and(|name| is_interaction_event(&name))
        && event.get_first(&["index", "interaction", "interaction_id"]).is_some()
    {
        Some(Dialect::GeminiInteractions)
    } else if event.get("done") == Some(RawJson("false")) && event.contains("created_at") {
        Some(Dialect::Ollama)
    } else {
        let is_delta = |choice: &RawObject| choice.contains("delta") && !choice.contains("message");
        event.get_objects("choices").first().is_some_and(is_delta).then_some(Dialect::OpenaiChat)
    }
}

/// The state of a stream after an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamState {
    /// The object is no event, or it holds a whole response. The caller must read it.
    NotConsumed,
    Open,
    Complete,
}

/// A tool call whose arguments arrive in fragments.
struct PartialCall {
    /// The call as it started.
    block: Value,
    arguments: String,
    progress: CallProgress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallProgress {
    /// An event will end it.
    AwaitingStop,
    /// It has no end of its own, and is finished once its arguments are valid JSON.
    AwaitingArguments,
    Finished,
}

impl PartialCall {
    fn is_finished(&self) -> bool {
        match self.progress {
            CallProgress::AwaitingStop => false,
            CallProgress::AwaitingArguments => RawObject::parse(&self.arguments).is_some(),
            CallProgress::Finished => true,
        }
    }
}

/// One of the alternative responses.
#[derive(Default)]
struct Choice {
    text: String,
    reasoning: String,
    /// The offset in `text` of the latest block.
    block_offset: usize,
    /// The parts of `text` whose blocks were withdrawn, in order.
    withdrawn_ranges: Vec<Range<usize>>,
    /// A withdrawn call is `None`.
    calls: Vec<Option<PartialCall>>,
    /// The position in `calls` of the latest call with each stream index.
    call_positions: HashMap<u64, usize>,
}

impl Choice {
    fn start_call(&mut self, index: u64, block: RawJson, progress: CallProgress) {
        self.call_positions.insert(index, self.calls.len());
        let block = serde_json::from_str(block.0).ok();
        self.calls.push(block.map(|block| PartialCall {
            block,
            arguments: String::new(),
            progress,
        }));
    }

    fn find_call(&mut self, index: u64) -> Option<&mut Option<PartialCall>> {
        self.calls.get_mut(*self.call_positions.get(&index)?)
    }

    fn append_arguments(&mut self, index: u64, fragment: Option<RawJson>) {
        if let Some((Some(call), fragment)) = self.find_call(index).zip(fragment) {
            call.arguments.push_str(&fragment.to_text());
        }
    }

    fn append_text(&mut self, object: &RawObject, field: &str) {
        self.text.push_str(&object.get_str(field).unwrap_or_default());
    }

    /// Adds a block that is complete, or that later deltas with `index` extend.
    fn start_block(&mut self, index: u64, block: &RawObject, progress: CallProgress) {
        self.call_positions.remove(&index);
        self.block_offset = self.text.len();
        if decode_tool_call(block).is_some() {
            self.start_call(index, block.json(), progress);
        } else if is_reasoning(block) {
            self.reasoning.push_str(&read_prose(block).join("\n"));
        } else {
            self.append_text(block, "text");
            block.get_objects("content").iter().for_each(|part| self.append_text(part, "text"));
        }
    }

    /// Adds the `delta` of a Chat Completions chunk, or the `message` of an Ollama chunk.
    fn append_message(&mut self, message: &RawObject) {
        self.append_text(message, "content");
        self.reasoning.push_str(&find_reasoning_text(message).unwrap_or_default());
        for call in message.get_objects("tool_calls") {
            let index = call.get_number("index").unwrap_or(0);
            let function = call.get_object("function").unwrap_or_default();
            // Some relays give parallel calls one index, and others repeat the id in each delta.
            let is_new = match (self.find_call(index), call.get_text("id")) {
                (Some(Some(open_call)), Some(id)) => open_call.block["id"] != *id,
                (Some(Some(open_call)), None) => {
                    function.get_text("name").is_some() && open_call.arguments.ends_with('}')
                }
                _ => true,
            };
            if is_new {
                self.start_call(index, call.json(), CallProgress::AwaitingArguments);
            }
            self.append_arguments(index, function.get("arguments"));
        }
    }

    /// Removes the withdrawn text and, unless `state` is complete, the unfinished calls.
    fn discard_unfinished(&mut self, state: StreamState) {
        for range in self.withdrawn_ranges.drain(..).rev() {
            self.text.replace_range(range, "");
        }
        if state != StreamState::Complete {
            self.calls.retain(|call| call.as_ref().is_some_and(PartialCall::is_finished));
        }
    }

    fn into_message(self) -> Value {
        let complete_call = |PartialCall { mut block, arguments, .. }| {
            if !arguments.is_empty() {
                // `input` takes precedence over any other field with arguments.
                let function = match block.get_mut("function") {
                    Some(function) => function,
                    None => &mut block,
                };
                if let Some(fields) = function.as_object_mut() {
                    fields.shift_remove("arguments");
                    fields.insert("input".into(), arguments.into());
                }
            }
            block
        };
        let text = json!({"type": "text", "text": self.text});
        let calls = self.calls.into_iter().flatten().map(complete_call);
        json!({"role": "assistant", "content": std::iter::once(text).chain(calls).collect::<Value>()})
    }
}

/// Accumulates the events of one streamed response.
#[derive(Default)]
pub struct StreamAssembler {
    model: Option<String>,
    choices: BTreeMap<u64, Choice>,
    /// Number of Chat Completions choices that have a finish reason.
    finished_count: usize,
}

impl StreamAssembler {
    pub fn push_event(&mut self, event: &RawObject) -> StreamState {
        let is_last_ollama_event = !self.choices.is_empty()
            && event.get("done") == Some(RawJson("true"))
            && event.contains("created_at");
        let Some(dialect) =
            detect_dialect(event).or(is_last_ollama_event.then_some(Dialect::Ollama))
        else {
            return StreamState::NotConsumed;
        };
        let envelope = event.get_first(&["message", "response", "interaction"]);
        let envelope = envelope.and_then(RawJson::to_object).unwrap_or_default();
        if let Some(model) = decode_model_name(event).or_else(|| decode_model_name(&envelope)) {
            self.model = Some(model.into());
        }
        let is_complete = match dialect {
            Dialect::Anthropic | Dialect::GeminiInteractions => self.push_block_event(event),
            Dialect::OpenaiChat => self.push_chat_chunk(event),
            Dialect::Ollama => {
                self.push_ollama_chunk(event);
                is_last_ollama_event
            }
            // The final event usually repeats every item.
            Dialect::OpenaiResponses if !envelope.get_objects("output").is_empty() => {
                *self = Self::default();
                return StreamState::NotConsumed;
            }
            Dialect::OpenaiResponses => self.push_item_event(event),
        };
        if is_complete { StreamState::Complete } else { StreamState::Open }
    }

    /// Adds a chunk that the caller knows to be from Ollama's /api/chat or /api/generate.
    pub fn push_ollama_chunk(&mut self, chunk: &RawObject) {
        let choice = self.choices.entry(0).or_default();
        choice.append_message(&chunk.get_object("message").unwrap_or_default());
        choice.append_text(chunk, "response");
        choice.reasoning.push_str(&find_reasoning_text(chunk).unwrap_or_default());
    }

    /// Adds a chunk that the caller knows to be from Gemini's streamGenerateContent.
    pub fn push_gemini_chunk(&mut self, chunk: &RawObject) {
        self.model = decode_model_name(chunk).map(Into::into).or(self.model.take());
        for candidate in chunk.get_objects("candidates") {
            let choice =
                self.choices.entry(candidate.get_number("index").unwrap_or(0)).or_default();
            for part in candidate.get_object("content").unwrap_or_default().get_objects("parts") {
                choice.start_block(0, &part, CallProgress::Finished);
            }
        }
    }

    /// Adds an event of Anthropic or Gemini Interactions. Returns whether it ends the stream.
    fn push_block_event(&mut self, event: &RawObject) -> bool {
        let name = event.get_str("event_type").unwrap_or_else(|| event.type_name());
        let index = event.get_number("index").unwrap_or(0);
        let choice = self.choices.entry(0).or_default();
        if let Some(block) =
            event.get_first(&["content_block", "step"]).and_then(RawJson::to_object)
        {
            choice.start_block(index, &block, CallProgress::AwaitingStop);
        } else if let Some(delta) = event.get_object("delta") {
            choice.append_arguments(index, delta.get_first(&["partial_json", "arguments"]));
            if delta.type_name().starts_with("text") {
                choice.append_text(&delta, "text");
            } else if delta.type_name().starts_with("thought") {
                let summary = delta.get_object("content").unwrap_or(delta);
                choice.reasoning.push_str(&summary.get_str("text").unwrap_or_default());
            } else {
                choice.reasoning.push_str(&find_reasoning_text(&delta).unwrap_or_default());
            }
        } else if event.get("incomplete") == Some(RawJson("true")) {
            if let Some(call) = choice.find_call(index) {
                *call = None;
            } else {
                choice.withdrawn_ranges.push(choice.block_offset..choice.text.len());
                choice.block_offset = choice.text.len();
            }
        } else if matches!(&*name, "content_block_stop" | "step.stop")
            && let Some(Some(call)) = choice.find_call(index)
        {
            call.progress = CallProgress::Finished;
        }
        matches!(&*name, "message_stop" | "interaction.completed")
    }

    /// Returns whether every choice has ended.
    fn push_chat_chunk(&mut self, chunk: &RawObject) -> bool {
        for update in chunk.get_objects("choices") {
            let choice = self.choices.entry(update.get_number("index").unwrap_or(0)).or_default();
            choice.append_message(&update.get_object("delta").unwrap_or_default());
            self.finished_count += usize::from(update.get_text("finish_reason").is_some());
        }
        self.finished_count >= self.choices.len()
    }

    /// Adds an event of OpenAI Responses. Returns whether it ends the stream.
    fn push_item_event(&mut self, event: &RawObject) -> bool {
        let name = event.type_name();
        if name == "response.output_item.done"
            && let Some(item) = event.get_object("item")
        {
            self.choices.entry(0).or_default().start_block(0, &item, CallProgress::Finished);
        }
        matches!(&*name, "response.completed" | "response.incomplete" | "response.failed")
    }

    /// The JSON of each choice that has output, as in [`Self::take_response`] but with its reasoning.
    ///
    /// If `state` is not [`StreamState::Complete`], the stream was cut, and unfinished calls are omitted.
    pub fn finish(self, state: StreamState) -> Vec<String> {
        let to_json = |mut choice: Choice| {
            choice.discard_unfinished(state);
            if choice.text.is_empty() && choice.calls.is_empty() {
                return None;
            }
            let reasoning = std::mem::take(&mut choice.reasoning);
            let mut message = choice.into_message();
            message["reasoning"] = reasoning.into();
            Some(json!({"message": message}).to_string())
        };
        self.choices.into_values().filter_map(to_json).collect()
    }

    /// Takes the events so far as the JSON of a Chat Completions response, if there were any.
    /// Each tool call keeps the shape of its own API.
    pub fn take_response(&mut self) -> Option<String> {
        let Self { model, choices, .. } = std::mem::take(self);
        let to_choice = |choice: Choice| json!({"message": choice.into_message()});
        let choices: Vec<_> = choices.into_values().map(to_choice).collect();
        (!choices.is_empty()).then(|| json!({"model": model, "choices": choices}).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_split_at_blank_lines_with_any_line_ending() {
        let body = ": comment\r\nevent: a\r\ndata: 1\r\ndata:2\r\n\r\ndata: 3\r\rdata: [DONE]\n\n";
        assert_eq!(split_server_sent_events(body), ["1\n2", "3"]);
    }
}
