//! The controls that take a coordinate space out of the window: as code, or as a profile.

use egui::{Button, Ui};

use crate::{
    app::SettingsCommand,
    export::Fix,
    geometry::Space,
    gui::{
        context::PanelContext,
        state::Dialog,
        widgets::{self, Icon},
    },
};

/// The button that opens the fix. `create_fix` is called only when it is clicked.
pub fn fix_button_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    create_fix: impl FnOnce() -> Option<Fix>,
) {
    if widgets::button(ui, Icon::Wrench, "Fix…").clicked()
        && let Some(fix) = create_fix()
    {
        ctx.send(Dialog::Fix(Box::new(fix)));
    }
}

pub fn save_profile_ui(ui: &mut Ui, ctx: &mut PanelContext, space: Space) {
    ui.horizontal(|ui| {
        let name = &mut ctx.forms.profile_name;
        let width = (ui.available_width() - 110.0).min(200.0);
        let field = widgets::text_field(ui, name, "Profile name", "Profile name", width);
        let button = ui.add_enabled(!name.trim().is_empty(), Button::new("Save profile"));
        if button.clicked() || widgets::is_submitted(&field) {
            let name = std::mem::take(name);
            ctx.send(SettingsCommand::SaveProfile { name, space });
        }
    });
}
