//! Reads every run in a directory.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::{iter::Either, prelude::*};
use walkdir::WalkDir;

use super::{
    archive,
    context::Context,
    exported::{self, ExportKind},
    formats::{self, FORMATS, Reader},
    journal::{DirectoryContent, SourceKind},
    listing::{Listing, Unit, compare_naturally, has_extension},
    recognize::{Recognition, read_file},
    sink::{ImportConfig, Sink},
};
use crate::{
    model::{Diagnostic, MappingProblem, ReportEntry, Severity},
    trace,
};

/// A file with one of these extensions is meant as a table, whatever its values.
const TABLE_EXTENSIONS: &[&str] = &["jsonl", "ndjson", "csv", "tsv"];
/// Files with these extensions may be tapscope's own exports.
const EXPORT_EXTENSIONS: &[&str] = &["jsonl", "ndjson", "csv", "tsv", "html", "zip"];
const MAX_PARALLEL_FILES: usize = 64;
/// A file of at least this many bytes is streamed alone.
const LARGE_FILE_LENGTH: u64 = 4 << 20;

impl Unit {
    /// The file itself if it is an export, or the exports directly inside the directory.
    fn find_exports(&self) -> Vec<(PathBuf, ExportKind)> {
        let paths = match self {
            Self::File(path) => vec![path.clone()],
            // The format's reader reports a directory that cannot be read.
            Self::Directory(path, _) => {
                let entries = WalkDir::new(path).min_depth(1).max_depth(1).into_iter().flatten();
                entries.map(|entry| entry.into_path()).collect()
            }
        };
        let candidates = paths.into_iter().filter(|path| has_extension(path, EXPORT_EXTENSIONS));
        candidates.filter_map(|path| ExportKind::detect(&path).map(|kind| (path, kind))).collect()
    }

    fn is_small(&self) -> bool {
        match self {
            Self::File(path) => path.metadata().is_ok_and(|file| file.len() < LARGE_FILE_LENGTH),
            Self::Directory(..) => true,
        }
    }
}

/// Reads a file or a directory that the user named.
pub fn read(path: &Path, config: &ImportConfig, sink: &mut Sink) -> Result<(), Diagnostic> {
    if path == Path::new(archive::DEMO) {
        return sink
            .with_source(SourceKind::RootFile, path, |sink| archive::read_demo(config, sink));
    }
    if path.is_dir() {
        return read_directory(path, config, sink);
    }
    let recognition = sink.with_source(SourceKind::RootFile, path, |sink| {
        read_file(path, config, sink, Some(&mut None))
    })?;
    let Recognition::Unknown(diagnostic) = recognition else { return Ok(()) };
    match path.parent() {
        Some(directory) if FORMATS.iter().any(|format| format.has_companion(path)) => {
            sink.discard_last_source();
            read_directory(directory, config, sink)
        }
        _ => Err(diagnostic),
    }
}

/// Reads the first of these that `path` holds: runs, standalone exports, screenshots, derived
/// exports, exported images.
fn read_directory(path: &Path, config: &ImportConfig, sink: &mut Sink) -> Result<(), Diagnostic> {
    let initial_count = sink.recognized_count;
    sink.refusal = None;
    let mut scan = scan_directory(path, config, sink)?;
    if sink.recognized_count == initial_count {
        // The screenshots belong to a run that was not understood.
        if let Some(refusal) = sink.refusal.take() {
            return Err(refusal);
        }
        let mut images = std::mem::take(&mut scan.images);
        images.par_sort_by(|left, right| compare_naturally(left, right));
        let exported_images = read_screenshots(&images, config, sink);
        if sink.recognized_count == initial_count {
            scan.read_exports(ExportKind::Derived, config, sink)?;
        } else {
            scan.content = DirectoryContent::Screenshots;
        }
        if sink.recognized_count == initial_count {
            formats::screenshots::read(&images, config, sink);
        } else {
            for path in exported_images {
                report_skipped_export(path, config, sink);
            }
        }
    }
    scan.report_skipped_exports(config, sink);
    if sink.recognized_count == initial_count {
        let message = "the directory holds no run in a supported format, and no screenshot";
        sink.report(Diagnostic::new(path, message));
    }
    sink.record_scan(path, scan.content, scan.directories);
    Ok(())
}

/// Reads the `images` that no export wrote, and returns the exports that the others belong to.
fn read_screenshots<'a>(
    images: &'a [PathBuf],
    config: &ImportConfig,
    sink: &mut Sink,
) -> Vec<&'a Path> {
    let mut exports = Vec::new();
    for chunk in formats::screenshots::split_into_batches(images) {
        if sink.is_stopped() {
            break;
        }
        let (screenshots, chunk_exports): (Vec<_>, Vec<_>) =
            chunk.par_iter().partition_map(|path| match exported::find_image_export(path) {
                None => Either::Left(path.clone()),
                Some(export) => Either::Right(export),
            });
        formats::screenshots::read(&screenshots, config, sink);
        exports.extend(chunk_exports);
    }
    exports.dedup();
    exports
}

fn report_skipped_export(path: &Path, config: &ImportConfig, sink: &mut Sink) {
    let message = "skipped: a tapscope export is not part of the run in its directory";
    sink.report(Diagnostic::new(&config.display_path(path), message).with_severity(Severity::Info));
}

/// The result of a directory scan, with the files that it has not read.
struct Scan {
    content: DirectoryContent,
    directories: Vec<PathBuf>,
    images: Vec<PathBuf>,
    exports: Vec<(PathBuf, ExportKind)>,
}

impl Scan {
    fn read_exports(
        &mut self,
        kind: ExportKind,
        config: &ImportConfig,
        sink: &mut Sink,
    ) -> Result<(), Diagnostic> {
        self.content = DirectoryContent::Exports;
        let exports = self.exports.extract_if(.., |(_, actual)| *actual == kind);
        let units: Vec<_> = exports.map(|(path, _)| Unit::File(path)).collect();
        read_units(&units, config, sink)
    }

    fn report_skipped_exports(&self, config: &ImportConfig, sink: &mut Sink) {
        for (path, _) in &self.exports {
            report_skipped_export(path, config, sink);
        }
    }
}

/// Reads the runs under `directory`, and returns the paths of its image files.
pub fn read_runs(
    directory: &Path,
    config: &ImportConfig,
    sink: &mut Sink,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let initial_count = sink.recognized_count;
    let mut scan = scan_directory(directory, config, sink)?;
    if sink.recognized_count == initial_count {
        scan.read_exports(ExportKind::Derived, config, sink)?;
    }
    scan.report_skipped_exports(config, sink);
    Ok(scan.images)
}

/// Reads the runs under `directory`, or its standalone exports if it holds no run.
fn scan_directory(
    directory: &Path,
    config: &ImportConfig,
    sink: &mut Sink,
) -> Result<Scan, Diagnostic> {
    let initial_count = sink.recognized_count;
    let outer_side_file_count = sink.side_files.len();
    // The trace is read first, since listing many screenshots would delay the first step.
    let trace_path = directory.join(trace::FILE_NAME);
    let mut is_trace_read = false;
    if trace_path.is_file() && ExportKind::detect(&trace_path).is_none() {
        is_trace_read = read_unit(&Unit::File(trace_path.clone()), config, sink)?.is_none();
    }
    let Listing { mut units, images, directories, diagnostics } =
        Listing::scan(directory).map_err(|error| Diagnostic::new(directory, error))?;
    for diagnostic in diagnostics {
        sink.report(diagnostic);
    }
    let exports: Vec<_> = units.par_iter().flat_map_iter(Unit::find_exports).collect();
    let mut skipped_paths: HashSet<_> = exports.iter().map(|(path, _)| path).collect();
    if is_trace_read {
        skipped_paths.insert(&trace_path);
    }
    units.retain(|unit| !matches!(unit, Unit::File(path) if skipped_paths.contains(path)));
    read_units(&units, config, sink)?;
    let mut scan = Scan { content: DirectoryContent::Runs, directories, images, exports };
    let side_files = sink.side_files.split_off(outer_side_file_count);
    if sink.recognized_count == initial_count && !side_files.is_empty() {
        scan.content = DirectoryContent::SideFiles;
        let units: Vec<_> = side_files.into_iter().map(Unit::File).collect();
        read_units(&units, &ImportConfig { reads_side_files: true, ..*config }, sink)?;
    }
    if sink.recognized_count == initial_count {
        scan.read_exports(ExportKind::Standalone, config, sink)?;
    }
    Ok(scan)
}

fn read_units(units: &[Unit], config: &ImportConfig, sink: &mut Sink) -> Result<(), Diagnostic> {
    let mut deferred_paths = Vec::new();
    let mut remaining = units;
    while !remaining.is_empty() && !sink.is_stopped() {
        // The first unit, and any large one, is streamed alone.
        let candidates = remaining.iter().take(sink.step_count.min(MAX_PARALLEL_FILES));
        let parallel_count = candidates.take_while(|unit| unit.is_small()).count();
        let (chunk, rest) = remaining.split_at(parallel_count.max(1));
        remaining = rest;
        if let [unit] = chunk {
            deferred_paths.extend(read_unit(unit, config, sink)?);
        } else {
            let paths = sink.read_in_parallel(chunk, |unit, sink| read_unit(unit, config, sink))?;
            deferred_paths.extend(paths.into_iter().flatten());
        }
    }
    for paths in deferred_paths.chunk_by(|left, right| is_same_sequence(left, right)) {
        read_file_sequence(paths, config, sink);
    }
    Ok(())
}

/// Whether two logs are in one directory, or in sibling directories that number the turns of a run.
fn is_same_sequence(left: &Path, right: &Path) -> bool {
    const TURN_NAMES: [&str; 7] = ["loop", "step", "turn", "round", "iteration", "request", "call"];
    fn find_run_directory(path: &Path) -> Option<&Path> {
        let directory = path.parent()?;
        let name = directory.file_name()?.to_str()?;
        let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
        let is_turn = stem.len() < name.len()
            && TURN_NAMES.contains(&&*stem.trim_end_matches(['-', '_']).to_lowercase());
        directory.parent().filter(|_| is_turn)
    }
    left.parent() == right.parent()
        || find_run_directory(left).is_some_and(|run| Some(run) == find_run_directory(right))
}

/// Reads `paths`, which continue each other, with one reader.
pub fn read_file_sequence(paths: &[PathBuf], config: &ImportConfig, sink: &mut Sink) {
    let Some(first_path) = paths.first() else { return };
    sink.with_source(SourceKind::FileSequence(paths.into()), first_path, |sink| {
        let mut shared_reader = None;
        for path in paths {
            if let Err(diagnostic) = read_file(path, config, sink, Some(&mut shared_reader)) {
                sink.report(diagnostic);
            }
        }
    });
}

/// Reads one run of many, and reports its error so that the others are still read.
///
/// Returns the path of a file that must be read by [`read_file_sequence`] instead.
pub fn read_unit(
    unit: &Unit,
    config: &ImportConfig,
    sink: &mut Sink,
) -> Result<Option<PathBuf>, Diagnostic> {
    let report = |diagnostic: Diagnostic, sink: &mut Sink| {
        let file = config.display_path(&diagnostic.file);
        sink.report(diagnostic.with_file(file));
    };
    match unit {
        Unit::Directory(path, format) => {
            sink.with_source(SourceKind::Directory(format), path, |sink| {
                let Reader::Directory { read, .. } = format.reader else { return };
                let mut context =
                    Context::new(config, Arc::from(path.join(format.companions[0])), format.id);
                let result = read(&mut context);
                sink.record_format(format);
                sink.send(context.take_batch());
                if let Err(diagnostic) = result {
                    report(diagnostic, sink);
                }
            });
            Ok(None)
        }
        Unit::File(path) => sink.with_source(SourceKind::ListedFile, path, |sink| {
            match read_file(path, config, sink, None) {
                Ok(Recognition::Read) => {}
                Ok(Recognition::Deferred) => return Ok(Some(path.clone())),
                Ok(Recognition::Unknown(diagnostic)) => {
                    if diagnostic.mapping_problem() == Some(&MappingProblem::SideFile) {
                        sink.side_files.push(path.clone());
                    }
                    report_unread_file(diagnostic.with_file(config.display_path(path)), sink);
                }
                Err(diagnostic) if diagnostic.ambiguous_box().is_some() => return Err(diagnostic),
                Err(diagnostic) => report(diagnostic, sink),
            }
            Ok(None)
        }),
    }
}

/// Accounts for a file of a directory that is in no known format, as `diagnostic` explains.
fn report_unread_file(diagnostic: Diagnostic, sink: &mut Sink) {
    let is_ambiguous = matches!(
        diagnostic.mapping_problem(),
        Some(MappingProblem::Ambiguous(_) | MappingProblem::AmbiguousRows { .. })
    );
    let is_table =
        diagnostic.mapping_problem().is_some() && has_extension(&diagnostic.file, TABLE_EXTENSIONS);
    let is_run_like = is_table || diagnostic.is_about_run_like_file();
    let is_damaged = diagnostic.line.is_some();
    let is_side_file = diagnostic.mapping_problem() == Some(&MappingProblem::SideFile);
    if is_run_like && !is_side_file || is_damaged && diagnostic.severity == Severity::Error {
        sink.refusal.get_or_insert_with(|| diagnostic.clone());
    }
    if is_ambiguous || is_damaged {
        sink.report(diagnostic);
    } else {
        sink.report(diagnostic.with_report_entry(ReportEntry::UnreadFile { is_run_like }));
    }
}
