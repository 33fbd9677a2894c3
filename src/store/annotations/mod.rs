//! Stores annotations, and finds those of a run by its content.
//!
//! In memory an annotation is keyed by its step's location. On disk each entry also has an anchor,
//! which identifies the step or the run after it was moved. Entries from before anchors existed
//! match by location, and gain an anchor when their run is first opened.

mod space_overrides;
mod steps;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use self::{
    space_overrides::RunAnchor,
    steps::{DigestCache, StepAnchor},
};
use super::{Change, Loaded, Store, Stored};
use crate::model::{Annotation, Annotations, ContentHash, Diagnostic, Run};

/// One annotation as the journal holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    annotation: Annotation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step_anchor: Option<StepAnchor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run_anchor: Option<RunAnchor>,
}

impl Stored for Entry {
    const FILE_NAME: &str = Annotation::FILE_NAME;
}

/// The journal's entries, with the changes that have not reached the disk applied.
#[derive(Debug, Default)]
struct Entries {
    by_name: BTreeMap<ContentHash, Entry>,
    /// For each changed entry, its value before the first unsaved change.
    unsaved: BTreeMap<ContentHash, Entry>,
}

impl Entries {
    fn update(&mut self, name: ContentHash, change: impl FnOnce(&mut Entry)) {
        let before = self.by_name.get(&name).cloned().unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            self.unsaved.entry(name).or_insert(before);
            self.by_name.insert(name, after);
        }
    }
}

/// The annotations of one open run. Every method may read or write files.
#[derive(Debug)]
pub struct AnnotationStore {
    store: Store,
    entries: Entries,
    /// The entry that holds each annotated step's annotation.
    entry_names: HashMap<ContentHash, ContentHash>,
    digests: DigestCache,
}

impl AnnotationStore {
    /// Creates a store that has read nothing yet.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            entries: Entries::default(),
            entry_names: HashMap::new(),
            digests: DigestCache::default(),
        }
    }

    /// Reads the annotations of `run`, including any that could not be saved yet.
    pub fn load(&mut self, run: &Run) -> Loaded<Annotations> {
        let Loaded { content, diagnostics } = self.store.load::<Entry>();
        let mut stored: BTreeMap<ContentHash, Entry> = content
            .into_iter()
            .filter_map(|(name, entry)| Some((name.parse().ok()?, entry)))
            .collect();
        for name in self.entries.unsaved.keys() {
            stored.extend(self.entries.by_name.remove_entry(name));
        }
        self.entries.by_name = stored;

        let mut annotations = Annotations::default();
        self.entry_names = steps::match_entries(run, &mut self.entries, &mut self.digests);
        for (step_id, name) in &self.entry_names {
            annotations.set(*step_id, self.entries.by_name[name].annotation.clone());
        }
        let edited_run = run.apply_edits(&annotations);
        space_overrides::resolve_overrides(
            edited_run.as_ref().unwrap_or(run),
            &mut self.entries,
            &mut annotations,
        );

        // Only a migration or an earlier failed save is pending here. Both stay pending on failure.
        if let Err(error) = self.flush() {
            tracing::warn!(%error, "failed to save pending annotations");
        }
        Loaded { content: annotations, diagnostics }
    }

    /// Saves the annotations under `changed_keys`. `run` is the run as imported.
    ///
    /// After an error the changes stay pending, and every later call retries them.
    pub fn save(
        &mut self,
        run: &Run,
        annotations: &Annotations,
        changed_keys: &HashSet<ContentHash>,
    ) -> Result<(), Diagnostic> {
        let mut step_count = 0;
        for (index, step) in run.steps.iter().enumerate() {
            if !changed_keys.contains(&step.id.0) {
                continue;
            }
            step_count += 1;
            let mut new_anchor = None;
            let name = *self.entry_names.entry(step.id.0).or_insert_with(|| {
                new_anchor.insert(StepAnchor::new(run, index, &mut self.digests)).entry_name()
            });
            self.entries.update(name, |entry| {
                entry.annotation = annotations.get(step.id.0).cloned().unwrap_or_default();
                entry.step_anchor = new_anchor.or(entry.step_anchor.take());
            });
        }
        if step_count < changed_keys.len() {
            let edited_run = run.apply_edits(annotations);
            space_overrides::record_overrides(
                edited_run.as_ref().unwrap_or(run),
                annotations,
                &mut self.entries,
            );
        }
        self.flush()
    }

    /// Writes all pending changes, or none.
    pub fn flush(&mut self) -> Result<(), Diagnostic> {
        let Entries { by_name, unsaved } = &mut self.entries;
        if unsaved.is_empty() {
            return Ok(());
        }
        let changes: Vec<_> = unsaved
            .iter()
            .map(|(name, before)| Change {
                name: name.to_string(),
                before: Some(before.clone()),
                after: by_name.get(name).cloned(),
            })
            .collect();
        self.store.save_changes(&changes)?;
        unsaved.clear();
        Ok(())
    }
}
