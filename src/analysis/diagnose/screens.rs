//! Findings on clicks after which the screen did not change.

use std::collections::HashSet;

use super::{
    Diagnosis, DiagnosisScope, Finding, MAX_OUTLIER_COUNT, Outlier, OutlierReason, StepCount,
    diagnose_run,
};
use crate::{
    analysis::{Decoder, ScoredRun},
    vision::FeatureSource,
};

/// Maximum number of steps per group whose screenshots are compared. Each takes two decodes.
const MAX_COMPARED_STEP_COUNT: usize = 200;

/// Like [`diagnose_run`], and applies [`Diagnosis::compare_screens`] to each group.
pub fn diagnose_run_with_screens(
    scored_run: &ScoredRun,
    source: &dyn FeatureSource,
    decoder: Decoder,
) -> Vec<Diagnosis> {
    let mut diagnoses = diagnose_run(scored_run, source);
    for diagnosis in &mut diagnoses {
        diagnosis.compare_screens(scored_run, decoder);
    }
    diagnoses
}

impl Diagnosis {
    /// Decodes the screenshots before and after each sampled step, and reports the unchanged ones.
    ///
    /// Only the diagnosis of a group without targets is affected.
    pub fn compare_screens(&mut self, scored_run: &ScoredRun, decoder: Decoder) {
        let compared_steps = self.list_compared_steps(scored_run);
        let unchanged_steps = scored_run.find_unchanged_steps(&compared_steps, decoder);
        self.add_unchanged_screens(scored_run, &HashSet::from_iter(unchanged_steps));
    }

    /// Like [`Self::compare_screens`], for a caller that already has the result of
    /// [`ScoredRun::find_unchanged_steps`]. `unchanged_steps` may include steps of other groups.
    ///
    /// The result replaces that of an earlier call.
    pub fn add_unchanged_screens(
        &mut self,
        scored_run: &ScoredRun,
        unchanged_steps: &HashSet<usize>,
    ) {
        let mut steps = self.list_compared_steps(scored_run);
        let compared_count = steps.len();
        steps.retain(|index| unchanged_steps.contains(index));
        self.note_unchanged(&steps, compared_count);
    }

    fn note_unchanged(&mut self, steps: &[usize], compared_count: usize) {
        self.findings.retain(|finding| !matches!(finding, Finding::UnchangedScreens(_)));
        self.outliers.retain(|outlier| outlier.reason != OutlierReason::UnchangedScreen);
        if !steps.is_empty() {
            let count = StepCount { count: steps.len(), total: compared_count };
            self.findings.push(Finding::UnchangedScreens(count));
        }
        for &step in steps.iter().take(MAX_OUTLIER_COUNT) {
            self.outliers.push(Outlier { step, reason: OutlierReason::UnchangedScreen });
        }
    }

    fn list_compared_steps(&self, scored_run: &ScoredRun) -> Vec<usize> {
        if !self.is_untargeted || self.scope == DiagnosisScope::Step {
            return Vec::new();
        }
        let run = &scored_run.run;
        run.groups[self.group]
            .step_indices
            .iter()
            .map(|index| *index as usize)
            .filter(|index| run.steps[*index].metadata().image_after.is_some())
            .take(MAX_COMPARED_STEP_COUNT)
            .collect()
    }
}
