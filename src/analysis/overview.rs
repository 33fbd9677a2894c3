//! The summary of a whole run: its episodes, anomalies and clicks.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    Anomaly, ClickPlot, EpisodeCounts, EpisodeSummary, ScoredRun, ScreenFindings,
    summarize_episodes,
};

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub episodes: Vec<EpisodeSummary>,
    /// By the index of a group. An episode with no steps is in none.
    pub counts_by_group: BTreeMap<Option<usize>, EpisodeCounts>,
    pub counts_by_directory: BTreeMap<String, EpisodeCounts>,
    /// An entry for each step.
    pub anomalies: Vec<Option<Anomaly>>,
    /// The number of steps with each anomaly that occurs, largest first.
    pub anomaly_counts: Vec<(Anomaly, usize)>,
    pub plot: Option<ClickPlot>,
}

impl Overview {
    pub fn new(scored_run: &ScoredRun, screens: &ScreenFindings) -> Self {
        let episodes = summarize_episodes(&scored_run.run);
        let anomalies = Anomaly::detect_all(scored_run, screens);
        let mut counts = BTreeMap::<Anomaly, usize>::new();
        for anomaly in anomalies.iter().flatten() {
            *counts.entry(*anomaly).or_default() += 1;
        }
        let mut anomaly_counts = Vec::from_iter(counts);
        anomaly_counts.sort_by_key(|(_, count)| Reverse(*count));
        Self {
            counts_by_group: EpisodeCounts::group_by(&episodes, |summary| summary.group),
            counts_by_directory: EpisodeCounts::group_by(&episodes, |summary| {
                summary.directory.clone()
            }),
            plot: ClickPlot::new(scored_run, &scored_run.step_indices(), &anomalies),
            episodes,
            anomalies,
            anomaly_counts,
        }
    }

    pub fn anomaly_count(&self) -> usize {
        self.anomaly_counts.iter().map(|(_, count)| count).sum()
    }
}
