//! Joins the body of a response, streamed or not, into its messages.

use serde_json::value::RawValue;

use super::route::Dialect;
use crate::{
    endpoint::proxy::{BodyFormat, CapturedResponse},
    protocol::{self, RawJson, RawObject, StreamAssembler, StreamState},
};

/// The fields in which an API gives the reason that the model stopped.
const STOP_REASON_FIELDS: [&str; 4] =
    ["stop_reason", "finish_reason", "finishreason", "done_reason"];
const TOKEN_LIMIT_REASONS: [&str; 4] =
    ["max_tokens", "MAX_TOKENS", "length", "model_context_window_exceeded"];

/// How a response ended. Of several indications, the last variant takes precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// The body stops before the end of the response.
    #[default]
    Cut,
    /// A later request will retrieve it.
    Queued,
    Complete,
    TokenLimit,
    Failed,
}

impl Ending {
    /// Whether a client may repeat the request.
    pub const fn is_interrupted(self) -> bool {
        matches!(self, Self::Cut | Self::Failed)
    }
}

#[derive(Default)]
pub struct Response {
    pub id: Option<String>,
    pub model: Option<String>,
    /// The JSON object of each alternative.
    pub choices: Vec<String>,
    pub ending: Ending,
}

impl Response {
    pub fn read(captured: &CapturedResponse, dialect: Dialect) -> Self {
        let body = String::from_utf8_lossy(&captured.body);
        let events = match captured.format {
            BodyFormat::ServerSentEvents => protocol::split_server_sent_events(&body),
            BodyFormat::Json | BodyFormat::JsonLines => split_json_values(&body),
        };
        let is_streamed = captured.format != BodyFormat::Json || body.trim_start().starts_with('[');
        let mut response = Self::default();
        let mut stream = StreamAssembler::default();
        let mut whole_response = None;
        for event in events.iter().filter_map(|event| RawObject::parse(event)) {
            let envelope = event
                .get_first(&["message", "response", "interaction"])
                .and_then(RawJson::to_object);
            let envelope =
                envelope.filter(|_| dialect != Dialect::Ollama).unwrap_or_else(|| event.clone());
            let ending = match dialect {
                Dialect::Ollama => {
                    stream.push_ollama_chunk(&event);
                    Ending::Cut
                }
                Dialect::GenerateContent => {
                    stream.push_gemini_chunk(&event);
                    Ending::Cut
                }
                _ if stream.push_event(&event) == StreamState::Complete => Ending::Complete,
                _ => Ending::Cut,
            };
            let ending = match ending.max(read_ending(&event, &envelope)) {
                Ending::Queued if is_streamed => Ending::Cut,
                Ending::Cut if !is_streamed => Ending::Complete,
                ending => ending,
            };
            response.ending = response.ending.max(ending);
            response.read_names(&event, &envelope);
            if ending != Ending::Cut && (!is_streamed || dialect.has_stored_responses()) {
                whole_response = Some(envelope);
            }
        }
        if body.trim_end().ends_with("[DONE]") {
            response.ending = response.ending.max(Ending::Complete);
        }
        let is_complete = response.ending == Ending::Complete;
        response.choices =
            stream.finish(if is_complete { StreamState::Complete } else { StreamState::Open });
        if let Some(whole) = whole_response.filter(|_| response.choices.is_empty()) {
            let choices =
                whole.get("choices").map_or_else(|| vec![whole.json()], RawJson::to_items);
            response.choices = choices.iter().map(|choice| choice.0.into()).collect();
        }
        response
    }

    fn read_names(&mut self, event: &RawObject, envelope: &RawObject) {
        let id =
            envelope.get_first(&["id", "responseid", "interaction_id"]).and_then(RawJson::to_str);
        self.id = self.id.take().or(id.filter(|id| !id.is_empty()).map(Into::into));
        // Anthropic's `fallback` block names the model that takes over.
        let fallback = event.get_object("content_block").and_then(|block| block.get_object("to"));
        if let Some(model) = protocol::decode_model_name(fallback.as_ref().unwrap_or(envelope)) {
            self.model = Some(model.into());
        }
    }
}

/// What `event` says about the end of its response, which is [`Ending::Cut`] if it says nothing.
fn read_ending(event: &RawObject, envelope: &RawObject) -> Ending {
    if event.get("error").is_some() || event.type_name() == "error" {
        return Ending::Failed;
    }
    let status_ending = match envelope.get_str("status").as_deref() {
        Some("queued" | "in_progress") => Ending::Queued,
        Some("completed" | "requires_action") => Ending::Complete,
        Some("incomplete") => Ending::TokenLimit,
        Some("failed" | "cancelled") => Ending::Failed,
        _ if event.get("done") == Some(RawJson("true")) => Ending::Complete,
        _ => Ending::Cut,
    };
    let choices = event.get_first(&["choices", "candidates"]).map_or_default(RawJson::to_objects);
    let delta = event.get_object("delta");
    (choices.iter().chain(&delta).chain([event]))
        .filter_map(|object| object.get_first(&STOP_REASON_FIELDS)?.to_str())
        .map(|reason| match &*reason {
            "" => Ending::Cut,
            "error" => Ending::Failed,
            reason if TOKEN_LIMIT_REASONS.contains(&reason) => Ending::TokenLimit,
            _ => Ending::Complete,
        })
        .fold(status_ending, Ending::max)
}

/// The complete values of one JSON object, of JSON Lines, or of an array that may be cut.
fn split_json_values(mut body: &str) -> Vec<String> {
    let mut values = Vec::new();
    loop {
        body = body.trim_start_matches(['[', ',', ' ', '\t', '\r', '\n']);
        let mut stream = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
        let Some(Ok(value)) = stream.next() else { return values };
        values.push(value.get().into());
        body = &body[stream.byte_offset()..];
    }
}
