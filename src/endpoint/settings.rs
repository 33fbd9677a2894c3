//! An endpoint's settings. They name the key's environment variable, and never contain the key.

use std::env;

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Api, Auth, EndpointError, ImageDetail, SavedProbe, base_url::BaseUrl,
    ollama_host::parse_ollama_host,
};
use crate::{model::ContentHash, store::Stored, support::redaction};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub api: Api,
    /// May include the API version, the route and a query.
    pub base_url: String,
    pub model: String,
    /// The environment variable that holds the key. If it is empty, no key is read.
    pub key_variable: String,
    pub auth: Auth,
    /// Fields that are merged into each request. A null removes the field.
    pub extra: Map<String, Value>,
    /// Only OpenAI's APIs have it: see [`Self::image_detail`].
    pub detail: ImageDetail,
    /// The latest probe, which may be of other settings: see [`Self::current_probe`].
    pub probe: Option<Box<SavedProbe>>,
}

impl Stored for Endpoint {
    const FILE_NAME: &str = "endpoints.jsonl";
}

/// A server's name, and the constructor of its default settings.
type ServerPreset = (&'static str, fn() -> Endpoint);

pub const SERVER_PRESETS: &[ServerPreset] = &[
    ("Anthropic", || Endpoint::from_vendor(Api::Anthropic)),
    ("OpenAI", || Endpoint::from_vendor(Api::OpenaiResponses)),
    ("Gemini", || Endpoint::from_vendor(Api::Gemini)),
    ("OpenRouter", || Endpoint {
        key_variable: "OPENROUTER_API_KEY".into(),
        ..create_chat_endpoint("https://openrouter.ai/api/v1", &[])
    }),
    ("vLLM", || {
        create_chat_endpoint("http://localhost:8000/v1", &[("skip_special_tokens", false.into())])
    }),
    ("Ollama", || {
        let extra = [("max_completion_tokens", Value::Null), ("max_tokens", 4096.into())];
        create_chat_endpoint("http://localhost:11434/v1", &extra)
    }),
    ("llama.cpp", || create_chat_endpoint("http://127.0.0.1:8080/v1", &[])),
];

fn create_chat_endpoint(base_url: &str, extra: &[(&str, Value)]) -> Endpoint {
    Endpoint {
        api: Api::OpenaiChat,
        base_url: base_url.into(),
        extra: extra.iter().map(|(name, value)| ((*name).into(), value.clone())).collect(),
        ..Endpoint::default()
    }
}

/// Returns the trimmed value of an environment variable, unless it is unset or blank.
pub(super) fn read_variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Returns `edited` if it differs from `original`, and otherwise `current`.
fn merge_value<T: PartialEq>(current: T, original: &T, edited: T) -> T {
    if edited == *original { current } else { edited }
}

impl Endpoint {
    /// The vendor's endpoint, as its environment variables configure it, without a model.
    pub fn from_vendor(api: Api) -> Self {
        let spec = api.codec().spec();
        let credential = (spec.credentials.iter())
            .find(|credential| read_variable(credential.variable).is_some())
            .unwrap_or(&spec.credentials[0]);
        let base_url = match read_variable(spec.base_url_variable) {
            Some(host) if api == Api::Ollama => parse_ollama_host(&host),
            Some(base_url) => base_url,
            None => spec.default_base_url.into(),
        };
        Self {
            api,
            base_url,
            key_variable: credential.variable.into(),
            auth: credential.auth,
            ..Self::default()
        }
    }

    /// Clears `key_variable` if the origin changes, so that no key reaches another host.
    pub fn set_base_url(&mut self, base_url: &str) {
        let parse_origin = |url: &str| Url::parse(url.trim()).ok().map(|url| url.origin());
        if parse_origin(base_url) != parse_origin(&self.base_url) {
            self.key_variable.clear();
        }
        self.base_url = base_url.into();
    }

    /// Returns the base URL without a route, after checking that it is valid and has no secret.
    pub fn parse_base_url(&self) -> Result<Url, EndpointError> {
        Ok(BaseUrl::parse(&self.base_url, self.api)?.url)
    }

    /// Returns the request URL, after checking that the settings are valid and contain no secret.
    pub fn build_url(&self) -> Result<Url, EndpointError> {
        let model = self.model.trim();
        if model.is_empty() {
            return Err(EndpointError::MissingModel);
        }
        self.check_for_keys()?;
        BaseUrl::parse(&self.base_url, self.api)?.build_request_url(model)
    }

    /// The `detail` that requests have, if the API has one.
    pub fn image_detail(&self) -> Option<ImageDetail> {
        self.api.is_openai().then_some(self.detail)
    }

    /// A hash of the settings that can change the coordinate space of the responses.
    pub fn hash_settings(&self) -> String {
        let model = self.model.trim();
        let url = BaseUrl::parse(&self.base_url, self.api)
            .and_then(|base_url| base_url.build_request_url(model))
            .map_or_else(|_| self.base_url.clone(), String::from);
        let mut settings = json!([self.api, url, model, self.image_detail(), self.extra]);
        settings.sort_all_objects();
        ContentHash::from_bytes(settings.to_string().as_bytes()).to_string()
    }

    /// The saved probe, if it measured these settings.
    pub fn current_probe(&self) -> Option<&SavedProbe> {
        self.probe.as_deref().filter(|probe| probe.settings_hash == self.hash_settings())
    }

    pub fn drop_outdated_probe(&mut self) {
        if self.current_probe().is_none() {
            self.probe = None;
        }
    }

    /// Applies the settings in which `edited` differs from `original`, or without one all of them.
    ///
    /// The probe is kept if it still applies.
    pub fn merge_edit(&self, original: Option<&Self>, edited: Self) -> Self {
        let original = original.unwrap_or(self);
        let current = self.clone();
        // These change together, so that no key reaches a host that it was not named for.
        let [base_url, key_variable] = merge_value(
            [current.base_url, current.key_variable],
            &[original.base_url.clone(), original.key_variable.clone()],
            [edited.base_url, edited.key_variable],
        );
        let mut merged = Self {
            api: merge_value(current.api, &original.api, edited.api),
            base_url,
            model: merge_value(current.model, &original.model, edited.model),
            key_variable,
            auth: merge_value(current.auth, &original.auth, edited.auth),
            extra: merge_value(current.extra, &original.extra, edited.extra),
            detail: merge_value(current.detail, &original.detail, edited.detail),
            probe: current.probe,
        };
        merged.drop_outdated_probe();
        merged
    }

    fn check_for_keys(&self) -> Result<(), EndpointError> {
        let is_identifier = (self.key_variable.chars())
            .all(|character| character.is_ascii_alphanumeric() || character == '_');
        if !is_identifier || redaction::redact(&self.key_variable) != self.key_variable {
            return Err(EndpointError::InvalidKeyVariable);
        }
        let mut redacted_extra = Value::Object(self.extra.clone());
        redaction::sanitize_record(&mut redacted_extra);
        if redacted_extra.to_string().contains(redaction::REDACTED) {
            return Err(EndpointError::KeyInExtraFields);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_fields_keep_their_released_names() {
        let stored = json!({
            "api": "openai-chat",
            "base_url": "http://localhost:8000",
            "model": "m",
            "key_variable": "LAB_KEY",
            "auth": "x-api-key",
            "extra": {"temperature": 0},
            "detail": "high",
            "probe": null,
        });
        assert_eq!(json!(Endpoint::deserialize(&stored).unwrap()), stored);
    }
}
