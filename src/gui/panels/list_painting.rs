//! Thumbnails and truncated text, for the rows and cells that are painted directly.

use egui::{
    Align2, Color32, FontId, Pos2, Rect, StrokeKind, Ui,
    text::{LayoutJob, TextWrapping},
    vec2,
};

use crate::{
    gui::{canvas::find_shown_image, context::PanelContext, loader::FrameSource, widgets::Icon},
    model::Step,
    support::{ImageSource, redaction},
};

/// No row is wide enough to show more.
const MAX_LINE_BYTES: usize = 200;
/// How many bytes are redacted, so that truncation cannot split a visible secret.
const MAX_REDACTED_BYTES: usize = 4096;

/// Paints the thumbnail, or a placeholder of the screenshot's aspect ratio, centered in `bounds`.
pub fn paint_thumbnail(ui: &Ui, ctx: &mut PanelContext, step: &Step, bounds: Rect) {
    let size = step.size.map(|size| vec2(size.width() as f32, size.height() as f32));
    paint_image(ui, ctx, find_shown_image(step), size, bounds);
}

/// Like [`paint_thumbnail`], for an `image` of `size`.
pub fn paint_image(
    ui: &Ui,
    ctx: &mut PanelContext,
    image: Option<&ImageSource>,
    size: Option<egui::Vec2>,
    bounds: Rect,
) {
    let source = image.cloned().map(FrameSource::Stored);
    let texture = source.and_then(|source| ctx.textures.request_thumbnail(&source));
    let size =
        size.or(texture.as_ref().map(|texture| texture.resolution_vec2())).unwrap_or(bounds.size());
    let fitted_size = size * (bounds.size() / size).min_elem();
    let rect = Rect::from_center_size(bounds.center(), fitted_size.max(vec2(3.0, 3.0)));
    match texture {
        Some(texture) => egui::Image::new(&texture).paint_at(ui, rect),
        None => _ = ui.painter().rect_filled(rect, 2, ctx.tokens.button),
    }
    ui.painter().rect_stroke(rect, 2, (1.0, ctx.tokens.border), StrokeKind::Outside);
}

/// Paints one line of text, truncated with an ellipsis at `width`.
pub fn paint_line(ui: &Ui, position: Pos2, width: f32, text: &str, font: FontId, color: Color32) {
    paint_text(ui, position, TextWrapping::truncate_at_width(width), text, font, color);
}

pub fn paint_text(
    ui: &Ui,
    position: Pos2,
    wrapping: TextWrapping,
    text: &str,
    font: FontId,
    color: Color32,
) {
    let text = redaction::redact(&text[..text.floor_char_boundary(MAX_REDACTED_BYTES)]);
    let text = &text[..text.floor_char_boundary(MAX_LINE_BYTES)];
    let mut job = LayoutJob::simple_singleline(text.into(), font, color);
    job.wrap = wrapping;
    ui.painter().galley(position, ui.painter().layout_job(job), color);
}

pub fn paint_icon(ui: &Ui, center: Pos2, icon: Icon, color: Color32) {
    ui.painter().text(
        center,
        Align2::CENTER_CENTER,
        icon.unicode(),
        FontId::proportional(15.0),
        color,
    );
}
