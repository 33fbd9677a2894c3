//! A click on a screen whose content is known, and the selection of independent ones.

use std::{collections::HashMap, sync::Arc};

use rayon::prelude::*;

use super::{IndexedStep, elements::ElementDensity, range::Prediction};
use crate::{
    analysis::Sample,
    geometry::{Image, Point},
    support::ImageSource,
    vision::{FeatureSource, Precision, ScreenFeatures},
};

/// The log-likelihood ratio of an out-of-bounds click.
pub const OUT_OF_BOUNDS_LOG_RATIO: f64 = -6.0;
const MAX_CLICK_COUNT: usize = 64;
/// Predictions this close on both axes, as a fraction of the largest coordinate, are one click.
const REPEAT_TOLERANCE: f64 = 0.008;

pub struct Click {
    /// The step's index in its run.
    pub step: usize,
    pub prediction: Prediction,
    pub sample: Option<Sample>,
    pub features: Option<Arc<ScreenFeatures>>,
    pub elements: Option<ElementDensity>,
}

impl Click {
    /// The log-likelihood ratio of a click at `point`, against a uniformly random click.
    ///
    /// The screenshot and the elements each give a density, and these are averaged. With a target,
    /// that average is the density of a click that was not aimed at it.
    #[inline]
    pub fn compute_log_ratio(&self, point: Point<Image>, precision: Precision) -> f64 {
        if !self.prediction.size.contains(point) {
            return OUT_OF_BOUNDS_LOG_RATIO;
        }
        let screenshot = (self.features.as_ref())
            .map(|features| f64::from(features.click_map.log_ratio(point, precision)));
        let content = match (screenshot, &self.elements) {
            (Some(screenshot), Some(elements)) => {
                screenshot.exp().midpoint(elements.compute_ratio(point)).ln()
            }
            (None, Some(elements)) => elements.compute_ratio(point).ln(),
            (screenshot, None) => screenshot.unwrap_or(0.0),
        };
        match &self.sample {
            Some(sample) => sample.compute_log_ratio(point, content.exp()),
            None => content,
        }
    }

    /// Whether `point` is on a recorded or a detected control.
    pub fn is_on_control(&self, point: Point<Image>) -> bool {
        let is_recorded = |elements: &ElementDensity| elements.is_on_control(point);
        let is_detected = |features: &ScreenFeatures| features.controls.find_at(point).is_some();
        self.prediction.size.contains(point)
            && (self.elements.as_ref().is_some_and(is_recorded)
                || self.features.as_deref().is_some_and(is_detected))
    }
}

/// The independent presses of a group, in the order in which they are used as evidence.
pub struct ClickPool<'a> {
    steps: Vec<(&'a IndexedStep<'a>, Prediction)>,
}

impl<'a> ClickPool<'a> {
    pub fn new(steps: &'a [IndexedStep<'a>]) -> Self {
        let mut presses: Vec<_> = (steps.iter())
            .filter(|indexed| indexed.step.action.gesture.is_press())
            .filter(|indexed| indexed.step.image.is_some() || !indexed.step.elements().is_empty())
            .filter_map(|indexed| Some((indexed, Prediction::from_step(&indexed.step)?)))
            .collect();
        let coordinates = presses.iter().flat_map(|(_, prediction)| prediction.point.to_array());
        let tolerance = REPEAT_TOLERANCE * coordinates.fold(0.0, f64::max);
        // Of repeated clicks the first is kept, since a later screenshot may show a tap marker there.
        presses.sort_by_key(|(indexed, _)| indexed.step.target.is_none());
        let mut independent: Vec<(&IndexedStep, Prediction)> = Vec::new();
        for (indexed, prediction) in presses {
            let is_repeat = independent.iter().any(|(_, other)| {
                let difference = (other.point - prediction.point).abs();
                other.size == prediction.size && difference.x.max(difference.y) <= tolerance
            });
            if !is_repeat {
                independent.push((indexed, prediction));
            }
        }
        // A hash spreads the selection over the run, and keeps it stable while the run grows.
        independent.sort_by_cached_key(|(indexed, prediction)| {
            let bytes = prediction.point.to_array().map(f64::to_le_bytes);
            (indexed.step.target.is_none(), twox_hash::XxHash3_64::oneshot(bytes.as_flattened()))
        });
        Self { steps: independent }
    }

    /// The first `max_count` distinct screenshots.
    pub fn list_screenshots(&self, max_count: usize) -> Vec<&'a ImageSource> {
        let mut images = Vec::new();
        for image in self.steps.iter().filter_map(|(indexed, _)| indexed.step.image.as_ref()) {
            if images.len() < max_count && !images.contains(&image) {
                images.push(image);
            }
        }
        images
    }

    /// The clicks on those of `images` that are not blank, and those with recorded elements. They are sorted by size.
    pub fn load_clicks(&self, images: &[&ImageSource], source: &dyn FeatureSource) -> Vec<Click> {
        source.announce(images.len());
        let features_by_image: HashMap<_, _> = (images.par_iter().with_max_len(1))
            .filter_map(|image| Some((*image, source.load_features(image)?)))
            .filter(|(_, features)| !features.controls.is_empty())
            .collect();
        let create_click =
            |(IndexedStep { index, step }, prediction): &(&IndexedStep, Prediction)| {
                let features = (step.image.as_ref())
                    .and_then(|image| features_by_image.get(image).cloned())
                    .filter(|features| features.click_map.size() == prediction.size);
                let elements = ElementDensity::from_step(step);
                (features.is_some() || elements.is_some()).then(|| Click {
                    step: *index,
                    prediction: *prediction,
                    sample: Sample::from_step(*index, step),
                    features,
                    elements,
                })
            };
        let (with_image, others): (Vec<_>, Vec<_>) = self.steps.iter().partition(|(indexed, _)| {
            indexed.step.image.as_ref().is_some_and(|image| features_by_image.contains_key(image))
        });
        let mut clicks: Vec<_> = (with_image.into_iter().chain(others))
            .filter_map(create_click)
            .take(MAX_CLICK_COUNT)
            .collect();
        clicks.sort_by_key(|click| (click.prediction.size, click.step));
        clicks
    }
}
