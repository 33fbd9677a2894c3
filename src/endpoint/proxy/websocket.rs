//! Relays a WebSocket, and treats each `response.create` and its events as one exchange.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Empty};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONNECTION, HeaderValue, SEC_WEBSOCKET_EXTENSIONS, UPGRADE},
};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use tokio_tungstenite::WebSocketStream;
use tungstenite::{
    Message,
    protocol::{Role, WebSocketConfig},
};

use super::{
    BodyFormat, CapturedRequest,
    capture::BodyCopy,
    content_encoding::ContentEncoding,
    exchange::MAX_REQUEST_BYTES,
    forward::{ProxyResponse, ResponseFilter, relay_response, report_upstream_error},
    headers::remove_connection_headers,
    server::Shared,
};
use crate::protocol::RawObject;

const REQUEST_EVENT: &str = "response.create";
const FINAL_EVENTS: [&str; 4] =
    ["response.completed", "response.incomplete", "response.failed", "error"];
/// The field that names one of several interleaved sequences of responses.
const LANE_FIELD: &str = "stream_id";

pub async fn forward_upgrade(shared: Arc<Shared>, mut request: Request<Incoming>) -> ProxyResponse {
    let mut headers = request.headers().clone();
    remove_connection_headers(&mut headers);
    // Compressed messages could not be read.
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    let url = shared.upstream.resolve(request.uri());
    let upstream = match shared.upstream.upgrade_client.get(url).headers(headers).send().await {
        Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => response,
        Ok(response) => return relay_response(&shared, response, None, None),
        Err(error) => return report_upstream_error(&shared, error),
    };
    let mut response = Response::new(Empty::new().map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = upstream.status();
    response.headers_mut().clone_from(upstream.headers());

    let agent = hyper::upgrade::on(&mut request);
    let session = Session { path: request.uri().path().into(), shared, lanes: Mutex::default() };
    tokio::spawn(async move {
        let relay = session.relay(agent, upstream);
        if let Some(Err(error)) = session.shared.shutdown.run_until_cancelled(relay).await {
            tracing::debug!(%error, "the WebSocket ended");
        }
        for filter in session.lanes.into_inner().into_values().flatten() {
            filter.finish().await;
        }
    });
    response
}

struct Session {
    shared: Arc<Shared>,
    path: String,
    /// The unfinished responses of each lane, oldest first.
    lanes: Mutex<HashMap<Option<String>, VecDeque<ResponseFilter>>>,
}

/// The fields by which a message is routed.
struct Envelope {
    type_name: String,
    lane: Option<String>,
}

impl Envelope {
    fn parse(message: &Message) -> Option<Self> {
        let Message::Text(text) = message else { return None };
        let event = RawObject::parse(text)?;
        Some(Self {
            type_name: event.type_name().into(),
            lane: event.get_text(LANE_FIELD).map(Into::into),
        })
    }
}

impl Session {
    /// Returns when either side ends. Dropping the sockets then cuts the other side.
    async fn relay(
        &self,
        agent: hyper::upgrade::OnUpgrade,
        upstream: reqwest::Response,
    ) -> anyhow::Result<()> {
        let limit = Some(MAX_REQUEST_BYTES);
        let config = Some(WebSocketConfig::default().max_message_size(limit).max_frame_size(limit));
        let upstream =
            WebSocketStream::from_raw_socket(upstream.upgrade().await?, Role::Client, config).await;
        let agent =
            WebSocketStream::from_raw_socket(TokioIo::new(agent.await?), Role::Server, config)
                .await;
        let (mut to_upstream, mut from_upstream) = upstream.split();
        let (mut to_agent, mut from_agent) = agent.split();
        // Each socket answers its own pings.
        let is_relayed =
            |message: &Message| !matches!(message, Message::Ping(_) | Message::Pong(_));
        let relay_requests = async {
            while let Some(message) = from_agent.next().await.transpose()? {
                if is_relayed(&message) {
                    to_upstream.send(self.filter_request(message).await).await?;
                }
            }
            anyhow::Ok(())
        };
        let relay_events = async {
            while let Some(message) = from_upstream.next().await.transpose()? {
                if is_relayed(&message) {
                    for message in self.filter_event(message).await {
                        to_agent.send(message).await?;
                    }
                }
            }
            anyhow::Ok(())
        };
        tokio::select! {
            result = relay_requests => result,
            result = relay_events => result,
        }
    }

    async fn filter_request(&self, mut message: Message) -> Message {
        let Some(envelope) =
            Envelope::parse(&message).filter(|envelope| envelope.type_name == REQUEST_EVENT)
        else {
            return message;
        };
        let corrector = &self.shared.corrector;
        let mut prepared = corrector.is_active().then(|| {
            corrector.prepare_request(CapturedRequest {
                path: &self.path,
                body: &message.clone().into_data(),
            })
        });
        if let Some(restored) = prepared.as_mut().and_then(|prepared| prepared.take_restored_body())
        {
            message = Message::text(String::from_utf8_lossy_owned(restored));
        }
        let capture = self.shared.captures.start_exchange(&self.path);
        let mut copy = BodyCopy::for_request(ContentEncoding::default());
        copy.push(message.clone().into_data());
        capture.submit_request(copy);
        let (format, encoding) = (BodyFormat::JsonLines, ContentEncoding::default());
        let filter =
            ResponseFilter::new(&self.shared, capture, prepared, StatusCode::OK, format, encoding);
        self.lanes.lock().await.entry(envelope.lane).or_default().push_back(filter);
        message
    }

    /// Returns the messages to send to the agent now.
    async fn filter_event(&self, message: Message) -> Vec<Message> {
        let Some(Envelope { type_name, lane }) = Envelope::parse(&message) else {
            return vec![message];
        };
        let mut lanes = self.lanes.lock().await;
        let Some(responses) = lanes.get_mut(&lane) else { return vec![message] };
        let Some(filter) = responses.front_mut() else { return vec![message] };
        let is_rewriting = filter.is_rewriting();
        let mut output = filter.push(to_json_line(&message)).to_vec();
        if let Some(filter) = responses.pop_front_if(|_| FINAL_EVENTS.contains(&type_name.as_str()))
        {
            lanes.retain(|_, responses| !responses.is_empty());
            drop(lanes);
            output.extend(filter.finish().await);
        }
        if !is_rewriting {
            return vec![message];
        }
        String::from_utf8_lossy(&output).lines().map(Message::text).collect()
    }
}

/// In JSON, a line break can only be whitespace.
fn to_json_line(message: &Message) -> Bytes {
    (message.to_text().unwrap_or_default().replace(['\n', '\r'], " ") + "\n").into()
}
