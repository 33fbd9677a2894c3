//! The coordinate space that a probe measured, and the requests that it applies to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Endpoint, Variant};
use crate::geometry::{Size, Space};

/// The space of an endpoint's responses to a request for pixels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedProbe {
    pub space: Space,
    /// The UTC date of the probe, as `YYYY-MM-DD`.
    pub date: String,
    /// The image sizes that were measured.
    pub sizes: Vec<Size>,
    /// Identifies the settings that were measured, since another process may change those alone.
    pub settings_hash: String,
}

impl SavedProbe {
    /// A measurement of `endpoint` that was made today.
    pub fn new(endpoint: &Endpoint, space: Space, sizes: Vec<Size>) -> Self {
        let date = jiff::Timestamp::now().strftime("%Y-%m-%d").to_string();
        Self { space, date, sizes, settings_hash: endpoint.hash_settings() }
    }
}

/// The space in which an endpoint's responses to one prompt are converted.
#[derive(Clone, Debug, PartialEq)]
pub struct AppliedSpace {
    pub space: Space,
    pub reason: SpaceReason,
}

/// Why the measured space is used, or else the one that the prompt requests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpaceReason {
    Measured {
        date: String,
        /// An image size that the probe's rule is extrapolated to.
        unmeasured_size: Option<Size>,
    },
    NotProbed,
    OtherSettings,
    /// The prompt does not request pixels, as the probe's does.
    OtherUnit,
    /// The probe measured swapped axes in text, whereas a tool's arguments are named.
    OtherResponseMode,
}

impl AppliedSpace {
    /// Selects the space of `endpoint`'s responses to `variant`, for images of `image_sizes`.
    pub fn select(
        endpoint: &Endpoint,
        variant: &Variant,
        image_sizes: impl IntoIterator<Item = Size>,
    ) -> Self {
        let reason = match endpoint.current_probe() {
            None if endpoint.probe.is_some() => SpaceReason::OtherSettings,
            None => SpaceReason::NotProbed,
            Some(_) if variant.space != Space::PIXELS => SpaceReason::OtherUnit,
            Some(probe) if probe.space.y_first && variant.tool.is_some() => {
                SpaceReason::OtherResponseMode
            }
            Some(probe) => {
                let unmeasured_size =
                    image_sizes.into_iter().find(|size| !probe.sizes.contains(size));
                let reason = SpaceReason::Measured { date: probe.date.clone(), unmeasured_size };
                return Self { space: probe.space, reason };
            }
        };
        Self { space: variant.space, reason }
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.reason, SpaceReason::Measured { .. })
    }
}

impl fmt::Display for AppliedSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = self.space.describe();
        let explanation = match &self.reason {
            SpaceReason::Measured { date, unmeasured_size } => {
                let caveat =
                    unmeasured_size.map_or_default(|size| format!(" and extrapolated to {size}"));
                return write!(f, "{space}, as probed on {date}{caveat}");
            }
            SpaceReason::NotProbed => "the endpoint has no saved probe",
            SpaceReason::OtherSettings => "the saved probe measured other settings",
            SpaceReason::OtherUnit => "the saved probe applies only to requests for pixels",
            SpaceReason::OtherResponseMode => "the saved probe's axis order applies only to text",
        };
        write!(f, "{space}, as requested ({explanation})")
    }
}
