//! The undo and redo stacks of annotation changes.

use crate::model::{Annotation, ContentHash};

/// One annotation before and after an edit.
#[derive(Clone, Debug, PartialEq)]
pub struct AnnotationChange {
    /// The id of a step, a group or a run.
    pub key: ContentHash,
    pub before: Annotation,
    pub after: Annotation,
}

/// Continuous input whose consecutive changes are undone together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EditGesture {
    AdjustSpace,
    TypeNote,
}

#[derive(Default)]
pub struct History {
    undo_stack: Vec<Vec<AnnotationChange>>,
    redo_stack: Vec<Vec<AnnotationChange>>,
    gesture: Option<EditGesture>,
}

impl History {
    pub fn record(&mut self, changes: Vec<AnnotationChange>, gesture: Option<EditGesture>) {
        let continues_gesture = gesture.is_some() && gesture == self.gesture;
        match self.undo_stack.last_mut() {
            Some(previous) if continues_gesture => previous.extend(changes),
            _ => self.undo_stack.push(changes),
        }
        self.redo_stack.clear();
        self.gesture = gesture;
    }

    pub fn end_gesture(&mut self) {
        self.gesture = None;
    }

    /// Returns the changes that revert the latest edit.
    pub fn undo(&mut self) -> Option<Vec<AnnotationChange>> {
        let changes = self.undo_stack.pop()?;
        let reverted = changes.iter().rev().cloned().map(|change| AnnotationChange {
            key: change.key,
            before: change.after,
            after: change.before,
        });
        let reverted = reverted.collect();
        self.redo_stack.push(changes);
        self.end_gesture();
        Some(reverted)
    }

    /// Returns the changes of the latest edit that was undone.
    pub fn redo(&mut self) -> Option<Vec<AnnotationChange>> {
        let changes = self.redo_stack.pop()?;
        self.undo_stack.push(changes.clone());
        self.end_gesture();
        Some(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change_note(before: &str, after: &str) -> AnnotationChange {
        let with_note =
            |note: &str| Annotation { note: Some(note.into()), ..Annotation::default() };
        AnnotationChange {
            key: ContentHash::default(),
            before: with_note(before),
            after: with_note(after),
        }
    }

    #[test]
    fn one_gesture_is_undone_in_reverse_order() {
        let mut history = History::default();
        history.record(vec![change_note("", "a")], Some(EditGesture::TypeNote));
        history.record(vec![change_note("a", "ab")], Some(EditGesture::TypeNote));
        assert_eq!(history.undo(), Some(vec![change_note("ab", "a"), change_note("a", "")]));
        assert_eq!(history.undo(), None);
    }

    #[test]
    fn an_ended_gesture_starts_a_new_entry() {
        let mut history = History::default();
        history.record(vec![change_note("", "a")], Some(EditGesture::TypeNote));
        history.end_gesture();
        history.record(vec![change_note("a", "ab")], Some(EditGesture::TypeNote));
        assert_eq!(history.undo(), Some(vec![change_note("ab", "a")]));
    }

    #[test]
    fn a_new_edit_clears_the_redo_stack() {
        let mut history = History::default();
        history.record(vec![change_note("", "a")], None);
        history.undo();
        history.record(vec![change_note("", "b")], None);
        assert_eq!(history.redo(), None);
    }
}
