//! What the import chose, and what it left unused.

use std::path::Path;

use egui::{Label, Ui};

use crate::{
    app::MappingCommand,
    gui::{
        context::PanelContext,
        widgets::{self, Property},
    },
    model::TableReport,
    support::{pluralize, redaction},
};

const MAX_LISTED_ITEMS: usize = 30;

pub fn import_report_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let run = &ctx.app.scored_run().run;
    let report = &run.import_report;
    let formats: Vec<_> = report.formats.iter().map(ToString::to_string).collect();
    let unreadable_rows = pluralize(run.unreadable_input().row_count, "row");
    let steps = pluralize(run.counted_step_count(), "step");
    ui.label(format!(
        "{steps} read as: {}. {unreadable_rows} could not be read.",
        formats.join(", ")
    ));
    list_ui(ui, "Fields", &report.tables, |ui, table| table_ui(ui, ctx, table));
    list_ui(ui, "Files that were not read", &report.unread_files, |ui, unread| {
        file_ui(ui, ctx, &unread.file);
    });
    list_ui(ui, "Episodes with no action", &report.episodes_without_clicks, |ui, entry| {
        let goal = entry.episode.goal.as_deref().map_or_default(|goal| format!(": {goal}"));
        let text = format!("{}{goal}", entry.episode.name);
        ui.add(Label::new(redaction::redact(&text)).truncate());
    });
}

fn list_ui<T>(ui: &mut Ui, title: &str, items: &[T], mut item_ui: impl FnMut(&mut Ui, &T)) {
    if items.is_empty() {
        return;
    }
    widgets::section_title(ui, title);
    for (index, item) in items.iter().enumerate().take(MAX_LISTED_ITEMS) {
        ui.push_id((title, index), |ui| item_ui(ui, item));
    }
    if items.len() > MAX_LISTED_ITEMS {
        widgets::hint(ui, format!("And {} more.", items.len() - MAX_LISTED_ITEMS));
    }
}

fn file_ui(ui: &mut Ui, ctx: &mut PanelContext, file: &Path) {
    let name_ui = |ui: &mut Ui, _: &mut PanelContext| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        ui.add(Label::new(widgets::strong(name)).truncate()).on_hover_text(file.to_string_lossy());
    };
    widgets::split_row(ui, ctx, name_ui, |ui, ctx| {
        ctx.on_click(ui.button("Map its fields…"), || MappingCommand::Edit(file.into()));
    });
}

fn table_ui(ui: &mut Ui, ctx: &mut PanelContext, table: &TableReport) {
    widgets::card(ui, |ui| {
        file_ui(ui, ctx, &table.file);
        widgets::hint(ui, format!("{}, {}", table.format, table.mapping_source));
        let roles =
            table.mapping.iter().map(|(role, paths)| Property::new(role.name(), paths.join(", ")));
        let unused: Vec<_> = table.unused_fields.iter().map(|field| field.path.as_str()).collect();
        let others = [
            Property::optional("rows", table.rows.clone()),
            Property::new("unused", unused.join(", ")),
        ];
        widgets::property_list(ui, roles.chain(others));
        for field in table.unused_fields.iter().filter(|field| field.has_coordinates) {
            widgets::warning(
                ui,
                format!("The field {} has coordinates, and is not used", field.path),
            );
        }
    });
}
