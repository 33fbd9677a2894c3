//! A mock model endpoint on loopback, with a synchronous interface to `wiremock`.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

pub const APIS: [&str; 4] = ["anthropic", "openai-chat", "openai-responses", "gemini"];

/// Longer than any test, so the client always times out or is killed first.
const HANG_DURATION: Duration = Duration::from_hours(24);
/// Coordinates in a reasoning block, which the client must not take for the prediction.
const DECOY_REASONING: &str = "(1, 1)";
const INPUT_TOKEN_COUNT: u32 = 100;
const RED: [u8; 3] = [255, 0, 0];

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers, in lowercase.
    pub head: String,
    /// `Null` if the body is not JSON.
    pub body: Value,
    /// Zero-based index in order of arrival.
    pub number: usize,
    /// Arrival time.
    pub at: Instant,
}

pub enum Answer {
    /// The status code, additional `name: value` header lines, and the body.
    Reply(u16, String, String),
    /// Keeps the connection open and never responds.
    Hang,
}

impl Answer {
    pub fn ok(body: Value) -> Self {
        Self::Reply(200, String::new(), body.to_string())
    }

    fn into_template(self) -> ResponseTemplate {
        match self {
            Self::Reply(status, header_lines, body) => {
                let headers = header_lines.lines().map(|line| line.split_once(": ").unwrap());
                ResponseTemplate::new(status).append_headers(headers).set_body_bytes(body)
            }
            Self::Hang => ResponseTemplate::new(200).set_delay(HANG_DURATION),
        }
    }
}

impl Request {
    fn new(request: &wiremock::Request, index: usize) -> Self {
        let mut head = format!("{} {}", request.method, request.url.path());
        if let Some(query) = request.url.query() {
            head += &format!("?{query}");
        }
        head += " HTTP/1.1\r\n";
        for (name, value) in &request.headers {
            head += &format!("{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes()));
        }
        Self {
            head: head.to_lowercase(),
            body: request.body_json().unwrap_or_default(),
            number: index,
            at: Instant::now(),
        }
    }

    /// Decodes the request's image, which in every API is the longest token without a space.
    pub fn image(&self) -> Vec<u8> {
        let body = self.body.to_string();
        let tokens = body.split(['"', ',']).filter(|token| !token.contains(' '));
        BASE64_STANDARD.decode(tokens.max_by_key(|token| token.len()).unwrap()).unwrap()
    }

    /// Builds a response in this request's API.
    ///
    /// An object becomes the arguments of a call to the `tap` tool; a string becomes text.
    pub fn reply(&self, content: Value) -> Answer {
        let path = self.head.split(' ').nth(1).unwrap();
        let body = match path {
            "/v1/messages" => create_anthropic_body(&content),
            "/v1/chat/completions" => create_chat_body(&content),
            "/v1/responses" => create_responses_body(&content),
            _ if path.ends_with(":generatecontent") => create_gemini_body(&content),
            _ => return Answer::Reply(404, String::new(), format!("unknown path {path}")),
        };
        Answer::ok(body)
    }

    /// Responds with the center of the image's red rectangle, times `scale_for_width(width)`.
    pub fn point_at_red(&self, scale_for_width: impl Fn(u32) -> f64) -> Answer {
        let image = image::load_from_memory(&self.image()).unwrap().into_rgb8();
        let mut red_pixels = image.enumerate_pixels().filter(|(_, _, pixel)| pixel.0 == RED);
        let top_left = red_pixels.next().expect("the image has no red pixel");
        let (left, top, _) = top_left;
        let (right, bottom, _) = red_pixels.last().unwrap_or(top_left);
        let scale = scale_for_width(image.width());
        let x = (f64::from(left + right + 1) / 2.0 * scale).round();
        let y = (f64::from(top + bottom + 1) / 2.0 * scale).round();
        self.reply(format!("({x}, {y})").into())
    }
}

fn create_anthropic_body(content: &Value) -> Value {
    let block = if content.is_object() {
        json!({"type": "tool_use", "name": "tap", "input": content})
    } else {
        json!({"type": "text", "text": content})
    };
    json!({
        "content": [{"type": "thinking", "thinking": DECOY_REASONING}, block],
        "usage": {"input_tokens": 1, "cache_read_input_tokens": INPUT_TOKEN_COUNT - 1},
    })
}

fn create_chat_body(content: &Value) -> Value {
    let message = if content.is_object() {
        let function = json!({"name": "tap", "arguments": content.to_string()});
        json!({"content": null, "tool_calls": [{"function": function}]})
    } else {
        json!({"content": content})
    };
    json!({"choices": [{"message": message}], "usage": {"prompt_tokens": INPUT_TOKEN_COUNT}})
}

fn create_responses_body(content: &Value) -> Value {
    let item = if content.is_object() {
        json!({"type": "function_call", "name": "tap", "arguments": content.to_string()})
    } else {
        json!({"type": "message", "content": [{"type": "output_text", "text": content}]})
    };
    json!({
        "error": null,
        "output": [{"type": "reasoning"}, item],
        "usage": {"input_tokens": INPUT_TOKEN_COUNT},
    })
}

fn create_gemini_body(content: &Value) -> Value {
    let part = if content.is_object() {
        json!({"functionCall": {"name": "tap", "args": content}})
    } else {
        json!({"text": content})
    };
    json!({
        "candidates": [{"content": {"parts": [{"text": DECOY_REASONING, "thought": true}, part]}}],
        "usageMetadata": {"promptTokenCount": INPUT_TOKEN_COUNT},
    })
}

/// Listens until it is dropped.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _mock_server: MockServer,
}

impl Server {
    /// Starts a server. `handler` runs for one request at a time, so it must not block.
    pub fn new(handler: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let request_log = Arc::clone(&requests);
        let mock = Mock::given(matchers::any()).respond_with(move |request: &wiremock::Request| {
            let mut request_log = request_log.lock().unwrap();
            let request = Request::new(request, request_log.len());
            request_log.push(request.clone());
            drop(request_log);
            handler(&request).into_template()
        });
        // `block_on` panics on a thread that is already inside a runtime, as an async test's is.
        let mock_server = thread::spawn(|| start_mock_server(mock)).join().unwrap();
        Self { url: mock_server.uri(), requests, _mock_server: mock_server }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn start_mock_server(mock: Mock) -> MockServer {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        // The builder bypasses wiremock's pool, which would hand one test's port to the next.
        let mock_server = MockServer::builder().disable_request_recording().start().await;
        mock_server.register(mock).await;
        mock_server
    })
}
