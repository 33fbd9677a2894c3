//! The arguments that configure an endpoint and its client.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{
    output::report_diagnostics,
    value_parsers::{create_enum_parser, parse_timeout},
};
use crate::{
    endpoint::{Api, Auth, Client, Endpoint, ImageDetail},
    store::Store,
};

/// Overrides for the settings of a vendor's endpoint or a saved one.
#[derive(clap::Args)]
pub struct EndpointArguments {
    /// The endpoint's protocol
    #[arg(long, value_parser = create_enum_parser::<Api>())]
    api: Option<Api>,
    /// The base URL, with or without /v1, or the full request URL; by default from the vendor's
    /// environment variable, or the vendor's own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The environment variable that holds the API key; by default the vendor's
    #[arg(long, value_name = "NAME")]
    key_variable: Option<String>,
    /// The header that carries the API key
    #[arg(long, value_parser = create_enum_parser::<Auth>())]
    auth: Option<Auth>,
    /// The image detail on OpenAI's APIs, which selects the server's resize rule [default: auto]
    #[arg(long, value_parser = create_enum_parser::<ImageDetail>())]
    detail: Option<ImageDetail>,
    /// A JSON object to merge into each request, such as {"temperature": 0}
    #[arg(long = "extra", value_name = "JSON")]
    extra_fields: Option<String>,
}

impl EndpointArguments {
    /// Builds an endpoint to save. With a custom base URL, it does not use the vendor's API key.
    pub fn to_saved_endpoint(&self) -> Result<Endpoint> {
        self.apply_to(self.create_vendor_endpoint()?)
    }

    /// Builds an endpoint for this command only. It uses the vendor's API key at any base URL.
    fn to_transient_endpoint(&self) -> Result<Endpoint> {
        let mut endpoint = self.create_vendor_endpoint()?;
        if let Some(base_url) = &self.base_url {
            // Unlike `set_base_url`, the assignment keeps `key_variable`.
            endpoint.base_url.clone_from(base_url);
        }
        self.apply_to(endpoint)
    }

    fn create_vendor_endpoint(&self) -> Result<Endpoint> {
        let api = self
            .api
            .context("an endpoint is required: pass --api and --model, or --endpoint NAME")?;
        Ok(Endpoint::from_vendor(api))
    }

    fn apply_to(&self, mut endpoint: Endpoint) -> Result<Endpoint> {
        if let Some(base_url) = &self.base_url {
            endpoint.set_base_url(base_url);
        }
        if let Some(json) = &self.extra_fields {
            endpoint.extra =
                serde_json::from_str(json).context("invalid --extra: expected a JSON object")?;
        }
        let api = self.api.unwrap_or(endpoint.api);
        ensure!(
            self.detail.is_none() || api.is_openai(),
            "--detail applies only to openai-chat and openai-responses, got --api {}",
            <&str>::from(api)
        );
        Ok(Endpoint {
            api,
            detail: self.detail.unwrap_or(endpoint.detail),
            model: self.model.clone().unwrap_or(endpoint.model),
            key_variable: self.key_variable.clone().unwrap_or(endpoint.key_variable),
            auth: self.auth.unwrap_or(endpoint.auth),
            ..endpoint
        })
    }
}

/// The endpoint that `record` forwards to.
#[derive(clap::Args)]
pub struct UpstreamArguments {
    /// A saved endpoint
    #[arg(long = "endpoint", value_name = "NAME")]
    endpoint_name: Option<String>,
    #[command(flatten)]
    overrides: EndpointArguments,
}

impl UpstreamArguments {
    pub fn resolve(&self) -> Result<Endpoint> {
        match &self.endpoint_name {
            Some(name) => {
                self.overrides.apply_to(find_saved_endpoint(&load_saved_endpoints(), name)?)
            }
            None => self.overrides.to_transient_endpoint(),
        }
    }
}

fn load_saved_endpoints() -> BTreeMap<String, Endpoint> {
    report_diagnostics(Store::for_current_user().load())
}

fn find_saved_endpoint(endpoints: &BTreeMap<String, Endpoint>, name: &str) -> Result<Endpoint> {
    endpoints.get(name).cloned().with_context(|| {
        format!("there is no saved endpoint {name:?}; `tapscope endpoint list` lists them")
    })
}

#[derive(clap::Args)]
pub struct ClientArguments {
    /// A saved endpoint; repeatable for probe
    #[arg(long = "endpoint", value_name = "NAME")]
    endpoint_names: Vec<String>,
    #[command(flatten)]
    overrides: EndpointArguments,
    /// Maximum number of concurrent requests
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=512))]
    concurrency: u16,
    /// Timeout of each request
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = parse_timeout)]
    timeout: Duration,
}

impl ClientArguments {
    pub fn concurrency(&self) -> usize {
        self.concurrency.into()
    }

    pub fn has_saved_endpoints(&self) -> bool {
        !self.endpoint_names.is_empty()
    }

    /// Creates a client for each `--endpoint`, or else one from `--api`. The result is not empty.
    pub fn create_clients(&self) -> Result<Vec<Client>> {
        if self.endpoint_names.is_empty() {
            let endpoint = self.overrides.to_transient_endpoint()?;
            return Ok(vec![Client::new(&endpoint.model, &endpoint, None, self.timeout)?]);
        }
        let saved_endpoints = load_saved_endpoints();
        let mut clients = Vec::new();
        for name in &self.endpoint_names {
            let endpoint = self.overrides.apply_to(find_saved_endpoint(&saved_endpoints, name)?)?;
            clients.push(Client::new(name, &endpoint, None, self.timeout)?);
        }
        Ok(clients)
    }
}
