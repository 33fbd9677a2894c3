//! The interlocks between a command and a device: arming, review and confirmation.

use std::{assert_matches, sync::Arc};

use egui::{Event, Key, Modifiers};
use serde_json::{Value, json};
use tapscope::{
    action::Gesture,
    app::{
        AfterSend, Command, DeviceCommand, DocumentCommand, Navigation, Notice, SendConfirmation,
        SendOrigin, workflow::OpenRequest,
    },
    device::{
        ConfirmationReason, Device, DeviceError, FakeCall, FakeDevice, FakeFailure, FakeProvider,
        Input, InputOutcome, NamedKey,
    },
    geometry::{Point, Size},
};

use crate::support::{
    TestDirectory, application::TestApplication, create_png, score_path, window::Window,
};

const SCREEN_SIZE: Size = Size::new(200, 400);
const SEND_STEP: DeviceCommand = DeviceCommand::SendStep(AfterSend::Stay);
/// The command for the point of [`create_step`].
const STEP_COMMAND: &str = "tap 50 200";
const LIVE_COMMAND: &str = "tap 30 60";
const NO_COMMANDS: [&str; 0] = [];

/// A step on a 0–1000 grid. `white.png` matches a fake device's screen, and `dark.png` does not.
fn create_step(image: &str) -> Value {
    json!({"image": image, "point": [250, 500], "coord_scale": 1000})
}

fn create_step_with_no_space() -> Value {
    json!({"image": "white.png", "point": [50, 200]})
}

fn create_device(serial: &str) -> Arc<FakeDevice> {
    Arc::new(FakeDevice::new(serial, SCREEN_SIZE))
}

fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    for (name, gray_level) in [("run/white.png", u8::MAX), ("run/dark.png", 40)] {
        directory.write(name, create_png(SCREEN_SIZE.width(), SCREEN_SIZE.height(), gray_level));
    }
    directory
}

fn list_commands(device: &FakeDevice) -> Vec<String> {
    device.describe_commands(&device.injected_events()).unwrap()
}

struct Fixture {
    app: TestApplication,
    device: Arc<FakeDevice>,
    provider: Arc<FakeProvider>,
    directory: TestDirectory,
}

impl Fixture {
    /// An application with no run, that has not searched for its device yet.
    fn new() -> Self {
        let directory = create_directory();
        let device = create_device("first");
        let provider = Arc::new(FakeProvider::new([device.clone()]));
        let app = TestApplication::new(&directory, provider.clone());
        Self { app, device, provider, directory }
    }

    /// Opens a run of `steps`, and selects the device.
    fn with_steps(steps: &[Value]) -> Self {
        let mut fixture = Self::new();
        fixture.open_steps(steps);
        fixture.app.execute(DeviceCommand::Search);
        fixture.wait_for_device();
        fixture
    }

    fn with_live_view() -> Self {
        let mut fixture = Self::new();
        fixture.show_live_view();
        fixture
    }

    fn with_armed_device() -> Self {
        let mut fixture = Self::with_live_view();
        fixture.arm();
        fixture
    }

    fn open_steps(&mut self, steps: &[Value]) {
        self.app.open(&self.directory.write_lines("run/trace.jsonl", steps));
    }

    fn wait_for_device(&mut self) {
        self.app.wait_until("a device is selected", |app| app.devices().selected().is_some());
    }

    fn show_live_view(&mut self) {
        self.app.execute(DeviceCommand::ShowLiveView);
        self.wait_for_frame();
    }

    fn wait_for_frame(&mut self) {
        self.app.wait_until("a live frame", |app| app.devices().live_frame().is_some());
    }

    #[track_caller]
    fn arm(&mut self) {
        self.app.execute(DeviceCommand::Arm);
        assert!(self.is_armed(), "the device is not armed after `Arm`");
    }

    fn is_armed(&self) -> bool {
        self.app.state().devices().is_armed()
    }

    fn tap_live_frame(&mut self) {
        let input = Input::press(Gesture::Tap, Point::new(30.0, 60.0));
        self.app.execute(DeviceCommand::SendLive(input));
    }

    fn last_live_outcome(&self) -> Option<InputOutcome> {
        Some(self.app.state().last_send_report(SendOrigin::LiveView)?.outcome)
    }

    fn pending_confirmation(&self) -> Option<&SendConfirmation> {
        self.app.state().devices().pending_confirmation()
    }

    fn list_commands(&self) -> Vec<String> {
        list_commands(&self.device)
    }

    /// Asserts that the device is disarmed, and that a live tap does not reach it.
    #[track_caller]
    fn assert_disarmed(&mut self) {
        assert!(!self.is_armed(), "the device is armed");
        let previous_commands = self.list_commands();
        self.tap_live_frame();
        assert_eq!(self.list_commands(), previous_commands);
        assert_eq!(self.app.last_notice(), Some(&Notice::NotArmed));
    }

    /// Asserts that the pending send reaches the device only once it is confirmed, and only once.
    #[track_caller]
    fn assert_sent_on_confirmation(&mut self) {
        assert_eq!(self.list_commands(), NO_COMMANDS);
        self.app.execute(DeviceCommand::ConfirmSend);
        self.app.execute(DeviceCommand::ConfirmSend);
        assert_eq!(self.list_commands().len(), 1, "errors: {:?}", self.app.list_errors());
    }
}

#[test]
fn live_tap_is_not_sent_before_arming() {
    Fixture::with_live_view().assert_disarmed();
}

#[test]
fn live_tap_is_sent_while_armed() {
    let mut fixture = Fixture::with_armed_device();
    fixture.tap_live_frame();
    assert_eq!(fixture.list_commands(), [LIVE_COMMAND]);
}

#[test]
fn back_is_sent_without_arming() {
    let mut fixture = Fixture::with_live_view();
    fixture.app.execute(DeviceCommand::SendLive(Input::key(NamedKey::Back)));
    let expected = "key back";
    assert_eq!(fixture.list_commands(), [expected]);
}

#[test]
fn arming_requires_the_live_view() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png")]);
    fixture.app.execute(DeviceCommand::Arm);
    fixture.assert_disarmed();
}

#[test]
fn arming_requires_a_live_frame() {
    let mut fixture = Fixture::new();
    fixture.device.set_failure(Some(FakeFailure::SecureScreen));
    fixture.app.execute(DeviceCommand::ShowLiveView);
    fixture.app.wait_until("a capture error", |app| app.devices().capture_error().is_some());
    fixture.app.execute(DeviceCommand::Arm);
    fixture.assert_disarmed();
}

#[test]
fn disarm_command_disarms() {
    let mut fixture = Fixture::with_armed_device();
    fixture.app.execute(DeviceCommand::Disarm);
    fixture.assert_disarmed();
}

#[test]
fn pausing_disarms_and_resuming_does_not_rearm() {
    let mut fixture = Fixture::with_armed_device();
    fixture.app.execute(DeviceCommand::SetPaused(true));
    fixture.assert_disarmed();
    fixture.app.execute(DeviceCommand::SetPaused(false));
    fixture.assert_disarmed();
}

#[test]
fn hiding_the_live_view_disarms_and_showing_it_does_not_rearm() {
    let mut fixture = Fixture::with_armed_device();
    fixture.app.execute(DeviceCommand::HideLiveView);
    fixture.assert_disarmed();
    fixture.show_live_view();
    fixture.assert_disarmed();
}

#[test]
fn selecting_another_device_disarms() {
    let mut fixture = Fixture::with_armed_device();
    let second_device = create_device("second");
    fixture.provider.set_devices([fixture.device.clone(), second_device.clone()]);
    fixture.app.execute(DeviceCommand::Select("second".into()));
    fixture.wait_for_frame();
    fixture.assert_disarmed();
    assert_eq!(list_commands(&second_device), NO_COMMANDS);
}

#[test]
fn selecting_another_step_disarms() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png"), create_step("dark.png")]);
    fixture.show_live_view();
    fixture.arm();
    fixture.app.execute(Navigation::Step(1));
    fixture.assert_disarmed();
}

#[test]
fn disconnecting_disarms_and_reconnecting_does_not_rearm() {
    let mut fixture = Fixture::with_armed_device();
    fixture.provider.set_devices([]);
    fixture.app.wait_until("the device is unlisted", |app| app.devices().selected().is_none());
    fixture.assert_disarmed();
    fixture.provider.set_devices([fixture.device.clone()]);
    fixture.wait_for_device();
    fixture.assert_disarmed();
}

#[test]
fn capture_failure_disarms_and_recovery_does_not_rearm() {
    let mut fixture = Fixture::with_armed_device();
    fixture.device.set_failure(Some(FakeFailure::SecureScreen));
    fixture.app.wait_until("a capture error", |app| app.devices().capture_error().is_some());
    fixture.assert_disarmed();
    fixture.device.set_failure(None);
    fixture.wait_for_frame();
    fixture.assert_disarmed();
}

#[test]
fn refused_outcome_disarms() {
    let mut fixture = Fixture::with_armed_device();
    fixture.device.set_failure(Some(FakeFailure::InputRejected));
    fixture.tap_live_frame();
    assert_eq!(fixture.last_live_outcome(), Some(InputOutcome::Refused));
    fixture.device.set_failure(None);
    fixture.assert_disarmed();
}

#[test]
fn unknown_outcome_disarms_and_is_not_retried() {
    let mut fixture = Fixture::with_armed_device();
    fixture.device.set_failure(Some(FakeFailure::InputTimeout));
    fixture.tap_live_frame();
    assert_eq!(fixture.last_live_outcome(), Some(InputOutcome::Unknown));
    assert_eq!(fixture.list_commands(), [LIVE_COMMAND]);
    fixture.assert_disarmed();
}

#[test]
fn live_taps_are_recorded_as_their_own_episode() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png")]);
    fixture.show_live_view();
    fixture.arm();
    fixture.tap_live_frame();
    fixture.tap_live_frame();
    assert_eq!(fixture.list_commands(), [LIVE_COMMAND; 2]);
    assert_eq!(fixture.app.state().scored_run().scores.len(), 1);
    let recording = score_path(fixture.app.state().devices().recording_directory().unwrap());
    assert_matches!(&recording.run.episodes[..], [span] if span.step_range == (0..2));
}

#[test]
fn live_screen_beside_a_step_cannot_be_armed() {
    let mut fixture = Fixture::with_armed_device();
    fixture.app.execute(DeviceCommand::ShowLiveBesideStep);
    fixture.assert_disarmed();
    fixture.app.execute(DeviceCommand::Arm);
    fixture.assert_disarmed();
}

#[test]
fn send_step_with_no_device_only_searches() {
    let mut fixture = Fixture::new();
    fixture.open_steps(&[create_step("white.png")]);
    assert_eq!(fixture.device.calls(), []);
    fixture.app.execute(SEND_STEP);
    fixture.wait_for_device();
    assert_eq!(fixture.app.last_notice(), Some(&Notice::SendNotReviewed));
    assert_eq!(fixture.list_commands(), NO_COMMANDS);
}

#[test]
fn send_step_sends_the_previewed_converted_point() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png")]);
    let preview = fixture.app.state().preview_send().unwrap().unwrap();
    assert_eq!(preview.command(), STEP_COMMAND);
    fixture.app.execute(SEND_STEP);
    assert_eq!(fixture.list_commands(), [STEP_COMMAND]);
}

#[test]
fn sending_does_not_read_the_elements() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png")]);
    fixture.app.execute(SEND_STEP);
    fixture.show_live_view();
    fixture.arm();
    fixture.tap_live_frame();
    assert_eq!(fixture.list_commands(), [STEP_COMMAND, LIVE_COMMAND]);
    let calls = fixture.device.calls();
    assert!(!calls.contains(&FakeCall::ReadElements), "calls: {calls:?}");
}

#[test]
fn guessed_space_requires_confirmation() {
    let mut fixture = Fixture::with_steps(&[create_step_with_no_space()]);
    fixture.app.execute(SEND_STEP);
    assert_eq!(fixture.pending_confirmation(), Some(&SendConfirmation::GuessedSpace));
    fixture.assert_sent_on_confirmation();
}

#[test]
fn changed_screen_requires_confirmation() {
    let mut fixture = Fixture::with_steps(&[create_step("dark.png")]);
    fixture.app.execute(SEND_STEP);
    let expected = SendConfirmation::Screen(ConfirmationReason::ScreenChanged);
    assert_eq!(fixture.pending_confirmation(), Some(&expected));
    fixture.assert_sent_on_confirmation();
}

#[test]
fn missing_screenshot_requires_confirmation() {
    let step = json!({"size": [200, 400], "point": [250, 500], "coord_scale": 1000});
    let mut fixture = Fixture::with_steps(&[step]);
    fixture.app.execute(SEND_STEP);
    let expected = SendConfirmation::Screen(ConfirmationReason::MissingScreenshot);
    assert_eq!(fixture.pending_confirmation(), Some(&expected));
    fixture.assert_sent_on_confirmation();
}

#[test]
fn confirming_a_guessed_space_does_not_confirm_a_changed_screen() {
    let mut fixture = Fixture::with_steps(&[json!({"image": "dark.png", "point": [50, 200]})]);
    fixture.app.execute(SEND_STEP);
    fixture.app.execute(DeviceCommand::ConfirmSend);
    assert_matches!(fixture.pending_confirmation(), Some(SendConfirmation::Screen(_)));
    fixture.assert_sent_on_confirmation();
}

/// Asserts that a pending send cannot be confirmed after the command of `create_command`.
#[track_caller]
fn assert_discards_confirmation(create_command: impl FnOnce(&TestDirectory) -> Command) {
    let mut fixture = Fixture::with_steps(&[create_step_with_no_space(), create_step("dark.png")]);
    fixture.app.execute(SEND_STEP);
    assert_matches!(fixture.pending_confirmation(), Some(_));
    fixture.app.execute(create_command(&fixture.directory));
    assert_eq!(fixture.pending_confirmation(), None);
    fixture.app.execute(Navigation::Step(0));
    fixture.app.execute(DeviceCommand::ConfirmSend);
    assert_eq!(fixture.list_commands(), NO_COMMANDS);
}

#[test]
fn discarded_send_cannot_be_confirmed() {
    assert_discards_confirmation(|_| DeviceCommand::DiscardSend.into());
}

#[test]
fn selecting_another_step_discards_a_confirmation() {
    assert_discards_confirmation(|_| Navigation::Step(1).into());
}

#[test]
fn opening_another_run_discards_a_confirmation() {
    assert_discards_confirmation(|directory| {
        let path = directory.write_lines("run/other.jsonl", &[create_step_with_no_space()]);
        DocumentCommand::Open(OpenRequest::from_paths(vec![path])).into()
    });
}

#[test]
fn disconnected_device_is_not_replaced_by_another() {
    let mut fixture = Fixture::with_steps(&[create_step("white.png")]);
    let second_device = create_device("second");
    fixture.provider.set_devices([second_device.clone()]);
    fixture.app.wait_until("only the second device is listed", |app| {
        let listing = app.devices().listing().unwrap().as_ref().unwrap();
        listing[0].listed.serial() == "second"
    });
    assert_eq!(fixture.app.state().devices().selected(), None);
    fixture.app.execute(SEND_STEP);
    assert_eq!(list_commands(&second_device), NO_COMMANDS);
    assert_eq!(fixture.list_commands(), NO_COMMANDS);
}

#[test]
fn held_shortcut_sends_nothing_and_a_fresh_press_sends_once() {
    let directory = create_directory();
    let trace = directory.write_lines("run/trace.jsonl", &[create_step("white.png")]);
    let device = create_device("first");
    let provider = Arc::new(FakeProvider::new([device.clone()]));
    let mut window =
        Window::launch_with_devices(&directory, OpenRequest::from_paths(vec![trace]), provider);
    window.click("Find a device to send to");
    window.wait_for_text(STEP_COMMAND);
    // egui marks a press as a repeat if its key is already down.
    let create_press = |modifiers| Event::Key {
        key: Key::Enter,
        physical_key: None,
        pressed: true,
        repeat: false,
        modifiers,
    };

    window.send_event(create_press(Modifiers::NONE));
    window.send_event(create_press(Modifiers::COMMAND));
    assert_eq!(list_commands(&device), NO_COMMANDS);

    window.harness.key_up(Key::Enter);
    window.run_until_idle();
    window.send_event(create_press(Modifiers::COMMAND));
    assert_eq!(list_commands(&device), [STEP_COMMAND]);

    window.send_event(create_press(Modifiers::COMMAND));
    assert_eq!(list_commands(&device), [STEP_COMMAND]);
}

#[test]
fn failed_device_listing_is_reported() {
    let mut fixture = Fixture::new();
    fixture.provider.set_error(Some(DeviceError::NoDevice));
    fixture.app.execute(DeviceCommand::Search);
    fixture.app.wait_until("the listing arrives", |app| app.devices().listing().is_some());
    assert_matches!(fixture.app.state().devices().listing(), Some(Err(DeviceError::NoDevice)));
}
