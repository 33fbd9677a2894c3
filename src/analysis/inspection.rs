//! The parts of a score that depend on the content of screenshots.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{
    ScoredRun, diagnose,
    point_target::{self, Neighbors},
    scored_run::{is_space_stale, sample_pointer_steps},
};
use crate::{
    geometry::{Image, Point, Space, Target},
    model::{GroupId, Step, StepId},
    vision::FeatureSource,
};

/// What the screenshots of a run have shown so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inspection {
    guesses: HashMap<GroupId, Guess>,
    targets: HashMap<StepId, InspectedTarget>,
}

/// The space that a group's screenshots suggest.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Guess {
    space: Space,
    /// The size of the group at the time.
    step_count: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct InspectedTarget {
    center: Point<Image>,
    neighbors: Neighbors,
}

impl Inspection {
    pub(super) fn get_guess(&self, group: GroupId) -> Option<Space> {
        self.guesses.get(&group).map(|guess| guess.space)
    }

    /// The neighbors of the point target of `step`, unless it has moved since.
    pub(super) fn get_neighbors(&self, step: &Step) -> Option<&Neighbors> {
        let Some(Target::Point(center)) = step.target else { return None };
        let inspected = self.targets.get(&step.id)?;
        (inspected.center == center).then_some(&inspected.neighbors)
    }
}

impl ScoredRun {
    /// Whether [`Self::inspect_screenshots`] has anything to do.
    pub fn needs_inspection(&self) -> bool {
        self.list_unguessed_groups().next().is_some()
            || self.scores.iter().any(|score| score.needs_inspection)
    }

    /// The same run, with every score that depends on a screenshot settled.
    pub fn into_inspected(self, source: &dyn FeatureSource) -> Self {
        if self.needs_inspection() {
            self.with_inspection(self.inspect_screenshots(source))
        } else {
            self
        }
    }

    /// The groups whose space is guessed without targets, and not yet from their screenshots.
    fn list_unguessed_groups(&self) -> impl Iterator<Item = usize> {
        let groups = self.run.groups.iter().enumerate();
        let unguessed = groups.filter(|(index, group)| {
            let step_count = group.step_indices.len();
            self.is_guessed_without_targets(*index)
                && self.inspection.guesses.get(&group.id).is_none_or(|guess| {
                    let changed_count = step_count.abs_diff(guess.step_count);
                    changed_count > 0 && is_space_stale(changed_count, step_count)
                })
        });
        unguessed.map(|(index, _)| index)
    }

    /// Guesses the spaces that nothing else gives, and checks the clicks near point targets.
    /// [`Self::with_inspection`] applies the result.
    pub fn inspect_screenshots(&self, source: &dyn FeatureSource) -> Inspection {
        let mut inspection = Inspection::clone(&self.inspection);
        let groups: Vec<_> = self.list_unguessed_groups().collect();
        for group in groups.iter().map(|index| &self.run.groups[*index]) {
            let steps = sample_pointer_steps(&self.run, group);
            let space = diagnose::guess_space_without_targets(&steps, source);
            let step_count = group.step_indices.len();
            inspection.guesses.insert(group.id, Guess { space, step_count });
        }
        // A new guess moves the clicks.
        let rescored = (!groups.is_empty()).then(|| self.with_inspection(inspection.clone()));
        let scored_run = rescored.as_ref().unwrap_or(self);

        let mut indices = scored_run.step_indices();
        indices.retain(|index| scored_run.scores[*index].needs_inspection);
        source.announce(indices.len());
        inspection.targets.par_extend(indices.into_par_iter().filter_map(|index| {
            let step = scored_run.annotate_step(index);
            let Some(Target::Point(center)) = step.target else { return None };
            let neighbors = point_target::detect_neighbors(step.image.as_ref()?, center, source);
            Some((step.id, InspectedTarget { center, neighbors }))
        }));
        inspection
    }
}
