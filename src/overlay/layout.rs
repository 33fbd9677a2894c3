//! Converts shapes to lines and labels in screen coordinates.

use super::{
    Role, Screen, Shape, View,
    labels::LabelPlacer,
    markers::{LINE_WIDTH, MIN_OPENING, build_arrow, build_marker},
};
use crate::{
    action::Gesture,
    geometry::{Image, Point, Rect},
};

/// Distances from the image's edge to the tail and the tip of an out-of-bounds arrow.
const EDGE_ARROW_INSETS: [f64; 2] = [24.0, 2.0];
/// How far beyond a marker's opening labels stay.
const MARKER_CLEARANCE: f64 = 10.0;
/// Half the height and half the width of a typical control, as fractions of the diagonal.
const CONTROL_HALF_HEIGHT: f64 = 0.008;
const CONTROL_HALF_WIDTH: f64 = 0.035;
/// The largest opening for a typical control, and for a known target.
const MAX_TYPICAL_OPENING: f64 = 16.0;
const MAX_OPENING: f64 = 28.0;
/// A target box is outlined this far outside its edges, so that the line covers none of it.
const TARGET_OUTSET: f64 = 2.0;
const CANDIDATE_CLEARANCE: f64 = 6.0;
/// Extra distance between a region and its label.
const REGION_CLEARANCE: f64 = 2.0;
const ELEMENT_LINE_WIDTH: f64 = 1.0;

/// A drawing primitive. Lines are painted over a [`HALO_COLOR`](super::HALO_COLOR) outline.
#[derive(Clone, Debug, PartialEq)]
pub enum Stroke {
    /// An open polyline, and its width.
    Polyline(Role, Vec<Point<Screen>>, f64),
    /// A closed polyline, and its width.
    Polygon(Role, Vec<Point<Screen>>, f64),
    /// A thin dashed segment.
    DashedLine(Role, [Point<Screen>; 2]),
    /// Text centered on a dark background rectangle.
    Label(Role, Rect<Screen>, String),
}

/// Lays out `shapes` in paint order. `measure_text` returns the width of a label's text.
pub fn layout_shapes(
    shapes: &[Shape],
    view: &View,
    measure_text: &dyn Fn(&str) -> f64,
) -> Vec<Stroke> {
    let targets = (shapes.iter())
        .filter(|shape| matches!(shape, Shape::Region(Role::Target, ..)))
        .filter_map(|shape| Some(view.screen_rect(shape.bounds()?)))
        .collect();
    let mut builder =
        LayoutBuilder { view, targets, strokes: Vec::new(), labels: LabelPlacer::default() };
    for shape in shapes {
        match shape {
            Shape::Marker(role, point, gesture, label) => {
                builder.add_marker(*role, *point, *gesture, label)
            }
            Shape::Arrow(role, points) => builder.add_arrow(*role, points),
            Shape::Link(role, endpoints, label) => builder.add_link(*role, *endpoints, label),
            Shape::Region(role, vertices, label) => builder.add_region(*role, vertices, label),
        }
    }
    let mut strokes = builder.strokes;
    strokes.extend(builder.labels.place_labels(view.viewport, measure_text));
    strokes
}

struct LayoutBuilder<'a> {
    view: &'a View,
    targets: Vec<Rect<Screen>>,
    strokes: Vec<Stroke>,
    labels: LabelPlacer,
}

impl LayoutBuilder<'_> {
    /// The radius around `center` that holds a typical control, or a small target that is there.
    fn compute_opening(&self, center: Point<Screen>) -> f64 {
        let typical = (CONTROL_HALF_HEIGHT * self.view.size.diagonal() * self.view.scale)
            .clamp(MIN_OPENING, MAX_TYPICAL_OPENING);
        let enclose = |target: &Rect<Screen>| {
            let farthest = (target.min - center).abs().max((target.max - center).abs());
            farthest.length() + TARGET_OUTSET
        };
        let near_targets =
            self.targets.iter().filter(|target| target.inflate(typical, typical).contains(center));
        near_targets.map(enclose).filter(|radius| *radius <= MAX_OPENING).fold(typical, f64::max)
    }

    /// Adds a marker, or for an out-of-bounds `point` an arrow at the image's edge.
    fn add_marker(&mut self, role: Role, point: Point<Image>, gesture: Gesture, label: &str) {
        let center = self.project_within_image(point);
        let overshoot = self.view.screen_from_image(point) - center;
        let mut label = label.to_owned();
        let opening = self.compute_opening(center);
        if let Some(direction) = overshoot.try_normalize() {
            let shaft = EDGE_ARROW_INSETS.map(|inset| center - direction * inset);
            self.strokes.extend(build_arrow(role, shaft.into()));
            if !label.is_empty() {
                label.push_str(", out of bounds");
            }
        } else {
            self.strokes.extend(build_marker(role, center, gesture, opening));
        }
        let clearance =
            if role == Role::Candidate { CANDIDATE_CLEARANCE } else { opening + MARKER_CLEARANCE };
        let anchor = Rect::new(center, center).inflate(clearance, clearance);
        self.labels.add_obstacle(anchor);
        if matches!(role, Role::Converted | Role::Executed) {
            let half_width = CONTROL_HALF_WIDTH * self.view.size.diagonal() * self.view.scale;
            self.labels.add_obstacle(Rect::new(center, center).inflate(half_width, opening));
        }
        self.labels.add_label(role, anchor, &label);
    }

    fn add_arrow(&mut self, role: Role, points: &[Point<Image>]) {
        self.strokes.extend(build_arrow(role, self.project_path(points)));
    }

    fn add_link(&mut self, role: Role, endpoints: [Point<Image>; 2], label: &str) {
        let [start, end] = endpoints.map(|point| self.project_within_image(point));
        // The line ends at the openings of the markers. A link to a target ends on its edge.
        let start_gap = self.compute_opening(start);
        let end_gap = if role == Role::Target { 0.0 } else { self.compute_opening(end) };
        if start.distance_to(end) > start_gap + end_gap {
            let direction = (end - start).normalize();
            let endpoints = [start + direction * start_gap, end - direction * end_gap];
            self.strokes.push(Stroke::DashedLine(role, endpoints));
        }
        self.labels.add_label(role, Rect::from_points([start.lerp(end, 0.5)]), label);
    }

    fn add_region(&mut self, role: Role, vertices: &[Point<Image>], label: &str) {
        let mut vertices = self.project_path(vertices);
        if role == Role::Target && vertices.len() == 4 {
            let center = Rect::from_points(&vertices).center();
            for corner in &mut vertices {
                *corner += (*corner - center).map(f64::signum) * TARGET_OUTSET;
            }
        }
        let anchor = Rect::from_points(&vertices).inflate(REGION_CLEARANCE, REGION_CLEARANCE);
        if role == Role::Target {
            self.labels.add_obstacle(anchor);
        }
        self.labels.add_label(role, anchor, label);
        let width = if role == Role::Element { ELEMENT_LINE_WIDTH } else { LINE_WIDTH };
        self.strokes.push(Stroke::Polygon(role, vertices, width));
    }

    /// Clamps `point` to the image, and converts it to screen coordinates.
    fn project_within_image(&self, point: Point<Image>) -> Point<Screen> {
        let bounds = self.view.size.rect();
        self.view.screen_from_image(point.clamp(bounds.min, bounds.max))
    }

    /// Converts `points` to screen coordinates. They are clamped to one image size beyond each
    /// edge, which bounds the cost of painting an outlier.
    fn project_path(&self, points: &[Point<Image>]) -> Vec<Point<Screen>> {
        let [width, height] = self.view.size.to_f64_array();
        let bounds = self.view.size.rect().inflate(width, height);
        points
            .iter()
            .map(|point| self.view.screen_from_image(point.clamp(bounds.min, bounds.max)))
            .collect()
    }
}
