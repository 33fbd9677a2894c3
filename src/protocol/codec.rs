//! The interface of a vendor API, and the table of those that are supported.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::{
    ModelRequest, ModelResponse, RawJson, RawObject, ToolCall, anthropic::Anthropic,
    gemini::Gemini, ollama::Ollama, openai_chat::OpenaiChat, openai_responses::OpenaiResponses,
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Api {
    /// Anthropic Messages.
    #[default]
    Anthropic,
    /// OpenAI Chat Completions, which vLLM, OpenRouter, Ollama and llama.cpp also implement.
    OpenaiChat,
    /// OpenAI Responses.
    OpenaiResponses,
    /// Gemini generateContent.
    Gemini,
    /// Ollama's own `/api/chat`.
    Ollama,
}

impl Api {
    pub const fn codec(self) -> &'static dyn Codec {
        match self {
            Self::Anthropic => &Anthropic,
            Self::OpenaiChat => &OpenaiChat,
            Self::OpenaiResponses => &OpenaiResponses,
            Self::Gemini => &Gemini,
            Self::Ollama => &Ollama,
        }
    }

    /// Whether this is one of OpenAI's APIs, whose images have a `detail`.
    pub const fn is_openai(self) -> bool {
        matches!(self, Self::OpenaiChat | Self::OpenaiResponses)
    }

    pub fn label(self) -> &'static str {
        self.codec().spec().label
    }
}

pub(super) fn all_codecs() -> impl Iterator<Item = &'static dyn Codec> {
    Api::VARIANTS.iter().map(|api| api.codec())
}

/// The header that carries the API key.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Auth {
    /// `Authorization: Bearer`.
    #[default]
    Bearer,
    /// `x-api-key`.
    XApiKey,
    /// `x-goog-api-key`.
    XGoogApiKey,
    /// `api-key`, as on Azure.
    ApiKey,
}

impl Auth {
    pub const fn header(self) -> &'static str {
        match self {
            Self::Bearer => "authorization",
            Self::XApiKey => "x-api-key",
            Self::XGoogApiKey => "x-goog-api-key",
            Self::ApiKey => "api-key",
        }
    }
}

/// An environment variable that holds an API key, and the header for that key.
#[derive(Clone, Copy, Debug)]
pub struct Credential {
    pub variable: &'static str,
    pub auth: Auth,
}

/// What a field of a request, a response or a message contains, in chronological order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldRole {
    /// The whole conversation so far.
    History,
    /// Messages that may continue a conversation that the server stores.
    IncrementalHistory,
    /// The model's alternative responses.
    Candidates,
    /// The message of one candidate.
    Message,
    /// A message's text or blocks.
    Content,
    /// The blocks of a content object.
    Parts,
    /// The items of a response, or a tool's output.
    Output,
    /// Tool calls that are listed apart from the content.
    ToolCalls,
    ToolResult,
}

/// The constants of one API.
#[derive(Debug)]
pub struct ApiSpec {
    pub label: &'static str,
    pub default_base_url: &'static str,
    /// The environment variable that overrides `default_base_url`.
    pub base_url_variable: &'static str,
    /// What precedes the route, if the base URL lacks it.
    pub version_path: &'static str,
    /// The JSON pointers of the request fields that can limit the output tokens. Never empty.
    pub token_limit_pointers: &'static [&'static str],
    /// In order of precedence. Never empty.
    pub credentials: &'static [Credential],
    /// The name and value of each header that every request needs.
    pub headers: &'static [(&'static str, &'static str)],
    /// The field of a tool definition that holds its JSON Schema.
    pub tool_schema_field: &'static str,
    /// The response field that names the model, in lower case.
    pub model_field: &'static str,
    /// The `role` of the model's messages.
    pub model_role: &'static str,
    /// The fields that contain messages or blocks, in lower case.
    pub conversation_fields: &'static [(&'static str, FieldRole)],
}

/// Encodes and decodes the JSON of one API. A block is one part of a message's content.
pub trait Codec: Sync {
    fn spec(&self) -> &'static ApiSpec;

    /// The end of a request's path, which follows the base URL and the version.
    fn format_route(&self, model: &str) -> String;

    /// Returns `path` without its route, if it ends with one of this API.
    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str>;

    /// Absent top-level fields are null.
    fn encode_request(&self, model: &str, request: &ModelRequest) -> Value;

    /// Returns `None` if `body` is not a response of this API.
    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse>;

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>>;

    /// Returns the JSON string with the base64 or the URL of an image block.
    fn find_image<'a>(&self, block: &RawObject<'a>) -> Option<RawJson<'a>>;

    fn is_reasoning(&self, _block: &RawObject) -> bool {
        false
    }

    /// Whether `block` is a tool's output, whatever the role of its message.
    fn is_tool_result(&self, _block: &RawObject) -> bool {
        false
    }
}

/// Unwraps the `url` or `data` field of `source`, if it is an object with one.
pub(super) fn unwrap_image_source(source: RawJson) -> RawJson {
    source.to_object().and_then(|fields| fields.get_first(&["url", "data"])).unwrap_or(source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::find_image;

    fn find_nested_image<'a>(object: &RawObject<'a>) -> Option<RawJson<'a>> {
        let mut children = crate::protocol::conversation_fields()
            .iter()
            .flat_map(|(name, _)| object.get_objects(name));
        find_image(object).or_else(|| children.find_map(|child| find_nested_image(&child)))
    }

    #[test]
    fn encoded_image_is_found_without_a_copy() {
        let request = ModelRequest {
            system: "system",
            prompt: "prompt",
            media_type: "image/png",
            image_base64: "QUJD",
            detail: Default::default(),
            tool: None,
        };
        // Ollama has no image blocks.
        for api in Api::VARIANTS.iter().filter(|api| **api != Api::Ollama) {
            let text = api.codec().encode_request("model", &request).to_string();
            let image = find_nested_image(&RawObject::parse(&text).unwrap()).unwrap();
            assert!(image.0.ends_with("QUJD\""), "{api:?}: {image:?}");
            assert!(text.substr_range(image.0).is_some(), "{api:?}");
        }
    }

    #[test]
    fn released_names_are_kept() {
        let api_names: Vec<&str> = Api::VARIANTS.iter().map(Into::into).collect();
        assert_eq!(api_names, ["anthropic", "openai-chat", "openai-responses", "gemini", "ollama"]);
        assert_eq!(serde_json::json!(Api::VARIANTS), serde_json::json!(api_names));
        let auth_names: Vec<&str> = Auth::VARIANTS.iter().map(Into::into).collect();
        assert_eq!(auth_names, ["bearer", "x-api-key", "x-goog-api-key", "api-key"]);
        assert_eq!(serde_json::json!(Auth::VARIANTS), serde_json::json!(auth_names));
    }
}
