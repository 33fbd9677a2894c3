//! The buttons that label the selected click.

use egui::Ui;

use crate::{
    gui::{
        command::Command,
        context::PanelContext,
        menu_items::{LABEL_RIGHT, LABEL_WRONG},
        widgets::{self, Icon},
    },
    model::Judgment,
};

/// Laid out from right to left. A click on the current label removes it.
pub fn label_buttons_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(scored_step) = ctx.app.selected_step().filter(|step| step.click().is_some()) else {
        return;
    };
    for (judgment, icon, item) in [
        (Judgment::Wrong, Icon::ThumbsDown, LABEL_WRONG),
        (Judgment::Right, Icon::ThumbsUp, LABEL_RIGHT),
    ] {
        let is_current = scored_step.judgment() == Some(judgment);
        let tooltip = format!("{} ({})", item.label, item.format_shortcut(ui.ctx()));
        let button = widgets::icon_toggle(ui, icon, item.label, is_current).on_hover_text(tooltip);
        ctx.on_click(button, || Command::Label((!is_current).then_some(judgment)));
    }
}
