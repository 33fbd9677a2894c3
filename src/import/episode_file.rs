//! Helpers for the readers of formats in which one document or directory holds an episode.

use std::path::{Path, PathBuf};

use super::{
    context::Context,
    error::RecordError,
    json::{RawJson, RawObject},
    records::RecordBytes,
};
use crate::{
    model::{Diagnostic, Step},
    support::{RawRecord, file},
};

/// A longer image reference is base64 data.
const MAX_PATH_LENGTH: usize = 300;

impl Context<'_> {
    /// Adds `step`, whose raw record is the value `json` of the current record.
    pub fn push_step(&mut self, mut step: Step, json: RawJson) {
        step.line = self.line;
        step.record = self.span(json).map_or(RawRecord::None, RawRecord::Span);
        self.steps.push(step);
    }

    /// Sets the image of `step` to `json`: a path, a data URL or bare base64.
    pub fn set_image_path_or_data(&mut self, step: &mut Step, json: RawJson) {
        if is_image_data(json) {
            self.set_embedded_image(step, json);
        } else {
            self.set_image(step, json);
        }
    }

    /// Like [`Self::set_image_path_or_data`], for the screenshot after the action.
    pub fn set_after_image_path_or_data(&mut self, step: &mut Step, json: RawJson) {
        step.metadata_mut().image_after = if is_image_data(json) {
            self.locate_embedded_image(json)
        } else {
            self.resolve_after_image(json)
        };
    }

    /// The text of the file `name` beside the context's file, or beside the original of a
    /// decompressed or converted copy.
    pub fn read_side_file(&self, name: &str) -> Option<String> {
        let path = self.directory().join(name);
        file::read_text(&path).or_else(|_| file::read_text(&self.config.display_path(&path))).ok()
    }

    /// The text of the file at `path`, unless that is outside the archive that is being read.
    pub fn read_related_file(&self, path: PathBuf) -> Option<String> {
        file::read_text(&self.config.confine_path(path)?).ok()
    }

    /// Numbers the steps from `first_index` on, which are an episode that numbers none itself.
    pub fn number_steps(&mut self, first_index: usize) {
        for (number, step) in (1..).zip(&mut self.steps[first_index..]) {
            step.metadata_mut().action_number = Some(number);
        }
    }

    /// The name of the context's directory, which is the name of its episode.
    pub fn directory_name(&self) -> String {
        let directory = self.config.display_path(self.directory());
        directory.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

/// The author of a turn of a conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    User,
    Model,
    /// The system prompt, or a tool's result.
    Other,
}

impl Role {
    /// Reads the first of `fields` that `turn` has. An unknown role is an error, since the turn
    /// may have an action.
    pub fn read(turn: &RawObject, fields: &[&'static str]) -> Result<Self, RecordError> {
        let field = fields.iter().copied().find(|field| turn.contains(field)).unwrap_or(fields[0]);
        let json = turn.get(field).ok_or(RecordError::MissingField(field))?;
        match json.to_text().trim().to_lowercase().as_str() {
            "human" | "user" => Ok(Self::User),
            "gpt" | "assistant" | "agent" | "model" | "function_call" | "function"
            | "tool_call" => Ok(Self::Model),
            "system" | "developer" | "observation" | "tool" | "tool_response" => Ok(Self::Other),
            _ => Err(json.to_error(field, "a role such as user, assistant or system")),
        }
    }
}

/// The steps of one response that its next screenshot follows: the last, and the last counted one.
pub fn select_last_steps(steps: &mut [Step]) -> impl Iterator<Item = &mut Step> {
    let last_counted_index = steps.iter().rposition(|step| step.is_counted);
    let indices = [last_counted_index, steps.len().checked_sub(1)];
    let steps = steps.iter_mut().enumerate();
    steps.filter(move |(index, _)| indices.contains(&Some(*index))).map(|(_, step)| step)
}

pub fn is_image_data(json: RawJson) -> bool {
    json.0.len() > MAX_PATH_LENGTH
}

/// The record that is the whole `text` of a file.
pub fn to_file_record(text: &str) -> RecordBytes<'_> {
    RecordBytes { bytes: text.as_bytes(), offset: 0, line: 1, is_unterminated: true }
}

/// Parses `text`, the content of the file at `path`, as one JSON object.
pub fn parse_document<'a>(text: &'a str, path: &Path) -> Result<RawObject<'a>, Diagnostic> {
    to_file_record(text).parse().map_err(|error| error.to_diagnostic(path))
}
