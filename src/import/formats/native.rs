//! The native trace format: one step per line, every key optional.

use super::{Format, Reader};
use crate::{
    import::{
        context::Context,
        error::RecordError,
        json::RawObject,
        trace_line::{self, Author},
    },
    model::SourceFormat,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::NativeTrace,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

/// A record with any of these keys is a trace line.
const IDENTIFYING_KEYS: &[&str] =
    &["image", "reply", "point", "executed", "box", "truth", "coord_scale", "gesture", "pending"];

fn recognize(line: &RawObject) -> bool {
    IDENTIFYING_KEYS.iter().any(|key| line.contains(key))
        || line.contains("episode") && line.get_object("operation").is_some()
        || line.get("size").is_some_and(|size| size.parse_size("size").is_ok())
}

fn read(line: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let step = trace_line::read_step(line, Author::Unknown, context)?;
    context.steps.push(step);
    Ok(())
}
