//! The one likelihood that targets, elements, screenshots and the range of the numbers join.

use serde::Serialize;

use super::{
    click::Click,
    range::{self, Prediction},
};
use crate::{
    analysis::{Sample, subsample_evenly},
    geometry::{Image, Point, Space},
    vision::Precision,
};

/// Cap on the effective sample size. Without it, a model's slightest bias outweighs any penalty.
const MAX_EFFECTIVE_SAMPLE_COUNT: f64 = 400.0;
/// The same cap on the predictions that add only their range to some targets.
const MAX_EFFECTIVE_RANGE_COUNT: f64 = 10.0;
/// The prior probability of each of [`Precision::ALL`].
const PRECISION_PRIORS: [f64; 4] = [0.4, 0.3, 0.2, 0.1];
/// Maximum number of samples or bare predictions on which two spaces are compared.
const MAX_COMPARED_COUNT: usize = 60;

/// A kind of evidence, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    Targets,
    Elements,
    Screenshots,
    Range,
}

/// A log-likelihood in two parts.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogLikelihood {
    /// From where the clicks land. Uniformly random clicks score about zero.
    pub content: f64,
    /// From the change of variables between predicted units and pixels.
    pub jacobian: f64,
}

impl LogLikelihood {
    pub fn total(self) -> f64 {
        self.content + self.jacobian
    }
}

/// Independent observations. Each step is in one of the lists.
#[derive(Default)]
pub struct Evidence {
    /// Predictions with a target, on a screen of unknown content.
    pub samples: Vec<Sample>,
    pub clicks: Vec<Click>,
    /// Predictions with nothing but their range.
    pub predictions: Vec<Prediction>,
}

impl Evidence {
    /// Every observation that has a target, sorted by screenshot size.
    pub fn list_samples(&self) -> Vec<Sample> {
        let mut samples = self.samples.clone();
        samples.extend(self.clicks.iter().filter_map(|click| click.sample.clone()));
        samples.sort_by_key(|sample| sample.size);
        samples
    }

    pub fn has_only_range(&self) -> bool {
        self.samples.is_empty() && self.clicks.is_empty()
    }

    pub fn list_kinds(&self) -> Vec<EvidenceKind> {
        let has_click = |predicate: fn(&Click) -> bool| self.clicks.iter().any(predicate);
        let has_targets = !self.samples.is_empty() || has_click(|click| click.sample.is_some());
        let kinds = [
            (EvidenceKind::Targets, has_targets),
            (EvidenceKind::Elements, has_click(|click| click.elements.is_some())),
            (EvidenceKind::Screenshots, has_click(|click| click.features.is_some())),
            (EvidenceKind::Range, !self.clicks.is_empty() || !self.predictions.is_empty()),
        ];
        kinds.into_iter().filter(|(_, is_used)| *is_used).map(|(kind, _)| kind).collect()
    }

    pub fn compute_log_likelihood(&self, space: &Space) -> LogLikelihood {
        let mut likelihood = self.compute_click_log_likelihood(space);
        likelihood.content += compute_sample_log_likelihood(&self.samples, space);
        let range = range::compute_log_likelihood(&self.predictions, space);
        if self.has_only_range() {
            likelihood.content += range;
        } else {
            let weight = (MAX_EFFECTIVE_RANGE_COUNT / self.predictions.len() as f64).min(1.0);
            likelihood.jacobian += weight * range;
        }
        likelihood
    }

    fn compute_click_log_likelihood(&self, space: &Space) -> LogLikelihood {
        if self.clicks.is_empty() {
            return LogLikelihood::default();
        }
        let mut jacobian = 0.0;
        let mut points = Vec::with_capacity(self.clicks.len());
        for same_size in self.clicks.chunk_by(|a, b| a.prediction.size == b.prediction.size) {
            let size = same_size[0].prediction.size;
            let Ok(mapping) = space.mapping_for(size) else {
                points.extend(same_size.iter().map(|_| Sample::FAR_OUT_OF_BOUNDS));
                continue;
            };
            let [x, y] = mapping.affine();
            let log_area = (x.scale * y.scale).abs().ln();
            for click in same_size {
                let point = mapping.image_from_model(click.prediction.point);
                // Leaving the frame must not be a way to escape a small area.
                jacobian += if size.contains(point) { log_area } else { log_area.min(0.0) };
                points.push(point);
            }
        }
        LogLikelihood { content: marginalize_precision(&self.clicks, &points), jacobian }
    }

    /// The predictions on which spaces are compared.
    pub fn list_reference_predictions(&self) -> Vec<Prediction> {
        let samples = subsample_evenly(&self.samples, MAX_COMPARED_COUNT);
        let mut predictions: Vec<_> = samples
            .map(|sample| Prediction { point: sample.predicted, size: sample.size })
            .collect();
        predictions.extend(self.clicks.iter().map(|click| click.prediction));
        if predictions.is_empty() {
            predictions.extend(subsample_evenly(&self.predictions, MAX_COMPARED_COUNT));
        }
        predictions
    }
}

/// The log-likelihood ratio of `samples` in `space`, against uniformly random clicks.
pub fn compute_sample_log_likelihood(samples: &[Sample], space: &Space) -> f64 {
    let sum: f64 = Sample::project(samples, space)
        .map(|(sample, point)| sample.log_likelihood_ratio(point))
        .sum();
    sum * (MAX_EFFECTIVE_SAMPLE_COUNT / samples.len() as f64).min(1.0)
}

/// The log-likelihood ratio of `clicks` at `points`. All of them share one unknown precision.
pub fn marginalize_precision(clicks: &[Click], points: &[Point<Image>]) -> f64 {
    let mut terms = PRECISION_PRIORS.map(f64::ln);
    for (click, point) in clicks.iter().zip(points) {
        for (term, precision) in terms.iter_mut().zip(Precision::ALL) {
            *term += click.compute_log_ratio(*point, precision);
        }
    }
    log_sum_exp(&terms)
}

/// `ln(Σ exp(value))`, without overflow. It is negative infinity for no values.
pub fn log_sum_exp(values: &[f64]) -> f64 {
    let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    max + values.iter().map(|value| (value - max).exp()).sum::<f64>().ln()
}

/// Where a space puts the reference predictions, as fractions of each screenshot's diagonal.
pub struct Projection(Vec<Point<Image>>);

impl Projection {
    pub fn new(predictions: &[Prediction], space: &Space) -> Self {
        let mut points = Vec::with_capacity(predictions.len());
        for same_size in predictions.chunk_by(|a, b| a.size == b.size) {
            let size = same_size[0].size;
            let mapping = space.mapping_for(size).ok();
            points.extend(same_size.iter().map(|prediction| match mapping {
                Some(mapping) => mapping.image_from_model(prediction.point) / size.diagonal(),
                None => Sample::FAR_OUT_OF_BOUNDS,
            }));
        }
        Self(points)
    }

    /// The points in pixels. `predictions` are those that were projected.
    pub fn to_pixels(&self, predictions: &[Prediction]) -> Vec<Point<Image>> {
        let pairs = self.0.iter().zip(predictions);
        pairs.map(|(point, prediction)| *point * prediction.size.diagonal()).collect()
    }

    /// Whether every point is within `tolerance` of its counterpart in `other`.
    pub fn agrees_with(&self, other: &Self, tolerance: f64) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| (*a - *b).square_length() <= tolerance * tolerance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_sum_exp_does_not_overflow() {
        assert_eq!(log_sum_exp(&[1000.0, 1000.0]), 1000.0 + 2f64.ln());
        assert_eq!(log_sum_exp(&[]), f64::NEG_INFINITY);
    }
}
