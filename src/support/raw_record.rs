//! The source record of a step, read on demand.

use std::{io, ops::Range, path::Path};

use crate::support::{file, redaction};

/// The location of a step's source record.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RawRecord {
    /// No record, as for an image without a trace.
    #[default]
    None,
    /// JSON at this span of the step's file.
    Span(Range<u64>),
    /// JSON that an importer built from the fields that it parsed.
    Fields(Box<str>),
}

impl RawRecord {
    /// Reads the record from `source`, with secrets redacted and embedded images elided.
    pub fn read(&self, source: &Path) -> io::Result<serde_json::Value> {
        let mut value = match self {
            Self::None => serde_json::Value::Null,
            Self::Span(span) => {
                let mut json = file::read_span(source, span.clone())?;
                crate::support::python_json::replace_non_finite_literals(&mut json);
                serde_json::from_slice(&json).map_err(|error| {
                    io::Error::other(format!("the file has changed since it was opened: {error}"))
                })?
            }
            Self::Fields(json) => serde_json::from_str(json)?,
        };
        redaction::sanitize_record(&mut value);
        Ok(value)
    }
}

impl From<serde_json::Value> for RawRecord {
    fn from(fields: serde_json::Value) -> Self {
        Self::Fields(fields.to_string().into())
    }
}
