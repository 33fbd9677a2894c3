//! `tapscope device replay`.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{DeviceSelector, send::SendArguments};
use crate::{
    analysis::ScoredRun,
    app::workflow::{
        self, ConfirmedSteps, PointChoice, ReplayAction, ReplayEnd, ReplayProgress, ReplayRequest,
        SendOptions, SentStep, StepInput, describe_step, find_replayable_steps,
    },
    cli::{
        error::CommandFailed,
        output::{Output, OutputFormat, TableAlignment, print_message},
        run_arguments::{RunArguments, require_known_space, resolve_step_index},
    },
    device::{Device, DevicePoint, InputOutcome, InputPlan, PlanError},
    geometry::{Size, format_point},
    model::Run,
    support::CancellationToken,
    trace::Recorder,
};

const MAX_PRINTED_AREAS: usize = 5;
const DIVERGENCE_ADVICE: &str = "If a click missed, `tapscope diagnose` finds the space to pass as \
                                 --space. If the screen is right, continue with --from N --accept-first";

#[derive(clap::Args)]
#[command(group(
    clap::ArgGroup::new("steps")
        .required(true)
        .multiple(true)
        .args(["step_number", "first_number", "last_number", "all", "episode"])
))]
pub struct ReplayArguments {
    #[command(flatten)]
    run: RunArguments,
    /// One step, counted from 1
    #[arg(long = "step", value_name = "N")]
    #[arg(conflicts_with_all = ["first_number", "last_number", "all", "episode"])]
    step_number: Option<usize>,
    /// The first step; by default the start of the episode
    #[arg(long = "from", value_name = "N", conflicts_with_all = ["all", "episode"])]
    first_number: Option<usize>,
    /// The last step; by default the end of the episode
    #[arg(long = "to", value_name = "M", conflicts_with_all = ["all", "episode"])]
    last_number: Option<usize>,
    /// Every action of the run's only episode
    #[arg(long)]
    all: bool,
    /// Every action of this episode, as `tapscope episodes` names it
    #[arg(long, value_name = "ID")]
    episode: Option<String>,
    /// Send the first input even if the screen differs, and check the later ones
    #[arg(long, conflicts_with = "step_number")]
    accept_first: bool,
    #[command(flatten)]
    send: SendArguments,
}

/// A row of the `steps` list.
#[derive(Serialize)]
struct StepRow {
    /// `None` for an action without a pointer.
    step: Option<usize>,
    action: usize,
    sent: Option<[u32; 2]>,
    executed: Option<[f64; 2]>,
    outcome: Option<InputOutcome>,
    command: String,
    element: Option<String>,
}

impl StepRow {
    fn new(run: &Run, index: usize, command: String, first_point: Option<DevicePoint>) -> Self {
        Self {
            step: run.steps[index].is_counted.then(|| run.step_number(index)),
            action: run.action_number(index),
            sent: first_point.map(|point| point.cast().to_array()),
            executed: None,
            outcome: None,
            command,
            element: None,
        }
    }

    fn from_sent_step(run: &Run, sent: &SentStep) -> Self {
        Self {
            executed: sent.landing.as_ref().map(|landing| landing.point.to_array()),
            outcome: Some(sent.outcome),
            element: sent.element_label.clone(),
            ..Self::new(run, sent.index, sent.command.clone(), sent.first_point)
        }
    }
}

impl ReplayArguments {
    pub fn run(self, selector: DeviceSelector, output: &mut Output) -> Result<()> {
        let scored_run = self.run.load_run()?;
        let run = &scored_run.run;
        let recorder = self.send.recorder();
        if let Some(recorder) = &recorder {
            ensure_separate_recording(run, recorder)?;
        }
        if let Some(step_number) = self.step_number {
            let index = resolve_step_index(&scored_run, step_number)?;
            require_known_space(&scored_run, &[index])?;
            let step_input = StepInput::new(&scored_run, index, &SendOptions::default())?;
            return self.send.send_request(selector, |_| Ok(step_input.into_request()), output);
        }
        let steps = self.select_steps(&scored_run)?;
        require_known_space(&scored_run, &steps.clone().collect::<Vec<_>>())?;
        let device = selector.open_device()?;
        if self.send.dry_run {
            return print_dry_run(&*device, &scored_run, steps, output);
        }
        let create_recording =
            |recorder| workflow::create_replay_recording(recorder, run, steps.start);
        let request = ReplayRequest {
            recording: recorder.map(create_recording),
            steps,
            point: PointChoice::Scored,
            confirmed: if self.send.is_confirmed {
                ConfirmedSteps::All
            } else if self.accept_first {
                ConfirmedSteps::First
            } else {
                ConfirmedSteps::None
            },
            elements: self.send.element_source(),
        };
        run_replay(&*device, &scored_run, &request, output)
    }

    fn select_steps(&self, scored_run: &ScoredRun) -> Result<Range<usize>> {
        let run = &scored_run.run;
        if let Some(name) = &self.episode {
            let mut spans = run.episodes.iter().filter(|span| span.episode.name == *name);
            let span = spans.next().with_context(|| {
                format!("invalid --episode {name:?}: `tapscope episodes` lists the ids")
            })?;
            ensure!(spans.next().is_none(), "several episodes are named {name:?}; pass --from N");
            ensure!(!span.step_range.is_empty(), "the episode {name:?} has no action");
            return Ok(span.step_range.clone());
        }
        let resolve = |number: Option<usize>| {
            number.map(|number| resolve_step_index(scored_run, number)).transpose()
        };
        let (first, last) = (resolve(self.first_number)?, resolve(self.last_number)?);
        ensure!(!run.steps.is_empty(), "the run has no action");
        let episode = find_replayable_steps(run, first.or(last).unwrap_or(0));
        ensure!(
            !self.all || episode.len() == run.steps.len(),
            "the run has several episodes; pass --episode ID, or --from N with a step of one"
        );
        let steps = first.unwrap_or(episode.start)..last.map_or(episode.end, |last| last + 1);
        ensure!(!steps.is_empty(), "--from is after --to");
        ensure!(steps.end <= episode.end, "--from and --to are in different episodes");
        Ok(steps)
    }
}

fn ensure_separate_recording(run: &Run, recorder: &Recorder) -> Result<()> {
    let Ok(trace_path) = dunce::canonicalize(recorder.trace_path()) else { return Ok(()) };
    let is_trace = |path| dunce::canonicalize(path).is_ok_and(|path| path == trace_path);
    let mut files = run.steps.chunk_by(|a, b| a.origin.source == b.origin.source);
    if files.any(|steps| is_trace(&*steps[0].origin.source)) {
        bail!("{}: --record must not name the run that is replayed", recorder.directory.display());
    }
    Ok(())
}

/// Returns the row of step `index` on a display of size `screen`, unless it is skipped.
fn plan_step(
    device: &dyn Device,
    scored_run: &ScoredRun,
    index: usize,
    screen: Size,
) -> Result<Option<StepRow>, PlanError> {
    let plan = match ReplayAction::new(scored_run, index, PointChoice::Scored)? {
        ReplayAction::Send(step_input) => step_input.into_request().plan_for(device, screen)?,
        ReplayAction::Wait(duration) => InputPlan {
            commands: vec![format!("wait {} s", duration.as_secs_f64())],
            ..InputPlan::default()
        },
        ReplayAction::Skip => return Ok(None),
    };
    Ok(Some(StepRow::new(&scored_run.run, index, plan.command(), plan.points.first().copied())))
}

fn print_dry_run(
    device: &dyn Device,
    scored_run: &ScoredRun,
    steps: Range<usize>,
    output: &mut Output,
) -> Result<()> {
    let run = &scored_run.run;
    let screen = device.read_display()?.size;
    let mut rows = Vec::new();
    let mut labels = Vec::new();
    let mut reason = None;
    for index in steps {
        match plan_step(device, scored_run, index, screen) {
            Ok(Some(row)) => {
                rows.push(row);
                labels.push(describe_step(run, index));
            }
            Ok(None) => {}
            Err(error) => {
                reason = Some(format!("{} cannot be sent: {error}", describe_step(run, index)));
                break;
            }
        }
    }
    let json = json!({"outcome": null, "dry_run": true, "steps": rows, "reason": reason});
    output.print_result(&json, |output| {
        let lines = labels.iter().zip(&rows).map(|(label, row)| [label, &row.command]);
        output.print_table(lines, TableAlignment::Left)?;
        output.print_line("Nothing was sent.")
    })?;
    reason.map_or(Ok(()), |reason| Err(CommandFailed::Replay(reason).into()))
}

fn run_replay(
    device: &dyn Device,
    scored_run: &ScoredRun,
    request: &ReplayRequest,
    output: &mut Output,
) -> Result<()> {
    let run = &scored_run.run;
    let cancellation = CancellationToken::new();
    let mut print_progress = |progress: ReplayProgress| {
        let line = match progress {
            ReplayProgress::Sent(sent) => sent.describe(run),
            ReplayProgress::Skipped(index) => {
                format!("{}: no input to send", describe_step(run, index))
            }
            ReplayProgress::Starting(_) => return,
        };
        if output.format() == OutputFormat::Text
            && output.print_line(line).and_then(|()| output.flush()).is_err()
        {
            cancellation.cancel();
        }
    };
    let report = workflow::replay(device, scored_run, request, &cancellation, &mut print_progress);
    if let Some(error) = &report.recording_error {
        print_message(format_args!("the replay was not recorded whole: {error}"));
    }
    let description = report.end.describe(run);
    let (outcome, stop_index) = match &report.end {
        ReplayEnd::Matched | ReplayEnd::Similar(_) | ReplayEnd::Unchecked => ("completed", None),
        ReplayEnd::Diverged(divergence) => ("diverged", divergence.held_index),
        ReplayEnd::Failed { index, failure } => (failure.outcome().into(), Some(*index)),
        ReplayEnd::Cancelled { index } => ("cancelled", Some(*index)),
    };
    let is_complete = report.end.is_complete();
    let differing_areas = report.end.screens().map_or_default(|screens| &screens.second.areas[..]);
    let rows: Vec<_> =
        report.sent_steps.iter().map(|sent| StepRow::from_sent_step(run, sent)).collect();
    let stop_row = stop_index.map(|index| StepRow::new(run, index, String::new(), None));
    let json = json!({
           "outcome": outcome,
           "steps": rows,
           "final_screen_matches": match &report.end {
               ReplayEnd::Matched => Some(true),
    ReplayEnd::Similar(_) => Some(false),
               ReplayEnd::Diverged(divergence) if divergence.held_index.is_none() => Some(false),
               _ => None,
           },
           "stopped_at": stop_row.map(|row| json!({"step": row.step, "action": row.action})),
           "differing": differing_areas,
           "reason": (!is_complete).then_some(&description),
       });
    output.print_result(&json, |output| {
        let mut areas = differing_areas.iter().take(MAX_PRINTED_AREAS);
        areas.try_for_each(|area| {
            output.print_line(format_args!(
                "differs from {} to {}",
                format_point(area.min, 0),
                format_point(area.max, 0)
            ))
        })
    })?;
    match report.end {
        _ if is_complete => {
            print_message(description);
            Ok(())
        }
        ReplayEnd::Diverged(_) => {
            Err(CommandFailed::Replay(format!("{description}. {DIVERGENCE_ADVICE}")).into())
        }
        _ => Err(CommandFailed::Replay(description).into()),
    }
}
