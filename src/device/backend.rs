//! The interface that a device backend implements.

use std::{borrow::Cow, fmt::Debug, io, time::Duration};

use image::{ImageFormat, RgbaImage};
use serde::Serialize;

use super::{
    Capability, DeviceError, DeviceInputEvent, DevicePoint, ElementTree, InjectError, PlanError,
};
use crate::{
    geometry::Size,
    support::{CancellationToken, DecodedImage, encode_png},
};

/// A screen that can be captured, and that accepts input in its own pixels.
///
/// Methods block until the device responds or a timeout expires, unless they state otherwise.
pub trait Device: Send + Sync + Debug {
    /// Identifies the device among those of every backend. Does no I/O.
    fn serial(&self) -> &str;

    fn read_info(&self) -> Result<DeviceInfo, DeviceError>;

    /// Reads the current size and rotation. The result must not be cached.
    fn read_display(&self) -> Result<Display, DeviceError>;

    /// Captures `display`, or fails with [`DeviceError::Secure`] if the foreground app forbids it.
    fn capture(&self, display: &Display) -> Result<Capture, DeviceError>;

    /// Reads the elements of the active window.
    fn read_elements(&self, _timeout: Duration) -> Result<ElementTree, DeviceError> {
        Err(DeviceError::Unsupported(Capability::Elements))
    }

    /// Starts a video of `display`. It serves only the live view, never geometry or evidence.
    fn open_video(&self, _display: &Display) -> Result<Box<dyn VideoStream>, DeviceError> {
        Err(DeviceError::Unsupported(Capability::Video))
    }

    /// Waits for a finger to touch the screen, and returns where. It is `None` if cancelled.
    fn read_touch(&self, _: &CancellationToken) -> Result<Option<DevicePoint>, DeviceError> {
        Err(DeviceError::Unsupported(Capability::TouchRecording))
    }

    /// Does no I/O.
    fn pointer_kind(&self) -> PointerKind {
        PointerKind::Touch
    }

    /// Returns the commands that [`Self::inject`] would run, as text for the operator. Does no I/O.
    fn describe_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError>;

    /// Injects `events` once, with no check and no retry. Callers use [`send`](super::send()).
    ///
    /// Returns where the first press landed, if the device can observe that.
    fn inject(&self, events: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError>;

    /// Does no I/O.
    fn settle_timing(&self) -> SettleTiming {
        SettleTiming::default()
    }
}

/// A running video of a screen. Dropping it ends the recording on the device.
pub trait VideoStream: Send {
    /// Returns the newest frame, or `None` if the screen stays still for `timeout`.
    fn read_frame(&mut self, timeout: Duration) -> Result<Option<RgbaImage>, DeviceError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerKind {
    /// It receives a scroll as a swipe, and has no hover and no second button.
    Touch,
    Mouse,
}

/// Where a press arrived, as the device itself reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Landing {
    pub point: DevicePoint,
    /// The label of the element that received it.
    pub element: Option<String>,
}

/// How long to wait for a screen's reaction to input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SettleTiming {
    /// Delay before each capture.
    pub poll_interval: Duration,
    /// Maximum time until the screen starts to change.
    pub change_timeout: Duration,
    /// Maximum time until the screen stops changing.
    pub settle_timeout: Duration,
}

impl Default for SettleTiming {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_millis(80),
            change_timeout: Duration::from_secs(2),
            settle_timeout: Duration::from_millis(4500),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// The product name, which may be empty.
    pub model: String,
    pub display: Display,
}

/// The display that input and captures refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Display {
    /// The logical size, after any size override and rotation.
    pub size: Size,
    /// Quarter turns, from 0 to 3.
    pub rotation: u8,
    /// The physical display, if the device has several.
    #[serde(skip)]
    pub physical_id: Option<u64>,
}

/// A screenshot of a device.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The PNG or JPEG file as the device encoded it. It is `None` for raw pixels.
    pub encoded: Option<Vec<u8>>,
    pub decoded: DecodedImage,
}

impl Capture {
    /// The screenshot as a PNG file.
    pub fn to_png(&self) -> io::Result<Cow<'_, [u8]>> {
        match &self.encoded {
            Some(bytes) if self.decoded.format == ImageFormat::Png => Ok(bytes.into()),
            _ => encode_png(&self.decoded.pixels).map(Cow::Owned),
        }
    }

    /// Whether every pixel between the system bars is black, as on a secure or sleeping screen.
    pub fn is_black(&self) -> bool {
        /// Each system bar covers at most the screen's height divided by this.
        const SYSTEM_BAR_DIVISOR: usize = 12;

        let pixels = self.decoded.pixels.as_chunks::<4>().0;
        let bar_pixel_count = pixels.len() / SYSTEM_BAR_DIVISOR;
        let content = &pixels[bar_pixel_count..pixels.len() - bar_pixel_count];
        content.iter().all(|pixel| pixel[..3] == [0; 3])
    }
}
