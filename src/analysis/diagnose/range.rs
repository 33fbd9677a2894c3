//! Evidence from the magnitude of the predicted numbers, for steps that offer nothing else.

use super::{Finding, MIN_SAMPLE_COUNT, Prior, priors::list_common_spaces};
use crate::{
    geometry::{Model, Point, Size, Space},
    model::Step,
};

/// Log-likelihood penalty per out-of-bounds click.
const OUT_OF_BOUNDS_PENALTY: f64 = 4.0;
/// Bound on the magnitude of one click's range log-likelihood.
const MAX_LOG_LIKELIHOOD: f64 = 3.0;
/// Weight of a positive log-likelihood. Clicks cluster at the top left in any space, so small
/// coordinates are weak evidence for a small range.
const GAIN_WEIGHT: f64 = 0.5;
/// The grids that a small range is evidence for. A resize shrinks the range too, but a grid
/// explains that equally well.
const COMMON_GRID_SIZES: [f64; 3] = [1.0, 100.0, 1000.0];

const CURRENT_SPACE_PENALTY: f64 = -1.0;
const HINT_PENALTY: f64 = 1.0;
const SWAPPED_GRID_PENALTY: f64 = 2.0;
/// Factor on the prior penalties, since the evidence is weak.
const PENALTY_WEIGHT: f64 = 2.0;
/// A screenshot's long side must exceed this for coordinates up to 1000 to suggest a grid.
const GRID_RANGE_MIN_SIDE: u32 = 1250;

/// A prediction on a screenshot of known size.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub point: Point<Model>,
    pub size: Size,
}

impl Prediction {
    pub fn from_step(step: &Step) -> Option<Self> {
        Some(Self { point: step.action.primary_point()?, size: step.size? })
    }
}

/// The log-likelihood ratio of `space` against pixels that are all in bounds.
pub fn compute_log_likelihood(predictions: &[Prediction], space: &Space) -> f64 {
    let mut out_of_bounds_penalty = 0.0;
    let mut range = 0.0;
    for same_size in predictions.chunk_by(|a, b| a.size == b.size) {
        let size = same_size[0].size;
        let out_of_bounds_count = count_out_of_bounds(same_size, space);
        out_of_bounds_penalty += OUT_OF_BOUNDS_PENALTY * out_of_bounds_count as f64;
        if let Ok(mapping) = space.mapping_for(size) {
            let [width, height] = mapping.model_size();
            let log_ratio = (size.area() / (width * height))
                .ln()
                .clamp(-MAX_LOG_LIKELIHOOD, MAX_LOG_LIKELIHOOD);
            let weight = if log_ratio > 0.0 { GAIN_WEIGHT } else { 1.0 };
            range += weight * log_ratio * (same_size.len() - out_of_bounds_count) as f64;
        }
    }
    let can_gain = space.unit.coord_scale().is_some_and(|size| COMMON_GRID_SIZES.contains(&size));
    (if can_gain { range } else { range.min(0.0) }) - out_of_bounds_penalty
}

pub fn count_out_of_bounds(predictions: &[Prediction], space: &Space) -> usize {
    let count_in_chunk = |same_size: &[Prediction]| {
        let Ok(mapping) = space.mapping_for(same_size[0].size) else { return same_size.len() };
        let is_outside = |prediction: &&Prediction| {
            !prediction.size.contains(mapping.image_from_model(prediction.point))
        };
        same_size.iter().filter(is_outside).count()
    };
    predictions.chunk_by(|a, b| a.size == b.size).map(count_in_chunk).sum()
}

/// The few spaces that a range can tell apart. `current` is first.
pub fn list_priors(current: Space, hints: &[Space]) -> Vec<Prior> {
    let mut priors = vec![Prior::new(current, CURRENT_SPACE_PENALTY)];
    priors.extend(
        list_common_spaces().map(|prior| Prior::new(prior.space, PENALTY_WEIGHT * prior.penalty)),
    );
    priors.push(Prior::new(Space { y_first: true, ..Space::grid(1000.0) }, SWAPPED_GRID_PENALTY));
    priors.extend(hints.iter().map(|space| Prior::new(*space, HINT_PENALTY)));
    priors
}

pub fn check_grid_range(predictions: &[Prediction]) -> Option<Finding> {
    let size = predictions.first()?.size;
    let coordinates = predictions.iter().flat_map(|prediction| prediction.point.to_array());
    let max_coordinate = coordinates.fold(0.0, f64::max);
    let suggests_grid = predictions.len() >= MIN_SAMPLE_COUNT
        && (100.0..=1000.0).contains(&max_coordinate)
        && size.width().max(size.height()) > GRID_RANGE_MIN_SIDE;
    suggests_grid.then_some(Finding::GridRange { max_coordinate, size })
}
