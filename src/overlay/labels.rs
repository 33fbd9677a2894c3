//! Greedy label placement that avoids other labels, markers and the target.

use super::{LABEL_FONT_SIZE, Role, Screen, Stroke};
use crate::geometry::{Rect, Vector};

/// Candidate directions from the anchor to its label, in order of preference.
const DIRECTIONS: [[f64; 2]; 8] = [
    [0.0, -1.0],
    [1.0, 0.0],
    [0.0, 1.0],
    [-1.0, 0.0],
    [1.0, -1.0],
    [1.0, 1.0],
    [-1.0, -1.0],
    [-1.0, 1.0],
];
/// Candidate distances between the anchor and its label, in order of preference.
const GAPS: [f64; 2] = [3.0, 22.0];
/// Space between a label's text and the edge of its background.
const PADDING: Vector<Screen> = Vector::new(5.0, 3.5);
/// Minimum distance between two labels.
const MARGIN: f64 = 1.0;
/// Longer text is truncated with an ellipsis.
const MAX_CHARACTER_COUNT: usize = 48;

struct Label {
    role: Role,
    anchor: Rect<Screen>,
    text: String,
}

#[derive(Default)]
pub struct LabelPlacer {
    labels: Vec<Label>,
    obstacles: Vec<Rect<Screen>>,
}

impl LabelPlacer {
    /// Requests a label next to `anchor`. Empty `text` is ignored.
    pub fn add_label(&mut self, role: Role, anchor: Rect<Screen>, text: &str) {
        if !text.is_empty() {
            self.labels.push(Label { role, anchor, text: format_label_text(text) });
        }
    }

    /// Keeps all labels out of `area`.
    pub fn add_obstacle(&mut self, area: Rect<Screen>) {
        self.obstacles.push(area);
    }

    /// Places the labels in `viewport`, omitting those that do not fit.
    ///
    /// Later labels have priority, and those of [`Role::Candidate`] have the lowest.
    pub fn place_labels(
        mut self,
        viewport: Rect<Screen>,
        measure_text: &dyn Fn(&str) -> f64,
    ) -> Vec<Stroke> {
        let mut labels = std::mem::take(&mut self.labels);
        labels.reverse();
        labels.sort_by_key(|label| label.role == Role::Candidate);
        let mut strokes = Vec::new();
        for Label { role, anchor, text } in labels {
            let half_size = Vector::new(measure_text(&text), LABEL_FONT_SIZE) / 2.0 + PADDING;
            if let Some(bounds) = self.find_free_area(anchor, half_size, viewport) {
                self.add_obstacle(bounds.inflate(MARGIN, MARGIN));
                strokes.push(Stroke::Label(role, bounds, text));
            }
        }
        strokes
    }

    fn find_free_area(
        &self,
        anchor: Rect<Screen>,
        half_size: Vector<Screen>,
        viewport: Rect<Screen>,
    ) -> Option<Rect<Screen>> {
        // An anchor with zero area would never intersect the viewport.
        let anchor = anchor.inflate(0.5, 0.5).intersection(&viewport)?;
        let contact_distance = (anchor.max - anchor.min) / 2.0 + half_size;
        let offsets = GAPS.into_iter().flat_map(|gap| {
            let distance = contact_distance + Vector::splat(gap);
            DIRECTIONS.map(|direction| Vector::from(direction).component_mul(distance))
        });
        offsets
            .map(|offset| {
                let center = (anchor.center() + offset)
                    .min(viewport.max - half_size)
                    .max(viewport.min + half_size);
                Rect::new(center - half_size, center + half_size)
            })
            .find(|bounds| self.obstacles.iter().all(|obstacle| !obstacle.intersects(bounds)))
    }
}

/// Replaces control characters with spaces, and truncates to [`MAX_CHARACTER_COUNT`].
fn format_label_text(text: &str) -> String {
    let mut characters =
        text.chars().map(|character| if character.is_control() { ' ' } else { character });
    let mut formatted: String = characters.by_ref().take(MAX_CHARACTER_COUNT).collect();
    if characters.next().is_some() {
        formatted.push('…');
    }
    formatted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_text_is_one_line() {
        assert_eq!(format_label_text("a\nb"), "a b");
    }

    #[test]
    fn only_text_over_the_limit_is_truncated() {
        let longest = "é".repeat(MAX_CHARACTER_COUNT);
        assert_eq!(format_label_text(&longest), longest);
        assert_eq!(format_label_text(&format!("{longest}x")), format!("{longest}…"));
    }
}
