//! Matching the steps of two runs, and the regression gate.

use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use egui::{Key, Modifiers};
use image::{Rgba, RgbaImage, imageops};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    analysis::{Comparison, ImageReader, ScreenshotRelation, Side, relate_screenshots},
    support::{ImageSource, encode_png},
};

use crate::support::{TestDirectory, create_png, score_path, window::Window};

const HIT: bool = true;
const MISS: bool = false;

/// A step whose target is the box in `column`, with `fields` added.
fn make_step(column: usize, is_hit: bool, fields: Value) -> Value {
    let left = column * 10;
    let mut step = json!({
        "size": [100, 100],
        "space": "pixels",
        "box": [left, 0, left + 9, 9],
        "point": [left + 5, if is_hit { 5 } else { 50 }],
    });
    step.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    step
}

fn make_duplicates(hits: &[bool]) -> Vec<Value> {
    hits.iter().map(|is_hit| make_step(0, *is_hit, json!({"instruction": "Tap OK"}))).collect()
}

/// A directory with the distinct screenshots `0.png` to `2.png`.
fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    for index in 0..3 {
        directory.write(&format!("{index}.png"), create_png(100, 100, index));
    }
    directory
}

fn compare_files(path_a: &Path, path_b: &Path, read_image: &ImageReader) -> Comparison {
    let scored_runs = [score_path(path_a), score_path(path_b)];
    let steps = scored_runs.each_ref().map(|scored_run| scored_run.step_indices());
    let sides = [0, 1].map(|side| Side { scored_run: &scored_runs[side], steps: &steps[side] });
    Comparison::new(sides, read_image)
}

fn compare_steps(directory: &TestDirectory, steps_a: &[Value], steps_b: &[Value]) -> Comparison {
    let paths =
        [directory.write_lines("a.jsonl", steps_a), directory.write_lines("b.jsonl", steps_b)];
    compare_files(&paths[0], &paths[1], &ImageSource::read_bytes)
}

fn format_counts(comparison: &Comparison) -> String {
    let Comparison { matched, fixed, broken, ambiguous, .. } = comparison;
    format!("{matched} matched, {fixed} fixed, {broken} broken, {ambiguous} ambiguous")
}

#[track_caller]
fn assert_counts(steps_a: &[Value], steps_b: &[Value], expected: &str) {
    assert_eq!(format_counts(&compare_steps(&create_directory(), steps_a, steps_b)), expected);
}

#[test]
fn shuffled_duplicates_are_ambiguous_and_unchanged() {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", &make_duplicates(&[HIT, MISS]));
    directory.write_lines("b.jsonl", &make_duplicates(&[MISS, HIT]));
    let result = directory.run("compare a.jsonl b.jsonl --json").json();
    assert_eq!([&result["fixed"], &result["broken"], &result["ambiguous"]], [0, 0, 2]);
    let output = directory.run("compare a.jsonl b.jsonl --fail-on-regression");
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert!(output.stdout.contains("Ambiguous: 2 of 2 matched steps"), "{}", output.stdout);
}

#[test]
fn regression_among_duplicates_fails_the_gate() {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", &make_duplicates(&[HIT, HIT, MISS]));
    directory.write_lines("b.jsonl", &make_duplicates(&[MISS, MISS, HIT]));
    assert_eq!(directory.run("compare a.jsonl b.jsonl").status, 0);
    let output = directory.run("compare a.jsonl b.jsonl --fail-on-regression --json");
    assert_eq!(output.assert_failure(1, "1 step broken").json()["fixed"], 0);
}

#[test]
fn only_steps_missing_from_b_fail_the_gate() {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", &make_duplicates(&[MISS, HIT]));
    directory.write_lines("b.jsonl", &make_duplicates(&[HIT]));
    directory
        .run("compare a.jsonl b.jsonl --fail-on-regression")
        .assert_failure(1, "1 step missing from B");
    assert_eq!(directory.run("compare b.jsonl a.jsonl --fail-on-regression").status, 0);
}

#[test]
fn unreadable_row_of_b_fails_the_gate() {
    let directory = TestDirectory::new();
    let step = make_step(0, HIT, json!({}));
    directory.write("a.jsonl", format!("{step}\n"));
    directory.write("b.jsonl", format!("{step}\n{{\"box\": [1]}}\n"));
    directory
        .run("compare a.jsonl b.jsonl --fail-on-regression")
        .assert_failure(1, "1 row of B unreadable");
}

#[test]
fn nothing_matched_exits_with_status_1() {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", &[make_step(0, HIT, json!({}))]);
    directory.write_lines("b.jsonl", &[make_step(1, HIT, json!({}))]);
    let output = directory.run("compare a.jsonl b.jsonl --json");
    assert_eq!(output.assert_failure(1, "no step of A matches").json()["unmatched"], json!([1, 1]));
}

#[test]
fn hit_that_became_unscored_is_broken() {
    for fields in [json!({"id": "a"}), json!({"instruction": "Tap OK"}), json!({"image": "0.png"})]
    {
        let step_a = make_step(0, HIT, fields);
        let mut step_b = step_a.clone();
        step_b["box"] = Value::Null;
        assert_counts(&[step_a], &[step_b], "1 matched, 0 fixed, 1 broken, 0 ambiguous");
    }
}

#[test]
fn hit_that_became_unscored_lowers_the_hit_rate() {
    let steps_a = make_duplicates(&[HIT, HIT]);
    let mut steps_b = steps_a.clone();
    steps_b[0]["box"] = Value::Null;
    let comparison = compare_steps(&TestDirectory::new(), &steps_a, &steps_b);
    assert_eq!(comparison.differences[0].values, ["100.0%", "50.0%"]);
}

#[test]
fn stable_ids_distinguish_duplicates() {
    let make = |id, is_hit| make_step(0, is_hit, json!({"id": id}));
    assert_counts(
        &[make("x", HIT), make("y", MISS)],
        &[make("y", HIT), make("x", MISS)],
        "2 matched, 1 fixed, 1 broken, 0 ambiguous",
    );
}

#[test]
fn positional_ids_do_not_distinguish_duplicates() {
    for prefix in ["", "step-"] {
        let make =
            |number, is_hit| make_step(0, is_hit, json!({"id": format!("{prefix}{number}")}));
        assert_counts(
            &[make(1, HIT), make(2, MISS)],
            &[make(1, MISS), make(2, HIT)],
            "2 matched, 0 fixed, 0 broken, 2 ambiguous",
        );
    }
}

#[test]
fn renumbered_ids_yield_to_content() {
    let make = |id, column, is_hit| make_step(column, is_hit, json!({"id": id}));
    assert_counts(
        &[make("t1", 0, HIT), make("t2", 1, MISS), make("t3", 2, HIT)],
        &[make("t1", 1, MISS), make("t2", 2, HIT)],
        "2 matched, 0 fixed, 0 broken, 0 ambiguous",
    );
}

#[test]
fn equal_ids_with_contradicting_content_do_not_match() {
    assert_counts(
        &[make_step(0, HIT, json!({"id": "x", "instruction": "Save"}))],
        &[make_step(1, MISS, json!({"id": "x", "instruction": "Erase"}))],
        "0 matched, 0 fixed, 0 broken, 0 ambiguous",
    );
}

#[test]
fn reworded_instruction_matches_by_id() {
    for id in ["x", "1"] {
        assert_counts(
            &[make_step(0, MISS, json!({"id": id, "instruction": "Save", "image": "0.png"}))],
            &[make_step(0, HIT, json!({"id": id, "instruction": "Tap Save", "image": "0.png"}))],
            "1 matched, 1 fixed, 0 broken, 0 ambiguous",
        );
    }
}

#[test]
fn variants_and_repeats_distinguish_duplicates() {
    for (name, values) in [("variant", json!(["v", "w"])), ("repeat", json!([1, 2]))] {
        let make = |index: usize, is_hit| make_step(0, is_hit, json!({name: values[index]}));
        assert_counts(
            &[make(0, HIT), make(1, MISS)],
            &[make(1, HIT), make(0, MISS)],
            "2 matched, 1 fixed, 1 broken, 0 ambiguous",
        );
    }
}

#[test]
fn image_content_outranks_reused_names() {
    let directory = create_directory();
    directory.write("other/0.png", create_png(100, 100, 1));
    directory.write("other/1.png", create_png(100, 100, 0));
    let make = |image, is_hit| make_step(0, is_hit, json!({"image": image}));
    let path_a = directory.write_lines("a.jsonl", &[make("0.png", HIT), make("1.png", MISS)]);
    let path_b = directory.write_lines("other/b.jsonl", &[make("0.png", MISS), make("1.png", HIT)]);
    let comparison = compare_files(&path_a, &path_b, &ImageSource::read_bytes);
    assert_eq!(format_counts(&comparison), "2 matched, 0 fixed, 0 broken, 0 ambiguous");
}

#[test]
fn only_images_of_unresolved_steps_are_read() {
    let directory = create_directory();
    directory.write("renamed.png", create_png(100, 100, 1));
    let make = |column, image| make_step(column, HIT, json!({"image": image}));
    let path_a =
        directory.write_lines("a.jsonl", &[make(0, "0.png"), make(1, "1.png"), make(2, "2.png")]);
    let path_b = directory.write_lines("b.jsonl", &[make(0, "0.png"), make(1, "renamed.png")]);
    let read_count = AtomicUsize::new(0);
    let comparison = compare_files(&path_a, &path_b, &|image| {
        read_count.fetch_add(1, Ordering::Relaxed);
        image.read_bytes()
    });
    assert_eq!((comparison.matched, read_count.into_inner()), (2, 2));
}

#[test]
fn duplicates_are_paired_with_themselves_across_spaces() {
    let directory = TestDirectory::new();
    directory.write_lines("a.jsonl", &make_duplicates(&[HIT, MISS]));
    let result = directory.run("compare a.jsonl --space-b pixels --json").json();
    assert_eq!([&result["matched"], &result["ambiguous"]], [2, 0]);
}

#[test]
fn metric_names_in_json_are_stable() {
    let steps = [make_step(0, HIT, json!({"latency_ms": 5}))];
    let result = json!(compare_steps(&TestDirectory::new(), &steps, &steps));
    let differences = result["differences"].as_array().unwrap();
    let actual: Vec<_> = differences.iter().map(|difference| &difference["figure"]).collect();
    let expected =
        ["Hit rate", "Centre error", "Protocol failures", "Errors", "Timeouts", "Latency"];
    assert_eq!(actual, expected);
}

/// Steps drawn from few values, so that many are duplicates.
fn generate_steps() -> impl Strategy<Value = Vec<Value>> {
    let instruction = prop::option::of(prop::sample::select(vec!["Save", "Tap OK"]));
    let image = prop::option::of(prop::sample::select(vec!["0.png", "1.png", "missing.png"]));
    let step = (0..2usize, any::<bool>(), instruction, image).prop_map(
        |(column, is_hit, instruction, image)| {
            make_step(column, is_hit, json!({"instruction": instruction, "image": image}))
        },
    );
    prop::collection::vec(step, 1..14)
}

fn generate_shuffled_runs() -> impl Strategy<Value = (Vec<Value>, Vec<Value>)> {
    generate_steps().prop_flat_map(|steps| (Just(steps.clone()), Just(steps).prop_shuffle()))
}

fn number_steps(steps: &mut [Value]) {
    for (index, step) in steps.iter_mut().enumerate() {
        step["id"] = json!(index);
    }
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn permutation_and_deletion_change_no_outcome(
        (mut steps_a, mut steps_b) in generate_shuffled_runs(),
        deletion_count in 0..4usize,
        has_row_numbers: bool,
    ) {
        steps_b.truncate(steps_b.len().saturating_sub(deletion_count).max(1));
        if has_row_numbers {
            number_steps(&mut steps_a);
            number_steps(&mut steps_b);
        }
        let actual = compare_steps(&create_directory(), &steps_a, &steps_b);
        let expected_unmatched = [steps_a.len() - steps_b.len(), 0];
        prop_assert_eq!((actual.fixed, actual.broken, actual.unmatched), (0, 0, expected_unmatched));
    }

    #[test]
    fn one_lost_hit_is_one_broken_step((mut steps_a, mut steps_b) in generate_shuffled_runs()) {
        steps_a.push(make_step(0, HIT, json!({"image": "0.png"})));
        steps_b.insert(0, make_step(0, MISS, json!({"image": "0.png"})));
        let actual = compare_steps(&create_directory(), &steps_a, &steps_b);
        prop_assert_eq!((actual.fixed, actual.broken, actual.unmatched), (0, 1, [0, 0]));
    }

    #[test]
    fn export_matches_its_shuffled_source((steps_a, steps_b) in generate_shuffled_runs()) {
        let directory = create_directory();
        directory.write_lines("a.jsonl", &steps_a);
        let path_b = directory.write_lines("b.jsonl", &steps_b);
        prop_assert_eq!(directory.run("export a.jsonl -o baseline.jsonl").status, 0);
        let actual = compare_files(&directory.path("baseline.jsonl"), &path_b, &ImageSource::read_bytes);
        prop_assert_eq!((actual.fixed, actual.broken, actual.unmatched), (0, 0, [0, 0]));
    }
}

/// A 400×300 screen with thin lines, and a button at `button_x`.
fn draw_screen(button_x: i64) -> RgbaImage {
    let mut screen = RgbaImage::from_fn(400, 300, |x, y| {
        let shade = if y % 13 == 0 || x % 29 == 0 { 20 } else { 240 };
        Rgba([shade, shade, shade, 255])
    });
    let button = RgbaImage::from_pixel(30, 16, Rgba([0, 80, 200, 255]));
    imageops::replace(&mut screen, &button, button_x, 100);
    screen
}

#[test]
fn resized_screenshot_is_the_same_only_if_its_content_is() {
    let directory = TestDirectory::new();
    let load_step = |name: &str, image: &RgbaImage| {
        score_path(directory.write(name, encode_png(image).unwrap())).run.steps[0].clone()
    };
    let original = load_step("original.png", &draw_screen(50));
    for (width, height) in [(400, 300), (200, 150), (308, 224), (800, 600)] {
        for (button_x, expected) in
            [(50, ScreenshotRelation::Same), (70, ScreenshotRelation::Different)]
        {
            let image = imageops::resize(&draw_screen(button_x), width, height, imageops::Lanczos3);
            let resized = load_step("resized.png", &image);
            let actual = relate_screenshots([&original, &resized], &ImageSource::read_bytes);
            assert_eq!(actual, expected, "{width}x{height}, button at {button_x}");
        }
    }
}

fn open_comparison(directory: &TestDirectory, steps_a: &[Value], steps_b: &[Value]) -> Window {
    let path_b = directory.write_lines("b.jsonl", steps_b);
    let mut window = Window::open(directory, &[&directory.write_lines("a.jsonl", steps_a)]);
    window.press_shortcut(Modifiers::COMMAND, Key::D);
    window.click("Choose the run…");
    window.send_event(egui::Event::Text(path_b.to_str().unwrap().into()));
    window.press_key(Key::Enter);
    window.wait_for_text("A: a.jsonl");
    window
}

#[test]
fn window_draws_b_s_click_only_on_the_same_screenshot() {
    for (shade_b, is_same) in [(0, true), (200, false)] {
        let directory = create_directory();
        directory.write("b.png", create_png(100, 100, shade_b));
        let make = |image, is_hit| [make_step(0, is_hit, json!({"id": "x", "image": image}))];
        let mut window = open_comparison(&directory, &make("0.png", HIT), &make("b.png", MISS));
        window.click("Show both runs side by side");
        assert_eq!(window.has_text("B's screenshot differs"), !is_same, "shade {shade_b}");
        assert_eq!(
            window.has_text(tapscope::overlay::Role::Other.label()),
            is_same,
            "shade {shade_b}"
        );
    }
}

#[test]
fn window_shows_the_ambiguous_count() {
    let steps = make_duplicates(&[HIT, MISS]);
    let directory = TestDirectory::new();
    assert!(open_comparison(&directory, &steps, &steps).has_text("2 ambiguous"));
}

#[test]
fn window_says_that_nothing_matched() {
    let [steps_a, steps_b] = [0, 1].map(|column| [make_step(column, HIT, json!({}))]);
    let directory = TestDirectory::new();
    assert!(open_comparison(&directory, &steps_a, &steps_b).has_text("Nothing matched"));
}

#[test]
fn json_lists_the_fixed_and_broken_steps() {
    let directory = TestDirectory::new();
    let save = |is_hit| make_step(0, is_hit, json!({"id": "save", "instruction": "Tap Save"}));
    let close = |is_hit| make_step(1, is_hit, json!({"instruction": "Tap Close"}));
    directory.write_lines("a.jsonl", &[save(MISS), close(HIT)]);
    directory.write_lines("b.jsonl", &[close(MISS), save(HIT)]);
    let output = directory.run("compare a.jsonl b.jsonl --json").json();
    assert_eq!(
        output["fixed_steps"],
        json!([{"step_a": 1, "step_b": 2, "id": "save", "title": "Tap Save", "ambiguous": false}])
    );
    assert_eq!(
        output["broken_steps"],
        json!([{"step_a": 2, "step_b": 1, "id": null, "title": "Tap Close", "ambiguous": false}])
    );
}
