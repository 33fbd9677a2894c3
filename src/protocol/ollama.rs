//! Ollama's own chat API.

use serde_json::{Value, json};

use super::{
    ApiSpec, Auth, Codec, Credential, FieldRole, ModelRequest, ModelResponse, RawJson, RawObject,
    ToolCall, Usage,
    message::MAX_OUTPUT_TOKENS,
    openai_chat::{self, OpenaiChat},
};

const SPEC: ApiSpec = ApiSpec {
    label: "Ollama",
    default_base_url: "http://127.0.0.1:11434",
    base_url_variable: "OLLAMA_HOST",
    version_path: "",
    token_limit_pointers: &["/options/num_predict"],
    credentials: &[Credential { variable: "OLLAMA_API_KEY", auth: Auth::Bearer }],
    conversation_fields: &[
        ("messages", FieldRole::History),
        ("message", FieldRole::Message),
        ("content", FieldRole::Content),
        ("tool_calls", FieldRole::ToolCalls),
    ],
    ..openai_chat::SPEC
};

pub(super) struct Ollama;

impl Codec for Ollama {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn format_route(&self, _model: &str) -> String {
        "/api/chat".into()
    }

    /// Ollama documents base URLs that end with `/api`, and with `/v1` for OpenAI's clients.
    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str> {
        let routes = ["/api/chat", "/api/generate", "/api", "/v1", "/v1/chat/completions"];
        routes.into_iter().find_map(|route| path.strip_suffix(route))
    }

    fn encode_request(&self, model: &str, request: &ModelRequest) -> Value {
        let function = request.tool.map(|tool| tool.encode(&SPEC));
        json!({
            "model": model,
            "stream": false,
            "options": {"num_predict": MAX_OUTPUT_TOKENS},
            "messages": [
                {"role": "system", "content": request.system},
                {"role": "user", "content": request.prompt, "images": [request.image_base64]},
            ],
            "tools": function.map(|function| [json!({"type": "function", "function": function})]),
        })
    }

    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse> {
        let message = body.get_object("message").filter(|_| body.contains("done"))?;
        let usage = Usage::decode(Some(body.clone()), &["prompt_eval_count"], &["eval_count"]);
        let mut response = ModelResponse::new(body, SPEC.model_field, usage);
        response.push_text(&message, "content");
        for block in message.get_objects("tool_calls") {
            response.push_tool_call(self.decode_tool_call(&block));
        }
        let done_reason = body.get_str("done_reason");
        response.is_truncated = done_reason.as_deref() == Some("length");
        response.explain_missing_text(done_reason.as_deref());
        Some(response)
    }

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>> {
        OpenaiChat.decode_tool_call(block)
    }

    /// There are no image blocks: a message lists its images as strings in `images`.
    fn find_image<'a>(&self, _block: &RawObject<'a>) -> Option<RawJson<'a>> {
        None
    }
}
