//! Results on standard output, as text or JSON, and messages on standard error. All are redacted.

use std::{
    fmt::Display,
    io::{self, BufWriter, Stdout, Write},
};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets::NOTHING};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{store::Loaded, support::redaction};

const BUFFER_CAPACITY: usize = 1 << 16;
const COLUMN_GAP: u16 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug)]
pub enum TableAlignment {
    Left,
    /// Right-aligns the column at this index, and those after it.
    RightFrom(usize),
}

/// Buffered standard output.
pub struct Output {
    format: OutputFormat,
    writer: BufWriter<Stdout>,
}

impl Output {
    pub fn new(format: OutputFormat) -> Self {
        Self { format, writer: BufWriter::with_capacity(BUFFER_CAPACITY, io::stdout()) }
    }

    pub const fn format(&self) -> OutputFormat {
        self.format
    }

    /// Prints `json` on one line, or calls `print_text`, depending on the format.
    pub fn print_result(
        &mut self,
        json: &impl Serialize,
        print_text: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        match self.format {
            OutputFormat::Text => print_text(self),
            OutputFormat::Json => {
                let mut line = serde_json::to_vec(json)?;
                line.push(b'\n');
                self.print_json_lines(&line)
            }
        }
    }

    /// Prints serialized JSON. `lines` must consist of whole values, for redaction to apply.
    pub fn print_json_lines(&mut self, lines: &[u8]) -> Result<()> {
        Ok(self.writer.write_all(&redaction::redact_json_text(lines))?)
    }

    pub fn print_line(&mut self, text: impl Display) -> Result<()> {
        Ok(writeln!(self.writer, "{}", sanitize_text(text))?)
    }

    pub fn print_table<Row: IntoIterator<Item: Display>>(
        &mut self,
        rows: impl IntoIterator<Item = Row>,
        alignment: TableAlignment,
    ) -> Result<()> {
        let mut table = Table::new();
        table.load_style(NOTHING);
        for row in rows {
            table.add_row(row.into_iter().map(sanitize_text).collect::<Vec<_>>());
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, COLUMN_GAP));
            if let TableAlignment::RightFrom(first_index) = alignment
                && column.index >= first_index
            {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.print_line(table.trim_fmt())
    }

    /// Prints a name and its value on each line, and omits empty values.
    pub fn print_fields<'a>(
        &mut self,
        fields: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Result<()> {
        let rows = fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [name.to_owned(), value]);
        self.print_table(rows, TableAlignment::Left)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

/// Prints a warning, an error or a status message on standard error.
pub fn print_message(message: impl Display) {
    // A failure to write to standard error cannot be reported anywhere.
    writeln!(io::stderr(), "tapscope: {}", sanitize_text(message)).ok();
}

/// Prints the diagnostics of `loaded` on standard error, and returns its content.
pub fn report_diagnostics<T>(loaded: Loaded<T>) -> T {
    loaded.diagnostics.iter().for_each(print_message);
    loaded.content
}

/// Creates a progress bar on standard error. It is drawn only on a terminal.
pub fn create_progress_bar(request_count: usize) -> ProgressBar {
    create_styled_bar(request_count, "{wide_bar} {pos}/{len} requests, {elapsed}")
}

/// Like [`create_progress_bar`], for an export, whose length is set once it is known.
pub fn create_export_progress_bar() -> ProgressBar {
    create_styled_bar(1, "Exporting {wide_bar} {percent}%, {elapsed}")
}

fn create_styled_bar(length: usize, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length as u64).with_style(style)
}

/// Redacts secrets, and replaces control characters so that a trace cannot emit escape sequences.
fn sanitize_text(text: impl Display) -> String {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    redaction::redact(&text.to_string()).replace(is_unsafe, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_replaced() {
        assert_eq!(sanitize_text("\u{1b}[2Ja\rb"), "\u{fffd}[2Ja\u{fffd}b");
    }

    #[test]
    fn tabs_and_newlines_are_kept() {
        assert_eq!(sanitize_text("a\tb\nc"), "a\tb\nc");
    }
}
