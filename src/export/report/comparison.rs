//! A comparison: its counts, and what changed, side by side.

use std::io;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{ReportContext, cards::StepCard, episodes::describe_success, format_share};
use crate::analysis::{Comparison, EpisodeName, EpisodePair, Pair, ScoredRun};

/// Maximum number of entries in a list of changes.
const MAX_ENTRY_COUNT: usize = 100;
/// Maximum number of a list's entries that show both screenshots.
const MAX_ILLUSTRATED_COUNT: usize = 6;
const MAX_TITLE_LENGTH: usize = 300;

/// A comparison, with the runs that its step indices refer to.
#[derive(Clone, Copy)]
pub struct ReportComparison<'a> {
    pub comparison: &'a Comparison,
    pub scored_runs: [&'a ScoredRun; 2],
    pub labels: [&'a str; 2],
}

/// An episode or a step that changed.
struct Change {
    name: String,
    title: String,
    outcomes: [&'static str; 2],
    is_ambiguous: bool,
    /// The step that each side shows.
    step_indices: [Option<usize>; 2],
}

struct ChangeList {
    heading: &'static str,
    changes: Vec<Change>,
    total: usize,
}

impl ChangeList {
    fn new<T>(heading: &'static str, items: &[T], describe: impl Fn(&T) -> Change) -> Self {
        let changes = items.iter().take(MAX_ENTRY_COUNT).map(describe).collect();
        Self { heading, changes, total: items.len() }
    }
}

/// The changes that a report lists.
pub struct ComparisonPlan<'a> {
    source: ReportComparison<'a>,
    lists: Vec<ChangeList>,
}

impl<'a> ComparisonPlan<'a> {
    pub fn new(source: &ReportComparison<'a>) -> Self {
        let Comparison { episodes, pairs, .. } = source.comparison;
        let describe_episode = |pair: &EpisodePair| source.describe_episode_pair(pair);
        let describe_step = |pair: &&Pair| source.describe_step_pair(pair);
        let broken_steps: Vec<_> = pairs.iter().filter(|pair| pair.is_broken()).collect();
        let fixed_steps: Vec<_> = pairs.iter().filter(|pair| pair.is_fixed()).collect();
        let mut lists = vec![
            ChangeList::new("Broken episodes", &episodes.broken_episodes, describe_episode),
            ChangeList::new("Fixed episodes", &episodes.fixed_episodes, describe_episode),
            ChangeList::new(
                "Episodes missing from B",
                &episodes.missing_episodes,
                describe_missing_episode,
            ),
            ChangeList::new("Broken steps", &broken_steps, describe_step),
            ChangeList::new("Fixed steps", &fixed_steps, describe_step),
        ];
        lists.retain(|list| list.total > 0);
        for list in &mut lists {
            for change in list.changes.iter_mut().skip(MAX_ILLUSTRATED_COUNT) {
                change.step_indices = [None; 2];
            }
        }
        Self { source: *source, lists }
    }

    pub fn count_cards(&self) -> usize {
        let changes = self.lists.iter().flat_map(|list| &list.changes);
        changes.flat_map(|change| change.step_indices).flatten().count()
    }

    pub fn build_section(&self, context: &ReportContext) -> io::Result<Value> {
        let comparison = self.source.comparison;
        let nothing_matched = (!comparison.has_matches())
            .then(|| format!("Nothing to compare: {}.", Comparison::NOTHING_MATCHED));
        let mut section = json!({
            "labels": self.source.labels,
            "sentences": comparison.list_sentences(),
            "warning": nothing_matched,
            "table": (comparison.matched > 0).then(|| comparison.to_table()),
        });
        context.redactor.redact_json(&mut section);
        let build_list = |list: &ChangeList| {
            let entries: io::Result<Vec<_>> =
                list.changes.par_iter().map(|change| self.build_entry(context, change)).collect();
            let shown = format_share(list.changes.len(), list.total);
            Ok(json!({"heading": list.heading, "shown": shown, "entries": entries?}))
        };
        section["lists"] = self.lists.iter().map(build_list).collect::<io::Result<_>>()?;
        Ok(section)
    }

    fn build_entry(&self, context: &ReportContext, change: &Change) -> io::Result<Value> {
        let cards = [0, 1].map(|side| {
            let index = change.step_indices[side]?;
            Some(StepCard::new(self.source.scored_runs[side], index, &context.redactor))
        });
        let card_count = cards.iter().flatten().count();
        context.progress.advance(card_count)?;
        Ok(json!({
            "name": context.shorten_text(&change.name, MAX_TITLE_LENGTH),
            "title": context.shorten_text(&change.title, MAX_TITLE_LENGTH),
            "outcomes": change.outcomes,
            "is_ambiguous": change.is_ambiguous,
            "cards": (card_count > 0).then_some(cards),
        }))
    }
}

impl ReportComparison<'_> {
    /// Each side shows its last action that has a screenshot, or else its last action.
    fn describe_episode_pair(&self, pair: &EpisodePair) -> Change {
        let find_last_step = |side: usize| {
            let steps = &self.scored_runs[side].run.steps;
            pair.step_ranges[side].clone().max_by_key(|index| steps[*index].image.is_some())
        };
        Change {
            name: pair.name.to_path(),
            title: pair.name.goal.clone().unwrap_or_default(),
            outcomes: pair.successes.map(describe_success),
            is_ambiguous: pair.is_ambiguous,
            step_indices: [0, 1].map(find_last_step),
        }
    }

    fn describe_step_pair(&self, pair: &Pair) -> Change {
        let [number_a, number_b] =
            [0, 1].map(|side| self.scored_runs[side].run.step_number(pair.steps[side]));
        Change {
            name: format!("Step {number_a} in A, step {number_b} in B"),
            title: self.scored_runs[0].run.steps[pair.steps[0]].title().into_owned(),
            outcomes: pair.outcomes.map(|outcome| outcome.label()),
            is_ambiguous: pair.ambiguous_group.is_some(),
            step_indices: pair.steps.map(Some),
        }
    }
}

fn describe_missing_episode(name: &EpisodeName) -> Change {
    Change {
        name: name.to_path(),
        title: name.goal.clone().unwrap_or_default(),
        outcomes: ["present", "missing"],
        is_ambiguous: false,
        step_indices: [None; 2],
    }
}
