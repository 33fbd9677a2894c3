//! What the two trace exports share: their screenshots and their lines.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::{
    BATCH_SIZE, CHUNK_SIZE,
    line::{add_run_fields, build_line},
    progress::ProgressTracker,
    redaction::PathRedactor,
};
use crate::{
    analysis::ScoredRun,
    import::exported::{ExportKind, MARKER_KEY},
    model::ContentHash,
    support::ImageSource,
};

/// The file name that each readable screenshot was stored under.
pub type ImageNames<'a> = HashMap<&'a ImageSource, String>;

/// An encoded screenshot, named by its content.
pub struct ImageFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl ImageFile {
    /// Returns `None` for an unreadable `image`. Its step keeps its size, and shows a blank frame.
    pub fn read(image: &ImageSource) -> Option<Self> {
        let bytes =
            image.read_bytes().ok().filter(|bytes| ImageSource::size_of_bytes(bytes).is_ok());
        let file = bytes.and_then(|bytes| {
            let extension = image::guess_format(&bytes).ok()?.extensions_str()[0];
            Some(Self { name: format!("{}.{extension}", ContentHash::from_bytes(&bytes)), bytes })
        });
        if file.is_none() {
            tracing::debug!("omitting an unreadable screenshot from the export");
        }
        file
    }
}

/// The distinct screenshots of `steps`, in order of appearance.
pub fn list_images<'a>(scored_run: &'a ScoredRun, steps: &[usize]) -> Vec<&'a ImageSource> {
    let mut listed = HashSet::new();
    let steps = steps.iter().map(|index| &scored_run.run.steps[*index]);
    let images = steps.flat_map(|step| step.image.iter().chain(&step.metadata().image_after));
    images.filter(|image| listed.insert(*image)).collect()
}

/// Formats the lines of one export.
pub struct TraceWriter<'a> {
    scored_run: &'a ScoredRun,
    kind: ExportKind,
    /// The path of each stored screenshot, relative to the trace.
    image_paths: HashMap<&'a ImageSource, String>,
    redactor: PathRedactor,
}

impl<'a> TraceWriter<'a> {
    pub fn new(
        scored_run: &'a ScoredRun,
        kind: ExportKind,
        image_directory: &str,
        image_names: ImageNames<'a>,
    ) -> Self {
        let image_paths = (image_names.into_iter())
            .map(|(image, name)| (image, format!("{image_directory}/{name}")))
            .collect();
        Self { scored_run, kind, image_paths, redactor: PathRedactor::for_run(&scored_run.run) }
    }

    /// Writes a line for each of `steps`.
    pub fn write_lines(
        &self,
        steps: &[usize],
        writer: &mut dyn io::Write,
        progress: &ProgressTracker,
    ) -> io::Result<()> {
        let step_count = steps.len();
        let encode_lines = |steps: &[usize]| {
            let mut bytes = Vec::new();
            for index in steps {
                let mut line = self.build_marked_line(*index);
                if *index == 0 {
                    add_run_fields(&mut line, self.scored_run, step_count, &self.redactor);
                }
                serde_json::to_writer(&mut bytes, &line)?;
                bytes.push(b'\n');
            }
            progress.advance(steps.len()).map(|()| bytes)
        };
        for batch in steps.chunks(BATCH_SIZE) {
            let chunks: io::Result<Vec<_>> =
                batch.par_chunks(CHUNK_SIZE).map(encode_lines).collect();
            chunks?.iter().try_for_each(|chunk| writer.write_all(chunk))?;
        }
        Ok(())
    }

    fn build_marked_line(&self, index: usize) -> Map<String, Value> {
        let mut line = build_line(self.scored_run, index, &self.redactor, |image| {
            self.image_paths.get(image).map(String::as_str)
        });
        // The marker comes first, so that it is found however long the line is.
        line.shift_insert(0, MARKER_KEY.into(), self.kind.marker().into());
        line
    }
}
