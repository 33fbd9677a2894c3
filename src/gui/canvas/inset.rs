//! Zoomed close-ups of the click and the target, in a free corner of the canvas.

use egui::{Align2, Sense, StrokeKind, Ui, WidgetInfo, vec2};

use super::{Canvas, paint, to_egui_rect};
use crate::{
    analysis::ScoredStep,
    geometry::{Image, Rect, Size},
    gui::{context::PanelContext, textures::Priority, theme},
    overlay::{self, Screen, Shape, View},
};

/// The inset's width, as a fraction of the canvas's, and its limits in points.
const WIDTH_FRACTION: f32 = 0.26;
const MIN_WIDTH: f32 = 132.0;
const MAX_WIDTH: f32 = 250.0;
const ASPECT_RATIO: f32 = 1.6;
const GAP: f32 = 8.0;
/// An inset that magnifies less than this is not shown.
const MIN_MAGNIFICATION: f64 = 1.3;
/// The click and the target share an inset if that widens it by at most this factor.
const MAX_WIDENING: f64 = 1.5;
/// The distance in points that an inset keeps from any marker or target.
const MARKER_CLEARANCE: f64 = 26.0;
/// In order of preference. Banners have the fourth corner.
const CORNERS: [Align2; 3] = [Align2::RIGHT_TOP, Align2::LEFT_TOP, Align2::RIGHT_BOTTOM];

pub struct CloseUp {
    pub title: &'static str,
    pub area: Rect<Image>,
}

/// One close-up of both the click and the target if they are near each other, else one of each.
pub fn plan_close_ups(scored_step: &ScoredStep, size: Size) -> Vec<CloseUp> {
    let Some(click) = scored_step.click() else { return Vec::new() };
    let frame =
        |title, area| CloseUp { title, area: overlay::frame_area(size, area, ASPECT_RATIO.into()) };
    let click_area = Rect::new(click, click);
    let click_close_up = size.contains(click).then(|| frame("click", click_area));
    let Some(target) =
        scored_step.step.target.as_ref().and_then(|target| target.bounds(click, size))
    else {
        return Vec::from_iter(click_close_up);
    };
    let target_close_up = frame("target", target);
    let both = frame("click and target", Rect::from_points([click, target.min, target.max]));
    if both.area.width() <= MAX_WIDENING * target_close_up.area.width() {
        return vec![both];
    }
    click_close_up.into_iter().chain([target_close_up]).collect()
}

pub fn compute_inset_size(canvas: &Canvas) -> egui::Vec2 {
    let width = (WIDTH_FRACTION * canvas.response.rect.width()).clamp(MIN_WIDTH, MAX_WIDTH).round();
    vec2(width, (width / ASPECT_RATIO).round())
}

pub fn inset_ui(
    ui: &Ui,
    ctx: &mut PanelContext,
    canvas: &Canvas,
    scored_step: &ScoredStep,
    shapes: &[Shape],
) {
    let Some(source) = canvas.source else { return };
    let size = compute_inset_size(canvas);
    let mut close_ups = plan_close_ups(scored_step, canvas.view.size);
    close_ups.retain(|close_up| {
        f64::from(size.x) / close_up.area.width() >= MIN_MAGNIFICATION * canvas.view.scale
    });
    let Some(rects) = place_insets(canvas, shapes, size, close_ups.len()) else { return };
    // An inset gives way to the pointer, so that it hides nothing for good.
    if canvas
        .response
        .hover_pos()
        .is_some_and(|pointer| rects.iter().any(|rect| rect.contains(pointer)))
    {
        return;
    }
    for (close_up, rect) in close_ups.iter().zip(rects) {
        let painter = ui.painter_at(rect);
        let view = View::from_area(canvas.view.size, close_up.area, paint::from_egui_rect(rect));
        paint::paint_crop(&painter, ctx, source, &view, close_up.area, Priority::Region);
        paint::paint_unlabeled_shapes(&painter, shapes, &view);
        paint::paint_tag(&painter, rect.left_top(), close_up.title, ctx.tokens.on_primary);
        for (width, color) in [(3.0, theme::halo_color(200)), (1.0, ctx.tokens.on_primary)] {
            ui.painter().rect_stroke(rect, 2, (width, color), StrokeKind::Middle);
        }
        let name = format!("Close-up of the {}", close_up.title);
        ui.interact(rect, ui.scope_id().with(close_up.title), Sense::hover())
            .widget_info(|| WidgetInfo::labeled(egui::Role::Image, true, &name));
    }
}

/// The rectangles of `count` insets, in the corner where they cover the least of the screenshot
/// and none of the `shapes`.
fn place_insets(
    canvas: &Canvas,
    shapes: &[Shape],
    size: egui::Vec2,
    count: usize,
) -> Option<Vec<egui::Rect>> {
    let view = &canvas.view;
    let is_portrait = view.size.height() > view.size.width();
    let stride = if is_portrait { vec2(0.0, size.y + GAP) } else { vec2(size.x + GAP, 0.0) };
    let total_size = size + stride * count.checked_sub(1)? as f32;
    let obstacles: Vec<Rect<Screen>> = (shapes.iter().filter_map(Shape::bounds))
        .map(|bounds| view.screen_rect(bounds).inflate(MARKER_CLEARANCE, MARKER_CLEARANCE))
        .collect();
    let image_rect = to_egui_rect(view.screen_rect(view.size.rect()));
    let available = canvas.response.rect.shrink(GAP);
    let group = (CORNERS.iter())
        .map(|corner| corner.align_size_within_rect(total_size, available))
        .filter(|group| {
            available.contains_rect(*group)
                && obstacles.iter().all(|obstacle| !to_egui_rect(*obstacle).intersects(*group))
        })
        .min_by_key(|group| {
            group.intersect(image_rect).size().max(egui::Vec2::ZERO).length_sq() as u32
        })?;
    let place = |index| egui::Rect::from_min_size(group.min + stride * index as f32, size);
    Some((0..count).map(place).collect())
}
