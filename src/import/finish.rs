//! Completes parsed steps with their id, their image and their size.

use std::{path::Path, sync::Arc};

use rayon::prelude::*;

use super::{
    context::{CHUNK_SIZE, Context},
    locate::ImageFinder,
    sink::ImportConfig,
};
use crate::{
    action::Gesture,
    geometry::{Space, Target, rect_from_corners},
    model::{Batch, ContentHash, Diagnostic, SourceFormat, Step, StepId},
};

/// The fields that a step's id leaves out. Those that are inferred without a documented name are,
/// so that stored annotations do not depend on the inference.
#[derive(Clone, Copy, Default)]
pub struct IdInputs {
    pub omits_external_id: bool,
    pub omits_instruction: bool,
    pub omits_image_name: bool,
    pub omits_response: bool,
    pub omits_points: bool,
}

impl Context<'_> {
    /// Fixes the id of `step` from its current fields, so that a reader can then change them.
    pub fn pin_step_id(&self, step: &mut Step) {
        let source = self.config.display_path(&step.origin.source);
        let id = compute_step_id(
            ContentHash::from_bytes(&*source.to_string_lossy()),
            step,
            self.id_inputs,
        );
        step.metadata_mut().pinned_id = Some(id);
    }

    /// Takes and completes the steps read so far. Diagnostics are ordered by record, so that the
    /// result does not depend on where a file is split into batches.
    pub fn take_batch(&mut self) -> Batch {
        let config = self.config;
        let id_inputs = self.id_inputs;
        let mut step_indices = std::mem::take(&mut self.diagnostic_step_indices);
        let last_index = step_indices.last().copied().unwrap_or_default();
        step_indices.resize(self.diagnostics.len(), last_index);
        let mut diagnostics: Vec<_> =
            step_indices.into_iter().zip(self.diagnostics.drain(..)).collect();
        let finishers: Vec<_> = (self.steps.par_drain(..).enumerate().with_min_len(CHUNK_SIZE))
            .fold(Finisher::default, |mut finisher, (index, step)| {
                finisher.add_step(index, step, id_inputs, config);
                finisher
            })
            .collect();
        let mut batch = Batch::default();
        for finisher in finishers {
            batch.steps.extend(finisher.steps);
            diagnostics.extend(finisher.diagnostics);
        }
        diagnostics.sort_by_key(|(step_index, _)| *step_index);
        for (_, diagnostic) in diagnostics {
            let file = config.display_path(&diagnostic.file);
            batch.diagnostics.push(diagnostic.with_file(file));
        }
        batch
    }
}

/// Completes consecutive steps, and caches what they share.
#[derive(Default)]
struct Finisher {
    source: Option<Arc<Path>>,
    source_hash: ContentHash,
    finder: ImageFinder,
    /// A finder reports an image only once, so uncounted steps have their own.
    uncounted_finder: ImageFinder,
    steps: Vec<Arc<Step>>,
    /// Each with the index of its step.
    diagnostics: Vec<(usize, Diagnostic)>,
}

impl Finisher {
    fn add_step(
        &mut self,
        index: usize,
        mut step: Step,
        id_inputs: IdInputs,
        config: &ImportConfig,
    ) {
        let source = &step.origin.source;
        if self.source.as_ref().is_none_or(|previous| !Arc::ptr_eq(previous, source)) {
            self.source = Some(source.clone());
            self.source_hash =
                ContentHash::from_bytes(&*config.display_path(source).to_string_lossy());
        }
        step.id = step
            .metadata()
            .pinned_id
            .unwrap_or_else(|| compute_step_id(self.source_hash, &step, id_inputs));
        if !step.is_counted {
            // No score depends on its screenshot, so a damaged one fails no gate.
            self.uncounted_finder.complete(&mut step, config);
            step.target = None;
            return self.steps.push(Arc::new(step));
        }
        let diagnostics = self.finder.complete(&mut step, config);
        self.diagnostics.extend(diagnostics.into_iter().map(|diagnostic| (index, diagnostic)));
        if let Some(([x1, y1, x2, y2], size)) = step.metadata().target_fractions.zip(step.size) {
            let [width, height] = size.to_f64_array();
            let corners = [x1 * width, y1 * height, x2 * width, y2 * height];
            step.target = Some(if [x1, y1] == [x2, y2] {
                Target::Point([corners[0], corners[1]].into())
            } else {
                Target::from_box(rect_from_corners(corners))
            });
        }
        if step.executed.is_some() && !step.action.is_pointer() {
            step.action.gesture = Gesture::Tap;
        }
        self.steps.push(Arc::new(step));
    }
}

/// Annotations are stored under this id, so its inputs must never change.
fn compute_step_id(source_hash: ContentHash, step: &Step, inputs: IdInputs) -> StepId {
    let mut hash = source_hash;
    if !step.is_counted {
        // It must not take the id of a pointer step from the same response.
        hash = hash.combine("uncounted");
    }
    if step.id != StepId::default() {
        hash = hash.combine(step.id.to_string());
    }
    let external_id = step.external_id.as_deref().filter(|_| !inputs.omits_external_id);
    let instruction = step.instruction.as_deref().filter(|_| !inputs.omits_instruction);
    let image_name = step.image_name.as_deref().filter(|_| !inputs.omits_image_name);
    let response = step.response.as_deref().filter(|_| !inputs.omits_response);
    for text in [external_id, image_name, instruction, response] {
        hash = hash.combine(text.unwrap_or(""));
    }
    // Version 0.1.0 read such a `pred` as an executed point, which is not hashed.
    let is_benchmark_pixel =
        step.origin.format == SourceFormat::ScreenSpot && step.origin.space == Some(Space::PIXELS);
    if response.is_none() && !inputs.omits_points && !is_benchmark_pixel {
        for point in &step.action.points {
            hash = hash.combine(point.x.to_le_bytes()).combine(point.y.to_le_bytes());
        }
    }
    StepId(hash)
}
