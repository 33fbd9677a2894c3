//! Loads and saves the open run's annotations on the store's queue, and retries a failed save.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crate::{
    app::{
        Application, Event, TaskKind,
        settings::MAX_REPORTED_DIAGNOSTICS,
        tasks::{TaskGuard, TaskMessage},
    },
    model::{Annotations, ContentHash, Diagnostic},
    store::{AnnotationStore, Loaded, Store},
};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct AnnotationSync {
    store: SharedStore,
    /// Increases with each load request and each save. A load for an older value is outdated.
    request_count: u64,
    is_loading: bool,
    has_reported_diagnostics: bool,
    retry_task: Option<TaskGuard>,
}

pub enum AnnotationMessage {
    Loaded { annotations: Loaded<Annotations>, request_count: u64 },
    SaveFailed(Diagnostic),
    SaveRecovered,
}

/// Locked only by tasks, since its methods block on the disk.
#[derive(Clone)]
struct SharedStore(Arc<Mutex<AnnotationStore>>);

impl SharedStore {
    fn lock(&self) -> MutexGuard<'_, AnnotationStore> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AnnotationSync {
    pub fn new(store: Store) -> Self {
        Self {
            store: SharedStore(Arc::new(Mutex::new(AnnotationStore::new(store)))),
            request_count: 0,
            is_loading: false,
            has_reported_diagnostics: false,
            retry_task: None,
        }
    }
}

impl Application {
    /// Replaces the open run's annotations with the stored ones.
    pub(in crate::app) fn load_annotations(&mut self) {
        self.annotation_sync.request_count += 1;
        if self.annotation_sync.is_loading {
            return;
        }
        self.annotation_sync.is_loading = true;
        let request_count = self.annotation_sync.request_count;
        let store = self.annotation_sync.store.clone();
        let run = self.scored_run().imported_run().clone();
        self.tasks.queue_store_access(move |task| {
            let annotations = store.lock().load(&run);
            task.send(TaskMessage::Annotations(AnnotationMessage::Loaded {
                annotations,
                request_count,
            }));
            Ok(())
        });
    }

    /// Saves the current annotations under `changed_keys`.
    pub(super) fn save_annotations(&mut self, changed_keys: HashSet<ContentHash>) {
        self.annotation_sync.request_count += 1;
        let store = self.annotation_sync.store.clone();
        let run = self.scored_run().imported_run().clone();
        let annotations = self.scored_run().annotations.clone();
        self.tasks.queue_store_access(move |task| {
            let result = store.lock().save(&run, &annotations, &changed_keys);
            if let Err(diagnostic) = result {
                task.send(TaskMessage::Annotations(AnnotationMessage::SaveFailed(diagnostic)));
            }
            Ok(())
        });
    }

    pub(in crate::app) fn flush_annotations(&mut self) {
        let store = self.annotation_sync.store.clone();
        self.tasks.queue_store_access(move |_| Ok(store.lock().flush()?));
    }

    pub(in crate::app) fn apply_annotation_message(&mut self, message: AnnotationMessage) {
        match message {
            AnnotationMessage::Loaded { annotations, request_count } => {
                self.apply_loaded_annotations(annotations, request_count);
            }
            AnnotationMessage::SaveFailed(diagnostic) => {
                self.events.push(Event::SaveFailed(diagnostic));
                self.start_retry_task();
            }
            AnnotationMessage::SaveRecovered => {
                self.annotation_sync.retry_task = None;
                self.events.push(Event::SaveRecovered);
            }
        }
    }

    fn apply_loaded_annotations(&mut self, loaded: Loaded<Annotations>, request_count: u64) {
        self.annotation_sync.is_loading = false;
        if !self.annotation_sync.has_reported_diagnostics {
            self.annotation_sync.has_reported_diagnostics = true;
            for diagnostic in loaded.diagnostics.into_iter().take(MAX_REPORTED_DIAGNOSTICS) {
                self.report_error(diagnostic);
            }
        }
        if request_count != self.annotation_sync.request_count {
            self.load_annotations();
        } else if *self.scored_run().annotations != loaded.content {
            self.set_annotations(Arc::new(loaded.content));
        }
    }

    fn start_retry_task(&mut self) {
        let store = self.annotation_sync.store.clone();
        let retry_task = self.tasks.spawn_guarded(TaskKind::Service, move |task| {
            while !task.is_cancelled() && store.lock().flush().is_err() {
                task.sleep(RETRY_INTERVAL);
            }
            task.send(TaskMessage::Annotations(AnnotationMessage::SaveRecovered));
            Ok(())
        });
        self.annotation_sync.retry_task = Some(retry_task);
    }
}
