//! The one server that the proxy forwards to, and the base URL that stands in for it.

use std::{env, net::SocketAddr};

use hyper::Uri;
use reqwest::Url;

use crate::endpoint::{
    Api, Endpoint, EndpointError, base_url::is_version, http::create_client_builder,
};

const OLLAMA_PORT: u16 = 11434;
const OLLAMA_VARIABLE: &str = "OLLAMA_HOST";
/// The endings of the names of environment variables that hold a base URL.
const URL_VARIABLE_SUFFIXES: [&str; 4] = ["_BASE_URL", "_API_BASE", "_ENDPOINT", "_HOST"];
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub struct Upstream {
    api: Api,
    pub base_url: Url,
    pub client: reqwest::Client,
    /// A WebSocket handshake needs HTTP/1.1.
    pub upgrade_client: reqwest::Client,
}

impl Upstream {
    /// Blocks, since it may load certificates.
    pub fn new(endpoint: &Endpoint) -> Result<Self, EndpointError> {
        let base_url = endpoint.parse_base_url()?;
        let create_builder = || create_client_builder(&base_url);
        Ok(Self {
            api: endpoint.api,
            client: create_builder().build().map_err(EndpointError::HttpClient)?,
            upgrade_client: create_builder()
                .http1_only()
                .build()
                .map_err(EndpointError::HttpClient)?,
            base_url,
        })
    }

    fn base_path(&self) -> &str {
        self.base_url.path().trim_end_matches('/')
    }

    /// The base URL's path without its API version.
    fn root_path(&self) -> &str {
        match self.base_path().rsplit_once('/') {
            Some((root, segment)) if is_version(segment) => root,
            _ => self.base_path(),
        }
    }

    /// The upstream's URL for `uri`, whose path is kept if it already starts with the base URL's.
    pub fn resolve(&self, uri: &Uri) -> Url {
        let root = self.root_path();
        let rest =
            uri.path().strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let mut url = self.base_url.clone();
        url.set_path(&format!("{root}{}", rest.unwrap_or(uri.path())));
        url.set_query(uri.query());
        for (name, value) in self.base_url.query_pairs() {
            if !url.query_pairs().any(|(own_name, _)| own_name == name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        url
    }

    /// The base URL that the API's own SDK needs, to reach the upstream through `address`.
    pub fn format_proxy_url(&self, address: SocketAddr) -> String {
        // Only OpenAI's SDKs expect the version in the base URL.
        let path = match (self.api, self.base_path()) {
            (Api::OpenaiChat | Api::OpenaiResponses, "") => "/v1",
            (Api::OpenaiChat | Api::OpenaiResponses, path) => path,
            _ => self.root_path(),
        };
        format!("http://{address}{path}")
    }

    /// The environment variables that send an agent's requests through `address`.
    pub fn list_variables(&self, address: SocketAddr) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for (name, value) in env::vars_os() {
            let Some((name, value)) = name.to_str().zip(value.to_str()) else { continue };
            if URL_VARIABLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
                && let Ok(url) = Url::parse(value.trim())
                && url.origin() == self.base_url.origin()
                && url.path().starts_with(self.root_path())
            {
                let path = url.path().trim_end_matches('/');
                variables.push((name.into(), format!("http://{address}{path}")));
            }
        }
        if self.base_url.port() == Some(OLLAMA_PORT) {
            variables.push((OLLAMA_VARIABLE.into(), format!("http://{address}")));
        }
        let api_variable = self.api.codec().spec().base_url_variable;
        variables.push((api_variable.into(), self.format_proxy_url(address)));

        let exclusions = NO_PROXY_VARIABLES.iter().filter_map(|name| env::var(name).ok());
        let mut exclusions: Vec<_> = exclusions.filter(|list| !list.is_empty()).collect();
        exclusions.dedup();
        // A lone asterisk means every host, and would lose that meaning in a list.
        if exclusions != ["*"] {
            exclusions.push(address.ip().to_string());
        }
        variables.extend(NO_PROXY_VARIABLES.map(|name| (name.into(), exclusions.join(","))));
        variables
    }
}
