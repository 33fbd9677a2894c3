//! `tapscope probe`.

use std::{borrow::Cow, path::PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    endpoint_arguments::ClientArguments,
    error::CommandFailed,
    output::{Output, TableAlignment, create_progress_bar, print_message},
    run_arguments::print_import_diagnostics,
};
use crate::vision::FeatureCache;
use crate::{
    app::workflow::{self, OpenRequest, ProbeImages},
    endpoint::{Client, Probe, ProbeReport, ProbeVerdict},
    export::format_markdown_table,
    geometry::Size,
    store::{Profile, Store},
    support::CancellationToken,
    trace::Recorder,
};

#[derive(clap::Args)]
pub struct ProbeArguments {
    #[command(flatten)]
    client: ClientArguments,
    /// The image sizes; by default a small control size, and enough others to distinguish the
    /// known resize rules
    #[arg(long = "size", value_name = "WxH", num_args = 1.., value_delimiter = ',')]
    sizes: Vec<Size>,
    /// Probe with the screenshots and targets of this run instead of generated test images
    #[arg(long = "suite", value_name = "PATH", conflicts_with = "sizes")]
    suite_path: Option<PathBuf>,
    /// Maximum number of requests for each size
    #[arg(long, value_name = "N", default_value_t = 32)]
    #[arg(value_parser = clap::value_parser!(u16).range(3..=1000))]
    budget: u16,
    /// A new directory for the run; by default one in the data directory
    #[arg(long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
    /// Save the measured coordinate space as a profile
    #[arg(long = "save-profile", value_name = "NAME")]
    profile_name: Option<String>,
    /// Print the table as Markdown
    #[arg(long)]
    markdown: bool,
}

#[derive(Serialize)]
struct ProbeJson<'a> {
    #[serde(flatten)]
    first: &'a ProbeReport,
    #[serde(rename = "run")]
    run_directory: Cow<'a, str>,
    endpoints: &'a [ProbeReport],
}

impl ProbeArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let images = self.select_images()?;
        let clients = self.client.create_clients()?;
        let mut plan = workflow::plan_probe(&images, self.client.concurrency())?;
        plan.budget = self.budget.into();
        if let Some(name) = &self.profile_name {
            Profile::validate_name(name)?;
        }
        let store = Store::for_current_user();
        let recorder = self.create_recorder(&store)?;

        let reports = run_probes(&clients, &plan, &recorder)?;
        let json = ProbeJson {
            first: &reports[0],
            run_directory: recorder.directory.to_string_lossy(),
            endpoints: &reports,
        };
        output.print_result(&json, |output| self.print_reports(&reports, output))?;
        if self.client.has_saved_endpoints() {
            for (client, report) in clients.iter().zip(&reports) {
                if let Some(message) = workflow::save_probe(&store, client, report)?.describe() {
                    print_message(format_args!("{}: {message}", client.name));
                }
            }
        }
        if let Some(name) = &self.profile_name {
            let space = reports[0].space.ok_or(CommandFailed::NoProfileSpace)?;
            store.put(name.trim(), Some(Profile { space }))?;
        }
        Ok(check_reports(&reports)?)
    }

    fn select_images(&self) -> Result<ProbeImages> {
        if let Some(path) = &self.suite_path {
            let suite = workflow::load_run(
                &OpenRequest::from_paths(vec![path.clone()]),
                None,
                &FeatureCache::default(),
            )?;
            print_import_diagnostics(&suite.content.run);
            Ok(ProbeImages::Suite(Box::new(suite.content)))
        } else if self.sizes.is_empty() {
            Ok(ProbeImages::Generated(Probe::default().sizes))
        } else {
            Ok(ProbeImages::Generated(self.sizes.clone()))
        }
    }

    fn create_recorder(&self, store: &Store) -> Result<Recorder> {
        let recorder = match self.output_directory.clone() {
            Some(directory) => Recorder { directory },
            None => store.create_recorder("probe"),
        };
        ensure!(
            recorder.is_unused(),
            "{}: the directory exists; pass a new one as --out",
            recorder.directory.display()
        );
        Ok(recorder)
    }

    fn print_reports(&self, reports: &[ProbeReport], output: &mut Output) -> Result<()> {
        let table = ProbeReport::to_table(reports);
        if self.markdown {
            output.print_line(format_markdown_table(&table))?;
        } else {
            output.print_table(table, TableAlignment::RightFrom(2))?;
        }
        for report in reports {
            output.print_line(format_args!(
                "\n{}: {}",
                report.endpoint,
                report.advice.join("\n")
            ))?;
        }
        Ok(())
    }
}

/// Returns a report for each of `clients`.
fn run_probes(clients: &[Client], plan: &Probe, recorder: &Recorder) -> Result<Vec<ProbeReport>> {
    let [min_count, max_count] = plan.request_count_range().map(|count| count * clients.len());
    let request_count = if min_count < max_count {
        format!("{min_count} to {max_count}")
    } else {
        max_count.to_string()
    };
    print_message(format_args!(
        "sending {request_count} requests; the run is recorded in {}",
        recorder.directory.display()
    ));

    let progress_bar = create_progress_bar(max_count);
    let update_progress = |finished_count, total_count| {
        progress_bar.set_length(total_count as u64);
        progress_bar.set_position(finished_count as u64);
    };
    let cancellation = CancellationToken::new();
    let reports: Result<Vec<_>, _> =
        workflow::probe_endpoints(clients, plan, recorder, &update_progress, &cancellation)
            .collect();
    progress_bar.finish_and_clear();
    Ok(reports?)
}

/// Fails if the probe of any size failed.
fn check_reports(reports: &[ProbeReport]) -> Result<(), CommandFailed> {
    let mut size_reports = reports.iter().flat_map(|report| &report.sizes);
    match size_reports.find(|report| report.verdict == ProbeVerdict::Failed) {
        Some(report) => Err(CommandFailed::Probe {
            size: report.size,
            message: report.error.clone().unwrap_or_else(|| "too few usable responses".into()),
        }),
        None => Ok(()),
    }
}
