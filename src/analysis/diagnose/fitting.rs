//! Spaces whose parameters are fitted to the samples, with a penalty for each free parameter.

use super::priors::{Prior, create_smart_resize};
use crate::{
    analysis::{
        Calibration, Sample,
        calibrate::{SCALE_RANGE, round_to_significant_digits},
        fit::{Intercept, Line, Observation},
    },
    geometry::{CoordinateUnit, Crop, Point, Resize, Size, Space, Vector},
};

const ONE_PARAMETER_PENALTY: f64 = 7.0;
const TWO_PARAMETER_PENALTY: f64 = 11.0;
const FOUR_PARAMETER_PENALTY: f64 = 20.0;

// Added to the penalties above. Among fits that agree on the samples, they favor the simplest.
const GRID_PENALTY: f64 = 0.1;
const LONG_EDGE_PENALTY: f64 = 0.2;
const AREA_PENALTY: f64 = 0.3;
const SHORT_EDGE_PENALTY: f64 = 0.4;
const SINGLE_AXIS_PENALTY: f64 = 0.5;
const AXIS_SWAP_PENALTY: f64 = 2.0;
const CENTER_SCALE_PENALTY: f64 = 2.0;
const COMMON_PATCH_RULE_PENALTY: f64 = 2.0;
const RARE_PATCH_RULE_PENALTY: f64 = 2.5;

/// Minimum area of a resized image, in pixels.
const MIN_RESIZED_AREA: f64 = 4096.0;
/// Ratios of budget to resized area. Patch rules round down, so their budget exceeds the area.
const BUDGET_RATIOS: [f64; 4] = [1.0, 1.015, 1.03, 1.045];
const CLAUDE_PIXELS_PER_TOKEN: u32 = 28 * 28;
const OPENAI_PIXELS_PER_PATCH: u32 = 32 * 32;
/// Edge limits that are high enough to leave the budget as the only constraint.
const CLAUDE_MAX_EDGE: u32 = 8000;
const OPENAI_MAX_EDGE: u32 = 65_535;
/// Minimum fraction of a side that the content between two black bars occupies.
const MIN_CONTENT_FRACTION: f64 = 0.125;

/// A scale about the center is fitted only if it is within this distance of 1.
const MAX_CENTER_SCALE_ERROR: f64 = 0.2;

const BOTH_AXES: [usize; 2] = [0, 1];

/// The best fit of each parametric form to `samples`. Offsets are also fitted on top of `current`.
pub fn fit_spaces(samples: &[Sample], current: Space) -> Vec<Prior> {
    let mut priors = fit_scales_and_grids(samples);
    priors.extend(fit_resize_rules(samples));

    let mut base_spaces = vec![Space::PIXELS, Space::grid(1000.0)];
    let current_without_offset = Space { offset: Vector::zero(), ..current };
    if !base_spaces.contains(&current_without_offset) {
        base_spaces.push(current_without_offset);
    }
    priors.extend(base_spaces.into_iter().flat_map(|space| fit_offsets(samples, space)));

    for grid_size in [1000.0, 1.0] {
        priors.extend(BOTH_AXES.iter().filter_map(|axis| fit_crop(samples, grid_size, *axis)));
    }
    priors.extend(fit_scale_about_center(samples, current_without_offset));
    if let Some(fit) = Calibration::fit(samples, Intercept::Zero)
        && fit.y_first
    {
        priors.push(Prior::new(fit.space(), TWO_PARAMETER_PENALTY + AXIS_SWAP_PENALTY));
    }
    if let Some(fit) = Calibration::fit(samples, Intercept::Free) {
        priors.push(Prior::new(fit.space(), FOUR_PARAMETER_PENALTY));
    }
    // A user can only apply a space whose notation parses.
    priors.retain(|prior| prior.space.to_string().parse::<Space>().is_ok());
    priors
}

fn fit_slope(observations: &[Observation]) -> Option<f64> {
    Line::fit(observations, Intercept::Zero).map(|line| line.slope)
}

/// Fits `divisor` in `pixel = predicted * get_length(size, axis) / divisor`, jointly on `axes`.
fn fit_divisor<'a>(
    samples: impl IntoIterator<Item = &'a Sample>,
    axes: &[usize],
    get_length: impl Fn(Size, usize) -> f64,
) -> Option<f64> {
    let mut observations = Vec::new();
    for sample in samples {
        observations.extend(axes.iter().map(|&axis| Observation {
            x: sample.predicted.to_array()[axis] * get_length(sample.size, axis),
            y: sample.center.to_array()[axis],
            tolerance: sample.tolerance(),
        }));
    }
    fit_slope(&observations).map(f64::recip).filter(|divisor| SCALE_RANGE.contains(divisor))
}

fn fit_scales_and_grids(samples: &[Sample]) -> Vec<Prior> {
    use CoordinateUnit::{Grid, Scale};

    let fit_scale =
        |axes: &[usize]| fit_divisor(samples, axes, |_, _| 1.0).map(round_to_significant_digits);
    let fit_grid = |axes: &[usize]| {
        fit_divisor(samples, axes, |size, axis| size.to_f64_array()[axis])
            .map(round_to_significant_digits)
    };
    let [scale_x, scale_y] = BOTH_AXES.map(|axis| fit_scale(&[axis]));
    let [grid_x, grid_y] = BOTH_AXES.map(|axis| fit_grid(&[axis]));
    let single_axis_penalty = ONE_PARAMETER_PENALTY + SINGLE_AXIS_PENALTY;
    let priors = [
        fit_scale(&BOTH_AXES).map(|scale| Prior::new(Scale([scale; 2]), ONE_PARAMETER_PENALTY)),
        fit_grid(&BOTH_AXES)
            .map(|size| Prior::new(Grid([size; 2]), ONE_PARAMETER_PENALTY + GRID_PENALTY)),
        scale_x.map(|x| Prior::new(Scale([x, 1.0]), single_axis_penalty)),
        scale_y.map(|y| Prior::new(Scale([1.0, y]), single_axis_penalty)),
        scale_x.zip(scale_y).map(|(x, y)| Prior::new(Scale([x, y]), TWO_PARAMETER_PENALTY)),
        grid_x
            .zip(grid_y)
            .map(|(x, y)| Prior::new(Grid([x, y]), TWO_PARAMETER_PENALTY + GRID_PENALTY)),
    ];
    priors.into_iter().flatten().collect()
}

/// Each resize rule with the budget that fits best.
fn fit_resize_rules(samples: &[Sample]) -> Vec<Prior> {
    // An image within the budget is not resized, so it carries no information about the budget.
    let is_resized = |sample: &&Sample| {
        sample.predicted.cast_unit().distance_to(sample.center) > sample.tolerance() / 2.0
    };
    let fit_length = |get_length: fn([f64; 2]) -> f64| {
        let resized_samples = samples.iter().filter(is_resized);
        fit_divisor(resized_samples, &BOTH_AXES, |size, _| get_length(size.to_f64_array()))
    };
    let round_edge = |length: f64| length.round().max(1.0) as u32;
    let mut priors = Vec::new();
    let mut add_unit = |unit: CoordinateUnit, penalty: f64| {
        priors.push(Prior::new(unit, ONE_PARAMETER_PENALTY + penalty));
    };
    if let Some(length) = fit_length(|[width, height]| width.max(height)) {
        add_unit(CoordinateUnit::Resize(Resize::LongEdge(round_edge(length))), LONG_EDGE_PENALTY);
    }
    if let Some(length) = fit_length(|[width, height]| width.min(height)) {
        add_unit(CoordinateUnit::Resize(Resize::ShortEdge(round_edge(length))), SHORT_EDGE_PENALTY);
    }
    if let Some(length) = fit_length(|[width, height]| (width * height).sqrt())
        && length * length > MIN_RESIZED_AREA
    {
        let area = length * length;
        let area_rule = Resize::Area(round_to_significant_digits(area) as u32);
        add_unit(CoordinateUnit::Resize(area_rule), AREA_PENALTY);
        for ratio in BUDGET_RATIOS {
            let budget = round_to_significant_digits(area * ratio) as u32;
            let claude = Resize::Claude {
                max_edge: CLAUDE_MAX_EDGE,
                max_tokens: budget / CLAUDE_PIXELS_PER_TOKEN,
            };
            let openai = Resize::OpenAiPatch {
                max_edge: OPENAI_MAX_EDGE,
                max_patches: Some(budget / OPENAI_PIXELS_PER_PATCH),
            };
            add_unit(create_smart_resize(28, budget), COMMON_PATCH_RULE_PENALTY);
            add_unit(create_smart_resize(32, budget), RARE_PATCH_RULE_PENALTY);
            add_unit(CoordinateUnit::Resize(claude), RARE_PATCH_RULE_PENALTY);
            add_unit(CoordinateUnit::Resize(openai), RARE_PATCH_RULE_PENALTY);
        }
    }
    priors
}

/// `space` with a fitted offset along x, along y, and along both.
fn fit_offsets(samples: &[Sample], space: Space) -> Vec<Prior> {
    let [x, y] = BOTH_AXES.map(|axis| {
        // With a constant x, the slope is a robust mean of the residuals.
        let residuals = Sample::project(samples, &space).map(|(sample, point)| Observation {
            x: 1.0,
            y: (sample.center - point).to_array()[axis],
            tolerance: sample.tolerance(),
        });
        fit_slope(&residuals.collect::<Vec<_>>()).map_or(0.0, f64::round)
    });
    let mut priors = vec![
        Prior::new(Space { offset: Vector::new(x, 0.0), ..space }, ONE_PARAMETER_PENALTY),
        Prior::new(Space { offset: Vector::new(0.0, y), ..space }, ONE_PARAMETER_PENALTY),
        Prior::new(Space { offset: Vector::new(x, y), ..space }, TWO_PARAMETER_PENALTY),
    ];
    priors.retain(|prior| prior.space.offset != Vector::zero());
    priors
}

/// A grid over content that is centered along `axis` between two black bars.
fn fit_crop(samples: &[Sample], grid_size: f64, axis: usize) -> Option<Prior> {
    let size = samples.first()?.size;
    if samples.iter().any(|sample| sample.size != size) {
        return None;
    }
    let image_length = size.to_f64_array()[axis];
    let observe_from_center = |sample: &Sample| Observation {
        x: sample.predicted.to_array()[axis] / grid_size - 0.5,
        y: sample.center.to_array()[axis] - image_length / 2.0,
        tolerance: sample.tolerance(),
    };
    let observations: Vec<_> = samples.iter().map(observe_from_center).collect();
    let content_length = fit_slope(&observations)?.round();
    if content_length <= MIN_CONTENT_FRACTION * image_length || content_length >= image_length {
        return None;
    }
    let mut origin = [0.0; 2];
    origin[axis] = (image_length - content_length) / 2.0;
    let mut sides = size.to_f64_array();
    sides[axis] = content_length;
    let crop = Crop { origin: Point::from(origin), size: sides.try_into().ok()? };
    let space = Space { crop: Some(crop), ..Space::grid(grid_size) };
    Some(Prior::new(space, ONE_PARAMETER_PENALTY + SINGLE_AXIS_PENALTY))
}

/// `space`, scaled uniformly about the center of the screenshot.
fn fit_scale_about_center(samples: &[Sample], space: Space) -> Option<Prior> {
    let size = samples.first()?.size;
    if !space.is_unit_only() || samples.iter().any(|sample| sample.size != size) {
        return None;
    }
    let center = size.rect().center();
    let mut observations = Vec::new();
    for (sample, point) in Sample::project(samples, &space) {
        observations.extend(BOTH_AXES.map(|axis| Observation {
            x: (point - center).to_array()[axis],
            y: (sample.center - center).to_array()[axis],
            tolerance: sample.tolerance(),
        }));
    }
    let scale =
        fit_slope(&observations).filter(|scale| (scale - 1.0).abs() < MAX_CENTER_SCALE_ERROR)?;
    let extent = space.mapping_for(size).ok()?.model_size();
    let unit = CoordinateUnit::Grid(extent.map(|side| round_to_significant_digits(side / scale)));
    let offset = (center.to_vector() * (1.0 - scale)).round();
    Some(Prior::new(Space { offset, ..unit.into() }, ONE_PARAMETER_PENALTY + CENTER_SCALE_PENALTY))
}
