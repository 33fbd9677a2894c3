//! A space resolved for one screenshot size. All coordinate conversion goes through it.

use super::{
    Crop, Image, Model, Point, ResizeError, Rotation, SecondaryTransform, Size, Space, Vector,
    unit::UnitTransform,
};

/// Converts between model coordinates and the pixels of one screenshot, in both directions.
///
/// Results are not rounded or clamped, because diagnosis depends on out-of-bounds points.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    y_first: bool,
    unit: UnitTransform,
    secondary: Option<ResolvedSecondary>,
    letterbox: Option<Letterbox>,
    rotation: Rotation,
    /// Width and height of the cropped image, before rotation.
    crop_size: [f64; 2],
    /// The crop's origin plus the space's offset.
    translation: Vector<Image>,
}

/// A [`SecondaryTransform`] resolved for one image size.
#[derive(Clone, Copy, Debug)]
enum ResolvedSecondary {
    Forward(UnitTransform),
    Inverse(UnitTransform),
}

/// The placement of an image that is scaled to fit a canvas and centered on it.
#[derive(Clone, Copy, Debug)]
struct Letterbox {
    scale: f64,
    /// Width of one bar on each axis, in canvas pixels.
    padding: [f64; 2],
}

impl Letterbox {
    fn new(image_size: Size, canvas_size: Size) -> Self {
        let image = image_size.to_f64_array();
        let canvas = canvas_size.to_f64_array();
        let scale = (canvas[0] / image[0]).min(canvas[1] / image[1]);
        let padding = [0, 1].map(|axis| (canvas[axis] - image[axis] * scale) / 2.0);
        Self { scale, padding }
    }

    fn image_from_canvas(self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| (point[axis] - self.padding[axis]) / self.scale)
    }

    fn canvas_from_image(self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| point[axis] * self.scale + self.padding[axis])
    }
}

impl Mapping {
    pub(super) fn new(space: &Space, size: Size) -> Result<Self, ResizeError> {
        let crop = space.crop.unwrap_or(Crop::from_size(size));
        let rotated_size = space.compute_rotated_size(size);
        let input_size = space.compute_input_size(size);
        let unit = space.unit.resolve_transform(input_size)?;
        let secondary = match space.secondary {
            Some(SecondaryTransform::Then(unit)) => {
                Some(ResolvedSecondary::Forward(unit.resolve_transform(input_size)?))
            }
            Some(SecondaryTransform::Undo(unit)) => {
                Some(ResolvedSecondary::Inverse(unit.resolve_transform(input_size)?))
            }
            None => None,
        };
        Ok(Self {
            y_first: space.y_first,
            unit,
            secondary,
            letterbox: space.letterbox.map(|canvas| Letterbox::new(rotated_size, canvas)),
            rotation: space.rotation,
            crop_size: crop.size.to_f64_array(),
            translation: crop.origin.to_vector() + space.offset,
        })
    }

    /// The range of model coordinates: the size of the resized image, or N×N for a grid.
    pub fn model_size(&self) -> [f64; 2] {
        self.apply_axis_order(self.unit.extent)
    }

    /// Converts a predicted point to screenshot pixels.
    pub fn image_from_model(&self, point: Point<Model>) -> Point<Image> {
        let point = self.unit.pixels_from_units(self.apply_axis_order(point.to_array()));
        let point = match self.secondary {
            Some(ResolvedSecondary::Forward(transform)) => transform.pixels_from_units(point),
            Some(ResolvedSecondary::Inverse(transform)) => transform.units_from_pixels(point),
            None => point,
        };
        let [x, y] = self.letterbox.map_or(point, |letterbox| letterbox.image_from_canvas(point));
        let [width, height] = self.crop_size;
        let unrotated = match self.rotation {
            Rotation::None => [x, y],
            Rotation::Quarter => [y, height - x],
            Rotation::Half => [width - x, height - y],
            Rotation::ThreeQuarters => [width - y, x],
        };
        Point::from(unrotated) + self.translation
    }

    /// The inverse of [`Self::image_from_model`].
    pub fn model_from_image(&self, point: Point<Image>) -> Point<Model> {
        let [x, y] = (point - self.translation).to_array();
        let [width, height] = self.crop_size;
        let point = match self.rotation {
            Rotation::None => [x, y],
            Rotation::Quarter => [height - y, x],
            Rotation::Half => [width - x, height - y],
            Rotation::ThreeQuarters => [y, width - x],
        };
        let point = self.letterbox.map_or(point, |letterbox| letterbox.canvas_from_image(point));
        let point = match self.secondary {
            Some(ResolvedSecondary::Forward(transform)) => transform.units_from_pixels(point),
            Some(ResolvedSecondary::Inverse(transform)) => transform.pixels_from_units(point),
            None => point,
        };
        self.apply_axis_order(self.unit.units_from_pixels(point)).into()
    }

    /// Converts a delta or a length: applies the linear part of the mapping, without translation.
    pub fn image_from_delta(&self, delta: Vector<Model>) -> Vector<Image> {
        self.image_from_model(delta.to_point()) - self.image_from_model(Point::origin())
    }

    fn apply_axis_order(&self, [first, second]: [f64; 2]) -> [f64; 2] {
        if self.y_first { [second, first] } else { [first, second] }
    }
}
