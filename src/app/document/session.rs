//! Steps that the operator adds, and the session run that records them.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow};
use image::RgbaImage;

use super::{DocumentMessage, SelectionUpdate};
use crate::{
    action,
    app::{Application, CaseChoice, Event, Notice, workflow::OpenRequest},
    geometry::Size,
    model::{Origin, Provenance, Step},
    support::{ImageSource, encode_png},
    trace::{self, Recorder},
};

/// The screenshot of a step that is being added.
pub(in crate::app) enum NewImage {
    Pixels(Arc<RgbaImage>),
    Encoded(Vec<u8>),
    CopyOf(ImageSource),
}

impl NewImage {
    fn into_bytes(self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Pixels(pixels) => {
                Size::checked(pixels.width().into(), pixels.height().into())?;
                Ok(encode_png(&pixels)?)
            }
            Self::Encoded(bytes) => Ok(bytes),
            Self::CopyOf(image) => Ok(image.read_bytes()?),
        }
    }
}

impl Application {
    /// The run that added steps are recorded in. Its directory is created on first write.
    pub(in crate::app) fn session(&mut self) -> Recorder {
        self.document.session.get_or_insert_with(|| self.store.create_recorder("session")).clone()
    }

    /// Reads what was appended to `session` into the open run, unless that run has been replaced.
    pub(in crate::app) fn include_session(
        &mut self,
        session: &Recorder,
        selection: SelectionUpdate,
    ) {
        let directory = &session.directory;
        if self.document.session.as_ref().is_none_or(|open| open.directory != *directory) {
            return;
        }
        let paths = &mut self.document.source.paths;
        if paths.contains(directory) {
            return self.refresh_files(vec![session.trace_path()], selection);
        }
        paths.push(directory.clone());
        if paths.len() > 1 {
            self.notify(Notice::SessionStarted(directory.clone()));
        }
        self.add_recent_path(directory.clone());
        self.reload(selection);
    }

    fn record_step(&mut self, step: Step, image: Option<NewImage>) {
        let session = self.session();
        self.tasks.queue_store_access(move |task| {
            let bytes = image.map(NewImage::into_bytes).transpose()?;
            let image_path = bytes.map(|bytes| session.save_image(&bytes)).transpose();
            let image_path = image_path.context("could not save the screenshot")?;
            let line = trace::serialize_step(&step, image_path.as_deref(), None);
            session.append(line).context("could not save the step")?;
            task.send(DocumentMessage::StepRecorded { session, selection: SelectionUpdate::Last });
            Ok(())
        });
    }

    /// Records `step`, a screenshot that no model has seen yet.
    pub(in crate::app) fn record_screenshot(&mut self, step: Step, image: NewImage) {
        self.record_step(step, Some(image));
        self.events.push(Event::ScreenshotAdded);
    }

    pub(in crate::app) fn create_screenshot_step(&self, id: String, case: CaseChoice) -> Step {
        let selected_case =
            self.selected_step().and_then(|selected| selected.step.origin.case.clone());
        let case = match (case, selected_case) {
            (CaseChoice::Selected, Some(case)) => case,
            _ => format!("{:016x}", fastrand::u64(..)),
        };
        let mut step = Step::new(Arc::new(Origin {
            case: Some(case),
            ..Origin::generated(Provenance::AddedScreenshot)
        }));
        step.external_id = Some(id);
        step.is_attempted = false;
        step
    }

    pub(super) fn add_screenshot(&mut self, pixels: Arc<RgbaImage>, case: CaseChoice) {
        let step = self.create_screenshot_step(Provenance::PASTED_SCREENSHOT_ID.into(), case);
        self.record_screenshot(step, NewImage::Pixels(pixels));
    }

    pub(super) fn paste_text(&mut self, text: String) {
        match text.trim().lines().map(parse_pasted_path).collect::<Option<Vec<_>>>() {
            Some(paths) if !paths.is_empty() => self.open(OpenRequest::from_paths(paths)),
            _ => self.add_response(text),
        }
    }

    /// Gives the selected screenshot a response. If it has one with a target, a step is added.
    pub(super) fn add_response(&mut self, text: String) {
        let Some(index) = self.selected_index() else {
            return self.notify(Notice::ScreenshotRequired);
        };
        let model = self.scored_run().run.steps[index].origin.model.as_deref();
        let format = (self.document.source.options.action_format)
            .or_else(|| model.and_then(action::ActionFormat::for_model));
        let action = match action::parse(&text, format) {
            Ok(action) if action.points.is_empty() => {
                return self.report_error(anyhow!(
                    "that text holds no point. Paste a model's response, or a pair such as (611, 645)"
                ));
            }
            Ok(action) => action,
            Err(error) => return self.report_error(error),
        };
        let is_bare_screenshot = !self.scored_run().run.steps[index].is_attempted;
        let selected = self.scored_run().scored_step(index).step.into_owned();
        if is_bare_screenshot && (selected.response.is_none() || selected.target.is_none()) {
            self.annotate_step(index, |annotation| annotation.response = Some(text));
        } else {
            let mut step = Step::new(Arc::new(Origin {
                episode: None,
                provenance: Provenance::PastedResponse,
                ..Origin::clone(&selected.origin)
            }));
            step.external_id = Some(Provenance::PASTED_RESPONSE_ID.into());
            step.size = selected.size;
            step.response = Some(text);
            step.action = action;
            step.metadata_mut().elements.clone_from(&selected.metadata().elements);
            self.record_step(step, selected.image.map(NewImage::CopyOf));
        }
        self.events.push(Event::ResponseAdded);
    }
}

/// The absolute path that `line` names, as a shell or a file manager copies it.
fn parse_pasted_path(line: &str) -> Option<PathBuf> {
    let text = line.trim().trim_matches(['"', '\'']);
    let path = match reqwest::Url::parse(text) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().ok()?,
        _ => PathBuf::from(text),
    };
    path.is_absolute().then_some(path)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn quoted_paths_and_file_urls_are_paths() {
        assert_eq!(parse_pasted_path("'/runs/a b'"), Some("/runs/a b".into()));
        assert_eq!(parse_pasted_path("file:///runs/a%20b"), Some("/runs/a b".into()));
    }

    #[test]
    fn a_model_response_is_not_a_path() {
        assert_eq!(parse_pasted_path("click(611, 645)"), None);
    }
}
