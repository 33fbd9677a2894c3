//! Two still screens side by side, for a dialog.

use std::sync::Arc;

use egui::{Align2, FontId, Sense, TextureHandle, Ui, WidgetInfo, vec2};

use super::{build_area_shapes, build_input_shapes, from_egui_rect, paint};
use crate::{
    device::{MarkedScreen, ScreenPair},
    gui::{context::PanelContext, theme, widgets},
    overlay::{Role, Shape, View},
};

/// The greatest height of a screen, as a fraction of the window's.
const MAX_HEIGHT_FRACTION: f32 = 0.52;

pub fn screen_pair_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    pair: &Arc<ScreenPair>,
    titles: [&str; 2],
) {
    let screens = [&pair.first, &pair.second];
    let previews = screens.map(|screen| screen.preview.as_ref());
    let textures = ctx.textures.screen_pair.get_or_upload(ui.ctx(), pair, previews).to_vec();
    ui.columns(2, |columns| {
        for (index, ui) in columns.iter_mut().enumerate() {
            ui.vertical_centered(|ui| {
                screen_ui(ui, ctx, screens[index], textures[index].as_ref(), titles[index]);
            });
        }
    });
}

fn screen_ui(
    ui: &mut Ui,
    ctx: &PanelContext,
    screen: &MarkedScreen,
    texture: Option<&TextureHandle>,
    title: &str,
) {
    ui.label(widgets::strong(title));
    let image_size = vec2(screen.size.width() as f32, screen.size.height() as f32);
    let bounds = vec2(ui.available_width(), MAX_HEIGHT_FRACTION * ui.ctx().content_rect().height());
    let (rect, response) =
        ui.allocate_exact_size(image_size * (bounds / image_size).min_elem(), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(egui::Role::Image, true, format!("{title} image")));
    let painter = ui.painter_at(rect);
    let view = View::from_area(screen.size, screen.size.rect(), from_egui_rect(rect));
    match texture {
        Some(texture) => paint::paint_texture(&painter, texture, view.viewport),
        None => {
            painter.rect_filled(rect, 0, ctx.tokens.placeholder);
            let font = FontId::proportional(theme::BODY_FONT_SIZE);
            painter.text(rect.center(), Align2::CENTER_CENTER, "No image", font, ctx.tokens.weak);
        }
    }
    let previous_marker =
        screen.previous_point.map(|point| Shape::point(Role::Executed, point, "previous input"));
    let shapes: Vec<_> = build_area_shapes(&screen.areas)
        .chain(build_input_shapes(&screen.points))
        .chain(previous_marker)
        .collect();
    paint::paint_shapes(&painter, &shapes, &view);
}
