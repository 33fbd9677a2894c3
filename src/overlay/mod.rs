//! The vector overlay on a screenshot, shared by the window, the PNG and the HTML report.
//!
//! [`build_shapes`] converts a step to [`Shape`]s in screenshot pixels. [`layout_shapes`] converts those
//! to [`Stroke`]s in screen coordinates, with fixed-size markers and non-overlapping labels.

mod crops;
mod focus;
mod heatmap;
mod labels;
mod layout;
mod markers;
mod shapes;
mod view;

pub use crops::{CropStrip, StripPlan, StripSource};
pub use focus::{frame_area, frame_point, render_area};
pub use heatmap::render_heatmap;
pub use layout::{Stroke, layout_shapes};
pub use markers::{MIN_OPENING, build_marker};
pub use shapes::{Shape, build_shapes, frame_size};
pub use view::{Screen, View};

/// The meaning of a shape, which determines its color and its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The predicted coordinates, interpreted as pixels: a ring.
    Predicted,
    /// The predicted coordinates, converted by the space: a cross.
    Converted,
    /// Where the harness clicked: a diamond.
    Executed,
    /// The ground truth.
    Target,
    /// A control on the screen.
    Element,
    /// The prediction under another candidate space: a small square.
    Candidate,
    /// A click of another run or endpoint: a triangle.
    Other,
    /// What changed on the screen, or the active area.
    Area,
}

impl Role {
    /// The RGB color. All are light, for contrast with [`HALO_COLOR`].
    pub const fn color(self) -> [u8; 3] {
        match self {
            Self::Predicted => [255, 176, 46],
            Self::Converted => [255, 105, 165],
            Self::Executed => [77, 200, 255],
            Self::Target => [74, 222, 128],
            Self::Element => [165, 180, 210],
            Self::Candidate => [196, 166, 255],
            Self::Other => [250, 240, 110],
            Self::Area => [255, 145, 100],
        }
    }

    /// The name in the legend.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Predicted => "predicted, as pixels",
            Self::Converted => "converted",
            Self::Executed => "executed",
            Self::Target => "target",
            Self::Element => "element",
            Self::Candidate => "other spaces",
            Self::Other => "other click",
            Self::Area => "changed",
        }
    }
}

/// RGB color of line outlines and label backgrounds.
pub const HALO_COLOR: [u8; 3] = [16, 18, 24];
/// Font size of labels, in screen units.
pub const LABEL_FONT_SIZE: f64 = 11.5;
