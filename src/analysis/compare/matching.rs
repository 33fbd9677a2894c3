//! Applies the matching rules to two sides. The order of the steps plays no part.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    ImageReader, Pair, Side,
    identity::{Digest, Identity, identify_steps},
    pairing::pair_steps,
    rules::{FieldKey, FieldRule, ImageRule, Rule, Uniqueness, are_contradictory, list_rules},
};
use crate::support::ImageSource;

/// The steps of each side that share a key.
type Group<'a> = [Vec<&'a Identity<'a>>; 2];

/// The pairs of steps that are the same task, in no particular order.
pub fn match_steps(sides: &[Side; 2], read_image: &ImageReader) -> Vec<Pair> {
    let identities = identify_steps(sides);
    let mut matcher = Matcher {
        sides,
        identities: &identities,
        read_image,
        image_digests: HashMap::new(),
        is_matched: sides.map(|side| vec![false; side.scored_run.scores.len()]),
        pairs: Vec::new(),
        ambiguous_group_count: 0,
    };
    if Arc::ptr_eq(&sides[0].scored_run.run, &sides[1].scored_run.run) {
        matcher.match_shared_steps();
    }
    for rule in list_rules() {
        if sides.iter().any(|side| side.steps.len() == matcher.pairs.len()) {
            break;
        }
        matcher.apply_rule(&rule);
    }
    matcher.pairs
}

struct Matcher<'a> {
    sides: &'a [Side<'a>; 2],
    identities: &'a [Vec<Identity<'a>>; 2],
    read_image: &'a ImageReader<'a>,
    /// The content of each image that was requested, or `None` if it is unreadable.
    image_digests: HashMap<&'a ImageSource, Option<Digest>>,
    /// For each side, indexed by the step's index in its run.
    is_matched: [Vec<bool>; 2],
    pairs: Vec<Pair>,
    ambiguous_group_count: usize,
}

impl<'a> Matcher<'a> {
    /// Pairs each step with itself, for a run that is on both sides.
    fn match_shared_steps(&mut self) {
        let indices_b: HashSet<_> = self.sides[1].steps.iter().collect();
        for index in self.sides[0].steps.iter().filter(|index| indices_b.contains(index)) {
            self.add_pair([*index; 2], None);
        }
    }

    fn apply_rule(&mut self, rule: &Rule) {
        let unmatched = [0, 1].map(|side| {
            self.identities[side].iter().filter(|step| !self.is_matched[side][step.index]).collect()
        });
        let candidates = group_steps(&unmatched, |step, side| rule.make_key(step, side));
        let mut candidates = self.retain_unique(candidates, rule);
        if matches!(rule.image, ImageRule::Content | ImageRule::OneSided) {
            self.read_images(&candidates);
        }
        if rule.image != ImageRule::Ignored {
            let split_by_image = |group: &Group<'a>| {
                group_steps(group, |step, side| {
                    self.make_image_key(rule.image, step, side).map(Digest::of)
                })
            };
            candidates = candidates.iter().flat_map(split_by_image).collect();
        }
        for group in candidates {
            self.add_group(&group);
        }
    }

    /// Removes the steps that violate `rule.uniqueness`.
    fn retain_unique(&self, mut groups: Vec<Group<'a>>, rule: &Rule) -> Vec<Group<'a>> {
        let image_rule = match rule.uniqueness {
            _ if groups.is_empty() => return groups,
            Uniqueness::NotRequired => return groups,
            Uniqueness::WithoutImage => ImageRule::Ignored,
            Uniqueness::WithImage => rule.image,
        };
        for side in [0, 1] {
            let make_key = |step: &Identity| {
                let image_key = self.make_image_key(image_rule, step, side)?;
                Some(Digest::of((rule.make_key(step, side)?, image_key)))
            };
            let mut step_counts: HashMap<Digest, usize> = HashMap::new();
            for key in self.identities[side].iter().filter_map(make_key) {
                *step_counts.entry(key).or_default() += 1;
            }
            for group in &mut groups {
                group[side].retain(|step| make_key(step).is_some_and(|key| step_counts[&key] == 1));
            }
        }
        groups.retain(has_both_sides);
        groups
    }

    fn read_images(&mut self, groups: &[Group<'a>]) {
        let images = groups.iter().flatten().flatten().filter_map(|step| step.image);
        let unread: HashSet<_> =
            images.filter(|image| !self.image_digests.contains_key(image)).collect();
        let read_image = self.read_image;
        // The importer has reported unreadable images. Their steps match by name instead.
        let digests =
            unread.into_par_iter().map(|image| (image, read_image(image).ok().map(Digest::of)));
        self.image_digests.par_extend(digests);
    }

    fn make_image_key(&self, rule: ImageRule, step: &Identity, side: usize) -> Option<FieldKey> {
        // An image that no rule has needed yet is identified by its location.
        let get_content = || {
            let image = step.image?;
            self.image_digests.get(image).copied().unwrap_or_else(|| Some(Digest::of(image)))
        };
        let (field_rule, value) = match rule {
            ImageRule::Ignored => (FieldRule::Ignored, None),
            ImageRule::Location => (FieldRule::Required, step.image.map(Digest::of)),
            ImageRule::Content => (FieldRule::Required, get_content()),
            ImageRule::Name if step.image_name.is_none() && get_content().is_none() => {
                (FieldRule::Equal, step.image_size)
            }
            ImageRule::Name => (FieldRule::Required, step.image_name),
            ImageRule::FileName => (FieldRule::Required, step.image_file_name),
            ImageRule::OneSided => (FieldRule::OneSided, get_content()),
        };
        field_rule.make_key(value, side)
    }

    /// Pairs as many of the group's steps as possible. The surplus stays for later rules.
    fn add_group(&mut self, group: &Group) {
        if let ([step_a], [step_b]) = (group[0].as_slice(), group[1].as_slice()) {
            if !are_contradictory(step_a, step_b) {
                self.add_pair([step_a.index, step_b.index], None);
            }
            return;
        }
        let indices = group.each_ref().map(|steps| steps.iter().map(|step| step.index).collect());
        for steps in pair_steps(self.sides, indices) {
            self.add_pair(steps, Some(self.ambiguous_group_count));
        }
        self.ambiguous_group_count += 1;
    }

    fn add_pair(&mut self, steps: [usize; 2], ambiguous_group: Option<usize>) {
        for side in [0, 1] {
            self.is_matched[side][steps[side]] = true;
        }
        let outcomes = [0, 1].map(|side| self.sides[side].scored_run.scores[steps[side]].outcome);
        self.pairs.push(Pair { steps, outcomes, ambiguous_group });
    }
}

/// Partitions `steps` by key, and returns the groups that have steps on both sides.
fn group_steps<'a>(
    steps: &Group<'a>,
    make_key: impl Fn(&Identity, usize) -> Option<Digest>,
) -> Vec<Group<'a>> {
    let mut groups: HashMap<Digest, Group> = HashMap::new();
    for side in [0, 1] {
        for step in &steps[side] {
            if let Some(key) = make_key(step, side) {
                groups.entry(key).or_default()[side].push(step);
            }
        }
    }
    groups.into_values().filter(has_both_sides).collect()
}

fn has_both_sides(group: &Group) -> bool {
    group.iter().all(|steps| !steps.is_empty())
}
