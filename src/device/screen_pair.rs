//! Two screens to show side by side, with a point on both and the areas that differ.

use image::RgbaImage;

use super::{Capture, InputReport, InputRequest};
use crate::{
    geometry::{Image, Point, Rect, Size},
    support::DecodedImage,
};

/// Bounds of the images of a pair.
const PREVIEW_BOUNDS: Size = Size::new(1200, 1200);

/// The areas in which a device's screen differs from a screenshot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScreenDifference {
    /// In the screenshot's coordinates.
    pub screenshot_areas: Vec<Rect<Image>>,
    /// The same areas, in the device's pixels.
    pub device_areas: Vec<Rect<Image>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MarkedScreen {
    /// The screen, reduced for display. It is `None` if it is missing or secure.
    pub preview: Option<RgbaImage>,
    /// The size that `points` and `areas` refer to.
    pub size: Size,
    pub points: Vec<Point<Image>>,
    /// Where the previous input of a replay touched.
    pub previous_point: Option<Point<Image>>,
    pub areas: Vec<Rect<Image>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScreenPair {
    /// The recorded screenshot, or the screen before an input.
    pub first: MarkedScreen,
    /// The live screen, or the screen after an input.
    pub second: MarkedScreen,
}

fn create_preview(image: Option<&DecodedImage>) -> Option<RgbaImage> {
    Some(image?.shrink_to_fit(PREVIEW_BOUNDS))
}

impl ScreenPair {
    /// The screenshot of `request`, and the `capture` of a display of size `screen`.
    pub fn from_request(request: &InputRequest, capture: Option<&Capture>, screen: Size) -> Self {
        let capture = capture.map(|capture| &capture.decoded);
        let difference = capture.map_or_default(|capture| request.find_difference(capture));
        let points = request.input.points();
        let device_points =
            points.iter().map(|point| request.layout.device_from_image(*point, screen)).collect();
        Self {
            first: MarkedScreen {
                preview: create_preview(request.screenshot().map(|image| &**image)),
                size: request.layout.size,
                points,
                previous_point: None,
                areas: difference.screenshot_areas,
            },
            second: MarkedScreen {
                preview: create_preview(capture),
                size: screen,
                points: device_points,
                previous_point: None,
                areas: difference.device_areas,
            },
        }
    }

    /// The screens before and after a send, if injection was attempted.
    pub fn from_report(report: &InputReport) -> Option<Self> {
        let (plan, display) = report.plan.as_ref().zip(report.display)?;
        let mark_screen = |capture: &Option<Capture>| {
            let image = capture.as_ref().map(|capture| &capture.decoded);
            let size = image.map_or(display.size, DecodedImage::size);
            let mut screen = MarkedScreen {
                preview: create_preview(image),
                size,
                points: Vec::new(),
                previous_point: None,
                areas: Vec::new(),
            };
            // The input may have rotated the screen.
            if size == display.size {
                screen.points.extend(plan.points.iter().map(|point| point.cast_unit()));
                screen.areas.clone_from(&report.diff.areas);
            }
            screen
        };
        Some(Self {
            first: mark_screen(&report.capture_before),
            second: mark_screen(&report.capture_after),
        })
    }
}
