//! Maps an input from screenshot pixels to device pixels.

use super::{
    Device, Input, InputEvent, KeyChord, PointerKind, UnknownKey, input::DEFAULT_SWIPE_DURATION,
    staleness::get_scale,
};
use crate::geometry::{self, Crop, Image, Point, Size, format_point};

/// Maximum relative difference between the aspect ratios of a screenshot and its screen.
const ASPECT_RATIO_TOLERANCE: f64 = 0.01;

/// A point in a device's logical pixels.
pub type DevicePoint = Point<geometry::Device>;
/// An input event whose points are whole device pixels inside the display.
pub type DeviceInputEvent = InputEvent<geometry::Device>;

/// Why an input cannot be planned.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error(
        "the screenshot is {frame_size} and the device's screen is {screen_size}, which is another \
         aspect ratio. The device has rotated since, or it is another device"
    )]
    AspectRatioMismatch { frame_size: Size, screen_size: Size },
    #[error("{} is out of bounds of the {frame_size} frame", format_point(*point, 1))]
    OutOfBounds { point: Point<Image>, frame_size: Size },
    #[error("this step has no point to send")]
    NoPoint,
    #[error("the step's screenshot size is unknown; add images or annotations with --with PATH")]
    UnknownSize,
    #[error("this device has no such action. Send its point as a tap instead")]
    UnsupportedGesture,
    #[error("the scroll has no direction and no distance")]
    UnknownScroll,
    #[error(transparent)]
    UnknownKey(#[from] UnknownKey),
    #[error("this device cannot press {0}")]
    UnsupportedKey(KeyChord),
    #[error("{0:?} cannot be sent to a device")]
    UnsupportedOperation(String),
    #[error("this device can type only ASCII, and {0:?} is not")]
    NonAsciiCharacter(char),
    #[error("the text has {length} characters, and the limit for one send is {limit}")]
    TextTooLong { length: usize, limit: usize },
    #[error("the input needs {count} commands, and the limit for one send is {limit}")]
    TooManyCommands { count: usize, limit: usize },
}

/// An input as one device receives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputPlan {
    pub events: Vec<DeviceInputEvent>,
    /// The touched pixels, in order.
    pub points: Vec<DevicePoint>,
    /// The result of [`Device::describe_commands`].
    pub commands: Vec<String>,
}

impl InputPlan {
    /// Maps `input` from the `frame` of a screenshot to `device`, whose display is `screen_size`.
    ///
    /// Does no I/O.
    pub fn new(
        device: &dyn Device,
        input: &Input,
        frame: Crop,
        screen_size: Size,
    ) -> Result<Self, PlanError> {
        let convert = |point| device_from_image(point, frame, screen_size);
        let scale = get_scale(frame.size, screen_size).cast_unit();
        let events = input.events.iter().map(|event| match device.pointer_kind() {
            PointerKind::Touch => convert_to_touch(event, frame)?.try_map_points(convert, scale),
            PointerKind::Mouse => event.try_map_points(convert, scale),
        });
        let events = events.collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            points: events.iter().flat_map(InputEvent::points).collect(),
            commands: device.describe_commands(&events)?,
            events,
        })
    }

    /// The commands on one line.
    pub fn command(&self) -> String {
        self.commands.join(" && ")
    }
}

/// The event that has the effect of `event` on a touch screen that shows `frame`.
fn convert_to_touch(
    event: &InputEvent<Image>,
    frame: Crop,
) -> Result<InputEvent<Image>, PlanError> {
    match *event {
        InputEvent::Scroll { point, delta } => {
            // The finger moves opposite to the viewport.
            let end = (point - delta).clamp(frame.rect().min, frame.rect().max);
            Ok(InputEvent::Swipe { start: point, end, duration: DEFAULT_SWIPE_DURATION })
        }
        InputEvent::Hover(_) | InputEvent::ButtonClick { .. } => Err(PlanError::UnsupportedGesture),
        _ => Ok(event.clone()),
    }
}

/// Whether the aspect ratios agree within [`ASPECT_RATIO_TOLERANCE`].
pub(super) fn has_same_aspect_ratio(frame_size: Size, screen_size: Size) -> bool {
    let aspect_ratio = |size: Size| f64::from(size.width()) / f64::from(size.height());
    (aspect_ratio(frame_size) / aspect_ratio(screen_size) - 1.0).abs() <= ASPECT_RATIO_TOLERANCE
}

fn device_from_image(
    point: Point<Image>,
    frame: Crop,
    screen_size: Size,
) -> Result<DevicePoint, PlanError> {
    let frame_size = frame.size;
    if !has_same_aspect_ratio(frame_size, screen_size) {
        return Err(PlanError::AspectRatioMismatch { frame_size, screen_size });
    }
    let [frame_width, frame_height] = frame_size.to_f64_array();
    let [screen_width, screen_height] = screen_size.to_f64_array();
    let offset = point - frame.origin;
    let scaled =
        Point::new(offset.x * screen_width / frame_width, offset.y * screen_height / frame_height);
    let [x, y] =
        screen_size.tap_pixel(scaled).ok_or(PlanError::OutOfBounds { point, frame_size })?;
    Ok(Point::new(x.into(), y.into()))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const SCREEN_SIZE: Size = Size::new(1080, 2340);

    fn convert_point(x: f64, y: f64, screen_size: Size) -> Result<DevicePoint, PlanError> {
        device_from_image(Point::new(x, y), Crop::from_size(Size::new(498, 1080)), screen_size)
    }

    #[test]
    fn point_is_scaled_to_the_screen() {
        assert_eq!(convert_point(300.0, 600.0, SCREEN_SIZE), Ok(Point::new(651.0, 1300.0)));
    }

    #[test]
    fn far_corner_maps_to_the_last_pixel() {
        assert_eq!(convert_point(498.0, 1080.0, SCREEN_SIZE), Ok(Point::new(1079.0, 2339.0)));
    }

    #[test]
    fn point_outside_the_frame_is_refused() {
        assert_matches!(convert_point(498.1, 1.0, SCREEN_SIZE), Err(PlanError::OutOfBounds { .. }));
    }

    #[test]
    fn other_aspect_ratio_is_refused() {
        for screen_size in [Size::new(1080, 2400), SCREEN_SIZE.transposed()] {
            let actual = convert_point(1.0, 1.0, screen_size);
            assert_matches!(actual, Err(PlanError::AspectRatioMismatch { .. }), "{screen_size}");
        }
    }
}
