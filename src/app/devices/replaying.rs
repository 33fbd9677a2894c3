//! Runs a replay as a task, and lets the operator continue it past a divergence.

use std::{ops::Range, path::PathBuf};

use anyhow::anyhow;

use super::{
    DeviceMessage, Devices,
    sending::{PendingAction, PendingSend, SendConfirmation, SendContext, SendOrigin},
};
use crate::{
    analysis::ScoredRun,
    app::{
        Application, Navigation, Notice, ReplayExtent, TaskKind,
        workflow::{
            self, ConfirmedSteps, Divergence, ReplayAction, ReplayEnd, ReplayProgress,
            ReplayRequest, find_replayable_steps,
        },
    },
    device::DeviceError,
    model::StepId,
};

pub(super) struct PreparedReplay {
    /// The run as it was when the replay started. Later edits do not affect it.
    scored_run: ScoredRun,
    request: ReplayRequest,
}

/// How the latest replay ended.
pub struct FinishedReplay {
    pub end: ReplayEnd,
    /// The result of [`ReplayEnd::describe`].
    pub description: String,
    pub sent_count: usize,
    /// The result of [`SentStep::describe`](workflow::SentStep::describe) for the last input.
    pub last_input: Option<String>,
    context: SendContext,
    prepared: PreparedReplay,
}

impl FinishedReplay {
    /// The run that holds what was sent, if anything was.
    pub fn recording_directory(&self) -> Option<PathBuf> {
        let recording = self.prepared.request.recording.as_ref().filter(|_| self.sent_count > 0)?;
        Some(recording.recorder.directory.clone())
    }
}

impl Devices {
    /// Stops a running replay before its next input.
    pub(in crate::app) fn cancel_replay(&mut self) {
        self.session.replay_task = None;
    }
}

impl Application {
    /// The steps that a replay of `extent` would send.
    pub fn find_replay_steps(&self, extent: ReplayExtent) -> Option<Range<usize>> {
        let index = self.selected_index()?;
        let episode = find_replayable_steps(&self.scored_run().run, index);
        Some(match extent {
            ReplayExtent::ToSelected => episode.start..index + 1,
            ReplayExtent::FromSelected => index..episode.end,
            ReplayExtent::Episode => episode,
        })
    }

    /// The latest replay, while a step that it covers is selected.
    pub fn last_replay(&self) -> Option<&FinishedReplay> {
        let finished = self.devices.session.last_replay.as_deref()?;
        let episode = self.find_replay_steps(ReplayExtent::Episode)?;
        let is_current = finished.context.document_generation == self.generation()
            && episode.contains(&finished.prepared.request.steps.start);
        is_current.then_some(finished)
    }

    pub(super) fn request_replay(&mut self, extent: ReplayExtent) {
        let Some((steps, step_id)) = self.find_replay_steps(extent).zip(self.selected_step_id())
        else {
            return;
        };
        let Some(context) = self.create_send_context(SendOrigin::Step(step_id)) else {
            self.start_listing();
            return self.notify(Notice::SendNotReviewed);
        };
        let scored_run = self.scored_run().clone();
        let point = self.devices.send_options.point;
        let is_space_guessed = steps.clone().any(|index| {
            matches!(
                ReplayAction::new(&scored_run, index, point),
                Ok(ReplayAction::Send(step_input)) if step_input.is_space_guessed
            )
        });
        let recorder = self.store.create_recorder("replay");
        let recording = workflow::create_replay_recording(recorder, &scored_run.run, steps.start);
        let request =
            ReplayRequest { steps, point, recording: Some(recording), ..ReplayRequest::default() };
        let prepared = PreparedReplay { scored_run, request };
        if is_space_guessed {
            self.request_confirmation(PendingSend {
                context,
                action: PendingAction::Replay(Box::new(prepared)),
                confirmation: SendConfirmation::GuessedSpace,
                screens: None,
            });
        } else {
            self.start_replay(context, prepared);
        }
    }

    pub(super) fn start_replay(&mut self, context: SendContext, prepared: PreparedReplay) {
        if self.is_sending() {
            return self.notify(Notice::SendInProgress);
        }
        let Some(device) = self.devices.selected_device() else {
            return self.report_error(DeviceError::NoDevice);
        };
        self.devices.session.pending_send = None;
        self.devices.session.last_replay = None;
        self.devices.session.last_send = None;
        let task = self.tasks.spawn_guarded(TaskKind::Replay, move |task| {
            let PreparedReplay { scored_run, request } = &prepared;
            let mut report_progress = |progress: ReplayProgress| {
                if let ReplayProgress::Starting(index) = progress {
                    task.report_progress(index - request.steps.start, Some(request.steps.len()));
                    let step_id = scored_run.run.steps[index].id;
                    task.send(DeviceMessage::ReplayReached { index, step_id });
                }
            };
            let report = workflow::replay(
                &*device,
                scored_run,
                request,
                &task.cancellation,
                &mut report_progress,
            );
            task.send_always(DeviceMessage::Replayed(Box::new(FinishedReplay {
                description: report.end.describe(&scored_run.run),
                end: report.end,
                sent_count: report.sent_steps.len(),
                last_input: report.sent_steps.last().map(|sent| sent.describe(&scored_run.run)),
                context,
                prepared,
            })));
            match report.recording_error {
                Some(error) => Err(anyhow!("the replay was not recorded whole: {error}")),
                None => Ok(()),
            }
        });
        self.devices.session.replay_task = Some(task);
    }

    pub(super) fn follow_replay(&mut self, index: usize, step_id: StepId) {
        if self.scored_run().run.steps.get(index).is_some_and(|step| step.id == step_id) {
            self.navigate(Navigation::Step(index));
        }
    }

    pub(super) fn finish_replay(&mut self, finished: Box<FinishedReplay>) {
        if let Some(directory) = finished.recording_directory() {
            self.add_recent_path(directory);
        }
        if let ReplayEnd::Diverged(divergence) = &finished.end
            && let Some(pending) = create_continuation(&finished, divergence)
        {
            self.request_confirmation(pending);
        }
        let description = finished.description.clone();
        let has_failed = matches!(finished.end, ReplayEnd::Failed { .. });
        if self.devices.session.serial.as_ref() == Some(&finished.context.serial) {
            self.devices.session.last_replay = Some(finished);
        }
        if has_failed {
            self.report_error(anyhow!(description));
        } else if self.last_replay().is_none() {
            self.notify(Notice::ReplayFinished(description));
        }
    }
}

/// The rest of a replay that stopped before a step, for the operator to confirm.
fn create_continuation(finished: &FinishedReplay, divergence: &Divergence) -> Option<PendingSend> {
    let index = divergence.held_index?;
    let PreparedReplay { scored_run, request } = &finished.prepared;
    let request = ReplayRequest {
        steps: index..request.steps.end,
        confirmed: ConfirmedSteps::First,
        ..request.clone()
    };
    let origin = SendOrigin::Step(scored_run.run.steps[index].id);
    Some(PendingSend {
        context: SendContext { origin, ..finished.context.clone() },
        action: PendingAction::Replay(Box::new(PreparedReplay {
            scored_run: scored_run.clone(),
            request,
        })),
        confirmation: SendConfirmation::Screen(divergence.reason.clone()),
        screens: Some(divergence.screens.clone()),
    })
}
