//! A request's body on its way to the upstream.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};

use super::capture::{BodyCopy, ExchangeCapture};

/// Yields each chunk as it arrives, and submits a copy of the whole once it has ended.
pub struct RequestBody {
    /// The chunks that were read ahead, and have not been yielded.
    buffered: VecDeque<Bytes>,
    /// `None` once it has ended.
    incoming: Option<Incoming>,
    capture: Option<(Arc<ExchangeCapture>, BodyCopy)>,
}

impl RequestBody {
    pub fn new(incoming: Incoming) -> Self {
        let incoming = Some(incoming).filter(|body| !body.is_end_stream());
        Self { buffered: VecDeque::new(), incoming, capture: None }
    }

    pub fn from_bytes(bytes: Bytes) -> Self {
        Self { buffered: [bytes].into(), incoming: None, capture: None }
    }

    /// Reads the whole body ahead, and returns its chunks, unless it is longer than `limit`.
    pub async fn read_ahead(&mut self, limit: usize) -> hyper::Result<Option<Vec<Bytes>>> {
        let mut length = 0;
        while let Some(incoming) = &mut self.incoming {
            if length > limit {
                return Ok(None);
            }
            match incoming.frame().await.transpose()? {
                Some(frame) => {
                    let chunk = frame.into_data().unwrap_or_default();
                    length += chunk.len();
                    self.buffered.push_back(chunk);
                }
                None => self.incoming = None,
            }
        }
        Ok(Some(self.buffered.iter().cloned().collect()))
    }

    pub fn capture_into(&mut self, capture: Arc<ExchangeCapture>, copy: BodyCopy) {
        self.capture = Some((capture, copy));
        self.submit_if_ended();
    }

    fn submit_if_ended(&mut self) {
        if self.is_end_stream()
            && let Some((capture, copy)) = self.capture.take()
        {
            capture.submit_request(copy);
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let body = &mut *self;
        let frame = match (body.buffered.pop_front(), &mut body.incoming) {
            (Some(chunk), _) => Some(Frame::data(chunk)),
            (None, Some(incoming)) => ready!(Pin::new(incoming).poll_frame(context)).transpose()?,
            (None, None) => None,
        };
        body.incoming.take_if(|incoming| frame.is_none() || incoming.is_end_stream());
        if let Some(((_, copy), chunk)) =
            body.capture.as_mut().zip(frame.as_ref().and_then(Frame::data_ref))
        {
            copy.push(chunk.clone());
        }
        body.submit_if_ended();
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty() && self.incoming.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let buffered_length = self.buffered.iter().map(|chunk| chunk.len() as u64).sum();
        match self.incoming.as_ref().map(|incoming| incoming.size_hint().exact()) {
            None => SizeHint::with_exact(buffered_length),
            Some(Some(length)) => SizeHint::with_exact(buffered_length + length),
            Some(None) => SizeHint::new(),
        }
    }
}
