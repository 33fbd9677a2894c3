//! Two runs, variants or spaces, side by side.

mod episodes;
mod identity;
mod matching;
mod metrics;
mod pairing;
mod rules;
mod screenshots;

use serde::Serialize;

pub use self::{
    episodes::{EpisodeComparison, EpisodeName, EpisodePair},
    metrics::{Difference, Metric},
    screenshots::{ScreenshotRelation, relate_screenshots},
};
use super::{Outcome, ScoredRun};
use crate::support::{ImageError, ImageSource, format_count, pluralize};

/// Reads the encoded bytes of a screenshot.
pub type ImageReader<'a> = dyn Fn(&ImageSource) -> Result<Vec<u8>, ImageError> + Sync + 'a;

/// One side of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    pub scored_run: &'a ScoredRun,
    /// The indices of the steps to compare.
    pub steps: &'a [usize],
}

/// The same task on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    /// Its step on each side.
    pub steps: [usize; 2],
    /// Its outcome on each side.
    pub outcomes: [Outcome; 2],
    /// The index of the group of indistinguishable steps that it was drawn from, if any.
    ///
    /// A group's counts of fixed and broken pairs are lower bounds. Which of its steps changed is
    /// unknown.
    pub ambiguous_group: Option<usize>,
}

impl Pair {
    /// Whether it fails on the first side and hits on the second.
    pub fn is_fixed(&self) -> bool {
        self.outcomes[0].is_failure() && self.outcomes[1] == Outcome::Hit
    }

    /// Whether it hits on the first side, and fails or is unscored on the second.
    pub fn is_broken(&self) -> bool {
        self.outcomes[0] == Outcome::Hit && self.outcomes[1] != Outcome::Hit
    }
}

/// A fixed or broken pair, as the JSON output lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChangedStep {
    /// The step number in run A, counted from 1.
    pub step_a: usize,
    /// The step number in run B, counted from 1.
    pub step_b: usize,
    /// The task or step id in run A.
    pub id: Option<String>,
    pub title: String,
    /// Whether the pair only represents a group of indistinguishable steps.
    #[serde(rename = "ambiguous")]
    pub is_ambiguous: bool,
}

impl ChangedStep {
    fn new(pair: &Pair, [side_a, side_b]: [Side; 2]) -> Self {
        let [index_a, index_b] = pair.steps;
        let step = &side_a.scored_run.run.steps[index_a];
        let id = step.metadata().task.as_deref().or(step.external_id.as_deref());
        Self {
            step_a: side_a.scored_run.run.step_number(index_a),
            step_b: side_b.scored_run.run.step_number(index_b),
            id: id.map(str::to_owned),
            title: step.title().into_owned(),
            is_ambiguous: pair.ambiguous_group.is_some(),
        }
    }
}

/// What changed from one side to the other.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// The steps that are on both sides, sorted by their index on the first.
    #[serde(skip)]
    pub pairs: Vec<Pair>,
    /// The number of pairs.
    pub matched: usize,
    /// Number of pairs that fail on the first side and hit on the second.
    pub fixed: usize,
    /// Number of pairs that hit on the first side and not on the second.
    pub broken: usize,
    /// Number of pairs that belong to a group of indistinguishable steps.
    pub ambiguous: usize,
    /// Number of unmatched steps on each side.
    pub unmatched: [usize; 2],
    pub differences: Vec<Difference>,
    pub fixed_steps: Vec<ChangedStep>,
    pub broken_steps: Vec<ChangedStep>,
    pub episodes: EpisodeComparison,
}

impl Comparison {
    /// The message for a comparison with no pairs.
    pub const NOTHING_MATCHED: &str = "no step of A matches a step of B by id or by content";

    /// Matches the steps of two sides by id, else by content, and compares them.
    ///
    /// `read_image` is called at most once for each screenshot, and only if ids, instructions,
    /// targets and paths leave its step unmatched.
    pub fn new(sides: [Side; 2], read_image: &ImageReader) -> Self {
        let mut pairs = matching::match_steps(&sides, read_image);
        pairs.sort_unstable_by_key(|pair| pair.steps);
        let list_changes = |is_changed: fn(&Pair) -> bool| -> Vec<_> {
            let changed_pairs = pairs.iter().filter(|pair| is_changed(pair));
            changed_pairs.map(|pair| ChangedStep::new(pair, sides)).collect()
        };
        let fixed_steps = list_changes(Pair::is_fixed);
        let broken_steps = list_changes(Pair::is_broken);
        Self {
            matched: pairs.len(),
            fixed: fixed_steps.len(),
            broken: broken_steps.len(),
            ambiguous: pairs.iter().filter(|pair| pair.ambiguous_group.is_some()).count(),
            unmatched: sides.map(|side| side.steps.len() - pairs.len()),
            differences: metrics::compute_differences(&sides, &pairs),
            fixed_steps,
            broken_steps,
            episodes: EpisodeComparison::new(sides),
            pairs,
        }
    }

    /// Whether any step or episode is on both sides.
    pub fn has_matches(&self) -> bool {
        self.matched > 0 || self.episodes.matched > 0
    }

    /// The counts and the ambiguities, of the episodes and then of the steps.
    pub fn list_sentences(&self) -> Vec<String> {
        let sentences = [
            self.episodes.describe_counts(),
            self.episodes.describe_ambiguity(),
            Some(self.describe_counts()),
            self.describe_ambiguity(),
        ];
        sentences.into_iter().flatten().collect()
    }

    fn describe_counts(&self) -> String {
        let [only_in_a, only_in_b] = self.unmatched.map(format_count);
        format!(
            "{} matched: {} fixed, {} broken. Only in A: {only_in_a}. Only in B: {only_in_b}.",
            pluralize(self.matched, "step"),
            format_count(self.fixed),
            format_count(self.broken),
        )
    }

    /// The change in `metric`, if any pair has a value for it.
    pub fn find_difference(&self, metric: Metric) -> Option<&Difference> {
        self.differences.iter().find(|difference| difference.metric == metric)
    }

    /// A sentence on the ambiguous pairs, if there are any.
    pub fn describe_ambiguity(&self) -> Option<String> {
        (self.ambiguous > 0).then(|| {
            format!(
                "Ambiguous: {} of {}. Steps with the same content and no distinct id are compared \
                 as a group, and only the group's net change counts as fixed or broken.",
                format_count(self.ambiguous),
                pluralize(self.matched, "matched step"),
            )
        })
    }

    /// A header, then a row for each metric.
    pub fn to_table(&self) -> Vec<[String; 5]> {
        let header = ["Metric", "A", "B", "Change", ""].map(String::from);
        let rows = self.differences.iter().map(|difference| {
            let [value_a, value_b] = difference.values.clone();
            let label = difference.metric.label().into();
            [label, value_a, value_b, difference.change.clone(), difference.describe_significance()]
        });
        [header].into_iter().chain(rows).collect()
    }
}
