//! Checks the screen, injects an input once, and observes its effect.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    Capture, ConfirmationReason, Device, DeviceError, Display, ElementSource, InputFailure,
    InputOutcome, InputPlan, InputReport, InputRequest, ScreenPair,
};
use crate::{
    model::Element,
    vision::{ScreenDiff, diff_screens},
};

const READ_ELEMENTS_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub enum SendResult {
    /// Nothing was sent. The operator must confirm the request first.
    NeedsConfirmation(Box<HeldInput>),
    /// The input was sent or refused.
    Done(Box<InputReport>),
}

/// The screen on which an input was not sent.
#[derive(Clone, Debug)]
pub struct HeldInput {
    pub reason: ConfirmationReason,
    display: Display,
    capture: Option<Capture>,
}

impl HeldInput {
    /// The screenshot of `request` beside that screen.
    pub fn to_screen_pair(&self, request: &InputRequest) -> ScreenPair {
        ScreenPair::from_request(request, self.capture.as_ref(), self.display.size)
    }
}

/// The plan, and the device's state directly before the input.
struct PreparedInput {
    plan: InputPlan,
    display: Display,
    /// `None` for a secure screen.
    capture: Option<Capture>,
    elements: Option<Arc<[Element]>>,
    confirmation_reason: Option<ConfirmationReason>,
}

/// The result of [`check_screen`].
#[derive(Clone, Debug)]
pub enum CheckedScreen {
    /// The screens may still differ in areas that no check covers.
    Passed(Arc<ScreenPair>),
    Failed(Box<HeldInput>),
}

/// Runs the checks of [`send`], and sends nothing.
pub fn check_screen(
    device: &dyn Device,
    request: &InputRequest,
) -> Result<CheckedScreen, InputFailure> {
    let PreparedInput { display, capture, confirmation_reason, .. } =
        prepare_input(device, request)?;
    Ok(match confirmation_reason {
        Some(reason) => CheckedScreen::Failed(Box::new(HeldInput { reason, display, capture })),
        None => CheckedScreen::Passed(
            ScreenPair::from_request(request, capture.as_ref(), display.size).into(),
        ),
    })
}

/// Reads the display, checks the screen, injects the input once, and waits for the screen to settle.
pub fn send(device: &dyn Device, request: &InputRequest) -> SendResult {
    let _span = tracing::debug_span!("send", serial = device.serial()).entered();
    let PreparedInput { plan, display, capture, elements, confirmation_reason } =
        match prepare_input(device, request) {
            Ok(prepared) => prepared,
            Err(failure) => return SendResult::Done(Box::new(InputReport::from_failure(failure))),
        };
    // No other device command may run between the capture and the input.
    if let Some(reason) = confirmation_reason {
        return SendResult::NeedsConfirmation(Box::new(HeldInput { reason, display, capture }));
    }
    let inject_result = device.inject(&plan.events);

    let mut report = InputReport {
        plan: Some(plan),
        display: Some(display),
        capture_before: capture,
        elements,
        ..InputReport::new(InputOutcome::Unknown)
    };
    let result = inject_result.map_err(InputFailure::Inject).and_then(|landing| {
        report.landing = landing;
        wait_for_screen_change(device, &mut report).map_err(InputFailure::EffectUnobservable)
    });
    match result {
        Ok(outcome) => report.outcome = outcome,
        Err(failure) => report.set_failure(failure),
    }
    tracing::debug!(outcome = <&str>::from(report.outcome), "send finished");
    SendResult::Done(Box::new(report))
}

/// Returns `None` for a secure screen.
fn capture_screen(device: &dyn Device, display: &Display) -> Result<Option<Capture>, DeviceError> {
    match device.capture(display) {
        Ok(capture) => Ok(Some(capture)),
        Err(DeviceError::Secure) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Plans the input and reads the device's state. The capture comes last, so that it is current.
fn prepare_input(
    device: &dyn Device,
    request: &InputRequest,
) -> Result<PreparedInput, InputFailure> {
    let elements = match &request.elements {
        ElementSource::None => None,
        ElementSource::Cached(elements) => Some(elements.clone()),
        ElementSource::Dump => Some(device.read_elements(READ_ELEMENTS_TIMEOUT)?.to_elements()),
    };
    let display = device.read_display()?;
    let plan = request.plan_for(device, display.size)?;
    let capture = capture_screen(device, &display)?;
    if let Some(capture_size) = capture.as_ref().map(|capture| capture.decoded.size())
        && capture_size != display.size
    {
        return Err(InputFailure::SizeMismatch { capture_size, display_size: display.size });
    }
    let confirmation_reason =
        request.check_screen(capture.as_ref().map(|capture| &capture.decoded)).err();
    if request.cancellation.is_cancelled() {
        return Err(InputFailure::Cancelled);
    }
    Ok(PreparedInput { plan, display, capture, elements, confirmation_reason })
}

/// Polls the screen until it settles or a timeout expires. Stores the last capture in `report`.
fn wait_for_screen_change(
    device: &dyn Device,
    report: &mut InputReport,
) -> Result<InputOutcome, DeviceError> {
    let timing = device.settle_timing();
    let was_blank = is_blank(report.capture_before.as_ref());
    let start_time = Instant::now();
    loop {
        thread::sleep(timing.poll_interval);
        let capture = capture_screen(device, &device.read_display()?)?;
        let has_settled = diff_captures(report.capture_after.as_ref(), capture.as_ref())
            .is_some_and(|diff| !diff.has_changes());
        report.diff =
            diff_captures(report.capture_before.as_ref(), capture.as_ref()).unwrap_or_default();
        report.capture_after = capture;

        if was_blank != is_blank(report.capture_after.as_ref()) {
            return Ok(InputOutcome::Changed);
        }
        if report.diff.has_changes() {
            if has_settled || start_time.elapsed() >= timing.settle_timeout {
                return Ok(InputOutcome::Changed);
            }
        } else if start_time.elapsed() >= timing.change_timeout {
            break;
        }
    }
    if !was_blank {
        return Ok(InputOutcome::Unchanged);
    }
    // Two blank captures do not show that nothing changed, but the elements can.
    let elements_before = report.elements.as_deref().ok_or(DeviceError::Secure)?;
    if *elements_before == *device.read_elements(READ_ELEMENTS_TIMEOUT)?.to_elements() {
        Ok(InputOutcome::Unchanged)
    } else {
        Ok(InputOutcome::Changed)
    }
}

fn is_blank(capture: Option<&Capture>) -> bool {
    capture.is_none_or(Capture::is_black)
}

fn diff_captures(before: Option<&Capture>, after: Option<&Capture>) -> Option<ScreenDiff> {
    Some(diff_screens(&before?.decoded.pixels, &after?.decoded.pixels, &[]))
}
