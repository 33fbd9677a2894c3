//! The bottom bar: the pointer's position, the running tasks, and the run's diagnostics.

use egui::{Button, Label, Ui};

use super::tasks::task_status_ui;
use crate::{
    gui::{context::PanelContext, state::Dialog, widgets},
    model::{Severity, TableReport},
    support::pluralize,
};

pub fn status_bar_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let pointer_position_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        ui.add(
            Label::new(widgets::small_text(&ctx.forms.status_text.pointer_position).weak())
                .truncate(),
        );
    };
    widgets::split_row(ui, ctx, pointer_position_ui, |ui, ctx| {
        ui.label(widgets::small_text(&ctx.forms.status_text.size_and_zoom).weak());
        import_button_ui(ui, ctx);
        diagnostics_button_ui(ui, ctx);
        for task in ctx.app.visible_tasks() {
            ui.add_space(8.0);
            task_status_ui(ui, ctx, task);
        }
    });
}

fn import_button_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let report = &ctx.app.scored_run().run.import_report;
    let Some(format) = report.formats.first() else { return };
    let needs_review = report.tables.iter().any(TableReport::needs_review)
        || report.unread_files.iter().any(|unread| unread.is_run_like);
    let text = if needs_review {
        widgets::small_text("Check how it was read").color(ctx.tokens.warning)
    } else {
        widgets::small_text(format!("Read as {format}")).weak()
    };
    ctx.on_click(ui.add(Button::new(text).frame_when_inactive(false)), || Dialog::ImportReport);
}

fn diagnostics_button_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let run = &ctx.app.scored_run().run;
    let count_severity = |severity| {
        run.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity).count()
    };
    let incomplete_count = count_severity(Severity::Incomplete);
    let note_count = count_severity(Severity::Info);
    let problem_count =
        run.diagnostics.len() - incomplete_count - note_count + run.unlisted_diagnostic_count;
    let text = if problem_count > 0 {
        widgets::small_text(format!("{} in the files", pluralize(problem_count, "problem")))
            .color(ctx.tokens.warning)
    } else if note_count > 0 {
        widgets::small_text(format!("{} on the files", pluralize(note_count, "note")))
            .color(ctx.tokens.warning)
    } else if incomplete_count > 0 {
        widgets::small_text("Waiting for the rest of a file").weak()
    } else {
        return;
    };
    ctx.on_click(ui.add(Button::new(text).frame_when_inactive(false)), || Dialog::Diagnostics);
}
