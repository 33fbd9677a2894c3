//! A row of tapscope's CSV export, read as a line of a native trace.
//!
//! The plain columns give most of the line. The `details` column holds, as JSON, the trace keys
//! that they cannot state exactly. A row without it is completed from its `outcome`.

use csv::StringRecord;
use serde_json::{Map, Value, json};

use super::{
    context::Context,
    error::RecordError,
    json::RawObject,
    recorded_outcome,
    trace_line::{self, Author},
};
use crate::{support::RawRecord, trace::RESERVED_KEYS};

/// The columns of an export, in order. New ones go at the end.
pub const COLUMNS: [&str; 29] = [
    "step",
    "id",
    "instruction",
    "image",
    "width",
    "height",
    "model",
    "variant",
    "kind",
    "stated_x",
    "stated_y",
    "space",
    "pixel_x",
    "pixel_y",
    "normalized_x",
    "normalized_y",
    "executed_x",
    "executed_y",
    "x1",
    "y1",
    "x2",
    "y2",
    "outcome",
    "centre_error",
    "latency_ms",
    "note",
    "reply",
    "details",
    "exported_by",
];
/// The columns that identify an export, even after others have been removed or reordered.
const SIGNATURE_COLUMNS: [&str; 5] = ["step", "kind", "stated_x", "pixel_x", "outcome"];
/// The columns that hold the trace key of the same name as text.
const TEXT_COLUMNS: [&str; 8] =
    ["id", "instruction", "image", "model", "variant", "space", "note", "reply"];

/// Whether `names` is the header of an export.
pub fn is_header(names: &StringRecord) -> bool {
    SIGNATURE_COLUMNS.iter().all(|column| names.iter().any(|name| name.trim() == *column))
}

/// Whether `text` starts like a spreadsheet formula, after any leading apostrophes.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Prefixes an apostrophe to `text` if a spreadsheet could evaluate it. This is reversible.
pub fn escape_formula(text: String) -> String {
    if is_formula(&text) { format!("'{text}") } else { text }
}

fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

/// A row's cells, by column name.
pub struct Row<'a> {
    names: &'a StringRecord,
    cells: &'a StringRecord,
}

impl<'a> Row<'a> {
    /// The row whose `cells` are under the header `names`.
    pub fn new(names: &'a StringRecord, cells: &'a StringRecord) -> Self {
        Self { names, cells }
    }

    /// The cell in `column`, unless it is absent or empty.
    pub fn cell(&self, column: &str) -> Option<&'a str> {
        let index = self.names.iter().position(|name| name == column)?;
        self.cells.get(index).filter(|cell| !cell.is_empty())
    }

    /// Whether the row holds a screenshot with no task and no action.
    pub fn is_bare_screenshot(&self) -> bool {
        let columns = ["id", "instruction", "reply", "stated_x", "executed_x"];
        columns.iter().all(|column| self.cell(column).is_none())
    }

    /// The numbers in `columns`, or `None` if all of those cells are empty.
    pub fn parse_numbers<const N: usize>(
        &self,
        columns: [&str; N],
    ) -> Result<Option<[f64; N]>, RecordError> {
        let cells = columns.map(|column| self.cell(column).unwrap_or_default().trim());
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(None);
        }
        let mut numbers = [0.0; N];
        for ((number, cell), column) in numbers.iter_mut().zip(cells).zip(columns) {
            // An export has no thousands separators, so a comma is a spreadsheet's decimal comma.
            let parsed = cell.replacen(',', ".", 1).parse().ok();
            *number = parsed.filter(|value: &f64| value.is_finite()).ok_or_else(|| {
                RecordError::InvalidCell { column: column.into(), cell: cell.into() }
            })?;
        }
        Ok(Some(numbers))
    }

    /// The trace keys that the plain columns state.
    pub fn parse_plain_columns(&self) -> Result<Map<String, Value>, RecordError> {
        let texts =
            TEXT_COLUMNS.map(|column| (column, json!(self.cell(column).map(unescape_formula))));
        let numbers = [
            ("size", json!(self.parse_numbers(["width", "height"])?)),
            ("point", json!(self.parse_numbers(["stated_x", "stated_y"])?)),
            ("executed", json!(self.parse_numbers(["executed_x", "executed_y"])?)),
            ("box", json!(self.parse_numbers(["x1", "y1", "x2", "y2"])?)),
            ("latency_ms", json!(self.parse_numbers(["latency_ms"])?.map(|[latency]| latency))),
        ];
        let present = texts.into_iter().chain(numbers).filter(|(_, value)| !value.is_null());
        Ok(present.map(|(key, value)| (key.to_owned(), value)).collect())
    }
}

/// Reads `row` as one step.
pub fn read_row(row: &Row, context: &mut Context) -> Result<(), RecordError> {
    let mut fields = row.parse_plain_columns()?;
    let details = row.cell("details");
    if let Some(details) = details {
        let overrides: Map<String, Value> =
            serde_json::from_str(details).map_err(RecordError::InvalidDetails)?;
        fields.extend(overrides);
    }
    let is_reserved =
        |name: &str| RESERVED_KEYS.iter().any(|key| name.trim().eq_ignore_ascii_case(key));
    // A column that the user added is read as it is in any other table.
    for (name, cell) in row.names.iter().zip(row.cells) {
        if !name.is_empty() && !cell.is_empty() && !COLUMNS.contains(&name) && !is_reserved(name) {
            fields.entry(name).or_insert(cell.into());
        }
    }
    let json = Value::Object(fields).to_string();
    let line = RawObject::try_parse(&json).map_err(RecordError::InvalidDetails)?;
    let mut step = trace_line::read_step(&line, Author::Tapscope, context)?;
    if details.is_none() {
        recorded_outcome::restore_step(&mut step, row, context)?;
    }
    step.line = context.line;
    step.record = RawRecord::Fields(json.as_str().into());
    context.steps.push(step);
    Ok(())
}
