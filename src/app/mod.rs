//! The application layer, with no egui and no clap.
//!
//! A [`workflow`] is a blocking function that both front ends call. [`Application`] runs those as
//! tasks for an interactive front end: it takes a [`Command`], and returns [`Event`]s from
//! [`Application::poll`]. None of its methods waits for a disk, a network or a device.

mod analyses;
mod command;
mod devices;
mod document;
mod endpoints;
mod event;
pub mod logging;
mod mapping;
mod memo;
mod navigation;
mod overview;
mod query;
mod recent;

mod recording;
mod screen_comparison;
mod screenshots;
mod settings;
mod sharing;
mod step_list;
mod tasks;
pub mod workflow;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use analyses::{AnalysisRequest, CalibrationResult, RunMetrics};
pub use command::{
    AfterSend, CaseChoice, Command, ComparisonTarget, DeviceCommand, DocumentCommand, Edit,
    EndpointCommand, MappingCommand, Navigation, RecordingCommand, ReplayExtent, SettingsCommand,
    ShareCommand,
};
pub use devices::{
    DeviceStatus, Devices, FinishedReplay, LiveComparison, LiveFrame, LiveView, SendConfirmation,
    SendOrigin,
};
pub use document::SpaceScope;
pub use endpoints::{Endpoints, FinishedEvaluation, FinishedProbe, RequestLimits};
pub use event::{Event, Notice};
pub use mapping::{MappingEditor, MappingPreview};
pub use query::{EpisodeFilter, Filter, Order, Query};
pub use recent::RecentRun;
pub use recording::Recording;
pub use screenshots::EvidenceStrips;
pub use settings::{Settings, ThemeChoice};
pub use step_list::{ListedEpisode, Row, StepList};
pub use tasks::{Progress, TaskId, TaskKind, TaskStatus};

use self::{
    analyses::Analyses,
    document::{AnnotationSync, Document},
    tasks::{TaskMessage, TaskUpdate, Tasks},
};
use crate::{
    device::DeviceProvider,
    store::{Profile, Store},
    support::ImageSource,
};

/// What background tasks need from a front end. Every method may be called from any thread.
pub trait Observer: Send + Sync {
    /// Requests a call to [`Application::poll`] within `delay`.
    fn request_poll(&self, delay: Duration);

    /// Called with a run's first screenshot, before the run is delivered, to start decoding it.
    fn preload_image(&self, _image: &ImageSource) {}

    /// Blocks the import briefly, so that it does not compete with showing that screenshot.
    fn wait_for_preloaded_image(&self) {}
}

/// The open document, the devices, the endpoints, and the tasks that work on them.
pub struct Application {
    store: Store,
    tasks: Tasks,
    events: Vec<Event>,
    document: Document,
    annotation_sync: AnnotationSync,
    analyses: Analyses,
    mapping_editor: Option<MappingEditor>,
    settings: Settings,
    profiles: BTreeMap<String, Profile>,
    /// The number of writes queued for the store. A read that overlapped one is repeated.
    store_write_count: u64,
    devices: Devices,
    endpoints: Endpoints,
    recording: Option<Box<Recording>>,
}

impl Application {
    /// Creates an application with no open run, and starts reading `store`.
    pub fn new(
        store: Store,
        device_provider: Arc<dyn DeviceProvider>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        let mut application = Self {
            annotation_sync: AnnotationSync::new(store.clone()),
            store,
            tasks: Tasks::new(observer),
            events: Vec::new(),
            document: Document::default(),
            analyses: Analyses::default(),
            mapping_editor: None,
            settings: Settings::default(),
            profiles: BTreeMap::new(),
            store_write_count: 0,
            devices: Devices::new(device_provider),
            endpoints: Endpoints::default(),
            recording: None,
        };
        application.load_settings(settings::DiagnosticPolicy::Report);
        application
    }

    pub fn execute(&mut self, command: impl Into<Command>) {
        let previous_selection = self.selected_index();
        let command = command.into();
        self.document.has_interaction |= match command {
            Command::Edit(Edit::EndGesture) => false,
            Command::Navigate(_) | Command::Edit(_) | Command::Device(_) => true,
            _ => false,
        };
        match command {
            Command::Document(command) => {
                if matches!(command, DocumentCommand::Open(_) | DocumentCommand::Close) {
                    self.devices.cancel_replay();
                }
                self.execute_document_command(command)
            }
            Command::Navigate(navigation) => self.navigate(navigation),
            Command::Edit(edit) => self.edit(edit),
            Command::Mapping(command) => self.execute_mapping_command(command),
            Command::Share(command) => self.share(command),
            Command::Device(command) => self.execute_device_command(command),
            Command::Endpoint(command) => self.execute_endpoint_command(command),
            Command::Recording(command) => self.execute_recording_command(command),
            Command::Settings(command) => self.execute_settings_command(command),
            Command::CancelTask(task_id) => self.tasks.cancel(task_id),
        }
        // Only a command disarms. Recording a send can also select a step.
        if self.selected_index() != previous_selection {
            self.devices.disarm();
        }
        self.update_live_comparison();
    }

    /// Applies what tasks have delivered, and returns the events since the previous call.
    pub fn poll(&mut self) -> Vec<Event> {
        while let Some(update) = self.tasks.try_receive() {
            match update {
                TaskUpdate::Message(message) => self.apply_message(message),
                TaskUpdate::Finished { task_id, result } => {
                    self.events.extend(result.err().map(Event::Error));
                    self.finish_import(task_id);
                }
            }
        }
        self.update_live_comparison();
        std::mem::take(&mut self.events)
    }

    /// Whether [`Self::poll`] has events to return, such as those of the latest command.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    fn apply_message(&mut self, message: TaskMessage) {
        match message {
            TaskMessage::Event(event) => self.events.push(event),
            TaskMessage::Document(message) => self.apply_document_message(*message),
            TaskMessage::Annotations(message) => self.apply_annotation_message(message),
            TaskMessage::ScreenComparison(results) => self.analyses.screens.add_results(results),
            TaskMessage::Settings(stored) => self.apply_stored_settings(*stored),
            TaskMessage::Device(message) => self.apply_device_message(message),
            TaskMessage::Recording(message) => self.apply_recording_message(message),
            TaskMessage::Endpoint(message) => self.apply_endpoint_message(message),
        }
    }

    /// Retries any unsaved annotation, and waits for the queued writes. Call it before exiting.
    pub fn shut_down(&mut self) {
        self.devices.cancel_replay();
        self.flush_annotations();
        self.flush_recording();
        self.tasks.wait_for_writes();
    }

    /// Whether a task that will end by itself has not been applied yet.
    pub fn is_busy(&self) -> bool {
        self.tasks.is_busy()
    }

    /// The running tasks that the operator started, oldest first.
    pub fn visible_tasks(&self) -> impl Iterator<Item = TaskStatus> {
        self.tasks.list_visible()
    }

    pub fn find_task(&self, kind: TaskKind) -> Option<TaskStatus> {
        self.visible_tasks().find(|task| task.kind == kind)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    fn notify(&mut self, notice: Notice) {
        self.events.push(Event::Notice(notice));
    }

    fn report_error(&mut self, error: impl Into<anyhow::Error>) {
        self.events.push(Event::Error(error.into()));
    }
}
