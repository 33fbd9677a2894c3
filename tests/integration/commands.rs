//! The command line's contract: its output and its exit statuses.

use serde_json::{Value, json};
use tapscope::analysis::explain_step;
use tapscope::vision::FeatureCache;

use crate::support::{
    CommandOutput, TestDirectory, create_png, score_path,
    server::{Answer, Server},
};

/// A step with the id `task-NUMBER`, whose prediction is `point` and whose target is the top left.
fn create_step(number: usize, point: [u32; 2]) -> Value {
    json!({
        "id": format!("task-{number}"),
        "instruction": format!("Tap button {number}."),
        "size": [100, 100],
        "space": "pixels",
        "box": [0, 0, 10, 10],
        "point": point,
    })
}

const HIT_POINT: [u32; 2] = [5, 5];
const MISS_POINT: [u32; 2] = [5, 50];

/// Writes a trace with a step for each of `points`, numbered from 1.
fn write_trace(directory: &TestDirectory, name: &str, points: &[[u32; 2]]) {
    let steps: Vec<_> =
        (1..).zip(points).map(|(number, point)| create_step(number, *point)).collect();
    directory.write_lines(name, &steps);
}

/// Splits each line of `text` at whitespace and joins it again, to ignore column widths.
fn normalize_spacing(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[test]
fn convert_applies_a_resize_rule() {
    let space = "resize:claude,max_edge=1568,max_tokens=1568";
    let command_line = format!("convert --size 1920x1080 --space {space} 728 819 --json");
    let actual = TestDirectory::new().run(&command_line).json();
    assert_eq!(actual["pixel"], json!([960.0, 1080.0]));
    assert_eq!(actual["tap"], json!([960, 1079]));
    assert_eq!(actual["model_size"], json!([1456, 819]));
}

#[test]
fn convert_gives_no_tap_out_of_bounds() {
    let output = TestDirectory::new().run("--json convert --size 100x100 --coord-scale 0 -5 5");
    assert_eq!(output.assert_success().json()["tap"], Value::Null);
}

#[test]
fn convert_prints_the_tap_as_text() {
    let output = TestDirectory::new().run("convert --size 1920x1080 --coord-scale 1000 611 645");
    assert_contains(&output.stdout, "1173, 697");
}

#[test]
fn convert_rejects_invalid_arguments() {
    let directory = TestDirectory::new();
    directory.run("convert --size 100x100 5 5").assert_failure(2, "--space");
    directory.run("convert --size 0x100 --space pixels 5 5").assert_failure(2, "0x100");
    directory.run("convert --size 100x100 --space pixels nan 5").assert_failure(2, "finite");
}

#[test]
fn window_flags_before_a_subcommand_are_rejected() {
    let output = TestDirectory::new().run("--coord-scale 1000 score --demo");
    output.assert_failure(2, "go after the subcommand");
}

#[test]
fn parse_reads_a_response_from_standard_input() {
    let directory = TestDirectory::new();
    let response = b"Action: drag(start_box='(1,2)', end_box='(3,4)')";
    let mut command = directory.command("parse --json --family ui-tars");
    let actual = CommandOutput::capture(&mut command, response).json();
    assert_eq!(actual["kind"], "drag");
    assert_eq!(actual["points"], json!([[1.0, 2.0], [3.0, 4.0]]));
}

#[test]
fn parse_lists_the_action_formats_for_an_unknown_one() {
    TestDirectory::new().run("parse --family unknown").assert_failure(2, "ui-tars");
}

#[test]
fn score_each_prints_a_json_line_for_a_step() {
    let directory = TestDirectory::new();
    let image_path = directory.write("a.png", create_png(201, 101, 0));
    let step = json!({
        "id": 7,
        "image": "a.png",
        "point": [100, 50],
        "box": [90, 40, 110, 60],
        "coord_scale": 0,
    });
    directory.write_lines("trace.jsonl", &[step]);
    let expected = json!({
        "id": "7",
        "image": image_path,
        "size": [201, 101],
        "kind": "tap",
        "stated": [[100.0, 50.0]],
        "pixel": [[100.0, 50.0]],
        "normalized": [[500.0, 500.0]],
        "executed": [],
        "outcome": "hit",
    });
    assert_eq!(directory.run("score . --each --json").json(), expected);
}

#[test]
fn score_each_prints_the_miss_distance() {
    let directory = TestDirectory::new();
    write_trace(&directory, "trace.jsonl", &[MISS_POINT]);
    let output = directory.run("score trace.jsonl --each");
    assert_contains(&normalize_spacing(&output.stdout), " 40 px Tap button 1.");
}

#[test]
fn score_names_a_missing_file() {
    TestDirectory::new().run("score missing.jsonl").assert_failure(2, "missing.jsonl");
}

#[test]
fn diagnose_finds_the_space_of_the_demo() {
    let actual = TestDirectory::new().run("diagnose --demo --json").json();
    assert_eq!(actual["verdict"], "wrong_space");
    assert_eq!(actual["space"], "grid:1000");
    assert_eq!(actual["candidates"][0]["hits"], 7);
}

#[test]
fn diagnose_reports_every_group() {
    let directory = TestDirectory::new();
    let steps: Vec<_> = (0..40)
        .map(|number| {
            let mut step = create_step(number, HIT_POINT);
            step["model"] = format!("model-{number}").into();
            step
        })
        .collect();
    directory.write_lines("trace.jsonl", &steps);
    let actual = directory.run("diagnose trace.jsonl --json").json();
    assert_eq!(actual["groups"].as_array().unwrap().len(), 40);
}

#[test]
fn diagnose_step_prints_the_diagnosis_that_the_window_and_exports_select() {
    let directory = TestDirectory::new();
    directory
        .run(&format!(
            "export {} -o demo.jsonl",
            crate::support::get_grounding_run_path().display()
        ))
        .assert_success();
    let scored_run = score_path(directory.path("demo.jsonl"));
    for index in scored_run.step_indices() {
        let command_line = format!("diagnose demo.jsonl --step {} --with-group --json", index + 1);
        let actual = directory.run(&command_line).json();
        let expected = explain_step(&scored_run, index, &FeatureCache::default());
        assert_eq!(actual["summary"], expected.summary(), "{command_line}");
        assert_eq!(actual["samples"], expected.sample_count, "{command_line}");
    }
}

#[test]
fn diagnose_step_uses_one_sample() {
    let actual = TestDirectory::new().run("diagnose --demo --step 1  --json").json();
    assert_eq!(actual["samples"], 1);
}

#[test]
fn compare_names_the_broken_and_fixed_steps() {
    let directory = TestDirectory::new();
    write_trace(&directory, "a.jsonl", &[HIT_POINT, HIT_POINT, MISS_POINT]);
    write_trace(&directory, "b.jsonl", &[HIT_POINT, MISS_POINT, HIT_POINT]);
    let text = normalize_spacing(&directory.run("compare a.jsonl b.jsonl").stdout);
    let header = "Step in A Step in B Id Instruction";
    assert_contains(&text, &format!("Broken steps\n{header}\n2 2 task-2 Tap button 2.\n\n"));
    assert_contains(&text, &format!("Fixed steps\n{header}\n3 3 task-3 Tap button 3.\n"));
}

#[test]
fn compare_gives_no_hit_rate_for_steps_without_targets() {
    let directory = TestDirectory::new();
    directory
        .write_lines("t.jsonl", &[json!({"id": "a", "size": [400, 400], "point": [900, 900]})]);
    let actual =
        directory.run("compare t.jsonl --space-a pixels --space-b grid:1000 --json").json();
    let differences = actual["differences"].as_array().unwrap();
    let metrics: Vec<_> = differences.iter().map(|difference| &difference["figure"]).collect();
    assert_eq!(metrics, ["Protocol failures", "Errors", "Timeouts"]);
}

/// Writes `a.jsonl` and `b.jsonl`, between which 23 steps are broken.
fn write_broken_runs() -> TestDirectory {
    let directory = TestDirectory::new();
    write_trace(&directory, "a.jsonl", &[HIT_POINT; 23]);
    write_trace(&directory, "b.jsonl", &[MISS_POINT; 23]);
    directory
}

#[test]
fn compare_counts_the_steps_that_its_text_omits() {
    let output = write_broken_runs().run("compare a.jsonl b.jsonl");
    assert_contains(&output.stdout, "Tap button 20.\nand 3 more");
}

#[test]
fn compare_lists_every_broken_step_as_json() {
    let actual = write_broken_runs().run("compare a.jsonl b.jsonl --json").json();
    assert_eq!(actual["broken_steps"].as_array().unwrap().len(), 23);
    assert_eq!(actual["broken_steps"][22]["id"], "task-23");
}

#[test]
fn space_flag_accepts_a_saved_profile() {
    let directory = TestDirectory::new();
    directory.run("profile save lab grid:1000").assert_success();
    assert_eq!(directory.run("score --demo --space lab --json").json()["hits"], 12);
}

#[test]
fn profile_cannot_shadow_space_notation() {
    let output = TestDirectory::new().run("profile save pixels grid:5");
    output.assert_failure(2, "already names a space");
}

#[test]
fn trace_cannot_emit_escape_sequences() {
    let directory = TestDirectory::new();
    let step = json!({"instruction": "\u{1b}[2Jgo", "model": "\u{1b}]0;x", "executed": [1, 1]});
    directory.write_lines("trace.jsonl", &[step]);
    let text = directory.run("score trace.jsonl").stdout
        + &directory.run("score trace.jsonl --each").stdout;
    assert_contains(&text, "[2Jgo");
    assert!(!text.contains('\u{1b}'), "{text:?}");
}

#[test]
fn completions_include_the_flags() {
    assert_contains(&TestDirectory::new().run("completions zsh").stdout, "--min-hit-rate");
}

#[test]
fn verbose_flag_logs_to_standard_error() {
    let directory = TestDirectory::new();
    assert_eq!(directory.run("score --demo").stderr, "");
    assert_contains(&directory.run("score --demo -v").stderr, "DEBUG");
}

#[test]
fn verbose_flag_leaves_standard_output_unchanged() {
    let directory = TestDirectory::new();
    for command_line in ["score --demo", "diagnose --demo --json"] {
        let expected = directory.run(command_line);
        let actual = directory.run(&format!("--verbose {command_line}"));
        assert_eq!(actual.assert_success().stdout, expected.stdout, "{command_line}");
    }
}

#[test]
fn verbose_log_redacts_a_key_in_a_path() {
    let directory = TestDirectory::new();
    let name = "sk-proj-MADEUP1234567890abcdef.jsonl";
    write_trace(&directory, name, &[HIT_POINT]);
    let output = directory.run(&format!("score {name} -v"));
    assert_contains(&output.assert_success().stderr, "[hidden]");
    assert!(!output.stderr.contains("MADEUP"), "{}", output.stderr);
}

#[test]
fn verbose_log_omits_the_api_key() {
    const API_KEY: &str = "MADEUP-0123456789-abcdef";
    let server = Server::new(|_| {
        let body = json!({"error": {"message": format!("invalid key {API_KEY}")}});
        Answer::Reply(401, String::new(), body.to_string())
    });
    let directory = TestDirectory::new();
    let endpoint = format!("--api openai-chat --base-url {} --model m", server.url);
    let mut command = directory.command(&format!("probe -v {endpoint} --size 640x360 --out run"));
    let output = CommandOutput::capture(command.env("OPENAI_API_KEY", API_KEY), b"");
    assert_contains(&server.requests()[0].head, &API_KEY.to_lowercase());
    assert_contains(&output.stderr, "tapscope::endpoint");
    assert!(!output.stderr.contains("MADEUP"), "{}", output.stderr);
}

#[cfg(target_os = "linux")]
#[test]
fn window_without_a_display_reports_it() {
    let directory = TestDirectory::new();
    let mut command = directory.command("--demo");
    for name in ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"] {
        command.env_remove(name);
    }
    CommandOutput::capture(&mut command, b"").assert_failure(2, "needs a display");
}
