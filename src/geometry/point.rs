//! Points, vectors and rectangles, typed by coordinate system.

use smallvec::SmallVec;

/// The [`Normalized`] coordinate of the last pixel.
pub(super) const NORMALIZED_MAX: f64 = 1000.0;

/// Coordinates as the model predicted them, before any conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {}
/// Screenshot pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {}
/// The 0–1000 coordinates of Aiden's devices, where 1000 is the last pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalized {}
/// Pixels of a device's capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {}

/// A position in coordinate system `P`, never rounded or clamped.
pub type Point<P> = euclid::Point2D<f64, P>;
/// A displacement in coordinate system `P`.
pub type Vector<P> = euclid::Vector2D<f64, P>;
/// A rectangle in coordinate system `P`, by its corners.
pub type Rect<P> = euclid::Box2D<f64, P>;
/// The points of one action. Nearly every action has one or two.
pub type Points<P> = SmallVec<Point<P>, 2>;

/// Builds a rectangle from two opposite corners, in either order.
pub fn rect_from_corners<P>([x1, y1, x2, y2]: [f64; 4]) -> Rect<P> {
    Rect::from_points([Point::new(x1, y1), Point::new(x2, y2)])
}

/// Formats `value` with at most `decimals` fractional digits and no trailing zeros.
pub fn format_number(value: f64, decimals: usize) -> String {
    let factor = 10f64.powi(decimals as i32);
    let rounded = (value * factor).round() / factor;
    // An integer is formatted several times faster, and has no negative zero.
    let integer = rounded as i32;
    if f64::from(integer) == rounded { integer.to_string() } else { rounded.to_string() }
}

/// Formats `point` as `x, y`.
pub fn format_point<P>(point: Point<P>, decimals: usize) -> String {
    format!("{}, {}", format_number(point.x, decimals), format_number(point.y, decimals))
}

/// Formats a path as `x, y → x, y`. With more than three points, only the endpoints appear.
pub fn format_points<P>(points: &[Point<P>], decimals: usize) -> String {
    match points {
        [first, _, _, .., last] => {
            format!("{} → … → {}", format_point(*first, decimals), format_point(*last, decimals))
        }
        _ => points
            .iter()
            .map(|point| format_point(*point, decimals))
            .collect::<Vec<_>>()
            .join(" → "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_number_drops_trailing_zeros_and_negative_zero() {
        assert_eq!(format_number(1.5, 3), "1.5");
        assert_eq!(format_number(-0.001, 2), "0");
    }

    #[test]
    fn format_points_abbreviates_long_path() {
        let path = [0.0, 1.0, 2.0, 3.0].map(Point::<Image>::splat);
        assert_eq!(format_points(&path, 0), "0, 0 → … → 3, 3");
    }
}
