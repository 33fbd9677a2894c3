//! Steps and screenshot sizes that the diagnosed space does not explain.

use std::{collections::BTreeMap, slice};

use serde::Serialize;

use super::{Diagnosis, Finding, MAX_OUTLIER_COUNT, OutlierReason, StepCount, Verdict, diagnose};
use crate::{
    analysis::Sample,
    geometry::{CoordinateUnit, Image, Point, Size, Space, Vector},
    model::Run,
};

/// A miss with a lower log-likelihood ratio is an outlier.
const MIN_INLIER_LOG_LIKELIHOOD: f64 = 1.5;
/// Minimum number of outliers on a screenshot size for the size to be reported.
const MIN_SIZE_OUTLIER_COUNT: usize = 3;
/// Minimum ratio of outliers to inliers on a screenshot size for the size to be reported.
const MIN_SIZE_OUTLIER_RATIO: usize = 5;
const MAX_REPORTED_SIZE_COUNT: usize = 4;
/// Above this fraction of outliers, they are grounding errors rather than exceptions.
const MAX_RARE_FRACTION: f64 = 0.25;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outlier {
    /// The step's index in the run, from 0.
    pub step: usize,
    pub reason: OutlierReason,
}

#[derive(Default)]
struct SizeCounts {
    inliers: usize,
    outliers: usize,
}

/// The spaces that result from applying `space` to step `index` with the previous screenshot's size.
pub fn list_stale_size_spaces(run: &Run, index: usize, space: Space) -> Vec<Space> {
    let Some(previous_size) = run.previous_step(index).and_then(|step| step.size) else {
        return Vec::new();
    };
    if run.steps[index].size.is_none_or(|size| size == previous_size) {
        return Vec::new();
    }
    let Ok(mapping) = space.mapping_for(previous_size) else { return Vec::new() };
    let [model_width, model_height] = mapping.model_size();
    let [width, height] = previous_size.to_f64_array();
    let units = [
        CoordinateUnit::Grid([model_width, model_height]),
        CoordinateUnit::Scale([model_width / width, model_height / height]),
    ];
    units
        .into_iter()
        .filter(|unit| *unit != CoordinateUnit::Scale([1.0; 2]) && *unit != space.unit)
        .map(Space::from_unit)
        .collect()
}

/// Adds the outliers under the diagnosed space, if there is one.
pub fn add_outliers(diagnosis: &mut Diagnosis, samples: &[Sample], run: &Run) {
    let Some(space) = diagnosis.space else { return };
    let mut outliers = Vec::new();
    let mut counts_by_size = BTreeMap::<Size, SizeCounts>::new();
    for (sample, point) in Sample::project(samples, &space) {
        let counts = counts_by_size.entry(sample.size).or_default();
        if !sample.is_hit_by(point)
            && sample.log_likelihood_ratio(point) < MIN_INLIER_LOG_LIKELIHOOD
        {
            counts.outliers += 1;
            outliers.push((sample, point));
        } else {
            counts.inliers += 1;
        }
    }

    let mut outlier_sizes = Vec::new();
    let suspect_sizes = counts_by_size.iter().filter(|(_, counts)| {
        counts.outliers >= MIN_SIZE_OUTLIER_COUNT
            && counts.outliers >= MIN_SIZE_OUTLIER_RATIO * counts.inliers
    });
    for (&size, counts) in suspect_sizes.take(MAX_REPORTED_SIZE_COUNT) {
        let steps = StepCount { count: counts.outliers, total: counts.inliers + counts.outliers };
        // The size is an exception only if most samples of the other sizes are inliers.
        if (outliers.len() - steps.count) * 2 < samples.len() - steps.total {
            let space = find_space_for_size(samples, size, space);
            diagnosis.findings.push(Finding::OutlierSize { size, steps, space });
            outlier_sizes.push(size);
        }
    }

    let are_outliers_rare = outliers.len() as f64 <= MAX_RARE_FRACTION * samples.len() as f64;
    let explain_outlier = |(sample, point): (&Sample, Point<Image>)| {
        let reason = if outlier_sizes.contains(&sample.size) {
            OutlierReason::OutlierSize(sample.size)
        } else if hits_with_stale_size(sample, space, run) {
            OutlierReason::StaleSize
        } else if are_outliers_rare {
            classify_residual(sample, point)
        } else {
            return None;
        };
        Some(Outlier { step: sample.step, reason })
    };
    diagnosis.outliers =
        outliers.into_iter().filter_map(explain_outlier).take(MAX_OUTLIER_COUNT).collect();
}

/// The space other than `current` that explains the samples of one screenshot `size`.
fn find_space_for_size(samples: &[Sample], size: Size, current: Space) -> Option<Space> {
    let samples: Vec<_> = samples.iter().filter(|sample| sample.size == size).cloned().collect();
    let diagnosis = diagnose(&samples, current, &[]);
    if diagnosis.verdict == Verdict::WrongSpace { diagnosis.space } else { None }
}

fn hits_with_stale_size(sample: &Sample, space: Space, run: &Run) -> bool {
    list_stale_size_spaces(run, sample.step, space).iter().any(|stale_space| {
        Sample::project(slice::from_ref(sample), stale_space)
            .any(|(_, point)| sample.is_hit_by(point))
    })
}

fn classify_residual(sample: &Sample, point: Point<Image>) -> OutlierReason {
    let residual = point - sample.center;
    if sample.is_hit_by(point - Vector::new(0.0, residual.y)) {
        OutlierReason::VerticalOffset(residual.y)
    } else {
        OutlierReason::FarFromTarget(residual.length())
    }
}
