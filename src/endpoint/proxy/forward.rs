//! Forwards one HTTP request, and streams its response back.

use std::{error::Error, sync::Arc};

use futures_util::stream;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::{Bytes, Frame, Incoming},
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue},
};
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    BodyFormat, CapturedRequest, ProxyEvent,
    capture::{BodyCopy, ExchangeCapture, ResponseCopy},
    content_encoding::ContentEncoding,
    correction::{CorrectionFailure, PreparedRequest, ResponseRewriter},
    exchange::MAX_REQUEST_BYTES,
    headers::{get_content_type, remove_connection_headers},
    request_body::RequestBody,
    server::Shared,
};
use crate::support::redaction;

pub type ProxyResponse = Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// A response of the proxy itself, in a form that every SDK shows as an error.
pub fn create_error_response(status: StatusCode, message: &str) -> ProxyResponse {
    let error = json!({"type": "proxy_error", "message": format!("tapscope record: {message}")});
    let body = json!({"type": "error", "error": error}).to_string();
    let mut response =
        Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn report_upstream_error(shared: &Shared, error: reqwest::Error) -> ProxyResponse {
    // The URL's query can hold a key.
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    let origin = shared.upstream.base_url.origin().ascii_serialization();
    let message = redaction::redact(&format!("{origin}: {}", causes.join(": "))).into_owned();
    let response = create_error_response(StatusCode::BAD_GATEWAY, &message);
    (shared.report_event)(ProxyEvent::UpstreamFailed(message));
    response
}

pub async fn forward_request(
    shared: Arc<Shared>,
    request: Request<Incoming>,
) -> hyper::Result<ProxyResponse> {
    let (mut parts, incoming) = request.into_parts();
    remove_connection_headers(&mut parts.headers);
    let path = parts.uri.path();
    let mut body = RequestBody::new(incoming);
    let capture = shared.captures.start_exchange(path);
    let mut prepared = None;
    if !is_upload(&parts.headers) {
        if shared.corrector.is_active() {
            prepared =
                Some(prepare_correction(&shared, path, &mut parts.headers, &mut body).await?);
        }
        let copy = BodyCopy::for_request(ContentEncoding::from_headers(&parts.headers));
        body.capture_into(capture.clone(), copy);
    }
    let url = shared.upstream.resolve(&parts.uri);
    let request = shared.upstream.client.request(parts.method, url).headers(parts.headers);
    Ok(match request.body(reqwest::Body::wrap(body)).send().await {
        Ok(response) => relay_response(&shared, response, Some(capture), prepared),
        Err(error) => report_upstream_error(&shared, error),
    })
}

/// Whether the body is a file, which is neither copied nor corrected.
fn is_upload(headers: &HeaderMap) -> bool {
    let content_type = get_content_type(headers);
    let prefixes = ["multipart/", "image/", "audio/", "video/", "application/octet-stream"];
    prefixes.iter().any(|prefix| content_type.starts_with(prefix))
}

/// Reads the request, and restores the model's own numbers in its history.
async fn prepare_correction(
    shared: &Arc<Shared>,
    path: &str,
    headers: &mut HeaderMap,
    body: &mut RequestBody,
) -> hyper::Result<PreparedRequest> {
    let chunks = body.read_ahead(MAX_REQUEST_BYTES).await?;
    let encoding = ContentEncoding::from_headers(headers);
    let (corrector, path) = (shared.corrector.clone(), path.to_owned());
    let prepare = move || {
        let bytes = chunks?.concat();
        let body = &encoding.decode(&bytes, MAX_REQUEST_BYTES).ok()?;
        Some(corrector.prepare_request(CapturedRequest { path: &path, body }))
    };
    let prepared = tokio::task::spawn_blocking(prepare).await.ok().flatten();
    let mut prepared = prepared.unwrap_or_else(|| shared.corrector.prepare_unreadable_request());
    if let Some(restored) = prepared.take_restored_body() {
        headers.remove(CONTENT_ENCODING);
        headers.insert(CONTENT_LENGTH, restored.len().into());
        *body = RequestBody::from_bytes(restored.into());
    }
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    Ok(prepared)
}

/// Copies a response for the trace, and corrects it, as its chunks pass.
pub struct ResponseFilter {
    capture: Arc<ExchangeCapture>,
    copy: ResponseCopy,
    rewriter: Option<ResponseRewriter>,
}

impl ResponseFilter {
    pub fn new(
        shared: &Shared,
        capture: Arc<ExchangeCapture>,
        prepared: Option<PreparedRequest>,
        status: StatusCode,
        format: BodyFormat,
        encoding: ContentEncoding,
    ) -> Self {
        let prepared = prepared.filter(|_| status.is_success());
        let mut rewriter =
            prepared.and_then(|prepared| shared.corrector.start_response(prepared, format));
        let compressed = rewriter.take_if(|_| !encoding.is_identity());
        let correction =
            compressed.map(|rewriter| rewriter.abandon(CorrectionFailure::CompressedResponse));
        let body = BodyCopy::for_response(encoding);
        Self {
            capture,
            copy: ResponseCopy { status: status.as_u16(), format, body, correction },
            rewriter,
        }
    }

    pub fn is_rewriting(&self) -> bool {
        self.rewriter.is_some()
    }

    /// Returns the bytes to send to the agent now.
    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        // A chunk can keep a much larger read buffer allocated.
        self.copy.body.push(Bytes::copy_from_slice(&chunk));
        match &mut self.rewriter {
            Some(rewriter) => rewriter.push(&chunk).into(),
            None => chunk,
        }
    }

    /// Records the exchange, and returns the bytes that were held back.
    pub async fn finish(mut self) -> Bytes {
        let mut rest = Bytes::new();
        if let Some(finished) = self.rewriter.map(ResponseRewriter::finish) {
            rest = finished.rest.into();
            self.copy.correction = Some(finished.report);
        }
        self.capture.submit_response(self.copy).await;
        rest
    }
}

pub fn relay_response(
    shared: &Shared,
    mut upstream: reqwest::Response,
    capture: Option<Arc<ExchangeCapture>>,
    prepared: Option<PreparedRequest>,
) -> ProxyResponse {
    let status = upstream.status();
    let mut headers = std::mem::take(upstream.headers_mut());
    remove_connection_headers(&mut headers);
    let format = BodyFormat::from_content_type(get_content_type(&headers));
    let filter = capture.zip(format).map(|(capture, format)| {
        let encoding = ContentEncoding::from_headers(&headers);
        ResponseFilter::new(shared, capture, prepared, status, format, encoding)
    });
    if filter.as_ref().is_some_and(ResponseFilter::is_rewriting) {
        headers.remove(CONTENT_LENGTH);
    }
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(pump_body(upstream, filter, sender));
    let frames = stream::unfold(receiver, async |mut receiver| {
        let chunk = receiver.recv().await?;
        if chunk.is_err() {
            // hyper discards what it has not flushed when a body fails.
            tokio::task::yield_now().await;
        }
        Some((chunk.map(Frame::data), receiver))
    });
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// Passes each chunk on. The end of the body, clean or not, follows the record of the exchange.
async fn pump_body(
    mut upstream: reqwest::Response,
    mut filter: Option<ResponseFilter>,
    sender: mpsc::Sender<reqwest::Result<Bytes>>,
) {
    let mut last_chunk = Bytes::new();
    let error = loop {
        let chunk = tokio::select! {
            chunk = upstream.chunk() => chunk,
            () = sender.closed() => break None,
        };
        let chunk = match (chunk, &mut filter) {
            (Ok(Some(chunk)), Some(filter)) => filter.push(chunk),
            (Ok(Some(chunk)), None) => chunk,
            (ended, _) => break ended.err(),
        };
        // A client that knows the length is finished with the last byte.
        if upstream.content_length() == Some(0) {
            last_chunk = chunk;
            break None;
        }
        if !chunk.is_empty() && sender.send(Ok(chunk)).await.is_err() {
            break None;
        }
    };
    drop(upstream);
    let rest = match filter {
        Some(filter) => filter.finish().await,
        None => Bytes::new(),
    };
    let chunks = [last_chunk, rest].into_iter().filter(|chunk| !chunk.is_empty());
    for item in chunks.map(Ok).chain(error.map(Err)) {
        if sender.send(item).await.is_err() {
            break;
        }
    }
}
