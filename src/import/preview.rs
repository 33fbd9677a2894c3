//! Reads the first rows of a table under a mapping, so that the user can check and edit it.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use super::{
    ImportOptions, canonicalize_roots,
    context::Context,
    formats::RecordReader,
    join::Joins,
    json::RawObject,
    plan::{self, TableAnalysis},
    sink::{ImportConfig, Purpose, Sink},
    table::TableReader,
    walk,
};
use crate::{
    model::{
        Ambiguity, Batch, ContentHash, Diagnostic, FieldMapping, MappingProblem, SourceFormat, Step,
    },
    support::{RawRecord, redaction},
};

const PREVIEW_STEP_COUNT: usize = 8;
const SAMPLE_VALUE_COUNT: usize = 3;
/// The number of bytes of a sample value that are kept.
const MAX_SAMPLE_LENGTH: usize = 120;

/// The fields of a table, and its first steps under the mapping in effect.
#[derive(Clone, Debug)]
pub struct FieldPreview {
    pub fields: Vec<FieldSample>,
    /// The values that `--rows` can have.
    pub row_paths: Vec<String>,
    /// The one of `row_paths` that is in use.
    pub rows: Option<String>,
    /// The options' mapping, completed by inference. An ambiguous role has its first candidate.
    pub mapping: FieldMapping,
    pub ambiguities: Vec<Ambiguity>,
    /// Why an import with these options would be refused.
    pub problem: Option<MappingProblem>,
    /// Identifies the file's set of fields, whatever the options.
    pub signature: ContentHash,
    /// A box that fits both formats is shown as two corners. Embedded images are left out.
    pub steps: Vec<Arc<Step>>,
    /// The errors and notes of the previewed rows.
    pub diagnostics: Vec<Diagnostic>,
    /// Unpacked containers that the steps point into.
    pub temporary_directories: Vec<Arc<tempfile::TempDir>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldSample {
    pub path: String,
    /// The first values, redacted and truncated.
    pub values: Vec<String>,
}

/// Receives the preview of the first table at or under `path`.
pub struct PreviewRequest {
    path: PathBuf,
    preview: OnceLock<FieldPreview>,
}

impl PreviewRequest {
    /// Previews the `records` of the file at `path`, if that is the requested one.
    pub(super) fn capture(
        &self,
        analysis: &TableAnalysis,
        records: &[RawObject],
        path: &Path,
        format: SourceFormat,
        config: &ImportConfig,
    ) {
        let display_path = config.display_path(path);
        // A converted file, such as a decompressed one, may have another extension.
        let is_requested = display_path.starts_with(&self.path) || self.path.is_file();
        if !is_requested || self.preview.get().is_some() {
            return;
        }
        let plan = &analysis.plan;
        let format = if format == SourceFormat::ScreenSpot { format } else { SourceFormat::Table };
        let mut context = Context::new(config, Arc::from(path), format);
        let mut reader = TableReader::new(Arc::new(plan.clone()));
        for row in plan::sample_rows(records, plan.rows.as_deref()).iter().take(PREVIEW_STEP_COUNT)
        {
            if let Err(error) = reader.read_row(row, RawRecord::None, &mut context) {
                context.report_error(error);
            }
        }
        if let Err(diagnostic) = reader.flush(&mut context) {
            context.diagnostics.push(diagnostic);
        }
        let Batch { steps, diagnostics, .. } = context.take_batch();
        let fields = analysis.fields.iter().map(|field| {
            let values = field.present_values().take(SAMPLE_VALUE_COUNT);
            let values = values.map(|value| format_sample(&field.path, &value.to_text()));
            FieldSample { path: field.path.clone(), values: values.collect() }
        });
        self.preview.get_or_init(|| FieldPreview {
            fields: fields.collect(),
            row_paths: analysis.row_paths.clone(),
            rows: plan.rows.clone(),
            mapping: plan.inference.mapping.clone(),
            ambiguities: plan.inference.ambiguities.clone(),
            problem: analysis.problem.clone(),
            signature: analysis.signature,
            steps,
            diagnostics,
            temporary_directories: Vec::new(),
        });
    }
}

fn format_sample(path: &str, text: &str) -> String {
    if path.split('.').any(redaction::is_secret_name) {
        return redaction::REDACTED.into();
    }
    let redacted = redaction::redact(text);
    redacted[..redacted.floor_char_boundary(MAX_SAMPLE_LENGTH)].into()
}

/// Previews the table at `path`, which may be a member of a container, as diagnostics name it.
///
/// It succeeds for a table that an import refuses for lack of a mapping.
pub fn preview_fields(path: &Path, options: &ImportOptions) -> Result<FieldPreview, Diagnostic> {
    let existing = path.ancestors().find(|ancestor| ancestor.is_file()).unwrap_or(path);
    let root = canonicalize_roots(&[existing]).swap_remove(0);
    let member = path.strip_prefix(existing).unwrap_or(Path::new(""));
    let request =
        PreviewRequest { path: root.iter().chain(member).collect(), preview: OnceLock::new() };
    let joins = Joins::load(options)?;
    let purpose = Purpose::Preview(&request);
    let config = ImportConfig::new(options, &joins, purpose);
    let mut temporary_directories = joins.temporary_directories.clone();
    let mut emit = |batch: Batch| {
        temporary_directories.extend(batch.temporary_directories);
        if request.preview.get().is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let result = walk::read(&root, &config, &mut Sink::new(&mut emit));
    match request.preview.into_inner() {
        Some(preview) => Ok(FieldPreview { temporary_directories, ..preview }),
        None => {
            Err(result.err().unwrap_or_else(|| Diagnostic::new(path, "the file is not a table")))
        }
    }
}
