//! The schema of the native trace: its keys, its version and its reserved keys.

use serde_json::{Value, json};
use tapscope::{geometry::Space, trace};

use crate::support::{TestDirectory, score_path};

fn create_hit_line() -> Value {
    json!({"size": [100, 100], "reply": "click(5, 5)", "space": "pixels", "box": [1, 1, 9, 9]})
}

#[test]
fn user_key_with_a_reserved_name_does_not_change_the_score() {
    let directory = TestDirectory::new();
    let expected = score_path(directory.write_lines("t.jsonl", &[create_hit_line()]));
    let cases = [
        ("pending", json!(true)),
        ("marked", json!(true)),
        ("cut_off", json!(true)),
        ("chosen_space", json!("grid:1000")),
        ("hit", json!(false)),
        ("unreadable_input", json!({"rows": 2})),
    ];
    for (key, value) in cases {
        let mut line = create_hit_line();
        line[key] = value;
        let actual = score_path(directory.write_lines("t.jsonl", &[line]));
        assert_eq!(actual.scores, expected.scores, "{key}");
        assert_eq!(actual.run.diagnostics, [], "{key}");
    }
}

#[test]
fn unversioned_line_keeps_its_reserved_keys() {
    let line = r#"{"size":[100,100],"reply":"click(5,","space":"grid:1000","chosen_space":"pixels","marked":true,"cut_off":true,"box":[1.0,1.0,9.0,9.0]}"#;
    let scored_run = score_path(TestDirectory::new().write("t.jsonl", line));
    let step = &scored_run.run.steps[0];
    assert_eq!(step.metadata().chosen_space, Some(Space::PIXELS));
    assert!(step.metadata().has_annotated_target);
    assert!(step.action.is_truncated);
}

#[test]
fn pending_counts_on_a_line_with_no_action() {
    let line = json!({"pending": true, "size": [100, 100], "box": [1, 1, 9, 9]});
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &[line]));
    assert_eq!(scored_run.counts().unscored, 1);
}

#[test]
fn written_line_has_the_version_and_the_released_layout() {
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &[create_hit_line()]));
    let line = Value::from(trace::serialize_step(&scored_run.run.steps[0], None, None));
    let expected = r#"{"size":[100,100],"reply":"click(5, 5)","space":"pixels","tapscope":{"version":1},"box":[1.0,1.0,9.0,9.0]}"#;
    assert_eq!(line.to_string(), expected);
}

#[test]
fn newer_version_is_an_error() {
    let directory = TestDirectory::new();
    directory.write_lines("t.jsonl", &[json!({"box": "new syntax", "tapscope": {"version": 2}})]);
    directory.run("score t.jsonl").assert_failure(2, "line 1: unsupported trace version 2");
}
