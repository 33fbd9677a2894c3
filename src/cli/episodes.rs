//! `tapscope episodes`.

use std::iter;

use anyhow::Result;
use serde::Serialize;

use super::{
    output::{Output, TableAlignment},
    run_arguments::RunArguments,
};
use crate::{
    analysis::{EpisodeCounts, EpisodeSummary, Overview, ScoredRun},
    support::{ImageSource, format_count, redaction},
};

const MAX_GOAL_BYTES: usize = 70;

#[derive(clap::Args)]
pub struct EpisodesArguments {
    #[command(flatten)]
    run: RunArguments,
}

#[derive(Serialize)]
struct EpisodeJson<'a> {
    id: &'a str,
    goal: Option<&'a str>,
    success: Option<bool>,
    action_count: usize,
    anomaly_count: usize,
    directory: &'a str,
    /// The `--step` numbers of its first and last pointer step.
    steps: Option<[usize; 2]>,
}

impl<'a> EpisodeJson<'a> {
    fn new(summary: &'a EpisodeSummary, overview: &Overview, scored_run: &ScoredRun) -> Self {
        let run = &scored_run.run;
        let mut numbers = (summary.step_range.clone())
            .filter(|index| run.steps[*index].is_counted)
            .map(|index| run.step_number(index));
        Self {
            id: &summary.episode.name,
            goal: summary.episode.goal.as_deref(),
            success: summary.episode.success,
            action_count: summary.step_range.len(),
            anomaly_count: summary.count_anomalies(&overview.anomalies),
            directory: &summary.directory,
            steps: numbers.next().map(|first| [first, numbers.next_back().unwrap_or(first)]),
        }
    }

    fn format_cells(&self) -> [String; 6] {
        let goal = redaction::redact(self.goal.and_then(|goal| goal.lines().next()).unwrap_or(""));
        let outcome = match self.success {
            Some(true) => "succeeded",
            Some(false) => "failed",
            None => "–",
        };
        [
            format!("{}/{}", self.directory, self.id).trim_start_matches('/').into(),
            goal[..goal.floor_char_boundary(MAX_GOAL_BYTES)].into(),
            outcome.into(),
            format_count(self.action_count),
            format_count(self.anomaly_count),
            self.steps.map_or("–".into(), |[first, last]| format!("{first}–{last}")),
        ]
    }
}

impl EpisodesArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let scored_run = self.run.load_run()?;
        let spans = scored_run.run.episodes.iter();
        let steps: Vec<_> = spans.flat_map(|span| span.step_range.clone()).collect();
        let screens = scored_run.inspect_screens(&steps, &ImageSource::decode);
        let overview = Overview::new(&scored_run, &screens.into_iter().collect());
        let episodes: Vec<_> = (overview.episodes.iter())
            .map(|summary| EpisodeJson::new(summary, &overview, &scored_run))
            .collect();
        output.print_result(&episodes, |output| {
            if episodes.is_empty() {
                return output.print_line("The run has no episodes: its steps are independent.");
            }
            let header =
                ["Episode", "Goal", "Outcome", "Actions", "Anomalies", "Steps"].map(String::from);
            let rows = iter::once(header).chain(episodes.iter().map(EpisodeJson::format_cells));
            output.print_table(rows, TableAlignment::RightFrom(3))?;
            output.print_line(format_args!("\n{}", EpisodeCounts::from_run(&scored_run.run)))?;
            for (anomaly, count) in &overview.anomaly_counts {
                output.print_line(format_args!("{}: {}", anomaly.label(), format_count(*count)))?;
            }
            Ok(())
        })
    }
}
