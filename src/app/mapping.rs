//! Edits which fields of a table fill which roles, with a preview of the result.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use image::RgbaImage;

use super::{
    Application, Event, MappingCommand,
    memo::Memo,
    workflow::{self, OpenRequest},
};
use crate::{
    analysis::ScoredRun,
    export,
    geometry::Size,
    import::{self, FieldPreview, ImportOptions, RememberedMapping},
    model::{Batch, Diagnostic, Run},
    store::Store,
};

const MAX_PREVIEW_SIZE: Size = Size::new(420, 300);

/// The first rows of a table under a mapping.
pub struct MappingPreview {
    pub fields: FieldPreview,
    pub scored_run: ScoredRun,
    /// The index of the step that `image` shows.
    pub step_index: usize,
    /// That step's screenshot with its overlay, unless it cannot be drawn.
    pub image: Option<RgbaImage>,
}

impl MappingPreview {
    /// The row path and the mapping in effect, including what was inferred.
    pub fn to_choice(&self) -> RememberedMapping {
        RememberedMapping { rows: self.fields.rows.clone(), mapping: self.fields.mapping.clone() }
    }
}

#[derive(Clone, Default, PartialEq)]
struct PreviewKey {
    /// What the operator has chosen so far. The rest is inferred.
    choice: RememberedMapping,
    step_index: usize,
}

pub struct MappingEditor {
    pub file: PathBuf,
    /// Opened once the mapping is applied.
    request: OpenRequest,
    key: PreviewKey,
    preview: Memo<PreviewKey, Result<Arc<MappingPreview>, Diagnostic>>,
}

impl MappingEditor {
    /// The latest preview, which may lag behind the latest edit.
    pub fn preview(&self) -> Option<&Result<Arc<MappingPreview>, Diagnostic>> {
        self.preview.latest()
    }

    /// The preview of the current choice, if that choice can be applied.
    pub fn applicable_preview(&self) -> Option<&MappingPreview> {
        let preview = self.preview.get(&self.key)?.as_deref().ok()?;
        // An ambiguous role is previewed with its first candidate, which applying confirms.
        let is_readable =
            preview.fields.problem.is_none() || !preview.fields.ambiguities.is_empty();
        is_readable.then_some(preview)
    }

    /// Keeps what a remembered mapping chose, since any explicit choice replaces it as a whole.
    fn edit_choice(&mut self) -> &mut RememberedMapping {
        if self.key.choice == RememberedMapping::default()
            && let Some(Ok(preview)) = self.preview.latest()
            && self.request.options.remembered_mappings.contains_key(&preview.fields.signature)
        {
            self.key.choice = preview.to_choice();
        }
        &mut self.key.choice
    }
}

fn create_preview(
    file: &Path,
    mut options: ImportOptions,
    key: &PreviewKey,
    store: &Store,
) -> Result<Arc<MappingPreview>, Diagnostic> {
    workflow::add_remembered_mappings(&mut options, store);
    options.rows.clone_from(&key.choice.rows);
    options.mapping.clone_from(&key.choice.mapping);
    let fields = import::preview_fields(file, &options)?;
    let mut run = Run::new(vec![file.into()]);
    run.extend(Batch { steps: fields.steps.clone(), ..Batch::default() });
    let scored_run = ScoredRun::new(Arc::new(run), Arc::default(), None);
    let step_index = key.step_index.min(scored_run.scores.len().saturating_sub(1));
    let image = (step_index < scored_run.scores.len())
        .then(|| export::render_preview(&scored_run, step_index, MAX_PREVIEW_SIZE))
        .and_then(|result| {
            result.inspect_err(|error| tracing::debug!(%error, "omitting a preview")).ok()
        });
    Ok(Arc::new(MappingPreview { fields, scored_run, step_index, image }))
}

impl Application {
    pub fn mapping_editor(&self) -> Option<&MappingEditor> {
        self.mapping_editor.as_ref()
    }

    /// Starts editing the mapping of `file`, which `request` opens.
    pub(super) fn edit_mapping(&mut self, file: PathBuf, request: OpenRequest) {
        let ImportOptions { rows, mapping, .. } = request.options.clone();
        let key = PreviewKey { choice: RememberedMapping { rows, mapping }, step_index: 0 };
        self.mapping_editor = Some(MappingEditor { file, request, key, preview: Memo::default() });
        self.events.push(Event::MappingEditorOpened);
    }

    pub(super) fn execute_mapping_command(&mut self, command: MappingCommand) {
        match (command, &mut self.mapping_editor) {
            (MappingCommand::Edit(file), _) => self.edit_mapping(file, self.source().clone()),
            (_, None) => {}
            (MappingCommand::SetFields(role, paths), Some(editor)) => {
                editor.edit_choice().mapping.set(role, paths);
            }
            (MappingCommand::SetRows(path), Some(editor)) => {
                editor.key.choice = RememberedMapping { rows: Some(path), ..Default::default() };
            }
            (MappingCommand::ShowStep(index), Some(editor)) => editor.key.step_index = index,
            (MappingCommand::Apply, Some(editor)) => {
                if let Some(choice) = editor.applicable_preview().map(MappingPreview::to_choice) {
                    self.remember_and_open(choice);
                }
            }
            (MappingCommand::Forget, Some(_)) => {
                self.remember_and_open(RememberedMapping::default())
            }
            (MappingCommand::Cancel, Some(_)) => self.mapping_editor = None,
        }
    }

    /// Stores `choice` for all files with the edited file's fields. An empty one leaves them to
    /// inference.
    fn remember_and_open(&mut self, choice: RememberedMapping) {
        let Some(MappingEditor { mut request, preview, .. }) = self.mapping_editor.take() else {
            return;
        };
        if let Some(Ok(preview)) = preview.latest() {
            let signature = preview.fields.signature;
            let stored = (choice != RememberedMapping::default()).then(|| choice.clone());
            self.store_entry(signature.to_string(), stored);
            // The import may start before the store is written.
            Arc::make_mut(&mut request.options.remembered_mappings).insert(signature, choice);
        }
        request.options.rows = None;
        request.options.mapping = Default::default();
        self.open(request);
    }

    pub(super) fn request_mapping_preview(&mut self) {
        let Some(MappingEditor { file, request, key, preview }) = &mut self.mapping_editor else {
            return;
        };
        preview.request(
            key.clone(),
            &mut self.tasks,
            || (file.clone(), request.options.clone(), key.clone(), self.store.clone()),
            |(file, options, key, store)| create_preview(file, options.clone(), key, store),
        );
    }
}
