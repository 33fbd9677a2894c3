//! The workflows that both front ends run. Each blocks until it is done.

mod compare;
mod evaluate;
mod open;
mod probe;
mod replay;
mod saved_endpoints;
mod send;
mod variant_report;

pub use compare::{ComparisonSide, Regression, RunComparison, UnknownVariant};
pub use evaluate::{
    CustomPrompt, EvaluationError, EvaluationRequest, EvaluationResult, TaskSelection,
    VariantChoice, evaluate, plan_evaluation,
};
pub use open::{OpenRequest, add_remembered_mappings, load_run};
pub use probe::{ProbeImages, plan_probe, probe_endpoints};
pub use replay::{
    ConfirmedSteps, Divergence, ReplayAction, ReplayEnd, ReplayProgress, ReplayReport,
    ReplayRequest, SentStep, create_replay_recording, describe_step, find_replayable_steps, replay,
};
pub use saved_endpoints::{OriginalEndpoint, ProbeUpdate, save_endpoint, save_probe};
pub use send::{PointChoice, SendOptions, StepInput, list_point_choices};
pub use variant_report::VariantReport;
