//! The conversion that the harness applied, and the steps on which it deviated from it.

use std::{borrow::Cow, fmt};

use super::{
    ResolvedSpace, Sample, ScoredRun, ScoredStep, SpaceSource,
    attribution::remove_unsupported_rules,
    diagnose::{Prior, fit_spaces, list_named_spaces},
    find_max_by_score,
};
use crate::{
    action::Gesture,
    geometry::{Image, Point, Space, Target, format_number},
    model::Step,
};

/// Maximum displacement per axis, in pixels, from rounding a point.
const POINT_ROUNDING_TOLERANCE: f64 = 1.01;
/// The same for a box, whose corners and center may each be rounded.
const BOX_ROUNDING_TOLERANCE: f64 = 1.6;
/// Added as a fraction of the diagonal, since a harness may round a resized size or a factor.
const SIZE_ROUNDING_TOLERANCE: f64 = 0.0004;
/// Weights against the inlier count. A common space wins unless another fits better than rounding
/// can account for.
const RESIDUAL_WEIGHT: f64 = 0.2;
const PENALTY_WEIGHT: f64 = 0.5;
/// Minimum number of inliers that a space with fitted parameters must add to the best named one.
const MIN_FITTED_INLIER_COUNT: usize = 3;

/// The distance on each axis, in pixels, by which rounding can move the point of `step`.
pub(super) fn get_rounding_tolerance(step: &Step) -> f64 {
    let point_tolerance = match step.action.gesture {
        Gesture::Box => BOX_ROUNDING_TOLERANCE,
        _ => POINT_ROUNDING_TOLERANCE,
    };
    point_tolerance + step.size.map_or(0.0, |size| SIZE_ROUNDING_TOLERANCE * size.diagonal())
}

/// The largest difference on either axis.
pub(super) fn chebyshev_distance(a: Point<Image>, b: Point<Image>) -> f64 {
    let difference = (a - b).abs();
    difference.x.max(difference.y)
}

/// A sample whose target is the executed point of `step`.
fn create_execution_sample(step: &Step) -> Option<Sample> {
    let pixels = ResolvedSpace { space: Space::PIXELS, source: SpaceSource::Guess };
    let scored_step = ScoredStep::new(Cow::Borrowed(step), pixels);
    let executed = step.action.gesture.primary_point(&scored_step.executed)?;
    Sample::new(0, step.action.primary_point()?, step.size?, &Target::Point(executed))
}

/// Infers the space that maps at least half of the predicted points to their executed points.
pub fn infer_space(steps: &[&Step]) -> Option<Space> {
    let (samples, tolerances): (Vec<_>, Vec<_>) = (steps.iter())
        .filter_map(|step| Some((create_execution_sample(step)?, get_rounding_tolerance(step))))
        .unzip();
    if samples.is_empty() {
        return None;
    }

    let select_space = |priors: Vec<Prior>, min_inlier_count: usize| {
        let measure_fit = |prior: Prior| {
            let mut fit = SpaceFit { prior, inlier_count: 0, residual_sum: 0.0 };
            for ((sample, point), &tolerance) in
                Sample::project(&samples, &prior.space).zip(&tolerances)
            {
                let residual = chebyshev_distance(point, sample.center);
                if residual <= tolerance {
                    fit.inlier_count += 1;
                    fit.residual_sum += residual;
                }
            }
            fit
        };
        find_max_by_score(priors.into_iter().map(measure_fit), |fit| {
            let is_majority = fit.inlier_count * 2 >= samples.len();
            (is_majority && fit.inlier_count >= min_inlier_count).then(|| fit.compute_score())
        })
    };
    let named = select_space(list_named_spaces(), 1);
    // A resize leaves small screenshots alone, so pixels can fit most steps and still be wrong.
    let min_fitted_count =
        named.as_ref().map_or(0, |fit| fit.inlier_count) + MIN_FITTED_INLIER_COUNT;
    let fitted = (min_fitted_count <= samples.len())
        .then(|| select_space(fit_spaces(&samples, Space::PIXELS), min_fitted_count));
    fitted.flatten().or(named).map(|fit| remove_unsupported_rules(fit.prior.space, steps))
}

/// How well a space maps the predicted points to the executed points.
struct SpaceFit {
    prior: Prior,
    inlier_count: usize,
    residual_sum: f64,
}

impl SpaceFit {
    fn compute_score(&self) -> f64 {
        self.inlier_count as f64
            - RESIDUAL_WEIGHT * self.residual_sum
            - PENALTY_WEIGHT * self.prior.penalty
    }
}

/// How an executed point differs from the predicted point, converted in the trace's own space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExecutionMismatch {
    /// The harness used the predicted coordinates as pixels.
    Unscaled,
    /// The harness clamped an out-of-bounds point to the screenshot.
    Clamped,
    /// The harness clicked this many pixels away.
    Moved(f64),
}

impl ExecutionMismatch {
    /// Compares the primary point of step `index`, and the last point of a path.
    pub fn detect(scored_run: &ScoredRun, index: usize) -> Option<Self> {
        let step = &*scored_run.run.steps[index];
        let trace_space = scored_run.trace_space(scored_run.run.group_index(index));
        if step.executed.is_none() || trace_space.known_space().is_none() {
            return None;
        }
        let ScoredStep { converted, executed, .. } =
            ScoredStep::new(Cow::Borrowed(step), trace_space);
        let gesture = step.action.gesture;
        let primary_pair = gesture.primary_point(&converted).zip(gesture.primary_point(&executed));
        let last_pair = if gesture.is_path() && executed.len() > 1 {
            converted.last().copied().zip(executed.last().copied())
        } else {
            None
        };
        let differs = |a, b| chebyshev_distance(a, b) > get_rounding_tolerance(step);
        let (expected, actual) = primary_pair
            .into_iter()
            .chain(last_pair)
            .find(|(expected, actual)| differs(*expected, *actual))?;
        let bounds = step.size?.rect();
        if step.action.points.iter().any(|predicted| !differs(predicted.cast_unit(), actual)) {
            Some(Self::Unscaled)
        } else if !differs(expected.clamp(bounds.min, bounds.max), actual) {
            Some(Self::Clamped)
        } else {
            Some(Self::Moved(expected.distance_to(actual)))
        }
    }

    /// Adds what is known about the harness of `step`.
    pub fn explain(self, step: &Step) -> MismatchExplanation {
        MismatchExplanation { mismatch: self, reads_coord_scale: step.origin.reads_coord_scale }
    }
}

/// An [`ExecutionMismatch`] that displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MismatchExplanation {
    pub mismatch: ExecutionMismatch,
    /// Whether the harness has the `coord_scale` setting of OpenApps.
    pub reads_coord_scale: bool,
}

impl fmt::Display for MismatchExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mismatch {
            ExecutionMismatch::Unscaled if self.reads_coord_scale => f.write_str(
                "The harness used these numbers as pixels. OpenApps never scales a positional \
                 click or a drag, whatever coord_scale says.",
            ),
            ExecutionMismatch::Unscaled => {
                f.write_str("The harness used these numbers as pixels, without converting them.")
            }
            ExecutionMismatch::Clamped => f.write_str(
                "The harness clamped this out-of-bounds point to the screenshot's edge.",
            ),
            ExecutionMismatch::Moved(distance) => write!(
                f,
                "The harness clicked {} px from where the trace's own space puts this point.",
                format_number(distance, 0)
            ),
        }
    }
}
