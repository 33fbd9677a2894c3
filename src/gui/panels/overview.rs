//! The overview of a run: its outcomes, diagnoses, anomalies and clicks.

use std::collections::HashSet;

use egui::{Label, RichText, Ui};

use super::{
    click_plot::click_plot_ui,
    episode_row::format_anomaly_count,
    space_actions::fix_button_ui,
    success_table::{SuccessRow, bar_ui, link_ui, success_table_ui},
};
use crate::{
    analysis::{Diagnosis, EpisodeCounts, LabelCounts, Overview, Verdict, is_click},
    app::{Edit, EpisodeFilter, Filter, Query, TaskKind},
    export::Fix,
    gui::{
        command::Command,
        context::PanelContext,
        state::View,
        theme,
        widgets::{self, Icon},
    },
    model::Judgment,
    support::{format_count, pluralize},
};

const MAX_SHOWN_DIAGNOSES: usize = 40;
/// A directory is shown by as few of its last components as tell it from the others.
const MIN_DIRECTORY_NAME_COUNT: usize = 2;
const MAX_DIRECTORY_NAME_COUNT: usize = 5;
const MIN_TWO_COLUMN_WIDTH: f32 = 860.0;

pub fn overview_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(overview) = ctx.app.overview() else {
        return widgets::empty_state(ui, Icon::Hourglass, "Summarizing the run…", "");
    };
    widgets::scroll_column(ui, |ui| {
        headline_ui(ui, ctx, overview);
        let findings_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
            diagnoses_ui(ui, ctx);
            success_ui(ui, ctx, overview);
        };
        let clicks_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
            if let Some(plot) = &overview.plot {
                widgets::section_title(ui, "All clicks");
                widgets::card(ui, |ui| click_plot_ui(ui, ctx, plot));
            }
            widgets::section_title(ui, "Anomalies");
            widgets::card(ui, |ui| anomalies_ui(ui, ctx, overview));
        };
        if ui.available_width() < MIN_TWO_COLUMN_WIDTH {
            findings_ui(ui, ctx);
            return clicks_ui(ui, ctx);
        }
        let spacing = std::mem::replace(&mut ui.spacing_mut().item_spacing.x, 16.0);
        ui.columns(2, |columns| {
            columns.iter_mut().for_each(|ui| ui.spacing_mut().item_spacing.x = spacing);
            columns[0].vertical(|ui| findings_ui(ui, ctx));
            columns[1].vertical(|ui| clicks_ui(ui, ctx));
        });
    });
}

fn headline_ui(ui: &mut Ui, ctx: &mut PanelContext, overview: &Overview) {
    let scored_run = ctx.app.scored_run();
    let episodes = EpisodeCounts::from_run(&scored_run.run);
    let headline = if episodes.total() > 0 { episodes.to_string() } else { scored_run.run.name() };
    ui.label(RichText::new(headline).font(theme::strong_font(20.0)));
    let with_success =
        |success| Query { episodes: EpisodeFilter::Success(success), ..Query::default() };
    let counts = scored_run.counts();
    let labels = LabelCounts::from_scores(&scored_run.scores);
    let with_label = |judgment| Query::from_filter(Filter::Labeled(Some(judgment)));
    let links = [
        (episodes.failed, "failed", with_success(Some(false))),
        (episodes.succeeded, "succeeded", with_success(Some(true))),
        (counts.hits, "on target", Query::from_filter(Filter::Hits)),
        (counts.misses, "off target", Query::from_filter(Filter::Misses)),
        (labels.right, "labeled right", with_label(Judgment::Right)),
        (labels.wrong, "labeled wrong", with_label(Judgment::Wrong)),
    ];
    ui.horizontal_wrapped(|ui| {
        ui.spacing_mut().item_spacing.x = 16.0;
        for (count, label, query) in links.into_iter().filter(|(count, ..)| *count > 0) {
            link_ui(ui, ctx, &format!("{} {label}", format_count(count)), query);
        }
        let anomalies = format_anomaly_count(overview.anomaly_count());
        link_ui(ui, ctx, &anomalies, Query::from_filter(Filter::Anomalies));
        link_ui(ui, ctx, &pluralize(scored_run.scores.len(), "action"), Query::default());
        let gallery_link = ui.link(pluralize(counts.steps, "pointer step"));
        if gallery_link.clicked() {
            ctx.forms.query = Query::default();
            ctx.send(Command::ShowView(View::Gallery));
        }
    });
}

fn diagnoses_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::section_title(ui, "Diagnosis");
    let Some(diagnoses) = ctx.app.run_diagnoses() else {
        return widgets::card(ui, |ui| widgets::hint(ui, "Reading the screenshots…"));
    };
    for diagnosis in diagnoses.iter().take(MAX_SHOWN_DIAGNOSES) {
        ui.push_id(diagnosis.group, |ui| {
            widgets::card(ui, |ui| diagnosis_card_ui(ui, ctx, diagnosis))
        });
    }
    if diagnoses.len() > MAX_SHOWN_DIAGNOSES {
        let groups = pluralize(diagnoses.len() - MAX_SHOWN_DIAGNOSES, "more group");
        widgets::hint(ui, format!("`tapscope diagnose` also lists {groups}."));
    }
}

fn diagnosis_card_ui(ui: &mut Ui, ctx: &mut PanelContext, diagnosis: &Diagnosis) {
    let scored_run = ctx.app.scored_run();
    let group = &scored_run.run.groups[diagnosis.group];
    let label = group.label();
    let name_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        let steps = pluralize(group.step_indices.len(), "step");
        widgets::split_row(
            ui,
            ctx,
            |ui, _| _ = ui.add(Label::new(widgets::strong(&label)).truncate()),
            |ui, ctx| {
                link_ui(ui, ctx, &steps, Query::from_filter(Filter::Group(diagnosis.group)));
            },
        );
    };
    widgets::split_row(ui, ctx, name_ui, |ui, ctx| {
        let color = match diagnosis.verdict {
            Verdict::WrongSpace | Verdict::HarnessError => ctx.tokens.miss,
            Verdict::BadGrounding => ctx.tokens.warning,
            Verdict::RightSpace => ctx.tokens.hit,
            Verdict::Undecided => ctx.tokens.weak,
        };
        widgets::chip(ui, diagnosis.verdict.label(), color);
    });
    for headline in diagnosis.headlines() {
        widgets::warning(ui, headline);
    }
    ui.add(Label::new(diagnosis.describe_conclusion()).wrap().selectable(true));
    let has_click =
        group.step_indices.iter().any(|index| is_click(&scored_run.run.steps[*index as usize]));
    if !has_click {
        widgets::warning(ui, "The trace has no click by this model, so read its responses");
    } else if let Some(evidence) = diagnosis.describe_evidence() {
        widgets::hint(ui, evidence);
    }
    if !diagnosis.has_fix() {
        return;
    }
    ui.horizontal(|ui| {
        if let Some(suggestion) = diagnosis.suggestion() {
            let button =
                widgets::primary_button(ui, &format!("Apply {}", suggestion.space.describe()));
            let button = ui.add(button).accessible_name(format!("Apply to {label}"));
            ctx.on_click(button, || Edit::SetGroupSpace {
                group: group.id,
                space: suggestion.space,
            });
        }
        fix_button_ui(ui, ctx, || Fix::for_diagnosis(scored_run, diagnosis));
    });
}

fn success_ui(ui: &mut Ui, ctx: &mut PanelContext, overview: &Overview) {
    let groups = &ctx.app.scored_run().run.groups;
    let model_rows: Vec<_> = (overview.counts_by_group.iter())
        .filter_map(|(group, counts)| {
            let query = Query::from_filter(Filter::Group((*group)?));
            Some(SuccessRow { label: groups[(*group)?].label(), counts: *counts, query })
        })
        .collect();
    let directories = || overview.counts_by_directory.keys();
    let is_unambiguous = |name_count: &usize| {
        let labels: HashSet<_> =
            directories().map(|path| shorten_directory(path, *name_count)).collect();
        labels.len() == directories().len()
    };
    let name_count = (MIN_DIRECTORY_NAME_COUNT..MAX_DIRECTORY_NAME_COUNT)
        .find(is_unambiguous)
        .unwrap_or(usize::MAX);
    let directory_rows: Vec<_> = (overview.counts_by_directory.iter())
        .map(|(directory, counts)| SuccessRow {
            label: shorten_directory(directory, name_count),
            counts: *counts,
            query: Query { directory: Some(directory.clone()), ..Query::default() },
        })
        .collect();
    for (title, rows) in
        [("Success by model", model_rows), ("Success by directory", directory_rows)]
    {
        if rows.len() > 1 {
            widgets::section_title(ui, title);
            widgets::card(ui, |ui| success_table_ui(ui, ctx, title, &rows));
        }
    }
}

/// The last `name_count` components of `directory`.
fn shorten_directory(directory: &str, name_count: usize) -> String {
    match directory.rmatch_indices('/').nth(name_count - 1) {
        Some((offset, _)) => directory[offset + 1..].into(),
        None if directory.is_empty() => ".".into(),
        None => directory.into(),
    }
}

fn anomalies_ui(ui: &mut Ui, ctx: &mut PanelContext, overview: &Overview) {
    let max_count = overview.anomaly_counts.first().map_or(1, |(_, count)| *count);
    for (anomaly, count) in &overview.anomaly_counts {
        let query = Query::from_filter(Filter::Anomaly(*anomaly));
        let label = format!("{}: {}", anomaly.label(), format_count(*count));
        widgets::split_row(
            ui,
            ctx,
            |ui, ctx| link_ui(ui, ctx, &label, query),
            |ui, ctx| {
                let width = 0.45 * ui.available_width();
                bar_ui(
                    ui,
                    width,
                    *count as f32 / max_count as f32,
                    [ctx.tokens.warning, ctx.tokens.button],
                );
            },
        );
    }
    if ctx.app.find_task(TaskKind::CompareScreens).is_some() {
        widgets::hint(ui, "Screenshots are still being read, so these counts will grow.");
    } else if overview.anomaly_counts.is_empty() {
        widgets::hint(ui, "None was found. The gallery shows every click, to judge by eye.");
    }
}
