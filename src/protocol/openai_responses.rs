//! OpenAI Responses.

use serde_json::{Value, json};

use super::{
    ApiSpec, Codec, FieldRole, ModelRequest, ModelResponse, RawJson, RawObject, ToolCall, Usage,
    message::MAX_OUTPUT_TOKENS,
    openai_chat::{self, OpenaiChat},
};
use crate::geometry::Space;

pub(super) const ROUTE: &str = "/responses";
pub(super) const COMPUTER_CALL_TYPE: &str = "computer_call";
pub(super) const DISPLAY_SIZE_FIELDS: [&str; 2] = ["display_width", "display_height"];

const SPEC: ApiSpec = ApiSpec {
    label: "OpenAI Responses",
    token_limit_pointers: &["/max_output_tokens"],
    conversation_fields: &[
        ("input", FieldRole::IncrementalHistory),
        ("content", FieldRole::Content),
        ("output", FieldRole::Output),
    ],
    ..openai_chat::SPEC
};

pub(super) struct OpenaiResponses;

impl Codec for OpenaiResponses {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn format_route(&self, _model: &str) -> String {
        ROUTE.into()
    }

    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str> {
        OpenaiChat.strip_route(path)
    }

    fn encode_request(&self, model: &str, request: &ModelRequest) -> Value {
        let image = json!({
            "type": "input_image",
            "image_url": request.to_data_url(),
            "detail": request.detail,
        });
        let text = json!({"type": "input_text", "text": request.prompt});
        let tool = request.tool.map(|tool| {
            let mut definition = tool.encode(&SPEC);
            definition["type"] = "function".into();
            definition
        });
        json!({
            "model": model,
            "max_output_tokens": MAX_OUTPUT_TOKENS,
            "instructions": request.system,
            "store": false,
            "input": [{"role": "user", "content": [image, text]}],
            "tools": tool.map(|tool| [tool]),
        })
    }

    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse> {
        let output = body.get("output").filter(|output| output.0.starts_with('['))?;
        let usage = Usage::decode(body.get_object("usage"), &["input_tokens"], &["output_tokens"]);
        let mut response = ModelResponse::new(body, SPEC.model_field, usage);
        let mut refusal = None;
        for item in output.to_objects() {
            if item.type_name() == "message" {
                for block in item.get_objects("content") {
                    response.push_text(&block, "text");
                    refusal = refusal.or(block.get_text("refusal"));
                }
            }
            response.push_tool_call(self.decode_tool_call(&item));
        }
        let incomplete_reason =
            body.get_object("incomplete_details").and_then(|details| details.get_str("reason"));
        response.is_truncated = incomplete_reason.as_deref() == Some("max_output_tokens");
        response.explain_missing_text(refusal.as_deref().or(incomplete_reason.as_deref()));
        let filter_reason =
            incomplete_reason.filter(|reason| reason == openai_chat::CONTENT_FILTER_REASON);
        response.refusal = refusal.or(filter_reason).map(Into::into);
        Some(response)
    }

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>> {
        match &*block.type_name() {
            COMPUTER_CALL_TYPE => Some(ToolCall::from_item(block, Space::PIXELS)),
            "function_call" => Some(ToolCall::from_function(block, block)),
            _ => None,
        }
    }

    fn find_image<'a>(&self, block: &RawObject<'a>) -> Option<RawJson<'a>> {
        OpenaiChat.find_image(block)
    }

    fn is_reasoning(&self, block: &RawObject) -> bool {
        block.type_name() == "reasoning"
    }

    fn is_tool_result(&self, block: &RawObject) -> bool {
        block.type_name().ends_with("_output")
    }
}
