//! `tapscope endpoint`.

use std::iter;

use anyhow::{Result, ensure};

use super::{
    endpoint_arguments::EndpointArguments,
    output::{Output, TableAlignment, report_diagnostics},
};
use crate::{app::workflow, endpoint::Endpoint, store::Store};

#[derive(clap::Subcommand)]
pub enum EndpointCommand {
    /// List the saved endpoints
    List,
    /// Save an endpoint under a name; with a custom base URL, it reads an API key only from
    /// --key-variable
    Save {
        /// The name that --endpoint accepts
        name: String,
        #[command(flatten)]
        settings: EndpointArguments,
    },
    /// Remove a saved endpoint
    Remove {
        /// The endpoint's name
        name: String,
    },
}

impl EndpointCommand {
    /// Applies the change, if any, and prints the saved endpoints.
    pub fn run(self, output: &mut Output) -> Result<()> {
        let store = Store::for_current_user();
        match self {
            Self::List => {}
            Self::Save { name, settings } => {
                let endpoint = settings.to_saved_endpoint()?;
                // Building the URL validates the settings, and rejects any that contain a secret.
                endpoint.build_url()?;
                workflow::save_endpoint(&store, &name, None, endpoint)?;
            }
            Self::Remove { name } => {
                let exists = store.load::<Endpoint>().content.contains_key(&name);
                ensure!(exists, "there is no saved endpoint {name:?}");
                store.put::<Endpoint>(&name, None)?;
            }
        }
        let mut endpoints = report_diagnostics(store.load::<Endpoint>());
        endpoints.values_mut().for_each(Endpoint::drop_outdated_probe);
        output.print_result(&endpoints, |output| {
            let header = [
                "Name",
                "API",
                "Base URL",
                "Model",
                "Key variable",
                "Detail",
                "Measured space",
                "Probed",
            ]
            .map(String::from);
            let rows = endpoints.iter().map(|(name, endpoint)| {
                let Endpoint { api, base_url, model, key_variable, .. } = endpoint;
                let probe = endpoint.current_probe();
                [
                    name.as_str(),
                    api.label(),
                    base_url,
                    model,
                    key_variable,
                    endpoint.image_detail().map_or("", Into::into),
                    &probe.map_or_default(|probe| probe.space.to_string()),
                    probe.map_or("", |probe| &probe.date),
                ]
                .map(String::from)
            });
            output.print_table(iter::once(header).chain(rows), TableAlignment::Left)
        })
    }
}
