//! The name and the thumbnail by which a recently opened run is recognized.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    analysis::EpisodeCounts,
    model::{Provenance, Run, Step},
    support::{ImageSource, pluralize, redaction},
};

const MAX_TITLE_BYTES: usize = 120;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentRun {
    pub path: PathBuf,
    pub title: String,
    pub summary: String,
    /// The file of one screenshot. No copy of it is stored.
    image_path: Option<PathBuf>,
    /// Where the screenshot is embedded in that file.
    image_span: Option<Range<u64>>,
}

impl RecentRun {
    /// The entry of a run of which only the path is known.
    pub fn from_path(path: &Path) -> Self {
        let mut names: Vec<_> =
            path.iter().rev().take(2).map(|name| name.to_string_lossy()).collect();
        names.reverse();
        Self { path: path.into(), title: names.join(" / "), ..Self::default() }
    }

    pub(super) fn new(path: &Path, run: &Run) -> Self {
        let mut entry = Self::from_path(path);
        let first_step = run.steps.first();
        let title: Option<&str> = match (&run.episodes[..], first_step) {
            ([only], _) if only.episode.goal.is_some() => Some(only.episode.title()),
            // A session's directory is named after its time only.
            (_, Some(step)) if step.origin.provenance != Provenance::Trace => {
                Some(describe_session(step))
            }
            _ => None,
        };

        let episodes = EpisodeCounts::from_run(run);
        entry.summary = match episodes.success_rate() {
            Some(_) if episodes.total() > 1 => episodes.to_string(),
            _ if episodes.total() > 1 => pluralize(episodes.total(), "episode"),
            _ => pluralize(run.steps.len(), "step"),
        };
        if let Some(model) = first_step.and_then(|step| step.origin.model.as_deref()) {
            entry.summary += &format!(" · {}", redaction::redact(model));
        }
        if let Some(title) = title {
            let title = redaction::redact(title);
            entry.summary += &format!(" · {}", entry.title);
            entry.title = title[..title.floor_char_boundary(MAX_TITLE_BYTES)].into();
        }
        let image = run.steps.iter().find_map(|step| step.image.as_ref());
        // An unpacked archive is removed when the run is closed.
        if let Some(image) = image.filter(|_| !run.has_unpacked_files()) {
            entry.image_path = Some(image.path().into());
            if let ImageSource::Embedded(_, span) = image {
                entry.image_span = Some(span.clone());
            }
        }
        entry
    }

    pub fn thumbnail(&self) -> Option<ImageSource> {
        let path = self.image_path.as_deref()?;
        Some(match self.image_span.clone() {
            Some(span) => ImageSource::Embedded(path.into(), span),
            None => ImageSource::file(path),
        })
    }
}

fn describe_session(first_step: &Step) -> &str {
    first_step.instruction.as_deref().unwrap_or(match first_step.origin.provenance {
        Provenance::Sent => "Input sent to a device",
        _ => "Added screenshots",
    })
}
