//! Waits for a finger's touch, and maps it from the panel to logical pixels.

use std::time::Duration;

use super::{
    AdbDevice, AdbError,
    display::parse_physical_size,
    getevent::{AxisPosition, TouchDetector},
    stream::{ShellMode, ShellStream},
};
use crate::{
    device::{Device, DeviceError, DevicePoint, Display},
    geometry::Size,
    support::CancellationToken,
};

const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_LINE_LENGTH: usize = 1024;

pub(super) fn wait_for_touch(
    device: &AdbDevice,
    cancellation: &CancellationToken,
) -> Result<Option<DevicePoint>, DeviceError> {
    let listing = device.query_text("getevent -lp")?;
    let mut detector = TouchDetector::from_listing(&listing).ok_or(AdbError::NoTouchscreen)?;
    let mut stream = ShellStream::open(device, ShellMode::Pty, "getevent", "-lt")?;
    let mut line = Vec::new();
    while !cancellation.is_cancelled() {
        for byte in stream.read_output(CANCELLATION_POLL_INTERVAL)?.unwrap_or_default() {
            if byte != b'\n' {
                line.push(byte);
                line.truncate(MAX_LINE_LENGTH);
                continue;
            }
            if let Some(touch) = detector.apply_line(&String::from_utf8_lossy(&line)) {
                // The device can rotate or unfold during the wait, so these are read afterward.
                let display = device.read_display()?;
                let panel_size = parse_physical_size(&device.query_text("wm size")?)
                    .ok_or(AdbError::DisplayUnavailable)?;
                if let Some(point) = logical_from_panel(touch, panel_size, &display) {
                    return Ok(Some(point));
                }
            }
            line.clear();
        }
    }
    Ok(None)
}

/// Returns the touched pixel of `display`, or `None` for a touch outside it.
///
/// `panel_size` is unrotated. Android scales a size override to fit the panel, and centers it.
fn logical_from_panel(
    [x, y]: [AxisPosition; 2],
    panel_size: Size,
    display: &Display,
) -> Option<DevicePoint> {
    let (fractions, panel_size) = match display.rotation {
        0 => ([x.from_start, y.from_start], panel_size),
        1 => ([y.from_start, x.from_end], panel_size.transposed()),
        2 => ([x.from_end, y.from_end], panel_size),
        _ => ([y.from_end, x.from_start], panel_size.transposed()),
    };
    let panel = panel_size.to_f64_array();
    let logical = display.size.to_f64_array();
    let scale = (logical[0] / panel[0]).max(logical[1] / panel[1]);
    let [x, y] = [0, 1].map(|axis| {
        let position = (fractions[axis] - 0.5) * panel[axis] * scale + logical[axis] / 2.0;
        // The last unit of a fine axis would round to the pixel after the last one.
        let is_inside = (-0.5..logical[axis]).contains(&position);
        is_inside.then(|| position.round().clamp(0.0, logical[axis] - 1.0))
    });
    Some(DevicePoint::new(x?, y?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PANEL_SIZE: Size = Size::new(1000, 2000);

    fn map_pixel(x: f64, y: f64, size: Size, rotation: u8) -> Option<[f64; 2]> {
        let touch = [(x, 1000.0), (y, 2000.0)].map(|(value, length)| AxisPosition {
            from_start: value / length,
            from_end: (length - 1.0 - value) / length,
        });
        let display = Display { size, rotation, physical_id: None };
        logical_from_panel(touch, PANEL_SIZE, &display).map(DevicePoint::to_array)
    }

    #[test]
    fn touch_follows_the_rotation() {
        for (rotation, size, expected) in [
            (0, PANEL_SIZE, [100.0, 300.0]),
            (1, PANEL_SIZE.transposed(), [300.0, 899.0]),
            (2, PANEL_SIZE, [899.0, 1699.0]),
            (3, PANEL_SIZE.transposed(), [1699.0, 100.0]),
        ] {
            assert_eq!(map_pixel(100.0, 300.0, size, rotation), Some(expected), "{rotation}");
        }
    }

    #[test]
    fn override_with_another_aspect_ratio_is_letterboxed() {
        let size = Size::new(500, 500);
        assert_eq!(map_pixel(100.0, 600.0, size, 0), Some([50.0, 50.0]));
        assert_eq!(map_pixel(100.0, 400.0, size, 0), None);
    }
}
