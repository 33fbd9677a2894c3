//! One request for one task, as a step and as a result line.

use std::{borrow::Cow, io, sync::Arc};

use serde_json::{Map, Value, json};

use super::{Client, HttpExchange, NoAnswer, Variant, run_blocking, task::PreparedTask};
use crate::{
    action,
    analysis::{Outcome, ResolvedSpace, ScoredStep, SpaceSource},
    model::{Failure, Origin, Provenance, Step},
    protocol::{ModelRequest, ModelResponse},
    support::redaction,
    trace::{self, Recorder},
};

/// The tag of a step that holds the image's `detail`.
const DETAIL_TAG: &str = "detail";

pub(super) struct Trial {
    pub step: Step,
    pub exchange: HttpExchange,
    /// Why a request that succeeded has no complete answer.
    pub no_answer: Option<NoAnswer>,
    image_path: Option<String>,
}

impl Trial {
    /// Sends one request. A task with an unreadable image fails without one.
    pub async fn run(task: &PreparedTask, client: &Client, variant: &Variant) -> Self {
        let exchange = match &task.image {
            Ok(image) => {
                let request = ModelRequest {
                    system: &variant.system,
                    prompt: &variant.format_prompt(&task.instruction, task.size),
                    media_type: image.media_type,
                    image_base64: &image.base64,
                    detail: client.endpoint.detail,
                    tool: variant.tool.as_ref(),
                };
                client.send_request(request).await
            }
            Err(error) => {
                let message = format!("the screenshot was not sent: {error}");
                HttpExchange { failure: Some(Failure::Error(message.into())), ..Default::default() }
            }
        };
        let step = build_step(task, client, variant, &exchange);
        let no_answer = match exchange.failure {
            Some(_) => None,
            None => NoAnswer::detect(client, &exchange.response, &step),
        };
        Self {
            step,
            no_answer,
            exchange,
            image_path: task.image.as_ref().ok().map(|image| image.path.clone()),
        }
    }

    /// Scores the step in the variant's coordinate space.
    pub fn score(&self) -> ScoredStep<'_> {
        let space = self.step.origin.space.unwrap_or_default();
        ScoredStep::new(
            Cow::Borrowed(&self.step),
            ResolvedSpace { space, source: SpaceSource::Declared },
        )
    }

    pub async fn record(&self, recorder: &Recorder) -> io::Result<()> {
        let line = self.to_line();
        let recorder = recorder.clone();
        run_blocking(move || recorder.append(line)).await
    }

    /// The result line, with secrets redacted.
    fn to_line(&self) -> Map<String, Value> {
        let scored_step = self.score();
        let ModelResponse { usage, model, .. } = &self.exchange.response;
        let mut line = trace::serialize_step(&self.step, self.image_path.as_deref(), None);
        line.insert("argument".into(), json!(self.step.action.points));
        line.insert("normalized".into(), json!(scored_step.normalized()));
        if scored_step.outcome.is_scored() {
            line.insert("hit".into(), json!(scored_step.outcome == Outcome::Hit));
        }
        let usage = json!({
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "model": model,
        });
        line.insert("usage".into(), usage);
        line.values_mut().for_each(|value| redaction::redact_strings(value, &redaction::redact));
        line
    }
}

fn build_step(
    task: &PreparedTask,
    client: &Client,
    variant: &Variant,
    exchange: &HttpExchange,
) -> Step {
    let mut step = Step::new(Arc::new(Origin {
        model: Some(client.name.clone()),
        space: Some(variant.space),
        variant: Some(variant.name.clone()),
        ..Origin::generated(Provenance::Trace)
    }));
    step.instruction = Some(task.instruction.clone());
    step.size = Some(task.size);
    step.target = task.target.clone();
    step.failure = exchange.failure.clone();

    let response = &exchange.response;
    let response_text = if response.tool_calls.is_empty() {
        client.redact(&response.text)
    } else {
        client.redact(&response.tool_calls.join("\n"))
    };
    match action::parse(&response_text, action::ActionFormat::for_model(&client.endpoint.model)) {
        Ok(action) => {
            step.action = action;
            step.response = (!response_text.is_empty()).then_some(response_text);
        }
        Err(error) => step.failure = Some(Failure::Rejected(error.to_string().into())),
    }
    step.action.is_truncated |= response.is_truncated;

    let metadata = step.metadata_mut();
    metadata.task = Some(task.id.clone());
    if let Some(detail) = client.endpoint.image_detail() {
        metadata.tags.push((DETAIL_TAG.into(), <&str>::from(detail).into()));
    }
    metadata.latency_ms = Some((exchange.latency.as_secs_f64() * 1000.0).round());
    step
}
