//! The transform between screenshot pixels and screen coordinates.

use crate::geometry::{Image, Point, Rect, Size};

/// The coordinate system of a window or of an exported image.
#[derive(Debug)]
pub enum Screen {}

/// The position and zoom of a screenshot on a screen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct View {
    pub size: Size,
    /// Screen units per screenshot pixel.
    pub scale: f64,
    /// The position of the screenshot's top left corner.
    pub origin: Point<Screen>,
    /// The viewport.
    pub viewport: Rect<Screen>,
}

impl View {
    /// A view whose viewport is the entire screenshot at `scale`.
    pub fn from_scale(size: Size, scale: f64) -> Self {
        Self {
            size,
            scale,
            origin: Point::origin(),
            viewport: size.rect().cast_unit().scale(scale, scale),
        }
    }

    /// The view in which `area` fills the width of `viewport`.
    pub fn from_area(size: Size, area: Rect<Image>, viewport: Rect<Screen>) -> Self {
        let scale = viewport.width() / area.width();
        let origin = viewport.center() - area.center().to_vector().cast_unit() * scale;
        Self { size, scale, origin, viewport }
    }

    pub fn screen_from_image(&self, point: Point<Image>) -> Point<Screen> {
        self.origin + point.to_vector().cast_unit() * self.scale
    }

    pub fn image_from_screen(&self, point: Point<Screen>) -> Point<Image> {
        ((point - self.origin) / self.scale).to_point().cast_unit()
    }

    pub fn screen_rect(&self, area: Rect<Image>) -> Rect<Screen> {
        Rect::new(self.screen_from_image(area.min), self.screen_from_image(area.max))
    }
}
