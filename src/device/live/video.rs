//! Keeps a device's video running, and detects changes of content in it.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use image::{ImageFormat, RgbaImage};

use crate::{
    device::{Capture, Device, DeviceError, Display, VideoStream, plan::has_same_aspect_ratio},
    geometry::Size,
    support::DecodedImage,
    vision::diff_screens,
};

/// Limits the frame rate to 40 per second, whatever the display's refresh rate.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(25);
/// A video that has worked for this long is restarted at once when it ends, as at its time limit.
const MIN_HEALTHY_DURATION: Duration = Duration::from_secs(1);
/// The delay before a failed video is retried. It doubles with each consecutive failure.
const MIN_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// Frames are compared at this size, which averages out codec noise and keeps a cursor thin.
const THUMBNAIL_BOUNDS: Size = Size::new(640, 640);

pub(super) struct VideoUpdate {
    pub image: Arc<DecodedImage>,
    pub has_content_changed: bool,
}

struct Recording {
    stream: Box<dyn VideoStream>,
    first_frame_time: Option<Instant>,
    next_frame_time: Instant,
    /// `None` before the first frame, and while the video is black.
    previous_frame: Option<Arc<DecodedImage>>,
    /// The thumbnail at the last change of content, so that slow changes accumulate.
    reference: Option<RgbaImage>,
}

impl Recording {
    fn compare_frame(&mut self, pixels: RgbaImage) -> Option<VideoUpdate> {
        self.first_frame_time.get_or_insert_with(Instant::now);
        self.next_frame_time = Instant::now() + MIN_FRAME_INTERVAL;
        let decoded =
            DecodedImage { pixels, has_exif_orientation: false, format: ImageFormat::Png };
        let frame = Capture { encoded: None, decoded };
        // Only a screenshot can tell a secure screen from a video of the wrong panel.
        if frame.is_black() {
            self.previous_frame = None;
            return None;
        }
        let image = Arc::new(frame.decoded);
        if self.previous_frame.replace(image.clone()).is_some_and(|old| old.pixels == image.pixels)
        {
            return None;
        }
        // A frame is never compared with a screenshot, whose scale and colors differ.
        let thumbnail = image.shrink_to_fit(THUMBNAIL_BOUNDS);
        let has_content_changed = (self.reference.as_ref())
            .is_some_and(|reference| diff_screens(reference, &thumbnail, &[]).has_changes());
        if has_content_changed || self.reference.is_none() {
            self.reference = Some(thumbnail);
        }
        Some(VideoUpdate { image, has_content_changed })
    }
}

pub(super) struct LiveVideo {
    recording: Option<Recording>,
    /// The earliest time for the next recording, or `None` if the backend has no video.
    retry_time: Option<Instant>,
    retry_delay: Duration,
}

impl LiveVideo {
    pub fn new() -> Self {
        Self { recording: None, retry_time: Some(Instant::now()), retry_delay: MIN_RETRY_DELAY }
    }

    pub fn is_open(&self) -> bool {
        self.recording.is_some()
    }

    /// Whether the video currently shows the screen.
    pub fn has_picture(&self) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.previous_frame.is_some())
    }

    pub fn close(&mut self) {
        self.recording = None;
    }

    /// Waits up to `timeout` for a new frame. Starts a recording of `display` if one is due.
    pub fn read_update(
        &mut self,
        device: &dyn Device,
        display: &Display,
        timeout: Duration,
    ) -> Option<VideoUpdate> {
        if !self.is_open() && self.retry_time? <= Instant::now() {
            self.open(device, display);
        }
        let recording = self.recording.as_mut()?;
        thread::sleep(recording.next_frame_time.saturating_duration_since(Instant::now()));
        match recording.stream.read_frame(timeout) {
            Ok(frame) => {
                let frame = frame?;
                let size = Size::checked(frame.width().into(), frame.height().into());
                if size.is_ok_and(|size| has_same_aspect_ratio(size, display.size)) {
                    return recording.compare_frame(frame);
                }
                tracing::debug!(size = ?frame.dimensions(), "the video has another aspect ratio");
            }
            Err(error) => tracing::debug!(%error, "the video ended"),
        }
        self.schedule_retry();
        None
    }

    fn open(&mut self, device: &dyn Device, display: &Display) {
        match device.open_video(display) {
            Ok(stream) => {
                self.recording = Some(Recording {
                    stream,
                    first_frame_time: None,
                    next_frame_time: Instant::now(),
                    previous_frame: None,
                    reference: None,
                });
            }
            Err(DeviceError::Unsupported(_)) => self.retry_time = None,
            Err(error) => {
                tracing::debug!(%error, "cannot start the video");
                self.schedule_retry();
            }
        }
    }

    fn schedule_retry(&mut self) {
        let first_frame_time = self.recording.take().and_then(|ended| ended.first_frame_time);
        if first_frame_time.is_some_and(|time| time.elapsed() >= MIN_HEALTHY_DURATION) {
            self.retry_delay = MIN_RETRY_DELAY;
        } else {
            self.retry_time = Some(Instant::now() + self.retry_delay);
            self.retry_delay = (self.retry_delay * 2).min(MAX_RETRY_DELAY);
        }
    }
}
