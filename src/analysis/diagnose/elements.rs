//! The density of a click, given the elements that the harness recorded.

use crate::{
    geometry::{Image, Point, Rect, Size},
    model::{Element, Step},
};

/// Probability that a click is on a control.
const ON_CONTROL_PROBABILITY: f64 = 0.8;
/// Probability that a click is on an element that the step's text names, if there is one.
const ON_NAMED_PROBABILITY: f64 = 0.5;
/// Likelihood ratios for the central quarter of a control's area, and for the rest of it.
const CENTER_RATIO: f64 = 3.2;
const EDGE_RATIO: f64 = 0.27;
/// Bounds on the fraction of the screenshot that controls are assumed to cover.
const MIN_COVERAGE: f64 = 0.02;
const MAX_COVERAGE: f64 = 0.8;
/// A larger element, as a fraction of the screenshot, is a container.
const MAX_CONTROL_AREA: f64 = 0.5;
/// The number of horizontal bands that index the controls.
const BAND_COUNT: usize = 32;

/// The lengths of a label, in characters, that can identify its element in a text.
const LABEL_LENGTHS: std::ops::RangeInclusive<usize> = 3..=80;
/// Of the elements that a text names, those with the longest labels are kept.
const MAX_NAMED_COUNT: usize = 3;
/// Only this many bytes at the end of a response are searched, since that holds the action.
const MAX_SEARCHED_LENGTH: usize = 4000;

pub struct ElementDensity {
    size: Size,
    /// The controls that intersect each band, smallest first.
    bands: Vec<Vec<Rect<Image>>>,
    coverage: f64,
    named: Vec<Rect<Image>>,
}

impl ElementDensity {
    /// Returns `None` if `step` has neither a clickable nor a named element.
    pub fn from_step(step: &Step) -> Option<Self> {
        let size = step.size?;
        let mut elements: Vec<_> = (step.elements().iter())
            .filter(|element| !element.bounds.is_empty() && element.bounds.intersects(&size.rect()))
            .filter(|element| element.bounds.area() < MAX_CONTROL_AREA * size.area())
            .collect();
        if elements.is_empty() {
            return None;
        }
        elements.sort_by(|a, b| a.bounds.area().total_cmp(&b.bounds.area()));
        let named = find_named_elements(step, &elements);
        let mut bands = vec![Vec::new(); BAND_COUNT];
        let mut area = 0.0;
        for Element { bounds, .. } in elements.iter().filter(|element| element.clickable) {
            area += bounds.area();
            let range = find_band(bounds.min.y, size)..=find_band(bounds.max.y, size);
            bands[range].iter_mut().for_each(|band| band.push(*bounds));
        }
        let coverage = (area / size.area()).clamp(MIN_COVERAGE, MAX_COVERAGE);
        (area > 0.0 || !named.is_empty()).then_some(Self { size, bands, coverage, named })
    }

    fn find_control(&self, point: Point<Image>) -> Option<&Rect<Image>> {
        let band = &self.bands[find_band(point.y, self.size)];
        band.iter().find(|bounds| bounds.contains_inclusive(point))
    }

    pub fn is_on_control(&self, point: Point<Image>) -> bool {
        self.find_control(point).is_some()
            || self.named.iter().any(|bounds| bounds.contains_inclusive(point))
    }

    /// The density at `point`, relative to that of uniformly random clicks.
    pub fn compute_ratio(&self, point: Point<Image>) -> f64 {
        let any_control = match self.find_control(point) {
            Some(bounds) => ON_CONTROL_PROBABILITY / self.coverage * weigh_position(bounds, point),
            None => (1.0 - ON_CONTROL_PROBABILITY) / (1.0 - self.coverage),
        };
        if self.named.is_empty() {
            return any_control;
        }
        let named_sum: f64 = (self.named.iter())
            .filter(|bounds| bounds.contains_inclusive(point))
            .map(|bounds| self.size.area() / bounds.area() * weigh_position(bounds, point))
            .sum();
        ON_NAMED_PROBABILITY * named_sum / self.named.len() as f64
            + (1.0 - ON_NAMED_PROBABILITY) * any_control
    }
}

fn find_band(y: f64, size: Size) -> usize {
    ((y / f64::from(size.height()) * BAND_COUNT as f64) as usize).min(BAND_COUNT - 1)
}

fn weigh_position(bounds: &Rect<Image>, point: Point<Image>) -> f64 {
    let center = bounds.inflate(-bounds.width() / 4.0, -bounds.height() / 4.0);
    if center.contains_inclusive(point) { CENTER_RATIO } else { EDGE_RATIO }
}

/// The bounds of the `elements` whose label occurs in the instruction or the response of `step`.
fn find_named_elements(step: &Step, elements: &[&Element]) -> Vec<Rect<Image>> {
    let texts = [&step.instruction, &step.response].into_iter().flatten().map(|text| {
        let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_SEARCHED_LENGTH));
        text[start..].to_lowercase()
    });
    let texts: Vec<_> = texts.collect();
    let is_named = |element: &&&Element| {
        let label = element.name.trim().to_lowercase();
        LABEL_LENGTHS.contains(&label.chars().count())
            && texts.iter().any(|text| contains_phrase(text, &label))
    };
    let mut named: Vec<_> = elements.iter().filter(is_named).collect();
    named.sort_by_key(|element| std::cmp::Reverse(element.name.len()));
    named.iter().take(MAX_NAMED_COUNT).map(|element| element.bounds).collect()
}

/// Whether `phrase` occurs in `text` other than inside a longer ASCII word.
fn contains_phrase(text: &str, phrase: &str) -> bool {
    let is_word_part = |character: char| character.is_ascii_alphanumeric() || character == '_';
    text.match_indices(phrase).any(|(start, _)| {
        !text[..start].ends_with(is_word_part)
            && !text[start + phrase.len()..].starts_with(is_word_part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phrase_must_not_be_part_of_a_word() {
        assert!(contains_phrase("click \"save as\" next", "save as"));
        assert!(contains_phrase("点击保存按钮", "保存按"));
        assert!(!contains_phrase("unsaved changes", "save"));
    }
}
