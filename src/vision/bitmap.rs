//! A binary image with 64 pixels per word: morphology and connected components.

use std::ops::Range;

const WORD_BITS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Horizontal,
    Vertical,
}

/// Bit `x % 64` of word `x / 64` in a row is pixel `x`.
#[derive(Clone, Debug)]
pub struct Bitmap {
    /// The number of words in a row. The last one is padding, so that dilation is not clipped.
    stride: usize,
    words: Vec<u64>,
}

/// A 4-connected set of pixels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    pub columns: Range<u32>,
    pub rows: Range<u32>,
    pub pixel_count: u32,
}

impl Component {
    fn merge(&mut self, other: &Self) {
        let unite = |a: &Range<u32>, b: &Range<u32>| a.start.min(b.start)..a.end.max(b.end);
        self.columns = unite(&self.columns, &other.columns);
        self.rows = unite(&self.rows, &other.rows);
        self.pixel_count += other.pixel_count;
    }
}

/// Consecutive set pixels of one row.
struct Run {
    columns: Range<u32>,
    label: usize,
}

impl Bitmap {
    pub fn new(width: usize, height: usize) -> Self {
        let stride = width.div_ceil(WORD_BITS) + 1;
        Self { stride, words: vec![0; stride * height] }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u64]> {
        self.words.chunks_exact(self.stride)
    }

    /// Sets row `y` from one byte per pixel, each 0 or 1. The length is a multiple of 8.
    pub fn set_row(&mut self, y: usize, flags: &[u8]) {
        // The product has the low bit of each of the eight bytes in its top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        for (word, flags) in self.words[y * self.stride..].iter_mut().zip(flags.chunks(WORD_BITS)) {
            for (index, octet) in flags.as_chunks::<8>().0.iter().enumerate() {
                *word |= (u64::from_le_bytes(*octet).wrapping_mul(GATHER) >> 56) << (8 * index);
            }
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    /// Extends each set pixel to `length` pixels, rightward or downward.
    pub fn dilate(&mut self, axis: Axis, length: usize) {
        for shift in list_shifts(length) {
            let source = self.words.clone();
            match axis {
                Axis::Horizontal => {
                    for (word, [left, own]) in
                        self.words[1..].iter_mut().zip(source.array_windows())
                    {
                        *word |= own << shift | left >> (WORD_BITS - shift);
                    }
                    self.words[0] |= source[0] << shift;
                }
                Axis::Vertical => {
                    let below = self.words.iter_mut().skip(shift * self.stride);
                    below.zip(&source).for_each(|(word, above)| *word |= above);
                }
            }
        }
    }

    /// The pixels that are in a run of at least `length` along `axis`: a morphological opening.
    pub fn select_long_runs(&self, axis: Axis, length: usize) -> Self {
        let mut starts = self.clone();
        for shift in list_shifts(length) {
            let source = starts.words.clone();
            match axis {
                Axis::Horizontal => {
                    for (word, [own, right]) in starts.words.iter_mut().zip(source.array_windows())
                    {
                        *word &= own >> shift | right << (WORD_BITS - shift);
                    }
                }
                Axis::Vertical => {
                    let below =
                        source.iter().skip(shift * self.stride).chain(std::iter::repeat(&0));
                    starts.words.iter_mut().zip(below).for_each(|(word, below)| *word &= below);
                }
            }
        }
        starts.dilate(axis, length);
        starts
    }

    /// Labels the runs of each row, and merges those that touch with a union-find forest.
    pub fn find_components(&self) -> Vec<Component> {
        let mut components: Vec<Component> = Vec::new();
        let mut parents: Vec<usize> = Vec::new();
        let mut previous_runs: Vec<Run> = Vec::new();
        let mut runs: Vec<Run> = Vec::new();
        for (row, y) in self.rows().zip(0..) {
            let mut first_neighbor = 0;
            for_each_run(row, |columns| {
                while previous_runs
                    .get(first_neighbor)
                    .is_some_and(|run| run.columns.end <= columns.start)
                {
                    first_neighbor += 1;
                }
                let own = Component {
                    pixel_count: columns.end - columns.start,
                    columns: columns.clone(),
                    rows: y..y + 1,
                };
                let mut label = None;
                let neighbors = previous_runs[first_neighbor..].iter();
                for neighbor in neighbors.take_while(|run| run.columns.start < columns.end) {
                    let root = find_root(&mut parents, neighbor.label);
                    match label {
                        None => {
                            components[root].merge(&own);
                            label = Some(root);
                        }
                        Some(label) if label != root => {
                            let absorbed = components[root].clone();
                            components[label].merge(&absorbed);
                            parents[root] = label;
                        }
                        Some(_) => {}
                    }
                }
                let label = label.unwrap_or_else(|| {
                    components.push(own);
                    parents.push(parents.len());
                    parents.len() - 1
                });
                runs.push(Run { columns, label });
            });
            std::mem::swap(&mut runs, &mut previous_runs);
            runs.clear();
        }
        let labeled = components.into_iter().enumerate();
        labeled.filter(|(label, _)| parents[*label] == *label).map(|(_, root)| root).collect()
    }
}

/// The shifts by which repeated doubling covers `length` pixels. `length` is at most 64.
fn list_shifts(length: usize) -> impl Iterator<Item = usize> {
    let covered_lengths = std::iter::successors(Some(1), |covered| Some(covered * 2));
    covered_lengths
        .take_while(move |covered| *covered < length)
        .map(move |covered| covered.min(length - covered))
}

fn for_each_run(row: &[u64], mut visit: impl FnMut(Range<u32>)) {
    let mut start = None;
    let mut carry = 0;
    for (word, offset) in row.iter().zip((0..).step_by(WORD_BITS)) {
        let mut transitions = word ^ (word << 1 | carry);
        carry = word >> (WORD_BITS - 1);
        while transitions != 0 {
            let x = offset + transitions.trailing_zeros();
            transitions &= transitions - 1;
            match start.take() {
                Some(start) => visit(start..x),
                None => start = Some(x),
            }
        }
    }
}

fn find_root(parents: &mut [usize], mut label: usize) -> usize {
    while parents[label] != label {
        parents[label] = parents[parents[label]];
        label = parents[label];
    }
    label
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Draws `rows` from column 60 on, so that shapes cross a word boundary.
    fn draw(rows: &[&str]) -> Bitmap {
        let mut bitmap = Bitmap::new(128, rows.len());
        for (y, row) in rows.iter().enumerate() {
            let mut flags = [0; 128];
            for (flag, pixel) in flags[60..].iter_mut().zip(row.bytes()) {
                *flag = u8::from(pixel == b'#');
            }
            bitmap.set_row(y, &flags);
        }
        bitmap
    }

    #[test]
    fn branches_that_join_below_are_one_component() {
        let actual = draw(&["#....#.#", "######.."]).find_components();
        let expected = [
            Component { columns: 60..66, rows: 0..2, pixel_count: 8 },
            Component { columns: 67..68, rows: 0..1, pixel_count: 1 },
        ];
        assert_eq!(actual, expected);
    }

    #[test]
    fn dilation_extends_rightward_and_downward() {
        let mut bitmap = draw(&["..#", "", "", ""]);
        bitmap.dilate(Axis::Horizontal, 7);
        bitmap.dilate(Axis::Vertical, 3);
        let expected = Component { columns: 62..69, rows: 0..3, pixel_count: 21 };
        assert_eq!(bitmap.find_components(), [expected]);
    }

    #[test]
    fn opening_keeps_only_long_runs() {
        let bitmap = draw(&["######.#####", "#", "#"]);
        let horizontal = bitmap.select_long_runs(Axis::Horizontal, 6).find_components();
        assert_eq!(horizontal, [Component { columns: 60..66, rows: 0..1, pixel_count: 6 }]);
        let vertical = bitmap.select_long_runs(Axis::Vertical, 3).find_components();
        assert_eq!(vertical, [Component { columns: 60..61, rows: 0..3, pixel_count: 3 }]);
    }
}
