//! Generates screen-like images, each with one red button at a known position.

use image::{ExtendedColorType, ImageEncoder, codecs::png};

use crate::geometry::{Image, Rect, Size, rect_from_corners};

pub const INSTRUCTION: &str = "Find the red square button.";
/// Button positions, as fractions of the available range. The first few are near the edges, and
/// most are far from the origin, where a point constrains the scale best.
const BUTTON_POSITIONS: [[f64; 2]; 12] = [
    [0.97, 0.9],
    [0.08, 0.96],
    [0.92, 0.1],
    [0.62, 0.78],
    [0.8, 0.98],
    [0.99, 0.6],
    [0.3, 0.24],
    [0.74, 0.93],
    [0.88, 0.72],
    [0.45, 0.88],
    [0.95, 0.99],
    [0.68, 0.5],
];

/// Once the positions repeat, each is multiplied by a random factor in a range of this width below 1.
const POSITION_JITTER: f64 = 0.07;
/// The layout unit is the image's short side divided by this.
const UNITS_PER_SHORT_SIDE: usize = 60;
const MIN_UNIT: usize = 4;

type Color = [u8; 3];

const BACKGROUND_COLOR: Color = [244, 245, 248];
const TOOLBAR_COLOR: Color = [44, 62, 96];
const CARD_COLOR: Color = [255; 3];
const ICON_COLORS: [Color; 3] = [[90, 140, 220], [80, 170, 130], [150, 155, 170]];
const TITLE_COLOR: Color = [90, 96, 110];
const SUBTITLE_COLOR: Color = [190, 195, 205];
const BUTTON_COLOR: Color = [255, 0, 0];

pub struct TestImage {
    pub png: Vec<u8>,
    pub button_bounds: Rect<Image>,
}

struct Canvas {
    pixels: Vec<Color>,
    width: usize,
    height: usize,
}

impl Canvas {
    /// Clips the rectangle to the canvas.
    fn fill_rect(&mut self, [x, y]: [usize; 2], [width, height]: [usize; 2], color: Color) {
        let columns = x.min(self.width)..(x + width).min(self.width);
        for row in self.pixels.chunks_mut(self.width).skip(y).take(height) {
            row[columns.clone()].fill(color);
        }
    }

    /// Draws a toolbar and a grid of list cards, measured in multiples of `unit` pixels.
    fn draw_background(&mut self, unit: usize, rng: &mut fastrand::Rng) {
        self.fill_rect([0, 0], [self.width, 4 * unit], TOOLBAR_COLOR);
        for y in (6 * unit..self.height).step_by(7 * unit) {
            for x in (2 * unit..self.width).step_by(30 * unit) {
                let icon_color = ICON_COLORS[rng.usize(..ICON_COLORS.len())];
                let title_size = [rng.usize(8..18) * unit, unit];
                let subtitle_size = [rng.usize(5..20) * unit, unit / 2];
                self.fill_rect([x, y], [28 * unit, 6 * unit], CARD_COLOR);
                self.fill_rect([x + unit, y + unit], [4 * unit; 2], icon_color);
                self.fill_rect([x + 7 * unit, y + unit], title_size, TITLE_COLOR);
                self.fill_rect([x + 7 * unit, y + 4 * unit], subtitle_size, SUBTITLE_COLOR);
            }
        }
    }
}

/// The result depends only on `size` and `index`.
pub fn generate(size: Size, index: usize) -> std::io::Result<TestImage> {
    let [width, height] = size.to_f64_array().map(|side| side as usize);
    let unit = (width.min(height) / UNITS_PER_SHORT_SIDE).max(MIN_UNIT);
    let mut canvas = Canvas { pixels: vec![BACKGROUND_COLOR; width * height], width, height };
    let mut rng = fastrand::Rng::with_seed(index as u64);
    canvas.draw_background(unit, &mut rng);

    let side = 2 * unit;
    let [x_fraction, y_fraction] = BUTTON_POSITIONS[index % BUTTON_POSITIONS.len()];
    let jitter = if index < BUTTON_POSITIONS.len() {
        1.0
    } else {
        1.0 - POSITION_JITTER + POSITION_JITTER * rng.f64()
    };
    let x = (width.saturating_sub(side) as f64 * x_fraction * jitter) as usize;
    let y = (height.saturating_sub(side) as f64 * y_fraction * jitter) as usize;
    let border_origin = [x, y].map(|offset| offset.saturating_sub(unit / 2));
    canvas.fill_rect(border_origin, [side + unit; 2], CARD_COLOR);
    canvas.fill_rect([x, y], [side; 2], BUTTON_COLOR);

    let mut bytes = Vec::new();
    png::PngEncoder::new_with_quality(&mut bytes, png::CompressionType::Fast, png::FilterType::Up)
        .write_image(
            canvas.pixels.as_flattened(),
            size.width(),
            size.height(),
            ExtendedColorType::Rgb8,
        )
        .map_err(std::io::Error::other)?;
    let button_bounds = rect_from_corners([x, y, x + side, y + side].map(|edge| edge as f64));
    Ok(TestImage { png: bytes, button_bounds })
}
