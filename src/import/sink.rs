//! Passes batches of steps to the consumer, and records their sources for a later resume.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    ImportOptions,
    containers::Mount,
    formats::Format,
    join::Joins,
    journal::{DirectoryContent, Journal, ScannedRoot, Source, SourceKind},
    plan::TablePlan,
    preview::PreviewRequest,
    records::Position,
};
use crate::model::{Batch, Diagnostic, MAX_STEPS, ReportEntry, Severity, SourceFormat};

pub const TOO_MANY_STEPS: &str = "past the limit of 5,000,000 steps in a run";

const NO_STEPS: &str = "no action and no target could be read. If it has steps, name its format \
                        with --format NAME, or its fields with --rows PATH and --map KEY=PATH";

/// The settings that all files of one import share.
#[derive(Clone, Copy)]
pub struct ImportConfig<'a> {
    pub options: &'a ImportOptions,
    pub joins: &'a Joins,
    /// The container that is being read.
    pub mount: Option<Mount<'a>>,
    pub purpose: Purpose<'a>,
    /// Whether a directory's JSON documents are read as tables, since it holds no other run.
    pub reads_side_files: bool,
}

/// Why files are read.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Run,
    /// They are those of `--with`.
    Join,
    Preview(&'a PreviewRequest),
}

impl<'a> ImportConfig<'a> {
    pub fn new(options: &'a ImportOptions, joins: &'a Joins, purpose: Purpose<'a>) -> Self {
        Self { options, joins, mount: None, purpose, reads_side_files: false }
    }

    /// The format of `--format`, which does not apply to the files of `--with`.
    pub fn forced_format(&self) -> Option<SourceFormat> {
        self.options.format.filter(|_| !matches!(self.purpose, Purpose::Join))
    }

    /// A path as the user knows it, which for an unpacked file is inside its archive.
    pub fn display_path(&self, path: &Path) -> PathBuf {
        let unpacked = self.mount.and_then(|mount| {
            Some(mount.display_path.join(path.strip_prefix(mount.directory).ok()?))
        });
        unpacked.unwrap_or_else(|| path.into())
    }
}

pub struct Sink<'a> {
    emit: &'a mut (dyn FnMut(Batch) -> ControlFlow<()> + Send),
    pub step_count: usize,
    /// The number of recognized files and directories, including those with no step.
    pub recognized_count: usize,
    /// Present if the import can be resumed.
    pub journal: Option<Journal>,
    /// The number of nested [`Self::with_source`] calls. Only the outermost is recorded.
    source_depth: usize,
    /// The error of the first data file that was not understood, since this was last taken.
    pub refusal: Option<Diagnostic>,
    /// The documents that were left for [`ImportConfig::reads_side_files`], since this was last taken.
    pub side_files: Vec<PathBuf>,
    has_listed_episode: bool,
    first_error: Option<Diagnostic>,
    is_stopped: bool,
}

/// What a reader produced on another thread.
struct Buffered<T> {
    value: T,
    batch: Batch,
    recognized_count: usize,
    journal: Option<Journal>,
    refusal: Option<Diagnostic>,
    side_files: Vec<PathBuf>,
}

impl<'a> Sink<'a> {
    pub fn new(emit: &'a mut (dyn FnMut(Batch) -> ControlFlow<()> + Send)) -> Self {
        Self {
            emit,
            step_count: 0,
            recognized_count: 0,
            journal: None,
            source_depth: 0,
            refusal: None,
            side_files: Vec::new(),
            has_listed_episode: false,
            first_error: None,
            is_stopped: false,
        }
    }

    fn buffer<T>(
        journal: Option<Journal>,
        read: impl FnOnce(&mut Sink) -> Result<T, Diagnostic>,
    ) -> Result<Buffered<T>, Diagnostic> {
        let mut batch = Batch::default();
        let mut append = |next| {
            batch.append(next);
            ControlFlow::Continue(())
        };
        let mut sink = Sink { journal, ..Sink::new(&mut append) };
        let value = read(&mut sink)?;
        let Sink { recognized_count, journal, refusal, side_files, .. } = sink;
        Ok(Buffered { value, batch, recognized_count, journal, refusal, side_files })
    }

    /// Runs `read`, and returns everything that it sent, with the journal of it.
    pub fn collect_tracked(
        read: impl FnOnce(&mut Sink) -> Result<(), Diagnostic>,
    ) -> Result<(Batch, Journal), Diagnostic> {
        let buffered = Sink::buffer(Some(Journal::default()), read)?;
        Ok((buffered.batch, buffered.journal.unwrap_or_default()))
    }

    /// Calls `read` on all `inputs` in parallel, and sends their steps in order as one batch.
    pub fn read_in_parallel<I: Sync, T: Send>(
        &mut self,
        inputs: &[I],
        read: impl Fn(&I, &mut Sink) -> Result<T, Diagnostic> + Sync,
    ) -> Result<Vec<T>, Diagnostic> {
        let root_index = self.top_level_journal().map(|journal| journal.root_index);
        let read_input = |input| {
            let journal = root_index.map(|root_index| Journal { root_index, ..Journal::default() });
            Sink::buffer(journal, |sink| read(input, sink))
        };
        let outputs: Vec<_> = inputs.par_iter().map(read_input).collect::<Result<_, _>>()?;
        let mut batch = Batch::default();
        let mut values = Vec::new();
        for output in outputs {
            batch.append(output.batch);
            values.push(output.value);
            self.side_files.extend(output.side_files);
            self.refusal = self.refusal.take().or(output.refusal);
            self.recognized_count += output.recognized_count;
            if let Some((journal, inner)) = self.journal.as_mut().zip(output.journal) {
                journal.sources.extend(inner.sources);
            }
        }
        if root_index.is_some() {
            self.emit_batch(batch)
        } else {
            self.send(batch)
        }
        Ok(values)
    }

    fn top_level_journal(&mut self) -> Option<&mut Journal> {
        if self.source_depth == 0 { self.journal.as_mut() } else { None }
    }

    fn current_source(&mut self) -> Option<&mut Source> {
        if self.source_depth == 0 { None } else { self.journal.as_mut()?.sources.last_mut() }
    }

    /// Attributes all that `read` sends to the source at `path`.
    pub fn with_source<T>(
        &mut self,
        kind: SourceKind,
        path: &Path,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if let Some(journal) = self.top_level_journal() {
            let root_index = journal.root_index;
            journal.sources.push(Source { root_index, ..Source::new(kind, path) });
        }
        self.source_depth += 1;
        let value = read(self);
        self.source_depth -= 1;
        value
    }

    /// Removes the record of the last source, which must have sent nothing.
    pub fn discard_last_source(&mut self) {
        if let Some(journal) = self.top_level_journal() {
            journal.sources.pop();
        }
    }

    pub fn record_scan(&mut self, path: &Path, content: DirectoryContent, listed: Vec<PathBuf>) {
        if let Some(journal) = self.top_level_journal() {
            let root_index = journal.root_index;
            journal.scanned_roots.push(ScannedRoot { path: path.into(), root_index, content });
            journal.directories.extend(listed);
        }
    }

    /// Counts the current source as recognized.
    pub fn record_format(&mut self, format: &'static Format) {
        self.recognized_count += 1;
        if let Some(source) = self.current_source() {
            source.format = Some(format);
        }
    }

    /// Keeps the `plan` of the current source, for the lines that are appended to it.
    pub fn record_plan(&mut self, plan: Option<Arc<TablePlan>>) {
        if let Some(source) = self.current_source() {
            source.plan = plan;
        }
    }

    /// Declares that each segment of the current source can be read without the others.
    pub fn mark_segments_independent(&mut self) {
        // A member of an archive is not a source of its own.
        if self.source_depth == 1
            && let Some(source) = self.current_source()
        {
            source.has_independent_segments = true;
        }
    }

    pub fn send(&mut self, batch: Batch) {
        if let Some(source) = self.current_source() {
            source.record(&batch);
        }
        self.emit_batch(batch);
    }

    /// Sends `segments` as one batch. Each has the file position of its first record.
    pub fn send_segments(&mut self, segments: Vec<(Position, Batch)>) {
        let mut merged = Batch::default();
        for (start, batch) in segments {
            if let Some(source) = self.current_source() {
                source.begin_segment(start);
                source.record(&batch);
            }
            merged.append(batch);
        }
        if !merged.steps.is_empty() || !merged.diagnostics.is_empty() {
            self.emit_batch(merged);
        }
    }

    fn emit_batch(&mut self, batch: Batch) {
        self.step_count += batch.steps.len();
        self.has_listed_episode |= (batch.diagnostics.iter()).any(|entry| {
            matches!(entry.report_entry(), Some(ReportEntry::EpisodeWithoutClicks { .. }))
        });
        if self.first_error.is_none() {
            let mut diagnostics = batch.diagnostics.iter();
            self.first_error =
                diagnostics.find(|diagnostic| diagnostic.severity != Severity::Info).cloned();
        }
        self.is_stopped =
            self.is_stopped || self.step_count > MAX_STEPS || (self.emit)(batch).is_break();
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.with_source(SourceKind::Diagnostics, Path::new(""), |sink| {
            sink.send(Batch { diagnostics: vec![diagnostic], ..Batch::default() });
        });
    }

    /// Whether the consumer or the step limit has ended the import.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// The import's result. If there is no step, the first error fails the import.
    pub fn finish(self, root: &Path) -> Result<(), Diagnostic> {
        match self.first_error {
            _ if self.step_count > MAX_STEPS => Err(Diagnostic::new(root, TOO_MANY_STEPS)),
            Some(diagnostic) if self.step_count == 0 => Err(diagnostic),
            // The window keeps following such a run, since its first step may yet be written.
            None if self.step_count == 0 && !self.has_listed_episode && !self.is_stopped => {
                let empty = Diagnostic::new(root, NO_STEPS).with_severity(Severity::Incomplete);
                Err(self.refusal.unwrap_or(empty))
            }
            _ => Ok(()),
        }
    }
}
