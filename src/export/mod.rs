//! Images, reports, tables and traces to share, and the fix for a wrong space.
//!
//! API keys and local directories are redacted from every export.

mod archive;
mod bundle;
mod content;
mod fix;
mod line;
mod markdown;
mod progress;
mod redaction;
mod render;
mod report;
mod selection;
mod svg;
mod table;
mod trace_writer;

use std::{io, path::Path};

pub use content::{StepField, list_step_fields};
pub use fix::{Fix, FixSnippet};
pub use markdown::{format_markdown_table, format_summary};
pub use progress::{ExportProgress, ProgressCallback};
pub use render::{render_image, render_preview};
pub use report::ReportComparison;

use self::{progress::ProgressTracker, selection::Selection};
use crate::{
    analysis::ScoredRun,
    import::exported::{ExportKind, insert_png_marker},
    model::{Diagnostic, SourceFormat},
    support::{
        CancellationToken, encode_png,
        file::{OverwritePolicy, PendingFile, parent_directory},
    },
};

/// Number of steps that are formatted in parallel and buffered before they are written.
const BATCH_SIZE: usize = 16_384;
/// Number of steps per parallel task.
const CHUNK_SIZE: usize = 256;

/// The font of labels, in the window and in images.
pub const FONT: &[u8] = include_bytes!("../../assets/fonts/Inter-Regular.otf");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// An annotated image.
    Png,
    /// A self-contained report.
    Html,
    /// A table of steps.
    Csv,
    /// A tapscope trace, with its screenshots in a directory beside it.
    Trace,
    /// A zip with a trace and its screenshots.
    Archive,
    /// A summary for a bug report.
    Markdown,
}

impl ExportFormat {
    pub const ALL: [Self; 6] =
        [Self::Png, Self::Html, Self::Csv, Self::Trace, Self::Archive, Self::Markdown];

    /// The format that the extension of `path` names, ignoring case.
    pub fn from_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    pub const fn extension(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Html => "html",
            Self::Csv => "csv",
            Self::Trace => "jsonl",
            Self::Archive => "zip",
            Self::Markdown => "md",
        }
    }

    pub const fn label(self) -> &'static str {
        match self {
            Self::Png => "Annotated image",
            Self::Html => "HTML report",
            Self::Csv => "CSV table",
            Self::Trace => "Trace with screenshots",
            Self::Archive => "Run in one zip file",
            Self::Markdown => "Markdown summary",
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum ExportError {
    #[error("name a file that ends in .png, .html, .csv, .jsonl, .zip or .md")]
    UnknownExtension,
    #[error("this file is a part of the open run, which tapscope never changes")]
    OutputIsInput,
    #[error("the file exists; choose another name, or ask to replace it (--force)")]
    OutputExists,
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The optional parts of an export.
#[derive(Default)]
pub struct ExportOptions<'a> {
    pub cancellation: CancellationToken,
    pub on_progress: Option<ProgressCallback<'a>>,
    /// A comparison for the HTML report. No other format shows it.
    pub comparison: Option<ReportComparison<'a>>,
}

/// Writes `steps` to `path`, in the format that its extension names. If the export fails or is
/// cancelled, `path` is unchanged.
///
/// Images and tables have only counted steps. Traces and reports also have the uncounted steps of
/// each episode that one of `steps` is in.
pub fn export(
    scored_run: &ScoredRun,
    steps: &[usize],
    path: &Path,
    overwrite: OverwritePolicy,
    options: &ExportOptions,
) -> Result<(), Diagnostic> {
    let _span = tracing::debug_span!("export", step_count = steps.len()).entered();
    write_export(scored_run, steps, path, overwrite, options)
        .map_err(|error| Diagnostic::new(path, error))
}

fn write_export(
    scored_run: &ScoredRun,
    steps: &[usize],
    path: &Path,
    overwrite: OverwritePolicy,
    options: &ExportOptions,
) -> Result<(), ExportError> {
    let format = ExportFormat::from_path(path).ok_or(ExportError::UnknownExtension)?;
    check_output_path(scored_run, path, overwrite)?;
    let selection = &Selection::new(scored_run, steps);
    let progress = &ProgressTracker::new(&options.cancellation, options.on_progress);
    progress.check_cancellation()?;
    let write_file = |write_content: &dyn Fn(&mut dyn io::Write) -> io::Result<()>| {
        let draft = PendingFile::write(path, write_content)?;
        progress.check_cancellation()?;
        draft.commit(overwrite)
    };
    let kind = classify_export(scored_run, path);
    match format {
        ExportFormat::Png => write_file(&|writer| {
            progress.add_work(1);
            let mut png = encode_png(&render_image(scored_run, &selection.counted_steps)?)?;
            insert_png_marker(&mut png);
            writer.write_all(&png)?;
            progress.advance(1)
        }),
        ExportFormat::Html => write_file(&|writer| {
            report::write_report(selection, options.comparison.as_ref(), writer, progress)
        }),
        ExportFormat::Csv => {
            write_file(&|writer| table::write_table(selection, kind, writer, progress))
        }
        ExportFormat::Trace => bundle::write_bundle(selection, path, overwrite, kind, progress),
        ExportFormat::Archive => {
            write_file(&|writer| archive::write_archive(selection, kind, writer, progress))
        }
        ExportFormat::Markdown => write_file(&|writer| {
            progress.add_work(1);
            writer.write_all(format_summary(scored_run, steps).as_bytes())?;
            progress.advance(1)
        }),
    }?;
    tracing::debug!(format = format.extension(), "export written");
    Ok(())
}

/// Rejects an existing `path` that is an input of the run, or that `overwrite` protects.
fn check_output_path(
    scored_run: &ScoredRun,
    path: &Path,
    overwrite: OverwritePolicy,
) -> Result<(), ExportError> {
    let Ok(output_path) = dunce::canonicalize(path) else { return Ok(()) };
    let is_output = |input_path: &Path| {
        input_path.file_name() == output_path.file_name()
            && dunce::canonicalize(input_path).is_ok_and(|input_path| input_path == output_path)
    };
    let mut input_paths = scored_run.run.steps.iter().flat_map(|step| {
        let images = step.image.iter().chain(&step.metadata().image_after);
        images.map(|image| image.path()).chain([&*step.origin.source])
    });
    // The steps of an archive point into its unpacked copy, so only the roots name it.
    if input_paths.any(is_output) || scored_run.run.roots.iter().any(|root| is_output(root)) {
        return Err(ExportError::OutputIsInput);
    }
    match overwrite {
        OverwritePolicy::Deny => Err(ExportError::OutputExists),
        OverwritePolicy::Allow => Ok(()),
    }
}

/// Whether an export to `path` would share a directory with a source that it must not displace:
/// bare screenshots, or another export.
fn classify_export(scored_run: &ScoredRun, path: &Path) -> ExportKind {
    let is_inside_run = dunce::canonicalize(parent_directory(path)).is_ok_and(|output_directory| {
        scored_run.run.roots.iter().any(|root| {
            output_directory.starts_with(root) || root.parent() == Some(&output_directory)
        })
    });
    let is_derived = is_inside_run
        && scored_run.run.steps.first().is_some_and(|step| {
            step.origin.format == SourceFormat::Screenshot
                || ExportKind::detect(&step.origin.source).is_some()
        });
    if is_derived { ExportKind::Derived } else { ExportKind::Standalone }
}
