//! What is shown while no step is selected.

use egui::{Key, KeyboardShortcut, Modifiers, Ui};

use super::recent::recent_runs_ui;
use crate::{
    app::TaskKind,
    gui::{
        context::PanelContext,
        menu_items::{OPEN_DEMO, OPEN_DIRECTORY, OPEN_FILE, OPEN_TYPED_PATH},
        widgets::{self, Icon},
    },
};

/// The width of the row of buttons, which egui cannot center before it is laid out.
const BUTTON_ROW_WIDTH: f32 = 474.0;

pub fn welcome_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    if ctx.app.find_task(TaskKind::Open).is_some() {
        return widgets::empty_state(ui, Icon::Hourglass, "Opening…", "");
    }
    widgets::scroll_column(ui, |ui| {
        if ctx.app.scored_run().run.roots.is_empty() {
            let paste =
                ui.ctx().format_shortcut(&KeyboardShortcut::new(Modifiers::COMMAND, Key::V));
            let description = format!(
                "Or paste a screenshot with {paste}, then paste the model's response, and click \
                 where it should have landed. With no trace, record your agent in Endpoint → Record."
            );
            widgets::empty_state(
                ui,
                Icon::Crosshair,
                "Drop a screenshot, a trace or a directory",
                &description,
            );
        } else {
            let description = "New steps appear here as the agent writes them.";
            widgets::empty_state(ui, Icon::Hourglass, "This run has no clicks yet", description);
        }
        ui.add_space(12.0);
        open_buttons_ui(ui, ctx);
        if !ctx.app.settings().recent_paths.is_empty() {
            ui.add_space(22.0);
            ui.vertical_centered(|ui| {
                ui.set_max_width(460.0);
                ui.spacing_mut().item_spacing.y = 2.0;
                ui.weak("Recent");
                recent_runs_ui(ui, ctx);
            });
        }
    });
}

fn open_buttons_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let indent = ((ui.available_width() - BUTTON_ROW_WIDTH) / 2.0).max(0.0);
    let buttons = [
        (Icon::File, OPEN_FILE),
        (Icon::FolderOpen, OPEN_DIRECTORY),
        (Icon::TextCursorInput, OPEN_TYPED_PATH),
    ];
    ui.horizontal_wrapped(|ui| {
        ui.add_space(indent);
        ctx.on_click(
            ui.add(widgets::primary_button(ui, OPEN_DEMO.label)),
            OPEN_DEMO.create_command,
        );
        for (icon, item) in buttons {
            ctx.on_click(widgets::button(ui, icon, item.label), item.create_command);
        }
    });
}
