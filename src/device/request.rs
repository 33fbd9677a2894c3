//! Builds an input request: which part of the screenshot is the display, and what to check first.

use std::sync::Arc;

use super::{
    Device, DevicePoint, Input, InputPlan, PlanError, ScreenDifference,
    plan::has_same_aspect_ratio,
    staleness::{Reference, get_scale},
};
use crate::{
    analysis::ScoredRun,
    geometry::{Crop, Image, Point, Rect, Size},
    model::Element,
    support::{CancellationToken, DecodedImage, ImageSource},
    vision::detect_active_area,
};

/// Minimum fraction of the area between black bars that a crop covers to be that same area.
const MIN_ACTIVE_AREA_COVERAGE: f64 = 0.95;
/// Maximum offset of a centered area from the screenshot's center, as a fraction of each side.
const CENTER_TOLERANCE: f64 = 0.01;

/// Maximum fraction of a recorded change in which the screen may differ from the recording.
const MAX_MISSING_CHANGE_FRACTION: f64 = 0.5;

/// The frame of an input that has neither a point nor a screenshot.
const EMPTY_FRAME_SIZE: Size = Size::new(1, 1);

/// The geometry of the screenshot that an input's points refer to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScreenshotLayout {
    pub size: Size,
    /// The crop of the coordinate space.
    pub crop: Option<Crop>,
    /// The area between black bars.
    pub active_area: Option<Crop>,
}

impl ScreenshotLayout {
    /// Maps `input` to `device`, whose display has size `screen`. Does no I/O.
    pub fn plan_for(
        &self,
        device: &dyn Device,
        input: &Input,
        screen: Size,
    ) -> Result<InputPlan, PlanError> {
        InputPlan::new(device, input, self.select_frame(screen), screen)
    }

    /// Returns the part of the screenshot that shows a display of size `screen`.
    ///
    /// That is the whole screenshot, unless only a part of it has the display's aspect ratio.
    pub fn select_frame(&self, screen: Size) -> Crop {
        let whole = Crop::from_size(self.size);
        if has_same_aspect_ratio(self.size, screen) {
            return whole;
        }
        // A screenshot with the rotated aspect ratio is all display, unless it is pillarboxed.
        let is_rotated = has_same_aspect_ratio(self.size.transposed(), screen);
        let crop = self
            .crop
            .filter(|crop| has_same_aspect_ratio(crop.size, screen))
            .filter(|crop| !is_rotated || self.is_centered(*crop));
        let active_area = self
            .active_area
            .filter(|area| has_same_aspect_ratio(area.size, screen) && self.is_centered(*area));
        match (crop, active_area) {
            // The crop is a zoom into the display.
            (Some(crop), Some(area))
                if crop.size.area() < MIN_ACTIVE_AREA_COVERAGE * area.size.area() =>
            {
                area
            }
            _ => crop.or(active_area).unwrap_or(whole),
        }
    }

    /// Converts `point` to the pixels of a display of size `screen`, with no rounding and no check.
    pub fn device_from_image(&self, point: Point<Image>, screen: Size) -> Point<Image> {
        let frame = self.select_frame(screen);
        (point - frame.origin).component_mul(get_scale(frame.size, screen)).to_point()
    }

    /// The inverse of [`Self::device_from_image`].
    pub fn image_from_device(&self, point: DevicePoint, screen: Size) -> Point<Image> {
        let frame = self.select_frame(screen);
        frame.origin + point.cast_unit().to_vector().component_mul(get_scale(screen, frame.size))
    }

    fn is_centered(&self, area: Crop) -> bool {
        let offset = (area.rect().center() - self.size.rect().center()).abs();
        let [width, height] = self.size.to_f64_array();
        offset.x <= 1.0 + CENTER_TOLERANCE * width && offset.y <= 1.0 + CENTER_TOLERANCE * height
    }
}

/// What an input's points refer to.
#[derive(Clone, Debug)]
pub enum InputSource {
    /// Typed coordinates on a frame of this size. There is no screenshot to check.
    Size(Size),
    /// A screenshot that the operator named.
    Screenshot(Arc<DecodedImage>),
    /// The frame of the live view that the operator clicked.
    LiveFrame(Arc<DecodedImage>),
    /// A lossy frame of the live view, which shows a display of `size`.
    VideoFrame { image: Arc<DecodedImage>, size: Size },
    /// A recorded screen that no point refers to, such as the one on which text was typed.
    Context { image: Option<ImageSource>, markers: Vec<Point<Image>> },
    /// A step of a run.
    Step {
        /// The size that the step's coordinates refer to.
        size: Size,
        /// Its screenshot, if it has one.
        image: Option<ImageSource>,
        /// Where a harness may have drawn tap markers on the screenshot.
        markers: Vec<Point<Image>>,
    },
}

impl InputSource {
    /// Returns the source for the step at `index`, or `None` if its screenshot size is unknown.
    pub fn from_step(scored_run: &ScoredRun, index: usize) -> Option<Self> {
        let step = scored_run.scored_step(index).step;
        Some(Self::Step {
            size: step.size?,
            image: step.image.clone(),
            markers: scored_run.tap_marker_points(index),
        })
    }
}

/// Why an input is sent only after the operator confirms it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfirmationReason {
    /// A large part of the screen differs.
    #[error("the screen no longer looks like the screenshot")]
    ScreenChanged,
    /// The area around a touched point differs.
    #[error("the screen no longer looks like the screenshot near the touched point")]
    TouchAreaChanged,
    /// The screen differs where the previous action changed the recording.
    #[error("the previous action did not have the effect that it had in the recording")]
    RecordedChangeMissing,
    /// The device gives no capture to compare with.
    #[error("the screen is secure, so it cannot be checked against the screenshot")]
    SecureScreen,
    /// The step has no screenshot.
    #[error("the step's screenshot is missing, so the screen cannot be checked")]
    MissingScreenshot,
    /// The step's screenshot cannot be read or decoded.
    #[error("the step's screenshot is unreadable ({0}), so the screen cannot be checked")]
    UnreadableScreenshot(String),
}

impl ConfirmationReason {
    /// Whether the screen was compared, and differs.
    pub const fn is_difference(&self) -> bool {
        matches!(self, Self::ScreenChanged | Self::TouchAreaChanged | Self::RecordedChangeMissing)
    }
}

/// Where the elements that describe a send come from.
#[derive(Clone, Debug, Default)]
pub enum ElementSource {
    /// They were not requested.
    #[default]
    None,
    /// They have been read already.
    Cached(Arc<[Element]>),
    /// They are read from the device before the screen is checked.
    Dump,
}

#[derive(Clone, Debug)]
enum ScreenCheck {
    Skip,
    Impossible(ConfirmationReason),
    WholeScreen { image: Arc<DecodedImage>, markers: Vec<Point<Image>> },
    TouchArea(Arc<DecodedImage>),
}

impl ScreenCheck {
    fn screenshot(&self) -> Option<&Arc<DecodedImage>> {
        match self {
            Self::WholeScreen { image, .. } | Self::TouchArea(image) => Some(image),
            Self::Skip | Self::Impossible(_) => None,
        }
    }

    fn markers(&self) -> &[Point<Image>] {
        match self {
            Self::WholeScreen { markers, .. } => markers,
            _ => &[],
        }
    }
}

/// An input, and the check that the screen must pass before it is sent.
#[derive(Clone, Debug)]
pub struct InputRequest {
    /// The gesture, in screenshot pixels.
    pub input: Input,
    pub layout: ScreenshotLayout,
    pub elements: ElementSource,
    /// Prevents the input, up to the moment of its injection.
    pub cancellation: CancellationToken,
    check: ScreenCheck,
    /// The areas of the screenshot that the previous action changed.
    recorded_change: Vec<Rect<Image>>,
}

impl InputRequest {
    /// Builds the request for `input` on `source`, whose coordinate space has `crop`.
    ///
    /// Decodes a step's screenshot, so it blocks on the disk.
    pub fn new(input: Input, source: InputSource, crop: Option<Crop>) -> Self {
        let (size, check) = match source {
            InputSource::Size(size) => (size, ScreenCheck::Skip),
            InputSource::Screenshot(image) => {
                (image.size(), ScreenCheck::WholeScreen { image, markers: input.points() })
            }
            // The live view is recent, so an animation elsewhere needs no confirmation.
            InputSource::LiveFrame(image) => (image.size(), ScreenCheck::TouchArea(image)),
            InputSource::VideoFrame { image, size } => (size, ScreenCheck::TouchArea(image)),
            InputSource::Step { size, image, markers } => (size, load_step_check(image, markers)),
            InputSource::Context { image, markers } => {
                let check = load_step_check(image, markers);
                (check.screenshot().map_or(EMPTY_FRAME_SIZE, |image| image.size()), check)
            }
        };
        let active_area = match &check {
            ScreenCheck::WholeScreen { image, .. } => detect_active_area(&image.pixels),
            _ => None,
        };
        let layout = ScreenshotLayout { size, crop, active_area };
        Self {
            input,
            layout,
            elements: ElementSource::None,
            cancellation: CancellationToken::new(),
            check,
            recorded_change: Vec::new(),
        }
    }

    /// The screenshot that the screen is checked against.
    pub fn screenshot(&self) -> Option<&Arc<DecodedImage>> {
        self.check.screenshot()
    }

    /// Also requires the screen to show what changed between `previous` and the screenshot.
    ///
    /// That change can be too small and too far from the touched point for the other checks.
    pub fn expect_change_from(&mut self, previous: &DecodedImage) {
        if let Some(image) = self.screenshot().filter(|image| image.size() == previous.size()) {
            let reference =
                Reference::new(image, self.layout.size, Crop::from_size(self.layout.size));
            self.recorded_change = reference.find_differing_areas(previous, self.check.markers());
        }
    }

    /// The areas in which `capture` differs from the screenshot.
    pub fn find_difference(&self, capture: &DecodedImage) -> ScreenDifference {
        let screen = capture.size();
        let frame = self.layout.select_frame(screen);
        let screenshot_areas = match self.screenshot() {
            Some(image) if image.pixels == capture.pixels => Vec::new(),
            Some(image) if has_same_aspect_ratio(frame.size, screen) => {
                let reference = Reference::new(image, self.layout.size, frame);
                reference.find_differing_areas(capture, self.check.markers())
            }
            _ => Vec::new(),
        };
        let convert = |point| self.layout.device_from_image(point, screen);
        let device_areas = screenshot_areas
            .iter()
            .map(|area| Rect::new(convert(area.min), convert(area.max)))
            .collect();
        ScreenDifference { screenshot_areas, device_areas }
    }

    fn lacks_recorded_change(&self, capture: &DecodedImage) -> bool {
        if self.recorded_change.is_empty() {
            return false;
        }
        let differing_areas = self.find_difference(capture).screenshot_areas;
        let overlaps = self.recorded_change.iter().flat_map(|changed| {
            differing_areas.iter().filter_map(|differing| differing.intersection(changed))
        });
        let changed_area: f64 = self.recorded_change.iter().map(Rect::area).sum();
        overlaps.map(|overlap| overlap.area()).sum::<f64>()
            > MAX_MISSING_CHANGE_FRACTION * changed_area
    }

    /// Records that the operator accepts the screen as it is, which skips the check.
    pub fn confirm(&mut self) {
        self.check = ScreenCheck::Skip;
    }

    /// Maps the input to `device`, whose display has size `screen`. Does no I/O.
    pub fn plan_for(&self, device: &dyn Device, screen: Size) -> Result<InputPlan, PlanError> {
        self.layout.plan_for(device, &self.input, screen)
    }

    /// Checks the device's `capture`, which is `None` for a secure screen.
    pub fn check_screen(&self, capture: Option<&DecodedImage>) -> Result<(), ConfirmationReason> {
        let (image, markers) = match &self.check {
            ScreenCheck::Skip => return Ok(()),
            ScreenCheck::Impossible(reason) => return Err(reason.clone()),
            ScreenCheck::WholeScreen { image, markers } => (image, markers.as_slice()),
            ScreenCheck::TouchArea(image) => (image, [].as_slice()),
        };
        let capture = capture.ok_or(ConfirmationReason::SecureScreen)?;
        if image.pixels == capture.pixels {
            return Ok(());
        }
        let frame = self.layout.select_frame(capture.size());
        if !has_same_aspect_ratio(frame.size, capture.size()) {
            return Err(ConfirmationReason::ScreenChanged);
        }
        let reference = Reference::new(image, self.layout.size, frame);
        if matches!(self.check, ScreenCheck::WholeScreen { .. })
            && reference.has_screen_changed(capture)
        {
            return Err(ConfirmationReason::ScreenChanged);
        }
        if reference.has_touch_area_changed(capture, &self.input.points(), markers) {
            return Err(ConfirmationReason::TouchAreaChanged);
        }
        if self.lacks_recorded_change(capture) {
            return Err(ConfirmationReason::RecordedChangeMissing);
        }
        Ok(())
    }
}

fn load_step_check(image: Option<ImageSource>, markers: Vec<Point<Image>>) -> ScreenCheck {
    let Some(image) = image else {
        return ScreenCheck::Impossible(ConfirmationReason::MissingScreenshot);
    };
    match image.decode() {
        Ok(decoded) => ScreenCheck::WholeScreen { image: Arc::new(decoded), markers },
        Err(error) => {
            let message = format!("{}: {error}", image.path().display());
            ScreenCheck::Impossible(ConfirmationReason::UnreadableScreenshot(message))
        }
    }
}
