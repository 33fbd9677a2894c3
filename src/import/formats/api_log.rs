//! Raw logs of the vendor APIs in [`protocol`], with their embedded screenshots.
//!
//! A record is a request, a response, both, one message, or one event of a stream.

mod episode;
pub mod har;
mod queue;
mod reader;
mod repeats;
mod screenshot;
pub mod tarko;

use std::sync::LazyLock;

use self::reader::LogReader;
use super::{Format, Reader, start};
use crate::{
    import::error::RecordError,
    model::SourceFormat,
    protocol::{self, FieldRole, RawJson, RawObject, gemini_interactions},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::ApiLog,
    reader: Reader::Sequence { recognize, start: start::<LogReader>, spans_files: true },
    companions: &[],
};

type ReadResult = Result<(), RecordError>;

/// Fields in which loggers wrap a request or a response.
const REQUEST_WRAPPERS: [&str; 4] = ["request", "request_body", "kwargs", "body"];
const RESPONSE_WRAPPERS: [&str; 3] = ["response", "response_body", "result"];
/// The history field of agent frameworks' logs.
const NEW_ITEMS_FIELD: &str = "new_items";
/// Fields that identify a native trace or a table instead.
const TRACE_FIELDS: [&str; 5] = ["reply", "point", "executed", "box", "image"];
/// The fields that hold the output of a Gemini interaction, and other things in other formats.
const INTERACTION_FIELDS: [&str; 2] =
    [gemini_interactions::STEPS_FIELD, gemini_interactions::OUTPUTS_FIELD];

/// A field to descend into. A logger's wrapper has no role.
struct ChildField {
    name: &'static str,
    role: Option<FieldRole>,
}

/// In chronological order.
static CHILD_FIELDS: LazyLock<Vec<ChildField>> = LazyLock::new(|| {
    let to_wrapper = |name| ChildField { name, role: None };
    let (history_fields, other_fields): (Vec<_>, Vec<_>) = protocol::conversation_fields()
        .iter()
        .map(|&(name, role)| ChildField { name, role: Some(role) })
        .partition(ChildField::is_history);
    (REQUEST_WRAPPERS.map(to_wrapper).into_iter())
        .chain(history_fields)
        .chain([ChildField { name: NEW_ITEMS_FIELD, role: Some(FieldRole::History) }])
        .chain(RESPONSE_WRAPPERS.map(to_wrapper))
        .chain(other_fields)
        .collect()
});

impl ChildField {
    fn is_history(&self) -> bool {
        matches!(self.role, Some(FieldRole::History | FieldRole::IncrementalHistory))
    }
}

fn recognize(record: &RawObject) -> bool {
    if TRACE_FIELDS.iter().any(|name| record.contains(name)) {
        return false;
    }
    let is_evidence = |field: &ChildField| match field.role {
        Some(
            FieldRole::History
            | FieldRole::IncrementalHistory
            | FieldRole::Candidates
            | FieldRole::Output,
        ) => {
            let items = record.get(field.name).map_or_default(RawJson::to_items);
            items.first().is_some_and(|item| item.0.starts_with('{'))
        }
        Some(FieldRole::Content | FieldRole::Parts) => {
            record.contains("role") && record.contains(field.name)
        }
        Some(FieldRole::ToolCalls | FieldRole::ToolResult) => false,
        // These wrappers are read, but do not identify the format.
        None if matches!(field.name, "response_body" | "result") => false,
        Some(FieldRole::Message) | None => {
            record.get_object(field.name).is_some_and(|child| recognize(&child))
        }
    };
    protocol::is_computer_item(record)
        || CHILD_FIELDS.iter().any(is_evidence)
        || INTERACTION_FIELDS.iter().any(|field| gemini_interactions::has_items(record, field))
        || protocol::is_stream_event(record) && record.type_name() != "ping"
}
