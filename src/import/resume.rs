//! Computes a [`RunUpdate`] by reading only the parts of a run's files that changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use super::{
    exported::{self, ExportKind},
    formats::{self, FORMATS},
    image_index,
    journal::{
        DirectoryContent, FileChange, Fingerprint, Journal, ScannedRoot, Segment, Source,
        SourceKind,
    },
    listing::{self, Unit},
    recognize,
    sink::{self, ImportConfig, Sink},
    walk,
};
use crate::{
    model::{Batch, ContentHash, Diagnostic, MAX_STEPS, Run, RunUpdate, Splice, Step},
    trace,
};

/// Why no incremental update can be computed.
pub enum ResumeError {
    ReloadRequired,
    Failed(Diagnostic),
}

impl From<Diagnostic> for ResumeError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Failed(diagnostic)
    }
}

/// An index into [`ResumeState::sources`].
type SourceId = usize;

struct TrackedSource {
    source: Source,
    /// The run's index of its first step.
    first_index: usize,
    /// For each segment, the number of the source's steps up to the segment's end.
    segment_ends: Vec<usize>,
    /// The indices of the segments that have diagnostics.
    segments_with_diagnostics: BTreeSet<usize>,
}

impl TrackedSource {
    /// The run's indices of the steps of `segments`.
    fn step_range(&self, segments: &Range<usize>) -> Range<usize> {
        let get_start = |segment_index: usize| {
            let previous = segment_index.checked_sub(1);
            self.first_index + previous.map_or(0, |index| self.segment_ends[index])
        };
        get_start(segments.start)..get_start(segments.end)
    }

    fn end_index(&self) -> usize {
        self.first_index + self.segment_ends.last().copied().unwrap_or_default()
    }
}

/// The parts of a source that must be read again.
#[derive(Default)]
struct Invalidation {
    is_whole: bool,
    segment_indices: BTreeSet<usize>,
}

type Invalidations = BTreeMap<SourceId, Invalidation>;

/// The result of reading a range of a source's segments again.
struct Reread {
    source_id: SourceId,
    replaced_segments: Range<usize>,
    segments: Vec<Segment>,
    batch: Batch,
}

#[derive(Default)]
pub struct ResumeState {
    sources: Vec<TrackedSource>,
    /// The sources in the order of their steps.
    order: Vec<SourceId>,
    ids_by_path: HashMap<PathBuf, Vec<SourceId>>,
    /// An [`image_index`] key, a source, and the index of a segment that has the key.
    image_references: BTreeSet<(ContentHash, SourceId, usize)>,
    scanned_roots: Vec<ScannedRoot>,
    directories: HashSet<PathBuf>,
}

impl ResumeState {
    pub fn new(journal: Journal) -> Self {
        let mut state = Self {
            scanned_roots: journal.scanned_roots,
            directories: journal.directories.into_iter().collect(),
            ..Self::default()
        };
        for mut source in journal.sources {
            let segments = take_segments(&mut source);
            let source_id = state.insert_source(state.order.len(), source);
            state.replace_segments(source_id, 0..0, segments);
        }
        state
    }

    pub fn step_count(&self) -> usize {
        self.order.last().map_or(0, |id| self.sources[*id].end_index())
    }

    /// After an error, this state no longer describes `run` and must be discarded.
    pub fn compute_update(
        &mut self,
        run: &Run,
        changed_paths: &[PathBuf],
        config: &ImportConfig,
    ) -> Result<RunUpdate, ResumeError> {
        let changed_files = self.expand_new_directories(changed_paths)?;
        let mut invalidations = Invalidations::new();
        for path in &changed_files {
            self.invalidate_path(path, &mut invalidations)?;
        }
        let mut rereads = Vec::new();
        while let Some((source_id, invalidation)) = invalidations.pop_first() {
            self.reread_source(source_id, invalidation, config, &mut invalidations, &mut rereads)?;
        }
        self.commit(run, rereads, &changed_files)
    }

    /// Replaces each directory that is new with its files, which a watcher may not have reported.
    fn expand_new_directories(
        &mut self,
        changed_paths: &[PathBuf],
    ) -> Result<BTreeSet<PathBuf>, ResumeError> {
        let mut files = BTreeSet::new();
        for path in changed_paths.iter().map(|path| image_index::normalize_path(path)) {
            let is_known_directory = self.directories.contains(&path);
            if !path.is_dir() {
                if is_known_directory {
                    return Err(ResumeError::ReloadRequired);
                }
                files.insert(path);
            } else if !is_known_directory && self.is_searched_directory(&path) {
                if path.is_symlink() {
                    return Err(ResumeError::ReloadRequired);
                }
                let entries = WalkDir::new(&path).into_iter();
                for entry in entries.filter_entry(|entry| !listing::is_hidden(entry.file_name())) {
                    let entry = entry.map_err(|error| {
                        tracing::debug!(%error, "cannot list a new directory");
                        ResumeError::ReloadRequired
                    })?;
                    if entry.file_type().is_dir() {
                        self.directories.insert(entry.into_path());
                    } else {
                        files.insert(entry.into_path());
                    }
                }
            }
        }
        Ok(files)
    }

    /// Whether `directory` may hold runs, or images of a file that was opened by name.
    fn is_searched_directory(&self, directory: &Path) -> bool {
        let is_image_directory = |tracked: &TrackedSource| {
            matches!(tracked.source.kind, SourceKind::RootFile)
                && tracked.source.path.parent().is_some_and(|parent| {
                    directory.starts_with(parent) && directory != parent
                        || directory.starts_with(parent.with_file_name("images"))
                })
        };
        self.scanned_roots.iter().any(|root| listing::is_listed(&root.path, directory))
            || self.sources.iter().any(is_image_directory)
    }

    fn invalidate_path(
        &mut self,
        path: &Path,
        invalidations: &mut Invalidations,
    ) -> Result<(), ResumeError> {
        for key in image_index::list_lookup_keys(path) {
            let references = (key, 0, 0)..=(key, SourceId::MAX, usize::MAX);
            for (_, source_id, segment_index) in self.image_references.range(references) {
                invalidations.entry(*source_id).or_default().segment_indices.insert(*segment_index);
            }
        }
        self.invalidate_companion_readers(path, invalidations);
        if let Some(source_ids) = self.ids_by_path.get(path) {
            for source_id in source_ids {
                invalidations.entry(*source_id).or_default();
            }
            return Ok(());
        }
        for scan_index in 0..self.scanned_roots.len() {
            if let Some(source_id) = self.find_or_add_source(scan_index, path)? {
                invalidations.entry(source_id).or_default().is_whole = true;
            }
        }
        Ok(())
    }

    /// Invalidates the sources that read `path` as a side file, such as `result.txt`.
    fn invalidate_companion_readers(&self, path: &Path, invalidations: &mut Invalidations) {
        if !FORMATS.iter().any(|format| format.has_companion(path)) {
            return;
        }
        for (source_id, TrackedSource { source, .. }) in self.sources.iter().enumerate() {
            if source.path.parent() == path.parent()
                && source.format.is_some_and(|format| format.has_companion(path))
            {
                invalidations.entry(source_id).or_default().is_whole = true;
            }
        }
    }

    /// The source that a scan of the root at `scan_index` would read `path` as a part of.
    fn find_or_add_source(
        &mut self,
        scan_index: usize,
        path: &Path,
    ) -> Result<Option<SourceId>, ResumeError> {
        let root = &self.scanned_roots[scan_index];
        if !listing::is_listed(&root.path, path) {
            return Ok(None);
        }
        let directories: Vec<_> =
            path.ancestors().skip(1).take_while(|parent| parent.starts_with(&root.path)).collect();
        let mut new_source = None;
        for directory in directories.into_iter().rev() {
            if let Some(source_ids) = self.ids_by_path.get(directory) {
                return Ok(source_ids.first().copied());
            }
            if let Some(format) = formats::find_directory_format(directory) {
                if self.sources.iter().any(|tracked| tracked.source.path.starts_with(directory)) {
                    return Err(ResumeError::ReloadRequired);
                }
                new_source = Some(Source::new(SourceKind::Directory(format), directory));
                break;
            }
        }
        let is_run = new_source.is_some() || listing::has_run_extension(path);
        let is_screenshot = root.content != DirectoryContent::Runs && listing::is_image(path);
        let mut source = match new_source {
            _ if is_run && root.content != DirectoryContent::Runs => {
                return Err(ResumeError::ReloadRequired);
            }
            Some(source) => source,
            None if !is_run && !is_screenshot => return Ok(None),
            None if !path.exists() => {
                // It may be a skipped export, which has a diagnostic and no source.
                let is_reported = self.list_diagnostics().any(|diagnostic| diagnostic.file == path);
                return if is_reported { Err(ResumeError::ReloadRequired) } else { Ok(None) };
            }
            None if is_run && ExportKind::detect(path).is_none() => {
                Source::new(SourceKind::ListedFile, path)
            }
            None if is_screenshot
                && root.content == DirectoryContent::Screenshots
                && exported::find_image_export(path).is_none() =>
            {
                Source::new(SourceKind::Screenshot, path)
            }
            None => return Err(ResumeError::ReloadRequired),
        };
        source.root_index = root.root_index;
        source.segments.clear();
        let is_earlier = |id: &SourceId| precedes(&self.sources[*id].source, &source, &root.path);
        let position = self.order.iter().rposition(is_earlier).map_or(0, |position| position + 1);
        Ok(Some(self.insert_source(position, source)))
    }

    /// Inserts `source`, which has no segments yet, at `position` of the order.
    fn insert_source(&mut self, position: usize, source: Source) -> SourceId {
        let source_id = self.sources.len();
        let previous = position.checked_sub(1).map(|index| &self.sources[self.order[index]]);
        let first_index = previous.map_or(0, TrackedSource::end_index);
        if !matches!(source.kind, SourceKind::Diagnostics | SourceKind::FileSequence(_)) {
            self.ids_by_path.entry(source.path.clone()).or_default().push(source_id);
        }
        self.order.insert(position, source_id);
        self.sources.push(TrackedSource {
            source,
            first_index,
            segment_ends: Vec::new(),
            segments_with_diagnostics: BTreeSet::new(),
        });
        source_id
    }

    fn reread_source(
        &mut self,
        source_id: SourceId,
        mut invalidation: Invalidation,
        config: &ImportConfig,
        invalidations: &mut Invalidations,
        rereads: &mut Vec<Reread>,
    ) -> Result<(), ResumeError> {
        let source = &mut self.sources[source_id].source;
        let segment_count = source.segments.len();
        // A later fingerprint could hide a rewrite that follows the comparison.
        let fingerprint =
            source.fingerprint.as_ref().and_then(|_| Fingerprint::read(&source.path).ok());
        match detect_change(source) {
            FileChange::Rewritten => return Err(ResumeError::ReloadRequired),
            FileChange::Appended => {
                invalidation.segment_indices.insert(segment_count.saturating_sub(1));
            }
            FileChange::Unchanged => {}
        }
        source.fingerprint = fingerprint;
        if !invalidation.is_whole {
            if invalidation.segment_indices.is_empty() {
                return Ok(());
            }
            let indices = invalidation.segment_indices.range(..segment_count);
            let segments = indices.map(|index| reread_segment(source_id, source, *index, config));
            if source.has_independent_segments
                && let Some(segments) = segments.collect::<Option<Vec<_>>>()
            {
                rereads.extend(segments);
                return Ok(());
            }
        }
        let path = source.path.clone();
        let mut is_deferred = false;
        let (batch, mut sink_output) = Sink::collect_tracked(|sink| match &source.kind {
            SourceKind::RootFile => walk::read(&path, config, sink),
            SourceKind::ListedFile => {
                is_deferred = walk::read_unit(&Unit::File(path.clone()), config, sink)?.is_some();
                Ok(())
            }
            SourceKind::Directory(format) => {
                walk::read_unit(&Unit::Directory(path.clone(), format), config, sink).map(drop)
            }
            SourceKind::FileSequence(paths) => {
                walk::read_file_sequence(paths, config, sink);
                Ok(())
            }
            SourceKind::Screenshot => {
                formats::screenshots::read(std::slice::from_ref(&path), config, sink);
                Ok(())
            }
            SourceKind::Diagnostics => Ok(()),
        })?;
        let is_listed_export =
            matches!(source.kind, SourceKind::ListedFile) && ExportKind::detect(&path).is_some();
        let changes_scan = is_listed_export
            || matches!(source.kind, SourceKind::ListedFile)
                && self.scanned_roots.iter().any(|root| {
                    root.root_index == source.root_index && root.content != DirectoryContent::Runs
                });
        if changes_scan || sink_output.sources.len() != 1 {
            return Err(ResumeError::ReloadRequired);
        }
        let mut new_source = sink_output.sources.remove(0);
        source.format = new_source.format;
        source.plan = new_source.plan.take();
        source.has_independent_segments = new_source.has_independent_segments;
        rereads.retain(|reread| reread.source_id != source_id);
        rereads.push(Reread {
            source_id,
            replaced_segments: 0..segment_count,
            segments: take_segments(&mut new_source),
            batch,
        });
        if is_deferred {
            let sequence_id = self.add_to_file_sequence(path).ok_or(ResumeError::ReloadRequired)?;
            invalidations.entry(sequence_id).or_default().is_whole = true;
        }
        Ok(())
    }

    /// Adds `path` to the file sequence of its directory, if there is one.
    fn add_to_file_sequence(&mut self, path: PathBuf) -> Option<SourceId> {
        for (source_id, TrackedSource { source, .. }) in self.sources.iter_mut().enumerate() {
            if let SourceKind::FileSequence(paths) = &mut source.kind
                && source.path.parent() == path.parent()
            {
                if !paths.contains(&path) {
                    paths.push(path);
                    paths.sort_by(|left, right| listing::compare_naturally(left, right));
                }
                return Some(source_id);
            }
        }
        None
    }

    /// Compares `rereads` with `run`, and records them as the current state.
    fn commit(
        &mut self,
        run: &Run,
        mut rereads: Vec<Reread>,
        changed_files: &BTreeSet<PathBuf>,
    ) -> Result<RunUpdate, ResumeError> {
        rereads.sort_by_cached_key(|reread| {
            (self.find_position(reread.source_id), reread.replaced_segments.start)
        });
        let mut update = RunUpdate { previous_step_count: run.steps.len(), ..RunUpdate::default() };
        let mut has_new_diagnostics = false;
        for reread in &mut rereads {
            let tracked = &self.sources[reread.source_id];
            let old_segments = &tracked.source.segments[reread.replaced_segments.clone()];
            let old_diagnostics = old_segments.iter().flat_map(|segment| &segment.diagnostics);
            has_new_diagnostics |=
                old_diagnostics.ne(reread.segments.iter().flat_map(|segment| &segment.diagnostics));
            let batch = std::mem::take(&mut reread.batch);
            update.temporary_directories.extend(batch.temporary_directories);
            let range = tracked.step_range(&reread.replaced_segments);
            let is_source_end = reread.replaced_segments.end == tracked.source.segments.len();
            if let Some(splice) = diff_steps(run, range, batch.steps, changed_files, &mut update) {
                if !is_source_end {
                    return Err(ResumeError::ReloadRequired);
                }
                update.splices.push(splice);
            }
        }
        for reread in rereads {
            self.replace_segments(reread.source_id, reread.replaced_segments, reread.segments);
        }
        if self.step_count() > MAX_STEPS {
            let root = run.roots.first().map_or(Path::new(""), PathBuf::as_path);
            return Err(Diagnostic::new(root, sink::TOO_MANY_STEPS).into());
        }
        if has_new_diagnostics {
            update.diagnostics = Some(self.list_diagnostics().cloned().collect());
        }
        Ok(update)
    }

    /// Searches from the end, where a run usually grows.
    fn find_position(&self, source_id: SourceId) -> usize {
        self.order.iter().rposition(|id| *id == source_id).unwrap_or_default()
    }

    /// `range` reaches the source's last segment, or else `segments` are as many as it replaces.
    fn replace_segments(
        &mut self,
        source_id: SourceId,
        range: Range<usize>,
        segments: Vec<Segment>,
    ) {
        let tracked = &mut self.sources[source_id];
        let old_end = tracked.end_index();
        let mut step_count = tracked.step_range(&range).start - tracked.first_index;
        for segment_index in range.clone() {
            tracked.segments_with_diagnostics.remove(&segment_index);
        }
        let segment_ends = segments.iter().map(|segment| {
            step_count += segment.step_count;
            step_count
        });
        tracked.segment_ends.splice(range.clone(), segment_ends);
        let new_range = range.start..range.start + segments.len();
        tracked.source.segments.splice(range, segments);
        for segment_index in new_range {
            let segment = &mut tracked.source.segments[segment_index];
            if !segment.diagnostics.is_empty() {
                tracked.segments_with_diagnostics.insert(segment_index);
            }
            let keys = std::mem::take(&mut segment.image_keys).into_iter();
            self.image_references.extend(keys.map(|key| (key, source_id, segment_index)));
        }
        let new_end = tracked.end_index();
        if new_end != old_end {
            for later_id in &self.order[self.find_position(source_id) + 1..] {
                let later = &mut self.sources[*later_id];
                later.first_index = later.first_index + new_end - old_end;
            }
        }
    }

    fn list_diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.order.iter().map(|id| &self.sources[*id]).flat_map(|tracked| {
            let indices = tracked.segments_with_diagnostics.iter();
            indices.flat_map(|index| &tracked.source.segments[*index].diagnostics)
        })
    }
}

/// Takes the segments of `source`, merged into one unless they can be read separately.
fn take_segments(source: &mut Source) -> Vec<Segment> {
    let segments = std::mem::take(&mut source.segments);
    if source.has_independent_segments { segments } else { vec![Segment::merge(segments)] }
}

fn detect_change(source: &Source) -> FileChange {
    match (&source.kind, &source.fingerprint) {
        (_, Some(fingerprint)) => fingerprint.detect_change(&source.path).unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot read a followed file");
            FileChange::Rewritten
        }),
        (SourceKind::RootFile | SourceKind::ListedFile, None) => FileChange::Rewritten,
        (_, None) if !source.path.exists() => FileChange::Rewritten,
        (_, None) => FileChange::Unchanged,
    }
}

/// Whether a scan of `root` reads the `existing` source before the `new` one.
fn precedes(existing: &Source, new: &Source, root: &Path) -> bool {
    if existing.root_index != new.root_index {
        return existing.root_index < new.root_index;
    }
    let is_root_trace = |source: &Source| {
        source.path.ends_with(trace::FILE_NAME) && source.path.parent() == Some(root)
    };
    match (&existing.kind, &new.kind) {
        (SourceKind::FileSequence(_) | SourceKind::Diagnostics, _) => false,
        (SourceKind::Screenshot, _) => {
            listing::compare_naturally(&existing.path, &new.path).is_lt()
        }
        (_, SourceKind::Screenshot) => true,
        _ if is_root_trace(existing) || is_root_trace(new) => is_root_trace(existing),
        _ => {
            let get_directory = |source: &Source| match source.kind {
                SourceKind::Directory(_) => source.path.clone(),
                _ => source.path.parent().unwrap_or(root).to_owned(),
            };
            listing::compare_directories(&get_directory(existing), &get_directory(new))
                .then_with(|| listing::compare_naturally(&existing.path, &new.path))
                .is_lt()
        }
    }
}

/// Returns `None` if the segment cannot be read without the rest of its file.
fn reread_segment(
    source_id: SourceId,
    source: &Source,
    segment_index: usize,
    config: &ImportConfig,
) -> Option<Reread> {
    let format = source.format?;
    let start = source.segments[segment_index].start;
    let end_offset = source.segments.get(segment_index + 1).map(|next| next.start.offset);
    let output = Sink::collect_tracked(|sink| {
        sink.with_source(SourceKind::Diagnostics, &source.path, |sink| {
            let plan = source.plan.clone();
            recognize::read_lines(&source.path, format, plan, start, end_offset, config, sink)
        })
    });
    let (batch, mut journal) =
        output.inspect_err(|error| tracing::debug!(%error, "cannot read a segment")).ok()?;
    let mut segments = journal.sources.pop().filter(|new| new.has_independent_segments)?.segments;
    if end_offset.is_some() {
        segments = vec![Segment { start, ..Segment::merge(segments) }];
    }
    Some(Reread { source_id, replaced_segments: segment_index..segment_index + 1, segments, batch })
}

/// Compares the steps of `run` in `range` with `new_steps`. Those that keep their id and changed
/// are added to `update`. Returns the splice for the remainder, if there is one.
fn diff_steps(
    run: &Run,
    range: Range<usize>,
    new_steps: Vec<Arc<Step>>,
    changed_files: &BTreeSet<PathBuf>,
    update: &mut RunUpdate,
) -> Option<Splice> {
    let mut new_steps = new_steps.into_iter().peekable();
    let mut index = range.start;
    while index < range.end
        && let Some(mut step) = new_steps.next_if(|step| step.id == run.content_id(index))
    {
        let old_step = &run.steps[index];
        Arc::make_mut(&mut step).id = old_step.id;
        let has_changed_image = image_index::list_image_files(&step)
            .any(|path| changed_files.contains(&image_index::normalize_path(path)));
        if has_changed_image || step != *old_step {
            update.replacements.push((index, step));
        }
        index += 1;
    }
    let splice = Splice { range: index..range.end, steps: new_steps.collect() };
    (!splice.range.is_empty() || !splice.steps.is_empty()).then_some(splice)
}
