//! The summary of a comparison.

use egui::{Button, Label, RichText, Ui};

use crate::{
    analysis::{Comparison, Metric},
    app::{ComparisonTarget, DocumentCommand, EpisodeFilter, Filter, Query},
    gui::{
        command::Command,
        context::PanelContext,
        state::{Dialog, Toggle},
        widgets::{self, Icon},
    },
    support::{format_count, pluralize},
};

pub fn compare_bar_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let labels_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        let text = match ctx.app.comparison() {
            Some(comparison) => format!("A: {}    B: {}", comparison.a.label, comparison.b.label),
            None => "Comparing…".into(),
        };
        ui.add(Label::new(text).truncate());
    };
    widgets::split_row(ui, ctx, labels_ui, |ui, ctx| {
        if widgets::icon_button(ui, Icon::X, "Stop comparing").clicked() {
            ctx.forms.query.filter = Filter::All;
            ctx.forms.query.episodes = EpisodeFilter::All;
            ctx.send(DocumentCommand::StopComparing);
        }
        if !matches!(ctx.app.comparison_target(), Some(ComparisonTarget::Space(_))) {
            let label = "Show both runs side by side";
            let toggle = widgets::icon_toggle(
                ui,
                Icon::Columns2,
                label,
                ctx.state.is_enabled(Toggle::SideBySide),
            );
            ctx.on_click(toggle.on_hover_text(label), || Command::Toggle(Toggle::SideBySide));
        }
        if let Some(run_comparison) = ctx.app.comparison() {
            summary_ui(ui, ctx, &run_comparison.comparison);
        }
    });
}

/// Laid out from right to left.
fn summary_ui(ui: &mut Ui, ctx: &mut PanelContext, comparison: &Comparison) {
    let episodes = &comparison.episodes;
    if episodes.matched > 0 {
        let changes = [
            (EpisodeFilter::Broken, episodes.broken, "broken", ctx.tokens.miss),
            (EpisodeFilter::Fixed, episodes.fixed, "fixed", ctx.tokens.hit),
        ];
        for (filter, count, verb, color) in changes {
            let text =
                RichText::new(format!("{} {verb}", pluralize(count, "episode"))).color(color);
            filter_toggle_ui(ui, ctx, Query { episodes: filter, ..Query::default() }, text);
        }
        ui.weak(format!("{} matched", pluralize(episodes.matched, "episode")));
        if comparison.fixed + comparison.broken == 0 {
            return;
        }
    }
    if comparison.matched == 0 {
        let text = RichText::new("Nothing matched").color(ctx.tokens.miss);
        ui.label(text).on_hover_text(widgets::to_sentence(Comparison::NOTHING_MATCHED));
        return;
    }
    ctx.on_click(ui.button("Every metric…"), || Dialog::Metrics);
    let broken_text =
        RichText::new(format!("{} broken", format_count(comparison.broken))).color(ctx.tokens.miss);
    filter_toggle_ui(ui, ctx, Query::from_filter(Filter::Broken), broken_text);
    let fixed_text =
        RichText::new(format!("{} fixed", format_count(comparison.fixed))).color(ctx.tokens.hit);
    filter_toggle_ui(ui, ctx, Query::from_filter(Filter::Fixed), fixed_text);
    if let Some(ambiguity) = comparison.describe_ambiguity() {
        ui.label(format!("{} ambiguous", format_count(comparison.ambiguous)))
            .on_hover_text(ambiguity);
    }
    let hit_rate = comparison.find_difference(Metric::HitRate).map_or_default(|difference| {
        format!(", hit rate {}: {}", difference.change, difference.describe_significance())
    });
    ui.weak(format!("{} matched{hit_rate}", format_count(comparison.matched)));
}

fn filter_toggle_ui(ui: &mut Ui, ctx: &mut PanelContext, query: Query, text: RichText) {
    let is_selected = ctx.forms.query == query;
    ctx.on_click(ui.add(Button::new(text).selected(is_selected)), || {
        Command::ShowSteps(if is_selected { Query::default() } else { query })
    });
}
