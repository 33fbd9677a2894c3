//! `tapscope diagnose`.

use std::iter;

use anyhow::Result;
use serde::Serialize;

use super::{
    output::{Output, TableAlignment},
    run_arguments::{RunArguments, drop_leaking_steps, resolve_step_index},
};
use crate::{
    analysis::{
        Candidate, Diagnosis, ScoredRun, Verdict, diagnose_run_with_screens, diagnose_step,
        explain_step,
    },
    export::Fix,
    support::{ImageSource, pluralize},
};

const MAX_PRINTED_OUTLIERS: usize = 5;

#[derive(clap::Args)]
pub struct DiagnoseArguments {
    #[command(flatten)]
    run: RunArguments,
    /// Diagnose one step by itself, counted from 1
    #[arg(long = "step", value_name = "N")]
    step_number: Option<usize>,
    /// Also use the other steps of that step's model and variant as evidence, as the window does
    #[arg(long, requires = "step_number")]
    with_group: bool,
}

/// A diagnosis with its presentation. It is an element of the JSON output's `groups`.
#[derive(Serialize)]
struct GroupReport {
    #[serde(flatten)]
    diagnosis: Diagnosis,
    #[serde(rename = "group")]
    group_label: String,
    summary: String,
    fix: Option<Fix>,
}

/// The JSON output: the keys of `first`, followed by `groups`.
#[derive(Serialize)]
struct DiagnoseJson<'a, T> {
    #[serde(flatten)]
    first: &'a T,
    groups: &'a [GroupReport],
}

impl DiagnoseArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let scored_run = self.run.load_run()?;
        let reports: Vec<_> = (self.compute_diagnoses(&scored_run)?.into_iter())
            .map(|diagnosis| GroupReport::new(&scored_run, diagnosis))
            .collect();
        drop_leaking_steps(scored_run);

        let Some(first) = reports.first() else {
            let json = DiagnoseJson { first: &Diagnosis::default(), groups: &[] };
            return output.print_result(&json, |output| output.print_line("The run has no steps."));
        };
        output.print_result(&DiagnoseJson { first, groups: &reports }, |output| {
            reports.iter().try_for_each(|report| report.print(output))
        })
    }

    fn compute_diagnoses(&self, scored_run: &ScoredRun) -> Result<Vec<Diagnosis>> {
        let features = &self.run.load.features;
        let Some(step_number) = self.step_number else {
            return Ok(diagnose_run_with_screens(scored_run, features, &ImageSource::decode));
        };
        let index = resolve_step_index(scored_run, step_number)?;
        let mut diagnosis = if self.with_group {
            explain_step(scored_run, index, features)
        } else {
            diagnose_step(scored_run, index, features)
        };
        diagnosis.compare_screens(scored_run, &ImageSource::decode);
        Ok(vec![diagnosis])
    }
}

impl GroupReport {
    fn new(scored_run: &ScoredRun, mut diagnosis: Diagnosis) -> Self {
        // The output indexes the counted steps only.
        for outlier in &mut diagnosis.outliers {
            outlier.step = scored_run.run.step_number(outlier.step) - 1;
        }
        let fix = Fix::for_diagnosis(scored_run, &diagnosis);
        Self {
            group_label: scored_run.run.groups[diagnosis.group].label(),
            summary: diagnosis.summary(),
            fix,
            diagnosis,
        }
    }

    fn print(&self, output: &mut Output) -> Result<()> {
        let Self { diagnosis, group_label, summary, fix } = self;
        let samples = pluralize(diagnosis.count_evidence_steps(), "sample");
        let verdict = diagnosis.verdict.label();
        output.print_line(format_args!("{group_label} ({samples}): {verdict}\n{summary}"))?;
        for finding in diagnosis.other_findings() {
            output.print_line(format_args!("- {finding}"))?;
        }
        if let Some(advice) = &diagnosis.sample_advice {
            output.print_line(format_args!("- {advice}"))?;
        }
        for outlier in diagnosis.outliers.iter().take(MAX_PRINTED_OUTLIERS) {
            output.print_line(format_args!("- Step {}: {}", outlier.step + 1, outlier.reason))?;
        }
        if diagnosis.outliers.len() > MAX_PRINTED_OUTLIERS {
            output.print_line("- More steps are listed with --json.")?;
        }
        if !diagnosis.candidates.is_empty() {
            let header = ["Coordinate space", "", "", "Log-likelihood"].map(String::from);
            let rows = (diagnosis.candidates.iter().enumerate())
                .map(|(rank, candidate)| format_candidate_row(diagnosis, rank, candidate));
            output.print_line("")?;
            output.print_table(iter::once(header).chain(rows), TableAlignment::RightFrom(3))?;
        }
        if let Some(fix) = fix {
            output.print_line(format_args!("\n{fix}"))?;
        }
        output.print_line("")
    }
}

/// `rank` is 0 for the best candidate.
fn format_candidate_row(diagnosis: &Diagnosis, rank: usize, candidate: &Candidate) -> [String; 4] {
    let mut notes = Vec::new();
    if diagnosis.is_in_use(candidate.space) {
        notes.push("in use");
    } else if diagnosis.verdict == Verdict::HarnessError
        && rank > 0
        && candidate.space == diagnosis.current
    {
        notes.push("as executed");
    }
    if candidate.is_tied && rank > 0 {
        notes.push("tied");
    }
    if candidate.is_fitted {
        notes.push("fitted");
    }
    let effect = diagnosis.describe_effect(candidate);
    [candidate.space.to_string(), notes.join(", "), effect, format!("{:.1}", candidate.score)]
}
