//! Everything that a front end can request.

use std::{path::PathBuf, sync::Arc};

use image::RgbaImage;
use secrecy::SecretString;

use super::{
    RequestLimits, SpaceScope, TaskId, ThemeChoice,
    workflow::{EvaluationRequest, OpenRequest, OriginalEndpoint, ProbeImages, SendOptions},
};
use crate::{
    analysis::ScoredRun,
    device::Input,
    endpoint::{Endpoint, ResponseMode, proxy::Correction},
    geometry::{Image, Point, Size, Space, Target},
    import::{BoxFormat, FieldRole},
    model::{EpisodeId, GroupId, Judgment},
    support::file::OverwritePolicy,
};

#[derive(Clone, Debug)]
pub enum Command {
    Document(DocumentCommand),
    Navigate(Navigation),
    Edit(Edit),
    Mapping(MappingCommand),
    Share(ShareCommand),
    Device(DeviceCommand),
    Endpoint(EndpointCommand),
    Recording(RecordingCommand),
    Settings(SettingsCommand),
    CancelTask(TaskId),
}

#[derive(Clone, Debug)]
pub enum DocumentCommand {
    /// Opens a run. The current one stays until the new one has a step.
    Open(OpenRequest),
    /// Adds screenshots or annotation files to the open run, as `--with` does.
    Join(Vec<PathBuf>),
    Close,
    /// Answers [`Event::BoxFormatRequired`](super::Event::BoxFormatRequired).
    SetBoxFormat(BoxFormat),
    AddScreenshot(Arc<RgbaImage>, CaseChoice),
    /// Opens the paths that the text lists, or else adds it as a model response.
    PasteText(String),
    /// Sets whether the selection moves to each new step of a growing run.
    FollowLatest(bool),
    SetSpaceScope(SpaceScope),
    ExpandEpisode {
        id: EpisodeId,
        is_expanded: bool,
    },
    Compare(ComparisonTarget),
    CompareWithPaths(Vec<PathBuf>),
    StopComparing,
}

/// A step in mapping the fields of a table.
#[derive(Clone, Debug)]
pub enum MappingCommand {
    /// Starts editing the mapping of this file of the open run.
    Edit(PathBuf),
    /// Fills a role from these fields, or with none leaves it empty.
    SetFields(FieldRole, Vec<String>),
    /// Selects the list of rows, and infers every role again.
    SetRows(String),
    ShowStep(usize),
    /// Remembers the mapping for files with the same fields, and opens the run with it.
    Apply,
    /// Removes the remembered mapping, and opens the run without it.
    Forget,
    Cancel,
}

/// The case that an added screenshot belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaseChoice {
    New,
    /// That of the selected step, if it has one.
    Selected,
}

/// What the open run is compared with.
#[derive(Clone, Debug)]
pub enum ComparisonTarget {
    Run(Box<ScoredRun>),
    /// Two of its own groups, by index.
    Groups([usize; 2]),
    /// Itself, in another space.
    Space(Space),
}

/// A change of the selected step. All but `Step` move within the listed rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Navigation {
    Step(usize),
    Next,
    Previous,
    First,
    Last,
    /// The next failure or anomaly, wrapping around.
    NextMiss,
    PreviousMiss,
    NextEpisode,
    PreviousEpisode,
    /// The first suspect step of the next failed episode, wrapping around.
    NextFailedEpisode,
    /// Moves by this many cells of the gallery.
    Clicks(isize),
    /// Moves into the list, once that has been built for the next query.
    FirstMatch,
}

/// A change to the annotations. Unless it names a step, it applies to the selected one.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Chooses a space, or with `None` returns to the trace's.
    SetSpace(SpaceScope, Option<Space>),
    /// Chooses a space. Consecutive adjustments are undone together, until `EndGesture`.
    AdjustSpace(SpaceScope, Space),
    SetGroupSpace {
        group: GroupId,
        space: Space,
    },
    ApplySuggestion,
    /// Labels the click, or with `None` removes its label.
    SetLabel(Option<Judgment>),
    SetTarget(Option<Target>),
    /// Sets the target to the control at this point, or to the point if none is found there.
    PickTarget(Point<Image>),
    SetNote(String),
    /// Sets the model response of a screenshot that has none, or adds a step with it.
    AddResponse(String),
    /// Sets a clicked point, as the response of a screenshot that has none.
    SetClickedPoint(String),
    SetSize(Option<Size>),
    /// Excludes a step from calibration and diagnosis, or includes it again.
    SetExcluded {
        step_index: usize,
        is_excluded: bool,
    },
    /// Deletes the selected step, if the operator added it.
    DeleteStep,
    /// Moves every added screenshot into the selected step's case.
    JoinCases,
    /// Ends typing or dragging, so that the next change is undone by itself.
    EndGesture,
    Undo,
    Redo,
}

#[derive(Clone, Debug)]
pub enum ShareCommand {
    Export {
        step_indices: Vec<usize>,
        path: PathBuf,
        overwrite: OverwritePolicy,
    },
    /// Answered by [`Event::ImageRendered`](super::Event::ImageRendered).
    RenderSelectedStep,
    /// Answered by [`Event::SummaryFormatted`](super::Event::SummaryFormatted).
    SummarizeSelectedStep,
    Summarize(Vec<usize>),
}

#[derive(Clone, Debug)]
pub enum DeviceCommand {
    /// Starts listing devices. Nothing contacts a device server before this or `ShowLiveView`.
    Search,
    /// Selects the device with this serial.
    Select(String),
    /// Connects to a wireless Android device at this address, or to `aiden:URL` or `cdp:URL`.
    Connect(String),
    Pair {
        address: String,
        code: SecretString,
    },
    /// Adds the device's screen and elements as a step.
    Capture,
    ReadElements,
    ShowLiveView,
    /// Streams the screen, and compares it with the selected step. It cannot be armed.
    ShowLiveBesideStep,
    HideLiveView,
    SetPaused(bool),
    Arm,
    Disarm,
    SetSendOptions(SendOptions),
    /// Sends the selected step as the send options describe it. With no device, it only searches.
    SendStep(AfterSend),
    /// Taps a model's answer on the selected step's screenshot.
    SendAnswer(Point<Image>),
    /// Sends input on the live frame. Input that touches the screen requires arming.
    SendLive(Input),
    /// Replays steps of the selected episode, with the point of the send options.
    Replay(ReplayExtent),
    CancelReplay,
    /// Makes the next touch of a finger the selected step's target.
    RecordTouch,
    /// Answers [`Event::ConfirmationRequired`](super::Event::ConfirmationRequired).
    ConfirmSend,
    DiscardSend,
}

impl DeviceCommand {
    /// Whether the command can send input to a device, or enables that.
    pub fn can_send_input(&self) -> bool {
        matches!(
            self,
            Self::Arm
                | Self::SendStep(_)
                | Self::SendAnswer(_)
                | Self::SendLive(_)
                | Self::Replay(_)
                | Self::ConfirmSend
        )
    }
}

/// The steps of the selected episode that a replay covers. Each includes the selected step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayExtent {
    ToSelected,
    FromSelected,
    Episode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterSend {
    Stay,
    SelectNext,
}

#[derive(Clone, Debug)]
pub enum EndpointCommand {
    Save {
        /// The endpoint before the edit, if it is not new.
        original: Option<Box<OriginalEndpoint>>,
        name: String,
        endpoint: Endpoint,
        /// A key to use until the program ends. It is never stored.
        key: Option<SecretString>,
    },
    Remove(String),
    /// Sets whether requests go to this endpoint.
    SetEnabled {
        name: String,
        is_enabled: bool,
    },
    SetLimits(RequestLimits),
    Probe(ProbeImages),
    /// Asks about the selected step's screenshot.
    Ask {
        instruction: String,
        variant_name: String,
        response_mode: ResponseMode,
    },
    /// Evaluates the enabled endpoint, with the open run as the suite.
    Evaluate(EvaluationRequest),
}

#[derive(Clone, Debug)]
pub enum RecordingCommand {
    /// Starts the proxy to a saved endpoint. Port 0 takes any free port.
    Start {
        endpoint_name: String,
        port: u16,
    },
    Stop,
    /// Opens the run that is being recorded, and follows it.
    Open,
    SetCorrection(Option<Box<Correction>>),
}

#[derive(Clone, Debug)]
pub enum SettingsCommand {
    SetTheme(ThemeChoice),
    SaveProfile {
        name: String,
        space: Space,
    },
    RemoveProfile(String),
    /// Reads what another process may have stored.
    ReloadStore,
}

macro_rules! impl_from_subcommand {
    ($($variant:ident($subcommand:ty)),*) => {$(
        impl From<$subcommand> for Command {
            fn from(command: $subcommand) -> Self {
                Self::$variant(command)
            }
        }
    )*};
}

impl_from_subcommand!(
    Document(DocumentCommand),
    Navigate(Navigation),
    Edit(Edit),
    Mapping(MappingCommand),
    Share(ShareCommand),
    Device(DeviceCommand),
    Endpoint(EndpointCommand),
    Recording(RecordingCommand),
    Settings(SettingsCommand)
);
