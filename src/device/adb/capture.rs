//! Captures the screen with `screencap`, by the method that is fastest on each device.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, PoisonError},
    time::{Duration, Instant},
};

use image::ImageFormat;

use super::{AdbDevice, AdbError, raw_capture};
use crate::{
    device::{Capture, DeviceError, Display},
    support::DecodedImage,
};

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const CAPTURE_TIMEOUT: Duration = Duration::from_secs(8);
/// By how much a method's first capture may exceed the fastest method's before it is stopped.
const TRIAL_TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

/// Process-wide, since each listing creates new [`AdbDevice`] values.
static TIMINGS: LazyLock<Mutex<HashMap<AdbDevice, MethodTimings>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CaptureMethod {
    Png,
    /// Raw pixels, through `gzip -1` on the device.
    RawGzip,
    Raw,
}

/// The duration of each method's first capture, or `None` for a method that has failed.
#[derive(Default)]
struct MethodTimings(HashMap<CaptureMethod, Option<Duration>>);

impl MethodTimings {
    /// Returns the first method that is not yet timed, else the fastest, with its timeout.
    fn select_method(&self) -> (CaptureMethod, Duration) {
        let timings = self.0.iter().filter_map(|(method, duration)| Some((*method, (*duration)?)));
        let Some((fastest, duration)) = timings.min_by_key(|(_, duration)| *duration) else {
            return (CaptureMethod::Png, CAPTURE_TIMEOUT);
        };
        match AdbDevice::CAPTURE_METHODS.into_iter().find(|method| !self.0.contains_key(method)) {
            Some(untimed) => (untimed, (duration + TRIAL_TIMEOUT_MARGIN).min(CAPTURE_TIMEOUT)),
            None => (fastest, CAPTURE_TIMEOUT),
        }
    }
}

impl AdbDevice {
    /// In the order in which a device's first captures time them.
    pub const CAPTURE_METHODS: [CaptureMethod; 3] =
        [CaptureMethod::Png, CaptureMethod::RawGzip, CaptureMethod::Raw];

    fn access_timings<T>(&self, access: impl FnOnce(&mut MethodTimings) -> T) -> T {
        let mut timings = TIMINGS.lock().unwrap_or_else(PoisonError::into_inner);
        access(timings.entry(self.clone()).or_default())
    }

    pub(super) fn capture_fastest(&self, display: &Display) -> Result<Capture, DeviceError> {
        let (method, timeout) = self.access_timings(|timings| timings.select_method());
        let start_time = Instant::now();
        match self.capture_with(method, display, timeout) {
            Ok(capture) => {
                let duration = start_time.elapsed();
                // A black screen compresses too fast to be representative.
                if !capture.is_black() {
                    self.access_timings(|timings| {
                        timings.0.entry(method).or_insert(Some(duration));
                    });
                }
                Ok(capture)
            }
            Err(error) if method == CaptureMethod::Png => Err(error),
            // The method has worked before, so the device is at fault.
            Err(
                error @ (DeviceError::Timeout(_)
                | DeviceError::Adb(AdbError::CommandTimeout { .. })),
            ) if self.has_timed(method) => Err(error),
            Err(error) => {
                // If the screen is secure or the device is gone, this fails too.
                let capture = self.capture_with(CaptureMethod::Png, display, CAPTURE_TIMEOUT)?;
                tracing::debug!(?method, %error, "disabling a capture method");
                self.access_timings(|timings| timings.0.insert(method, None));
                Ok(capture)
            }
        }
    }

    fn has_timed(&self, method: CaptureMethod) -> bool {
        self.access_timings(|timings| timings.0.contains_key(&method))
    }

    /// Captures `display` by `method`, with no fallback.
    pub fn capture_with(
        &self,
        method: CaptureMethod,
        display: &Display,
        timeout: Duration,
    ) -> Result<Capture, DeviceError> {
        let display_flag = display.physical_id.map_or_default(|id| format!(" -d {id}"));
        let command = match method {
            CaptureMethod::Png => format!("screencap{display_flag} -p"),
            CaptureMethod::RawGzip => format!("sh -c 'screencap{display_flag} | gzip -1'"),
            CaptureMethod::Raw => format!("screencap{display_flag}"),
        };
        let output = self.query(&command, timeout)?;
        if output.stdout.is_empty() && output.stderr.is_empty() {
            return Err(DeviceError::Secure);
        }
        let to_error = |message| AdbError::InvalidCapture { message, stderr: output.stderr };
        let pixels = match method {
            CaptureMethod::Png => return Ok(decode_png(output.stdout).map_err(to_error)?),
            CaptureMethod::RawGzip => raw_capture::decode_gzip(&output.stdout, display.size),
            CaptureMethod::Raw => raw_capture::decode(output.stdout, display.size),
        };
        let pixels = pixels.map_err(|error| to_error(error.to_string()))?;
        // PNG is the format in which raw pixels are saved.
        let decoded =
            DecodedImage { pixels, has_exif_orientation: false, format: ImageFormat::Png };
        Ok(Capture { encoded: None, decoded })
    }
}

fn decode_png(mut output: Vec<u8>) -> Result<Capture, String> {
    // Some devices print a warning before the image.
    output.drain(..memchr::memmem::find(&output, PNG_SIGNATURE).unwrap_or(0));
    let decoded = DecodedImage::new(&output).map_err(|error| error.to_string())?;
    Ok(Capture { encoded: Some(output), decoded })
}

#[cfg(test)]
mod tests {
    use super::{CaptureMethod::*, *};

    #[test]
    fn each_method_is_timed_before_the_fastest_is_kept() {
        for (milliseconds, expected) in [
            (&[][..], Png),
            (&[Some(400)], RawGzip),
            (&[Some(400), None], Raw),
            (&[Some(400), Some(200), Some(300)], RawGzip),
            (&[Some(400), None, Some(300)], Raw),
            (&[Some(400), Some(500), None], Png),
        ] {
            let durations = milliseconds.iter().map(|value| value.map(Duration::from_millis));
            let timings = AdbDevice::CAPTURE_METHODS.into_iter().zip(durations).collect();
            assert_eq!(MethodTimings(timings).select_method().0, expected, "{milliseconds:?}");
        }
    }
}
