//! Coordinate spaces: a unit, plus the transforms between the screenshot and the model's input.

use serde::{Deserialize, Serialize};

use super::{CoordinateUnit, Image, Mapping, Point, ResizeError, Size, Vector, format_point};

/// The mapping between model coordinates and screenshot pixels, for any screenshot size.
///
/// The model's input is the screenshot cropped, then rotated, then letterboxed. Model coordinates
/// are in `unit`s of that image.
///
/// ```
/// use tapscope::geometry::{Point, Size, Space};
/// let space: Space = "grid:1000".parse()?;
/// let size = Size::new(1920, 1080);
/// let pixel = space.mapping_for(size)?.image_from_model(Point::new(611.0, 645.0));
/// assert_eq!(size.tap_pixel(pixel), Some([1173, 697]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Space {
    pub unit: CoordinateUnit,
    /// Whether an unlabeled coordinate pair is `(y, x)`.
    pub y_first: bool,
    pub secondary: Option<SecondaryTransform>,
    /// Size of the canvas that the image was scaled to fit and centered on.
    pub letterbox: Option<Size>,
    pub rotation: Rotation,
    /// The part of the screenshot that the model saw, or the active area.
    pub crop: Option<Crop>,
    /// Translation in screenshot pixels, applied last.
    pub offset: Vector<Image>,
}

/// A second conversion, applied to the result of the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecondaryTransform {
    /// Interprets the result as coordinates in this unit.
    Then(CoordinateUnit),
    /// Inverts an erroneous conversion from this unit.
    Undo(CoordinateUnit),
}

/// Clockwise rotation from the screenshot to the model's input image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rotation {
    #[default]
    None = 0,
    Quarter = 90,
    Half = 180,
    ThreeQuarters = 270,
}

impl Rotation {
    /// All rotations, by increasing angle.
    pub const ALL: [Self; 4] = [Self::None, Self::Quarter, Self::Half, Self::ThreeQuarters];

    /// The angle, clockwise.
    pub const fn degrees(self) -> u32 {
        self as u32
    }

    /// Whether the rotation swaps width and height.
    pub const fn swaps_axes(self) -> bool {
        matches!(self, Self::Quarter | Self::ThreeQuarters)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crop {
    /// The top left corner.
    pub origin: Point<Image>,
    pub size: Size,
}

impl Crop {
    /// The crop that covers an entire screenshot of `size`.
    pub fn from_size(size: Size) -> Self {
        Self { origin: Point::origin(), size }
    }

    pub fn rect(self) -> super::Rect<Image> {
        self.size.rect().translate(self.origin.to_vector())
    }
}

impl From<CoordinateUnit> for Space {
    fn from(unit: CoordinateUnit) -> Self {
        Self::from_unit(unit)
    }
}

impl Space {
    pub const PIXELS: Self = Self::from_unit(CoordinateUnit::Pixels);
    /// The normalized 0–1000 coordinates of Aiden's devices.
    pub const NORMALIZED: Self = Self::from_unit(CoordinateUnit::Normalized);

    /// A space without modifiers.
    pub const fn from_unit(unit: CoordinateUnit) -> Self {
        Self {
            unit,
            y_first: false,
            secondary: None,
            letterbox: None,
            rotation: Rotation::None,
            crop: None,
            offset: Vector::new(0.0, 0.0),
        }
    }

    pub const fn grid(grid_size: f64) -> Self {
        Self::from_unit(CoordinateUnit::grid(grid_size))
    }

    /// Whether the space has no modifiers.
    pub fn is_unit_only(&self) -> bool {
        *self == Self::from_unit(self.unit)
    }

    /// The equivalent OpenApps `coord_scale`, if there is one. It is 0 for pixels.
    pub fn coord_scale(&self) -> Option<f64> {
        if self.is_unit_only() { self.unit.coord_scale() } else { None }
    }

    /// The size of the image that `unit` refers to, for a screenshot of `size`.
    pub fn compute_input_size(&self, size: Size) -> Size {
        self.letterbox.unwrap_or(self.compute_rotated_size(size))
    }

    /// The size of a screenshot of `size` after the crop and the rotation.
    pub(super) fn compute_rotated_size(&self, size: Size) -> Size {
        let cropped = self.crop.map_or(size, |crop| crop.size);
        if self.rotation.swaps_axes() { cropped.transposed() } else { cropped }
    }

    /// Resolves the space for a screenshot of `size`.
    pub fn mapping_for(&self, size: Size) -> Result<Mapping, ResizeError> {
        Mapping::new(self, size)
    }

    /// A description for display.
    pub fn describe(&self) -> String {
        let mut parts = vec![self.unit.describe()];
        if self.y_first {
            parts.push("y first".into());
        }
        match self.secondary {
            Some(SecondaryTransform::Then(unit)) => {
                parts.push(format!("converted again from {}", unit.describe()))
            }
            Some(SecondaryTransform::Undo(unit)) => {
                parts.push(format!("undoing a conversion from {}", unit.describe()))
            }
            None => {}
        }
        if let Some(canvas_size) = self.letterbox {
            parts.push(format!("letterboxed to {canvas_size}"));
        }
        if self.rotation != Rotation::None {
            parts.push(format!("rotated {}°", self.rotation.degrees()));
        }
        if let Some(Crop { origin, size }) = self.crop {
            parts.push(format!("cropped to {size} at {}", format_point(origin, 1)));
        }
        if self.offset != Vector::zero() {
            parts.push(format!("offset by {} px", format_point(self.offset.to_point(), 1)));
        }
        parts.join(", ")
    }
}

impl CoordinateUnit {
    /// Whether coordinates are relative to the image's sides, with the same range on both axes.
    pub fn is_relative(self) -> bool {
        match self {
            Self::Grid([x, y]) => x == y,
            Self::Normalized | Self::Bins(_) => true,
            _ => false,
        }
    }

    /// The unit as an OpenApps `coord_scale`, if it is pixels (0) or a square grid.
    pub fn coord_scale(self) -> Option<f64> {
        match self {
            Self::Pixels => Some(0.0),
            Self::Grid([x, y]) if x == y => Some(x),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn describe_lists_modifiers() {
        let space: Space = "1000+turn:90+crop:1,2,30,40+offset:0,-30".parse().unwrap();
        let expected = "0–1000 grid, rotated 90°, cropped to 30×40 at 1, 2, offset by 0, -30 px";
        assert_eq!(space.describe(), expected);
    }

    #[test]
    fn modifier_rules_out_coord_scale() {
        assert_eq!(Space::grid(1000.0).coord_scale(), Some(1000.0));
        assert_eq!(Space { y_first: true, ..Space::grid(1000.0) }.coord_scale(), None);
    }
}
