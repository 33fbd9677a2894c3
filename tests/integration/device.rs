//! Sending input and selecting a device, against the fake backend.

use std::{assert_matches, sync::Arc};

use image::{Rgba, RgbaImage};
use serde_json::json;
use tapscope::{
    action::Gesture,
    device::{
        ConfirmationReason, Device, DeviceError, DeviceProvider, Display, ElementSource, FakeCall,
        FakeDevice, FakeFailure, FakeProvider, Input, InputEvent, InputFailure, InputOutcome,
        InputRecording, InputReport, InputRequest, InputSource, KeyChord, NamedKey, PlanError,
        SendResult, send,
    },
    geometry::{Point, Size},
    import::parse_uiautomator_dump,
    model::{Element, Provenance},
    support::DecodedImage,
    trace::Recorder,
};

use crate::support::{TestDirectory, create_png, json_lines_file, score_path};

const SCREEN_SIZE: Size = Size::new(90, 200);

fn create_device() -> FakeDevice {
    FakeDevice::new("fake-1", SCREEN_SIZE)
}

fn create_gray_screen() -> RgbaImage {
    RgbaImage::from_pixel(90, 200, Rgba([100, 100, 100, 255]))
}

fn create_elements(text: &str) -> Vec<Element> {
    let xml = format!(r#"<hierarchy><node text="{text}" bounds="[0,0][90,200]"/></hierarchy>"#);
    parse_uiautomator_dump(&xml).unwrap()
}

/// A tap on a white screenshot of half the device's size.
fn create_tap_request() -> InputRequest {
    let screenshot = DecodedImage::new(&create_png(45, 100, 255)).unwrap();
    let input = Input::press(Gesture::Tap, Point::new(20.0, 50.0));
    InputRequest::new(input, InputSource::Screenshot(Arc::new(screenshot)), None)
}

fn create_confirmed_request() -> InputRequest {
    let mut request = create_tap_request();
    request.confirm();
    request
}

#[track_caller]
fn send_to_completion(device: &FakeDevice, request: &InputRequest) -> InputReport {
    match send(device, request) {
        SendResult::Done(report) => *report,
        SendResult::NeedsConfirmation(held) => panic!("unexpected confirmation: {}", held.reason),
    }
}

#[test]
fn tap_is_injected_once_in_device_pixels() {
    let device = create_device();
    let report = send_to_completion(&device, &create_tap_request());
    assert_eq!(device.injected_events(), [InputEvent::Tap(Point::new(40.0, 100.0))]);
    assert_eq!(report.outcome, InputOutcome::Unchanged);
}

#[test]
fn screen_change_is_reported() {
    let device = create_device();
    device.set_screen_after_input(create_gray_screen());
    assert_eq!(send_to_completion(&device, &create_tap_request()).outcome, InputOutcome::Changed);
}

#[test]
fn injection_directly_follows_the_capture() {
    let device = create_device();
    let mut request = create_tap_request();
    request.elements = ElementSource::Dump;
    send_to_completion(&device, &request);
    let expected =
        [FakeCall::ReadElements, FakeCall::ReadDisplay, FakeCall::Capture, FakeCall::Inject];
    assert_eq!(device.calls()[..4], expected);
}

#[test]
fn preview_does_no_io() {
    let device = create_device();
    let plan = create_tap_request().plan_for(&device, SCREEN_SIZE).unwrap();
    assert_eq!(plan.command(), "tap 40 100");
    assert_eq!(device.calls(), []);
}

#[test]
fn stale_screenshot_is_sent_only_after_confirmation() {
    let device = create_device();
    device.set_screen(create_gray_screen());
    let result = send(&device, &create_tap_request());
    assert_matches!(result, SendResult::NeedsConfirmation(held) if held.reason == ConfirmationReason::ScreenChanged);
    assert_eq!(device.injected_events(), []);
    send_to_completion(&device, &create_confirmed_request());
    assert_eq!(device.injected_events().len(), 1);
}

#[test]
fn rotated_device_is_refused_even_after_confirmation() {
    let device = FakeDevice::new("fake-1", SCREEN_SIZE.transposed());
    let report = send_to_completion(&device, &create_confirmed_request());
    assert_matches!(
        report.failure,
        Some(InputFailure::InputPlan(PlanError::AspectRatioMismatch { .. }))
    );
    assert_eq!(device.injected_events(), []);
}

#[test]
fn capture_of_another_size_than_the_display_is_refused() {
    let device = create_device();
    device.set_display(Display { size: Size::new(180, 400), rotation: 0, physical_id: None });
    let report = send_to_completion(&device, &create_confirmed_request());
    assert_matches!(report.failure, Some(InputFailure::SizeMismatch { .. }));
    assert_eq!(device.injected_events(), []);
}

#[test]
fn failure_gives_its_outcome_and_is_never_retried() {
    for (failure, expected_outcome, expected_inject_count) in [
        (FakeFailure::Disconnected, InputOutcome::Refused, 0),
        (FakeFailure::InputRejected, InputOutcome::Refused, 1),
        (FakeFailure::InputTimeout, InputOutcome::Unknown, 1),
        (FakeFailure::DisconnectAfterInput, InputOutcome::Unknown, 1),
        (FakeFailure::SecureScreen, InputOutcome::Unknown, 1),
    ] {
        let device = create_device();
        device.set_failure(Some(failure));
        let report = send_to_completion(&device, &create_confirmed_request());
        assert_eq!(report.outcome, expected_outcome, "{failure:?}");
        let inject_count = device.calls().iter().filter(|call| **call == FakeCall::Inject).count();
        assert_eq!(inject_count, expected_inject_count, "{failure:?}");
    }
}

#[test]
fn secure_screen_needs_confirmation() {
    let device = create_device();
    device.set_failure(Some(FakeFailure::SecureScreen));
    let result = send(&device, &create_tap_request());
    assert_matches!(result, SendResult::NeedsConfirmation(held) if held.reason == ConfirmationReason::SecureScreen);
}

#[test]
fn elements_decide_the_outcome_on_a_secure_screen() {
    for (text, expected) in [("Pay", InputOutcome::Unchanged), ("Paid", InputOutcome::Changed)] {
        let device = create_device();
        device.set_failure(Some(FakeFailure::SecureScreen));
        device.set_elements(create_elements("Pay"));
        device.set_elements_after_input(create_elements(text));
        let mut request = create_confirmed_request();
        request.elements = ElementSource::Dump;
        assert_eq!(send_to_completion(&device, &request).outcome, expected, "{text}");
    }
}

#[test]
fn send_is_recorded_with_its_provenance_and_released_fields() {
    let directory = TestDirectory::new();
    let recorder = Recorder { directory: directory.path("run") };
    let request = create_tap_request();
    let report = send_to_completion(&create_device(), &request);
    InputRecording::new(recorder.clone()).append(&request.input, &report).unwrap();

    let line = &json_lines_file(recorder.trace_path())[0];
    assert_eq!(line["model"], "sent by you");
    assert_eq!(line["executed"], json!([40.0, 100.0]));
    assert_eq!(line["tags"], json!({"outcome": "unchanged"}));
    assert_eq!(score_path(&recorder.directory).run.steps[0].origin.provenance, Provenance::Sent);
}

#[test]
fn only_device_is_selected_without_a_serial() {
    let provider = FakeProvider::new([Arc::new(create_device())]);
    assert_eq!(provider.open_device(None).unwrap().serial(), "fake-1");
    provider.set_devices([]);
    assert_matches!(provider.open_device(None), Err(DeviceError::NoDevice));
}

#[test]
fn unusable_device_is_never_replaced_by_another() {
    let offline = Arc::new(FakeDevice::new("fake-2", SCREEN_SIZE));
    offline.set_failure(Some(FakeFailure::Disconnected));
    let provider = FakeProvider::new([Arc::new(create_device()), offline.clone()]);
    assert_matches!(provider.open_device(None), Err(DeviceError::MultipleDevices { .. }));
    for serial in [offline.serial(), "absent"] {
        assert_matches!(provider.open_device(Some(serial)), Err(DeviceError::NotConnected { .. }));
    }
    assert_eq!(provider.open_device(Some("fake-1")).unwrap().serial(), "fake-1");
}

#[test]
fn navigation_keys_keep_their_released_names() {
    assert_eq!("back".parse(), Ok(KeyChord::from(NamedKey::Back)));
    assert_eq!("home".parse(), Ok(KeyChord::from(NamedKey::Home)));
}
