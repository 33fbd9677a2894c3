//! A run, scored under the annotations.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    Inspection, Outcome, OutcomeCounts, ResolvedSpace, ScoredStep, SpaceSource, UnscoredReason,
    diagnose, harness,
};
use crate::{
    geometry::{Mapping, Size, Space},
    model::{Annotations, Group, Judgment, Run, RunUpdate, Step},
    support::{format_count, pluralize},
    vision::NoScreenshots,
};

/// Bounds the search for a repeated choice, so that a run with a space on each step stays linear.
const RECENT_CHOICE_COUNT: usize = 64;
/// The number of steps from which a group's space is inferred. Up to this size, a group's space
/// is inferred again on every update.
const SPACE_SAMPLE_COUNT: usize = 200;
/// A larger group's space is inferred again once this fraction of its steps is new or changed.
const STALE_STEP_FRACTION: f64 = 0.2;
const MIN_STEPS_PER_THREAD: usize = 2048;
const MAPPING_CACHE_SIZE: usize = 16;

/// What lists and metrics need to know of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepScore {
    pub outcome: Outcome,
    /// Whether its target is the user's.
    pub has_annotated_target: bool,
    /// Whether the outcome rests on a guessed space.
    pub is_space_guessed: bool,
    /// Whether the screenshot may yet show that the hit is on a neighboring control.
    pub needs_inspection: bool,
    pub judgment: Option<Judgment>,
}

/// A run, its annotations, and every step's outcome.
#[derive(Clone, Debug, Default)]
pub struct ScoredRun {
    pub run: Arc<Run>,
    pub annotations: Arc<Annotations>,
    /// A score for each step.
    pub scores: Vec<StepScore>,
    /// The outcomes of steps whose targets are the trace's.
    pub trace_target_counts: OutcomeCounts,
    /// The outcomes of steps whose targets are the user's.
    pub annotated_target_counts: OutcomeCounts,
    pub(super) inspection: Arc<Inspection>,
    /// A space that overrides every choice and declaration.
    forced_space: Option<Space>,
    /// The run as imported, if the annotations delete or join any of its steps.
    imported: Option<Arc<Run>>,
    /// The spaces that each group's files give.
    file_spaces: Vec<FileSpaces>,
    /// The space that the annotations choose for each group.
    choices: Vec<Option<Space>>,
}

/// The spaces that a group's files give.
#[derive(Clone, Copy, Debug)]
struct FileSpaces {
    /// The declared, implied or guessed space.
    trace: ResolvedSpace,
    /// Whether `trace` is a guess that the screenshots could improve.
    is_weak_guess: bool,

    /// The choice that most of the group's steps were exported with.
    exported_choice: Option<Space>,
    /// The number of steps that were added or changed since these spaces were computed.
    stale_step_count: usize,
}

impl FileSpaces {
    fn compute(run: &Run, group: &Group) -> Self {
        let mut trace = ResolvedSpace { space: Space::PIXELS, source: SpaceSource::Guess };
        let mut is_weak_guess = false;
        if let Some(space) = group.origin.space {
            trace = ResolvedSpace { space, source: SpaceSource::Declared };
        } else {
            let steps = sample_pointer_steps(run, group);
            if let Some(space) = harness::infer_space(&steps) {
                trace = ResolvedSpace { space, source: SpaceSource::Implied };
            } else if let Some(space) = diagnose::guess_space_from_targets(&steps) {
                trace.space = space;
            } else {
                trace.space = diagnose::guess_space_without_targets(&steps, &NoScreenshots);
                is_weak_guess = steps.iter().any(|step| step.image.is_some());
            }
        }
        Self {
            trace,
            is_weak_guess,
            exported_choice: find_exported_choice(run, group),
            stale_step_count: 0,
        }
    }
}

/// A direct-mapped cache, since a resize rule takes longer than the rest of a score.
#[derive(Default)]
struct MappingCache([Option<CachedMapping>; MAPPING_CACHE_SIZE]);

struct CachedMapping {
    group_index: usize,
    size: Size,
    mapping: Option<Mapping>,
}

impl MappingCache {
    /// `space` must be the same on each call with one `group_index`.
    fn get_mapping(&mut self, group_index: usize, space: Space, size: Size) -> Option<Mapping> {
        let hash = group_index + (size.width() / 8 + size.height() / 3) as usize;
        let slot = &mut self.0[hash % MAPPING_CACHE_SIZE];
        slot.take_if(|cached| cached.group_index != group_index || cached.size != size);
        let compute = || CachedMapping { group_index, size, mapping: space.mapping_for(size).ok() };
        slot.get_or_insert_with(compute).mapping
    }
}

impl ScoredRun {
    /// Scores a run. `forced` rereads every step in that space, except those that tapscope made.
    pub fn new(imported: Arc<Run>, annotations: Arc<Annotations>, forced: Option<Space>) -> Self {
        Self::from_inspected_run(imported, annotations, forced, Arc::default())
    }

    /// Scores a newer import of this run, with the same annotations and inspection.
    fn with_import(&self, imported: Arc<Run>) -> Self {
        let annotations = self.annotations.clone();
        Self::from_inspected_run(imported, annotations, self.forced_space, self.inspection.clone())
    }

    fn from_inspected_run(
        imported: Arc<Run>,
        annotations: Arc<Annotations>,
        forced: Option<Space>,
        inspection: Arc<Inspection>,
    ) -> Self {
        let (run, imported) = match imported.apply_edits(&annotations) {
            Some(edited) => (Arc::new(edited), Some(imported)),
            None => (imported, None),
        };
        let file_spaces =
            run.groups.par_iter().map(|group| FileSpaces::compute(&run, group)).collect();
        Self { run, imported, file_spaces, annotations, ..Self::default() }
            .score_steps(forced, inspection)
    }

    /// The run before any step was deleted or joined.
    pub fn imported_run(&self) -> &Arc<Run> {
        self.imported.as_ref().unwrap_or(&self.run)
    }

    /// The same run under other annotations, or in another space.
    pub fn rescored(&self, annotations: Arc<Annotations>, forced: Option<Space>) -> Self {
        if annotations.structural_edits() != self.annotations.structural_edits() {
            let imported = self.imported_run().clone();
            return Self::from_inspected_run(
                imported,
                annotations,
                forced,
                self.inspection.clone(),
            );
        }
        Self { annotations, ..self.without_scores() }.score_steps(forced, self.inspection.clone())
    }

    /// The same run, scored with what [`Self::inspect_screenshots`] has returned.
    pub fn with_inspection(&self, inspection: impl Into<Arc<Inspection>>) -> Self {
        self.without_scores().score_steps(self.forced_space, inspection.into())
    }

    pub fn inspection(&self) -> &Arc<Inspection> {
        &self.inspection
    }

    fn without_scores(&self) -> Self {
        Self {
            run: self.run.clone(),
            imported: self.imported.clone(),
            annotations: self.annotations.clone(),
            file_spaces: self.file_spaces.clone(),
            ..Self::default()
        }
    }

    fn score_steps(self, forced_space: Option<Space>, inspection: Arc<Inspection>) -> Self {
        let choices = find_choices(&self.run, &self.annotations, &self.run.groups);
        let mut scored_run = Self { forced_space, inspection, choices, ..self };
        let indices =
            (0..scored_run.run.steps.len()).into_par_iter().with_min_len(MIN_STEPS_PER_THREAD);
        scored_run.scores = indices
            .map_init(MappingCache::default, |cache, index| scored_run.compute_score(index, cache))
            .collect();
        for index in 0..scored_run.scores.len() {
            scored_run.add_to_counts(scored_run.scores[index]);
        }
        scored_run
    }

    /// Applies an `update` that was computed from [`Self::imported_run`], and scores only the
    /// steps that it affects. Returns the ascending indices of the steps that are new, changed or
    /// now in another space.
    ///
    /// The run is changed in place, unless another `Arc` of it exists, which forces a copy.
    pub fn apply_update(&mut self, update: RunUpdate) -> Vec<usize> {
        if let Some(imported) = self.imported.take() {
            return self.apply_update_under_edits(imported, update);
        }
        let mut changed_indices = update.changed_indices();
        let may_regroup = update.moves_steps()
            || self.run.counted_step_count() == 0
            || (update.replacements.iter())
                .any(|(index, step)| self.run.steps[*index].origin != step.origin);
        let mut spaces_by_group = HashMap::new();
        if may_regroup {
            let group_ids = self.run.groups.iter().map(|group| group.id);
            spaces_by_group.extend(group_ids.zip(self.file_spaces.drain(..)));
            self.choices.clear();
        }
        let spliced_ranges: Vec<_> = (update.splices.iter().map(|splice| splice.range.clone()))
            .zip(update.inserted_ranges())
            .collect();
        Arc::make_mut(&mut self.run).apply_update(update);

        let run = self.run.clone();
        let added_groups = &run.groups[self.file_spaces.len()..];
        self.choices.extend(find_choices(&run, &self.annotations, added_groups));
        self.file_spaces.extend(added_groups.iter().map(|group| {
            spaces_by_group.remove(&group.id).unwrap_or_else(|| FileSpaces::compute(&run, group))
        }));
        let respaced_indices = self.refresh_file_spaces(&changed_indices);

        let mut cache = MappingCache::default();
        for (removed, inserted) in &spliced_ranges {
            let scores: Vec<_> =
                inserted.clone().map(|index| self.compute_score(index, &mut cache)).collect();
            scores.iter().for_each(|score| self.add_to_counts(*score));
            let range = inserted.start..inserted.start + removed.len();
            for score in self.scores.splice(range, scores).collect::<Vec<_>>() {
                self.remove_from_counts(score);
            }
        }
        changed_indices.extend(respaced_indices);
        changed_indices.sort_unstable();
        changed_indices.dedup();
        for index in &changed_indices {
            if !spliced_ranges.iter().any(|(_, inserted)| inserted.contains(index)) {
                let score = self.compute_score(*index, &mut cache);
                self.remove_from_counts(self.scores[*index]);
                self.add_to_counts(score);
                self.scores[*index] = score;
            }
        }
        changed_indices
    }

    /// Deleted and joined steps shift indices and groups, so the whole run is scored again.
    fn apply_update_under_edits(
        &mut self,
        mut imported: Arc<Run>,
        update: RunUpdate,
    ) -> Vec<usize> {
        let imported_indices = update.changed_indices();
        Arc::make_mut(&mut imported).apply_update(update);
        let changed_ids: HashSet<_> =
            imported_indices.into_iter().map(|index| imported.steps[index].id).collect();
        let rescored = self.with_import(imported);
        let previous = std::mem::replace(self, rescored);
        let previous_spaces: HashMap<_, _> = (previous.run.groups.iter().enumerate())
            .map(|(group_index, group)| (group.id, previous.group_space(group_index)))
            .collect();
        let has_changed = |index: &usize| {
            let group_index = self.run.group_index(*index);
            let previous_space = previous_spaces.get(&self.run.groups[group_index].id);
            changed_ids.contains(&self.run.steps[*index].id)
                || previous_space != Some(&self.group_space(group_index))
        };
        (0..self.scores.len()).filter(has_changed).collect()
    }

    /// Recomputes the spaces of the groups that `changed_indices` have made stale. Returns the
    /// steps of the groups whose spaces changed.
    fn refresh_file_spaces(&mut self, changed_indices: &[usize]) -> Vec<usize> {
        let mut changed_counts = BTreeMap::<usize, usize>::new();
        for index in changed_indices {
            *changed_counts.entry(self.run.group_index(*index)).or_default() += 1;
        }
        let mut respaced_indices = Vec::new();
        for (group_index, changed_count) in changed_counts {
            let group = &self.run.groups[group_index];
            let spaces = &mut self.file_spaces[group_index];
            spaces.stale_step_count += changed_count;
            if is_space_stale(spaces.stale_step_count, group.step_indices.len()) {
                let previous = std::mem::replace(spaces, FileSpaces::compute(&self.run, group));
                if previous.trace != spaces.trace
                    || previous.exported_choice != spaces.exported_choice
                {
                    respaced_indices.extend(group.step_indices.iter().map(|index| *index as usize));
                }
            }
        }
        respaced_indices
    }

    fn counts_for(&mut self, score: StepScore) -> &mut OutcomeCounts {
        if score.has_annotated_target {
            &mut self.annotated_target_counts
        } else {
            &mut self.trace_target_counts
        }
    }

    fn add_to_counts(&mut self, score: StepScore) {
        self.counts_for(score).record(score.outcome);
    }

    fn remove_from_counts(&mut self, score: StepScore) {
        let mut removed = OutcomeCounts::default();
        removed.record(score.outcome);
        let counts = self.counts_for(score);
        *counts = OutcomeCounts {
            steps: counts.steps - removed.steps,
            hits: counts.hits - removed.hits,
            misses: counts.misses - removed.misses,
            protocol_failures: counts.protocol_failures - removed.protocol_failures,
            errors: counts.errors - removed.errors,
            timeouts: counts.timeouts - removed.timeouts,
            unscored: counts.unscored - removed.unscored,
        };
    }

    /// The outcomes of all steps.
    pub fn counts(&self) -> OutcomeCounts {
        self.trace_target_counts + self.annotated_target_counts
    }

    /// The space that overrides every other, if there is one.
    pub fn forced_space(&self) -> Option<Space> {
        self.forced_space
    }

    /// The index of every [counted](Step::is_counted) step.
    pub fn step_indices(&self) -> Vec<usize> {
        let uncounted = Outcome::Unscored(UnscoredReason::NoPointer);
        (0..self.scores.len()).filter(|index| self.scores[*index].outcome != uncounted).collect()
    }

    /// A sentence on the steps whose recorded verdict is not tapscope's, if there are any.
    pub fn describe_disputes(&self) -> Option<String> {
        let recorded = (0..self.scores.len())
            .into_par_iter()
            .filter(|index| self.run.steps[*index].metadata().recorded_hit.is_some());
        let disputed: Vec<_> = recorded
            .filter_map(|index| Some((index, self.scored_step(index).disputed_verdict()?)))
            .collect();
        let first = self.run.step_number(disputed.first()?.0);
        let hit_count = disputed.iter().filter(|step| step.1).count();
        Some(format!(
            "The trace's own verdict differs on {}, first on step {first}: {} of its misses hit \
             here, and {} of its hits do not.",
            pluralize(disputed.len(), "step"),
            format_count(disputed.len() - hit_count),
            format_count(hit_count)
        ))
    }

    /// The space in use for a group's steps, apart from those that have their own.
    pub fn group_space(&self, group: usize) -> ResolvedSpace {
        self.forced_space_for(group)
            .or(self.choices[group])
            .or(self.file_spaces[group].exported_choice)
            .map_or_else(|| self.trace_space(group), to_chosen_space)
    }

    fn forced_space_for(&self, group: usize) -> Option<Space> {
        if self.run.groups[group].origin.provenance.has_own_space() {
            None
        } else {
            self.forced_space
        }
    }

    /// A group's space as its files alone give it.
    pub fn trace_space(&self, group: usize) -> ResolvedSpace {
        let FileSpaces { trace, is_weak_guess, .. } = self.file_spaces[group];
        if is_weak_guess && let Some(space) = self.inspection.get_guess(self.run.groups[group].id) {
            return ResolvedSpace { space, ..trace };
        }
        trace
    }

    /// Whether the space in use for `group` is a guess that its screenshots could improve.
    pub(super) fn is_guessed_without_targets(&self, group: usize) -> bool {
        self.file_spaces[group].is_weak_guess
            && self.group_space(group).source == SpaceSource::Guess
    }

    /// Whether step `index` counts toward the diagnosis and the calibration of its group.
    pub fn is_group_evidence(&self, index: usize) -> bool {
        let annotation = self.annotations.get(self.run.steps[index].id);
        !annotation.is_some_and(|annotation| annotation.is_excluded)
            && self.step_space(index).is_none()
    }

    /// Step `index` with its annotations, and with what its screenshot has shown.
    pub fn annotate_step(&self, index: usize) -> Cow<'_, Step> {
        let mut step = self.annotations.apply(&self.run.steps[index]);
        if let Some(neighbors) = self.inspection.get_neighbors(&step) {
            step.to_mut().metadata_mut().target_neighbors = Some(neighbors.clone());
        }
        step
    }

    /// The space that the user set apart for one step, if it is not its group's.
    pub fn step_space(&self, index: usize) -> Option<ResolvedSpace> {
        let step = &self.run.steps[index];
        let group = self.run.group_index(index);
        if self.forced_space_for(group).is_some() {
            return None;
        }
        let annotation = self.annotations.get(step.id);
        let step_choice =
            annotation.and_then(|annotation| annotation.space_over(step.origin.space));
        let choice = step_choice.or(self.choices[group]).or(step.metadata().chosen_space);
        let space = choice.map_or(self.trace_space(group), to_chosen_space);
        (space != self.group_space(group)).then_some(space)
    }

    /// A step, read in the space that is in use for it.
    pub fn scored_step(&self, index: usize) -> ScoredStep<'_> {
        let step = self.annotate_step(index);
        let resolved_space = self
            .find_step_override(index, &step)
            .unwrap_or_else(|| self.group_space(self.run.group_index(index)));
        ScoredStep::new(step, resolved_space)
    }

    /// A step, as it would be read if `space` were chosen.
    pub fn score_step_in(&self, index: usize, space: Space) -> ScoredStep<'_> {
        ScoredStep::new(self.annotate_step(index), to_chosen_space(space))
    }

    /// A step's space, if it is not its group's.
    fn find_step_override(&self, index: usize, step: &Step) -> Option<ResolvedSpace> {
        self.step_space(index).or_else(|| {
            // A pasted response is all that there is to guess from.
            let source = self.group_space(self.run.group_index(index)).source;
            let is_pasted = self
                .annotations
                .get(step.id)
                .is_some_and(|annotation| annotation.response.is_some());
            (is_pasted && source == SpaceSource::Guess).then(|| ResolvedSpace {
                space: diagnose::guess_space_without_targets(&[step], &NoScreenshots),
                source,
            })
        })
    }

    fn compute_score(&self, index: usize, cache: &mut MappingCache) -> StepScore {
        let step = self.annotate_step(index);
        let group_index = self.run.group_index(index);
        let uses_group_space = matches!(step, Cow::Borrowed(_))
            && step.metadata().chosen_space == self.file_spaces[group_index].exported_choice;
        let scored_step = match step.size {
            Some(size) if uses_group_space => {
                let resolved_space = self.group_space(group_index);
                let mapping = cache.get_mapping(group_index, resolved_space.space, size);
                ScoredStep::with_mapping(step, resolved_space, mapping)
            }
            _ => self.scored_step(index),
        };
        StepScore {
            outcome: scored_step.outcome,
            has_annotated_target: scored_step.step.metadata().has_annotated_target,
            is_space_guessed: scored_step.depends_on_guessed_space(),
            needs_inspection: scored_step.needs_inspection(),
            judgment: scored_step.judgment(),
        }
    }
}

/// The space that `annotations` choose for each of `groups`.
fn find_choices(run: &Run, annotations: &Annotations, groups: &[Group]) -> Vec<Option<Space>> {
    let run_annotation = annotations.get(run.id());
    let find_choice = |group: &Group| {
        annotations.space(group.id).or_else(|| run_annotation?.space_for_group(group))
    };
    groups.iter().map(find_choice).collect()
}

fn to_chosen_space(space: Space) -> ResolvedSpace {
    ResolvedSpace { space, source: SpaceSource::Chosen }
}

/// The space that more than half of a group's steps were exported with.
fn find_exported_choice(run: &Run, group: &Group) -> Option<Space> {
    let choices =
        group.step_indices.iter().map(|index| run.steps[*index as usize].metadata().chosen_space);
    let mut step_counts: Vec<(Space, usize)> = Vec::new();
    for space in choices.flatten() {
        match step_counts
            .iter_mut()
            .rev()
            .take(RECENT_CHOICE_COUNT)
            .find(|(seen, _)| *seen == space)
        {
            Some((_, step_count)) => *step_count += 1,
            None => step_counts.push((space, 1)),
        }
    }
    let majority = step_counts.into_iter().find(|(_, count)| count * 2 > group.step_indices.len());
    majority.map(|(space, _)| space)
}

/// The steps from which the space of `group` is inferred.
pub(super) fn sample_pointer_steps<'a>(run: &'a Run, group: &Group) -> Vec<&'a Step> {
    let steps = group.step_indices.iter().map(|index| &*run.steps[*index as usize]);
    let pointer_steps: Vec<_> = steps.filter(|step| !step.action.points.is_empty()).collect();
    super::subsample_evenly(&pointer_steps, SPACE_SAMPLE_COUNT).copied().collect()
}

/// Whether a group's space is inferred again once `changed_count` of its steps are new or changed.
pub(super) fn is_space_stale(changed_count: usize, step_count: usize) -> bool {
    step_count <= SPACE_SAMPLE_COUNT
        || changed_count as f64 >= STALE_STEP_FRACTION * step_count as f64
}
