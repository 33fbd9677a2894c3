//! A headless Chromium on a loopback port, and a DevTools client that is independent of tapscope's.

use std::{
    fs,
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tapscope::{
    device::{Device, DeviceAddress},
    geometry::Size,
    support::runtime::block_on,
};
use tempfile::TempDir;
use tungstenite::{Message, WebSocket};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::support::wait_until;

/// Bounds a deadlocked browser. No passing test comes near it.
const REPLY_TIMEOUT: Duration = Duration::from_mins(2);
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--remote-debugging-port=0",
];

/// Kills the process when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct Client {
    socket: WebSocket<TcpStream>,
    last_request_id: u64,
}

impl Client {
    fn connect(port: u16, path: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(REPLY_TIMEOUT)).unwrap();
        let url = format!("ws://127.0.0.1:{port}{path}");
        Self { socket: tungstenite::client(url, stream).unwrap().0, last_request_id: 0 }
    }

    /// Returns the whole reply, which has a `result` or an `error`.
    fn call(&mut self, method: &str, parameters: &Value) -> Value {
        self.last_request_id += 1;
        let request = json!({"id": self.last_request_id, "method": method, "params": parameters});
        self.socket.send(Message::text(request.to_string())).unwrap();
        loop {
            let message = self.socket.read().unwrap_or_else(|error| panic!("{method}: {error}"));
            let reply: Value = serde_json::from_slice(&message.into_data()).unwrap();
            if reply["id"] == self.last_request_id {
                return reply;
            }
        }
    }
}

/// A browser with one tab. It is killed when dropped.
pub struct Chromium {
    process: Process,
    client: Mutex<Client>,
    port: u16,
    tab_id: String,
    server: MockServer,
    _profile_directory: TempDir,
}

impl Chromium {
    /// Starts a browser that shows `html` in a viewport of `viewport_size` CSS pixels.
    ///
    /// A capture is `device_scale` times as large. The browser enforces a width of at least 500.
    pub fn start(viewport_size: Size, device_scale: f64, html: &str) -> Self {
        Self::start_with_preferences(viewport_size, device_scale, html, &json!({}))
    }

    /// Like [`Self::start`], with the profile's `Preferences` file.
    pub fn start_with_preferences(
        viewport_size: Size,
        device_scale: f64,
        html: &str,
        preferences: &Value,
    ) -> Self {
        let profile_directory = TempDir::new().unwrap();
        let profile_path = profile_directory.path();
        fs::create_dir(profile_path.join("Default")).unwrap();
        fs::write(profile_path.join("Default/Preferences"), preferences.to_string()).unwrap();
        let child = Command::new("chromium")
            .args(FLAGS)
            .args(is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile_path.display()))
            .arg(format!("--force-device-scale-factor={device_scale}"))
            .arg("about:blank")
            // A killed browser leaves its temporary files behind.
            .env("TMPDIR", profile_path)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("`chromium` must be on PATH; `.ci/run` installs it");
        let process = Process(child);

        let mut endpoint = None;
        wait_until("Chromium's debugging port", || {
            let text = fs::read_to_string(profile_path.join("DevToolsActivePort"));
            endpoint = text.ok().and_then(|text| {
                let (port, path) = text.split_once('\n')?;
                Some((port.parse::<u16>().ok()?, path.trim().to_owned()))
            });
            endpoint.is_some()
        });
        let (port, browser_path) = endpoint.unwrap();
        let mut browser_client = Client::connect(port, &browser_path);
        let mut tab_id = None;
        wait_until("Chromium's first tab", || {
            let reply = browser_client.call("Target.getTargets", &json!({}));
            let mut targets = reply["result"]["targetInfos"].as_array().unwrap().iter();
            let page = targets.find(|target| target["type"] == "page");
            tab_id = page.map(|page| page["targetId"].as_str().unwrap().to_owned());
            tab_id.is_some()
        });
        let tab_id = tab_id.unwrap();
        let chromium = Self {
            process,
            client: Mutex::new(Client::connect(port, &format!("/devtools/page/{tab_id}"))),
            port,
            tab_id,
            server: block_on(MockServer::builder().start()),
            _profile_directory: profile_directory,
        };
        chromium.call("Page.enable", &json!({}));
        chromium.resize(viewport_size);
        chromium.show(html);
        chromium
    }

    pub const fn port(&self) -> u16 {
        self.port
    }

    pub fn tab_id(&self) -> &str {
        &self.tab_id
    }

    /// `http://127.0.0.1:PORT`.
    pub fn debugging_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The `--device` value of the first tab.
    pub fn serial(&self) -> String {
        format!("cdp:{}#{}", self.debugging_url(), self.tab_id)
    }

    pub fn open_device(&self) -> Arc<dyn Device> {
        let address: DeviceAddress = self.serial().parse().unwrap();
        address.create_provider().open_device(None).unwrap()
    }

    /// Runs a protocol command on the first tab, and returns its result.
    #[track_caller]
    pub fn call(&self, method: &str, parameters: &Value) -> Value {
        let mut reply = self.client.lock().unwrap().call(method, parameters);
        assert!(reply.get("error").is_none(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Evaluates `script` in the page, and awaits its value.
    #[track_caller]
    pub fn evaluate(&self, script: &str) -> Value {
        let parameters = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", &parameters);
        assert!(result.get("exceptionDetails").is_none(), "{script}: {result}");
        result["result"]["value"].take()
    }

    /// Waits until `expression` is true in the page, which may navigate meanwhile.
    #[track_caller]
    pub fn wait_for(&self, expression: &str) {
        let parameters = json!({"expression": expression});
        wait_until(expression, || {
            let reply = self.client.lock().unwrap().call("Runtime.evaluate", &parameters);
            reply["result"]["result"]["value"] == true
        });
    }

    /// Waits until the page has rendered its current state.
    pub fn wait_for_frame(&self) {
        self.evaluate("new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))");
    }

    /// Serves `html` on a loopback port, and returns its new URL.
    pub fn serve(&self, html: &str) -> String {
        let path = format!("/{:016x}", fastrand::u64(..));
        let response = ResponseTemplate::new(200).set_body_raw(html, "text/html; charset=utf-8");
        block_on(Mock::given(matchers::path(&path)).respond_with(response).mount(&self.server));
        format!("{}{path}", self.server.uri())
    }

    /// Loads `url` in the first tab, and waits until it is rendered.
    pub fn navigate(&self, url: &str) {
        self.evaluate("window.isPreviousPage = true");
        self.call("Page.navigate", &json!({"url": url}));
        self.wait_for("!window.isPreviousPage && document.readyState === 'complete'");
        self.wait_for_frame();
    }

    /// Serves `html`, and navigates to it.
    pub fn show(&self, html: &str) {
        self.navigate(&self.serve(html));
    }

    /// Resizes the real window, with no emulation.
    pub fn resize(&self, viewport_size: Size) {
        let window = self.call("Browser.getWindowForTarget", &json!({}));
        let (width, height) = (viewport_size.width(), viewport_size.height());
        let parameters = json!({"windowId": window["windowId"], "width": width, "height": height});
        self.call("Browser.setContentsSize", &parameters);
        self.wait_for_frame();
    }

    pub fn kill(&mut self) {
        self.process.0.kill().unwrap();
        self.process.0.wait().unwrap();
    }
}

/// Chromium does not start as root with its sandbox.
fn is_root() -> bool {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() == 0 }
}
