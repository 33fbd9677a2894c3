//! Prints the parts of a run's import report that the user should check.

use std::collections::HashSet;

use super::output::print_message;
use crate::{
    model::{ImportReport, TableReport, format_mapping_flags},
    support::pluralize,
};

const MAX_LISTED_ITEMS: usize = 10;

pub fn print_import_report(report: &ImportReport) {
    // Many files of one directory usually have the same fields.
    let mut descriptions = HashSet::new();
    let tables = report.tables.iter().filter(|table| table.needs_review());
    let distinct = tables.filter_map(|table| {
        let description = describe_table(table);
        descriptions.insert(description.clone()).then_some((table, description))
    });
    for (table, description) in distinct.take(MAX_LISTED_ITEMS) {
        print_message(format_args!("{}: {description}", table.file.display()));
    }
    let unread = report.unread_files.iter().filter(|unread| unread.is_run_like);
    let files: Vec<_> = unread.map(|unread| unread.file.display().to_string()).collect();
    if !files.is_empty() {
        print_message(format_args!(
            "{} in no known format, and not read: {}. Open one by name to see its fields",
            pluralize(files.len(), "file"),
            format_list(&files)
        ));
    }
    let episodes = report.episodes_without_clicks.iter();
    let names: Vec<_> = episodes.map(|entry| entry.episode.name.clone()).collect();
    if !names.is_empty() {
        let count = pluralize(names.len(), "episode");
        print_message(format_args!("{count} with no pointer action: {}", format_list(&names)));
    }
}

fn describe_table(table: &TableReport) -> String {
    let flags = format_mapping_flags(table.rows.as_deref(), &table.mapping);
    let mut description = format!("read as {} ({}): {flags}", table.format, table.mapping_source);
    let unused = table.unused_fields.iter().filter(|field| field.has_coordinates);
    let paths: Vec<_> = unused.map(|field| field.path.clone()).collect();
    if table.may_have_unmapped_action() {
        let paths: Vec<_> = table.unused_fields.iter().map(|field| field.path.clone()).collect();
        description += &format!(
            "; no field is read as the prediction. Name one of {} with --map reply=PATH or --map point=PATH",
            format_list(&paths)
        );
    } else if !paths.is_empty() {
        description += &format!("; unused fields with coordinates: {}", format_list(&paths));
    }
    description
}

fn format_list(items: &[String]) -> String {
    match items.split_at(items.len().min(MAX_LISTED_ITEMS)) {
        (listed, []) => listed.join(", "),
        (listed, rest) => format!("{} and {} more", listed.join(", "), rest.len()),
    }
}
