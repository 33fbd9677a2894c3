//! Vision endpoints: asking for a point, probing for hidden rescaling, evaluating on a suite, and
//! recording an agent's traffic.
//!
//! The `async` functions need a tokio runtime with I/O and timers. Their futures are not `Send`,
//! and may block on the disk, so each is driven by `block_on` on a thread of its own.

mod ask;
mod base_url;
mod client;
mod error;
mod eval;
mod http;
mod no_answer;
mod ollama_host;
mod probe;
mod probe_report;
mod probe_size;
pub mod proxy;
mod results;
mod saved_probe;
mod settings;
mod suite_match;
mod task;
mod test_image;
mod trial;
mod variant;

use std::io;

pub use ask::{AskResult, ask_models};
pub use client::{Client, HttpExchange};
pub use error::{EndpointError, ResumeError};
pub use eval::{Evaluation, EvaluationOutcome, StopReason, run_evaluation};
pub use no_answer::{NoAnswer, TokenLimit};
pub use probe::{Probe, run_probe};
pub use probe_report::ProbeReport;
pub use probe_size::{ProbeVerdict, SizeReport};
pub use saved_probe::{AppliedSpace, SavedProbe, SpaceReason};
pub use settings::{Endpoint, SERVER_PRESETS};
pub use task::{GroundingTask, collect_tasks};
pub use variant::{ResponseMode, Variant};

pub use crate::protocol::{Api, Auth, ImageDetail};

/// Receives the number of finished requests, then the maximum total.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// Runs `work` on the runtime's blocking pool, so that open requests make progress.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
