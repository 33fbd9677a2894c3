//! The unit of a model's coordinates.

use super::{Resize, ResizeError, Size, format_number, point::NORMALIZED_MAX};

/// The unit of model coordinates, relative to the model's input image.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CoordinateUnit {
    /// `pixel = v`.
    #[default]
    Pixels,
    /// `pixel = v * size / N`, with an N for each axis.
    Grid([f64; 2]),
    /// `pixel = v / 1000 * (size - 1)`.
    Normalized,
    /// Pixels of an image resized to this size with `align_corners`: the first and last pixel
    /// centers coincide with the original's.
    Aligned(Size),
    /// N bins, each mapped to its center: `pixel = (v + 0.5) * size / N`.
    Bins(f64),
    /// `predicted = k * pixel`, with a k for each axis.
    Scale([f64; 2]),
    /// Logical pixels at this device pixel ratio: `pixel = v * ratio`.
    Ratio(f64),
    /// Pixels of the image after a resize.
    Resize(Resize),
}

/// A unit resolved for one image size: `pixel = (value + bias) * pixels / units` on each axis.
///
/// The ratio is not precomputed: multiplying first keeps halves exact, which tap rounding needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct UnitTransform {
    bias: f64,
    pixels: [f64; 2],
    units: [f64; 2],
    /// The image's width and height, in units.
    pub extent: [f64; 2],
}

impl UnitTransform {
    pub fn pixels_from_units(self, [x, y]: [f64; 2]) -> [f64; 2] {
        [
            (x + self.bias) * self.pixels[0] / self.units[0],
            (y + self.bias) * self.pixels[1] / self.units[1],
        ]
    }

    pub fn units_from_pixels(self, [x, y]: [f64; 2]) -> [f64; 2] {
        [
            x * self.units[0] / self.pixels[0] - self.bias,
            y * self.units[1] / self.pixels[1] - self.bias,
        ]
    }
}

impl CoordinateUnit {
    /// A square grid of `grid_size`.
    pub const fn grid(grid_size: f64) -> Self {
        Self::Grid([grid_size, grid_size])
    }

    pub(super) fn resolve_transform(self, size: Size) -> Result<UnitTransform, ResizeError> {
        let sides = size.to_f64_array();
        let identity =
            UnitTransform { bias: 0.0, pixels: [1.0; 2], units: [1.0; 2], extent: sides };
        let grid = |extent| UnitTransform { bias: 0.0, pixels: sides, units: extent, extent };
        Ok(match self {
            Self::Pixels => identity,
            Self::Grid(grid_size) => grid(grid_size),
            Self::Bins(bin_count) => UnitTransform { bias: 0.5, ..grid([bin_count; 2]) },
            Self::Normalized => {
                UnitTransform { pixels: size.center_span(), ..grid([NORMALIZED_MAX; 2]) }
            }
            Self::Aligned(resized) => UnitTransform {
                pixels: size.center_span(),
                units: resized.center_span(),
                extent: resized.to_f64_array(),
                ..identity
            },
            Self::Scale(scale) => UnitTransform {
                units: scale,
                extent: [scale[0] * sides[0], scale[1] * sides[1]],
                ..identity
            },
            Self::Ratio(ratio) => UnitTransform {
                pixels: [ratio; 2],
                extent: sides.map(|side| side / ratio),
                ..identity
            },
            Self::Resize(rule) => grid(rule.apply(size)?.to_f64_array()),
        })
    }

    /// A short description for display.
    pub fn describe(self) -> String {
        match self {
            Self::Pixels => "pixels".into(),
            Self::Grid([1.0, 1.0]) => "0–1 fractions".into(),
            Self::Grid([x, y]) if x == y => format!("0–{} grid", format_number(x, 2)),
            Self::Grid([x, y]) => {
                format!("pixels of a {}×{} image", format_number(x, 1), format_number(y, 1))
            }
            Self::Normalized => "normalized 0–1000".into(),
            Self::Aligned(size) => format!("pixels of a {size} image, corners aligned"),
            Self::Bins(bins) => format!("{bins} bins"),
            Self::Scale([x, y]) if x == y => format!("pixels scaled by {}", format_number(x, 4)),
            Self::Scale([x, y]) => {
                format!("pixels scaled by {} / {}", format_number(x, 4), format_number(y, 4))
            }
            Self::Ratio(2.0) => "device pixel ratio 2 (Retina)".into(),
            Self::Ratio(ratio) => format!("device pixel ratio {}", format_number(ratio, 4)),
            Self::Resize(rule) => format!("pixels after {}", rule.describe()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bin_maps_to_its_center() {
        let transform = CoordinateUnit::Bins(10.0).resolve_transform(Size::new(100, 200)).unwrap();
        assert_eq!(transform.pixels_from_units([0.0, 9.0]), [5.0, 190.0]);
    }

    #[test]
    fn ratio_is_described_as_device_pixel_ratio() {
        assert_eq!(CoordinateUnit::Ratio(2.0).describe(), "device pixel ratio 2 (Retina)");
        assert_eq!(CoordinateUnit::Ratio(2.625).describe(), "device pixel ratio 2.625");
    }
}
