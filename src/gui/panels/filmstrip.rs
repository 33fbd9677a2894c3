//! The thumbnails of the selected episode, which scrub and play it.

use std::ops::Range;

use egui::{Pos2, Rect, Sense, StrokeKind, Ui, Vec2, WidgetInfo, pos2, vec2};

use super::list_painting::paint_thumbnail;
use crate::{
    app::Navigation,
    gui::{
        canvas,
        command::Command,
        context::PanelContext,
        widgets::{self, Icon},
    },
    support::format_count,
};

const GAP: f32 = 4.0;
const TRACK_HEIGHT: f32 = 10.0;
const MIN_FRAME_WIDTH: f32 = 26.0;
/// The track of a longer episode has no marks for its anomalies.
const MAX_MARKED_STEP_COUNT: usize = 2000;

/// `steps` are those of the episode, and include `selected`.
pub fn filmstrip_ui(ui: &mut Ui, ctx: &mut PanelContext, steps: Range<usize>, selected: usize) {
    ui.horizontal_centered(|ui| {
        let (icon, label) = if ctx.state.is_playing() {
            (Icon::Pause, "Pause")
        } else {
            (Icon::Play, "Play the episode")
        };
        ctx.on_click(widgets::icon_button(ui, icon, label), || Command::TogglePlayback);
        let (rect, _) = ui.allocate_exact_size(ui.available_size(), Sense::hover());
        let (frames_rect, track_rect) = rect.split_top_bottom_at_y(rect.bottom() - TRACK_HEIGHT);
        frames_ui(ui, ctx, frames_rect, steps.clone(), selected);
        track_ui(ui, ctx, track_rect, steps, selected);
    });
}

/// Shows the page of frames that `selected` is on.
fn frames_ui(ui: &Ui, ctx: &mut PanelContext, rect: Rect, steps: Range<usize>, selected: usize) {
    let run = &ctx.app.scored_run().run;
    let aspect_ratio = (run.steps[steps.clone()].iter().find_map(|step| step.size))
        .map_or(1.6, |size| size.width() as f32 / size.height() as f32);
    let height = rect.height() - GAP;
    let size = vec2((height * aspect_ratio).clamp(MIN_FRAME_WIDTH, 2.0 * height).round(), height);
    let page_size = (((rect.width() + GAP) / (size.x + GAP)) as usize).max(1);
    let page_start = selected - (selected - steps.start) % page_size;
    let first = page_start.min(steps.end.saturating_sub(page_size)).max(steps.start);
    for (column, index) in (first..steps.end).take(page_size).enumerate() {
        let frame = Rect::from_min_size(rect.min + vec2(column as f32 * (size.x + GAP), 2.0), size);
        let step = &run.steps[index];
        paint_thumbnail(ui, ctx, step, frame);
        let number = format_count(run.action_number(index));
        let color = find_mark_color(ctx, index).unwrap_or(ctx.tokens.on_primary);
        canvas::paint_tag(&ui.painter_at(frame), frame.left_top(), &number, color);
        if index == selected {
            ui.painter().rect_stroke(frame, 3, (2.0, ctx.tokens.accent), StrokeKind::Outside);
        }
        let response = ui.interact(frame, ui.scope_id().with(("frame", index)), Sense::CLICK);
        let name = format!("Frame {number}");
        response.widget_info(|| WidgetInfo::labeled(egui::Role::Button, true, &name));
        ctx.on_click(response.on_hover_text(step.title()), || Navigation::Step(index));
    }
}

/// The color of a step that failed or has an anomaly, on a dark background.
fn find_mark_color(ctx: &PanelContext, index: usize) -> Option<egui::Color32> {
    let is_failure = ctx.app.scored_run().scores[index].outcome.is_failure();
    (is_failure || ctx.app.find_anomaly(index).is_some()).then(crate::gui::theme::suspect_color)
}

/// The whole episode as a slider.
fn track_ui(ui: &Ui, ctx: &mut PanelContext, rect: Rect, steps: Range<usize>, selected: usize) {
    let response = ui.interact(
        rect.expand2(vec2(0.0, 3.0)),
        ui.scope_id().with("track"),
        Sense::CLICK | Sense::DRAG,
    );
    response
        .widget_info(|| WidgetInfo::labeled(egui::Role::Slider, true, "Position in the episode"));
    let step_width = rect.width() / steps.len() as f32;
    let find_center = |index: usize| -> Pos2 {
        pos2(rect.left() + ((index - steps.start) as f32 + 0.5) * step_width, rect.center().y)
    };
    let painter = ui.painter();
    painter.rect_filled(rect.shrink2(vec2(0.0, 3.0)), 2, ctx.tokens.button);
    for index in steps.clone().filter(|_| steps.len() <= MAX_MARKED_STEP_COUNT) {
        if find_mark_color(ctx, index).is_some() {
            let size = Vec2::new((step_width - 2.0).max(2.0), 4.0);
            painter.rect_filled(
                Rect::from_center_size(find_center(index), size),
                2,
                ctx.tokens.warning,
            );
        }
    }
    painter.circle_filled(find_center(selected), TRACK_HEIGHT / 2.0, ctx.tokens.accent);
    if let Some(pointer) = response.interact_pointer_pos() {
        let offset = ((pointer.x - rect.left()) / step_width) as usize;
        let index = (steps.start + offset).min(steps.end - 1);
        if index != selected {
            ctx.send(Navigation::Step(index));
        }
    }
}
