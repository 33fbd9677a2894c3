use egui::{Button, Response, RichText, Ui, vec2};

use super::{Icon, strong, to_glyph};
use crate::gui::theme::tokens;

pub fn button(ui: &mut Ui, icon: Icon, label: &str) -> Response {
    ui.add(Button::new((to_glyph(icon), label)).gap(6.0)).accessible_name(label)
}

/// The main action of a panel or a dialog.
pub fn primary_button(ui: &Ui, label: &str) -> Button<'static> {
    let tokens = tokens(ui);
    Button::new(strong(label).color(tokens.on_primary)).fill(tokens.primary).truncate()
}

/// A button that shows only its icon, with `label` as its tooltip.
pub fn icon_button(ui: &mut Ui, icon: Icon, label: &str) -> Response {
    icon_toggle(ui, icon, label, false).on_hover_text(label)
}

/// A selectable button that shows only its icon. The caller adds the tooltip.
pub fn icon_toggle(ui: &mut Ui, icon: Icon, label: &str, is_selected: bool) -> Response {
    let padding = std::mem::replace(&mut ui.spacing_mut().button_padding, vec2(5.0, 3.0));
    let response =
        ui.add(Button::selectable(is_selected, RichText::new(to_glyph(icon)).size(15.0)));
    ui.spacing_mut().button_padding = padding;
    response.accessible_name(label)
}
