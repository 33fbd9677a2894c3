use egui::{Align, CollapsingHeader, Frame, Layout, ScrollArea, Ui, vec2};

use super::strong;
use crate::gui::theme::{CORNER_RADIUS, tokens};

const ROW_LABEL_WIDTH: f32 = 82.0;

pub fn scroll_column(ui: &mut Ui, add_contents: impl FnOnce(&mut Ui)) {
    ScrollArea::vertical()
        .auto_shrink(false)
        .show(ui, |ui| Frame::NONE.inner_margin(12).show(ui, add_contents));
}

/// A row whose right end is laid out first, so that the left can take the remaining width.
///
/// `shared` is lent to both closures, which could not both capture it mutably.
pub fn split_row<T>(
    ui: &mut Ui,
    shared: &mut T,
    add_left: impl FnOnce(&mut Ui, &mut T),
    add_right: impl FnOnce(&mut Ui, &mut T),
) {
    ui.horizontal(|ui| {
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            add_right(ui, shared);
            ui.with_layout(Layout::left_to_right(Align::Center), |ui| add_left(ui, shared));
        })
    });
}

pub fn card(ui: &mut Ui, add_contents: impl FnOnce(&mut Ui)) {
    let frame = Frame::NONE.fill(tokens(ui).card).corner_radius(CORNER_RADIUS + 2).inner_margin(10);
    frame.show(ui, |ui| {
        ui.set_width(ui.available_width());
        add_contents(ui);
    });
}

/// The header of a section that is collapsed by default.
pub fn collapsing_section(title: &str) -> CollapsingHeader<'static> {
    CollapsingHeader::new(strong(title))
}

/// A row whose label has the same width as those of the other rows.
pub fn labeled_row<T>(ui: &mut Ui, label: &str, add_contents: impl FnOnce(&mut Ui) -> T) -> T {
    let row = ui.horizontal(|ui| {
        let label_size = vec2(ROW_LABEL_WIDTH, ui.spacing().interact_size.y);
        ui.allocate_ui_with_layout(label_size, Layout::left_to_right(Align::Center), |ui| {
            ui.set_min_size(label_size);
            ui.weak(label)
        });
        add_contents(ui)
    });
    row.inner
}
