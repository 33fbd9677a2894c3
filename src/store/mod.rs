//! Persistent user data: annotations, field mappings, profiles, endpoints and settings.
//!
//! Each type has an append-only journal in the user's data directory, so a crash, a full disk, a
//! concurrent process or a newer version cannot destroy existing data.

mod annotations;
mod journal;
mod profile;

use std::{collections::BTreeMap, path::PathBuf};

pub use annotations::AnnotationStore;
pub use journal::Loaded;
pub use profile::{Profile, ProfileNameError, resolve_space};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    import::RememberedMapping,
    model::{Annotation, Diagnostic},
    trace::Recorder,
};

/// The environment variable that overrides the data directory.
pub const DATA_DIRECTORY_VARIABLE: &str = "TAPSCOPE_DATA_DIR";

/// A type whose values are stored by name. It must serialize to a JSON object.
pub trait Stored: Serialize + DeserializeOwned {
    /// The file name of the type's journal.
    const FILE_NAME: &str;
}

impl Stored for Annotation {
    const FILE_NAME: &str = "marks.jsonl";
}

impl Stored for RememberedMapping {
    const FILE_NAME: &str = "mappings.jsonl";
}

/// A change to one named value.
#[derive(Clone, Debug, PartialEq)]
pub struct Change<T> {
    pub name: String,
    /// The value that was edited. With `None`, every field of `after` is written.
    pub before: Option<T>,
    /// The new value. `None` deletes the name.
    pub after: Option<T>,
}

/// The user's data directory.
#[derive(Clone, Debug)]
pub struct Store {
    pub directory: PathBuf,
}

impl Store {
    /// Uses [`DATA_DIRECTORY_VARIABLE`] if it is set, and otherwise the platform's data directory.
    pub fn for_current_user() -> Self {
        let directory = match std::env::var_os(DATA_DIRECTORY_VARIABLE) {
            Some(directory) if !directory.is_empty() => directory.into(),
            _ => directories::ProjectDirs::from("", "", "tapscope").map_or_else(
                || ".tapscope".into(),
                |directories| directories.data_dir().to_owned(),
            ),
        };
        Self { directory }
    }

    /// Loads all values of type `T`, by name.
    pub fn load<T: Stored>(&self) -> Loaded<BTreeMap<String, T>> {
        journal::load_values(&self.directory.join(T::FILE_NAME))
    }

    /// Saves `changes` atomically.
    ///
    /// Only the fields that differ are written, so concurrent edits of different fields merge.
    pub fn save_changes<T: Stored>(&self, changes: &[Change<T>]) -> Result<(), Diagnostic> {
        let path = self.directory.join(T::FILE_NAME);
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| journal::append_changes(&path, changes))
            .map_err(|error| Diagnostic::new(&path, format!("could not save: {error}")))
    }

    /// Saves every field of `value` under `name`. `None` deletes the name.
    pub fn put<T: Stored>(&self, name: &str, value: Option<T>) -> Result<(), Diagnostic> {
        self.save_changes(&[Change { name: name.to_owned(), before: None, after: value }])
    }

    /// Creates a recorder for a new run, whose directory is named after `kind` and the UTC time.
    pub fn create_recorder(&self, kind: &str) -> Recorder {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%d_%H-%M-%S");
        Recorder {
            directory: self
                .directory
                .join("runs")
                .join(format!("{kind}_{now}_{:04x}", fastrand::u16(..))),
        }
    }
}
