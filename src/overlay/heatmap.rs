//! The click likelihood of a screenshot, as a translucent layer.

use image::{Luma, Rgba, RgbaImage};

use crate::vision::ClickMap;

/// The likelihood ratio that is drawn in the last color.
const MAX_RATIO: f32 = 40.0;
/// From a ratio of 1 or less, which dims the screenshot, to [`MAX_RATIO`].
const COLORS: [[f32; 4]; 3] =
    [[10.0, 12.0, 30.0, 120.0], [235.0, 60.0, 60.0, 120.0], [255.0, 240.0, 80.0, 200.0]];

/// An image to stretch over the whole screenshot.
pub fn render_heatmap(map: &ClickMap) -> RgbaImage {
    let levels = map.render(MAX_RATIO);
    RgbaImage::from_fn(levels.width(), levels.height(), |x, y| {
        let Luma([level]) = levels[(x, y)];
        let position = f32::from(level) / 256.0 * (COLORS.len() - 1) as f32;
        let [low, high] = [0, 1].map(|offset| COLORS[position as usize + offset]);
        Rgba(
            [0, 1, 2, 3]
                .map(|index| (low[index] + position.fract() * (high[index] - low[index])) as u8),
        )
    })
}
