//! Crops around where each leading candidate puts the clicks, so that a person can judge them.

use image::{Rgba, RgbaImage};
use rayon::prelude::*;

use super::{HALO_COLOR, Role, render_area};
use crate::{
    analysis::{Decoder, Diagnosis, ScoredRun, Verdict},
    geometry::{Image, Point, Rect, Size, Space},
    support::DecodedImage,
};

/// Side of a crop, in its own pixels.
const CROP_SIDE: u32 = 112;
/// Side of the area that a crop shows, as a fraction of the screenshot's diagonal.
const DESKTOP_AREA_FRACTION: f64 = 0.04;
const PORTRAIT_AREA_FRACTION: f64 = 0.09;
const MAX_STRIP_COUNT: usize = 3;
const MAX_STEP_COUNT: usize = 5;
/// A candidate gets a strip only if it moves a click by this fraction of the diagonal.
const MIN_STRIP_DISTANCE: f64 = 0.012;

/// The radius of the marker's dot, and of its outline, in a crop's pixels.
const MARKER_RADII: [f64; 2] = [3.5, 5.5];

/// Which point of each step a strip shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StripSource {
    Converted(Space),
    Executed,
}

impl StripSource {
    pub fn describe(&self) -> String {
        match self {
            Self::Converted(space) => space.describe(),
            Self::Executed => "as executed".into(),
        }
    }

    fn find_point(self, scored_run: &ScoredRun, index: usize) -> Option<Point<Image>> {
        match self {
            Self::Converted(space) => scored_run.score_step_in(index, space).click(),
            Self::Executed => {
                let scored_step = scored_run.scored_step(index);
                scored_step.step.action.gesture.primary_point(&scored_step.executed)
            }
        }
    }
}

/// The steps to crop, and the points to compare on them.
#[derive(Clone, Debug, PartialEq)]
pub struct StripPlan {
    pub step_indices: Vec<usize>,
    pub sources: Vec<StripSource>,
}

/// The crops of one source, in the order of the plan's steps.
pub struct CropStrip {
    pub source: StripSource,
    /// `None` if the click is out of bounds, or the screenshot cannot be read.
    pub crops: Vec<Option<RgbaImage>>,
}

impl StripPlan {
    /// The first candidate against the executed points, or else against the current space and its
    /// rivals. Returns `None` unless screenshots were evidence.
    pub fn new(scored_run: &ScoredRun, diagnosis: &Diagnosis) -> Option<Self> {
        let steps = &diagnosis.screenshot_steps;
        let stride = (steps.len() / MAX_STEP_COUNT).max(1);
        let step_indices: Vec<_> =
            steps.iter().copied().step_by(stride).take(MAX_STEP_COUNT).collect();
        if step_indices.is_empty() {
            return None;
        }
        let differ = |a: StripSource, b: StripSource| {
            step_indices.iter().any(|index| {
                let [a, b] = [a, b].map(|source| source.find_point(scored_run, *index));
                let size = scored_run.run.steps[*index].size;
                let limit = size.map(|size| MIN_STRIP_DISTANCE * size.diagonal());
                a.zip(b).is_none_or(|(a, b)| Some(a.distance_to(b)) > limit)
            })
        };
        let mut ranked = diagnosis.candidates.iter().map(|candidate| candidate.space);
        let mut sources = Vec::from_iter(ranked.next().map(StripSource::Converted));
        if diagnosis.verdict == Verdict::HarnessError {
            sources.push(StripSource::Executed);
            return Some(Self { step_indices, sources });
        }
        let trace_space = scored_run.trace_space(diagnosis.group).space;
        for space in [diagnosis.current, trace_space].into_iter().chain(ranked) {
            let source = StripSource::Converted(space);
            if sources.len() < MAX_STRIP_COUNT && sources.iter().all(|other| differ(*other, source))
            {
                sources.push(source);
            }
        }
        Some(Self { step_indices, sources })
    }

    /// Decodes each step's screenshot once, and crops it for each source.
    pub fn render(&self, scored_run: &ScoredRun, decoder: Decoder) -> Vec<CropStrip> {
        let crop_step = |index: &usize| -> Vec<_> {
            let image = scored_run.run.steps[*index].image.as_ref();
            let decoded = image.and_then(|image| decoder(image).ok());
            let crop_source = |source: &StripSource| {
                crop_around(decoded.as_ref()?, source.find_point(scored_run, *index)?)
            };
            self.sources.iter().map(crop_source).collect()
        };
        let mut columns: Vec<_> = self.step_indices.par_iter().map(crop_step).collect();
        let create_strip = |(row, source): (usize, &StripSource)| CropStrip {
            source: *source,
            crops: columns.iter_mut().map(|column| column[row].take()).collect(),
        };
        self.sources.iter().enumerate().map(create_strip).collect()
    }
}

/// A square that is centered on `click`, with a marker there.
fn crop_around(image: &DecodedImage, click: Point<Image>) -> Option<RgbaImage> {
    let size = image.size();
    if !size.contains(click) {
        return None;
    }
    let is_portrait = size.height() > size.width();
    let fraction = if is_portrait { PORTRAIT_AREA_FRACTION } else { DESKTOP_AREA_FRACTION };
    let side = fraction * size.diagonal();
    let area = Rect::new(click, click).inflate(side / 2.0, side / 2.0);
    let mut crop = render_area(image, area, Size::new(CROP_SIDE, CROP_SIDE))?;

    let center = f64::from(CROP_SIDE - 1) / 2.0;
    for (x, y, pixel) in crop.enumerate_pixels_mut() {
        let distance = (f64::from(x) - center).hypot(f64::from(y) - center);
        let mut rings = MARKER_RADII.into_iter().zip([Role::Converted.color(), HALO_COLOR]);
        if let Some((_, [red, green, blue])) = rings.find(|(radius, _)| distance <= *radius) {
            *pixel = Rgba([red, green, blue, u8::MAX]);
        }
    }
    Some(crop)
}
