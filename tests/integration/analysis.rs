//! Metrics, comparisons and screen diffs.

use image::{Rgba, RgbaImage, imageops};
use serde_json::{Value, json};
use tapscope::{
    analysis::{Metrics, compute_breakdowns},
    geometry::Point,
    vision::{detect_active_area, diff_screens},
};

use crate::support::{TestDirectory, score_path};

fn create_attempt(task: usize, repeat: usize, variant: &str, is_hit: bool) -> Value {
    json!({
        "task": task,
        "repeat": repeat,
        "variant": variant,
        "size": [1001, 1001],
        "space": "pixels",
        "point": [if is_hit { 103 } else { 400 }, 104],
        "box": [90, 90, 110, 110],
        "latency_ms": 100 * repeat,
    })
}

#[test]
fn repeats_of_a_task_do_not_narrow_the_interval() {
    let compute_metrics = |repeats: usize| {
        let lines: Vec<_> = (0..10 * repeats)
            .map(|n| create_attempt(n % 10, 1 + n / 10, "v", n % 10 < 7))
            .collect();
        let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &lines));
        Metrics::compute(&scored_run, &scored_run.step_indices())
    };
    let single = compute_metrics(1).format_cells();
    let repeated = compute_metrics(5).format_cells();
    assert_eq!(single[..4], ["7 / 10", "70.0%", "39.7–89.2%", "5.0 (n=10)"]);
    assert_eq!(repeated[2], single[2]);
    assert_eq!(repeated[8], "300 ms");
}

#[test]
fn metrics_are_broken_down_by_variant_and_by_tag() {
    let mut lines: Vec<_> =
        (0..8).map(|n| create_attempt(n, 1, ["a", "b"][n % 2], n % 2 == 0)).collect();
    for (n, line) in lines.iter_mut().enumerate() {
        line["app"] = json!(["mail", "maps"][n / 4]);
    }
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &lines));
    let tables = compute_breakdowns(&scored_run, &scored_run.step_indices());
    let rows: Vec<_> = tables
        .iter()
        .flat_map(|table| &table.rows)
        .map(|row| format!("{} {}", row.label, row.metrics.counts))
        .collect();
    assert_eq!(rows, ["All steps 4 / 8", "a 4 / 4", "b 0 / 4", "mail 2 / 4", "maps 2 / 4"]);
}

#[test]
fn runs_variants_and_spaces_are_compared_by_task() {
    let directory = TestDirectory::new();
    let (a, b): (Vec<_>, Vec<_>) = (0..20)
        .map(|n| (create_attempt(n, 1, "old", n < 8), create_attempt(20 - n, 1, "new", n < 19)))
        .unzip();
    directory.write_lines("a.jsonl", &a);
    directory.write_lines("b.jsonl", &b);
    directory.write_lines("both.jsonl", &[a, b].concat());
    for arguments in ["a.jsonl b.jsonl", "both.jsonl --variant-a old --variant-b new"] {
        let result = directory.run(&format!("compare {arguments} --json")).json();
        assert_eq!(result["matched"], 19);
        assert_eq!(result["fixed"], 12);
        assert_eq!(result["broken"], 1);
        assert_eq!(result["unmatched"], json!([1, 1]));
        let p_value = result["differences"][0]["p_value"].as_f64().unwrap();
        assert!((p_value - 28.0 / 8192.0).abs() < 1e-9, "p_value {p_value}");
    }
    assert_eq!(directory.run("compare a.jsonl --space-b scale:2 --json").json()["broken"], 8);
}

#[test]
fn steps_without_ids_are_matched_by_their_targets() {
    let directory = TestDirectory::new();
    let create_line = |n: u32, x: u32| {
        json!({
            "size": [100, 100], "space": "pixels", "point": [x, 5], "box": [n, 0, n + 9, 9],
        })
    };
    directory.write_lines("a.jsonl", &[create_line(10, 15), create_line(50, 15)]);
    directory.write_lines("b.jsonl", &[create_line(50, 55), create_line(10, 15)]);
    let result = directory.run("compare a.jsonl b.jsonl --json").json();
    assert_eq!([&result["matched"], &result["fixed"], &result["broken"]], [2, 1, 0]);
}

fn create_patched_screen([x, y, width, height]: [u32; 4], color: [u8; 3]) -> RgbaImage {
    let mut screen = RgbaImage::from_pixel(540, 1200, Rgba([240, 240, 240, 255]));
    imageops::replace(
        &mut screen,
        &RgbaImage::from_pixel(width, height, Rgba([color[0], color[1], color[2], 255])),
        x.into(),
        y.into(),
    );
    screen
}

#[test]
fn a_clock_a_cursor_and_a_tap_marker_are_not_changes() {
    let has_changes = |bounds, color| {
        diff_screens(
            &create_patched_screen([0; 4], [0; 3]),
            &create_patched_screen(bounds, color),
            &[Point::new(300.0, 600.0)],
        )
        .has_changes()
    };
    assert!(!has_changes([30, 12, 44, 22], [0; 3]), "a clock");
    assert!(!has_changes([200, 400, 2, 28], [0; 3]), "a cursor");
    assert!(!has_changes([285, 598, 30, 4], [255, 0, 0]), "a marker");
    assert!(has_changes([292, 592, 16, 16], [0; 3]), "a checkbox under the tap");
    assert!(has_changes([0, 300, 540, 90], [222, 228, 240]), "a faint highlight");
}

#[test]
fn black_bars_are_detected_and_a_dark_status_bar_is_not() {
    let mut frame = RgbaImage::from_pixel(1920, 1080, Rgba([3, 3, 3, 255]));
    imageops::replace(&mut frame, &RgbaImage::from_pixel(498, 1020, Rgba([200; 4])), 711, 60);
    assert_eq!(
        detect_active_area(&frame).map(|area| (area.origin.to_array(), area.size.to_f64_array())),
        Some(([711.0, 0.0], [498.0, 1080.0]))
    );
    assert_eq!(detect_active_area(&create_patched_screen([0, 0, 540, 60], [0; 3])), None);
}
