//! Matches stored entries to steps, by location and then by content.
//!
//! Only the screenshots of steps whose text already matches an entry are read, so the cost grows
//! with the number of annotations and not with the size of the run.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    path::Path,
    time::SystemTime,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Entries;
use crate::{
    model::{Annotation, ContentHash, Provenance, Run, Step},
    support::ImageSource,
};

/// What identifies an annotated step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepAnchor {
    /// The step's id, which depends on its file's path.
    location: ContentHash,
    /// That path. It breaks ties between equal steps of different files.
    source: String,
    /// The step's [`hash_content`].
    content: ContentHash,
    /// The number of earlier steps of the file that have the same content.
    occurrence: usize,
    /// The hash of the screenshot's bytes, if it could be read.
    screenshot: Option<ContentHash>,
    /// The hash of the size and the target, which substitutes for a missing screenshot.
    geometry: ContentHash,
}

impl StepAnchor {
    pub fn new(run: &Run, index: usize, digests: &mut DigestCache) -> Self {
        let step = &run.steps[index];
        let content = hash_content(step);
        let occurrence = run.steps[..index]
            .iter()
            .rev()
            .take_while(|earlier| earlier.origin.source == step.origin.source)
            .filter(|earlier| earlier.response == step.response && hash_content(earlier) == content)
            .count();
        Self::with_content(step, content, occurrence, digests)
    }

    fn with_content(
        step: &Step,
        content: ContentHash,
        occurrence: usize,
        digests: &mut DigestCache,
    ) -> Self {
        Self {
            location: step.id.0,
            source: step.origin.source.to_string_lossy().into(),
            content,
            occurrence,
            screenshot: digests.get(step),
            geometry: hash_geometry(step),
        }
    }

    /// The name of a new entry. Each screenshot that a step has had keeps its own entry.
    pub fn entry_name(&self) -> ContentHash {
        self.location.combine(self.screenshot.unwrap_or_default().to_string())
    }

    /// Whether `step`, which has the same content at another location, is the annotated one.
    fn matches_moved(&self, step: &Step, digests: &mut DigestCache) -> bool {
        match self.screenshot.zip(digests.get(step)) {
            Some((stored, current)) => stored == current,
            None => self.geometry == hash_geometry(step),
        }
    }
}

/// Hashes the content of `step`, excluding everything that depends on its file's path.
///
/// The result is stored, so its inputs must never change.
pub fn hash_content(step: &Step) -> ContentHash {
    let origin = &step.origin;
    if step
        .image
        .as_ref()
        .is_some_and(|image| matches!(image, ImageSource::File(path) if *path == origin.source))
    {
        // A screenshot with no trace may be renamed, so its length preselects it.
        return ContentHash::from_bytes(
            origin.source.metadata().map_or(0, |file| file.len()).to_le_bytes(),
        );
    }
    // The same input may be sent in many sessions, whose directory names are unique.
    let session_name = match origin.provenance {
        Provenance::Trace => None,
        _ => origin.source.parent().and_then(Path::file_name).and_then(|name| name.to_str()),
    };
    let texts = [
        step.external_id.as_deref(),
        step.image_name.as_deref(),
        step.instruction.as_deref(),
        step.response.as_deref(),
        origin.episode.as_ref().and_then(|episode| episode.goal.as_deref()),
        session_name,
    ];
    let hash = texts
        .iter()
        .fold(ContentHash::default(), |hash, text| hash.combine(text.unwrap_or_default()));
    if !step.is_counted {
        return hash.combine("uncounted");
    }
    if step.response.is_some() {
        return hash;
    }
    step.action.points.iter().fold(hash, |hash, point| {
        hash.combine(point.x.to_le_bytes()).combine(point.y.to_le_bytes())
    })
}

/// Hashes the size and the target. The result is stored, so its inputs must never change.
pub fn hash_geometry(step: &Step) -> ContentHash {
    ContentHash::from_bytes(json!([step.size, step.target]).to_string())
}

/// Screenshot hashes, each valid while its file's length and modification time stay the same.
#[derive(Debug, Default)]
pub struct DigestCache(HashMap<ImageSource, CachedDigest>);

#[derive(Debug)]
struct CachedDigest {
    file_length: u64,
    modified: Option<SystemTime>,
    digest: ContentHash,
}

impl DigestCache {
    fn get(&mut self, step: &Step) -> Option<ContentHash> {
        let image = step.image.as_ref()?;
        let metadata = image.path().metadata().ok()?;
        let file_length = metadata.len();
        let modified = metadata.modified().ok();
        if let Some(cached) = self.0.get(image)
            && cached.file_length == file_length
            && cached.modified == modified
        {
            return Some(cached.digest);
        }
        let digest = ContentHash::from_bytes(
            image
                .read_bytes()
                .inspect_err(
                    |error| tracing::debug!(%error, "failed to read screenshot for hashing"),
                )
                .ok()?,
        );
        self.0.insert(image.clone(), CachedDigest { file_length, modified, digest });
        Some(digest)
    }
}

/// Returns the entry name of each annotated step, by the step's id. No entry is used twice.
pub fn match_entries(
    run: &Run,
    entries: &mut Entries,
    digests: &mut DigestCache,
) -> HashMap<ContentHash, ContentHash> {
    if entries.by_name.is_empty() {
        return HashMap::new();
    }
    let contents: Vec<ContentHash> = run.steps.par_iter().map(|step| hash_content(step)).collect();
    let mut matcher = Matcher {
        run,
        occurrences: count_occurrences(run, &contents),
        contents,
        digests,
        entry_names: HashMap::new(),
    };
    matcher.match_by_location(entries);
    matcher.match_by_content(entries);
    matcher.entry_names
}

/// For each step, the number of earlier steps of its file that have the same content.
fn count_occurrences(run: &Run, contents: &[ContentHash]) -> Vec<usize> {
    let mut occurrences = Vec::with_capacity(contents.len());
    for steps in run.steps.chunk_by(|a, b| a.origin.source == b.origin.source) {
        let mut counts = HashMap::<ContentHash, usize>::with_capacity(steps.len());
        for content in &contents[occurrences.len()..][..steps.len()] {
            let count = counts.entry(*content).or_default();
            occurrences.push(*count);
            *count += 1;
        }
    }
    occurrences
}

/// An entry whose stored location is that of a step.
struct LocationCandidate {
    name: ContentHash,
    screenshot: Option<ContentHash>,
}

struct Matcher<'a> {
    run: &'a Run,
    contents: Vec<ContentHash>,
    occurrences: Vec<usize>,
    digests: &'a mut DigestCache,
    entry_names: HashMap<ContentHash, ContentHash>,
}

impl Matcher<'_> {
    /// Matches the steps that have not moved, and adds or refreshes their anchors.
    fn match_by_location(&mut self, entries: &mut Entries) {
        let mut by_location = HashMap::<ContentHash, Vec<LocationCandidate>>::new();
        for (name, entry) in &entries.by_name {
            let anchor = entry.step_anchor.as_ref();
            let location = anchor.map_or(*name, |anchor| anchor.location);
            let screenshot = anchor.and_then(|anchor| anchor.screenshot);
            by_location
                .entry(location)
                .or_default()
                .push(LocationCandidate { name: *name, screenshot });
        }
        for (index, step) in self.run.steps.iter().enumerate() {
            let Some(candidates) = by_location.get(&step.id.0) else { continue };
            let content = self.contents[index];
            let anchor =
                StepAnchor::with_content(step, content, self.occurrences[index], self.digests);
            let exact_match =
                candidates.iter().find(|candidate| candidate.screenshot == anchor.screenshot);
            let match_without_digest = candidates
                .iter()
                .find(|candidate| candidate.screenshot.is_none() || anchor.screenshot.is_none());
            let Some(&LocationCandidate { name, screenshot: stored_screenshot }) =
                exact_match.or(match_without_digest)
            else {
                continue;
            };
            self.entry_names.insert(step.id.0, name);
            entries.update(name, |entry| {
                let annotation = &mut entry.annotation;
                if annotation.space.is_some() && annotation.overridden_spaces.is_none() {
                    annotation.overridden_spaces = Some(vec![step.origin.space]);
                }
                // An archive is unpacked to a new directory each time, which is no change.
                let source = entry.step_anchor.take().map_or(anchor.source, |old| old.source);
                let screenshot = anchor.screenshot.or(stored_screenshot);
                entry.step_anchor = Some(StepAnchor { source, screenshot, ..anchor });
            });
        }
    }

    /// Matches the remaining entries to the remaining steps, the most similar path first.
    fn match_by_content(&mut self, entries: &Entries) {
        let mut used_names: HashSet<ContentHash> = self.entry_names.values().copied().collect();
        let mut by_content =
            HashMap::<(ContentHash, usize), Vec<(ContentHash, &StepAnchor)>>::new();
        for (name, entry) in &entries.by_name {
            if let Some(anchor) = &entry.step_anchor
                && entry.annotation != Annotation::default()
                && !used_names.contains(name)
            {
                let identity = (anchor.content, anchor.occurrence);
                by_content.entry(identity).or_default().push((*name, anchor));
            }
        }
        let mut pairs = Vec::new();
        for (index, step) in self.run.steps.iter().enumerate() {
            let identity = (self.contents[index], self.occurrences[index]);
            for (name, anchor) in by_content.get(&identity).into_iter().flatten() {
                pairs.push((&**step, *name, *anchor));
            }
        }
        pairs.sort_by_cached_key(|(step, _, anchor)| {
            Reverse(common_suffix_length(&step.origin.source, Path::new(&anchor.source)))
        });
        for (step, name, anchor) in pairs {
            if !used_names.contains(&name)
                && !self.entry_names.contains_key(&step.id.0)
                && anchor.matches_moved(step, self.digests)
            {
                used_names.insert(name);
                self.entry_names.insert(step.id.0, name);
            }
        }
    }
}

/// The number of trailing components that two paths share.
fn common_suffix_length(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
