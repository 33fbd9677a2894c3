//! `tapscope score`.

use std::{
    borrow::Cow,
    iter,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::{
    error::CommandFailed,
    output::{Output, OutputFormat, TableAlignment, print_message},
    run_arguments::{RunArguments, drop_leaking_steps, require_known_space},
    value_parsers::parse_rate,
};
use crate::{
    analysis::{
        EpisodeCounts, LabelCounts, Metrics, Outcome, OutcomeCounts, ScoredRun, UnscoredReason,
        check_min_hit_rate, compute_breakdowns, format_miss_distance, validate_steps,
    },
    geometry::{Image, Model, Normalized, Point, Points, Size, format_points},
    model::Judgment,
    support::{pluralize, redaction},
};

/// Number of steps whose JSON lines are held in memory at a time.
const BATCH_SIZE: usize = 32_768;
/// Number of steps that one parallel task serializes.
const CHUNK_SIZE: usize = 1024;
const MAX_TITLE_BYTES: usize = 60;
const MAX_LISTED_GROUPS: usize = 12;

#[derive(clap::Args)]
pub struct ScoreArguments {
    #[command(flatten)]
    run: RunArguments,
    /// Print a line for each step
    #[arg(long = "each")]
    list_steps: bool,
    /// Exit with status 1 if the hit rate is below this, from 0 to 1. Unreadable rows, and steps
    /// that have a target and cannot be scored, count as misses
    #[arg(long, value_name = "R", value_parser = parse_rate)]
    min_hit_rate: Option<f64>,
}

/// A line of `score --each --json`.
#[derive(Serialize)]
struct StepJson<'a> {
    id: Option<&'a str>,
    image: Option<Cow<'a, str>>,
    size: Option<Size>,
    kind: &'static str,
    #[serde(rename = "stated")]
    predicted: &'a [Point<Model>],
    #[serde(rename = "pixel")]
    converted: &'a [Point<Image>],
    normalized: Points<Normalized>,
    executed: &'a [Point<Image>],
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Judgment>,
}

/// The output of `score --json`.
#[derive(Serialize)]
struct SummaryJson<'a> {
    #[serde(flatten)]
    counts: OutcomeCounts,
    unreadable_rows: usize,
    unread_files: Vec<String>,
    unused_fields: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<LabelCounts>,
}

impl<'a> SummaryJson<'a> {
    fn new(scored_run: &'a ScoredRun) -> Self {
        let run = &scored_run.run;
        let unreadable = run.unreadable_input();
        let unknown_files = run.import_report.unread_files.iter().map(|unread| &unread.file);
        let format_name = |file: &PathBuf| {
            let mut relative_paths =
                run.roots.iter().filter_map(|root| file.strip_prefix(root).ok());
            let relative = relative_paths.find(|path| !path.as_os_str().is_empty());
            relative.unwrap_or(file).to_string_lossy().into_owned()
        };
        Self {
            counts: scored_run.counts(),
            unreadable_rows: unreadable.row_count,
            unread_files: unreadable.files.iter().chain(unknown_files).map(format_name).collect(),
            unused_fields: run.import_report.list_unused_fields(),
            labels: Some(LabelCounts::from_scores(&scored_run.scores))
                .filter(|labels| labels.total() > 0),
        }
    }
}

impl ScoreArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let scored_run = self.run.load_run()?;
        let step_indices = scored_run.step_indices();
        require_known_space(&scored_run, &step_indices)?;
        print_warnings(&scored_run);
        if self.list_steps {
            match output.format() {
                OutputFormat::Json => print_step_json(&scored_run, &step_indices, output)?,
                OutputFormat::Text => print_step_table(&scored_run, output)?,
            }
        } else {
            let json = SummaryJson::new(&scored_run);
            output.print_result(&json, |output| print_summary(&scored_run, output))?;
        }
        let gate_result = self.min_hit_rate.map(|minimum| check_min_hit_rate(&scored_run, minimum));
        drop_leaking_steps(scored_run);
        if let Some(counts) = gate_result.transpose().map_err(CommandFailed::Gate)? {
            print_message(format_args!("the gate passes: the hit rate is {}", counts.describe()));
        }
        Ok(())
    }
}

fn print_warnings(scored_run: &ScoredRun) {
    let unknown_size_count = (scored_run.scores.iter())
        .filter(|score| score.outcome == Outcome::Unscored(UnscoredReason::NoSize))
        .count();
    if unknown_size_count > 0 {
        print_message(format_args!(
            "{} cannot be scored without a screenshot size; add images or annotations with --with \
             PATH",
            pluralize(unknown_size_count, "step")
        ));
    }
    for warning in validate_steps(scored_run.run.steps.iter().map(|step| &**step)) {
        print_message(warning);
    }
}

fn print_step_json(
    scored_run: &ScoredRun,
    step_indices: &[usize],
    output: &mut Output,
) -> Result<()> {
    for batch in step_indices.chunks(BATCH_SIZE) {
        let chunks: Vec<_> =
            batch.par_chunks(CHUNK_SIZE).map(|chunk| serialize_steps(scored_run, chunk)).collect();
        for lines in chunks {
            output.print_json_lines(&lines?)?;
        }
    }
    Ok(())
}

fn serialize_steps(scored_run: &ScoredRun, step_indices: &[usize]) -> serde_json::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for &index in step_indices {
        let scored_step = scored_run.scored_step(index);
        let step = &*scored_step.step;
        let image_path =
            step.image.as_ref().and_then(|image| scored_run.run.persistent_path(image));
        let json = StepJson {
            id: step.external_id.as_deref(),
            image: image_path.map(Path::to_string_lossy),
            size: step.size,
            kind: step.action.gesture.kind(),
            predicted: &step.action.points,
            converted: scored_step.pixels(),
            normalized: scored_step.normalized(),
            executed: &scored_step.executed,
            outcome: scored_step.outcome.name(),
            label: scored_step.judgment(),
        };
        serde_json::to_writer(&mut lines, &json)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// Prints with fixed column widths, so that the rows need not be held in memory.
fn print_step_table(scored_run: &ScoredRun, output: &mut Output) -> Result<()> {
    let header = ["Step", "Outcome", "Action", "Predicted", "Converted", "Distance", "Instruction"];
    output.print_line(format_step_row(header))?;
    for index in scored_run.step_indices() {
        let scored_step = scored_run.scored_step(index);
        let action = &scored_step.step.action;
        let title = scored_step.step.title();
        // Truncation could make a secret unrecognizable, so redaction comes first.
        let title = redaction::redact(&title);
        output.print_line(format_step_row([
            &scored_run.run.step_number(index).to_string(),
            scored_step.outcome.label(),
            &action.gesture.label(),
            &format_points(&action.points, 3),
            &format_points(scored_step.pixels(), 1),
            &scored_step.target_distance().map_or_default(format_miss_distance),
            &title[..title.floor_char_boundary(MAX_TITLE_BYTES)],
        ]))?;
    }
    Ok(())
}

fn format_step_row(cells: [&str; 7]) -> String {
    let [step, outcome, action, predicted, converted, distance, title] = cells;
    format!(
        "{step:>6}  {outcome:<15} {action:<11} {predicted:<22} {converted:<24} {distance:>13}  \
         {title}"
    )
}

/// Prints each group's coordinate space, the metrics, and any outcomes that the trace disputes.
pub fn print_summary(scored_run: &ScoredRun, output: &mut Output) -> Result<()> {
    let run = &scored_run.run;
    let step_count = run.counted_step_count();
    output.print_line(format_args!("{}: {}", run.name(), pluralize(step_count, "step")))?;
    for (index, group) in run.groups.iter().enumerate().take(MAX_LISTED_GROUPS) {
        let resolved_space = scored_run.group_space(index);
        let description = match resolved_space.known_space() {
            Some(space) => format!("{space}, {}", resolved_space.source.label()),
            None => "unknown coordinate space".into(),
        };
        output.print_line(format_args!("{}: {description}", group.label()))?;
    }
    output.print_table(format_metric_rows(scored_run), TableAlignment::RightFrom(1))?;
    let episodes = EpisodeCounts::from_run(run);
    if episodes.total() > 0 {
        output.print_line(format_args!("\n{episodes}. `tapscope episodes` lists them."))?;
    }
    let labels = LabelCounts::from_scores(&scored_run.scores);
    if labels.total() > 0 {
        output.print_line(format_args!("\nLabeled clicks: {labels}."))?;
    }
    if let Some(disputes) = scored_run.describe_disputes() {
        output.print_line(format_args!("\n{disputes}"))?;
    }
    Ok(())
}

/// Formats every breakdown as a section of one table. Only the first section has column headings.
fn format_metric_rows(scored_run: &ScoredRun) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for breakdown in compute_breakdowns(scored_run, &scored_run.step_indices()) {
        let mut title_row = vec![breakdown.title];
        if rows.is_empty() {
            title_row.extend(Metrics::HEADINGS.map(String::from));
        }
        rows.push(vec![String::new()]);
        rows.push(title_row);
        for entry in &breakdown.rows {
            let label = format!("  {}", entry.label);
            rows.push(iter::once(label).chain(entry.metrics.format_cells()).collect());
        }
    }
    rows
}
