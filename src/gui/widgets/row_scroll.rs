//! A virtualized scroll area that keeps the selected row in view.

use std::ops::Range;

use egui::{ScrollArea, Ui};

/// Rows of equal height, of which one may be selected.
#[derive(Clone, Copy)]
pub struct RowLayout {
    /// Without the spacing between rows.
    pub row_height: f32,
    pub row_count: usize,
    pub selection: Option<SelectedRow>,
    /// How many rows stay visible on each side of the selected one.
    pub margin_row_count: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SelectedRow {
    pub row: usize,
    /// Identifies what the row shows.
    pub item_index: usize,
}

#[derive(Clone, Copy, Default)]
pub struct RowScroll {
    selection: Option<SelectedRow>,
    viewport_height: f32,
    offset: f32,
}

impl RowScroll {
    /// Shows the visible rows, and returns the state for the next frame.
    #[must_use]
    pub fn show_rows(
        self,
        ui: &mut Ui,
        layout: RowLayout,
        add_rows: impl FnOnce(&mut Ui, Range<usize>),
    ) -> Self {
        let RowLayout { row_height, row_count, selection, margin_row_count } = layout;
        let viewport_height = ui.available_height();
        let has_changed = selection != self.selection || viewport_height != self.viewport_height;
        // It would pull back a requested offset that is beyond the previous frame's content.
        ui.spacing_mut().scroll.kinetic.rubber_band = false;
        let mut scroll_area = ScrollArea::vertical().auto_shrink(false);
        if let Some(selected) = selection
            && has_changed
        {
            let row_stride = row_height + ui.spacing().item_spacing.y;
            let margin = f32::from(margin_row_count) * row_stride;
            let top = selected.row as f32 * row_stride;
            let min_offset = top + row_height + margin - viewport_height;
            let offset = self.offset.max(min_offset).min(top - margin).max(0.0);
            scroll_area = scroll_area.vertical_scroll_offset(offset);
        }
        let output = scroll_area.show_rows(ui, row_height, row_count, add_rows);
        let offset = output.state.clamped_offset().y;
        Self { selection, viewport_height, offset }
    }
}
