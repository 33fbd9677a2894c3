//! Why a record could not be read. A [`Diagnostic`](crate::model::Diagnostic) adds the position.

use crate::{
    action::ParseError,
    geometry::{NotationError, SizeError},
};

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("invalid field `{field}`: expected {expected}, got {actual}")]
    InvalidField { field: String, expected: &'static str, actual: String },
    #[error("invalid field `{field}`: {message}")]
    InvalidValue { field: String, message: String },
    #[error("invalid field `{field}`: {source}")]
    InvalidSize { field: String, source: SizeError },
    #[error("missing list of rows `{0}`")]
    MissingRows(String),
    #[error("missing field `{0}`")]
    MissingField(&'static str),
    #[error("invalid field `{field}`: the box {corners:?} is inverted; expected x1, y1, x2, y2")]
    InvertedBox { field: &'static str, corners: [f64; 4] },
    #[error("invalid `{0}`: one of its two columns is empty")]
    IncompletePair(String),
    #[error("invalid `box`: some of its four columns are empty")]
    IncompleteBox,
    #[error(
        "invalid number in `{field}`: \"{whole},{fraction}\" could be {whole}{fraction} or \
         {whole}.{fraction}; write it as one of those"
    )]
    AmbiguousNumber { field: String, whole: String, fraction: String },
    #[error("invalid column `{column}`: expected a number, got {cell:?}")]
    InvalidCell { column: String, cell: String },
    #[error("invalid column `details`: expected a JSON object: {0}")]
    InvalidDetails(#[source] serde_json::Error),
    #[error(
        "the row has {cell_count} cells under {column_count} column names; quote a cell that \
         contains the separator"
    )]
    TooManyCells { cell_count: usize, column_count: usize },
    #[error("the row is not a step: it has a single cell, or image data instead of a path")]
    NotAStep,
    #[error(
        "unsupported trace version {0}: this tapscope reads versions up to {supported}; update \
         tapscope",
        supported = crate::trace::VERSION
    )]
    UnsupportedVersion(f64),
    #[error(transparent)]
    Response(#[from] ParseError),
    #[error(transparent)]
    Space(#[from] NotationError),
}
