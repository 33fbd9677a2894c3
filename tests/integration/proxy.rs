//! The proxy's transport, between a raw client and a raw upstream, and its place in the window.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use egui::{Key, Modifiers};
use serde_json::{Value, json};
use tapscope::{
    endpoint::{
        Api, Endpoint,
        proxy::{Proxy, ProxyConfig, ProxyEvent},
    },
    trace::Recorder,
};

use crate::support::{
    TestDirectory, base64, create_png, score_path,
    screens::{SCREEN_SIZE, write_screens},
    wait_until,
    window::Window,
};

/// Bounds a deadlock. No passing test comes near it.
const READ_TIMEOUT: Duration = Duration::from_mins(1);
const API_KEY: &str = "opaque-credential-4711";
const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// One end of a TCP connection.
struct Peer(BufReader<TcpStream>);

impl Peer {
    fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    fn connect(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    fn accept(listener: &TcpListener) -> Self {
        Self::new(listener.accept().unwrap().0)
    }

    fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    fn write_message(&mut self, head: &str, body: &[u8]) {
        self.write(
            [format!("{head}\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat(),
        );
    }

    fn write_chunk(&mut self, text: &str) {
        self.write(format!("{:x}\r\n{text}\r\n", text.len()));
    }

    /// Reads up to and including `suffix`.
    fn read_through(&mut self, suffix: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(suffix) {
            assert_ne!(self.0.read_line(&mut text).unwrap(), 0, "no {suffix:?} in {text:?}");
        }
        text
    }

    fn read_head(&mut self) -> String {
        self.read_through("\r\n\r\n")
    }

    /// Reads a message that has a `Content-Length`, and returns its head and its body.
    fn read_message(&mut self) -> (String, Vec<u8>) {
        let head = self.read_head();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        (head, body)
    }

    fn read_to_end(&mut self) -> String {
        std::io::read_to_string(&mut self.0).unwrap()
    }
}

struct Fixture {
    directory: TestDirectory,
    upstream: TcpListener,
    proxy: Proxy,
    events: Arc<Mutex<Vec<ProxyEvent>>>,
}

fn bind_upstream() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

impl Fixture {
    fn start(base_path: &str) -> Self {
        let directory = TestDirectory::new();
        let (upstream, url) = bind_upstream();
        let config = ProxyConfig {
            endpoint: Endpoint {
                api: Api::OpenaiChat,
                base_url: url + base_path,
                ..Endpoint::default()
            },
            listen_address: "127.0.0.1:0".parse().unwrap(),
            recorder: Recorder { directory: directory.path("run") },
            space: None,
            correction: None,
        };
        let events = Arc::<Mutex<Vec<ProxyEvent>>>::default();
        let sink = events.clone();
        let proxy = Proxy::start(config, move |event| sink.lock().unwrap().push(event)).unwrap();
        Self { directory, upstream, proxy, events }
    }

    fn send(&self, request_line: &str, headers: &str, body: &[u8]) -> Peer {
        send_request(self.proxy.address(), request_line, headers, body)
    }

    /// Starts a streamed response, and returns the client and the upstream.
    fn start_stream(&self) -> (Peer, Peer) {
        let mut client =
            self.send("POST /v1/chat/completions", "", &create_request(&create_png(8, 8, 0)));
        let mut upstream = Peer::accept(&self.upstream);
        upstream.read_message();
        upstream.write(STREAM_HEAD);
        client.read_head();
        (client, upstream)
    }
}

fn send_request(address: SocketAddr, request_line: &str, headers: &str, body: &[u8]) -> Peer {
    let mut client = Peer::connect(address);
    client.write_message(&format!("{request_line} HTTP/1.1\r\nhost: {address}{headers}"), body);
    client
}

fn create_request(png: &[u8]) -> Vec<u8> {
    let image = json!({"url": format!("data:image/png;base64,{}", base64(png))});
    let content =
        json!([{"type": "text", "text": "Open it"}, {"type": "image_url", "image_url": image}]);
    json!({"model": "m", "messages": [{"role": "user", "content": content}]}).to_string().into()
}

fn create_response(x: f64, y: f64) -> Vec<u8> {
    let function = json!({"name": "click", "arguments": json!({"x": x, "y": y}).to_string()});
    let call = json!({"id": format!("call-{x}-{y}"), "type": "function", "function": function});
    let message = json!({"role": "assistant", "tool_calls": [call]});
    json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).to_string().into()
}

const JSON_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";

/// Runs one exchange about `png`, and returns the client with the response unread.
fn run_exchange(address: SocketAddr, upstream: &TcpListener, png: &[u8], response: &[u8]) -> Peer {
    let headers = format!("\r\nauthorization: Bearer {API_KEY}\r\nconnection: close");
    let request_line = format!("POST /v1/chat/completions?key={API_KEY}");
    let client = send_request(address, &request_line, &headers, &create_request(png));
    let mut upstream = Peer::accept(upstream);
    upstream.read_message();
    upstream.write_message(JSON_HEAD, response);
    client
}

#[test]
fn unknown_route_passes_with_its_bytes_and_end_to_end_headers() {
    let fixture = Fixture::start("/v1");
    let body: Vec<u8> = (0..=u8::MAX).collect();
    let headers =
        "\r\nx-api-key: k\r\nconnection: x-private\r\nx-private: 1\r\nproxy-authorization: p";
    let mut client = fixture.send("PUT /other/a%2Fb?q=1&r=%20", headers, &body);

    let mut upstream = Peer::accept(&fixture.upstream);
    let (head, received_body) = upstream.read_message();
    assert!(head.starts_with("PUT /other/a%2Fb?q=1&r=%20 HTTP/1.1\r\n"), "{head}");
    assert!(head.contains(&format!("host: {}", fixture.upstream.local_addr().unwrap())), "{head}");
    assert!(
        head.contains("x-api-key: k")
            && !head.contains("authorization")
            && !head.contains("private"),
        "{head}"
    );
    assert_eq!(received_body, body);

    upstream.write_message("HTTP/1.1 307 Temporary Redirect\r\nlocation: /elsewhere", &body);
    let (head, received_body) = client.read_message();
    assert!(head.starts_with("HTTP/1.1 307") && head.contains("location: /elsewhere"), "{head}");
    assert_eq!(received_body, body);
}

#[test]
fn path_gets_the_prefix_of_the_base_url_once() {
    let fixture = Fixture::start("/gateway/v1");
    assert!(fixture.proxy.base_url().ends_with("/gateway/v1"), "{}", fixture.proxy.base_url());
    for path in ["/gateway/v1/models", "/v1/models"] {
        let _client = fixture.send(&format!("GET {path}"), "", b"");
        let head = Peer::accept(&fixture.upstream).read_head();
        assert!(head.starts_with("GET /gateway/v1/models "), "{head}");
    }
}

#[test]
fn query_of_the_base_url_is_added_unless_the_request_has_it() {
    let fixture = Fixture::start("/v1?api-version=1");
    for (query, expected) in [("a=b", "a=b&api-version=1"), ("api-version=2", "api-version=2")] {
        let _client = fixture.send(&format!("GET /v1/models?{query}"), "", b"");
        let head = Peer::accept(&fixture.upstream).read_head();
        assert!(head.starts_with(&format!("GET /v1/models?{expected} ")), "{head}");
    }
}

#[test]
fn request_body_is_forwarded_before_it_ends() {
    let fixture = Fixture::start("");
    let mut client = Peer::connect(fixture.proxy.address());
    let host = fixture.proxy.address();
    client
        .write(format!("POST /v1/x HTTP/1.1\r\nhost: {host}\r\ncontent-length: 99\r\n\r\nfirst\n"));
    assert!(Peer::accept(&fixture.upstream).read_through("first\n").contains("content-length: 99"));
}

#[test]
fn event_is_forwarded_before_the_next_one_is_sent() {
    let fixture = Fixture::start("");
    let (mut client, mut upstream) = fixture.start_stream();
    for event in [": ping\n\n", "data: {}\n\n"] {
        upstream.write_chunk(event);
        assert!(client.read_through("\n\n").contains(event));
    }
    upstream.write_chunk("");
    client.read_through("0\r\n\r\n");
}

#[test]
fn cut_stream_stays_cut() {
    let fixture = Fixture::start("");
    let (mut client, mut upstream) = fixture.start_stream();
    upstream.write_chunk("data: {\"choi");
    drop(upstream);
    assert_eq!(client.read_to_end().to_lowercase(), "c\r\ndata: {\"choi\r\n");
}

#[test]
fn upstream_is_dropped_when_the_agent_disconnects() {
    let fixture = Fixture::start("");
    let (client, mut upstream) = fixture.start_stream();
    drop(client);
    assert_eq!(upstream.read_to_end(), "");
}

#[test]
fn failed_request_is_reported_without_its_key_and_is_not_retried() {
    let fixture = Fixture::start("");
    let mut client = fixture.send(&format!("POST /v1/x?key={API_KEY}"), "", b"{}");
    Peer::accept(&fixture.upstream).read_message();
    let (head, body) = client.read_message();
    assert!(head.starts_with("HTTP/1.1 502"), "{head}");
    let texts =
        format!("{} {:?}", String::from_utf8(body).unwrap(), fixture.events.lock().unwrap());
    assert!(texts.contains("UpstreamFailed") && !texts.contains(API_KEY), "{texts}");
    fixture.upstream.set_nonblocking(true).unwrap();
    assert!(fixture.upstream.accept().is_err(), "the request was sent again");
}

#[test]
fn foreign_host_origin_and_target_are_refused() {
    let fixture = Fixture::start("");
    let own = fixture.proxy.address();
    let upstream = fixture.upstream.local_addr().unwrap();
    for head in [
        format!("GET / HTTP/1.1\r\nhost: rebound.test:{}", own.port()),
        format!("GET / HTTP/1.1\r\nhost: {upstream}"),
        format!("GET / HTTP/1.1\r\nhost: {own}\r\norigin: http://{upstream}"),
        format!("GET / HTTP/1.1\r\nhost: {own}\r\norigin: null"),
        format!("GET / HTTP/1.1\r\nhost: {own}\r\nsec-fetch-site: cross-site"),
        format!("GET http://{upstream}/ HTTP/1.1\r\nhost: {own}"),
        format!("CONNECT {upstream} HTTP/1.1\r\nhost: {own}"),
    ] {
        let mut client = Peer::connect(own);
        client.write(format!("{head}\r\n\r\n"));
        assert!(client.read_head().starts_with("HTTP/1.1 403"), "{head}");
    }
    fixture.upstream.set_nonblocking(true).unwrap();
    assert!(fixture.upstream.accept().is_err(), "a refused request was forwarded");
}

#[test]
fn compressed_bodies_pass_unchanged_and_are_recorded() {
    let fixture = Fixture::start("");
    let request = zstd::encode_all(&create_request(&create_png(80, 60, 0))[..], 1).unwrap();
    let mut response = Vec::new();
    let plain_response = create_response(5.0, 6.0);
    flate2::read::GzEncoder::new(&plain_response[..], Default::default())
        .read_to_end(&mut response)
        .unwrap();

    let mut client =
        fixture.send("POST /v1/chat/completions", "\r\ncontent-encoding: zstd", &request);
    let mut upstream = Peer::accept(&fixture.upstream);
    assert_eq!(upstream.read_message().1, request);
    upstream.write_message(&format!("{JSON_HEAD}\r\ncontent-encoding: gzip"), &response);
    assert_eq!(client.read_message().1, response);
    fixture.proxy.flush();
    let step = &score_path(fixture.directory.path("run")).run.steps[0];
    assert_eq!(step.action.points[0].to_array(), [5.0, 6.0]);
    assert_eq!(step.size, "80x60".parse().ok());
}

#[test]
fn failure_to_record_does_not_fail_the_request() {
    let fixture = Fixture::start("");
    fs::remove_dir_all(fixture.directory.path("run")).unwrap();
    fixture.directory.write("run", "a file in place of the directory");
    let response = create_response(5.0, 6.0);
    let mut client =
        run_exchange(fixture.proxy.address(), &fixture.upstream, &create_png(8, 8, 0), &response);
    assert_eq!(client.read_message().1, response);
    fixture.proxy.flush();
    let events = fixture.events.lock().unwrap();
    assert!(matches!(events[..], [ProxyEvent::RecordingFailed(_), ..]), "{events:?}");
}

#[test]
fn finished_exchange_survives_a_kill_and_no_key_is_stored() {
    let directory = TestDirectory::new();
    let (upstream, url) = bind_upstream();
    let mut command =
        directory.command(&format!("record --api openai-chat --base-url {url} --out run --json"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address =
        serde_json::from_str::<Value>(&line).unwrap()["listen"].as_str().unwrap().parse().unwrap();
    run_exchange(address, &upstream, &create_png(8, 8, 0), &create_response(5.0, 6.0))
        .read_message();
    child.kill().unwrap();
    child.wait().unwrap();

    assert_eq!(score_path(directory.path("run")).run.steps.len(), 1);
    for entry in walkdir::WalkDir::new(directory.path("run")) {
        let content = fs::read(entry.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(API_KEY));
    }
}

#[cfg(unix)]
#[test]
fn command_gets_the_base_url_and_sets_the_exit_status() {
    let directory = TestDirectory::new();
    let (_upstream, url) = bind_upstream();
    let mut command =
        directory.command(&format!("record --api openai-chat --base-url {url} --out run -- sh -c"));
    command.arg("echo $OPENAI_BASE_URL $AGENT_API_BASE $no_proxy; exit 7");
    command
        .env("AGENT_API_BASE", format!("{url}/v1/"))
        .env("NO_PROXY", "lab")
        .env_remove("no_proxy");
    let output = crate::support::CommandOutput::capture(&mut command, b"");
    output.assert_failure(7, "no action was recorded");
    let [base_url, agent_base_url, exclusions] =
        output.stdout.split_whitespace().collect::<Vec<_>>()[..]
    else {
        panic!("{output:?}");
    };
    assert!(base_url.ends_with("/v1") && !base_url.starts_with(&url), "{base_url}");
    assert_eq!([agent_base_url, exclusions], [base_url, "lab,127.0.0.1"]);
}

#[test]
fn invalid_arguments_are_rejected() {
    let directory = TestDirectory::new();
    let (_upstream, url) = bind_upstream();
    directory.write_lines("own/trace.jsonl", &[json!({"point": [1, 2]})]);
    for (arguments, expected) in [
        ("--out run --listen 0.0.0.0:0", "only to loopback"),
        ("--out run --rewrite-to pixels", "needs the model's space"),
        ("--out own", "did not write this trace"),
    ] {
        let output = directory.run(&format!("record --api anthropic --base-url {url} {arguments}"));
        output.assert_failure(2, expected);
    }
}

#[test]
fn window_follows_a_recording_and_corrects_it_on_request() {
    let directory = TestDirectory::new();
    let (upstream, url) = bind_upstream();
    directory
        .run(&format!("endpoint save lab --api openai-chat --base-url {url} --model m"))
        .assert_success();
    let clicks = write_screens(&directory, 11);
    let mut window = Window::open(&directory, &[]);
    window.click_each(&["Endpoint", "Record", "Port"]);
    window.press_shortcut(Modifiers::COMMAND, Key::A);
    window.send_event(egui::Event::Text("0".into()));
    window.press_key(Key::Enter);
    window.click_each(&["Start recording", "Copy the base URL"]);
    let base_url = window.app().recording().unwrap().base_url.clone();
    window.assert_copied(&base_url);
    let address = base_url.strip_circumfix("http://", "/v1").unwrap().parse().unwrap();
    let predict = |index: usize| {
        let point = SCREEN_SIZE.normalized_from_image(clicks[index]).round();
        let png = fs::read(directory.path(&format!("{index}.png"))).unwrap();
        let mut client = run_exchange(address, &upstream, &png, &create_response(point.x, point.y));
        client.read_to_end()
    };

    for index in 0..10 {
        predict(index);
    }
    window.wait_until("every step is shown", |window| window.app().selected_index() == Some(9));
    window.wait_for_text("Rewrite 0–1000 grid to pixels");
    window.click("Rewrite 0–1000 grid to pixels");
    let response = predict(10);
    let arguments = response.split("\\\"x\\\":").nth(1).unwrap();
    let x: f64 = arguments.split(',').next().unwrap().parse().unwrap();
    assert!((x - clicks[10].x).abs() <= 1.0, "{response}");

    window.click("Stop recording");
    wait_until("the port is closed", || TcpStream::connect(address).is_err());
}
