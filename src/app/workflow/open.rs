//! Reads and scores a run.

use std::{path::PathBuf, sync::Arc};

use crate::{
    analysis::ScoredRun,
    geometry::Space,
    import::{self, ImportOptions, RememberedMapping},
    model::Diagnostic,
    store::{AnnotationStore, Loaded, Store},
    vision::FeatureCache,
};

#[derive(Clone, Debug, Default)]
pub struct OpenRequest {
    /// Files and directories, which together make one run.
    pub paths: Vec<PathBuf>,
    pub options: ImportOptions,
    /// A space that overrides the trace's and the stored choices.
    pub space: Option<Space>,
}

impl OpenRequest {
    pub fn from_paths(paths: Vec<PathBuf>) -> Self {
        Self { paths, ..Self::default() }
    }
}

/// Reads a whole run and scores it, with the annotations and field mappings of `store` if one is given.
///
/// Screenshots that a score depends on are read through `features`. The returned diagnostics are the store's. Those of the import are in the run.
pub fn load_run(
    request: &OpenRequest,
    store: Option<&Store>,
    features: &FeatureCache,
) -> Result<Loaded<ScoredRun>, Diagnostic> {
    let mut options = request.options.clone();
    store.inspect(|store| add_remembered_mappings(&mut options, store));
    let run = import::load(&request.paths, &options)?;
    let annotations = store.map_or_default(|store| AnnotationStore::new(store.clone()).load(&run));
    let scored_run = ScoredRun::new(Arc::new(run), Arc::new(annotations.content), request.space);
    Ok(Loaded {
        content: scored_run.into_inspected(features),
        diagnostics: annotations.diagnostics,
    })
}

/// Adds the field mappings of `store` to those that `options` has. An empty one cancels the stored.
pub fn add_remembered_mappings(options: &mut ImportOptions, store: &Store) {
    let mappings = Arc::make_mut(&mut options.remembered_mappings);
    for (name, mapping) in store.load::<RememberedMapping>().content {
        if let Ok(signature) = name.parse() {
            mappings.entry(signature).or_insert(mapping);
        }
    }
    mappings.retain(|_, mapping| *mapping != RememberedMapping::default());
}
