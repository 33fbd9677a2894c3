//! The progress of an export, and its cancellation.

use std::{
    io,
    sync::{Mutex, PoisonError},
};

use super::ExportError;
use crate::support::CancellationToken;

/// How much of an export is done. A unit is a step or a screenshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExportProgress {
    pub completed: usize,
    pub total: usize,
}

/// Receives each change of an export's progress, from any thread and in order.
pub type ProgressCallback<'a> = &'a (dyn Fn(ExportProgress) + Sync);

pub struct ProgressTracker<'a> {
    cancellation: &'a CancellationToken,
    callback: Option<ProgressCallback<'a>>,
    progress: Mutex<ExportProgress>,
}

impl<'a> ProgressTracker<'a> {
    pub fn new(
        cancellation: &'a CancellationToken,
        callback: Option<ProgressCallback<'a>>,
    ) -> Self {
        Self { cancellation, callback, progress: Mutex::default() }
    }

    /// Announces `unit_count` more units of work.
    pub fn add_work(&self, unit_count: usize) {
        self.update(|progress| progress.total += unit_count);
    }

    /// Records `unit_count` finished units. Fails if the export is cancelled.
    pub fn advance(&self, unit_count: usize) -> io::Result<()> {
        self.update(|progress| progress.completed += unit_count);
        self.check_cancellation()
    }

    pub fn check_cancellation(&self) -> io::Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(io::Error::other(ExportError::Cancelled));
        }
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut ExportProgress)) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut progress);
        if let Some(callback) = self.callback {
            callback(*progress);
        }
    }
}
