//! Reads a run in the background, delivers it as it arrives, and keeps it up to date.

use std::{
    ops::ControlFlow,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::anyhow;

use super::{DocumentMessage, RunOutline, SelectionUpdate, watcher};
use crate::{
    analysis::ScoredRun,
    app::{
        Application, Event, TaskId, TaskKind,
        navigation::find_opening_step,
        tasks::{TaskContext, TaskGuard, TaskMessage},
        workflow::{self, OpenRequest},
    },
    import::{self, BoxFormat, Importer, Resumed},
    model::{Annotations, Diagnostic, Run, RunUpdate, Severity},
};

/// How often a run that is still being read is delivered again.
const PARTIAL_RUN_INTERVAL: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(super) struct Loading {
    /// The one task that is opening, reloading or resuming.
    task: Option<TaskGuard>,
    /// The importer of the open run, unless a task has it or it cannot resume.
    importer: Option<Box<Importer>>,
    /// What to read once `task` has finished.
    pending: Option<Refresh>,
    /// The request that waits for its box format.
    ambiguous_request: Option<OpenRequest>,
    watcher: Option<TaskGuard>,
}

#[derive(Default)]
struct Refresh {
    changed_paths: Vec<PathBuf>,
    is_full_reload: bool,
    selection: SelectionUpdate,
}

pub(in crate::app) enum LoadingMessage {
    /// The first steps of a run that replaces the open one.
    Started {
        scored_run: Box<ScoredRun>,
        request: OpenRequest,
    },
    /// More of the open run, or all of it again.
    Loaded {
        scored_run: Box<ScoredRun>,
        selection: SelectionUpdate,
    },
    /// The run has been read to its end.
    Completed(Box<Importer>),
    Resumed {
        importer: Box<Importer>,
        update: Option<RunUpdate>,
        selection: SelectionUpdate,
    },
    ReloadRequired(SelectionUpdate),
    ReloadFailed(Diagnostic),
    MappingRequired {
        file: PathBuf,
        request: OpenRequest,
    },
    BoxFormatRequired {
        example: [f64; 4],
        request: OpenRequest,
    },
}

impl From<LoadingMessage> for TaskMessage {
    fn from(message: LoadingMessage) -> Self {
        DocumentMessage::Loading(message).into()
    }
}

impl Application {
    pub(in crate::app) fn open(&mut self, mut request: OpenRequest) {
        let store = self.store.clone();
        let task = self.tasks.spawn_guarded(TaskKind::Open, move |task| {
            workflow::add_remembered_mappings(&mut request.options, &store);
            Ok(stream_run(request, task)?)
        });
        self.document.loading.task = Some(task);
    }

    pub(super) fn open_with_box_format(&mut self, format: BoxFormat) {
        if let Some(mut request) = self.document.loading.ambiguous_request.take() {
            request.options.box_format = Some(format);
            self.open(request);
        }
    }

    /// Reads the open run again from its start.
    pub(super) fn reload(&mut self, selection: SelectionUpdate) {
        self.queue_refresh(Refresh { is_full_reload: true, selection, ..Refresh::default() });
    }

    /// Reads what has changed at `changed_paths`.
    pub(super) fn refresh_files(
        &mut self,
        changed_paths: Vec<PathBuf>,
        selection: SelectionUpdate,
    ) {
        self.analyses.screenshots.features.invalidate(&changed_paths);
        self.events.push(Event::FilesChanged(changed_paths.clone()));
        self.queue_refresh(Refresh { changed_paths, is_full_reload: false, selection });
    }

    fn queue_refresh(&mut self, refresh: Refresh) {
        let pending = self.document.loading.pending.get_or_insert_default();
        pending.changed_paths.extend(refresh.changed_paths);
        pending.is_full_reload |= refresh.is_full_reload;
        pending.selection = pending.selection.max(refresh.selection);
        self.start_pending_refresh();
    }

    pub(in crate::app) fn finish_import(&mut self, task_id: TaskId) {
        if self.document.loading.task.take_if(|task| task.id == task_id).is_some() {
            self.start_pending_refresh();
        }
    }

    fn start_pending_refresh(&mut self) {
        let loading = &mut self.document.loading;
        if loading.task.is_some() {
            return;
        }
        let Some(refresh) = loading.pending.take() else { return };
        let scored_run = &self.document.scored_run;
        loading.task = Some(match loading.importer.take() {
            Some(importer) if !refresh.is_full_reload => {
                let run = scored_run.imported_run().clone();
                self.tasks.spawn_guarded(TaskKind::Background, move |task| {
                    task.send(resume_import(importer, run, &refresh));
                    Ok(())
                })
            }
            _ => {
                let request = self.document.source.clone();
                let annotations = scored_run.annotations.clone();
                self.tasks.spawn_guarded(TaskKind::Background, move |task| {
                    reload_run(&request, annotations, refresh.selection, task);
                    Ok(())
                })
            }
        });
    }

    pub(super) fn apply_loading_message(&mut self, message: LoadingMessage) {
        match message {
            LoadingMessage::Started { scored_run, request } => {
                self.start_document(*scored_run, request)
            }
            LoadingMessage::Loaded { scored_run, selection } => {
                self.apply_loaded_run(*scored_run, selection)
            }
            LoadingMessage::Completed(importer) => {
                self.document.loading.importer = Some(importer);
                // The first delivery may have held no failed episode. The overview hides the move.
                let is_first_read = self.document.loading.watcher.is_none();
                if is_first_read
                    && !self.document.has_interaction
                    && !self.document.follows_latest
                    && self.scored_run().run.episodes.len() > 1
                {
                    self.select(find_opening_step(self.scored_run()));
                }
                self.describe_recent_run();
                self.start_watcher();
            }
            LoadingMessage::Resumed { importer, update, selection } => {
                self.document.loading.importer = Some(importer);
                if let Some(update) = update {
                    self.apply_run_update(update, selection);
                }
            }
            LoadingMessage::ReloadRequired(selection) => self.reload(selection),
            LoadingMessage::ReloadFailed(diagnostic) => {
                self.document.source.options.joined_paths.retain(|path| *path != diagnostic.file);
                self.report_error(anyhow!("{diagnostic}. The run is shown as it was"));
            }
            LoadingMessage::MappingRequired { file, request } => self.edit_mapping(file, request),
            LoadingMessage::BoxFormatRequired { example, request } => {
                self.document.loading.ambiguous_request = Some(request);
                self.events.push(Event::BoxFormatRequired { example });
            }
        }
    }

    fn start_document(&mut self, scored_run: ScoredRun, request: OpenRequest) {
        let roots = scored_run.run.roots.clone();
        if self.document.generation > 0 {
            // Images of an earlier run at these paths may be cached.
            self.events.push(Event::FilesChanged(roots.clone()));
        }
        let task = self.document.loading.task.take();
        self.close();
        self.document.loading.task = task;
        if let [root] = roots.as_slice()
            && root.is_absolute()
        {
            self.add_recent_path(root.clone());
        }
        self.document.source = OpenRequest { paths: roots, ..request };
        self.apply_loaded_run(scored_run, SelectionUpdate::Keep);
        if self.is_recording_open() {
            self.select(self.scored_run().scores.len().checked_sub(1));
        } else {
            self.select(find_opening_step(self.scored_run()));
        }
        self.events.push(Event::RunOpened);
    }

    fn apply_loaded_run(&mut self, mut scored_run: ScoredRun, selection: SelectionUpdate) {
        let annotations = &self.scored_run().annotations;
        let space = self.document.source.space;
        if scored_run.annotations != *annotations || scored_run.forced_space() != space {
            scored_run = scored_run.rescored(annotations.clone(), space);
        }
        let inspection = self.scored_run().inspection();
        if scored_run.inspection() != inspection {
            scored_run = scored_run.with_inspection(inspection.clone());
        }
        self.replace_scored_run(scored_run, selection);
        self.load_annotations();
    }

    fn apply_run_update(&mut self, update: RunUpdate, selection: SelectionUpdate) {
        let previous_count = self.scored_run().scores.len();
        let is_append = update.is_append() && previous_count > 0;
        // An append takes time in proportion to its own size, so it skips the outline.
        let previous_outline = (!is_append).then(|| RunOutline::new(&self.scored_run().run));
        let changed_indices = self.document.scored_run.apply_update(update);
        match previous_outline {
            Some(outline) => {
                self.adapt_to_new_steps(&outline, selection);
                // An annotation belongs to its screenshot, which may have been replaced.
                self.load_annotations();
            }
            None => {
                self.document.revision.append_count += 1;
                self.select_new_step(
                    (previous_count..self.scored_run().scores.len()).last(),
                    selection,
                );
            }
        }
        self.analyses.invalidate_images(changed_indices);
    }

    fn start_watcher(&mut self) {
        let run = &self.scored_run().run;
        let roots: Vec<_> = run.roots.iter().filter(|root| root.is_absolute()).cloned().collect();
        if self.document.loading.watcher.is_some() || roots.is_empty() {
            return;
        }
        let last_source = run.steps.last().map(|step| step.origin.source.to_path_buf());
        let last_source =
            last_source.filter(|source| roots.iter().any(|root| source.starts_with(root)));
        self.document.loading.watcher =
            Some(self.tasks.spawn_guarded(TaskKind::Service, move |task| {
                watcher::watch_files(&roots, last_source.into_iter().collect(), task)
            }));
    }
}

/// What an import has read, also if it failed or was cancelled.
struct ImportOutcome {
    run: Run,
    importer: Box<Importer>,
    result: Result<(), Diagnostic>,
}

/// Reads the run of `request` until `task` is cancelled, and calls `on_batch` each time it grows.
fn import_run(
    request: &OpenRequest,
    task: &TaskContext,
    mut on_batch: impl FnMut(&Run) + Send,
) -> ImportOutcome {
    let roots = import::canonicalize_roots(&request.paths);
    let mut importer = Box::new(Importer::new(roots.clone(), request.options.clone()));
    let mut run = Run::new(roots);
    let result = importer.read(&mut |batch| {
        run.extend(batch);
        on_batch(&run);
        if task.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    ImportOutcome { run, importer, result }
}

/// Reads a run, and delivers its first steps at once.
fn stream_run(request: OpenRequest, task: &TaskContext) -> Result<(), Diagnostic> {
    let mut last_delivery: Option<Instant> = None;
    let score = |run: Run| Box::new(ScoredRun::new(Arc::new(run), Arc::default(), request.space));
    let deliver = |scored_run: Box<ScoredRun>, last_delivery: Option<Instant>| {
        task.send(match last_delivery {
            None => LoadingMessage::Started { scored_run, request: request.clone() },
            Some(_) => LoadingMessage::Loaded { scored_run, selection: SelectionUpdate::Keep },
        });
    };
    let ImportOutcome { run, importer, result } = import_run(&request, task, |run| {
        if let Some(first_step) = run.steps.first()
            && last_delivery.is_none_or(|time| time.elapsed() > PARTIAL_RUN_INTERVAL)
        {
            // A run of episodes opens on another step, or on its overview.
            let first_image = (first_step.image.as_ref())
                .filter(|_| last_delivery.is_none() && run.episodes.is_empty());
            if let Some(image) = first_image {
                task.observer.preload_image(image);
            }
            deliver(score(run.clone()), last_delivery);
            if first_image.is_some() {
                task.observer.wait_for_preloaded_image();
            }
            last_delivery = Some(Instant::now());
        }
        task.report_progress(run.steps.len(), None);
    });
    match result {
        Err(diagnostic) if let Some(example) = diagnostic.ambiguous_box() => {
            task.send(LoadingMessage::BoxFormatRequired { example, request });
        }
        Err(diagnostic) if diagnostic.mapping_problem().is_some() => {
            task.send(LoadingMessage::MappingRequired { file: diagnostic.file, request });
        }
        // A run whose first record is still being written is opened empty, and followed.
        Err(diagnostic) if diagnostic.severity != Severity::Incomplete => return Err(diagnostic),
        _ => {
            deliver(score(run), last_delivery);
            task.send(LoadingMessage::Completed(importer));
        }
    }
    Ok(())
}

fn reload_run(
    request: &OpenRequest,
    annotations: Arc<Annotations>,
    selection: SelectionUpdate,
    task: &TaskContext,
) {
    let ImportOutcome { run, importer, result } = import_run(request, task, |_| {});
    match result {
        Ok(()) => {
            let scored_run = Box::new(ScoredRun::new(Arc::new(run), annotations, request.space));
            task.send(LoadingMessage::Loaded { scored_run, selection });
            task.send(LoadingMessage::Completed(importer));
        }
        Err(diagnostic) if diagnostic.severity == Severity::Incomplete => {}
        Err(diagnostic) => task.send(LoadingMessage::ReloadFailed(diagnostic)),
    }
}

/// Consumes `run`, so that the application holds the only reference and can extend it in place.
fn resume_import(mut importer: Box<Importer>, run: Arc<Run>, refresh: &Refresh) -> LoadingMessage {
    let selection = refresh.selection;
    match importer.resume(&run, &refresh.changed_paths) {
        Ok(Resumed::Unchanged) => LoadingMessage::Resumed { importer, update: None, selection },
        Ok(Resumed::Updated(update)) => {
            LoadingMessage::Resumed { importer, update: Some(update), selection }
        }
        Ok(Resumed::ReloadRequired) => LoadingMessage::ReloadRequired(selection),
        Err(diagnostic) => LoadingMessage::ReloadFailed(diagnostic),
    }
}
