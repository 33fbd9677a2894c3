//! The steps and the episodes that an export covers.

use std::ops::Range;

use crate::{
    analysis::{EpisodeCounts, EpisodeSummary, LabelCounts, ScoredRun, summarize_episodes},
    model::Run,
};

/// The requested steps of a run.
pub struct Selection<'a> {
    pub scored_run: &'a ScoredRun,
    /// The requested steps that scores count.
    pub counted_steps: Vec<usize>,
    /// An entry for each step of the run.
    is_requested: Vec<bool>,
}

impl<'a> Selection<'a> {
    pub fn new(scored_run: &'a ScoredRun, steps: &[usize]) -> Self {
        let run = &scored_run.run;
        let mut is_requested = vec![false; run.steps.len()];
        steps.iter().for_each(|index| is_requested[*index] = true);
        let counted = steps.iter().copied().filter(|index| run.steps[*index].is_counted);
        Self { scored_run, counted_steps: counted.collect(), is_requested }
    }

    /// Whether it has every counted step. It then also has the episodes with no counted step.
    fn is_whole_run(&self) -> bool {
        self.counted_steps.len() == self.scored_run.run.counted_step_count()
    }

    fn includes_episode(&self, step_range: &Range<usize>) -> bool {
        self.is_whole_run() || self.is_requested[step_range.clone()].contains(&true)
    }

    /// The requested steps and the uncounted steps of their episodes, in the run's order.
    pub fn list_actions(&self) -> Vec<usize> {
        let run = &self.scored_run.run;
        if self.is_whole_run() {
            return (0..run.steps.len()).collect();
        }
        let mut is_included = self.is_requested.clone();
        let spans = run.episodes.iter().filter(|span| self.includes_episode(&span.step_range));
        for index in spans.flat_map(|span| span.step_range.clone()) {
            is_included[index] |= !run.steps[index].is_counted;
        }
        (0..run.steps.len()).filter(|index| is_included[*index]).collect()
    }

    /// The actions of `episode` that [`Self::list_actions`] has.
    pub fn list_episode_actions(&self, episode: &EpisodeSummary) -> Vec<usize> {
        let steps = &self.scored_run.run.steps;
        let indices = episode.step_range.clone();
        indices.filter(|index| self.is_requested[*index] || !steps[*index].is_counted).collect()
    }

    /// The episodes that have a requested step.
    pub fn list_episodes(&self) -> Vec<EpisodeSummary> {
        let mut episodes = summarize_episodes(&self.scored_run.run);
        episodes.retain(|summary| self.includes_episode(&summary.step_range));
        episodes
    }

    /// A sentence on the success rate of the episodes, if there are any.
    pub fn describe_episodes(&self) -> Option<String> {
        let mut counts = EpisodeCounts::default();
        self.list_episodes().iter().for_each(|summary| counts.record(&summary.episode));
        let run_counts = EpisodeCounts::from_run(&self.scored_run.run);
        match counts.total() {
            0 => None,
            _ if counts == run_counts => Some(format!("{counts}.")),
            _ => Some(format!("In this export: {counts}. In the whole run: {run_counts}.")),
        }
    }

    /// A sentence with the numbers of labeled clicks, if there are any.
    pub fn describe_labels(&self) -> Option<String> {
        let scores = self.counted_steps.iter().map(|index| &self.scored_run.scores[*index]);
        let counts = LabelCounts::from_scores(scores);
        (counts.total() > 0).then(|| format!("Labeled clicks: {counts}."))
    }
}

/// `Step 7`, as `--step` numbers it, or `Action 3` of its episode for an uncounted step.
pub fn format_step_name(run: &Run, index: usize) -> String {
    if run.steps[index].is_counted {
        format!("Step {}", run.step_number(index))
    } else {
        format!("Action {}", run.action_number(index))
    }
}
