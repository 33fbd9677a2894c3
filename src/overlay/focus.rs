//! The part of a screenshot that a crop or an inset shows.

use image::{Rgba, RgbaImage, imageops};

use crate::{
    geometry::{Image, Point, Rect, Size},
    support::{DecodedImage, resize_area},
};

/// The color of what is outside the screenshot.
const BACKGROUND: Rgba<u8> = Rgba([58, 62, 72, 255]);

/// The width of a close-up, as a fraction of the screenshot's diagonal.
const DESKTOP_WIDTH_FRACTION: f64 = 0.11;
/// A phone's controls are larger in relation to its screen.
const PORTRAIT_WIDTH_FRACTION: f64 = 0.18;
/// The margin around a framed area, as a fraction of the close-up's width.
const MARGIN_FRACTION: f64 = 0.14;

/// The area around `center` in which a control is legible. `aspect_ratio` is width over height.
pub fn frame_point(size: Size, center: Point<Image>, aspect_ratio: f64) -> Rect<Image> {
    frame_area(size, Rect::new(center, center), aspect_ratio)
}

/// Like [`frame_point`], and large enough to hold `area`.
pub fn frame_area(size: Size, area: Rect<Image>, aspect_ratio: f64) -> Rect<Image> {
    let is_portrait = size.height() > size.width();
    let fraction = if is_portrait { PORTRAIT_WIDTH_FRACTION } else { DESKTOP_WIDTH_FRACTION };
    let min_width = fraction * size.diagonal();
    let margin = MARGIN_FRACTION * min_width;
    let area = area.inflate(margin, margin);
    let width = min_width.max(area.width()).max(area.height() * aspect_ratio);
    Rect::new(area.center(), area.center()).inflate(width / 2.0, width / aspect_ratio / 2.0)
}

/// Resamples `area` of `image` to `size`. Returns `None` if none of it is on the image.
pub fn render_area(image: &DecodedImage, area: Rect<Image>, size: Size) -> Option<RgbaImage> {
    let scale = f64::from(size.width()) / area.width();
    let visible = area.intersection(&image.size().rect())?;
    let placement = visible.translate(-area.min.to_vector()).scale(scale, scale).round();
    let visible_size = Size::new(placement.width() as u32, placement.height() as u32);
    let mut crop = RgbaImage::from_pixel(size.width(), size.height(), BACKGROUND);
    let pixels = resize_area(&image.pixels, visible, visible_size);
    imageops::overlay(&mut crop, &pixels, placement.min.x as i64, placement.min.y as i64);
    Some(crop)
}
