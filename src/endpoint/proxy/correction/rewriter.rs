//! Rewrites the body of one response, whole or streamed.

use std::mem;

use super::{
    BodyFormat, CorrectionFailure, CorrectionReport, converter::Converter, framing::Framer,
    stream::StreamRewriter, walk::list_response_values,
};
use crate::{
    action::apply_edits, endpoint::proxy::exchange::MAX_RESPONSE_BYTES, protocol::RawObject,
};

/// A response that needs a larger buffer passes unchanged.
pub(super) const MAX_BUFFERED_BYTES: usize = MAX_RESPONSE_BYTES;

enum Body {
    /// Before the first byte of a JSON value, which is an array if it is a stream.
    Undetermined,
    Object(Vec<u8>),
    Stream(Box<StreamRewriter>),
    PassThrough,
}

impl Body {
    fn for_stream(framer: Framer) -> Self {
        Self::Stream(StreamRewriter::new(framer).into())
    }
}

pub struct ResponseRewriter {
    converter: Converter,
    body: Body,
}

pub struct FinishedRewrite {
    /// The bytes that were held back.
    pub rest: Vec<u8>,
    pub report: CorrectionReport,
}

impl ResponseRewriter {
    pub(super) fn new(converter: Converter, format: BodyFormat) -> Self {
        let body = match format {
            BodyFormat::Json => Body::Undetermined,
            BodyFormat::ServerSentEvents => {
                Body::for_stream(Framer::ServerSentEvents(Default::default()))
            }
            BodyFormat::JsonLines => Body::for_stream(Framer::JsonLines(Vec::new())),
        };
        Self { converter, body }
    }

    /// Takes any part of the body, and returns whole events that can be sent now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        match &mut self.body {
            Body::PassThrough => chunk.into(),
            Body::Stream(stream) => stream.push_chunk(chunk, &mut self.converter),
            Body::Undetermined => {
                self.body = match chunk.trim_ascii_start().first() {
                    // Gateways send whitespace to keep the connection open.
                    None => return chunk.into(),
                    Some(b'[') => Body::for_stream(Framer::JsonArray(Default::default())),
                    Some(_) => Body::Object(Vec::new()),
                };
                self.push(chunk)
            }
            Body::Object(buffer) => {
                buffer.extend_from_slice(chunk);
                if buffer.len() <= MAX_BUFFERED_BYTES {
                    return Vec::new();
                }
                let bytes = mem::take(buffer);
                self.converter.report_failure(CorrectionFailure::BufferLimitExceeded);
                self.body = Body::PassThrough;
                bytes
            }
        }
    }

    /// Ends the body, which may have been cut.
    pub fn finish(self) -> FinishedRewrite {
        let Self { mut converter, body } = self;
        let rest = match body {
            Body::Undetermined | Body::PassThrough => Vec::new(),
            Body::Stream(stream) => stream.finish_stream(&mut converter),
            Body::Object(bytes) => {
                rewrite_object(&bytes, &mut converter).unwrap_or_else(|failure| {
                    converter.report_failure(failure);
                    bytes
                })
            }
        };
        FinishedRewrite { rest, report: converter.into_report() }
    }

    /// Gives up before the first chunk.
    pub fn abandon(mut self, failure: CorrectionFailure) -> CorrectionReport {
        self.converter.report_failure(failure);
        self.converter.into_report()
    }
}

/// Converts every value of a whole response, or none.
fn rewrite_object(bytes: &[u8], converter: &mut Converter) -> Result<Vec<u8>, CorrectionFailure> {
    let body = str::from_utf8(bytes).or(Err(CorrectionFailure::MalformedResponse))?;
    let response = RawObject::parse(body).ok_or(CorrectionFailure::MalformedResponse)?;
    if let Some(response_id) = response.get_str("id") {
        converter.register_response(&response_id);
    }
    let mut edits = Vec::new();
    for value in list_response_values(&response) {
        edits.extend(value.locate_edits(body, converter.convert_value(&value)?));
    }
    converter.commit_conversions();
    Ok(apply_edits(body, &edits).into_bytes())
}
