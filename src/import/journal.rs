//! Records which part of which file produced each step, so that the part can be read again alone.

use std::{
    fs,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use super::{formats::Format, image_index, plan::TablePlan, records::Position};
use crate::{
    model::{Batch, ContentHash, Diagnostic, Severity},
    support::file,
};

/// The number of bytes at each end of a file that are hashed to detect a rewrite.
const FINGERPRINT_LENGTH: u64 = 4096;

#[derive(Clone)]
pub enum SourceKind {
    /// A file that the user named. An error in it fails the import.
    RootFile,
    /// A file that a directory scan found.
    ListedFile,
    /// A directory whose files make one run.
    Directory(&'static Format),
    /// The files of one directory that continue each other, in order.
    FileSequence(Vec<PathBuf>),
    Screenshot,
    /// Diagnostics that belong to no file that was read.
    Diagnostics,
}

/// An input that produces a contiguous range of steps.
pub struct Source {
    pub kind: SourceKind,
    pub path: PathBuf,
    /// The index of the root that it belongs to.
    pub root_index: usize,
    /// The state of the file just before it was read.
    pub fingerprint: Option<Fingerprint>,
    pub format: Option<&'static Format>,
    /// If present, the table reader replaces that of `format`.
    pub plan: Option<Arc<TablePlan>>,
    /// Whether each segment can be parsed without the others.
    pub has_independent_segments: bool,
    /// Never empty. If they are independent, the last one holds only an unterminated line.
    pub segments: Vec<Segment>,
}

impl Source {
    pub fn new(kind: SourceKind, path: &Path) -> Self {
        let is_file = matches!(kind, SourceKind::RootFile | SourceKind::ListedFile);
        Self {
            // The reader reports a file that cannot be opened.
            fingerprint: if is_file { Fingerprint::read(path).ok() } else { None },
            kind,
            path: path.into(),
            root_index: 0,
            format: None,
            plan: None,
            has_independent_segments: false,
            segments: vec![Segment::default()],
        }
    }

    pub fn begin_segment(&mut self, start: Position) {
        self.segments.pop_if(|last| last.step_count == 0 && last.diagnostics.is_empty());
        self.segments.push(Segment { start, ..Segment::default() });
    }

    /// Adds `batch` to the last segment.
    pub fn record(&mut self, batch: &Batch) {
        let Some(segment) = self.segments.last_mut() else { return };
        segment.step_count += batch.steps.len();
        segment.image_keys.extend(image_index::collect_keys(&batch.steps));
        for diagnostic in &batch.diagnostics {
            if diagnostic.severity != Severity::Info
                || segment.diagnostics.last() != Some(diagnostic)
            {
                segment.diagnostics.push(diagnostic.clone());
            }
        }
    }
}

/// Consecutive records of a source.
#[derive(Default)]
pub struct Segment {
    pub start: Position,
    pub step_count: usize,
    pub diagnostics: Vec<Diagnostic>,
    /// The [`image_index`] keys of its steps.
    pub image_keys: Vec<ContentHash>,
}

impl Segment {
    /// Concatenates adjacent `segments`.
    pub fn merge(segments: Vec<Self>) -> Self {
        let merged = segments.into_iter().reduce(|mut merged, next| {
            merged.step_count += next.step_count;
            merged.diagnostics.extend(next.diagnostics);
            merged.image_keys.extend(next.image_keys);
            merged
        });
        merged.unwrap_or_default()
    }
}

/// What a scanned directory was read as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DirectoryContent {
    Runs,
    /// JSON documents whose rows were inferred.
    SideFiles,
    Screenshots,
    Exports,
}

/// A root that was read as a directory.
pub struct ScannedRoot {
    pub path: PathBuf,
    pub root_index: usize,
    pub content: DirectoryContent,
}

#[derive(Default)]
pub struct Journal {
    /// In the order of their steps.
    pub sources: Vec<Source>,
    pub scanned_roots: Vec<ScannedRoot>,
    /// Every directory that a scan listed.
    pub directories: Vec<PathBuf>,
    /// The index of the root that is being read.
    pub root_index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    Unchanged,
    Appended,
    /// Truncated, replaced, edited in place or removed.
    Rewritten,
}

/// Identifies a file's content in constant time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    length: u64,
    modified: Option<SystemTime>,
    inode: Option<u64>,
    hash: ContentHash,
}

impl Fingerprint {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut file = file::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            inode: get_inode(&metadata),
            hash: hash_both_ends(&mut file, metadata.len())?,
        })
    }

    /// Compares the file at `path` with this earlier state of it.
    pub fn detect_change(&self, path: &Path) -> io::Result<FileChange> {
        let mut file = file::open(path)?;
        let metadata = file.metadata()?;
        let has_same_prefix = metadata.len() >= self.length
            && get_inode(&metadata) == self.inode
            && hash_both_ends(&mut file, self.length)? == self.hash;
        Ok(if !has_same_prefix {
            FileChange::Rewritten
        } else if metadata.len() > self.length {
            FileChange::Appended
        } else if self.length == 0 || metadata.modified().ok() == self.modified {
            FileChange::Unchanged
        } else {
            FileChange::Rewritten
        })
    }
}

#[cfg(unix)]
fn get_inode(metadata: &fs::Metadata) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(not(unix))]
fn get_inode(_: &fs::Metadata) -> Option<u64> {
    None
}

/// Hashes the start and the end of the first `length` bytes of `file`.
fn hash_both_ends(file: &mut fs::File, length: u64) -> io::Result<ContentHash> {
    let window_length = length.min(FINGERPRINT_LENGTH);
    let mut window = vec![0; window_length as usize];
    let mut hash = ContentHash::default();
    for offset in [0, length - window_length] {
        file.seek(io::SeekFrom::Start(offset))?;
        file.read_exact(&mut window)?;
        hash = hash.combine(&window);
    }
    Ok(hash)
}
