//! Identifies the model's coordinate space and the harness's error. See `docs/diagnosis.md`.

mod advice;
mod causes;
mod click;
mod elements;
mod evidence;
mod exif;
mod findings;
mod fitting;
mod guess;
mod hypotheses;
mod messages;
mod outliers;
mod priors;
mod range;
mod rank;
mod result;
mod samples;
mod scope;
mod screens;
mod search;
mod stages;
mod summary;
mod verdict;

use std::{borrow::Cow, cmp::Reverse};

pub use advice::propose_calibration_steps;
pub use evidence::EvidenceKind;
pub(super) use fitting::fit_spaces;
pub(super) use guess::*;
pub use messages::{Corner, Finding, OutlierReason, SampleAdvice, StepCount, Tiebreaker};
pub use outliers::Outlier;
pub(super) use priors::{Prior, list_named_spaces};
use rayon::prelude::*;
pub use result::{Candidate, Diagnosis, Verdict};
pub use scope::{
    DiagnosisScope, explain_step, explain_step_with_screens, select_diagnosis, select_fix_scope,
};
pub use screens::diagnose_run_with_screens;

use self::{
    click::ClickPool,
    evidence::{Evidence, Projection},
    hypotheses::Context,
    range::Prediction,
};
use super::{
    Sample, ScoredRun,
    attribution::{find_common_size, remove_unsupported_rules},
    point_target,
    validation::check_exif_orientation,
};
use crate::{
    geometry::{CoordinateUnit, Preset, Space, Target},
    model::Step,
    vision::FeatureSource,
};

/// Minimum log-likelihood margin between two candidates, or between a candidate and random clicks.
const DECISION_MARGIN: f64 = 5.0;
/// Minimum number of samples from which to conclude that no space fits.
const MIN_SAMPLE_COUNT: usize = 5;
/// From this many independent targets on, other evidence adds nothing that is worth a decode.
const SUFFICIENT_SAMPLE_COUNT: usize = 20;
/// The number of screenshots that are examined first, and if those decide nothing.
const SCREENSHOT_COUNTS: [usize; 2] = [16, 48];
/// Maximum number of a group's steps that supply metadata and untargeted evidence.
const MAX_INSPECTED_STEP_COUNT: usize = 1024;
/// Maximum number of outliers that each check lists.
const MAX_OUTLIER_COUNT: usize = 50;

/// A step with its index in the run.
struct IndexedStep<'a> {
    index: usize,
    step: Cow<'a, Step>,
}

impl<'a> IndexedStep<'a> {
    fn without_target(index: usize, step: &'a Step) -> Self {
        let mut step = Cow::Borrowed(step);
        if step.target.is_some() {
            step.to_mut().target = None;
        }
        Self { index, step }
    }
}

/// Ranks spaces by `samples` alone, against the `current` one. `hints` are further spaces to try.
pub fn diagnose(samples: &[Sample], current: Space, hints: &[Space]) -> Diagnosis {
    let evidence =
        Evidence { samples: samples::select_independent_samples(samples), ..Evidence::default() };
    let context = Context { current, hints: hints.into(), rotations: Vec::new() };
    weigh_evidence(&evidence, &context, samples, |_| Vec::new())
}

/// Ranks the spaces and decides. `samples` are all of the group's, and `prepare_samples` returns
/// those that change once the candidates are known, by index.
fn weigh_evidence(
    evidence: &Evidence,
    context: &Context,
    samples: &[Sample],
    prepare_samples: impl FnOnce(&[Space]) -> Vec<(usize, Sample)>,
) -> Diagnosis {
    let current = context.current;
    let mut diagnosis = Diagnosis {
        current,
        sample_count: samples.len(),
        is_untargeted: samples.is_empty(),
        evidence: evidence.list_kinds(),
        click_count: evidence.clicks.len(),
        ..Diagnosis::default()
    };
    if diagnosis.evidence.is_empty() {
        return diagnosis;
    }
    let mut ranking = rank::rank_spaces(evidence, context);
    let spaces: Vec<_> = ranking.candidates.iter().map(|candidate| candidate.space).collect();
    let mut samples = Cow::Borrowed(samples);
    for (index, sample) in prepare_samples(&spaces) {
        samples.to_mut()[index] = sample;
    }
    diagnosis.scored_hit_count = samples::count_hits(&mut ranking.candidates, &samples, current);
    let decision = verdict::decide(&ranking, evidence, current, samples.len());
    diagnosis.verdict = decision.verdict;
    diagnosis.is_suggested = decision.is_suggested;
    diagnosis.is_separated = ranking.lead >= verdict::MIN_LEAD;
    diagnosis.candidates = ranking.candidates;
    diagnosis.candidates[..=decision.candidate_index].rotate_right(1);
    if matches!(decision.verdict, Verdict::RightSpace | Verdict::WrongSpace) {
        diagnosis.space = Some(diagnosis.candidates[0].space);
    }

    let predictions: Vec<_> = evidence.clicks.iter().map(|click| click.prediction).collect();
    for candidate in &mut diagnosis.candidates {
        let points = Projection::new(&predictions, &candidate.space).to_pixels(&predictions);
        let placed_clicks = evidence.clicks.iter().zip(points);
        candidate.on_control_count =
            placed_clicks.filter(|(click, point)| click.is_on_control(*point)).count();
    }
    let screenshot_clicks = evidence.clicks.iter().filter(|click| click.features.is_some());
    diagnosis.screenshot_steps = screenshot_clicks.map(|click| click.step).collect();
    diagnosis.screenshot_steps.sort_unstable();
    diagnosis.sample_advice = advice::advise_next_sample(&diagnosis, &evidence.list_samples());
    diagnosis
}

/// Diagnoses the model's space from `samples`, and from what else `steps` offer.
fn diagnose_steps(
    indexed_steps: &[IndexedStep],
    samples: &[Sample],
    current: Space,
    mut hints: Vec<Space>,
    source: &dyn FeatureSource,
) -> Diagnosis {
    let steps: Vec<&Step> = indexed_steps.iter().map(|indexed| &*indexed.step).collect();
    hints.extend(list_hints(&steps));
    let context = Context { current, hints, rotations: exif::find_rotations(&steps) };
    let untargeted_steps = steps.iter().filter(|step| step.target.is_none());
    let mut predictions: Vec<_> =
        untargeted_steps.filter_map(|step| Prediction::from_step(step)).collect();
    predictions.sort_by_key(|prediction| prediction.size);
    let weigh = |evidence: &Evidence| {
        weigh_evidence(evidence, &context, samples, |spaces| {
            point_target::inspect_samples(samples, spaces, source)
        })
    };

    let independent_samples = samples::select_independent_samples(samples);
    let mut diagnosis = Diagnosis::default();
    if independent_samples.len() >= SUFFICIENT_SAMPLE_COUNT {
        diagnosis = weigh(&Evidence { samples: independent_samples, ..Evidence::default() });
    } else {
        let pool = ClickPool::new(indexed_steps);
        for max_count in SCREENSHOT_COUNTS {
            let images = pool.list_screenshots(max_count);
            let clicks = pool.load_clicks(&images, source);
            let mut evidence =
                Evidence { samples: independent_samples.clone(), clicks, predictions: Vec::new() };
            evidence
                .samples
                .retain(|sample| evidence.clicks.iter().all(|click| click.step != sample.step));
            if evidence.clicks.iter().all(|click| click.sample.is_some()) {
                evidence.predictions.clone_from(&predictions);
            }
            diagnosis = weigh(&evidence);
            let is_exhausted = images.len() < max_count || diagnosis.screenshot_steps.is_empty();
            if diagnosis.verdict != Verdict::Undecided || is_exhausted {
                break;
            }
        }
    }
    if diagnosis.is_untargeted {
        diagnosis.sample_count = predictions.len();
        findings::add_range_findings(&mut diagnosis, &predictions);
    }
    diagnosis.screenshot_size = find_common_size(&steps);
    prefer_plain_factor(&mut diagnosis, &steps);
    exif::attribute_candidates(&mut diagnosis, &steps);
    diagnosis
}

/// Puts the plain factor first, if the first candidate is a vendor's rule that nothing supports.
fn prefer_plain_factor(diagnosis: &mut Diagnosis, steps: &[&Step]) {
    let Some(first) = diagnosis.candidates.first() else { return };
    let space = remove_unsupported_rules(first.space, steps);
    if space != first.space && first.space != diagnosis.current {
        let plain = Candidate { space, ..first.clone() };
        diagnosis.candidates.retain(|candidate| candidate.space != space);
        diagnosis.candidates.insert(0, plain);
        diagnosis.space = diagnosis.space.and(Some(space));
    }
}

/// The spaces that the model's name and the declared sizes suggest.
fn list_hints(steps: &[&Step]) -> Vec<Space> {
    let model = steps.first().and_then(|step| step.origin.model.as_deref());
    let preset = model.and_then(Preset::for_model).map(|preset| preset.unit.into());
    preset.into_iter().chain(steps.iter().find_map(|step| find_declared_size_space(step))).collect()
}

/// Pixels of the display or image size that the trace declares, if the screenshot's size differs.
fn find_declared_size_space(step: &Step) -> Option<Space> {
    let metadata = step.metadata();
    let declared_size = metadata.declared_display.or(metadata.declared_size)?;
    (declared_size != step.size?).then(|| CoordinateUnit::Grid(declared_size.to_f64_array()).into())
}

/// Evenly spaced steps of `group` that can be evidence, and those of a few `samples`.
fn select_steps<'a>(
    scored_run: &'a ScoredRun,
    group: usize,
    samples: &[Sample],
) -> Vec<IndexedStep<'a>> {
    let step_indices = &scored_run.run.groups[group].step_indices;
    // A power of two keeps the selection stable while the run grows.
    let stride = step_indices.len().div_ceil(MAX_INSPECTED_STEP_COUNT).next_power_of_two();
    let mut indices: Vec<_> =
        step_indices.iter().step_by(stride).map(|index| *index as usize).collect();
    indices.extend(samples.iter().take(SUFFICIENT_SAMPLE_COUNT).map(|sample| sample.step));
    indices.sort_unstable();
    indices.dedup();
    (indices.into_iter())
        .filter(|index| scored_run.is_group_evidence(*index))
        .map(|index| IndexedStep { index, step: scored_run.annotate_step(index) })
        .filter(|indexed| {
            !indexed.step.action.points.is_empty() && indexed.step.target != Some(Target::Absent)
        })
        .collect()
}

/// Diagnoses the group at index `group` of a run. It may load screenshots from `source`.
pub fn diagnose_group(
    scored_run: &ScoredRun,
    group: usize,
    source: &dyn FeatureSource,
) -> Diagnosis {
    let run = &scored_run.run;
    let samples = Sample::collect_group(scored_run, group);
    let resolved = scored_run.group_space(group);
    let indexed_steps = select_steps(scored_run, group, &samples);
    let current = resolved.known_space().unwrap_or_default();
    let mut diagnosis = diagnose_steps(&indexed_steps, &samples, current, Vec::new(), source);
    diagnosis.group = group;
    let steps: Vec<&Step> = indexed_steps.iter().map(|indexed| &*indexed.step).collect();
    stages::judge_execution(&mut diagnosis, &steps, resolved, scored_run.trace_space(group));
    outliers::add_outliers(&mut diagnosis, &samples, run);
    exif::attribute_misses(&mut diagnosis, &samples, run);
    findings::add_group_findings(&mut diagnosis, scored_run);
    diagnosis
}

/// Diagnoses each group of a run, and sorts the results by decreasing severity.
pub fn diagnose_run(scored_run: &ScoredRun, source: &dyn FeatureSource) -> Vec<Diagnosis> {
    let mut groups: Vec<_> = (0..scored_run.run.groups.len()).collect();
    groups.sort_by_key(|group| Reverse(scored_run.run.groups[*group].step_indices.len()));
    let mut diagnoses = Vec::new();
    // A few groups at a time bound the number of screenshots whose features are in memory.
    for chunk in groups.chunks(rayon::current_num_threads()) {
        diagnoses
            .par_extend(chunk.par_iter().map(|group| diagnose_group(scored_run, *group, source)));
    }
    diagnoses.sort_by_key(|diagnosis| {
        Reverse((diagnosis.verdict, !diagnosis.is_untargeted, diagnosis.sample_count))
    });
    diagnoses
}

/// Diagnoses step `index` by itself. [`explain_step`] also considers its group.
pub fn diagnose_step(
    scored_run: &ScoredRun,
    index: usize,
    source: &dyn FeatureSource,
) -> Diagnosis {
    let run = &scored_run.run;
    let scored_step = scored_run.scored_step(index);
    let resolved = scored_step.resolved_space;
    let current = resolved.known_space().unwrap_or_default();
    let hints = outliers::list_stale_size_spaces(run, index, current);
    let sample = Sample::from_scored_step(scored_run, index);
    let step = &*scored_step.step;
    let steps = [IndexedStep { index, step: Cow::Borrowed(step) }];
    let evidence_count = usize::from(step.target != Some(Target::Absent));
    let mut diagnosis =
        diagnose_steps(&steps[..evidence_count], sample.as_slice(), current, hints, source);
    let group = run.group_index(index);
    stages::judge_execution(&mut diagnosis, &[step], resolved, scored_run.trace_space(group));
    exif::attribute_misses(&mut diagnosis, sample.as_slice(), run);
    diagnosis.findings.extend(check_exif_orientation(step).map(Finding::Validation));
    Diagnosis { group, scope: DiagnosisScope::Step, ..diagnosis }
}
