//! `tapscope compare`.

use std::{iter, path::PathBuf};

use anyhow::{Result, ensure};

use super::{
    error::CommandFailed,
    output::{Output, TableAlignment},
    run_arguments::{LoadArguments, drop_leaking_steps, require_known_space},
    space_arguments::resolve_space,
};
use crate::{
    analysis::{ChangedStep, Comparison, EpisodeName, EpisodePair, ScoredRun},
    app::workflow::{ComparisonSide, RunComparison},
    geometry::Space,
    support::{format_count, redaction},
};

/// Maximum number of steps or episodes in each list of the text output.
const MAX_LISTED_ROWS: usize = 20;
const AMBIGUOUS_SUFFIX: &str = " (ambiguous)";
const MAX_TITLE_BYTES: usize = 80;

#[derive(clap::Args)]
pub struct CompareArguments {
    /// The first run
    #[arg(value_name = "A")]
    path_a: PathBuf,
    /// The second run; by default the first again, to compare variants or coordinate spaces
    #[arg(value_name = "B", required_unless_present_any = ["variant_b", "space_b"])]
    path_b: Option<PathBuf>,
    /// Use only this variant or model of the first run
    #[arg(long, value_name = "NAME")]
    variant_a: Option<String>,
    /// Use only this variant or model of the second run
    #[arg(long, value_name = "NAME")]
    variant_b: Option<String>,
    /// The coordinate space of the first run only
    #[arg(long, value_name = "TEXT")]
    space_a: Option<String>,
    /// The coordinate space of the second run only
    #[arg(long, value_name = "TEXT")]
    space_b: Option<String>,
    /// Exit with status 1 if a step or an episode is broken, or is missing or unreadable in B
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    load: LoadArguments,
}

impl CompareArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let run_comparison = self.compare_runs()?;
        let regressions = run_comparison.list_regressions();
        let RunComparison { a, b, comparison } = run_comparison;
        drop_leaking_steps(a.scored_run);
        drop_leaking_steps(b.scored_run);

        output.print_result(&comparison, |output| print_comparison(&comparison, output))?;
        ensure!(comparison.has_matches(), CommandFailed::NothingMatched);
        if self.fail_on_regression {
            ensure!(regressions.is_empty(), CommandFailed::Regressions(regressions));
        }
        Ok(())
    }

    fn compare_runs(&self) -> Result<RunComparison> {
        let space_a = self.resolve_side_space(self.space_a.as_deref())?;
        let space_b = self.resolve_side_space(self.space_b.as_deref())?;
        let run_a = self.load.load_run(vec![self.path_a.clone()], space_a)?;
        let run_b = match &self.path_b {
            Some(path) => self.load.load_run(vec![path.clone()], space_b)?,
            None => run_a
                .rescored(run_a.annotations.clone(), space_b)
                .into_inspected(&self.load.features),
        };
        let side_a = create_side(run_a, self.variant_a.as_deref())?;
        let side_b = create_side(run_b, self.variant_b.as_deref())?;
        Ok(RunComparison::new(side_a, side_b))
    }

    /// Resolves `--space-a` or `--space-b`, which default to the coordinate space of both sides.
    fn resolve_side_space(&self, side_space: Option<&str>) -> Result<Option<Space>> {
        match side_space {
            Some(text) => resolve_space(text).map(Some),
            None => self.load.space.resolve(),
        }
    }
}

pub fn create_side(scored_run: ScoredRun, variant: Option<&str>) -> Result<ComparisonSide> {
    let mut side = ComparisonSide::from_run(scored_run);
    if let Some(name) = variant {
        side = side.with_variant(name)?;
    }
    require_known_space(&side.scored_run, &side.step_indices)?;
    Ok(side)
}

fn print_comparison(comparison: &Comparison, output: &mut Output) -> Result<()> {
    let episodes = &comparison.episodes;
    for sentence in comparison.list_sentences() {
        output.print_line(sentence)?;
    }
    if comparison.matched > 0 {
        output.print_line("")?;
        output.print_table(comparison.to_table(), TableAlignment::RightFrom(1))?;
    }
    let episode_header = ["Episode", "Goal"];
    for (heading, pairs) in [
        ("Broken episodes", &episodes.broken_episodes),
        ("Fixed episodes", &episodes.fixed_episodes),
    ] {
        let rows = pairs.iter().map(format_changed_episode_row);
        print_list(heading, episode_header, rows, output)?;
    }
    let rows = episodes.missing_episodes.iter().map(format_episode_row);
    print_list("Episodes missing from B", episode_header, rows, output)?;
    for (heading, steps) in
        [("Broken steps", &comparison.broken_steps), ("Fixed steps", &comparison.fixed_steps)]
    {
        let header = ["Step in A", "Step in B", "Id", "Instruction"];
        print_list(heading, header, steps.iter().map(format_changed_step_row), output)?;
    }
    Ok(())
}

/// Prints the first `MAX_LISTED_ROWS` of `rows`, or nothing if there are none.
fn print_list<const N: usize>(
    heading: &str,
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    output: &mut Output,
) -> Result<()> {
    let row_count = rows.len();
    if row_count == 0 {
        return Ok(());
    }
    output.print_line(format_args!("\n{heading}"))?;
    let rows = iter::once(header.map(String::from)).chain(rows.take(MAX_LISTED_ROWS));
    output.print_table(rows, TableAlignment::Left)?;
    if row_count > MAX_LISTED_ROWS {
        let omitted_count = format_count(row_count - MAX_LISTED_ROWS);
        output.print_line(format_args!("and {omitted_count} more; --json lists them all"))?;
    }
    Ok(())
}

fn format_episode_row(name: &EpisodeName) -> [String; 2] {
    [name.to_path(), shorten_title(name.goal.as_deref().unwrap_or_default())]
}

fn format_changed_episode_row(pair: &EpisodePair) -> [String; 2] {
    let [path, goal] = format_episode_row(&pair.name);
    [path, if pair.is_ambiguous { goal + AMBIGUOUS_SUFFIX } else { goal }]
}

fn format_changed_step_row(step: &ChangedStep) -> [String; 4] {
    let title = shorten_title(&step.title);
    [
        step.step_a.to_string(),
        step.step_b.to_string(),
        step.id.clone().unwrap_or_default(),
        if step.is_ambiguous { title + AMBIGUOUS_SUFFIX } else { title },
    ]
}

fn shorten_title(title: &str) -> String {
    // Truncation could make a secret unrecognizable, so redaction comes first.
    let title = redaction::redact(title);
    let line = title.trim().lines().next().unwrap_or_default();
    line[..line.floor_char_boundary(MAX_TITLE_BYTES)].into()
}
