//! Estimates kX, kY and an offset from samples.

use std::{fmt, ops::Range};

use serde::Serialize;

use super::{
    Sample,
    fit::{Intercept, Line, Observation},
};
use crate::geometry::{CoordinateUnit, Size, Space, Vector};

/// The plausible scale factors between predicted units and pixels.
pub(super) const SCALE_RANGE: Range<f64> = 1e-6..1e6;
const MAX_FITTED_SAMPLE_COUNT: usize = 5000;
/// Minimum number of samples from which to detect that y comes first.
const MIN_SWAP_SAMPLE_COUNT: usize = 3;

/// A space explains a fit if it accounts for this fraction of its inliers.
const MIN_EXPLAINED_FRACTION: f64 = 0.75;

/// An estimated parameter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    /// The standard error, or `None` if there are too few samples.
    pub error: Option<f64>,
}

/// The value with twice its standard error, to the formatter's precision.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(3);
        write!(f, "{:.digits$}", self.value)?;
        self.error.iter().try_for_each(|error| write!(f, " ± {:.digits$}", 2.0 * error))
    }
}

/// A robust fit of `predicted = k * (pixel - offset)` on each axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// Predicted units for each pixel, along x and y, on a screenshot of [`Self::size`].
    pub k: [Estimate; 2],
    /// The pixel that a predicted zero lands on.
    pub offset: [Estimate; 2],
    /// Whether predictions give y first.
    pub y_first: bool,
    /// Whether predictions are on a grid, so that k changes with the screenshot's size.
    pub is_grid: bool,
    /// The size of the first sample's screenshot.
    pub size: Size,
    /// Whether each sample is an inlier.
    pub inliers: Vec<bool>,
}

/// The discrete choices of a calibration.
#[derive(Clone, Copy)]
struct Form {
    is_grid: bool,
    y_first: bool,
}

/// In order of increasing complexity.
const FORMS: [Form; 4] = [
    Form { is_grid: false, y_first: false },
    Form { is_grid: true, y_first: false },
    Form { is_grid: false, y_first: true },
    Form { is_grid: true, y_first: true },
];

impl Calibration {
    /// Returns the fit with the most inliers, or `None` unless both axes have a positive scale.
    pub fn fit(samples: &[Sample], intercept: Intercept) -> Option<Self> {
        let size = samples.first()?.size;
        let has_mixed_sizes = samples.iter().any(|sample| sample.size != size);
        FORMS
            .into_iter()
            .filter(|form| !form.is_grid || has_mixed_sizes)
            .filter(|form| !form.y_first || samples.len() >= MIN_SWAP_SAMPLE_COUNT)
            .filter_map(|form| Self::fit_form(samples, intercept, size, form))
            // `max_by_key` returns the last maximum, which must be the simplest form.
            .rev()
            .max_by_key(Self::inlier_count)
    }

    fn fit_form(samples: &[Sample], intercept: Intercept, size: Size, form: Form) -> Option<Self> {
        let Form { is_grid, y_first } = form;
        let observe_axis = |sample: &Sample, axis: usize| {
            let size_ratio = if is_grid {
                sample.size.to_f64_array()[axis] / size.to_f64_array()[axis]
            } else {
                1.0
            };
            let predicted = if y_first { sample.predicted.yx() } else { sample.predicted };
            Observation {
                x: predicted.to_array()[axis] * size_ratio,
                y: sample.center.to_array()[axis],
                tolerance: sample.tolerance().hypot(sample.compute_spread()[axis]),
            }
        };
        let fit_axis = |axis| {
            let points: Vec<_> = super::subsample_evenly(samples, MAX_FITTED_SAMPLE_COUNT)
                .map(|sample| observe_axis(sample, axis))
                .collect();
            Line::fit(&points, intercept).filter(|line| SCALE_RANGE.contains(&line.slope))
        };
        let lines = [fit_axis(0)?, fit_axis(1)?];
        let is_inlier =
            |sample| (0..2).all(|axis| lines[axis].is_inlier(&observe_axis(sample, axis)));
        Some(Self {
            k: lines.map(|line| Estimate {
                value: 1.0 / line.slope,
                error: line.standard_errors.map(|errors| errors.slope / line.slope.powi(2)),
            }),
            offset: lines.map(|line| Estimate {
                value: line.intercept,
                error: line.standard_errors.map(|errors| errors.intercept),
            }),
            inliers: samples.iter().map(is_inlier).collect(),
            y_first,
            is_grid,
            size,
        })
    }

    pub fn inlier_count(&self) -> usize {
        self.inliers.iter().filter(|is_inlier| **is_inlier).count()
    }

    /// Whether `space` puts nearly all inliers among `samples`, which were fitted, at their targets.
    pub fn is_explained_by(&self, space: &Space, samples: &[Sample]) -> bool {
        let explained = Sample::project(samples, space).filter(|(sample, point)| {
            sample.is_hit_by(*point) || point.distance_to(sample.center) <= sample.tolerance()
        });
        explained.count() as f64 >= MIN_EXPLAINED_FRACTION * self.inlier_count() as f64
    }

    /// The fit as a space, with the offset rounded to a tenth of a pixel.
    pub fn space(&self) -> Space {
        let k = self.k.map(|k| k.value);
        let unit = if self.is_grid {
            let [width, height] = self.size.to_f64_array();
            CoordinateUnit::Grid([k[0] * width, k[1] * height].map(round_to_significant_digits))
        } else {
            CoordinateUnit::Scale(k.map(round_to_significant_digits))
        };
        let offset = Vector::from(self.offset.map(|offset| (offset.value * 10.0).round() / 10.0));
        Space { y_first: self.y_first, offset, ..unit.into() }
    }
}

/// Rounds `value` to four significant digits, to keep a fitted space's notation short.
pub(super) fn round_to_significant_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
