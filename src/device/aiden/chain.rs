//! The values that Aiden's devices send for a normalized point.

use crate::geometry::{Crop, Normalized, Point, Size};

const NORMALIZED_MAX: f64 = 1000.0;
const HID_MAX: f64 = 32_767.0;
/// Minimum fraction of a frame's side that the active area covers for a mouse to span the frame.
const FULL_FRAME_FRACTION: f64 = 0.9;

/// The HID device class of Aiden's USB gadget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HidMode {
    /// Its range is the whole video frame.
    Touchscreen,
    /// An absolute mouse. Its range is the active area, unless that nearly fills the frame.
    Mouse,
}

/// Returns `point` as fractions of each side, or `None` if it is outside 0–1000.
fn to_fractions(point: Point<Normalized>) -> Option<[f64; 2]> {
    let values = point.to_array();
    let is_in_range = values.iter().all(|value| (0.0..=NORMALIZED_MAX).contains(value));
    is_in_range.then(|| values.map(|value| value / NORMALIZED_MAX))
}

/// The pixel that Aiden taps over ADB, or `None` if `point` is outside 0–1000.
pub fn adb_pixel(point: Point<Normalized>, screen_size: Size) -> Option<[u32; 2]> {
    let fractions = to_fractions(point)?;
    Some(
        [0, 1].map(|axis| {
            (fractions[axis] * (screen_size.to_f64_array()[axis] - 1.0)).round() as u32
        }),
    )
}

/// The absolute position, from 0 to 32,767, that Aiden sends for `point` in `active_area`.
pub fn hid_value(
    point: Point<Normalized>,
    frame_size: Size,
    active_area: Crop,
    mode: HidMode,
) -> Option<[u32; 2]> {
    let fractions = to_fractions(point)?;
    let hid_from_pixel = |pixel: f64, length: f64| {
        (pixel.clamp(0.0, length - 1.0) / (length - 1.0).max(1.0) * HID_MAX).round() as u32
    };
    Some([0, 1].map(|axis| {
        let frame_length = frame_size.to_f64_array()[axis];
        let active_length = active_area.size.to_f64_array()[axis];
        let offset = fractions[axis] * (active_length - 1.0);
        if mode == HidMode::Touchscreen || active_length >= FULL_FRAME_FRACTION * frame_length {
            hid_from_pixel(active_area.origin.to_array()[axis] + offset, frame_length)
        } else {
            hid_from_pixel(offset, active_length)
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adb_pixel_matches_the_documented_value() {
        let actual = adb_pixel(Point::new(603.6217, 556.0704), Size::new(1080, 2340));
        assert_eq!(actual, Some([651, 1301]));
    }

    #[test]
    fn point_out_of_range_has_no_pixel() {
        assert_eq!(adb_pixel(Point::new(1000.1, 0.0), Size::new(1080, 2340)), None);
    }

    #[test]
    fn hid_value_matches_the_documented_values() {
        let area = Crop { origin: Point::new(711.0, 0.0), size: Size::new(498, 1080) };
        let convert = |mode| hid_value(Point::new(250.0, 0.0), Size::new(1920, 1080), area, mode);
        assert_eq!(convert(HidMode::Touchscreen), Some([14262, 0]));
        assert_eq!(convert(HidMode::Mouse), Some([8192, 0]));
    }
}
