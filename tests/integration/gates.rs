//! `score --min-hit-rate` counts missing data against a run.

use serde_json::{Value, json};

use crate::support::{TestDirectory, create_png};

fn create_hit_row() -> Value {
    json!({"image": "s.png", "point": [5, 5], "box": [0, 0, 9, 9], "space": "pixels"})
}

/// Writes a run of two hits, followed by eight copies of `other_row`.
fn write_run(other_row: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("s.png", create_png(100, 100, 0));
    let hit_lines = format!("{}\n", create_hit_row()).repeat(2);
    directory.write("trace.jsonl", hit_lines + &format!("{other_row}\n").repeat(8));
    directory
}

/// Serializes a hit row in which `key` has `value`.
fn replace_field(key: &str, value: Value) -> String {
    let mut row = create_hit_row();
    row[key] = value;
    row.to_string()
}

#[test]
fn unreadable_rows_count_against_the_gate() {
    for row in [replace_field("point", json!([null, null])), "not json".into()] {
        let output = write_run(&row).run("score trace.jsonl --min-hit-rate 0.9");
        output.assert_failure(1, "20.0% (2 / 10, counting 8 unreadable rows)");
    }
}

#[test]
fn steps_with_a_target_and_missing_data_count_against_the_gate() {
    let element_click = json!({"reply": "click('a12')", "size": [100, 100], "box": [0, 0, 9, 9]});
    for row in [replace_field("image", json!("missing.png")), element_click.to_string()] {
        let output = write_run(&row).run("score trace.jsonl --min-hit-rate 0.9");
        output.assert_failure(1, "20.0% (2 / 10, counting 8 steps with a target");
    }
}

#[test]
fn gate_passes_at_the_rate_that_includes_missing_data() {
    let output = write_run("not json").run("score trace.jsonl --min-hit-rate 0.2");
    output.assert_success();
}

#[test]
fn steps_without_a_target_do_not_count() {
    let output =
        write_run(&replace_field("box", Value::Null)).run("score trace.jsonl --min-hit-rate 1");
    output.assert_success();
}

#[test]
fn rows_past_the_limit_of_listed_errors_count() {
    let directory = write_run(&["not json"; 250].join("\n"));
    directory
        .run("score trace.jsonl --min-hit-rate 0.5")
        .assert_failure(1, "2,000 unreadable rows");
}

#[test]
fn unreadable_file_fails_the_gate() {
    let directory = write_run(&create_hit_row().to_string());
    directory.write("shard-2.jsonl", "{\"image\": broken\n");
    directory
        .run("score . --min-hit-rate 0.5")
        .assert_failure(1, "shard-2.jsonl could not be read");
}

#[test]
fn failed_gate_still_prints_the_counts() {
    let directory = write_run(&replace_field("point", json!([50, 50])));
    let output = directory.run("score trace.jsonl --min-hit-rate 0.5 --json");
    assert_eq!(output.assert_failure(1, "below 50.0%").json()["misses"], 8);
}

#[test]
fn gate_fails_if_no_step_is_scored() {
    let output = write_run("").run("score s.png --min-hit-rate 0");
    output.assert_failure(1, "no step is scored");
}

#[test]
fn passed_gate_names_the_steps_that_it_did_not_count() {
    let directory = write_run(&replace_field("box", Value::Null));
    let output = directory.run("score trace.jsonl --min-hit-rate 1");
    assert!(
        output.stderr.contains("(2 / 2, not counting 8 steps with no target)"),
        "{}",
        output.stderr
    );
}

#[test]
fn export_of_a_damaged_run_fails_the_same_gate() {
    let directory = write_run("not json");
    for file_name in ["out.jsonl", "out.csv"] {
        directory.run(&format!("export trace.jsonl -o {file_name}")).assert_success();
        let output = directory.run(&format!("score {file_name} --min-hit-rate 0.9"));
        output.assert_failure(1, "20.0% (2 / 10, counting 8 unreadable rows)");
    }
}
