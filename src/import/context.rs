//! The state of a format's reader: its file, and the steps and diagnostics that it has produced.

use std::{ops::Range, path::Path, sync::Arc};

use rayon::prelude::*;

use super::{
    error::RecordError,
    finish::IdInputs,
    json::{RawJson, RawObject},
    locate::ImageReference,
    records::RecordBytes,
    sink::ImportConfig,
};
use crate::{
    action,
    action::{Action, Call},
    geometry::{Target, rect_from_corners},
    model::{ContentHash, Diagnostic, Episode, Origin, ReportEntry, Severity, SourceFormat, Step},
    support::{ImageHeader, ImageSource, RawRecord},
};

/// The number of records or steps in one parallel task.
pub const CHUNK_SIZE: usize = 256;

/// An origin that consecutive steps share.
#[derive(Clone)]
struct CachedOrigin {
    /// The hash of the fields that describe it, or the default if it was not hashed.
    hash: ContentHash,
    origin: Arc<Origin>,
}

pub struct Context<'a> {
    pub config: &'a ImportConfig<'a>,
    pub source: Arc<Path>,
    format: SourceFormat,
    /// The memory addresses of the record being read.
    record_addresses: Range<usize>,
    /// The file offset of the record being read.
    record_offset: u64,
    /// The line of the record being read.
    pub line: u64,
    last_origin: Option<CachedOrigin>,
    pub id_inputs: IdInputs,
    pub steps: Vec<Step>,
    pub diagnostics: Vec<Diagnostic>,
    /// For each diagnostic of a finished record, the index in `steps` at which the record began.
    pub diagnostic_step_indices: Vec<usize>,
}

impl<'a> Context<'a> {
    pub fn new(config: &'a ImportConfig<'a>, source: Arc<Path>, format: SourceFormat) -> Self {
        Self {
            config,
            source,
            format,
            record_addresses: 0..0,
            record_offset: 0,
            line: 0,
            last_origin: None,
            id_inputs: IdInputs::default(),
            steps: Vec::new(),
            diagnostics: Vec::new(),
            diagnostic_step_indices: Vec::new(),
        }
    }

    /// A context for another thread, at the same record, with no steps or diagnostics.
    pub fn fork(&self) -> Self {
        // The path is copied, so that threads do not contend for one reference count.
        let source = Arc::from(&*self.source);
        Self {
            record_addresses: self.record_addresses.clone(),
            record_offset: self.record_offset,
            ..Self::new(self.config, source, self.format)
        }
    }

    /// Makes `raw` the current record, so that [`Self::span`] can locate its values.
    pub fn set_current_record(&mut self, raw: &RecordBytes) {
        let start = raw.bytes.as_ptr().addr();
        self.record_addresses = start..start + raw.bytes.len();
        self.record_offset = raw.offset;
        self.line = raw.line;
    }

    /// Reads one record. An error becomes a diagnostic.
    pub fn read_record(
        &mut self,
        raw: &RecordBytes,
        read: impl FnOnce(&RawObject, &mut Self) -> Result<(), RecordError>,
    ) {
        self.set_current_record(raw);
        let first_step_index = self.steps.len();
        match raw.parse() {
            Ok(object) => read(&object, self).unwrap_or_else(|error| self.report_error(error)),
            Err(error) => self.diagnostics.push(error.to_diagnostic(&self.source)),
        }
        self.diagnostic_step_indices.resize(self.diagnostics.len(), first_step_index);
        self.set_record_span(first_step_index, raw.offset..raw.offset + raw.bytes.len() as u64);
    }

    /// Reads each object of a `list` that is a part of `record`. An error becomes a diagnostic.
    pub fn read_items(
        &mut self,
        record: &RawObject,
        list: RawJson,
        mut read: impl FnMut(&RawObject, &mut Self) -> Result<(), RecordError>,
    ) {
        let first_line = self.line;
        for item in number_items(record, list.to_items(), first_line) {
            self.read_item(item, &mut read);
        }
        self.line = first_line;
    }

    /// Reads `values` of any type, which are parts of `record`. An error becomes a diagnostic.
    pub fn read_values(
        &mut self,
        record: &RawObject,
        values: Vec<RawJson>,
        mut read: impl FnMut(RawJson, &mut Self) -> Result<(), RecordError>,
    ) {
        let first_line = self.line;
        for (value, line) in number_items(record, values, first_line) {
            self.line = line;
            read(value, self).unwrap_or_else(|error| self.report_error(error));
        }
        self.line = first_line;
    }

    /// [`Self::read_items`] in parallel, for independent items.
    pub fn read_items_in_parallel(
        &mut self,
        record: &RawObject,
        list: RawJson,
        read: impl Fn(&RawObject, &mut Self) -> Result<(), RecordError> + Sync,
    ) {
        let read_chunk = |items: &[(RawJson, u64)]| {
            let mut fork = self.fork();
            for item in items {
                fork.read_item(*item, &read);
            }
            fork
        };
        let chunk_contexts: Vec<_> = number_items(record, list.to_items(), self.line)
            .par_chunks(CHUNK_SIZE)
            .map(read_chunk)
            .collect();
        for chunk_context in chunk_contexts {
            self.steps.extend(chunk_context.steps);
            self.diagnostics.extend(chunk_context.diagnostics);
        }
    }

    fn read_item(
        &mut self,
        (item, line): (RawJson, u64),
        read: impl FnOnce(&RawObject, &mut Self) -> Result<(), RecordError>,
    ) {
        let first_step_index = self.steps.len();
        self.line = line;
        let object = item.to_object().ok_or_else(|| item.to_error("item", "an object"));
        if let Err(error) = object.and_then(|object| read(&object, self)) {
            self.report_error(error);
        }
        self.set_record_span(first_step_index, self.span(item).unwrap_or_default());
    }

    fn set_record_span(&mut self, first_step_index: usize, span: Range<u64>) {
        for step in
            self.steps[first_step_index..].iter_mut().filter(|step| step.record == RawRecord::None)
        {
            step.line = self.line;
            step.record = RawRecord::Span(span.clone());
        }
    }

    /// The byte range in the file of a value of the current record.
    pub fn span(&self, json: RawJson) -> Option<Range<u64>> {
        let address = json.0.as_ptr().addr();
        if !self.record_addresses.contains(&address) {
            return None;
        }
        let start = self.record_offset + (address - self.record_addresses.start) as u64;
        Some(start..start + json.0.len() as u64)
    }

    pub fn format(&self) -> SourceFormat {
        self.format
    }

    /// The directory that the file is in.
    pub fn directory(&self) -> &Path {
        self.config.source_directory(&self.source).unwrap_or(Path::new(""))
    }

    pub fn create_diagnostic(&self, message: impl ToString) -> Diagnostic {
        Diagnostic::new(&self.source, message)
    }

    pub fn report_error(&mut self, message: impl ToString) {
        self.diagnostics.push(self.create_diagnostic(message).at_line(self.line));
    }

    pub fn report_info(&mut self, message: impl ToString) {
        self.diagnostics.push(self.create_diagnostic(message).with_severity(Severity::Info));
    }

    /// Lists an `episode` that has no action, and so no step.
    pub fn report_episode_without_clicks(&mut self, episode: &Episode) {
        self.report_empty_episode(episode.clone(), None);
    }

    /// Lists an `episode` that has no step, in the `directory` that an export gives for it.
    pub fn report_empty_episode(&mut self, episode: Episode, directory: Option<String>) {
        let entry = ReportEntry::EpisodeWithoutClicks { episode, directory };
        self.diagnostics.push(self.create_diagnostic("").with_report_entry(entry));
    }

    fn create_origin(&self) -> Origin {
        let container_path =
            self.config.mount.map(|_| self.config.display_path(&self.source).into());
        Origin { container_path, ..Origin::from_file(self.source.clone(), self.format) }
    }

    /// Creates a step. `describe` fills in its origin, unless `origin_hash` equals the last one.
    pub fn create_step_cached(
        &mut self,
        origin_hash: ContentHash,
        describe: impl FnOnce(&mut Origin) -> Result<(), RecordError>,
    ) -> Result<Step, RecordError> {
        if let Some(cached) = &self.last_origin
            && cached.hash == origin_hash
        {
            return Ok(Step::new(cached.origin.clone()));
        }
        let mut origin = self.create_origin();
        describe(&mut origin)?;
        let origin = Arc::new(origin);
        self.last_origin = Some(CachedOrigin { hash: origin_hash, origin: origin.clone() });
        Ok(Step::new(origin))
    }

    /// Creates a step with the origin that `describe` fills in.
    pub fn create_step(&mut self, describe: impl FnOnce(&mut Origin)) -> Step {
        let mut origin = self.create_origin();
        describe(&mut origin);
        let origin = match self.last_origin.take() {
            Some(cached) if *cached.origin == origin => cached.origin,
            _ => Arc::new(origin),
        };
        self.last_origin =
            Some(CachedOrigin { hash: ContentHash::default(), origin: origin.clone() });
        Step::new(origin)
    }

    /// The action of a response.
    pub fn parse_action(&self, response: &str) -> Result<Action, RecordError> {
        action::parse(response, self.config.options.action_format).map_err(RecordError::from)
    }

    /// Every pointer call of a response.
    pub fn parse_actions(&self, response: &str) -> Result<Vec<Action>, RecordError> {
        action::parse_all(response, self.config.options.action_format).map_err(RecordError::from)
    }

    /// Every call of a response, with or without a pointer.
    pub fn parse_calls(&self, response: &str) -> Result<Vec<Call>, RecordError> {
        action::parse_calls(response, self.config.options.action_format).map_err(RecordError::from)
    }

    /// The image that a string of base64 or a data URL holds.
    pub fn locate_embedded_image(&self, json: RawJson) -> Option<ImageSource> {
        Some(ImageSource::Embedded(self.source.clone(), self.span(json)?))
    }

    /// Sets the image of `step` to the one that is embedded in `json`.
    pub fn set_embedded_image(&mut self, step: &mut Step, json: RawJson) {
        step.image = self.locate_embedded_image(json);
        match ImageHeader::from_base64(json.0) {
            Ok(header) => step.apply_image_header(header),
            Err(_) if !step.is_counted => {}
            Err(error) => {
                let diagnostic =
                    self.create_diagnostic(format!("the embedded screenshot: {error}"));
                self.diagnostics
                    .push(diagnostic.at_line(self.line).with_severity(Severity::DamagedImage));
            }
        }
    }

    /// Sets the image of `step` to the one that `json` names: a path, or a data URL.
    pub fn set_image(&mut self, step: &mut Step, json: RawJson) {
        if json.0.starts_with("\"data:") {
            self.set_embedded_image(step, json);
        } else {
            step.image_name =
                Some(normalize_slashes(&json.to_text())).filter(|name| !name.is_empty());
        }
    }

    /// The image that `json` names, as the screen after an action.
    pub fn resolve_after_image(&mut self, json: RawJson) -> Option<ImageSource> {
        if json.0.starts_with("\"data:") {
            return self.locate_embedded_image(json);
        }
        let name = Some(normalize_slashes(&json.to_text())).filter(|name| !name.is_empty())?;
        let reference = ImageReference {
            config: self.config,
            source: &self.source,
            format: self.format,
            line: self.line,
            name: &name,
            declared_size: None,
        };
        reference.resolve_path(&mut self.diagnostics)
    }
}

/// The `items`, each with its line, in a `record` that starts on `line`.
fn number_items<'a>(
    record: &RawObject,
    items: Vec<RawJson<'a>>,
    mut line: u64,
) -> Vec<(RawJson<'a>, u64)> {
    let mut counted_length = 0;
    let add_line = |item: RawJson<'a>| {
        let start = record.text.substr_range(item.0).map_or(counted_length, |range| range.start);
        line += memchr::memchr_iter(b'\n', &record.text.as_bytes()[counted_length..start]).count()
            as u64;
        counted_length = start;
        (item, line)
    };
    items.into_iter().map(add_line).collect()
}

fn normalize_slashes(path: &str) -> String {
    if path.contains('\\') { path.trim().replace('\\', "/") } else { path.trim().into() }
}

/// The target for a box's corners. An inverted box is an error, since its format is uncertain.
pub fn create_box_target(corners: [f64; 4], field: &'static str) -> Result<Target, RecordError> {
    if corners[0] > corners[2] || corners[1] > corners[3] {
        return Err(RecordError::InvertedBox { field, corners });
    }
    Ok(Target::from_box(rect_from_corners(corners)))
}
