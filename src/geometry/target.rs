//! Ground-truth targets and hit testing.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Image, Normalized, Point, Rect, Size, Vector, format_point};

/// The ground truth of a step, from the trace or an annotation. It is never inferred from the
/// prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// Any of these boxes, edges included.
    Boxes(SmallVec<Rect<Image>, 1>),
    /// A box in normalized 0–1000 coordinates, edges included.
    Normalized(Rect<Normalized>),
    /// The interior of a polygon, by the even-odd rule.
    Polygon(Vec<Point<Image>>),
    /// A point, with a tolerance of [`Target::POINT_RADIUS`].
    #[serde(rename = "spot")]
    Point(Point<Image>),
    /// The element is not on the screen, so the model should decline.
    #[serde(rename = "nowhere")]
    Absent,
}

impl Target {
    /// Hit radius of a point target, as a fraction of the screenshot's diagonal.
    pub const POINT_RADIUS: f64 = 0.015;

    pub fn from_box(rect: Rect<Image>) -> Self {
        Self::Boxes([rect].into())
    }

    /// The target in the pixels of a screenshot of `size`.
    pub fn to_pixels(&self, size: Size) -> Cow<'_, Self> {
        match self {
            Self::Normalized(rect) => {
                let [min, max] =
                    [rect.min, rect.max].map(|point| size.image_from_normalized(point));
                Cow::Owned(Self::from_box(Rect::new(min, max)))
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// Scales the target for a screenshot that was resized `from` one size `to` another.
    pub fn rescaled(self, from: Size, to: Size) -> Self {
        let [x, y] = [0, 1].map(|axis| to.to_f64_array()[axis] / from.to_f64_array()[axis]);
        let scaled = |point: Point<Image>| Point::new(point.x * x, point.y * y);
        match self {
            Self::Boxes(boxes) => Self::Boxes(boxes.iter().map(|rect| rect.scale(x, y)).collect()),
            Self::Polygon(vertices) => Self::Polygon(vertices.into_iter().map(scaled).collect()),
            Self::Point(center) => Self::Point(scaled(center)),
            Self::Normalized(_) | Self::Absent => self,
        }
    }

    /// A short description for display.
    pub fn describe(&self) -> String {
        match self {
            Self::Boxes(boxes) => boxes
                .iter()
                .map(|rect| format!("{}, {}", format_point(rect.min, 1), format_point(rect.max, 1)))
                .collect::<Vec<_>>()
                .join(" or "),
            Self::Normalized(rect) => {
                format!("{}, {} of 1000", format_point(rect.min, 1), format_point(rect.max, 1))
            }
            Self::Polygon(vertices) => format!("a polygon with {} vertices", vertices.len()),
            Self::Point(center) => format_point(*center, 1),
            Self::Absent => "not on the screen".into(),
        }
    }

    /// Hit test. Returns `None` if the target requires `size` and it is `None`.
    pub fn contains(&self, point: Point<Image>, size: Option<Size>) -> Option<bool> {
        Some(match self {
            Self::Boxes(boxes) => boxes.iter().any(|rect| rect.contains_inclusive(point)),
            Self::Normalized(_) => self.to_pixels(size?).contains(point, size)?,
            Self::Polygon(vertices) => {
                polygon_edges(vertices).filter(|edge| edge.crosses_ray(point)).count() % 2 == 1
            }
            Self::Point(center) => {
                center.distance_to(point) <= Self::POINT_RADIUS * size?.diagonal()
            }
            Self::Absent => false,
        })
    }

    /// The bounding box. Of several boxes, returns the one nearest to `reference`.
    pub fn bounds(&self, reference: Point<Image>, size: Size) -> Option<Rect<Image>> {
        match self {
            Self::Boxes(boxes) => {
                let square_distance = |rect: &Rect<Image>| {
                    (reference.clamp(rect.min, rect.max) - reference).square_length()
                };
                boxes
                    .iter()
                    .min_by(|a, b| square_distance(a).total_cmp(&square_distance(b)))
                    .copied()
            }
            Self::Normalized(_) => self.to_pixels(size).bounds(reference, size),
            Self::Polygon(vertices) => Some(Rect::from_points(vertices)),
            Self::Point(center) => {
                let radius = Vector::splat(Self::POINT_RADIUS * size.diagonal());
                Some(Rect::new(*center - radius, *center + radius))
            }
            Self::Absent => None,
        }
    }

    /// The point of the outline that is nearest to `point`, which is outside the target. A point
    /// target returns itself.
    pub fn nearest_point(&self, point: Point<Image>, size: Size) -> Option<Point<Image>> {
        match self {
            Self::Point(center) => Some(*center),
            Self::Polygon(vertices) => polygon_edges(vertices)
                .map(|edge| edge.nearest_point(point))
                .min_by(|a, b| a.distance_to(point).total_cmp(&b.distance_to(point))),
            _ => self.bounds(point, size).map(|rect| point.clamp(rect.min, rect.max)),
        }
    }
}

/// Lower bound of an edge's squared length, which avoids dividing by zero for a repeated vertex.
const MIN_SQUARE_LENGTH: f64 = 1e-12;

struct Edge {
    start: Point<Image>,
    end: Point<Image>,
}

impl Edge {
    /// Whether the ray from `point` in the +x direction intersects the edge.
    fn crosses_ray(&self, point: Point<Image>) -> bool {
        let Self { start, end } = self;
        (start.y > point.y) != (end.y > point.y)
            && point.x < (end.x - start.x) * (point.y - start.y) / (end.y - start.y) + start.x
    }

    fn nearest_point(&self, point: Point<Image>) -> Point<Image> {
        let direction = self.end - self.start;
        let fraction =
            (point - self.start).dot(direction) / direction.square_length().max(MIN_SQUARE_LENGTH);
        self.start.lerp(self.end, fraction.clamp(0.0, 1.0))
    }
}

fn polygon_edges(vertices: &[Point<Image>]) -> impl Iterator<Item = Edge> {
    vertices.iter().zip(vertices.iter().cycle().skip(1)).map(|(&start, &end)| Edge { start, end })
}

/// Whether `corners` are 0–1 fractions of the image. As pixels, the box would be subpixel.
pub fn is_fractional_box(corners: &[f64; 4]) -> bool {
    corners.iter().all(|value| (0.0..=1.0).contains(value))
        && corners.iter().any(|value| value.fract() != 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_triangle() -> Target {
        Target::Polygon(vec![Point::origin(), Point::new(10.0, 0.0), Point::new(0.0, 10.0)])
    }

    #[test]
    fn polygon_contains_only_its_interior() {
        assert_eq!(create_triangle().contains(Point::splat(4.0), None), Some(true));
        assert_eq!(create_triangle().contains(Point::splat(6.0), None), Some(false));
    }

    #[test]
    fn nearest_projects_onto_polygon_edge() {
        let actual = create_triangle().nearest_point(Point::splat(8.0), Size::new(20, 20));
        assert_eq!(actual, Some(Point::splat(5.0)));
    }

    #[test]
    fn point_target_requires_size() {
        assert_eq!(Target::Point(Point::origin()).contains(Point::origin(), None), None);
    }
}
