//! One step on its whole screenshot.

use std::io;

use serde::Serialize;

use super::encode_jpeg;
use crate::{
    analysis::{Anomaly, ScoredRun, ScoredStep},
    export::{
        content::{StepField, list_step_fields},
        redaction::PathRedactor,
        render::render_background,
        selection::format_step_name,
        svg,
    },
    geometry::Size,
    overlay::{self, View},
};

const MAX_IMAGE_SIZE: Size = Size::new(1100, 900);
/// Maximum size of a screenshot on the page, in CSS pixels.
const MAX_DISPLAY_SIZE: Size = Size::new(720, 620);
/// Maximum length of a model response in bytes. Its end is kept, since that holds the action.
const MAX_RESPONSE_LENGTH: usize = 2000;

/// The template's values for one step, all redacted.
#[derive(Serialize)]
pub struct StepCard {
    name: String,
    title: String,
    outcome: &'static str,
    is_failure: bool,
    anomaly: Option<&'static str>,
    width: f64,
    height: f64,
    jpeg_base64: Option<String>,
    overlay_svg: String,
    fields: Vec<StepField>,
    response: Option<String>,
}

impl StepCard {
    pub fn new(scored_run: &ScoredRun, index: usize, redactor: &PathRedactor) -> Self {
        let scored_step = scored_run.scored_step(index);
        let step = &*scored_step.step;
        let frame = overlay::frame_size(&scored_step);
        let display_width = frame.shrunk_to_fit(MAX_DISPLAY_SIZE).to_f64_array()[0];
        let view = View::from_scale(frame, display_width / frame.to_f64_array()[0]);
        let jpeg_base64 = encode_screenshot(&scored_step).unwrap_or_else(|error| {
            tracing::debug!(index, %error, "omitting a screenshot from the report");
            None
        });
        let response = step.response.as_deref().map(|response| {
            // Redaction comes first, since truncation can make a secret unrecognizable.
            let response = redactor.redact(response);
            let start = response.len().saturating_sub(MAX_RESPONSE_LENGTH);
            response[response.ceil_char_boundary(start)..].to_owned()
        });
        let mut fields = list_step_fields(&scored_step);
        for field in &mut fields {
            field.value = redactor.redact(&field.value);
        }
        Self {
            name: format_step_name(&scored_run.run, index),
            title: redactor.redact(&step.title()),
            outcome: scored_step.outcome.label(),
            is_failure: scored_step.outcome.is_failure(),
            anomaly: None,
            width: view.viewport.max.x.round(),
            height: view.viewport.max.y.round(),
            jpeg_base64,
            overlay_svg: svg::render_overlay(&scored_step, &view, redactor),
            fields,
            response,
        }
    }

    pub fn with_anomaly(self, anomaly: Option<Anomaly>) -> Self {
        Self { anomaly: anomaly.map(Anomaly::label), ..self }
    }
}

/// The step's screenshot as a base64 JPEG, if it has one.
fn encode_screenshot(scored_step: &ScoredStep) -> io::Result<Option<String>> {
    if scored_step.step.image.is_none() {
        return Ok(None);
    }
    encode_jpeg(render_background(scored_step, Some(MAX_IMAGE_SIZE))?).map(Some)
}
