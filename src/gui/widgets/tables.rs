use egui::{Align, Color32, Grid, Label, Layout, ScrollArea, Ui};

use super::{labeled_row, labels::copyable_label, small_text};
use crate::gui::theme::tokens;

/// A row of a [`property_list`].
pub struct Property {
    name: &'static str,
    value: String,
    color: Option<Color32>,
}

impl Property {
    pub fn new(name: &'static str, value: impl Into<String>) -> Self {
        Self { name, value: value.into(), color: None }
    }

    pub fn optional(name: &'static str, value: Option<String>) -> Self {
        Self::new(name, value.unwrap_or_default())
    }

    pub fn with_color(self, color: Color32) -> Self {
        Self { color: Some(color), ..self }
    }
}

/// Shows each property that has a value. A click on a value copies it.
pub fn property_list(ui: &mut Ui, properties: impl IntoIterator<Item = Property>) {
    ui.scope(|ui| {
        ui.spacing_mut().interact_size.y = 18.0;
        ui.spacing_mut().item_spacing.y = 3.0;
        for property in properties.into_iter().filter(|property| !property.value.is_empty()) {
            let color = property.color.unwrap_or(tokens(ui).text);
            labeled_row(ui, property.name, |ui| copyable_label(ui, &property.value, color));
        }
    });
}

pub struct TableRow {
    pub is_header: bool,
    pub cells: Vec<String>,
}

impl TableRow {
    /// Converts rows of which the first is the header.
    pub fn from_rows(rows: Vec<impl Into<Vec<String>>>) -> Vec<Self> {
        let rows = rows.into_iter().enumerate();
        rows.map(|(index, cells)| Self { is_header: index == 0, cells: cells.into() }).collect()
    }
}

/// Shows `rows`. The columns after the first `text_column_count` are right-aligned.
pub fn table(ui: &mut Ui, id_salt: &str, rows: &[TableRow], text_column_count: usize) {
    ScrollArea::horizontal().id_salt(id_salt).show(ui, |ui| {
        Grid::new(id_salt).spacing([18.0, 2.0]).min_row_height(20.0).show(ui, |ui| {
            for row in rows {
                for (column, text) in row.cells.iter().enumerate() {
                    let text = if row.is_header { small_text(text).weak() } else { text.into() };
                    let label = Label::new(text).extend();
                    if column < text_column_count {
                        ui.add(label);
                    } else {
                        ui.with_layout(Layout::right_to_left(Align::Center), |ui| ui.add(label));
                    }
                }
                ui.end_row();
            }
        })
    });
}
