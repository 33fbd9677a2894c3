//! The formats that tapscope reads: one file and one row each.

mod agentnet;
mod aiden_episode;
mod aiden_results;
mod aiden_suite;
mod aitw;
mod api_log;
mod atif;
mod browser_use;
mod cua;
pub mod delimited;
mod droidrun;
mod inspect;
mod midscene;
mod mobileworld;
pub mod native;
mod openapps;
mod osworld;
mod playwright;
pub mod screenshots;
pub mod screenspot;
mod sharegpt;
pub mod table;
mod ui_tars;
pub mod uiautomator;

use std::path::Path;

use super::{context::Context, error::RecordError, exported::MARKER_KEY, json::RawObject};
use crate::model::{Diagnostic, SourceFormat};

/// Reads a record that is independent of all others.
pub type ReadRow = fn(&RawObject, &mut Context) -> Result<(), RecordError>;
type ReadSource = fn(&mut Context) -> Result<(), Diagnostic>;

/// Reads records that may depend on earlier ones.
pub trait RecordReader {
    fn read_record(&mut self, record: &RawObject, context: &mut Context)
    -> Result<(), RecordError>;

    /// Emits the buffered steps, at the end of a file.
    fn flush(&mut self, _: &mut Context) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Whether every record so far was read without reference to any other.
    fn is_stateless(&self) -> bool {
        false
    }
}

/// How a format is recognized and read.
pub enum Reader {
    /// A directory whose files make one run. Its first companion is the context's file.
    Directory { recognize: fn(&Path) -> bool, read: ReadSource },
    /// Text other than JSON, recognized by its start. An error of severity `Info` means that the
    /// file is not in this format.
    Text { recognize: fn(&str) -> bool, read: ReadSource },
    /// Independent JSON records, which are read in parallel.
    Rows { recognize: fn(&RawObject) -> bool, read: ReadRow },
    /// JSON records that are read in order, across a directory's files if `spans_files`.
    Sequence {
        recognize: fn(&RawObject) -> bool,
        start: fn() -> Box<dyn RecordReader>,
        spans_files: bool,
    },
}

impl Reader {
    /// Whether a JSON record is of this format.
    pub fn accepts(&self, record: &RawObject) -> bool {
        match self {
            Self::Rows { recognize, .. } | Self::Sequence { recognize, .. } => recognize(record),
            Self::Directory { .. } | Self::Text { .. } => false,
        }
    }
}

pub struct Format {
    pub id: SourceFormat,
    pub reader: Reader,
    /// Side files that the reader uses. Opening one of them opens its directory.
    pub companions: &'static [&'static str],
}

impl Format {
    pub fn has_companion(&self, path: &Path) -> bool {
        self.companions.iter().any(|name| path.ends_with(name))
    }
}

/// Every format. An input votes for the first that recognizes it, so the least specific come last.
pub const FORMATS: &[Format] = &[
    delimited::EXPORT_FORMAT,
    openapps::FORMAT,
    cua::FORMAT,
    playwright::FORMAT,
    inspect::ARCHIVE_FORMAT,
    inspect::JSON_FORMAT,
    droidrun::FORMAT,
    midscene::DIRECTORY,
    atif::FORMAT,
    browser_use::FORMAT,
    aitw::FORMAT,
    mobileworld::FORMAT,
    ui_tars::FORMAT,
    sharegpt::FORMAT,
    aiden_episode::FORMAT,
    aiden_results::FORMAT,
    aiden_suite::FORMAT,
    screenspot::FORMAT,
    osworld::FORMAT,
    midscene::DUMP,
    midscene::REPORT,
    agentnet::FORMAT,
    uiautomator::FORMAT,
    api_log::tarko::FORMAT,
    api_log::har::FORMAT,
    api_log::FORMAT,
    table::FORMAT,
    delimited::FORMAT,
    native::FORMAT,
];

/// Whether tapscope wrote `record`.
pub fn is_tapscope_line(record: &RawObject) -> bool {
    record.get("tapscope").is_some_and(|fields| fields.get_path(&["version"]).is_some())
        || record.get_text(MARKER_KEY).is_some_and(|marker| marker.starts_with("tapscope"))
}

/// The format of a JSON `record`. A line that tapscope wrote is never taken for another format.
pub fn find_json_format(record: &RawObject) -> Option<&'static Format> {
    if is_tapscope_line(record) {
        return Some(&native::FORMAT);
    }
    FORMATS.iter().find(|format| format.reader.accepts(record))
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of {}", .names.join(", "))]
pub struct UnknownSourceFormat {
    names: Vec<String>,
}

/// The format that `--format` names: its displayed name with dashes, or a unique start of that.
pub fn parse_format_name(text: &str) -> Result<SourceFormat, UnknownSourceFormat> {
    let to_flag_value = |name: &str| name.trim().to_lowercase().replace([' ', '_'], "-");
    let requested = match to_flag_value(text).as_str() {
        "native" | "trace" | "tapscope" => return Ok(SourceFormat::NativeTrace),
        "csv" | "tsv" => return Ok(SourceFormat::Table),
        name => name.to_owned(),
    };
    let mut entries: Vec<_> =
        FORMATS.iter().map(|format| (to_flag_value(&format.id.to_string()), format.id)).collect();
    entries.sort_by(|(left, _), (right, _)| left.cmp(right));
    entries.dedup();
    let matches: Vec<_> = entries.iter().filter(|(name, _)| name.starts_with(&requested)).collect();
    match matches[..] {
        [(_, id)] => Ok(*id),
        [(name, id), ..] if *name == requested => Ok(*id),
        _ => {
            Err(UnknownSourceFormat { names: entries.into_iter().map(|(name, _)| name).collect() })
        }
    }
}

pub fn find_directory_format(directory: &Path) -> Option<&'static Format> {
    FORMATS.iter().find(|format| match format.reader {
        Reader::Directory { recognize, .. } => recognize(directory),
        _ => false,
    })
}

/// A new reader of type `S`, for [`Reader::Sequence`].
fn start<S: RecordReader + Default + 'static>() -> Box<dyn RecordReader> {
    Box::<S>::default()
}
