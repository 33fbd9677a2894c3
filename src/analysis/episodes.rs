//! The episodes of a run, and how many of them succeeded.

use std::{collections::BTreeMap, fmt, ops::Range, path::Path, sync::Arc};

use serde::Serialize;

use super::Anomaly;
use crate::{
    model::{Episode, EpisodeWithoutClicks, Run},
    support::{format_count, format_percent, pluralize},
};

/// One episode, which may have no steps.
#[derive(Clone, Debug, PartialEq)]
pub struct EpisodeSummary {
    pub episode: Arc<Episode>,
    pub step_range: Range<usize>,
    /// The directory that holds it, relative to the opened one, with forward slashes.
    pub directory: String,
    /// The index of the group of its first step.
    pub group: Option<usize>,
}

impl EpisodeSummary {
    /// `anomalies` has an entry for each step of the run.
    pub fn count_anomalies(&self, anomalies: &[Option<Anomaly>]) -> usize {
        anomalies.get(self.step_range.clone()).unwrap_or_default().iter().flatten().count()
    }
}

/// Lists the episodes in the order of their files.
pub fn summarize_episodes(run: &Run) -> Vec<EpisodeSummary> {
    let summarize_empty = |empty: &EpisodeWithoutClicks, index: usize| EpisodeSummary {
        episode: empty.episode.clone().into(),
        step_range: index..index,
        directory: (empty.directory.clone())
            .unwrap_or_else(|| run.describe_directory(&empty.episode, &empty.file)),
        group: None,
    };
    let mut empty_episodes = run.import_report.episodes_without_clicks.iter().peekable();
    let mut summaries = Vec::with_capacity(run.episodes.len());
    for span in &run.episodes {
        let start = span.step_range.start;
        let file = run.steps[start].origin.display_path();
        let is_earlier = |other: &Path| {
            natord::compare(&other.to_string_lossy(), &file.to_string_lossy()).is_lt()
        };
        while let Some(empty) = empty_episodes.next_if(|empty| is_earlier(&empty.file)) {
            summaries.push(summarize_empty(empty, start));
        }
        summaries.push(EpisodeSummary {
            episode: span.episode.clone(),
            step_range: span.step_range.clone(),
            directory: run.episode_directory(start).unwrap_or_default(),
            group: Some(run.group_index(start)),
        });
    }
    let end = run.steps.len();
    summaries.extend(empty_episodes.map(|empty| summarize_empty(empty, end)));
    summaries
}

/// The number of episodes with each recorded outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct EpisodeCounts {
    pub succeeded: usize,
    pub failed: usize,
    /// Episodes whose trace records no outcome.
    pub unknown: usize,
}

impl EpisodeCounts {
    pub fn record(&mut self, episode: &Episode) {
        *match episode.success {
            Some(true) => &mut self.succeeded,
            Some(false) => &mut self.failed,
            None => &mut self.unknown,
        } += 1;
    }

    /// Counts every episode of `run`.
    pub fn from_run(run: &Run) -> Self {
        let mut counts = Self::default();
        let empty_episodes = run.import_report.episodes_without_clicks.iter();
        run.episodes.iter().for_each(|span| counts.record(&span.episode));
        empty_episodes.for_each(|empty| counts.record(&empty.episode));
        counts
    }

    /// Counts the `episodes` that share each key.
    pub fn group_by<K: Ord>(
        episodes: &[EpisodeSummary],
        get_key: impl Fn(&EpisodeSummary) -> K,
    ) -> BTreeMap<K, Self> {
        let mut counts_by_key = BTreeMap::<K, Self>::new();
        for summary in episodes {
            counts_by_key.entry(get_key(summary)).or_default().record(&summary.episode);
        }
        counts_by_key
    }

    pub fn total(self) -> usize {
        self.succeeded + self.failed + self.unknown
    }

    /// The fraction of the episodes with a recorded outcome that succeeded.
    pub fn success_rate(self) -> Option<f64> {
        let known_count = self.succeeded + self.failed;
        (known_count > 0).then(|| self.succeeded as f64 / known_count as f64)
    }
}

/// `15 of 60 episodes succeeded (25.0%)`.
impl fmt::Display for EpisodeCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(rate) = self.success_rate() else {
            return write!(f, "{}, with no recorded outcome", pluralize(self.unknown, "episode"));
        };
        let episodes = pluralize(self.succeeded + self.failed, "episode");
        let succeeded = format_count(self.succeeded);
        write!(f, "{succeeded} of {episodes} succeeded ({})", format_percent(rate))?;
        if self.unknown > 0 {
            write!(f, "; {} more with no recorded outcome", format_count(self.unknown))?;
        }
        Ok(())
    }
}
