//! Findings about the harness and the trace's metadata, which are independent of grounding.

use rayon::prelude::*;

use super::{
    Diagnosis, Finding, MAX_OUTLIER_COUNT, Outlier, OutlierReason, StepCount, Verdict,
    range::{self, Prediction},
};
use crate::{
    analysis::{ExecutionMismatch, ScoredRun, SpaceSource, validate_steps},
    model::Step,
};

/// Minimum number of steps per parallel task.
const MIN_TASK_LENGTH: usize = 2048;

/// Adds what the numbers of a group without targets show by themselves.
pub fn add_range_findings(diagnosis: &mut Diagnosis, predictions: &[Prediction]) {
    if diagnosis.space.is_none() {
        diagnosis.findings.extend(range::check_grid_range(predictions));
    }
    let count = range::count_out_of_bounds(predictions, &diagnosis.current);
    if count > 0 {
        let steps = StepCount { count, total: predictions.len() };
        diagnosis.findings.push(Finding::OutOfBounds { space: diagnosis.current, steps });
    }
}

pub fn add_group_findings(diagnosis: &mut Diagnosis, scored_run: &ScoredRun) {
    let run = &scored_run.run;
    // One parallel pass, since most steps of a large run have nothing to report.
    let steps: Vec<&Step> = (run.groups[diagnosis.group].step_indices.par_iter())
        .with_min_len(MIN_TASK_LENGTH)
        .map(|index| &*run.steps[*index as usize])
        .filter(|step| {
            step.executed.is_some()
                || step.metadata().device_scale.is_some()
                || !validate_steps([*step].into_iter()).is_empty()
        })
        .collect();
    let executed_count = steps
        .iter()
        .filter(|step| step.executed.is_some() && !step.action.points.is_empty())
        .count();

    if executed_count > 0 {
        add_execution_findings(diagnosis, scored_run, executed_count);
    }
    let warnings = validate_steps(steps.iter().copied());
    diagnosis.findings.extend(warnings.into_iter().map(Finding::Validation));
    let device_scale = steps.iter().find_map(|step| step.metadata().device_scale);
    diagnosis.findings.extend(device_scale.map(Finding::DeviceScale));
}

/// `executed_count` is the number of steps that have both a predicted and an executed point.
fn add_execution_findings(
    diagnosis: &mut Diagnosis,
    scored_run: &ScoredRun,
    executed_count: usize,
) {
    let run = &scored_run.run;
    let mismatches: Vec<_> = run.groups[diagnosis.group]
        .step_indices
        .par_iter()
        .filter_map(|index| {
            let index = *index as usize;
            Some((index, ExecutionMismatch::detect(scored_run, index)?.explain(&run.steps[index])))
        })
        .collect();
    let trace_space = scored_run.trace_space(diagnosis.group);
    // These say more than a list of steps, unless the harness is known to skip some conversions.
    let is_explained = diagnosis.findings.iter().any(Finding::is_about_choice)
        || diagnosis.verdict == Verdict::HarnessError
            && diagnosis.execution_error.is_some_and(|error| error.is_invertible());
    let may_skip = run.groups[diagnosis.group].origin.reads_coord_scale && !mismatches.is_empty();
    if is_explained && !may_skip {
        return;
    }
    let follows_model = diagnosis.verdict == Verdict::RightSpace
        && diagnosis.execution_error.is_none()
        && diagnosis.current != trace_space.space;
    if follows_model {
        return diagnosis.findings.push(Finding::ConsistentHarnessConversion(diagnosis.current));
    }
    diagnosis.findings.push(match mismatches.first() {
        _ if trace_space.source == SpaceSource::Guess => Finding::UnknownHarnessConversion,
        None => Finding::ConsistentHarnessConversion(trace_space.space),
        Some(&(first_index, first_explanation)) => Finding::ExecutionMismatches {
            space: trace_space.space,
            steps: StepCount { count: mismatches.len(), total: executed_count },
            first_number: scored_run.run.step_number(first_index),
            first_explanation,
        },
    });
    for (step, explanation) in mismatches.into_iter().take(MAX_OUTLIER_COUNT) {
        let reason = OutlierReason::ExecutionMismatch(explanation);
        diagnosis.outliers.push(Outlier { step, reason });
    }
}
