//! The likelihood of a click at each position of a screenshot. `docs/diagnosis.md` has the method.

use image::{GrayImage, Luma};

use super::{
    grid::Grid,
    layout::{Layout, Region, is_text_line},
};
use crate::geometry::{Image, Point, Size};

/// Side of a grid cell, in working pixels.
const CELL_SIZE: usize = 4;
/// Added to each channel, whose mean is 1, before its logarithm is taken.
const CHANNEL_FLOOR: f32 = 0.1;
/// Probability that a click is uniformly distributed, whatever the screenshot shows.
const UNIFORM_WEIGHT: f32 = 0.07;
/// Natural-log units per level of a stored map. 255 levels reach a ratio of 2,000.
const QUANTIZATION_STEP: f32 = 0.04;

/// Added to each standard deviation of a region's Gaussian, in working pixels.
const BASE_SIGMA: f32 = 2.0;
const CENTER_SIGMA: f32 = 2.2;
/// A row of a list or a menu extends this far to the left and right of its text.
const ROW_MARGINS: [f32; 2] = [60.0, 140.0];
const MAX_FIELD_HEIGHT: f32 = 64.0;
const MIN_FIELD_ASPECT_RATIO: f32 = 1.5;
/// Standard deviation around the center line of a portrait screenshot, as a fraction of its width.
const CENTER_LINE_SIGMA: f32 = 0.01;

/// A feature of the log-linear model.
#[derive(Clone, Copy)]
enum Channel {
    Ink,
    WordCenter,
    LineCenter,
    IconCenter,
    BoxCenter,
    /// The horizontal axis of a line.
    LineAxis,
    /// The horizontal axis of a wide, low box.
    FieldAxis,
    Row,
    CenterLine,
}

/// The maximum-likelihood weight of each channel.
const WEIGHTS: [(Channel, f32); 9] = [
    (Channel::Ink, 0.46),
    (Channel::WordCenter, 0.16),
    (Channel::LineCenter, 0.04),
    (Channel::IconCenter, 0.11),
    (Channel::BoxCenter, 0.14),
    (Channel::LineAxis, 0.41),
    (Channel::FieldAxis, 0.13),
    (Channel::Row, 0.17),
    (Channel::CenterLine, 0.39),
];

/// How closely a model's clicks follow the centers of controls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Exact,
    Fine,
    Coarse,
    VeryCoarse,
}

impl Precision {
    pub const ALL: [Self; 4] = [Self::Exact, Self::Fine, Self::Coarse, Self::VeryCoarse];

    /// The standard deviation of the click noise on each axis, as a fraction of the diagonal.
    const fn noise(self) -> f32 {
        match self {
            Self::Exact => 0.0,
            Self::Fine => 0.0025,
            Self::Coarse => 0.007,
            Self::VeryCoarse => 0.013,
        }
    }
}

/// For each [`Precision`], the ratio of the click density to that of uniformly random clicks.
#[derive(Debug)]
pub struct ClickMap {
    size: Size,
    exact: LogRatioGrid,
    fine: LogRatioGrid,
    coarse: LogRatioGrid,
    very_coarse: LogRatioGrid,
}

impl ClickMap {
    pub(super) fn new(layout: &Layout) -> Self {
        let density = compute_density(layout);
        let diagonal_in_cells = layout.working_size.diagonal() as f32 / CELL_SIZE as f32;
        let cells_per_pixel = layout.scale() as f32 / CELL_SIZE as f32;
        let add_noise = |precision: Precision| {
            let sigma = precision.noise() * diagonal_in_cells;
            // Cells of about one standard deviation lose nothing after the blur.
            let factor = (sigma as usize).max(1);
            let blurred = density.downsample(factor).blur(sigma / factor as f32);
            LogRatioGrid::new(&blurred, cells_per_pixel / factor as f32)
        };
        Self {
            size: layout.screenshot_size,
            exact: LogRatioGrid::new(&density, cells_per_pixel),
            fine: add_noise(Precision::Fine),
            coarse: add_noise(Precision::Coarse),
            very_coarse: add_noise(Precision::VeryCoarse),
        }
    }

    /// The size of the screenshot.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The natural logarithm of the ratio at `point`, which must be in bounds.
    #[inline]
    pub fn log_ratio(&self, point: Point<Image>, precision: Precision) -> f32 {
        let grid = match precision {
            Precision::Exact => &self.exact,
            Precision::Fine => &self.fine,
            Precision::Coarse => &self.coarse,
            Precision::VeryCoarse => &self.very_coarse,
        };
        grid.interpolate(point.x as f32, point.y as f32)
    }

    /// The map for display: 0 up to a ratio of 1, and 255 from a ratio of `max_ratio`.
    pub fn render(&self, max_ratio: f32) -> GrayImage {
        let LogRatioGrid { width, height, ref levels, .. } = self.exact;
        GrayImage::from_fn(width as u32, height as u32, |x, y| {
            let log_ratio = dequantize(levels[y as usize * width + x as usize].into());
            Luma([(255.0 * log_ratio / max_ratio.ln()) as u8])
        })
    }
}

/// Logarithms of likelihood ratios, one byte each.
#[derive(Debug)]
struct LogRatioGrid {
    width: usize,
    height: usize,
    cells_per_pixel: f32,
    levels: Vec<u8>,
}

impl LogRatioGrid {
    /// Normalizes `density`, and mixes it with the uniform distribution.
    fn new(density: &Grid, cells_per_pixel: f32) -> Self {
        let factor = (1.0 - UNIFORM_WEIGHT) / UNIFORM_WEIGHT / density.compute_mean();
        let quantize = |value: &f32| ((value * factor + 1.0).ln() / QUANTIZATION_STEP + 0.5) as u8;
        let levels = density.values.iter().map(quantize).collect();
        Self { width: density.width, height: density.height(), cells_per_pixel, levels }
    }

    /// Interpolates bilinearly between the centers of the cells.
    #[inline]
    fn interpolate(&self, x: f32, y: f32) -> f32 {
        let x = (x * self.cells_per_pixel - 0.5).max(0.0);
        let y = (y * self.cells_per_pixel - 0.5).max(0.0);
        let left = (x as usize).min(self.width - 1);
        let top = (y as usize).min(self.height - 1);
        let right = (left + 1).min(self.width - 1);
        let bottom = (top + 1).min(self.height - 1);
        let interpolate_row = |row: usize| {
            let first = f32::from(self.levels[row * self.width + left]);
            first + (x - left as f32) * (f32::from(self.levels[row * self.width + right]) - first)
        };
        let upper = interpolate_row(top);
        dequantize(upper + (y - top as f32) * (interpolate_row(bottom) - upper))
    }
}

#[inline]
fn dequantize(level: f32) -> f32 {
    level * QUANTIZATION_STEP + UNIFORM_WEIGHT.ln()
}

/// The unnormalized click density: the product of the channels, each to the power of its weight.
fn compute_density(layout: &Layout) -> Grid {
    let mut density = create_grid(layout);
    for (channel, weight) in WEIGHTS {
        let grid = compute_channel(layout, channel);
        let factor = 1.0 / (CHANNEL_FLOOR * grid.compute_mean());
        for (log_density, value) in density.values.iter_mut().zip(&grid.values) {
            // Most cells are empty, and their logarithm is zero.
            if *value > 0.0 {
                *log_density += weight * (value * factor + 1.0).ln();
            }
        }
    }
    density.values.iter_mut().for_each(|value| *value = value.exp());
    density
}

fn create_grid(layout: &Layout) -> Grid {
    let [width, height] = <[u32; 2]>::from(layout.working_size);
    Grid::new((width as usize).div_ceil(CELL_SIZE), (height as usize).div_ceil(CELL_SIZE))
}

fn compute_channel(layout: &Layout, channel: Channel) -> Grid {
    let mut grid = create_grid(layout);
    // `spread` is the standard deviation per unit of the region's width and height.
    let mut add_regions = |regions: &[Region], spread: [f32; 2], base_sigma: f32| {
        let scale = 1.0 / CELL_SIZE as f32;
        for region in regions {
            let sigmas = [spread[0] * region.width(), spread[1] * region.height()];
            let sigmas = sigmas.map(|sigma| (sigma + base_sigma) * scale);
            grid.add_gaussian(region.scale(scale, scale), sigmas);
        }
    };
    match channel {
        Channel::Ink => return count_ink(layout).blur(1.0),
        Channel::CenterLine => add_center_line(&mut grid, layout.working_size),
        Channel::WordCenter => add_regions(&layout.words, [0.0; 2], BASE_SIGMA),
        Channel::LineCenter => add_regions(&layout.lines, [0.02; 2], CENTER_SIGMA),
        Channel::IconCenter => add_regions(&layout.icons, [0.0; 2], CENTER_SIGMA),
        Channel::BoxCenter => add_regions(&layout.boxes, [0.02; 2], CENTER_SIGMA),
        Channel::LineAxis => add_regions(&layout.lines, [0.4, 0.0], BASE_SIGMA),
        Channel::FieldAxis => add_regions(&list_fields(layout), [0.25, 0.03], BASE_SIGMA),
        Channel::Row => add_regions(&list_rows(layout), [0.3, 0.2], BASE_SIGMA),
    }
    grid
}

fn list_fields(layout: &Layout) -> Vec<Region> {
    let is_field = |region: &Region| {
        region.height() <= MAX_FIELD_HEIGHT
            && region.width() >= MIN_FIELD_ASPECT_RATIO * region.height()
    };
    layout.boxes.iter().copied().filter(is_field).collect()
}

fn list_rows(layout: &Layout) -> Vec<Region> {
    let [left, right] = ROW_MARGINS;
    let margins = euclid::SideOffsets2D::new(0.0, right, 0.0, left);
    let text_lines = layout.lines.iter().filter(|line| is_text_line(line));
    text_lines.map(|line| line.outer_box(margins)).collect()
}

fn count_ink(layout: &Layout) -> Grid {
    const CELLS_PER_WORD: usize = u64::BITS as usize / CELL_SIZE;
    const CELL_MASK: u64 = (1 << CELL_SIZE) - 1;
    let mut grid = create_grid(layout);
    for (y, row) in layout.ink.rows().enumerate() {
        let cells = &mut grid.values[y / CELL_SIZE * grid.width..][..grid.width];
        for (cells, word) in cells.chunks_mut(CELLS_PER_WORD).zip(row).filter(|pair| *pair.1 != 0) {
            for (index, count) in cells.iter_mut().enumerate() {
                *count += (word >> (index * CELL_SIZE) & CELL_MASK).count_ones() as f32;
            }
        }
    }
    grid
}

fn add_center_line(grid: &mut Grid, size: Size) {
    if size.height() <= size.width() {
        return;
    }
    let compute_weight = |index: usize| {
        let position = (index as f32 + 0.5) * CELL_SIZE as f32 / size.width() as f32;
        (-0.5 * ((position - 0.5) / CENTER_LINE_SIGMA).powi(2)).exp()
    };
    let weights: Vec<_> = (0..grid.width).map(compute_weight).collect();
    grid.values.chunks_exact_mut(grid.width).for_each(|row| row.copy_from_slice(&weights));
}

#[cfg(test)]
mod tests {
    use image::{Rgba, RgbaImage};

    use super::*;

    fn create_map(is_dark: impl Fn(u32, u32) -> bool) -> ClickMap {
        let paint = |x, y| if is_dark(x, y) { Rgba([0, 0, 0, 255]) } else { Rgba([255; 4]) };
        ClickMap::new(&Layout::detect(&RgbaImage::from_fn(320, 200, paint)))
    }

    #[test]
    fn blank_screenshot_has_a_ratio_of_one() {
        let actual = create_map(|_, _| false).log_ratio(Point::new(160.0, 100.0), Precision::Exact);
        assert!(actual.abs() < QUANTIZATION_STEP, "log ratio {actual}");
    }

    #[test]
    fn icon_is_likelier_than_the_background_at_every_precision() {
        let map = create_map(|x, y| (100..116).contains(&x) && (50..66).contains(&y));
        for precision in Precision::ALL {
            let icon = map.log_ratio(Point::new(108.0, 58.0), precision);
            let background = map.log_ratio(Point::new(320.0, 200.0), precision);
            assert!(icon > 2.0, "{precision:?}: icon {icon}");
            assert!(background < 0.0, "{precision:?}: background {background}");
        }
    }
}
