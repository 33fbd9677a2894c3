//! Why a successful response has no complete answer, and the setting that changes that.

use std::fmt;

use serde_json::{Value, json};

use super::Client;
use crate::{model::Step, protocol::ModelResponse};

/// Maximum length in bytes of the model's text in a message.
const MAX_QUOTE_LENGTH: usize = 160;
/// The factor by which a suggested token limit exceeds the current one.
const TOKEN_LIMIT_FACTOR: u64 = 4;

/// The request field that limits the output tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenLimit {
    /// The field's JSON pointer.
    pub pointer: &'static str,
    /// `None` if the request leaves the limit to the server.
    pub token_count: Option<u64>,
}

impl TokenLimit {
    fn describe_increase(self) -> String {
        let token_count = self.token_count.unwrap_or(0).max(crate::protocol::MAX_OUTPUT_TOKENS);
        let value = Value::from(token_count.saturating_mul(TOKEN_LIMIT_FACTOR));
        let names = self.pointer.rsplit('/').filter(|name| !name.is_empty());
        let extra = names.fold(value, |value, name| json!({name: value}));
        format!("raise the token limit in the extra fields (--extra '{extra}')")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoAnswer {
    /// The token limit ended the output.
    Truncated(TokenLimit),
    /// The model or a content filter refused, for this reason.
    Refused(String),
    Empty(TokenLimit),
    /// The response is this text, which has no point.
    NoPoint(String),
}

impl NoAnswer {
    /// Returns `None` if `response`, which `step` was parsed from, is complete and has a point.
    pub(super) fn detect(client: &Client, response: &ModelResponse, step: &Step) -> Option<Self> {
        if !step.action.points.is_empty() && !response.is_truncated {
            return None;
        }
        let quote = |text: &str| {
            let text = client.redact(text.trim());
            text[..text.floor_char_boundary(MAX_QUOTE_LENGTH)].to_owned()
        };
        let limit = client.find_token_limit();
        // llama.cpp reports a truncated response of the Responses API as completed.
        let has_reached_limit = (response.usage.output_tokens.zip(limit.token_count))
            .is_some_and(|(output_count, max_count)| output_count >= max_count);
        Some(match &response.refusal {
            Some(reason) => Self::Refused(quote(reason)),
            None if response.is_truncated || has_reached_limit => Self::Truncated(limit),
            None if response.is_empty => Self::Empty(limit),
            None => Self::NoPoint(quote(step.response.as_deref().unwrap_or(&response.text))),
        })
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated(limit) => write!(
                f,
                "the output reached the token limit{}, which includes reasoning; {}, or lower the \
                 reasoning effort",
                limit.token_count.map_or_default(|count| format!(" of {count}")),
                limit.describe_increase()
            ),
            Self::Refused(reason) => write!(
                f,
                "the model or a content filter refused the request ({reason:?}); check the \
                 endpoint's safety settings, or use other screenshots (--suite)"
            ),
            Self::Empty(limit) => write!(
                f,
                "the response is empty; check that --model accepts images, and if it reasons \
                 first, {}",
                limit.describe_increase()
            ),
            Self::NoPoint(text) => write!(
                f,
                "the response has no point ({text:?}); check that --model accepts images and \
                 returns coordinates"
            ),
        }
    }
}
