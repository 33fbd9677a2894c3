//! What the proxy observes of one request and its response.

use std::{fmt, time::Duration};

use super::correction::CorrectionReport;
use crate::support::pluralize;

/// The most bytes of one request that are copied or decoded. A larger one is only forwarded.
pub(super) const MAX_REQUEST_BYTES: usize = 256 << 20;
/// The same limit for a response.
pub(super) const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// The framing of a response body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyFormat {
    Json,
    ServerSentEvents,
    /// One event on each line: Ollama's stream, or the messages of one response on a WebSocket.
    JsonLines,
}

impl BodyFormat {
    /// Returns `None` for content that no model API uses.
    pub(super) fn from_content_type(content_type: &str) -> Option<Self> {
        let media_type = content_type.split(';').next()?.trim().to_ascii_lowercase();
        match media_type.as_str() {
            "text/event-stream" => Some(Self::ServerSentEvents),
            "application/x-ndjson" | "application/jsonl" => Some(Self::JsonLines),
            "application/json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// A request as the upstream received it. It has no header and no query, and so no credential.
#[derive(Clone, Copy, Debug)]
pub struct CapturedRequest<'a> {
    pub path: &'a str,
    /// Decompressed. It is empty for a GET.
    pub body: &'a [u8],
}

/// A response as the upstream sent it.
#[derive(Clone, Debug)]
pub struct CapturedResponse {
    pub status: u16,
    pub format: BodyFormat,
    /// Decompressed. It stops early if either side dropped the connection.
    pub body: Vec<u8>,
    /// From the start of the request to the end of the response.
    pub latency: Duration,
    /// Set if a correction was requested.
    pub correction: Option<CorrectionReport>,
}

/// What the operator is told. It is delivered on any thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProxyEvent {
    /// An exchange with a model was written to the trace.
    Recorded {
        step_count: usize,
    },
    RecordingFailed(String),
    /// A response passed unchanged, for this reason.
    NotCorrected(String),
    UpstreamFailed(String),
}

impl fmt::Display for ProxyEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recorded { step_count } => {
                write!(f, "recorded {}", pluralize(*step_count, "action"))
            }
            Self::RecordingFailed(cause) => {
                write!(f, "an exchange was forwarded, but not recorded: {cause}")
            }
            Self::NotCorrected(cause) => write!(f, "a response passed without correction: {cause}"),
            Self::UpstreamFailed(cause) => write!(f, "the upstream failed: {cause}"),
        }
    }
}
