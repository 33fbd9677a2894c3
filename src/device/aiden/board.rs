//! The [`Device`] that a board drives.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use reqwest::Url;
use serde_json::json;

use super::{
    AidenError, AidenErrorKind, Route,
    client::Client,
    commands::{Command, CommandPlanner},
    response::Platform,
};
use crate::{
    device::{
        Capture, Device, DeviceError, DeviceInfo, DeviceInputEvent, Display, InjectError, Landing,
        PlanError, PointerKind,
    },
    geometry::Size,
};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
/// The board's own capture client waits 30 s for a frame.
const SCREENSHOT_TIMEOUT: Duration = Duration::from_secs(35);
/// In addition to the input's own duration. The board captures before and after each input.
const INPUT_TIMEOUT: Duration = Duration::from_secs(40);
/// Maximum time between `read_display` and a `capture` that returns the same screenshot.
const MAX_PENDING_CAPTURE_AGE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct AidenDevice {
    serial: String,
    client: Client,
    /// Never locked during I/O.
    state: Mutex<BoardState>,
}

/// What the board last reported. The live view and a send update it from different threads.
#[derive(Debug, Default)]
struct BoardState {
    platform: Option<Platform>,
    screen_size: Option<Size>,
    /// The threads that have read `screen_size` since it last changed.
    size_readers: HashSet<ThreadId>,
    pending_capture: Option<PendingCapture>,
}

/// The screenshot from which `read_display` took the size, since no other route reports it.
#[derive(Debug)]
struct PendingCapture {
    capture: Capture,
    thread_id: ThreadId,
    receive_time: Instant,
}

impl BoardState {
    fn to_planner(&self) -> CommandPlanner {
        let platform = self.platform.unwrap_or(Platform::Unknown);
        CommandPlanner { platform, screen_size: self.screen_size }
    }
}

impl AidenDevice {
    pub fn new(url: Url) -> Self {
        let client = Client::new(url);
        Self { serial: format!("aiden:{}", client.address()), client, state: Mutex::default() }
    }

    pub fn read_platform(&self) -> Result<Platform, AidenError> {
        let response = self.client.send_request(Route::Health, None, HEALTH_TIMEOUT);
        let platform = response
            .and_then(|response| response.parse_platform())
            .map_err(|kind| self.client.create_error(kind))?;
        self.lock_state().platform = Some(platform);
        Ok(platform)
    }

    /// Also makes the board measure the active area, which it otherwise forgets after 30 s.
    fn take_screenshot(&self) -> Result<Capture, AidenError> {
        let has_platform = {
            let mut state = self.lock_state();
            state.pending_capture = None;
            state.platform.is_some()
        };
        // This also rejects firmware so old that its tools may read a point as pixels.
        if !has_platform {
            self.read_platform()?;
        }
        let body = json!({"input": {}});
        let response = self.client.send_request(Route::Screenshot, Some(&body), SCREENSHOT_TIMEOUT);
        let capture = response
            .and_then(|response| response.parse_screenshot())
            .map_err(|kind| self.client.create_error(kind))?;

        let size = capture.decoded.size();
        let mut state = self.lock_state();
        if state.screen_size.replace(size) != Some(size) {
            state.size_readers.clear();
        }
        state.size_readers.insert(thread::current().id());
        Ok(capture)
    }

    /// Plans `events` for the screen size that this thread read.
    fn prepare_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<Command>, InjectError> {
        let mut state = self.lock_state();
        state.pending_capture = None;
        let has_points = events.iter().any(|event| !event.points().is_empty());
        let has_read_size = state.size_readers.contains(&thread::current().id());
        if has_points && state.screen_size.is_some() && !has_read_size {
            let error = self.client.create_error(AidenErrorKind::ScreenResized);
            return Err(InjectError::NotDelivered(error.into()));
        }
        Ok(state.to_planner().plan_commands(events)?)
    }

    fn lock_state(&self) -> MutexGuard<'_, BoardState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Device for AidenDevice {
    fn serial(&self) -> &str {
        &self.serial
    }

    fn read_info(&self) -> Result<DeviceInfo, DeviceError> {
        let model = format!("Aiden ({})", self.read_platform()?);
        Ok(DeviceInfo { model, display: get_display(&self.take_screenshot()?) })
    }

    fn read_display(&self) -> Result<Display, DeviceError> {
        let capture = self.take_screenshot()?;
        let display = get_display(&capture);
        let thread_id = thread::current().id();
        self.lock_state().pending_capture =
            Some(PendingCapture { capture, thread_id, receive_time: Instant::now() });
        Ok(display)
    }

    fn capture(&self, _: &Display) -> Result<Capture, DeviceError> {
        let pending_capture = self.lock_state().pending_capture.take_if(|pending| {
            pending.thread_id == thread::current().id()
                && pending.receive_time.elapsed() <= MAX_PENDING_CAPTURE_AGE
        });
        match pending_capture {
            Some(pending) => Ok(pending.capture),
            None => Ok(self.take_screenshot()?),
        }
    }

    /// On a desktop, a swipe in place of a scroll would drag whatever is under the pointer.
    fn pointer_kind(&self) -> PointerKind {
        if self.lock_state().platform.is_some_and(Platform::is_desktop) {
            PointerKind::Mouse
        } else {
            PointerKind::Touch
        }
    }

    fn describe_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
        let planner = self.lock_state().to_planner();
        Ok(planner.plan_commands(events)?.iter().map(Command::to_string).collect())
    }

    fn inject(&self, events: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError> {
        let mut has_delivered = false;
        for command in self.prepare_commands(events)? {
            match command {
                Command::Sleep(duration) => thread::sleep(duration),
                Command::Request { route, body, duration } => {
                    let timeout = INPUT_TIMEOUT + duration;
                    let response = self.client.send_request(route, Some(&body), timeout);
                    if let Err(kind) = response.and_then(|response| response.check_input_result()) {
                        let may_have_delivered = has_delivered || kind.may_have_delivered();
                        let error = self.client.create_error(kind).into();
                        return Err(if may_have_delivered {
                            InjectError::DeliveryUnknown(error)
                        } else {
                            InjectError::NotDelivered(error)
                        });
                    }
                    has_delivered = true;
                }
            }
        }
        Ok(None)
    }
}

/// The board reports no rotation: a rotated screen has another size.
fn get_display(capture: &Capture) -> Display {
    Display { size: capture.decoded.size(), rotation: 0, physical_id: None }
}
