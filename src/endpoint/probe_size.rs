//! Estimates the scale k of a probe's predictions for one image size.

use std::mem;

use serde::Serialize;

use super::{NoAnswer, probe::INITIAL_BATCH_SIZE, trial::Trial};
use crate::{
    analysis::{Calibration, Estimate, Sample, fit::Intercept},
    geometry::{Size, Space},
};

/// Maximum standard error of a converged k.
const MAX_CONVERGED_ERROR: f64 = 0.0026;
/// A standard error from n inliers is inflated by 1 + this / n, since it is itself an estimate.
const SMALL_SAMPLE_CORRECTION: f64 = 4.0;
const MIN_SAMPLE_COUNT: usize = 3;
const MIN_CONVERGED_INLIER_COUNT: usize = 5;
/// Number of responses after which a size that has no fit gets no more requests.
const MAX_INCONSISTENT_RESPONSE_COUNT: usize = 12;

/// Number of standard errors that a verdict treats as noise.
const VERDICT_ERROR_MULTIPLE: f64 = 3.0;
/// Maximum distance of an unmodified k from 1, unless the noise is larger.
const UNIT_SCALE_TOLERANCE: f64 = 0.0125;
/// Maximum relative difference between kX and kY of a uniform scale, in addition to the noise.
const UNIFORM_SCALE_TOLERANCE: f64 = 0.04;
/// A smaller k indicates a grid, not a resized image.
const MIN_DOWNSCALE_FACTOR: f64 = 0.05;

/// Maximum relative difference between k and a space's scale, in addition to the noise.
const SCALE_TOLERANCE: f64 = 0.007;
/// Lower bound of the k that [`SCALE_TOLERANCE`] is relative to.
const MIN_TOLERANCE_BASE: f64 = 0.5;
/// Number of standard errors that a comparison with a space treats as noise.
const MATCH_ERROR_MULTIPLE: f64 = 4.0;
/// Maximum offset, in pixels, of a mapping that counts as a pure scale.
const MAX_PURE_SCALE_OFFSET: f64 = 3.0;

/// What an endpoint does to images of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProbeVerdict {
    /// Predictions are in the image's pixels.
    Unmodified,
    /// Predictions are in the pixels of a smaller copy.
    Downscaled,
    /// Predictions are on a grid, swapped or enlarged.
    Rescaled,
    /// No single scale fits the predictions.
    Inconsistent,
    /// Too few requests got a response with a point.
    Failed,
}

/// The result for one image size.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SizeReport {
    pub size: Size,
    /// Predicted units per horizontal pixel, if one scale fits.
    pub kx: Option<f64>,
    /// Predicted units per vertical pixel, if one scale fits.
    pub ky: Option<f64>,
    pub verdict: ProbeVerdict,
    /// Of `kx` and `ky`.
    #[serde(rename = "errors")]
    pub standard_errors: [Option<f64>; 2],
    /// Whether predictions list y before x.
    pub y_first: bool,
    #[serde(rename = "requests")]
    pub request_count: usize,
    #[serde(rename = "used")]
    pub inlier_count: usize,
    /// As the endpoint reports it. It does not affect the verdict.
    #[serde(rename = "tokens")]
    pub input_tokens: Option<u64>,
    /// The model name that the endpoint reports.
    pub echoed_model: Option<String>,
    /// The message of the latest failure, or the reason that the responses have no point.
    pub error: Option<String>,
}

/// The responses for one size so far.
pub(super) struct Measurements {
    samples: Vec<Sample>,
    response_count: usize,
    no_answers: Vec<NoAnswer>,
    has_permanent_failure: bool,
    report: SizeReport,
}

pub(super) struct SizeResult {
    pub report: SizeReport,
    pub inliers: Vec<Sample>,
}

impl Measurements {
    pub fn new(size: Size) -> Self {
        let report = SizeReport {
            size,
            kx: None,
            ky: None,
            verdict: ProbeVerdict::Failed,
            standard_errors: [None; 2],
            y_first: false,
            request_count: 0,
            inlier_count: 0,
            input_tokens: None,
            echoed_model: None,
            error: None,
        };
        Self {
            samples: Vec::new(),
            response_count: 0,
            no_answers: Vec::new(),
            has_permanent_failure: false,
            report,
        }
    }

    pub fn add_trial(&mut self, trial: &Trial) {
        let response = &trial.exchange.response;
        self.report.request_count += 1;
        self.report.input_tokens = response.usage.input_tokens.or(self.report.input_tokens);
        if response.model.is_some() {
            self.report.echoed_model.clone_from(&response.model);
        }
        match &trial.exchange.failure {
            Some(failure) => self.report.error = Some(failure.message().into()),
            None => self.response_count += 1,
        }
        self.has_permanent_failure |= trial.exchange.is_permanent_failure;
        self.no_answers.extend(trial.no_answer.clone());
        self.samples.extend(Sample::from_step(0, &trial.step));
    }

    /// Returns the fit, if most samples are inliers.
    fn fit_scale(&self) -> Option<Calibration> {
        Calibration::fit(&self.samples, Intercept::Zero).filter(|fit| {
            fit.inlier_count() >= MIN_SAMPLE_COUNT && fit.inlier_count() * 2 > self.samples.len()
        })
    }

    /// Whether no request has returned a point, and none is likely to.
    pub fn should_abort(&self) -> bool {
        self.samples.is_empty() && self.no_answers.len() >= INITIAL_BATCH_SIZE
            || self.response_count == 0
                && (self.has_permanent_failure || self.report.request_count >= INITIAL_BATCH_SIZE)
    }

    /// The most frequent cause of a missing answer, if too few answers remain to judge the model.
    fn find_main_cause(&self) -> Option<&NoAnswer> {
        let answer_count = self.response_count - self.no_answers.len();
        let failure_count = self.report.request_count - self.response_count;
        let has_enough_answers =
            answer_count >= MIN_SAMPLE_COUNT && answer_count > self.no_answers.len();
        if has_enough_answers || failure_count > self.no_answers.len() {
            return None;
        }
        self.no_answers.iter().max_by_key(|cause| {
            let is_same_kind =
                |other: &&NoAnswer| mem::discriminant(*other) == mem::discriminant(*cause);
            self.no_answers.iter().filter(is_same_kind).count()
        })
    }

    pub fn has_converged(&self) -> bool {
        if self.should_abort() {
            return true;
        }
        let Some(fit) = self.fit_scale() else {
            return self.response_count >= MAX_INCONSISTENT_RESPONSE_COUNT;
        };
        let inflation = 1.0 + SMALL_SAMPLE_CORRECTION / fit.inlier_count() as f64;
        let is_precise =
            |k: &Estimate| k.error.is_some_and(|error| error * inflation <= MAX_CONVERGED_ERROR);
        fit.inlier_count() >= MIN_CONVERGED_INLIER_COUNT && fit.k.iter().all(is_precise)
    }

    pub fn into_result(self) -> SizeResult {
        let Some(fit) = self.fit_scale() else {
            let cause = self.find_main_cause().map(|cause| {
                let no_answer_count = self.no_answers.len();
                format!(
                    "{no_answer_count} of {} responses are unusable: {cause}",
                    self.response_count
                )
            });
            let verdict = if cause.is_some() || self.samples.len() < MIN_SAMPLE_COUNT {
                ProbeVerdict::Failed
            } else {
                ProbeVerdict::Inconsistent
            };
            let report = SizeReport { verdict, error: cause.or(self.report.error), ..self.report };
            return SizeResult { report, inliers: Vec::new() };
        };
        let [kx, ky] = fit.k;
        let report = SizeReport {
            kx: Some(kx.value),
            ky: Some(ky.value),
            verdict: if fit.y_first { ProbeVerdict::Rescaled } else { classify_scale(fit.k) },
            standard_errors: [kx.error, ky.error],
            y_first: fit.y_first,
            inlier_count: fit.inlier_count(),
            ..self.report
        };
        let inliers = (self.samples.into_iter().zip(fit.inliers))
            .filter_map(|(sample, is_inlier)| is_inlier.then_some(sample))
            .collect();
        SizeResult { report, inliers }
    }
}

fn classify_scale([kx, ky]: [Estimate; 2]) -> ProbeVerdict {
    let noise = VERDICT_ERROR_MULTIPLE * kx.error.unwrap_or(0.0).hypot(ky.error.unwrap_or(0.0));
    let is_unit = |k: Estimate| (k.value - 1.0).abs() <= noise.max(UNIT_SCALE_TOLERANCE);
    let is_uniform = (kx.value - ky.value).abs() <= UNIFORM_SCALE_TOLERANCE * kx.value + noise;
    if is_unit(kx) && is_unit(ky) {
        ProbeVerdict::Unmodified
    } else if is_uniform && kx.value.max(ky.value) < 1.0 && kx.value > MIN_DOWNSCALE_FACTOR {
        ProbeVerdict::Downscaled
    } else {
        ProbeVerdict::Rescaled
    }
}

impl SizeReport {
    pub(super) fn estimates(&self) -> Option<[Estimate; 2]> {
        let [x_error, y_error] = self.standard_errors;
        Some([
            Estimate { value: self.kx?, error: x_error },
            Estimate { value: self.ky?, error: y_error },
        ])
    }

    /// Returns kX and kY of `space` at this size, if it is a pure scale with the same axis order.
    pub(super) fn compute_expected_scale(&self, space: &Space) -> Option<[f64; 2]> {
        let axes = space.mapping_for(self.size).ok()?.affine();
        let is_pure_scale = axes.iter().all(|axis| axis.offset.abs() < MAX_PURE_SCALE_OFFSET);
        let is_y_first = axes[0].source_axis == 1;
        (is_pure_scale && is_y_first == self.y_first).then(|| axes.map(|axis| 1.0 / axis.scale))
    }

    pub(super) fn is_explained_by(&self, space: &Space) -> bool {
        let (Some(estimates), Some(expected)) =
            (self.estimates(), self.compute_expected_scale(space))
        else {
            return false;
        };
        estimates.into_iter().zip(expected).all(|(k, expected)| {
            let noise = MATCH_ERROR_MULTIPLE * k.error.unwrap_or(0.0);
            (k.value - expected).abs() <= SCALE_TOLERANCE * k.value.max(MIN_TOLERANCE_BASE) + noise
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_are_classified() {
        for (scale, expected) in [
            ([1.0, 0.99], ProbeVerdict::Unmodified),
            ([0.758, 0.758], ProbeVerdict::Downscaled),
            ([0.52, 0.93], ProbeVerdict::Rescaled),
            ([0.001, 0.001], ProbeVerdict::Rescaled),
        ] {
            let actual = classify_scale(scale.map(|value| Estimate { value, error: None }));
            assert_eq!(actual, expected, "{scale:?}");
        }
    }

    #[test]
    fn report_keeps_its_released_keys() {
        let report = serde_json::json!(Measurements::new(Size::new(2, 1)).into_result().report);
        let keys: Vec<_> = report.as_object().unwrap().keys().map(String::as_str).collect();
        let expected = "size kx ky verdict errors y_first requests used tokens echoed_model error";
        assert_eq!(keys.join(" "), expected);
    }
}
