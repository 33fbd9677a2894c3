//! A coarse map of where a screenshot has anything drawn.

use image::RgbaImage;

use crate::geometry::{Image, Point, Size};

/// The number of cells along the screenshot's diagonal.
const CELLS_PER_DIAGONAL: f64 = 100.0;
/// A larger difference between neighboring pixels is an edge. It exceeds JPEG noise.
const EDGE_THRESHOLD: u8 = 10;
/// A point is on empty background if the cells within this distance of its own have no edge.
const BLANK_RADIUS: usize = 2;

/// One bit for each square cell, set if the cell has an edge. It takes about 0.5 kB.
#[derive(Debug)]
pub struct ContentMask {
    size: Size,
    cell_side: usize,
    column_count: usize,
    bits: Box<[u64]>,
}

impl ContentMask {
    pub fn new(pixels: &RgbaImage) -> Self {
        let size = Size::new(pixels.width(), pixels.height());
        let width = size.width() as usize;
        let cell_side = (size.diagonal() / CELLS_PER_DIAGONAL).ceil() as usize;
        let column_count = width.div_ceil(cell_side);
        let cell_count = column_count * (size.height() as usize).div_ceil(cell_side);
        let mut bits = vec![0; cell_count.div_ceil(64)];
        let differ = |a: &[u8], b: &[u8]| {
            a.iter().zip(b).fold(0, |max, (a, b)| a.abs_diff(*b).max(max)) > EDGE_THRESHOLD
        };
        let rows = pixels.chunks_exact(width * 4);
        for (y, (row, next_row)) in rows.clone().zip(rows.skip(1)).enumerate() {
            for (column, segment) in row.chunks(cell_side * 4).enumerate() {
                let cell = y / cell_side * column_count + column;
                let start = column * cell_side * 4;
                let is_set = bits[cell / 64] & (1 << (cell % 64)) != 0;
                if !is_set
                    && (differ(segment, &row[start + 4..]) || differ(segment, &next_row[start..]))
                {
                    bits[cell / 64] |= 1u64 << (cell % 64);
                }
            }
        }
        Self { size, cell_side, column_count, bits: bits.into() }
    }

    /// Whether `point` is on the screenshot, with nothing drawn within 2% of the diagonal.
    pub fn is_blank_at(&self, point: Point<Image>) -> bool {
        let list_neighbors = |coordinate: f64, side: u32| {
            let cell = coordinate as usize / self.cell_side;
            let cell_count = (side as usize).div_ceil(self.cell_side);
            cell.saturating_sub(BLANK_RADIUS)..(cell + BLANK_RADIUS + 1).min(cell_count)
        };
        self.size.contains(point)
            && list_neighbors(point.y, self.size.height()).all(|row| {
                list_neighbors(point.x, self.size.width()).all(|column| {
                    let cell = row * self.column_count + column;
                    self.bits[cell / 64] & (1 << (cell % 64)) == 0
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use image::Rgba;

    use super::*;

    #[test]
    fn only_points_far_from_any_edge_are_blank() {
        let mut pixels = RgbaImage::from_fn(800, 600, |x, _| Rgba([(x / 4) as u8, 90, 90, 255]));
        pixels[(400, 300)] = Rgba([255; 4]);
        let mask = ContentMask::new(&pixels);
        let points = [[400.0, 300.0], [415.0, 285.0], [450.0, 300.0], [799.0, 599.0], [900.0, 1.0]];
        assert_eq!(
            points.map(|point| mask.is_blank_at(point.into())),
            [false, false, true, true, false]
        );
    }
}
