//! A scalar field over a screenshot, on a grid of square cells.

use super::layout::Region;

/// A Gaussian kernel is truncated at this many standard deviations.
const KERNEL_RADIUS: f32 = 3.0;

#[derive(Clone, Debug)]
pub struct Grid {
    pub width: usize,
    /// In row-major order.
    pub values: Vec<f32>,
}

impl Grid {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, values: vec![0.0; width * height] }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn compute_mean(&self) -> f32 {
        let row_sums = self.values.chunks(self.width).map(|row| row.iter().sum::<f32>());
        row_sums.sum::<f32>() / self.values.len() as f32
    }

    /// Adds a Gaussian of mass 1 at the center of `region`. All lengths are in cells.
    pub fn add_gaussian(&mut self, region: Region, [sigma_x, sigma_y]: [f32; 2]) {
        let center = region.center();
        let columns = Kernel::new(center.x, sigma_x, self.width);
        let rows = Kernel::new(center.y, sigma_y, self.height());
        let grid_rows = self.values.chunks_exact_mut(self.width).skip(rows.start);
        for (row, row_weight) in grid_rows.zip(&rows.weights) {
            add_scaled(&mut row[columns.start..], &columns.weights, *row_weight);
        }
    }

    /// Convolves with a Gaussian of `sigma` cells. Values outside the grid count as zero.
    pub fn blur(&self, sigma: f32) -> Self {
        let radius = (KERNEL_RADIUS * sigma).ceil() as usize;
        let kernel = Kernel::new(radius as f32 + 0.5, sigma, 2 * radius + 1);
        let mut horizontal = Self::new(self.width, self.height());
        let mut padded = vec![0.0; self.width + 2 * radius];
        let rows = self.values.chunks_exact(self.width);
        for (output, row) in horizontal.values.chunks_exact_mut(self.width).zip(rows) {
            padded[radius..][..self.width].copy_from_slice(row);
            for (weight, offset) in kernel.weights.iter().zip(kernel.start..) {
                add_scaled(output, &padded[offset..], *weight);
            }
        }
        let mut blurred = Self::new(self.width, self.height());
        for (y, output) in blurred.values.chunks_exact_mut(self.width).enumerate() {
            for (weight, offset) in kernel.weights.iter().zip(kernel.start..) {
                let source_y = (y + offset).checked_sub(radius);
                if let Some(rest) = source_y.and_then(|y| horizontal.values.get(y * self.width..)) {
                    add_scaled(output, rest, *weight);
                }
            }
        }
        blurred
    }

    /// The mean of each block of `factor`×`factor` cells.
    pub fn downsample(&self, factor: usize) -> Self {
        let mut coarse = Self::new(self.width.div_ceil(factor), self.height().div_ceil(factor));
        let weight = 1.0 / (factor * factor) as f32;
        for (y, row) in self.values.chunks_exact(self.width).enumerate() {
            let output = &mut coarse.values[y / factor * coarse.width..];
            for (mean, block) in output.iter_mut().zip(row.chunks(factor)) {
                *mean += weight * block.iter().sum::<f32>();
            }
        }
        coarse
    }
}

fn add_scaled(output: &mut [f32], addends: &[f32], factor: f32) {
    output.iter_mut().zip(addends).for_each(|(value, addend)| *value += factor * addend);
}

/// A sampled one-dimensional Gaussian whose weights sum to 1.
struct Kernel {
    /// The index of the first weight's cell.
    start: usize,
    weights: Vec<f32>,
}

impl Kernel {
    fn new(center: f32, sigma: f32, cell_count: usize) -> Self {
        let start = ((center - KERNEL_RADIUS * sigma) as usize).min(cell_count - 1);
        let end = ((center + KERNEL_RADIUS * sigma) as usize + 1).min(cell_count);
        let compute_weight = |index| (-0.5 * ((index as f32 + 0.5 - center) / sigma).powi(2)).exp();
        let mut weights: Vec<_> = (start..end).map(compute_weight).collect();
        let sum = weights.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        weights.iter_mut().for_each(|weight| *weight /= sum);
        Self { start, weights }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_peak() -> Grid {
        let mut grid = Grid::new(41, 31);
        let center = euclid::point2(20.5, 10.5);
        grid.add_gaussian(Region::new(center, center), [2.0, 1.0]);
        grid
    }

    #[test]
    fn blur_keeps_the_mass_and_the_position_of_a_peak() {
        let blurred = create_peak().blur(1.5);
        let mass: f32 = blurred.values.iter().sum();
        assert!((mass - 1.0).abs() < 1e-4, "mass {mass}");
        let peak = blurred.values.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        assert_eq!(peak.map(|(index, _)| index), Some(10 * 41 + 20));
    }

    #[test]
    fn downsampling_averages_blocks() {
        let grid = Grid { width: 4, values: vec![1.0, 3.0, 0.0, 0.0, 5.0, 7.0, 0.0, 4.0] };
        assert_eq!(grid.downsample(2).values, [4.0, 1.0]);
    }
}
