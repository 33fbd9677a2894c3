//! The arguments that select a coordinate space.

use anyhow::{Context, Result};

use super::output::report_diagnostics;
use crate::{
    geometry::Space,
    store::{self, Store},
};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct SpaceArguments {
    /// The coordinate space of the predicted points: its notation, a preset or a profile
    #[arg(long, value_name = "TEXT")]
    space: Option<String>,
    /// The coordinate space as a number: N for a 0–N grid, 0 for pixels
    #[arg(long, value_name = "N")]
    coord_scale: Option<f64>,
}

impl SpaceArguments {
    pub fn resolve(&self) -> Result<Option<Space>> {
        match &self.space {
            Some(text) => resolve_space(text).map(Some),
            None => Ok(self.coord_scale.map(Space::from_coord_scale).transpose()?),
        }
    }

    pub fn resolve_required(&self) -> Result<Space> {
        self.resolve()?.context(
            "a coordinate space is required: pass --space TEXT or --coord-scale N, such as --space \
             pixels",
        )
    }
}

/// Parses `text` as space notation. Only if that fails are the stored profiles read.
pub fn resolve_space(text: &str) -> Result<Space> {
    if let Ok(space) = text.parse() {
        return Ok(space);
    }
    let profiles = report_diagnostics(Store::for_current_user().load());
    Ok(store::resolve_space(text, &profiles)?)
}
