//! Replays steps on a device, for as long as its screen follows the recording.

use std::{
    io,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    PointChoice, SendOptions, StepInput,
    send::{is_same_turn, list_operations, list_point_choices},
};
use crate::{
    action::Operation,
    analysis::ScoredRun,
    device::{
        self, CheckedScreen, ConfirmationReason, Device, DevicePoint, ElementSource, HeldInput,
        Input, InputFailure, InputOutcome, InputRecording, InputReport, InputRequest, InputSource,
        Landing, PlanError, ScreenPair, SendResult,
    },
    model::{Run, Step},
    support::{CancellationToken, DecodedImage, pluralize, runtime},
    trace::Recorder,
};

/// The length of a wait whose action gives none.
const DEFAULT_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// Calls that only observe the screen, in lower case and without underscores.
const PASSIVE_CALLS: [&str; 5] =
    ["screenshot", "takescreenshot", "cursorposition", "zoom", "think"];

/// The steps that the operator accepts on any screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConfirmedSteps {
    #[default]
    None,
    First,
    All,
}

#[derive(Clone, Debug, Default)]
pub struct ReplayRequest {
    /// Step indices, within one episode.
    pub steps: Range<usize>,
    /// A step that has no such point uses its scored one.
    pub point: PointChoice,
    pub confirmed: ConfirmedSteps,
    pub elements: ElementSource,
    pub recording: Option<InputRecording>,
}

/// What replaying one step does.
#[derive(Clone, Debug)]
pub enum ReplayAction {
    Send(Box<StepInput>),
    Wait(Duration),
    /// The step had no effect on the device when it was recorded.
    Skip,
}

/// An input of a replay that reached the device, or may have.
#[derive(Clone, Debug)]
pub struct SentStep {
    pub index: usize,
    pub outcome: InputOutcome,
    pub command: String,
    pub first_point: Option<DevicePoint>,
    pub landing: Option<Landing>,
    pub element_label: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Divergence {
    /// The step that was not sent, or `None` if the screen differs after the last one.
    pub held_index: Option<usize>,
    pub reason: ConfirmationReason,
    pub screens: Arc<ScreenPair>,
}

#[derive(Clone, Debug)]
pub enum ReplayEnd {
    /// Every step was sent, and the final screen matches the recording.
    Matched,
    /// Every step was sent. The final screen passes the checks, but differs in the marked areas.
    Similar(Arc<ScreenPair>),
    /// Every step was sent, and the final screen was not checked.
    Unchecked,
    Diverged(Divergence),
    Failed {
        index: usize,
        failure: InputFailure,
    },
    /// The step at `index` and those after it were not sent.
    Cancelled {
        index: usize,
    },
}

#[derive(Debug)]
pub struct ReplayReport {
    pub sent_steps: Vec<SentStep>,
    pub end: ReplayEnd,
    /// The first failure to record a step. It does not stop the replay.
    pub recording_error: Option<io::Error>,
}

pub enum ReplayProgress<'a> {
    /// The step at this index is next.
    Starting(usize),
    Skipped(usize),
    Sent(&'a SentStep),
}

impl ReplayEnd {
    /// Whether every step was sent, and no check failed.
    pub fn is_complete(&self) -> bool {
        matches!(self, Self::Matched | Self::Similar(_) | Self::Unchecked)
    }

    /// The recorded screen and the device's, if they differ.
    pub fn screens(&self) -> Option<&Arc<ScreenPair>> {
        match self {
            Self::Similar(screens) | Self::Diverged(Divergence { screens, .. }) => Some(screens),
            _ => None,
        }
    }

    /// A sentence that says how the replay of `run` ended.
    pub fn describe(&self, run: &Run) -> String {
        match self {
            Self::Matched => "the replay finished on the recorded screen".into(),
            Self::Similar(screens) => format!(
                "the replay finished, but its final screen differs from the recording in {}",
                pluralize(screens.second.areas.len(), "area")
            ),
            Self::Unchecked => "the replay finished; its final screen was not checked".into(),
            Self::Diverged(Divergence { held_index: Some(index), reason, .. }) => {
                format!("the replay stopped before {}: {reason}", describe_step(run, *index))
            }
            Self::Diverged(Divergence { held_index: None, reason, .. }) => {
                format!("the replay diverged after its last action: {reason}")
            }
            Self::Failed { index, failure } => {
                format!("the replay stopped at {}: {failure}", describe_step(run, *index))
            }
            Self::Cancelled { index } => {
                format!("the replay was cancelled before {}", describe_step(run, *index))
            }
        }
    }
}

/// Names a step by its number in its episode, and by the number that `--step` takes.
pub fn describe_step(run: &Run, index: usize) -> String {
    let action_number = run.action_number(index);
    match run.steps[index].is_counted.then(|| run.step_number(index)) {
        Some(number) if number == action_number => format!("step {number}"),
        Some(number) => format!("action {action_number} (step {number})"),
        None => format!("action {action_number}"),
    }
}

impl SentStep {
    /// One line with the command, the element and the outcome.
    pub fn describe(&self, run: &Run) -> String {
        let target = self.element_label.as_ref().map_or_default(|label| format!(" on {label}"));
        let outcome = self.outcome.label().to_lowercase();
        format!("{}: {}{target}: {outcome}", describe_step(run, self.index), self.command)
    }
}

/// The episode of step `index`, or else the adjacent steps of its file that are in no episode.
pub fn find_replayable_steps(run: &Run, index: usize) -> Range<usize> {
    if let Some(span) = run.find_episode(index) {
        return span.step_range.clone();
    }
    let source = &run.steps[index].origin.source;
    let is_member =
        |step: &&Arc<Step>| step.origin.episode.is_none() && step.origin.source == *source;
    let (before, after) = run.steps.split_at(index);
    index - before.iter().rev().take_while(is_member).count()
        ..index + after.iter().take_while(is_member).count()
}

/// The recording of a replay that starts at step `index` of `run`.
pub fn create_replay_recording(recorder: Recorder, run: &Run, index: usize) -> InputRecording {
    let title =
        run.find_episode(index).map_or_else(|| run.name(), |span| span.episode.title().into());
    InputRecording::for_episode(recorder, format!("Replay: {title}"))
}

impl ReplayAction {
    /// Does no I/O.
    pub fn new(
        scored_run: &ScoredRun,
        index: usize,
        point: PointChoice,
    ) -> Result<Self, PlanError> {
        let scored_step = scored_run.scored_step(index);
        let step = &*scored_step.step;
        if let [Operation::Wait(duration)] = list_operations(step)[..] {
            return Ok(Self::Wait(duration.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT)));
        }
        if is_passive(step) {
            return Ok(Self::Skip);
        }
        let spaces = match point {
            PointChoice::InSpace(space) => vec![space],
            _ => Vec::new(),
        };
        let has_point = point != PointChoice::Custom
            && list_point_choices(&scored_step, &spaces).contains(&point);
        let point = if has_point { point } else { PointChoice::Scored };
        let options = SendOptions { point, ..SendOptions::default() };
        Ok(Self::Send(Box::new(StepInput::new(scored_run, index, &options)?)))
    }
}

/// Whether `step` sent nothing to the device when it was recorded.
fn is_passive(step: &Step) -> bool {
    let operations = list_operations(step);
    let call = match &operations[..] {
        [Operation::Finish(_)] => return true,
        [Operation::Other(call)] => call.split('(').next(),
        _ => step.action.argument(&["call"]),
    };
    let name = call.unwrap_or_default().to_lowercase().replace('_', "");
    let has_action = step.action.is_pointer() || !operations.is_empty();
    let was_not_executed = step.executed.is_none() && (step.failure.is_some() || !has_action);
    was_not_executed || PASSIVE_CALLS.contains(&name.as_str())
}

/// Sends the steps of `request` in order. Each is sent at most once, after its screen is checked.
pub fn replay(
    device: &dyn Device,
    scored_run: &ScoredRun,
    request: &ReplayRequest,
    cancellation: &CancellationToken,
    report_progress: &mut dyn FnMut(ReplayProgress),
) -> ReplayReport {
    let mut player = Player {
        device,
        scored_run,
        request,
        cancellation,
        report_progress,
        previous_screenshot: None,
        sent_steps: Vec::new(),
        recording_error: None,
    };
    let early_end = request.steps.clone().find_map(|index| player.play_step(index).err());
    let end = early_end.unwrap_or_else(|| player.check_final_screen());
    ReplayReport { sent_steps: player.sent_steps, end, recording_error: player.recording_error }
}

struct Player<'a> {
    device: &'a dyn Device,
    scored_run: &'a ScoredRun,
    request: &'a ReplayRequest,
    cancellation: &'a CancellationToken,
    report_progress: &'a mut dyn FnMut(ReplayProgress),
    /// The screenshot of the latest step that was sent and has one.
    previous_screenshot: Option<Arc<DecodedImage>>,
    sent_steps: Vec<SentStep>,
    recording_error: Option<io::Error>,
}

impl Player<'_> {
    fn play_step(&mut self, index: usize) -> Result<(), ReplayEnd> {
        if self.cancellation.is_cancelled() {
            return Err(ReplayEnd::Cancelled { index });
        }
        (self.report_progress)(ReplayProgress::Starting(index));
        let action = ReplayAction::new(self.scored_run, index, self.request.point)
            .map_err(|error| ReplayEnd::Failed { index, failure: error.into() })?;
        match action {
            ReplayAction::Send(step_input) => return self.send_step(index, *step_input),
            ReplayAction::Wait(duration) => runtime::sleep(duration, self.cancellation),
            ReplayAction::Skip => (self.report_progress)(ReplayProgress::Skipped(index)),
        }
        Ok(())
    }

    fn send_step(&mut self, index: usize, step_input: StepInput) -> Result<(), ReplayEnd> {
        let mut request = self.prepare_request(step_input.into_request());
        request.elements = self.request.elements.clone();
        let previous_index = self.sent_steps.last().map(|sent| sent.index);
        // The model chose all the calls of a turn on one screenshot, which the first call outdated.
        let continues_turn = previous_index
            .is_some_and(|previous| is_same_turn(&self.scored_run.run, previous, index));
        let is_confirmed = match self.request.confirmed {
            ConfirmedSteps::None => false,
            ConfirmedSteps::First => previous_index.is_none(),
            ConfirmedSteps::All => true,
        };
        let screenshot = request.screenshot().cloned();
        if is_confirmed || continues_turn {
            request.confirm();
        }
        let sent = self.retry_while_loading(|| match device::send(self.device, &request) {
            SendResult::Done(report) => Ok(report),
            SendResult::NeedsConfirmation(held) => Err(held),
        });
        let report = sent.map_err(|held| self.describe_divergence(&request, &held, Some(index)))?;
        self.previous_screenshot = screenshot;
        self.record_step(index, &request.input, &report);
        match report.failure {
            None => Ok(()),
            Some(InputFailure::Cancelled) => Err(ReplayEnd::Cancelled { index }),
            Some(failure) => Err(ReplayEnd::Failed { index, failure }),
        }
    }

    fn prepare_request(&self, mut request: InputRequest) -> InputRequest {
        request.cancellation = self.cancellation.clone();
        if let Some(previous) = &self.previous_screenshot {
            request.expect_change_from(previous);
        }
        request
    }

    /// Repeats `check`, which sends nothing when it fails, while a sent input may still take effect.
    fn retry_while_loading<T>(
        &self,
        check: impl Fn() -> Result<T, Box<HeldInput>>,
    ) -> Result<T, Box<HeldInput>> {
        let timing = self.device.settle_timing();
        let start_time = Instant::now();
        loop {
            let may_retry =
                !self.sent_steps.is_empty() && start_time.elapsed() < timing.settle_timeout;
            match check() {
                Err(held) if may_retry && held.reason.is_difference() => {
                    runtime::sleep(timing.poll_interval, self.cancellation)
                }
                result => return result,
            }
        }
    }

    fn describe_divergence(
        &self,
        request: &InputRequest,
        held: &HeldInput,
        held_index: Option<usize>,
    ) -> ReplayEnd {
        let mut screens = held.to_screen_pair(request);
        let previous_point = self.sent_steps.last().and_then(|sent| sent.first_point);
        screens.second.previous_point = previous_point.map(DevicePoint::cast_unit);
        ReplayEnd::Diverged(Divergence {
            held_index,
            reason: held.reason.clone(),
            screens: Arc::new(screens),
        })
    }

    fn record_step(&mut self, index: usize, input: &Input, report: &InputReport) {
        let Some(plan) = &report.plan else { return };
        if let Some(recording) = &self.request.recording
            && let Err(error) = recording.append(input, report)
        {
            self.recording_error.get_or_insert(error);
        }
        let sent_step = SentStep {
            index,
            outcome: report.outcome,
            command: plan.command(),
            first_point: plan.points.first().copied(),
            landing: report.landing.clone(),
            element_label: report.element_label(),
        };
        (self.report_progress)(ReplayProgress::Sent(&sent_step));
        self.sent_steps.push(sent_step);
    }

    /// The recorded screen after the last step of the request, if there is one.
    fn find_final_screenshot(&self) -> Option<InputSource> {
        let run = &self.scored_run.run;
        let sent_index = self.sent_steps.last()?.index;
        let last_index = self.request.steps.end - 1;
        let last_step = &run.steps[last_index];
        let next_index = Some(last_index + 1)
            .filter(|next| find_replayable_steps(run, last_index).contains(next));
        if next_index.is_some_and(|next| is_same_turn(run, last_index, next)) {
            return None;
        }
        let shows_final_screen =
            is_passive(last_step) && !is_same_turn(run, sent_index, last_index);
        let candidates = [
            last_step.image.as_ref().filter(|_| shows_final_screen),
            last_step.metadata().image_after.as_ref(),
            next_index.and_then(|next| run.steps[next].image.as_ref()),
            run.steps[sent_index].metadata().image_after.as_ref().filter(|_| is_passive(last_step)),
        ];
        let image = candidates.into_iter().flatten().next()?.clone();
        let markers = self.scored_run.tap_marker_points(last_index);
        Some(InputSource::Context { image: Some(image), markers })
    }

    fn check_final_screen(&self) -> ReplayEnd {
        let source = self.find_final_screenshot();
        let Some(source) = source.filter(|_| self.request.confirmed != ConfirmedSteps::All) else {
            return ReplayEnd::Unchecked;
        };
        let request = self.prepare_request(InputRequest::new(Input::default(), source, None));
        let checked =
            self.retry_while_loading(|| match device::check_screen(self.device, &request) {
                Ok(CheckedScreen::Failed(held)) => Err(held),
                Ok(CheckedScreen::Passed(screens)) if screens.second.areas.is_empty() => {
                    Ok(ReplayEnd::Matched)
                }
                Ok(CheckedScreen::Passed(screens)) => Ok(ReplayEnd::Similar(screens)),
                Err(InputFailure::Cancelled) => Ok(ReplayEnd::Unchecked),
                Err(failure) => {
                    Ok(ReplayEnd::Failed { index: self.request.steps.end - 1, failure })
                }
            });
        checked.unwrap_or_else(|held| {
            if held.reason.is_difference() {
                self.describe_divergence(&request, &held, None)
            } else {
                ReplayEnd::Unchecked
            }
        })
    }
}
