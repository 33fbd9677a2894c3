//! Two compared runs, each with its own screenshot and response.

use egui::{Frame, Label, Margin, Panel, ScrollArea, Ui};

use super::{Canvas, CanvasContent, Pane, camera::PanButton, find_shown_image};
use crate::{
    analysis::ScoredRun,
    app::{ComparisonTarget, workflow::RunComparison},
    gui::{
        context::PanelContext,
        loader::FrameSource,
        panels::{describe_success, response_ui},
        widgets::{self, Icon},
    },
    overlay,
};

/// The height of the response below each screenshot, as a fraction of the pane's.
const RESPONSE_HEIGHT_FRACTION: f32 = 0.28;

struct Side<'a> {
    pane: Pane,
    title: String,
    scored_run: &'a ScoredRun,
    step_index: Option<usize>,
}

/// The step of side B to show beside step `index` of side A: its match, or else the action at the
/// same position of the matching episode.
fn find_counterpart(comparison: &RunComparison, index: usize) -> Option<usize> {
    if let Some(pair) = comparison.find_pair(index) {
        return Some(pair.steps[1]);
    }
    let [range_a, range_b] = &comparison.find_episode_pair(index)?.step_ranges;
    range_b.clone().nth(index - range_a.start)
}

pub fn side_by_side_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let Some((comparison, index)) = app.comparison().zip(app.selected_index()) else { return };
    let run = &app.scored_run().run;
    let group = &run.groups[run.group_index(index)];
    let title_a = match app.comparison_target() {
        Some(ComparisonTarget::Groups([group_a, _])) if *group_a != run.group_index(index) => {
            format!("Not in A: {}", group.label())
        }
        _ => format!("A: {}", comparison.a.label),
    };
    let sides = [
        Side {
            pane: Pane::Primary,
            title: title_a,
            scored_run: app.scored_run(),
            step_index: Some(index),
        },
        Side {
            pane: Pane::Secondary,
            title: format!("B: {}", comparison.b.label),
            scored_run: &comparison.b.scored_run,
            step_index: find_counterpart(comparison, index),
        },
    ];
    ui.spacing_mut().item_spacing.x = 2.0;
    ui.columns(2, |columns| {
        for (ui, side) in columns.iter_mut().zip(&sides) {
            ui.push_id(side.pane, |ui| side_ui(ui, ctx, side));
        }
    });
}

fn side_ui(ui: &mut Ui, ctx: &mut PanelContext, side: &Side) {
    ui.spacing_mut().item_spacing.x = 6.0;
    let Some(index) = side.step_index else {
        let description = "The other run has no matching step, or its episode ended earlier.";
        return widgets::empty_state(ui, Icon::Columns2, &side.title, description);
    };
    let scored_step = side.scored_run.scored_step(index);
    let step = &*scored_step.step;
    let frame = Frame::NONE.inner_margin(Margin::symmetric(8, 4));
    Panel::top(ui.scope_id().with("title")).frame(frame).show(ui, |ui| {
        let title_ui = |ui: &mut Ui, _: &mut PanelContext| {
            ui.add(Label::new(widgets::strong(&side.title)).truncate());
        };
        widgets::split_row(ui, ctx, title_ui, |ui, ctx| match &step.origin.episode {
            Some(episode) if !scored_step.outcome.is_scored() => {
                let success = episode.success;
                widgets::chip(ui, describe_success(success), ctx.tokens.success_color(success));
            }
            _ => {
                let outcome = scored_step.outcome;
                widgets::chip(ui, outcome.label(), ctx.tokens.outcome_color(outcome));
            }
        });
        if let Some(episode) = &step.origin.episode {
            ui.add(Label::new(widgets::small_text(episode.title()).weak()).truncate());
        }
    });
    let height = (RESPONSE_HEIGHT_FRACTION * ui.available_height()).round();
    Panel::bottom(ui.scope_id().with("response")).frame(frame).exact_size(height).show(ui, |ui| {
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            let number = side.scored_run.run.action_number(index);
            ui.add(Label::new(format!("{number}. {}", step.title())).truncate());
            response_ui(ui, ctx, step);
        });
    });
    let source = find_shown_image(step).cloned().map(FrameSource::Stored);
    let decoded_size = source.as_ref().and_then(|source| ctx.textures.cached_size(source));
    let content = CanvasContent {
        accessible_name: &format!("Screenshot of {}", side.title),
        source: source.as_ref(),
        size: step.size.or(decoded_size).unwrap_or_else(|| overlay::frame_size(&scored_step)),
        pan_button: PanButton::Any,
        pane: side.pane,
    };
    let canvas = Canvas::show(ui, ctx, &content);
    canvas.paint_overlay(ui, ctx, &overlay::build_shapes(&scored_step));
    super::banner::banner_ui(ui, ctx, &canvas, step, &[]);
}
