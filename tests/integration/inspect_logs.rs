//! Inspect AI's logs. Version 0.3.299 wrote the fixtures, with its mock model.

use serde_json::{Value, json};
use tapscope::{
    geometry::{Size, Target, rect_from_corners},
    import::{self, BoxFormat, ImportOptions},
    model::Run,
};

use crate::{
    containers::{list_points, load, load_fixture},
    support::{TestDirectory, base64, create_png, fixture_path},
};

const LOGS: [&str; 2] = ["inspect.eval", "inspect.json.gz"];

fn load_messages(directory: &TestDirectory, messages: Value) -> Run {
    let sample = json!({"id": 1, "epoch": 1, "messages": messages});
    let log = json!({"version": 2, "eval": {"task_id": "t"}, "plan": {}, "samples": [sample]});
    load(directory.write_lines("log.json", &[log]))
}

fn build_image_content(width: u32) -> Value {
    let url = format!("data:image/png;base64,{}", base64(&create_png(width, 50, 0)));
    json!([{"type": "image", "image": url}])
}

fn build_call(id: &str, arguments: Value) -> Value {
    let call = json!({"id": id, "function": "computer", "arguments": arguments});
    json!({"role": "assistant", "content": "", "tool_calls": [call]})
}

#[test]
fn calls_and_answers_are_steps_and_recalled_clicks_are_not() {
    for name in LOGS {
        let expected = [[30.0, 40.0], [150.0, 60.0], [12.0, 34.0]];
        assert_eq!(list_points(&load_fixture(name)), expected, "{name}");
    }
}

#[test]
fn step_has_the_attachment_that_precedes_it() {
    for name in LOGS {
        let run = load_fixture(name);
        let images = run.steps.iter().flat_map(|step| &step.image);
        let widths: Vec<_> = images.map(|image| image.decode().unwrap().size().width()).collect();
        assert_eq!(widths, [201, 202, 203, 300], "{name}");
    }
}

#[test]
fn tool_result_is_the_image_after() {
    let run = load_fixture("inspect.eval");
    let image = run.steps[run.find_step(1).unwrap()].metadata().image_after.as_ref().unwrap();
    assert_eq!(image.decode().unwrap().size().width(), 202);
}

#[test]
fn episode_has_the_goal_and_the_verdict() {
    let run = load_fixture("inspect.eval");
    let episode = &run.episodes[0].episode;
    assert_eq!((episode.goal.as_deref(), episode.success), (Some("Open the settings"), Some(true)));
}

#[test]
fn target_is_used_only_with_a_box_format() {
    assert_eq!(load_fixture("inspect.eval").steps.last().unwrap().target, None);
    let options = ImportOptions { box_format: Some(BoxFormat::Xywh), ..ImportOptions::default() };
    let run = import::load(&[fixture_path("containers/inspect.eval")], &options).unwrap();
    let expected = Target::from_box(rect_from_corners([10.0, 30.0, 30.0, 70.0]));
    assert_eq!(run.steps.last().unwrap().target, Some(expected));
}

#[test]
fn zoom_is_neither_a_step_nor_a_screenshot() {
    let directory = TestDirectory::new();
    let messages = json!([
        {"role": "user", "content": build_image_content(100)},
        build_call("1", json!({"action": "zoom", "region": [1, 2, 30, 40]})),
        {"role": "tool", "tool_call_id": "1", "content": build_image_content(29)},
        build_call("2", json!({"action": "left_click", "coordinate": [5, 6]})),
    ]);
    let run = load_messages(&directory, messages);
    assert_eq!(list_points(&run), [[5.0, 6.0]]);
    assert_eq!(run.steps[0].size, Some(Size::new(100, 50)));
}

#[test]
fn each_pointer_action_of_a_batch_is_a_step() {
    let directory = TestDirectory::new();
    let actions = json!([
        {"action": "left_click", "coordinate": [5, 6]},
        {"action": "type", "text": "a"},
        {"action": "right_click", "coordinate": [7, 8]},
    ]);
    let run = load_messages(&directory, json!([build_call("1", json!({"actions": actions}))]));
    assert_eq!(list_points(&run), [[5.0, 6.0], [7.0, 8.0]]);
}
