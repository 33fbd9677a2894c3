//! Combines a probe's results for all sizes into a coordinate space and advice.

use serde::Serialize;

use super::{
    Client,
    probe_size::{Measurements, ProbeVerdict, SizeReport},
};
use crate::{
    analysis::diagnose,
    geometry::{Preset, Space, format_number},
};

const TABLE_HEADER: [&str; 7] = ["Endpoint", "Size", "Tokens", "kX", "kY", "Inliers", "Verdict"];
const EMPTY_CELL: &str = "–";

/// The result for one endpoint.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProbeReport {
    /// The endpoint's name.
    pub endpoint: String,
    /// The coordinate space that explains every size, if one does.
    pub space: Option<Space>,
    pub sizes: Vec<SizeReport>,
    /// The conclusion, then a warning if it contradicts the model's preset.
    pub advice: Vec<String>,
}

impl ProbeReport {
    pub(super) fn new(client: &Client, measurements: Vec<Measurements>) -> Self {
        let mut sizes = Vec::new();
        let mut inliers = Vec::new();
        for result in measurements.into_iter().map(Measurements::into_result) {
            sizes.push(result.report);
            inliers.extend(result.inliers);
        }
        let preset = Preset::for_model(&client.endpoint.model);
        let preset_space = preset.map(|preset| Space::from(preset.unit));
        let space = (diagnose(&inliers, Space::PIXELS, preset_space.as_slice()).candidates.iter())
            .map(|candidate| candidate.space)
            .find(|space| sizes.iter().all(|size| size.is_explained_by(space)));
        let mut advice = vec![describe_conclusion(space, &sizes)];
        advice.extend(preset.and_then(|preset| describe_preset_mismatch(preset, &sizes)));
        Self { endpoint: client.name.clone(), space, sizes, advice }
    }

    /// A header, then a row for each endpoint and size. Each k has twice its standard error.
    pub fn to_table(reports: &[Self]) -> Vec<Vec<String>> {
        let mut rows = vec![TABLE_HEADER.map(String::from).into()];
        for report in reports {
            rows.extend(report.sizes.iter().map(|size| format_row(&report.endpoint, size)));
        }
        rows
    }
}

fn format_row(endpoint_name: &str, report: &SizeReport) -> Vec<String> {
    let [kx, ky] = match report.estimates() {
        Some(estimates) => estimates.map(|estimate| estimate.to_string()),
        None => [EMPTY_CELL; 2].map(String::from),
    };
    let axis_order = if report.y_first { ", y first" } else { "" };
    vec![
        endpoint_name.into(),
        report.size.to_string(),
        report.input_tokens.map_or(EMPTY_CELL.into(), |count| count.to_string()),
        kx,
        ky,
        format!("{} of {}", report.inlier_count, report.request_count),
        format!("{}{axis_order}", <&str>::from(report.verdict)),
    ]
}

fn describe_conclusion(space: Option<Space>, reports: &[SizeReport]) -> String {
    match space {
        Some(space) if space == Space::PIXELS => {
            "The predictions are in the image's own pixels at every size that was tried.".into()
        }
        Some(space) => format!("The predictions are {} ({space}).", space.describe()),
        None => match reports.iter().find(|report| report.kx.is_none()) {
            Some(report) if report.verdict == ProbeVerdict::Failed => {
                let message = report.error.as_deref().unwrap_or("too few requests got a response");
                format!("The endpoint failed at {}: {message}", report.size)
            }
            Some(report) => format!(
                "At {} no single scale fits the predictions. That is a grounding error, and no \
                 setting will fix it.",
                report.size
            ),
            None => "No one rule explains every size. Use the kX and kY of the size that you send."
                .into(),
        },
    }
}

/// Whether the probe's request for pixels accounts for `report`, whatever the model's default.
fn is_explained_by_prompt(preset: &Preset, report: &SizeReport) -> bool {
    match report.verdict {
        ProbeVerdict::Unmodified => true,
        // A grid preset does not state the size of the image that the model sees.
        ProbeVerdict::Downscaled => preset.unit.is_relative(),
        _ => false,
    }
}

fn describe_preset_mismatch(preset: &Preset, reports: &[SizeReport]) -> Option<String> {
    if preset.unconfirmed.is_some() {
        return None;
    }
    // A preset does not state the axis order.
    let to_space = |report: &SizeReport| Space { y_first: report.y_first, ..preset.unit.into() };
    let report = reports.iter().find(|report| {
        report.kx.is_some()
            && !report.is_explained_by(&to_space(report))
            && !is_explained_by_prompt(preset, report)
    })?;
    let space = to_space(report);
    let actual = format_number(report.kx?, 3);
    let expected = (report.compute_expected_scale(&space))
        .map_or("another scale".into(), |[kx, _]| format_number(kx, 3));
    Some(format!(
        "This does not match the model's name. {} should give kX = {expected} at {}, and this \
         endpoint gives {actual}, so it may serve another model or resize images in transit. Try \
         another endpoint first. If you must keep this one, apply the correction.",
        preset.models, report.size,
    ))
}
