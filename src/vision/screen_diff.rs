//! Screenshot comparison that ignores clocks, text cursors and tap markers.

use image::RgbaImage;

use crate::geometry::{Image, Point, Rect, Size, Vector, rect_from_corners};

/// Side of the square cells in which differences are accumulated, in pixels.
const CELL_SIZE: usize = 12;
/// A pixel has changed if a channel differs by more than this, which exceeds JPEG noise.
const PIXEL_THRESHOLD: u8 = 40;
const MIN_CHANGED_PIXELS_PER_CELL: usize = 3;
/// A cell has changed if a channel's mean differs by more than this. Noise averages out, and a
/// new background color does not.
const CELL_MEAN_THRESHOLD: i32 = 7;

/// Search radius for a tap marker, as a fraction of the short side.
const MARKER_RADIUS_FRACTION: f64 = 0.075;
const MIN_MARKER_RADIUS: f64 = 36.0;
const MIN_MARKER_PIXEL_COUNT: f64 = 20.0;
/// Maximum red area of a marker, in units of the squared search radius.
const MAX_MARKER_AREA_RATIO: f64 = 1.4;
/// A marker pixel's red channel is above this, and its other channels are below the next.
const MARKER_MIN_RED: u8 = 170;
const MARKER_MAX_GREEN_BLUE: u8 = 100;

/// Height of a status bar or taskbar, as a fraction of the screen's height.
const SYSTEM_BAR_FRACTION: f64 = 0.045;
/// For the bar's height, a wide screen counts as at least this fraction of its width tall.
const MIN_HEIGHT_TO_WIDTH_RATIO: f64 = 0.7;
/// Maximum sizes of a clock and of a text cursor, as fractions of the short side.
const CLOCK_WIDTH_FRACTION: f64 = 0.2;
const CURSOR_WIDTH_FRACTION: f64 = 0.006;
const CURSOR_HEIGHT_FRACTION: f64 = 0.1;
/// Lower bound of the cursor width limit, in pixels.
const MIN_CURSOR_WIDTH_LIMIT: f64 = 3.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScreenDiff {
    /// The bounding box of each connected changed region.
    pub areas: Vec<Rect<Image>>,
}

impl ScreenDiff {
    pub fn has_changes(&self) -> bool {
        !self.areas.is_empty()
    }

    /// The fraction of a screen of `size` that the areas cover, at most 1.
    pub fn changed_fraction(&self, size: Size) -> f64 {
        (self.areas.iter().map(Rect::area).sum::<f64>() / size.area()).min(1.0)
    }
}

/// Compares two screenshots. A red ring or cross at one of `taps` is ignored as a tap marker.
pub fn diff_screens(before: &RgbaImage, after: &RgbaImage, taps: &[Point<Image>]) -> ScreenDiff {
    let size = Size::new(after.width(), after.height());
    if before.dimensions() != after.dimensions() {
        return ScreenDiff { areas: vec![size.rect()] };
    }
    let short_side = f64::from(size.width().min(size.height()));
    let marker_radius = (MARKER_RADIUS_FRACTION * short_side).max(MIN_MARKER_RADIUS);
    let is_marked = |tap: &&Point<Image>| {
        [before, after].iter().any(|screen| has_marker(screen, **tap, marker_radius))
    };
    let markers: Vec<_> = taps.iter().filter(is_marked).collect();
    let column_count = (size.width() as usize).div_ceil(CELL_SIZE);
    let mut cells = diff_cells(before, after, column_count);
    for cell in &mut cells {
        cell.take_if(|area| {
            markers.iter().any(|tap| area.center().distance_to(**tap) <= marker_radius)
        });
    }
    let areas = (0..cells.len())
        .filter_map(|index| take_connected_cells(&mut cells, index, column_count))
        .filter(|area| !is_clock_or_cursor(area, size))
        .collect();
    ScreenDiff { areas }
}

/// The accumulated differences of one cell.
#[derive(Clone, Default)]
struct CellDiff {
    changed_pixel_count: usize,
    /// The bounds of the changed pixels, with an exclusive maximum.
    bounds: Option<euclid::Box2D<usize, Image>>,
    /// The sum of the signed differences in each of red, green and blue.
    channel_sums: [i32; 3],
}

impl CellDiff {
    fn add_pixel(&mut self, x: usize, y: usize, old: &[u8; 4], new: &[u8; 4]) {
        for channel in 0..3 {
            self.channel_sums[channel] += i32::from(new[channel]) - i32::from(old[channel]);
        }
        if (0..3).any(|channel| old[channel].abs_diff(new[channel]) > PIXEL_THRESHOLD) {
            self.changed_pixel_count += 1;
            let pixel = euclid::Box2D::new(euclid::point2(x, y), euclid::point2(x + 1, y + 1));
            let bounds = self.bounds.get_or_insert(pixel);
            bounds.min = bounds.min.min(pixel.min);
            bounds.max = bounds.max.max(pixel.max);
        }
    }

    /// The changed area of the cell at `column` and `row` of the grid, if any.
    fn changed_area(&self, column: usize, row: usize) -> Option<Rect<Image>> {
        if let Some(bounds) = self.bounds {
            return (self.changed_pixel_count >= MIN_CHANGED_PIXELS_PER_CELL)
                .then(|| bounds.to_f64());
        }
        let sum_threshold = CELL_MEAN_THRESHOLD * (CELL_SIZE * CELL_SIZE) as i32;
        let has_mean_changed = self.channel_sums.iter().any(|sum| sum.abs() > sum_threshold);
        let corners = [column, row, column + 1, row + 1].map(|edge| (edge * CELL_SIZE) as f64);
        has_mean_changed.then(|| rect_from_corners(corners))
    }
}

/// Returns the changed area of each cell, in row-major order.
fn diff_cells(
    before: &RgbaImage,
    after: &RgbaImage,
    column_count: usize,
) -> Vec<Option<Rect<Image>>> {
    let stride = after.width() as usize * 4;
    let bands = before.chunks(stride * CELL_SIZE).zip(after.chunks(stride * CELL_SIZE));
    let mut cells = Vec::new();
    for (row, (old_band, new_band)) in bands.enumerate() {
        let mut diffs = vec![CellDiff::default(); column_count];
        let lines = old_band.chunks(stride).zip(new_band.chunks(stride));
        for (y, (old_line, new_line)) in (row * CELL_SIZE..).zip(lines) {
            if old_line == new_line {
                continue;
            }
            let pixels = old_line.as_chunks::<4>().0.iter().zip(new_line.as_chunks::<4>().0);
            for (x, (old, new)) in pixels.enumerate() {
                if old != new {
                    diffs[x / CELL_SIZE].add_pixel(x, y, old, new);
                }
            }
        }
        cells.extend(diffs.iter().enumerate().map(|(column, diff)| diff.changed_area(column, row)));
    }
    cells
}

/// Flood fill: removes the 8-connected component of `start_index`, and returns its bounds.
fn take_connected_cells(
    cells: &mut [Option<Rect<Image>>],
    start_index: usize,
    column_count: usize,
) -> Option<Rect<Image>> {
    let mut bounds = cells[start_index].take()?;
    let mut stack = vec![start_index];
    while let Some(index) = stack.pop() {
        let row = index / column_count;
        let column = index % column_count;
        for neighbor_row in row.saturating_sub(1)..=row + 1 {
            for neighbor_column in column.saturating_sub(1)..column_count.min(column + 2) {
                let neighbor_index = neighbor_row * column_count + neighbor_column;
                if let Some(area) = cells.get_mut(neighbor_index).and_then(Option::take) {
                    bounds = bounds.union(&area);
                    stack.push(neighbor_index);
                }
            }
        }
    }
    Some(bounds)
}

fn is_clock_or_cursor(area: &Rect<Image>, size: Size) -> bool {
    let [width, height] = size.to_f64_array();
    let short_side = width.min(height);
    let bar_height = SYSTEM_BAR_FRACTION * height.max(MIN_HEIGHT_TO_WIDTH_RATIO * width);
    // A phone's clock is in the top bar. A desktop's may be in the bottom bar.
    let is_in_system_bar =
        area.max.y <= bar_height || width > height && area.min.y >= height - bar_height;
    let is_clock = is_in_system_bar && area.width() <= CLOCK_WIDTH_FRACTION * short_side;
    let is_cursor = area.width()
        <= (CURSOR_WIDTH_FRACTION * short_side).max(MIN_CURSOR_WIDTH_LIMIT)
        && area.height() <= CURSOR_HEIGHT_FRACTION * short_side;
    is_clock || is_cursor
}

/// Whether there is a thin red shape within `radius` of `tap`. A solid red control is too large.
fn has_marker(screen: &RgbaImage, tap: Point<Image>, radius: f64) -> bool {
    let offsets = || (-radius as i32..=radius as i32).map(f64::from);
    let red_pixel_count = offsets()
        .flat_map(|y| offsets().map(move |x| tap + Vector::new(x, y)))
        .filter(|point| point.x >= 0.0 && point.y >= 0.0)
        .filter_map(|point| screen.get_pixel_checked(point.x as u32, point.y as u32))
        .filter(|pixel| pixel[0] > MARKER_MIN_RED && pixel[1].max(pixel[2]) < MARKER_MAX_GREEN_BLUE)
        .count();
    (MIN_MARKER_PIXEL_COUNT..MAX_MARKER_AREA_RATIO * radius * radius)
        .contains(&(red_pixel_count as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Diffs a white screen against one in which `area` has the gray `level`.
    fn diff_filled_area(area: Rect<Image>, level: u8) -> Vec<Rect<Image>> {
        let before = RgbaImage::from_pixel(240, 240, [255; 4].into());
        let after = RgbaImage::from_fn(240, 240, |x, y| {
            let is_inside = area.contains(Point::new(x.into(), y.into()));
            [if is_inside { level } else { 255 }; 4].into()
        });
        diff_screens(&before, &after, &[]).areas
    }

    #[test]
    fn change_has_exact_bounds() {
        let area = rect_from_corners([50.0, 62.0, 101.0, 90.0]);
        assert_eq!(diff_filled_area(area, 0), [area]);
    }

    #[test]
    fn low_contrast_background_change_is_detected() {
        let area = rect_from_corners([48.0, 48.0, 96.0, 96.0]);
        assert_eq!(diff_filled_area(area, 240), [area]);
    }

    #[test]
    fn text_cursor_is_ignored() {
        assert_eq!(diff_filled_area(rect_from_corners([50.0, 60.0, 52.0, 80.0]), 0), []);
    }
}
