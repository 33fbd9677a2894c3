//! The trajectories of agent frameworks and the rows of training sets.

use std::path::{Path, PathBuf};

use image::{Rgba, RgbaImage};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    action::Gesture,
    analysis::Outcome,
    import::{self, BoxFormat, ImportOptions},
    model::{Run, Severity, Step},
    support::encode_png,
};

use crate::support::{TestDirectory, base64, create_png, score_path};

fn load_run(path: &Path) -> Run {
    import::load(&[path], &ImportOptions::default()).unwrap()
}

/// Each counted step's predicted points, executed pixels and image name.
fn summarize_steps(path: &Path) -> Value {
    let scored_run = score_path(path);
    let summarize = |index: usize| {
        let step = &scored_run.run.steps[index];
        json!([step.action.points, scored_run.scored_step(index).executed, step.image_name])
    };
    (0..scored_run.run.steps.len())
        .filter(|index| scored_run.run.steps[*index].is_counted)
        .map(summarize)
        .collect()
}

#[track_caller]
fn assert_diagnostic(run: &Run, expected: &str) {
    let messages: Vec<_> = run.diagnostics.iter().map(ToString::to_string).collect();
    assert!(messages.iter().any(|message| message.contains(expected)), "{messages:?}");
}

fn write_json(directory: &TestDirectory, name: &str, value: &Value) -> PathBuf {
    directory.write(name, value.to_string())
}

fn write_sharegpt(directory: &TestDirectory) -> PathBuf {
    let row = json!({"images": ["a.png", "b.png"], "messages": [
        {"role": "system", "content": "Answer as click(x=0, y=0)."},
        {"role": "user", "content": "<image>Send it"},
        {"role": "assistant", "content": "pyautogui.click(1, 2)"},
        {"role": "user", "content": "<image>"},
        {"role": "assistant", "content": "pyautogui.click(3, 4)\npyautogui.click(5, 6)"},
    ]});
    directory.write_lines("train.jsonl", &[row.clone(), row])
}

#[test]
fn sharegpt_pairs_turns_with_images_and_keeps_repeated_rows() {
    let directory = TestDirectory::new();
    let row = [
        json!([[[1.0, 2.0]], [], "a.png"]),
        json!([[[3.0, 4.0]], [], "b.png"]),
        json!([[[5.0, 6.0]], [], "b.png"]),
    ];
    assert_eq!(summarize_steps(&write_sharegpt(&directory)), json!([row.clone(), row].concat()));
}

#[test]
fn sharegpt_reports_a_row_whose_markers_do_not_match_its_images() {
    let directory = TestDirectory::new();
    let turns = json!([{"from": "human", "value": "<image>"}, {"from": "gpt", "value": "(1,2)"}]);
    let rows = [json!(["a.png"]), json!(["a.png", "b.png"])]
        .map(|images| json!({"conversations": turns, "images": images}));
    let run = load_run(&directory.write_lines("train.jsonl", &rows));
    assert_diagnostic(&run, "line 2: invalid field `images`: expected one <image> marker");
}

fn write_sharegpt_with_box(directory: &TestDirectory) -> PathBuf {
    let turns = json!([{"from": "human", "value": "Go"}, {"from": "gpt", "value": "(45,55)"}]);
    let row = json!({"conversations": turns, "bbox": [10, 20, 40, 50], "image_size": [200, 200]});
    directory.write_lines("rows.jsonl", &[row])
}

#[test]
fn sharegpt_asks_for_the_format_of_an_ambiguous_box() {
    let directory = TestDirectory::new();
    let result = import::load(&[write_sharegpt_with_box(&directory)], &ImportOptions::default());
    assert_eq!(result.unwrap_err().ambiguous_box(), Some([10.0, 20.0, 40.0, 50.0]));
}

#[test]
fn sharegpt_applies_the_chosen_box_format() {
    let directory = TestDirectory::new();
    let options = ImportOptions { box_format: Some(BoxFormat::Xywh), ..ImportOptions::default() };
    let run = import::load(&[write_sharegpt_with_box(&directory)], &options).unwrap();
    let expected = tapscope::geometry::rect_from_corners([10.0, 20.0, 50.0, 70.0]);
    assert_eq!(run.steps[0].target, Some(tapscope::geometry::Target::from_box(expected)));
}

#[test]
fn sharegpt_reads_the_box_of_each_turn_and_reports_an_invalid_one() {
    let directory = TestDirectory::new();
    let create_row = |boxes: &[Value]| {
        let create_turn = |bbox| json!({"from": "gpt", "value": "(1,2)", "bbox_gt": bbox});
        json!({"conversations": boxes.iter().map(create_turn).collect::<Value>()})
    };
    let rows = [
        create_row(&[json!([0, 0, 5, 5]), json!([]), json!([6, 6, 9, 9])]),
        create_row(&[json!([null, 0, 5, 5])]),
    ];
    let options = ImportOptions { box_format: Some(BoxFormat::Xyxy), ..ImportOptions::default() };
    let run = import::load(&[directory.write_lines("rows.jsonl", &rows)], &options).unwrap();
    let has_targets: Vec<_> = run.steps.iter().map(|step| step.target.is_some()).collect();
    assert_eq!(has_targets, [true, false, true]);
    assert_diagnostic(&run, "line 2: invalid field `bbox`");
}

fn write_ui_tars(directory: &TestDirectory) -> PathBuf {
    let session = json!({"instruction": "Search", "modelName": "ui-tars", "conversations": [
        {"from": "human", "value": "<image>", "screenshotBase64": base64(&create_png(200, 100, 9))},
        {"from": "gpt", "value": "Action: click(start_box='(250,500)')", "timing": {"cost": 70},
         "predictionParsed": [{"action_inputs": {"start_box": "[0.25,0.5,0.25,0.5]"}}]},
    ]});
    write_json(directory, "session.json", &session)
}

#[test]
fn ui_tars_scales_executed_fractions_by_the_embedded_screenshot() {
    let directory = TestDirectory::new();
    let expected = json!([[[[250.0, 500.0]], [[50.0, 50.0]], null]]);
    assert_eq!(summarize_steps(&write_ui_tars(&directory)), expected);
}

fn write_atif(directory: &TestDirectory) -> PathBuf {
    let create_entry = |arguments: Value, path: &str| {
        json!({
            "source": "agent",
            "tool_calls": [{"function_name": "computer_action", "arguments": arguments}],
            "observation": {"results": [{"content": [{"type": "image", "source": {"path": path}}]}]},
        })
    };
    let click = json!({"type": "click", "x": 64, "y": 36, "model_x": 500, "model_y": 400});
    let mut copied_entry = create_entry(click.clone(), "0.png");
    copied_entry["is_copied_context"] = true.into();
    let steps = [
        copied_entry,
        create_entry(click, "1.png"),
        create_entry(json!({"type": "zoom", "zoom_region": [0, 0, 9, 9]}), "crop.png"),
        create_entry(json!({"type": "drag", "x": 1, "y": 2, "end_x": 3, "end_y": 4}), "2.png"),
        create_entry(json!({"type": "type", "x": null, "y": null, "text": "(7, 8)"}), "3.png"),
    ];
    write_json(directory, "atif.json", &json!({"schema_version": "ATIF-v1.6", "steps": steps}))
}

#[test]
fn atif_draws_each_new_call_on_the_last_full_screenshot_before_it() {
    let directory = TestDirectory::new();
    let drag = json!([[1.0, 2.0], [3.0, 4.0]]);
    let expected = json!([[[[500.0, 400.0]], [[64.0, 36.0]], "0.png"], [drag, drag, "1.png"]]);
    assert_eq!(summarize_steps(&write_atif(&directory)), expected);
}

#[test]
fn atif_reports_a_step_with_an_unknown_source() {
    let directory = TestDirectory::new();
    let steps =
        ["Agent", "robot"].map(|source| json!({"source": source, "message": "click(1, 2)"}));
    let trajectory = json!({"schema_version": "ATIF-v1.6", "steps": steps});
    let run = load_run(&write_json(&directory, "atif.json", &trajectory));
    assert_diagnostic(&run, "steps[1]: invalid field `source`");
}

#[test]
fn atif_reads_zero_based_coordinates_and_pyautogui_code() {
    for (tool, arguments, expected) in [
        (
            "swipe",
            json!({"x0": 0.1, "y0": 0.2, "x1": 0.3, "y1": 0.4}),
            json!([[0.1, 0.2], [0.3, 0.4]]),
        ),
        ("tap", json!({"x0": 0.1, "y0": 0.2, "x1": null}), json!([[0.1, 0.2]])),
        (
            "execute",
            json!({"code": "import pyautogui\npyautogui.click(5, 6)"}),
            json!([[5.0, 6.0]]),
        ),
    ] {
        let directory = TestDirectory::new();
        let calls = json!([{"function_name": tool, "arguments": arguments}]);
        let steps = json!([{"source": "agent", "tool_calls": calls}]);
        let trajectory = json!({"schema_version": "ATIF-v1.6", "steps": steps});
        let path = write_json(&directory, "atif.json", &trajectory);
        assert_eq!(summarize_steps(&path), json!([[expected, [], null]]), "{tool}");
    }
}

fn write_browser_use(directory: &TestDirectory) -> PathBuf {
    let actions = json!([
        {"navigate": {"url": "about:blank"}},
        {"click": {"coordinate_x": 10, "coordinate_y": 20}},
        {"done": null, "click_element_by_index": {"index": 4}},
    ]);
    let item = json!({
        "model_output": {"action": actions},
        "result": [{}, {"metadata": {"click_x": 15, "click_y": 30}}, {}],
        "state": {"url": "about:blank", "screenshot_path": "1.png"},
    });
    write_json(directory, "history.json", &json!({"history": [item]}))
}

#[test]
fn browser_use_pairs_actions_with_results_and_gives_an_element_click_no_point() {
    let directory = TestDirectory::new();
    let expected = json!([[[[10.0, 20.0]], [[15.0, 30.0]], "1.png"], [[], [], "1.png"]]);
    assert_eq!(summarize_steps(&write_browser_use(&directory)), expected);
}

fn write_aitw(directory: &TestDirectory) -> PathBuf {
    let create_row = |episode_id: &str, action_type: u8, lift: [f64; 2]| {
        json!({
            "episode_id": [episode_id],
            "image/width": [100],
            "image/height": [200],
            "image/ui_annotations_positions": [0.5, 0.25, 0.125, 0.5],
            "results/action_type": [action_type],
            "results/yx_touch": [0.5, 0.25],
            "results/yx_lift": lift,
        })
    };
    let rows = [
        create_row("first", 4, [0.51, 0.25]),
        create_row("first", 4, [0.9, 0.25]),
        create_row("second", 6, [-1.0, -1.0]),
    ];
    directory.write_lines("steps.jsonl", &rows)
}

#[test]
fn aitw_reads_taps_and_swipes_y_first() {
    let directory = TestDirectory::new();
    let expected = json!([[[[0.25, 0.5]], [], null], [[[0.25, 0.5], [0.25, 0.9]], [], null]]);
    assert_eq!(summarize_steps(&write_aitw(&directory)), expected);
}

#[test]
fn aitw_converts_annotations_to_elements() {
    let directory = TestDirectory::new();
    let bounds = load_run(&write_aitw(&directory)).steps[0].elements()[0].bounds;
    assert_eq!([bounds.min.to_array(), bounds.max.to_array()], [[25.0, 100.0], [75.0, 125.0]]);
}

#[test]
fn aitw_keeps_an_episode_without_clicks() {
    let directory = TestDirectory::new();
    assert_eq!(load_run(&write_aitw(&directory)).episodes[1].episode.name, "second");
}

fn write_mobileworld(directory: &TestDirectory) -> PathBuf {
    let create_row = |step: u8, prediction: &str, action: Value| json!({"task_goal": "Mail", "step": step, "prediction": prediction, "action": action});
    let rows = [
        create_row(1, "click(100, 200)", json!({"action_type": "click", "x": 108, "y": 480})),
        create_row(2, "I clicked (100, 200).", json!({"action_type": "input_text", "text": "a"})),
        create_row(3, "Press Send", json!({"action_type": "long_press", "x": 5, "y": 6})),
    ];
    directory.write("SendMail/result.txt", "score: 0.0\nreason: not sent");
    write_json(directory, "SendMail/traj.json", &json!({"0": {"tools": null, "traj": rows}}))
}

#[test]
fn mobileworld_reads_the_log_of_one_task_with_its_screenshots() {
    let directory = TestDirectory::new();
    let expected = json!([
        [[[100.0, 200.0]], [[108.0, 480.0]], "screenshots/SendMail-0-1.png"],
        [[], [[5.0, 6.0]], "screenshots/SendMail-0-3.png"],
    ]);
    assert_eq!(summarize_steps(&write_mobileworld(&directory)), expected);
}

#[test]
fn mobileworld_reads_the_result_file_beside_the_log() {
    let directory = TestDirectory::new();
    let run = load_run(&write_mobileworld(&directory));
    assert_eq!(run.steps[0].origin.episode.as_ref().unwrap().success, Some(false));
}

#[test]
fn mobileworld_reads_the_name_and_the_score_of_a_published_task() {
    let directory = TestDirectory::new();
    let row = json!({"task_goal": "Mail", "prediction": "", "action": {"x": 1, "y": 2}});
    let tasks = json!({"SendMail": {"traj": [row], "result": "score: 1.0\nreason: sent"}});
    let run = load_run(&write_json(&directory, "model.json", &tasks));
    let episode = run.steps[0].origin.episode.as_ref().unwrap();
    assert_eq!((&*episode.name, episode.success), ("SendMail", Some(true)));
}

/// The first and third of seven turns execute no action, and the fourth executes two.
fn write_droidrun(directory: &TestDirectory) -> PathBuf {
    for turn in 0..7 {
        directory.write(&format!("screenshots/{turn:04}.png"), create_png(20, 40, 0));
        let state = json!([{"index": 1, "bounds": format!("0,0,10,1{turn}")}]);
        write_json(directory, &format!("ui_states/{turn:04}.json"), &state);
    }
    let create_tap = |turn: u8| {
        let pre_state = json!({"nodes": [{"bounds": [0, 0, 10, 10 + turn]}]});
        json!({"action_type": "tap", "x": turn, "y": 5, "pre_state": pre_state})
    };
    let hold = json!({"action_type": "swipe", "start_x": 7, "start_y": 8, "end_x": 7, "end_y": 8});
    let actions = [create_tap(1), create_tap(3), create_tap(3), hold];
    write_json(directory, "macro.json", &json!({"total_actions": 4, "actions": actions}))
}

#[test]
fn droidrun_pairs_actions_with_screenshots_by_their_ui_state() {
    let directory = TestDirectory::new();
    write_droidrun(&directory);
    let expected = json!([
        [[], [[1.0, 5.0]], "screenshots/0001.png"],
        [[], [[3.0, 5.0]], "screenshots/0003.png"],
        [[], [[3.0, 5.0]], "screenshots/0003.png"],
        [[], [[7.0, 8.0]], null],
    ]);
    assert_eq!(summarize_steps(&directory.path("")), expected);
}

#[test]
fn droidrun_reads_a_swipe_that_does_not_move_as_a_long_press() {
    let directory = TestDirectory::new();
    let run = load_run(&write_droidrun(&directory));
    assert_eq!(run.steps[3].action.gesture, Gesture::LongPress);
}

fn write_cua_cli(directory: &TestDirectory) -> PathBuf {
    let write_turn = |turn: u8| {
        let action = json!({"type": "click", "x": turn, "y": 9});
        let output = json!([{"type": "computer_call", "action": action}]);
        directory.write(&format!("turn_00{turn}/screenshot.png"), create_png(20, 20, 0));
        let name = format!("turn_00{turn}/turn_00{turn}_agent_response.json");
        write_json(directory, &name, &json!({"response": {"output": output}}))
    };
    write_turn(1);
    write_turn(2)
}

#[test]
fn cua_cli_draws_a_click_on_the_screenshot_of_the_previous_turn() {
    let directory = TestDirectory::new();
    write_cua_cli(&directory);
    let expected = json!([
        [[[1.0, 9.0]], [[1.0, 9.0]], null],
        [[[2.0, 9.0]], [[2.0, 9.0]], "turn_001/screenshot.png"],
    ]);
    assert_eq!(summarize_steps(&directory.path("")), expected);
}

fn write_cua_driver(directory: &TestDirectory) -> PathBuf {
    let refused_click = json!({
        "tool": "click",
        "arguments": {"x": 5, "y": 6},
        "click_point": {"x": 10, "y": 12},
        "result_error": true,
    });
    write_json(directory, "turn-00002/action.json", &refused_click);
    let element_click = json!({
        "tool": "click",
        "arguments": {"pid": 3, "element_token": "e4"},
        "click_point": {"x": 30, "y": 40},
        "click_point_image": "click_source.png",
    });
    write_json(directory, "turn-00001/action.json", &element_click)
}

#[test]
fn cua_driver_reports_only_delivered_clicks_as_executed() {
    let directory = TestDirectory::new();
    write_cua_driver(&directory);
    let expected = json!([
        [[], [[30.0, 40.0]], "turn-00001/click_source.png"],
        [[[5.0, 6.0]], [], "turn-00002/before.png"],
    ]);
    assert_eq!(summarize_steps(&directory.path("")), expected);
}

fn create_osworld_lines() -> Vec<Value> {
    let response = "click(start_box='(10,20)')\nclick(start_box='(30,40)')";
    let claude_call = json!({
        "name": "computer",
        "input": {"action": "left_click", "coordinate": [50, 60]},
        "command": "pyautogui.click(100, 120)",
    });
    let lines = [
        (1, json!("pyautogui.click(20, 40)"), response),
        (1, json!("pyautogui.click(60, 80)"), response),
        (2, claude_call, "Not (1, 1)."),
        (3, json!("pyautogui.click(7, 8)"), "Open the menu."),
    ];
    let create_line = |(step_number, action, response): (u8, Value, &str)| json!({"step_num": step_number, "action": action, "response": response, "screenshot_file": "s.png"});
    lines.map(create_line).into()
}

fn write_osworld(directory: &TestDirectory) -> PathBuf {
    directory.write_lines("traj.jsonl", &create_osworld_lines())
}

#[test]
fn osworld_pairs_each_executed_call_with_its_prediction() {
    let directory = TestDirectory::new();
    let expected = json!([
        [[[10.0, 20.0]], [[20.0, 40.0]], null],
        [[[30.0, 40.0]], [[60.0, 80.0]], "s.png"],
        [[[50.0, 60.0]], [[100.0, 120.0]], "s.png"],
        [[[7.0, 8.0]], [[7.0, 8.0]], "s.png"],
    ]);
    assert_eq!(summarize_steps(&write_osworld(&directory)), expected);
}

#[test]
fn osworld_step_ids_do_not_depend_on_the_prediction() {
    let directory = TestDirectory::new();
    let list_ids =
        |path: PathBuf| load_run(&path).steps.iter().map(|step| step.id).collect::<Vec<_>>();
    let expected = list_ids(write_osworld(&directory));
    let mut lines = create_osworld_lines();
    lines.iter_mut().for_each(|line| line["response"] = Value::Null);
    assert_eq!(list_ids(directory.write_lines("traj.jsonl", &lines)), expected);
}

#[test]
fn osworld_step_shows_the_model_response() {
    let directory = TestDirectory::new();
    let run = load_run(&write_osworld(&directory));
    assert_eq!(run.steps[0].response.as_deref(), create_osworld_lines()[0]["response"].as_str());
}

fn create_midscene_dump(screenshots: &[Value]) -> Value {
    let create_task = |screenshot| {
        let parameters = json!({"locate": {"center": [1, 2]}});
        json!({"subType": "Tap", "param": parameters, "uiContext": {"screenshot": screenshot}})
    };
    let tasks: Vec<_> = screenshots.iter().map(create_task).collect();
    json!({"executions": [{"id": "e", "name": "Act", "tasks": tasks}]})
}

/// An image whose red channel is `10 * y + x + offset`.
fn create_gradient_url(width: u32, height: u32, offset: u32) -> String {
    let pixels =
        RgbaImage::from_fn(width, height, |x, y| Rgba([(10 * y + x + offset) as u8, 0, 0, 255]));
    let mut png = encode_png(&pixels).unwrap();
    // Trailing bytes make the URL longer than any path.
    png.resize(png.len() + 300, 0);
    format!("data:image/png;base64,{}", base64(&png))
}

/// A report with the 3x3 image `base`, and one step on the last of `deltas`.
fn write_delta_report(directory: &TestDirectory, deltas: &[Value]) -> PathBuf {
    let base = create_gradient_url(3, 3, 1);
    let mut page = format!(r#"<html><script type="midscene-image" data-id="base">{base}</script>"#);
    for (index, delta) in deltas.iter().enumerate() {
        page += &format!(
            r#"<script type="midscene-image" data-id="d{index}" data-encoding="delta">{delta}</script>"#
        );
    }
    let reference = json!({"id": "other", "assetId": format!("d{}", deltas.len() - 1)});
    let dump = create_midscene_dump(&[reference]);
    page += &format!(r#"<script type="midscene_web_dump">{dump}</script>"#);
    directory.write("report.html", page)
}

fn write_midscene_deltas(directory: &TestDirectory) -> PathBuf {
    let patch = create_gradient_url(4, 2, 100);
    let deltas = [
        json!({"b": "base", "w": 3, "h": 3, "t": 2, "dy": 1, "c": []}),
        json!({"b": "d0", "w": 3, "h": 3, "t": 2, "c": [3, 1], "p": patch}),
    ];
    write_delta_report(directory, &deltas)
}

fn list_red_levels(step: &Step) -> Vec<u8> {
    let image = step.image.as_ref().unwrap().decode().unwrap();
    image.pixels.pixels().map(|pixel| pixel[0]).collect()
}

#[test]
fn midscene_reconstructs_a_chain_of_scrolled_frames_with_clipped_tiles() {
    let directory = TestDirectory::new();
    let run = load_run(&write_midscene_deltas(&directory));
    assert_eq!(list_red_levels(&run.steps[0]), [0, 0, 102, 1, 2, 112, 11, 12, 100]);
}

#[test]
fn midscene_keeps_the_step_of_an_invalid_delta_and_names_the_cause() {
    let patch = create_gradient_url(2, 2, 0);
    let create_delta = |field: &str, value: Value| {
        let mut delta = json!({"b": "base", "w": 3, "h": 3, "t": 2, "c": [0], "p": patch});
        delta[field] = value;
        delta
    };
    for (delta, expected) in [
        (create_delta("b", json!("d0")), "cyclic"),
        (create_delta("b", json!("absent")), "no image with the id absent"),
        (create_delta("w", json!(4)), "the delta is 4x3"),
        (create_delta("t", json!(0)), "tile size"),
        (create_delta("c", json!([4])), "tile 4 is outside"),
        (create_delta("c", json!([0, 1])), "tile 1 is outside"),
    ] {
        let directory = TestDirectory::new();
        let run = load_run(&write_delta_report(&directory, &[delta]));
        assert_diagnostic(&run, expected);
        assert_eq!((run.steps.len(), run.diagnostics[0].severity), (1, Severity::DamagedImage));
    }
}

#[test]
fn midscene_bounds_the_length_of_a_delta_chain() {
    let directory = TestDirectory::new();
    let create_delta = |index: usize| {
        let base_id = index.checked_sub(1).map_or("base".into(), |index| format!("d{index}"));
        json!({"b": base_id, "w": 3, "h": 3, "t": 2, "c": []})
    };
    let deltas: Vec<_> = (0..1000).map(create_delta).collect();
    assert_diagnostic(&load_run(&write_delta_report(&directory, &deltas)), "limit of 128 levels");
}

fn write_midscene_directory(directory: &TestDirectory) -> PathBuf {
    directory.write("screenshots/a.png", create_png(30, 20, 0));
    let screenshot = json!({"id": "a", "path": "./screenshots/a.png"});
    write_json(directory, "data/g/1.json", &create_midscene_dump(&[json!(null)]));
    write_json(
        directory,
        "data/g/2.json",
        &create_midscene_dump(&[screenshot.clone(), screenshot]),
    );
    let page = r#"<html><script type="midscene_report_artifact">"report.json"</script>"#;
    directory.write("index.html", page);
    let groups = json!([{"dumps": ["data/g/1.json", "data/g/2.json"]}]);
    write_json(
        directory,
        "report.json",
        &json!({"schemaVersion": 1, "reportId": "g", "groups": groups}),
    )
}

#[test]
fn midscene_directory_report_has_the_last_version_of_an_execution_however_it_is_opened() {
    let directory = TestDirectory::new();
    write_midscene_directory(&directory);
    let dump_steps = load_run(&directory.path("data/g/2.json")).steps;
    let expected: Vec<_> = dump_steps.iter().map(|step| (step.id, Some(30))).collect();
    for name in ["", "index.html", "report.json"] {
        let run = load_run(&directory.path(name));
        let actual = run.steps.iter().map(|step| (step.id, step.size.map(|size| size.width())));
        assert_eq!(actual.collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
fn midscene_manifest_cannot_name_a_dump_outside_its_directory() {
    let directory = TestDirectory::new();
    write_json(&directory, "outside.json", &create_midscene_dump(&[json!(null)]));
    let groups = json!([{"dumps": ["../outside.json"]}]);
    let manifest = json!({"schemaVersion": 1, "reportId": "g", "groups": groups});
    let path = write_json(&directory, "report/report.json", &manifest);
    let error = import::load(&[path], &ImportOptions::default()).unwrap_err();
    assert!(error.message.contains("a path inside the report's directory"), "{error}");
}

#[test]
fn element_click_is_not_a_miss() {
    let directory = TestDirectory::new();
    let scored_run = score_path(write_browser_use(&directory));
    assert_ne!(scored_run.scored_step(1).outcome, Outcome::Miss);
}

/// Each writes a sample into a directory, and returns the path of its main file.
const SAMPLE_WRITERS: [fn(&TestDirectory) -> PathBuf; 13] = [
    write_aitw,
    write_atif,
    write_browser_use,
    write_cua_cli,
    write_cua_driver,
    write_droidrun,
    write_midscene_deltas,
    write_midscene_directory,
    write_mobileworld,
    write_osworld,
    write_sharegpt,
    write_sharegpt_with_box,
    write_ui_tars,
];

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn corrupt_sample_gives_a_run_or_an_error_that_names_its_file(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::sample::select(&b"09-e.\"{}[],:\\n\0\xff"[..])),
            0..4,
        ),
        length in prop::option::weighted(0.3, any::<prop::sample::Index>()),
    ) {
        for write_sample in SAMPLE_WRITERS {
            let directory = TestDirectory::new();
            let path = write_sample(&directory);
            let mut bytes = std::fs::read(&path).unwrap();
            for (index, byte) in &edits {
                *index.get_mut(&mut bytes) = *byte;
            }
            bytes.truncate(length.map_or(bytes.len(), |length| length.index(bytes.len())));
            std::fs::write(&path, bytes).unwrap();
            let root = dunce::canonicalize(directory.path("")).unwrap();
            if let Err(error) = import::load(&[&root], &ImportOptions::default()) {
                prop_assert!(error.file.starts_with(&root), "{error}");
            }
        }
    }
}
