//! Everything that the application tells a front end.

use std::{fmt, path::PathBuf};

use image::RgbaImage;

use crate::{device::InputOutcome, model::Diagnostic, support::pluralize};

#[derive(Debug)]
pub enum Event {
    Notice(Notice),
    Error(anyhow::Error),
    /// An annotation could not be saved. It is retried until [`Self::SaveRecovered`].
    SaveFailed(Diagnostic),
    SaveRecovered,
    /// A run replaced the previous one.
    RunOpened,
    RunClosed,
    /// Images at or under these paths must be decoded again.
    FilesChanged(Vec<PathBuf>),
    /// The run being opened has boxes, such as this one, that fit two formats.
    BoxFormatRequired {
        example: [f64; 4],
    },
    /// See [`Application::mapping_editor`](super::Application::mapping_editor).
    MappingEditorOpened,
    /// A send waits for confirmation; see [`Devices::pending_confirmation`](super::Devices::pending_confirmation).
    ConfirmationRequired,
    /// A pasted or captured screenshot is being added as a step.
    ScreenshotAdded,
    /// A response was added, and its step needs a target next.
    ResponseAdded,
    ThemeChanged,
    ImageRendered(RgbaImage),
    SummaryFormatted(String),
}

/// A brief message that needs no response.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    NothingToUndo,
    NothingToRedo,
    NoSuggestion,
    NoOtherMiss,
    NoOtherFailedEpisode,
    NothingToLabel,
    StepNotDeletable,
    ScreenshotRequired,
    /// The first added step of a run was stored in this directory.
    SessionStarted(PathBuf),
    ProfileSaved(String),
    Exported {
        step_count: usize,
        path: PathBuf,
    },
    Connected(String),
    Paired(String),
    /// A send was requested before its device and command could be reviewed.
    SendNotReviewed,
    SendInProgress,
    NotArmed,
    /// The outcome of a send whose step or view is no longer shown.
    SendFinished(InputOutcome),
    /// How a replay ended whose steps are no longer shown.
    ReplayFinished(String),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NothingToUndo => write!(f, "There is nothing to undo"),
            Self::NothingToRedo => write!(f, "There is nothing to redo"),
            Self::NoSuggestion => write!(f, "There is no space to suggest for this step"),
            Self::NoOtherMiss => write!(f, "There is no other miss or anomaly in the list"),
            Self::NoOtherFailedEpisode => write!(f, "There is no other failed episode in the list"),
            Self::NothingToLabel => write!(f, "This step has no click to label"),
            Self::StepNotDeletable => write!(f, "Only a step that you added can be deleted"),
            Self::ScreenshotRequired => {
                write!(f, "Paste or drop the screenshot first, then the response")
            }
            Self::SessionStarted(directory) => write!(
                f,
                "Added steps are stored apart from this run, in {}. File → Recent opens them",
                directory.file_name().unwrap_or_default().display()
            ),
            Self::ProfileSaved(name) => {
                write!(f, "Saved the profile “{name}”. The space picker and --space accept it")
            }
            Self::Exported { step_count, path } => {
                write!(f, "Exported {} to {}", pluralize(*step_count, "step"), path.display())
            }
            Self::Connected(address) => write!(f, "Connected to {address}"),
            Self::Paired(address) => write!(
                f,
                "Paired with {address}. If the device is not listed, connect to the address that its Wireless debugging screen shows"
            ),
            Self::ReplayFinished(description) => write!(f, "Last replay: {description}"),
            Self::SendNotReviewed => write!(
                f,
                "Nothing was sent. Check the device and the command in the side panel, then send"
            ),
            Self::SendInProgress => {
                write!(f, "The last input is still being sent, so this one was dropped")
            }
            Self::NotArmed => write!(f, "Nothing was sent: the device is not armed"),
            Self::SendFinished(outcome) => {
                write!(f, "Last send: {}", outcome.label().to_lowercase())
            }
        }
    }
}
