//! The scale and offset between where a harness should have clicked and where it did.

use std::borrow::Cow;

use serde::Serialize;

use super::{
    ResolvedSpace, ScoredStep, SpaceSource,
    calibrate::round_to_significant_digits,
    find_max_by_score,
    fit::{Intercept, Line, Observation},
    harness::{chebyshev_distance, get_rounding_tolerance},
};
use crate::{
    geometry::{Image, Point, Size, Space, Vector},
    model::Step,
};

/// The residual scale of the fit, as a fraction of the screenshot's diagonal.
const TOLERANCE_FRACTION: f64 = 0.01;
/// The log-likelihood that each parameter must add.
const PARAMETER_PENALTY: f64 = 3.0;
/// A transform explains a step if it leaves no more than this fraction of its displacement.
const MAX_RESIDUAL_FRACTION: f64 = 0.4;
/// A median displacement below this fraction of the diagonal rarely moves a click off its control.
const MIN_HARMFUL_DISPLACEMENT: f64 = 0.004;

/// `executed = scale * pixel + offset`, where `pixel` is the prediction in the model's space.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ExecutionError {
    pub scale: [f64; 2],
    pub offset: [f64; 2],
    /// The screenshot size that `scale` was measured on.
    pub size: Size,
    /// The number of steps that differ beyond rounding.
    #[serde(rename = "steps")]
    pub step_count: usize,
    /// The number of steps that have both points.
    #[serde(skip)]
    pub compared_count: usize,
    /// Whether the transform explains most of the steps that differ.
    #[serde(rename = "systematic")]
    pub is_systematic: bool,
    /// The size that the harness converts against whatever the screenshot's, if that fits best.
    #[serde(skip)]
    pub viewport: Option<Size>,
    /// The median distance between the two points, in pixels.
    #[serde(skip)]
    pub displacement: f64,
}

/// The point of one step before and after the harness.
#[derive(Clone, Copy)]
struct PointPair {
    pixel: Point<Image>,
    executed: Point<Image>,
    size: Size,
    /// The distance on each axis that rounding accounts for.
    tolerance: f64,
}

impl PointPair {
    fn from_step(step: &Step, space: Space) -> Option<Self> {
        step.executed.as_ref()?;
        let resolved_space = ResolvedSpace { space, source: SpaceSource::Guess };
        let ScoredStep { converted, executed, .. } =
            ScoredStep::new(Cow::Borrowed(step), resolved_space);
        Some(Self {
            pixel: step.action.gesture.primary_point(&converted)?,
            executed: step.action.gesture.primary_point(&executed)?,
            size: step.size?,
            tolerance: get_rounding_tolerance(step),
        })
    }

    fn displacement(&self) -> f64 {
        self.pixel.distance_to(self.executed)
    }

    /// Whether the points differ by more than rounding, or clamping to the screenshot, explains.
    fn differs(&self) -> bool {
        let bounds = self.size.rect();
        [self.pixel, self.pixel.clamp(bounds.min, bounds.max)]
            .iter()
            .all(|expected| chebyshev_distance(*expected, self.executed) > self.tolerance)
    }
}

/// The parameters that a transform has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    UniformScale,
    VerticalOffset,
    HorizontalOffset,
    /// A scale to a fixed size.
    Viewport,
    AxisScales,
    Offset,
    ScalesAndOffset,
}

impl Form {
    /// Of forms that fit equally well, the earlier one is preferred.
    const ALL: [Self; 7] = [
        Self::UniformScale,
        Self::VerticalOffset,
        Self::HorizontalOffset,
        Self::Viewport,
        Self::Offset,
        Self::AxisScales,
        Self::ScalesAndOffset,
    ];

    const fn parameter_count(self) -> f64 {
        match self {
            Self::UniformScale | Self::VerticalOffset | Self::HorizontalOffset => 1.0,
            Self::Viewport | Self::AxisScales | Self::Offset => 2.0,
            Self::ScalesAndOffset => 4.0,
        }
    }
}

#[derive(Clone, Copy)]
struct Transform {
    form: Form,
    /// For [`Form::Viewport`], the size that is scaled to.
    scale: [f64; 2],
    offset: [f64; 2],
}

impl Transform {
    fn fit(form: Form, pairs: &[PointPair]) -> Option<Self> {
        // `get_values` returns the regressor and the response of one axis of a pair.
        let fit_line = |axes: &[usize], intercept, get_values: fn([f64; 3]) -> [f64; 2]| {
            let observe = |pair: &PointPair, axis: usize| {
                let values =
                    [pair.pixel.to_array(), pair.executed.to_array(), pair.size.to_f64_array()];
                let [x, y] = get_values(values.map(|value| value[axis]));
                Observation { x, y, tolerance: TOLERANCE_FRACTION * pair.size.diagonal() }
            };
            let observations: Vec<_> = pairs
                .iter()
                .flat_map(|pair| axes.iter().map(move |axis| observe(pair, *axis)))
                .collect();
            Line::fit(&observations, intercept)
        };
        let fit_line_on = |axes: &[usize], intercept| {
            fit_line(axes, intercept, |[pixel, executed, _]| [pixel, executed])
        };
        let fit_scale = |axes: &[usize]| Some(fit_line_on(axes, Intercept::Zero)?.slope);
        let fit_offset = |axis| {
            let line =
                fit_line(&[axis], Intercept::Zero, |[pixel, executed, _]| [1.0, executed - pixel]);
            Some(line?.slope)
        };
        let fit_side = |axis| {
            let line = fit_line(&[axis], Intercept::Zero, |[pixel, executed, side]| {
                [pixel / side, executed]
            });
            Some(line?.slope.round())
        };
        let mut scale = [1.0; 2];
        let mut offset = [0.0; 2];
        match form {
            Form::UniformScale => scale = [fit_scale(&[0, 1])?; 2],
            Form::VerticalOffset => offset[1] = fit_offset(1)?,
            Form::HorizontalOffset => offset[0] = fit_offset(0)?,
            Form::Viewport => scale = [fit_side(0)?, fit_side(1)?],
            Form::AxisScales => scale = [fit_scale(&[0])?, fit_scale(&[1])?],
            Form::Offset => offset = [fit_offset(0)?, fit_offset(1)?],
            Form::ScalesAndOffset => {
                let lines =
                    [fit_line_on(&[0], Intercept::Free)?, fit_line_on(&[1], Intercept::Free)?];
                scale = lines.map(|line| line.slope);
                offset = lines.map(|line| line.intercept);
            }
        }
        if form != Form::Viewport {
            scale = scale.map(round_to_significant_digits);
        }
        // Adding zero turns -0 into 0.
        offset = offset.map(|offset| offset.round() + 0.0);
        scale.iter().all(|scale| *scale != 0.0).then_some(Self { form, scale, offset })
    }

    fn resolve_scale(&self, size: Size) -> [f64; 2] {
        let sides = if self.form == Form::Viewport { size.to_f64_array() } else { [1.0; 2] };
        [self.scale[0] / sides[0], self.scale[1] / sides[1]]
    }

    fn compute_residual(&self, pair: &PointPair) -> f64 {
        let [x, y] = self.resolve_scale(pair.size);
        let scaled = Point::new(pair.pixel.x * x, pair.pixel.y * y);
        pair.executed.distance_to(scaled + Vector::from(self.offset))
    }

    fn explains_most(&self, pairs: &[PointPair]) -> bool {
        let is_explained = |pair: &&PointPair| {
            self.compute_residual(pair) <= MAX_RESIDUAL_FRACTION * pair.displacement()
        };
        pairs.iter().filter(is_explained).count() * 2 > pairs.len()
    }

    /// The log-likelihood under Cauchy-like errors, less the penalty for the parameters.
    fn compute_score(&self, pairs: &[PointPair]) -> f64 {
        let compute_loss =
            |pair: &PointPair| (self.compute_residual(pair) / pair.tolerance).powi(2).ln_1p();
        -pairs.iter().map(compute_loss).sum::<f64>()
            - PARAMETER_PENALTY * self.form.parameter_count()
    }
}

/// Whether most of `steps` that have both points were executed where `space` puts them.
pub(super) fn is_executed_in(steps: &[&Step], space: Space) -> bool {
    let pairs: Vec<_> = steps.iter().filter_map(|step| PointPair::from_step(step, space)).collect();
    pairs.iter().filter(|pair| !pair.differs()).count() * 2 > pairs.len()
}

impl ExecutionError {
    /// Fits the `steps` whose executed point is not where `space` puts their prediction, if any.
    pub fn fit(steps: &[&Step], space: Space) -> Option<Self> {
        let mut pairs: Vec<_> =
            steps.iter().filter_map(|step| PointPair::from_step(step, space)).collect();
        let compared_count = pairs.len();
        pairs.retain(PointPair::differs);
        let size = pairs.first()?.size;
        let has_mixed_sizes = pairs.iter().any(|pair| pair.size != size);
        // On one size any two scales are a viewport, which is a likely cause only for a grid.
        let may_be_viewport = has_mixed_sizes || space.unit.is_relative();
        let mut transforms: Vec<_> = (Form::ALL.into_iter().rev())
            .filter(|form| *form != Form::Viewport || may_be_viewport)
            .filter_map(|form| Transform::fit(form, &pairs))
            .collect();
        // An approximate fit of most steps is worth more than an exact fit of a few.
        let is_systematic = transforms.iter().any(|transform| transform.explains_most(&pairs));
        transforms.retain(|transform| !is_systematic || transform.explains_most(&pairs));
        let transform =
            find_max_by_score(transforms, |transform| Some(transform.compute_score(&pairs)))?;
        let mut displacements: Vec<_> = pairs.iter().map(PointPair::displacement).collect();
        displacements.sort_by(f64::total_cmp);
        Some(Self {
            scale: transform.resolve_scale(size),
            offset: transform.offset,
            size,
            step_count: pairs.len(),
            compared_count,
            is_systematic,
            viewport: match transform.form {
                Form::Viewport => transform.scale.try_into().ok(),
                _ => None,
            },
            displacement: displacements[displacements.len() / 2],
        })
    }

    /// Whether at least half of the steps differ.
    pub fn is_widespread(&self) -> bool {
        self.step_count * 2 >= self.compared_count
    }

    /// Whether it moves most clicks far enough to miss a typical control.
    pub fn is_harmful(&self) -> bool {
        self.is_widespread() && self.displacement > MIN_HARMFUL_DISPLACEMENT * self.size.diagonal()
    }

    /// Whether applying the inverse to every click would correct the harness.
    pub fn is_invertible(&self) -> bool {
        self.is_systematic && self.step_count * 4 >= self.compared_count * 3
    }
}
