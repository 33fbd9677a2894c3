//! Crops that are centered on the clicks.

use std::io;

use image::RgbaImage;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{ReportContext, encode_jpeg, format_share};
use crate::{
    analysis::{Anomaly, ScoredStep},
    export::selection::Selection,
    geometry::{Image, Point, Size},
    model::Judgment,
    overlay,
    support::DecodedImage,
};

/// Keeps the gallery under about 3 MB.
const MAX_CROP_COUNT: usize = 300;
const CROP_SIZE: Size = Size::new(240, 150);
const MAX_CAPTION_LENGTH: usize = 200;

/// The selected steps that have a click and a screenshot.
fn list_candidates<'a>(selection: &'a Selection) -> impl Iterator<Item = usize> + 'a {
    let scored_run = selection.scored_run;
    selection.counted_steps.iter().copied().filter(|index| {
        scored_run.run.steps[*index].image.is_some()
            && scored_run.scored_step(*index).click().is_some()
    })
}

pub fn count_crops(selection: &Selection) -> usize {
    list_candidates(selection).take(MAX_CROP_COUNT).count()
}

/// The ascending indices of the steps to crop. Labeled, failed and anomalous clicks take priority.
pub fn select_steps(context: &ReportContext) -> Vec<usize> {
    let mut steps: Vec<_> = list_candidates(context.selection).collect();
    steps.sort_by_key(|index| {
        let score = &context.scored_run.scores[*index];
        let is_suspect = score.outcome.is_failure() || context.anomalies[*index].is_some();
        (score.judgment.is_none(), !is_suspect)
    });
    steps.truncate(MAX_CROP_COUNT);
    steps.sort_unstable();
    steps
}

pub fn build_gallery(context: &ReportContext, steps: &[usize]) -> io::Result<Value> {
    let get_image = |index: usize| context.scored_run.run.steps[index].image.as_ref();
    // Consecutive clicks often share a screenshot, which is then decoded once.
    let crop_chunk = |chunk: &[usize]| -> Vec<_> {
        let image = get_image(chunk[0]).and_then(|image| image.decode().ok());
        chunk.iter().map(|index| build_crop(context, *index, image.as_ref())).collect()
    };
    let chunks = steps.par_chunk_by(|a, b| get_image(*a) == get_image(*b));
    let crops: io::Result<Vec<_>> = chunks.flat_map_iter(crop_chunk).collect();
    let total = list_candidates(context.selection).count();
    Ok(json!({
        "shown": format_share(steps.len(), total),
        "is_truncated": steps.len() < total,
        "width": CROP_SIZE.width(),
        "height": CROP_SIZE.height(),
        "crops": crops?,
    }))
}

fn build_crop(
    context: &ReportContext,
    index: usize,
    image: Option<&DecodedImage>,
) -> io::Result<Value> {
    let scored_run = context.scored_run;
    let scored_step = scored_run.scored_step(index);
    let outcome = scored_step.outcome;
    let (jpeg_base64, placeholder) = match crop_step(&scored_step, image) {
        Ok(pixels) => (Some(encode_jpeg(pixels)?), None),
        Err(error) => (None, Some(error.to_string())),
    };
    context.progress.advance(1)?;
    Ok(json!({
        "number": scored_run.run.step_number(index),
        "caption": context.shorten_text(&scored_step.step.intent(), MAX_CAPTION_LENGTH),
        "label": scored_step.judgment().map(Judgment::name),
        "outcome": outcome.is_scored().then(|| outcome.label()),
        "is_failure": outcome.is_failure(),
        "anomaly": context.anomalies[index].map(Anomaly::label),
        "jpeg_base64": jpeg_base64,
        "placeholder": placeholder,
    }))
}

#[derive(Debug, thiserror::Error)]
enum CropError {
    #[error("screenshot unavailable")]
    UnreadableImage,
    #[error("outside the screenshot")]
    OutOfBounds,
}

fn crop_step(
    scored_step: &ScoredStep,
    image: Option<&DecodedImage>,
) -> Result<RgbaImage, CropError> {
    let image = image.ok_or(CropError::UnreadableImage)?;
    let click = scored_step.click().filter(|click| image.size().contains(*click));
    click.and_then(|click| crop_around(image, click)).ok_or(CropError::OutOfBounds)
}

fn crop_around(image: &DecodedImage, click: Point<Image>) -> Option<RgbaImage> {
    let [width, height] = CROP_SIZE.to_f64_array();
    let area = overlay::frame_point(image.size(), click, width / height);
    overlay::render_area(image, area, CROP_SIZE)
}
