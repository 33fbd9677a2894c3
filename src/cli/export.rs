//! `tapscope export`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    compare::create_side,
    output::{Output, create_export_progress_bar},
    run_arguments::{RunArguments, drop_leaking_steps, require_known_space, resolve_step_index},
};
use crate::{
    analysis::ScoredRun,
    app::workflow::RunComparison,
    export::{self, ExportFormat, ExportOptions, ExportProgress},
    support::{file::OverwritePolicy, pluralize},
};

#[derive(clap::Args)]
pub struct ExportArguments {
    #[command(flatten)]
    run: RunArguments,
    /// The file to write: .png, .html, .csv, .jsonl (with its screenshots), .zip or .md
    #[arg(short, long = "output", value_name = "FILE")]
    output_path: PathBuf,
    /// Export one step, counted from 1
    #[arg(long = "step", value_name = "N")]
    step_number: Option<usize>,
    /// Export only the misses and failures
    #[arg(long = "misses", conflicts_with = "step_number")]
    failures_only: bool,
    /// Add a comparison with this second run to an HTML report
    #[arg(long = "compare-with", value_name = "PATH")]
    compared_path: Option<PathBuf>,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
}

impl ExportArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let format = ExportFormat::from_path(&self.output_path);
        ensure!(
            self.compared_path.is_none() || format == Some(ExportFormat::Html),
            "--compare-with needs an output file that ends in .html, got {}",
            self.output_path.display()
        );
        let scored_run = self.run.load_run()?;
        let mut step_indices = match self.step_number {
            Some(step_number) => vec![resolve_step_index(&scored_run, step_number)?],
            None => scored_run.step_indices(),
        };
        // A trace stores unconverted predictions, so it needs no coordinate space.
        let is_trace = matches!(format, Some(ExportFormat::Trace | ExportFormat::Archive));
        if self.failures_only || !is_trace {
            require_known_space(&scored_run, &step_indices)?;
        }
        if self.failures_only {
            step_indices.retain(|&index| scored_run.scores[index].outcome.is_failure());
        }
        self.write_export(&scored_run, &step_indices)?;
        drop_leaking_steps(scored_run);

        let path = self.output_path.to_string_lossy();
        let step_count = step_indices.len();
        output.print_result(&json!({"file": path, "steps": step_count}), |output| {
            output.print_line(format_args!("Wrote {} to {path}", pluralize(step_count, "step")))
        })
    }

    fn write_export(&self, scored_run: &ScoredRun, step_indices: &[usize]) -> Result<()> {
        let comparison = self.compare_runs(scored_run)?;
        let progress_bar = create_export_progress_bar();
        let report_progress = |ExportProgress { completed, total }| {
            progress_bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(completed as u64);
            });
        };
        let options = ExportOptions {
            on_progress: Some(&report_progress),
            comparison: comparison.as_ref().map(RunComparison::as_report_comparison),
            ..ExportOptions::default()
        };
        let overwrite = OverwritePolicy::from_force_flag(self.force);
        let result =
            export::export(scored_run, step_indices, &self.output_path, overwrite, &options);
        progress_bar.finish_and_clear();
        Ok(result?)
    }

    fn compare_runs(&self, scored_run: &ScoredRun) -> Result<Option<RunComparison>> {
        let Some(path) = &self.compared_path else { return Ok(None) };
        let load = &self.run.load;
        let side_b = create_side(load.load_run(vec![path.clone()], load.space.resolve()?)?, None)?;
        Ok(Some(RunComparison::new(create_side(scored_run.clone(), None)?, side_b)))
    }
}
