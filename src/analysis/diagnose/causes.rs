//! The wording of a space, of its usual cause, and of a harness's error.

use std::fmt;

use crate::{
    analysis::ExecutionError,
    geometry::{CoordinateUnit, Image, Size, Space, Vector, format_number},
};

/// Minimum horizontal offset, in pixels, that suggests a second monitor.
const MIN_MONITOR_WIDTH: f64 = 1000.0;
/// Maximum vertical offset, in pixels, that suggests a title or status bar.
const MAX_BAR_HEIGHT: f64 = 200.0;
/// Maximum fraction of the screen's height that system bars occupy.
const MAX_SYSTEM_BAR_FRACTION: f64 = 0.12;
/// The scale factors that desktop systems offer between 100% and Retina's 200%.
const DISPLAY_SCALES: [f64; 3] = [1.25, 1.5, 1.75];
const DENSE_SCREEN_RATIOS: [f64; 5] = [2.5, 2.625, 2.75, 3.0, 3.5];
/// A measured factor is a known one if they differ by no more than this fraction.
const FACTOR_TOLERANCE: f64 = 0.004;
/// Scales on two axes are one factor if they differ by no more than this fraction.
const UNIFORM_SCALE_TOLERANCE: f64 = 0.002;

fn is_square_grid(space: &Space) -> bool {
    matches!(space.unit, CoordinateUnit::Grid([x, y]) if x == y && x != 1.0)
}

/// Like [`Space::describe`], but a pixel ratio is only a factor, since a resize gives the same one.
fn describe_neutrally(space: &Space) -> String {
    match space.unit {
        CoordinateUnit::Ratio(ratio) => {
            Space { unit: CoordinateUnit::Scale([1.0 / ratio; 2]), ..*space }.describe()
        }
        _ => space.describe(),
    }
}

/// Describes `space` as the complement of "are": `pixels`, or `on a 0–1000 grid`.
pub fn describe_coordinates(space: &Space) -> String {
    let description = describe_neutrally(space);
    if is_square_grid(space) { format!("on a {description}") } else { description }
}

/// Describes `space` as the complement of "read": `as pixels`, or `on a 0–1000 grid`.
pub fn describe_interpretation(space: &Space) -> String {
    let preposition = if is_square_grid(space) { "on a" } else { "as" };
    format!("{preposition} {}", describe_neutrally(space))
}

/// The sentence that says how to apply `space` in an agent.
pub fn describe_setting(space: &Space) -> String {
    match space.coord_scale() {
        Some(scale) => format!("Set coord_scale to {}.", format_number(scale, 4)),
        None => "Convert them before the click.".into(),
    }
}

/// The kind of screen whose physical and logical pixels differ by `factor` or by its inverse.
fn describe_screen_scaling(factor: f64) -> Option<String> {
    let ratio = factor.max(1.0 / factor);
    let matches = |known: &f64| (ratio / known - 1.0).abs() <= FACTOR_TOLERANCE;
    if matches(&2.0) {
        Some("a Retina screen, or display scaling of 200%".into())
    } else if let Some(scale) = DISPLAY_SCALES.into_iter().find(matches) {
        Some(format!("display scaling of {}%", scale * 100.0))
    } else {
        let ratio = DENSE_SCREEN_RATIOS.into_iter().find(matches)?;
        Some(format!("a Retina or other dense screen with a pixel ratio of {ratio}"))
    }
}

fn describe_offset_cause(offset: Vector<Image>) -> &'static str {
    if offset.x.abs() >= MIN_MONITOR_WIDTH && offset.y == 0.0 {
        "desktop coordinates on a second monitor"
    } else if offset.x == 0.0 && offset.y.abs() < MAX_BAR_HEIGHT {
        "a title or status bar whose height is added twice or left out"
    } else {
        "a crop or a window origin that was not added back"
    }
}

/// A cause that would produce `space` on screenshots of `size`. It is never more than plausible.
pub fn describe_typical_cause(space: &Space, size: Option<Size>) -> Option<String> {
    let Space { unit, offset, crop, letterbox, secondary, .. } = *space;
    let describe_factor = |factor: f64| match describe_screen_scaling(factor) {
        Some(scaling) if factor < 1.0 => format!("{scaling}, or a resized screenshot"),
        Some(scaling) => scaling,
        None if factor < 1.0 => "a resize by the client or the endpoint".into(),
        None => "a pixel ratio, or a physical size under a display override".into(),
    };
    let cause = match unit {
        _ if secondary.is_some() => "a conversion that is applied twice or left out".into(),
        _ if crop.is_some() || letterbox.is_some() => {
            "black bars in the screenshot or in the model's input".into()
        }
        CoordinateUnit::Grid(_) | CoordinateUnit::Scale(_)
            if offset.x != 0.0 && offset.y != 0.0 && !is_round_grid(unit) =>
        {
            return None;
        }
        _ if offset != Vector::zero() => describe_offset_cause(offset).into(),
        CoordinateUnit::Scale([1.0, y]) if (y - 1.0).abs() < MAX_SYSTEM_BAR_FRACTION => {
            "a height taken with the system bars on one side and without on the other".into()
        }
        CoordinateUnit::Scale([x, y]) if x == y => describe_factor(x),
        CoordinateUnit::Scale([..1.0, ..1.0]) => "a resize that changes the aspect ratio".into(),
        CoordinateUnit::Ratio(ratio) => describe_factor(1.0 / ratio),
        CoordinateUnit::Grid([width, height]) if width != height => {
            let sides = space.compute_input_size(size?).to_f64_array();
            let scale = [width / sides[0], height / sides[1]];
            let factor = scale[0].midpoint(scale[1]);
            let description = format_scale(scale);
            return Some(format!(
                "That is a factor of {description}, which fits {}.",
                describe_factor(factor)
            ));
        }
        _ => return None,
    };
    Some(format!("That fits {cause}."))
}

fn is_round_grid(unit: CoordinateUnit) -> bool {
    unit == CoordinateUnit::grid(1000.0) || unit == CoordinateUnit::grid(1.0)
}

fn is_uniform([x, y]: [f64; 2]) -> bool {
    (x / y - 1.0).abs() <= UNIFORM_SCALE_TOLERANCE
}

fn format_scale(scale: [f64; 2]) -> String {
    let [x, y] = scale.map(|scale| format_number(scale, 3));
    if is_uniform(scale) { x } else { format!("{x} in x and {y} in y") }
}

fn format_offset([x, y]: [f64; 2]) -> String {
    let format_axis = |value: f64, [negative, positive]: [&str; 2]| {
        let direction = if value < 0.0 { negative } else { positive };
        (value != 0.0).then(|| format!("{} px {direction}", format_number(value.abs(), 1)))
    };
    let parts = [format_axis(x, ["left", "right"]), format_axis(y, ["up", "down"])];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

impl ExecutionError {
    fn describe_cause(&self) -> Option<String> {
        match (self.scale, self.offset) {
            _ if let Some(viewport) = self.viewport => {
                Some(format!("a conversion against {viewport} in place of the screenshot's size"))
            }
            ([1.0, 1.0], offset) => Some(describe_offset_cause(offset.into()).into()),
            (scale, [0.0, 0.0]) if is_uniform(scale) => {
                let scaling = describe_screen_scaling(scale[0])?;
                Some(format!(
                    "{scaling}, where the screenshot and the input API use different pixels"
                ))
            }
            (scale, [0.0, 0.0]) => {
                let sides = self.size.to_f64_array();
                let grid_sizes = [sides[0] / scale[0], sides[1] / scale[1]];
                let is_grid =
                    grid_sizes.iter().all(|size| (size / 1000.0 - 1.0).abs() <= FACTOR_TOLERANCE);
                is_grid.then(|| {
                    "a conversion from a 0–1000 grid that these numbers do not need".into()
                })
            }
            _ => None,
        }
    }
}

/// Says what the harness did to the points, and what could cause that.
impl fmt::Display for ExecutionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = super::StepCount { count: self.step_count, total: self.compared_count };
        if !self.is_systematic {
            let distance = format_number(self.displacement, 0);
            return write!(
                f,
                "The harness clicked about {distance} px from the predicted point on {steps}, and \
                 no one scale and offset explains that."
            );
        }
        let mut effects = Vec::new();
        if self.scale != [1.0; 2] {
            effects.push(format!("multiplied the points by {}", format_scale(self.scale)));
        }
        if self.offset != [0.0; 2] {
            let object = if effects.is_empty() { "the points" } else { "them" };
            effects.push(format!("moved {object} {}", format_offset(self.offset)));
        }
        write!(f, "The harness {}", effects.join(", then "))?;
        if self.compared_count > 1 {
            write!(f, ", on {steps}")?;
        }
        f.write_str(".")?;
        self.describe_cause().iter().try_for_each(|cause| write!(f, " That fits {cause}."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixel_ratios_are_named_as_people_know_them() {
        for (space, expected) in [
            ("ratio:2", "Retina"),
            ("ratio:1.5", "display scaling of 150%"),
            ("scale:1.25", "125%"),
        ] {
            let actual = describe_typical_cause(&space.parse().unwrap(), None).unwrap_or_default();
            assert!(actual.contains(expected), "{space}: {actual}");
        }
    }
}
