//! HTTP archives (HAR) of API calls.
//!
//! Only bodies are read, and a step's record is its call alone. So no header, cookie or query
//! parameter reaches a step.

use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{LogReader, ReadResult};
use crate::{
    import::{
        context::Context,
        error::RecordError,
        formats::{Format, Reader, RecordReader, start},
        records::RecordBytes,
    },
    model::{Diagnostic, SourceFormat},
    protocol::{self, RawJson, RawObject},
    support::file,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Har,
    reader: Reader::Sequence { recognize, start: start::<HarReader>, spans_files: false },
    companions: &[],
};

const REQUEST_FIELD: &str = "request.postData.text";
const RESPONSE_FIELD: &str = "response.content.text";
/// The messages of a WebSocket, as Chrome records them.
const WEBSOCKET_FIELD: &str = "_websocketmessages";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// The URL paths of the APIs contain one of these.
const API_PATHS: [&str; 6] = [
    "/v1/messages",
    "/chat/completions",
    "/v1/responses",
    ":generateContent",
    ":streamGenerateContent",
    "/v1beta/interactions",
];

fn recognize(record: &RawObject) -> bool {
    find_entries(record).is_some()
}

fn find_entries<'a>(record: &RawObject<'a>) -> Option<RawJson<'a>> {
    let log = record.get_object("log")?;
    let entries = log.get("entries").filter(|entries| entries.0.starts_with('['))?;
    let has_request =
        || entries.to_objects().first().is_some_and(|entry| entry.contains("request"));
    (log.contains("creator") || has_request()).then_some(entries)
}

#[derive(Default)]
struct HarReader {
    log: LogReader,
    call_count: usize,
    ignored_count: usize,
    /// Number of API calls that failed, or whose response body was not recorded.
    unanswered_count: usize,
}

impl RecordReader for HarReader {
    fn read_record(&mut self, record: &RawObject, context: &mut Context) -> ReadResult {
        let entries = find_entries(record).ok_or(RecordError::MissingField("log.entries"))?;
        context.read_items(record, entries, |entry, context| self.read_entry(entry, context));
        Ok(())
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.log.finish(context);
        let Self { call_count, ignored_count, unanswered_count, .. } = *self;
        if ignored_count > 0 {
            let entry_count = call_count + ignored_count;
            context.report_info(format_args!(
                "ignored {ignored_count} of {entry_count} HAR entries: not calls to a model API"
            ));
        }
        if unanswered_count > 0 {
            context.report_info(format_args!(
                "{unanswered_count} of {call_count} API calls failed or have no response body"
            ));
        }
        self.log.report_missing_clicks(&context.source.clone(), context);
        Ok(())
    }
}

impl HarReader {
    fn read_entry(&mut self, entry: &RawObject, context: &mut Context) -> ReadResult {
        let request = entry.get_object("request").unwrap_or_default();
        let url = request.get_str("url").unwrap_or_default();
        let url = url.split('?').next().unwrap_or_default();
        let has_api_path = API_PATHS.iter().any(|path| url.contains(path));
        if has_api_path && entry.contains(WEBSOCKET_FIELD) && !request.contains("postdata") {
            self.call_count += 1;
            return entry.get_objects(WEBSOCKET_FIELD).iter().try_for_each(|message| {
                let data = message.get_str("data").unwrap_or_default();
                self.log.read_record(&parse_body(data.as_bytes(), WEBSOCKET_FIELD)?, context)
            });
        }
        let is_api_call =
            has_api_path && request.get_str("method").is_none_or(|method| method == "POST");
        let body = decode_body(request.get_object("postdata"), REQUEST_FIELD);
        let body = if is_api_call { body? } else { body.unwrap_or_default() };
        let parsed = parse_body(&body, REQUEST_FIELD);
        // A relay can have any URL.
        let is_model_request = |body: &RawObject| body.contains("model") && super::recognize(body);
        if !is_api_call && !parsed.as_ref().is_ok_and(is_model_request) {
            self.ignored_count += 1;
            return Ok(());
        }
        self.call_count += 1;
        // Gemini names the model only in the URL.
        if let Some((_, rest)) = url.rsplit_once("/models/") {
            self.log.model = rest.split(':').next().map(Into::into);
        }
        self.log.screenshot.take_if(|_| body.is_empty());
        if !body.is_empty() {
            self.log.read_record(&parsed?, context)?;
        }
        let response = entry.get_object("response").unwrap_or_default();
        let has_failed = response.get_number::<u16>("status").is_some_and(|status| status >= 400);
        let body = decode_body(response.get_object("content"), RESPONSE_FIELD)?;
        if has_failed || body.is_empty() {
            self.unanswered_count += 1;
            return Ok(());
        }
        let result = self.read_response(&body, context);
        // The events before an invalid one still count.
        self.log.end_stream(context).and(result)
    }

    /// Reads one JSON object, or a stream: server-sent events, a JSON array or JSON Lines.
    fn read_response(&mut self, body: &[u8], context: &mut Context) -> ReadResult {
        let error = match parse_body(body, RESPONSE_FIELD) {
            Ok(response) => return self.log.read_record(&response, context),
            Err(error) => error,
        };
        let text = String::from_utf8_lossy(body);
        let text = text.trim();
        let events: Vec<String> = match text.bytes().next() {
            Some(b'[') => RawJson(text).to_items().iter().map(|item| item.0.into()).collect(),
            Some(b'{') => text.lines().filter(|line| !line.is_empty()).map(Into::into).collect(),
            _ => protocol::split_server_sent_events(text),
        };
        if events.is_empty() {
            return Err(error);
        }
        for event in &events {
            let event = parse_body(event.as_bytes(), RESPONSE_FIELD)?;
            if event.contains("candidates") {
                self.log.stream.push_gemini_chunk(&event);
            } else {
                self.log.read_record(&event, context)?;
            }
        }
        Ok(())
    }
}

fn create_body_error(field: &str, cause: impl ToString) -> RecordError {
    RecordError::InvalidValue { field: field.into(), message: cause.to_string() }
}

/// Parses `bytes` within the limits of a record.
fn parse_body<'a>(bytes: &'a [u8], field: &str) -> Result<RawObject<'a>, RecordError> {
    let record = RecordBytes { bytes, offset: 0, line: 1, is_unterminated: false };
    record.parse().map_err(|error| create_body_error(field, error.kind))
}

/// The bytes of a `postData` or `content` object, which are empty if it has no text.
fn decode_body(content: Option<RawObject>, field: &str) -> Result<Vec<u8>, RecordError> {
    let content = content.unwrap_or_default();
    let text = content.get_str("text").unwrap_or_default();
    if content.get_first(&["encoding", "_encoding"]) != Some(RawJson("\"base64\"")) {
        return Ok(text.into_owned().into_bytes());
    }
    // Polly.js writes a JSON array with the base64 of each network chunk.
    let chunks = serde_json::from_str(&text).unwrap_or_else(|_| vec![text.into_owned()]);
    let mut bytes = Vec::new();
    for chunk in chunks {
        let chunk: String = chunk.split_ascii_whitespace().collect();
        (BASE64_STANDARD.decode_vec(chunk, &mut bytes))
            .map_err(|error| create_body_error(field, format_args!("invalid base64: {error}")))?;
    }
    decompress(bytes).map_err(|error| create_body_error(field, error))
}

/// Some recorders keep a body in its content encoding.
fn decompress(bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let decoder: Box<dyn Read> = if bytes.starts_with(GZIP_MAGIC) {
        Box::new(flate2::read::MultiGzDecoder::new(&*bytes))
    } else if bytes.starts_with(ZSTD_MAGIC) {
        Box::new(zstd::Decoder::new(&*bytes)?)
    } else {
        return Ok(bytes);
    };
    let mut decompressed = Vec::new();
    decoder.take(file::MAX_RECORD_BYTES + 1).read_to_end(&mut decompressed)?;
    if decompressed.len() as u64 > file::MAX_RECORD_BYTES {
        return Err(file::create_size_limit_error());
    }
    Ok(decompressed)
}
