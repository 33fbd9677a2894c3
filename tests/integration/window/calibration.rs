//! The Calibrate view.

use egui::{Vec2, vec2};
use egui_kittest::kittest::Queryable;
use serde_json::json;

use crate::support::{TestDirectory, create_png, window::Window};

const TARGETS: [[f32; 2]; 4] = [[100.0, 100.0], [700.0, 120.0], [640.0, 520.0], [200.0, 480.0]];
/// The last pixel of the screenshot.
const MAX_PIXEL: Vec2 = vec2(799.0, 599.0);
/// A plot's margin on each side, as a fraction of its data range.
const PLOT_MARGIN: f32 = 0.05;

/// Opens a run whose predictions are scaled, and marks each step's target in the Calibrate view.
fn mark_targets(directory: &TestDirectory) -> Window {
    directory.write("a.png", create_png(800, 600, 200));
    let steps = TARGETS.map(|[x, y]| json!({"image": "a.png", "point": [x * 0.6, y * 0.8]}));
    let mut window = Window::open(directory, &[&directory.write_lines("t.jsonl", &steps)]);
    window.click("Calibrate");
    for _ in TARGETS {
        window.click_pixel(TARGETS[window.app().selected_index().unwrap()]);
    }
    window.wait_for_text("4 of 4 are inliers");
    window
}

#[test]
fn excluded_sample_is_not_fitted() {
    let directory = TestDirectory::new();
    let mut window = mark_targets(&directory);
    window.click("Exclude this sample");
    window.wait_for_text("3 of 3 are inliers");
}

#[test]
fn saved_profile_is_accepted_by_the_command_line() {
    let directory = TestDirectory::new();
    let mut window = mark_targets(&directory);
    window.click("Use this fit");
    window.submit("Profile name", "bench");
    assert_eq!(window.hit_count(), 4);
    assert_eq!(directory.run("score t.jsonl --marks --space bench --json").json()["hits"], 4);
}

#[test]
fn clicking_a_sample_in_the_error_plot_selects_its_step() {
    let directory = TestDirectory::new();
    let mut window = mark_targets(&directory);
    window.click("Use this fit");
    let plot = window.harness.get_all_by_label("Error over the screen").next_back().unwrap().rect();
    let fraction =
        (Vec2::from(TARGETS[1]) / MAX_PIXEL + Vec2::splat(PLOT_MARGIN)) / (1.0 + 2.0 * PLOT_MARGIN);
    window.click_position(plot.min + plot.size() * fraction);
    assert_eq!(window.app().selected_index(), Some(1));
}
