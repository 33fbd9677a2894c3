//! Watches the open run's files.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use notify_debouncer_mini::{
    Config, DebounceEventResult, DebouncedEventBatch, new_debouncer_opt,
    notify::{self, EventKindMask, RecommendedWatcher, RecursiveMode},
};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::DocumentMessage;
use crate::{app::tasks::TaskContext, support::runtime};

/// How long changes are collected before they are delivered together.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(200);
/// The pauses between deliveries while files keep changing. The last one repeats.
const BACKOFF_INTERVALS: [Duration; 3] =
    [Duration::from_millis(400), Duration::from_millis(800), Duration::from_millis(1600)];

/// Delivers the paths that change under `roots`, until the task is cancelled.
///
/// `recently_read` are delivered once at the start, since they may have changed before it.
pub fn watch_files(
    roots: &[PathBuf],
    recently_read: Vec<PathBuf>,
    task: &TaskContext,
) -> anyhow::Result<()> {
    let config = Config::default()
        .with_timeout(DEBOUNCE_INTERVAL)
        .with_notify_config(notify::Config::default().with_event_kinds(EventKindMask::CORE));
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let all_roots = roots.to_vec();
    let handle_events = move |result: DebounceEventResult| {
        let paths = match result {
            Ok(DebouncedEventBatch::Events(events)) => {
                events.into_iter().map(|event| event.path).collect()
            }
            // The system dropped events, so anything may have changed.
            Ok(_) => all_roots.clone(),
            Err(error) => return tracing::warn!(%error, "watching the run's files failed"),
        };
        // The receiver is gone once the run has been closed.
        sender.send(paths).ok();
    };
    let mut debouncer = new_debouncer_opt::<_, RecommendedWatcher>(config, handle_events)?;
    for root in roots {
        // A file's directory is watched, since the file may be replaced and has screenshots beside it.
        let result = match root.parent() {
            Some(directory) if root.is_file() => {
                debouncer.watcher().watch(directory, RecursiveMode::NonRecursive)
            }
            _ => debouncer.watcher().watch(root, RecursiveMode::Recursive),
        };
        result.with_context(|| format!("{} cannot be followed as it grows", root.display()))?;
    }
    if !recently_read.is_empty() {
        task.send(DocumentMessage::FilesChanged(recently_read));
    }
    runtime::block_on(task.cancellation.run_until_cancelled(deliver_changes(&mut receiver, task)));
    Ok(())
}

/// Delivers an isolated change at once, and backs off while changes continue, since each delivery
/// makes a front end redraw.
async fn deliver_changes(receiver: &mut UnboundedReceiver<Vec<PathBuf>>, task: &TaskContext) {
    let mut backoff_index = 0;
    while let Some(mut paths) = receiver.recv().await {
        while let Ok(later_paths) = receiver.try_recv() {
            paths.extend(later_paths);
        }
        paths.sort_unstable();
        paths.dedup();
        task.send(DocumentMessage::FilesChanged(paths));
        tokio::time::sleep(BACKOFF_INTERVALS[backoff_index]).await;
        backoff_index = if receiver.is_empty() {
            0
        } else {
            (backoff_index + 1).min(BACKOFF_INTERVALS.len() - 1)
        };
    }
}
