//! Requests and responses, independent of any API.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::{RawObject, Tool, ToolCall};

/// Includes reasoning tokens, so it is far above the length of a response.
pub const MAX_OUTPUT_TOKENS: u64 = 4096;

/// The `detail` of an image in OpenAI's APIs, which selects the server's resize rule.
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
pub enum ImageDetail {
    /// What OpenAI applies to an image without a `detail`.
    #[default]
    Auto,
    Low,
    High,
    Original,
}

/// A single-turn request about one image.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelRequest<'a> {
    pub system: &'a str,
    pub prompt: &'a str,
    pub media_type: &'a str,
    pub image_base64: &'a str,
    /// Only OpenAI's APIs send it.
    pub detail: ImageDetail,
    pub tool: Option<&'a Tool>,
}

impl ModelRequest<'_> {
    pub(super) fn to_data_url(self) -> String {
        format!("data:{};base64,{}", self.media_type, self.image_base64)
    }
}

/// A model's output, without its reasoning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModelResponse {
    pub text: String,
    /// Each call in a syntax that [`crate::action::parse`] accepts.
    pub tool_calls: Vec<String>,
    /// Whether a token limit ended the output.
    pub is_truncated: bool,
    /// The explanation or the stop reason, if the model or a content filter refused.
    pub refusal: Option<String>,
    /// Whether the model wrote no text and called no tool. `text` then has the stop reason.
    pub is_empty: bool,
    /// The model name that the server reports.
    pub model: Option<String>,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

impl Usage {
    /// Sums the `input_fields` and the `output_fields` of a `usage` object.
    pub(super) fn decode(
        usage: Option<RawObject>,
        input_fields: &[&str],
        output_fields: &[&str],
    ) -> Self {
        let usage = usage.unwrap_or_default();
        let sum_fields = |names: &[&str]| {
            names.iter().filter_map(|name| usage.get_number(name)).reduce(u64::saturating_add)
        };
        Self { input_tokens: sum_fields(input_fields), output_tokens: sum_fields(output_fields) }
    }
}

impl ModelResponse {
    pub(super) fn new(body: &RawObject, model_field: &str, usage: Usage) -> Self {
        Self { model: body.get_str(model_field).map(Into::into), usage, ..Self::default() }
    }

    /// Appends the string in the field `name` of `object`.
    pub(super) fn push_text(&mut self, object: &RawObject, name: &str) {
        self.text.push_str(&object.get_str(name).unwrap_or_default());
    }

    pub(super) fn push_tool_call(&mut self, call: Option<ToolCall>) {
        self.tool_calls.extend(call.map(|call| call.to_compact_text()));
    }

    /// Uses the refusal or stop `reason` as the text, if there is no text yet.
    pub(super) fn explain_missing_text(&mut self, reason: Option<&str>) {
        self.is_empty = self.text.trim().is_empty() && self.tool_calls.is_empty();
        if self.text.is_empty()
            && let Some(reason) = reason
        {
            self.text = format!("[no answer: {reason}]");
        }
    }
}
