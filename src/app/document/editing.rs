//! Applies edits to the annotations of the open run.

use std::sync::Arc;

use super::{
    SelectionUpdate, SpaceScope,
    history::{AnnotationChange, EditGesture},
};
use crate::{
    analysis::{DiagnosisScope, select_fix_scope},
    app::{Application, Edit, Notice},
    geometry::Space,
    model::{Annotation, Annotations, ClickLabel, ContentHash, Group, Judgment, Provenance},
};

impl Application {
    /// What a chosen space applies to: the operator's choice, else the group if there are several.
    pub fn space_scope(&self) -> SpaceScope {
        let has_several_groups = self.scored_run().run.groups.len() > 1;
        match self.document.space_scope.unwrap_or(SpaceScope::Group) {
            SpaceScope::Group if !has_several_groups => SpaceScope::Run,
            scope => scope,
        }
    }

    /// What a suggested space applies to. One step's evidence never overrules its group's.
    pub fn suggestion_scope(&self) -> SpaceScope {
        let scope = match (self.selected_index(), self.group_diagnosis(), self.step_diagnosis()) {
            (Some(index), Some(group), Some(step)) => {
                select_fix_scope(self.scored_run(), index, group, step)
            }
            _ => DiagnosisScope::Group,
        };
        if scope == DiagnosisScope::Step || self.space_scope() == SpaceScope::Step {
            SpaceScope::Step
        } else {
            SpaceScope::Group
        }
    }

    pub(in crate::app) fn edit(&mut self, edit: Edit) {
        match (edit, self.selected_index()) {
            (Edit::EndGesture, _) => self.document.history.end_gesture(),
            (Edit::Undo, _) => match self.document.history.undo() {
                Some(changes) => self.apply_and_reveal(&changes),
                None => self.notify(Notice::NothingToUndo),
            },
            (Edit::Redo, _) => match self.document.history.redo() {
                Some(changes) => self.apply_and_reveal(&changes),
                None => self.notify(Notice::NothingToRedo),
            },
            (Edit::AddResponse(text), _) => self.add_response(text),
            (_, None) => {}
            (Edit::SetSpace(scope, space), Some(index)) => {
                self.choose_space(index, scope, space, None)
            }
            (Edit::AdjustSpace(scope, space), Some(index)) => {
                self.choose_space(index, scope, Some(space), Some(EditGesture::AdjustSpace));
            }
            (Edit::SetGroupSpace { group, space }, _) => {
                let found = self.scored_run().run.groups.iter().find(|other| other.id == group);
                if let Some(&first_index) = found.and_then(|group| group.step_indices.first()) {
                    self.choose_space(first_index as usize, SpaceScope::Group, Some(space), None);
                }
            }
            (Edit::SetLabel(judgment), Some(index)) => self.label_click(index, judgment),
            (Edit::ApplySuggestion, Some(index)) => self.apply_suggestion(index),
            (Edit::SetTarget(target), Some(index)) => {
                self.annotate_step(index, |annotation| annotation.target = target);
            }
            (Edit::PickTarget(point), Some(index)) => self.pick_target(index, point),
            (Edit::SetSize(size), Some(index)) => {
                self.annotate_step(index, |annotation| annotation.size = size);
            }
            (Edit::SetClickedPoint(text), Some(index)) => {
                self.annotate_step(index, |annotation| annotation.response = Some(text));
            }
            (Edit::SetExcluded { step_index, is_excluded }, _) => {
                self.annotate_step(step_index, |annotation| annotation.is_excluded = is_excluded);
            }
            (Edit::SetNote(note), Some(index)) => {
                let note = (!note.is_empty()).then_some(note);
                let step_id = self.scored_run().run.steps[index].id;
                let change = self.build_change(step_id, |annotation| annotation.note = note);
                self.commit(vec![change], Some(EditGesture::TypeNote));
            }
            (Edit::DeleteStep, Some(index)) => self.delete_step(index),
            (Edit::JoinCases, Some(index)) => self.join_cases(index),
        }
    }

    pub(super) fn annotate_step(&mut self, index: usize, update: impl FnOnce(&mut Annotation)) {
        let change = self.build_change(self.scored_run().run.steps[index].id, update);
        self.commit(vec![change], None);
    }

    fn build_change(
        &self,
        key: impl Into<ContentHash>,
        update: impl FnOnce(&mut Annotation),
    ) -> AnnotationChange {
        let key = key.into();
        let before = self.scored_run().annotations.get(key).cloned().unwrap_or_default();
        let mut after = before.clone();
        update(&mut after);
        AnnotationChange { key, before, after }
    }

    fn label_click(&mut self, index: usize, judgment: Option<Judgment>) {
        let scored_step = self.scored_run().scored_step(index);
        let Some(point) = scored_step.click() else { return self.notify(Notice::NothingToLabel) };
        let mut labels = scored_step.step.metadata().labels.clone();
        labels.retain(|label| !label.applies_to(point));
        labels.extend(judgment.map(|judgment| ClickLabel { judgment, point }));
        let is_as_imported = labels == self.scored_run().run.steps[index].metadata().labels;
        self.annotate_step(index, |annotation| {
            annotation.labels = (!is_as_imported).then_some(labels)
        });
    }

    fn delete_step(&mut self, index: usize) {
        if self.scored_run().run.steps[index].origin.provenance == Provenance::Trace {
            self.notify(Notice::StepNotDeletable);
        } else {
            self.annotate_step(index, |annotation| annotation.is_deleted = true);
        }
    }

    fn join_cases(&mut self, index: usize) {
        let steps = &self.scored_run().run.steps;
        let Some(case) = &steps[index].origin.case else { return };
        let changes = steps
            .iter()
            .filter(|step| step.origin.case.as_ref().is_some_and(|other| other != case))
            .map(|step| {
                self.build_change(step.id, |annotation| annotation.case = Some(case.clone()))
            })
            .collect();
        self.commit(changes, None);
    }

    /// Applies a suggestion that was requested before its diagnosis was ready.
    pub(in crate::app) fn apply_deferred_suggestion(&mut self) {
        if let Some(index) = self.selected_index()
            && std::mem::take(&mut self.document.has_deferred_suggestion)
        {
            self.apply_suggestion(index);
        }
    }

    fn apply_suggestion(&mut self, index: usize) {
        if self.is_diagnosis_outdated() {
            self.document.has_deferred_suggestion = true;
            return;
        }
        match self.diagnosis().and_then(|diagnosis| diagnosis.suggestion()) {
            Some(best) => self.choose_space(index, self.suggestion_scope(), Some(best.space), None),
            None => self.notify(Notice::NoSuggestion),
        }
    }

    fn choose_space(
        &mut self,
        index: usize,
        scope: SpaceScope,
        space: Option<Space>,
        gesture: Option<EditGesture>,
    ) {
        // A space from the command line holds until the operator chooses one.
        if self.document.source.space.take().is_some() {
            self.set_annotations(self.scored_run().annotations.clone());
        }
        let changes = self.build_space_changes(index, scope, space);
        self.commit(changes, gesture);
    }

    /// Sets a space, and clears the narrower choices that would hide it from the step at `index`.
    fn build_space_changes(
        &self,
        index: usize,
        scope: SpaceScope,
        space: Option<Space>,
    ) -> Vec<AnnotationChange> {
        let run = &self.scored_run().run;
        let annotations = &self.scored_run().annotations;
        let step = &run.steps[index];
        let group = &run.groups[run.group_index(index)];
        let set_group_space = |group: &Group, space| {
            self.build_change(group.id, |annotation| annotation.space = space)
        };
        let set_run_space = |space| {
            self.build_change(run.id(), |annotation| {
                *annotation = Annotation::with_run_space(space, run)
            })
        };

        let step_space = if scope == SpaceScope::Step { space } else { None };
        let mut changes = vec![self.build_change(step.id, |annotation| {
            annotation.space = step_space;
            annotation.overridden_spaces = step_space.map(|_| vec![step.origin.space]);
        })];
        if scope == SpaceScope::Step {
            return changes;
        }

        let is_only_group = run.groups.len() == 1;
        let sets_run =
            if is_only_group { group.follows_run_space() } else { scope == SpaceScope::Run };
        if sets_run {
            changes.push(set_run_space(space));
            for other in &run.groups {
                // A case does not follow the run, so that a later, unrelated one starts afresh.
                if other.origin.case.is_some() {
                    changes.push(set_group_space(other, space));
                } else if other.follows_run_space() {
                    changes.push(set_group_space(other, None));
                }
            }
            return changes;
        }

        changes.push(set_group_space(group, space));
        // One group returns to its trace's space only if the run's choice moves to the others.
        if let Some(run_choice) = annotations.get(run.id())
            && run_choice.space_for_group(group).is_some()
            && space.is_none()
        {
            for other in run.groups.iter().filter(|other| other.id != group.id) {
                let choice = annotations.space(other.id).or(run_choice.space_for_group(other));
                changes.push(set_group_space(other, choice));
            }
            changes.push(set_run_space(None));
        }
        changes
    }

    fn commit(&mut self, mut changes: Vec<AnnotationChange>, gesture: Option<EditGesture>) {
        changes.retain(|change| change.before != change.after);
        if !changes.is_empty() {
            self.apply_changes(&changes);
            self.document.history.record(changes, gesture);
        }
    }

    /// Applies `changes`, and selects the first step that they concern.
    fn apply_and_reveal(&mut self, changes: &[AnnotationChange]) {
        self.apply_changes(changes);
        let mut steps = self.scored_run().run.steps.iter();
        let changed_index =
            steps.position(|step| changes.iter().any(|change| change.key == step.id.0));
        self.select(changed_index.or(self.selected_index()));
    }

    fn apply_changes(&mut self, changes: &[AnnotationChange]) {
        let mut annotations = Annotations::clone(&self.scored_run().annotations);
        for change in changes {
            annotations.set(change.key, change.after.clone());
        }
        self.set_annotations(Arc::new(annotations));
        self.save_annotations(changes.iter().map(|change| change.key).collect());
    }

    pub(super) fn set_annotations(&mut self, annotations: Arc<Annotations>) {
        let rescored = self.scored_run().rescored(annotations, self.document.source.space);
        if Arc::ptr_eq(&rescored.run, &self.scored_run().run) {
            self.document.scored_run = rescored;
            self.document.revision.edit_count += 1;
        } else {
            self.replace_scored_run(rescored, SelectionUpdate::Keep);
        }
    }
}
