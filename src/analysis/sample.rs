//! A prediction paired with its ground truth, and the likelihood of a click.

use std::f64::consts::TAU;

use rayon::prelude::*;

use super::{
    Outcome, ScoredRun,
    point_target::{self, Neighbors},
};
use crate::{
    geometry::{Image, Mapping, Model, Point, Size, Space, Target, Vector},
    model::Step,
    support::ImageSource,
};

/// The residual scale for robust fits, as a fraction of the screenshot's diagonal.
const TOLERANCE_FRACTION: f64 = 0.012;
/// Minimum number of steps per parallel task.
const MIN_TASK_LENGTH: usize = 1024;

// The mixture model of a click. Lengths are fractions of the screenshot's sides.
const GAUSSIAN_WEIGHT: f64 = 0.3;
const CAUCHY_WEIGHT: f64 = 0.4;
const BACKGROUND_WEIGHT: f64 = 0.3;
/// Added to the density, so that one out-of-bounds click has a bounded effect.
const DENSITY_FLOOR: f64 = 0.001;
const CAUCHY_SCALE: f64 = 0.03;
/// A box spans this many standard deviations.
const SIGMAS_PER_BOX: f64 = 4.0;
const MIN_BOX_SIGMA: f64 = 0.001;
/// A point target is either exact, or a person's click near the center of a control.
const EXACT_POINT_SIGMA: f64 = 0.002;
const MANUAL_POINT_SIGMA: f64 = 0.008;
/// Beyond this exponent, the Gaussian density is negligible.
const MAX_GAUSSIAN_EXPONENT: f64 = 30.0;

/// A prediction paired with its ground truth.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The step's index in its run.
    pub step: usize,
    pub predicted: Point<Model>,
    /// The screenshot's size.
    pub size: Size,
    /// The target's center.
    pub center: Point<Image>,
    /// The target's width and height. Zero for a point target.
    extent: Vector<Image>,
    target: Target,
    /// Whether the operator placed the target.
    pub is_annotated: bool,
    /// Whether the step is scored as a hit, unless its score rests on a guessed space.
    pub scored_hit: Option<bool>,
    surroundings: Surroundings,
}

/// What is known about the other controls around a point target.
#[derive(Clone, Debug, Default)]
enum Surroundings {
    /// The target is an area, or there is no screenshot.
    #[default]
    Irrelevant,
    Uninspected(Box<ImageSource>),
    Known(Neighbors),
}

impl Sample {
    /// The position of a prediction whose screenshot size a space refuses.
    pub const FAR_OUT_OF_BOUNDS: Point<Image> = Point::new(-1e9, -1e9);

    /// Returns `None` if the target is absent.
    pub fn new(step: usize, predicted: Point<Model>, size: Size, target: &Target) -> Option<Self> {
        let target = target.to_pixels(size).into_owned();
        let first_center = match &target {
            Target::Boxes(boxes) => boxes.first()?.center(),
            _ => Point::origin(),
        };
        let bounds = target.bounds(first_center, size)?;
        let extent = if matches!(target, Target::Point(_)) {
            Vector::zero()
        } else {
            bounds.max - bounds.min
        };
        Some(Self {
            step,
            predicted,
            size,
            center: bounds.center(),
            extent,
            target,
            is_annotated: false,
            scored_hit: None,
            surroundings: Surroundings::Irrelevant,
        })
    }

    /// A step's sample, if it has a predicted point, a size and a target.
    pub fn from_step(index: usize, step: &Step) -> Option<Self> {
        let target = step.target.as_ref()?;
        let mut sample = Self::new(index, step.action.primary_point()?, step.size?, target)?;
        sample.is_annotated = step.metadata().has_annotated_target;
        if let Some(neighbors) = point_target::find_known_neighbors(step) {
            sample.surroundings = Surroundings::Known(neighbors);
        } else if let (Target::Point(_), Some(image)) = (target, &step.image) {
            sample.surroundings = Surroundings::Uninspected(Box::new(image.clone()));
        }
        Some(sample)
    }

    /// Like [`Self::from_step`], with the annotations and the score of step `index`.
    pub fn from_scored_step(scored_run: &ScoredRun, index: usize) -> Option<Self> {
        let score = scored_run.scores[index];
        let scored_hit = (!score.is_space_guessed).then_some(score.outcome == Outcome::Hit);
        Some(Self { scored_hit, ..Self::from_step(index, &scored_run.annotate_step(index))? })
    }

    /// The screenshot, if it may show another control within the radius of a point target.
    pub(super) fn uninspected_image(&self) -> Option<&ImageSource> {
        match &self.surroundings {
            Surroundings::Uninspected(image) => Some(image),
            _ => None,
        }
    }

    pub(super) fn with_neighbors(self, neighbors: Neighbors) -> Self {
        Self { surroundings: Surroundings::Known(neighbors), ..self }
    }

    /// The samples of a group, except for steps that are excluded or have their own space.
    pub fn collect_group(scored_run: &ScoredRun, group: usize) -> Vec<Self> {
        let create_sample = |index: &u32| {
            let index = *index as usize;
            scored_run
                .is_group_evidence(index)
                .then(|| Self::from_scored_step(scored_run, index))?
        };
        scored_run.run.groups[group]
            .step_indices
            .par_iter()
            .with_min_len(MIN_TASK_LENGTH)
            .filter_map(create_sample)
            .collect()
    }

    pub fn is_hit_by(&self, point: Point<Image>) -> bool {
        let is_on_neighbor = || match &self.surroundings {
            Surroundings::Known(neighbors) => {
                point_target::is_on_neighbor(neighbors, self.center, point, self.size)
            }
            _ => false,
        };
        self.size.contains(point)
            && self.target.contains(point, Some(self.size)) == Some(true)
            && !is_on_neighbor()
    }

    /// The residual in pixels beyond which a robust fit down-weights this sample.
    pub fn tolerance(&self) -> f64 {
        TOLERANCE_FRACTION * self.size.diagonal()
    }

    /// The standard deviation on each axis, in pixels, of the clicks that hit the target.
    pub(super) fn compute_spread(&self) -> [f64; 2] {
        (self.extent / SIGMAS_PER_BOX).to_array()
    }

    /// The log-likelihood ratio of a click at `point`, against a uniformly random click.
    pub fn log_likelihood_ratio(&self, point: Point<Image>) -> f64 {
        self.compute_log_ratio(point, f64::from(self.size.contains(point)))
    }

    /// The same ratio, where a click that is not aimed at the target has the ratio `background`.
    ///
    /// The density mixes a Gaussian of the target's size, a Cauchy distribution for near misses,
    /// and that background.
    pub(super) fn compute_log_ratio(&self, point: Point<Image>, background: f64) -> f64 {
        let [width, height] = self.size.to_f64_array();
        let x = (point.x - self.center.x) / width;
        let y = (point.y - self.center.y) / height;
        let compute_gaussian = |[sigma_x, sigma_y]: [f64; 2]| {
            let exponent = ((x / sigma_x).powi(2) + (y / sigma_y).powi(2)) / 2.0;
            if exponent > MAX_GAUSSIAN_EXPONENT {
                0.0
            } else {
                (-exponent).exp() / (TAU * sigma_x * sigma_y)
            }
        };
        let gaussian = if self.extent == Vector::zero() {
            compute_gaussian([EXACT_POINT_SIGMA; 2])
                .midpoint(compute_gaussian([MANUAL_POINT_SIGMA; 2]))
        } else {
            let sides = [self.extent.x / width, self.extent.y / height];
            compute_gaussian(sides.map(|side| side / SIGMAS_PER_BOX + MIN_BOX_SIGMA))
        };
        let falloff = 1.0 + (x * x + y * y) / CAUCHY_SCALE.powi(2);
        let cauchy = 1.0 / (TAU * CAUCHY_SCALE.powi(2) * falloff * falloff.sqrt());

        let density =
            GAUSSIAN_WEIGHT * gaussian + CAUCHY_WEIGHT * cauchy + BACKGROUND_WEIGHT * background;
        (density + DENSITY_FLOOR).ln()
    }

    /// Converts each sample's prediction in `space`. If the space refuses a screenshot's size, the
    /// point is far out of bounds.
    pub fn project<'a>(
        samples: &'a [Self],
        space: &'a Space,
    ) -> impl Iterator<Item = (&'a Self, Point<Image>)> {
        let mut cached_size = None;
        let mut mapping: Option<Mapping> = None;
        samples.iter().map(move |sample| {
            if cached_size != Some(sample.size) {
                cached_size = Some(sample.size);
                mapping = space.mapping_for(sample.size).ok();
            }
            let point = match &mapping {
                Some(mapping) => mapping.image_from_model(sample.predicted),
                None => Self::FAR_OUT_OF_BOUNDS,
            };
            (sample, point)
        })
    }
}
