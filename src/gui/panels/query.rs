//! The filters and the search field of the step list.

use egui::{Button, Ui};

use crate::{
    analysis::{Anomaly, EpisodeCounts, LabelCounts},
    app::{Application, EpisodeFilter, Filter, Order, Query},
    gui::{
        command::Field,
        widgets::{self, Icon},
    },
    model::Judgment,
    support::{format_count, pluralize},
};

const MAX_GROUP_FILTERS: usize = 40;

fn with_count(label: &str, count: usize) -> String {
    format!("{label} ({})", format_count(count))
}

pub fn query_ui(ui: &mut Ui, app: &Application, query: &mut Query) {
    let episode_counts = EpisodeCounts::from_run(&app.scored_run().run);
    if episode_counts.total() > 1 {
        let filters = list_episode_filters(app, episode_counts);
        if filters.iter().all(|(filter, _)| *filter != query.episodes) {
            query.episodes = EpisodeFilter::All;
        }
        widgets::combo_box(ui, "Episodes", ui.available_width(), &mut query.episodes, filters);
    }
    let filters = list_filters(app, query.filter);
    if filters.iter().all(|(filter, _)| *filter != query.filter) {
        query.filter = Filter::All;
    }
    let filter_ui = |ui: &mut Ui, query: &mut Query| {
        widgets::combo_box(ui, "Filter", ui.available_width(), &mut query.filter, filters);
    };
    widgets::split_row(ui, query, filter_ui, |ui, query| {
        let label = "Sort by error";
        let is_sorted = query.order == Order::LargestError;
        let toggle = widgets::icon_toggle(ui, Icon::ArrowDownWideNarrow, label, is_sorted);
        if toggle.on_hover_text(label).clicked() {
            query.order = if is_sorted { Order::File } else { Order::LargestError };
        }
    });
    widgets::text_field(ui, &mut query.search, Field::Search.name(), "Search…", f32::INFINITY);
    query.directory.take_if(|directory| {
        removable_ui(ui, &format!("In {}", if directory.is_empty() { "." } else { directory }))
    });
    query.steps.take_if(|steps| {
        removable_ui(ui, &format!("{} from the plot", pluralize(steps.len(), "click")))
    });
}

/// Shows a filter that the overview has set, and returns whether it was clicked to remove it.
fn removable_ui(ui: &mut Ui, label: &str) -> bool {
    let button = Button::selectable(true, widgets::small_text(label))
        .right_text(Icon::X.unicode().to_string())
        .truncate();
    ui.add(button).accessible_name(format!("Remove the filter: {label}")).clicked()
}

fn list_episode_filters(app: &Application, counts: EpisodeCounts) -> Vec<(EpisodeFilter, String)> {
    let mut filters = vec![
        (EpisodeFilter::All, with_count("All episodes", counts.total())),
        (EpisodeFilter::Success(Some(false)), with_count("Failed episodes", counts.failed)),
        (EpisodeFilter::Success(Some(true)), with_count("Succeeded episodes", counts.succeeded)),
        (EpisodeFilter::Success(None), with_count("No recorded outcome", counts.unknown)),
    ];
    if app.comparison_target().is_some() {
        filters.push((EpisodeFilter::Fixed, "Episodes fixed in B".into()));
        filters.push((EpisodeFilter::Broken, "Episodes broken in B".into()));
    }
    filters
}

/// The filters that apply to the open run, each with its label.
fn list_filters(app: &Application, current: Filter) -> Vec<(Filter, String)> {
    let scored_run = app.scored_run();
    let counts = scored_run.counts();
    let all_label =
        if scored_run.scores.len() > counts.steps { "All actions" } else { "All steps" };
    let mut filters = vec![(Filter::All, with_count(all_label, scored_run.scores.len()))];
    let mut add_if_any = |filter, label: &str, count| {
        if count > 0 || filter == current {
            filters.push((filter, with_count(label, count)));
        }
    };
    add_if_any(Filter::Misses, "Misses", counts.misses);
    let failure_count = counts.protocol_failures + counts.errors + counts.timeouts;
    add_if_any(Filter::Failed, "No usable point", failure_count);
    add_if_any(Filter::Hits, "Hits", counts.hits);
    let labels = LabelCounts::from_scores(&scored_run.scores);
    add_if_any(Filter::Labeled(Some(Judgment::Right)), "Labeled right", labels.right);
    add_if_any(Filter::Labeled(Some(Judgment::Wrong)), "Labeled wrong", labels.wrong);
    if labels.total() > 0 || current == Filter::Labeled(None) {
        filters.push((
            Filter::Labeled(None),
            with_count("Not labeled", counts.steps - labels.total()),
        ));
    }
    filters.push((Filter::Anomalies, "Anomalies".into()));
    let anomaly_counts = app.overview().map_or_default(|overview| &overview.anomaly_counts[..]);
    for (anomaly, count) in anomaly_counts {
        filters.push((Filter::Anomaly(*anomaly), with_count(anomaly.label(), *count)));
    }
    let current_anomaly = if let Filter::Anomaly(anomaly) = current { Some(anomaly) } else { None };
    let unchanged = (app.unchanged_step_count() > 0).then_some(Anomaly::Unchanged);
    for anomaly in current_anomaly.into_iter().chain(unchanged) {
        if filters.iter().all(|(filter, _)| *filter != Filter::Anomaly(anomaly)) {
            filters.push((Filter::Anomaly(anomaly), anomaly.label().into()));
        }
    }
    filters.push((Filter::Annotated, "Annotated".into()));
    filters.push((Filter::Disputed, "Verdict differs from the trace's".into()));
    if app.comparison_target().is_some() {
        filters.push((Filter::Fixed, "Fixed in B".into()));
        filters.push((Filter::Broken, "Broken in B".into()));
    }
    for (index, group) in scored_run.run.groups.iter().enumerate() {
        let filter = Filter::Group(index);
        if filter == current || scored_run.run.groups.len() > 1 && index < MAX_GROUP_FILTERS {
            filters.push((filter, with_count(&group.label(), group.step_indices.len())));
        }
    }
    filters
}
