//! Whether a click on one step's screenshot can be drawn on another's.

use image::RgbaImage;

use super::ImageReader;
use crate::{
    geometry::Size,
    model::Step,
    support::{DecodedImage, resize_area},
};

/// How much the smaller image is reduced, so that the choice of resampling filter does not matter.
const THUMBNAIL_DIVISOR: u32 = 4;
/// The largest difference in one channel of one pixel that resampling explains.
const MAX_CHANNEL_DIFFERENCE: u8 = 48;
/// The largest change in the mean of all channels that resampling explains.
const MAX_MEAN_DIFFERENCE: f64 = 3.0;

/// How the screenshots of a pair of steps relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScreenshotRelation {
    /// They are one image, possibly at two sizes, or neither step has one.
    Same,
    /// Their pixels differ.
    Different,
    /// One is missing or cannot be decoded.
    Unknown,
}

/// Compares the screenshots of two steps.
pub fn relate_screenshots(steps: [&Step; 2], read_image: &ImageReader) -> ScreenshotRelation {
    let images = match steps.map(|step| step.image.as_ref()) {
        [image_a, image_b] if image_a == image_b => return ScreenshotRelation::Same,
        [Some(image_a), Some(image_b)] => [image_a, image_b],
        _ => return ScreenshotRelation::Unknown,
    };
    match images.map(|image| DecodedImage::new(&read_image(image)?)) {
        [Ok(image_a), Ok(image_b)] if is_same_image(&image_a, &image_b) => ScreenshotRelation::Same,
        [Ok(_), Ok(_)] => ScreenshotRelation::Different,
        _ => ScreenshotRelation::Unknown,
    }
}

fn is_same_image(image_a: &DecodedImage, image_b: &DecodedImage) -> bool {
    let size_a = image_a.size();
    let size_b = image_b.size();
    if size_a == size_b {
        return image_a.pixels == image_b.pixels;
    }
    let thumbnail_size = Size::new(
        size_a.width().min(size_b.width()).div_ceil(THUMBNAIL_DIVISOR),
        size_a.height().min(size_b.height()).div_ceil(THUMBNAIL_DIVISOR),
    );
    // The intermediate size makes both reductions end with the same filter and phase.
    let intermediate_size = Size::new(
        thumbnail_size.width() * THUMBNAIL_DIVISOR,
        thumbnail_size.height() * THUMBNAIL_DIVISOR,
    );
    let [thumbnail_a, thumbnail_b] = [image_a, image_b].map(|image| {
        let intermediate = resize_area(&image.pixels, image.size().rect(), intermediate_size);
        resize_area(&intermediate, intermediate_size.rect(), thumbnail_size)
    });
    are_within_tolerance(&thumbnail_a, &thumbnail_b)
}

fn are_within_tolerance(image_a: &RgbaImage, image_b: &RgbaImage) -> bool {
    let mut differences = image_a.iter().zip(image_b.iter()).map(|(a, b)| a.abs_diff(*b));
    let [mean_a, mean_b] = [image_a, image_b]
        .map(|image| image.iter().copied().map(f64::from).sum::<f64>() / image.len() as f64);
    (mean_a - mean_b).abs() <= MAX_MEAN_DIFFERENCE
        && differences.all(|value| value <= MAX_CHANNEL_DIFFERENCE)
}
