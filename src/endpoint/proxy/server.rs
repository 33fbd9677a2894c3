//! Starts and stops the proxy, and accepts its connections.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use hyper::{Request, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::DropGuard;

use super::{
    Correction, ProxyError, ProxyEvent,
    capture::{CaptureQueue, EventHandler},
    correction::Corrector,
    exchange::MAX_RESPONSE_BYTES,
    forward::{ProxyResponse, create_error_response, forward_request},
    guard::{check_request, is_loopback_url},
    headers::is_websocket_upgrade,
    recording::ExchangeRecorder,
    upstream::Upstream,
    websocket::forward_upgrade,
};
use crate::{
    endpoint::Endpoint,
    geometry::Space,
    protocol::RawObject,
    support::{CancellationToken, runtime},
    trace::Recorder,
};

/// The delay after a failed `accept`, such as when no file descriptor is free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct ProxyConfig {
    /// The upstream. Its model and its key are not used.
    pub endpoint: Endpoint,
    /// Port 0 takes any free port.
    pub listen_address: SocketAddr,
    pub recorder: Recorder,
    /// The space that the trace declares.
    pub space: Option<Space>,
    pub correction: Option<Correction>,
}

/// What every connection uses.
pub(super) struct Shared {
    pub upstream: Upstream,
    pub captures: CaptureQueue,
    pub corrector: Arc<Corrector>,
    pub report_event: EventHandler,
    pub shutdown: CancellationToken,
    address: SocketAddr,
}

/// A running proxy. Dropping it closes the port and cuts every connection.
pub struct Proxy {
    shared: Arc<Shared>,
    _shutdown: DropGuard,
}

impl Proxy {
    /// Blocks until the proxy is listening.
    pub fn start(
        config: ProxyConfig,
        report_event: impl Fn(ProxyEvent) + Send + Sync + 'static,
    ) -> Result<Self, ProxyError> {
        let ProxyConfig { endpoint, listen_address, recorder, space, correction } = config;
        if !listen_address.ip().is_loopback() {
            return Err(ProxyError::NotLoopback(listen_address));
        }
        let upstream = Upstream::new(&endpoint)?;
        let to_bind_error = |source| ProxyError::Bind { address: listen_address, source };
        let listener =
            runtime::block_on(TcpListener::bind(listen_address)).map_err(to_bind_error)?;
        let address = listener.local_addr().map_err(to_bind_error)?;
        if is_loopback_url(&upstream.base_url, address.port()) {
            return Err(ProxyError::UpstreamIsProxy(address));
        }
        let directory = recorder.directory.clone();
        let to_directory_error =
            |source| ProxyError::Directory { directory: directory.clone(), source };
        fs::create_dir_all(&directory).map_err(to_directory_error)?;
        if has_foreign_trace(&recorder).map_err(to_directory_error)? {
            return Err(ProxyError::ForeignTrace(recorder.trace_path()));
        }
        let report_event: EventHandler = Arc::new(report_event);
        let captures =
            CaptureQueue::start(ExchangeRecorder::new(recorder, space), report_event.clone())
                .map_err(to_directory_error)?;
        let corrector = Arc::new(Corrector::default());
        corrector.set_correction(correction);
        let shutdown = CancellationToken::new();
        let _shutdown = shutdown.clone().drop_guard();
        let shared =
            Arc::new(Shared { upstream, captures, corrector, report_event, shutdown, address });
        runtime::spawn(accept_connections(shared.clone(), listener));
        Ok(Self { shared, _shutdown })
    }

    /// The base URL to give the agent.
    pub fn base_url(&self) -> String {
        self.shared.upstream.format_proxy_url(self.shared.address)
    }

    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    /// The names and values of the environment variables that send an agent through the proxy.
    pub fn list_variables(&self) -> Vec<(String, String)> {
        self.shared.upstream.list_variables(self.shared.address)
    }

    /// Applies to the requests that start after this call.
    pub fn set_correction(&self, correction: Option<Correction>) {
        self.shared.corrector.set_correction(correction);
    }

    /// Blocks until every finished exchange is recorded.
    pub fn flush(&self) {
        self.shared.captures.flush(FLUSH_TIMEOUT);
    }
}

/// Whether the directory has a trace that tapscope did not write, which must not be changed.
fn has_foreign_trace(recorder: &Recorder) -> io::Result<bool> {
    if !recorder.trace_path().is_file() {
        return Ok(false);
    }
    let file = File::open(recorder.trace_path())?.take(MAX_RESPONSE_BYTES as u64);
    let mut first_line = String::new();
    BufReader::new(file).read_line(&mut first_line)?;
    Ok(match RawObject::parse(&first_line) {
        Some(line) => !line.contains("tapscope"),
        // A killed recording can leave an unfinished line.
        None => first_line.ends_with('\n'),
    })
}

async fn accept_connections(shared: Arc<Shared>, listener: TcpListener) {
    while let Some(accepted) = shared.shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => runtime::spawn(serve_connection(shared.clone(), stream)),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn serve_connection(shared: Arc<Shared>, stream: TcpStream) {
    if let Err(error) = stream.set_nodelay(true) {
        tracing::debug!(%error, "cannot disable Nagle's algorithm");
    }
    let service = service_fn(|request| handle_request(shared.clone(), request));
    let connection = http1::Builder::new()
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    if let Some(Err(error)) = shared.shutdown.run_until_cancelled(connection.with_upgrades()).await
    {
        tracing::debug!(%error, "a connection ended");
    }
}

async fn handle_request(
    shared: Arc<Shared>,
    request: Request<Incoming>,
) -> hyper::Result<ProxyResponse> {
    if let Err(refusal) = check_request(&request, shared.address.port()) {
        Ok(create_error_response(StatusCode::FORBIDDEN, &refusal.to_string()))
    } else if is_websocket_upgrade(request.headers()) {
        Ok(forward_upgrade(shared, request).await)
    } else {
        forward_request(shared, request).await
    }
}
