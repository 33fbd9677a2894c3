//! Requests known points in pixels, until the scale of the predictions converges.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    io,
};

use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use super::{
    Client, EndpointError, GroundingTask, ProbeReport, Progress, ResponseMode, Variant,
    probe_size::Measurements,
    run_blocking,
    task::{PreparedTask, SavedImage},
    test_image,
    trial::Trial,
};
use crate::{
    geometry::{Size, Target},
    support::CancellationToken,
    trace::Recorder,
};

/// Number of requests that each size gets before convergence is first checked.
pub(super) const INITIAL_BATCH_SIZE: usize = 6;
/// Number of requests between further convergence checks.
const BATCH_SIZE: usize = 3;

/// The parameters of a probe.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The sizes of the generated images.
    pub sizes: Vec<Size>,
    /// The operator's screenshots and targets. If there are any, no image is generated.
    pub suite_tasks: Vec<GroundingTask>,
    /// Maximum number of requests for one size.
    pub budget: usize,
    /// Maximum number of open requests.
    pub concurrency: usize,
}

impl Default for Probe {
    fn default() -> Self {
        Self { sizes: Self::SIZES.into(), suite_tasks: Vec::new(), budget: 32, concurrency: 4 }
    }
}

#[derive(Clone, Copy)]
struct SizeBudget {
    size: Size,
    max_request_count: usize,
}

impl Probe {
    /// A control that no known resize rule shrinks, then sizes that distinguish the rules.
    pub const SIZES: [Size; 4] =
        [Size::new(1280, 720), Size::new(1920, 1080), Size::new(1080, 2400), Size::new(3840, 2160)];

    /// The minimum and the maximum number of requests to one endpoint.
    pub fn request_count_range(&self) -> [usize; 2] {
        let budgets = self.compute_budgets();
        let max_counts = budgets.iter().map(|budget| budget.max_request_count);
        [max_counts.clone().map(|count| count.min(INITIAL_BATCH_SIZE)).sum(), max_counts.sum()]
    }

    fn tasks_of_size(&self, size: Size) -> impl Iterator<Item = &GroundingTask> {
        self.suite_tasks.iter().filter(move |task| task.size == size)
    }

    fn compute_budgets(&self) -> Vec<SizeBudget> {
        let has_suite = !self.suite_tasks.is_empty();
        let mut sizes = if has_suite {
            self.suite_tasks.iter().map(|task| task.size).collect()
        } else {
            self.sizes.clone()
        };
        let mut seen_sizes = HashSet::new();
        sizes.retain(|size| seen_sizes.insert(*size));
        let to_budget = |size| {
            let max_request_count = if has_suite {
                self.tasks_of_size(size).count().min(self.budget)
            } else {
                self.budget
            };
            SizeBudget { size, max_request_count }
        };
        sizes.into_iter().map(to_budget).collect()
    }
}

/// Probes one endpoint, and records every request as a step.
///
/// After cancellation, the report covers the requests that finished.
pub async fn run_probe(
    client: &Client,
    plan: &Probe,
    recorder: &Recorder,
    progress: Progress<'_>,
    cancel: &CancellationToken,
) -> Result<ProbeReport, EndpointError> {
    let [_, max_request_count] = plan.request_count_range();
    let runner = ProbeRunner {
        client,
        plan,
        recorder,
        progress,
        cancel,
        variant: Variant::from_name("pixel", ResponseMode::Text)?,
        semaphore: Semaphore::new(plan.concurrency.max(1)),
        finished_count: Cell::new(0),
        max_request_count: Cell::new(max_request_count),
    };
    let budgets = plan.compute_budgets().into_iter();
    let measurements = try_join_all(budgets.map(|budget| runner.measure_size(budget))).await?;
    Ok(ProbeReport::new(client, measurements))
}

struct ProbeRunner<'a> {
    client: &'a Client,
    plan: &'a Probe,
    recorder: &'a Recorder,
    progress: Progress<'a>,
    cancel: &'a CancellationToken,
    variant: Variant,
    semaphore: Semaphore,
    finished_count: Cell<usize>,
    /// Decreases when a size converges within its budget.
    max_request_count: Cell<usize>,
}

impl ProbeRunner<'_> {
    async fn measure_size(&self, budget: SizeBudget) -> io::Result<Measurements> {
        let SizeBudget { size, max_request_count } = budget;
        let measurements = RefCell::new(Measurements::new(size));
        let mut request_count = 0;
        while request_count < max_request_count
            && !measurements.borrow().has_converged()
            && !self.client.is_rate_limited()
            && !self.cancel.is_cancelled()
        {
            let batch_end =
                (request_count + BATCH_SIZE).max(INITIAL_BATCH_SIZE).min(max_request_count);
            let batch = request_count..batch_end;
            try_join_all(batch.map(|index| self.measure_point(size, index, &measurements))).await?;
            request_count = batch_end;
        }
        self.max_request_count.update(|count| count - (max_request_count - request_count));
        Ok(measurements.into_inner())
    }

    async fn measure_point(
        &self,
        size: Size,
        index: usize,
        measurements: &RefCell<Measurements>,
    ) -> io::Result<()> {
        // Only the request is cancellable, so that every measured point is also recorded.
        let request = self.send_request(size, index, measurements);
        if let Some(trial) = self.cancel.run_until_cancelled(request).await.unwrap_or(Ok(None))? {
            measurements.borrow_mut().add_trial(&trial);
            trial.record(self.recorder).await?;
            self.finished_count.update(|count| count + 1);
            (self.progress)(self.finished_count.get(), self.max_request_count.get());
        }
        Ok(())
    }

    /// Returns `None` if the request is skipped.
    async fn send_request(
        &self,
        size: Size,
        index: usize,
        measurements: &RefCell<Measurements>,
    ) -> io::Result<Option<Trial>> {
        let suite_task = self.plan.tasks_of_size(size).nth(index).cloned();
        let recorder = self.recorder.clone();
        let task = run_blocking(move || match suite_task {
            Some(task) => task.prepare(None, &recorder),
            None => generate_task(size, index, &recorder),
        })
        .await?;
        let _permit = self.semaphore.acquire().await;
        self.client.wait_for_retry_deadline().await;
        if self.client.is_rate_limited() || measurements.borrow().should_abort() {
            return Ok(None);
        }
        Ok(Some(Trial::run(&task, self.client, &self.variant).await))
    }
}

fn generate_task(size: Size, index: usize, recorder: &Recorder) -> io::Result<PreparedTask> {
    let image = test_image::generate(size, index)?;
    Ok(PreparedTask {
        id: format!("{}x{}-{}", size.width(), size.height(), index + 1),
        instruction: test_image::INSTRUCTION.into(),
        size,
        target: Some(Target::from_box(image.button_bounds)),
        image: Ok(SavedImage::save(&image.png, recorder)?),
    })
}
