//! Paints images and overlay strokes.

use egui::{Align2, Color32, FontId, Mesh, Painter, Pos2, StrokeKind, TextureHandle};

use super::{Pane, from_egui_point, to_egui_point, to_egui_rect};
use crate::{
    geometry::{Image, Point, Rect, Size, Vector, rect_from_corners},
    gui::{
        context::PanelContext,
        loader::{CropArea, FrameSource, RegionSlot},
        textures::{FullTexture, Priority},
        theme,
    },
    overlay::{self, LABEL_FONT_SIZE, Role, Screen, Shape, Stroke, View},
};

/// Regions are aligned to tiles of this many pixels, so that a small pan needs no new region.
const TILE_SIZE: f64 = 128.0;
/// A full texture that is enlarged by more than this is overlaid with a sharp region.
const MAX_TEXTURE_ENLARGEMENT: f64 = 1.02;
const MAGNIFIER_SIZE: f64 = 180.0;
/// The gap between the pointer and the magnifier.
const MAGNIFIER_GAP: f64 = 18.0;
const MAGNIFICATION: f64 = 5.0;
const MIN_MAGNIFIER_SCALE: f64 = 4.0;
const MAX_MAGNIFIER_SCALE: f64 = 96.0;
const DASH_LENGTH: f32 = 5.0;
const LEGEND_SYMBOL_SCALE: f64 = 0.7;

/// Every halo is painted before any stroke, so that no halo covers another marker.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Halo,
    Color,
}

impl Pass {
    fn create_stroke(self, role: Role, width: f64) -> egui::Stroke {
        let width = width as f32;
        match self {
            Self::Halo if width > 1.0 => egui::Stroke::new(width + 2.5, theme::halo_color(190)),
            Self::Halo => egui::Stroke::new(width + 1.2, theme::halo_color(110)),
            Self::Color => egui::Stroke::new(width, theme::overlay_color(role)),
        }
    }
}

pub fn paint_texture(painter: &Painter, texture: &TextureHandle, rect: Rect<Screen>) {
    let uv = egui::Rect::from_min_max(Pos2::ZERO, Pos2::new(1.0, 1.0));
    painter.image(texture.id(), to_egui_rect(rect), uv, Color32::WHITE);
}

/// Paints the background and the image, and returns the image's texture if it is loaded.
pub fn paint_image(
    painter: &Painter,
    ctx: &mut PanelContext,
    source: Option<&FrameSource>,
    view: &View,
    fit_size: Size,
    pane: Pane,
) -> Option<FullTexture> {
    let image_rect = view.screen_rect(view.size.rect());
    paint_background(painter, view.viewport, image_rect, ctx.tokens.canvas);
    let full =
        source.and_then(|source| ctx.textures.request_full(source, fit_size, Priority::Visible));
    let Some((source, full)) = source.zip(full) else {
        painter.rect_filled(to_egui_rect(image_rect), 0, ctx.tokens.placeholder);
        // While an arrow key is held, the thumbnail substitutes for the image.
        if let Some(thumbnail) = source.and_then(|source| ctx.textures.cached_thumbnail(source)) {
            paint_texture(painter, thumbnail, image_rect);
        }
        return None;
    };
    paint_texture(painter, &full.texture, image_rect);
    let physical_width = image_rect.width() * f64::from(painter.pixels_per_point());
    let is_enlarged =
        physical_width > MAX_TEXTURE_ENLARGEMENT * full.texture.resolution()[0] as f64;
    if is_enlarged && full.source_size == view.size && !source.is_video() {
        paint_region(painter, ctx, RegionSlot::Canvas(pane), source, view);
    }
    Some(full)
}

/// Fills only around the image, since each filled pixel costs time without a GPU.
fn paint_background(
    painter: &Painter,
    outer: Rect<Screen>,
    image_rect: Rect<Screen>,
    color: Color32,
) {
    let inner = image_rect.intersection(&outer).unwrap_or(Rect::new(outer.min, outer.min));
    let strips = [
        [outer.min.x, outer.min.y, outer.max.x, inner.min.y],
        [outer.min.x, inner.max.y, outer.max.x, outer.max.y],
        [outer.min.x, inner.min.y, inner.min.x, inner.max.y],
        [inner.max.x, inner.min.y, outer.max.x, inner.max.y],
    ];
    let mut mesh = Mesh::default();
    for strip in strips {
        mesh.add_colored_rect(to_egui_rect(rect_from_corners(strip)), color);
    }
    painter.add(mesh);
}

/// Paints the visible region of the image at the screen's resolution.
fn paint_region(
    painter: &Painter,
    ctx: &mut PanelContext,
    slot: RegionSlot,
    source: &FrameSource,
    view: &View,
) {
    let visible = Rect::new(
        view.image_from_screen(view.viewport.min),
        view.image_from_screen(view.viewport.max),
    );
    let tiles = (visible / TILE_SIZE).round_out().scale(TILE_SIZE, TILE_SIZE);
    let Some(rect) = tiles.intersection(&view.size.rect()) else { return };
    let scale = (view.scale * f64::from(painter.pixels_per_point())).min(1.0);
    let size =
        Size::new((rect.width() * scale).round() as u32, (rect.height() * scale).round() as u32);
    let max_side = painter.ctx().input(|input| input.max_texture_side) as u32;
    let size = size.shrunk_to_fit(Size::new(max_side, max_side));
    if let Some(region) = ctx.textures.request_region(slot, source, rect.cast(), size) {
        paint_texture(painter, &region.texture, view.screen_rect(region.rect.cast()));
    }
}

pub fn from_egui_rect(rect: egui::Rect) -> Rect<Screen> {
    Rect::new(from_egui_point(rect.min), from_egui_point(rect.max))
}

/// The part of a screenshot that a crop texture holds.
pub struct CropTexture {
    texture: TextureHandle,
    rect: Rect<Image>,
}

/// Requests `area` of a screenshot of `size`, resampled so that it is `physical_width` pixels wide.
pub fn request_crop(
    ctx: &mut PanelContext,
    source: &FrameSource,
    size: Size,
    area: Rect<Image>,
    physical_width: f32,
    priority: Priority,
) -> Option<CropTexture> {
    let rect = area.round_out().intersection(&size.rect())?;
    let scale = f64::from(physical_width.round()) / area.width();
    let [width, height] = [rect.width(), rect.height()].map(|side| (side * scale).round() as u32);
    let crop = CropArea { rect: rect.cast(), size: Size::new(width.max(1), height.max(1)) };
    Some(CropTexture { texture: ctx.textures.request_crop(source, crop, priority)?, rect })
}

/// Fills the viewport of `view`, which shows `area`, with that part of the screenshot.
pub fn paint_crop(
    painter: &Painter,
    ctx: &mut PanelContext,
    source: &FrameSource,
    view: &View,
    area: Rect<Image>,
    priority: Priority,
) {
    let viewport = to_egui_rect(view.viewport);
    painter.rect_filled(viewport, 0, ctx.tokens.canvas);
    let physical_width = viewport.width() * painter.pixels_per_point();
    if let Some(crop) = request_crop(ctx, source, view.size, area, physical_width, priority) {
        paint_texture(painter, &crop.texture, view.screen_rect(crop.rect));
    }
}

/// Paints `text` on a dark background, in the corner at `top_left`.
pub fn paint_tag(painter: &Painter, top_left: Pos2, text: &str, color: Color32) {
    let galley = painter.layout_no_wrap(text.into(), FontId::proportional(10.5), color);
    let rect = egui::Rect::from_min_size(top_left, galley.size() + egui::vec2(7.0, 1.0));
    painter.rect_filled(rect, 2, theme::halo_color(200));
    painter.galley(rect.center() - galley.size() / 2.0, galley, color);
}

pub fn paint_unlabeled_shapes(painter: &Painter, shapes: &[Shape], view: &View) {
    let mut strokes = overlay::layout_shapes(shapes, view, &|_| 0.0);
    strokes.retain(|stroke| !matches!(stroke, Stroke::Label(..)));
    paint_strokes(painter, &strokes, view.viewport);
}

pub fn paint_shapes(painter: &Painter, shapes: &[Shape], view: &View) {
    paint_strokes(painter, &build_strokes(painter, shapes, view), view.viewport);
}

fn create_label_font() -> FontId {
    FontId::proportional(LABEL_FONT_SIZE as f32)
}

fn build_strokes(painter: &Painter, shapes: &[Shape], view: &View) -> Vec<Stroke> {
    let measure_width = |text: &str| {
        f64::from(
            painter.layout_no_wrap(text.into(), create_label_font(), Color32::PLACEHOLDER).size().x,
        )
    };
    overlay::layout_shapes(shapes, view, &measure_width)
}

fn paint_strokes(painter: &Painter, strokes: &[Stroke], visible: Rect<Screen>) {
    let to_path =
        |points: &[Point<Screen>]| points.iter().copied().map(to_egui_point).collect::<Vec<_>>();
    for pass in [Pass::Halo, Pass::Color] {
        for stroke in strokes {
            match stroke {
                Stroke::Polyline(role, points, width) => {
                    painter
                        .add(egui::Shape::line(to_path(points), pass.create_stroke(*role, *width)));
                }
                Stroke::Polygon(role, points, width) => {
                    painter.add(egui::Shape::closed_line(
                        to_path(points),
                        pass.create_stroke(*role, *width),
                    ));
                }
                Stroke::DashedLine(role, endpoints) => {
                    // Longer dashes bound their number on a line that extends far off the screen.
                    let stretch = endpoints[0].distance_to(endpoints[1]) / (2.0 * visible.width());
                    let dash_length = stretch.max(1.0) as f32 * DASH_LENGTH;
                    let stroke = pass.create_stroke(*role, 1.5);
                    painter.extend(egui::Shape::dashed_line(
                        &to_path(endpoints),
                        stroke,
                        dash_length,
                        dash_length,
                    ));
                }
                Stroke::Label(..) if pass == Pass::Halo => {}
                Stroke::Label(role, rect, text) => {
                    painter.rect_filled(to_egui_rect(*rect), 4, theme::halo_color(225));
                    let center = to_egui_point(rect.center());
                    painter.text(
                        center,
                        Align2::CENTER_CENTER,
                        text,
                        create_label_font(),
                        theme::overlay_color(*role),
                    );
                }
            }
        }
    }
}

/// Paints `strokes` scaled down about `center`, in one color and with no halo.
pub fn paint_legend_symbol(
    painter: &Painter,
    strokes: &[Stroke],
    center: Point<Screen>,
    color: Color32,
) {
    let to_path = |points: &[Point<Screen>]| {
        points.iter().map(|point| to_egui_point(center.lerp(*point, LEGEND_SYMBOL_SCALE))).collect()
    };
    let line = egui::Stroke::new(1.7, color);
    painter.extend(strokes.iter().filter_map(|stroke| match stroke {
        Stroke::Polyline(_, points, _) => Some(egui::Shape::line(to_path(points), line)),
        Stroke::Polygon(_, points, _) => Some(egui::Shape::closed_line(to_path(points), line)),
        _ => None,
    }));
}

/// Paints the pixels around `point`, enlarged, above and to the right of it if there is space.
pub fn paint_magnifier(
    painter: &Painter,
    ctx: &mut PanelContext,
    source: Option<&FrameSource>,
    shapes: &[Shape],
    view: &View,
    point: Point<Image>,
) {
    let pointer = view.screen_from_image(point);
    let radius = MAGNIFIER_SIZE / 2.0;
    let distance = radius + MAGNIFIER_GAP;
    let select_offset =
        |available: f64| if available > 2.0 * distance { distance } else { -distance };
    let offset = Vector::new(
        select_offset(view.viewport.max.x - pointer.x),
        -select_offset(pointer.y - view.viewport.min.y),
    );
    let center = pointer + offset;
    let scale = (view.scale * MAGNIFICATION).clamp(MIN_MAGNIFIER_SCALE, MAX_MAGNIFIER_SCALE);
    let magnified_view = View {
        scale,
        origin: center - point.to_vector().cast_unit() * scale,
        viewport: Rect::new(center, center).inflate(radius, radius),
        ..*view
    };

    let border = to_egui_rect(magnified_view.viewport);
    let clipped_painter = painter.with_clip_rect(border);
    clipped_painter.rect_filled(border, 0, ctx.tokens.placeholder);
    if let Some(source) = source {
        paint_region(&clipped_painter, ctx, RegionSlot::Magnifier, source, &magnified_view);
    }
    paint_unlabeled_shapes(&clipped_painter, shapes, &magnified_view);

    let pixel = Rect::new(point.floor(), point.floor() + Vector::one());
    let pixel_border = to_egui_rect(magnified_view.screen_rect(pixel));
    for (rect, kind) in [(pixel_border, StrokeKind::Outside), (border, StrokeKind::Middle)] {
        painter.rect_stroke(rect, 0, egui::Stroke::new(3.0, theme::halo_color(200)), kind);
        painter.rect_stroke(rect, 0, egui::Stroke::new(1.0, ctx.tokens.on_primary), kind);
    }
}
