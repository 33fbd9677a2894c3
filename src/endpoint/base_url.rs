//! Parses a base URL, which may be a pasted request URL, and builds the request URL from it.

use reqwest::Url;

use super::{Api, EndpointError};
use crate::support::redaction;

/// Azure's query parameter, which takes the place of a version in the path.
const VERSION_PARAMETER: &str = "api-version";
/// Gemini's query parameter for a streamed response, which belongs to a pasted route.
const STREAM_PARAMETER: &str = "alt";
/// Endings of parameter names that hold a credential, besides the secret field names.
const SECRET_PARAMETER_SUFFIXES: [&str; 7] =
    ["key", "sig", "signature", "code", "pass", "pwd", "jwt"];
/// A query with this many consecutive letters and digits is assumed to hold a key.
const MIN_OPAQUE_TOKEN_LENGTH: usize = 20;

/// A valid base URL without a secret.
pub(super) struct BaseUrl {
    api: Api,
    /// It has no route.
    pub url: Url,
    /// Whether a route was removed, which shows that the path is complete.
    had_route: bool,
}

impl BaseUrl {
    pub fn parse(text: &str, api: Api) -> Result<Self, EndpointError> {
        let mut url = Url::parse(text.trim()).map_err(|_| EndpointError::InvalidBaseUrl)?;
        let has_user_info = !url.username().is_empty() || url.password().is_some();
        if has_user_info || url.fragment().is_some() || has_secret_query(&url) {
            return Err(EndpointError::SecretInUrl);
        }
        if !matches!(url.scheme(), "http" | "https") {
            return Err(EndpointError::InvalidBaseUrl);
        }
        let path = url.path().trim_end_matches('/').to_owned();
        let base_path = api.codec().strip_route(&path);
        url.set_path(base_path.unwrap_or(&path));

        let is_kept = |pair: &&str| pair.split('=').next() != Some(STREAM_PARAMETER);
        let pairs: Vec<_> = url.query().unwrap_or_default().split('&').filter(is_kept).collect();
        let query = pairs.join("&");
        url.set_query((!query.is_empty()).then_some(&query));
        Ok(Self { api, url, had_route: base_path.is_some() })
    }

    pub fn build_request_url(&self, model: &str) -> Result<Url, EndpointError> {
        let codec = self.api.codec();
        let route = codec.format_route(model);
        if route.contains(['?', '#']) {
            return Err(EndpointError::SecretInUrl);
        }
        let version = if self.is_complete() { "" } else { codec.spec().version_path };
        let mut url = self.url.clone();
        url.set_path(&format!("{}{version}{route}", self.url.path().trim_end_matches('/')));
        Ok(url)
    }

    /// Whether the route follows the path directly, with no version between them.
    fn is_complete(&self) -> bool {
        let segments: Vec<_> = self.url.path().split('/').filter(|part| !part.is_empty()).collect();
        let has_version_parameter =
            self.url.query_pairs().any(|(name, _)| name == VERSION_PARAMETER);
        match segments[..] {
            _ if self.had_route => true,
            [] => false,
            // Gemini's OpenAI-compatible base URL ends with /v1beta/openai.
            [.., version, "openai"] | [.., version] if is_version(version) => true,
            // Vertex has its version at the start of the path.
            [.., "endpoints", "openapi"] | [.., "locations", _, "endpoints", _] => true,
            [.., "publishers", "google"] | [.., "openai", "deployments", _] => true,
            _ => has_version_parameter && self.api.is_openai(),
        }
    }
}

pub(super) fn is_version(segment: &str) -> bool {
    (segment.strip_prefix('v'))
        .is_some_and(|number| number.starts_with(|character: char| character.is_ascii_digit()))
}

fn has_secret_query(url: &Url) -> bool {
    url.query_pairs().any(|(name, value)| {
        let pair = format!("?{name}={value}");
        let name = name.to_ascii_lowercase();
        let mut tokens = pair.split(|character: char| !character.is_ascii_alphanumeric());
        redaction::is_secret_name(&name)
            || SECRET_PARAMETER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            || redaction::redact(&pair) != pair
            || tokens.any(|token| token.len() >= MIN_OPAQUE_TOKEN_LENGTH)
    })
}
