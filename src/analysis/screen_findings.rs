//! What only the screenshots of a step can show: a click with no effect, or on nothing.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rayon::prelude::*;

use super::ScoredRun;
use crate::{
    geometry::{Image, Point},
    support::{DecodedImage, ImageError, ImageSource},
    vision::{ContentMask, diff_screens},
};

/// Number of consecutive steps that one thread inspects, reusing decoded screenshots.
const CHUNK_SIZE: usize = 8;
/// Number of earlier steps whose tap marker may be visible. A rejected call takes no screenshot.
const MARKER_LOOKBACK: usize = 3;

/// Decodes an image. The caller supplies it, so that analysis performs no I/O.
pub type Decoder<'a> = &'a (dyn Fn(&ImageSource) -> Result<DecodedImage, ImageError> + Sync);

/// The result for one step. It holds in every coordinate space.
#[derive(Clone, Debug, Default)]
pub struct ScreenFinding {
    pub step_index: usize,
    pub is_unchanged: bool,
    pub content_mask: Option<Arc<ContentMask>>,
}

/// The results for the steps that have been inspected, by step index.
#[derive(Clone, Debug, Default)]
pub struct ScreenFindings {
    pub unchanged_steps: HashSet<usize>,
    pub content_masks: HashMap<usize, Arc<ContentMask>>,
}

impl ScreenFindings {
    /// Replaces the earlier result for the same step.
    pub fn insert(&mut self, finding: ScreenFinding) {
        let index = finding.step_index;
        if finding.is_unchanged {
            self.unchanged_steps.insert(index);
        } else {
            self.unchanged_steps.remove(&index);
        }
        match finding.content_mask {
            Some(mask) => self.content_masks.insert(index, mask),
            None => self.content_masks.remove(&index),
        };
    }
}

impl FromIterator<ScreenFinding> for ScreenFindings {
    fn from_iter<I: IntoIterator<Item = ScreenFinding>>(findings: I) -> Self {
        let mut collected = Self::default();
        findings.into_iter().for_each(|finding| collected.insert(finding));
        collected
    }
}

impl ScoredRun {
    /// Whether step `index` is a press that has a screenshot after it, or that has no target.
    pub fn needs_screen_finding(&self, index: usize) -> bool {
        let step = &self.run.steps[index];
        step.action.gesture.is_press()
            && step.image.is_some()
            && (step.metadata().image_after.is_some() || step.target.is_none())
    }

    /// Inspects the screenshots of those of `steps` that need it.
    pub fn inspect_screens(&self, steps: &[usize], decoder: Decoder) -> Vec<ScreenFinding> {
        steps
            .par_chunks(CHUNK_SIZE)
            .flat_map_iter(|chunk| self.inspect_chunk(chunk, decoder))
            .collect()
    }

    /// Returns the indices among `steps` of the presses after which the screen did not change.
    pub fn find_unchanged_steps(&self, steps: &[usize], decoder: Decoder) -> Vec<usize> {
        let mut findings = self.inspect_screens(steps, decoder);
        findings.retain(|finding| finding.is_unchanged);
        findings.iter().map(|finding| finding.step_index).collect()
    }

    fn inspect_chunk(&self, steps: &[usize], decoder: Decoder) -> Vec<ScreenFinding> {
        // One step's after-image is usually the next step's screenshot.
        let mut cached: Option<(ImageSource, Arc<DecodedImage>)> = None;
        let mut decode_image = |source: Option<&ImageSource>| {
            let source = source?;
            if cached.as_ref().is_none_or(|(cached_source, _)| cached_source != source) {
                let decoded = decoder(source).inspect_err(|error| {
                    tracing::debug!(path = %source.path().display(), %error, "skipping a screenshot");
                });
                cached = decoded.ok().map(|image| (source.clone(), Arc::new(image)));
            }
            cached.as_ref().map(|(_, image)| image.clone())
        };
        let inspect_step = |&step_index: &usize| {
            let step = &self.run.steps[step_index];
            let image = step.image.as_ref().filter(|_| self.needs_screen_finding(step_index));
            let Some(before) = decode_image(image) else {
                return ScreenFinding { step_index, ..ScreenFinding::default() };
            };
            let is_unchanged =
                decode_image(step.metadata().image_after.as_ref()).is_some_and(|after| {
                    let markers = self.tap_marker_points(step_index);
                    !diff_screens(&before.pixels, &after.pixels, &markers).has_changes()
                });
            let content_mask =
                step.target.is_none().then(|| Arc::new(ContentMask::new(&before.pixels)));
            ScreenFinding { step_index, is_unchanged, content_mask }
        };
        steps.iter().map(inspect_step).collect()
    }

    /// The points at which a harness may have drawn a tap marker on the screenshots of step `index`.
    pub fn tap_marker_points(&self, index: usize) -> Vec<Point<Image>> {
        let earlier_steps = (0..=index).rev().filter(|index| self.run.steps[*index].is_counted);
        earlier_steps
            .take(MARKER_LOOKBACK + 1)
            .filter_map(|index| {
                let scored_step = self.scored_step(index);
                scored_step.executed.first().copied().or(scored_step.click())
            })
            .collect()
    }
}
