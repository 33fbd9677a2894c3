//! The open run: its scores, the selected step, the undo history and how it is read.

mod annotation_sync;
mod editing;
mod history;
mod loading;
mod picking;
mod session;
mod watcher;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

pub(super) use annotation_sync::{AnnotationMessage, AnnotationSync};
pub(super) use session::NewImage;

use self::{history::History, loading::Loading};
use super::{
    Application, ComparisonTarget, DocumentCommand, Event, TaskKind,
    analyses::Analyses,
    tasks::TaskMessage,
    workflow::{self, OpenRequest},
};
use crate::vision::FeatureCache;
use crate::{
    analysis::{Inspection, ScoredRun, ScoredStep},
    geometry::Target,
    model::{GroupId, Provenance, Run, StepId},
    trace::Recorder,
};

/// What a chosen space applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpaceScope {
    Run,
    Group,
    Step,
}

/// Differs after each change of the scored run, also from one run to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Revision {
    /// The number of changes other than appends.
    pub edit_count: u64,
    append_count: u64,
}

#[derive(Default)]
pub(super) struct Document {
    scored_run: ScoredRun,
    revision: Revision,
    /// Increases each time that a run is closed or replaced.
    generation: u64,
    selected_index: Option<usize>,
    /// Whether the operator has moved the selection or edited a step since the run was opened.
    pub(super) has_interaction: bool,
    follows_latest: bool,
    /// Whether the selected step's suggestion is to be applied once its diagnosis is ready.
    has_deferred_suggestion: bool,
    space_scope: Option<SpaceScope>,
    comparison_target: Option<ComparisonTarget>,
    history: History,
    /// How the run was opened, with the paths that were added since.
    source: OpenRequest,
    loading: Loading,
    /// Where pasted screenshots, captures, sends and answers are recorded.
    session: Option<Recorder>,
}

impl Document {
    pub fn scored_run(&self) -> &ScoredRun {
        &self.scored_run
    }

    pub fn comparison_target(&self) -> Option<&ComparisonTarget> {
        self.comparison_target.as_ref()
    }
}

/// The ids of a run's steps and groups, in order.
struct RunOutline {
    step_ids: Vec<StepId>,
    group_ids: Vec<GroupId>,
}

impl RunOutline {
    fn new(run: &Run) -> Self {
        Self {
            step_ids: run.steps.iter().map(|step| step.id).collect(),
            group_ids: run.groups.iter().map(|group| group.id).collect(),
        }
    }
}

pub(super) enum DocumentMessage {
    Loading(loading::LoadingMessage),
    /// A step was appended to this session.
    StepRecorded {
        session: Recorder,
        selection: SelectionUpdate,
    },
    ComparisonRunLoaded(Box<ScoredRun>),
    FilesChanged(Vec<PathBuf>),
    TargetPicked {
        step_id: StepId,
        target: Target,
    },
}

/// Which step is selected after the run has been read again. A later variant takes precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SelectionUpdate {
    #[default]
    Keep,
    Last,
}

impl From<DocumentMessage> for TaskMessage {
    fn from(message: DocumentMessage) -> Self {
        Self::Document(Box::new(message))
    }
}

impl Application {
    pub fn scored_run(&self) -> &ScoredRun {
        &self.document.scored_run
    }

    pub fn selected_index(&self) -> Option<usize> {
        self.document.selected_index
    }

    pub fn selected_step(&self) -> Option<ScoredStep<'_>> {
        self.selected_index().map(|index| self.scored_run().scored_step(index))
    }

    pub fn selected_group(&self) -> Option<usize> {
        self.selected_index().map(|index| self.scored_run().run.group_index(index))
    }

    pub fn follows_latest(&self) -> bool {
        self.document.follows_latest
    }

    pub fn comparison_target(&self) -> Option<&ComparisonTarget> {
        self.document.comparison_target.as_ref()
    }

    /// How the open run was opened.
    pub(super) fn source(&self) -> &OpenRequest {
        &self.document.source
    }

    pub(super) fn revision(&self) -> Revision {
        self.document.revision
    }

    pub(super) fn generation(&self) -> u64 {
        self.document.generation
    }

    pub(super) fn execute_document_command(&mut self, command: DocumentCommand) {
        match command {
            DocumentCommand::Open(request) => self.open(request),
            DocumentCommand::Join(paths) => {
                self.document.source.options.joined_paths.extend(paths);
                self.reload(SelectionUpdate::Keep);
            }
            DocumentCommand::Close => self.close(),
            DocumentCommand::SetBoxFormat(format) => self.open_with_box_format(format),
            DocumentCommand::AddScreenshot(pixels, case) => self.add_screenshot(pixels, case),
            DocumentCommand::PasteText(text) => self.paste_text(text),
            DocumentCommand::FollowLatest(follows_latest) => {
                self.document.follows_latest = follows_latest;
                if follows_latest {
                    self.select(self.scored_run().scores.len().checked_sub(1));
                }
            }
            DocumentCommand::SetSpaceScope(scope) => self.document.space_scope = Some(scope),
            DocumentCommand::ExpandEpisode { id, is_expanded } => {
                self.analyses.tree.set_expanded(id, is_expanded)
            }
            DocumentCommand::Compare(target) => self.set_comparison_target(Some(target)),
            DocumentCommand::CompareWithPaths(paths) => self.load_comparison_run(paths),
            DocumentCommand::StopComparing => self.set_comparison_target(None),
        }
    }

    pub(super) fn apply_document_message(&mut self, message: DocumentMessage) {
        match message {
            DocumentMessage::Loading(message) => self.apply_loading_message(message),
            DocumentMessage::StepRecorded { session, selection } => {
                self.include_session(&session, selection);
            }
            DocumentMessage::ComparisonRunLoaded(run) => {
                self.set_comparison_target(Some(ComparisonTarget::Run(run)));
            }
            DocumentMessage::TargetPicked { step_id, target } => {
                self.apply_picked_target(step_id, target)
            }
            DocumentMessage::FilesChanged(paths) => {
                self.refresh_files(paths, SelectionUpdate::Keep)
            }
        }
    }

    pub(super) fn select(&mut self, index: Option<usize>) {
        if index != self.document.selected_index {
            self.document.selected_index = index;
            self.document.has_deferred_suggestion = false;
            self.document.history.end_gesture();
            self.devices.leave_step();
        }
    }

    pub(super) fn apply_inspection(&mut self, inspection: Arc<Inspection>) {
        self.document.scored_run = self.scored_run().with_inspection(inspection);
        self.document.revision.edit_count += 1;
    }

    fn close(&mut self) {
        self.select(None);
        let next = Document {
            revision: Revision {
                edit_count: self.document.revision.edit_count + 1,
                append_count: 0,
            },
            generation: self.document.generation + 1,
            follows_latest: self.document.follows_latest,
            ..Document::default()
        };
        drop_in_background(std::mem::replace(&mut self.document, next).scored_run);
        self.analyses = Analyses::default();
        self.events.push(Event::RunClosed);
    }

    /// Replaces the scored run with one whose steps or groups may differ.
    fn replace_scored_run(&mut self, scored_run: ScoredRun, selection: SelectionUpdate) {
        let previous = std::mem::replace(&mut self.document.scored_run, scored_run);
        let new_indices = self.adapt_to_new_steps(&RunOutline::new(&previous.run), selection);
        let steps = &self.document.scored_run.run.steps;
        let changed_indices =
            previous.run.steps.iter().zip(new_indices).filter_map(|(old, index)| {
                let new = &steps[index?];
                let has_same_images = old.image == new.image
                    && old.metadata().image_after == new.metadata().image_after;
                if has_same_images { None } else { index }
            });
        self.analyses.invalidate_images(changed_indices);
        drop_in_background(previous);
    }

    /// Updates whatever refers to a step or a group of `previous` by its index.
    ///
    /// Returns the new index of each previous step, or `None` for one that was removed.
    fn adapt_to_new_steps(
        &mut self,
        previous: &RunOutline,
        selection: SelectionUpdate,
    ) -> Vec<Option<usize>> {
        let current = RunOutline::new(&self.document.scored_run.run);
        let step_count = current.step_ids.len();
        let has_same_groups = current.group_ids.starts_with(&previous.group_ids);
        let has_same_steps = current.step_ids.starts_with(&previous.step_ids);
        let new_indices: Vec<_> = if has_same_steps {
            (0..previous.step_ids.len()).map(Some).collect()
        } else {
            let indices_by_id: HashMap<_, _> = current.step_ids.iter().zip(0..).collect();
            previous.step_ids.iter().map(|id| indices_by_id.get(id).copied()).collect()
        };
        if !(has_same_steps && has_same_groups) {
            self.analyses.remap_steps(&new_indices, step_count);
        }
        if !has_same_groups {
            self.document
                .comparison_target
                .take_if(|target| matches!(target, ComparisonTarget::Groups(_)));
        }
        self.document.revision.edit_count += 1;

        let previous_index = self.document.selected_index;
        // The same step at another index is no change of selection.
        self.document.selected_index = previous_index.and_then(|index| new_indices[index]);
        if self.document.selected_index.is_none() {
            self.devices.leave_step();
            self.select(
                step_count.checked_sub(1).map(|last| previous_index.unwrap_or(0).min(last)),
            );
        }

        let latest_new_index = if has_same_steps {
            (previous.step_ids.len()..step_count).last()
        } else {
            let previous_ids: HashSet<_> = previous.step_ids.iter().collect();
            current.step_ids.iter().rposition(|id| !previous_ids.contains(id))
        };
        self.select_new_step(latest_new_index, selection);
        new_indices
    }

    /// Applies `selection`, or follows the run to `latest_new_index` if that is enabled.
    fn select_new_step(&mut self, latest_new_index: Option<usize>, selection: SelectionUpdate) {
        if selection == SelectionUpdate::Last {
            self.select(self.scored_run().scores.len().checked_sub(1));
        } else if self.document.follows_latest
            && let Some(index) = latest_new_index
            // An answer is shown on the step that it is about.
            && self.scored_run().run.steps[index].origin.provenance != Provenance::Asked
        {
            self.select(Some(index));
        }
    }

    fn set_comparison_target(&mut self, target: Option<ComparisonTarget>) {
        if let Some(ComparisonTarget::Groups([first, _])) = target {
            let first_step = self.scored_run().run.groups[first].step_indices.first();
            self.select(first_step.map(|index| *index as usize));
        }
        self.document.comparison_target = target;
        self.document.revision.edit_count += 1;
        self.analyses.clear_comparison();
    }

    fn load_comparison_run(&mut self, paths: Vec<PathBuf>) {
        let request =
            OpenRequest { paths, options: self.document.source.options.clone(), space: None };
        let store = self.store.clone();
        self.tasks.spawn(TaskKind::OpenComparison, move |task| {
            let loaded = workflow::load_run(&request, Some(&store), &FeatureCache::default())?;
            task.send(DocumentMessage::ComparisonRunLoaded(Box::new(loaded.content)));
            Ok(())
        });
    }
}

/// Freeing a large run takes as long as several frames.
fn drop_in_background(scored_run: ScoredRun) {
    rayon::spawn(move || drop(scored_run));
}
