//! What panels keep between frames: unsubmitted text, scroll positions and the camera.

use super::{
    canvas::{Camera, DragHandle},
    dialogs::DialogForm,
    panels::{
        AskForm, DeviceForm, ElementTreeForm, EvaluateForm, GalleryForm, ProbeForm, RecordForm,
    },
    widgets::RowScroll,
};
use crate::{
    app::{Application, Query},
    geometry::{Image, Point, SizeError, Space},
    model::StepId,
};

/// No screen has a coordinate of this magnitude.
const MAX_TYPED_MAGNITUDE: f64 = 1e9;

#[derive(Default)]
pub struct Forms {
    pub query: Query,
    pub list_scroll: RowScroll,
    pub gallery: GalleryForm,
    pub camera: Camera,
    pub secondary_camera: Camera,
    /// The profile that was picked last. It names its space ahead of any other.
    pub picked_profile: Option<String>,
    /// What the current drag on the canvas started on.
    pub drag_handle: Option<DragHandle>,
    pub coord_scale: String,
    pub space_search: String,
    pub profile_name: String,
    /// The calibration fit that the operator last adjusted by hand.
    pub adjusted_fit: Option<Space>,
    pub step: StepForm,
    pub device: DeviceForm,
    pub element_tree: ElementTreeForm,
    pub probe: ProbeForm,
    pub ask: AskForm,
    pub evaluate: EvaluateForm,
    pub record: RecordForm,
    pub dialog: DialogForm,
    pub status_text: StatusText,
    /// The space that the pointer was over in the previous frame.
    previewed_space: Option<Space>,
    /// The space that the pointer is over in this frame.
    hovered_space: Option<Space>,
}

/// What the canvas tells the status bar in this frame.
#[derive(Default)]
pub struct StatusText {
    pub pointer_position: String,
    pub size_and_zoom: String,
}

/// Drafts that are discarded when another step is selected.
#[derive(Default)]
pub struct StepForm {
    step_id: Option<StepId>,
    pub response: String,
    pub target: String,
    pub is_target_invalid: bool,
    pub size: String,
    pub size_error: Option<SizeError>,
    pub custom_point: String,
}

impl Forms {
    pub fn begin_frame(&mut self, app: &Application) {
        let step_id = app.selected_step_id();
        if self.step.step_id != step_id {
            self.step = StepForm { step_id, ..StepForm::default() };
        }
        self.status_text = StatusText::default();
    }

    /// Returns whether the previewed space has changed, which takes another frame to show.
    pub fn end_frame(&mut self) -> bool {
        let has_changed = self.previewed_space != self.hovered_space;
        self.previewed_space = self.hovered_space.take();
        has_changed
    }

    /// Shows the step in `space` for as long as this is called in every frame.
    pub fn preview_space(&mut self, space: Space) {
        self.hovered_space = Some(space);
    }

    pub fn previewed_space(&self) -> Option<Space> {
        self.previewed_space
    }
}

/// Parses a typed list of numbers, with any of the usual separators and brackets.
pub fn parse_numbers(text: &str) -> Option<Vec<f64>> {
    let is_separator = |character: char| character.is_whitespace() || ",;()[]".contains(character);
    let tokens = text.split(is_separator).filter(|token| !token.is_empty());
    tokens
        .map(|token| token.parse().ok().filter(|value: &f64| value.abs() < MAX_TYPED_MAGNITUDE))
        .collect()
}

pub fn parse_point(text: &str) -> Option<Point<Image>> {
    <[f64; 2]>::try_from(parse_numbers(text)?).ok().map(Point::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn point_accepts_brackets_and_any_separator() {
        for text in ["10, 20.5", "(10 20.5)", "[10;20.5]"] {
            assert_eq!(parse_point(text), Some(Point::new(10.0, 20.5)), "{text}");
        }
    }

    #[test]
    fn point_rejects_other_counts_and_non_finite_values() {
        for text in ["", "10", "1, 2, 3", "NaN, 2", "inf, 2", "x, 2"] {
            assert_eq!(parse_point(text), None, "{text}");
        }
    }
}
