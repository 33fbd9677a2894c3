//! Success rates as rows with bars, whose numbers lead to their episodes.

use egui::{
    Align, Color32, CursorIcon, Label, Layout, Rect, RichText, ScrollArea, Sense, Ui, vec2,
};

use crate::{
    analysis::EpisodeCounts,
    app::{EpisodeFilter, Query},
    gui::{command::Command, context::PanelContext, theme, widgets},
    support::{format_count, format_percent},
};

const MAX_VISIBLE_ROW_COUNT: f32 = 12.0;
const BAR_WIDTH: f32 = 70.0;
const RATE_WIDTH: f32 = 52.0;
const COUNT_WIDTH: f32 = 68.0;

pub struct SuccessRow {
    pub label: String,
    pub counts: EpisodeCounts,
    /// Lists its episodes.
    pub query: Query,
}

pub fn success_table_ui(ui: &mut Ui, ctx: &mut PanelContext, title: &str, rows: &[SuccessRow]) {
    ui.spacing_mut().item_spacing.y = 0.0;
    let height = theme::CONTROL_HEIGHT * MAX_VISIBLE_ROW_COUNT.min(rows.len() as f32);
    let scroll_area =
        ScrollArea::vertical().id_salt(title).max_height(height).min_scrolled_height(height);
    scroll_area.show_rows(ui, theme::CONTROL_HEIGHT, rows.len(), |ui, range| {
        for row in &rows[range] {
            let label_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
                link_ui(ui, ctx, &row.label, row.query.clone())
            };
            widgets::split_row(ui, ctx, label_ui, |ui, ctx| counts_ui(ui, ctx, row));
        }
    });
}

/// Laid out from right to left.
fn counts_ui(ui: &mut Ui, ctx: &mut PanelContext, row: &SuccessRow) {
    let counts = row.counts;
    let mut cell_ui = |ui: &mut Ui, width: f32, text: String, success: Option<bool>| {
        let size = vec2(width, theme::CONTROL_HEIGHT);
        ui.allocate_ui_with_layout(size, Layout::right_to_left(Align::Center), |ui| {
            ui.set_min_size(size);
            let query = Query { episodes: EpisodeFilter::Success(success), ..row.query.clone() };
            link_ui(ui, ctx, &text, query);
        });
    };
    let Some(rate) = counts.success_rate() else {
        let text = format!("{} with no outcome", format_count(counts.unknown));
        return cell_ui(ui, BAR_WIDTH + RATE_WIDTH + COUNT_WIDTH, text, None);
    };
    cell_ui(ui, COUNT_WIDTH, format!("{} failed", format_count(counts.failed)), Some(false));
    cell_ui(ui, RATE_WIDTH, format_percent(rate), Some(true));
    bar_ui(ui, BAR_WIDTH, rate as f32, [ctx.tokens.hit, ctx.tokens.miss.gamma_multiply(0.35)]);
}

/// A bar of which `fraction` has the first of `colors`.
pub fn bar_ui(ui: &mut Ui, width: f32, fraction: f32, [fill, background]: [Color32; 2]) {
    let (rect, _) = ui.allocate_exact_size(vec2(width, 8.0), Sense::hover());
    ui.painter().rect_filled(rect, 4, background);
    ui.painter().rect_filled(
        Rect::from_min_size(rect.min, vec2(width * fraction, rect.height())),
        4,
        fill,
    );
}

/// A link that lists the steps of `query`.
pub fn link_ui(ui: &mut Ui, ctx: &mut PanelContext, text: &str, query: Query) {
    let label = Label::new(RichText::new(text).color(ctx.tokens.accent)).sense(Sense::click());
    let label = if ui.layout().main_wrap { label.extend() } else { label.truncate() };
    ctx.on_click(ui.add(label).on_hover_cursor(CursorIcon::PointingHand), || {
        Command::ShowSteps(query)
    });
}
