//! The listed steps, and their rows as a tree of collapsible episodes.

use std::{cmp::Reverse, collections::HashMap, ops::Range, sync::Arc};

use rayon::prelude::*;

use super::{
    Application, Order, Query,
    query::{FilterContext, Matcher},
};
use crate::{
    analysis::{EpisodeSummary, ScoredRun, is_click, summarize_episodes},
    model::EpisodeId,
};

const MIN_STEPS_PER_THREAD: usize = 4096;

/// The steps and episodes that match a query.
#[derive(Debug, Default)]
pub struct StepList {
    pub steps: Vec<usize>,
    /// Empty unless the steps are in file order.
    pub episodes: Vec<ListedEpisode>,
}

#[derive(Debug)]
pub struct ListedEpisode {
    pub summary: EpisodeSummary,
    /// `None` if it has no steps.
    pub id: Option<EpisodeId>,
    /// The positions of its steps in [`StepList::steps`].
    pub positions: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Row {
    Episode {
        /// An index into [`StepList::episodes`].
        position: usize,
        is_expanded: bool,
    },
    Step(usize),
}

impl Row {
    pub fn step_index(self) -> Option<usize> {
        match self {
            Self::Step(index) => Some(index),
            Self::Episode { .. } => None,
        }
    }
}

/// A step's position when sorting by error. A failure with no distance is worse than any distance.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ErrorRank {
    Unscored,
    /// The bits of a non-negative distance, which order as the distance does.
    Distance(u64),
    Failure,
}

fn rank_error(scored_run: &ScoredRun, index: usize) -> ErrorRank {
    match scored_run.scored_step(index).center_error() {
        Some(distance) => ErrorRank::Distance(distance.to_bits()),
        None if scored_run.scores[index].outcome.is_failure() => ErrorRank::Failure,
        None => ErrorRank::Unscored,
    }
}

impl StepList {
    pub(super) fn new(scored_run: &ScoredRun, query: &Query, context: &FilterContext) -> Self {
        let matcher = Matcher::new(scored_run, query, context);
        let add_steps = |steps: &mut Vec<usize>, range: Range<usize>, summary: Option<&_>| {
            if matcher.matches_episode(summary) {
                let indices = range.into_par_iter().with_min_len(MIN_STEPS_PER_THREAD);
                steps.par_extend(indices.filter(|index| matcher.matches_step(*index, summary)));
            }
        };
        let mut list = Self::default();
        let mut next_index = 0;
        for summary in summarize_episodes(&scored_run.run) {
            let range = summary.step_range.clone();
            add_steps(&mut list.steps, next_index..range.start, None);
            next_index = range.end;
            let start = list.steps.len();
            add_steps(&mut list.steps, range.clone(), Some(&summary));
            let positions = start..list.steps.len();
            let is_listed = !positions.is_empty()
                || range.is_empty()
                    && matcher.matches_episode(Some(&summary))
                    && matcher.matches_empty_episode(&summary);
            if is_listed {
                let span =
                    range.clone().next().and_then(|first| scored_run.run.find_episode(first));
                list.episodes.push(ListedEpisode {
                    summary,
                    id: span.map(|span| span.id),
                    positions,
                });
            }
        }
        add_steps(&mut list.steps, next_index..scored_run.scores.len(), None);
        if query.order == Order::LargestError {
            list.steps.par_sort_by_cached_key(|index| Reverse(rank_error(scored_run, *index)));
            list.episodes.clear();
        }
        list
    }

    fn build_rows(&self, is_expanded: impl Fn(&ListedEpisode) -> bool) -> Vec<Row> {
        let list_steps =
            |positions: Range<usize>| self.steps[positions].iter().copied().map(Row::Step);
        let mut rows = Vec::new();
        let mut next_position = 0;
        for (position, episode) in self.episodes.iter().enumerate() {
            rows.extend(list_steps(next_position..episode.positions.start));
            let is_expanded = is_expanded(episode);
            rows.push(Row::Episode { position, is_expanded });
            next_position =
                if is_expanded { episode.positions.start } else { episode.positions.end };
        }
        rows.extend(list_steps(next_position..self.steps.len()));
        rows
    }
}

/// What derives from the latest [`StepList`], rebuilt only when its inputs change.
#[derive(Default)]
pub(super) struct Tree {
    list: Arc<StepList>,
    selected_episode: Option<EpisodeId>,
    /// The episodes that the operator has expanded or collapsed.
    expansions: HashMap<EpisodeId, bool>,
    is_outdated: bool,
    rows: Vec<Row>,
    /// The listed steps that are clicks, once a gallery has requested them.
    clicks: Option<Vec<usize>>,
}

impl Tree {
    pub fn set_expanded(&mut self, id: EpisodeId, is_expanded: bool) {
        self.expansions.insert(id, is_expanded);
        self.is_outdated = true;
    }

    /// Undoes the operator's collapse of an episode.
    pub fn reveal(&mut self, id: EpisodeId) {
        if self.expansions.get(&id) == Some(&false) {
            self.expansions.remove(&id);
            self.is_outdated = true;
        }
    }

    /// Forgets the list, since its step indices are no longer valid.
    pub fn clear_list(&mut self) {
        *self = Self { expansions: std::mem::take(&mut self.expansions), ..Self::default() };
    }

    /// An episode is expanded by default while it is selected, or if only a part of it is listed.
    pub fn update(&mut self, list: &Arc<StepList>, selected_episode: Option<EpisodeId>) {
        if !Arc::ptr_eq(list, &self.list) {
            self.list = list.clone();
            self.clicks = None;
        } else if !self.is_outdated && selected_episode == self.selected_episode {
            return;
        }
        self.is_outdated = false;
        self.selected_episode = selected_episode;
        self.rows = list.build_rows(|episode| {
            let is_partial = episode.positions.len() < episode.summary.step_range.len();
            episode.id.is_some_and(|id| {
                let default = is_partial || Some(id) == selected_episode;
                self.expansions.get(&id).copied().unwrap_or(default)
            })
        });
    }

    pub fn request_clicks(&mut self, scored_run: &ScoredRun) {
        let is_listed = |index: &usize| is_click(&scored_run.annotate_step(*index));
        let steps = self.list.steps.iter().copied();
        self.clicks.get_or_insert_with(|| steps.filter(is_listed).collect());
    }
}

impl Application {
    pub fn step_list(&self) -> &StepList {
        &self.analyses.tree.list
    }

    pub fn rows(&self) -> &[Row] {
        &self.analyses.tree.rows
    }

    /// The listed steps that are clicks, while the gallery is requested.
    pub fn listed_clicks(&self) -> &[usize] {
        self.analyses.tree.clicks.as_deref().unwrap_or_default()
    }

    /// The position of the selected step among [`Self::rows`], if it is shown.
    pub fn selected_row(&self) -> Option<usize> {
        let selected = Row::Step(self.selected_index()?);
        self.rows().iter().position(|row| *row == selected)
    }
}
