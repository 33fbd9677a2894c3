//! The virtualized list of steps, with its filter and search.

use egui::{Frame, Margin, Ui};

use super::{
    episode_row::episode_row_ui,
    query::query_ui,
    step_row::{ROW_HEIGHT, step_row_ui},
};
use crate::{
    app::{Navigation, Row},
    gui::{
        context::PanelContext,
        widgets::{self, Icon, RowLayout, SelectedRow},
    },
    support::format_count,
};

/// The most rows in one scroll area. Beyond that, `f32` offsets are too coarse.
const PAGE_SIZE: usize = 150_000;

pub fn step_list_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let margin = Margin { left: 10, right: 10, top: 8, bottom: 0 };
    Frame::NONE.inner_margin(margin).show(ui, |ui| query_ui(ui, app, &mut ctx.forms.query));
    let all_rows = app.rows();
    if all_rows.is_empty() && app.is_listing() {
        return widgets::empty_state(ui, Icon::Hourglass, "Listing…", "");
    }
    if all_rows.is_empty() {
        return widgets::empty_state(
            ui,
            Icon::ListFilter,
            "No step matches",
            "Clear the search, or show all steps.",
        );
    }
    let selected_row = app.selected_row();
    let page_start = selected_row.unwrap_or(0) / PAGE_SIZE * PAGE_SIZE;
    let rows = &all_rows[page_start..all_rows.len().min(page_start + PAGE_SIZE)];
    if all_rows.len() > PAGE_SIZE {
        ui.horizontal(|ui| pagination_ui(ui, ctx, page_start));
    }

    ui.spacing_mut().item_spacing.y = 0.0;
    let selection = selected_row
        .zip(app.selected_index())
        .map(|(row, item_index)| SelectedRow { row: row - page_start, item_index });
    let layout =
        RowLayout { row_height: ROW_HEIGHT, row_count: rows.len(), selection, margin_row_count: 1 };
    ctx.forms.list_scroll = ctx.forms.list_scroll.show_rows(ui, layout, |ui, range| {
        for row in &rows[range] {
            match *row {
                Row::Step(index) => step_row_ui(ui, ctx, index),
                Row::Episode { position, is_expanded } => {
                    episode_row_ui(ui, ctx, &app.step_list().episodes[position], is_expanded)
                }
            }
        }
    });
}

fn pagination_ui(ui: &mut Ui, ctx: &mut PanelContext, page_start: usize) {
    let rows = ctx.app.rows();
    let find_first_step = |start: usize| rows.get(start..)?.iter().find_map(|row| row.step_index());
    ui.add_space(10.0);
    if let Some(index) = page_start.checked_sub(PAGE_SIZE).and_then(find_first_step) {
        ctx.on_click(widgets::icon_button(ui, Icon::ChevronLeft, "Earlier rows"), || {
            Navigation::Step(index)
        });
    }
    if let Some(index) = find_first_step(page_start + PAGE_SIZE) {
        ctx.on_click(widgets::icon_button(ui, Icon::ChevronRight, "Later rows"), || {
            Navigation::Step(index)
        });
    }
    widgets::hint(ui, format!("Rows from {}", format_count(page_start + 1)));
}
