//! Separates the harness's execution from the model's space, once that space is ranked.

use super::{Candidate, Diagnosis, Finding, SampleAdvice, Verdict};
use crate::{
    analysis::{ExecutionError, ResolvedSpace, SpaceSource, execution::is_executed_in},
    geometry::Space,
    model::Step,
};

/// Executed points count as accurate if at least one in this many hits.
const MAX_EXECUTIONS_PER_HIT: usize = 10;

/// Sets the execution error, and corrects a verdict that the executed points contradict.
///
/// `resolved` is the space that `steps` are scored in, and `trace_space` is the one without a choice.
pub fn judge_execution(
    diagnosis: &mut Diagnosis,
    steps: &[&Step],
    resolved: ResolvedSpace,
    trace_space: ResolvedSpace,
) {
    diagnosis.is_current_assumed = resolved.source == SpaceSource::Guess;
    attribute_misses(diagnosis, steps, resolved);
    if diagnosis.verdict == Verdict::RightSpace && resolved.source == SpaceSource::Chosen {
        diagnosis.findings.extend(check_agent(diagnosis, steps, trace_space));
    }
    if diagnosis.verdict == Verdict::RightSpace && !diagnosis.is_current_assumed {
        // The space in use hits what the score says, and the rest was lost in the harness.
        let first = &mut diagnosis.candidates[0];
        diagnosis.harness_miss_count = first.fixed;
        *first =
            Candidate { hits: diagnosis.scored_hit_count, fixed: 0, broken: 0, ..first.clone() };
    }
}

/// What the agent still does wrong, although the chosen space is right.
fn check_agent(
    diagnosis: &Diagnosis,
    steps: &[&Step],
    trace_space: ResolvedSpace,
) -> Option<Finding> {
    let chosen = diagnosis.current;
    match diagnosis.execution_error.filter(ExecutionError::is_harmful) {
        Some(error) if !is_misconfigured(steps, trace_space, chosen) => {
            Some(Finding::UncorrectedHarness(error))
        }
        None if steps.iter().any(|step| step.executed.is_some()) => None,
        _ => {
            let trace_space = trace_space.known_space().filter(|space| *space != chosen)?;
            Some(Finding::UnappliedChoice { trace_space, chosen })
        }
    }
}

fn attribute_misses(diagnosis: &mut Diagnosis, steps: &[&Step], resolved: ResolvedSpace) {
    let Some(model_space) = diagnosis.candidates.first().map(|first| first.space) else { return };
    let executed_count = steps.iter().filter(|step| step.executed.is_some()).count();
    if executed_count == 0 {
        return;
    }
    diagnosis.execution_error = ExecutionError::fit(steps, model_space);
    // In a chosen space the converted points are scored, so the harness has no part in the score.
    if resolved.source == SpaceSource::Chosen {
        return;
    }
    let is_mostly_executed = executed_count * 2 > steps.len();
    diagnosis.is_current_assumed &= !is_mostly_executed;
    if is_mostly_executed && is_executed_in(steps, model_space) {
        accept_executed_space(diagnosis, model_space);
    }
    let first = &diagnosis.candidates[0];
    let hit_count = diagnosis.scored_hit_count;
    if is_mostly_executed && !diagnosis.is_untargeted && hit_count >= first.hits && hit_count > 0 {
        return defer_to_executed_hits(diagnosis);
    }

    let Some(error) = diagnosis.execution_error else { return };
    let is_space_supported = diagnosis.space.is_some()
        || !diagnosis.is_untargeted && first.hits * 2 >= diagnosis.sample_count;
    let causes_misses = if diagnosis.is_untargeted {
        error.is_harmful()
    } else {
        first.hits > hit_count
            && (error.is_harmful() || first.fixed * 2 >= diagnosis.sample_count - hit_count)
    };
    if is_space_supported && causes_misses && !is_misconfigured(steps, resolved, model_space) {
        diagnosis.verdict = Verdict::HarnessError;
        // That count is for the space that the executed points imply, which no one chose.
        diagnosis.findings.retain(|finding| !matches!(finding, Finding::OutOfBounds { .. }));
        diagnosis.sample_advice =
            (error.compared_count == 1).then_some(SampleAdvice::SecondExecution);
        diagnosis.is_suggested = false;
    }
}

/// Whether the harness does what its setting says, so that another setting would fix it.
fn is_misconfigured(steps: &[&Step], resolved: ResolvedSpace, model_space: Space) -> bool {
    let is_setting = match resolved.source {
        SpaceSource::Declared | SpaceSource::Chosen => true,
        SpaceSource::Implied => {
            resolved.space.coord_scale().is_some() && model_space != Space::PIXELS
        }
        SpaceSource::Guess => false,
    };
    is_setting && resolved.space != model_space && is_executed_in(steps, resolved.space)
}

/// The harness converts from `model_space` already, whatever the trace declares.
fn accept_executed_space(diagnosis: &mut Diagnosis, model_space: Space) {
    if diagnosis.current == model_space {
        return;
    }
    diagnosis.current = model_space;

    diagnosis.is_suggested = false;
    if diagnosis.verdict == Verdict::WrongSpace {
        diagnosis.verdict = Verdict::RightSpace;
    }
}

/// The executed points hit at least as often as any space would, so no change can be advised.
fn defer_to_executed_hits(diagnosis: &mut Diagnosis) {
    let hit_count = diagnosis.scored_hit_count;
    let is_majority = hit_count * 2 > diagnosis.sample_count;
    let first = &diagnosis.candidates[0];
    let is_explained = first.hits * 2 > hit_count;
    diagnosis.is_suggested = false;
    match diagnosis.verdict {
        Verdict::WrongSpace if is_explained => accept_executed_space(diagnosis, first.space),
        Verdict::RightSpace if is_explained => {}
        _ if is_explained || hit_count * MAX_EXECUTIONS_PER_HIT < diagnosis.sample_count => {}
        verdict => {
            diagnosis.has_unexplained_hits = true;
            diagnosis.space = None;
            diagnosis.findings.push(Finding::ExecutedPointsHit { hit_count });
            if is_majority || verdict != Verdict::BadGrounding {
                diagnosis.verdict = Verdict::Undecided;
            }
        }
    }
}
