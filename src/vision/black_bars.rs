//! Finds the active area of a letterboxed or pillarboxed screenshot.

use std::ops::Range;

use image::RgbaImage;

use crate::geometry::{Crop, Point, Size};

/// Maximum channel value of a black pixel, which allows for compression artifacts.
const MAX_BLACK_LEVEL: u8 = 24;
/// Minimum thickness of a bar, in pixels.
const MIN_BAR_THICKNESS: u32 = 4;
/// Opposite bars may differ in thickness by this many pixels, plus 1% of the image's side.
const THICKNESS_TOLERANCE: u32 = 2;
/// Distance between the sampled pixels of a row or column.
const SAMPLE_STRIDE: usize = 4;

/// Returns the area between black bars, or `None` if there are no bars.
///
/// Bars come in pairs of about equal thickness, which distinguishes them from a dark status bar.
pub fn detect_active_area(pixels: &RgbaImage) -> Option<Crop> {
    let (width, height) = pixels.dimensions();
    let is_content =
        |x, y| pixels.get_pixel(x, y).0[..3].iter().any(|channel| *channel > MAX_BLACK_LEVEL);
    let columns =
        find_active_range(width, |x| (0..height).step_by(SAMPLE_STRIDE).any(|y| is_content(x, y)))?;
    let rows =
        find_active_range(height, |y| (0..width).step_by(SAMPLE_STRIDE).any(|x| is_content(x, y)))?;
    let size = Size::new(columns.len() as u32, rows.len() as u32);
    let origin = Point::new(columns.start.into(), rows.start.into());
    (size != Size::new(width, height)).then_some(Crop { origin, size })
}

/// Returns the range between the bars on one axis, or `None` if no line has content.
fn find_active_range(length: u32, has_content: impl Fn(u32) -> bool) -> Option<Range<u32>> {
    let start = (0..length).find(|index| has_content(*index))?;
    let end = (0..length).rfind(|index| has_content(*index))? + 1;
    let is_symmetric = start.abs_diff(length - end) <= THICKNESS_TOLERANCE + length / 100;
    Some(if start >= MIN_BAR_THICKNESS && is_symmetric { start..end } else { 0..length })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_image(content_rows: Range<u32>) -> RgbaImage {
        RgbaImage::from_fn(100, 100, |_, y| {
            [if content_rows.contains(&y) { 255 } else { 0 }; 4].into()
        })
    }

    #[test]
    fn symmetric_bars_are_detected() {
        let expected = Crop { origin: Point::new(0.0, 20.0), size: Size::new(100, 60) };
        assert_eq!(detect_active_area(&create_image(20..80)), Some(expected));
    }

    #[test]
    fn dark_status_bar_is_not_a_letterbox() {
        assert_eq!(detect_active_area(&create_image(20..100)), None);
    }
}
