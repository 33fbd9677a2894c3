//! Records sent input as steps of a run of its own.

use std::{io, sync::Arc};

use super::{Capture, Input, InputEvent, InputOutcome, InputPlan, InputReport};
use crate::{
    action::Operation,
    geometry::{Image, Points, Space},
    model::{Episode, Executed, Origin, Provenance, Step},
    trace::{self, Recorder},
};

#[derive(Clone, Debug)]
pub struct InputRecording {
    pub recorder: Recorder,
    episode: Option<Arc<Episode>>,
}

impl InputRecording {
    /// Records each input as a step outside any episode.
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, episode: None }
    }

    /// Records the inputs as one new episode.
    pub fn for_episode(recorder: Recorder, goal: String) -> Self {
        let name = format!("sent-{:08x}", fastrand::u32(..));
        let episode = Episode { name, goal: Some(goal), success: None };
        Self { recorder, episode: Some(Arc::new(episode)) }
    }

    /// Appends the send as a step, if injection was attempted.
    pub fn append(&self, input: &Input, report: &InputReport) -> io::Result<()> {
        let Some(plan) = &report.plan else { return Ok(()) };
        let save_capture = |capture: &Option<Capture>| {
            capture.as_ref().map(|capture| self.recorder.save_image(&capture.to_png()?)).transpose()
        };
        let image_before = save_capture(&report.capture_before)?;
        let image_after = save_capture(&report.capture_after)?;
        let step = self.create_step(input, plan, report);
        let line = trace::serialize_step(&step, image_before.as_deref(), image_after.as_deref());
        self.recorder.append(line)
    }

    fn create_step(&self, input: &Input, plan: &InputPlan, report: &InputReport) -> Step {
        let mut step = Step::new(Arc::new(Origin {
            space: Some(Space::PIXELS),
            model: Some(Provenance::SENT_MODEL.into()),
            episode: self.episode.clone(),
            ..Origin::generated(Provenance::Sent)
        }));
        step.action.gesture = input.gesture;
        let mut points: Points<Image> = plan.points.iter().map(|point| point.cast_unit()).collect();
        points.dedup();
        let is_refused = report.outcome == InputOutcome::Refused;
        // A predicted point is recorded only where it can differ from the executed one.
        if is_refused || report.landing.is_some() {
            step.action.points = points.iter().map(|point| point.cast_unit()).collect();
        }
        if !is_refused && let Some(first_point) = points.first_mut() {
            if let Some(landing) = &report.landing {
                *first_point = landing.point.cast_unit();
            }
            step.executed = Some(Executed::Pixels(points));
        }
        match &input.events[..] {
            _ if self.episode.is_none() || is_refused => {}
            [InputEvent::Text(text)] => step.set_operation(Operation::Type(text.clone())),
            [InputEvent::Key(chord)] => step.set_operation(Operation::Key(chord.to_string())),
            _ => {}
        }
        let target = report.element_label().map_or_default(|label| format!(" on {label}"));
        let outcome_label = report.outcome.label().to_lowercase();
        step.instruction = Some(format!("{}{target}: {outcome_label}", plan.command()));
        step.size = report.display.map(|display| display.size);

        let metadata = step.metadata_mut();
        metadata.elements = report.elements.clone();
        metadata.note = report.failure.as_ref().map(ToString::to_string);
        metadata.tags.push(("outcome".into(), <&str>::from(report.outcome).into()));
        step
    }
}
