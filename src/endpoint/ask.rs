//! Sends one instruction to several endpoints concurrently.

use std::io;

use futures_util::future::try_join_all;

use super::{
    AppliedSpace, Client, EndpointError, GroundingTask, HttpExchange, NoAnswer, Variant,
    run_blocking, trial::Trial,
};
use crate::{
    analysis::Outcome,
    geometry::{Image, Point},
    support::CancellationToken,
    trace::Recorder,
};

/// The response of one endpoint.
#[derive(Clone, Debug)]
pub struct AskResult {
    /// The endpoint's name.
    pub endpoint_name: String,
    pub exchange: HttpExchange,
    /// The model's text or tool call.
    pub response: Option<String>,
    pub no_answer: Option<NoAnswer>,
    /// The space of the recorded step, which `click` is converted from.
    pub applied_space: AppliedSpace,
    pub click: Option<Point<Image>>,
    pub outcome: Outcome,
}

/// Sends `task` to each client, and records each response as a step.
///
/// Returns the results in the order of `clients`. After cancellation, returns those that finished.
pub async fn ask_models(
    clients: &[Client],
    task: GroundingTask,
    variant: &Variant,
    recorder: &Recorder,
    cancel: &CancellationToken,
) -> Result<Vec<AskResult>, EndpointError> {
    let image_recorder = recorder.clone();
    let task = run_blocking(move || task.prepare(None, &image_recorder)).await?;
    let ask_model = async |client: &Client| -> io::Result<Option<AskResult>> {
        let applied_space = AppliedSpace::select(&client.endpoint, variant, [task.size]);
        let mut variant = variant.clone();
        variant.space = applied_space.space;
        let Some(trial) = cancel.run_until_cancelled(Trial::run(&task, client, &variant)).await
        else {
            return Ok(None);
        };
        trial.record(recorder).await?;
        let scored_step = trial.score();
        Ok(Some(AskResult {
            endpoint_name: client.name.clone(),
            no_answer: trial.no_answer.clone(),
            applied_space,
            click: scored_step.click(),
            outcome: scored_step.outcome,
            exchange: trial.exchange.clone(),
            response: trial.step.response.clone(),
        }))
    };
    Ok(try_join_all(clients.iter().map(ask_model)).await?.into_iter().flatten().collect())
}
