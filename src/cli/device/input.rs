//! The subcommands that build an input: `tap`, `swipe`, `type` and `key`.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};

use super::{DeviceSelector, send::SendArguments};
use crate::{
    action::Gesture,
    cli::{output::Output, space_arguments::SpaceArguments, value_parsers::parse_coordinate},
    device::{Input, InputRequest, InputSource, KeyChord},
    geometry::{Image, Point, Size},
    support::ImageSource,
};

/// The screenshot and the coordinate space that predicted points refer to.
#[derive(clap::Args)]
struct FrameArguments {
    /// The size of the screenshot that the coordinates refer to; by default the device's screen
    #[arg(long, value_name = "WxH")]
    size: Option<Size>,
    /// That screenshot itself, which the screen must still match
    #[arg(long = "image", value_name = "FILE", conflicts_with = "size")]
    image_path: Option<PathBuf>,
    #[command(flatten)]
    space: SpaceArguments,
}

impl FrameArguments {
    /// Returns a function that builds the request from the size of the device's screen.
    ///
    /// `coordinates` are consecutive predicted pairs. `build_input` receives them converted.
    fn prepare_request(
        self,
        coordinates: &[f64],
        build_input: impl FnOnce(&[Point<Image>]) -> Input,
    ) -> Result<impl FnOnce(Size) -> Result<InputRequest>> {
        let space = self.space.resolve_required()?;
        let screenshot = (self.image_path.as_ref())
            .map(|path| {
                ImageSource::file(path).decode().with_context(|| path.display().to_string())
            })
            .transpose()?;
        let frame_size = screenshot.as_ref().map(|screenshot| screenshot.size()).or(self.size);
        Ok(move |screen_size| {
            let size = frame_size.unwrap_or(screen_size);
            let mapping = space.mapping_for(size)?;
            let (pairs, _) = coordinates.as_chunks::<2>();
            let points: Vec<_> =
                pairs.iter().map(|&pair| mapping.image_from_model(Point::from(pair))).collect();
            let source = match screenshot {
                Some(screenshot) => InputSource::Screenshot(Arc::new(screenshot)),
                None => InputSource::Size(size),
            };
            Ok(InputRequest::new(build_input(&points), source, space.crop))
        })
    }
}

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct TapArguments {
    /// The predicted point
    #[arg(value_parser = parse_coordinate, num_args = 2, required = true)]
    #[arg(value_names = ["X", "Y"])]
    coordinates: Vec<f64>,
    /// Tap twice
    #[arg(long = "double")]
    double_tap: bool,
    /// Press and hold
    #[arg(long = "long", conflicts_with = "double_tap")]
    long_press: bool,
    /// Type this text after the tap
    #[arg(long, conflicts_with_all = ["double_tap", "long_press"], allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    frame: FrameArguments,
    #[command(flatten)]
    send: SendArguments,
}

impl TapArguments {
    pub fn run(self, selector: DeviceSelector, output: &mut Output) -> Result<()> {
        let gesture = if self.double_tap {
            Gesture::DoubleTap
        } else if self.long_press {
            Gesture::LongPress
        } else {
            Gesture::Tap
        };
        let build_request =
            self.frame.prepare_request(&self.coordinates, |points| match &self.text {
                Some(text) => Input::text(Some(points[0]), text),
                None => Input::press(gesture, points[0]),
            })?;
        self.send.send_request(selector, build_request, output)
    }
}

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct SwipeArguments {
    /// The predicted start and end points
    #[arg(value_parser = parse_coordinate, num_args = 4, required = true)]
    #[arg(value_names = ["X1", "Y1", "X2", "Y2"])]
    coordinates: Vec<f64>,
    /// Press and hold first, as for drag and drop
    #[arg(long)]
    drag: bool,
    /// The swipe's duration in milliseconds
    #[arg(long = "ms", value_name = "MS", conflicts_with = "drag")]
    duration_ms: Option<u32>,
    #[command(flatten)]
    frame: FrameArguments,
    #[command(flatten)]
    send: SendArguments,
}

impl SwipeArguments {
    pub fn run(self, selector: DeviceSelector, output: &mut Output) -> Result<()> {
        let gesture = if self.drag { Gesture::Drag } else { Gesture::Swipe };
        let build_request = self.frame.prepare_request(&self.coordinates, |points| {
            Input::stroke(gesture, [points[0], points[1]], self.duration_ms)
        })?;
        self.send.send_request(selector, build_request, output)
    }
}

#[derive(clap::Args)]
pub struct TypeArguments {
    /// The text to type
    #[arg(allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    send: SendArguments,
}

impl TypeArguments {
    pub fn run(self, selector: DeviceSelector, output: &mut Output) -> Result<()> {
        self.send.send_input(selector, Input::text(None, &self.text), output)
    }
}

#[derive(clap::Args)]
pub struct KeyArguments {
    /// The key to press: back, home, recents, enter, another key, or a chord such as ctrl+a
    key: KeyChord,
    #[command(flatten)]
    send: SendArguments,
}

impl KeyArguments {
    pub fn run(self, selector: DeviceSelector, output: &mut Output) -> Result<()> {
        self.send.send_input(selector, Input::key(self.key), output)
    }
}
