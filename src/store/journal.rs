//! The journal format: JSON Lines with one change per line. The last write to a field wins.

use std::{collections::BTreeMap, io, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::Change;
use crate::{model::Diagnostic, support::file};

/// The version that is written, and the newest that is read.
const VERSION: u64 = 1;
const MAX_DIAGNOSTIC_COUNT: usize = 20;

/// One line of a journal.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    name: String,
    /// `None` deletes the name.
    #[serde(rename = "set")]
    changed_fields: Option<Map<String, Value>>,
}

#[derive(Debug, thiserror::Error)]
enum RecordError {
    #[error("a newer tapscope wrote this entry (version {0}, expected at most {VERSION})")]
    UnsupportedVersion(u64),
    #[error("invalid JSON at column {column}")]
    Syntax { column: usize },
    #[error("invalid entry: {0}")]
    Invalid(#[from] serde_json::Error),
}

impl Record {
    fn parse(line: &str) -> Result<Self, RecordError> {
        let value: Value = serde_json::from_str(line)
            .map_err(|error| RecordError::Syntax { column: error.column() })?;
        match value["version"].as_u64() {
            Some(version) if version > VERSION => Err(RecordError::UnsupportedVersion(version)),
            _ => Ok(serde_json::from_value(value)?),
        }
    }

    fn from_change<T: Serialize>(change: &Change<T>) -> serde_json::Result<Self> {
        let before = serde_json::to_value(&change.before)?;
        let mut changed_fields: Option<Map<_, _>> =
            serde_json::from_value(serde_json::to_value(&change.after)?)?;
        if let Some(fields) = &mut changed_fields {
            fields.retain(|field, value| before.get(field) != Some(value));
        }
        Ok(Self { version: VERSION, name: change.name.clone(), changed_fields })
    }
}

/// The result of merging all records of one name.
#[derive(Default)]
struct MergedRecord {
    last_line_number: u64,
    fields: Map<String, Value>,
}

/// The valid content of a journal, and a diagnostic for each skipped line.
#[derive(Debug, Default)]
pub struct Loaded<T> {
    pub content: T,
    /// Skipped lines remain in the file.
    pub diagnostics: Vec<Diagnostic>,
}

/// Replays the journal at `path`. A missing file is an empty journal.
pub fn load_values<T: DeserializeOwned>(path: &Path) -> Loaded<BTreeMap<String, T>> {
    let _span = tracing::debug_span!("load_journal", path = %path.display()).entered();
    let mut content = BTreeMap::new();
    let mut diagnostics = Vec::new();
    let text = file::read_text(path).unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            diagnostics.push(Diagnostic::new(path, format!("could not read: {error}")));
        }
        String::new()
    });
    let mut report_error = |line_number, error: RecordError| {
        let message = format!("{error}; the entry is skipped and remains in the file");
        diagnostics.push(Diagnostic::new(path, message).at_line(line_number));
    };

    let mut merged_records = BTreeMap::<String, MergedRecord>::new();
    for (line_number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        match Record::parse(line) {
            Ok(Record { name, changed_fields: Some(fields), .. }) => {
                let merged = merged_records.entry(name).or_default();
                merged.last_line_number = line_number;
                merged.fields.extend(fields);
            }
            Ok(Record { name, changed_fields: None, .. }) => {
                merged_records.remove(&name);
            }
            Err(error) => report_error(line_number, error),
        }
    }
    for (name, merged) in merged_records {
        match serde_json::from_value(Value::Object(merged.fields)) {
            Ok(value) => {
                content.insert(name, value);
            }
            Err(error) => report_error(merged.last_line_number, error.into()),
        }
    }
    tracing::debug!(value_count = content.len(), error_count = diagnostics.len(), "loaded journal");
    diagnostics.truncate(MAX_DIAGNOSTIC_COUNT);
    Loaded { content, diagnostics }
}

pub fn append_changes<T: Serialize>(path: &Path, changes: &[Change<T>]) -> io::Result<()> {
    let lines = changes
        .iter()
        .map(|change| serde_json::to_string(&Record::from_change(change)?))
        .collect::<Result<Vec<_>, _>>()?;
    file::append_lines(path, &lines.join("\n"))
}
