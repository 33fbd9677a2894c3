//! The live view's choice between video and screenshots, on a scripted device.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use image::{ImageFormat, Rgba, RgbaImage};
use tapscope::{
    device::{
        Capability, Capture, Device, DeviceError, DeviceInfo, DeviceInputEvent, Display,
        InjectError, Landing, LiveImage,
        LiveImageKind::{self, Screenshot, Video},
        PlanError, VideoStream,
    },
    geometry::Size,
    support::DecodedImage,
};

use crate::support::{live::LiveSession, wait_until};

const SCREEN_SIZE: Size = Size::new(180, 400);
const VIDEO_SIZE: Size = Size::new(576, 1280);
const VIDEO_ERROR: DeviceError = DeviceError::Timeout(Duration::ZERO);

#[derive(Debug, Default)]
struct State {
    gray_level: u8,
    rotation: u8,
    capture_error: Option<DeviceError>,
    open_error: Option<DeviceError>,
    /// While it is set, a capture that has read the screen does not return.
    is_capture_blocked: bool,
    frames: VecDeque<Result<RgbaImage, DeviceError>>,
    capture_count: usize,
    open_count: usize,
    close_count: usize,
}

#[derive(Clone, Debug, Default)]
struct ScriptedDevice(Arc<Mutex<State>>);

struct ScriptedVideo(ScriptedDevice);

fn create_image(size: Size, level: u8) -> RgbaImage {
    let pixels = [level, level, level, 255].repeat(size.area() as usize);
    RgbaImage::from_raw(size.width(), size.height(), pixels).unwrap()
}

impl ScriptedDevice {
    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Starts a live view of a screen with the gray level 200, and checks its first image.
    fn start_session(&self) -> LiveSession {
        self.lock_state().gray_level = 200;
        let session = LiveSession::start(Arc::new(self.clone()));
        assert_next_image(&session, (Screenshot, 200, true));
        session
    }

    fn push_frame(&self, frame: RgbaImage) {
        self.lock_state().frames.push_back(Ok(frame));
    }

    /// Changes the screen and the video together.
    fn show_gray_level(&self, level: u8) {
        let frame = create_image(VIDEO_SIZE, level);
        let mut state = self.lock_state();
        state.gray_level = level;
        state.frames.push_back(Ok(frame));
    }
}

impl Device for ScriptedDevice {
    fn serial(&self) -> &str {
        "scripted"
    }

    fn read_info(&self) -> Result<DeviceInfo, DeviceError> {
        Ok(DeviceInfo { model: String::new(), display: self.read_display()? })
    }

    fn read_display(&self) -> Result<Display, DeviceError> {
        Ok(Display { size: SCREEN_SIZE, rotation: self.lock_state().rotation, physical_id: None })
    }

    fn capture(&self, display: &Display) -> Result<Capture, DeviceError> {
        let mut state = self.lock_state();
        state.capture_count += 1;
        state.capture_error.clone().map_or(Ok(()), Err)?;
        let pixels = create_image(display.size, state.gray_level);
        drop(state);
        wait_until("the capture is unblocked", || !self.lock_state().is_capture_blocked);
        let decoded =
            DecodedImage { pixels, has_exif_orientation: false, format: ImageFormat::Png };
        Ok(Capture { encoded: None, decoded })
    }

    fn open_video(&self, _: &Display) -> Result<Box<dyn VideoStream>, DeviceError> {
        let mut state = self.lock_state();
        state.open_count += 1;
        state.open_error.clone().map_or(Ok(()), Err)?;
        let first_frame = create_image(VIDEO_SIZE, state.gray_level);
        state.frames.push_front(Ok(first_frame));
        Ok(Box::new(ScriptedVideo(self.clone())))
    }

    fn describe_commands(&self, _: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
        Err(PlanError::UnsupportedGesture)
    }

    fn inject(&self, _: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError> {
        Err(PlanError::UnsupportedGesture.into())
    }
}

impl VideoStream for ScriptedVideo {
    fn read_frame(&mut self, timeout: Duration) -> Result<Option<RgbaImage>, DeviceError> {
        let frame = self.0.lock_state().frames.pop_front();
        if frame.is_none() {
            thread::sleep(timeout);
        }
        frame.transpose()
    }
}

impl Drop for ScriptedVideo {
    fn drop(&mut self) {
        self.0.lock_state().close_count += 1;
    }
}

/// `expected` is the kind, the gray level and `has_content_changed`.
#[track_caller]
fn assert_next_image(session: &LiveSession, expected: (LiveImageKind, u8, bool)) -> LiveImage {
    let live = session.receive_update().unwrap();
    assert_eq!((live.kind, live.image.pixels[(0, 0)][0], live.has_content_changed), expected);
    live
}

/// Starts a live view whose video is open, and whose next capture is blocked.
fn start_with_blocked_capture() -> (ScriptedDevice, LiveSession) {
    let device = ScriptedDevice::default();
    let session = device.start_session();
    wait_until("the video opens", || device.lock_state().open_count == 1);
    let capture_count = {
        let mut state = device.lock_state();
        state.is_capture_blocked = true;
        state.capture_count
    };
    wait_until("a capture starts", || device.lock_state().capture_count > capture_count);
    (device, session)
}

#[test]
fn video_frame_has_the_queried_display_and_waits_for_no_capture() {
    let (device, session) = start_with_blocked_capture();
    device.show_gray_level(100);
    let live = assert_next_image(&session, (Video, 100, true));
    assert_eq!((live.image.size(), live.display.size), (VIDEO_SIZE, SCREEN_SIZE));
    device.lock_state().is_capture_blocked = false;
}

#[test]
fn still_video_is_replaced_by_a_screenshot_taken_after_it() {
    let (device, session) = start_with_blocked_capture();
    device.show_gray_level(100);
    assert_next_image(&session, (Video, 100, true));
    device.lock_state().is_capture_blocked = false;
    assert_next_image(&session, (Screenshot, 100, false));
}

#[test]
fn noise_cursor_and_clock_are_not_changes_of_content() {
    let (device, session) = start_with_blocked_capture();
    device.show_gray_level(140);
    assert_next_image(&session, (Video, 140, true));
    let mut frame = create_image(VIDEO_SIZE, 140);
    for (x, y, pixel) in frame.enumerate_pixels_mut() {
        let is_cursor = (101..105).contains(&x) && (600..640).contains(&y);
        let is_clock = (30..90).contains(&x) && (15..40).contains(&y);
        let noise = ((x * 7 + y * 13 + 12) % 25) as u8;
        let level = if is_cursor || is_clock { 0 } else { 128 + noise };
        *pixel = Rgba([level, level, level, 255]);
    }
    device.push_frame(frame);
    assert_next_image(&session, (Video, 140, false));
    device.lock_state().is_capture_blocked = false;
}

#[test]
fn slow_fade_is_a_change_of_content() {
    let (device, session) = start_with_blocked_capture();
    for level in [197, 194, 191] {
        device.show_gray_level(level);
    }
    assert_next_image(&session, (Video, 191, true));
    device.lock_state().is_capture_blocked = false;
}

#[test]
fn backend_without_video_is_asked_once_and_polled() {
    let device = ScriptedDevice::default();
    device.lock_state().open_error = Some(DeviceError::Unsupported(Capability::Video));
    let session = device.start_session();
    for level in [100, 50] {
        device.lock_state().gray_level = level;
        assert_next_image(&session, (Screenshot, level, true));
    }
    assert_eq!(device.lock_state().open_count, 1);
}

#[test]
fn failed_video_is_retried_only_after_screenshots() {
    let device = ScriptedDevice::default();
    device.lock_state().open_error = Some(VIDEO_ERROR);
    let _session = device.start_session();
    wait_until("the second retry", || device.lock_state().open_count >= 3);
    let capture_count = device.lock_state().capture_count;
    assert!(capture_count > 3, "{capture_count} captures");
}

#[test]
fn ended_video_is_restarted() {
    let device = ScriptedDevice::default();
    let _session = device.start_session();
    device.lock_state().frames.push_back(Err(VIDEO_ERROR));
    wait_until("the video restarts", || device.lock_state().open_count == 2);
    assert_eq!(device.lock_state().close_count, 1);
}

#[test]
fn video_with_another_aspect_ratio_is_not_shown() {
    let device = ScriptedDevice::default();
    let session = device.start_session();
    device.push_frame(create_image(VIDEO_SIZE.transposed(), 10));
    wait_until("the video closes", || device.lock_state().close_count == 1);
    device.lock_state().gray_level = 100;
    assert_next_image(&session, (Screenshot, 100, true));
}

#[test]
fn half_turn_gives_a_screenshot_and_restarts_the_video() {
    let device = ScriptedDevice::default();
    let session = device.start_session();
    wait_until("the video opens", || device.lock_state().open_count == 1);
    device.lock_state().rotation = 2;
    assert_eq!(assert_next_image(&session, (Screenshot, 200, true)).display.rotation, 2);
    wait_until("the video restarts", || device.lock_state().open_count == 2);
}

#[test]
fn black_screen_is_reported_by_a_screenshot() {
    let device = ScriptedDevice::default();
    let session = device.start_session();
    device.show_gray_level(0);
    assert!(assert_next_image(&session, (Screenshot, 0, true)).is_black);
}

#[test]
fn capture_error_is_reported_once_and_a_screenshot_follows_it() {
    let device = ScriptedDevice::default();
    let session = device.start_session();
    device.lock_state().capture_error = Some(DeviceError::Secure);
    assert_eq!(session.receive_update().err(), Some(DeviceError::Secure));
    let capture_count = device.lock_state().capture_count;
    wait_until("another capture fails", || device.lock_state().capture_count > capture_count);
    device.lock_state().capture_error = None;
    assert_next_image(&session, (Screenshot, 200, true));
}

#[test]
fn cancellation_closes_the_video_during_a_capture() {
    let (device, session) = start_with_blocked_capture();
    drop(session);
    wait_until("the video closes", || device.lock_state().close_count == 1);
    device.lock_state().is_capture_blocked = false;
}
