//! Runs the command line on each regression case in `tests/fixtures/{diagnosis,import,scoring}`.
//!
//! A case is a directory of input files and an `expected.json`, which deserializes to [`Case`].

use std::{collections::BTreeMap, fs, path::Path};

use serde::Deserialize;
use serde_json::Value;
use tapscope::geometry::{Image, Point};
use walkdir::WalkDir;

use crate::support::{self, CommandOutput, TestDirectory};

const PIXEL_TOLERANCE: f64 = 6.0;
const EXPECTED_FILE_NAME: &str = "expected.json";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    note: String,
    checks: Vec<Check>,
}

/// One command, run with `--json` in a fresh copy of the case directory.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    /// Commands that run first and must succeed.
    #[serde(default)]
    setup: Vec<Vec<String>>,
    args: Vec<String>,
    /// Accepted exit codes; only 0 by default.
    exit_codes: Option<Vec<i32>>,
    /// A subset of the JSON output.
    #[serde(default)]
    output: BTreeMap<String, Value>,
    group_count: Option<usize>,
    /// Verdicts that are wrong.
    #[serde(default)]
    verdict_not: Vec<Value>,
    /// Where the first candidate puts the first step.
    first_pixel: Option<[f64; 2]>,
    /// Where some candidate puts the first step.
    candidate_pixel: Option<[f64; 2]>,
    /// About where the reported execution error moves `first_pixel` to.
    execution_error: Option<[f64; 2]>,
    /// Exit code 2 also passes if the error contains all of these.
    or_error_naming: Option<Vec<String>>,
    /// The predicted, or else the executed, points of each step that has any.
    points: Option<Vec<Vec<[f64; 2]>>>,
    /// The converted points of those steps.
    pixels: Option<Vec<Vec<[f64; 2]>>>,
    /// The screenshot size of all of those steps.
    size: Option<Value>,
    #[serde(default)]
    has_image: bool,
    /// For each step of the export `out.jsonl`, a pixel at which its screenshot is red.
    #[serde(default)]
    red_pixels: Vec<[u32; 2]>,
    /// Strings that each named file must contain afterwards.
    #[serde(default)]
    present: BTreeMap<String, Vec<String>>,
    /// Strings that each named file must not contain afterwards.
    #[serde(default)]
    absent: BTreeMap<String, Vec<String>>,
}

fn copy_inputs(case_directory: &Path) -> TestDirectory {
    let directory = TestDirectory::new();
    for entry in WalkDir::new(case_directory) {
        let entry = entry.unwrap();
        if entry.file_type().is_file() && entry.file_name() != EXPECTED_FILE_NAME {
            let name = entry.path().strip_prefix(case_directory).unwrap();
            directory.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }
    directory
}

fn run_with_json(directory: &TestDirectory, arguments: &[String]) -> CommandOutput {
    CommandOutput::capture(directory.command("").args(arguments).arg("--json"), b"")
}

fn run_check(directory: &TestDirectory, check: &Check, note: &str) {
    let context = format!("`{}` ({note})", check.args.join(" "));
    for arguments in &check.setup {
        run_with_json(directory, arguments).assert_success();
    }
    let output = run_with_json(directory, &check.args);
    if let Some(names) = &check.or_error_naming
        && output.status == 2
    {
        return names.iter().for_each(|name| _ = output.assert_failure(2, name));
    }
    let exit_codes = check.exit_codes.as_deref().unwrap_or(&[0]);
    assert!(exit_codes.contains(&output.status), "exit code of {context}: {output:#?}");
    for (key, expected) in &check.output {
        assert_eq!(&output.json()[key], expected, "`{key}` of {context}");
    }
    if let Some(expected) = check.group_count {
        let group_count = output.json()["groups"].as_array().unwrap().len();
        assert_eq!(group_count, expected, "group count of {context}");
    }
    if check.args.iter().any(|argument| argument == "--each") {
        check_steps(check, &support::json_lines(&output.stdout));
    }
    if !check.red_pixels.is_empty() {
        check_red_pixels(directory, &check.red_pixels);
    }
    if check.args[0] == "diagnose" {
        check_diagnosis(directory, check, &output.json());
    }
    for (file_name, strings) in &check.present {
        let content = directory.read(file_name);
        for string in strings {
            assert!(content.contains(string), "{file_name} lacks {string:?} after {context}");
        }
    }
    for (file_name, strings) in &check.absent {
        let content = directory.read(file_name);
        for string in strings {
            assert!(!content.contains(string), "{file_name} has {string:?} after {context}");
        }
    }
}

fn assert_points_near(actual: &[&Value], expected: &[Vec<[f64; 2]>], tolerance: f64) {
    let actual: Vec<Vec<[f64; 2]>> = actual.iter().map(|points| support::from(points)).collect();
    let list_lengths = |steps: &[Vec<[f64; 2]>]| steps.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(
        list_lengths(&actual),
        list_lengths(expected),
        "expected {expected:?}, got {actual:?}"
    );
    for (a, b) in actual.concat().as_flattened().iter().zip(expected.concat().as_flattened()) {
        assert!((a - b).abs() <= tolerance, "expected {expected:?}, got {actual:?}");
    }
}

fn check_steps(check: &Check, rows: &[Value]) {
    fn find_points(row: &Value) -> Option<&Value> {
        ["stated", "executed"].into_iter().map(|key| &row[key]).find(|points| points[0].is_array())
    }
    let rows: Vec<_> = rows.iter().filter(|row| find_points(row).is_some()).collect();
    if let Some(expected) = &check.points {
        let actual: Vec<_> = rows.iter().filter_map(|row| find_points(row)).collect();
        assert_points_near(&actual, expected, 0.01);
    }
    if let Some(expected) = &check.pixels {
        assert_points_near(
            &rows.iter().map(|row| &row["pixel"]).collect::<Vec<_>>(),
            expected,
            0.6,
        );
    }
    for row in rows {
        assert!(check.size.as_ref().is_none_or(|size| row["size"] == *size), "size of {row}");
        assert!(!check.has_image || row["image"].is_string(), "image of {row}");
    }
}

fn check_red_pixels(directory: &TestDirectory, pixels: &[[u32; 2]]) {
    let run = support::score_path(directory.path("out.jsonl")).run;
    assert_eq!(run.steps.len(), pixels.len());
    for (step, [x, y]) in run.steps.iter().zip(pixels) {
        let color = step.image.as_ref().unwrap().decode().unwrap().pixels[(*x, *y)];
        assert!(color[0] >= 200 && color[1] <= 80, "expected red at {x}, {y}, got {color:?}");
    }
}

fn check_diagnosis(directory: &TestDirectory, check: &Check, output: &Value) {
    assert!(!check.verdict_not.contains(&output["verdict"]), "{output:#}");
    let candidates = output["candidates"].as_array().unwrap();
    let converts_to = |candidate: &Value, expected: [f64; 2]| {
        let scored_run = support::score_path(directory.path(&check.args[1]));
        let actual = scored_run.score_step_in(0, support::from(&candidate["space"])).click();
        actual.is_some_and(|actual| actual.distance_to(expected.into()) <= PIXEL_TOLERANCE)
    };
    if let Some(expected) = check.first_pixel {
        assert!(converts_to(&candidates[0], expected), "{output:#}");
    }
    if let Some(expected) = check.candidate_pixel {
        assert!(candidates.iter().any(|candidate| converts_to(candidate, expected)), "{output:#}");
    }
    if let Some((pixel, executed)) = check.first_pixel.zip(check.execution_error) {
        let [scale, offset] = ["scale", "offset"]
            .map(|key| support::from::<[f64; 2]>(&output["execution_error"][key]));
        let actual =
            Point::<Image>::from([0, 1].map(|axis| scale[axis] * pixel[axis] + offset[axis]));
        let displacement = Point::<Image>::from(pixel).distance_to(executed.into());
        assert!(actual.distance_to(executed.into()) <= 0.4 * displacement, "{output:#}");
        assert_eq!(output["verdict"], "harness_error");
        assert!(
            output["fix"]["python"].as_str().unwrap().starts_with("def correct_click"),
            "{output:#}"
        );
    }
}

fn run_case(name: &str) {
    let case_directory = support::fixture_path(name);
    let case: Case = support::from(&support::json_file(case_directory.join(EXPECTED_FILE_NAME)));
    assert!(!case.checks.is_empty(), "case {name} has no checks");
    for check in &case.checks {
        run_check(&copy_inputs(&case_directory), check, &case.note);
    }
}

#[test]
fn exported_baseline_matches_a_reordered_run() {
    run_case("scoring/compare-exported-baseline");
}

#[test]
fn comparison_without_matching_steps_fails() {
    run_case("scoring/compare-nothing-matched");
}

#[test]
fn steps_without_ids_match_by_target() {
    run_case("scoring/compare-without-ids");
}

#[test]
fn export_in_the_run_directory_is_not_scored() {
    run_case("scoring/export-inside-run");
}

#[test]
fn exports_redact_secrets_and_keep_ordinary_text() {
    run_case("scoring/export-redaction");
}

#[test]
fn wrong_space_is_detected_in_the_smallest_of_forty_groups() {
    run_case("scoring/forty-groups");
}

#[test]
fn missing_points_or_screenshots_fail_the_gate() {
    run_case("scoring/gate-with-missing-data");
}

#[test]
fn capitalized_point_key_is_x_first() {
    run_case("diagnosis/capital-point-key");
}

#[test]
fn device_pixels_in_a_css_api_are_a_harness_error() {
    run_case("diagnosis/device-pixels-to-css-input");
}

#[test]
fn small_scale_in_the_harness_is_found() {
    run_case("diagnosis/executed-four-percent-off");
}

#[test]
fn noisy_offset_in_the_harness_is_found() {
    run_case("diagnosis/executed-noisy-offset");
}

#[test]
fn grid_on_another_viewport_is_a_harness_error() {
    run_case("diagnosis/grid-on-wrong-viewport");
}

#[test]
fn harness_that_undid_a_resize_is_right() {
    run_case("diagnosis/harness-already-rescaled");
}

#[test]
fn plain_ratio_in_the_harness_is_found() {
    run_case("diagnosis/plain-ratio");
}

#[test]
fn scale_per_axis_is_a_candidate() {
    run_case("diagnosis/resize-changes-aspect");
}

#[test]
fn scale_about_the_center_is_not_a_grounding_error() {
    run_case("diagnosis/scaled-about-center");
}

/// Defines a test for each named directory of `tests/fixtures/import`.
macro_rules! import_cases {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            super::run_case(&format!("import/{}", stringify!($name).replace('_', "-")));
        }
    )*};
}

mod import {
    import_cases! {
        action_beside_response,
        agentcpm_swipe,
        aitw_yx_touch,
        annotation_keys_with_response,
        answer_beside_prediction,
        atif_trajectory,
        batch_element_clicks,
        browser_use_history,
        claude_browser_toolset,
        cua_cli,
        cua_driver,
        droidrun_directory,
        error_column_false,
        first_row_is_an_error,
        from_value_turns,
        gelab_response,
        gemini_click,
        gemini_interactions,
        midscene_delta_frames,
        midscene_directory_report,
        midscene_x_first_point,
        mobileworld_gzip,
        model_is_an_object,
        osworld_response,
        playwright_trace,
        point_beside_pred,
        pred_on_grid,
        request_per_subdirectory,
        responses_in_a_list,
        rows_under_details,
        screenspot_report_with_gt_key,
        sharegpt_conversations,
        sharegpt_messages_images,
        truth_as_fractions,
        unknown_prediction_column,
        with_supplies_boxes,
        xy_beside_pred_xy,
    }
}
