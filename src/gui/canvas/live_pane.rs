//! The device's screen, beside the selected step's screenshot.

use egui::{Frame, Label, Margin, Panel, RichText, Ui, vec2};

use super::{
    Canvas, CanvasContent, Pane, build_area_shapes, build_input_shapes, camera::PanButton,
    live::find_frame_ui,
};
use crate::{
    app::LiveComparison,
    gui::{context::PanelContext, loader::FrameSource, theme},
    model::Step,
};

const GAP: f32 = 4.0;

/// Takes half of `ui`, along the axis that leaves the screenshot of `step` larger.
pub fn live_pane_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    let available = ui.available_size();
    let image_size =
        step.size.map_or(vec2(1.0, 1.0), |size| vec2(size.width() as f32, size.height() as f32));
    let compute_scale = |fractions: egui::Vec2| (available * fractions / image_size).min_elem();
    let panel = if compute_scale(vec2(0.5, 1.0)) >= compute_scale(vec2(1.0, 0.5)) {
        Panel::right("live screen at the side").exact_size(((available.x - GAP) / 2.0).floor())
    } else {
        Panel::bottom("live screen below").exact_size(((available.y - GAP) / 2.0).floor())
    };
    panel.resizable(false).frame(Frame::NONE).show(ui, |ui| screen_ui(ui, ctx));
}

fn screen_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let Some(frame) = find_frame_ui(ui, app.devices()) else { return };
    let source = FrameSource::Live(frame.clone());
    let comparison = app.live_comparison();
    let (status, color) = describe_comparison(comparison, ctx.tokens);
    Frame::NONE.inner_margin(Margin::symmetric(8, 2)).show(ui, |ui| {
        ui.add(
            Label::new(RichText::new(status).size(theme::HINT_FONT_SIZE).color(color)).truncate(),
        );
    });
    let content = CanvasContent {
        accessible_name: "Live screen",
        source: Some(&source),
        size: frame.size,
        pan_button: PanButton::Any,
        pane: Pane::Secondary,
    };
    let canvas = Canvas::show(ui, ctx, &content);
    let areas = comparison.map_or_default(|comparison| &comparison.difference.device_areas[..]);
    let mut shapes: Vec<_> = build_area_shapes(areas).collect();
    if let Some(Ok(plan)) = app.preview_send() {
        let points: Vec<_> = plan.points.iter().map(|point| point.cast_unit()).collect();
        shapes.extend(build_input_shapes(&points));
    }
    let painter = ui.painter_at(canvas.response.rect);
    super::paint::paint_shapes(&painter, &shapes, &canvas.view);
}

/// A label, and its color.
fn describe_comparison(
    comparison: Option<&LiveComparison>,
    tokens: &theme::Tokens,
) -> (&'static str, egui::Color32) {
    let Some(comparison) = comparison else { return ("Live screen", tokens.weak) };
    match &comparison.confirmation_reason {
        Some(reason) if reason.is_difference() => {
            ("Live screen: differs from the screenshot", tokens.miss)
        }
        Some(_) => ("Live screen: no screenshot to compare with", tokens.weak),
        None if comparison.difference.device_areas.is_empty() => {
            ("Live screen: matches the screenshot", tokens.hit)
        }
        None => ("Live screen: differs in the marked areas", tokens.warning),
    }
}
