//! Success rates, anomaly counts and the plot of all clicks.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::{Value, json};

use super::{ReportContext, format_share};
use crate::{
    analysis::{Anomaly, ClickDot, ClickPlot, EpisodeCounts, EpisodeSummary},
    geometry::format_number,
    support::{format_count, format_percent, pluralize},
};

/// Maximum number of rows in a table of success rates.
const MAX_ROW_COUNT: usize = 40;
/// The radius of a dot for one click, and for any number, as fractions of the frame's longer side.
const MIN_DOT_RADIUS: f64 = 0.006;
const MAX_DOT_RADIUS: f64 = 0.016;

/// `cropped_steps` are the ascending indices of the steps in the gallery.
pub fn build_overview(
    context: &ReportContext,
    episodes: &[EpisodeSummary],
    cropped_steps: &[usize],
) -> Value {
    let ReportContext { scored_run, selection, anomalies, .. } = context;
    let by_model = EpisodeCounts::group_by(episodes, |summary| {
        let group = summary.group.map(|group| &scored_run.run.groups[group]);
        let named =
            group.filter(|group| group.origin.model.is_some() || group.origin.variant.is_some());
        named.map(|group| group.label()).unwrap_or_default()
    });
    let by_directory = EpisodeCounts::group_by(episodes, |summary| summary.directory.clone());
    let tables = [
        build_success_table("model", "(not named)", by_model),
        build_success_table("directory", "(top level)", by_directory),
    ];
    let plot = ClickPlot::new(scored_run, &selection.counted_steps, anomalies);
    let mut overview = json!({
        "success_tables": tables.into_iter().flatten().collect::<Vec<_>>(),
        "anomalies": build_anomaly_rows(context, cropped_steps),
        "plot": plot.map(|plot| build_plot(context, &plot, cropped_steps)),
    });
    context.redactor.redact_json(&mut overview);
    overview
}

/// The lowest rates come first. Returns `None` if no episode has a value for `property`.
fn build_success_table(
    property: &str,
    empty_label: &str,
    counts_by_value: BTreeMap<String, EpisodeCounts>,
) -> Option<Value> {
    counts_by_value.keys().find(|value| !value.is_empty())?;
    let mut entries = Vec::from_iter(counts_by_value);
    let get_rate = |counts: &EpisodeCounts| counts.success_rate().unwrap_or(f64::INFINITY);
    entries.sort_by(|(_, a), (_, b)| get_rate(a).total_cmp(&get_rate(b)));
    let build_row = |(value, counts): &(String, EpisodeCounts)| {
        let known_count = counts.succeeded + counts.failed;
        json!({
            "label": if value.is_empty() { empty_label } else { value },
            "count": format!("{} / {}", format_count(counts.succeeded), format_count(known_count)),
            "rate": counts.success_rate().map(format_percent),
            "percent": counts.success_rate().map(|rate| format_number(100.0 * rate, 1)),
        })
    };
    let rows: Vec<_> = entries.iter().take(MAX_ROW_COUNT).map(build_row).collect();
    let shown = (rows.len() < entries.len()).then(|| format_share(rows.len(), entries.len()));
    Some(json!({"property": property, "rows": rows, "shown": shown}))
}

/// The most frequent anomaly comes first.
fn build_anomaly_rows(context: &ReportContext, cropped_steps: &[usize]) -> Vec<Value> {
    let mut counts = BTreeMap::<Anomaly, usize>::new();
    for anomaly in context.anomalies.iter().flatten() {
        *counts.entry(*anomaly).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let step_count = context.selection.counted_steps.len();
    let build_row = |(anomaly, count): (Anomaly, usize)| {
        let example =
            cropped_steps.iter().find(|index| context.anomalies[**index] == Some(anomaly));
        let fraction = count as f64 / step_count as f64;
        json!({
            "label": anomaly.label(),
            "count": format_count(count),
            "rate": format_percent(fraction),
            "percent": format_number(100.0 * fraction, 1),
            "crop": example.map(|index| context.scored_run.run.step_number(*index)),
        })
    };
    counts.into_iter().map(build_row).collect()
}

fn build_plot(context: &ReportContext, plot: &ClickPlot, cropped_steps: &[usize]) -> Value {
    let run = &context.scored_run.run;
    let [width, height] = plot.frame.to_f64_array();
    let build_dot = |dot: &ClickDot| {
        let click_count = dot.step_indices.len();
        let radius = (MIN_DOT_RADIUS * (click_count as f64).powf(0.25)).min(MAX_DOT_RADIUS);
        let first_number = run.step_number(dot.step_indices[0]);
        let cropped =
            dot.step_indices.iter().find(|index| cropped_steps.binary_search(index).is_ok());
        json!({
            "x": format_number(dot.point.x, 1),
            "y": format_number(dot.point.y, 1),
            "radius": format_number(radius * width.max(height), 1),
            "is_suspect": dot.is_suspect,
            "title": match click_count {
                1 => format!("Step {first_number}"),
                _ => format!("{}, from step {first_number}", pluralize(click_count, "click")),
            },
            "crop": cropped.map(|index| run.step_number(*index)),
        })
    };
    json!({
        "width": width,
        "height": height,
        "frame": plot.frame.to_string(),
        "has_mixed_sizes": plot.has_mixed_sizes,
        "dots": plot.dots.iter().map(build_dot).collect::<Vec<_>>(),
    })
}
