//! Relates the selected step's screenshot to the device's screen.

use anyhow::{Context, bail};

use super::{DeviceMessage, LiveView};
use crate::{
    app::{Application, Edit, TaskKind},
    device::{
        self, CheckedScreen, ConfirmationReason, DeviceError, Input, InputRequest, InputSource,
        LiveImageKind, ScreenDifference,
    },
    geometry::{Image, Point, Target},
    model::StepId,
};

/// The inputs of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ComparedScreens {
    step_id: StepId,
    frame_id: u64,
}

/// How the live screen compares with a step's screenshot.
#[derive(Clone, Debug)]
pub struct LiveComparison {
    pub difference: ScreenDifference,
    /// Why sending the step would need confirmation.
    pub confirmation_reason: Option<ConfirmationReason>,
    pub(super) screens: ComparedScreens,
}

impl Application {
    /// The comparison of the selected step with the live screen, unless that has changed since.
    pub fn live_comparison(&self) -> Option<&LiveComparison> {
        let comparison = self.devices.session.comparison.as_deref()?;
        (Some(comparison.screens.step_id) == self.selected_step_id()).then_some(comparison)
    }

    /// Returns a function that decodes the selected step's screenshot, so it is for a task.
    fn prepare_step_request(&self) -> Option<impl FnOnce() -> InputRequest + use<>> {
        let index = self.selected_index()?;
        let (input, source) = match self.step_input() {
            Ok(step_input) => (step_input.input, step_input.source),
            Err(_) => (Input::default(), InputSource::from_step(self.scored_run(), index)?),
        };
        let crop = self.selected_step()?.resolved_space.space.crop;
        Some(move || InputRequest::new(input, source, crop))
    }

    /// Starts comparing the live screen with the selected step, if either has changed.
    pub(in crate::app) fn update_live_comparison(&mut self) {
        let session = &self.devices.session;
        if self.devices.live_view != LiveView::BesideStep
            || self.tasks.is_running(TaskKind::CompareLiveScreen)
        {
            return;
        }
        let frame = session.frame.clone().filter(|frame| frame.kind == LiveImageKind::Screenshot);
        let Some((frame, step_id)) = frame.zip(self.selected_step_id()) else { return };
        let screens = ComparedScreens { step_id, frame_id: frame.id };
        if session.compared_screens == Some(screens) {
            return;
        }
        self.devices.session.compared_screens = Some(screens);
        let Some(create_request) = self.prepare_step_request() else { return };
        self.tasks.spawn(TaskKind::CompareLiveScreen, move |task| {
            let request = create_request();
            task.send(DeviceMessage::Compared(Box::new(LiveComparison {
                difference: request.find_difference(&frame.image),
                confirmation_reason: request.check_screen(Some(&frame.image)).err(),
                screens,
            })));
            Ok(())
        });
    }

    /// Waits for a finger on the device, whose screen must match the selected step's.
    pub(super) fn record_touch(&mut self) {
        let Some(device) = self.devices.selected_device() else {
            return self.report_error(DeviceError::NoDevice);
        };
        let Some((create_request, step_id)) =
            self.prepare_step_request().zip(self.selected_step_id())
        else {
            return;
        };
        let task = self.tasks.spawn_guarded(TaskKind::RecordTouch, move |task| {
            let mut request = create_request();
            request.input = Input::default();
            if let CheckedScreen::Failed(held) = device::check_screen(&*device, &request)? {
                bail!("no target was recorded: {}. Show this step's screen first", held.reason);
            }
            let screen = device.read_display()?.size;
            let touch = device.read_touch(&task.cancellation).context("no target was recorded")?;
            if let Some(point) = touch.map(|point| request.layout.image_from_device(point, screen))
            {
                task.send(DeviceMessage::Touched { step_id, point });
            }
            Ok(())
        });
        self.devices.session.touch_task = Some(task);
    }

    pub(super) fn apply_touch(&mut self, step_id: StepId, point: Point<Image>) {
        if self.selected_step_id() == Some(step_id) {
            self.edit(Edit::SetTarget(Some(Target::Point(point))));
        }
    }
}
