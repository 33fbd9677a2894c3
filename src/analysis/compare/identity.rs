//! The fields that identify a step across two runs.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use rayon::prelude::*;

use super::Side;
use crate::{
    geometry::{Rect, Target},
    model::Step,
    support::{ImageSource, redaction},
};

/// A 64-bit hash that stands for a field's value within one comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(u64);

impl Digest {
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// What a step is matched by. The model's response is no part of it.
#[derive(Debug)]
pub struct Identity<'a> {
    /// The step's index in its run.
    pub index: usize,
    /// The goal, repeat, variant, model and episode. Steps in different scopes never match.
    pub scope: Digest,
    /// An id that names the same task on both sides.
    pub stable_id: Option<Digest>,
    /// An id that may be only the step's position.
    pub positional_id: Option<Digest>,
    pub has_numeric_id: bool,
    pub has_goal: bool,
    pub instruction: Option<Digest>,
    pub target: Option<Digest>,
    pub image: Option<&'a ImageSource>,
    /// The screenshot's path as the trace gives it.
    pub image_name: Option<Digest>,
    pub image_file_name: Option<Digest>,
    pub image_size: Option<Digest>,
}

/// The identities of each side's steps.
pub fn identify_steps<'a>(sides: &[Side<'a>; 2]) -> [Vec<Identity<'a>>; 2] {
    let shared_labels = LABELS.map(|get_label| {
        let [labels_a, labels_b] =
            sides.map(|side| iter_steps(side).filter_map(get_label).collect::<HashSet<_>>());
        &labels_a & &labels_b
    });
    let ids_are_row_numbers = sides.iter().all(|side| has_row_numbers(*side));
    let mut identities = sides.map(|side| {
        let identify =
            |index: &usize| identify_step(side, *index, &shared_labels, ids_are_row_numbers);
        side.steps.par_iter().map(identify).collect::<Vec<_>>()
    });
    if !are_ids_stable(&identities) {
        for identity in identities.iter_mut().flatten() {
            identity.positional_id = identity.stable_id.take().or(identity.positional_id);
        }
    }
    identities
}

/// Labels that scope a step only if both sides use the value, so that two variants can be compared.
const LABELS: [fn(&Step) -> Option<&str>; 3] = [
    |step| step.origin.variant.as_deref(),
    |step| step.origin.model.as_deref(),
    |step| Some(&step.origin.episode.as_ref()?.name),
];

fn iter_steps<'a>(side: Side<'a>) -> impl Iterator<Item = &'a Step> {
    side.steps.iter().map(move |index| &*side.scored_run.run.steps[*index])
}

fn identify_step<'a>(
    side: Side<'a>,
    index: usize,
    shared_labels: &[HashSet<&str>; 3],
    ids_are_row_numbers: bool,
) -> Identity<'a> {
    let step = &*side.scored_run.run.steps[index];
    let labels: [_; 3] = std::array::from_fn(|kind| {
        LABELS[kind](step).filter(|label| shared_labels[kind].contains(label))
    });
    // An export masks secrets, and must still match its source.
    let digest_text = |text: &str| Digest::of(redaction::redact(text));
    let goal = step.origin.episode.as_ref().and_then(|episode| episode.goal.as_deref());
    let task = step.metadata().task.as_deref();
    let id = task.or(step.external_id.as_deref()).filter(|id| !id.is_empty());
    let has_numeric_id = id.is_some_and(is_number);
    let is_numbered = task.is_none() && (ids_are_row_numbers || step.origin.episode.is_some());
    let is_positional = has_numeric_id && is_numbered || id.is_some_and(is_position_label);
    let id_digest = id.map(Digest::of);
    let instruction = step.instruction.as_deref().filter(|text| !text.is_empty());
    Identity {
        index,
        scope: Digest::of((goal.map(digest_text), step.metadata().repeat.unwrap_or(1), labels)),
        stable_id: if is_positional { None } else { id_digest },
        positional_id: if is_positional { id_digest } else { None },
        has_numeric_id,
        has_goal: goal.is_some(),
        instruction: instruction.map(digest_text),
        target: side.scored_run.annotations.apply(step).target.as_ref().map(digest_target),
        image: step.image.as_ref(),
        image_name: step.image_name.as_deref().map(Digest::of),
        image_file_name: step.image_file_name().map(Digest::of),
        image_size: step.size.map(|size| Digest::of((size.width(), size.height()))),
    }
}

/// Hashes the target's kind and its coordinates, rounded to a thousandth.
fn digest_target(target: &Target) -> Digest {
    fn list_corners<P>(rect: &Rect<P>) -> [[f64; 2]; 2] {
        [rect.min.to_array(), rect.max.to_array()]
    }
    let points: Vec<[f64; 2]> = match target {
        Target::Boxes(boxes) => boxes.iter().flat_map(list_corners).collect(),
        Target::Normalized(rect) => list_corners(rect).into(),
        Target::Polygon(corners) => corners.iter().map(|corner| corner.to_array()).collect(),
        Target::Point(point) => vec![point.to_array()],
        Target::Absent => Vec::new(),
    };
    let coordinates: Vec<_> =
        points.as_flattened().iter().map(|value| (value * 1000.0).round() as i64).collect();
    Digest::of((std::mem::discriminant(target), coordinates))
}

pub fn is_number(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `id` is a position by its wording, such as `step-3`, `row_12` or `#4`.
pub fn is_position_label(id: &str) -> bool {
    let prefix = id.trim_end_matches(|character: char| character.is_ascii_digit());
    let word = prefix.trim_end_matches(['-', '_', ' ']);
    let position_words = ["step", "row", "line", "index", "turn", "episode", "#"];
    prefix.len() < id.len() && position_words.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether the side's numeric ids count up from 0 or 1 in file order. The count may restart.
fn has_row_numbers(side: Side) -> bool {
    let mut previous = 0;
    iter_steps(side).filter_map(|step| step.external_id.as_ref()?.parse::<u64>().ok()).all(
        |number| {
            let is_next = number <= 1 || number - 1 == previous;
            previous = number;
            is_next
        },
    )
}

/// Whether the sides share ids, and no step with unique content has moved to another step's id.
fn are_ids_stable(identities: &[Vec<Identity>; 2]) -> bool {
    let [ids_a, ids_b] = identities
        .each_ref()
        .map(|side| side.iter().filter_map(|identity| identity.stable_id).collect::<HashSet<_>>());
    let is_renumbered = |digest_content: fn(&Identity) -> Digest| {
        let [unique_a, unique_b] =
            identities.each_ref().map(|side| index_unique_ids(side, digest_content));
        unique_a.iter().any(|(content, id_a)| match (id_a, unique_b.get(content)) {
            (Some(id_a), Some(Some(id_b))) => {
                id_a != id_b && (ids_b.contains(id_a) || ids_a.contains(id_b))
            }
            _ => false,
        })
    };
    !ids_a.is_disjoint(&ids_b)
        && !is_renumbered(|step| Digest::of((step.scope, step.instruction, step.target)))
        && !is_renumbered(|step| {
            Digest::of((step.scope, step.instruction, step.target, step.image_name))
        })
}

/// Maps each content digest to its step's id, or to `None` if several steps share the content.
fn index_unique_ids(
    identities: &[Identity],
    digest_content: fn(&Identity) -> Digest,
) -> HashMap<Digest, Option<Digest>> {
    let mut ids = HashMap::new();
    for identity in identities.iter().filter(|identity| identity.target.is_some()) {
        ids.entry(digest_content(identity))
            .and_modify(|id| *id = None)
            .or_insert(identity.stable_id);
    }
    ids
}
