//! Plans and runs a probe of several endpoints.

use crate::{
    analysis::ScoredRun,
    endpoint::{self, Client, EndpointError, Probe, ProbeReport, Progress},
    geometry::Size,
    support::{CancellationToken, runtime},
    trace::Recorder,
};

/// The images that a probe sends.
#[derive(Clone, Debug)]
pub enum ProbeImages {
    /// Test images of these sizes.
    Generated(Vec<Size>),
    /// The screenshots and targets of this run.
    Suite(Box<ScoredRun>),
}

/// `images` must outlive the plan, since dropping a suite deletes its unpacked screenshots.
pub fn plan_probe(images: &ProbeImages, concurrency: usize) -> Result<Probe, EndpointError> {
    let plan = Probe { concurrency, ..Probe::default() };
    match images {
        ProbeImages::Generated(sizes) => Ok(Probe { sizes: sizes.clone(), ..plan }),
        ProbeImages::Suite(suite) => {
            Ok(Probe { suite_tasks: endpoint::collect_tasks(suite)?, ..plan })
        }
    }
}

/// Probes each client in turn, and yields its report. It ends early on cancellation.
pub fn probe_endpoints(
    clients: &[Client],
    plan: &Probe,
    recorder: &Recorder,
    progress: Progress,
    cancellation: &CancellationToken,
) -> impl Iterator<Item = Result<ProbeReport, EndpointError>> {
    clients.iter().take_while(|_| !cancellation.is_cancelled()).map(move |client| {
        runtime::block_on(endpoint::run_probe(client, plan, recorder, progress, cancellation))
    })
}
