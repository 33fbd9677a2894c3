//! Matches stored space overrides, which the user chose for a run or a group, to an open run.
//!
//! The same steps can be opened as a file, as its directory, or after a move, and each of those is
//! a run with its own overrides. A group uses those of the most recently edited run that covers it.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    Entries,
    steps::{hash_content, hash_geometry},
};
use crate::{
    geometry::Space,
    model::{Annotation, Annotations, ContentHash, Group, Run, Step},
};

/// The number of leading steps that identify a file, so that it may grow.
const FINGERPRINT_STEP_COUNT: usize = 8;
/// The number of leading files that identify a group.
const MAX_FINGERPRINTED_FILES: usize = 1000;

/// What identifies a run for which a space was chosen or cleared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunAnchor {
    /// The file or directory that was opened.
    root: String,
    /// Orders the runs by their latest override.
    revision: u64,
    /// The key of the group that each file fingerprint belongs to.
    fingerprints: BTreeMap<ContentHash, ContentHash>,
}

impl RunAnchor {
    fn new(run: &Run, revision: u64) -> Self {
        let mut fingerprints = BTreeMap::new();
        for group in &run.groups {
            for prefixes in fingerprint_files(run, group) {
                fingerprints.extend(prefixes.last().map(|longest| (*longest, group.id.0)));
            }
        }
        let root = run.roots.first().map_or_default(|root| root.to_string_lossy().into());
        Self { root, revision, fingerprints }
    }

    /// The key that a group had in this run, if this run holds more than half of its `files`.
    fn find_group_by_content(&self, files: &[Vec<ContentHash>]) -> Option<ContentHash> {
        let mut file_counts = HashMap::<ContentHash, usize>::new();
        for prefixes in files {
            if let Some(key) = prefixes.iter().rev().find_map(|key| self.fingerprints.get(key)) {
                *file_counts.entry(*key).or_default() += 1;
            }
        }
        file_counts.into_iter().find(|(_, count)| count * 2 > files.len()).map(|(key, _)| key)
    }

    fn contains_files(&self, run: &Run, group: &Group) -> bool {
        let root = Path::new(&self.root);
        root.is_absolute()
            && iter_group_steps(run, group).all(|step| step.origin.source.starts_with(root))
    }
}

fn iter_group_steps<'a>(run: &'a Run, group: &'a Group) -> impl Iterator<Item = &'a Step> {
    group.step_indices.iter().map(|index| &*run.steps[*index as usize])
}

/// For each file of a group, the hashes of its first one, two and more steps.
fn fingerprint_files(run: &Run, group: &Group) -> Vec<Vec<ContentHash>> {
    let step = |index: &u32| &*run.steps[*index as usize];
    let declared_space = ContentHash::from_bytes(group.origin.space.map_or_default(String::from));
    let fingerprint_file = |step_indices: &[u32]| {
        let prefixes = step_indices.iter().map(step).scan(declared_space, |prefix, step| {
            *prefix = prefix
                .combine(hash_content(step).to_string())
                .combine(hash_geometry(step).to_string());
            Some(*prefix)
        });
        prefixes.take(FINGERPRINT_STEP_COUNT).collect()
    };
    let files = group.step_indices.chunk_by(|a, b| step(a).origin.source == step(b).origin.source);
    files.take(MAX_FINGERPRINTED_FILES).map(fingerprint_file).collect()
}

/// Adds the spaces that were chosen for `run` and its groups to `annotations`.
pub fn resolve_overrides(run: &Run, entries: &mut Entries, annotations: &mut Annotations) {
    migrate_unanchored_overrides(run, entries);
    let mut anchors: Vec<(ContentHash, &RunAnchor)> = entries
        .by_name
        .iter()
        .filter_map(|(name, entry)| Some((*name, entry.run_anchor.as_ref()?)))
        .collect();
    if anchors.is_empty() {
        return;
    }
    anchors.sort_by_key(|(_, anchor)| std::cmp::Reverse(anchor.revision));
    let get_annotation =
        |key: ContentHash| entries.by_name.get(&key).map(|entry| &entry.annotation);
    let run_key = run.id().0;

    let find_override = |group: &Group| -> Option<Space> {
        let files = fingerprint_files(run, group);
        let (name, group_key) = anchors.iter().find_map(|(name, anchor)| {
            let group_key = if *name == run_key || anchor.contains_files(run, group) {
                group.id_in_run(*name)
            } else {
                anchor.find_group_by_content(&files)?
            };
            Some((*name, group_key))
        })?;
        let group_override = get_annotation(group_key).and_then(|annotation| annotation.space);
        group_override.or_else(|| get_annotation(name)?.space_for_group(group))
    };
    let overrides: Vec<Option<Space>> = run.groups.iter().map(find_override).collect();

    // The run's override stays at run level, for groups that appear later, unless a newer run has
    // cleared it for some group.
    let run_override = get_annotation(run_key).filter(|annotation| {
        let mut groups = run.groups.iter().zip(&overrides);
        groups.all(|(group, space_override)| {
            space_override.is_some() || annotation.space_for_group(group).is_none()
        })
    });
    for (group, space_override) in run.groups.iter().zip(overrides) {
        if space_override != run_override.and_then(|annotation| annotation.space_for_group(group)) {
            annotations
                .set(group.id.0, Annotation { space: space_override, ..Annotation::default() });
        }
    }
    annotations.set(run_key, run_override.cloned().unwrap_or_default());
}

/// Stores the spaces that `annotations` has for `run` and its groups, as the latest overrides.
pub fn record_overrides(run: &Run, annotations: &Annotations, entries: &mut Entries) {
    for key in run.groups.iter().map(|group| group.id.0).chain([run.id().0]) {
        let annotation = annotations.get(key).cloned().unwrap_or_default();
        entries.update(key, |entry| entry.annotation = annotation);
    }
    let get_revision =
        |name: &ContentHash| Some(entries.by_name.get(name)?.run_anchor.as_ref()?.revision);
    let other_names = entries.by_name.keys().filter(|name| **name != run.id().0);
    let revision = other_names.filter_map(get_revision).max().unwrap_or(0) + 1;
    entries.update(run.id().0, |entry| entry.run_anchor = Some(RunAnchor::new(run, revision)));
}

/// Anchors the overrides that were stored for this run's path before anchors existed.
fn migrate_unanchored_overrides(run: &Run, entries: &mut Entries) {
    if entries.by_name.get(&run.id().0).is_some_and(|entry| entry.run_anchor.is_some()) {
        return;
    }
    let get_stored_space = |key: ContentHash| entries.by_name.get(&key)?.annotation.space;
    let run_override = get_stored_space(run.id().0);
    let mut annotations = Annotations::default();
    annotations.set(run.id().0, Annotation::with_run_space(run_override, run));
    for group in &run.groups {
        // Pasted screenshots used to share one group, and to follow the run's override.
        let inherited = group.origin.case.as_ref().and(run_override);
        let space = get_stored_space(group.released_id(run.id().0)).or(inherited);
        annotations.set(group.id.0, Annotation { space, ..Annotation::default() });
    }
    if annotations != Annotations::default() {
        record_overrides(run, &annotations, entries);
    }
}
