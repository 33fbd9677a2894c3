//! All clicks of a run on one frame, binned so that the plot's size is bounded.

use std::collections::BTreeMap;

use super::{Anomaly, ScoredRun};
use crate::{
    action::Gesture,
    geometry::{Image, Point, Size},
    model::Step,
};

/// The number of bins along the frame's longer side.
const BIN_COUNT: f64 = 120.0;
/// A click that is out of bounds is drawn at most this fraction of the frame outside it.
const MARGIN_FRACTION: f64 = 0.03;

/// Whether `step` presses at a point, unlike a hover or a scroll.
pub fn is_click(step: &Step) -> bool {
    let has_point = !step.action.points.is_empty() || step.executed.is_some();
    has_point && !matches!(step.action.gesture, Gesture::Move | Gesture::Scroll)
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClickPlot {
    /// The most common screenshot size. Clicks on other sizes are scaled to it.
    pub frame: Size,
    pub has_mixed_sizes: bool,
    pub dots: Vec<ClickDot>,
}

/// The clicks in one bin.
#[derive(Clone, Debug, PartialEq)]
pub struct ClickDot {
    /// The position of the first.
    pub point: Point<Image>,
    pub step_indices: Vec<usize>,
    /// Whether any of them is a failure or an anomaly.
    pub is_suspect: bool,
}

impl ClickPlot {
    /// `anomalies` has an entry for each step. Returns `None` if no step has a click and a size.
    pub fn new(
        scored_run: &ScoredRun,
        steps: &[usize],
        anomalies: &[Option<Anomaly>],
    ) -> Option<Self> {
        let find_click = |index: &usize| {
            let scored_step = scored_run.scored_step(*index);
            Some((
                *index,
                scored_step.click().filter(|_| is_click(&scored_step.step))?,
                scored_step.step.size?,
            ))
        };
        let clicks: Vec<_> = steps.iter().filter_map(find_click).collect();
        let mut counts_by_size = BTreeMap::<Size, usize>::new();
        for (_, _, size) in &clicks {
            *counts_by_size.entry(*size).or_default() += 1;
        }
        let frame = *counts_by_size.iter().max_by_key(|(_, count)| **count)?.0;
        let [width, height] = frame.to_f64_array();
        let bin_side = width.max(height) / BIN_COUNT;
        let bounds = frame.rect().inflate(MARGIN_FRACTION * width, MARGIN_FRACTION * height);
        let mut dots = BTreeMap::new();
        for (index, click, size) in clicks {
            let [own_width, own_height] = size.to_f64_array();
            let point = Point::new(click.x * width / own_width, click.y * height / own_height)
                .clamp(bounds.min, bounds.max);
            let bin = (point / bin_side).floor().to_array().map(|value| value as i32);
            let create_dot = || ClickDot { point, step_indices: Vec::new(), is_suspect: false };
            let dot = dots.entry(bin).or_insert_with(create_dot);
            dot.step_indices.push(index);
            dot.is_suspect |=
                anomalies[index].is_some() || scored_run.scores[index].outcome.is_failure();
        }
        let has_mixed_sizes = counts_by_size.len() > 1;
        Some(Self { frame, has_mixed_sizes, dots: dots.into_values().collect() })
    }
}
