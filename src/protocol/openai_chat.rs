//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::{
    ApiSpec, Auth, Codec, Credential, FieldRole, ModelRequest, ModelResponse, RawJson, RawObject,
    ToolCall, Usage, codec::unwrap_image_source, message::MAX_OUTPUT_TOKENS, openai_responses,
};

const ROUTE: &str = "/chat/completions";
/// The stop reason of a response that was filtered.
pub(super) const CONTENT_FILTER_REASON: &str = "content_filter";

pub(super) const SPEC: ApiSpec = ApiSpec {
    label: "OpenAI Chat",
    default_base_url: "https://api.openai.com/v1",
    base_url_variable: "OPENAI_BASE_URL",
    version_path: "/v1",
    token_limit_pointers: &["/max_completion_tokens", "/max_tokens"],
    credentials: &[Credential { variable: "OPENAI_API_KEY", auth: Auth::Bearer }],
    headers: &[],
    tool_schema_field: "parameters",
    model_field: "model",
    model_role: "assistant",
    conversation_fields: &[
        ("messages", FieldRole::History),
        ("choices", FieldRole::Candidates),
        ("message", FieldRole::Message),
        ("content", FieldRole::Content),
        ("tool_calls", FieldRole::ToolCalls),
    ],
};

pub(super) struct OpenaiChat;

impl Codec for OpenaiChat {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn format_route(&self, _model: &str) -> String {
        ROUTE.into()
    }

    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_suffix(ROUTE).or_else(|| path.strip_suffix(openai_responses::ROUTE))
    }

    fn encode_request(&self, model: &str, request: &ModelRequest) -> Value {
        let source = json!({"url": request.to_data_url(), "detail": request.detail});
        let image = json!({"type": "image_url", "image_url": source});
        let function = request.tool.map(|tool| tool.encode(&SPEC));
        json!({
            "model": model,
            "max_completion_tokens": MAX_OUTPUT_TOKENS,
            "messages": [
                {"role": "system", "content": request.system},
                {"role": "user", "content": [image, {"type": "text", "text": request.prompt}]},
            ],
            "tools": function.map(|function| [json!({"type": "function", "function": function})]),
        })
    }

    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse> {
        let choice = body.get_objects("choices").into_iter().next()?;
        let message = choice.get_object("message").unwrap_or_default();
        let usage =
            Usage::decode(body.get_object("usage"), &["prompt_tokens"], &["completion_tokens"]);
        let mut response = ModelResponse::new(body, SPEC.model_field, usage);
        // `content` is a string or an array of blocks.
        response.push_text(&message, "content");
        for block in message.get_objects("content") {
            response.push_text(&block, "text");
        }
        for block in message.get_objects("tool_calls") {
            response.push_tool_call(self.decode_tool_call(&block));
        }
        let finish_reason = choice.get_str("finish_reason");
        response.is_truncated = finish_reason.as_deref() == Some("length");
        let filter_reason = finish_reason.clone().filter(|reason| reason == CONTENT_FILTER_REASON);
        response.refusal = message.get_text("refusal").or(filter_reason).map(Into::into);
        response.explain_missing_text(message.get_str("refusal").or(finish_reason).as_deref());
        Some(response)
    }

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>> {
        Some(ToolCall::from_function(block, &block.get_object("function")?))
    }

    fn find_image<'a>(&self, block: &RawObject<'a>) -> Option<RawJson<'a>> {
        block.get("image_url").map(unwrap_image_source)
    }
}
