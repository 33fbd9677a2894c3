//! Selects between the diagnosis of a step and that of its group.

use super::{Diagnosis, Verdict, diagnose_group, diagnose_step};
use crate::{
    analysis::{Decoder, ScoredRun},
    vision::{FeatureSource, NoScreenshots},
};

/// The steps that a diagnosis covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiagnosisScope {
    /// All steps of one model and variant.
    #[default]
    Group,
    Step,
}

/// Selects the diagnosis to show for step `index`: that of its `group`, unless the diagnosis of the
/// `step` is more informative or the step has its own space.
pub fn select_diagnosis(
    scored_run: &ScoredRun,
    index: usize,
    group: &Diagnosis,
    step: &Diagnosis,
) -> DiagnosisScope {
    if scored_run.step_space(index).is_some() {
        return DiagnosisScope::Step;
    }
    // A step that the operator has excluded is no evidence for its group.
    let has_only_target = group.is_untargeted && !step.is_untargeted;
    let is_group_silent = if step.is_untargeted {
        // The step failed by itself, such as one point in another space than the rest.
        group.is_untargeted
            && group.verdict != Verdict::HarnessError
            && scored_run.scores[index].outcome.is_failure()
    } else {
        group.verdict == Verdict::Undecided && group.click_count <= 1
    };
    let only_step_has_suggestion =
        is_group_silent && group.suggestion().is_none() && step.suggestion().is_some();
    if has_only_target || only_step_has_suggestion {
        DiagnosisScope::Step
    } else {
        DiagnosisScope::Group
    }
}

/// Selects the steps that a space from the selected diagnosis should be applied to.
///
/// One step's evidence applies to its whole group only if the group has no further samples.
pub fn select_fix_scope(
    scored_run: &ScoredRun,
    index: usize,
    group: &Diagnosis,
    step: &Diagnosis,
) -> DiagnosisScope {
    if scored_run.step_space(index).is_none() && step.sample_count >= group.count_evidence_steps() {
        return DiagnosisScope::Group;
    }
    select_diagnosis(scored_run, index, group, step)
}

/// Diagnoses step `index` and its group, and returns the one that [`select_diagnosis`] selects.
///
/// The findings are always those of the group.
pub fn explain_step(scored_run: &ScoredRun, index: usize, source: &dyn FeatureSource) -> Diagnosis {
    let group = diagnose_group(scored_run, scored_run.run.group_index(index), source);
    explain_step_in_group(scored_run, index, group)
}

/// Like [`explain_step`], and applies [`Diagnosis::compare_screens`] to the group.
pub fn explain_step_with_screens(
    scored_run: &ScoredRun,
    index: usize,
    source: &dyn FeatureSource,
    decoder: Decoder,
) -> Diagnosis {
    let mut group = diagnose_group(scored_run, scored_run.run.group_index(index), source);
    group.compare_screens(scored_run, decoder);
    explain_step_in_group(scored_run, index, group)
}

fn explain_step_in_group(scored_run: &ScoredRun, index: usize, group: Diagnosis) -> Diagnosis {
    // The step's screenshot is evidence for its group already.
    let step = diagnose_step(scored_run, index, &NoScreenshots);
    match select_diagnosis(scored_run, index, &group, &step) {
        DiagnosisScope::Group => group,
        DiagnosisScope::Step => Diagnosis { findings: group.findings, ..step },
    }
}
