//! Everything that a panel, a menu or a shortcut can request.

use std::{path::PathBuf, sync::Arc};

use super::{
    file_dialog::PathKind,
    state::{Dialog, EndpointTab, PathPurpose, Toggle, Tool, View, Zoom},
};
use crate::{
    app::{
        self, DeviceCommand, DocumentCommand, Edit, EndpointCommand, MappingCommand, Navigation,
        Query, RecordingCommand, SettingsCommand, ShareCommand,
    },
    model::Judgment,
};

#[derive(Clone, Debug)]
pub enum Command {
    /// Passed on to the application.
    App(app::Command),
    /// Opens the system's file dialog.
    Browse(PathPurpose, PathKind),
    /// Opens the system's save dialog, with this file name.
    BrowseExport(String),
    UsePaths(PathPurpose, Vec<PathBuf>),
    /// Uses the paths for the open path dialog, or else opens or joins them.
    DropPaths(Vec<PathBuf>),
    PasteImage(Arc<egui::ColorImage>),
    ShowView(View),
    ShowEndpointTab(EndpointTab),
    OpenDialog(Dialog),
    CloseDialog,
    SelectTool(Tool),
    Toggle(Toggle),
    ToggleFollowLatest,
    ToggleStepList,
    TogglePlayback,
    ShowSendControls(bool),
    /// Lists the steps of a query in the Inspect view.
    ShowSteps(Query),
    /// Labels the selected click. The gallery then moves to the next one.
    Label(Option<Judgment>),
    /// Moves by this many rows of the gallery.
    MoveRows(isize),
    Zoom(Zoom),
    Focus(Field),
    /// Sends the step if the inspector shows what would be sent. Otherwise it shows the inspector.
    SendReviewedStep,

    /// Copies `text`, redacted. `description` completes "Copied …".
    CopyText {
        text: String,
        description: &'static str,
    },
    CopyLog,
    DismissNotification(usize),
    /// Disarms the device, stops a replay, and returns to the pan tool.
    Escape,
}

/// A text field that a shortcut can focus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    CoordScale,
    Response,
    Target,
    Search,
}

impl Field {
    /// The accessible name, from which the widget's id derives.
    pub const fn name(self) -> &'static str {
        match self {
            Self::CoordScale => "coord_scale",
            Self::Response => "Response",
            Self::Target => "Target",
            Self::Search => "Search",
        }
    }

    pub fn is_shown_in(self, view: View) -> bool {
        match view {
            View::Inspect => true,
            View::Calibrate => self != Self::Target,
            View::Gallery => matches!(self, Self::CoordScale | Self::Search),
            View::Overview | View::Endpoint | View::Device => false,
        }
    }
}

impl Command {
    pub fn copy_text(text: impl Into<String>, description: &'static str) -> Self {
        Self::CopyText { text: text.into(), description }
    }

    pub fn open_path(path: impl Into<PathBuf>) -> Self {
        Self::UsePaths(PathPurpose::Open, vec![path.into()])
    }

    /// Whether the command can send input to a device, or enables that. A held key must not.
    pub fn requires_fresh_press(&self) -> bool {
        match self {
            Self::App(app::Command::Device(command)) => command.can_send_input(),
            Self::SendReviewedStep => true,
            _ => false,
        }
    }
}

impl From<Dialog> for Command {
    fn from(dialog: Dialog) -> Self {
        Self::OpenDialog(dialog)
    }
}

macro_rules! impl_from_app_command {
    ($($app_command:ty),*) => {$(
        impl From<$app_command> for Command {
            fn from(command: $app_command) -> Self {
                Self::App(command.into())
            }
        }
    )*};
}

impl_from_app_command!(
    app::Command,
    DocumentCommand,
    Navigation,
    Edit,
    MappingCommand,
    ShareCommand,
    DeviceCommand,
    EndpointCommand,
    RecordingCommand,
    SettingsCommand
);
