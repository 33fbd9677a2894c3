//! The Aiden backend, against a stand-in board on loopback.

use std::{
    assert_matches, collections::HashSet, net::TcpStream, sync::Arc, thread, time::Duration,
};

use image::RgbaImage;
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    action::Gesture,
    device::{
        Capture, ConfirmationReason, Device, DeviceAddress, DeviceError, DeviceInputEvent,
        DevicePoint, DeviceProvider, InjectError, Input, InputEvent, InputOutcome, InputReport,
        InputRequest, InputSource, ListedDevice, MouseButton, PlanError, SendResult, TouchPhase,
        aiden::{AidenError, AidenErrorKind},
        send,
    },
    geometry::{Crop, Image, Point, Size, Vector},
    support::{DecodedImage, runtime},
    vision::diff_screens,
};

use crate::support::{
    aiden_board::{
        AidenBoard, BUTTON_POINT, BoardReply, FRAME_SIZE, Fault, PORTRAIT_AREA, PhoneInput,
    },
    base64,
    contract::{ContractFixture, check_contract},
    create_png,
};

const HEALTH: &str = "/health";
const SCREENSHOT: &str = "/api/tools/screenshot";
const GESTURE: &str = "/api/tools/touch_gesture";
const KEY: &str = "/api/tools/keyboard_tap";
const TEXT: &str = "/api/providers/mnk";
const INERT_POINT: Point<Image> = Point::new(100.0, 800.0);
const LANDSCAPE_AREA: Crop = Crop { origin: Point::new(0.0, 97.0), size: Size::new(1920, 886) };
const START: DevicePoint = Point::new(40.0, 900.0);
const END: DevicePoint = Point::new(497.0, 0.0);

/// A board and its device. Dropping it checks that only the fixed routes were called.
struct Fixture {
    board: AidenBoard,
    device: Arc<dyn Device>,
}

impl Fixture {
    fn new(platform: &'static str) -> Self {
        let board = AidenBoard::start();
        board.lock_state().platform = platform;
        let device = create_provider(&board.device_address()).open_device(None).unwrap();
        device.read_info().unwrap();
        board.lock_state().requests.clear();
        Self { board, device }
    }

    fn with_noise() -> Self {
        let fixture = Self::new("android");
        fixture.board.lock_state().has_noise = true;
        fixture
    }

    fn set_fault(&self, fault: Fault) {
        self.board.lock_state().fault = Some(fault);
    }

    fn read_paths(&self) -> Vec<String> {
        read_paths(&self.board)
    }

    fn capture_screen(&self) -> Capture {
        self.device.capture(&self.device.read_display().unwrap()).unwrap()
    }

    fn send_tap(&self, point: Point<Image>, source: InputSource) -> InputReport {
        let request = InputRequest::new(Input::press(Gesture::Tap, point), source, None);
        match send(&*self.device, &request) {
            SendResult::Done(report) => *report,
            other => panic!("expected a report, got {other:?}"),
        }
    }

    /// Injects `events`, and describes what the phone received, in whole pixels.
    fn inject_events(&self, events: &[DeviceInputEvent]) -> Vec<String> {
        self.device.inject(events).unwrap();
        let describe = |input| match input {
            PhoneInput::Contact(name, point) => {
                let pixel = point.round().to_i32();
                format!("{name} {} {}", pixel.x, pixel.y)
            }
            PhoneInput::Keys(keys) => format!("<{}>", keys.join("+")),
            PhoneInput::Text(text) => text,
        };
        self.board.lock_state().inputs.drain(..).map(describe).collect()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !thread::panicking() {
            for path in self.read_paths() {
                assert!([HEALTH, SCREENSHOT, GESTURE, KEY, TEXT].contains(&&*path), "{path}");
            }
        }
    }
}

impl ContractFixture for Fixture {
    fn device(&self) -> Arc<dyn Device> {
        self.device.clone()
    }

    fn reset(&self) {
        let mut state = self.board.lock_state();
        state.show_screen("home", PORTRAIT_AREA);
        state.inputs.clear();
    }

    fn button_point(&self) -> Point<Image> {
        BUTTON_POINT
    }

    fn inert_point(&self) -> Point<Image> {
        INERT_POINT
    }

    fn read_taps(&self) -> Vec<Point<Image>> {
        self.board.read_taps()
    }

    fn disconnect_after_next_tap(&self) {
        self.set_fault(Fault::After(GESTURE, BoardReply::DropSocket));
    }
}

fn create_provider(address: &str) -> Arc<dyn DeviceProvider> {
    address.parse::<DeviceAddress>().unwrap().create_provider()
}

fn read_paths(board: &AidenBoard) -> Vec<String> {
    board.lock_state().requests.iter().map(|request| request.path.clone()).collect()
}

fn create_key(chord: &str) -> DeviceInputEvent {
    InputEvent::Key(chord.parse().unwrap())
}

fn create_touch(phase: TouchPhase, point: DevicePoint) -> DeviceInputEvent {
    InputEvent::Touch { phase, point }
}

fn create_tool_error(code: &str, message: &str) -> BoardReply {
    BoardReply::from_tool_error(code, message, Value::Null)
}

/// Calls a route of `board` without the backend.
fn post_json(board: &AidenBoard, path: &str, body: Value) -> Value {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.post(format!("http://{}{path}", board.address)).body(body.to_string());
    let bytes = runtime::block_on(async { request.send().await?.bytes().await }).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn aiden_meets_the_contract() {
    check_contract(&Fixture::with_noise());
}

#[test]
fn listing_calls_only_the_health_route() {
    let board = AidenBoard::start();
    let listed = create_provider(&board.device_address()).list_devices().unwrap();
    assert_matches!(&listed[..], [device] if device.error.is_none());
    assert_eq!(read_paths(&board), [HEALTH]);
}

#[test]
fn serial_is_a_device_address_without_credentials_or_path() {
    let board = AidenBoard::start();
    let provider = create_provider(&format!("aiden:http://me:hunter2@{}/a?b#c", board.address));
    let device = provider.open_device(None).unwrap();
    assert_eq!(device.serial(), board.device_address());
    assert!(!format!("{device:?}").contains("hunter2"), "{device:?}");
    create_provider(device.serial()).open_device(Some(device.serial())).unwrap();
    assert_eq!(read_paths(&board), [HEALTH, HEALTH]);
}

#[test]
fn unusable_board_is_listed_with_its_error() {
    let board = AidenBoard::start();
    let provider = create_provider(&board.device_address());
    for (reply, expected) in [
        (BoardReply::Http(404, "404 page not found".into()), "Update its firmware"),
        (BoardReply::Http(200, "<html>".into()), "invalid response to /health"),
        (BoardReply::Http(200, " ".repeat(70_000)), "longer than 65536 bytes"),
        (BoardReply::Http(503, "Server is shutting down\n".into()), "is shutting down"),
        (BoardReply::DropSocket, "lost the connection"),
    ] {
        board.lock_state().fault = Some(Fault::Before(HEALTH, reply));
        let message = provider.list_devices().unwrap()[0].error.clone().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
        assert!(message.contains(&board.address.to_string()), "{message}");
    }
    assert_eq!(provider.list_devices().unwrap()[0].error, None);
}

#[test]
fn input_to_an_unreachable_board_is_not_delivered() {
    let board = AidenBoard::start();
    // The local port of a connection stays reserved, and nothing listens on it.
    let connection = TcpStream::connect(board.address).unwrap();
    let provider = create_provider(&format!("aiden:{}", connection.local_addr().unwrap()));
    let ListedDevice { device, error: listed_error, .. } =
        provider.list_devices().unwrap().remove(0);
    let Err(InjectError::NotDelivered(error)) = device.inject(&[create_key("enter")]) else {
        panic!("expected NotDelivered");
    };
    assert_matches!(
        error,
        DeviceError::Aiden(AidenError { kind: AidenErrorKind::Unreachable { .. }, .. })
    );
    assert_eq!(listed_error, Some(error));
}

#[test]
fn failed_screenshot_names_its_cause() {
    let fixture = Fixture::new("android");
    let area = json!({"x": 711, "width": 498, "height": 1080, "valid": true});
    let whole_frame = json!({"data": base64(&create_png(1920, 1080, 9)), "active_area": area});
    for (reply, expected) in [
        (BoardReply::Http(404, "Unknown tool: screenshot".into()), "Update its firmware"),
        (create_tool_error("tool_execution_failed", "frame service: STALE_FRAME"), "STALE_FRAME"),
        (BoardReply::from_tool_output(json!({"data": "AAAA"})), "invalid response"),
        (BoardReply::from_tool_output(whole_frame), "1920×1080 screenshot of a 498×1080"),
    ] {
        fixture.set_fault(Fault::Before(SCREENSHOT, reply));
        let message = fixture.device.read_display().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn screenshot_without_an_active_area_is_the_display() {
    let fixture = Fixture::new("android");
    for area in [Value::Null, json!({"valid": false})] {
        let output = json!({"data": base64(&create_png(64, 36, 9)), "active_area": area});
        fixture.set_fault(Fault::Before(SCREENSHOT, BoardReply::from_tool_output(output)));
        assert_eq!(fixture.device.read_display().unwrap().size, Size::new(64, 36), "{area}");
    }
}

#[test]
fn display_and_capture_share_one_screenshot() {
    let fixture = Fixture::new("android");
    assert_eq!(fixture.capture_screen().decoded.size(), PORTRAIT_AREA.size);
    assert_eq!(fixture.read_paths(), [SCREENSHOT]);
}

#[test]
fn capture_is_new_unless_it_directly_follows_read_display() {
    let fixture = Fixture::new("android");
    let device = &*fixture.device;
    let display = device.read_display().unwrap();
    let interruptions: [(&str, &dyn Fn()); _] = [
        ("capture", &|| drop(device.capture(&display).unwrap())),
        ("input", &|| drop(device.inject(&[create_key("tab")]).unwrap())),
        ("delay", &|| thread::sleep(Duration::from_millis(600))),
        ("other thread", &|| {
            thread::scope(|scope| scope.spawn(|| device.read_display().unwrap()).join().unwrap());
        }),
    ];
    for (name, interrupt) in interruptions {
        device.read_display().unwrap();
        interrupt();
        fixture.board.lock_state().requests.clear();
        device.capture(&display).unwrap();
        assert_eq!(fixture.read_paths(), [SCREENSHOT], "{name}");
    }
}

#[test]
fn send_takes_one_screenshot_before_one_gesture() {
    let fixture = Fixture::new("android");
    fixture.send_tap(BUTTON_POINT, InputSource::Size(PORTRAIT_AREA.size));
    let paths = fixture.read_paths();
    assert_eq!(paths[..2], [SCREENSHOT, GESTURE]);
    assert!(paths[2..].iter().all(|path| path == SCREENSHOT), "{paths:?}");
}

#[test]
fn no_connection_is_reused() {
    let fixture = Fixture::new("android");
    fixture.inject_events(&[InputEvent::Text("a b c".into())]);
    let requests = fixture.board.lock_state().requests.clone();
    let indices: HashSet<_> = requests.iter().map(|request| request.connection_index).collect();
    assert_eq!(indices.len(), 3, "{requests:?}");
}

#[test]
fn send_renews_an_expired_mapping() {
    let fixture = Fixture::new("android");
    let tap = json!({"input": {"type": "tap", "point": {"x": 0, "y": 0}}});
    fixture.board.lock_state().time += Duration::from_secs(30);
    post_json(&fixture.board, GESTURE, tap);
    fixture.board.lock_state().time += Duration::from_secs(30);
    fixture.send_tap(BUTTON_POINT, InputSource::Size(PORTRAIT_AREA.size));
    let taps: Vec<_> = fixture.read_taps().into_iter().map(Point::round).collect();
    assert_eq!(taps, [Point::new(-711.0, 0.0), BUTTON_POINT]);
}

#[test]
fn tap_follows_a_rotation() {
    let fixture = Fixture::new("android");
    fixture.board.lock_state().show_screen("home", LANDSCAPE_AREA);
    fixture.send_tap(BUTTON_POINT, InputSource::Size(LANDSCAPE_AREA.size));
    assert_matches!(fixture.read_taps()[..], [tap] if tap.round() == BUTTON_POINT);
}

#[test]
fn rotation_that_another_thread_sees_refuses_the_tap() {
    let fixture = Fixture::new("android");
    fixture.board.lock_state().show_screen("home", LANDSCAPE_AREA);
    thread::scope(|scope| scope.spawn(|| fixture.capture_screen()).join().unwrap());
    let actual = fixture.device.inject(&[InputEvent::Tap(END)]);
    assert_matches!(actual, Err(InjectError::NotDelivered(_)));
    assert_eq!(fixture.read_paths(), [SCREENSHOT]);
}

#[test]
fn tap_marker_is_not_a_screen_change() {
    let fixture = Fixture::with_noise();
    let report = fixture.send_tap(INERT_POINT, InputSource::Size(PORTRAIT_AREA.size));
    assert_eq!(report.outcome, InputOutcome::Unchanged, "{:?}", report.diff);
    let marked = DecodedImage::new(&fixture.board.lock_state().marked_screenshot).unwrap();
    let diff = diff_screens(&report.capture_after.unwrap().decoded.pixels, &marked.pixels, &[]);
    assert!(diff.has_changes(), "the board's reply has no marker");
}

#[test]
fn sensor_noise_is_not_a_screen_change() {
    let fixture = Fixture::with_noise();
    for name in ["home", "mail", "settings", "display"] {
        fixture.board.lock_state().show_screen(name, PORTRAIT_AREA);
        let reference = Arc::new(fixture.capture_screen().decoded);
        for y in [20.0, 200.0, 400.0, 700.0, 1000.0] {
            let capture = fixture.capture_screen().decoded;
            assert!(capture.pixels != reference.pixels, "{name} has no noise");
            assert_eq!(diff_screens(&reference.pixels, &capture.pixels, &[]).areas, [], "{name}");
            let input = Input::press(Gesture::Tap, Point::new(250.0, y));
            let request =
                InputRequest::new(input, InputSource::Screenshot(reference.clone()), None);
            assert_eq!(request.check_screen(Some(&capture)), Ok::<_, ConfirmationReason>(()));
        }
    }
}

#[test]
fn each_gesture_is_one_request() {
    let fixture = Fixture::new("android");
    let duration = Duration::from_millis(700);
    let touches = vec![
        create_touch(TouchPhase::Down, START),
        InputEvent::Wait(duration),
        create_touch(TouchPhase::Move, END),
        create_touch(TouchPhase::Up, END),
    ];
    let stroke = "touch_down 40 900, move_to 497 0, touch_up 497 0";
    let triple_tap = ["touch_down 40 900, touch_up 40 900"; 3].join(", ");
    for (events, expected) in [
        (vec![InputEvent::Tap(START)], "tap 40 900"),
        (vec![InputEvent::Tap(START); 2], "double_tap 40 900"),
        (vec![InputEvent::Tap(START); 3], &triple_tap),
        (vec![InputEvent::LongPress { point: START, duration }], "long_press 40 900"),
        (vec![InputEvent::Swipe { start: START, end: END, duration }], "swipe 40 900, swipe 497 0"),
        (vec![InputEvent::Swipe { start: END, end: END, duration }], "long_press 497 0"),
        (vec![InputEvent::Drag { start: START, end: END }], stroke),
        (touches, stroke),
    ] {
        fixture.board.lock_state().requests.clear();
        assert_eq!(fixture.inject_events(&events).join(", "), expected);
        assert_eq!(fixture.read_paths(), [GESTURE], "{expected}");
    }
}

#[test]
fn description_is_the_request() {
    let fixture = Fixture::new("android");
    let duration = Duration::from_millis(20);
    let events = [InputEvent::Wait(duration), InputEvent::LongPress { point: END, duration }];
    let body = json!({
        "input": {"type": "long_press", "point": {"x": 1000.0, "y": 0.0}, "hold_ms": 20},
    });
    let expected = ["sleep 0.02".into(), format!("POST {GESTURE} {body}")];
    assert_eq!(fixture.device.describe_commands(&events).unwrap(), expected);
    fixture.inject_events(&events);
    assert_eq!(fixture.board.lock_state().requests[0].body, body);
}

#[test]
fn text_arrives_whole() {
    let fixture = Fixture::new("ios");
    for text in ["Hello, \"you\"", "lower case  words ", " ", "one two\n\nA\tb\n", ""] {
        let actual = fixture.inject_events(&[InputEvent::Text(text.into())]).concat();
        assert_eq!(actual, text.replace('\n', "<enter>").replace('\t', "<tab>"));
    }
}

#[test]
fn key_has_its_platform_name() {
    for (platform, chords, expected) in [
        ("android", "back home recents", "<android_back><android_home><app_switch>"),
        ("android", "ctrl+a shift+home ctrl+-", "<ctrl+a><shift+home><ctrl+minus>"),
        ("macos", "home cmd+plus f12 pagedown", "<home><meta++><f12><pagedown>"),
    ] {
        let events: Vec<_> = chords.split(' ').map(create_key).collect();
        assert_eq!(Fixture::new(platform).inject_events(&events).concat(), expected);
    }
}

#[test]
fn key_that_the_platform_lacks_is_refused() {
    for (platform, chords) in [
        ("ios", "back home recents"),
        ("windows", "back recents"),
        ("android", "ctrl+back f13 ctrl+plus"),
    ] {
        let fixture = Fixture::new(platform);
        for chord in chords.split(' ') {
            let expected = PlanError::UnsupportedKey(chord.parse().unwrap());
            assert_eq!(fixture.device.describe_commands(&[create_key(chord)]), Err(expected));
        }
    }
}

#[test]
fn unsupported_event_refuses_the_whole_input() {
    let fixture = Fixture::new("android");
    let [down, moved, up] =
        [TouchPhase::Down, TouchPhase::Move, TouchPhase::Up].map(|phase| create_touch(phase, END));
    let wait = |seconds| InputEvent::Wait(Duration::from_secs(seconds));
    for events in [
        vec![InputEvent::Hover(END)],
        vec![InputEvent::ButtonClick { point: END, button: MouseButton::Right }],
        vec![InputEvent::Tap(Point::new(499.0, 0.0))],
        vec![InputEvent::Swipe { start: START, end: END, duration: Duration::from_secs(11) }],
        vec![InputEvent::Text("café".into())],
        vec![InputEvent::Text("A".repeat(5001))],
        vec![down.clone()],
        vec![up.clone()],
        vec![down.clone(), down.clone(), up.clone()],
        vec![down.clone(), create_key("a"), up.clone()],
        vec![down.clone(), wait(31), up.clone()],
        vec![down.clone(), wait(30), wait(30), wait(1), up.clone()],
        [vec![down], vec![moved; 127], vec![up]].concat(),
    ] {
        let events = [vec![InputEvent::Tap(START)], events].concat();
        let error = fixture.device.describe_commands(&events).unwrap_err();
        assert_eq!(fixture.device.inject(&events), Err(InjectError::Unsupported(error)));
    }
    assert_eq!(fixture.read_paths(), [""; 0]);
}

#[test]
fn scroll_is_a_swipe_only_on_a_phone() {
    let events = vec![InputEvent::Scroll { point: INERT_POINT, delta: Vector::new(0.0, 300.0) }];
    let input = Input { gesture: Gesture::Scroll, events };
    let request = InputRequest::new(input, InputSource::Size(PORTRAIT_AREA.size), None);
    let plan_on = |platform| request.plan_for(&*Fixture::new(platform).device, PORTRAIT_AREA.size);
    assert_matches!(plan_on("ios").unwrap().events[..], [InputEvent::Swipe { .. }]);
    assert_eq!(plan_on("linux"), Err(PlanError::UnsupportedGesture));
}

#[test]
fn failure_before_the_input_is_not_delivered() {
    let fixture = Fixture::new("android");
    let text_error = |status, text: &str| BoardReply::from_json(status, json!({"error": text}));
    let object_error = json!({"ok": false, "error": {"code": "bad_json", "message": "bad body"}});
    let no_mapping = "touchscreen mapping unavailable: no frame";
    for (path, reply, expected) in [
        (GESTURE, BoardReply::Http(503, "Server is shutting down\n".into()), "is shutting down"),
        (GESTURE, BoardReply::Http(404, "Unknown tool".into()), "from 2026-09-01"),
        (GESTURE, BoardReply::Http(400, "plain\ntext\n".into()), "(HTTP 400: plain text)"),
        (GESTURE, BoardReply::from_json(400, object_error), "(HTTP 400: bad body)"),
        (GESTURE, create_tool_error("invalid_arguments", "a drag is active"), "a drag is active"),
        (GESTURE, create_tool_error("tool_execution_failed", no_mapping), no_mapping),
        (KEY, create_tool_error("module_unavailable", "no keyboard"), "no keyboard"),
        (TEXT, text_error(400, "unknown operation: keyboard_text"), "from 2026-10-15"),
        (TEXT, text_error(503, "mnk provider not configured"), "(HTTP 503: mnk provider"),
    ] {
        let error = inject_with_fault(&fixture, Fault::Before(path, reply));
        assert_matches!(error, InjectError::NotDelivered(_));
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn failure_after_the_input_is_unknown() {
    let fixture = Fixture::new("android");
    let details = json!({"action_completed": true});
    for (path, reply, expected) in [
        (GESTURE, BoardReply::DropSocket, "lost the connection"),
        (GESTURE, BoardReply::Truncate, "lost the connection"),
        (GESTURE, BoardReply::from_tool_error("invalid_arguments", "x", details), "sent the input"),
        (GESTURE, create_tool_error("tool_execution_failed", "short write"), "short write"),
        (GESTURE, create_tool_error("module_unavailable", "script failed"), "script failed"),
        (GESTURE, BoardReply::from_json(200, json!({"output": "x", "is_error": true})), "(x)"),
        (GESTURE, BoardReply::from_tool_output(json!("error: x")), "invalid response"),
        (GESTURE, BoardReply::Http(500, r#"{"error":"a "b""}"#.into()), r#"a "b""#),
        (GESTURE, BoardReply::Http(503, "no upstream".into()), "no upstream"),
        (GESTURE, BoardReply::Http(307, String::new()), "HTTP 307"),
        (KEY, BoardReply::DropSocket, "lost the connection"),
        (TEXT, BoardReply::from_json(500, json!({"error": "short write"})), "500: short write"),
        (TEXT, BoardReply::from_json(200, json!({"success": false})), "success is false"),
    ] {
        let error = inject_with_fault(&fixture, Fault::After(path, reply));
        assert_matches!(error, InjectError::DeliveryUnknown(_));
        assert!(error.to_string().contains(expected), "{error}");
    }
}

/// Injects one event on the route of `fault`, and checks that it is requested once.
fn inject_with_fault(fixture: &Fixture, fault: Fault) -> InjectError {
    let (Fault::Before(path, _) | Fault::After(path, _)) = fault;
    let event = match path {
        KEY => create_key("enter"),
        TEXT => InputEvent::Text("A".into()),
        _ => InputEvent::Tap(START),
    };
    fixture.board.lock_state().requests.clear();
    fixture.set_fault(fault);
    let error = fixture.device.inject(&[event]).unwrap_err();
    assert_eq!(fixture.read_paths(), [path], "{error}");
    error
}

#[test]
fn rejection_after_a_delivered_event_is_unknown_and_stops_the_input() {
    let fixture = Fixture::new("android");
    fixture.set_fault(Fault::Before(KEY, create_tool_error("invalid_arguments", "unknown key")));
    let events = [InputEvent::Tap(START), create_key("a"), InputEvent::Tap(END)];
    assert_matches!(fixture.device.inject(&events), Err(InjectError::DeliveryUnknown(_)));
    assert_eq!(fixture.read_paths(), [GESTURE, KEY]);
}

/// These routes are unsafe for a backend, which is why the fixture forbids them.
#[test]
fn stand_in_has_the_defaults_of_the_debug_routes() {
    let board = AidenBoard::start();
    let capture = |body| post_json(&board, "/api/providers/screenshot", body);
    let tap = |body| post_json(&board, "/api/coordinate-debug/tap", body);
    assert_eq!(capture(json!({}))["data"]["meta"]["width"], 1920);
    let meta = &capture(json!({"crop_black": true}))["data"]["meta"];
    assert_eq!((&meta["crop_x"], meta.get("crop_y")), (&json!(711), None));
    assert_eq!(capture(json!([]))["error"]["code"], "bad_json");
    assert_eq!(tap(json!({"x": 604.0, "y": 556}))["error"], "bad body");
    assert_eq!(tap(json!({}))["screenshot"]["width"], 498);
    assert_eq!(board.read_taps(), [Point::new(-711.0, 0.0)]);
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    #[test]
    fn capture_pixel_arrives_within_one_pixel(
        width in 2..=FRAME_SIZE.width(),
        height in 2..=FRAME_SIZE.height(),
        samples in prop::collection::vec(any::<[u32; 2]>(), 125),
    ) {
        let fixture = Fixture::new("android");
        let margins = [FRAME_SIZE.width() - width, FRAME_SIZE.height() - height];
        let origin = margins.map(|margin| f64::from(margin / 2)).into();
        let area = Crop { origin, size: Size::new(width, height) };
        fixture.board.lock_state().show_screen("home", area);
        prop_assert_eq!(fixture.device.read_display().unwrap().size, area.size);

        let to_point = |[x, y]: [u32; 2]| Point::new((x % width).into(), (y % height).into());
        let mut events = vec![create_touch(TouchPhase::Down, Point::origin())];
        events.extend(samples.iter().map(|pixel| create_touch(TouchPhase::Move, to_point(*pixel))));
        events.push(create_touch(TouchPhase::Up, to_point([width - 1, height - 1])));
        events.push(InputEvent::Tap(to_point(samples[0])));
        fixture.device.inject(&events).unwrap();

        let inputs = fixture.board.lock_state().inputs.clone();
        prop_assert_eq!(inputs.len(), events.len());
        for (input, event) in inputs.iter().zip(&events) {
            let expected = event.points()[0].cast_unit();
            let is_same_pixel =
                matches!(input, PhoneInput::Contact(_, point) if point.distance_to(expected) < 0.5);
            prop_assert!(is_same_pixel, "expected {:?}, got {:?}", expected, input);
        }
    }
}

mod fake_device {
    use std::cell::RefCell;

    use tapscope::device::{FakeDevice, FakeFailure};

    use super::*;

    const SCREEN_SIZE: Size = Size::new(360, 840);

    /// A [`FakeDevice`] changes its screen on any input, so asking for the button arms the change.
    struct FakeFixture(RefCell<Arc<FakeDevice>>);

    fn create_device() -> Arc<FakeDevice> {
        Arc::new(FakeDevice::new("fake", SCREEN_SIZE))
    }

    impl ContractFixture for FakeFixture {
        fn device(&self) -> Arc<dyn Device> {
            self.0.borrow().clone()
        }

        fn reset(&self) {
            self.0.replace(create_device());
        }

        fn button_point(&self) -> Point<Image> {
            let color = [40, 80, 160, 255].into();
            let screen = RgbaImage::from_pixel(SCREEN_SIZE.width(), SCREEN_SIZE.height(), color);
            self.0.borrow().set_screen_after_input(screen);
            BUTTON_POINT
        }

        fn inert_point(&self) -> Point<Image> {
            INERT_POINT
        }

        fn read_taps(&self) -> Vec<Point<Image>> {
            let events = self.0.borrow().injected_events();
            events.iter().flat_map(InputEvent::points).map(Point::cast_unit).collect()
        }

        fn disconnect_after_next_tap(&self) {
            self.0.borrow().set_failure(Some(FakeFailure::DisconnectAfterInput));
        }
    }

    #[test]
    fn fake_device_meets_the_contract() {
        check_contract(&FakeFixture(create_device().into()));
    }
}
