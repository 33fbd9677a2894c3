//! The recording proxy, and the live run that it writes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::anyhow;

use super::{
    Application, DocumentCommand, RecordingCommand, TaskKind, tasks::TaskMessage,
    workflow::OpenRequest,
};
use crate::{
    endpoint::proxy::{Correction, Proxy, ProxyConfig, ProxyEvent},
    geometry::Space,
};

/// A running proxy.
pub struct Recording {
    pub endpoint_name: String,
    /// The environment variable in which the API's SDK looks for `base_url`.
    pub base_url_variable: &'static str,
    pub base_url: String,
    pub directory: PathBuf,
    pub step_count: usize,
    pub correction: Option<Correction>,
    pub problem_count: usize,
    pub last_problem: Option<ProxyEvent>,
    proxy: Proxy,
}

pub(super) enum RecordingMessage {
    Started(Box<Recording>),
    Observed { directory: PathBuf, event: ProxyEvent },
}

impl From<RecordingMessage> for TaskMessage {
    fn from(message: RecordingMessage) -> Self {
        Self::Recording(message)
    }
}

impl Application {
    pub fn recording(&self) -> Option<&Recording> {
        self.recording.as_deref()
    }

    /// Whether the open run is the one that is being recorded.
    pub fn is_recording_open(&self) -> bool {
        self.recording().is_some_and(|recording| self.source().paths.contains(&recording.directory))
    }

    /// The correction for an agent that reads `agent_space`, if the diagnosis has decided on another.
    pub fn suggest_correction(&self, agent_space: Space) -> Option<Correction> {
        let model_space = self.group_diagnosis().filter(|_| self.is_recording_open())?.space?;
        (model_space != agent_space).then_some(Correction { model_space, agent_space })
    }

    pub(super) fn execute_recording_command(&mut self, command: RecordingCommand) {
        match command {
            RecordingCommand::Start { endpoint_name, port } => {
                self.start_recording(endpoint_name, port)
            }
            RecordingCommand::Stop => self.recording = None,
            RecordingCommand::Open => self.open_recording(),
            RecordingCommand::SetCorrection(correction) => {
                if let Some(recording) = &mut self.recording {
                    recording.correction = correction.map(|correction| *correction);
                    recording.proxy.set_correction(recording.correction);
                }
            }
        }
    }

    fn start_recording(&mut self, endpoint_name: String, port: u16) {
        if self.recording.is_some() || self.tasks.is_running(TaskKind::StartRecording) {
            return;
        }
        let Some(endpoint) = self.endpoints.saved.get(&endpoint_name).cloned() else {
            return self.report_error(anyhow!("there is no endpoint {endpoint_name:?}"));
        };
        let recorder = self.store.create_recorder("recording");
        let directory = recorder.directory.clone();
        let base_url_variable = endpoint.api.codec().spec().base_url_variable;
        let listen_address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let config =
            ProxyConfig { endpoint, listen_address, recorder, space: None, correction: None };
        self.tasks.spawn(TaskKind::StartRecording, move |task| {
            let (observer, observed_directory) = (task.clone(), directory.clone());
            let proxy = Proxy::start(config, move |event| {
                observer.send(RecordingMessage::Observed {
                    directory: observed_directory.clone(),
                    event,
                })
            })?;
            task.send(RecordingMessage::Started(Box::new(Recording {
                endpoint_name,
                base_url_variable,
                base_url: proxy.base_url(),
                directory,
                step_count: 0,
                correction: None,
                problem_count: 0,
                last_problem: None,
                proxy,
            })));
            Ok(())
        });
    }

    fn open_recording(&mut self) {
        let Some(directory) = self.recording().map(|recording| recording.directory.clone()) else {
            return;
        };
        self.execute(DocumentCommand::FollowLatest(true));
        self.execute(DocumentCommand::Open(OpenRequest::from_paths(vec![directory])));
    }

    pub(super) fn apply_recording_message(&mut self, message: RecordingMessage) {
        match message {
            RecordingMessage::Started(recording) => self.recording = Some(recording),
            RecordingMessage::Observed { directory, event } => {
                let recording =
                    self.recording.as_mut().filter(|recording| recording.directory == directory);
                let Some(recording) = recording else { return };
                let ProxyEvent::Recorded { step_count } = event else {
                    recording.problem_count += 1;
                    recording.last_problem = Some(event);
                    return;
                };
                let is_first_step = recording.step_count == 0 && step_count > 0;
                recording.step_count += step_count;
                if is_first_step {
                    self.open_recording();
                }
            }
        }
    }

    /// Waits for the exchanges that have finished to be written.
    pub(super) fn flush_recording(&self) {
        if let Some(recording) = self.recording() {
            recording.proxy.flush();
        }
    }
}
