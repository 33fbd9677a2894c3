//! Sends each request once, to a fixed set of routes. The board's port also serves a shell.

use std::{error::Error, fmt, iter, sync::OnceLock, time::Duration};

use reqwest::{StatusCode, Url, header::CONTENT_TYPE};
use serde_json::Value;

use super::{AidenError, AidenErrorKind};
use crate::support::runtime;

/// Shorter than every request timeout, so that a failed connection is known to have sent nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Maximum length in bytes of a response that has a screenshot, and of any other.
const MAX_TOOL_RESPONSE_LENGTH: usize = 32 << 20;
const MAX_STATUS_RESPONSE_LENGTH: usize = 64 << 10;

/// Every route that tapscope calls. Its text form is the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Route {
    #[strum(to_string = "/health")]
    Health,
    #[strum(to_string = "/api/tools/screenshot")]
    Screenshot,
    #[strum(to_string = "/api/tools/touch_gesture")]
    TouchGesture,
    #[strum(to_string = "/api/tools/keyboard_tap")]
    KeyboardTap,
    /// Not a tool route: the `enter_text` tool types probe characters and calls a vision model.
    #[strum(to_string = "/api/providers/mnk")]
    KeyboardText,
}

impl Route {
    /// The date of the first firmware on which tapscope can use the route.
    pub(super) const fn min_firmware_date(self) -> &'static str {
        match self {
            Self::Health | Self::Screenshot | Self::TouchGesture | Self::KeyboardTap => {
                "2026-09-01"
            }
            Self::KeyboardText => "2026-10-15",
        }
    }

    const fn max_response_length(self) -> usize {
        match self {
            Self::Health | Self::KeyboardText => MAX_STATUS_RESPONSE_LENGTH,
            Self::Screenshot | Self::TouchGesture | Self::KeyboardTap => MAX_TOOL_RESPONSE_LENGTH,
        }
    }
}

pub(super) struct Response {
    pub route: Route,
    pub status: StatusCode,
    pub body: Vec<u8>,
}

pub(super) struct Client {
    /// May have credentials for a reverse proxy.
    url: Url,
    /// Built on first use, since that can read the system's certificates.
    http: OnceLock<Result<reqwest::Client, AidenErrorKind>>,
}

impl Client {
    pub fn new(mut url: Url) -> Self {
        url.set_query(None);
        url.set_fragment(None);
        Self { url, http: OnceLock::new() }
    }

    /// The scheme, host and port.
    pub fn address(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub fn create_error(&self, kind: AidenErrorKind) -> AidenError {
        AidenError { address: self.address(), kind }
    }

    /// Sends a POST request with `body`, or a GET request if it is `None`.
    pub fn send_request(
        &self,
        route: Route,
        body: Option<&Value>,
        timeout: Duration,
    ) -> Result<Response, AidenErrorKind> {
        let _span = tracing::debug_span!("aiden_request", %route).entered();
        let http = self.http.get_or_init(|| self.build_http_client()).clone()?;
        let mut url = self.url.clone();
        url.set_path(&route.to_string());
        let request = match body {
            Some(body) => {
                http.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
            }
            None => http.get(url),
        };
        let convert_error = |error: reqwest::Error| {
            if error.is_connect() || error.is_builder() {
                AidenErrorKind::Unreachable { message: format_root_cause(error) }
            } else if error.is_timeout() {
                AidenErrorKind::Timeout { route, timeout }
            } else {
                AidenErrorKind::ConnectionLost { route, message: format_root_cause(error) }
            }
        };
        runtime::block_on(async {
            let mut response = request.timeout(timeout).send().await.map_err(convert_error)?;
            let max_length = route.max_response_length();
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(convert_error)? {
                if body.len() + chunk.len() > max_length {
                    let message = format!("it is longer than {max_length} bytes");
                    return Err(AidenErrorKind::InvalidResponse { route, message });
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Response { route, status: response.status(), body })
        })
    }

    fn build_http_client(&self) -> Result<reqwest::Client, AidenErrorKind> {
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // hyper retries only on a reused connection. A new connection for each request also
            // keeps an idle one that the board has closed from making an outcome unknown.
            .pool_max_idle_per_host(0)
            .http1_only()
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT);
        if self.url.scheme() == "http" {
            // Plain HTTP must work on a system without certificates.
            builder = builder.tls_certs_only([]);
        }
        builder
            .build()
            .map_err(|error| AidenErrorKind::Unreachable { message: format_root_cause(error) })
    }
}

/// Omits the credentials.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.address()).finish()
    }
}

fn format_root_cause(error: reqwest::Error) -> String {
    let error: &dyn Error = &error.without_url();
    iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
