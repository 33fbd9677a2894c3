//! What went wrong with an input, and where.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::model::{MappingProblem, ReportEntry};

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something could not be read.
    Error,
    /// An embedded screenshot could not be read. Its step was kept.
    DamagedImage,
    /// The file stops in mid-record, as one does while it is being written.
    Incomplete,
    /// The boxes could be in either of two forms, and the user must say which.
    AmbiguousBoxes,
    /// Nothing was lost, but the user should know.
    Info,
}

/// An error or a note about an input: its file, line and message.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// The file or directory.
    pub file: PathBuf,
    /// The line, counted from 1.
    pub line: Option<u64>,
    pub message: String,
    pub severity: Severity,
    detail: Option<Box<Detail>>,
}

/// The typed content of a [`Diagnostic`] that a front end or the run acts on.
#[derive(Clone, Debug, PartialEq)]
enum Detail {
    AmbiguousBox([f64; 4]),
    Mapping { problem: MappingProblem, is_run_like: bool },
    Report(ReportEntry),
}

// The numbers of a box are finite.
impl Eq for Diagnostic {}

impl Diagnostic {
    /// Something in `file` could not be read.
    pub fn new(file: &Path, message: impl ToString) -> Self {
        Self {
            file: file.into(),
            line: None,
            message: message.to_string(),
            severity: Severity::Error,
            detail: None,
        }
    }

    pub fn with_file(self, file: PathBuf) -> Self {
        Self { file, ..self }
    }

    /// Marks this as the error for a file whose boxes, such as `example`, fit two formats.
    pub fn with_ambiguous_box(self, example: [f64; 4]) -> Self {
        let detail = Some(Box::new(Detail::AmbiguousBox(example)));
        Self { severity: Severity::AmbiguousBoxes, detail, ..self }
    }

    /// An example box, if the import failed because the user must choose the box format.
    pub fn ambiguous_box(&self) -> Option<[f64; 4]> {
        match self.detail.as_deref()? {
            Detail::AmbiguousBox(example) => Some(*example),
            _ => None,
        }
    }

    /// Marks this as the error for a table that needs a mapping.
    pub(crate) fn with_mapping_problem(self, problem: MappingProblem, is_run_like: bool) -> Self {
        Self { detail: Some(Box::new(Detail::Mapping { problem, is_run_like })), ..self }
    }

    /// The cause, if `file` cannot be read until the user maps its fields.
    pub fn mapping_problem(&self) -> Option<&MappingProblem> {
        match self.detail.as_deref()? {
            Detail::Mapping { problem, .. } => Some(problem),
            _ => None,
        }
    }

    /// Whether `file` needs a mapping, and holds coordinates, actions or image paths.
    pub(crate) fn is_about_run_like_file(&self) -> bool {
        matches!(self.detail.as_deref(), Some(Detail::Mapping { is_run_like: true, .. }))
    }

    /// Makes this an entry of the run's import report, which is not listed as a diagnostic.
    pub(crate) fn with_report_entry(self, entry: ReportEntry) -> Self {
        Self { severity: Severity::Info, detail: Some(Box::new(Detail::Report(entry))), ..self }
    }

    pub(crate) fn report_entry(&self) -> Option<&ReportEntry> {
        match self.detail.as_deref()? {
            Detail::Report(entry) => Some(entry),
            _ => None,
        }
    }

    /// The same diagnostic, on a line.
    pub fn at_line(self, line: u64) -> Self {
        Self { line: (line > 0).then_some(line), ..self }
    }

    /// The same diagnostic, with another severity.
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", crate::support::redaction::redact(&self.file.to_string_lossy()))?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", crate::support::redaction::redact(&self.message))
    }
}

impl std::error::Error for Diagnostic {}
