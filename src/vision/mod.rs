//! Analysis of decoded screenshots.

mod bitmap;
mod black_bars;
mod click_map;
mod content_mask;
mod controls;
mod features;
mod grid;
mod layout;
mod screen_diff;

pub use black_bars::detect_active_area;
pub use click_map::{ClickMap, Precision};
pub use content_mask::ContentMask;
pub use controls::Controls;
pub use features::{FeatureCache, FeatureSource, NoScreenshots, ScreenFeatures};
pub use screen_diff::{ScreenDiff, diff_screens};
