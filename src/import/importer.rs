//! An import that can be resumed when its files change.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use super::{
    ImportOptions, canonicalize_roots,
    join::Joins,
    journal::Journal,
    resume::{ResumeError, ResumeState},
    sink::{ImportConfig, Purpose, Sink},
    walk,
};
use crate::model::{Batch, Diagnostic, Run, RunUpdate};

/// The result of [`Importer::resume`].
#[derive(Debug)]
pub enum Resumed {
    Unchanged,
    /// The update must be applied to the run before the next call.
    Updated(RunUpdate),
    /// A file was rewritten or removed, or the change affects how other files are read. Call
    /// [`Importer::read`] again, into a new run.
    ReloadRequired,
}

/// Reads a run, and afterwards only the parts of its files that change.
pub struct Importer {
    roots: Vec<PathBuf>,
    options: ImportOptions,
    /// The canonical paths of `options.with`.
    joined_roots: Vec<PathBuf>,
    /// Present while the last read is complete and no reload is due.
    checkpoint: Option<Checkpoint>,
}

pub(super) struct Checkpoint {
    joins: Joins,
    state: ResumeState,
}

impl Importer {
    /// Performs no I/O. `roots` are as [`canonicalize_roots`] returns them.
    pub fn new(roots: Vec<PathBuf>, options: ImportOptions) -> Self {
        Self { roots, options, joined_roots: Vec::new(), checkpoint: None }
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub fn options(&self) -> &ImportOptions {
        &self.options
    }

    /// Reads everything from the start, and passes each batch to `emit` until it breaks.
    pub fn read(
        &mut self,
        emit: &mut (dyn FnMut(Batch) -> ControlFlow<()> + Send),
    ) -> Result<(), Diagnostic> {
        self.checkpoint = None;
        self.joined_roots = canonicalize_roots(&self.options.joined_paths);
        let mut sink = Sink::new(emit);
        sink.journal = Some(Journal::default());
        self.checkpoint = read_roots(&self.roots, &self.options, sink)?;
        Ok(())
    }

    /// Computes how `run` differs from its files, given the absolute paths that changed.
    ///
    /// `run` holds every batch of [`Self::read`] and every update since, and no annotation's edits.
    /// After an error, a failed or cancelled read, or [`Resumed::ReloadRequired`], each call
    /// returns [`Resumed::ReloadRequired`] until the next complete read.
    pub fn resume(&mut self, run: &Run, changed_paths: &[PathBuf]) -> Result<Resumed, Diagnostic> {
        let _span = tracing::debug_span!("resume", path_count = changed_paths.len()).entered();
        let Some(mut checkpoint) = self.checkpoint.take() else {
            return Ok(Resumed::ReloadRequired);
        };
        let is_joined =
            |path: &PathBuf| self.joined_roots.iter().any(|root| path.starts_with(root));
        if checkpoint.state.step_count() != run.steps.len() || changed_paths.iter().any(is_joined) {
            return Ok(Resumed::ReloadRequired);
        }
        let config = ImportConfig::new(&self.options, &checkpoint.joins, Purpose::Run);
        match checkpoint.state.compute_update(run, changed_paths, &config) {
            Ok(update) => {
                self.checkpoint = Some(checkpoint);
                Ok(if update.is_empty() { Resumed::Unchanged } else { Resumed::Updated(update) })
            }
            Err(ResumeError::ReloadRequired) => Ok(Resumed::ReloadRequired),
            Err(ResumeError::Failed(diagnostic)) => Err(diagnostic),
        }
    }
}

/// Returns a checkpoint if `sink` has a journal and everything was read.
pub(super) fn read_roots(
    roots: &[PathBuf],
    options: &ImportOptions,
    mut sink: Sink,
) -> Result<Option<Checkpoint>, Diagnostic> {
    let _span = tracing::debug_span!("import", root_count = roots.len()).entered();
    let joins = Joins::load(options)?;
    let config = ImportConfig::new(options, &joins, Purpose::Run);
    sink.send(Batch {
        temporary_directories: joins.temporary_directories.clone(),
        ..Batch::default()
    });
    for (root_index, root) in roots.iter().enumerate() {
        if let Some(journal) = &mut sink.journal {
            journal.root_index = root_index;
        }
        walk::read(root, &config, &mut sink)?;
    }
    if sink.step_count > 0
        && let Some(diagnostic) = joins.describe_mismatch()
    {
        sink.send(Batch { diagnostics: vec![diagnostic], ..Batch::default() });
    }
    tracing::debug!(step_count = sink.step_count, "import finished");
    let journal = if sink.is_stopped() { None } else { sink.journal.take() };
    sink.finish(roots.first().map_or(Path::new(""), PathBuf::as_path))?;
    Ok(journal.map(|journal| Checkpoint { joins, state: ResumeState::new(journal) }))
}
