//! The state that only the window has: its view, tool, toggles, dialog and notifications.

use std::{collections::HashSet, path::PathBuf};

use super::notifications::Notifications;
use crate::{
    analysis::fit::Intercept,
    app::{AnalysisRequest, Application, ComparisonTarget, Query},
    export::Fix,
    geometry::Size,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    Overview,
    Gallery,
    #[default]
    Inspect,
    Calibrate,
    Endpoint,
    Device,
}

impl View {
    /// Whether the view is of the open run, and has the space bar.
    pub fn shows_run(self) -> bool {
        !matches!(self, Self::Endpoint | Self::Device)
    }

    pub fn default_tool(self) -> Tool {
        if self == Self::Calibrate { Tool::TargetPoint } else { Tool::Pan }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EndpointTab {
    #[default]
    Probe,
    Ask,
    Evaluate,
    Record,
}

/// What a click or a drag on the screenshot does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Pan,
    TargetPoint,
    TargetBox,
    TargetElement,
    /// Sets the point to send, and the response of a screenshot that has none.
    CustomPoint,
    ActiveArea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Toggle {
    Magnifier,
    AfterImage,
    Elements,
    Candidates,
    Heatmap,
    Inset,
    /// Two compared runs each have their own canvas.
    SideBySide,
    SidePanel,
    /// The device's screen is shown beside the step's screenshot.
    LiveScreen,
    /// The crops of the diagnosis are expanded.
    Evidence,
    /// Calibration fits an offset besides the scale.
    FitOffset,
    /// The inspector's raw record is expanded.
    RawRecord,
    /// The inspector's device chain is expanded.
    DeviceChain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zoom {
    #[default]
    Fit,
    /// One screenshot pixel for each physical pixel.
    ActualSize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ZoomRequest {
    /// Differs from that of the previous request.
    pub id: u64,
    pub zoom: Zoom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathPurpose {
    Open,
    Join,
    Compare,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dialog {
    Palette,
    Shortcuts,
    About,
    Metrics,
    Diagnostics,
    ImportReport,
    /// Open for as long as the application has a mapping editor.
    Mapping,

    Space,
    Compare,
    Export,
    Fix(Box<Fix>),
    Path(PathPurpose),
    /// Asks for the format of boxes such as `example`.
    BoxFormat {
        example: [f64; 4],
    },
    AddEndpoint,
    EditEndpoint(String),
    /// Open for as long as the application has a send that waits for confirmation.
    ConfirmSend,
    /// The screens before and after the latest send.
    LastSend,
    /// The screens at which the latest replay diverged.
    Divergence,
}

pub struct ViewState {
    pub view: View,
    pub endpoint_tab: EndpointTab,
    pub tool: Tool,
    enabled_toggles: HashSet<Toggle>,
    /// Whether the window is too narrow for both side panels beside a screenshot.
    pub is_narrow: bool,
    /// The operator's choice of whether the step list is shown.
    pub step_list_choice: Option<bool>,
    /// The operator's choice of whether the controls that send a step are shown.
    pub send_controls_choice: Option<bool>,
    /// Whether the run that is being opened may still switch the view to its overview.
    pub is_view_automatic: bool,
    /// While an episode plays, the time in egui's seconds at which its next step is due.
    pub next_frame_time: Option<f64>,
    pub zoom_request: ZoomRequest,
    dialog: Option<Dialog>,
    /// Differs for each dialog that is opened.
    dialog_id: u64,
    /// The path that the save dialog returned for the open export dialog.
    pub export_path: Option<PathBuf>,
    pub notifications: Notifications,
}

impl Default for ViewState {
    fn default() -> Self {
        Self {
            view: View::default(),
            endpoint_tab: EndpointTab::default(),
            tool: Tool::default(),
            enabled_toggles: [
                Toggle::Elements,
                Toggle::Evidence,
                Toggle::FitOffset,
                Toggle::Inset,
                Toggle::SideBySide,
                Toggle::SidePanel,
            ]
            .into(),
            is_narrow: false,
            step_list_choice: None,
            send_controls_choice: None,
            is_view_automatic: false,
            next_frame_time: None,
            zoom_request: ZoomRequest::default(),
            dialog: None,
            dialog_id: 0,
            export_path: None,
            notifications: Notifications::default(),
        }
    }
}

impl ViewState {
    pub fn is_enabled(&self, toggle: Toggle) -> bool {
        self.enabled_toggles.contains(&toggle)
    }

    pub fn enable(&mut self, toggle: Toggle) {
        self.enabled_toggles.insert(toggle);
    }

    pub fn toggle(&mut self, toggle: Toggle) {
        if !self.enabled_toggles.remove(&toggle) {
            self.enable(toggle);
        }
    }

    pub fn is_playing(&self) -> bool {
        self.next_frame_time.is_some()
    }

    pub fn shows_step_list(&self) -> bool {
        self.step_list_choice.unwrap_or(!self.is_narrow || self.view == View::Gallery)
    }

    /// By default they are shown for a step whose screenshot has the device's orientation.
    pub fn shows_send_controls(&self, app: &Application) -> bool {
        let Some(device) = app.devices().selected() else { return false };
        let is_portrait = |size: Size| size.height() > size.width();
        let step_size = app.selected_step().and_then(|scored_step| scored_step.step.size);
        let sizes = step_size.zip(device.info.as_ref().map(|info| info.display.size));
        let fits_device =
            sizes.is_none_or(|(step, device)| is_portrait(step) == is_portrait(device));
        self.view == View::Inspect
            && self.is_enabled(Toggle::SidePanel)
            && !self.shows_side_by_side(app)
            && self
                .send_controls_choice
                .unwrap_or(fits_device || self.is_enabled(Toggle::LiveScreen))
    }

    /// A run that is compared with itself in another space has one screenshot for both sides.
    pub fn shows_side_by_side(&self, app: &Application) -> bool {
        self.is_enabled(Toggle::SideBySide)
            && app.comparison().is_some()
            && !matches!(app.comparison_target(), Some(ComparisonTarget::Space(_)))
    }

    pub fn shows_live_beside_step(&self, app: &Application) -> bool {
        self.view == View::Inspect
            && self.is_enabled(Toggle::LiveScreen)
            && app.selected_index().is_some()
            && !self.shows_side_by_side(app)
    }

    pub fn request_zoom(&mut self, zoom: Zoom) {
        self.zoom_request = ZoomRequest { id: self.zoom_request.id + 1, zoom };
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        self.dialog.as_ref()
    }

    pub fn dialog_id(&self) -> u64 {
        self.dialog_id
    }

    pub fn set_dialog(&mut self, dialog: Option<Dialog>) {
        self.dialog = dialog;
        self.dialog_id += 1;
        self.export_path = None;
    }

    pub fn is_asking(&self) -> bool {
        self.view == View::Endpoint && self.endpoint_tab == EndpointTab::Ask
    }

    /// The analyses whose results this state shows.
    pub fn to_analysis_request(&self, query: &Query) -> AnalysisRequest {
        let intercept =
            if self.is_enabled(Toggle::FitOffset) { Intercept::Free } else { Intercept::Zero };
        AnalysisRequest {
            query: query.clone(),
            overview: self.view == View::Overview,
            gallery: self.view == View::Gallery,
            metrics: self.dialog == Some(Dialog::Metrics),
            calibration: (self.view == View::Calibrate).then_some(intercept),
            suite_task_count: self.view == View::Endpoint,
            raw_record: self.is_enabled(Toggle::RawRecord),
            screen_diff: self.is_enabled(Toggle::AfterImage),
            active_area: self.is_enabled(Toggle::DeviceChain),
            heatmap: self.is_enabled(Toggle::Heatmap),
            evidence_strips: self.view == View::Inspect && self.is_enabled(Toggle::Evidence),
            defers_background_work: false,
        }
    }
}
