//! Playwright's traces. Version 1.66 wrote the fixture, with frames at 0.625 of the viewport's size.

use serde_json::{Value, json};
use tapscope::{
    action::Gesture,
    geometry::Size,
    model::{Failure, Run},
};

use crate::{
    containers::{list_points, load, load_fixture, read_fixture},
    support::{TestDirectory, create_png, fixture_path, json_lines},
};

/// A version 6 trace of two pages, whose context and calls hold a cookie.
fn load_older_trace(directory: &TestDirectory, events: &[Value]) -> Run {
    let cookies = json!([{"name": "sid", "value": "chocolate"}]);
    let options =
        json!({"viewport": {"width": 200, "height": 100}, "storageState": {"cookies": cookies}});
    let leading_events = [
        json!({"version": 6, "type": "context-options", "options": options}),
        json!({"type": "before", "callId": "0", "method": "addCookies", "params": {"cookies": cookies}}),
        json!({"type": "screencast-frame", "pageId": "a", "sha1": "a.png", "width": 200, "height": 100}),
        json!({"type": "screencast-frame", "pageId": "b", "sha1": "b.png", "width": 200, "height": 100}),
    ];
    directory.write("run/resources/a.png", create_png(200, 100, 0));
    directory.write("run/resources/b.png", create_png(204, 100, 0));
    directory.write_lines("run/resources/page.json", &[json!({"point": [9, 9], "size": [20, 20]})]);
    directory.write_lines("run/0-trace.trace", &[&leading_events, events].concat());
    load(directory.path("run"))
}

fn build_click(page_id: &str) -> [Value; 3] {
    [
        json!({"type": "before", "callId": "1", "method": "click", "pageId": page_id}),
        json!({"type": "input", "callId": "1", "point": {"x": 1, "y": 2}}),
        json!({"type": "input", "callId": "1", "point": {"x": 30, "y": 40}}),
    ]
}

#[test]
fn each_pointer_call_is_a_step() {
    use Gesture::{DoubleTap, Drag, Move, Scroll, Tap};
    let run = load_fixture("playwright.zip");
    let gestures: Vec<_> =
        run.steps.iter().filter(|step| step.is_counted).map(|step| step.action.gesture).collect();
    assert_eq!(gestures, [Tap, DoubleTap, Tap, Move, Drag, Tap, Move, Drag, Scroll, Tap, Tap, Tap]);
}

#[test]
fn css_pixels_convert_to_the_scaled_frame() {
    let directory = TestDirectory::new();
    let mut command = directory.command("score --each --json");
    let output = command.arg(fixture_path("containers/playwright.zip")).output().unwrap();
    let steps = json_lines(str::from_utf8(&output.stdout).unwrap());
    assert_eq!(steps[0]["stated"], json!([[1000.0, 540.0]]));
    assert_eq!(steps[0]["pixel"], json!([[625.0, 337.5]]));
    // The viewport is then 1000×800, and its frames are 563×450.
    assert_eq!(steps[11]["pixel"], json!([[351.875, 70.3125]]));
}

#[test]
fn press_move_and_release_are_one_drag() {
    let run = load_fixture("playwright.zip");
    let points: Vec<_> = run.steps[run.find_step(8).unwrap()]
        .action
        .points
        .iter()
        .map(|point| point.to_array())
        .collect();
    assert_eq!(points, [[10.0, 20.0], [200.0, 220.0]]);
}

#[test]
fn click_that_timed_out_has_no_point() {
    let run = load_fixture("playwright.zip");
    let step = &run.steps[run.find_step(11).unwrap()];
    assert_eq!(step.failure, Some(Failure::Timeout("Timeout 300ms exceeded.".into())));
    assert_eq!(step.action.primary_point(), None);
}

#[test]
fn retry_counts_once_and_page_resources_are_not_steps() {
    let directory = TestDirectory::new();
    assert_eq!(list_points(&load_older_trace(&directory, &build_click("a"))), [[30.0, 40.0]]);
}

#[test]
fn step_has_the_frame_of_its_own_page() {
    let directory = TestDirectory::new();
    let run = load_older_trace(&directory, &build_click("a"));
    assert_eq!(run.steps[0].image_name.as_deref(), Some("resources/a.png"));
}

#[test]
fn action_event_has_the_frame_from_before_its_start() {
    let directory = TestDirectory::new();
    let build_frame = |name: &str, timestamp: u32| json!({"type": "screencast-frame", "pageId": "c", "sha1": name, "timestamp": timestamp});
    let metadata = json!({"id": "1", "pageId": "c", "method": "click", "startTime": 20, "point": {"x": 1, "y": 2}});
    let action = json!({"type": "action", "metadata": metadata});
    let run = load_older_trace(
        &directory,
        &[build_frame("a.png", 10), build_frame("later.png", 30), action],
    );
    assert_eq!(run.steps[0].image_name.as_deref(), Some("resources/a.png"));
}

#[test]
fn traces_of_two_tests_are_two_episodes() {
    let directory = TestDirectory::new();
    for name in ["login", "search"] {
        directory.write(&format!("results/{name}/trace.zip"), read_fixture("playwright.zip"));
    }
    let run = load(directory.path("results"));
    let names: Vec<_> = run.episodes.iter().map(|span| span.episode.name.as_str()).collect();
    assert_eq!(names, ["login", "search"]);
}

#[test]
fn frame_of_another_aspect_ratio_is_not_used() {
    let directory = TestDirectory::new();
    let step = &load_older_trace(&directory, &build_click("b")).steps[0];
    assert_eq!((&step.image, step.size), (&None, Some(Size::new(200, 100))));
}

#[test]
fn cookies_reach_no_record_and_no_export() {
    let directory = TestDirectory::new();
    let run = load_older_trace(&directory, &build_click("a"));
    let mut texts = vec![format!("{run:?}")];
    texts.push(run.steps[0].record.read(&run.steps[0].origin.source).unwrap().to_string());
    for name in ["out.jsonl", "out.csv", "out.html"] {
        directory.run(&format!("export run -o {name}")).assert_success();
        texts.push(directory.read(name));
    }
    for text in texts {
        assert!(!text.contains("chocolate"), "{text}");
    }
}
