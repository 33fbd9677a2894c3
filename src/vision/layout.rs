//! Finds the words, icons and boxes of a screenshot, with no learned model.
//!
//! Lengths are in working pixels, in which body text is about 11 px high.

use std::borrow::Cow;

use image::RgbaImage;

use super::bitmap::{Axis, Bitmap, Component};
use crate::{geometry::Size, support::resize_area};

/// Pixels of the downscaled screenshot that is analyzed.
#[derive(Debug)]
pub enum Working {}
pub type Region = euclid::Box2D<f32, Working>;

const DESKTOP_WIDTH: f64 = 1920.0;
const TABLET_WIDTH: f64 = 900.0;
const PHONE_WIDTH: f64 = 432.0;
/// A portrait screenshot is a phone's from this ratio of height to width.
const MIN_PHONE_ASPECT_RATIO: f64 = 1.6;
/// A taller screenshot is a scrolling capture, and a desktop's if it is at least this wide.
const MAX_PHONE_ASPECT_RATIO: f64 = 2.6;
const MIN_DESKTOP_PAGE_WIDTH: f64 = 1240.0;
const MAX_WORKING_AREA: f64 = 8e6;
/// If the median line is higher, the interface is magnified and is analyzed at a smaller scale.
const MAX_MEDIAN_LINE_HEIGHT: f32 = 24.0;
const NORMAL_LINE_HEIGHT: f32 = 14.0;

/// A 2×2 window is an edge if the range of a color channel exceeds this.
const EDGE_THRESHOLD: u8 = 32;
/// A 2×2 window is flat if the range of no color channel exceeds this.
const FLAT_THRESHOLD: u8 = 6;
/// A straight edge of this length is a border, and is not ink.
const MIN_BORDER_LENGTH: usize = 41;

/// Width and height of the dilation that joins the strokes of each kind of blob.
const WORD_KERNEL: [usize; 2] = [3, 2];
const LINE_KERNEL: [usize; 2] = [11, 1];
const ICON_KERNEL: [usize; 2] = [7, 5];
const BLOB_HEIGHTS: std::ops::RangeInclusive<f32> = 6.0..=80.0;
const MIN_BLOB_WIDTH: f32 = 4.0;
const MIN_ICON_HEIGHT: f32 = 9.0;
const MAX_ICON_ASPECT_RATIO: f32 = 2.0;
const BOX_HEIGHTS: std::ops::RangeInclusive<f32> = 14.0..=160.0;
const MIN_BOX_WIDTH: f32 = 14.0;
/// Minimum fraction of its bounds that a flat region fills to be a box.
const MIN_BOX_FILL: f32 = 0.5;

/// The regions of one screenshot.
pub struct Layout {
    pub screenshot_size: Size,
    pub working_size: Size,
    /// Edges other than borders: text and icons.
    pub(super) ink: Bitmap,
    pub words: Vec<Region>,
    pub lines: Vec<Region>,
    pub icons: Vec<Region>,
    /// Regions of one color, such as buttons and fields.
    pub boxes: Vec<Region>,
}

impl Layout {
    pub fn detect(pixels: &RgbaImage) -> Self {
        let screenshot_size = Size::new(pixels.width(), pixels.height());
        let scale = estimate_scale(screenshot_size);
        let layout = Self::detect_at_scale(pixels, scale);
        match layout.find_median_line_height() {
            Some(height) if height > MAX_MEDIAN_LINE_HEIGHT => {
                Self::detect_at_scale(pixels, scale * f64::from(NORMAL_LINE_HEIGHT / height))
            }
            _ => layout,
        }
    }

    fn detect_at_scale(pixels: &RgbaImage, scale: f64) -> Self {
        let screenshot_size = Size::new(pixels.width(), pixels.height());
        let [width, height] = screenshot_size.to_f64_array().map(|side| (side * scale).round());
        let working_size = Size::new(width as u32, height as u32);
        let pixels = if working_size == screenshot_size {
            Cow::Borrowed(pixels)
        } else {
            Cow::Owned(resize_area(pixels, screenshot_size.rect(), working_size))
        };
        let Gradient { edges, flat } = Gradient::compute(&pixels, working_size);
        let mut ink = edges.clone();
        for axis in [Axis::Horizontal, Axis::Vertical] {
            ink.subtract(&edges.select_long_runs(axis, MIN_BORDER_LENGTH));
        }
        let mut icons = find_blobs(&ink, ICON_KERNEL);
        icons.retain(|icon| {
            let (long, short) = (icon.width().max(icon.height()), icon.width().min(icon.height()));
            icon.height() >= MIN_ICON_HEIGHT && long <= MAX_ICON_ASPECT_RATIO * short
        });
        Self {
            screenshot_size,
            working_size,
            words: find_blobs(&ink, WORD_KERNEL),
            lines: find_blobs(&ink, LINE_KERNEL),
            icons,
            boxes: find_boxes(&flat),
            ink,
        }
    }

    /// The median height of the lines that are wide enough to be text.
    fn find_median_line_height(&self) -> Option<f32> {
        let text_lines = self.lines.iter().filter(|line| is_text_line(line));
        let mut heights: Vec<_> = text_lines.map(Region::height).collect();
        heights.sort_by(f32::total_cmp);
        heights.get(heights.len() / 2).copied()
    }

    /// Working pixels per screenshot pixel.
    pub fn scale(&self) -> f64 {
        self.working_size.diagonal() / self.screenshot_size.diagonal()
    }
}

pub(super) fn is_text_line(line: &Region) -> bool {
    line.width() >= 2.0 * line.height()
}

/// The factor that brings a screenshot to its logical size, from its shape alone.
fn estimate_scale(size: Size) -> f64 {
    let [width, height] = size.to_f64_array();
    let working_width = match height / width {
        ..=1.0 => DESKTOP_WIDTH,
        ..MIN_PHONE_ASPECT_RATIO => TABLET_WIDTH,
        MAX_PHONE_ASPECT_RATIO.. if width >= MIN_DESKTOP_PAGE_WIDTH => DESKTOP_WIDTH,
        _ => PHONE_WIDTH,
    };
    (working_width / width).min((MAX_WORKING_AREA / size.area()).sqrt()).min(1.0)
}

/// The thresholded morphological gradient. Pixel (x, y) describes the window from it to (x+1, y+1).
struct Gradient {
    edges: Bitmap,
    flat: Bitmap,
}

impl Gradient {
    fn compute(pixels: &RgbaImage, size: Size) -> Self {
        const CHANNEL_COUNT: usize = 4;
        let width = size.width() as usize;
        let height = size.height() as usize;
        let mut edges = Bitmap::new(width, height);
        let mut flat = edges.clone();
        let length = (width - 1) * CHANNEL_COUNT;
        let mut ranges = vec![0; length];
        let mut edge_flags = vec![0; width.next_multiple_of(8)];
        let mut flat_flags = edge_flags.clone();
        let rows = pixels.chunks_exact(width * CHANNEL_COUNT);
        for (y, (upper, lower)) in rows.clone().zip(rows.skip(1)).enumerate() {
            // Slices of one length let the compiler vectorize these loops.
            let [a, b, c, d] = [upper, &upper[CHANNEL_COUNT..], lower, &lower[CHANNEL_COUNT..]]
                .map(|bytes| &bytes[..length]);
            for (index, range) in ranges[..length].iter_mut().enumerate() {
                let [a, b, c, d] = [a[index], b[index], c[index], d[index]];
                *range = a.max(b).max(c.max(d)) - a.min(b).min(c.min(d));
            }
            let flags = edge_flags.iter_mut().zip(&mut flat_flags);
            for ((is_edge, is_flat), pixel) in flags.zip(ranges.as_chunks::<CHANNEL_COUNT>().0) {
                let packed = u32::from_le_bytes(*pixel);
                let range = (packed & 0xff).max(packed >> 8 & 0xff).max(packed >> 16 & 0xff);
                *is_edge = u8::from(range > EDGE_THRESHOLD.into());
                *is_flat = u8::from(range <= FLAT_THRESHOLD.into());
            }
            edges.set_row(y, &edge_flags);
            flat.set_row(y, &flat_flags);
        }
        Self { edges, flat }
    }
}

/// The bounds of `component`, less the dilation by `kernel`.
fn to_region(component: &Component, [kernel_width, kernel_height]: [usize; 2]) -> Region {
    let Component { columns, rows, .. } = component;
    let min = euclid::point2(columns.start as f32, rows.start as f32);
    let max = euclid::point2(
        columns.end as f32 - (kernel_width - 1) as f32,
        rows.end as f32 - (kernel_height - 1) as f32,
    );
    // A window's center is half a pixel from that of its first pixel.
    Region::new(min, max).translate(euclid::vec2(0.5, 0.5))
}

fn find_blobs(ink: &Bitmap, kernel: [usize; 2]) -> Vec<Region> {
    let mut dilated = ink.clone();
    dilated.dilate(Axis::Horizontal, kernel[0]);
    dilated.dilate(Axis::Vertical, kernel[1]);
    (dilated.find_components().iter())
        .map(|component| to_region(component, kernel))
        .filter(|blob| BLOB_HEIGHTS.contains(&blob.height()) && blob.width() >= MIN_BLOB_WIDTH)
        .collect()
}

fn find_boxes(flat: &Bitmap) -> Vec<Region> {
    let to_box = |component: &Component| {
        let region = to_region(component, [1, 1]);
        let is_box = BOX_HEIGHTS.contains(&region.height())
            && region.width() >= MIN_BOX_WIDTH
            && component.pixel_count as f32 >= MIN_BOX_FILL * region.area();
        is_box.then_some(region)
    };
    flat.find_components().iter().filter_map(to_box).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scale_follows_the_shape_of_the_screenshot() {
        let sizes = [[1280, 720], [3840, 2160], [1080, 2400], [1800, 2400], [1280, 5000]];
        let actual = sizes.map(|[width, height]| estimate_scale(Size::new(width, height)));
        assert_eq!(actual, [1.0, 0.5, 0.4, 0.5, 1.0]);
    }

    #[test]
    fn one_pixel_image_has_no_regions() {
        let layout = Layout::detect(&RgbaImage::new(1, 1));
        assert_eq!(layout.words.len() + layout.boxes.len(), 0);
    }
}
