//! The diagnostics of the run's import.

use egui::{Label, RichText, Ui};

use crate::{
    gui::{
        command::Command,
        context::PanelContext,
        widgets::{self, Icon},
    },
    model::Severity,
    support::{format_count, pluralize},
};

const MAX_LISTED_DIAGNOSTICS: usize = 200;

pub fn diagnostics_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let run = &ctx.app.scored_run().run;
    let step_count = pluralize(run.counted_step_count(), "step");
    widgets::hint(ui, format!("{step_count} could be read. A bad line costs only that line."));
    ctx.on_click(widgets::button(ui, Icon::Copy, "Copy them all"), || {
        let lines: Vec<_> = run.diagnostics.iter().map(ToString::to_string).collect();
        Command::copy_text(lines.join("\n"), "the problems")
    });
    for diagnostic in run.diagnostics.iter().take(MAX_LISTED_DIAGNOSTICS) {
        let color =
            if diagnostic.severity == Severity::Error { ctx.tokens.text } else { ctx.tokens.weak };
        ui.separator();
        ui.add(
            Label::new(RichText::new(diagnostic.to_string()).color(color)).wrap().selectable(true),
        );
    }
    let unlisted_count = run.diagnostics.len().saturating_sub(MAX_LISTED_DIAGNOSTICS)
        + run.unlisted_diagnostic_count;
    if unlisted_count > 0 {
        ui.weak(format!("And {} more.", format_count(unlisted_count)));
    }
}
