//! The metrics of the run, and of a comparison.

use std::iter;

use egui::Ui;

use crate::{
    analysis::{Breakdown, Comparison, EpisodeCounts, Metrics},
    app::{ShareCommand, workflow::RunComparison},
    gui::{
        context::PanelContext,
        widgets::{self, Icon, TableRow},
    },
    support::format_count,
};

const MAX_LABEL_LENGTH: usize = 28;

pub fn metrics_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    if let Some(comparison) = app.comparison() {
        comparison_ui(ui, comparison);
        ui.separator();
    }
    let Some(metrics) = app.metrics() else {
        ui.weak("Counting…");
        return;
    };
    if let Some(disputes) = &metrics.disputes {
        widgets::warning(ui, disputes);
    }
    let episode_counts = EpisodeCounts::from_run(&app.scored_run().run);
    if episode_counts.total() > 0 {
        ui.label(format!("{episode_counts}."));
    }
    breakdowns_ui(ui, &metrics.breakdowns);
    ctx.on_click(widgets::button(ui, Icon::Copy, "Copy as Markdown"), || {
        ShareCommand::Summarize(app.scored_run().step_indices())
    });
}

fn comparison_ui(ui: &mut Ui, RunComparison { a, b, comparison }: &RunComparison) {
    ui.label(widgets::strong(format!("A: {}    B: {}", a.label, b.label)));
    if let Some(counts) = comparison.episodes.describe_counts() {
        ui.label(counts);
    }
    if let Some(ambiguity) = comparison.episodes.describe_ambiguity() {
        widgets::warning(ui, ambiguity);
    }
    if !comparison.has_matches() {
        widgets::warning(ui, Comparison::NOTHING_MATCHED);
    } else if comparison.matched > 0 {
        widgets::table(ui, "comparison", &TableRow::from_rows(comparison.to_table()), 1);
    }
    if let Some(ambiguity) = comparison.describe_ambiguity() {
        widgets::warning(ui, ambiguity);
    }
    let matched = format_count(comparison.matched);
    let [only_in_a, only_in_b] = comparison.unmatched.map(format_count);
    widgets::hint(
        ui,
        format!(
            "Over the {matched} matched steps. Only in A: {only_in_a}. Only in B: {only_in_b}."
        ),
    );
}

pub fn breakdowns_ui(ui: &mut Ui, breakdowns: &[Breakdown]) {
    let mut rows = Vec::new();
    for breakdown in breakdowns {
        let mut header = vec![breakdown.title.clone()];
        if rows.is_empty() {
            header.extend(Metrics::HEADINGS.map(String::from));
        }
        rows.push(TableRow { is_header: true, cells: header });
        for row in &breakdown.rows {
            let cells =
                iter::once(elide_middle(&row.label)).chain(row.metrics.format_cells()).collect();
            rows.push(TableRow { is_header: false, cells });
        }
    }
    widgets::table(ui, "metrics", &rows, 1);
    widgets::hint(
        ui,
        "Every step is a first attempt. Center error is the median distance to the target's \
         center on the 0–1000 plane. Latency is a median.",
    );
}

/// Shortens `label` to [`MAX_LABEL_LENGTH`] characters. It keeps the end, which names the variant.
fn elide_middle(label: &str) -> String {
    let characters: Vec<_> = label.chars().collect();
    if characters.len() <= MAX_LABEL_LENGTH {
        return label.into();
    }
    let prefix = &characters[..MAX_LABEL_LENGTH / 2];
    let suffix = &characters[characters.len() - (MAX_LABEL_LENGTH / 2 - 1)..];
    prefix.iter().chain(&['…']).chain(suffix).collect()
}
