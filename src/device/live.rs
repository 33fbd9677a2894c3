//! Follows a device's screen, for display only.
//!
//! Video shows a screen that moves, and a screenshot shows one that is still. Without a working
//! video, screenshots are polled. They are taken on a second thread, so that no frame waits for one.

mod video;

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use self::video::{LiveVideo, VideoUpdate};
use super::{Capture, Device, DeviceError, Display};
use crate::{
    support::{CancellationToken, DecodedImage},
    vision::diff_screens,
};

/// Minimum delay between screenshots, and how long the video must be still before one is taken.
const SCREENSHOT_INTERVAL: Duration = Duration::from_millis(300);
/// A silent video may have stalled, so a still screen is captured again at this interval.
const STILL_SCREENSHOT_INTERVAL: Duration = Duration::from_secs(5);
const DISPLAY_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Maximum duration of a wait, so that cancellation and due queries are noticed.
const TICK_INTERVAL: Duration = Duration::from_millis(25);

/// How a live image was obtained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiveImageKind {
    Screenshot,
    /// Lossy, and possibly smaller than the display.
    Video,
}

#[derive(Clone, Debug)]
pub struct LiveImage {
    pub image: Arc<DecodedImage>,
    pub kind: LiveImageKind,
    /// The display that the image shows. It is never derived from a video frame.
    pub display: Display,
    /// The screen is off, or its app forbids captures.
    pub is_black: bool,
    /// Whether more than a clock or a cursor has changed, so that elements are outdated.
    pub has_content_changed: bool,
}

/// Calls `deliver` with each new image or error, until `cancellation` is cancelled.
pub fn stream_live_images(
    device: &dyn Device,
    cancellation: &CancellationToken,
    deliver: &mut dyn FnMut(Result<LiveImage, DeviceError>),
) {
    thread::scope(|scope| {
        let (query_sender, queries) = mpsc::channel::<Query>();
        let (response_sender, responses) = mpsc::channel();
        scope.spawn(move || {
            queries.iter().try_for_each(|query| response_sender.send(query.run(device))).ok()
        });
        let mut view = LiveView::new(deliver);
        while !cancellation.is_cancelled() {
            if let Some(query) = view.start_due_query()
                && query_sender.send(query).is_err()
            {
                break;
            }
            view.advance_video(device);
            // An open video has already waited for a tick.
            let timeout = if view.video.is_open() { Duration::ZERO } else { TICK_INTERVAL };
            match responses.recv_timeout(timeout) {
                Ok(response) => view.apply_response(response),
                Err(RecvTimeoutError::Timeout) => {}
                // The thread has panicked, which the scope propagates.
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
    });
}

#[derive(Clone, Copy)]
enum Query {
    Display,
    Screenshot,
}

struct Response {
    display: Display,
    capture: Option<Capture>,
}

impl Query {
    fn run(self, device: &dyn Device) -> Result<Response, DeviceError> {
        let display = device.read_display()?;
        let capture = match self {
            Self::Display => None,
            Self::Screenshot => Some(device.capture(&display)?),
        };
        Ok(Response { display, capture })
    }
}

struct LiveView<'a> {
    deliver: &'a mut dyn FnMut(Result<LiveImage, DeviceError>),
    video: LiveVideo,
    /// The last delivered screenshot. It is `None` after an error or a change of the display.
    screenshot: Option<LiveImage>,
    /// Whether a video frame has been delivered since `screenshot`.
    is_showing_video: bool,
    /// Whether the video has had a frame since the last screenshot was requested.
    has_new_frame: bool,
    previous_error: Option<DeviceError>,
    /// When the running query started.
    query_start_time: Option<Instant>,
    /// When the last screenshot or error arrived.
    screenshot_time: Option<Instant>,
    display_time: Option<Instant>,
    /// When the video last showed a change of content.
    motion_time: Option<Instant>,
}

/// Whether `interval` has passed since `time`. An event that never happened counts as old.
fn has_elapsed(time: Option<Instant>, interval: Duration) -> bool {
    time.is_none_or(|time| time.elapsed() >= interval)
}

impl<'a> LiveView<'a> {
    fn new(deliver: &'a mut dyn FnMut(Result<LiveImage, DeviceError>)) -> Self {
        Self {
            deliver,
            video: LiveVideo::new(),
            screenshot: None,
            is_showing_video: false,
            has_new_frame: false,
            previous_error: None,
            query_start_time: None,
            screenshot_time: None,
            display_time: None,
            motion_time: None,
        }
    }

    fn start_due_query(&mut self) -> Option<Query> {
        if self.query_start_time.is_some() {
            return None;
        }
        let is_current = self.video.has_picture() && !self.has_new_frame;
        let interval = if is_current { STILL_SCREENSHOT_INTERVAL } else { SCREENSHOT_INTERVAL };
        let query = if has_elapsed(self.screenshot_time, interval)
            && has_elapsed(self.motion_time, SCREENSHOT_INTERVAL)
        {
            self.has_new_frame = false;
            Query::Screenshot
        } else if self.video.is_open() && has_elapsed(self.display_time, DISPLAY_POLL_INTERVAL) {
            Query::Display
        } else {
            return None;
        };
        self.query_start_time = Some(Instant::now());
        Some(query)
    }

    fn advance_video(&mut self, device: &dyn Device) {
        let Some(display) = self.screenshot.as_ref().map(|screenshot| screenshot.display) else {
            return;
        };
        let Some(VideoUpdate { image, has_content_changed }) =
            self.video.read_update(device, &display, TICK_INTERVAL)
        else {
            return;
        };
        self.has_new_frame = true;
        if has_content_changed {
            self.motion_time = Some(Instant::now());
            self.is_showing_video = true;
        }
        // A cursor or a clock is no reason to replace an exact image with a lossy one.
        if self.is_showing_video {
            let kind = LiveImageKind::Video;
            let is_black = false;
            (self.deliver)(Ok(LiveImage { image, kind, display, is_black, has_content_changed }));
        }
    }

    fn apply_response(&mut self, response: Result<Response, DeviceError>) {
        let start_time = self.query_start_time.take();
        let now = Some(Instant::now());
        self.display_time = now;
        let Response { display, capture } = match response {
            Ok(response) => response,
            Err(error) => {
                self.reset();
                self.screenshot_time = now;
                if self.previous_error.replace(error.clone()).as_ref() != Some(&error) {
                    (self.deliver)(Err(error));
                }
                return;
            }
        };
        if self.screenshot.as_ref().is_some_and(|screenshot| screenshot.display != display) {
            self.reset();
        }
        // If the screen has moved since the request, the video is more recent.
        if let Some(capture) = capture
            && self.motion_time < start_time
        {
            self.screenshot_time = now;
            self.previous_error = None;
            self.deliver_screenshot(display, capture);
        }
    }

    /// Stops the video, so that the view starts again with a screenshot.
    fn reset(&mut self) {
        self.video.close();
        self.screenshot = None;
        self.is_showing_video = false;
        self.screenshot_time = None;
        self.motion_time = None;
    }

    fn deliver_screenshot(&mut self, display: Display, capture: Capture) {
        let pixels = &capture.decoded.pixels;
        let previous_pixels = self.screenshot.as_ref().map(|previous| &previous.image.pixels);
        let has_content_changed = if self.is_showing_video {
            // A working video has already reported the changes.
            !self.video.has_picture()
        } else if previous_pixels == Some(pixels) {
            return;
        } else {
            previous_pixels.is_none_or(|previous| diff_screens(previous, pixels, &[]).has_changes())
        };
        let screenshot = LiveImage {
            is_black: capture.is_black(),
            image: Arc::new(capture.decoded),
            kind: LiveImageKind::Screenshot,
            display,
            has_content_changed,
        };
        self.screenshot = Some(screenshot.clone());
        self.is_showing_video = false;
        (self.deliver)(Ok(screenshot));
    }
}
