//! An incremental change to a run whose files have changed.

use std::{ops::Range, sync::Arc};

use crate::model::{Diagnostic, Step};

/// Replaces a range of steps that ends where its source file's steps end.
#[derive(Clone, Debug)]
pub(crate) struct Splice {
    /// Indices before the update. The range is empty for a plain insertion.
    pub range: Range<usize>,
    pub steps: Vec<Arc<Step>>,
}

/// The difference between a run and its files. It is valid only for the run it was computed from.
#[derive(Clone, Debug, Default)]
pub struct RunUpdate {
    /// Steps that keep their id, by ascending index before the update.
    pub(crate) replacements: Vec<(usize, Arc<Step>)>,
    /// In ascending order, and disjoint from each other and from `replacements`.
    pub(crate) splices: Vec<Splice>,
    /// All diagnostics of the run, if any of them changed.
    pub(crate) diagnostics: Option<Vec<Diagnostic>>,
    pub(crate) temporary_directories: Vec<Arc<tempfile::TempDir>>,
    /// The run's step count before the update.
    pub(crate) previous_step_count: usize,
}

impl RunUpdate {
    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty() && self.splices.is_empty() && self.diagnostics.is_none()
    }

    /// The steps that are new, or whose data or image files changed, by ascending index after the
    /// update.
    pub fn changed_indices(&self) -> Vec<usize> {
        let replaced = self.replacements.iter().filter_map(|(index, _)| self.map_index(*index));
        let mut indices: Vec<_> = replaced.chain(self.inserted_ranges().flatten()).collect();
        indices.sort_unstable();
        indices
    }

    /// Whether every existing step keeps its index and its data.
    pub fn is_append(&self) -> bool {
        self.replacements.is_empty() && !self.moves_steps()
    }

    /// Whether an existing step is removed or gets another index, as when a file that is not the
    /// run's last one grows.
    pub fn moves_steps(&self) -> bool {
        self.splices.iter().any(|splice| splice.range.start < self.previous_step_count)
    }

    /// The index after the update of the step at `previous_index`, or `None` if it is removed.
    pub fn map_index(&self, previous_index: usize) -> Option<usize> {
        let mut index = previous_index;
        for splice in self.splices.iter().filter(|splice| splice.range.start <= previous_index) {
            if splice.range.contains(&previous_index) {
                return None;
            }
            index = index + splice.steps.len() - splice.range.len();
        }
        Some(index)
    }

    /// The indices of each splice's steps after the update.
    pub(crate) fn inserted_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut inserted_count = 0;
        let mut removed_count = 0;
        self.splices.iter().map(move |splice| {
            let start = splice.range.start + inserted_count - removed_count;
            inserted_count += splice.steps.len();
            removed_count += splice.range.len();
            start..start + splice.steps.len()
        })
    }
}
