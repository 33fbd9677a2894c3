//! Hands copies of bodies to the recording thread, so that a failure to record affects no request.

use std::{
    collections::HashMap,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use hyper::body::Bytes;
use tokio::sync::oneshot;

use super::{
    BodyFormat, CapturedRequest, CapturedResponse, ProxyEvent,
    content_encoding::{ContentEncoding, create_limit_error},
    correction::CorrectionReport,
    exchange::{MAX_REQUEST_BYTES, MAX_RESPONSE_BYTES},
    recording::{ExchangeRecorder, PendingExchange},
};

/// How long the end of a response waits for its record, so that a finished exchange survives a kill.
const COMMIT_TIMEOUT: Duration = Duration::from_millis(250);
/// The most bytes that wait for the recording thread. Later exchanges are only forwarded.
const MAX_QUEUED_BYTES: usize = 2 * MAX_REQUEST_BYTES;

pub type EventHandler = Arc<dyn Fn(ProxyEvent) + Send + Sync>;

/// The chunks of a body, which share their memory with the forwarded ones.
#[derive(Debug)]
pub struct BodyCopy {
    chunks: Vec<Bytes>,
    length: usize,
    limit: usize,
    encoding: ContentEncoding,
}

impl BodyCopy {
    pub fn for_request(encoding: ContentEncoding) -> Self {
        Self { chunks: Vec::new(), length: 0, limit: MAX_REQUEST_BYTES, encoding }
    }

    pub fn for_response(encoding: ContentEncoding) -> Self {
        Self { limit: MAX_RESPONSE_BYTES, ..Self::for_request(encoding) }
    }

    pub fn push(&mut self, chunk: Bytes) {
        self.length = self.length.saturating_add(chunk.len());
        if self.length <= self.limit {
            self.chunks.push(chunk);
        } else {
            self.chunks = Vec::new();
        }
    }

    fn retained_length(&self) -> usize {
        if self.length <= self.limit { self.length } else { 0 }
    }

    fn decode(self) -> io::Result<Vec<u8>> {
        if self.length > self.limit {
            return Err(create_limit_error(self.limit));
        }
        let body = self.chunks.concat();
        if self.encoding.is_identity() {
            return Ok(body);
        }
        Ok(self.encoding.decode(&body, self.limit)?.into_owned())
    }
}

pub struct ResponseCopy {
    pub status: u16,
    pub format: BodyFormat,
    pub body: BodyCopy,
    pub correction: Option<CorrectionReport>,
}

enum Job {
    Begin {
        id: u64,
        path: String,
        body: BodyCopy,
    },
    Finish {
        id: u64,
        response: Box<ResponseCopy>,
        latency: Duration,
        acknowledgement: oneshot::Sender<()>,
    },
    Discard {
        id: u64,
    },
    Flush(mpsc::Sender<()>),
}

impl Job {
    fn byte_count(&self) -> usize {
        match self {
            Self::Begin { body, .. } => body.retained_length(),
            Self::Finish { response, .. } => response.body.retained_length(),
            Self::Discard { .. } | Self::Flush(_) => 0,
        }
    }
}

#[derive(Default)]
struct QueueState {
    exchange_count: AtomicU64,
    queued_bytes: AtomicUsize,
    /// Set from a missed [`COMMIT_TIMEOUT`] until the thread finishes a job. No response waits then.
    is_stalled: AtomicBool,
}

/// The sending end of the recording thread, which ends when every clone is dropped.
#[derive(Clone)]
pub struct CaptureQueue {
    jobs: mpsc::Sender<Job>,
    state: Arc<QueueState>,
    report_event: EventHandler,
}

impl CaptureQueue {
    pub fn start(recorder: ExchangeRecorder, report_event: EventHandler) -> io::Result<Self> {
        let (jobs, receiver) = mpsc::channel::<Job>();
        let state = Arc::<QueueState>::default();
        let queue = Self { jobs, state: state.clone(), report_event: report_event.clone() };
        let mut worker = Worker { recorder, pending: HashMap::new(), report_event };
        std::thread::Builder::new().name("recording".into()).spawn(move || {
            for job in receiver {
                let byte_count = job.byte_count();
                let result = catch_unwind(AssertUnwindSafe(|| worker.run_job(job)))
                    .unwrap_or_else(|_| Err(io::Error::other("the recorder panicked")));
                if let Err(error) = result {
                    (worker.report_event)(ProxyEvent::RecordingFailed(error.to_string()));
                }
                state.queued_bytes.fetch_sub(byte_count, Ordering::Relaxed);
                state.is_stalled.store(false, Ordering::Relaxed);
            }
        })?;
        Ok(queue)
    }

    pub fn start_exchange(&self, path: &str) -> Arc<ExchangeCapture> {
        let id = self.state.exchange_count.fetch_add(1, Ordering::Relaxed);
        Arc::new(ExchangeCapture {
            queue: self.clone(),
            id,
            path: path.into(),
            start_time: Instant::now(),
        })
    }

    /// Blocks until the jobs so far are done, for at most `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let (sender, receiver) = mpsc::channel();
        self.push(Job::Flush(sender));
        if receiver.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
            (self.report_event)(ProxyEvent::RecordingFailed("the disk does not respond".into()));
        }
    }

    fn push(&self, job: Job) {
        let byte_count = job.byte_count();
        let queued_bytes = self.state.queued_bytes.fetch_add(byte_count, Ordering::Relaxed);
        if byte_count > 0 && queued_bytes + byte_count > MAX_QUEUED_BYTES {
            self.state.queued_bytes.fetch_sub(byte_count, Ordering::Relaxed);
            (self.report_event)(ProxyEvent::RecordingFailed("the disk is too slow".into()));
        } else if self.jobs.send(job).is_err() {
            tracing::error!("the recording thread has stopped");
        }
    }
}

/// One exchange on its way to the trace. Dropping it discards what is unfinished.
pub struct ExchangeCapture {
    queue: CaptureQueue,
    id: u64,
    path: String,
    start_time: Instant,
}

impl ExchangeCapture {
    /// The request is read while the upstream works on it.
    pub fn submit_request(&self, body: BodyCopy) {
        self.queue.push(Job::Begin { id: self.id, path: self.path.clone(), body });
    }

    /// Returns once the exchange is recorded, has failed, or has missed [`COMMIT_TIMEOUT`].
    pub async fn submit_response(&self, response: ResponseCopy) {
        if let Some(failure) =
            response.correction.as_ref().and_then(|report| report.failure.as_ref())
        {
            (self.queue.report_event)(ProxyEvent::NotCorrected(failure.to_string()));
        }
        let (acknowledgement, committed) = oneshot::channel();
        let latency = self.start_time.elapsed();
        self.queue.push(Job::Finish {
            id: self.id,
            response: response.into(),
            latency,
            acknowledgement,
        });
        let is_stalled = &self.queue.state.is_stalled;
        if !is_stalled.load(Ordering::Relaxed)
            && tokio::time::timeout(COMMIT_TIMEOUT, committed).await.is_err()
        {
            is_stalled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for ExchangeCapture {
    fn drop(&mut self) {
        self.queue.push(Job::Discard { id: self.id });
    }
}

struct Worker {
    recorder: ExchangeRecorder,
    pending: HashMap<u64, PendingExchange>,
    report_event: EventHandler,
}

impl Worker {
    fn run_job(&mut self, job: Job) -> io::Result<()> {
        match job {
            Job::Begin { id, path, body } => {
                let request = CapturedRequest { path: &path, body: &body.decode()? };
                self.pending.extend(self.recorder.begin(request)?.map(|pending| (id, pending)));
            }
            Job::Finish { id, response, latency, acknowledgement } => {
                let Some(pending) = self.pending.remove(&id) else { return Ok(()) };
                let ResponseCopy { status, format, body, correction } = *response;
                let response =
                    CapturedResponse { status, format, body: body.decode()?, latency, correction };
                let step_count = self.recorder.finish(pending, &response)?;
                drop(acknowledgement);
                (self.report_event)(ProxyEvent::Recorded { step_count });
            }
            Job::Discard { id } => drop(self.pending.remove(&id)),
            Job::Flush(acknowledgement) => drop(acknowledgement),
        }
        Ok(())
    }
}
