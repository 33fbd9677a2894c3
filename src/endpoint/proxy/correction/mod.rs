//! Converts the points in responses, and restores the model's own numbers in later requests.
//!
//! Only coordinate literals change. Scroll deltas do not, since their unit may be wheel clicks.
//! Coordinates in prose are converted only if the request declares no tools.

mod converter;
mod events;
mod framing;
mod history;
mod request;
mod rewriter;
mod stream;
mod value;
mod walk;

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lru::LruCache;
pub use request::PreparedRequest;
pub use rewriter::{FinishedRewrite, ResponseRewriter};

use self::{converter::Converter, history::History, request::RequestContext};
use super::{BodyFormat, CapturedRequest};
use crate::{
    action::RewriteError,
    geometry::{Model, Point, Space},
};

/// The number of response ids, and of conversations, that are remembered.
const MAX_ID_COUNT: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Correction {
    /// The space that the model predicts in.
    pub model_space: Space,
    /// The space that the agent reads points in.
    pub agent_space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RewrittenPoint {
    /// As [`crate::action::parse_all`] reads it from the model's response.
    pub original: Point<Model>,
    /// As that reads it from what the agent received.
    pub rewritten: Point<Model>,
}

/// Why a response, or a part of a streamed one, passed unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CorrectionFailure {
    #[error("the upstream compressed it, although it was asked not to")]
    CompressedResponse,
    #[error("its request is too long, or is not valid JSON")]
    UnreadableRequest,
    #[error("its request has no screenshot, and continues no response that had one")]
    MissingScreenshot,
    #[error("the screenshot is a URL or a file id, so its size is unknown")]
    RemoteScreenshot,
    #[error("the size of the screenshot cannot be read: {0}")]
    UnreadableScreenshot(String),
    #[error("the space does not apply to the screenshot: {0}")]
    InapplicableSpace(String),
    #[error("the body or one of its events is not a JSON object")]
    MalformedResponse,
    #[error("the arguments of a tool call are not valid JSON")]
    MalformedArguments,
    #[error("the arguments of a tool call are streamed as `partialArgs`")]
    PartialArguments,
    #[error("the stream ended inside an event, a tool call or a text")]
    IncompleteStream,
    #[error("more than {} MiB of it would have to be buffered", rewriter::MAX_BUFFERED_BYTES >> 20)]
    BufferLimitExceeded,
    #[error(transparent)]
    Rewrite(#[from] RewriteError),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CorrectionReport {
    pub correction: Correction,
    /// Each point once, however many copies of its call the response has.
    pub points: Vec<RewrittenPoint>,
    /// The first failure. In a stream, `points` may have been sent in spite of it.
    pub failure: Option<CorrectionFailure>,
}

/// The correction in use, and the calls that it has rewritten. Every connection shares one.
#[derive(Default)]
pub struct Corrector {
    state: Mutex<State>,
}

struct State {
    correction: Option<Correction>,
    history: History,
    /// The context of each response and server-side conversation, by the hash of its id.
    contexts: LruCache<u64, RequestContext>,
}

impl Default for State {
    fn default() -> Self {
        let contexts = LruCache::sparse(MAX_ID_COUNT);
        Self { correction: None, history: History::default(), contexts }
    }
}

impl Corrector {
    /// With `None`, responses pass unchanged, and earlier calls are still restored.
    pub fn set_correction(&self, correction: Option<Correction>) {
        self.lock_state().correction = correction;
    }

    /// Whether requests must be read before they are forwarded.
    pub fn is_active(&self) -> bool {
        let state = self.lock_state();
        state.correction.is_some() || !state.history.is_empty()
    }

    pub fn prepare_request(&self, request: CapturedRequest) -> PreparedRequest {
        PreparedRequest::read(self, request)
    }

    /// Stands for a request that is too long, or that cannot be decompressed.
    pub fn prepare_unreadable_request(&self) -> PreparedRequest {
        PreparedRequest::from_context(RequestContext::from_failure(
            CorrectionFailure::UnreadableRequest,
        ))
    }

    /// Returns `None` if no correction is in use, or the request was not to a model.
    pub fn start_response(
        self: &Arc<Self>,
        request: PreparedRequest,
        format: BodyFormat,
    ) -> Option<ResponseRewriter> {
        let correction = self.lock_state().correction?;
        let converter =
            Converter::new(self.clone(), correction, request.context?, request.occurrence_counts);
        Some(ResponseRewriter::new(converter, format))
    }

    fn find_context(&self, id: &str) -> Option<RequestContext> {
        self.lock_state().contexts.get(&history::compute_hash(id)).cloned()
    }

    fn store_context(&self, id: &str, context: &RequestContext) {
        self.lock_state().contexts.put(history::compute_hash(id), context.clone());
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
