//! Turns exchanges into the steps of a native trace.

mod episodes;
mod history;
mod lines;

mod output;
mod request;
mod response;
mod route;
mod storage;

use std::{io, num::NonZeroUsize, time::Duration};

use lru::LruCache;

use self::{
    episodes::EpisodeTracker,
    lines::Exchange,
    output::Output,
    request::Request,
    response::{Ending, Response},
    route::Route,
    storage::Storage,
};
use super::{CapturedRequest, CapturedResponse};
use crate::{geometry::Space, trace::Recorder};

/// The number of background responses that can await their retrieval.
const BACKGROUND_CAPACITY: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// A request whose response has not ended. It keeps no copy of the request's body.
pub struct PendingExchange(PendingRequest);

enum PendingRequest {
    Generate(Box<Request>),
    /// The retrieval of the stored response with this id.
    Retrieve(String),
}

pub struct ExchangeRecorder {
    storage: Storage,
    tracker: EpisodeTracker,
    /// The requests of the unfinished background responses, by response id.
    background_requests: LruCache<String, Request>,
    space: Option<Space>,
}

impl ExchangeRecorder {
    /// `space` is the space that the operator declares.
    pub fn new(recorder: Recorder, space: Option<Space>) -> Self {
        Self {
            storage: Storage::new(recorder),
            tracker: EpisodeTracker::new(),
            background_requests: LruCache::new(BACKGROUND_CAPACITY),
            space,
        }
    }

    /// Reads a request, and stores its screenshot. Returns `None` if it is no request to a model.
    pub fn begin(&mut self, request: CapturedRequest) -> io::Result<Option<PendingExchange>> {
        let pending = match Route::parse(request.path) {
            Some(Route::Generate { dialect, model }) => {
                Request::read(request.body, dialect, model, &self.tracker, &mut self.storage)?
                    .map(|request| PendingRequest::Generate(request.into()))
            }
            Some(Route::Retrieve(id)) if request.body.is_empty() => {
                Some(PendingRequest::Retrieve(id.into()))
            }
            Some(Route::Retrieve(_)) | None => None,
        };
        Ok(pending.map(PendingExchange))
    }

    /// Appends the steps of the response, and returns their number.
    pub fn finish(
        &mut self,
        pending: PendingExchange,
        captured: &CapturedResponse,
    ) -> io::Result<usize> {
        if !(200..300).contains(&captured.status) {
            return Ok(0);
        }
        match pending.0 {
            PendingRequest::Generate(request) => {
                let response = Response::read(captured, request.dialect);
                // A background response goes on after its stream is cut.
                if (response.ending == Ending::Queued
                    || response.ending == Ending::Cut && request.is_background)
                    && let Some(id) = &response.id
                {
                    self.background_requests.put(id.clone(), Request::clone(&request));
                }
                self.record(*request, &response, captured, captured.latency)
            }
            PendingRequest::Retrieve(id) => {
                let Some(request) = self.background_requests.get(&id).cloned() else {
                    return Ok(0);
                };
                let response = Response::read(captured, request.dialect);
                if response.ending > Ending::Queued {
                    self.background_requests.pop(&id);
                }
                let latency = request.start_time.elapsed();
                self.record(request, &response, captured, latency)
            }
        }
    }

    fn record(
        &mut self,
        mut request: Request,
        response: &Response,
        captured: &CapturedResponse,
        latency: Duration,
    ) -> io::Result<usize> {
        if response.ending == Ending::Queued {
            return Ok(0);
        }
        let lineage = self.tracker.resolve_request(&mut request);
        let output = Output::read(&request, response).map_err(io::Error::other)?;
        let exchange = Exchange {
            request: &request,
            response,
            captured,
            output: &output,
            space: self.space,
            latency_ms: latency.as_micros() as f64 / 1000.0,
        };
        self.tracker.record(&exchange, lineage, &mut self.storage)
    }
}
