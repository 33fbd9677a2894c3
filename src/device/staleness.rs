//! Compares a device's current screen with the screenshot that an input refers to.
//!
//! The screenshot may be resized and lossy, so both images are resampled to a common size.

use image::{Rgba, RgbaImage};

use crate::{
    geometry::{Crop, Image, Point, Rect, Size, Vector},
    support::{DecodedImage, resize_area},
    vision::diff_screens,
};

/// Maximum fraction of the whole screen that may differ.
const MAX_CHANGED_FRACTION: f64 = 0.08;
/// Bounds of the size at which whole screens are compared.
const THUMBNAIL_BOUNDS: Size = Size::new(360, 360);
/// Maximum short side, in pixels, at which touch areas are compared.
const MAX_SHORT_SIDE: f64 = 720.0;
/// Colors are compared at a resolution this many times lower, since JPEG subsamples chroma.
const COLOR_DOWNSCALE: u32 = 4;
/// Channel difference that compression noise can cause on a flat background.
const NOISE_TOLERANCE: f32 = 14.0;
/// Additional tolerance per unit of local contrast, for resampling differences at edges.
const EDGE_TOLERANCE: f32 = 0.5;
/// Minimum number of differing pixels in a changed region.
const MIN_REGION_PIXELS: usize = 4;
/// Maximum distance in pixels between parts of one region. It joins the strokes of a glyph.
const REGION_JOIN_RADIUS: usize = 3;
/// Pixels by which resampling and blurring can widen a text cursor.
const CURSOR_BLUR_WIDTH: f64 = 3.0;
/// Minimum ratio of a text cursor's height to its width.
const MIN_CURSOR_ASPECT_RATIO: f64 = 2.5;
/// Maximum width of a colored text cursor, in pixels of the downscaled color planes.
const MAX_COARSE_CURSOR_WIDTH: f64 = 4.5;
/// Minimum excess of the red channel over both others in a tap marker.
const MIN_MARKER_RED_EXCESS: i32 = 70;
/// Minimum radius in pixels within which a tap marker is searched.
const MIN_MARKER_SEARCH_RADIUS: f64 = 36.0;
/// Pixels by which resampling can widen a tap marker's outline.
const MARKER_BLUR_WIDTH: f64 = 2.0;
/// Maximum fraction of its bounds that a ring or a cross fills.
const MAX_MARKER_FILL_FRACTION: f64 = 0.6;

// Lengths, as fractions of the screen's short side.
/// Vertical extent of a touch area on each side of its point. It spans the screen's width, since a
/// row's label or toggle can be anywhere along it.
const TOUCH_AREA_RADIUS: f64 = 0.14;
/// Maximum gap between the parts of one differing area. It joins the words of a line.
const AREA_JOIN_DISTANCE: f64 = 0.02;
const STATUS_BAR_HEIGHT: f64 = 0.1;
const MAX_CURSOR_WIDTH: f64 = 0.008;
const MAX_CURSOR_HEIGHT: f64 = 0.1;
const MAX_MARKER_RADIUS: f64 = 0.1;
const MAX_MARKER_DOT_DIAMETER: f64 = 0.04;
const MARKER_OUTLINE_WIDTH: f64 = 0.006;

/// The part of a screenshot that shows the display.
pub(super) struct Reference<'a> {
    pixels: &'a RgbaImage,
    /// The display, in the input's coordinates.
    frame: Crop,
    /// The display, in the coordinates of `pixels`.
    area: Rect<Image>,
}

impl<'a> Reference<'a> {
    /// `frame` refers to a screenshot of `size`, of which `image` may be a resized copy.
    pub fn new(image: &'a DecodedImage, size: Size, frame: Crop) -> Self {
        let [scale_x, scale_y] = get_scale(size, image.size()).to_array();
        let area = frame.rect().scale(scale_x, scale_y);
        Self {
            pixels: &image.pixels,
            frame,
            area: area.intersection_unchecked(&image.size().rect()),
        }
    }

    /// Whether more than [`MAX_CHANGED_FRACTION`] of `capture` differs.
    pub fn has_screen_changed(&self, capture: &DecodedImage) -> bool {
        let size = capture.size().shrunk_to_fit(THUMBNAIL_BOUNDS);
        let expected = resize_area(self.pixels, self.area, size);
        let actual = capture.shrink_to_fit(THUMBNAIL_BOUNDS);
        diff_screens(&expected, &actual, &[]).changed_fraction(size) > MAX_CHANGED_FRACTION
    }

    /// Whether `capture` differs around any of `points`, other than by a clock, a text cursor or a
    /// tap marker at one of `markers`.
    pub fn has_touch_area_changed(
        &self,
        capture: &DecodedImage,
        points: &[Point<Image>],
        markers: &[Point<Image>],
    ) -> bool {
        if points.is_empty() {
            return false;
        }
        let size = self.select_working_size(capture.size());
        let short_side = get_short_side(size);
        let points = self.convert_to_working(points, size);
        let radius = TOUCH_AREA_RADIUS * short_side;
        let is_near_touch = |region: &Rect<Image>| {
            let rows = region.min.y - radius..=region.max.y + radius;
            points.iter().any(|point| rows.contains(&point.y))
        };
        // The margin keeps a cursor or a marker at the edge of a touch area whole.
        let margin = radius + MAX_CURSOR_HEIGHT * short_side;
        let rows = Rect::from_points(&points).inflate(f64::from(size.width()), margin).round_out();
        rows.intersection(&size.rect()).is_some_and(|rows| {
            let regions = self.compare_rows(capture, size, rows, markers);
            let is_relevant = |region: &Rect<Image>| {
                is_near_touch(region) && !is_status_icon(region, &points, short_side)
            };
            regions.iter().any(is_relevant)
        })
    }

    /// The disjoint areas, in the input's coordinates, in which `capture` differs other than by a
    /// clock, a text cursor or a tap marker at one of `markers`.
    pub fn find_differing_areas(
        &self,
        capture: &DecodedImage,
        markers: &[Point<Image>],
    ) -> Vec<Rect<Image>> {
        let size = self.select_working_size(capture.size());
        let short_side = get_short_side(size);
        let mut regions = self.compare_rows(capture, size, size.rect(), markers);
        regions.retain(|region| !is_status_icon(region, &[], short_side));
        let scale = get_scale(size, self.frame.size);
        let offset = self.frame.origin.to_vector();
        let areas = merge_regions(regions, AREA_JOIN_DISTANCE * short_side).into_iter();
        areas.map(|area| area.scale(scale.x, scale.y).translate(offset)).collect()
    }

    /// Converts `points` from the input's coordinates to an image of the display that has `size`.
    fn convert_to_working(&self, points: &[Point<Image>], size: Size) -> Vec<Point<Image>> {
        let scale = get_scale(self.frame.size, size);
        let convert =
            |point: &Point<Image>| (*point - self.frame.origin).component_mul(scale).to_point();
        points.iter().map(convert).collect()
    }

    /// The regions that differ within `rows` of both images at `size`, except cursors and markers.
    fn compare_rows(
        &self,
        capture: &DecodedImage,
        size: Size,
        rows: Rect<Image>,
        markers: &[Point<Image>],
    ) -> Vec<Rect<Image>> {
        let short_side = get_short_side(size);
        let mut expected = resample_rows(self.pixels, self.area, size, rows);
        let actual = resample_rows(&capture.pixels, capture.size().rect(), size, rows);
        let offset = rows.min.to_vector();
        for marker in self.convert_to_working(markers, size) {
            erase_marker(&mut expected, &actual, marker - offset, short_side);
        }
        let regions = find_changed_regions([expected, actual]).into_iter();
        let regions = regions.filter(|region| !is_text_cursor(region, short_side));
        regions.map(|region| region.translate(offset)).collect()
    }

    /// Returns the size of the lower-resolution image, limited to [`MAX_SHORT_SIDE`].
    fn select_working_size(&self, screen: Size) -> Size {
        let [width, height] = screen.to_f64_array();
        let scale = (self.area.width() / width).min(MAX_SHORT_SIDE / width.min(height)).min(1.0);
        let [width, height] = [width, height].map(|side| (side * scale).round().max(1.0) as u32);
        Size::new(width, height)
    }
}

fn get_short_side(size: Size) -> f64 {
    size.width().min(size.height()).into()
}

/// Replaces regions that are within `distance` of each other by their bounds.
fn merge_regions(regions: Vec<Rect<Image>>, distance: f64) -> Vec<Rect<Image>> {
    let mut areas: Vec<Rect<Image>> = Vec::new();
    for mut region in regions {
        while let Some(index) =
            areas.iter().position(|area| area.inflate(distance, distance).intersects(&region))
        {
            region = region.union(&areas.swap_remove(index));
        }
        areas.push(region);
    }
    areas
}

pub(super) fn get_scale(from: Size, to: Size) -> Vector<Image> {
    Vector::from(to.to_f64_array()).component_div(from.to_f64_array().into())
}

/// Returns `rows` of the image that results from resizing `area` of `pixels` to `size`.
fn resample_rows(
    pixels: &RgbaImage,
    area: Rect<Image>,
    size: Size,
    rows: Rect<Image>,
) -> RgbaImage {
    let [width, height] = size.to_f64_array();
    let source = rows.scale(area.width() / width, area.height() / height);
    // Rounding must not take the source rectangle out of bounds.
    let source = source.translate(area.min.to_vector()).intersection_unchecked(&area);
    resize_area(pixels, source, Size::new(rows.width() as u32, rows.height() as u32))
}

fn is_text_cursor(region: &Rect<Image>, short_side: f64) -> bool {
    region.width() <= MAX_CURSOR_WIDTH * short_side + CURSOR_BLUR_WIDTH
        && (MIN_CURSOR_ASPECT_RATIO * region.width()..=MAX_CURSOR_HEIGHT * short_side)
            .contains(&region.height())
}

/// Whether `region` is in the status bar and is not itself touched.
fn is_status_icon(region: &Rect<Image>, points: &[Point<Image>], short_side: f64) -> bool {
    let height = STATUS_BAR_HEIGHT * short_side;
    let surroundings = region.inflate(height, height / 4.0);
    region.max.y <= height && !points.iter().any(|point| surroundings.contains(*point))
}

fn is_red(pixel: &Rgba<u8>) -> bool {
    i32::from(pixel[0]) - i32::from(pixel[1].max(pixel[2])) > MIN_MARKER_RED_EXCESS
}

/// Overwrites a red ring, cross or dot centered on `center` in `expected` with `actual`'s pixels.
///
/// Only the marker's strokes are overwritten, so the label under it is still compared.
fn erase_marker(
    expected: &mut RgbaImage,
    actual: &RgbaImage,
    center: Point<Image>,
    short_side: f64,
) {
    let bounds = Size::new(actual.width(), actual.height()).rect();
    let pixels_around = |point: Point<Image>, radius: f64| {
        let square = Rect::new(point, point).inflate(radius, radius).round_out();
        let square = square.intersection(&bounds).unwrap_or_default().to_u32();
        square.y_range().flat_map(move |y| square.x_range().map(move |x| (x, y)))
    };
    let strokes: Vec<Point<Image>> =
        pixels_around(center, (MAX_MARKER_RADIUS * short_side).max(MIN_MARKER_SEARCH_RADIUS))
            .filter(|&(x, y)| is_red(&expected[(x, y)]) && !is_red(&actual[(x, y)]))
            .map(|(x, y)| Point::new(f64::from(x) + 0.5, f64::from(y) + 0.5))
            .collect();
    let outline_width = MARKER_OUTLINE_WIDTH * short_side + MARKER_BLUR_WIDTH;
    let extent = Rect::from_points(&strokes).inflate(0.5, 0.5);
    let radius = strokes
        .iter()
        .map(|point| (*point - center).abs())
        .fold(0.0, |radius, offset| offset.x.max(offset.y).max(radius));
    // A marker fills a square around its point, as far as the screen's edges allow. A word does not.
    let square = Rect::new(center, center).inflate(radius, radius).intersection_unchecked(&bounds);
    let is_centered = extent.inflate(outline_width, outline_width).contains_box(&square);
    let is_thin = strokes.len() as f64 <= MAX_MARKER_FILL_FRACTION * extent.area();
    let is_dot = 2.0 * radius <= MAX_MARKER_DOT_DIAMETER * short_side;
    if is_centered && (is_thin || is_dot) {
        for position in strokes.iter().flat_map(|point| pixels_around(*point, outline_width)) {
            expected[position] = actual[position];
        }
    }
}

/// Returns the bounds of each region whose luma or color differs between two images of one size.
fn find_changed_regions(full: [RgbaImage; 2]) -> Vec<Rect<Image>> {
    let size = Size::new(full[0].width(), full[0].height());
    if full[0] == full[1] {
        return Vec::new();
    }
    // ITU-R BT.601 weights.
    let luma = |pixel: &Rgba<u8>| {
        0.299 * f32::from(pixel[0]) + 0.587 * f32::from(pixel[1]) + 0.114 * f32::from(pixel[2])
    };
    let luma_regions = compare_channel(&full, luma, MIN_REGION_PIXELS);

    let coarse_size =
        Size::new(size.width().div_ceil(COLOR_DOWNSCALE), size.height().div_ceil(COLOR_DOWNSCALE));
    let coarse = full.each_ref().map(|image| resize_area(image, size.rect(), coarse_size));
    let scale = get_scale(coarse_size, size);
    let color_regions = [0, 2]
        .into_iter()
        .flat_map(|channel| {
            compare_channel(&coarse, |pixel| f32::from(pixel[channel]) - luma(pixel), 1)
        })
        .map(|region| region.scale(scale.x, scale.y))
        // A colored text cursor is as wide as a few coarse pixels, and is judged by its luma.
        .filter(|region| region.width() > MAX_COARSE_CURSOR_WIDTH * scale.x);

    luma_regions.into_iter().chain(color_regions).collect()
}

/// Returns the regions of at least `min_pixel_count` pixels where `channel` differs.
fn compare_channel(
    images: &[RgbaImage; 2],
    channel: impl Fn(&Rgba<u8>) -> f32,
    min_pixel_count: usize,
) -> Vec<Rect<Image>> {
    let [expected, actual] = images.each_ref().map(|image| {
        let values = image.pixels().map(&channel).collect();
        Plane { width: image.width() as usize, values }.blur()
    });
    let is_changed = |index: usize| {
        let excess = (expected.values[index] - actual.values[index]).abs() - NOISE_TOLERANCE;
        excess > 0.0
            && excess > EDGE_TOLERANCE * expected.contrast(index).min(actual.contrast(index))
    };
    let mut mask: Vec<bool> = (0..expected.values.len()).map(is_changed).collect();

    // Connected-component labeling.
    let mut regions = Vec::new();
    for start in 0..mask.len() {
        if !std::mem::take(&mut mask[start]) {
            continue;
        }
        let mut pending = vec![start];
        let mut members = Vec::new();
        while let Some(index) = pending.pop() {
            members.push(Point::new((index % actual.width) as f64, (index / actual.width) as f64));
            pending.extend(
                actual
                    .neighbors(index, REGION_JOIN_RADIUS)
                    .filter(|index| std::mem::take(&mut mask[*index])),
            );
        }
        if members.len() >= min_pixel_count {
            let bounds = Rect::from_points(members);
            regions.push(Rect::new(bounds.min, bounds.max + Vector::new(1.0, 1.0)));
        }
    }
    regions
}

/// One channel of an image, in row-major order.
struct Plane {
    width: usize,
    values: Vec<f32>,
}

impl Plane {
    /// Applies a 3×3 binomial filter, repeating the border pixels.
    fn blur(mut self) -> Self {
        let width = self.width;
        let source = self.values.clone();
        for (index, value) in self.values.iter_mut().enumerate() {
            let left = if index % width > 0 { source[index - 1] } else { *value };
            let right = if index % width + 1 < width { source[index + 1] } else { *value };
            *value = (left + 2.0 * *value + right) / 4.0;
        }
        let source = self.values.clone();
        for (index, value) in self.values.iter_mut().enumerate() {
            let above = if index >= width { source[index - width] } else { *value };
            let below = source.get(index + width).copied().unwrap_or(*value);
            *value = (above + 2.0 * *value + below) / 4.0;
        }
        self
    }

    /// Returns the indices of the square of `radius` around `index`.
    fn neighbors(&self, index: usize, radius: usize) -> impl Iterator<Item = usize> {
        let span = move |center: usize, length: usize| {
            center.saturating_sub(radius)..length.min(center + radius + 1)
        };
        let width = self.width;
        span(index / width, self.values.len() / width)
            .flat_map(move |y| span(index % width, width).map(move |x| y * width + x))
    }

    /// Returns the range of the values in the 3×3 square around `index`.
    fn contrast(&self, index: usize) -> f32 {
        let values = || self.neighbors(index, 1).map(|index| self.values[index]);
        values().fold(f32::MIN, f32::max) - values().fold(f32::MAX, f32::min)
    }
}
