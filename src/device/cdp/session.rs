//! One WebSocket connection to a tab.

use std::{
    borrow::Cow,
    fmt, io,
    net::{TcpStream, ToSocketAddrs},
    sync::LazyLock,
    time::{Duration, Instant},
};

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tungstenite::{HandshakeError, Message, WebSocket, protocol::WebSocketConfig};

use super::CdpError;

/// The isolated world of every script. A page cannot see or alter its globals.
pub const WORLD_NAME: &str = "tapscope";
/// A capture or a snapshot arrives as one frame.
const MAX_MESSAGE_SIZE: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct TabAddress {
    /// `http://host:port`.
    pub origin: String,
    pub tab_id: String,
}

impl TabAddress {
    pub fn to_serial(&self) -> String {
        format!("cdp:{self}")
    }
}

impl fmt::Display for TabAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.origin, self.tab_id)
    }
}

/// The receiver of a command.
#[derive(Clone, Debug)]
pub enum Target {
    Tab,
    /// A cross-site frame, which has its own process.
    Frame {
        session_id: String,
    },
}

/// The isolated world of one frame.
#[derive(Clone, Debug)]
pub struct World {
    pub target: Target,
    pub context_id: i64,
}

#[derive(Debug)]
pub struct Session {
    address: String,
    socket: WebSocket<TcpStream>,
    timeout: Duration,
    deadline: Instant,
    last_request_id: u64,
    navigation_count: u64,
    /// The message of the open JavaScript dialog.
    dialog_message: Option<String>,
    frame_session_ids: Vec<String>,
    /// The payloads of `Runtime.bindingCalled`, in order.
    pub binding_payloads: Vec<String>,
}

impl Session {
    /// Connects to the tab, and calls [`Self::set_timeout`].
    pub fn connect(tab: &TabAddress, timeout: Duration) -> Result<Self, CdpError> {
        let address = tab.to_string();
        let authority = tab.origin.trim_start_matches("http://");
        let stream = connect_stream(authority, timeout).map_err(|error| CdpError::Unreachable {
            address: tab.origin.clone(),
            message: error.to_string(),
        })?;
        let url = format!("ws://{authority}/devtools/page/{}", tab.tab_id);
        let config = WebSocketConfig::default()
            .max_message_size(Some(MAX_MESSAGE_SIZE))
            .max_frame_size(Some(MAX_MESSAGE_SIZE));
        let socket = match tungstenite::client::client_with_config(url, stream, Some(config)) {
            Ok((socket, _)) => socket,
            Err(HandshakeError::Interrupted(_)) => {
                return Err(CdpError::Timeout { address, timeout });
            }
            // Chromium's response to an unknown id.
            Err(HandshakeError::Failure(tungstenite::Error::Http(response)))
                if response.status().is_server_error() =>
            {
                return Err(CdpError::TabClosed { address });
            }
            Err(error) => {
                return Err(CdpError::ConnectionLost { address, message: error.to_string() });
            }
        };
        let mut session = Self {
            address,
            socket,
            timeout,
            deadline: Instant::now() + timeout,
            last_request_id: 0,
            navigation_count: 0,
            dialog_message: None,
            frame_session_ids: Vec::new(),
            binding_payloads: Vec::new(),
        };
        // Subscribes to dialog and navigation events.
        session.execute("Page.enable", json!({}))?;
        Ok(session)
    }

    /// Makes every later call fail once `timeout` has elapsed from now.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
        self.deadline = Instant::now() + timeout;
    }

    /// Runs a read-only command. It fails if the tab navigates, as the reply may then never come.
    pub fn query<T: DeserializeOwned>(
        &mut self,
        target: &Target,
        method: &'static str,
        parameters: Value,
    ) -> Result<T, CdpError> {
        self.check_ready()?;
        let navigation_count = self.navigation_count;
        self.send_request(target, method, parameters)?;
        loop {
            if let Some(result) = self.read_reply(method)? {
                return self.parse(method, result);
            }
            if self.navigation_count != navigation_count {
                return Err(CdpError::Navigated { address: self.address.clone() });
            }
        }
    }

    /// Runs a command on the tab, and waits for its reply even if the tab navigates.
    pub fn execute(&mut self, method: &'static str, parameters: Value) -> Result<(), CdpError> {
        self.send_request(&Target::Tab, method, parameters)?;
        while self.read_reply(method)?.is_none() {}
        Ok(())
    }

    /// Handles the pending events. Fails if the connection is lost or a dialog is open.
    pub fn check_ready(&mut self) -> Result<(), CdpError> {
        self.socket.get_ref().set_nonblocking(true).map_err(|error| self.to_lost(error))?;
        while self.read_message()?.is_some() && Instant::now() < self.deadline {}
        self.socket.get_ref().set_nonblocking(false).map_err(|error| self.to_lost(error))?;
        self.check_no_dialog()
    }

    /// Waits for the next message, and handles it if it is an event.
    pub fn wait_for_message(&mut self) -> Result<Value, CdpError> {
        loop {
            let remaining = self.deadline.saturating_duration_since(Instant::now());
            if remaining.is_zero() {
                let address = self.address.clone();
                return Err(CdpError::Timeout { address, timeout: self.timeout });
            }
            let stream = self.socket.get_ref();
            stream.set_read_timeout(Some(remaining)).map_err(|error| self.to_lost(error))?;
            if let Some(message) = self.read_message()? {
                return Ok(message);
            }
        }
    }

    pub fn create_main_world(&mut self) -> Result<World, CdpError> {
        let tree: Value = self.query(&Target::Tab, "Page.getFrameTree", json!({}))?;
        let frame_id = tree["frameTree"]["frame"]["id"].as_str().unwrap_or_default();
        self.create_world(Target::Tab, frame_id)
    }

    /// The browser reuses the world for as long as the session and the document last.
    pub fn create_world(&mut self, target: Target, frame_id: &str) -> Result<World, CdpError> {
        const METHOD: &str = "Page.createIsolatedWorld";
        let parameters = json!({"frameId": frame_id, "worldName": WORLD_NAME});
        let mut result: Value = self.query(&target, METHOD, parameters)?;
        Ok(World { target, context_id: self.parse(METHOD, result["executionContextId"].take())? })
    }

    /// Calls the JavaScript `function`, and returns its result. `arguments` are passed as data.
    pub fn call_function<T: DeserializeOwned>(
        &mut self,
        world: &World,
        function: &'static str,
        arguments: &[Value],
    ) -> Result<T, CdpError> {
        const METHOD: &str = "Runtime.callFunctionOn";
        let arguments: Vec<_> = arguments.iter().map(|value| json!({"value": value})).collect();
        let parameters = json!({
            "functionDeclaration": function,
            "executionContextId": world.context_id,
            "arguments": arguments,
            "returnByValue": true,
            "silent": true,
        });
        let mut reply: Value = self.query(&world.target, METHOD, parameters)?;
        if reply.get("exceptionDetails").is_some() {
            return Err(self.to_rejected(METHOD, &reply["result"]["description"]));
        }
        self.parse(METHOD, reply["result"]["value"].take())
    }

    /// Returns the id of the frame that the element `node` (a `DOM.describeNode` selector) embeds.
    pub fn read_frame_id(&mut self, target: &Target, node: Value) -> Result<String, CdpError> {
        const METHOD: &str = "DOM.describeNode";
        let reply: Value = self.query(target, METHOD, node)?;
        let frame_id = reply["node"]["frameId"].as_str().map(Into::into);
        frame_id.ok_or_else(|| self.to_rejected(METHOD, &"the element has no frame".into()))
    }

    /// Attaches to a cross-site frame, until [`Self::detach_frames`].
    pub fn attach_frame(&mut self, frame_id: &str) -> Result<Target, CdpError> {
        const METHOD: &str = "Target.attachToTarget";
        // The browser creates a frame's target only when a client lists the targets.
        self.query::<Value>(&Target::Tab, "Target.getTargets", json!({}))?;
        let parameters = json!({"targetId": frame_id, "flatten": true});
        let mut reply: Value = self.query(&Target::Tab, METHOD, parameters)?;
        let session_id: String = self.parse(METHOD, reply["sessionId"].take())?;
        self.frame_session_ids.push(session_id.clone());
        Ok(Target::Frame { session_id })
    }

    /// Does not wait for the replies.
    pub fn detach_frames(&mut self) -> Result<(), CdpError> {
        while let Some(session_id) = self.frame_session_ids.pop() {
            let parameters = json!({"sessionId": session_id});
            self.send_request(&Target::Tab, "Target.detachFromTarget", parameters)?;
        }
        Ok(())
    }

    pub fn to_invalid_response(&self, subject: &str, error: impl fmt::Display) -> CdpError {
        let message = format!("{subject}: {error}");
        CdpError::InvalidResponse { address: self.address.clone(), message }
    }

    fn to_lost(&self, error: impl fmt::Display) -> CdpError {
        CdpError::ConnectionLost { address: self.address.clone(), message: error.to_string() }
    }

    fn to_rejected(&self, method: &'static str, message: &Value) -> CdpError {
        let message = message.as_str().unwrap_or_default().into();
        CdpError::Rejected { address: self.address.clone(), method, message }
    }

    fn parse<T: DeserializeOwned>(&self, method: &str, value: Value) -> Result<T, CdpError> {
        serde_json::from_value(value).map_err(|error| self.to_invalid_response(method, error))
    }

    /// A dialog blocks the renderer, so no reply arrives while one is open.
    fn check_no_dialog(&self) -> Result<(), CdpError> {
        match self.dialog_message.clone() {
            Some(message) => Err(CdpError::DialogOpen { address: self.address.clone(), message }),
            None => Ok(()),
        }
    }

    fn send_request(
        &mut self,
        target: &Target,
        method: &str,
        parameters: Value,
    ) -> Result<(), CdpError> {
        self.last_request_id += 1;
        let mut request = json!({"id": self.last_request_id, "method": method});
        request["params"] = parameters;
        if let Target::Frame { session_id } = target {
            request["sessionId"] = json!(session_id);
        }
        self.socket.send(Message::text(request.to_string())).map_err(|error| self.to_lost(error))
    }

    /// Reads one message, and returns its result if it is the reply to the last request.
    fn read_reply(&mut self, method: &'static str) -> Result<Option<Value>, CdpError> {
        let mut message = self.wait_for_message()?;
        if message["id"] != self.last_request_id {
            return self.check_no_dialog().map(|()| None);
        }
        match message.get("error") {
            Some(error) => Err(self.to_rejected(method, &error["message"])),
            None => Ok(Some(message["result"].take())),
        }
    }

    /// Returns `None` if no message arrives within the socket's timeout.
    fn read_message(&mut self) -> Result<Option<Value>, CdpError> {
        use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};

        let text = match self.socket.read() {
            Ok(Message::Text(text)) => text,
            Ok(_) => return Ok(None),
            Err(tungstenite::Error::Io(error))
                if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(self.to_lost(error)),
        };
        let message = serde_json::from_str(&text)
            .or_else(|_| serde_json::from_str(&replace_lone_surrogates(&text)))
            .map_err(|error| self.to_invalid_response("invalid JSON", error))?;
        self.handle_event(&message)?;
        Ok(Some(message))
    }

    fn handle_event(&mut self, message: &Value) -> Result<(), CdpError> {
        let parameters = &message["params"];
        let read_text = |name: &str| parameters[name].as_str().unwrap_or_default().to_owned();
        let is_from_tab = message.get("sessionId").is_none();
        match message["method"].as_str().unwrap_or_default() {
            "Page.javascriptDialogOpening" => self.dialog_message = Some(read_text("message")),
            "Page.javascriptDialogClosed" => self.dialog_message = None,
            "Page.frameNavigated" if parameters["frame"].get("parentId").is_none() => {
                self.navigation_count += 1;
            }
            "Runtime.bindingCalled" => self.binding_payloads.push(read_text("payload")),
            "Inspector.targetCrashed" if is_from_tab => {
                return Err(CdpError::TabCrashed { address: self.address.clone() });
            }
            _ => {}
        }
        Ok(())
    }
}

/// Connects to the first address of `authority` that accepts.
fn connect_stream(authority: &str, timeout: Duration) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in authority.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let stream = result?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

/// A page's strings are UTF-16 and may hold unpaired surrogates, which `serde_json` rejects.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.")
            .expect("the pattern must be valid")
    });
    ESCAPE.replace_all(json, |captures: &Captures<'_>| match captures.get(1) {
        Some(_) => char::REPLACEMENT_CHARACTER.to_string(),
        None => captures[0].to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let json = replace_lone_surrogates(r#""\ud83d\ude00 \ud83d \\ud83d \ude00""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), "😀 � \\ud83d �");
    }
}
