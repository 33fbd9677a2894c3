//! The Android backend's video, raw captures, elements, keys, touches and pairing, on the rig.

use std::{
    assert_matches,
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use image::RgbaImage;
use tapscope::{
    device::{
        AdbDevice, AdbError, AdbProvider, AdbServer, Capture, Device, DeviceError, DevicePoint,
        DeviceProvider, InjectError, InputEvent,
        LiveImageKind::{Screenshot, Video},
        VideoStream,
    },
    geometry::{Image, Point, Size},
    support::CancellationToken,
};

use crate::{
    rig::{OLDEST_SDK, Rig, run_on_each_sdk, run_on_newest_sdk},
    support::{
        contract::{ContractFixture, check_contract},
        live::LiveSession,
        wait_until,
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);
const HOME_COLOR: [u8; 3] = [0xee, 0xf2, 0xf7];
const SETTINGS_COLOR: [u8; 3] = [0xff, 0xf3, 0xd6];
const BUTTON_COLOR: [u8; 3] = [0x29, 0x62, 0xff];
const MAX_COLOR_ERROR: u8 = 5;
const PAIRING_CODE: &str = "482913";

fn open_device() -> Arc<dyn Device> {
    AdbProvider::default().open_device(None).unwrap()
}

fn capture_screen(device: &dyn Device) -> Result<Capture, DeviceError> {
    device.capture(&device.read_display()?)
}

fn open_video() -> Box<dyn VideoStream> {
    let device = open_device();
    device.open_video(&device.read_display().unwrap()).unwrap()
}

fn read_frame(video: &mut dyn VideoStream) -> RgbaImage {
    video.read_frame(TIMEOUT).unwrap().expect("no frame")
}

#[track_caller]
fn assert_color(frame: &RgbaImage, position: (u32, u32), expected: [u8; 3]) {
    let actual = frame[position].0;
    let is_close = (0..3).all(|index| actual[index].abs_diff(expected[index]) <= MAX_COLOR_ERROR);
    assert!(is_close, "{actual:?} at {position:?}, expected {expected:?}");
}

struct RigFixture<'scope, 'env> {
    rig: &'env Rig,
    scope: &'scope thread::Scope<'scope, 'env>,
}

impl ContractFixture for RigFixture<'_, '_> {
    fn device(&self) -> Arc<dyn Device> {
        open_device()
    }

    fn reset(&self) {
        self.rig.set_state("screen", "home");
        self.rig.set_state("commands.log", "");
    }

    fn button_point(&self) -> Point<Image> {
        Point::new(540.0, 600.0)
    }

    fn inert_point(&self) -> Point<Image> {
        Point::new(780.0, 1080.0)
    }

    fn read_taps(&self) -> Vec<Point<Image>> {
        let parse_tap = |command: &String| {
            let (x, y) = command.strip_prefix("input tap ")?.split_once(' ')?;
            Some(Point::new(x.parse().unwrap(), y.parse().unwrap()))
        };
        self.rig.read_commands().iter().filter_map(parse_tap).collect()
    }

    fn disconnect_after_next_tap(&self) {
        let rig = self.rig;
        rig.set_state("hang", "input");
        self.scope.spawn(move || {
            wait_until("the tap arrives", || rig.count_commands("input tap") > 0);
            rig.set_state("unplugged", "");
        });
    }
}

#[test]
fn backend_meets_the_contract() {
    run_on_each_sdk(|rig| thread::scope(|scope| check_contract(&RigFixture { rig, scope })));
}

#[test]
fn video_shows_each_still_screen() {
    run_on_each_sdk(|rig| {
        rig.set_state("banner", "vendor banner");
        let mut video = open_video();
        let frame = read_frame(&mut *video);
        assert_eq!(frame.dimensions(), (576, 1280));
        assert_color(&frame, (10, 1000), HOME_COLOR);
        assert_color(&frame, (80, 280), BUTTON_COLOR);
        assert!(video.read_frame(Duration::from_millis(200)).unwrap().is_none());
        rig.set_state("screen", "settings");
        assert_color(&read_frame(&mut *video), (10, 1000), SETTINGS_COLOR);
    });
}

#[test]
fn video_of_a_foldable_shows_its_active_display() {
    run_on_newest_sdk(|rig| {
        rig.set_state("multi_display", "folded");
        assert_color(&read_frame(&mut *open_video()), (10, 1000), HOME_COLOR);
    });
}

#[test]
fn dropping_a_silent_video_ends_screenrecord() {
    run_on_newest_sdk(|rig| {
        let mut video = open_video();
        read_frame(&mut *video);
        assert!(rig.is_running("screenrecord"));
        drop(video);
        wait_until("screenrecord ends", || !rig.is_running("screenrecord"));
    });
}

#[test]
fn video_failure_names_its_cause() {
    run_on_newest_sdk(|rig| {
        for (mode, expected) in [("unavailable", "video/avc"), ("corrupt", "cannot be decoded")] {
            rig.set_state("video_error", mode);
            let message = open_video().read_frame(TIMEOUT).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    });
}

#[test]
fn live_view_shows_motion_as_video_and_then_an_exact_screenshot() {
    run_on_newest_sdk(|rig| {
        let expected = capture_screen(&*open_device()).unwrap().decoded.pixels;
        rig.set_state("animated", "");
        let session = LiveSession::start(open_device());
        assert_eq!(session.receive_update().unwrap().kind, Screenshot);
        for _ in 0..20 {
            let live = session.wait_for_image(Video, |live| live.has_content_changed);
            assert_eq!(live.display.size, Size::new(1080, 2400));
        }
        rig.clear_state("animated");
        session.wait_for_image(Screenshot, |live| live.image.pixels == expected);
        assert_eq!(rig.count_commands("screenrecord"), 1);
    });
}

#[test]
fn live_view_continues_after_the_time_limit() {
    run_on_newest_sdk(|rig| {
        rig.set_state("animated", "");
        rig.set_state("video_time_limit", "2");
        let session = LiveSession::start(open_device());
        session.wait_for_image(Video, |_| rig.count_commands("screenrecord") >= 3);
    });
}

#[test]
fn live_view_follows_a_rotation() {
    run_on_newest_sdk(|rig| {
        rig.set_state("animated", "");
        let session = LiveSession::start(open_device());
        session.wait_for_image(Video, |_| true);
        rig.set_state("rotation", "1");
        let live = session.wait_for_image(Video, |live| live.display.rotation == 1);
        assert_eq!(live.display.size, Size::new(2400, 1080));
        assert_eq!(live.image.size(), Size::new(1280, 576));
    });
}

#[test]
fn live_view_falls_back_to_screenshots() {
    run_on_newest_sdk(|rig| {
        rig.set_state("video_error", "unavailable");
        let session = LiveSession::start(open_device());
        wait_until("screenrecord starts", || rig.count_commands("screenrecord") > 0);
        rig.set_state("screen", "settings");
        session
            .wait_for_image(Screenshot, |live| live.image.pixels[(0, 0)].0[..3] == SETTINGS_COLOR);
    });
}

#[test]
fn every_capture_method_gives_the_same_pixels() {
    run_on_newest_sdk(|rig| {
        let server = AdbServer::from_environment().unwrap();
        let device = AdbDevice { server, serial: open_device().serial().into() };
        let expected = capture_screen(&device).unwrap().decoded.pixels;
        for (name, content) in [
            ("pixel_format", "1"),
            ("banner", "text"),
            ("short_header", ""),
            ("multi_display", "folded"),
        ] {
            rig.set_state(name, content);
            let display = device.read_display().unwrap();
            for method in AdbDevice::CAPTURE_METHODS {
                let capture = device.capture_with(method, &display, TIMEOUT).unwrap();
                assert!(capture.decoded.pixels == expected, "{method:?} with {name}");
            }
        }
    });
}

#[test]
fn each_capture_method_is_timed_once_for_a_device() {
    run_on_newest_sdk(|rig| {
        let is_raw = [(); 6].map(|()| capture_screen(&*open_device()).unwrap().encoded.is_none());
        assert_eq!(is_raw, [false, true, true, is_raw[3], is_raw[3], is_raw[3]]);
        assert_eq!(rig.count_commands("screencap"), 6);
    });
}

#[test]
fn unknown_pixel_format_falls_back_to_png() {
    run_on_newest_sdk(|rig| {
        rig.set_state("pixel_format", "22");
        for index in 0..5 {
            assert!(capture_screen(&*open_device()).unwrap().encoded.is_some(), "capture {index}");
        }
        let raw_count = rig.count_commands("screencap") - rig.count_commands("screencap -p");
        assert_eq!(raw_count, 2);
    });
}

#[test]
fn secure_screen_is_detected_by_every_capture_method() {
    run_on_newest_sdk(|rig| {
        let device = open_device();
        for index in 0..4 {
            rig.set_state("secure", "fail");
            assert_eq!(capture_screen(&*device).err(), Some(DeviceError::Secure), "{index}");
            rig.set_state("secure", "");
            assert!(capture_screen(&*device).unwrap().is_black(), "{index}");
            rig.clear_state("secure");
            assert!(!capture_screen(&*device).unwrap().is_black(), "{index}");
        }
    });
}

#[test]
fn elements_have_depth_and_attributes_but_no_password() {
    run_on_newest_sdk(|rig| {
        let dump = r#"<hierarchy><node bounds="[0,0][99,99]">
            <node bounds="[0,0][0,0]"><node text="Name" bounds="[0,0][9,9]">
                <node text="hunter2" password="true" bounds="[1,1][5,5]"/>
            </node></node>
            <node checked="true" bounds="[9,9][20,20]"/>
        </node></hierarchy>"#;
        rig.set_state("home.xml", dump);
        let tree = open_device().read_elements(TIMEOUT).unwrap();
        assert_eq!(tree.nodes.iter().map(|node| node.depth).collect::<Vec<_>>(), [0, 1, 2, 1]);
        assert_eq!(tree.nodes[1].attributes[0], ("text".into(), "Name".into()));
        assert_eq!(tree.nodes[3].attributes[0], ("checked".into(), "true".into()));
        assert!(!format!("{tree:?}").contains("hunter2"), "{tree:?}");
    });
}

#[test]
fn chord_is_sent_or_refused_as_a_whole() {
    run_on_each_sdk(|rig| {
        let events = ["enter", "ctrl+a"].map(|chord| InputEvent::Key(chord.parse().unwrap()));
        let result = open_device().inject(&events);
        if rig.sdk == OLDEST_SDK {
            let error = AdbError::KeyChordUnsupported { api_level: OLDEST_SDK };
            assert_eq!(result, Err(InjectError::NotDelivered(error.into())));
            rig.assert_no_input();
        } else {
            assert_eq!(result, Ok(None));
            let expected = ["keyevent KEYCODE_ENTER", "keycombination KEYCODE_CTRL_LEFT KEYCODE_A"];
            assert_eq!(rig.read_inputs(), expected);
        }
    });
}

/// Calls `read_touch`, and runs `action` while `getevent` streams.
fn read_touch_during(
    rig: &Rig,
    action: impl FnOnce(&CancellationToken),
) -> Result<Option<DevicePoint>, DeviceError> {
    let cancellation = CancellationToken::new();
    let token = cancellation.clone();
    let reader = thread::spawn(move || open_device().read_touch(&token));
    wait_until("getevent starts", || rig.is_running("getevent"));
    action(&cancellation);
    wait_until("getevent ends", || !rig.is_running("getevent"));
    reader.join().unwrap()
}

#[test]
fn touch_is_mapped_under_a_size_override_and_each_rotation() {
    run_on_newest_sdk(|rig| {
        rig.set_state("override_size", "720x1600");
        let expected_points = [[180.0, 200.0], [200.0, 540.0], [540.0, 1400.0], [1400.0, 180.0]];
        for (rotation, expected) in expected_points.into_iter().enumerate() {
            let actual = read_touch_during(rig, |_| {
                rig.set_state("rotation", rotation.to_string());
                rig.set_state("touch", "1024 512");
            });
            assert_eq!(actual, Ok(Some(expected.into())), "rotation {rotation}");
        }
    });
}

#[test]
fn cancelled_touch_recording_ends_getevent() {
    run_on_newest_sdk(|rig| {
        assert_eq!(read_touch_during(rig, CancellationToken::cancel), Ok(None))
    });
}

#[test]
fn disconnection_ends_a_touch_recording() {
    run_on_newest_sdk(|rig| {
        let actual = read_touch_during(rig, |_| rig.set_state("unplugged", ""));
        assert_matches!(actual, Err(DeviceError::Adb(AdbError::ConnectionLost { .. })));
    });
}

#[test]
fn device_without_a_touchscreen_records_no_touch() {
    run_on_newest_sdk(|rig| {
        rig.set_state("no_touchscreen", "");
        let actual = open_device().read_touch(&CancellationToken::new());
        assert_eq!(actual, Err(AdbError::NoTouchscreen.into()));
    });
}

/// Starts a stand-in for an adb server that can pair, which the rig's cannot.
///
/// It accepts [`PAIRING_CODE`], and quotes any other pairing request in its error.
fn start_pairing_server() -> (AdbServer, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let SocketAddr::V4(address) = listener.local_addr().unwrap() else { unreachable!() };
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let read_text = |length| io::read_to_string((&socket).take(length)).unwrap();
            let Ok(length) = u64::from_str_radix(&read_text(4), 16) else { continue };
            let request = read_text(length);
            let response = match request.strip_prefix("host:pair:") {
                Some(rest) if rest.starts_with(PAIRING_CODE) => "Successfully paired to it".into(),
                Some(_) => format!("Failed: {request}"),
                None => String::new(),
            };
            sender.send(request).unwrap();
            write!(socket, "OKAY{:04x}{response}", response.len()).unwrap();
        }
    });
    (AdbServer(address), requests)
}

#[test]
fn pairing_sends_the_code_and_the_address() {
    run_on_newest_sdk(|_| {
        let (server, requests) = start_pairing_server();
        assert_eq!(server.pair("127.0.0.1:37001", PAIRING_CODE), Ok(()));
        assert_eq!(requests.try_iter().last().unwrap(), "host:pair:482913:127.0.0.1:37001");
    });
}

#[test]
fn pairing_error_omits_the_code() {
    run_on_newest_sdk(|_| {
        let (server, _requests) = start_pairing_server();
        for (result, expected) in [
            (server.pair("127.0.0.1:5555", "111222"), "Failed"),
            (server.pair("127.0.0.1:5555", "111222:"), "six digits"),
            (AdbProvider::default().pair("127.0.0.1:5555", "111222"), "cannot pair with 127.0.0.1"),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("111222"), "{message}");
        }
    });
}
