//! Image sizes, and the conversions that depend only on a size.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Image, Normalized, Point, Rect, point::NORMALIZED_MAX};

/// Largest floating-point error that is rounded away after a normalized round trip, in pixels.
const ROUND_TRIP_TOLERANCE: f64 = 1e-9;

/// The size of an image in pixels. Neither side is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "[u32; 2]", try_from = "[f64; 2]")]
pub struct Size {
    width: u32,
    height: u32,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SizeError {
    #[error("invalid size {0:?}: expected WIDTHxHEIGHT, such as 1920x1080")]
    Syntax(String),
    #[error("invalid size {width}×{height}: width and height must be integers above zero")]
    InvalidDimensions { width: f64, height: f64 },
    /// Exceeds [`Size::MAX_SIDE`] or [`Size::MAX_PIXELS`].
    #[error("size {width}×{height} exceeds the limit of 32,768 px a side and 150 megapixels")]
    TooLarge { width: f64, height: f64 },
}

impl Size {
    /// Maximum width or height of a screenshot, in pixels.
    pub const MAX_SIDE: f64 = 32_768.0;
    /// Maximum pixel count of a screenshot.
    pub const MAX_PIXELS: f64 = 150e6;

    /// Creates a size from trusted dimensions. A dimension of 0 becomes 1.
    pub const fn new(width: u32, height: u32) -> Self {
        Self {
            width: if width == 0 { 1 } else { width },
            height: if height == 0 { 1 } else { height },
        }
    }

    /// Validates dimensions from external input.
    pub fn checked(width: f64, height: f64) -> Result<Self, SizeError> {
        if [width, height].iter().any(|side| *side < 1.0 || side.fract() != 0.0) {
            Err(SizeError::InvalidDimensions { width, height })
        } else if width.max(height) > Self::MAX_SIDE || width * height > Self::MAX_PIXELS {
            Err(SizeError::TooLarge { width, height })
        } else {
            Ok(Self::new(width as u32, height as u32))
        }
    }

    pub const fn width(self) -> u32 {
        self.width
    }

    pub const fn height(self) -> u32 {
        self.height
    }

    /// `[width, height]`.
    pub fn to_f64_array(self) -> [f64; 2] {
        [self.width.into(), self.height.into()]
    }

    pub fn area(self) -> f64 {
        f64::from(self.width) * f64::from(self.height)
    }

    pub fn diagonal(self) -> f64 {
        let [width, height] = self.to_f64_array();
        (width * width + height * height).sqrt()
    }

    /// Swaps width and height.
    pub const fn transposed(self) -> Self {
        Self::new(self.height, self.width)
    }

    /// The largest size with this aspect ratio that fits in `bounds`.
    pub fn scaled_to_fit(self, bounds: Self) -> Self {
        let [width, height] = self.to_f64_array();
        let [max_width, max_height] = bounds.to_f64_array();
        let scale = (max_width / width).min(max_height / height);
        Self::new((width * scale).round() as u32, (height * scale).round() as u32)
    }

    /// Like [`Self::scaled_to_fit`], but never upscales.
    pub fn shrunk_to_fit(self, bounds: Self) -> Self {
        self.min(self.scaled_to_fit(bounds))
    }

    /// The bounds of the image.
    pub fn rect(self) -> Rect<Image> {
        Rect::new(Point::origin(), self.to_f64_array().into())
    }

    /// Whether `point` is in bounds: from 0 to the size, inclusive.
    pub fn contains(self, point: Point<Image>) -> bool {
        self.rect().contains_inclusive(point)
    }

    /// The pixel that a tap on `point` touches, or `None` out of bounds.
    ///
    /// Halves round to even, and the far edge taps the last pixel.
    pub fn tap_pixel(self, point: Point<Image>) -> Option<[u32; 2]> {
        let round = |value: f64, side: u32| (value.round_ties_even() as u32).min(side - 1);
        self.contains(point).then(|| [round(point.x, self.width), round(point.y, self.height)])
    }

    /// The distance between the first and last pixel centers, which is at least one.
    pub(super) fn center_span(self) -> [f64; 2] {
        self.to_f64_array().map(|side| (side - 1.0).max(1.0))
    }

    /// Converts pixels to normalized 0–1000 coordinates.
    ///
    /// ```
    /// use tapscope::geometry::{Point, Size, format_point};
    /// let point = Size::new(498, 1080).normalized_from_image(Point::new(300.0, 600.0));
    /// assert_eq!(format_point(point, 2), "603.62, 556.07");
    /// ```
    pub fn normalized_from_image(self, point: Point<Image>) -> Point<Normalized> {
        let [x, y] = self.center_span();
        Point::new(point.x / x * NORMALIZED_MAX, point.y / y * NORMALIZED_MAX)
    }

    /// Converts normalized 0–1000 coordinates to pixels.
    ///
    /// Integer pixels survive a round trip through [`Self::normalized_from_image`] exactly.
    pub fn image_from_normalized(self, point: Point<Normalized>) -> Point<Image> {
        let [x, y] = self.center_span();
        let snap = |value: f64| {
            let rounded = value.round();
            if (value - rounded).abs() < ROUND_TRIP_TOLERANCE { rounded } else { value }
        };
        Point::new(snap(point.x * x / NORMALIZED_MAX), snap(point.y * y / NORMALIZED_MAX))
    }
}

impl From<Size> for [u32; 2] {
    fn from(size: Size) -> Self {
        [size.width, size.height]
    }
}

impl TryFrom<[f64; 2]> for Size {
    type Error = SizeError;

    fn try_from([width, height]: [f64; 2]) -> Result<Self, SizeError> {
        Self::checked(width, height)
    }
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        let sides = text.split_once(['x', 'X', '×', ',', '*']);
        let parse_side = |side: &str| side.trim().parse().ok();
        match sides.and_then(|(width, height)| parse_side(width).zip(parse_side(height))) {
            Some((width, height)) => Self::checked(width, height),
            None => Err(SizeError::Syntax(text.to_owned())),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×{}", self.width, self.height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checked_rejects_fractional_dimension() {
        let expected = SizeError::InvalidDimensions { width: 1.5, height: 2.0 };
        assert_eq!(Size::checked(1.5, 2.0), Err(expected));
    }

    #[test]
    fn shrunk_to_fit_never_upscales() {
        let bounds = Size::new(100, 100);
        assert_eq!(Size::new(400, 200).shrunk_to_fit(bounds), Size::new(100, 50));
        assert_eq!(Size::new(40, 20).shrunk_to_fit(bounds), Size::new(40, 20));
    }
}
