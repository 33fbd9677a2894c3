//! Anthropic Messages.

use serde_json::{Value, json};

use super::{
    ApiSpec, Auth, Codec, Credential, FieldRole, ModelRequest, ModelResponse, RawJson, RawObject,
    ToolCall, Usage, codec::unwrap_image_source, message::MAX_OUTPUT_TOKENS,
};

pub(super) const DISPLAY_SIZE_FIELDS: [&str; 2] = ["display_width_px", "display_height_px"];

const ROUTE: &str = "/messages";

const SPEC: ApiSpec = ApiSpec {
    label: "Anthropic Messages",
    default_base_url: "https://api.anthropic.com",
    base_url_variable: "ANTHROPIC_BASE_URL",
    version_path: "/v1",
    token_limit_pointers: &["/max_tokens"],
    credentials: &[
        Credential { variable: "ANTHROPIC_API_KEY", auth: Auth::XApiKey },
        Credential { variable: "ANTHROPIC_AUTH_TOKEN", auth: Auth::Bearer },
    ],
    headers: &[("anthropic-version", "2023-06-01")],
    tool_schema_field: "input_schema",
    model_field: "model",
    model_role: "assistant",
    conversation_fields: &[("messages", FieldRole::History), ("content", FieldRole::Content)],
};

pub(super) struct Anthropic;

impl Codec for Anthropic {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn format_route(&self, _model: &str) -> String {
        ROUTE.into()
    }

    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_suffix(ROUTE)
    }

    fn encode_request(&self, model: &str, request: &ModelRequest) -> Value {
        let source = json!({
            "type": "base64",
            "media_type": request.media_type,
            "data": request.image_base64,
        });
        let image = json!({"type": "image", "source": source});
        let text = json!({"type": "text", "text": request.prompt});
        json!({
            "model": model,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "system": request.system,
            "messages": [{"role": "user", "content": [image, text]}],
            "tools": request.tool.map(|tool| [tool.encode(&SPEC)]),
        })
    }

    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse> {
        let content = body.get("content").filter(|content| content.0.starts_with('['))?;
        let usage = Usage::decode(
            body.get_object("usage"),
            &["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"],
            &["output_tokens"],
        );
        let mut response = ModelResponse::new(body, SPEC.model_field, usage);
        for block in content.to_objects() {
            if block.type_name() == "text" {
                response.push_text(&block, "text");
            }
            response.push_tool_call(self.decode_tool_call(&block));
        }
        let stop_reason = body.get_str("stop_reason");
        response.is_truncated =
            matches!(stop_reason.as_deref(), Some("max_tokens" | "model_context_window_exceeded"));
        if stop_reason.as_deref() == Some("refusal") {
            let details = body.get_object("stop_details").unwrap_or_default();
            response.refusal =
                Some(details.get_str("explanation").unwrap_or("refusal".into()).into());
        }
        response.explain_missing_text(stop_reason.as_deref());
        Some(response)
    }

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>> {
        (block.type_name() == "tool_use").then(|| ToolCall::from_function(block, block))
    }

    fn find_image<'a>(&self, block: &RawObject<'a>) -> Option<RawJson<'a>> {
        if block.type_name() != "image" {
            return None;
        }
        block.get("source").map(unwrap_image_source)
    }

    /// Includes `redacted_thinking`.
    fn is_reasoning(&self, block: &RawObject) -> bool {
        block.type_name().contains("thinking")
    }

    fn is_tool_result(&self, block: &RawObject) -> bool {
        block.type_name() == "tool_result"
    }
}

/// Whether `function` calls the built-in computer tool or toolset, whose coordinates are pixels.
pub(super) fn is_computer_tool_call(function: &RawObject) -> bool {
    function.get_str("name").is_some_and(|name| name == "computer")
        || function.contains("toolset_name")
}
