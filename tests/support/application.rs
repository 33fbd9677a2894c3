//! Drives the application layer with no window.

use std::{path::Path, sync::Arc, time::Duration};

use tapscope::{
    app::{
        AnalysisRequest, Application, Command, DocumentCommand, Event, Notice, Observer,
        workflow::OpenRequest,
    },
    device::FakeProvider,
    store::Store,
};

use super::{TestDirectory, wait_until};

/// Ignores poll requests, since [`TestApplication`] polls continuously.
struct NullObserver;

impl Observer for NullObserver {
    fn request_poll(&self, _delay: Duration) {}
}

pub struct TestApplication {
    application: Application,
    /// Every event so far, oldest first.
    events: Vec<Event>,
}

impl TestApplication {
    /// Creates an application with no open run.
    pub fn new(directory: &TestDirectory, device_provider: Arc<FakeProvider>) -> Self {
        let store = Store { directory: directory.path(".data") };
        let application = Application::new(store, device_provider, Arc::new(NullObserver));
        Self { application, events: Vec::new() }
    }

    /// Creates an application that has no device, and opens `path` in it.
    #[track_caller]
    pub fn with_run(directory: &TestDirectory, path: &Path) -> Self {
        let mut application = Self::new(directory, Arc::default());
        application.open(path);
        application
    }

    pub fn state(&self) -> &Application {
        &self.application
    }

    #[track_caller]
    pub fn open(&mut self, path: &Path) {
        self.execute(DocumentCommand::Open(OpenRequest::from_paths(vec![path.into()])));
        assert_eq!(self.list_errors(), [""; 0], "errors after opening {}", path.display());
    }

    /// Executes `command`, and waits for the tasks that it starts.
    #[track_caller]
    pub fn execute(&mut self, command: impl Into<Command>) {
        self.execute_all([command]);
    }

    /// Executes `commands` with no wait between them, then waits for the tasks that they start.
    #[track_caller]
    pub fn execute_all(&mut self, commands: impl IntoIterator<Item = impl Into<Command>>) {
        commands.into_iter().for_each(|command| self.application.execute(command));
        self.wait_until("the application is idle", |_| true);
    }

    /// Polls until `condition` holds while no task is running.
    #[track_caller]
    pub fn wait_until(&mut self, description: &str, condition: impl Fn(&Application) -> bool) {
        wait_until(description, || {
            self.events.extend(self.application.poll());
            self.application.request_analyses(&AnalysisRequest::default());
            !self.application.is_busy() && condition(&self.application)
        });
    }

    pub fn list_errors(&self) -> Vec<String> {
        let format_error = |event: &Event| match event {
            Event::Error(error) => Some(format!("{error:#}")),
            _ => None,
        };
        self.events.iter().filter_map(format_error).collect()
    }

    pub fn last_notice(&self) -> Option<&Notice> {
        self.events.iter().rev().find_map(|event| match event {
            Event::Notice(notice) => Some(notice),
            _ => None,
        })
    }
}
