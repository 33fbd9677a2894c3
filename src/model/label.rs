//! The operator's judgment of a click.

use serde::{Deserialize, Serialize};

use crate::geometry::{Image, Point};

/// A label holds for a click up to this many pixels from the labeled one.
const MAX_DISTANCE: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Judgment {
    Right,
    Wrong,
}

impl Judgment {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A judgment, with the click that was judged. Another space moves the click, and needs its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClickLabel {
    pub judgment: Judgment,
    pub point: Point<Image>,
}

impl ClickLabel {
    pub fn applies_to(&self, click: Point<Image>) -> bool {
        self.point.distance_to(click) <= MAX_DISTANCE
    }
}
