//! The heading of an episode in the step list.

use egui::{FontId, Rect, Sense, Ui, WidgetInfo, vec2};

use super::{
    list_painting::{paint_icon, paint_line},
    step_row::ROW_HEIGHT,
};
use crate::{
    app::{DocumentCommand, ListedEpisode, Navigation},
    gui::{context::PanelContext, theme, widgets::Icon},
    support::pluralize,
};

pub const fn describe_success(success: Option<bool>) -> &'static str {
    match success {
        Some(true) => "Succeeded",
        Some(false) => "Failed",
        None => "No outcome",
    }
}

/// A click expands or collapses the episode. Expanding it also selects its first step.
pub fn episode_row_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    listed: &ListedEpisode,
    is_expanded: bool,
) {
    let tokens = ctx.tokens;
    let (outer_rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT), Sense::CLICK);
    let rect: Rect = outer_rect.shrink2(vec2(5.0, 1.0));
    let summary = &listed.summary;
    let episode = &summary.episode;
    let is_selected =
        ctx.app.selected_index().is_some_and(|index| summary.step_range.contains(&index));
    if response.hovered() || is_expanded || is_selected {
        ui.painter().rect_filled(rect, theme::CORNER_RADIUS, tokens.card);
    }
    if listed.id.is_some() {
        let chevron = if is_expanded { Icon::ChevronDown } else { Icon::ChevronRight };
        paint_icon(ui, rect.left_center() + vec2(12.0, 0.0), chevron, tokens.weak);
    }
    if let Some(success) = episode.success {
        let icon = if success { Icon::CircleCheck } else { Icon::CircleX };
        paint_icon(
            ui,
            rect.right_center() - vec2(14.0, 0.0),
            icon,
            tokens.success_color(Some(success)),
        );
    }
    let mut details = vec![pluralize(summary.step_range.len(), "action")];
    let anomaly_count =
        ctx.app.overview().map_or(0, |overview| summary.count_anomalies(&overview.anomalies));
    if anomaly_count > 0 {
        details.push(format_anomaly_count(anomaly_count));
    }
    details.extend(
        summary.directory.rsplit('/').next().filter(|name| !name.is_empty()).map(String::from),
    );
    let details = details.join(" · ");
    let width = rect.width() - 54.0;
    let title_font = theme::strong_font(12.5);
    paint_line(ui, rect.min + vec2(25.0, 7.0), width, episode.title(), title_font, tokens.text);
    let details_font = FontId::proportional(theme::SMALL_FONT_SIZE);
    paint_line(ui, rect.min + vec2(25.0, 25.0), width, &details, details_font, tokens.weak);

    response.widget_info(|| {
        let outcome = describe_success(episode.success);
        let name = format!("Episode {}: {outcome}, {details}", episode.title());
        WidgetInfo::selected(egui::Role::ListBoxOption, true, is_expanded, name)
    });
    let response = response.on_hover_ui(|ui| {
        ui.label(episode.title());
        ui.weak(format!("{}/{}", summary.directory, episode.name).trim_start_matches('/'));
    });
    if response.clicked()
        && let Some(id) = listed.id
    {
        if is_expanded || is_selected {
            ctx.send(DocumentCommand::ExpandEpisode { id, is_expanded: !is_expanded });
        } else {
            ctx.send(Navigation::Step(ctx.app.step_list().steps[listed.positions.start]));
        }
    }
}

pub fn format_anomaly_count(count: usize) -> String {
    let noun = if count == 1 { "anomaly" } else { "anomalies" };
    format!("{} {noun}", crate::support::format_count(count))
}
