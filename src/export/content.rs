//! The content that the HTML report, the Markdown summary and the contact sheet share.

use std::collections::HashSet;

use serde::Serialize;

use crate::vision::FeatureCache;
use crate::{
    analysis::{
        Diagnosis, ScoredRun, ScoredStep, diagnose_run_with_screens, explain_step_with_screens,
    },
    geometry::format_points,
    support::{ImageSource, pluralize},
};

/// A named value in the description of a step.
#[derive(Serialize)]
pub struct StepField {
    pub name: &'static str,
    pub value: String,
}

/// The diagnosis of a single step, or of each group that contains any of `steps`.
pub fn diagnose_selection(scored_run: &ScoredRun, steps: &[usize]) -> Vec<Diagnosis> {
    let features = &FeatureCache::default();
    if let [index] = steps {
        return vec![explain_step_with_screens(scored_run, *index, features, &ImageSource::decode)];
    }
    let groups: HashSet<_> = steps.iter().map(|index| scored_run.run.group_index(*index)).collect();
    let mut diagnoses = diagnose_run_with_screens(scored_run, features, &ImageSource::decode);
    diagnoses.retain(|diagnosis| groups.contains(&diagnosis.group));
    diagnoses
}

/// Selects at most `limit` of `steps`: the failures, or any steps if none failed.
pub fn select_notable_steps(scored_run: &ScoredRun, steps: &[usize], limit: usize) -> Vec<usize> {
    let mut selected = steps.to_vec();
    let is_failure = |index: &usize| scored_run.scores[*index].outcome.is_failure();
    if steps.iter().any(is_failure) {
        selected.retain(is_failure);
    }
    // Steps that have a screenshot take priority.
    selected.sort_by_key(|index| scored_run.run.steps[*index].image.is_none());
    selected.truncate(limit);
    selected.sort_unstable();
    selected
}

/// The fields of a step that have a value. They are not redacted.
pub fn list_step_fields(scored_step: &ScoredStep) -> Vec<StepField> {
    let step = &*scored_step.step;
    let resolved_space = scored_step.resolved_space;
    let space = format!("{} ({})", resolved_space.space, resolved_space.source.label());
    let fields = [
        ("model", step.origin.model.clone()),
        ("screenshot", step.size.map(|size| size.to_string())),
        ("coordinate space", Some(space)),
        ("predicted", Some(format_points(&step.action.points, 4))),
        ("converted", Some(format_points(&scored_step.converted, 1))),
        ("normalized", Some(format_points(&scored_step.normalized(), 1))),
        ("executed", Some(format_points(&scored_step.executed, 1))),
        ("target", step.target.as_ref().map(|target| target.describe())),
        (scored_step.distance_label(), scored_step.describe_distance()),
        ("failure", step.failure.as_ref().map(|failure| failure.message().into())),
        ("label", scored_step.judgment().map(|judgment| judgment.name().into())),
        ("note", step.metadata().note.clone()),
    ];
    fields
        .into_iter()
        .filter_map(|(name, value)| Some(StepField { name, value: value? }))
        .filter(|field| !field.value.is_empty())
        .collect()
}

/// Says what the metrics omit because it could not be read, if anything.
pub fn describe_unreadable_input(scored_run: &ScoredRun) -> Option<String> {
    let unreadable = scored_run.run.unreadable_input();
    let rows = pluralize(unreadable.row_count, "row");
    let files = pluralize(unreadable.files.len(), "file");
    let omitted = match (unreadable.row_count, unreadable.files.len()) {
        (0, 0) => return None,
        (_, 0) => rows,
        (0, _) => files,
        _ => format!("{rows} and {files}"),
    };
    Some(format!("The metrics omit {omitted} of the run that could not be read."))
}
