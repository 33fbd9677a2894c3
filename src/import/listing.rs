//! Lists the runs and images under a directory, in reading order.

use std::{
    cmp::Ordering,
    collections::HashSet,
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::formats::{self, Format};
use crate::model::{Diagnostic, Severity};

/// The extensions that a directory scan reads. A file that is opened by name may have any.
const RUN_EXTENSIONS: &[&str] = &[
    "json", "jsonl", "ndjson", "csv", "tsv", "html", "xml", "har", "zip", "tar", "tgz", "tzst",
    "xlsx", "parquet", "eval",
];
/// A scan reads a file with one of these if the extension before it is in [`RUN_EXTENSIONS`].
const COMPRESSION_EXTENSIONS: &[&str] = &["gz", "zst", "zstd"];
const IMAGE_EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "webp", "bmp", "gif", "tif", "tiff"];

/// A file or a directory that one reader handles.
pub enum Unit {
    File(PathBuf),
    Directory(PathBuf, &'static Format),
}

#[derive(Default)]
pub struct Listing {
    /// Depth first, with a directory's files before its subdirectories.
    pub units: Vec<Unit>,
    /// In no particular order.
    pub images: Vec<PathBuf>,
    pub directories: Vec<PathBuf>,
    /// The subdirectories that could not be listed, and the files that are skipped.
    pub diagnostics: Vec<Diagnostic>,
}

impl Listing {
    /// Lists `root`. A directory that links make reachable twice is listed once.
    pub fn scan(root: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        let mut canonical_directories = HashSet::new();
        let mut entries = WalkDir::new(root)
            .follow_links(true)
            .sort_by(compare_entries)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()));
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    let directory = entry.into_path();
                    if !canonical_directories.insert(fs::canonicalize(&directory)?) {
                        entries.skip_current_dir();
                    } else if let Some(format) = formats::find_directory_format(&directory) {
                        listing.units.push(Unit::Directory(directory.clone(), format));
                        entries.skip_current_dir();
                    }
                    listing.directories.push(directory);
                }
                Ok(entry) => listing.add_file(entry.into_path()),
                Err(error) if error.depth() == 0 => return Err(error.into()),
                Err(error) => match (error.path(), error.io_error()) {
                    // A dangling link is reported by the reader that would have opened it.
                    (Some(path), _) if path.is_symlink() && !path.exists() => {
                        listing.add_file(path.into());
                    }
                    (path, Some(io_error)) => {
                        listing.diagnostics.push(Diagnostic::new(path.unwrap_or(root), io_error));
                    }
                    (_, None) => tracing::debug!(%error, "skipped a link cycle"),
                },
            }
        }
        Ok(listing)
    }

    fn add_file(&mut self, path: PathBuf) {
        if is_image(&path) {
            self.images.push(path);
        } else if is_compressed_copy(&path) {
            let message = "skipped: its directory also holds the decompressed file";
            self.diagnostics.push(Diagnostic::new(&path, message).with_severity(Severity::Info));
        } else if has_run_extension(&path) {
            self.units.push(Unit::File(path));
        }
    }
}

/// Images compare equal, so that a directory of them costs no natural-order comparisons.
fn compare_entries(left: &DirEntry, right: &DirEntry) -> Ordering {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Rank {
        Image,
        File,
        Directory,
    }
    let get_rank = |entry: &DirEntry| {
        if entry.file_type().is_dir() || entry.path_is_symlink() && entry.path().is_dir() {
            Rank::Directory
        } else if is_image(entry.path()) {
            Rank::Image
        } else {
            Rank::File
        }
    };
    match (get_rank(left), get_rank(right)) {
        (Rank::Image, Rank::Image) => Ordering::Equal,
        (left_rank, right_rank) => {
            left_rank.cmp(&right_rank).then_with(|| compare_naturally(left.path(), right.path()))
        }
    }
}

pub fn is_hidden(file_name: &OsStr) -> bool {
    file_name.as_encoded_bytes().starts_with(b".") || file_name == "__MACOSX"
}

/// Whether a scan of `root` reaches `path`.
pub fn is_listed(root: &Path, path: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|relative| !relative.iter().any(is_hidden))
}

/// Compares the end of the path's bytes, which is several times faster than `Path::extension`.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let Some(dot_index) = bytes.iter().rposition(|byte| *byte == b'.') else { return false };
    let actual = &bytes[dot_index + 1..];
    extensions.iter().any(|extension| actual.eq_ignore_ascii_case(extension.as_bytes()))
}

pub fn has_run_extension(path: &Path) -> bool {
    has_extension(path, RUN_EXTENSIONS) || to_decompressed_path(path).is_some()
}

/// `run.jsonl` for `run.jsonl.gz`, if `path` is a compressed file with a run extension.
fn to_decompressed_path(path: &Path) -> Option<PathBuf> {
    let stem = has_extension(path, COMPRESSION_EXTENSIONS).then(|| path.with_extension(""));
    stem.filter(|stem| has_extension(stem, RUN_EXTENSIONS))
}

/// Whether `path` lies beside its decompressed form, as after `gunzip --keep`.
fn is_compressed_copy(path: &Path) -> bool {
    to_decompressed_path(path).is_some_and(|decompressed| decompressed.is_file())
}

pub fn is_image(path: &Path) -> bool {
    has_extension(path, IMAGE_EXTENSIONS)
}

/// Natural sort order: `step_2` before `step_10`.
pub fn compare_naturally(left: &Path, right: &Path) -> Ordering {
    natord::compare(&left.to_string_lossy(), &right.to_string_lossy())
}

/// The order in which a scan visits two directories.
pub fn compare_directories(left: &Path, right: &Path) -> Ordering {
    let mut orderings = (left.iter().zip(right))
        .map(|(left, right)| compare_naturally(left.as_ref(), right.as_ref()));
    let first_difference = orderings.find(|ordering| ordering.is_ne());
    first_difference.unwrap_or_else(|| left.iter().count().cmp(&right.iter().count()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        assert_eq!(compare_naturally("step_2".as_ref(), "step_10".as_ref()), Ordering::Less);
    }

    #[test]
    fn parent_directory_precedes_its_children() {
        assert_eq!(compare_directories("run".as_ref(), "run/a".as_ref()), Ordering::Less);
    }

    #[test]
    fn hidden_directories_are_not_listed() {
        assert!(!is_listed("/run".as_ref(), "/run/.git/a.json".as_ref()));
    }
}
