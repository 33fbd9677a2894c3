//! Recognizes a file or a directory by its content, and reads it as a [`Run`].
//!
//! Importers stream: steps come in batches, small ones first, and images and raw records stay
//! in their files. A new format is one file in `formats` and one row of its table.

mod aiden;
mod archive;
mod candidates;
mod columns;
mod containers;
mod context;
mod deserializer;
mod detect;
mod episode_file;
mod error;
mod executed;
pub(crate) mod exported;
pub(crate) mod exported_table;
mod field_name;
mod fields;
mod finish;
mod flat_call;
mod formats;
mod image_index;
mod importer;
mod infer;
mod join;
mod journal;
mod json;
mod listing;
mod locate;
mod model_response;
mod pending_targets;
mod plan;
mod preview;
mod recognize;
mod recorded_outcome;
mod records;
mod resume;
mod sink;
mod suffix_index;
mod table;
mod trace_line;
mod walk;

use std::{
    collections::HashMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

pub use archive::DEMO;
pub use formats::uiautomator::{
    UiautomatorError, UiautomatorNode, parse_elements as parse_uiautomator_dump,
    parse_nodes as parse_uiautomator_nodes,
};
pub use formats::{UnknownSourceFormat, parse_format_name};
pub use importer::{Importer, Resumed};
pub use preview::{FieldPreview, FieldSample, preview_fields};
use serde::{Deserialize, Serialize};

pub use crate::model::{Ambiguity, FieldAssignment, FieldMapping, FieldRole, MappingProblem};
use crate::{
    action::ActionFormat,
    model::{Batch, ContentHash, Diagnostic, Run, SourceFormat},
};

/// The meaning of the four numbers of a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoxFormat {
    /// `x1, y1, x2, y2`.
    Xyxy,
    /// `x, y, width, height`.
    Xywh,
    /// `center x, center y, width, height`.
    Cxcywh,
    /// `y1, x1, y2, x2`.
    Yxyx,
}

impl BoxFormat {
    fn to_corners(self, [x, y, third, fourth]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xyxy => [x, y, third, fourth],
            Self::Xywh => [x, y, x + third, y + fourth],
            Self::Cxcywh => [x - third / 2.0, y - fourth / 2.0, x + third / 2.0, y + fourth / 2.0],
            Self::Yxyx => [y, x, fourth, third],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected xyxy for two corners, xywh for a corner and a size, cxcywh or yxyx")]
pub struct InvalidBoxFormat;

impl FromStr for BoxFormat {
    type Err = InvalidBoxFormat;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "xyxy" => Ok(Self::Xyxy),
            "xywh" => Ok(Self::Xywh),
            "cxcywh" => Ok(Self::Cxcywh),
            "yxyx" => Ok(Self::Yxyx),
            _ => Err(InvalidBoxFormat),
        }
    }
}

/// Settings that the files do not state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportOptions {
    /// The action format.
    pub action_format: Option<&'static ActionFormat>,
    /// Annotations, suites and image directories that supply sizes, targets and images.
    pub joined_paths: Vec<PathBuf>,
    /// The format of boxes whose column does not name it.
    pub box_format: Option<BoxFormat>,
    /// The format, in place of detection.
    pub format: Option<SourceFormat>,
    /// The dotted path of the list of rows in a JSON document.
    pub rows: Option<String>,
    /// The roles that are not left to inference.
    pub mapping: FieldMapping,
    /// By [`FieldPreview::signature`]. They apply if `rows` and `mapping` are empty.
    pub remembered_mappings: Arc<HashMap<ContentHash, RememberedMapping>>,
}

/// The user's choices for all tables that have the same fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RememberedMapping {
    pub rows: Option<String>,
    pub mapping: FieldMapping,
}

/// The paths as a [`Run`] keeps them: absolute, so that they mean the same from any directory.
pub fn canonicalize_roots(paths: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    let canonicalize = |path: &Path| match dunce::canonicalize(path) {
        Ok(canonical) if path != Path::new(DEMO) => canonical,
        _ => path.into(),
    };
    paths.iter().map(|path| canonicalize(path.as_ref())).collect()
}

/// Reads all of `paths`.
///
/// An error means that there is no run. An invalid line is only a diagnostic of the run.
pub fn load(paths: &[impl AsRef<Path>], options: &ImportOptions) -> Result<Run, Diagnostic> {
    let mut run = Run::new(canonicalize_roots(paths));
    stream(&run.roots.clone(), options, &mut |batch| {
        run.extend(batch);
        ControlFlow::Continue(())
    })?;
    Ok(run)
}

/// Reads `roots`, and passes each batch to `emit` until it breaks. To follow the files
/// afterwards, use an [`Importer`].
pub fn stream(
    roots: &[PathBuf],
    options: &ImportOptions,
    emit: &mut (dyn FnMut(Batch) -> ControlFlow<()> + Send),
) -> Result<(), Diagnostic> {
    importer::read_roots(roots, options, sink::Sink::new(emit)).map(drop)
}
