//! Grounding tasks, and the preparation of their images for a request.

use std::{collections::HashSet, io};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::EndpointError;
use crate::{
    analysis::ScoredRun,
    geometry::{Size, Target},
    support::{DecodedImage, ImageError, ImageSource, encode_png, resize_area},
    trace::Recorder,
};

const DEFAULT_INSTRUCTION: &str = "Tap the element that should be tapped next.";
/// The size of a task whose image is unreadable. The task is kept, so that its failure is recorded.
const UNREADABLE_IMAGE_SIZE: Size = Size::new(1, 1);

/// One element to locate in one image.
#[derive(Clone, Debug, PartialEq)]
pub struct GroundingTask {
    /// The task's name in results.
    pub id: String,
    pub instruction: String,
    pub image: ImageSource,
    /// The image's size.
    pub size: Size,
    pub target: Option<Target>,
}

/// Returns a task for each distinct step that has an image and a target.
pub fn collect_tasks(scored_run: &ScoredRun) -> Result<Vec<GroundingTask>, EndpointError> {
    let mut seen_contents = HashSet::new();
    let mut used_ids = HashSet::new();
    let mut tasks = Vec::new();
    for (step_number, step) in (1usize..).zip(&scored_run.run.steps) {
        let step = scored_run.annotations.apply(step);
        let (Some(image), Some(target)) = (&step.image, &step.target) else { continue };
        let goal = step.origin.episode.as_ref().and_then(|episode| episode.goal.as_deref());
        let instruction = step.instruction.as_deref().or(goal).unwrap_or(DEFAULT_INSTRUCTION);
        // A target holds floats, so it is hashed in its stored form.
        let target_key = serde_json::to_vec(target).ok();
        if !seen_contents.insert((image.clone(), instruction.to_owned(), target_key)) {
            continue;
        }
        let mut id = (step.metadata().task.clone())
            .or_else(|| step.external_id.clone())
            .unwrap_or_else(|| format!("step-{step_number}"));
        if !used_ids.insert(id.clone()) {
            id = format!("{id}-{step_number}");
        }
        tasks.push(GroundingTask {
            id,
            instruction: instruction.into(),
            image: image.clone(),
            size: step.size.unwrap_or(UNREADABLE_IMAGE_SIZE),
            target: Some(target.clone()),
        });
    }
    if tasks.is_empty() {
        return Err(EndpointError::NoTasks { run_name: scored_run.run.name() });
    }
    Ok(tasks)
}

/// The image formats that every vendor's API takes.
const ACCEPTED_FORMATS: [image::ImageFormat; 3] =
    [image::ImageFormat::Png, image::ImageFormat::Jpeg, image::ImageFormat::WebP];

/// A task whose image has been validated, saved and encoded.
pub(super) struct PreparedTask {
    pub id: String,
    pub instruction: String,
    pub size: Size,
    pub target: Option<Target>,
    pub image: Result<SavedImage, ImageError>,
}

pub(super) struct SavedImage {
    /// Relative to the results directory.
    pub path: String,
    pub media_type: &'static str,
    pub base64: String,
}

impl SavedImage {
    pub fn save(bytes: &[u8], recorder: &Recorder) -> io::Result<Self> {
        Ok(Self {
            media_type: image::guess_format(bytes).map_err(io::Error::other)?.to_mime_type(),
            path: recorder.save_image(bytes)?,
            base64: BASE64_STANDARD.encode(bytes),
        })
    }
}

/// An encoded image as it is sent, with the target in its pixels.
pub(super) struct TaskImage {
    pub bytes: Vec<u8>,
    pub size: Size,
    pub target: Option<Target>,
}

impl GroundingTask {
    /// Validates the image by decoding it. Its bytes change only if it is fitted to `bounds`, or
    /// has a format that some endpoint rejects.
    pub(super) fn load_image(&self, bounds: Option<Size>) -> Result<TaskImage, ImageError> {
        let bytes = self.image.read_bytes()?;
        let decoded = DecodedImage::new(&bytes)?;
        let original_size = decoded.size();
        let size = bounds.map_or(original_size, |bounds| fit_size(original_size, bounds));
        if size == original_size {
            let is_accepted = ACCEPTED_FORMATS.contains(&decoded.format);
            let bytes = if is_accepted { bytes } else { encode_png(&decoded.pixels)? };
            return Ok(TaskImage { bytes, size, target: self.target.clone() });
        }
        Ok(TaskImage {
            bytes: encode_png(&resize_area(&decoded.pixels, original_size.rect(), size))?,
            size,
            target: self.target.clone().map(|target| target.rescaled(original_size, size)),
        })
    }

    /// Loads the image, and saves it with the results. An unreadable image is not an error here.
    pub(super) fn prepare(
        self,
        bounds: Option<Size>,
        recorder: &Recorder,
    ) -> io::Result<PreparedTask> {
        let load_result = self.load_image(bounds);
        let Self { id, instruction, size, target, .. } = self;
        Ok(match load_result {
            Ok(TaskImage { bytes, size, target }) => {
                let image = Ok(SavedImage::save(&bytes, recorder)?);
                PreparedTask { id, instruction, size, target, image }
            }
            Err(error) => PreparedTask { id, instruction, size, target, image: Err(error) },
        })
    }
}

/// Scales `size` to fit `bounds`, which are first rotated to the same orientation.
fn fit_size(size: Size, bounds: Size) -> Size {
    let is_landscape = |size: Size| size.width() > size.height();
    let has_same_orientation = is_landscape(size) == is_landscape(bounds);
    size.scaled_to_fit(if has_same_orientation { bounds } else { bounds.transposed() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_follow_the_image_orientation() {
        assert_eq!(fit_size(Size::new(1080, 1920), Size::new(1280, 720)), Size::new(720, 1280));
    }
}
