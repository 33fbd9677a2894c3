//! Counts the input that an import could not read.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use crate::model::{Diagnostic, Run, Severity};

/// The import errors of each file, including those past the limit of listed diagnostics.
#[derive(Clone, Debug, Default)]
pub(crate) struct ErrorCounts(BTreeMap<PathBuf, FileErrors>);

#[derive(Clone, Copy, Debug, Default)]
struct FileErrors {
    row_count: usize,
    has_file_error: bool,
}

impl ErrorCounts {
    pub fn add(&mut self, diagnostic: &Diagnostic) {
        if !matches!(diagnostic.severity, Severity::Error | Severity::Incomplete) {
            return;
        }
        let errors = self.0.entry(diagnostic.file.clone()).or_default();
        match diagnostic.line {
            Some(_) => errors.row_count += 1,
            None => errors.has_file_error = true,
        }
    }
}

/// Input that produced no step because it could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnreadableInput {
    /// The number of rows, in files whose other rows were read.
    pub row_count: usize,
    /// The files whose number of lost rows is unknown.
    pub files: Vec<PathBuf>,
}

impl Run {
    /// The rows and files that could not be read. A damaged screenshot is neither: its step exists.
    pub fn unreadable_input(&self) -> UnreadableInput {
        let mut unreadable = UnreadableInput::default();
        if self.error_counts.0.is_empty() {
            return unreadable;
        }
        // Errors name an archive's member by the archive's path, and steps by its unpacked path.
        let is_unpacked = self.has_unpacked_files();
        let identify = |path: &Path| match path.file_name() {
            Some(name) if is_unpacked => PathBuf::from(name),
            _ => path.to_owned(),
        };
        let mut sources = HashSet::new();
        let mut images = HashSet::new();
        for step in &self.steps {
            sources.insert(identify(&step.origin.source));
            images.extend(step.image.iter().map(|image| identify(image.path())));
        }
        for (file, errors) in &self.error_counts.0 {
            let is_source = sources.contains(&identify(file));
            if is_source && !errors.has_file_error {
                unreadable.row_count += errors.row_count;
            } else if is_source || !images.contains(&identify(file)) {
                unreadable.files.push(file.clone());
            }
        }
        unreadable
    }
}
