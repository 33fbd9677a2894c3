//! Sends input: one at a time, on a live frame only while armed, and after any confirmation.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow};

use super::{DeviceMessage, Devices, LiveFrame, LiveView, replaying::PreparedReplay};
use crate::{
    action::Gesture,
    app::{
        AfterSend, Application, Event, Navigation, Notice, TaskKind,
        workflow::{PointChoice, SendOptions, StepInput, list_point_choices},
    },
    device::{
        self, ConfirmationReason, DeviceError, ElementSource, Input, InputOutcome, InputPlan,
        InputRecording, InputReport, InputRequest, InputSource, LiveImageKind, PlanError,
        ScreenPair, ScreenshotLayout, SendResult,
    },
    geometry::{Crop, Image, Point, Space},
    model::StepId,
};

/// The number of the diagnosis's candidates whose points can be sent.
const MAX_CANDIDATE_CHOICES: usize = 4;

/// Where in a front end a send was started. Its result is shown only there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendOrigin {
    Step(StepId),
    /// A model's answer about this step.
    Answer(StepId),
    LiveView,
}

/// Why a send waits for the operator.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendConfirmation {
    #[error("the space is only a guess, so this point may not be where the model meant")]
    GuessedSpace,
    #[error(transparent)]
    Screen(ConfirmationReason),
}

/// Identifies the run, device and view of a send.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct SendContext {
    pub document_generation: u64,
    pub serial: String,
    pub origin: SendOrigin,
}

#[derive(Clone)]
pub(super) struct PreparedSend {
    input: Input,
    source: InputSource,
    crop: Option<Crop>,
    after_send: AfterSend,
    /// Whether the operator accepted a screen that differs or cannot be checked.
    is_screen_confirmed: bool,
}

pub(super) enum PendingAction {
    Send(PreparedSend),
    Replay(Box<PreparedReplay>),
}

pub(in crate::app) struct PendingSend {
    pub(super) context: SendContext,
    pub(super) action: PendingAction,
    pub(super) confirmation: SendConfirmation,
    pub(super) screens: Option<Arc<ScreenPair>>,
}

impl PendingSend {
    pub(super) fn is_on_step(&self) -> bool {
        self.context.origin != SendOrigin::LiveView
    }
}

pub(in crate::app) struct FinishedSend {
    context: SendContext,
    after_send: AfterSend,
    report: Box<InputReport>,
    screens: Option<Arc<ScreenPair>>,
}

impl Devices {
    /// Why a send is waiting for `ConfirmSend` or `DiscardSend`.
    pub fn pending_confirmation(&self) -> Option<&SendConfirmation> {
        Some(&self.session.pending_send.as_ref()?.confirmation)
    }

    /// The screenshot of the waiting send, and the screen that it was checked against.
    pub fn pending_screens(&self) -> Option<&Arc<ScreenPair>> {
        self.session.pending_send.as_ref()?.screens.as_ref()
    }

    /// Whether `ConfirmSend` would also send the steps after the waiting one.
    pub fn is_replay_pending(&self) -> bool {
        let pending = self.session.pending_send.as_ref();
        pending.is_some_and(|pending| matches!(pending.action, PendingAction::Replay(_)))
    }

    /// The screens before and after the latest send.
    pub fn last_send_screens(&self) -> Option<&Arc<ScreenPair>> {
        self.session.last_send.as_ref()?.screens.as_ref()
    }

    /// The run that holds the single inputs that were sent to the selected device.
    pub fn recording_directory(&self) -> Option<&Path> {
        Some(&self.session.recording.as_ref()?.recorder.directory)
    }
}

impl LiveFrame {
    fn to_input_source(&self) -> InputSource {
        let image = self.image.clone();
        match self.kind {
            LiveImageKind::Screenshot => InputSource::LiveFrame(image),
            LiveImageKind::Video => InputSource::VideoFrame { image, size: self.size },
        }
    }
}

impl Application {
    /// The points that the selected step offers. The first is its default.
    pub fn point_choices(&self) -> Vec<PointChoice> {
        let candidates = self.diagnosis().into_iter().flat_map(|diagnosis| &diagnosis.candidates);
        let spaces: Vec<Space> =
            candidates.take(MAX_CANDIDATE_CHOICES).map(|candidate| candidate.space).collect();
        self.selected_step().map_or_default(|selected| list_point_choices(&selected, &spaces))
    }

    /// The send options, with the default point if the selected step lacks the chosen one.
    pub fn effective_send_options(&self) -> SendOptions {
        let options = self.devices.send_options;
        let choices = self.point_choices();
        match choices.first() {
            Some(default) if !choices.contains(&options.point) => {
                SendOptions { point: *default, ..options }
            }
            _ => options,
        }
    }

    /// The input that `SendStep` would send.
    pub fn step_input(&self) -> Result<StepInput, PlanError> {
        let index = self.selected_index().ok_or(PlanError::NoPoint)?;
        StepInput::new(self.scored_run(), index, &self.effective_send_options())
    }

    /// The commands that `SendStep` would run, or `None` until a device has given its display.
    pub fn preview_send(&self) -> Option<Result<InputPlan, PlanError>> {
        let status = self.devices.selected()?;
        let screen = status.info.as_ref()?.display.size;
        Some(self.step_input().and_then(|step_input| {
            // An input with no point needs no screenshot size.
            let size =
                self.selected_step().and_then(|selected| selected.step.size).unwrap_or(screen);
            let layout =
                ScreenshotLayout { size, crop: step_input.crop, active_area: self.active_area() };
            layout.plan_for(&*status.listed.device, &step_input.input, screen)
        }))
    }

    /// The result of the latest send, if it was started from `origin` in the open run.
    pub fn last_send_report(&self, origin: SendOrigin) -> Option<&InputReport> {
        let finished = self.devices.session.last_send.as_ref()?;
        (self.create_send_context(origin).as_ref() == Some(&finished.context))
            .then_some(&finished.report)
    }

    /// Whether a send or a replay is running.
    pub fn is_sending(&self) -> bool {
        self.tasks.is_running(TaskKind::Send) || self.tasks.is_running(TaskKind::Replay)
    }

    pub(super) fn create_send_context(&self, origin: SendOrigin) -> Option<SendContext> {
        let serial = self.devices.session.serial.clone()?;
        Some(SendContext { document_generation: self.generation(), serial, origin })
    }

    /// Whether the run, the device and the step or view of `context` are still the current ones.
    fn is_current(&self, context: &SendContext) -> bool {
        let shows_live_view = self.devices.live_view == LiveView::Alone;
        let is_origin_shown = match context.origin {
            SendOrigin::LiveView => shows_live_view,
            SendOrigin::Step(id) | SendOrigin::Answer(id) => {
                !shows_live_view && self.selected_step_id() == Some(id)
            }
        };
        is_origin_shown && self.create_send_context(context.origin).as_ref() == Some(context)
    }

    pub(super) fn send_step(&mut self, after_send: AfterSend) {
        let Some(step_id) = self.selected_step_id() else { return };
        match self.preview_send() {
            // The operator has not seen a device and a command yet.
            None => {
                self.start_listing();
                self.notify(Notice::SendNotReviewed);
            }
            Some(preview) => {
                let step_input = preview.and_then(|_| self.step_input());
                self.send_on_step(step_input, SendOrigin::Step(step_id), after_send);
            }
        }
    }

    pub(super) fn send_answer(&mut self, point: Point<Image>) {
        let Some((index, step_id)) = self.selected_index().zip(self.selected_step_id()) else {
            return;
        };
        let options = SendOptions {
            point: PointChoice::Custom,
            gesture: Some(Gesture::Tap),
            custom_point: Some(point),
        };
        let step_input = StepInput::new(self.scored_run(), index, &options);
        self.send_on_step(step_input, SendOrigin::Answer(step_id), AfterSend::Stay);
    }

    fn send_on_step(
        &mut self,
        step_input: Result<StepInput, PlanError>,
        origin: SendOrigin,
        after_send: AfterSend,
    ) {
        let step_input = match step_input {
            Ok(step_input) => step_input,
            Err(error) => return self.report_error(anyhow!("nothing was sent: {error}")),
        };
        let Some(context) = self.create_send_context(origin) else {
            return self.report_error(DeviceError::NoDevice);
        };
        let StepInput { input, source, crop, is_space_guessed } = step_input;
        let prepared = PreparedSend { input, source, crop, after_send, is_screen_confirmed: false };
        if is_space_guessed {
            self.request_confirmation(PendingSend {
                context,
                action: PendingAction::Send(prepared),
                confirmation: SendConfirmation::GuessedSpace,
                screens: None,
            });
        } else {
            self.start_send(context, prepared);
        }
    }

    pub(super) fn send_live(&mut self, input: Input) {
        let session = &self.devices.session;
        let source = if input.points().is_empty() {
            let info = self.devices.selected().and_then(|status| status.info.as_ref());
            info.map(|info| InputSource::Size(info.display.size))
        } else if session.is_armed {
            session.frame.as_ref().map(LiveFrame::to_input_source)
        } else {
            return self.notify(Notice::NotArmed);
        };
        let Some((source, context)) = source.zip(self.create_send_context(SendOrigin::LiveView))
        else {
            return self
                .report_error(anyhow!("the device's display is unknown, so nothing was sent"));
        };
        let after_send = AfterSend::Stay;
        self.start_send(
            context,
            PreparedSend { input, source, crop: None, after_send, is_screen_confirmed: false },
        );
    }

    pub(super) fn request_confirmation(&mut self, pending: PendingSend) {
        if self.is_current(&pending.context) {
            self.devices.session.pending_send = Some(pending);
            self.events.push(Event::ConfirmationRequired);
        } else {
            self.report_error(anyhow!("nothing was sent: {}", pending.confirmation));
        }
    }

    pub(super) fn confirm_send(&mut self) {
        let Some(pending) = self.devices.session.pending_send.take() else { return };
        if !self.is_current(&pending.context) {
            return self.report_error(anyhow!("nothing was sent: the run or the view has changed"));
        }
        match pending.action {
            PendingAction::Send(mut prepared) => {
                prepared.is_screen_confirmed =
                    matches!(pending.confirmation, SendConfirmation::Screen(_));
                self.start_send(pending.context, prepared);
            }
            PendingAction::Replay(prepared) => self.start_replay(pending.context, *prepared),
        }
    }

    fn start_send(&mut self, context: SendContext, prepared: PreparedSend) {
        if self.is_sending() {
            return self.notify(Notice::SendInProgress);
        }
        let Some(status) = self.devices.selected() else {
            return self.report_error(DeviceError::NoDevice);
        };
        let device = status.listed.device.clone();
        let goal = format!("Sent to {}", status.name());
        let session = &mut self.devices.session;
        let elements = match &session.elements {
            Some(elements) if context.origin == SendOrigin::LiveView => {
                ElementSource::Cached(elements.list.clone())
            }
            _ => ElementSource::None,
        };
        session.pending_send = None;
        session.last_replay = None;
        let create_recording =
            || InputRecording::for_episode(self.store.create_recorder("sent"), goal);
        let recording = session.recording.get_or_insert_with(create_recording).clone();
        self.tasks.spawn(TaskKind::Send, move |task| {
            let mut request =
                InputRequest::new(prepared.input.clone(), prepared.source.clone(), prepared.crop);
            request.elements = elements;
            if prepared.is_screen_confirmed {
                request.confirm();
            }
            let report = match device::send(&*device, &request) {
                SendResult::Done(report) => report,
                SendResult::NeedsConfirmation(held) => {
                    task.send(DeviceMessage::ConfirmationRequired(Box::new(PendingSend {
                        context,
                        action: PendingAction::Send(prepared),
                        screens: Some(Arc::new(held.to_screen_pair(&request))),
                        confirmation: SendConfirmation::Screen(held.reason),
                    })));
                    return Ok(());
                }
            };
            let recorded = recording.append(&request.input, &report);
            let screens = ScreenPair::from_report(&report).map(Arc::new);
            let finished =
                FinishedSend { context, after_send: prepared.after_send, report, screens };
            task.send(DeviceMessage::Sent(Box::new(finished)));
            recorded.context("the send was not recorded")
        });
    }

    pub(super) fn finish_send(&mut self, finished: FinishedSend) {
        let is_current = self.is_current(&finished.context);
        let outcome = finished.report.outcome;
        let directory =
            self.devices.recording_directory().filter(|_| finished.report.plan.is_some());
        if let Some(directory) = directory.map(Path::to_owned)
            && self.settings.recent_paths.first() != Some(&directory)
        {
            self.add_recent_path(directory);
        }
        match outcome {
            InputOutcome::Changed => self.devices.session.elements = None,
            InputOutcome::Unchanged => {}
            InputOutcome::Refused | InputOutcome::Unknown => self.devices.disarm(),
        }
        let advances = is_current
            && finished.after_send == AfterSend::SelectNext
            && finished.report.failure.is_none();
        if advances {
            self.navigate(Navigation::Next);
        }
        // Its result is not visible from here, so an event gives the outcome.
        if !self.is_current(&finished.context) {
            match &finished.report.failure {
                Some(failure) => self.report_error(anyhow!(
                    "last send: {}: {failure}",
                    outcome.label().to_lowercase()
                )),
                None => self.notify(Notice::SendFinished(outcome)),
            }
        }
        self.devices.session.last_send = Some(finished);
    }
}
