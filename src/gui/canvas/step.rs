//! The canvas of the selected step.

use egui::{Frame, Margin, Panel, Ui, UiBuilder};

use super::{
    Canvas, CanvasContent, Pane, banner::banner_ui, build_area_shapes, camera::PanButton,
    find_shown_image, inset, legend::legend_ui, live_pane::live_pane_ui, paint,
    toolbar::toolbar_ui, tools,
};
use crate::{
    analysis::{Outcome, ScoredStep, ScreenshotRelation},
    app::Application,
    geometry::{Image, Point, Size, format_point},
    gui::{
        context::PanelContext,
        loader::FrameSource,
        state::{Toggle, Tool, View},
        textures::Priority,
    },
    overlay::{self, Role, Shape},
};

/// The rows, relative to the selected one, whose screenshots are prefetched, in that order.
const PREFETCH_OFFSETS: [isize; 4] = [1, 2, -1, 3];
const MAX_DRAWN_CANDIDATES: usize = 6;
/// A candidate this close to another marker, in pixels, is not drawn.
const MIN_CANDIDATE_DISTANCE: f64 = 6.0;
/// The custom point is not drawn this close to the click, in pixels.
const MIN_CUSTOM_POINT_DISTANCE: f64 = 2.0;

const LEGEND_HEIGHT: f32 = 30.0;

pub fn step_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let Some(index) = app.selected_index() else { return };
    let scored_step = match ctx.forms.previewed_space() {
        Some(space) => app.scored_run().score_step_in(index, space),
        None => app.scored_run().scored_step(index),
    };
    let step = &*scored_step.step;
    let image_after = step.metadata().image_after.as_ref();
    let shows_after =
        image_after.is_some() && (ctx.state.is_enabled(Toggle::AfterImage) || step.image.is_none());
    let image = if shows_after { image_after } else { step.image.as_ref() };
    let source = image.cloned().map(FrameSource::Stored);

    let bar_frame = Frame::NONE.inner_margin(Margin::symmetric(8, 4));
    Panel::top("tools").frame(bar_frame).show(ui, |ui| toolbar_ui(ui, ctx, step));
    let legend_panel = Panel::bottom("legend").frame(bar_frame).exact_size(LEGEND_HEIGHT);
    let legend_rect = legend_panel.show(ui, |ui| ui.max_rect()).inner;

    if ctx.state.shows_live_beside_step(app) {
        live_pane_ui(ui, ctx, step);
    }

    // The screen may have rotated before the after-image was captured.
    let decoded_size = match &source {
        Some(source) if shows_after || step.size.is_none() => ctx.textures.cached_size(source),
        _ => None,
    };
    let size = decoded_size.unwrap_or_else(|| overlay::frame_size(&scored_step));
    let pan_button = match ctx.state.tool {
        Tool::TargetBox | Tool::ActiveArea => PanButton::ExceptPrimary,
        _ => PanButton::Any,
    };
    ctx.forms.camera.focus_point = scored_step.click();
    let content = CanvasContent {
        accessible_name: "Screenshot",
        source: source.as_ref(),
        size,
        pan_button,
        pane: Pane::Primary,
    };
    let canvas = Canvas::show(ui, ctx, &content);

    if !shows_after && ctx.state.is_enabled(Toggle::Heatmap) {
        canvas.paint_heatmap(ui, ctx);
    }

    let side_b = describe_side_b(app, &scored_step, index);
    let mut shapes = Vec::new();
    // The elements are those of the screen before the action.
    if !shows_after {
        shapes.extend(canvas.build_element_shapes(ctx, step.elements()));
        if let Some(comparison) =
            app.live_comparison().filter(|_| ctx.state.shows_live_beside_step(app))
        {
            shapes.extend(build_area_shapes(&comparison.difference.screenshot_areas));
        }
    }
    if step.size.is_none_or(|step_size| step_size == size) {
        shapes.extend(build_candidate_shapes(ctx, &scored_step, index));
        shapes.extend(build_context_shapes(ctx, &scored_step));
        shapes.extend(side_b.marker);
        shapes.extend(overlay::build_shapes(&scored_step));
        shapes.extend(tools::apply_tool(ctx, &canvas, &scored_step));
    }
    canvas.paint_overlay(ui, ctx, &shapes);
    let shows_insets = ctx.state.is_enabled(Toggle::Inset)
        && ctx.state.tool == Tool::Pan
        && !ctx.state.shows_live_beside_step(app);
    if shows_insets && step.size == Some(size) {
        inset::inset_ui(ui, ctx, &canvas, &scored_step, &shapes);
    }
    banner_ui(ui, ctx, &canvas, step, &side_b.notes);
    legend_ui(&mut ui.new_child(UiBuilder::new().max_rect(legend_rect)), ctx, &shapes);

    if decoded_size.or(step.size).is_none() {
        ctx.forms.status_text.size_and_zoom = "size unknown".into();
    }
    if step.size == Some(size)
        && let Some(point) = canvas.pointer_on_image()
    {
        ctx.forms.status_text.pointer_position =
            format_pointer_position(&scored_step, size, point.floor());
    }
    let inset_width =
        shows_insets.then(|| inset::compute_inset_size(&canvas).x * ui.pixels_per_point());
    prefetch_neighbors(ctx, index, canvas.fit_size, inset_width);
}

fn format_pointer_position(scored_step: &ScoredStep, size: Size, point: Point<Image>) -> String {
    let pixel = format_point(point, 0);
    let normalized = format_point(size.normalized_from_image(point), 0);
    match tools::format_model_point(scored_step, point) {
        Some(model) => format!("pixel  {pixel}    normalized  {normalized}    model  {model}"),
        None => format!("pixel  {pixel}    normalized  {normalized}"),
    }
}

/// `inset_width` is in physical pixels, and `None` while insets are hidden.
fn prefetch_neighbors(
    ctx: &mut PanelContext,
    index: usize,
    fit_size: Size,
    inset_width: Option<f32>,
) {
    let app = ctx.app;
    let steps = &app.step_list().steps;
    let Some(position) = steps.iter().position(|other| *other == index) else { return };
    if ctx.textures.loader().is_loading_first_image() {
        return;
    }
    for offset in PREFETCH_OFFSETS {
        let neighbor = position.checked_add_signed(offset).and_then(|position| steps.get(position));
        let Some(neighbor) = neighbor.map(|index| app.scored_run().scored_step(*index)) else {
            continue;
        };
        let Some(source) = find_shown_image(&neighbor.step).cloned().map(FrameSource::Stored)
        else {
            continue;
        };
        ctx.textures.request_full(&source, fit_size, Priority::Prefetch);
        if let Some((size, width)) = neighbor.step.size.zip(inset_width) {
            for close_up in inset::plan_close_ups(&neighbor, size) {
                paint::request_crop(ctx, &source, size, close_up.area, width, Priority::Prefetch);
            }
        }
    }
}

/// What the canvas shows of side B of a comparison.
#[derive(Default)]
struct SideB {
    /// B's click, if it was made on the screenshot that is shown.
    marker: Option<Shape>,
    notes: Vec<&'static str>,
}

fn describe_side_b(app: &Application, step_a: &ScoredStep, index: usize) -> SideB {
    let mut side_b = SideB::default();
    let Some(comparison) = app.comparison() else { return side_b };
    let Some(pair) = comparison.find_pair(index) else { return side_b };
    match app.screenshot_relation() {
        Some(ScreenshotRelation::Same) => {
            let step_b = comparison.b.scored_run.scored_step(pair.steps[1]);
            side_b.marker = step_a.step.size.zip(step_b.click()).map(|(size, click)| {
                let normalized = step_b.step.size.unwrap_or(size).normalized_from_image(click);
                let label = format!("B: {}", comparison.b.label);
                Shape::point(Role::Other, size.image_from_normalized(normalized), label)
            });
        }
        Some(ScreenshotRelation::Different) => {
            side_b.notes.push("B's screenshot differs, so B's click is not drawn.");
        }
        Some(ScreenshotRelation::Unknown) => {
            side_b.notes.push("A's or B's screenshot cannot be read, so B's click is not drawn.");
        }
        None => {}
    }
    if pair.ambiguous_group.is_some() {
        side_b.notes.push("This match is ambiguous: several steps have the same content.");
    }
    side_b
}

/// Markers where the prediction would land in other spaces.
fn build_candidate_shapes(
    ctx: &PanelContext,
    scored_step: &ScoredStep,
    index: usize,
) -> Vec<Shape> {
    let step = &*scored_step.step;
    // While a target is being placed and the space is undecided, they are shown unless toggled.
    let is_shown_by_default = ctx.state.tool == Tool::TargetPoint
        && step.target.is_none()
        && ctx.state.view == View::Inspect
        && ctx.app.group_diagnosis().is_none_or(|diagnosis| diagnosis.space.is_none());
    let is_shown = ctx.state.is_enabled(Toggle::Candidates) != is_shown_by_default;
    let mut shapes = Vec::new();
    let (Some(diagnosis), Some(size)) = (ctx.app.step_diagnosis(), step.size) else {
        return shapes;
    };
    if !is_shown || scored_step.outcome == Outcome::Hit {
        return shapes;
    }
    let candidates = diagnosis.candidates.iter().filter(|candidate| {
        candidate.space != scored_step.resolved_space.space && !candidate.is_fitted
    });
    let mut drawn_points = Vec::from_iter(scored_step.click());
    for candidate in candidates.take(MAX_DRAWN_CANDIDATES) {
        if let Some(point) = ctx.app.scored_run().score_step_in(index, candidate.space).click()
            && size.contains(point)
            && drawn_points.iter().all(|drawn| drawn.distance_to(point) > MIN_CANDIDATE_DISTANCE)
        {
            shapes.push(Shape::point(Role::Candidate, point, candidate.space.describe()));
            drawn_points.push(point);
        }
    }
    shapes
}

/// The models' answers, the areas that changed, and the custom point.
fn build_context_shapes(ctx: &PanelContext, scored_step: &ScoredStep) -> Vec<Shape> {
    let mut shapes = Vec::new();
    if ctx.state.is_asking() {
        for answer in ctx.app.endpoints().answers(scored_step.step.id) {
            shapes.extend(
                answer.click.map(|click| Shape::point(Role::Other, click, &answer.endpoint_name)),
            );
        }
    }
    if ctx.state.is_enabled(Toggle::AfterImage)
        && let Some(diff) = ctx.app.screen_diff()
    {
        shapes.extend(build_area_shapes(&diff.areas));
    }
    if let Some(point) = ctx.app.devices().send_options().custom_point
        && scored_step
            .click()
            .is_none_or(|click| click.distance_to(point) > MIN_CUSTOM_POINT_DISTANCE)
    {
        shapes.push(Shape::point(Role::Other, point, "your point"));
    }
    shapes
}
