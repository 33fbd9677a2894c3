//! Directory reports, whose `report.json` lists the dumps. Paths are relative to that file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{ExecutionList, Screenshots, list_executions, read_execution};
use crate::{
    import::{
        context::Context,
        episode_file::{parse_document, to_file_record},
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, SourceFormat},
    support::file,
};

const MANIFEST_FILE: &str = "report.json";

pub fn is_manifest(record: &RawObject) -> bool {
    record.contains("schemaversion") && record.contains("reportid") && record.contains("groups")
}

pub fn recognize_directory(directory: &Path) -> bool {
    let text = file::read_text(&directory.join(MANIFEST_FILE)).unwrap_or_default();
    text.contains("\"reportId\"") && RawObject::parse(&text).is_some_and(|json| is_manifest(&json))
}

/// Reads the report in the directory of the context's file.
pub fn read_directory(context: &mut Context) -> Result<(), Diagnostic> {
    let path = context.directory().join(MANIFEST_FILE);
    let text = file::read_text(&path).map_err(|error| Diagnostic::new(&path, error))?;
    read_dumps(&parse_document(&text, &path)?, context);
    Ok(())
}

struct DumpFile {
    path: Arc<Path>,
    text: String,
}

/// Reads the last version of each execution in the dumps of `manifest`.
pub fn read_dumps(manifest: &RawObject, context: &mut Context) {
    let mut names: Vec<_> =
        manifest.get_objects("groups").iter().flat_map(|group| group.get_items("dumps")).collect();
    let mut listed_names = std::collections::HashSet::new();
    names.retain(|name| listed_names.insert(*name));
    let mut dumps = Vec::new();
    for name in names {
        match read_dump_file(name, context) {
            Ok(dump) => dumps.push(dump),
            Err(diagnostic) => context.diagnostics.push(diagnostic),
        }
    }
    let mut executions = ExecutionList::default();
    for dump in &dumps {
        match parse_document(&dump.text, &dump.path) {
            Ok(document) => {
                for execution in list_executions(&document) {
                    executions.insert(execution, (dump, execution));
                }
            }
            Err(diagnostic) => context.diagnostics.push(diagnostic),
        }
    }
    let mut screenshots =
        Screenshots { report_context: Some(context.fork()), ..Screenshots::default() };
    for (dump, execution) in executions.items {
        // A step's source is its dump, so that it has one id however the report is opened.
        let mut dump_context =
            Context::new(context.config, dump.path.clone(), SourceFormat::MidsceneDump);
        dump_context.set_current_record(&to_file_record(&dump.text));
        read_execution(execution, &mut screenshots, &mut dump_context)
            .unwrap_or_else(|error| dump_context.report_error(error));
        context.steps.append(&mut dump_context.steps);
        context.diagnostics.append(&mut dump_context.diagnostics);
    }
}

fn read_dump_file(name: RawJson, context: &Context) -> Result<DumpFile, Diagnostic> {
    let relative_path = PathBuf::from(&*name.to_text());
    let is_inside_report = (relative_path.components())
        .all(|component| matches!(component, std::path::Component::Normal(_)));
    let path = is_inside_report.then(|| context.directory().join(relative_path));
    let path = path.and_then(|path| context.config.confine_path(path)).ok_or_else(|| {
        context.create_diagnostic(name.to_error("dumps", "a path inside the report's directory"))
    })?;
    let text = file::read_text(&path).map_err(|error| Diagnostic::new(&path, error))?;
    Ok(DumpFile { path: path.into(), text })
}
