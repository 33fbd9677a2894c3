//! Moves the selection through the listed steps and episodes.

use super::{Application, Navigation, Notice, step_list::ListedEpisode};
use crate::analysis::{Anomaly, ScoredRun, ScreenFindings, is_click};

/// The first of `steps` that failed or has an anomaly, preferring those with a screenshot.
fn find_notable_step(
    scored_run: &ScoredRun,
    steps: impl Iterator<Item = usize>,
    screens: &ScreenFindings,
) -> Option<usize> {
    steps.min_by_key(|index| {
        let step = &scored_run.run.steps[*index];
        let is_suspect = scored_run.scores[*index].outcome.is_failure()
            || Anomaly::detect(scored_run, *index, screens).is_some();
        (step.image.is_none(), !is_suspect, !is_click(step))
    })
}

/// The step that a run opens on: a notable one of its first failed episode, or else its first.
pub(super) fn find_opening_step(scored_run: &ScoredRun) -> Option<usize> {
    let run = &scored_run.run;
    let mut episodes = run
        .episodes
        .iter()
        .filter(|span| run.steps[span.step_range.clone()].iter().any(|step| step.is_counted));
    let first_episode = episodes.clone().next();
    let Some(span) = episodes.find(|span| span.episode.success == Some(false)) else {
        let mut steps =
            first_episode.map_or(0..run.steps.len().min(1), |span| span.step_range.clone());
        let first_index = steps.clone().next();
        return steps
            .find(|index| run.steps[*index].is_counted && run.steps[*index].image.is_some())
            .or(first_index);
    };
    find_notable_step(scored_run, span.step_range.clone(), &ScreenFindings::default())
}

impl Application {
    pub(super) fn navigate(&mut self, navigation: Navigation) {
        self.analyses.has_deferred_navigation = navigation == Navigation::FirstMatch;
        let Some(index) = self.find_destination(navigation) else {
            match navigation {
                Navigation::NextMiss | Navigation::PreviousMiss => self.notify(Notice::NoOtherMiss),
                Navigation::NextFailedEpisode => self.notify(Notice::NoOtherFailedEpisode),
                _ => {}
            }
            return;
        };
        self.select(Some(index));
        if let Some(span) = self.document.scored_run().run.find_episode(index) {
            self.analyses.tree.reveal(span.id);
        }
    }

    /// Selects a notable step of the list's first episode, unless the selected step is listed.
    pub(super) fn select_first_match(&mut self) {
        let list = self.step_list();
        if self.selected_index().is_some_and(|index| list.steps.contains(&index)) {
            return;
        }
        let mut notable_steps =
            list.episodes.iter().filter_map(|episode| self.find_notable_step(episode));
        if let Some(index) = notable_steps.next().or(list.steps.first().copied()) {
            self.navigate(Navigation::Step(index));
        }
    }

    fn find_notable_step(&self, episode: &ListedEpisode) -> Option<usize> {
        let steps = self.step_list().steps[episode.positions.clone()].iter().copied();
        find_notable_step(self.scored_run(), steps, self.analyses.screens.findings())
    }

    /// The items of `steps` before and after the selected step.
    fn split_at_selection<'a>(&self, steps: &'a [usize]) -> (&'a [usize], &'a [usize]) {
        let selected = self.selected_index();
        match steps.iter().position(|index| Some(*index) == selected) {
            Some(position) => (&steps[..position], &steps[position + 1..]),
            // A step that the filter has just dropped keeps its position among the others.
            None => {
                let next_position = steps.iter().position(|index| Some(*index) > selected);
                steps.split_at(next_position.unwrap_or(steps.len()))
            }
        }
    }

    fn find_destination(&self, navigation: Navigation) -> Option<usize> {
        let list = self.step_list();
        let scored_run = self.scored_run();
        let (before, after) = self.split_at_selection(&list.steps);
        let mut others = after.iter().chain(before).copied();
        let is_miss = |index: &usize| {
            scored_run.scores[*index].outcome.is_failure() || self.find_anomaly(*index).is_some()
        };
        let selected = self.selected_index().unwrap_or_default();
        let episodes = list.episodes.iter().filter(|episode| !episode.positions.is_empty());
        let mut earlier_episodes =
            episodes.clone().filter(|episode| episode.summary.step_range.end <= selected);
        let mut later_episodes =
            episodes.filter(|episode| episode.summary.step_range.start > selected);
        let get_first_step = |episode: &ListedEpisode| list.steps[episode.positions.start];
        match navigation {
            Navigation::Step(index) => (index < scored_run.scores.len()).then_some(index),
            Navigation::Next => after.first().copied(),
            Navigation::Previous => before.last().copied(),
            Navigation::First => list.steps.first().copied(),
            Navigation::Last => list.steps.last().copied(),
            Navigation::FirstMatch => None,
            Navigation::NextMiss => others.find(is_miss),
            Navigation::PreviousMiss => others.rfind(is_miss),
            Navigation::NextEpisode => later_episodes.next().map(get_first_step),
            Navigation::PreviousEpisode => earlier_episodes.next_back().map(get_first_step),
            Navigation::NextFailedEpisode => (later_episodes.chain(earlier_episodes))
                .find(|episode| episode.summary.episode.success == Some(false))
                .and_then(|episode| self.find_notable_step(episode)),
            Navigation::Clicks(offset) => {
                let (before, after) = self.split_at_selection(self.listed_clicks());
                let count = offset.unsigned_abs();
                let destination = if offset < 0 {
                    before.iter().rev().take(count).next_back()
                } else {
                    after.iter().take(count).next_back()
                };
                destination.copied()
            }
        }
    }
}
