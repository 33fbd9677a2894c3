//! Which steps and episodes are listed, and in what order.

use std::sync::Arc;

use super::workflow::RunComparison;
use crate::{
    analysis::{Anomaly, EpisodeSummary, Outcome, ScoredRun, ScreenFindings},
    model::Judgment,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    All,
    Misses,
    /// Protocol failures, errors and timeouts.
    Failed,
    Hits,
    Anomalies,
    Anomaly(Anomaly),
    /// The clicks with this label, or with none.
    Labeled(Option<Judgment>),
    Annotated,
    /// The trace's own verdict differs.
    Disputed,
    Fixed,
    Broken,
    Group(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EpisodeFilter {
    #[default]
    All,
    /// The episodes with this recorded success, or with none.
    Success(Option<bool>),
    Fixed,
    Broken,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    File,
    LargestError,
}

/// A step is listed if it satisfies every field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub filter: Filter,
    pub episodes: EpisodeFilter,
    /// An [`EpisodeSummary::directory`].
    pub directory: Option<String>,
    /// Ascending step indices, such as those of one dot of the click plot.
    pub steps: Option<Arc<[usize]>>,
    /// Words that must all occur in the text of a step or its episode, in any letter case.
    pub search: String,
    pub order: Order,
}

impl Query {
    pub fn from_filter(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }

    pub(super) fn depends_on_screens(&self) -> bool {
        matches!(self.filter, Filter::Anomalies | Filter::Anomaly(_))
    }
}

/// The results of background analyses that filters depend on.
#[derive(Clone)]
pub(super) struct FilterContext {
    pub screens: Arc<ScreenFindings>,
    pub comparison: Option<Arc<RunComparison>>,
}

pub(super) struct Matcher<'a> {
    scored_run: &'a ScoredRun,
    query: &'a Query,
    context: &'a FilterContext,
    lowercase_words: Vec<String>,
}

impl<'a> Matcher<'a> {
    pub fn new(scored_run: &'a ScoredRun, query: &'a Query, context: &'a FilterContext) -> Self {
        let lowercase_words = query.search.split_whitespace().map(str::to_lowercase).collect();
        Self { scored_run, query, context, lowercase_words }
    }

    /// `None` stands for the steps that are in no episode.
    pub fn matches_episode(&self, summary: Option<&EpisodeSummary>) -> bool {
        let Query { episodes, directory, .. } = self.query;
        let Some(summary) = summary else {
            return *episodes == EpisodeFilter::All && directory.is_none();
        };
        let find_pair = || {
            let first_index = summary.step_range.clone().next()?;
            self.context.comparison.as_ref()?.find_episode_pair(first_index)
        };
        let has_outcome = match *episodes {
            EpisodeFilter::All => true,
            EpisodeFilter::Success(success) => summary.episode.success == success,
            EpisodeFilter::Fixed => find_pair().is_some_and(|pair| pair.is_fixed()),
            EpisodeFilter::Broken => find_pair().is_some_and(|pair| pair.is_broken()),
        };
        has_outcome && directory.as_ref().is_none_or(|directory| *directory == summary.directory)
    }

    /// Whether an episode that has no steps is listed.
    pub fn matches_empty_episode(&self, summary: &EpisodeSummary) -> bool {
        self.query.filter == Filter::All
            && self.query.steps.is_none()
            && self.contains_words(list_episode_texts(summary))
    }

    pub fn matches_step(&self, index: usize, summary: Option<&EpisodeSummary>) -> bool {
        self.query.steps.as_ref().is_none_or(|steps| steps.binary_search(&index).is_ok())
            && self.matches_filter(index)
            && (self.lowercase_words.is_empty() || self.matches_search(index, summary))
    }

    fn matches_filter(&self, index: usize) -> bool {
        let scored_run = self.scored_run;
        let score = scored_run.scores[index];
        let step = &scored_run.run.steps[index];
        let find_pair = || self.context.comparison.as_ref()?.find_pair(index);
        let find_anomaly = || Anomaly::detect(scored_run, index, &self.context.screens);
        match self.query.filter {
            Filter::All => true,
            Filter::Misses => score.outcome == Outcome::Miss,
            Filter::Failed => score.outcome.is_failure() && score.outcome != Outcome::Miss,
            Filter::Hits => score.outcome == Outcome::Hit,
            Filter::Anomalies => find_anomaly().is_some(),
            Filter::Anomaly(anomaly) => find_anomaly() == Some(anomaly),
            Filter::Labeled(judgment) => step.is_counted && score.judgment == judgment,
            Filter::Annotated => scored_run.annotations.get(step.id).is_some(),
            Filter::Disputed => scored_run.scored_step(index).disputed_verdict().is_some(),
            Filter::Fixed => find_pair().is_some_and(|pair| pair.is_fixed()),
            Filter::Broken => find_pair().is_some_and(|pair| pair.is_broken()),
            Filter::Group(group) => scored_run.run.group_index(index) == group,
        }
    }

    fn matches_search(&self, index: usize, summary: Option<&EpisodeSummary>) -> bool {
        let step = &self.scored_run.run.steps[index];
        let metadata = step.metadata();
        let annotation = self.scored_run.annotations.get(step.id);
        let operation = metadata.operation.as_ref().map(ToString::to_string);
        let fields = [
            step.instruction.as_deref(),
            step.external_id.as_deref(),
            step.image_name.as_deref(),
            step.response.as_deref(),
            step.origin.model.as_deref(),
            step.origin.variant.as_deref(),
            step.action.is_pointer().then(|| step.action.gesture.name()),
            operation.as_deref(),
            metadata.reasoning.as_deref(),
            metadata.note.as_deref(),
            annotation.and_then(|annotation| annotation.note.as_deref()),
            annotation.and_then(|annotation| annotation.response.as_deref()),
        ];
        let tags = metadata.tags.iter().map(|(_, value)| value.as_str());
        let episode_texts = summary.into_iter().flat_map(list_episode_texts);
        self.contains_words(fields.into_iter().flatten().chain(tags).chain(episode_texts))
    }

    fn contains_words<'t>(&self, fields: impl Iterator<Item = &'t str>) -> bool {
        let text = String::from_iter(fields.flat_map(|field| [field, "\n"])).to_lowercase();
        self.lowercase_words.iter().all(|word| text.contains(word))
    }
}

fn list_episode_texts(summary: &EpisodeSummary) -> impl Iterator<Item = &str> {
    let episode = &summary.episode;
    let outcome = episode.success.map(|success| if success { "succeeded" } else { "failed" });
    [Some(&*episode.name), episode.goal.as_deref(), Some(&summary.directory), outcome]
        .into_iter()
        .flatten()
}
