//! A self-contained HTML report.
//!
//! Each section redacts its own text, since redacting the whole page would corrupt its images.

mod cards;
mod comparison;
mod diagnoses;
mod episodes;
mod gallery;
mod overview;

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, RgbaImage, codecs::jpeg::JpegEncoder};
use rayon::prelude::*;
use serde_json::{Value, json};

pub use self::comparison::ReportComparison;
use self::{cards::StepCard, comparison::ComparisonPlan};
use super::{
    content::{describe_unreadable_input, select_notable_steps},
    progress::ProgressTracker,
    redaction::PathRedactor,
    selection::Selection,
    svg,
};
use crate::{
    analysis::{
        Anomaly, Breakdown, BreakdownRow, Metrics, ScoredRun, ScreenFindings, compute_breakdowns,
    },
    overlay::Role,
    support::{ImageSource, format_count, pluralize},
};

/// Maximum number of steps that are shown on their whole screenshot.
const MAX_CARD_COUNT: usize = 60;
/// The same in a report of episodes, where the gallery shows most clicks.
const MAX_EPISODE_CARD_COUNT: usize = 12;
const JPEG_QUALITY: u8 = 72;
/// Number of steps whose screenshots are inspected between two progress reports.
const INSPECTION_BATCH_SIZE: usize = 128;

/// What the sections of one report share.
struct ReportContext<'a> {
    selection: &'a Selection<'a>,
    scored_run: &'a ScoredRun,
    /// An entry for each step of the run. Steps outside the selection have none.
    anomalies: Vec<Option<Anomaly>>,
    redactor: PathRedactor,
    progress: &'a ProgressTracker<'a>,
}

pub fn write_report(
    selection: &Selection,
    comparison: Option<&ReportComparison>,
    writer: &mut dyn io::Write,
    progress: &ProgressTracker,
) -> io::Result<()> {
    let scored_run = selection.scored_run;
    let compared_runs = comparison.iter().flat_map(|comparison| comparison.scored_runs);
    let runs = compared_runs.chain([scored_run]).map(|scored_run| &*scored_run.run);
    let redactor = PathRedactor::for_runs(runs);
    let comparison = comparison.map(ComparisonPlan::new);
    let crop_count = gallery::count_crops(selection);
    let compared_count = comparison.as_ref().map_or(0, ComparisonPlan::count_cards);
    // The step cards and the diagnoses count as one unit each.
    progress.add_work(crop_count + compared_count + 2);
    let anomalies = detect_anomalies(selection, progress)?;
    let context = ReportContext { selection, scored_run, anomalies, redactor, progress };

    let episodes = selection.list_episodes();
    let cropped_steps = gallery::select_steps(&context);
    let mut page = build_summary(&context);
    page["overview"] = overview::build_overview(&context, &episodes, &cropped_steps);
    page["episodes"] = episodes::build_episode_list(&context, &episodes, &cropped_steps);
    page["gallery"] = gallery::build_gallery(&context, &cropped_steps)?;
    let card_limit = if episodes.is_empty() { MAX_CARD_COUNT } else { MAX_EPISODE_CARD_COUNT };
    page["details"] = build_details(&context, card_limit);
    progress.advance(1)?;
    page["comparison"] = json!(comparison.map(|plan| plan.build_section(&context)).transpose()?);
    page["diagnoses"] = diagnoses::build_diagnoses(&context)?;
    progress.advance(1)?;

    // The `.html` extension enables escaping of every value that the template does not mark safe.
    let html = minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("../../../assets/report.html"),
        minijinja::value::Serde(page),
    );
    writer.write_all(html.map_err(io::Error::other)?.as_bytes())
}

fn detect_anomalies(
    selection: &Selection,
    progress: &ProgressTracker,
) -> io::Result<Vec<Option<Anomaly>>> {
    let scored_run = selection.scored_run;
    let mut inspected_steps = selection.counted_steps.clone();
    inspected_steps.retain(|index| scored_run.needs_screen_finding(*index));
    progress.add_work(inspected_steps.len());
    let mut screens = ScreenFindings::default();
    for batch in inspected_steps.chunks(INSPECTION_BATCH_SIZE) {
        let findings = scored_run.inspect_screens(batch, &ImageSource::decode);
        findings.into_iter().for_each(|finding| screens.insert(finding));
        progress.advance(batch.len())?;
    }
    let mut anomalies = vec![None; scored_run.scores.len()];
    for index in &selection.counted_steps {
        anomalies[*index] = Anomaly::detect(scored_run, *index, &screens);
    }
    Ok(anomalies)
}

/// The title, the totals and the metrics.
fn build_summary(context: &ReportContext) -> Value {
    let ReportContext { selection, scored_run, .. } = context;
    let steps = &selection.counted_steps;
    let tables: Vec<_> = compute_breakdowns(scored_run, steps).iter().map(build_table).collect();
    let legend = [Role::Predicted, Role::Converted, Role::Executed, Role::Target]
        .map(|role| json!({"color": svg::format_color(role.color()), "label": role.label()}));
    let anomaly_count = context.anomalies.iter().flatten().count();
    let mut summary = json!({
        "title": scored_run.run.name(),
        "totals": [
            selection.describe_episodes(),
            Some(format!("{}, {} with an anomaly.", pluralize(steps.len(), "step"), format_count(anomaly_count))),
            selection.describe_labels(),
        ],
        "unreadable": describe_unreadable_input(scored_run),
        "headings": Metrics::HEADINGS,
        "tables": tables,
        "legend": legend,
    });
    context.redactor.redact_json(&mut summary);
    summary
}

fn build_table(breakdown: &Breakdown) -> Value {
    let build_row =
        |row: &BreakdownRow| json!({"label": row.label, "cells": row.metrics.format_cells()});
    let rows: Vec<_> = breakdown.rows.iter().map(build_row).collect();
    json!({"title": breakdown.title, "rows": rows})
}

/// At most `limit` step cards: of the failures, else of the anomalies, else of any steps.
fn build_details(context: &ReportContext, limit: usize) -> Value {
    let ReportContext { selection, scored_run, anomalies, redactor, .. } = context;
    let filter_steps = |predicate: &dyn Fn(usize) -> bool| -> Vec<_> {
        selection.counted_steps.iter().copied().filter(|index| predicate(*index)).collect()
    };
    let failures = filter_steps(&|index| scored_run.scores[index].outcome.is_failure());
    let anomalous_steps = filter_steps(&|index| anomalies[index].is_some());
    let (heading, steps) = if !failures.is_empty() {
        ("Misses and failures", &failures)
    } else if !anomalous_steps.is_empty() {
        ("Steps with an anomaly", &anomalous_steps)
    } else {
        ("Steps", &selection.counted_steps)
    };
    let cards: Vec<_> = (select_notable_steps(scored_run, steps, limit).into_par_iter())
        .map(|index| StepCard::new(scored_run, index, redactor).with_anomaly(anomalies[index]))
        .collect();
    json!({"heading": heading, "shown": format_share(cards.len(), steps.len()), "cards": cards})
}

/// `60 of 1,380`.
fn format_share(shown_count: usize, total: usize) -> String {
    format!("{} of {}", format_count(shown_count), format_count(total))
}

impl ReportContext<'_> {
    /// Redacts `text`, and then cuts it to `max_length` bytes, which could hide a secret's shape.
    fn shorten_text(&self, text: &str, max_length: usize) -> String {
        let mut text = self.redactor.redact(text.trim());
        if text.len() > max_length {
            text.truncate(text.floor_char_boundary(max_length));
            text.push('…');
        }
        text
    }
}

/// Encodes `pixels` as a base64 JPEG.
fn encode_jpeg(pixels: RgbaImage) -> io::Result<String> {
    let mut bytes = Vec::new();
    DynamicImage::from(pixels)
        .into_rgb8()
        .write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))
        .map_err(io::Error::other)?;
    Ok(BASE64_STANDARD.encode(bytes))
}
