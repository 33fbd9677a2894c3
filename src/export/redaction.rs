//! Redacts secrets, and the directories of the user's machine, from exported text.

use std::{borrow::Cow, collections::BTreeSet, path::Path};

use memchr::memmem::Finder;
use serde_json::Value;

use crate::{
    model::{Run, Step},
    support::{redaction, redaction::Replacement},
};

/// Redacts the exports of one run.
pub struct PathRedactor {
    directories: Vec<Directory>,
}

/// An absolute directory that exports must not name.
struct Directory {
    /// Its path, without a trailing separator.
    finder: Finder<'static>,
    /// What replaces the path when no separator follows it. `None` keeps it.
    abbreviation: Option<&'static str>,
}

impl PathRedactor {
    /// A redactor for the home directory and the directories that `run` was opened from.
    pub fn for_run(run: &Run) -> Self {
        Self::for_runs([run])
    }

    /// A redactor for an export that shows all of `runs`.
    pub fn for_runs<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let home = directories::BaseDirs::new().map(|dirs| dirs.home_dir().to_owned());
        let parents = runs.into_iter().flat_map(|run| &run.roots).filter_map(|root| root.parent());
        let paths: BTreeSet<&Path> = parents.chain(home.as_deref()).collect();
        let mut directories = Vec::new();
        for path in paths.into_iter().filter(|path| path.is_absolute() && path.parent().is_some()) {
            let abbreviation = if Some(path) == home.as_deref() {
                Some("~")
            } else {
                // A top-level directory such as /tmp identifies nobody.
                path.parent().and_then(Path::parent).map(|_| ".")
            };
            let native = path.to_string_lossy();
            let native = native.trim_end_matches(std::path::is_separator);
            for spelling in BTreeSet::from([native.to_owned(), native.replace('\\', "/")]) {
                let finder = Finder::new(&spelling).into_owned();
                directories.push(Directory { finder, abbreviation });
            }
        }
        Self { directories }
    }

    /// Applies [`Self::redact`] to every string and object key of `value`.
    pub fn redact_json(&self, value: &mut Value) {
        redaction::redact_strings(value, &|text| self.redact_borrowed(text));
    }

    /// Returns `text` with its secrets hidden and its private path prefixes removed.
    pub fn redact(&self, text: &str) -> String {
        self.redact_borrowed(text).into_owned()
    }

    fn redact_borrowed<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let masked = redaction::redact(text);
        let find_prefixes = |decoded: &[u8]| {
            self.directories.iter().flat_map(|directory| directory.find_prefixes(decoded)).collect()
        };
        match redaction::replace_decoded(&masked, find_prefixes) {
            Cow::Owned(relative) => Cow::Owned(relative),
            Cow::Borrowed(_) => masked,
        }
    }
}

impl Directory {
    /// Finds each path in `text` that starts with all components of this directory.
    fn find_prefixes(&self, text: &[u8]) -> impl Iterator<Item = Replacement> {
        let starts = self.finder.find_iter(text).filter(|start| is_path_start(&text[..*start]));
        starts.filter_map(|start| {
            let end = start + self.finder.needle().len();
            match &text[end..] {
                [next, ..] if std::path::is_separator(char::from(*next)) => {
                    Some(Replacement { range: start..end + 1, text: "" })
                }
                [b'.', next, ..] | [next, ..] if is_name_byte(*next) => None,
                _ => Some(Replacement { range: start..end, text: self.abbreviation? }),
            }
        })
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-".contains(&byte)
}

/// Whether a path that follows `preceding` starts there, instead of continuing a longer one.
fn is_path_start(preceding: &[u8]) -> bool {
    // Typographic quotes, and scripts that use no spaces, can directly precede a path.
    let previous = preceding.iter().rfind(|byte| byte.is_ascii());
    preceding.ends_with(b"file://")
        || cfg!(windows) && preceding.ends_with(b"file:///")
        || previous.is_none_or(|byte| *byte <= b' ' || b"\"'`([{<>=:,;|@".contains(byte))
}

/// The screenshot's path in the trace, reduced to its file name if it could reveal a directory.
pub fn get_relative_image_name(step: &Step) -> Option<&str> {
    let name = step.image_name.as_deref()?;
    let is_absolute = name.starts_with(['/', '~']) || name.contains(':') || name.contains("..");
    if is_absolute { step.image_file_name() } else { Some(name) }
}
