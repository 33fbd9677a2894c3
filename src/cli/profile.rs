//! `tapscope profile`.

use anyhow::{Result, ensure};

use super::{
    output::{Output, report_diagnostics},
    space_arguments::resolve_space,
};
use crate::store::{Profile, Store};

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// List the profiles
    List,
    /// Save a coordinate space under a name
    Save {
        /// The name that --space accepts
        name: String,
        /// The coordinate space: its notation, a preset or another profile
        space: String,
    },
    /// Remove a profile
    Remove {
        /// The profile's name
        name: String,
    },
}

impl ProfileCommand {
    /// Applies the change, if any, and prints the profiles.
    pub fn run(self, output: &mut Output) -> Result<()> {
        let store = Store::for_current_user();
        match self {
            Self::List => {}
            Self::Save { name, space } => {
                Profile::validate_name(&name)?;
                store.put(name.trim(), Some(Profile { space: resolve_space(&space)? }))?;
            }
            Self::Remove { name } => {
                let exists = store.load::<Profile>().content.contains_key(&name);
                ensure!(exists, "there is no profile {name:?}");
                store.put::<Profile>(&name, None)?;
            }
        }
        let profiles = report_diagnostics(store.load::<Profile>());
        output.print_result(&profiles, |output| {
            output.print_fields(
                profiles.iter().map(|(name, profile)| (name.as_str(), profile.space.to_string())),
            )
        })
    }
}
