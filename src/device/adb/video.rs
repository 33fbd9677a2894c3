//! Streams the screen with Android's `screenrecord`.

use std::time::{Duration, Instant};

use image::RgbaImage;

use super::{
    AdbDevice,
    h264::StreamDecoder,
    stream::{ShellMode, ShellStream},
};
use crate::{
    device::{DeviceError, Display, VideoStream},
    geometry::Size,
};

const MAX_LONG_SIDE: u32 = 1280;
/// Hardware encoders need sides that are multiples of this.
const SIDE_ALIGNMENT: u32 = 8;
const BITS_PER_SECOND: u32 = 8_000_000;
/// The stream does not mark the end of a frame, so this much silence counts as one.
const FLUSH_DELAY: Duration = Duration::from_millis(50);
/// Maximum time beyond its timeout that a read spends on a backlog.
const MAX_BACKLOG_DURATION: Duration = Duration::from_millis(100);

pub(super) struct ScreenRecording {
    stream: ShellStream,
    decoder: StreamDecoder,
    last_output_time: Instant,
}

impl ScreenRecording {
    pub fn start(device: &AdbDevice, display: &Display) -> Result<Self, DeviceError> {
        let size = select_video_size(display.size);
        let display_flag = display.physical_id.map_or_default(|id| format!(" --display-id {id}"));
        let arguments = format!(
            "--output-format=h264 --size {}x{} --bit-rate {BITS_PER_SECOND}{display_flag} -",
            size.width(),
            size.height()
        );
        Ok(Self {
            stream: ShellStream::open(device, ShellMode::Raw, "screenrecord", &arguments)?,
            decoder: StreamDecoder::default(),
            last_output_time: Instant::now(),
        })
    }

    /// When the pending bytes count as a whole frame, unless more arrive.
    fn flush_time(&self) -> Option<Instant> {
        (self.decoder.has_pending_bytes() && !self.stream.has_partial_packet())
            .then(|| self.last_output_time + FLUSH_DELAY)
    }
}

impl VideoStream for ScreenRecording {
    fn read_frame(&mut self, timeout: Duration) -> Result<Option<RgbaImage>, DeviceError> {
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline + MAX_BACKLOG_DURATION {
            // Once there is a frame, only output that has already arrived is decoded.
            let read_timeout = if self.decoder.has_frame() {
                Duration::ZERO
            } else {
                let wake_time = self.flush_time().map_or(deadline, |time| time.min(deadline));
                wake_time.saturating_duration_since(Instant::now())
            };
            if let Some(chunk) = self.stream.read_output(read_timeout)? {
                self.last_output_time = Instant::now();
                self.decoder.push_chunk(&chunk)?;
            } else if self.flush_time().is_some_and(|time| time <= Instant::now()) {
                self.decoder.flush()?;
            } else if self.decoder.has_frame() || Instant::now() >= deadline {
                break;
            }
        }
        Ok(self.decoder.take_frame()?)
    }
}

/// Returns the aligned size, near the largest allowed, whose aspect ratio is closest to `screen`'s.
fn select_video_size(screen: Size) -> Size {
    if screen.width() > screen.height() {
        return select_video_size(screen.transposed()).transposed();
    }
    let aspect_ratio = |size: Size| f64::from(size.width()) / f64::from(size.height());
    let max_block_count = (screen.height().min(MAX_LONG_SIDE) / SIDE_ALIGNMENT).max(1);
    let candidates = (max_block_count - max_block_count / 8..=max_block_count).rev().map(|rows| {
        let columns = (f64::from(rows) * aspect_ratio(screen)).round().max(1.0) as u32;
        Size::new(columns * SIDE_ALIGNMENT, rows * SIDE_ALIGNMENT)
    });
    let get_error = |size: &Size| (aspect_ratio(*size) - aspect_ratio(screen)).abs();
    candidates.min_by(|left, right| get_error(left).total_cmp(&get_error(right))).unwrap_or(screen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::plan::has_same_aspect_ratio;

    #[test]
    fn common_screens_keep_their_exact_aspect_ratio() {
        for (screen, expected) in [
            (Size::new(1080, 2400), Size::new(576, 1280)),
            (Size::new(2340, 1080), Size::new(1248, 576)),
            (Size::new(480, 800), Size::new(480, 800)),
        ] {
            assert_eq!(select_video_size(screen), expected);
        }
    }

    #[test]
    fn video_size_is_aligned_and_bounded() {
        for width in (320..3000).step_by(67) {
            for height in (width / 2..width * 3).step_by(53) {
                let screen = Size::new(width, height);
                let size = select_video_size(screen);
                assert!(has_same_aspect_ratio(size, screen), "{size} for {screen}");
                for side in [size.width(), size.height()] {
                    assert!(side % 8 == 0 && side <= MAX_LONG_SIDE, "{size} for {screen}");
                }
            }
        }
    }
}
