//! CSV and TSV, as spreadsheets save them: any separator, and titles above the header.

use std::sync::Arc;

use super::{Format, Reader, RecordReader};
use crate::{
    import::{
        columns,
        context::Context,
        error::RecordError,
        exported_table,
        json::{RawJson, RawObject},
        plan::{self, Discovery, Sample},
        sink::Purpose,
        table::TableReader,
    },
    model::{Diagnostic, SourceFormat},
    support::{RawRecord, file},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Table,
    reader: Reader::Text { recognize: |head| detect_layout(head).is_some(), read },
    companions: &[],
};

/// tapscope's CSV export, also after a spreadsheet has saved it.
pub const EXPORT_FORMAT: Format = Format {
    id: SourceFormat::ExportedTable,
    reader: Reader::Text {
        recognize: |head| read_export_records(head).is_some(),
        read: read_export,
    },
    companions: &[],
};

/// How many rows are searched for the header.
const HEADER_SEARCH_ROWS: usize = 30;
/// The maximum length in bytes of an undocumented column's name.
const MAX_NAME_LENGTH: usize = 64;
const INVALID_UTF8_MESSAGE: &str = "invalid UTF-8; save the file as CSV UTF-8";
const SEPARATORS: [u8; 4] = *b",;\t|";
/// First cells of a summary row.
const SUMMARY_LABELS: &[&str] = &["total", "totals", "grand total", "sum", "average", "mean"];
/// Cell values that denote a missing value.
const BLANK_CELLS: &[&str] = &["", "na", "n/a", "nan", "null", "none", "-"];

fn is_blank(cell: &str) -> bool {
    BLANK_CELLS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

fn create_reader(text: &str, separator: u8, trim: csv::Trim) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(trim);
    builder.from_reader(text.as_bytes())
}

fn is_json_or_markup(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '<'])
}

/// The untrimmed records of `text` from its header on, if it is a CSV export.
pub fn read_export_records(text: &str) -> Option<impl Iterator<Item = csv::StringRecord>> {
    if is_json_or_markup(text) {
        return None;
    }
    SEPARATORS.into_iter().find_map(|separator| {
        let mut records = create_reader(text, separator, csv::Trim::None).into_records().flatten();
        let mut header =
            records.by_ref().take(HEADER_SEARCH_ROWS).find(exported_table::is_header)?;
        header.trim();
        Some(std::iter::once(header).chain(records))
    })
}

struct TableLayout {
    separator: u8,
    /// The number of rows above the header.
    header_index: usize,
}

/// Finds the separator and the header, which is the first row that names enough columns.
fn detect_layout(text: &str) -> Option<TableLayout> {
    if is_json_or_markup(text) {
        return None;
    }
    let documented = SEPARATORS.into_iter().find_map(|separator| {
        let mut rows = create_reader(text, separator, csv::Trim::All)
            .into_records()
            .take(HEADER_SEARCH_ROWS)
            .flatten();
        let is_header = |row: csv::StringRecord| {
            columns::can_form_step(
                row.iter().filter_map(columns::find_key).filter_map(columns::get_role),
            )
        };
        Some(TableLayout { separator, header_index: rows.position(is_header)? })
    });
    documented.or_else(|| detect_layout_by_shape(text))
}

/// Finds the widest row of names that is directly above a row with as many cells.
fn detect_layout_by_shape(text: &str) -> Option<TableLayout> {
    if text.contains('\0')
        || text.lines().take(HEADER_SEARCH_ROWS).any(|line| line.starts_with("{\""))
    {
        return None;
    }
    let mut best = None;
    let mut best_name_count = 1;
    for separator in SEPARATORS {
        let records = create_reader(text, separator, csv::Trim::All).into_records();
        let rows: Vec<_> = records.take(HEADER_SEARCH_ROWS).flatten().collect();
        for (header_index, [header, next]) in rows.array_windows().enumerate() {
            let names = || header.iter().filter(|cell| !cell.is_empty());
            let is_name =
                |cell: &str| cell.len() <= MAX_NAME_LENGTH && cell.starts_with(char::is_alphabetic);
            if names().count() > best_name_count
                && names().all(is_name)
                && next.len() == header.len()
            {
                best_name_count = names().count();
                best = Some(TableLayout { separator, header_index });
            }
        }
    }
    best
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let text =
        file::read_text(&context.source).map_err(|error| context.create_diagnostic(error))?;
    let TableLayout { separator, header_index } =
        detect_layout(&text).ok_or_else(|| context.create_diagnostic(columns::USAGE_HINT))?;
    if let Some(offset) = text.find(char::REPLACEMENT_CHARACTER) {
        let line = text[..offset].matches('\n').count() as u64 + 1;
        return Err(context.create_diagnostic(INVALID_UTF8_MESSAGE).at_line(line));
    }
    let create_rows = || {
        create_reader(&text, separator, csv::Trim::All).into_records().flatten().skip(header_index)
    };
    let mut rows = create_rows();
    let header = rows.next().unwrap_or_default();
    let is_step =
        |row: &csv::StringRecord| !row.iter().all(is_blank) && *row != header && !is_summary(row);
    let mut lines: Vec<_> = (rows.filter(is_step).take(plan::SAMPLE_ROW_COUNT))
        .map(|row| convert_to_json(&header, &row))
        .collect();
    if lines.is_empty() {
        lines.push(convert_to_json(&header, &csv::StringRecord::new()));
    }
    let records: Vec<_> = lines.iter().filter_map(|line| RawObject::parse(line)).collect();
    let format = SourceFormat::Table;
    let sample = Sample { records: &records, format, discovery: Discovery::Named };
    let analysis = plan::analyze_table(&sample, context.config);
    if let Purpose::Preview(request) = context.config.purpose {
        request.capture(&analysis, &records, &context.source, format, context.config);
        return Ok(());
    }
    if let Some(refusal) = analysis.create_refusal(&context.source, "a table with the columns") {
        return Err(refusal);
    }
    context.diagnostics.push(analysis.create_report(&context.source, format));
    let mut table = TableReader::new(Arc::new(analysis.plan));
    read_rows(create_rows(), context, |header, row, context| {
        let json = convert_to_json(header, row);
        let object = RawJson(&json).to_object().unwrap_or_default();
        table.read_row(&object, RawRecord::Fields(json.as_str().into()), context)
    });
    table.flush(context)
}

fn is_summary(row: &csv::StringRecord) -> bool {
    row.get(0).is_some_and(|label| SUMMARY_LABELS.contains(&&*label.to_lowercase()))
}

fn read_export(context: &mut Context) -> Result<(), Diagnostic> {
    // A response may hold U+FFFD, so that character is no sign of another encoding here.
    let bytes =
        file::read_text_bytes(&context.source).map_err(|error| context.create_diagnostic(error))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line_index = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        context.create_diagnostic(INVALID_UTF8_MESSAGE).at_line(line_index as u64 + 1)
    })?;
    let rows =
        read_export_records(text).ok_or_else(|| context.create_diagnostic(columns::USAGE_HINT))?;
    read_rows(rows, context, |header, row, context| {
        let mut cells = row.clone();
        // The step ids of a row without details were computed from trimmed cells.
        if exported_table::Row::new(header, row).cell("details").is_none() {
            cells.trim();
        }
        exported_table::read_row(&exported_table::Row::new(header, &cells), context)
    });
    Ok(())
}

/// Calls `read_step` with the header, which is the first of `rows`, and each row that is a step.
fn read_rows(
    mut rows: impl Iterator<Item = csv::StringRecord>,
    context: &mut Context,
    mut read_step: impl FnMut(
        &csv::StringRecord,
        &csv::StringRecord,
        &mut Context,
    ) -> Result<(), RecordError>,
) {
    let header = rows.next().unwrap_or_default();
    for row in rows.filter(|row| !row.iter().all(is_blank) && *row != header) {
        context.line = row.position().map_or(0, csv::Position::line);
        let trailing_empty_count = row.iter().rev().take_while(|cell| cell.is_empty()).count();
        let cell_count = row.len() - trailing_empty_count;
        if is_summary(&row) {
            context.report_info(format!("line {} is a summary row, and is skipped", context.line));
        } else if cell_count > header.len() {
            context
                .report_error(RecordError::TooManyCells { cell_count, column_count: header.len() });
        } else if cell_count == 1 && row.len() < header.len()
            || row.iter().any(|cell| cell.starts_with("data:image"))
        {
            context.report_error(RecordError::NotAStep);
        } else {
            read_step(&header, &row, context).unwrap_or_else(|error| context.report_error(error));
        }
    }
}

/// The JSON object of `row`, in which a missing value is an empty string.
fn convert_to_json(header: &csv::StringRecord, row: &csv::StringRecord) -> String {
    let cells = header
        .iter()
        .zip(row.iter().chain(std::iter::repeat("")))
        .filter(|(name, _)| !name.is_empty());
    let fields: serde_json::Map<_, _> = cells
        .map(|(name, cell)| (name.to_owned(), if is_blank(cell) { "" } else { cell }.into()))
        .collect();
    serde_json::Value::Object(fields).to_string()
}
