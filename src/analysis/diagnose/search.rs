//! Fits spaces to clicks that have no target, by searching over their parameters.

use super::{
    Prior,
    click::Click,
    evidence::{Projection, marginalize_precision},
    range::Prediction,
};
use crate::{
    analysis::calibrate::round_to_significant_digits,
    geometry::{CoordinateUnit, Image, Point, Resize, Space, Vector},
    vision::Precision,
};

/// The natural logarithms of the uniform scale factors that are scanned, and their step.
const LOG_SCALE_RANGE: [f64; 2] = [-1.4, 0.5];
const LOG_SCALE_STEP: f64 = 0.0025;
/// Spreads a prior weight of about 0.2 over the scanned factors.
const SCALE_PENALTY: f64 = 8.2;
/// Added for a factor that is not a whole percentage, so that a round one wins a tie.
const UNROUNDED_PENALTY: f64 = 0.5;
/// Added for a rule whose factor depends on the screenshot's size.
const RESIZE_RULE_PENALTY: f64 = 0.7;
/// Vertical offsets are scanned up to this many pixels in each direction.
const MAX_OFFSET: i32 = 160;
const OFFSET_STEP: usize = 2;
const OFFSET_PENALTY: f64 = 7.7;

/// The free refit multiplies each axis by up to `e` to this power, in either direction.
const MAX_REFIT_LOG_SCALE: f64 = 0.3;
const REFIT_LOG_SCALE_STEP: f64 = 0.006;
/// It shifts each axis by up to this fraction of the side.
const MAX_REFIT_SHIFT: f64 = 0.08;
const REFIT_SHIFT_STEP: f64 = 0.004;
/// The orders in which the axes are searched, each with the other axis held.
const AXIS_ORDERS: [[usize; 3]; 2] = [[0, 1, 0], [1, 0, 1]];
/// Maximum number of clicks in the grid search. The final adjustment uses all.
const MAX_SEARCHED_CLICK_COUNT: usize = 24;
/// The steps of the final adjustment, as fractions of the grid's.
const ADJUSTMENT_STEPS: [f64; 2] = [0.5, 0.2];

/// One-parameter families of spaces: uniform scales, resize budgets and vertical offsets.
pub fn list_scanned_spaces(clicks: &[Click], current: Space) -> Vec<Prior> {
    let sizes = clicks.iter().map(|click| click.prediction.size);
    let Some(largest) = sizes.clone().max_by(|a, b| a.area().total_cmp(&b.area())) else {
        return Vec::new();
    };
    let has_mixed_sizes = sizes.clone().any(|size| size != largest);
    let long_edge = f64::from(largest.width().max(largest.height()));
    let [min_scale, max_scale] = LOG_SCALE_RANGE.map(f64::exp);
    let percentages = (min_scale * 100.0) as u32..=(max_scale * 100.0) as u32;
    let create_scale = |scale: f64, penalty| Prior::new(CoordinateUnit::Scale([scale; 2]), penalty);
    let mut priors: Vec<_> = percentages
        .map(|percent| create_scale(f64::from(percent) / 100.0, SCALE_PENALTY))
        .collect();
    for log_scale in step_through(LOG_SCALE_RANGE, LOG_SCALE_STEP) {
        let scale = round_to_significant_digits(log_scale.exp());
        priors.push(create_scale(scale, SCALE_PENALTY + UNROUNDED_PENALTY));
        if has_mixed_sizes && scale < 1.0 {
            let area = round_to_significant_digits(largest.area() * scale * scale);
            let rules = [
                Resize::LongEdge((long_edge * scale).ceil() as u32),
                Resize::Area(area.ceil() as u32),
            ];
            let penalty = SCALE_PENALTY + UNROUNDED_PENALTY + RESIZE_RULE_PENALTY;
            priors.extend(rules.map(|rule| Prior::new(CoordinateUnit::Resize(rule), penalty)));
        }
    }
    for y in (-MAX_OFFSET..=MAX_OFFSET).step_by(OFFSET_STEP) {
        let offset = Vector::new(0.0, y.into());
        priors.push(Prior::new(Space { offset, ..current }, OFFSET_PENALTY));
    }
    priors
}

fn step_through([start, end]: [f64; 2], step: f64) -> impl Iterator<Item = f64> {
    (0..=((end - start) / step).round() as u32).map(move |index| start + f64::from(index) * step)
}

/// `coordinate * exp(log_scale) + shift * side`, on one axis.
#[derive(Clone, Copy, Debug, Default)]
struct AxisAdjustment {
    log_scale: f64,
    shift: f64,
}

/// The best free scale and offset on each axis, on top of a space.
pub struct Refit {
    adjustments: [AxisAdjustment; 2],
    /// The log-likelihood that it adds.
    pub gain: f64,
    /// The farthest that it moves a click, as a fraction of the diagonal.
    pub max_displacement: f64,
}

/// Clicks, with the points at which a space puts them.
struct PlacedClicks<'a> {
    clicks: &'a [Click],
    points: Vec<Point<Image>>,
}

impl Refit {
    pub fn search(clicks: &[Click], space: &Space) -> Self {
        let predictions: Vec<_> = clicks.iter().map(|click| click.prediction).collect();
        let points = Projection::new(&predictions, space).to_pixels(&predictions);
        let placed = PlacedClicks { clicks, points };
        let mut best = [AxisAdjustment::default(); 2];
        let baseline = placed.compute_log_likelihood(best);
        let mut gain = 0.0;
        for order in AXIS_ORDERS {
            let mut adjustments = [AxisAdjustment::default(); 2];
            for axis in order {
                adjustments[axis] = placed.search_axis(adjustments, axis);
            }
            let adjustments = placed.climb(adjustments);
            let order_gain = placed.compute_log_likelihood(adjustments) - baseline;
            if order_gain > gain {
                gain = order_gain;
                best = adjustments;
            }
        }
        let moved_points = placed.apply(best);
        let max_displacement = (predictions.iter().zip(placed.points).zip(moved_points))
            .map(|((prediction, old), new)| old.distance_to(new) / prediction.size.diagonal())
            .fold(0.0, f64::max);
        Self { adjustments: best, gain, max_displacement }
    }

    /// The refit of `space` as a space, which is exact for screenshots of the size of `prediction`.
    pub fn to_space(&self, space: &Space, prediction: Prediction) -> Option<Space> {
        let axes = space.mapping_for(prediction.size).ok()?.affine();
        if axes.iter().any(|axis| axis.scale <= 0.0) {
            return None;
        }
        let sides = prediction.size.to_f64_array();
        let factors = self.adjustments.map(|adjustment| adjustment.log_scale.exp());
        let scales = [0, 1]
            .map(|axis| round_to_significant_digits(1.0 / (axes[axis].scale * factors[axis])));
        let offset = [0, 1].map(|axis| {
            (axes[axis].offset * factors[axis] + self.adjustments[axis].shift * sides[axis]).round()
        });
        let unit = CoordinateUnit::Scale(scales);
        Some(Space { y_first: axes[0].source_axis == 1, offset: offset.into(), ..unit.into() })
    }
}

impl PlacedClicks<'_> {
    fn apply(&self, adjustments: [AxisAdjustment; 2]) -> Vec<Point<Image>> {
        let [x, y] = adjustments;
        let adjust = |(click, point): (&Click, &Point<Image>)| {
            let [width, height] = click.prediction.size.to_f64_array();
            Point::new(
                point.x * x.log_scale.exp() + x.shift * width,
                point.y * y.log_scale.exp() + y.shift * height,
            )
        };
        self.clicks.iter().zip(&self.points).map(adjust).collect()
    }

    fn compute_log_likelihood(&self, adjustments: [AxisAdjustment; 2]) -> f64 {
        let log_area = adjustments[0].log_scale + adjustments[1].log_scale;
        marginalize_precision(self.clicks, &self.apply(adjustments))
            + log_area * self.clicks.len() as f64
    }

    /// The best adjustment of `axis` on a grid, with the other axis as in `adjustments`.
    fn search_axis(&self, mut adjustments: [AxisAdjustment; 2], axis: usize) -> AxisAdjustment {
        adjustments[axis] = AxisAdjustment::default();
        let stride = self.clicks.len().div_ceil(MAX_SEARCHED_CLICK_COUNT);
        let searched: Vec<_> =
            self.clicks.iter().zip(self.apply(adjustments)).step_by(stride).collect();
        let shifts: Vec<_> =
            step_through([-MAX_REFIT_SHIFT, MAX_REFIT_SHIFT], REFIT_SHIFT_STEP).collect();
        let mut best = AxisAdjustment::default();
        let mut best_score = f64::NEG_INFINITY;
        let log_scales = [-MAX_REFIT_LOG_SCALE, MAX_REFIT_LOG_SCALE];
        for log_scale in step_through(log_scales, REFIT_LOG_SCALE_STEP) {
            let mut scores = vec![log_scale * searched.len() as f64; shifts.len()];
            for (click, point) in &searched {
                let mut coordinates = point.to_array();
                let scaled = coordinates[axis] * log_scale.exp();
                let side = click.prediction.size.to_f64_array()[axis];
                for (score, shift) in scores.iter_mut().zip(&shifts) {
                    coordinates[axis] = scaled + shift * side;
                    *score += click.compute_log_ratio(coordinates.into(), Precision::Fine);
                }
            }
            for (score, shift) in scores.into_iter().zip(&shifts) {
                if score > best_score {
                    best_score = score;
                    best = AxisAdjustment { log_scale, shift: *shift };
                }
            }
        }
        best
    }

    /// Moves to the best neighboring adjustment, in steps finer than the grid's.
    fn climb(&self, mut adjustments: [AxisAdjustment; 2]) -> [AxisAdjustment; 2] {
        let mut best_score = self.compute_log_likelihood(adjustments);
        for step in ADJUSTMENT_STEPS {
            for axis in 0..2 {
                let mut trial = adjustments;
                let center = adjustments[axis];
                for scale_steps in -2..=2 {
                    for shift_steps in -2..=2 {
                        trial[axis] = AxisAdjustment {
                            log_scale: center.log_scale
                                + f64::from(scale_steps) * step * REFIT_LOG_SCALE_STEP,
                            shift: center.shift + f64::from(shift_steps) * step * REFIT_SHIFT_STEP,
                        };
                        let score = self.compute_log_likelihood(trial);
                        if score > best_score {
                            best_score = score;
                            adjustments = trial;
                        }
                    }
                }
            }
        }
        adjustments
    }
}
