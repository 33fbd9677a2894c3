//! Detects a file's format from its content, and runs that format's reader.

use std::{
    io::{self, BufRead, Read, Seek},
    path::Path,
    sync::Arc,
};

use rayon::prelude::*;

use super::{
    containers::Container,
    context::{CHUNK_SIZE, Context},
    detect::{self, Choice, Detection},
    formats::{self, FORMATS, Format, ReadRow, Reader, RecordReader},
    plan::{self, Discovery, TablePlan},
    records::{Position, RecordBytes, Records},
    sink::{self, ImportConfig, Sink},
    table::TableReader,
};
use crate::{
    model::{Batch, Diagnostic, MAX_STEPS, Severity},
    support::{ImageSource, detect_image_format, file},
};

/// The number of leading lines in which a JSON file must start an object or an array.
const MAX_PROBED_LINES: usize = 20;
/// The number of bytes of text that describe an unknown file.
const MAX_QUOTED_LENGTH: usize = 80;
/// From this step count, a file's lines are counted, so that one past the limit fails early.
const PRECOUNT_THRESHOLD: usize = 200_000;
const MAGIC_LENGTH: u64 = 32;
const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Recognition {
    Read,
    /// The file continues others in its directory, and must be read with them, in order.
    Deferred,
    /// The file is not a run. The diagnostic describes it.
    Unknown(Diagnostic),
}

/// Reads the file at `path`. Without a `shared_reader`, a format that spans files is deferred.
pub fn read_file(
    path: &Path,
    config: &ImportConfig,
    sink: &mut Sink,
    shared_reader: Option<&mut Option<Box<dyn RecordReader>>>,
) -> Result<Recognition, Diagnostic> {
    let _span = tracing::debug_span!("read_file", path = %path.display()).entered();
    let to_diagnostic = |error: io::Error| Diagnostic::new(path, error);
    let mut handle = file::open(path).map_err(to_diagnostic)?;
    let magic = read_magic(&mut handle).map_err(to_diagnostic)?;
    if detect_image_format(&magic).is_some() {
        ImageSource::size_of_file(path).map_err(|error| Diagnostic::new(path, error))?;
        formats::screenshots::read(&[path.into()], config, sink);
        return Ok(Recognition::Read);
    }
    if let Some(container) = Container::detect(&mut handle).map_err(to_diagnostic)? {
        return container.read(path, config, sink, shared_reader);
    }
    let mut records = Records::new(file::decode_text(handle)).map_err(to_diagnostic)?;
    let head = String::from_utf8_lossy(records.head()).into_owned();
    if head.trim_matches(['\0', ' ', '\r', '\n', '\t']).is_empty() {
        return Ok(Recognition::Unknown(Diagnostic::new(path, "the file is empty")));
    }
    let discovery = if shared_reader.is_some() { Discovery::Named } else { Discovery::Scanned };
    let forced = config.forced_format().filter(|_| discovery == Discovery::Named);
    let forced_formats = || FORMATS.iter().filter(|format| Some(format.id) == forced);
    let has_only_text_readers =
        forced_formats().all(|format| matches!(format.reader, Reader::Text { .. }));
    if let Some(id) = forced
        && forced_formats().all(|format| matches!(format.reader, Reader::Directory { .. }))
    {
        return Err(Diagnostic::new(path, format_args!("the format {id} needs a directory")));
    }
    for format in FORMATS.iter().filter(|format| forced.is_none_or(|id| id == format.id)) {
        if let Reader::Text { recognize, read } = format.reader
            && (recognize(&head) || forced.is_some() && has_only_text_readers)
        {
            let mut context = Context::new(config, Arc::from(path), format.id);
            match read(&mut context) {
                Err(diagnostic)
                    if diagnostic.severity == Severity::Info
                        || diagnostic.mapping_problem().is_some() =>
                {
                    return Ok(Recognition::Unknown(diagnostic));
                }
                result => result?,
            }
            sink.record_format(format);
            sink.send(context.take_batch());
            return Ok(Recognition::Read);
        }
    }
    let mut leading_lines = head.lines().take(MAX_PROBED_LINES);
    let detection = if leading_lines.any(|line| line.trim_start().starts_with(['{', '['])) {
        detect::detect_json_format(&mut records, path, discovery, config).map_err(to_diagnostic)?
    } else {
        Detection::NotJson
    };
    let Choice { format, plan, report, is_final } = match detection {
        Detection::Known(choice) => choice,
        Detection::Unknown(diagnostic) => return Ok(Recognition::Unknown(diagnostic)),
        Detection::NotJson => return Ok(Recognition::Unknown(describe_unknown_file(path, &head))),
    };
    if let Some(report) = report {
        sink.report(report.with_file(config.display_path(path)));
    }
    let mut context = Context::new(config, Arc::from(path), format.id);
    let dependence = match (&format.reader, shared_reader) {
        (Reader::Sequence { spans_files: true, .. }, None) => return Ok(Recognition::Deferred),
        (Reader::Sequence { spans_files: true, start, .. }, Some(reader)) => {
            let reader = reader.get_or_insert_with(start);
            read_sequence(&mut records, &mut **reader, &mut context, sink)?;
            Dependence::Dependent
        }
        _ => read_records(&mut records, format, plan.clone(), &mut context, sink)?,
    };
    // Offsets in transcoded text are not file offsets.
    let is_utf16 = magic.starts_with(b"\xff\xfe") || magic.starts_with(b"\xfe\xff");
    if dependence == Dependence::Independent && is_final && records.is_appendable() && !is_utf16 {
        sink.mark_segments_independent();
        sink.record_plan(plan);
    }
    sink.record_format(format);
    Ok(Recognition::Read)
}

/// Reads the lines of a UTF-8 JSON Lines file from `start` to `end_offset`, or else to its end.
pub fn read_lines(
    path: &Path,
    format: &'static Format,
    plan: Option<Arc<TablePlan>>,
    start: Position,
    end_offset: Option<u64>,
    config: &ImportConfig,
    sink: &mut Sink,
) -> Result<(), Diagnostic> {
    let _span = tracing::debug_span!("read_lines", path = %path.display(), start.line).entered();
    let open_records = || {
        let mut handle = file::open(path)?;
        let has_bom = read_magic(&mut handle)?.starts_with(UTF8_BOM);
        let bom_length = if has_bom { UTF8_BOM.len() as u64 } else { 0 };
        handle.seek(io::SeekFrom::Start(bom_length + start.offset))?;
        let length = end_offset.map_or(u64::MAX, |end| end - start.offset);
        let mut records = Records::from_line(handle.take(length), start);
        records.advance()?;
        io::Result::Ok(records)
    };
    let mut records = open_records().map_err(|error| Diagnostic::new(path, error))?;
    let mut context = Context::new(config, Arc::from(path), format.id);
    if read_records(&mut records, format, plan, &mut context, sink)? == Dependence::Independent {
        sink.mark_segments_independent();
    }
    Ok(())
}

/// Reads the first bytes of `handle`, and rewinds it.
fn read_magic(handle: &mut std::fs::File) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    handle.by_ref().take(MAGIC_LENGTH).read_to_end(&mut magic)?;
    handle.rewind()?;
    Ok(magic)
}

/// The error for a file that starts with `head`, and is neither JSON nor a table.
fn describe_unknown_file(path: &Path, head: &str) -> Diagnostic {
    let description = if head.contains(['\0', '\u{fffd}']) {
        "neither text, an image (PNG, JPEG, WebP, BMP, GIF, TIFF) nor a container (zip, tar, gzip, \
         zstd, xlsx, Parquet)"
            .to_owned()
    } else {
        let line = head.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        format!("text that starts {:?}", &line[..line.floor_char_boundary(MAX_QUOTED_LENGTH)])
    };
    let message = format!(
        "this is {description}, which is no run that tapscope knows. {}. {}",
        super::columns::USAGE_HINT,
        plan::NATIVE_TRACE_HINT
    );
    Diagnostic::new(path, message)
}

/// Whether the steps of a record depend on other records.
#[derive(PartialEq, Eq)]
enum Dependence {
    Independent,
    Dependent,
}

fn read_records(
    records: &mut Records<impl Read + Send>,
    format: &Format,
    plan: Option<Arc<TablePlan>>,
    context: &mut Context,
    sink: &mut Sink,
) -> Result<Dependence, Diagnostic> {
    if let Some(plan) = plan {
        return read_sequence(records, &mut TableReader::new(plan), context, sink);
    }
    match format.reader {
        Reader::Rows { read, .. } => {
            read_rows(records, read, context, sink)
                .map_err(|error| context.create_diagnostic(error))?;
            Ok(Dependence::Independent)
        }
        Reader::Sequence { start, .. } => read_sequence(records, &mut *start(), context, sink),
        Reader::Directory { .. } | Reader::Text { .. } => Ok(Dependence::Dependent),
    }
}

/// Splits `raw_records` into the terminated ones and those that appended data may still extend.
fn split_unterminated<'a, 'b>(
    raw_records: &'a [RecordBytes<'b>],
) -> (&'a [RecordBytes<'b>], &'a [RecordBytes<'b>]) {
    raw_records.split_at(raw_records.partition_point(|raw| !raw.is_unterminated))
}

fn read_rows(
    records: &mut Records<impl Read + Send>,
    read: ReadRow,
    file_context: &Context,
    sink: &mut Sink,
) -> io::Result<()> {
    let read_chunk = |chunk: &[RecordBytes]| {
        let mut context = file_context.fork();
        for raw in chunk {
            context.read_record(raw, read);
        }
        (chunk[0].position(), context.take_batch())
    };
    let mut unsent = Vec::new();
    let mut unterminated_segment = None;
    let mut is_precounted = false;
    loop {
        let raw_records = records.current();
        let (terminated, unterminated) = split_unterminated(&raw_records);
        let chunk_size = terminated.len().div_ceil(2).clamp(1, CHUNK_SIZE);
        if unsent.is_empty() && terminated.len() <= 1 {
            // One appended line is not worth waking the thread pool.
            unsent.extend(terminated.chunks(1).map(read_chunk));
        } else {
            // The previous records are sent while these are parsed.
            let chunks = terminated.par_chunks(chunk_size).map(read_chunk);
            ((), unsent) = rayon::join(|| sink.send_segments(unsent), || chunks.collect());
        }
        if !unterminated.is_empty() {
            unterminated_segment = Some(read_chunk(unterminated));
        }
        if sink.step_count == 0 {
            sink.send_segments(std::mem::take(&mut unsent));
        }
        if sink.step_count > PRECOUNT_THRESHOLD && !is_precounted {
            is_precounted = true;
            if count_object_lines(&file_context.source)? > MAX_STEPS {
                return Err(io::Error::other(sink::TOO_MANY_STEPS));
            }
        }
        let has_more = records.advance();
        if sink.is_stopped() || !matches!(has_more, Ok(true)) {
            unsent.push(unterminated_segment.unwrap_or((records.end_position(), Batch::default())));
            sink.send_segments(unsent);
            return has_more.map(drop);
        }
    }
}

fn count_object_lines(path: &Path) -> io::Result<usize> {
    let mut reader = io::BufReader::with_capacity(1 << 20, file::open(path)?);
    let mut line_count = 0;
    while let Some(byte) = reader.fill_buf()?.first() {
        line_count += usize::from(*byte == b'{');
        reader.skip_until(b'\n')?;
    }
    Ok(line_count)
}

fn read_sequence(
    records: &mut Records<impl Read>,
    reader: &mut dyn RecordReader,
    context: &mut Context,
    sink: &mut Sink,
) -> Result<Dependence, Diagnostic> {
    let mut has_unterminated_record = false;
    loop {
        let raw_records = records.current();
        let (terminated, unterminated) = split_unterminated(&raw_records);
        has_unterminated_record |= !unterminated.is_empty();
        for chunk in [terminated, unterminated].into_iter().filter(|chunk| !chunk.is_empty()) {
            for raw in chunk {
                context.read_record(raw, |object, context| reader.read_record(object, context));
            }
            sink.send_segments(vec![(chunk[0].position(), context.take_batch())]);
        }
        if sink.is_stopped()
            || !records.advance().map_err(|error| context.create_diagnostic(error))?
        {
            break;
        }
    }
    if !has_unterminated_record {
        sink.send_segments(vec![(records.end_position(), Batch::default())]);
    }
    let dependence =
        if reader.is_stateless() { Dependence::Independent } else { Dependence::Dependent };
    reader.flush(context)?;
    sink.send(context.take_batch());
    Ok(dependence)
}
