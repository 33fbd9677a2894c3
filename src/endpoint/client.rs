//! The HTTP client for one endpoint. It never retries, and follows no redirect.

use std::{
    error::Error,
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use reqwest::{
    StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::{
    Auth, Endpoint, EndpointError, TokenLimit, http::create_client_builder, settings::read_variable,
};
use crate::{
    model::Failure,
    protocol::{ApiError, ModelRequest, ModelResponse, RawObject, is_tool_rejection},
    support::redaction::{self, KeyMatcher},
};

const MAX_RESPONSE_LENGTH: usize = 32 << 20;
/// Maximum length in bytes of the server's text in a failure message.
const MAX_MESSAGE_LENGTH: usize = 400;
/// A longer retry delay stops the work instead.
const MAX_RETRY_DELAY: Duration = Duration::from_mins(10);
/// Keeps a retry deadline from overflowing.
const RETRY_DELAY_CLAMP_SECONDS: f64 = 1e6;
/// Replaces the image in the request that is shown to the operator.
const IMAGE_PLACEHOLDER: &str = "[the image, in base64]";
const TOOL_REJECTION_ADVICE: &str = "The endpoint accepts no tools: pass --answer text and no \
                                     --tool-schema, or select “as text” in the window";

pub struct Client {
    /// The model name in results.
    pub name: String,
    pub endpoint: Endpoint,
    url: Url,
    key: Option<SecretString>,
    key_matcher: Option<KeyMatcher>,
    http: reqwest::Client,
    /// The earliest time of the next request, as the server asked.
    retry_deadline: Mutex<Instant>,
}

/// One request and its response.
#[derive(Clone, Debug, Default)]
pub struct HttpExchange {
    /// The redacted request, with a placeholder for the image.
    pub request: String,
    /// The redacted response body.
    pub body: String,
    pub latency: Duration,
    pub failure: Option<Failure>,
    /// Whether every further request would fail the same way, as with a wrong URL.
    pub is_permanent_failure: bool,
    /// Whether the endpoint rejected the key, or its absence.
    pub is_authentication_error: bool,
    pub(super) response: ModelResponse,
}

struct HttpResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

#[derive(Debug, thiserror::Error)]
enum TransportError {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("the key contains a character that is invalid in an HTTP header")]
    InvalidKey,
    #[error("the response exceeds the limit of {} MiB", MAX_RESPONSE_LENGTH >> 20)]
    ResponseTooLong,
}

impl Client {
    /// Reads the key from the endpoint's variable, unless `typed_key` is given.
    pub fn new(
        name: &str,
        endpoint: &Endpoint,
        typed_key: Option<SecretString>,
        timeout: Duration,
    ) -> Result<Self, EndpointError> {
        let url = endpoint.build_url()?;
        let key = typed_key.or_else(|| read_variable(&endpoint.key_variable).map(Into::into));
        let key_matcher = key.as_ref().and_then(|key| {
            redaction::register_key(key.expose_secret());
            KeyMatcher::for_responses(key.expose_secret())
        });
        let builder = create_client_builder(&url).timeout(timeout);
        Ok(Self {
            name: name.into(),
            endpoint: endpoint.clone(),
            url,
            key,
            key_matcher,
            http: builder.build().map_err(EndpointError::HttpClient)?,
            retry_deadline: Mutex::new(Instant::now()),
        })
    }

    fn remaining_retry_delay(&self) -> Duration {
        (self.retry_deadline.lock())
            .map_or_default(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Whether the server asked for a delay above [`MAX_RETRY_DELAY`].
    pub(super) fn is_rate_limited(&self) -> bool {
        self.remaining_retry_delay() > MAX_RETRY_DELAY
    }

    /// Waits until the retry deadline. Returns early if [`Self::is_rate_limited`].
    pub(super) async fn wait_for_retry_deadline(&self) {
        while !self.remaining_retry_delay().is_zero() && !self.is_rate_limited() {
            tokio::time::sleep(self.remaining_retry_delay()).await;
        }
    }

    pub(super) async fn send_request(&self, request: ModelRequest<'_>) -> HttpExchange {
        let preview = self.encode_body(ModelRequest { image_base64: IMAGE_PLACEHOLDER, ..request });
        let body = self.encode_body(request).to_string();
        let start_time = Instant::now();
        let result = self.post(body).await;
        let mut exchange = HttpExchange {
            latency: start_time.elapsed(),
            request: redaction::redact(&format!("POST {}\n{preview:#}", self.url)).into_owned(),
            ..HttpExchange::default()
        };
        tracing::debug!(
            endpoint = self.name,
            status = result.as_ref().ok().map(|response| response.status.as_u16()),
            latency_ms = exchange.latency.as_millis(),
            "request finished"
        );
        match result {
            Ok(response) => self.apply_response(&mut exchange, request, &response),
            Err(TransportError::Http(error)) if error.is_timeout() => {
                let message = format!("no response in {:.1} s", exchange.latency.as_secs_f64());
                exchange.is_permanent_failure = error.is_connect();
                exchange.failure = Some(Failure::Timeout(message.into()));
            }
            Err(error) => {
                exchange.is_permanent_failure = match &error {
                    TransportError::Http(error) => error.is_connect(),
                    TransportError::InvalidKey | TransportError::ResponseTooLong => true,
                };
                let message = self.redact(&format_error_chain(&error));
                exchange.failure = Some(Failure::Error(message.into()));
            }
        }
        exchange
    }

    fn encode_body(&self, request: ModelRequest) -> Value {
        let codec = self.endpoint.api.codec();
        let mut body = codec.encode_request(self.endpoint.model.trim(), &request);
        if let Value::Object(fields) = &mut body {
            merge_fields(fields, &self.endpoint.extra);
        }
        body
    }

    /// Finds the field that limits the output tokens, after the extra fields are merged.
    pub(super) fn find_token_limit(&self) -> TokenLimit {
        let body = self.encode_body(ModelRequest::default());
        let pointers = self.endpoint.api.codec().spec().token_limit_pointers;
        let limits = pointers.iter().filter_map(|pointer| {
            Some(TokenLimit { pointer, token_count: Some(body.pointer(pointer)?.as_u64()?) })
        });
        limits
            .min_by_key(|limit| limit.token_count)
            .unwrap_or(TokenLimit { pointer: pointers[0], token_count: None })
    }

    async fn post(&self, body: String) -> Result<HttpResponse, TransportError> {
        let mut request =
            self.http.post(self.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
        for (name, value) in self.endpoint.api.codec().spec().headers {
            request = request.header(*name, *value);
        }
        if let Some(key) = &self.key {
            let scheme = if self.endpoint.auth == Auth::Bearer { "Bearer " } else { "" };
            let mut value = HeaderValue::try_from(format!("{scheme}{}", key.expose_secret()))
                .map_err(|_| TransportError::InvalidKey)?;
            value.set_sensitive(true);
            request = request.header(self.endpoint.auth.header(), value);
        }
        let mut response = request.send().await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_RESPONSE_LENGTH {
                return Err(TransportError::ResponseTooLong);
            }
        }
        Ok(HttpResponse {
            status: response.status(),
            headers: response.headers().clone(),
            body: String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    fn apply_response(
        &self,
        exchange: &mut HttpExchange,
        request: ModelRequest,
        response: &HttpResponse,
    ) {
        let HttpResponse { status, headers, body } = response;
        let api_error = ApiError::decode(body);
        let has_error = api_error.is_some() || !status.is_success();
        let api_error = api_error.unwrap_or_default();
        if let Some(delay) = parse_retry_delay(headers, &api_error)
            && let Ok(mut deadline) = self.retry_deadline.lock()
        {
            *deadline = (*deadline).max(Instant::now() + delay);
        }
        exchange.body = self.redact(body);
        exchange.is_authentication_error = api_error.is_authentication_error(status.as_u16());
        exchange.is_permanent_failure = exchange.is_authentication_error
            || status.is_redirection()
            || matches!(status.as_u16(), 401..=404);

        let api = self.endpoint.api;
        if !has_error
            && let Some(mut decoded) =
                RawObject::parse(body).and_then(|body| api.codec().decode_response(&body))
        {
            decoded.model = decoded.model.map(|model| self.redact(&model));
            exchange.response = decoded;
            return;
        }
        // Redaction comes first, since truncation can make a secret unrecognizable.
        let detail = self.redact(api_error.message.as_deref().unwrap_or(body.trim()));
        let are_tools_rejected = has_error && request.tool.is_some() && is_tool_rejection(&detail);
        let detail = &detail[..detail.floor_char_boundary(MAX_MESSAGE_LENGTH)];
        let message = if status.is_redirection() {
            format!(
                "HTTP {status}: a redirect is never followed, since the key would go with it. \
                 Give the final URL"
            )
        } else if *status == StatusCode::UNAUTHORIZED && self.key.is_none() {
            format!("HTTP {status}: {detail}. No key was sent; set the key's variable")
        } else if are_tools_rejected {
            format!("HTTP {status}: {}. {TOOL_REJECTION_ADVICE}", detail.trim_end_matches('.'))
        } else if has_error {
            format!("HTTP {status}: {detail}")
        } else {
            format!("invalid response: expected the {} format, got {detail:?}", api.label())
        };
        exchange.failure = Some(Failure::Error(message.into()));
    }

    /// Redacts text from the server, which may quote the key, escaped or truncated.
    pub(super) fn redact(&self, text: &str) -> String {
        redaction::redact_with_key(text, self.key_matcher.as_ref()).into_owned()
    }
}

fn format_error_chain(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Merges `overrides` into `fields` recursively, and removes null fields.
fn merge_fields(fields: &mut Map<String, Value>, overrides: &Map<String, Value>) {
    for (name, value) in overrides {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(nested)), Value::Object(overrides)) => {
                merge_fields(nested, overrides)
            }
            _ => {
                fields.insert(name.clone(), value.clone());
            }
        }
    }
    fields.retain(|_, value| !value.is_null());
}

/// Returns the delay in `retry-after-ms`, in `retry-after`, or in the error body.
fn parse_retry_delay(headers: &HeaderMap, api_error: &ApiError) -> Option<Duration> {
    let get_header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let parse_header = |name: &str| get_header(name)?.parse::<f64>().ok();
    let to_duration =
        |seconds: f64| Duration::try_from_secs_f64(seconds.min(RETRY_DELAY_CLAMP_SECONDS)).ok();
    let parse_date = || {
        let date = httpdate::parse_http_date(get_header("retry-after")?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    parse_header("retry-after-ms")
        .and_then(|milliseconds| to_duration(milliseconds / 1000.0))
        .or_else(|| to_duration(parse_header("retry-after")?))
        .or_else(parse_date)
        .or_else(|| to_duration(api_error.retry_delay_seconds?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn overrides_merge_recursively_and_null_removes() {
        let mut fields = json!({"config": {"limit": 1}, "max_tokens": 2});
        let overrides = json!({"config": {"seed": 3}, "max_tokens": null});
        merge_fields(fields.as_object_mut().unwrap(), overrides.as_object().unwrap());
        assert_eq!(fields, json!({"config": {"limit": 1, "seed": 3}}));
    }
}
