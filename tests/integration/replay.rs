//! Replay through the library and the window, on a fake device.

use std::{assert_matches, path::PathBuf, sync::Arc};

use egui::Key;
use image::RgbaImage;
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    app::workflow::{
        ConfirmedSteps, Divergence, OpenRequest, PointChoice, ReplayEnd, ReplayProgress,
        ReplayReport, ReplayRequest, replay,
    },
    device::{
        ConfirmationReason, Device, FakeDevice, FakeFailure, FakeProvider, InputFailure,
        InputOutcome, PlanError,
    },
    geometry::{Point, Size, Space, Target, rect_from_corners},
    model::Element,
    support::CancellationToken,
};

use crate::support::{TestDirectory, score_path, screens::draw_labels, window::Window};

const SCREEN_SIZE: Size = Size::new(200, 400);
const SCREEN_COUNT: usize = 5;
const EPISODE_COMMANDS: [&str; 4] =
    ["tap 100 360", "text tents", "key enter", "swipe 100 360 100 227"];

/// Each screen has one label more than the previous one, far from the touched point.
fn draw_screen(index: usize) -> Vec<u8> {
    let centers: Vec<_> =
        (0..index).map(|row| Point::new(60.0, 60.0 + 40.0 * row as f64)).collect();
    draw_labels(SCREEN_SIZE, &centers)
}

fn decode_screen(index: usize) -> RgbaImage {
    image::load_from_memory(&draw_screen(index)).unwrap().into_rgba8()
}

fn create_episode() -> Vec<Value> {
    vec![
        json!({"image": "0.png", "point": [500, 900]}),
        json!({"image": "1.png", "operation": {"type": "tents"}}),
        json!({"image": "2.png", "operation": {"wait": 0}}),
        json!({"image": "2.png", "operation": {"press": "enter"}}),
        json!({"image": "3.png", "reply": "scroll(direction='down')"}),
        json!({"image": "4.png", "operation": {"finish": null}}),
    ]
}

struct Fixture {
    directory: TestDirectory,
    trace_path: PathBuf,
    device: Arc<FakeDevice>,
}

impl Fixture {
    /// The device shows the screens of `screen_indices` in turn, the next one after each input.
    fn new(mut steps: Vec<Value>, screen_indices: &[usize]) -> Self {
        let directory = TestDirectory::new();
        for index in 0..SCREEN_COUNT {
            directory.write(&format!("{index}.png"), draw_screen(index));
        }
        for step in &mut steps {
            step["episode"] = json!("search");
            step["coord_scale"] = json!(1000);
        }
        let trace_path = directory.write_lines("t.jsonl", &steps);
        let device = Arc::new(FakeDevice::new("fake", SCREEN_SIZE));
        device.set_screen(decode_screen(screen_indices[0]));
        device.set_screens_after_inputs(screen_indices[1..].iter().copied().map(decode_screen));
        Self { directory, trace_path, device }
    }

    fn replay_with(&self, configure: impl FnOnce(&mut ReplayRequest)) -> ReplayReport {
        let scored_run = score_path(&self.trace_path);
        let mut request =
            ReplayRequest { steps: 0..scored_run.run.steps.len(), ..Default::default() };
        configure(&mut request);
        replay(&*self.device, &scored_run, &request, &CancellationToken::new(), &mut |_| {})
    }

    fn replay(&self) -> ReplayEnd {
        self.replay_with(|_| {}).end
    }

    fn list_commands(&self) -> Vec<String> {
        self.device.describe_commands(&self.device.injected_events()).unwrap()
    }

    fn open_window(&self) -> Window {
        let request = OpenRequest::from_paths(vec![self.trace_path.clone()]);
        let provider = Arc::new(FakeProvider::new([self.device.clone()]));
        let mut window = Window::launch_with_devices(&self.directory, request, provider);
        window.press_key(Key::Home);
        window.click("Find a device to send to");
        window.wait_for_text(EPISODE_COMMANDS[0]);
        window
    }
}

#[test]
fn episode_is_replayed_with_its_text_keys_and_scrolls() {
    let fixture = Fixture::new(create_episode(), &[0, 1, 2, 3, 4]);
    assert_matches!(fixture.replay(), ReplayEnd::Matched);
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
}

#[test]
fn text_is_not_typed_after_a_tap_that_lacks_its_small_effect() {
    let fixture = Fixture::new(create_episode(), &[0]);
    let ReplayEnd::Diverged(divergence) = fixture.replay() else { panic!("it did not diverge") };
    assert_eq!(divergence.held_index, Some(1));
    assert_eq!(divergence.reason, ConfirmationReason::RecordedChangeMissing);
    let areas = &divergence.screens.second.areas;
    assert_matches!(areas[..], [area] if area.contains(Point::new(60.0, 60.0)));
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..1]);
}

#[test]
fn last_action_without_its_effect_is_a_divergence() {
    let fixture = Fixture::new(create_episode(), &[0, 1, 2, 3]);
    assert_matches!(fixture.replay(), ReplayEnd::Diverged(Divergence { held_index: None, .. }));
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
}

#[test]
fn final_screen_with_another_detail_is_not_a_match() {
    let fixture = Fixture::new(
        vec![json!({"image": "0.png", "image_after": "3.png", "point": [500, 900]})],
        &[0, 4],
    );
    assert_matches!(fixture.replay(), ReplayEnd::Similar(screens) if screens.second.areas.len() == 1);
}

#[test]
fn rows_with_an_action_name_and_argument_columns_are_replayed() {
    let fixture = Fixture::new(Vec::new(), &[0, 1, 2, 3, 4]);
    let rows = [
        json!({"screenshot": "0.png", "action": "click", "x": 100, "y": 360}),
        json!({"screenshot": "1.png", "action": "type", "text": "tents"}),
        json!({"screenshot": "2.png", "action": "key", "key": "Enter"}),
        json!({"screenshot": "3.png", "action": "scroll", "x": 100, "y": 360, "direction": "down"}),
        json!({"screenshot": "4.png", "action": "done"}),
    ];
    fixture.directory.write_lines("t.jsonl", &rows);
    assert_matches!(
        fixture.replay_with(|request| request.point = PointChoice::Predicted).end,
        ReplayEnd::Matched
    );
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
}

#[test]
fn typing_outside_an_episode_is_replayed() {
    let fixture = Fixture::new(Vec::new(), &[0]);
    fixture
        .directory
        .write_lines("t.jsonl", &[json!({"image": "0.png", "reply": "type('tents')"})]);
    fixture.replay();
    assert_eq!(fixture.list_commands(), ["text tents"]);
}

#[test]
fn window_reports_a_device_that_disconnects_during_a_replay() {
    let fixture = Fixture::new(create_episode(), &[0, 1]);
    let mut window = fixture.open_window();
    fixture.device.set_failure(Some(FakeFailure::DisconnectAfterInput));
    window.click("Replay all");
    window.wait_for_text("The device is disconnected");
    window.assert_text("Outcome unknown");
}

#[test]
fn partial_replay_is_checked_against_the_next_step() {
    let fixture = Fixture::new(create_episode(), &[0, 1, 2]);
    assert_matches!(fixture.replay_with(|request| request.steps = 0..2).end, ReplayEnd::Matched);
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..2]);
}

#[test]
fn confirmed_replay_does_not_claim_a_match() {
    let fixture = Fixture::new(create_episode(), &[0]);
    let report = fixture.replay_with(|request| request.confirmed = ConfirmedSteps::All);
    assert_matches!(report.end, ReplayEnd::Unchecked);
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
}

#[test]
fn replay_runs_in_another_space() {
    let steps = vec![json!({"image": "0.png", "point": [50, 90], "executed": [10, 36]})];
    let fixture = Fixture::new(steps, &[0]);
    fixture.replay_with(|request| request.point = PointChoice::InSpace(Space::grid(100.0)));
    assert_eq!(fixture.list_commands(), ["tap 100 360"]);
}

#[test]
fn calls_of_one_turn_share_one_check() {
    let steps = vec![
        json!({"image": "0.png", "step": 1, "point": [500, 150]}),
        json!({"image": "0.png", "step": 1, "point": [300, 150]}),
    ];
    let fixture = Fixture::new(steps, &[0, 1]);
    assert_matches!(fixture.replay(), ReplayEnd::Unchecked);
    assert_eq!(fixture.list_commands(), ["tap 100 60", "tap 60 60"]);
}

#[test]
fn step_without_a_screenshot_is_held() {
    let steps = vec![create_episode().remove(0), json!({"operation": {"press": "enter"}})];
    let fixture = Fixture::new(steps, &[0, 1]);
    assert_matches!(
        fixture.replay(),
        ReplayEnd::Diverged(Divergence { reason: ConfirmationReason::MissingScreenshot, .. })
    );
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..1]);
}

#[test]
fn calls_that_only_observe_are_skipped() {
    let replies = [
        r#"{"action": "screenshot"}"#,
        r#"{"action": "zoom", "region": [0, 0, 500, 500]}"#,
        "The task is complete.",
    ];
    let steps = replies.map(|reply| json!({"image": "0.png", "reply": reply}));
    let fixture = Fixture::new(steps.into(), &[0]);
    assert_matches!(fixture.replay(), ReplayEnd::Unchecked);
    assert_eq!(fixture.list_commands(), [""; 0]);
}

#[test]
fn unknown_call_stops_the_replay() {
    let mut steps = create_episode();
    steps[1]["operation"] = json!({"other": "open_app(Maps)"});
    let fixture = Fixture::new(steps, &[0, 1]);
    assert_matches!(
        fixture.replay(),
        ReplayEnd::Failed {
            index: 1,
            failure: InputFailure::InputPlan(PlanError::UnsupportedOperation(_))
        }
    );
}

#[test]
fn scroll_distance_follows_its_arguments() {
    for (reply, expected) in [
        ("pyautogui.scroll(-1)", "swipe 100 200 100 80"),
        ("pyautogui.hscroll(-1)", "swipe 100 200 199 200"),
        (
            r#"{"type": "scroll", "x": 250, "y": 500, "scroll_x": 0, "scroll_y": 100}"#,
            "swipe 50 200 50 160",
        ),
        (
            r#"{"action": "scroll", "coordinate": [250, 500], "scroll_direction": "up", "scroll_amount": 1}"#,
            "swipe 50 200 50 320",
        ),
    ] {
        let fixture = Fixture::new(vec![json!({"image": "0.png", "reply": reply})], &[0]);
        fixture.replay();
        assert_eq!(fixture.list_commands(), [expected], "{reply}");
    }
}

#[test]
fn lost_connection_is_unknown_and_ends_the_replay() {
    let fixture = Fixture::new(create_episode(), &[0, 1, 2, 3, 4]);
    fixture.device.set_failure(Some(FakeFailure::InputTimeout));
    let ReplayEnd::Failed { index: 0, failure } = fixture.replay() else { panic!("it continued") };
    assert_eq!(failure.outcome(), InputOutcome::Unknown);
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..1]);
}

proptest! {
    #![proptest_config(crate::seeded(8))]

    /// Even a step that has started is not injected.
    #[test]
    fn nothing_is_sent_after_cancellation(cancelled_index in 0..5usize) {
        let fixture = Fixture::new(create_episode(), &[0, 1, 2, 3, 4]);
        let scored_run = score_path(&fixture.trace_path);
        let request = ReplayRequest { steps: 0..6, ..Default::default() };
        let cancellation = CancellationToken::new();
        let mut expected = Vec::new();
        let report = replay(&*fixture.device, &scored_run, &request, &cancellation, &mut |progress| {
            if matches!(progress, ReplayProgress::Starting(index) if index == cancelled_index) {
                cancellation.cancel();
                expected = fixture.list_commands();
            }
        });
        assert_matches!(report.end, ReplayEnd::Cancelled { .. });
        assert_eq!(fixture.list_commands(), expected);
    }
}

#[test]
fn command_line_rejects_an_invalid_range_before_it_opens_a_device() {
    let fixture = Fixture::new(create_episode(), &[0]);
    let other_step =
        json!({"episode": "other", "image": "0.png", "point": [1, 1], "space": "pixels"});
    fixture.directory.write_lines("trace.jsonl", &[other_step]);
    for (arguments, expected) in [
        ("t.jsonl trace.jsonl --all", "several episodes"),
        ("t.jsonl trace.jsonl --from 1 --to 3", "different episodes"),
        ("t.jsonl --from 2 --to 1", "--from is after --to"),
        ("t.jsonl --episode absent", "invalid --episode"),
        ("trace.jsonl --all --record .", "must not name the run"),
    ] {
        let output = fixture.directory.run(&format!("device replay {arguments}"));
        output.assert_failure(2, expected);
    }
}

#[test]
fn window_records_a_replay_as_its_own_episode() {
    let fixture = Fixture::new(create_episode(), &[0, 1, 2, 3, 4]);
    let mut window = fixture.open_window();
    window.click("Replay all");
    window.wait_for_text("finished on the recorded screen");
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
    assert_eq!(window.app().scored_run().run.steps.len(), create_episode().len());

    window.click("Open what was sent");
    let run = &window.app().scored_run().run;
    assert_matches!(&run.episodes[..], [span] if span.episode.title() == "Replay: search");
    assert_eq!(run.steps.len(), EPISODE_COMMANDS.len());
}

#[test]
fn window_shows_a_divergence_and_continues_only_when_confirmed() {
    let fixture = Fixture::new(create_episode(), &[0, 0, 2, 3, 4]);
    let mut window = fixture.open_window();
    window.click("Replay all");
    for text in ["did not have the effect", "Screenshot image", "Device image"] {
        window.wait_for_text(text);
    }
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..1]);
    window.click("Send anyway");
    window.wait_for_text("finished on the recorded screen");
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS);
}

#[test]
fn escape_cancels_a_replay() {
    let mut steps = create_episode();
    steps[2]["operation"] = json!({"wait": 60});
    let fixture = Fixture::new(steps, &[0, 1, 2, 3, 4]);
    let mut window = fixture.open_window();
    window.start_click("Replay all");
    window.run_frames_until("the wait starts", |window| window.app().selected_index() == Some(2));
    window.press_key(Key::Escape);
    window.wait_for_text("was cancelled before action 4");
    assert_eq!(fixture.list_commands(), EPISODE_COMMANDS[..2]);
}

#[test]
fn live_screen_is_compared_with_the_selected_step() {
    let fixture = Fixture::new(create_episode(), &[0]);
    let mut window = fixture.open_window();
    window.press_key(Key::L);
    window.wait_for_text("Live screen: matches the screenshot");
    window.press_key(Key::ArrowRight);
    window.wait_for_text("differs in the marked areas");
    let areas = &window.app().live_comparison().unwrap().difference.device_areas;
    assert_matches!(areas[..], [area] if area.contains(Point::new(60.0, 60.0)));
    assert_eq!(fixture.list_commands(), [""; 0]);
}

#[test]
fn touch_of_a_finger_becomes_the_target() {
    let fixture = Fixture::new(create_episode(), &[0]);
    fixture.device.set_touch(Point::new(20.0, 30.0));
    let mut window = fixture.open_window();
    window.click("Touch it");
    assert_eq!(window.selected_step().step.target, Some(Target::Point(Point::new(20.0, 30.0))));
}

#[test]
fn element_tree_is_searched_and_linked_with_the_canvas() {
    let fixture = Fixture::new(create_episode(), &[0]);
    let create_button = |name: &str, corners| Element {
        name: name.into(),
        role: "Button".into(),
        bounds: rect_from_corners(corners),
        clickable: true,
        ..Element::default()
    };
    fixture.device.set_elements(vec![
        create_button("Save", [0.0, 0.0, 100.0, 100.0]),
        create_button("Discard", [0.0, 200.0, 100.0, 300.0]),
    ]);
    let mut window = fixture.open_window();
    window.click("Device");
    window.wait_for_text("Live image");
    window.click_each(&["Elements", "Read elements"]);
    window.fill("Search the elements", "SAV");
    window.assert_no_text("Discard");
    window.click("Button “Save”");
    window.assert_text("50, 50");
    window.click_position(window.screen_position_on("Live image", [200.0, 400.0], [50.0, 250.0]));
    window.assert_text("Button “Discard”");
    window.assert_text("50, 250");
    assert_eq!(fixture.list_commands(), [""; 0]);
}

#[test]
fn devices_of_one_model_have_different_names() {
    let directory = TestDirectory::new();
    let devices =
        ["R5CT1054", "R5CT2054"].map(|serial| Arc::new(FakeDevice::new(serial, SCREEN_SIZE)));
    let provider = Arc::new(FakeProvider::new(devices));
    let mut window = Window::launch_with_devices(&directory, OpenRequest::default(), provider);
    window.click("Device");
    window.wait_for_text("Device R5CT2054");
    let listing = window.app().devices().listing().unwrap().as_ref().unwrap();
    let names: Vec<_> = listing.iter().map(|status| status.name()).collect();
    assert_eq!(names, ["Fake Phone (…1054)", "Fake Phone (…2054)"]);
}
