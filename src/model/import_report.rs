//! What an import chose, and what it left unused.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::model::{Episode, FieldMapping, FieldRole, SourceFormat};

/// Accounts for a run's input. [`Run::unreadable_input`](crate::model::Run::unreadable_input)
/// counts the rows that had errors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportReport {
    /// The formats of the steps, in order of appearance.
    pub formats: Vec<SourceFormat>,
    /// The files that were read as rows of fields.
    pub tables: Vec<TableReport>,
    /// The data files of a directory that are in no known format.
    pub unread_files: Vec<UnreadFile>,
    pub episodes_without_clicks: Vec<EpisodeWithoutClicks>,
}

/// How the fields of one file were read.
#[derive(Clone, Debug, PartialEq)]
pub struct TableReport {
    pub file: PathBuf,
    pub format: SourceFormat,
    /// The path of the list of rows, if they are inside a document.
    pub rows: Option<String>,
    pub mapping: FieldMapping,
    pub mapping_source: MappingSource,
    /// The fields that fill no role. A short value still becomes a tag.
    pub unused_fields: Vec<UnusedField>,
}

/// What decided a table's mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum MappingSource {
    #[strum(to_string = "documented names")]
    Documented,
    #[strum(to_string = "inferred")]
    Inferred,
    #[strum(to_string = "specified")]
    Explicit,
    #[strum(to_string = "remembered for these fields")]
    Remembered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnusedField {
    pub path: String,
    /// Whether its values parse as points, boxes or pointer actions.
    pub has_coordinates: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadFile {
    pub file: PathBuf,
    /// Whether it is a table, or holds coordinates, actions or image paths.
    pub is_run_like: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EpisodeWithoutClicks {
    pub file: PathBuf,
    /// The directory that an export gives for it, in place of that of `file`.
    pub directory: Option<String>,
    pub episode: Episode,
}

/// A part of the report, which a [`Diagnostic`](crate::model::Diagnostic) about its file carries.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ReportEntry {
    Table(TableReport),
    UnreadFile { is_run_like: bool },
    EpisodeWithoutClicks { episode: Episode, directory: Option<String> },
}

impl ImportReport {
    /// The file whose mapping the user is most likely to edit.
    pub fn editable_table(&self) -> Option<&TableReport> {
        self.tables.iter().find(|table| table.needs_review()).or(self.tables.first())
    }

    /// The distinct paths of the unused fields of all tables.
    pub fn list_unused_fields(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let fields = self.tables.iter().flat_map(|table| &table.unused_fields);
        fields.map(|field| field.path.as_str()).filter(|path| seen.insert(*path)).collect()
    }

    pub(crate) fn add_entry(&mut self, file: &Path, entry: &ReportEntry) {
        let file = file.to_owned();
        match entry.clone() {
            ReportEntry::Table(table) => {
                // A side file is first skipped, and then read if its directory holds no other run.
                self.unread_files.retain(|unread| unread.file.as_os_str() != file.as_os_str());
                self.tables.push(TableReport { file, ..table });
            }
            ReportEntry::UnreadFile { is_run_like } => {
                self.unread_files.push(UnreadFile { file, is_run_like });
            }
            ReportEntry::EpisodeWithoutClicks { episode, directory } => {
                self.episodes_without_clicks.push(EpisodeWithoutClicks {
                    file,
                    directory,
                    episode,
                });
            }
        }
    }

    /// Removes everything that [`Self::add_entry`] added.
    pub(crate) fn clear_entries(&mut self) {
        *self = Self { formats: std::mem::take(&mut self.formats), ..Self::default() };
    }
}

impl TableReport {
    /// Whether the user did not ask for this mapping, or an unused field may hold a part of a step.
    pub fn needs_review(&self) -> bool {
        matches!(self.mapping_source, MappingSource::Inferred | MappingSource::Remembered)
            || self.unused_fields.iter().any(|field| field.has_coordinates)
            || self.may_have_unmapped_action()
    }

    /// Whether no field is the action, while some are unused. A benchmark's annotations have none.
    pub fn may_have_unmapped_action(&self) -> bool {
        let action_roles = [FieldRole::Response, FieldRole::Point, FieldRole::Executed];
        self.format != SourceFormat::ScreenSpot
            && !self.unused_fields.is_empty()
            && !action_roles.iter().any(|role| self.mapping.is_filled(*role))
    }
}
