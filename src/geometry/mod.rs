//! Points, sizes, targets and the [`Space`] that converts between a model's numbers and pixels.
//!
//! A point's coordinate system is a type parameter, so converting twice does not compile.

mod affine;
mod mapping;
mod notation;
mod point;
mod presets;
mod resize;
mod size;
mod space;
mod target;
mod unit;

pub use affine::Affine;
pub use mapping::Mapping;
pub use notation::{NotationError, NotationErrorKind};
pub use point::{
    Device, Image, Model, Normalized, Point, Points, Rect, Vector, format_number, format_point,
    format_points, rect_from_corners,
};
pub use presets::{PRESETS, Preset};
pub use resize::{Resize, ResizeError, ResizeRuleError};
pub use size::{Size, SizeError};
pub use space::{Crop, Rotation, SecondaryTransform, Space};
pub use target::{Target, is_fractional_box};
pub use unit::CoordinateUnit;
