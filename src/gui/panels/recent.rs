//! The list of recently opened runs.

use egui::{FontId, Rect, Sense, Ui, WidgetInfo, vec2};

use super::list_painting::{paint_image, paint_line};
use crate::gui::{command::Command, context::PanelContext, theme};

const ROW_SIZE: egui::Vec2 = vec2(440.0, 50.0);
const THUMBNAIL_SIZE: egui::Vec2 = vec2(64.0, 40.0);

pub fn recent_runs_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    ui.spacing_mut().item_spacing.y = 0.0;
    for recent in ctx.app.settings().list_recent_runs() {
        let (rect, response) = ui.allocate_exact_size(ROW_SIZE, Sense::click());
        if response.hovered() || response.has_focus() {
            ui.painter().rect_filled(rect, theme::CORNER_RADIUS, ctx.tokens.hover);
        }
        let bounds = Rect::from_min_size(rect.min + vec2(5.0, 5.0), THUMBNAIL_SIZE);
        paint_image(ui, ctx, recent.thumbnail().as_ref(), None, bounds);
        let start = bounds.right_top() + vec2(10.0, 3.0);
        let width = rect.right() - start.x - 6.0;
        let font = FontId::proportional(theme::BODY_FONT_SIZE);
        paint_line(ui, start, width, &recent.title, font, ctx.tokens.text);
        let font = FontId::proportional(theme::SMALL_FONT_SIZE);
        paint_line(ui, start + vec2(0.0, 19.0), width, &recent.summary, font, ctx.tokens.weak);
        response.widget_info(|| {
            WidgetInfo::labeled(
                egui::Role::Button,
                true,
                format!("{}, {}", recent.title, recent.summary),
            )
        });
        ctx.on_click(response.on_hover_text(recent.path.display().to_string()), || {
            Command::open_path(&recent.path)
        });
    }
}
