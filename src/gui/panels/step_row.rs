//! The rows of the step list.

use egui::{Color32, FontId, Rect, Sense, Ui, Vec2, WidgetInfo, pos2, vec2};

use super::list_painting::{paint_icon, paint_line, paint_thumbnail};
use crate::{
    analysis::{Anomaly, Outcome, ScoredStep, UnscoredReason, format_miss_distance},
    app::Navigation,
    gui::{
        context::PanelContext,
        theme::{self, Tokens},
        widgets::Icon,
    },
    support::format_count,
};

pub const ROW_HEIGHT: f32 = 48.0;
const THUMBNAIL_SIZE: Vec2 = vec2(50.0, 38.0);
/// The indent of a step under its episode.
const INDENT: f32 = 10.0;

struct StatusIcon {
    icon: Icon,
    color: Color32,
}

pub fn step_row_ui(ui: &mut Ui, ctx: &mut PanelContext, index: usize) {
    let tokens = ctx.tokens;
    // Not focusable: the arrow keys move through the list, so Tab skips its rows.
    let (outer_rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT), Sense::CLICK);
    let mut rect = outer_rect.shrink2(vec2(5.0, 1.0));
    let scored_step = ctx.app.scored_run().scored_step(index);
    let step = &*scored_step.step;
    if step.origin.episode.is_some() {
        rect.min.x += INDENT;
    }
    let number = ctx.app.scored_run().run.action_number(index);
    let is_selected = ctx.app.selected_index() == Some(index);
    if is_selected || response.hovered() {
        let fill = if is_selected { tokens.selected } else { tokens.card };
        ui.painter().rect_filled(rect, theme::CORNER_RADIUS, fill);
    }
    let thumbnail_bounds = Rect::from_min_size(rect.min + vec2(5.0, 4.0), THUMBNAIL_SIZE);
    paint_thumbnail(ui, ctx, step, thumbnail_bounds);

    let anomaly = ctx.app.find_anomaly(index);
    let status_icon = select_status_icon(scored_step.outcome, anomaly, tokens);
    let left = thumbnail_bounds.right() + 8.0;
    let width = rect.right() - left - if status_icon.is_some() { 26.0 } else { 6.0 };
    let title_font = FontId::proportional(theme::BODY_FONT_SIZE);
    paint_line(ui, pos2(left, rect.top() + 6.0), width, &step.intent(), title_font, tokens.text);
    let subtitle = format_subtitle(&scored_step, number, anomaly);
    let subtitle_font = FontId::proportional(theme::SMALL_FONT_SIZE);
    paint_line(ui, pos2(left, rect.top() + 25.0), width, &subtitle, subtitle_font, tokens.weak);
    if let Some(StatusIcon { icon, color }) = status_icon {
        paint_icon(ui, rect.right_center() - vec2(14.0, 0.0), icon, color);
    }

    response.widget_info(|| {
        let status = match anomaly {
            Some(anomaly) if !scored_step.outcome.is_scored() => anomaly.label(),
            _ => scored_step.outcome.label(),
        };
        let variant =
            step.origin.variant.as_ref().map_or_default(|variant| format!(" ({variant})"));
        let name = format!("Step {number}: {}{variant}, {status}", step.title());
        WidgetInfo::selected(egui::Role::ListBoxOption, true, is_selected, name)
    });
    ctx.on_click(response, || Navigation::Step(index));
}

fn select_status_icon(
    outcome: Outcome,
    anomaly: Option<Anomaly>,
    tokens: &Tokens,
) -> Option<StatusIcon> {
    if anomaly.is_some() && !outcome.is_failure() {
        return Some(StatusIcon { icon: Icon::CircleQuestionMark, color: tokens.warning });
    }
    let icon = match outcome {
        Outcome::Hit => Icon::Check,
        Outcome::Miss => Icon::X,
        Outcome::Unscored(_) => return None,
        _ => Icon::TriangleAlert,
    };
    Some(StatusIcon { icon, color: tokens.outcome_color(outcome) })
}

/// The step's number, its gesture, and what is wrong with it.
fn format_subtitle(scored_step: &ScoredStep, number: usize, anomaly: Option<Anomaly>) -> String {
    let mut parts = vec![format_count(number)];
    parts.extend(scored_step.step.origin.variant.clone());
    let action = &scored_step.step.action;
    if action.is_pointer() {
        parts.push(action.gesture.label());
    } else if let Some(operation) = &scored_step.step.metadata().operation {
        let text = operation.to_string();
        parts.push(if text == scored_step.step.intent() { operation.kind().into() } else { text });
    }
    parts.extend(scored_step.judgment().map(|judgment| format!("labeled {}", judgment.name())));
    match (scored_step.outcome, anomaly) {
        (outcome, Some(anomaly)) if !outcome.is_failure() => {
            parts.push(anomaly.label().to_lowercase())
        }
        (Outcome::Unscored(UnscoredReason::NoTarget | UnscoredReason::NoPointer), _) => {}
        (Outcome::Hit | Outcome::Miss, _) => {
            parts.extend(
                scored_step
                    .target_distance()
                    .map(|distance| format_miss_distance(distance) + " off"),
            );
        }
        (outcome, _) => parts.push(outcome.label().to_lowercase()),
    }
    parts.join(" · ")
}
