//! The saved endpoints, and the probes, questions and evaluations that use them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, anyhow};
use secrecy::SecretString;

use super::{
    Application, EndpointCommand, TaskKind,
    document::{DocumentMessage, SelectionUpdate},
    settings::DiagnosticPolicy,
    tasks::TaskMessage,
    workflow::{
        self, EvaluationRequest, OriginalEndpoint, ProbeImages, ProbeUpdate, VariantReport,
    },
};
use crate::{
    analysis::{Breakdown, compute_breakdowns},
    endpoint::{
        self, AskResult, Client, Endpoint, EndpointError, EvaluationOutcome, GroundingTask,
        ProbeReport, ResponseMode, Variant,
    },
    model::{Provenance, StepId},
    support::runtime,
};

/// An evaluation's summary has the totals and the first breakdown, which is by variant.
const SUMMARY_BREAKDOWN_COUNT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestLimits {
    pub concurrency: usize,
    pub timeout: Duration,
}

impl Default for RequestLimits {
    fn default() -> Self {
        Self { concurrency: 4, timeout: Duration::from_secs(120) }
    }
}

#[derive(Clone)]
pub struct FinishedProbe {
    pub reports: Vec<ProbeReport>,
    /// What each probe did to its saved endpoint, by name.
    pub updates: HashMap<String, ProbeUpdate>,
    pub run_directory: PathBuf,
}

pub struct FinishedEvaluation {
    pub breakdowns: Vec<Breakdown>,
    pub variants: Vec<VariantReport>,
    pub first_error: Option<String>,
    pub results_directory: PathBuf,
    pub outcome: EvaluationOutcome,
}

pub(super) struct Answers {
    step_id: StepId,
    results: Vec<AskResult>,
}

/// A key that was typed. It is valid only for the base URL that it was typed for.
struct TypedKey {
    base_url: String,
    key: SecretString,
}

#[derive(Default)]
pub struct Endpoints {
    pub saved: BTreeMap<String, Endpoint>,
    /// The names of the endpoints that requests go to.
    pub enabled: BTreeSet<String>,
    pub limits: RequestLimits,
    pub last_probe: Option<FinishedProbe>,
    pub last_evaluation: Option<FinishedEvaluation>,
    last_answers: Option<Answers>,
    typed_keys: HashMap<String, TypedKey>,
}

pub(super) enum EndpointMessage {
    Probed(FinishedProbe),
    Answered(Answers),
    Evaluated(FinishedEvaluation),
}

impl From<EndpointMessage> for TaskMessage {
    fn from(message: EndpointMessage) -> Self {
        Self::Endpoint(message)
    }
}

/// What a task needs to create a client, which may block on loading certificates.
struct ClientConfig {
    name: String,
    endpoint: Endpoint,
    key: Option<SecretString>,
    timeout: Duration,
}

fn create_clients(configs: Vec<ClientConfig>) -> Result<Vec<Client>, EndpointError> {
    let create = |config: ClientConfig| {
        Client::new(&config.name, &config.endpoint, config.key, config.timeout)
    };
    configs.into_iter().map(create).collect()
}

impl Endpoints {
    /// The key that was typed for the endpoint `name`, unless its base URL has changed since.
    pub fn typed_key(&self, name: &str) -> Option<&SecretString> {
        let typed = self.typed_keys.get(name)?;
        (self.saved.get(name)?.base_url == typed.base_url).then_some(&typed.key)
    }

    /// The latest answers, if they are about the step with `step_id`.
    pub fn answers(&self, step_id: StepId) -> &[AskResult] {
        match &self.last_answers {
            Some(answers) if answers.step_id == step_id => &answers.results,
            _ => &[],
        }
    }

    pub(super) fn replace_saved(&mut self, saved: BTreeMap<String, Endpoint>) {
        self.enabled.retain(|name| saved.contains_key(name));
        if self.saved.is_empty() && saved.len() == 1 {
            self.enabled.extend(saved.keys().cloned());
        }
        self.saved = saved;
    }

    fn list_client_configs(&self) -> Vec<ClientConfig> {
        let enabled = self.saved.iter().filter(|(name, _)| self.enabled.contains(*name));
        let configs = enabled.map(|(name, endpoint)| ClientConfig {
            name: name.clone(),
            endpoint: endpoint.clone(),
            key: self.typed_key(name).cloned(),
            timeout: self.limits.timeout,
        });
        configs.collect()
    }
}

impl Application {
    pub fn endpoints(&self) -> &Endpoints {
        &self.endpoints
    }

    pub(super) fn execute_endpoint_command(&mut self, command: EndpointCommand) {
        match command {
            EndpointCommand::Save { original, name, endpoint, key } => {
                self.save_endpoint(original.map(|original| *original), name, endpoint, key);
            }
            EndpointCommand::Remove(name) => self.remove_endpoint(name),
            EndpointCommand::SetEnabled { name, is_enabled: true } => {
                self.endpoints.enabled.insert(name);
            }
            EndpointCommand::SetEnabled { name, is_enabled: false } => {
                self.endpoints.enabled.remove(&name);
            }
            EndpointCommand::SetLimits(limits) => self.endpoints.limits = limits,
            EndpointCommand::Probe(images) => self.start_probe(images),
            EndpointCommand::Ask { instruction, variant_name, response_mode } => {
                self.ask(instruction, variant_name, response_mode)
            }
            EndpointCommand::Evaluate(request) => self.start_evaluation(request),
        }
    }

    pub(super) fn apply_endpoint_message(&mut self, message: EndpointMessage) {
        match message {
            EndpointMessage::Probed(probe) => {
                self.endpoints.last_probe = Some(probe);
                self.load_settings(DiagnosticPolicy::Ignore);
            }
            EndpointMessage::Answered(answers) => self.endpoints.last_answers = Some(answers),
            EndpointMessage::Evaluated(evaluation) => {
                self.endpoints.last_evaluation = Some(evaluation)
            }
        }
    }

    fn save_endpoint(
        &mut self,
        original: Option<OriginalEndpoint>,
        name: String,
        endpoint: Endpoint,
        key: Option<SecretString>,
    ) {
        let mut typed_key = key.map(|key| TypedKey { base_url: endpoint.base_url.clone(), key });
        let mut merged = endpoint.clone();
        if let Some(original) = &original {
            typed_key = typed_key.or(self.endpoints.typed_keys.remove(&original.name));
            self.endpoints.enabled.remove(&original.name);
            if let Some(current) = self.endpoints.saved.remove(&original.name) {
                merged = current.merge_edit(Some(&original.endpoint), merged);
            }
        }
        if let Some(typed_key) = typed_key {
            self.endpoints.typed_keys.insert(name.clone(), typed_key);
        }
        self.endpoints.saved.insert(name.clone(), merged);
        self.endpoints.enabled.insert(name.clone());
        self.store_write_count += 1;
        let store = self.store.clone();
        self.tasks.queue_store_access(move |_| {
            Ok(workflow::save_endpoint(&store, &name, original.as_ref(), endpoint)?)
        });
    }

    fn remove_endpoint(&mut self, name: String) {
        self.endpoints.saved.remove(&name);
        self.endpoints.enabled.remove(&name);
        self.endpoints.typed_keys.remove(&name);
        self.store_entry::<Endpoint>(name, None);
    }

    fn start_probe(&mut self, images: ProbeImages) {
        let configs = self.endpoints.list_client_configs();
        let concurrency = self.endpoints.limits.concurrency;
        let recorder = self.store.create_recorder("probe");
        let store = self.store.clone();
        self.endpoints.last_probe = None;
        self.tasks.spawn(TaskKind::Probe, move |task| {
            let plan = workflow::plan_probe(&images, concurrency)?;
            let clients = create_clients(configs)?;
            let progress = |completed, total| task.report_progress(completed, Some(total));
            let mut finished = FinishedProbe {
                reports: Vec::new(),
                updates: HashMap::new(),
                run_directory: recorder.directory.clone(),
            };
            let reports = workflow::probe_endpoints(
                &clients,
                &plan,
                &recorder,
                &progress,
                &task.cancellation,
            );
            for (client, report) in clients.iter().zip(reports) {
                let report = report?;
                let update = if task.cancellation.is_cancelled() {
                    Ok(ProbeUpdate::Unchanged)
                } else {
                    workflow::save_probe(&store, client, &report)
                };
                finished.reports.push(report);
                if let Ok(update) = update {
                    finished.updates.insert(client.name.clone(), update);
                }
                // The report is shown even if it could not be saved.
                task.send_always(EndpointMessage::Probed(finished.clone()));
                update?;
            }
            Ok(())
        });
    }

    fn ask(&mut self, instruction: String, variant_name: String, response_mode: ResponseMode) {
        let Some(step) = self.selected_step().map(|selected| selected.step.into_owned()) else {
            return;
        };
        let (Some(image), Some(size)) = (step.image, step.size) else {
            return self.report_error(anyhow!("this step has no screenshot to send"));
        };
        // The step's target belongs to its own instruction.
        let is_same_instruction =
            step.instruction.is_none_or(|recorded| recorded.trim() == instruction.trim());
        let target = if is_same_instruction { step.target } else { None };
        let grounding_task =
            GroundingTask { id: Provenance::ASKED_TASK.into(), instruction, image, size, target };
        let configs = self.endpoints.list_client_configs();
        let session = self.session();
        self.tasks.spawn(TaskKind::Ask, move |task| {
            let clients = create_clients(configs)?;
            let variant = Variant::from_name(&variant_name, response_mode)?;
            let results = runtime::block_on(endpoint::ask_models(
                &clients,
                grounding_task,
                &variant,
                &session,
                &task.cancellation,
            ))?;
            task.send(EndpointMessage::Answered(Answers { step_id: step.id, results }));
            task.send(DocumentMessage::StepRecorded { session, selection: SelectionUpdate::Keep });
            Ok(())
        });
    }

    fn start_evaluation(&mut self, request: EvaluationRequest) {
        let configs = self.endpoints.list_client_configs();
        let concurrency = self.endpoints.limits.concurrency;
        let suite = self.scored_run().clone();
        let default_output = self.store.create_recorder("eval");
        self.tasks.spawn(TaskKind::Evaluate, move |task| {
            let plan = workflow::plan_evaluation(&suite, request, concurrency, default_output)?;
            let client = create_clients(configs)?.pop().context("no endpoint is enabled")?;
            let progress = |completed, total| task.report_progress(completed, Some(total));
            let result = workflow::evaluate(&client, &plan, &progress, &task.cancellation)?;
            let mut breakdowns =
                compute_breakdowns(&result.results, &result.results.step_indices());
            breakdowns.truncate(SUMMARY_BREAKDOWN_COUNT);
            task.send_always(EndpointMessage::Evaluated(FinishedEvaluation {
                breakdowns,
                first_error: result.find_first_error().map(Into::into),
                variants: result.variants,
                results_directory: plan.results.directory,
                outcome: result.outcome,
            }));
            Ok(())
        });
    }
}
