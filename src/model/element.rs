//! The controls that a browser or a device reported on a screen.

use serde::{Deserialize, Serialize};

use crate::geometry::{Image, Point, Rect};

/// One control on a screenshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Element {
    /// The id that actions name it by.
    pub id: String,
    /// Its visible text or description.
    pub name: String,
    /// Its role or class.
    pub role: String,
    /// Where it is, edges included.
    pub bounds: Rect<Image>,
    /// Whether it takes clicks.
    pub clickable: bool,
}

impl Element {
    /// The element that a click reaches: the smallest clickable one there, else the smallest.
    pub fn find_at(elements: &[Self], point: Point<Image>) -> Option<&Self> {
        Some(&elements[Self::find_index_at(elements, point)?])
    }

    /// The index of the element that [`Self::find_at`] returns.
    pub fn find_index_at<'a>(
        elements: impl IntoIterator<Item = &'a Self>,
        point: Point<Image>,
    ) -> Option<usize> {
        let candidates = (elements.into_iter().enumerate())
            .filter(|(_, element)| element.bounds.contains_inclusive(point));
        let (index, _) = candidates.min_by(|(_, a), (_, b)| {
            b.clickable.cmp(&a.clickable).then(a.bounds.area().total_cmp(&b.bounds.area()))
        })?;
        Some(index)
    }

    /// Its role, and its name or else its id.
    pub fn label(&self) -> String {
        let name =
            if self.name.is_empty() { self.id.clone() } else { format!("“{}”", self.name) };
        format!("{} {name}", self.role).trim().to_owned()
    }
}
