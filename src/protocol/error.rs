//! Error bodies. Relays forward any vendor's form, so one decoder accepts them all.

use serde_json::Value;

/// The error in a response body.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApiError {
    pub message: Option<String>,
    /// The delay before the next request that the body asks for, in seconds.
    pub retry_delay_seconds: Option<f64>,
    /// The upstream HTTP status, which relays report in the body of a 200 response.
    upstream_status: Option<u64>,
    is_invalid_key: bool,
    is_moderation: bool,
}

impl ApiError {
    /// Returns `None` if `body` reports no error.
    pub fn decode(body: &str) -> Option<Self> {
        let body: Value = serde_json::from_str(body).ok()?;
        // Vertex wraps its error in an array.
        let candidates = [&body["error"], &body[0]["error"], &body["choices"][0]["error"]];
        let error = candidates.into_iter().find(|error| !error.is_null())?;
        // Gemini reports a rejected key and a retry delay only in `details`.
        let details = error["details"].as_array().map_or_default(Vec::as_slice);
        let retry_delay = details.iter().find_map(|detail| detail["retryDelay"].as_str());
        Some(Self {
            message: format_message(error),
            retry_delay_seconds: retry_delay
                .and_then(|delay| delay.trim_end_matches('s').trim().parse().ok()),
            upstream_status: error["code"].as_u64(),
            is_invalid_key: error["type"] == "authentication_error"
                || error["code"] == "invalid_api_key"
                || details.iter().any(|detail| detail["reason"] == "API_KEY_INVALID"),
            is_moderation: !error["metadata"]["reasons"].is_null(),
        })
    }

    /// Whether this error, in a response with `http_status`, rejects the credentials.
    pub fn is_authentication_error(&self, http_status: u16) -> bool {
        let has_status =
            |status: u16| http_status == status || self.upstream_status == Some(status.into());
        // OpenRouter also uses 403 for a single request that moderation flagged.
        self.is_invalid_key || has_status(401) || has_status(403) && !self.is_moderation
    }
}

/// The message of `error`, followed by that of the provider behind a gateway.
fn format_message(error: &Value) -> Option<String> {
    let message = error["message"].as_str().or(error.as_str());
    let metadata = &error["metadata"];
    let raw = match &metadata["raw"] {
        Value::Null => return message.map(Into::into),
        Value::String(text) => text.trim().to_owned(),
        value => value.to_string(),
    };
    let inner_message = ApiError::decode(&raw).and_then(|inner| inner.message).unwrap_or(raw);
    let parts = [message, metadata["provider_name"].as_str(), Some(&inner_message)];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(": "))
}

/// Whether the error `message` says that the server or the model accepts no tools.
///
/// No server has an error code for it. The phrases are those of vLLM, Ollama, llama.cpp,
/// OpenRouter, OpenAI and Gemini.
pub fn is_tool_rejection(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    contains_any(&["tool", "function call"])
        && contains_any(&[
            "requires --",
            "not support",
            "unsupported",
            "not enabled",
            "no endpoints found",
        ])
}
