//! `tapscope eval`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    endpoint_arguments::ClientArguments,
    error::CommandFailed,
    output::{Output, TableAlignment, create_progress_bar, print_message},
    run_arguments::RunArguments,
    score::print_summary,
    value_parsers::create_enum_parser,
};
use crate::{
    analysis::{Metrics, OutcomeCounts, ScoredRun, Verdict},
    app::workflow::{
        self, CustomPrompt, EvaluationRequest, EvaluationResult, TaskSelection, VariantChoice,
        VariantReport,
    },
    endpoint::{ResponseMode, SavedProbe},
    geometry::{Size, Space},
    support::{CancellationToken, pluralize},
    trace::Recorder,
};

const CUSTOM_VARIANT: &str = "custom";
const DEFAULT_VARIANTS: [&str; 2] = ["pixel", "normalized"];

#[derive(clap::Args)]
pub struct EvalArguments {
    #[command(flatten)]
    suite: RunArguments,
    #[command(flatten)]
    client: ClientArguments,
    /// The prompt variants: pixel, normalized, grid:N, custom [default: pixel,normalized, or
    /// custom with a system prompt]
    #[arg(long = "variants", value_name = "LIST", value_delimiter = ',')]
    variant_names: Vec<String>,
    /// How the model must respond
    #[arg(long = "answer", value_name = "ANSWER", default_value = "tool")]
    #[arg(value_parser = create_enum_parser::<ResponseMode>())]
    response_mode: ResponseMode,
    /// The custom variant's system prompt; --space gives its coordinate space
    #[arg(long = "system-prompt", value_name = "FILE")]
    system_prompt_path: Option<PathBuf>,
    /// The custom variant's tool, as JSON
    #[arg(long = "tool-schema", value_name = "FILE", requires = "system_prompt_path")]
    tool_schema_path: Option<PathBuf>,
    /// Number of times that each request is sent
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeats: u32,
    /// Run only the task with this id; repeatable
    #[arg(long = "task", value_name = "ID")]
    task_ids: Vec<String>,
    /// Also send each screenshot resized to fit this size; repeatable
    #[arg(long = "resolution", value_name = "WxH")]
    resolutions: Vec<Size>,
    /// A new directory for the results
    #[arg(long = "out", value_name = "DIR")]
    output_directory: PathBuf,
    /// Continue the evaluation of the same suite in that directory, and retry its failed requests
    #[arg(long)]
    resume: bool,
}

#[derive(Serialize)]
struct EvalJson<'a> {
    #[serde(flatten)]
    counts: OutcomeCounts,
    /// The metrics of each variant, in run order.
    variants: Map<String, Value>,
    #[serde(rename = "retried")]
    retried_count: usize,
    #[serde(rename = "remaining")]
    remaining_count: usize,
    /// The outcomes, with the saved probe applied to the variants that it holds for.
    corrected: Option<OutcomeCounts>,
    probe: Option<&'a SavedProbe>,
}

#[derive(Serialize)]
struct VariantJson<'a> {
    #[serde(flatten)]
    raw: &'a Metrics,
    corrected: Option<&'a Metrics>,
    diagnosis: DiagnosisJson,
}

#[derive(Serialize)]
struct DiagnosisJson {
    verdict: Verdict,
    space: Option<Space>,
    summary: String,
}

impl EvalArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let clients = self.client.create_clients()?;
        let [client] = clients.as_slice() else {
            bail!("eval takes one --endpoint, got {}", clients.len());
        };
        let suite = self.suite.load_run()?;
        let recorder = Recorder { directory: self.output_directory.clone() };
        let plan = workflow::plan_evaluation(
            &suite,
            self.to_request()?,
            self.client.concurrency(),
            recorder,
        )?;
        warn_about_missing_screenshots(&suite);

        let progress_bar = create_progress_bar(plan.request_count());
        let update_progress = |finished_count, _| progress_bar.set_position(finished_count as u64);
        let result =
            workflow::evaluate(client, &plan, &update_progress, &CancellationToken::new())?;
        progress_bar.finish_and_clear();

        let json = EvalJson::new(&result, client.endpoint.current_probe())?;
        output.print_result(&json, |output| {
            print_summary(&result.results, output)?;
            print_variants(&result.variants, output)?;
            if let Some(message) = result.find_first_error() {
                output.print_line(format_args!("\nFirst error: {message}"))?;
            }
            if let Some(retries) = result.outcome.describe_retries() {
                output.print_line(format_args!("\n{retries}"))?;
            }
            Ok(())
        })?;
        Ok(check_result(&result)?)
    }

    fn to_request(&self) -> Result<EvaluationRequest> {
        let tasks = if self.task_ids.is_empty() {
            TaskSelection::All
        } else {
            TaskSelection::Ids(self.task_ids.clone())
        };
        Ok(EvaluationRequest {
            variants: self.resolve_variants()?,
            response_mode: self.response_mode,
            tasks,
            resolutions: self.resolutions.clone(),
            repeats: self.repeats,
            output_directory: Some(self.output_directory.clone()),
            resume: self.resume,
        })
    }

    fn resolve_variants(&self) -> Result<Vec<VariantChoice>> {
        let has_system_prompt = self.system_prompt_path.is_some();
        let names = if !self.variant_names.is_empty() {
            self.variant_names.iter().map(|name| name.trim()).collect()
        } else if has_system_prompt {
            vec![CUSTOM_VARIANT]
        } else {
            DEFAULT_VARIANTS.to_vec()
        };
        ensure!(
            !has_system_prompt || names.contains(&CUSTOM_VARIANT),
            "--system-prompt applies only to the custom variant; add custom to --variants"
        );
        names.into_iter().map(|name| self.resolve_variant(name)).collect()
    }

    fn resolve_variant(&self, name: &str) -> Result<VariantChoice> {
        if name != CUSTOM_VARIANT {
            return Ok(VariantChoice::BuiltIn(name.into()));
        }
        let system_prompt_path = (self.system_prompt_path.clone())
            .context("the custom variant requires --system-prompt FILE")?;
        Ok(VariantChoice::Custom(CustomPrompt {
            system_prompt_path,
            tool_schema_path: self.tool_schema_path.clone(),
            space: self.suite.load.space.resolve_required()?,
        }))
    }
}

impl<'a> EvalJson<'a> {
    fn new(result: &EvaluationResult, probe: Option<&'a SavedProbe>) -> serde_json::Result<Self> {
        let mut variants = Map::new();
        for VariantReport { name, raw, corrected, diagnosis, .. } in &result.variants {
            let diagnosis = DiagnosisJson {
                verdict: diagnosis.verdict,
                space: diagnosis.space,
                summary: diagnosis.summary(),
            };
            let json = VariantJson { raw, corrected: corrected.as_ref(), diagnosis };
            variants.insert(name.clone(), serde_json::to_value(json)?);
        }
        Ok(Self {
            counts: result.results.counts(),
            variants,
            retried_count: result.outcome.retried_count,
            remaining_count: result.outcome.remaining_count,
            corrected: VariantReport::sum_corrected_counts(&result.variants),
            probe,
        })
    }
}

fn print_variants(reports: &[VariantReport], output: &mut Output) -> Result<()> {
    if reports.is_empty() {
        return Ok(());
    }
    output.print_line("")?;
    output.print_table(VariantReport::to_table(reports), TableAlignment::RightFrom(2))?;
    reports.iter().try_for_each(|report| output.print_line(format_args!("\n{}", report.describe())))
}

fn warn_about_missing_screenshots(suite: &ScoredRun) {
    let skipped_count =
        suite.run.steps.iter().filter(|step| step.target.is_some() && step.image.is_none()).count();
    if skipped_count > 0 {
        print_message(format_args!(
            "skipping {} with no screenshot; add the images with --with PATH",
            pluralize(skipped_count, "step")
        ));
    }
}

/// Fails if the evaluation stopped early, or if every request failed.
fn check_result(result: &EvaluationResult) -> Result<(), CommandFailed> {
    if let Some(description) = result.outcome.describe_stop() {
        return Err(CommandFailed::EvaluationStopped { description });
    }
    let counts = result.results.counts();
    if let Some(message) = result.find_first_error()
        && counts.errors + counts.timeouts == counts.steps
    {
        return Err(CommandFailed::AllRequestsFailed { first_message: message.into() });
    }
    Ok(())
}
