//! The behavior that every device backend must have. Each backend runs it with its own fixture.

use std::{assert_matches, sync::Arc};

use tapscope::{
    action::Gesture,
    device::{
        Capture, ConfirmationReason, Device, Input, InputFailure, InputOutcome, InputReport,
        InputRequest, InputSource, PlanError, SendResult, send,
    },
    geometry::{Image, Point, Size},
};

/// A device, and an independent view of what reaches it. Points are in the pixels of its capture.
pub trait ContractFixture {
    fn device(&self) -> Arc<dyn Device>;
    /// Shows the initial screen, and clears [`Self::read_taps`].
    fn reset(&self);
    /// A point whose tap replaces most of the initial screen.
    fn button_point(&self) -> Point<Image>;
    /// A point whose tap changes nothing.
    fn inert_point(&self) -> Point<Image>;
    fn read_taps(&self) -> Vec<Point<Image>>;
    /// Makes the connection fail as soon as the next tap has arrived. No check follows that one.
    fn disconnect_after_next_tap(&self);
}

/// The largest distance in pixels between a requested tap and the one that arrives.
const MAX_TAP_ERROR: f64 = 1.0;

pub fn check_contract(fixture: &dyn ContractFixture) {
    let checks: [fn(&dyn ContractFixture); _] = [
        check_capture_has_the_display_size,
        check_tap_arrives_once,
        check_tap_is_scaled_from_its_screenshot,
        check_out_of_bounds_tap_is_refused,
        check_other_aspect_ratio_is_refused,
        check_stale_screenshot_needs_confirmation,
        check_lost_connection_is_unknown,
    ];
    for check in checks {
        fixture.reset();
        check(fixture);
    }
}

fn capture_screen(device: &dyn Device) -> Capture {
    device.capture(&device.read_display().unwrap()).unwrap()
}

fn create_tap(point: Point<Image>, source: InputSource) -> InputRequest {
    InputRequest::new(Input::press(Gesture::Tap, point), source, None)
}

fn create_checked_tap(device: &dyn Device, point: Point<Image>) -> InputRequest {
    create_tap(point, InputSource::Screenshot(Arc::new(capture_screen(device).decoded)))
}

fn send_to_completion(device: &dyn Device, request: &InputRequest) -> InputReport {
    match send(device, request) {
        SendResult::Done(report) => *report,
        other => panic!("expected a report, got {other:?}"),
    }
}

fn assert_one_tap(fixture: &dyn ContractFixture, expected: Point<Image>) {
    let taps = fixture.read_taps();
    assert_matches!(taps[..], [tap] if tap.distance_to(expected) <= MAX_TAP_ERROR, "{expected:?}");
}

fn check_capture_has_the_display_size(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let capture = capture_screen(&*device);
    assert_eq!(capture.decoded.size(), device.read_info().unwrap().display.size);
    assert!(capture.to_png().unwrap().starts_with(b"\x89PNG"));
    assert_eq!(fixture.read_taps(), []);
}

fn check_tap_arrives_once(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let request = create_checked_tap(&*device, fixture.button_point());
    let report = send_to_completion(&*device, &request);
    assert_eq!(report.outcome, InputOutcome::Changed, "{:?}", report.failure);
    assert_one_tap(fixture, fixture.button_point());
}

fn check_tap_is_scaled_from_its_screenshot(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let size = device.read_display().unwrap().size;
    let source = InputSource::Size(Size::new(size.width() * 2, size.height() * 2));
    let report = send_to_completion(&*device, &create_tap(fixture.inert_point() * 2.0, source));
    assert_eq!(report.outcome, InputOutcome::Unchanged, "{:?}", report.failure);
    assert_one_tap(fixture, fixture.inert_point());
}

fn check_out_of_bounds_tap_is_refused(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let report = send_to_completion(&*device, &create_checked_tap(&*device, Point::new(-1.0, 5.0)));
    assert_matches!(report.failure, Some(InputFailure::InputPlan(PlanError::OutOfBounds { .. })));
    assert_eq!(fixture.read_taps(), []);
}

fn check_other_aspect_ratio_is_refused(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let source = InputSource::Size(device.read_display().unwrap().size.transposed());
    let report = send_to_completion(&*device, &create_tap(Point::new(5.0, 5.0), source));
    assert_eq!(report.outcome, InputOutcome::Refused);
    assert_eq!(fixture.read_taps(), []);
}

fn check_stale_screenshot_needs_confirmation(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let request = create_checked_tap(&*device, fixture.button_point());
    send_to_completion(&*device, &request);
    let SendResult::NeedsConfirmation(confirmation) = send(&*device, &request) else {
        panic!("a tap on a stale screenshot was not held back");
    };
    assert_eq!(confirmation.reason, ConfirmationReason::ScreenChanged);
    assert_one_tap(fixture, fixture.button_point());
}

fn check_lost_connection_is_unknown(fixture: &dyn ContractFixture) {
    let device = fixture.device();
    let request = create_checked_tap(&*device, fixture.button_point());
    fixture.disconnect_after_next_tap();
    let report = send_to_completion(&*device, &request);
    assert_eq!(report.outcome, InputOutcome::Unknown, "{:?}", report.failure);
    assert_one_tap(fixture, fixture.button_point());
}
