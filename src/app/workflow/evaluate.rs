//! Plans and runs a live evaluation, and scores its results.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use super::{OpenRequest, VariantReport, load_run};
use crate::vision::FeatureCache;
use crate::{
    analysis::ScoredRun,
    endpoint::{
        self, Client, EndpointError, Evaluation, EvaluationOutcome, GroundingTask, Progress,
        ResponseMode, Variant,
    },
    geometry::{Size, Space},
    model::{Diagnostic, Failure},
    support::{CancellationToken, file, runtime},
    trace::Recorder,
};

#[derive(Clone, Debug)]
pub struct EvaluationRequest {
    pub variants: Vec<VariantChoice>,
    pub response_mode: ResponseMode,
    pub tasks: TaskSelection,
    /// Sizes that each screenshot is also sent at.
    pub resolutions: Vec<Size>,
    pub repeats: u32,
    /// `None` stands for a new directory in the store.
    pub output_directory: Option<PathBuf>,
    pub resume: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VariantChoice {
    /// `pixel`, `normalized` or `grid:N`.
    BuiltIn(String),
    Custom(CustomPrompt),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CustomPrompt {
    pub system_prompt_path: PathBuf,
    pub tool_schema_path: Option<PathBuf>,
    /// The space that the prompt asks for.
    pub space: Space,
}

#[derive(Clone, Debug)]
pub enum TaskSelection {
    All,
    Ids(Vec<String>),
    /// The task of the suite's step at this index.
    Step(usize),
}

#[derive(Debug, thiserror::Error)]
pub enum EvaluationError {
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error("{}: {error}", .path.display())]
    UnreadablePrompt { path: PathBuf, error: io::Error },
    #[error("the suite has no task {id:?} with an image and a target; its first is {first_id:?}")]
    UnknownTask { id: String, first_id: String },
    #[error("this step has no screenshot or no target")]
    StepIsNoTask,
    #[error(transparent)]
    UnreadableResults(#[from] Diagnostic),
}

pub struct EvaluationResult {
    pub outcome: EvaluationOutcome,
    /// Everything that the results directory holds, scored. It is empty if no request finished.
    pub results: ScoredRun,
    pub variants: Vec<VariantReport>,
}

impl EvaluationResult {
    /// The message of the first request that ended in an error or a timeout.
    pub fn find_first_error(&self) -> Option<&str> {
        let mut failures = self.results.run.steps.iter().filter_map(|step| step.failure.as_ref());
        let is_error =
            |failure: &&Failure| matches!(failure, Failure::Error(_) | Failure::Timeout(_));
        failures.find(is_error).map(Failure::message)
    }
}

/// Reads the prompts, and selects the tasks of `suite`. `default_output` is used if none is requested.
pub fn plan_evaluation(
    suite: &ScoredRun,
    request: EvaluationRequest,
    concurrency: usize,
    default_output: Recorder,
) -> Result<Evaluation, EvaluationError> {
    let tasks = endpoint::collect_tasks(suite)?;
    let mut variants = Vec::new();
    for choice in &request.variants {
        let variant = build_variant(choice, request.response_mode)?;
        if !variants.contains(&variant) {
            variants.push(variant);
        }
    }
    Ok(Evaluation {
        selected_ids: select_task_ids(suite, &tasks, request.tasks)?,
        tasks,
        variants,
        resolutions: request.resolutions,
        repeats: request.repeats,
        concurrency,
        results: request
            .output_directory
            .map_or(default_output, |directory| Recorder { directory }),
        resume: request.resume,
    })
}

pub fn evaluate(
    client: &Client,
    plan: &Evaluation,
    progress: Progress,
    cancellation: &CancellationToken,
) -> Result<EvaluationResult, EvaluationError> {
    let outcome =
        runtime::block_on(endpoint::run_evaluation(client, plan, progress, cancellation))?;
    let trace_path = plan.results.trace_path();
    let features = FeatureCache::default();
    let results = if trace_path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        load_run(&OpenRequest::from_paths(vec![trace_path]), None, &features)?.content
    } else {
        ScoredRun::default()
    };
    let variants =
        VariantReport::compute_all(&results, &client.endpoint, &plan.variants, &features);
    Ok(EvaluationResult { outcome, results, variants })
}

fn build_variant(choice: &VariantChoice, mode: ResponseMode) -> Result<Variant, EvaluationError> {
    let read_prompt = |path: &Path| {
        file::read_text(path)
            .map_err(|error| EvaluationError::UnreadablePrompt { path: path.into(), error })
    };
    match choice {
        VariantChoice::BuiltIn(name) => Ok(Variant::from_name(name, mode)?),
        VariantChoice::Custom(prompt) => {
            let system_prompt = read_prompt(&prompt.system_prompt_path)?;
            let tool_schema = prompt.tool_schema_path.as_deref().map(read_prompt).transpose()?;
            Ok(Variant::custom(&system_prompt, tool_schema.as_deref(), prompt.space)?)
        }
    }
}

fn select_task_ids(
    suite: &ScoredRun,
    tasks: &[GroundingTask],
    selection: TaskSelection,
) -> Result<Option<HashSet<String>>, EvaluationError> {
    match selection {
        TaskSelection::All => Ok(None),
        TaskSelection::Ids(ids) => {
            if let Some(id) = ids.iter().find(|id| tasks.iter().all(|task| task.id != **id)) {
                let first_id = tasks.first().map_or_default(|task| task.id.clone());
                return Err(EvaluationError::UnknownTask { id: id.clone(), first_id });
            }
            Ok(Some(ids.into_iter().collect()))
        }
        TaskSelection::Step(index) => {
            let step = suite.scored_step(index).step;
            let ids: HashSet<_> = tasks
                .iter()
                .filter(|task| {
                    step.image.as_ref() == Some(&task.image) && step.target == task.target
                })
                .map(|task| task.id.clone())
                .collect();
            if ids.is_empty() { Err(EvaluationError::StepIsNoTask) } else { Ok(Some(ids)) }
        }
    }
}
