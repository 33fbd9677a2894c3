//! Sets up a comparison of two runs, variants or spaces.

use std::fmt;

use crate::{
    analysis::{Comparison, EpisodePair, Pair, ScoredRun, Side},
    export::ReportComparison,
    support::{ImageSource, pluralize},
};

const MAX_LISTED_GROUPS: usize = 12;

#[derive(Debug, thiserror::Error)]
#[error("{run_name} has no variant or model {name:?}; it has {}", .group_labels.join(", "))]
pub struct UnknownVariant {
    run_name: String,
    name: String,
    group_labels: Vec<String>,
}

#[derive(Clone)]
pub struct ComparisonSide {
    pub scored_run: ScoredRun,
    pub step_indices: Vec<usize>,
    pub label: String,
}

impl ComparisonSide {
    pub fn from_run(scored_run: ScoredRun) -> Self {
        Self { step_indices: scored_run.step_indices(), label: scored_run.run.name(), scored_run }
    }

    /// Keeps only the steps of the group at index `group`.
    pub fn with_group(mut self, group: usize) -> Self {
        let run = &self.scored_run.run;
        self.step_indices.retain(|index| run.group_index(*index) == group);
        self.label = run.groups[group].label();
        self
    }

    /// Keeps only the steps whose variant or model is `name`.
    pub fn with_variant(mut self, name: &str) -> Result<Self, UnknownVariant> {
        let run = &self.scored_run.run;
        self.step_indices.retain(|index| {
            let origin = &run.steps[*index].origin;
            origin.variant.as_deref() == Some(name) || origin.model.as_deref() == Some(name)
        });
        if self.step_indices.is_empty() {
            let groups = run.groups.iter().take(MAX_LISTED_GROUPS);
            return Err(UnknownVariant {
                run_name: run.name(),
                name: name.into(),
                group_labels: groups.map(|group| group.label()).collect(),
            });
        }
        self.label = name.into();
        Ok(self)
    }

    fn as_side(&self) -> Side<'_> {
        Side { scored_run: &self.scored_run, steps: &self.step_indices }
    }
}

/// A comparison, with the runs that its step indices refer to.
#[derive(Clone)]
pub struct RunComparison {
    pub a: ComparisonSide,
    pub b: ComparisonSide,
    pub comparison: Comparison,
}

/// A way in which side B is worse than side A, with its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regression {
    BrokenEpisodes(usize),
    MissingEpisodes(usize),
    BrokenSteps(usize),
    MissingSteps(usize),
    UnreadableRows(usize),
    UnreadableFiles(usize),
}

impl fmt::Display for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::BrokenEpisodes(count) => write!(f, "{} broken", pluralize(count, "episode")),
            Self::MissingEpisodes(count) => {
                write!(f, "{} missing from B", pluralize(count, "episode"))
            }
            Self::BrokenSteps(count) => write!(f, "{} broken", pluralize(count, "step")),
            Self::MissingSteps(count) => write!(f, "{} missing from B", pluralize(count, "step")),
            Self::UnreadableRows(count) => write!(f, "{} of B unreadable", pluralize(count, "row")),
            Self::UnreadableFiles(count) => {
                write!(f, "{} of B unreadable", pluralize(count, "file"))
            }
        }
    }
}

impl RunComparison {
    /// Matches and compares the steps of two sides. It may read their screenshots.
    pub fn new(a: ComparisonSide, b: ComparisonSide) -> Self {
        let comparison = Comparison::new([a.as_side(), b.as_side()], &ImageSource::read_bytes);
        Self { a, b, comparison }
    }

    pub fn as_report_comparison(&self) -> ReportComparison<'_> {
        let Self { a, b, comparison } = self;
        ReportComparison {
            comparison,
            scored_runs: [&a.scored_run, &b.scored_run],
            labels: [&a.label, &b.label],
        }
    }

    /// The pair that the step at `index` of side A is in.
    pub fn find_pair(&self, index: usize) -> Option<Pair> {
        let pairs = &self.comparison.pairs;
        let position = pairs.binary_search_by_key(&index, |pair| pair.steps[0]).ok()?;
        Some(pairs[position])
    }

    /// The pair of episodes that the step at `index` of side A is in.
    pub fn find_episode_pair(&self, index: usize) -> Option<&EpisodePair> {
        self.comparison.episodes.find_pair(index)
    }

    /// Whether B lacks the step at `index` of side A.
    ///
    /// Two attempts at an episode take different paths, so B's recorded outcome stands in for the
    /// steps that it did not take. Only a success stands in for a step that has a target.
    fn is_step_missing(&self, index: usize) -> bool {
        if self.find_pair(index).is_some() {
            return false;
        }
        match self.find_episode_pair(index).and_then(|pair| pair.successes[1]) {
            Some(true) => false,
            Some(false) => self.a.scored_run.scored_step(index).step.target.is_some(),
            None => true,
        }
    }

    pub fn list_regressions(&self) -> Vec<Regression> {
        let episodes = &self.comparison.episodes;
        let missing_steps =
            self.a.step_indices.iter().filter(|index| self.is_step_missing(**index));
        let unreadable = self.b.scored_run.run.unreadable_input();
        let mut regressions = Vec::new();
        let mut add = |create: fn(usize) -> Regression, count: usize| {
            if count > 0 {
                regressions.push(create(count));
            }
        };
        add(Regression::BrokenEpisodes, episodes.broken);
        add(Regression::MissingEpisodes, episodes.missing_episodes.len());
        add(Regression::BrokenSteps, self.comparison.broken);
        add(Regression::MissingSteps, missing_steps.count());
        add(Regression::UnreadableRows, unreadable.row_count);
        add(Regression::UnreadableFiles, unreadable.files.len());
        regressions
    }
}
