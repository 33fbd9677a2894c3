//! The episodes, each with its actions and the model's reasoning.

use serde_json::{Value, json};

use super::{ReportContext, format_share};
use crate::{
    analysis::{Anomaly, EpisodeName, EpisodeSummary},
    model::Judgment,
    support::pluralize,
};

const MAX_EPISODE_COUNT: usize = 500;
/// Episodes are listed until they have this many actions in total.
const MAX_TOTAL_ACTION_COUNT: usize = 4000;
/// A longer episode shows its first actions and its last one.
const MAX_EPISODE_ACTION_COUNT: usize = 500;
// Maximum lengths of texts, in bytes.
const MAX_TITLE_LENGTH: usize = 300;
const MAX_REASONING_LENGTH: usize = 1000;

/// `cropped_steps` are the ascending indices of the steps in the gallery.
pub fn build_episode_list(
    context: &ReportContext,
    episodes: &[EpisodeSummary],
    cropped_steps: &[usize],
) -> Value {
    let shown_episodes = select_episodes(episodes);
    let build = |summary: &&EpisodeSummary| build_episode(context, summary, cropped_steps);
    json!({
        "shown": format_share(shown_episodes.len(), episodes.len()),
        "is_truncated": shown_episodes.len() < episodes.len(),
        "entries": shown_episodes.iter().map(build).collect::<Vec<_>>(),
    })
}

/// The episodes that fit the limits, in the run's order. Failed ones take priority.
fn select_episodes(episodes: &[EpisodeSummary]) -> Vec<&EpisodeSummary> {
    let mut positions: Vec<_> = (0..episodes.len()).collect();
    positions.sort_by_key(|position| episodes[*position].episode.success != Some(false));
    positions.truncate(MAX_EPISODE_COUNT);
    let mut action_count = 0;
    positions.retain(|position| {
        action_count += episodes[*position].step_range.len().min(MAX_EPISODE_ACTION_COUNT);
        action_count <= MAX_TOTAL_ACTION_COUNT
    });
    positions.sort_unstable();
    positions.into_iter().map(|position| &episodes[position]).collect()
}

fn build_episode(
    context: &ReportContext,
    summary: &EpisodeSummary,
    cropped_steps: &[usize],
) -> Value {
    let mut steps = context.selection.list_episode_actions(summary);
    if steps.len() > MAX_EPISODE_ACTION_COUNT {
        steps.drain(MAX_EPISODE_ACTION_COUNT - 1..steps.len() - 1);
    }
    let action_count = summary.step_range.len();
    let episode = &summary.episode;
    let goal = episode.goal.as_deref().filter(|goal| goal.trim() != episode.title());
    let build = |index: &usize| build_action(context, *index, cropped_steps);
    json!({
        "title": context.shorten_text(episode.title(), MAX_TITLE_LENGTH),
        "path": context.shorten_text(&EpisodeName::new(summary).to_path(), MAX_TITLE_LENGTH),
        "goal": goal.map(|goal| context.shorten_text(goal, MAX_REASONING_LENGTH)),
        "outcome": describe_success(episode.success),
        "action_count": pluralize(action_count, "action"),
        "anomaly_count": summary.count_anomalies(&context.anomalies),
        "shown": (steps.len() < action_count).then(|| format_share(steps.len(), action_count)),
        "actions": steps.iter().map(build).collect::<Vec<_>>(),
    })
}

pub const fn describe_success(success: Option<bool>) -> &'static str {
    match success {
        Some(true) => "succeeded",
        Some(false) => "failed",
        None => "no outcome",
    }
}

fn build_action(context: &ReportContext, index: usize, cropped_steps: &[usize]) -> Value {
    let run = &context.scored_run.run;
    let scored_step = context.scored_run.scored_step(index);
    let step = &*scored_step.step;
    let outcome = scored_step.outcome;
    let reasoning = step.metadata().reasoning.as_ref().filter(|text| **text != step.title());
    let shorten = |text: &String| context.shorten_text(text, MAX_REASONING_LENGTH);
    json!({
        "number": run.action_number(index),
        "step": step.is_counted.then(|| run.step_number(index)),
        "title": context.shorten_text(&step.title(), MAX_TITLE_LENGTH),
        "reasoning": reasoning.map(shorten),
        "note": step.metadata().note.as_ref().map(shorten),
        "label": scored_step.judgment().map(Judgment::name),
        "outcome": outcome.is_scored().then(|| outcome.label()),
        "is_failure": outcome.is_failure(),
        "anomaly": context.anomalies[index].map(Anomaly::label),
        "has_crop": cropped_steps.binary_search(&index).is_ok(),
    })
}
