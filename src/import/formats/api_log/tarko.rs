//! A snapshot of Agent TARS (Tarko): one request and its streamed response in each `loop-N`.
//!
//! `tool-calls.jsonl` and `event-stream.jsonl` repeat the same calls, so they are not read.

use std::{fs, io, path::Path};

use super::LogReader;
use crate::{
    import::{
        context::Context,
        formats::{Format, Reader, RecordReader},
        records::Records,
    },
    model::{Diagnostic, SourceFormat},
    support::file,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Tarko,
    reader: Reader::Directory { recognize, read },
    companions: &["event-stream.jsonl"],
};

const LOOP_PREFIX: &str = "loop-";
const REQUEST_FILE_NAME: &str = "llm-request.jsonl";
const RESPONSE_FILE_NAME: &str = "llm-response.jsonl";

fn recognize(directory: &Path) -> bool {
    ["loop-1", "loop-2"].iter().any(|name| directory.join(name).join(REQUEST_FILE_NAME).is_file())
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let mut loops = Vec::new();
    for entry in fs::read_dir(&directory).map_err(|error| Diagnostic::new(&directory, error))? {
        let entry = entry.map_err(|error| Diagnostic::new(&directory, error))?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(LOOP_PREFIX)?.parse().ok());
        loops.extend(number.map(|number: u64| (number, entry.path())));
    }
    loops.sort_unstable();
    let mut reader = LogReader::default();
    for (_, loop_directory) in loops {
        for path in [REQUEST_FILE_NAME, RESPONSE_FILE_NAME].map(|name| loop_directory.join(name)) {
            let mut file_context = Context::new(context.config, path.as_path().into(), FORMAT.id);
            let result = read_file(&mut reader, &mut file_context);
            context.steps.append(&mut file_context.steps);
            context.diagnostics.append(&mut file_context.diagnostics);
            // A run that is in progress or was stopped lacks its last files.
            if let Err(error) = result
                && error.kind() != io::ErrorKind::NotFound
            {
                context.diagnostics.push(Diagnostic::new(&path, error));
            }
        }
    }
    reader.finish(context);
    reader.report_missing_clicks(&directory, context);
    Ok(())
}

fn read_file(reader: &mut LogReader, context: &mut Context) -> io::Result<()> {
    let mut records = Records::new(file::decode_text(file::open(&context.source)?))?;
    while records.advance()? {
        for raw in records.current() {
            context.read_record(&raw, |record, context| reader.read_record(record, context));
        }
    }
    reader.end_stream(context).unwrap_or_else(|error| context.report_error(error));
    Ok(())
}
