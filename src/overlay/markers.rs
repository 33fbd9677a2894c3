//! Marker and arrow geometry. Sizes are in screen units, so they are independent of the zoom.

use euclid::Angle;

use super::{Role, Screen, Stroke};
use crate::{
    action::Gesture,
    geometry::{Point, Vector},
};

pub(super) const LINE_WIDTH: f64 = 2.0;
const BOLD_LINE_WIDTH: f64 = 2.5;
const LONG_PRESS_LINE_WIDTH: f64 = 4.5;
const ARROWHEAD_LENGTH: f64 = 10.0;
const ARROWHEAD_HALF_WIDTH: f64 = 6.0;

/// The smallest radius of the empty center of a click's marker.
pub const MIN_OPENING: f64 = 6.0;
const CROSS_ARM_LENGTH: f64 = 9.0;

const CANDIDATE_SQUARE: RegularPolygon =
    RegularPolygon { radius: 4.5, vertex_count: 4, start_degrees: 45.0 };
const DOT: RegularPolygon = RegularPolygon { radius: 2.0, vertex_count: 8, start_degrees: 0.0 };

const GESTURE_RING: RegularPolygon =
    RegularPolygon { radius: 17.0, vertex_count: 32, start_degrees: 0.0 };
const DOUBLE_TAP_RING: RegularPolygon = RegularPolygon { radius: 22.0, ..GESTURE_RING };
const LONG_PRESS_RING: RegularPolygon = RegularPolygon { radius: 18.0, ..GESTURE_RING };
const HOVER_HEXAGON: RegularPolygon =
    RegularPolygon { radius: 19.0, vertex_count: 6, start_degrees: 0.0 };
/// The segments of the right bracket of a focus gesture. The left one is its mirror image.
const FOCUS_BRACKET: [[[f64; 2]; 2]; 3] =
    [[[20.0, -9.0], [20.0, 9.0]], [[15.0, 9.0], [20.0, 9.0]], [[15.0, -9.0], [20.0, -9.0]]];

#[derive(Clone, Copy)]
pub(super) struct RegularPolygon {
    pub radius: f64,
    pub vertex_count: u32,
    /// Angle of the first vertex, clockwise from the +x axis.
    pub start_degrees: f64,
}

impl RegularPolygon {
    pub fn build_vertices<P>(self, center: Point<P>) -> Vec<Point<P>> {
        (0..self.vertex_count)
            .map(|index| {
                let degrees =
                    self.start_degrees + f64::from(index) * 360.0 / f64::from(self.vertex_count);
                center + Vector::from_angle_and_length(Angle::degrees(degrees), self.radius)
            })
            .collect()
    }
}

/// Builds a marker: the symbol of `role`, surrounded by the symbol of `gesture`. The marker of a
/// click leaves a circle of radius `opening` empty, so that the control stays visible.
pub fn build_marker(
    role: Role,
    center: Point<Screen>,
    gesture: Gesture,
    opening: f64,
) -> Vec<Stroke> {
    let with_radius =
        |radius, vertex_count| RegularPolygon { radius, vertex_count, start_degrees: 0.0 };
    let enclose = |vertex_count: u32| {
        with_radius(opening / (std::f64::consts::PI / f64::from(vertex_count)).cos(), vertex_count)
    };
    let growth = opening - MIN_OPENING;
    let grow =
        |polygon: RegularPolygon| RegularPolygon { radius: polygon.radius + growth, ..polygon };
    let outline =
        |polygon: RegularPolygon| Stroke::Polygon(role, polygon.build_vertices(center), LINE_WIDTH);
    let mut strokes = match role {
        Role::Predicted => vec![outline(enclose(32))],
        Role::Executed => vec![outline(enclose(4))],
        Role::Other => vec![outline(RegularPolygon { start_degrees: -90.0, ..enclose(3) })],
        Role::Candidate => vec![outline(CANDIDATE_SQUARE)],
        Role::Converted => {
            let arms = with_radius(opening, 4)
                .build_vertices(center)
                .into_iter()
                .zip(with_radius(opening + CROSS_ARM_LENGTH, 4).build_vertices(center));
            arms.map(|(inner, outer)| Stroke::Polyline(role, vec![inner, outer], BOLD_LINE_WIDTH))
                .collect()
        }
        Role::Target | Role::Element | Role::Area => vec![outline(DOT)],
    };
    match gesture {
        Gesture::DoubleTap => {
            strokes.extend([GESTURE_RING, DOUBLE_TAP_RING].map(grow).map(outline))
        }
        Gesture::LongPress => strokes.push(Stroke::Polygon(
            role,
            grow(LONG_PRESS_RING).build_vertices(center),
            LONG_PRESS_LINE_WIDTH,
        )),
        Gesture::Move => strokes.push(outline(grow(HOVER_HEXAGON))),
        Gesture::Touch => strokes.push(outline(grow(GESTURE_RING))),
        Gesture::Focus => {
            for sign in [-1.0, 1.0] {
                for segment in FOCUS_BRACKET {
                    let points = segment.map(|[x, y]| center + Vector::new(sign * (x + growth), y));
                    strokes.push(Stroke::Polyline(role, points.into(), LINE_WIDTH));
                }
            }
        }
        _ => {}
    }
    strokes
}

/// Builds a polyline with an arrowhead at its last point. A path of zero length has no arrowhead.
pub(super) fn build_arrow(role: Role, points: Vec<Point<Screen>>) -> Vec<Stroke> {
    let arrowhead = points.last().and_then(|&tip| {
        let direction = points.iter().rev().find_map(|point| (tip - *point).try_normalize())?;
        let base = tip - direction * ARROWHEAD_LENGTH;
        let normal = Vector::new(-direction.y, direction.x) * ARROWHEAD_HALF_WIDTH;
        Some(Stroke::Polyline(role, vec![base + normal, tip, base - normal], BOLD_LINE_WIDTH))
    });
    [Stroke::Polyline(role, points, BOLD_LINE_WIDTH)].into_iter().chain(arrowhead).collect()
}
