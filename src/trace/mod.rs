//! The native trace format: its schema, and a writer that records steps as they happen.

mod line;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub use line::{
    EmptyEpisode, Message, OperationField, PointList, RESERVED_KEYS, TraceLine, UnreadableCounts,
    VERSION, WriterFields,
};
use serde_json::{Map, Value};

use crate::{
    model::{ContentHash, Step},
    support::{file, file::OverwritePolicy},
};

/// The name of the trace in a directory that tapscope wrote.
pub const FILE_NAME: &str = crate::model::TRACE_FILE_NAME;

/// The JSON object of [`TraceLine::from_step`].
pub fn serialize_step(
    step: &Step,
    image: Option<&str>,
    image_after: Option<&str>,
) -> Map<String, Value> {
    TraceLine::from_step(step, image, image_after).to_object()
}

/// The subdirectory of a [`Recorder`] that holds its images.
pub const IMAGE_DIRECTORY: &str = "images";

/// The file name of an image: the hash of its `bytes`, and the extension of its format.
pub fn format_image_name(bytes: &[u8]) -> io::Result<String> {
    let format = image::guess_format(bytes).map_err(io::Error::other)?;
    Ok(format!("{}.{}", ContentHash::from_bytes(bytes), format.extensions_str()[0]))
}

/// Saves an image in `directory` under the hash of its `bytes`, and returns the file name.
pub fn save_image(directory: &Path, bytes: &[u8]) -> io::Result<String> {
    let name = format_image_name(bytes)?;
    let path = directory.join(&name);
    if !path.exists() {
        fs::create_dir_all(directory)?;
        file::write_atomically(&path, OverwritePolicy::Allow, |file| file.write_all(bytes))?;
    }
    Ok(name)
}

/// A directory that steps are written to as they happen. It is created on first use.
#[derive(Clone, Debug)]
pub struct Recorder {
    pub directory: PathBuf,
}

impl Recorder {
    pub fn trace_path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    /// Whether the directory is absent or empty.
    pub fn is_unused(&self) -> bool {
        fs::read_dir(&self.directory)
            .map_or(!self.directory.exists(), |mut entries| entries.next().is_none())
    }

    /// Saves an image, and returns its path relative to the trace.
    pub fn save_image(&self, bytes: &[u8]) -> io::Result<String> {
        let name = save_image(&self.directory.join(IMAGE_DIRECTORY), bytes)?;
        Ok(format!("{IMAGE_DIRECTORY}/{name}"))
    }

    /// Appends a line. Once this returns, the line is on the disk.
    pub fn append(&self, line: Map<String, Value>) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        file::append_lines(&self.trace_path(), &Value::Object(line).to_string())
    }
}
