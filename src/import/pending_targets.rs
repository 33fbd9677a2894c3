//! Resolves the targets of a table whose format or unit only all of its rows together can decide.

use std::collections::HashSet;

use rayon::prelude::*;

use super::{
    BoxFormat,
    context::{Context, create_box_target},
    error::RecordError,
    locate::ImageFinder,
    sink::Purpose,
};
use crate::{
    action::Action,
    geometry::{Size, Space, Target, format_number, is_fractional_box, rect_from_corners},
    model::{Diagnostic, SourceFormat, Step},
};

/// A box may extend to this multiple of the image's size and still count as inside it.
const BOUNDS_TOLERANCE: f64 = 1.02;
/// A box format is ruled out if at least one box in this many is impossible in it.
const IMPOSSIBLE_BOX_RATIO: usize = 5;
const MIN_ORDERED_BOX_COUNT: usize = 30;
const GRID_SIZE: f64 = 1000.0;

/// The unit of a target whose numbers are not fractions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetUnit {
    Pixels,
    /// The 0–1000 plane.
    Normalized,
}

#[derive(Clone, Copy)]
pub enum PendingTarget {
    /// Without a `format`, the numbers are either two corners, or a corner and a size.
    Box {
        numbers: [f64; 4],
        format: Option<BoxFormat>,
        unit: TargetUnit,
    },
    Point {
        point: [f64; 2],
        unit: TargetUnit,
    },
    /// The point of a ground-truth response, and the unit that its syntax usually has.
    ResponsePoint {
        point: [f64; 2],
        usual_unit: TargetUnit,
    },
}

impl PendingTarget {
    /// The target of a ground-truth `action`, in a field whose name implies `unit`.
    pub fn from_action(action: &Action, unit: TargetUnit) -> Option<Self> {
        let point = action.primary_point()?.to_array();
        if unit == TargetUnit::Normalized || is_fractional_point(point) {
            return Some(Self::Point { point, unit });
        }
        let is_grid =
            action.format.is_some_and(|format| format.default_space() == Space::grid(GRID_SIZE));
        let usual_unit = if is_grid { TargetUnit::Normalized } else { TargetUnit::Pixels };
        Some(Self::ResponsePoint { point, usual_unit })
    }

    fn needs_all_rows(self) -> bool {
        matches!(self, Self::Box { format: None, .. } | Self::ResponsePoint { .. })
    }

    fn apply(self, decisions: Decisions, step: &mut Step) -> Result<(), RecordError> {
        match self {
            Self::Box { numbers, format, unit } => {
                let corners = format.unwrap_or(decisions.box_format).to_corners(numbers);
                let target = create_box_target(corners, "box")?;
                if is_fractional_box(&corners) {
                    step.metadata_mut().target_fractions = Some(corners);
                } else if unit == TargetUnit::Normalized {
                    step.target = Some(Target::Normalized(rect_from_corners(corners)));
                } else {
                    step.target = Some(target);
                }
            }
            _ if step.target.is_some() => {}
            Self::Point { point, unit } => set_point_target(step, point, unit),
            Self::ResponsePoint { point, .. } => {
                set_point_target(step, point, decisions.response_unit);
            }
        }
        Ok(())
    }
}

fn is_fractional_point([x, y]: [f64; 2]) -> bool {
    is_fractional_box(&[x, y, x, y])
}

/// Sets a point target. Fractions of the screenshot are converted once its size is known.
pub fn set_point_target(step: &mut Step, point: [f64; 2], unit: TargetUnit) {
    let [x, y] = match unit {
        _ if is_fractional_point(point) => point,
        TargetUnit::Normalized => point.map(|value| value / GRID_SIZE),
        TargetUnit::Pixels => {
            step.target = Some(Target::Point(point.into()));
            return;
        }
    };
    step.target = None;
    step.metadata_mut().target_fractions = Some([x, y, x, y]);
}

#[derive(Clone, Copy)]
struct Decisions {
    box_format: BoxFormat,
    response_unit: TargetUnit,
}

const DEFAULT_DECISIONS: Decisions =
    Decisions { box_format: BoxFormat::Xyxy, response_unit: TargetUnit::Pixels };

/// From the first target that needs all rows, steps are buffered until the file ends.
#[derive(Default)]
pub struct PendingTargets {
    buffered: Vec<(Step, Option<PendingTarget>)>,
}

impl PendingTargets {
    pub fn is_empty(&self) -> bool {
        self.buffered.is_empty()
    }

    pub fn push(
        &mut self,
        mut step: Step,
        mut target: Option<PendingTarget>,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        if let Some(PendingTarget::Box { format, .. }) = &mut target {
            *format = format.or(context.config.options.box_format);
        }
        if !self.is_empty() || target.is_some_and(PendingTarget::needs_all_rows) {
            self.buffered.push((step, target));
            return Ok(());
        }
        if let Some(target) = target {
            target.apply(DEFAULT_DECISIONS, &mut step)?;
        }
        context.steps.push(step);
        Ok(())
    }

    /// Emits the buffered steps. `default_format` applies to boxes that fit both formats.
    pub fn flush(
        &mut self,
        default_format: Option<BoxFormat>,
        context: &mut Context,
    ) -> Result<(), Diagnostic> {
        let config = context.config;
        let measure = |finder: &mut ImageFinder, (step, target): &(Step, Option<PendingTarget>)| {
            let target = target.filter(|target| target.needs_all_rows())?;
            let mut step = step.clone();
            finder.complete(&mut step, config);
            Some(MeasuredTarget { target, size: step.size, line: step.line })
        };
        let targets: Vec<_> =
            self.buffered.par_iter().map_init(ImageFinder::default, measure).flatten().collect();
        let decisions = Decisions {
            box_format: decide_box_format(&targets, default_format, context)?,
            response_unit: decide_response_unit(&targets, context),
        };
        for (mut step, target) in self.buffered.drain(..) {
            context.line = step.line;
            match target.map_or(Ok(()), |target| target.apply(decisions, &mut step)) {
                Ok(()) => context.steps.push(step),
                Err(error) => context.report_error(error),
            }
        }
        Ok(())
    }
}

struct MeasuredTarget {
    target: PendingTarget,
    /// The size of its screenshot.
    size: Option<Size>,
    line: u64,
}

/// A box's numbers, and the width and height that it must fit.
type BoundedBox = ([f64; 4], [f64; 2]);

fn decide_box_format(
    targets: &[MeasuredTarget],
    default_format: Option<BoxFormat>,
    context: &mut Context,
) -> Result<BoxFormat, Diagnostic> {
    let to_bounded_box = |measured: &MeasuredTarget| match measured.target {
        PendingTarget::Box { numbers, .. } if is_fractional_box(&numbers) => {
            Some((numbers, [1.0; 2]))
        }
        PendingTarget::Box { numbers, unit: TargetUnit::Normalized, .. } => {
            Some((numbers, [GRID_SIZE; 2]))
        }
        PendingTarget::Box { numbers, .. } => {
            Some((numbers, measured.size.map_or([f64::INFINITY; 2], Size::to_f64_array)))
        }
        _ => None,
    };
    let first = targets.iter().find_map(|target| Some((to_bounded_box(target)?.0, target.line)));
    let Some((example, line)) = first else { return Ok(BoxFormat::Xyxy) };
    let boxes: Vec<_> = targets.iter().filter_map(to_bounded_box).collect();
    let is_preview = matches!(context.config.purpose, Purpose::Preview(_));
    let (format, reason) = match (find_only_possible_format(&boxes), default_format) {
        (Some(BoxFormat::Xyxy), _) => {
            (BoxFormat::Xyxy, "as a corner and a size they would leave the screenshot")
        }
        (Some(format), _) => (format, "as two corners they would be inverted"),
        (None, Some(format)) if context.format() == SourceFormat::ScreenSpot => return Ok(format),
        (None, _) if have_ordered_corners(&boxes) => {
            (BoxFormat::Xyxy, "as a corner and a size, every width would exceed its x")
        }
        (None, Some(format)) => (format, "--box-form changes that"),
        (None, None) if is_preview => return Ok(BoxFormat::Xyxy),
        (None, None) => {
            let numbers = example.map(|value| format_number(value, 2)).join(", ");
            let message = format!(
                "the box [{numbers}] could be x1, y1, x2, y2 or x, y, width, height; say which with \
                 --box-form xyxy or --box-form xywh"
            );
            return Err(context
                .create_diagnostic(message)
                .at_line(line)
                .with_ambiguous_box(example));
        }
    };
    let layout = match format {
        BoxFormat::Xyxy => "x1, y1, x2, y2",
        BoxFormat::Xywh => "x, y, width, height",
        BoxFormat::Cxcywh => "center x, center y, width, height",
        BoxFormat::Yxyx => "y1, x1, y2, x2",
    };
    context.report_info(format_args!("boxes are read as {layout}: {reason}"));
    Ok(format)
}

/// The format that fits all `boxes`, if enough of them are impossible in the other one.
fn find_only_possible_format(boxes: &[BoundedBox]) -> Option<BoxFormat> {
    let count_impossible = |format: BoxFormat| {
        let impossible = boxes.iter().filter(|(numbers, [width, height])| {
            let [x1, y1, x2, y2] = format.to_corners(*numbers);
            x2 < x1 || y2 < y1 || x2 > width * BOUNDS_TOLERANCE || y2 > height * BOUNDS_TOLERANCE
        });
        impossible.count()
    };
    match [BoxFormat::Xyxy, BoxFormat::Xywh].map(count_impossible) {
        [0, count] if count * IMPOSSIBLE_BOX_RATIO >= boxes.len() => Some(BoxFormat::Xyxy),
        [count, 0] if count * IMPOSSIBLE_BOX_RATIO >= boxes.len() => Some(BoxFormat::Xywh),
        _ => None,
    }
}

/// Whether many distinct `boxes` are all valid as two corners, which sizes are not by chance.
fn have_ordered_corners(boxes: &[BoundedBox]) -> bool {
    let distinct: HashSet<_> =
        boxes.iter().map(|([x, y, ..], _)| [x, y].map(|value| value.to_bits())).collect();
    distinct.len() >= MIN_ORDERED_BOX_COUNT
        && boxes.iter().all(|([x1, y1, x2, y2], _)| x1 <= x2 && y1 <= y2)
}

fn decide_response_unit(targets: &[MeasuredTarget], context: &mut Context) -> TargetUnit {
    let mut usual = None;
    let mut is_any_off_grid = false;
    let mut is_any_off_screen = false;
    for measured in targets {
        let PendingTarget::ResponsePoint { point: [x, y], usual_unit } = measured.target else {
            continue;
        };
        let [width, height] = measured.size.map_or([f64::INFINITY; 2], Size::to_f64_array);
        usual.get_or_insert(usual_unit);
        is_any_off_grid |= x.max(y) > GRID_SIZE;
        is_any_off_screen |= x > width || y > height;
    }
    let (unit, reason) = match usual {
        None => return TargetUnit::Pixels,
        _ if is_any_off_grid => (TargetUnit::Pixels, "some exceed 1000"),
        _ if is_any_off_screen => {
            (TargetUnit::Normalized, "as pixels they would leave the screenshot")
        }
        Some(unit) => (unit, "that is usual for their syntax, and the file does not state it"),
    };
    let unit_name = match unit {
        TargetUnit::Pixels => "as pixels",
        TargetUnit::Normalized => "on the 0–1000 grid",
    };
    context.report_info(format_args!("ground-truth actions are read {unit_name}: {reason}"));
    unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverted_corners_imply_xywh() {
        let boxes = [([60.0, 60.0, 10.0, 10.0], [f64::INFINITY; 2])];
        assert_eq!(find_only_possible_format(&boxes), Some(BoxFormat::Xywh));
    }
}
