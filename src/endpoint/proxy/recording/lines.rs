//! Builds the trace lines of one exchange.

use super::{
    output::{Output, OutputCall},
    request::Request,
    response::{Ending, Response},
    storage::Line,
};

/// Tells the steps that were recorded with a correction from those without.
const CORRECTED_VARIANT: &str = "corrected";
use crate::{
    action::Action,
    endpoint::proxy::{CapturedResponse, correction::CorrectionReport},
    geometry::Space,
    model::{Origin, Provenance, Rewritten, Step},
    support::redaction,
    trace::TraceLine,
};

pub struct Exchange<'a> {
    pub request: &'a Request,
    pub response: &'a Response,
    pub captured: &'a CapturedResponse,
    pub output: &'a Output,
    /// The space that the operator declares.
    pub space: Option<Space>,
    pub latency_ms: f64,
}

impl Exchange<'_> {
    /// The redacted lines, which have no episode and no action number yet.
    pub fn build_lines(&self) -> Vec<Line> {
        let request_id = self.request.hash.to_string();
        let mut lines = Vec::new();
        for calls in self.output.calls.chunk_by(|left, right| left.call_id == right.call_id) {
            let base_id =
                calls[0].call_id.as_ref().or(self.response.id.as_ref()).unwrap_or(&request_id);
            for (index, call) in calls.iter().enumerate() {
                let id =
                    if index == 0 { base_id.clone() } else { format!("{base_id}.{}", index + 1) };
                lines.push(self.build_line(call, id));
            }
        }
        lines
    }

    fn build_line(&self, output: &OutputCall, id: String) -> Line {
        let input = &self.request.input;
        let report = self.captured.correction.as_ref();
        let origin = Origin {
            model: self.response.model.clone().or_else(|| self.request.model.clone()),
            variant: report.map(|_| CORRECTED_VARIANT.into()),
            space: report
                .map(|report| report.correction.model_space)
                .or(self.space)
                .or(output.space),
            ..Origin::generated(Provenance::Trace)
        };
        let mut step = Step::new(origin.into());
        step.set_call(output.call.clone());
        step.action.is_truncated |= self.response.ending != Ending::Complete;
        step.external_id = Some(id);
        step.instruction = input.instruction.as_deref().filter(|_| step.is_counted).map(Into::into);
        step.size = input.screenshot.as_ref().map(|screenshot| screenshot.size);
        // The line gets explicit points if the redacted text no longer parses to them.
        step.response = Some(redaction::redact(&output.text).into());
        let metadata = step.metadata_mut();
        metadata.latency_ms = Some(self.latency_ms);
        metadata.declared_display = input.tools.display;
        let failure = report.and_then(|report| report.failure.as_ref());
        metadata.note =
            failure.map(|failure| format!("The response passed without correction: {failure}"));

        let image = input.screenshot.as_ref().map(|screenshot| screenshot.path.as_str());
        let mut line = TraceLine::from_step(&step, image, None);
        line.rewritten = report.and_then(|report| find_rewritten_points(&step.action, report));
        let mut line = line.to_object();
        for value in line.values_mut() {
            redaction::redact_strings(value, &redaction::redact);
        }
        line
    }
}

/// Returns `None` if `report` has no point of `action`.
fn find_rewritten_points(action: &Action, report: &CorrectionReport) -> Option<Rewritten> {
    let find_rewritten = |original| {
        report.points.iter().find(|point| point.original == original).map(|point| point.rewritten)
    };
    action.points.iter().any(|point| find_rewritten(*point).is_some()).then(|| Rewritten {
        points: (action.points.iter())
            .map(|point| find_rewritten(*point).unwrap_or(*point).to_array())
            .collect(),
        space: report.correction.agent_space,
    })
}
