//! A stand-in for an Aiden board on loopback. It records every request and every input.
//!
//! It is stricter than the firmware in one respect: a gesture does not measure the active area
//! first, as if the capture that precedes it had failed.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
    time::Duration,
};

use image::{DynamicImage, Rgb, RgbImage, codecs::jpeg::JpegEncoder, imageops};
use serde_json::{Value, json};
use tapscope::{
    geometry::{Crop, Image, Point, Size},
    support::{DecodedImage, resize_area},
};

use super::{base64, fixture_path};

pub const FRAME_SIZE: Size = Size::new(1920, 1080);
pub const PORTRAIT_AREA: Crop = Crop { origin: Point::new(711.0, 0.0), size: Size::new(498, 1080) };
/// A tap within [`BUTTON_RADIUS`] of this point opens the second screen.
pub const BUTTON_POINT: Point<Image> = Point::new(300.0, 600.0);
const BUTTON_RADIUS: f64 = 20.0;
const MAPPING_LIFETIME: Duration = Duration::from_secs(30);
const HID_MAX: f64 = 32_767.0;
const JPEG_QUALITY: u8 = 80;
/// Maximum change that sensor noise makes to a channel.
const NOISE_AMPLITUDE: i8 = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct BoardRequest {
    pub path: String,
    /// `Null` if the body is not JSON.
    pub body: Value,
    /// Zero-based index of its connection.
    pub connection_index: usize,
}

/// What the phone receives. Points are in pixels of the active area.
#[derive(Clone, Debug, PartialEq)]
pub enum PhoneInput {
    /// The `type` of a gesture or the `action` of a touch program's item, with one of its points.
    Contact(String, Point<Image>),
    Keys(Vec<String>),
    Text(String),
}

#[derive(Clone, Debug)]
pub enum BoardReply {
    /// The status code and the body.
    Http(u16, String),
    /// Closes the connection without a response.
    DropSocket,
    /// Closes the connection within the body of a response.
    Truncate,
}

impl BoardReply {
    pub fn from_json(status: u16, body: Value) -> Self {
        Self::Http(status, body.to_string())
    }

    pub fn from_tool_output(output: Value) -> Self {
        Self::from_json(200, json!({"output": output.to_string(), "is_error": false}))
    }

    pub fn from_tool_error(code: &str, message: &str, details: Value) -> Self {
        let tool_error = json!({"code": code, "message": message, "details": details});
        let body = json!({"output": message, "is_error": true, "error": message, "tool_error": tool_error});
        Self::from_json(200, body)
    }
}

/// Replaces the reply to the next request for a path.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The request has no effect.
    Before(&'static str, BoardReply),
    /// The request has its effect first.
    After(&'static str, BoardReply),
}

pub struct BoardState {
    pub platform: &'static str,
    pub requests: Vec<BoardRequest>,
    pub inputs: Vec<PhoneInput>,
    pub fault: Option<Fault>,
    /// The board's clock, which only a test advances.
    pub time: Duration,
    /// The screenshot in the reply to the last gesture.
    pub marked_screenshot: Vec<u8>,
    /// Whether each screenshot has new sensor noise. Without it, they repeat, which is faster.
    pub has_noise: bool,
    area: Crop,
    screen: RgbImage,
    /// The last screenshot of `screen` that is cropped and has no marker.
    cached_screenshot: Option<Vec<u8>>,
    /// The measured active area, and the time of its measurement.
    mapping: Option<(Crop, Duration)>,
    rng: fastrand::Rng,
    is_stopped: bool,
}

impl BoardState {
    /// Shows the screenshot `name` of the sample suite in `area` of the frame.
    pub fn show_screen(&mut self, name: &str, area: Crop) {
        let path = fixture_path(&format!("samples/aiden-suite/screenshots/{name}.jpg"));
        let image = DecodedImage::new(&fs::read(path).unwrap()).unwrap();
        let pixels = resize_area(&image.pixels, image.size().rect(), area.size);
        self.screen = DynamicImage::from(pixels).into_rgb8();
        self.area = area;
        self.cached_screenshot = None;
    }

    fn handle_request(&mut self, request: BoardRequest) -> BoardReply {
        self.requests.push(request.clone());
        let fault = self
            .fault
            .take_if(|(Fault::Before(path, _) | Fault::After(path, _))| *path == request.path);
        match fault {
            Some(Fault::Before(_, reply)) => reply,
            Some(Fault::After(_, reply)) => {
                self.route_request(&request);
                reply
            }
            None => self.route_request(&request),
        }
    }

    fn route_request(&mut self, BoardRequest { path, body, .. }: &BoardRequest) -> BoardReply {
        match path.as_str() {
            "/health" => {
                let data = json!({"status": "ok", "platform": self.platform, "concurrent": 1});
                BoardReply::from_json(200, json!({"ok": true, "data": data}))
            }
            "/api/tools/screenshot" => BoardReply::from_tool_output(self.capture_area(None)),
            "/api/tools/touch_gesture" => self.handle_gesture(&body["input"]),
            "/api/tools/keyboard_tap" => {
                self.inputs.push(PhoneInput::Keys(super::from(&body["input"]["keys"])));
                self.reply_to_input(None)
            }
            "/api/providers/mnk" => self.handle_text(body),
            "/api/providers/screenshot" => self.handle_provider_screenshot(body),
            "/api/coordinate-debug/tap" => self.handle_debug_tap(body),
            _ => BoardReply::Http(404, "404 page not found\n".into()),
        }
    }

    /// Encodes the screen, with a red ring around `marker`.
    fn encode_screen(&mut self, marker: Option<Point<Image>>, is_cropped: bool) -> Vec<u8> {
        let is_cacheable = is_cropped && marker.is_none() && !self.has_noise;
        if is_cacheable && let Some(jpeg) = &self.cached_screenshot {
            return jpeg.clone();
        }
        let mut pixels = self.screen.clone();
        if self.has_noise {
            for channel in pixels.iter_mut() {
                let noise = self.rng.i8(-NOISE_AMPLITUDE..=NOISE_AMPLITUDE);
                *channel = channel.saturating_add_signed(noise);
            }
        }
        if let Some(center) = marker {
            for (x, y, pixel) in pixels.enumerate_pixels_mut() {
                if (14.0..18.0).contains(&center.distance_to(Point::new(x.into(), y.into()))) {
                    *pixel = Rgb([255, 0, 0]);
                }
            }
        }
        if !is_cropped {
            let mut frame = RgbImage::new(FRAME_SIZE.width(), FRAME_SIZE.height());
            let origin = self.area.origin.to_i64();
            imageops::replace(&mut frame, &pixels, origin.x, origin.y);
            pixels = frame;
        }
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY).encode_image(&pixels).unwrap();
        if is_cacheable {
            self.cached_screenshot = Some(jpeg.clone());
        }
        if marker.is_some() {
            self.marked_screenshot.clone_from(&jpeg);
        }
        jpeg
    }

    /// The output of the `screenshot` tool, which measures the active area.
    fn capture_area(&mut self, marker: Option<Point<Image>>) -> Value {
        self.mapping = Some((self.area, self.time));
        let jpeg = self.encode_screen(marker, true);
        let Crop { origin, size } = self.area;
        json!({
            "width": size.width(), "height": size.height(), "format": "jpeg", "size": jpeg.len(),
            "source_width": FRAME_SIZE.width(), "source_height": FRAME_SIZE.height(),
            "active_area": {
                "x": origin.x as u32, "y": origin.y as u32,
                "width": size.width(), "height": size.height(), "valid": true,
            },
            "data": base64(&jpeg),
        })
    }

    fn reply_to_input(&mut self, marker: Option<Point<Image>>) -> BoardReply {
        let mut output = self.capture_area(marker);
        output["action_output"] = json!("ok");
        output["screen_stable"] = json!(true);
        BoardReply::from_tool_output(output)
    }

    /// Follows a normalized `point` through the HID range. It is `None` outside 0–1000.
    fn locate_point(&self, point: &Value) -> Option<Point<Image>> {
        let mapping = self.mapping.filter(|(_, time)| self.time - *time < MAPPING_LIFETIME);
        let area = mapping.map_or(Crop::from_size(FRAME_SIZE), |(area, _)| area);
        let locate = |axis: usize, name: &str| {
            let value = point[name].as_f64().filter(|value| (0.0..=1000.0).contains(value))?;
            let offset = value / 1000.0 * (area.size.to_f64_array()[axis] - 1.0);
            let frame_span = FRAME_SIZE.to_f64_array()[axis] - 1.0;
            let hid = ((area.origin.to_array()[axis] + offset) / frame_span * HID_MAX).round();
            Some(hid / HID_MAX * frame_span - self.area.origin.to_array()[axis])
        };
        Some(Point::new(locate(0, "x")?, locate(1, "y")?))
    }

    /// Returns the name and the point of each contact, or `None` if `input` is invalid.
    fn parse_gesture<'a>(&self, input: &'a Value) -> Option<Vec<(&'a str, Point<Image>)>> {
        let contacts = match (input["actions"].as_array(), input["type"].as_str()) {
            (Some(actions), _)
                if actions.len() <= 128 && actions.last()?["action"] == "touch_up" =>
            {
                let touches = actions.iter().filter(|item| !item["ms"].is_u64());
                touches.map(|item| (item["action"].as_str(), &item["point"])).collect()
            }
            (None, name @ Some("tap" | "double_tap" | "long_press")) => {
                vec![(name, &input["point"])]
            }
            (None, name @ Some("swipe")) if input["start"] != input["end"] => {
                input["duration_ms"].as_u64().filter(|duration| (1..=10_000).contains(duration))?;
                vec![(name, &input["start"]), (name, &input["end"])]
            }
            _ => return None,
        };
        contacts.into_iter().map(|(name, point)| name.zip(self.locate_point(point))).collect()
    }

    fn apply_contact(&mut self, name: &str, point: Point<Image>) {
        self.inputs.push(PhoneInput::Contact(name.into(), point));
        if name == "tap" && point.distance_to(BUTTON_POINT) <= BUTTON_RADIUS {
            self.show_screen("settings", self.area);
        }
    }

    fn handle_gesture(&mut self, input: &Value) -> BoardReply {
        let Some(contacts) = self.parse_gesture(input) else {
            return BoardReply::from_tool_error("invalid_arguments", "bad gesture", Value::Null);
        };
        for &(name, point) in &contacts {
            self.apply_contact(name, point);
        }
        self.reply_to_input(self.locate_point(&input["point"]))
    }

    fn handle_text(&mut self, body: &Value) -> BoardReply {
        let text = body["keyboard_text"]["text"].as_str().unwrap_or_default();
        if body["operation"] != "keyboard_text" || text.is_empty() || !text.is_ascii() {
            return BoardReply::from_json(400, json!({"error": "bad text"}));
        }
        let is_lowercase = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
        if text.trim().contains(' ') && text.split_whitespace().all(is_lowercase) {
            return BoardReply::from_json(500, json!({"error": "the text looks like pinyin"}));
        }
        self.inputs.push(PhoneInput::Text(text.into()));
        BoardReply::from_json(200, json!({"success": true}))
    }

    /// Does not crop by default, omits zeros, and does not measure the active area.
    fn handle_provider_screenshot(&mut self, body: &Value) -> BoardReply {
        if !body.is_object() {
            let error = json!({"code": "bad_json", "message": "bad body"});
            return BoardReply::from_json(400, json!({"ok": false, "error": error}));
        }
        let is_cropped = body["crop_black"].as_bool().unwrap_or(false);
        let Crop { origin, size } =
            if is_cropped { self.area } else { Crop::from_size(FRAME_SIZE) };
        let mut meta = json!({
            "width": size.width(), "height": size.height(),
            "source_width": FRAME_SIZE.width(), "source_height": FRAME_SIZE.height(),
            "crop_x": origin.x as u32, "crop_y": origin.y as u32,
            "crop_width": size.width(), "crop_height": size.height(),
        });
        meta.as_object_mut().unwrap().retain(|_, value| *value != 0);
        let data = json!({"image": base64(&self.encode_screen(None, is_cropped)), "meta": meta});
        BoardReply::from_json(200, json!({"ok": true, "data": data}))
    }

    /// Takes only integers, reads a missing one as 0, and crops by default.
    fn handle_debug_tap(&mut self, body: &Value) -> BoardReply {
        let read_integer = |name| body.get(name).map_or(Some(0), Value::as_u64);
        let point = json!({"x": read_integer("x"), "y": read_integer("y")});
        let Some(point) = self.locate_point(&point) else {
            return BoardReply::from_json(400, json!({"ok": false, "error": "bad body"}));
        };
        self.apply_contact("tap", point);
        let is_cropped = body["crop_black_bars"].as_bool().unwrap_or(true);
        let size = if is_cropped { self.area.size } else { FRAME_SIZE };
        let data = base64(&self.encode_screen(Some(point), is_cropped));
        let screenshot = json!({"width": size.width(), "height": size.height(), "data": data});
        BoardReply::from_json(200, json!({"ok": true, "screenshot": screenshot}))
    }
}

/// Listens until it is dropped.
pub struct AidenBoard {
    pub address: SocketAddr,
    state: Arc<Mutex<BoardState>>,
    listener_thread: Option<JoinHandle<()>>,
}

impl AidenBoard {
    /// Starts an Android board that shows a home screen in [`PORTRAIT_AREA`].
    pub fn start() -> Self {
        let mut state = BoardState {
            platform: "android",
            requests: Vec::new(),
            inputs: Vec::new(),
            fault: None,
            time: Duration::ZERO,
            marked_screenshot: Vec::new(),
            has_noise: false,
            cached_screenshot: None,
            area: PORTRAIT_AREA,
            screen: RgbImage::default(),
            mapping: None,
            rng: fastrand::Rng::with_seed(16),
            is_stopped: false,
        };
        state.show_screen("home", PORTRAIT_AREA);
        let state = Arc::new(Mutex::new(state));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let shared_state = state.clone();
        let listener_thread = thread::spawn(move || {
            for (index, stream) in listener.incoming().enumerate() {
                if shared_state.lock().unwrap().is_stopped {
                    break;
                }
                let state = shared_state.clone();
                thread::spawn(move || serve_connection(&stream.unwrap(), index, &state));
            }
        });
        Self { address, state, listener_thread: Some(listener_thread) }
    }

    /// The value for `--device`.
    pub fn device_address(&self) -> String {
        format!("aiden:http://{}", self.address)
    }

    pub fn lock_state(&self) -> MutexGuard<'_, BoardState> {
        self.state.lock().unwrap()
    }

    pub fn read_taps(&self) -> Vec<Point<Image>> {
        let to_tap = |input: &PhoneInput| match input {
            PhoneInput::Contact(name, point) if name == "tap" => Some(*point),
            _ => None,
        };
        self.lock_state().inputs.iter().filter_map(to_tap).collect()
    }
}

impl Drop for AidenBoard {
    fn drop(&mut self) {
        let Ok(mut state) = self.state.lock() else { return };
        state.is_stopped = true;
        drop(state);
        // A connection wakes the listener.
        if let (Ok(_), Some(thread)) =
            (TcpStream::connect(self.address), self.listener_thread.take())
        {
            thread.join().unwrap();
        }
    }
}

/// Keeps the connection alive between requests, as the board does.
fn serve_connection(mut stream: &TcpStream, index: usize, state: &Mutex<BoardState>) {
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader, index) {
        let reply = state.lock().unwrap().handle_request(request);
        let (response, should_close) = match reply {
            BoardReply::Http(status, body) => {
                let location = if status / 100 == 3 { "Location: /redirected\r\n" } else { "" };
                let length = body.len();
                let head = format!("HTTP/1.1 {status} \r\n{location}Content-Length: {length}\r\n");
                (format!("{head}\r\n{body}"), false)
            }
            BoardReply::Truncate => ("HTTP/1.1 200 \r\nContent-Length: 9\r\n\r\n{".into(), true),
            BoardReply::DropSocket => return,
        };
        if stream.write_all(response.as_bytes()).is_err() || should_close {
            return;
        }
    }
}

/// Returns `None` once the connection is closed.
fn read_request(
    reader: &mut BufReader<&TcpStream>,
    connection_index: usize,
) -> Option<BoardRequest> {
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.to_owned();
    let parse_length =
        |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok();
    let mut body = vec![0; head.iter().find_map(parse_length).unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Some(BoardRequest { path, body, connection_index })
}
