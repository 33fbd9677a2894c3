//! Estimates the space of steps that declare none.

use super::{
    DECISION_MARGIN, IndexedStep, diagnose_steps, evidence::compute_sample_log_likelihood,
    list_named_spaces, samples::select_independent_samples,
};
use crate::{
    analysis::{Sample, attribution::remove_unsupported_rules, find_max_by_score},
    geometry::Space,
    model::Step,
    vision::FeatureSource,
};

/// Minimum number of independent samples for targets to be used.
const MIN_TARGET_COUNT: usize = 3;
/// Factor on the prior penalties, so that a guess favors common spaces.
const PENALTY_WEIGHT: f64 = 2.0;
/// Minimum score margin by which a space overrides the action format's default.
const OVERRIDE_MARGIN: f64 = 2.0;

/// The named space that best fits the targets of `steps`, if they have enough.
pub fn guess_space_from_targets(steps: &[&Step]) -> Option<Space> {
    let samples: Vec<_> = steps.iter().filter_map(|step| Sample::from_step(0, step)).collect();
    let samples = select_independent_samples(&samples);
    if samples.len() < MIN_TARGET_COUNT {
        return None;
    }
    let best = find_max_by_score(list_named_spaces(), |prior| {
        let log_likelihood = compute_sample_log_likelihood(&samples, &prior.space);
        let score = log_likelihood - PENALTY_WEIGHT * prior.penalty;
        (score >= DECISION_MARGIN).then_some(score)
    });
    best.map(|prior| remove_unsupported_rules(prior.space, steps))
}

/// The default space of the action format, unless the other evidence clearly contradicts it.
pub fn guess_space_without_targets(steps: &[&Step], source: &dyn FeatureSource) -> Space {
    let has_only_fractions =
        |step: &&Step| step.action.points.iter().all(|point| point.x <= 1.0 && point.y <= 1.0);
    let default_space = steps
        .iter()
        .find_map(|step| step.action.format)
        .map_or(Space::PIXELS, |format| format.default_space());
    let indexed_steps: Vec<_> = steps
        .iter()
        .enumerate()
        .map(|(index, step)| IndexedStep::without_target(index, step))
        .collect();
    let diagnosis = diagnose_steps(&indexed_steps, &[], default_space, Vec::new(), source);
    let default_score = diagnosis.current_candidate().map_or(0.0, |candidate| candidate.score);
    let is_better = |score: f64| score - default_score >= OVERRIDE_MARGIN;
    match (diagnosis.space, diagnosis.candidates.first()) {
        (Some(space), _) => space,
        (_, Some(_)) if steps.iter().all(has_only_fractions) => Space::grid(1.0),
        (_, Some(best)) if diagnosis.is_suggested && !best.is_fitted && is_better(best.score) => {
            best.space
        }
        _ => default_space,
    }
}
