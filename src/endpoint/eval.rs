//! A live evaluation: one request for each task, variant, resolution and repeat.

use std::{cell::OnceCell, collections::HashSet, fmt, io, ops::RangeInclusive, rc::Rc};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    Client, EndpointError, GroundingTask, Progress, Variant,
    results::{DETAIL_SETTING, RETRY_LOG_FILE, ResultsDirectory},
    run_blocking,
    suite_match::assign_task_ids,
    task::PreparedTask,
    trial::Trial,
};
use crate::{
    geometry::Size,
    support::{CancellationToken, pluralize, redaction},
    trace::Recorder,
};

/// Bounds of the number of images that are prepared ahead of their requests.
const PREFETCH_COUNT_RANGE: RangeInclusive<usize> = 2..=16;

/// The parameters of an evaluation.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The whole suite, which resumed results are checked against.
    pub tasks: Vec<GroundingTask>,
    /// The ids of the tasks to run. `None` runs all of them.
    pub selected_ids: Option<HashSet<String>>,
    pub variants: Vec<Variant>,
    /// Sizes that each image is also fitted to, besides being sent as it is.
    pub resolutions: Vec<Size>,
    /// Number of times that each request is made.
    pub repeats: u32,
    /// Maximum number of open requests.
    pub concurrency: usize,
    pub results: Recorder,
    /// Whether to continue existing results.
    pub resume: bool,
}

/// Why an evaluation stopped early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The endpoint rejected the key, with this message.
    Authentication(String),
    /// The endpoint asked for a wait of over ten minutes.
    RateLimit,
    /// The operator cancelled it.
    Cancelled,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Authentication(message) => write!(f, "authentication failed ({message})"),
            Self::RateLimit => f.write_str("the server asked for a wait of over ten minutes"),
            Self::Cancelled => f.write_str("the evaluation was cancelled"),
        }
    }
}

/// What one call of [`run_evaluation`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvaluationOutcome {
    /// Number of requests that had failed before and were made again.
    pub retried_count: usize,
    /// Number of requests that were not made.
    pub remaining_count: usize,
    /// Why it stopped, if it did so early.
    pub stop_reason: Option<StopReason>,
}

impl EvaluationOutcome {
    /// A sentence about the retried requests, if there were any.
    pub fn describe_retries(&self) -> Option<String> {
        (self.retried_count > 0).then(|| {
            let requests = pluralize(self.retried_count, "failed request");
            format!("Retried {requests}. The earlier failures are in {RETRY_LOG_FILE}.")
        })
    }

    /// The cause of an early stop, and the number of requests that were not made.
    pub fn describe_stop(&self) -> Option<String> {
        let requests = pluralize(self.remaining_count, "request");
        self.stop_reason.as_ref().map(|reason| format!("stopped with {requests} left: {reason}"))
    }
}

/// The requests that share one image: one task at one resolution.
struct RequestBatch {
    task: GroundingTask,
    bounds: Option<Size>,
    requests: Vec<Request>,
}

struct Request {
    id: String,
    variant: Rc<Variant>,
    repeat: u32,
}

/// A finished request, which has not been recorded yet.
struct FinishedRequest {
    id: String,
    trial: Trial,
}

impl Evaluation {
    pub fn request_count(&self) -> usize {
        let task_count = self.tasks.iter().filter(|task| self.is_selected(task)).count();
        task_count * self.variants.len() * self.distinct_bounds().len() * self.repeats as usize
    }

    fn is_selected(&self, task: &GroundingTask) -> bool {
        self.selected_ids.as_ref().is_none_or(|ids| ids.contains(&task.id))
    }

    /// `None` for the original size, then each resolution once.
    fn distinct_bounds(&self) -> Vec<Option<Size>> {
        let mut seen = HashSet::new();
        let resolutions = self.resolutions.iter().copied().filter(|size| seen.insert(*size));
        [None].into_iter().chain(resolutions.map(Some)).collect()
    }

    fn open_results(&self, client: &Client) -> Result<ResultsDirectory<'_>, EndpointError> {
        let endpoint = &client.endpoint;
        let mut settings = json!({
            "version": 1,
            "api": endpoint.api,
            "model": endpoint.model,
            "extra": endpoint.extra,
            "variants": self.variants,
        });
        if let Some(detail) = endpoint.image_detail() {
            settings[DETAIL_SETTING] = json!(detail);
        }
        redaction::redact_strings(&mut settings, &redaction::redact);
        if self.results.is_unused() {
            ResultsDirectory::create(&self.results, &settings)
        } else if self.resume {
            ResultsDirectory::resume(&self.results, &settings)
        } else {
            Err(EndpointError::DirectoryExists { directory: self.results.directory.clone() })
        }
    }

    /// Lists the requests that have no response in `results`. Fails if those are of another suite.
    fn plan_batches(&self, results: &ResultsDirectory) -> Result<Vec<RequestBatch>, EndpointError> {
        let task_ids = assign_task_ids(&self.tasks, results.trace.iter().map(|line| &line.fields))
            .map_err(|reason| EndpointError::CannotResume {
                directory: self.results.directory.clone(),
                reason,
            })?;
        let completed_ids = results.completed_ids();
        let variants_by_bounds: Vec<_> = (self.distinct_bounds().into_iter())
            .map(|bounds| (bounds, self.name_variants(bounds)))
            .collect();
        let mut batches = Vec::new();
        for (task, id) in self.tasks.iter().zip(task_ids).filter(|(task, _)| self.is_selected(task))
        {
            for (bounds, variants) in &variants_by_bounds {
                let mut requests = Vec::new();
                for variant in variants {
                    requests.extend((1..=self.repeats).map(|repeat| Request {
                        id: format!("{id}-{}-{repeat:02}", variant.name),
                        variant: variant.clone(),
                        repeat,
                    }));
                }
                requests.retain(|request| !completed_ids.contains(request.id.as_str()));
                if !requests.is_empty() {
                    let task = GroundingTask { id: id.clone(), ..task.clone() };
                    batches.push(RequestBatch { task, bounds: *bounds, requests });
                }
            }
        }
        Ok(batches)
    }

    /// The variants, with `bounds` appended to their names.
    fn name_variants(&self, bounds: Option<Size>) -> Vec<Rc<Variant>> {
        self.variants.iter().map(|variant| Rc::new(variant.with_bounds(bounds))).collect()
    }
}

/// Runs an evaluation, and writes each result as it arrives.
///
/// Resuming repeats the requests that ended in an error or a timeout. Their earlier lines move from
/// the trace to the retry log, so each request counts once. Cancellation abandons the open
/// requests, which a resumed evaluation makes again.
pub async fn run_evaluation(
    client: &Client,
    plan: &Evaluation,
    progress: Progress<'_>,
    cancel: &CancellationToken,
) -> Result<EvaluationOutcome, EndpointError> {
    let results = plan.open_results(client)?;
    let batches = plan.plan_batches(&results)?;
    let requests = batches.iter().flat_map(|batch| &batch.requests);
    let mut unsent_ids: HashSet<_> = requests.map(|request| request.id.clone()).collect();
    let failed_ids = results.failed_ids();
    let retry_ids: HashSet<_> =
        unsent_ids.iter().filter(|id| failed_ids.contains(id.as_str())).cloned().collect();
    results.archive_failures(&retry_ids)?;

    let request_count = plan.request_count();
    tracing::debug!(request_count, unsent_count = unsent_ids.len(), "starting the evaluation");
    let (sender, mut receiver) = mpsc::unbounded_channel::<FinishedRequest>();
    let authentication_error = OnceCell::new();
    let requests = send_requests(client, plan, batches, sender, &authentication_error);
    // The writer is not cancellable, so that every finished request is recorded.
    let write_results = async {
        while let Some(FinishedRequest { id, trial }) = receiver.recv().await {
            trial.record(&plan.results).await.inspect_err(|_| receiver.close())?;
            unsent_ids.remove(&id);
            progress(request_count - unsent_ids.len(), request_count);
        }
        Ok::<_, io::Error>(())
    };
    // Dropping `requests` drops the sender, which ends the writer.
    let run_requests = async { cancel.run_until_cancelled(requests).await.unwrap_or(Ok(())) };
    let (send_result, write_result) = tokio::join!(run_requests, write_results);
    let restore_result = results.restore_failures(&retry_ids, &unsent_ids);
    write_result.and(send_result).and(restore_result)?;

    let stop_reason = match authentication_error.into_inner() {
        Some(message) => Some(StopReason::Authentication(message)),
        None if unsent_ids.is_empty() => None,
        None if client.is_rate_limited() => Some(StopReason::RateLimit),
        None => Some(StopReason::Cancelled),
    };
    Ok(EvaluationOutcome {
        retried_count: retry_ids.difference(&unsent_ids).count(),
        remaining_count: unsent_ids.len(),
        stop_reason,
    })
}

/// Makes the requests of `batches`. After an authentication error, only open requests finish.
async fn send_requests(
    client: &Client,
    plan: &Evaluation,
    batches: Vec<RequestBatch>,
    sender: mpsc::UnboundedSender<FinishedRequest>,
    authentication_error: &OnceCell<String>,
) -> io::Result<()> {
    let should_continue =
        || authentication_error.get().is_none() && !sender.is_closed() && !client.is_rate_limited();
    let prepare_batch = async |batch: RequestBatch| {
        let RequestBatch { task, bounds, requests } = batch;
        let recorder = plan.results.clone();
        let prepared = Rc::new(run_blocking(move || task.prepare(bounds, &recorder)).await?);
        let requests = requests.into_iter().map(move |request| Ok((prepared.clone(), request)));
        Ok::<_, io::Error>(stream::iter(requests))
    };
    let send_request = async |(prepared, request): (Rc<PreparedTask>, Request)| {
        if should_continue() {
            client.wait_for_retry_deadline().await;
        }
        if !should_continue() {
            return Ok(());
        }
        let mut trial = Trial::run(&prepared, client, &request.variant).await;
        if trial.exchange.is_authentication_error
            && let Some(failure) = &trial.exchange.failure
        {
            authentication_error.get_or_init(|| failure.message().into());
        }
        trial.step.external_id = Some(request.id.clone());
        trial.step.metadata_mut().repeat = Some(request.repeat);
        // The channel closes only after a write error, which the writer reports.
        sender
            .send(FinishedRequest { id: request.id, trial })
            .map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))
    };
    // Images are prepared ahead, on other threads, while requests are open.
    stream::iter(batches.into_iter().take_while(|_| should_continue()))
        .map(prepare_batch)
        .buffered(
            plan.concurrency.clamp(*PREFETCH_COUNT_RANGE.start(), *PREFETCH_COUNT_RANGE.end()),
        )
        .try_flatten()
        .try_for_each_concurrent(plan.concurrency.max(1), send_request)
        .await
}
