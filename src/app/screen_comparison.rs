//! Inspects, in the background, the screenshots before and after each step.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    TaskKind,
    tasks::{TaskGuard, TaskMessage, Tasks},
};
use crate::{
    analysis::{ScoredRun, ScreenFinding, ScreenFindings},
    support::ImageSource,
};

/// The number of steps that each thread inspects between two progress reports.
const STEPS_PER_THREAD: usize = 8;

#[derive(Default)]
pub(super) struct ScreenComparison {
    findings: Arc<ScreenFindings>,
    /// Increases with each change of `findings`.
    revision: u64,
    /// The steps from this index on have never been queued.
    next_index: usize,
    /// Earlier steps that must be compared again, or that were inserted.
    pending_steps: BTreeSet<usize>,
    /// The steps that `task` has yet to deliver.
    running_steps: BTreeSet<usize>,
    task: Option<TaskGuard>,
}

impl ScreenComparison {
    pub fn findings(&self) -> &Arc<ScreenFindings> {
        &self.findings
    }

    pub fn is_running(&self) -> bool {
        self.task.is_some()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Queues those of `indices` that were queued before, and returns whether there were any.
    pub fn requeue(&mut self, indices: impl IntoIterator<Item = usize>) -> bool {
        let outdated: Vec<_> =
            indices.into_iter().filter(|index| *index < self.next_index).collect();
        self.pending_steps.extend(&outdated);
        !outdated.is_empty()
    }

    /// Moves the results to `new_indices`, and queues every step that has no result.
    pub fn remap(&mut self, new_indices: &[Option<usize>], step_count: usize) {
        let mut pending_steps: BTreeSet<_> = (0..step_count).collect();
        for (index, new_index) in new_indices.iter().enumerate().take(self.next_index) {
            let has_result =
                !self.pending_steps.contains(&index) && !self.running_steps.contains(&index);
            if has_result && let Some(new_index) = new_index {
                pending_steps.remove(new_index);
            }
        }
        let ScreenFindings { unchanged_steps, content_masks } = &*self.findings;
        let findings = ScreenFindings {
            unchanged_steps: unchanged_steps
                .iter()
                .filter_map(|index| new_indices[*index])
                .collect(),
            content_masks: (content_masks.iter())
                .filter_map(|(index, mask)| Some((new_indices[*index]?, mask.clone())))
                .collect(),
        };
        *self = Self {
            findings: Arc::new(findings),
            revision: self.revision + 1,
            next_index: step_count,
            pending_steps,
            ..Self::default()
        };
    }

    pub fn add_results(&mut self, results: Vec<ScreenFinding>) {
        let findings = Arc::make_mut(&mut self.findings);
        for finding in results {
            self.running_steps.remove(&finding.step_index);
            findings.insert(finding);
        }
        self.revision += 1;
        if self.running_steps.is_empty() {
            self.task = None;
        }
    }

    /// Starts comparing the steps that are new or queued, unless a comparison is running.
    pub fn start_pending(&mut self, scored_run: &ScoredRun, tasks: &mut Tasks) {
        if self.task.is_some() {
            return;
        }
        let step_count = scored_run.scores.len();
        let mut indices = Vec::from_iter(std::mem::take(&mut self.pending_steps));
        // An earlier result must be replaced even if the step no longer needs one.
        indices.retain(|index| {
            scored_run.needs_screen_finding(*index)
                || self.findings.unchanged_steps.contains(index)
                || self.findings.content_masks.contains_key(index)
        });
        let new_indices = std::mem::replace(&mut self.next_index, step_count)..step_count;
        indices.extend(new_indices.filter(|index| scored_run.needs_screen_finding(*index)));
        if indices.is_empty() {
            return;
        }
        self.running_steps.extend(&indices);
        let scored_run = scored_run.clone();
        self.task = Some(tasks.spawn_guarded(TaskKind::CompareScreens, move |task| {
            // The UI thread scores on the global pool, and must not queue behind decoding.
            let pool = rayon::ThreadPoolBuilder::new().build()?;
            let chunk_size = STEPS_PER_THREAD * pool.current_num_threads();
            for (chunk_index, chunk) in indices.chunks(chunk_size).enumerate() {
                if task.is_cancelled() {
                    break;
                }
                task.report_progress(chunk_index * chunk_size, Some(indices.len()));
                let results =
                    pool.install(|| scored_run.inspect_screens(chunk, &ImageSource::decode));
                task.send(TaskMessage::ScreenComparison(results));
            }
            Ok(())
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remap_moves_results_and_queues_only_the_inserted_step() {
        let mut screens = ScreenComparison { next_index: 3, ..ScreenComparison::default() };
        screens.add_results(vec![ScreenFinding {
            step_index: 2,
            is_unchanged: true,
            content_mask: None,
        }]);
        screens.remap(&[Some(0), Some(2), Some(3)], 4);
        assert_eq!(screens.findings().unchanged_steps, [3].into());
        assert_eq!(screens.pending_steps, BTreeSet::from([1]));
    }
}
