//! A Markdown summary to paste into a bug report.

use super::{
    Fix,
    content::{
        describe_unreadable_input, diagnose_selection, list_step_fields, select_notable_steps,
    },
    redaction::PathRedactor,
    selection::{Selection, format_step_name},
};
use crate::{
    analysis::{Metrics, ScoredRun},
    support::redaction,
};

const MAX_STEP_COUNT: usize = 10;
/// CommonMark's minimum number of backticks in a code fence.
const MIN_FENCE_LENGTH: usize = 3;

/// Redacts `text` and escapes it, so that it renders literally on one line.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in redaction::redact(text).chars() {
        match character {
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '>' | '|' | '~' | '#' | '!' | '$' | '@' => {
                escaped.extend(['\\', character]);
            }
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Encloses `text` in a fence that is longer than any run of backticks in it.
fn format_code_block(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(MIN_FENCE_LENGTH.max(longest_run + 1));
    format!("{fence}text\n{text}\n{fence}\n")
}

/// Formats a table with escaped cells. The first of `rows` is the header.
pub fn format_markdown_table(rows: &[Vec<String>]) -> String {
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row.iter().map(|cell| escape_markdown(cell)).collect();
        table += &format!("| {} |\n", cells.join(" | "));
        if index == 0 {
            table += &format!("|{}\n", "---|".repeat(row.len()));
        }
    }
    table
}

/// Formats the metrics, the diagnosis and the first misses of `steps`.
///
/// This may decode screenshots, so it must not run on the UI thread.
pub fn format_summary(scored_run: &ScoredRun, steps: &[usize]) -> String {
    let redactor = PathRedactor::for_run(&scored_run.run);
    let sanitize_text = |text: &str| escape_markdown(&redactor.redact(text));
    let is_single_step = steps.len() == 1;
    let selection = Selection::new(scored_run, steps);
    let counted_steps = &selection.counted_steps;
    let mut blocks = vec![format!("## {}\n", sanitize_text(&scored_run.run.name()))];
    let totals = [selection.describe_episodes(), selection.describe_labels()];
    blocks.extend(totals.into_iter().flatten().map(|sentence| sentence + "\n"));
    if !is_single_step {
        blocks.push(format_markdown_table(&[
            Metrics::HEADINGS.map(String::from).into(),
            Metrics::compute(scored_run, counted_steps).format_cells().into(),
        ]));
        blocks.extend(describe_unreadable_input(scored_run).map(|description| description + "\n"));
    }
    for diagnosis in diagnose_selection(scored_run, counted_steps) {
        blocks.push(format!(
            "**{}** ({}). {}\n",
            diagnosis.verdict.label(),
            sanitize_text(&scored_run.run.groups[diagnosis.group].label()),
            sanitize_text(&diagnosis.summary())
        ));
        for finding in diagnosis.other_findings() {
            blocks.push(format!("- {}\n", sanitize_text(&finding.to_string())));
        }
        if let Some(fix) = Fix::for_diagnosis(scored_run, &diagnosis) {
            blocks.push(format!("{}\n", sanitize_text(&fix.instruction)));
            blocks.push(format_code_block(fix.snippets()[0].text));
        }
    }
    let listed_steps = if is_single_step { steps } else { counted_steps };
    for index in select_notable_steps(scored_run, listed_steps, MAX_STEP_COUNT) {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        blocks.push(format!(
            "### {}: {}\n",
            format_step_name(&scored_run.run, index),
            sanitize_text(&step.title())
        ));
        let mut rows = vec![vec!["outcome".into(), scored_step.outcome.label().into()]];
        for field in list_step_fields(&scored_step) {
            rows.push(vec![field.name.into(), redactor.redact(&field.value)]);
        }
        blocks.push(format_markdown_table(&rows));
        if is_single_step && let Some(response) = step.response.as_deref() {
            blocks.push(format_code_block(&redactor.redact(response)));
        }
    }
    blocks.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_cells_cannot_end_a_row_or_a_column() {
        let table = format_markdown_table(&[vec!["a|b".into()], vec!["c\nd".into()]]);
        assert_eq!(table, "| a\\|b |\n|---|\n| c d |\n");
    }

    #[test]
    fn fence_is_longer_than_the_backticks_in_the_text() {
        assert_eq!(format_code_block("a```b"), "````text\na```b\n````\n");
    }
}
