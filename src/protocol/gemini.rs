//! Gemini generateContent. The REST API writes field names in camel case, the SDKs in snake case.

use serde_json::{Value, json};

use super::{
    ApiSpec, Auth, Codec, Credential, FieldRole, ModelRequest, ModelResponse, RawJson, RawObject,
    ToolCall, Usage, codec::unwrap_image_source, message::MAX_OUTPUT_TOKENS,
};
use crate::geometry::Space;

/// The grid that the built-in computer tool's coordinates refer to.
const COMPUTER_TOOL_GRID_SIZE: f64 = 1000.0;
/// The pointer functions of the built-in computer tool from Gemini 3.5 on.
const COMPUTER_FUNCTIONS: &[&str] = &[
    "click",
    "double_click",
    "triple_click",
    "right_click",
    "middle_click",
    "long_press",
    "mouse_down",
    "mouse_up",
    "move",
    "scroll",
    "type",
];

/// The finish reasons of a response that was filtered, with or without the prefix `IMAGE_`.
const REFUSAL_REASONS: [&str; 5] =
    ["SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII"];

const SPEC: ApiSpec = ApiSpec {
    label: "Gemini",
    default_base_url: "https://generativelanguage.googleapis.com",
    base_url_variable: "GOOGLE_GEMINI_BASE_URL",
    version_path: "/v1beta",
    token_limit_pointers: &["/generationConfig/maxOutputTokens"],
    credentials: &[
        Credential { variable: "GOOGLE_API_KEY", auth: Auth::XGoogApiKey },
        Credential { variable: "GEMINI_API_KEY", auth: Auth::XGoogApiKey },
    ],
    headers: &[],
    tool_schema_field: "parametersJsonSchema",
    model_field: "modelversion",
    model_role: "model",
    conversation_fields: &[
        ("contents", FieldRole::History),
        ("candidates", FieldRole::Candidates),
        ("content", FieldRole::Content),
        ("parts", FieldRole::Parts),
        ("functionresponse", FieldRole::ToolResult),
        ("function_response", FieldRole::ToolResult),
    ],
};

pub(super) struct Gemini;

impl Codec for Gemini {
    fn spec(&self) -> &'static ApiSpec {
        &SPEC
    }

    fn format_route(&self, model: &str) -> String {
        format!("/models/{}:generateContent", model.trim_start_matches("models/"))
    }

    fn strip_route<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (base_path, method) = path.rsplit_once("/models/")?;
        (method.ends_with(":generateContent") || method.ends_with(":streamGenerateContent"))
            .then_some(base_path)
    }

    fn encode_request(&self, _model: &str, request: &ModelRequest) -> Value {
        let image = json!({"mimeType": request.media_type, "data": request.image_base64});
        let parts = json!([{"inlineData": image}, {"text": request.prompt}]);
        let function = request.tool.map(|tool| tool.encode(&SPEC));
        json!({
            "contents": [{"role": "user", "parts": parts}],
            "systemInstruction": {"parts": [{"text": request.system}]},
            "generationConfig": {"maxOutputTokens": MAX_OUTPUT_TOKENS},
            "tools": function.map(|function| [json!({"functionDeclarations": [function]})]),
        })
    }

    fn decode_response(&self, body: &RawObject) -> Option<ModelResponse> {
        let candidate = body.get_objects("candidates").into_iter().next();
        let block_reason =
            body.get_object("promptfeedback").and_then(|feedback| feedback.get_str("blockreason"));
        if candidate.is_none() && block_reason.is_none() {
            return None;
        }
        let candidate = candidate.unwrap_or_default();
        let usage = Usage::decode(
            body.get_object("usagemetadata"),
            &["prompttokencount"],
            &["candidatestokencount", "thoughtstokencount"],
        );
        let mut response = ModelResponse::new(body, SPEC.model_field, usage);
        for block in candidate.get_object("content").unwrap_or_default().get_objects("parts") {
            if !self.is_reasoning(&block) {
                response.push_text(&block, "text");
                response.push_tool_call(self.decode_tool_call(&block));
            }
        }
        let finish_reason = candidate.get_str("finishreason");
        response.is_truncated = finish_reason.as_deref() == Some("MAX_TOKENS");
        let filter_reason = (finish_reason.clone())
            .filter(|reason| REFUSAL_REASONS.contains(&reason.trim_start_matches("IMAGE_")));
        response.refusal = block_reason.clone().or(filter_reason).map(Into::into);
        response.explain_missing_text(block_reason.or(finish_reason).as_deref());
        Some(response)
    }

    fn decode_tool_call<'a>(&self, block: &RawObject<'a>) -> Option<ToolCall<'a>> {
        let function = block.get_first(&["functioncall", "function_call"])?.to_object()?;
        let mut call = ToolCall::from_function(block, &function);
        call.space = find_gemini_computer_space(&call, false).or(call.space);
        Some(call)
    }

    fn find_image<'a>(&self, block: &RawObject<'a>) -> Option<RawJson<'a>> {
        block.get_first(&["inlinedata", "inline_data"]).map(unwrap_image_source)
    }

    fn is_reasoning(&self, block: &RawObject) -> bool {
        block.get_text("thought").is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// Whether the array `tools` enables Gemini's built-in computer tool.
pub fn declares_gemini_computer_tool(tools: RawJson) -> bool {
    tools.to_objects().iter().any(|tool| {
        tool.get_first(&["computeruse", "computer_use"]).is_some()
            || tool.type_name() == "computer_use"
                && tool.get_first(&["name", "display_width"]).is_none()
    })
}

/// The space of Gemini's `call`, if that is a function of the built-in computer tool.
///
/// A user's own function can be named `click` too, so that name needs the tool's declaration or
/// its `intent` argument.
pub fn find_gemini_computer_space(call: &ToolCall, is_tool_declared: bool) -> Option<Space> {
    let is_built_in = call.name.ends_with("_at")
        || call.name == "drag_and_drop"
        || COMPUTER_FUNCTIONS.contains(&&*call.name)
            && (is_tool_declared || call.find_argument("intent").is_some());
    is_built_in.then(|| Space::grid(COMPUTER_TOOL_GRID_SIZE))
}
