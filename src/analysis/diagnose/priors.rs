//! The coordinate spaces that models are known to use, with their prior penalties.

use crate::geometry::{CoordinateUnit, PRESETS, Resize, Rotation, SecondaryTransform, Size, Space};

/// A hypothesis for the coordinate space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    pub space: Space,
    /// The negative log prior, which is subtracted from the log-likelihood.
    pub penalty: f64,
}

impl Prior {
    pub fn new(space: impl Into<Space>, penalty: f64) -> Self {
        Self { space: space.into(), penalty }
    }
}

/// Penalty for the unit of a model preset.
const PRESET_PENALTY: f64 = 1.7;
/// Penalty for a unit that few models use.
pub const UNCOMMON_PENALTY: f64 = 2.0;
/// Penalty for a unit that is no model's default.
const RARE_PENALTY: f64 = 2.6;
/// Added to the penalty of a unit if y comes first.
const AXIS_SWAP_PENALTY: f64 = 2.0;
/// Added to the penalty of a unit if the image is rotated.
const ROTATION_PENALTY: f64 = 3.0;
const LETTERBOX_PENALTY: f64 = 3.0;
const INVERSE_CONVERSION_PENALTY: f64 = 3.0;
const DOUBLE_CONVERSION_PENALTY: f64 = 3.5;

const GRID_1000: CoordinateUnit = CoordinateUnit::grid(1000.0);
const CLAUDE_RESIZE: CoordinateUnit =
    CoordinateUnit::Resize(Resize::Claude { max_edge: 1568, max_tokens: 1568 });
const SCREEN_SIZES: [Size; 5] = [
    Size::new(1024, 768),
    Size::new(1280, 720),
    Size::new(1280, 800),
    Size::new(1366, 768),
    Size::new(1920, 1080),
];
const SQUARE_CANVAS_SIDES: [u32; 4] = [768, 896, 1000, 1024];
/// How many of the common spaces, from the first, are also tried with y first.
const SWAPPED_SPACE_COUNT: usize = 5;
/// How many of the common spaces, from the first, are also tried rotated.
const ROTATED_SPACE_COUNT: usize = 3;

/// Qwen's `smart_resize`, with its default minimum of four patches.
pub const fn create_smart_resize(factor: u32, max_pixels: u32) -> CoordinateUnit {
    CoordinateUnit::Resize(Resize::Smart { factor, min_pixels: 4 * factor * factor, max_pixels })
}

/// The spaces behind most reported misses.
pub fn list_common_spaces() -> [Prior; 8] {
    [
        Prior::new(CoordinateUnit::Pixels, 0.0),
        Prior::new(GRID_1000, 0.0),
        Prior::new(CoordinateUnit::grid(1.0), 0.1),
        Prior::new(CoordinateUnit::grid(100.0), 1.0),
        Prior::new(CLAUDE_RESIZE, 1.0),
        Prior::new(CoordinateUnit::Ratio(2.0), 1.2),
        Prior::new(create_smart_resize(28, 1_003_520), 1.3),
        Prior::new(CoordinateUnit::Ratio(3.0), 1.4),
    ]
}

/// Every space that has no fitted parameter.
pub fn list_named_spaces() -> Vec<Prior> {
    let mut priors: Vec<Prior> = Vec::new();
    for prior in list_plain_spaces() {
        if priors.iter().all(|listed| listed.space.unit != prior.space.unit) {
            priors.push(prior);
        }
    }

    let common = list_common_spaces();
    let grid_1024 = Prior::new(Space::grid(1024.0), UNCOMMON_PENALTY);
    for prior in common[..SWAPPED_SPACE_COUNT].iter().chain([&grid_1024]) {
        let space = Space { y_first: true, ..prior.space };
        priors.push(Prior::new(space, prior.penalty + AXIS_SWAP_PENALTY));
    }
    for prior in &common[..ROTATED_SPACE_COUNT] {
        for rotation in [Rotation::Quarter, Rotation::Half, Rotation::ThreeQuarters] {
            let space = Space { rotation, ..prior.space };
            priors.push(Prior::new(space, prior.penalty + ROTATION_PENALTY));
        }
    }

    let add_letterbox = |space: Space, canvas: Size| {
        Prior::new(Space { letterbox: Some(canvas), ..space }, LETTERBOX_PENALTY)
    };
    let square_canvases = SQUARE_CANVAS_SIDES.map(|side| Size::new(side, side));
    for canvas in SCREEN_SIZES.into_iter().chain(square_canvases) {
        priors.push(add_letterbox(Space::PIXELS, canvas));
    }
    priors.push(add_letterbox(GRID_1000.into(), Size::new(1920, 1080)));

    for unit in [GRID_1000, CLAUDE_RESIZE] {
        let inverse = Space { secondary: Some(SecondaryTransform::Undo(unit)), ..Space::PIXELS };
        let double = Space { secondary: Some(SecondaryTransform::Then(unit)), ..unit.into() };
        priors.push(Prior::new(inverse, INVERSE_CONVERSION_PENALTY));
        priors.push(Prior::new(double, DOUBLE_CONVERSION_PENALTY));
    }
    priors
}

/// The spaces that consist of a unit alone. If a unit is repeated, its first penalty applies.
fn list_plain_spaces() -> Vec<Prior> {
    let high_resolution_claude = Resize::Claude { max_edge: 2576, max_tokens: 4784 };
    let mut priors = list_common_spaces().to_vec();
    priors.extend([
        Prior::new(CoordinateUnit::Normalized, 0.5),
        Prior::new(CoordinateUnit::grid(999.0), 0.7),
        Prior::new(CoordinateUnit::grid(1024.0), UNCOMMON_PENALTY),
        Prior::new(create_smart_resize(28, 12_845_056), 1.0),
        Prior::new(CoordinateUnit::Resize(high_resolution_claude), 1.3),
        Prior::new(CoordinateUnit::Resize(Resize::LongEdge(1280)), UNCOMMON_PENALTY),
        Prior::new(CoordinateUnit::Resize(Resize::LongEdge(1568)), UNCOMMON_PENALTY),
    ]);
    priors.extend(PRESETS.iter().map(|preset| Prior::new(preset.unit, PRESET_PENALTY)));
    let rare_units = [512, 768, 800, 1024, 1344, 1366, 1440, 1536, 1600, 1920, 2000, 2048, 2560]
        .map(Resize::LongEdge)
        .into_iter()
        .chain([720, 768, 1080].map(Resize::ShortEdge))
        .chain([1_000_000, 1_150_000, 2_000_000].map(Resize::Area))
        .map(CoordinateUnit::Resize)
        .chain([602_112, 2_007_040, 2_116_800].map(|budget| create_smart_resize(28, budget)))
        .chain([1_310_720, 16_777_216].map(|budget| create_smart_resize(32, budget)))
        .chain([1.25, 1.5, 1.75, 2.5, 2.625, 2.75, 3.5].map(CoordinateUnit::Ratio))
        .chain([1.25, 1.5, 2.0, 3.0].map(|ratio| CoordinateUnit::Scale([ratio; 2])))
        .chain(SCREEN_SIZES.map(|size| CoordinateUnit::Grid(size.to_f64_array())));
    priors.extend(rare_units.map(|unit| Prior::new(unit, RARE_PENALTY)));
    priors
}
