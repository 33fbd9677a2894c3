//! Whether a step comes from a trace, or was added in the window.

/// How a step came to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    /// An agent or an evaluation recorded it.
    #[default]
    Trace,
    /// The user pasted or captured a screenshot.
    AddedScreenshot,
    /// The user pasted a further response to a screenshot.
    PastedResponse,
    /// A model answered the user's instruction.
    Asked,
    /// The user sent input to a device.
    Sent,
}

impl Provenance {
    /// The `id` of a pasted screenshot in a trace.
    pub const PASTED_SCREENSHOT_ID: &str = "Pasted screenshot";
    /// The start of a captured screenshot's `id`.
    pub const CAPTURE_ID_PREFIX: &str = "Capture of ";
    /// The `id` of a pasted response.
    pub const PASTED_RESPONSE_ID: &str = "Pasted reply";
    /// The `task` of an answer to the user's instruction.
    pub const ASKED_TASK: &str = "asked";
    /// The `model` of input that the user sent.
    pub const SENT_MODEL: &str = "sent by you";

    /// Decodes the values by which a trace marks the steps that tapscope added.
    pub fn decode(id: Option<&str>, task: Option<&str>, model: Option<&str>) -> Self {
        match (id, task, model) {
            (_, _, Some(Self::SENT_MODEL)) => Self::Sent,
            (None, Some(Self::ASKED_TASK), Some(_)) => Self::Asked,
            (Some(Self::PASTED_RESPONSE_ID), ..) => Self::PastedResponse,
            (Some(Self::PASTED_SCREENSHOT_ID), ..) => Self::AddedScreenshot,
            (Some(id), None, None) if id.starts_with(Self::CAPTURE_ID_PREFIX) => {
                Self::AddedScreenshot
            }
            _ => Self::Trace,
        }
    }

    /// Whether tapscope itself set the step's space, so that no choice for a run applies to it.
    pub const fn has_own_space(self) -> bool {
        matches!(self, Self::Asked | Self::Sent)
    }
}
