//! Background tasks, with ids, progress and cancellation. A failure or a panic becomes an error.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use anyhow::anyhow;
use tokio_util::sync::DropGuard;

use super::{
    Event, Observer,
    devices::DeviceMessage,
    document::{AnnotationMessage, DocumentMessage},
    endpoints::EndpointMessage,
    recording::RecordingMessage,
    settings::StoredSettings,
};
use crate::{
    analysis::ScreenFinding,
    support::{CancellationToken, runtime},
};

/// Maximum delay before changed progress is shown, so that frequent reports share a frame.
const PROGRESS_DELAY: Duration = Duration::from_millis(80);
/// How long exiting waits for queued writes.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    Open,
    OpenComparison,
    CompareScreens,
    /// Shown only once it reports progress, since it often finds everything cached.
    ReadScreenshots,
    Export,
    Connect,
    Capture,
    ReadElements,
    Send,
    Replay,
    RecordTouch,
    /// Ends by itself, and is not shown.
    CompareLiveScreen,
    Probe,
    Ask,
    Evaluate,
    StartRecording,
    /// Ends by itself, and is not shown.
    Background,
    /// Runs until it is cancelled, and is not shown.
    Service,
}

impl TaskKind {
    /// Input cannot be recalled once it has left, so a send is never cancelled.
    pub fn is_cancellable(self) -> bool {
        self != Self::Send
    }

    fn is_visible(self) -> bool {
        !matches!(self, Self::CompareLiveScreen | Self::Background | Self::Service)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub completed: usize,
    /// `None` while the total is unknown.
    pub total: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct TaskStatus {
    pub id: TaskId,
    pub kind: TaskKind,
    pub progress: Option<Progress>,
}

/// Data that a task delivers to the application.
pub(super) enum TaskMessage {
    /// Passed on to the front end.
    Event(Event),
    Document(Box<DocumentMessage>),
    Annotations(AnnotationMessage),
    ScreenComparison(Vec<ScreenFinding>),
    Settings(Box<StoredSettings>),
    Device(DeviceMessage),
    Endpoint(EndpointMessage),
    Recording(RecordingMessage),
}

pub(super) enum TaskUpdate {
    Message(TaskMessage),
    Finished { task_id: TaskId, result: anyhow::Result<()> },
}

struct Envelope {
    update: TaskUpdate,
    /// The update is dropped if this is cancelled when the update is received.
    cancellation: Option<CancellationToken>,
}

/// A task's connection to the application.
#[derive(Clone)]
pub(super) struct TaskContext {
    pub cancellation: CancellationToken,
    pub observer: Arc<dyn Observer>,
    sender: Sender<Envelope>,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl TaskContext {
    /// Delivers `message`, unless the task is cancelled before the application receives it.
    pub fn send(&self, message: impl Into<TaskMessage>) {
        self.post(TaskUpdate::Message(message.into()), Some(self.cancellation.clone()));
    }

    /// Delivers `message` even after cancellation, as for partial results.
    pub fn send_always(&self, message: impl Into<TaskMessage>) {
        self.post(TaskUpdate::Message(message.into()), None);
    }

    fn post(&self, update: TaskUpdate, cancellation: Option<CancellationToken>) {
        if self.sender.send(Envelope { update, cancellation }).is_ok() {
            self.observer.request_poll(Duration::ZERO);
        }
    }

    pub fn report_progress(&self, completed: usize, total: Option<usize>) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Progress { completed, total });
        self.observer.request_poll(PROGRESS_DELAY);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Sleeps for `duration`, or until the task is cancelled.
    pub fn sleep(&self, duration: Duration) {
        runtime::sleep(duration, &self.cancellation);
    }
}

impl From<Event> for TaskMessage {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

/// Cancels its task when it is dropped.
pub(super) struct TaskGuard {
    pub id: TaskId,
    _cancellation: DropGuard,
}

struct RunningTask {
    kind: TaskKind,
    context: TaskContext,
}

type Work = Box<dyn FnOnce() + Send>;

pub(super) struct Tasks {
    observer: Arc<dyn Observer>,
    sender: Sender<Envelope>,
    receiver: Receiver<Envelope>,
    write_queue: Sender<Work>,
    /// The tasks whose completion has not been received.
    running: BTreeMap<TaskId, RunningTask>,
    spawn_count: u64,
}

impl Tasks {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        let (sender, receiver) = mpsc::channel();
        let (write_queue, queued_writes) = mpsc::channel::<Work>();
        runtime::spawn_blocking(move || queued_writes.into_iter().for_each(|write| write()));
        Self { observer, sender, receiver, write_queue, running: BTreeMap::new(), spawn_count: 0 }
    }

    pub fn spawn(
        &mut self,
        kind: TaskKind,
        work: impl FnOnce(&TaskContext) -> anyhow::Result<()> + Send + 'static,
    ) -> TaskId {
        let (task_id, work) = self.register(kind, work);
        runtime::spawn_blocking(work);
        task_id
    }

    /// Spawns a task that is cancelled when the returned guard is dropped.
    #[must_use]
    pub fn spawn_guarded(
        &mut self,
        kind: TaskKind,
        work: impl FnOnce(&TaskContext) -> anyhow::Result<()> + Send + 'static,
    ) -> TaskGuard {
        let id = self.spawn(kind, work);
        let cancellation = self.running[&id].context.cancellation.clone();
        TaskGuard { id, _cancellation: cancellation.drop_guard() }
    }

    /// Queues work on the data directory. It runs in order, and before the program ends.
    pub fn queue_store_access(
        &mut self,
        work: impl FnOnce(&TaskContext) -> anyhow::Result<()> + Send + 'static,
    ) {
        let (_, work) = self.register(TaskKind::Background, work);
        if self.write_queue.send(work).is_err() {
            tracing::error!("the store's write queue has stopped");
        }
    }

    fn register(
        &mut self,
        kind: TaskKind,
        work: impl FnOnce(&TaskContext) -> anyhow::Result<()> + Send + 'static,
    ) -> (TaskId, Work) {
        self.spawn_count += 1;
        let task_id = TaskId(self.spawn_count);
        let context = TaskContext {
            cancellation: CancellationToken::new(),
            observer: self.observer.clone(),
            sender: self.sender.clone(),
            progress: Arc::default(),
        };
        self.running.insert(task_id, RunningTask { kind, context: context.clone() });
        let run = move || {
            let _span = tracing::debug_span!("task", id = task_id.0, ?kind).entered();
            let result = catch_unwind(AssertUnwindSafe(|| work(&context)))
                .unwrap_or_else(|payload| Err(describe_panic(&*payload)));
            context.post(TaskUpdate::Finished { task_id, result }, None);
        };
        (task_id, Box::new(run))
    }

    pub fn request_poll(&self, delay: Duration) {
        self.observer.request_poll(delay);
    }

    pub fn cancel(&self, task_id: TaskId) {
        if let Some(task) = self.running.get(&task_id)
            && task.kind.is_cancellable()
        {
            task.context.cancellation.cancel();
        }
    }

    pub fn try_receive(&mut self) -> Option<TaskUpdate> {
        let is_current = |envelope: &Envelope| {
            !envelope.cancellation.as_ref().is_some_and(CancellationToken::is_cancelled)
        };
        let update = self.receiver.try_iter().find(is_current)?.update;
        if let TaskUpdate::Finished { task_id, .. } = &update {
            self.running.remove(task_id);
        }
        Some(update)
    }

    pub fn wait_for_writes(&self) {
        let (sender, receiver) = mpsc::channel::<()>();
        let is_queued = self.write_queue.send(Box::new(move || drop(sender))).is_ok();
        if is_queued
            && receiver.recv_timeout(SHUTDOWN_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            tracing::error!("queued writes did not finish within {SHUTDOWN_TIMEOUT:?}");
        }
    }

    pub fn is_running(&self, kind: TaskKind) -> bool {
        self.running.values().any(|task| task.kind == kind)
    }

    pub fn is_busy(&self) -> bool {
        self.running.values().any(|task| task.kind != TaskKind::Service)
    }

    pub fn list_visible(&self) -> impl Iterator<Item = TaskStatus> {
        let visible = self.running.iter().filter(|(_, task)| task.kind.is_visible());
        let statuses = visible.map(|(id, task)| TaskStatus {
            id: *id,
            kind: task.kind,
            progress: *task.context.progress.lock().unwrap_or_else(PoisonError::into_inner),
        });
        statuses.filter(|task| task.kind != TaskKind::ReadScreenshots || task.progress.is_some())
    }
}

fn describe_panic(payload: &(dyn std::any::Any + Send)) -> anyhow::Error {
    let message = payload.downcast_ref::<String>().map(String::as_str);
    let message = message.or(payload.downcast_ref::<&str>().copied());
    anyhow!("a background task panicked: {}", message.unwrap_or("no message"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::Notice;

    struct NoObserver;

    impl Observer for NoObserver {
        fn request_poll(&self, _: Duration) {}
    }

    fn receive_all(tasks: &mut Tasks) -> Vec<TaskUpdate> {
        let mut updates = Vec::new();
        while tasks.is_busy() {
            updates.extend(tasks.try_receive());
            std::thread::yield_now();
        }
        updates
    }

    #[test]
    fn a_panic_becomes_the_error_of_its_task() {
        let mut tasks = Tasks::new(Arc::new(NoObserver));
        let id = tasks.spawn(TaskKind::Export, |_| panic!("index 7"));
        let [TaskUpdate::Finished { task_id, result: Err(error) }] = &receive_all(&mut tasks)[..]
        else {
            panic!("expected one failed completion");
        };
        assert_eq!(*task_id, id);
        assert_eq!(error.to_string(), "a background task panicked: index 7");
    }

    #[test]
    fn a_cancelled_task_delivers_only_its_partial_results() {
        let mut tasks = Tasks::new(Arc::new(NoObserver));
        let id = tasks.spawn(TaskKind::Probe, |task| {
            task.send(Event::Notice(Notice::NothingToUndo));
            task.send_always(Event::Notice(Notice::NothingToRedo));
            Ok(())
        });
        tasks.cancel(id);
        assert!(matches!(
            receive_all(&mut tasks)[..],
            [
                TaskUpdate::Message(TaskMessage::Event(Event::Notice(Notice::NothingToRedo))),
                TaskUpdate::Finished { .. }
            ]
        ));
    }

    #[test]
    fn a_send_is_not_cancelled() {
        let mut tasks = Tasks::new(Arc::new(NoObserver));
        let id = tasks.spawn(TaskKind::Send, |_| Ok(()));
        tasks.cancel(id);
        assert!(!tasks.running[&id].context.is_cancelled());
    }
}
