//! A scored step as a line of tapscope's own trace, for the trace and CSV exports.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::redaction::{PathRedactor, get_relative_image_name};
use crate::{
    analysis::{EpisodeSummary, ScoredRun, SpaceSource, summarize_episodes},
    model::Episode,
    support::ImageSource,
    trace,
};

/// The most characters that a spreadsheet keeps in one cell.
const MAX_CELL_LENGTH: usize = 32_767;

/// Builds the redacted line of step `index`, with its annotations and its space applied.
///
/// `get_image_path` gives the path that an image was copied to, if it was.
pub fn build_line<'a>(
    scored_run: &ScoredRun,
    index: usize,
    redactor: &PathRedactor,
    get_image_path: impl Fn(&ImageSource) -> Option<&'a str>,
) -> Map<String, Value> {
    let scored_step = scored_run.scored_step(index);
    let resolved_space = scored_step.resolved_space;
    let mut step = scored_step.step.into_owned();
    Arc::make_mut(&mut step.origin).space =
        scored_run.trace_space(scored_run.run.group_index(index)).known_space();
    Arc::make_mut(&mut step.origin).episode_directory =
        scored_run.run.episode_directory(index).filter(|directory| !directory.is_empty());
    step.metadata_mut().chosen_space =
        (resolved_space.source == SpaceSource::Chosen).then_some(resolved_space.space);
    let image = step.image.as_ref().and_then(&get_image_path).or(get_relative_image_name(&step));
    let image_after = step.metadata().image_after.as_ref().and_then(&get_image_path);
    let mut line = trace::serialize_step(&step, image, image_after);
    // The keys are the schema's own, so only the values can hold a secret.
    line.values_mut().for_each(|value| redactor.redact_json(value));
    // A response that is redacted or truncated may no longer parse to the same action.
    let may_change = |response: &str| {
        response.len() > MAX_CELL_LENGTH || line.get("reply").is_none_or(|reply| reply != response)
    };
    if step.response.as_deref().is_some_and(may_change) {
        line.insert("gesture".into(), json!(step.action.gesture.name()));
        line.insert("points".into(), json!(step.action.points));
    }
    line
}

/// Adds what has no line of its own to the first `line` of an export of all `step_count` steps.
///
/// Without it, the export of a damaged run would pass a gate that the run fails, and episodes
/// with no action would be missing from the success rate.
pub fn add_run_fields(
    line: &mut Map<String, Value>,
    scored_run: &ScoredRun,
    step_count: usize,
    redactor: &PathRedactor,
) {
    let run = &scored_run.run;
    if step_count != run.steps.len() {
        return;
    }
    let unreadable = run.unreadable_input();
    if unreadable != Default::default() {
        let counts = json!({"rows": unreadable.row_count, "files": unreadable.files.len()});
        line.insert("unreadable_input".into(), counts);
    }
    let mut summaries = summarize_episodes(run);
    summaries.retain(|summary| summary.step_range.is_empty());
    let to_entry = |summary: EpisodeSummary| {
        let Episode { name, goal, success } = Episode::clone(&summary.episode);
        trace::EmptyEpisode { episode: name, goal, success, directory: summary.directory }
    };
    if !summaries.is_empty() {
        let mut entries = json!(Vec::from_iter(summaries.into_iter().map(to_entry)));
        redactor.redact_json(&mut entries);
        line.entry("tapscope").or_insert(json!({}))["empty_episodes"] = entries;
    }
}
