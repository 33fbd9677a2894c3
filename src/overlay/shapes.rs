//! Converts a scored step to shapes in screenshot pixels.

use super::{Role, markers::RegularPolygon};
use crate::{
    action::Gesture,
    analysis::{ScoredStep, format_miss_distance},
    geometry::{Image, Point, Rect, Size, Space, Target, Vector},
};

/// Points that are at most this many pixels apart share one marker.
const COINCIDENCE_TOLERANCE: f64 = 2.0;
const CIRCLE_VERTEX_COUNT: u32 = 48;
/// The screenshot's diagonal divided by the length of a scroll or swipe arrow.
const DIAGONAL_TO_ARROW_RATIO: f64 = 12.0;
/// The length of that arrow if the screenshot's size is unknown, in pixels.
const DEFAULT_ARROW_LENGTH: f64 = 120.0;

/// The size on which normalized coordinates equal pixels.
const NORMALIZED_SIZE: Size = Size::new(1001, 1001);
/// Limits and margin of the placeholder frame of a step without a size.
const MIN_PLACEHOLDER_EXTENT: Point<Image> = Point::new(600.0, 400.0);
const MAX_PLACEHOLDER_SIDE: f64 = 12_000.0;
const PLACEHOLDER_MARGIN_FACTOR: f64 = 1.1;

/// Something to draw, in screenshot pixels.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// A point, with the gesture that happens there and a label.
    Marker(Role, Point<Image>, Gesture, String),
    /// The path of a drag, or the direction of a scroll.
    Arrow(Role, Vec<Point<Image>>),
    /// A dashed line between two points, with a label.
    Link(Role, [Point<Image>; 2], String),
    /// A closed outline, with a label.
    Region(Role, Vec<Point<Image>>, String),
}

impl Shape {
    pub fn point(role: Role, point: Point<Image>, label: impl Into<String>) -> Self {
        Self::Marker(role, point, Gesture::Tap, label.into())
    }

    pub fn rect(role: Role, Rect { min, max }: Rect<Image>, label: impl Into<String>) -> Self {
        Self::Region(
            role,
            vec![min, Point::new(max.x, min.y), max, Point::new(min.x, max.y)],
            label.into(),
        )
    }

    pub fn role(&self) -> Role {
        let (Self::Marker(role, ..)
        | Self::Arrow(role, _)
        | Self::Link(role, ..)
        | Self::Region(role, ..)) = self;
        *role
    }

    /// The area of a marker or a target, which nothing else may cover.
    pub fn bounds(&self) -> Option<Rect<Image>> {
        matches!(self, Self::Marker(..) | Self::Region(Role::Target, ..))
            .then(|| Rect::from_points(self.points()))
    }

    fn points(&self) -> &[Point<Image>] {
        match self {
            Self::Marker(_, point, ..) => std::slice::from_ref(point),
            Self::Link(_, endpoints, _) => endpoints,
            Self::Arrow(_, points) | Self::Region(_, points, _) => points,
        }
    }
}

/// The size to draw a step at. If the step has none, this is a placeholder that encloses its
/// shapes, and the caller must label it as such.
pub fn frame_size(scored_step: &ScoredStep) -> Size {
    scored_step.step.size.or(infer_normalized_size(scored_step)).unwrap_or_else(|| {
        let shapes = build_shapes(scored_step);
        let corners = scored_step.step.elements().iter().map(|element| &element.bounds.max);
        let extent = shapes
            .iter()
            .flat_map(Shape::points)
            .chain(corners)
            .fold(MIN_PLACEHOLDER_EXTENT, |extent, point| extent.max(*point));
        let [width, height] = (extent * PLACEHOLDER_MARGIN_FACTOR)
            .to_array()
            .map(|side| side.min(MAX_PLACEHOLDER_SIDE) as u32);
        Size::new(width, height)
    })
}

/// A substitute size for a step that has none but is in normalized coordinates.
fn infer_normalized_size(scored_step: &ScoredStep) -> Option<Size> {
    let is_unsized_normalized =
        scored_step.step.size.is_none() && scored_step.resolved_space.space == Space::NORMALIZED;
    is_unsized_normalized.then_some(NORMALIZED_SIZE)
}

/// Builds the shapes of one step, in paint order.
pub fn build_shapes(scored_step: &ScoredStep) -> Vec<Shape> {
    if let Some(size) = infer_normalized_size(scored_step) {
        let mut step = scored_step.step.clone();
        step.to_mut().size = Some(size);
        let mut shapes = build_shapes(&ScoredStep::new(step, scored_step.resolved_space));
        // Pixel distances are meaningless without the real size.
        shapes.retain(|shape| !matches!(shape, Shape::Link(..)));
        return shapes;
    }
    let step = &*scored_step.step;
    let gesture = step.action.gesture;
    let are_distinct = |a: Point<Image>, b: Point<Image>| a.distance_to(b) > COINCIDENCE_TOLERANCE;
    let mut shapes = Vec::new();
    if let Some(crop) = scored_step.resolved_space.space.crop {
        shapes.push(Shape::rect(Role::Area, crop.rect(), "active area"));
    }
    for element in step.elements() {
        if step.action.details().element.as_ref() == Some(&element.id) {
            shapes.push(Shape::rect(Role::Converted, element.bounds, element.label()));
        }
    }
    if let Some(target) = &step.target {
        shapes.extend(build_target_shapes(target, step.size));
    }
    let converted = gesture.primary_point(&scored_step.converted);
    // Interpreted as pixels, 0–1 fractions would all be drawn in the top left corner.
    if let Some(predicted) = step.action.primary_point().map(Point::cast_unit)
        && (predicted.x > 1.0 || predicted.y > 1.0)
        && let Some(converted) = converted
        && are_distinct(predicted, converted)
    {
        shapes.push(Shape::Link(Role::Predicted, [predicted, converted], String::new()));
        shapes.push(Shape::point(Role::Predicted, predicted, Role::Predicted.label()));
    }
    if let Some((click, nearest)) = scored_step.click().zip(scored_step.nearest_target_point()) {
        let label = scored_step.target_distance().map_or_default(format_miss_distance);
        shapes.push(Shape::Link(Role::Target, [click, nearest], label));
    }
    if let Some(executed) = gesture.primary_point(&scored_step.executed)
        && converted.is_none_or(|converted| are_distinct(converted, executed))
    {
        shapes.extend(build_gesture_shapes(Role::Executed, &scored_step.executed, scored_step));
    }
    shapes.extend(build_gesture_shapes(Role::Converted, &scored_step.converted, scored_step));
    shapes
}

fn build_target_shapes(target: &Target, size: Option<Size>) -> Vec<Shape> {
    let label = |index: usize| if index == 0 { Role::Target.label() } else { "" };
    match (target, size) {
        (Target::Boxes(boxes), _) => boxes
            .iter()
            .enumerate()
            .map(|(index, rect)| Shape::rect(Role::Target, *rect, label(index)))
            .collect(),
        (Target::Polygon(corners), _) => {
            vec![Shape::Region(Role::Target, corners.clone(), label(0).into())]
        }
        (Target::Normalized(_), Some(size)) => {
            build_target_shapes(&target.to_pixels(size), Some(size))
        }
        (Target::Point(center), _) => {
            let radius = size.map_or(0.0, |size| Target::POINT_RADIUS * size.diagonal());
            let circle =
                RegularPolygon { radius, vertex_count: CIRCLE_VERTEX_COUNT, start_degrees: 0.0 };
            vec![
                Shape::Region(Role::Target, circle.build_vertices(*center), label(0).into()),
                Shape::point(Role::Target, *center, ""),
            ]
        }
        _ => Vec::new(),
    }
}

fn build_gesture_shapes(
    role: Role,
    points: &[Point<Image>],
    scored_step: &ScoredStep,
) -> Vec<Shape> {
    let action = &scored_step.step.action;
    let Some(primary_point) = action.gesture.primary_point(points) else { return Vec::new() };
    let label = match action.gesture {
        Gesture::Tap | Gesture::Box => role.label().into(),
        other => format!("{} {}", role.label(), other.label()),
    };
    let arrow_length = scored_step
        .step
        .size
        .map_or(DEFAULT_ARROW_LENGTH, |size| size.diagonal() / DIAGONAL_TO_ARROW_RATIO);
    let delta = action
        .details()
        .delta
        .zip(scored_step.mapping)
        .map(|(delta, mapping)| mapping.image_from_delta(delta));
    let direction = action
        .direction()
        .map(|direction| direction.unit_vector())
        .or(delta.and_then(Vector::try_normalize));
    let mut shapes = match (action.gesture, points) {
        (Gesture::Box, [a, b]) => vec![Shape::rect(role, Rect::from_points([a, b]), "")],
        (Gesture::Points, _) => (2..)
            .zip(&points[1..])
            .map(|(ordinal, point)| Shape::point(role, *point, ordinal.to_string()))
            .collect(),
        (Gesture::Wheel, [.., center]) => {
            let half_row = Vector::new(
                arrow_length / 2.0,
                delta.map_or(arrow_length / 2.0, |row| row.y.abs()) / 2.0,
            );
            let rows =
                [-2.0, 0.0, 2.0].map(|offset| *center + Vector::new(0.0, offset * half_row.y));
            rows.map(|middle| {
                Shape::rect(role, Rect::new(middle - half_row, middle + half_row), "")
            })
            .into()
        }
        (gesture, [_, _, ..]) if gesture.is_path() => {
            let waypoints = if gesture == Gesture::Touch { &points[1..] } else { &[] };
            let dots = waypoints.iter().map(|point| Shape::point(Role::Element, *point, ""));
            dots.chain([Shape::Arrow(role, points.into())]).collect()
        }
        (Gesture::Swipe | Gesture::Scroll, _) => direction
            .map(|direction| {
                Shape::Arrow(role, vec![primary_point, primary_point + direction * arrow_length])
            })
            .into_iter()
            .collect(),
        _ => Vec::new(),
    };
    shapes.push(Shape::Marker(role, primary_point, action.gesture, label));
    shapes
}
