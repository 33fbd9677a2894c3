//! The coordinate space in use, `coord_scale`, and the run's hit rate.

use egui::{Button, RichText, Ui};

use super::space_picker::space_picker_ui;
use crate::{
    analysis::{EpisodeCounts, Outcome, ScoredRun, SpaceSource, UnscoredReason},
    app::{DocumentCommand, Edit, SpaceScope},
    geometry::{Space, format_number},
    gui::{
        command::{Command, Field},
        context::PanelContext,
        state::{Dialog, View},
        widgets::{self, Icon},
    },
    support::{format_count, format_percent},
};

/// With less width than this, the controls are narrower and their labels shorter.
const MIN_WIDE_LAYOUT_WIDTH: f32 = 930.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BarLayout {
    Narrow,
    Wide,
}

pub fn space_bar_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::split_row(ui, ctx, space_ui, hit_rate_ui);
}

fn space_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(scored_step) = ctx.app.selected_step() else { return };
    let resolved = scored_step.resolved_space;
    let layout = if ui.available_width() < MIN_WIDE_LAYOUT_WIDTH {
        BarLayout::Narrow
    } else {
        BarLayout::Wide
    };
    ui.weak(if layout == BarLayout::Narrow { "Space" } else { "Coordinate space" });
    space_picker_ui(ui, ctx, resolved, if layout == BarLayout::Narrow { 170.0 } else { 250.0 });
    ui.add_space(6.0);
    coord_scale_ui(ui, ctx, resolved.space);
    ui.add_space(6.0);
    scope_ui(ui, ctx, layout);
    ui.add_space(4.0);
    source_ui(ui, ctx, resolved.source, layout);
}

fn coord_scale_ui(ui: &mut Ui, ctx: &mut PanelContext, space: Space) {
    let name = Field::CoordScale.name();
    ui.weak(name);
    let text = &mut ctx.forms.coord_scale;
    if !ui.memory(|memory| memory.has_focus(widgets::field_id(name))) {
        *text = space.coord_scale().map_or_default(|scale| format_number(scale, 6));
    }
    let field = widgets::text_field(ui, text, name, "none", 64.0)
        .on_hover_text("N for a 0–N grid, or 0 for pixels");
    widgets::select_all_on_focus(&field, text);
    if field.changed()
        && let Ok(scale) = text.trim().parse()
        && let Ok(typed_space) = Space::from_coord_scale(scale)
    {
        ctx.send(Edit::AdjustSpace(ctx.app.space_scope(), typed_space));
    }
}

fn scope_ui(ui: &mut Ui, ctx: &mut PanelContext, layout: BarLayout) {
    ui.weak("for");
    let groups = &ctx.app.scored_run().run.groups;
    let mut options = vec![(SpaceScope::Run, "the whole run".to_owned())];
    if groups.len() > 1 {
        options.extend(
            ctx.app.selected_group().map(|group| (SpaceScope::Group, groups[group].label())),
        );
    }
    options.push((SpaceScope::Step, "this step".into()));
    let mut scope = ctx.app.space_scope();
    let width = if layout == BarLayout::Narrow { 120.0 } else { 150.0 };
    if widgets::combo_box(ui, "What the space applies to", width, &mut scope, options) {
        ctx.send(DocumentCommand::SetSpaceScope(scope));
    }
}

fn source_ui(ui: &mut Ui, ctx: &mut PanelContext, source: SpaceSource, layout: BarLayout) {
    let (color, tooltip) = match source {
        SpaceSource::Chosen => {
            (ctx.tokens.accent, "Predicted points are scored in the space that you chose.")
        }
        SpaceSource::Guess => (
            ctx.tokens.warning,
            "Nothing says which space these numbers are in. This is the best guess.",
        ),
        SpaceSource::Declared | SpaceSource::Implied => (
            ctx.tokens.weak,
            "Until you choose a space, a step is scored where the harness clicked, if the trace says.",
        ),
    };
    let label = match (source, layout) {
        (SpaceSource::Implied, BarLayout::Narrow) => "implied",
        _ => source.label(),
    };
    widgets::chip(ui, label, color).on_hover_text(tooltip);
    if source == SpaceSource::Chosen {
        let scope = ctx.app.space_scope();
        ctx.on_click(
            widgets::icon_button(ui, Icon::RotateCcw, "Go back to the trace's space"),
            || Edit::SetSpace(scope, None),
        );
    }
}

fn hit_rate_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let text = format_hit_rate(ctx.app.scored_run());
    let icon = RichText::new(Icon::ChartColumn.unicode()).weak();
    let button = Button::new((icon, widgets::strong(&text))).gap(6.0).frame_when_inactive(false);
    let counts = ctx.app.scored_run().counts();
    let has_episodes = ctx.app.scored_run().run.episodes.len() > 1;
    ctx.on_click(ui.add(button).accessible_name(text).on_hover_text("Run metrics"), || {
        if counts.hits + counts.misses == 0 && has_episodes {
            Command::ShowView(View::Overview)
        } else {
            Dialog::Metrics.into()
        }
    });
}

/// The hits on the trace's targets are kept apart from those on annotated targets.
fn format_hit_rate(scored_run: &ScoredRun) -> String {
    let counts = scored_run.counts();
    let episodes = EpisodeCounts::from_run(&scored_run.run);
    if counts.hits + counts.misses == 0 && episodes.total() > 1 && episodes.success_rate().is_some()
    {
        let known_count = episodes.succeeded + episodes.failed;
        return format!(
            "{} of {} succeeded",
            format_count(episodes.succeeded),
            format_count(known_count)
        );
    }
    if counts.hits + counts.misses == 0 && counts.scored_count() > 0 {
        return format!(
            "{} of {} failed",
            format_count(counts.scored_count()),
            format_count(counts.steps)
        );
    }
    let recorded = &scored_run.trace_target_counts;
    let annotated = &scored_run.annotated_target_counts;
    match (recorded.hit_rate(), annotated.hit_rate()) {
        (Some(rate), Some(_)) => {
            format!("{recorded} hits   {}  +  {annotated} annotated", format_percent(rate))
        }
        (Some(rate), None) => format!("{recorded} hits   {}", format_percent(rate)),
        (None, Some(_)) => format!("{annotated} annotated targets hit"),
        (None, None) => match scored_run.scores[0].outcome {
            Outcome::Unscored(UnscoredReason::NoTarget | UnscoredReason::NoPointer) => {
                "No targets".into()
            }
            _ => "Nothing scored".into(),
        },
    }
}
