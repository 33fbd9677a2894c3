//! The evidence from screenshots, and targets that are picked from them.

use egui::Key;
use tapscope::geometry::{Point, Space, Target};

use crate::support::{TestDirectory, screens::write_untargeted_run, window::Window};

fn open_run(directory: &TestDirectory, space: &str) -> (Window, Vec<[f32; 2]>) {
    let clicks = write_untargeted_run(directory, space);
    let window = Window::open(directory, &[&directory.path("t.jsonl")]);
    (window, clicks.iter().map(|click| click.to_f32().to_array()).collect())
}

#[test]
fn untargeted_run_is_diagnosed_and_fixed() {
    let directory = TestDirectory::new();
    let (mut window, _) = open_run(&directory, "scale:0.76");
    window.wait_for_text(
        "These numbers are pixels scaled by 0.76 but were used as screenshot pixels.",
    );
    window.click("Apply");
    window.wait_for_text("The space is right");
    window.click_each(&["Fix…", "JavaScript", "Copy JavaScript"]);
    window.assert_copied("return [x / 0.76, y / 0.76];");
}

#[test]
fn crop_opens_its_step() {
    let directory = TestDirectory::new();
    let (mut window, _) = open_run(&directory, "scale:0.76");
    window.click("Step 3 in pixels (in use)");
    assert_eq!(window.app().selected_index(), Some(2));
}

#[test]
fn heatmap_is_brightest_on_a_control() {
    let directory = TestDirectory::new();
    let (mut window, clicks) = open_run(&directory, "pixels");
    window.press_key(Key::H);
    let heatmap = window.app().heatmap().unwrap();
    let [x, y] = clicks[0].map(|coordinate| coordinate as u32 / 4);
    assert!(heatmap[(x, y)][0] > 200, "{:?}", heatmap[(x, y)]);
    assert!(heatmap[(0, 0)][0] < 50, "{:?}", heatmap[(0, 0)]);
}

#[test]
fn click_selects_the_control_as_a_box_that_can_be_adjusted() {
    let directory = TestDirectory::new();
    let (mut window, clicks) = open_run(&directory, "pixels");
    let get_bounds = |window: &Window| match &window.selected_step().step.target {
        Some(Target::Boxes(boxes)) => boxes[0].to_f32(),
        other => panic!("expected a box, got {other:?}"),
    };
    let [x, y] = clicks[1];
    window.press_key(Key::ArrowRight);
    window.press_key(Key::T);
    window.click_pixel([x + 15.0, y]);
    let picked = get_bounds(&window);
    assert!(
        picked.center().distance_to(Point::new(x.into(), y.into()).to_f32()) < 2.0,
        "{picked:?}"
    );
    window.drag_pixels(picked.min.to_array(), [picked.min.x - 12.0, picked.min.y]);
    assert!(get_bounds(&window).width() > picked.width() + 8.0, "{:?}", get_bounds(&window));
}

#[test]
fn calibration_advances_by_itself_and_offers_the_known_space() {
    let directory = TestDirectory::new();
    let (mut window, clicks) = open_run(&directory, "grid:1000");
    window.click("Calibrate");
    window.wait_for_text("These would settle the fit fastest");
    for _ in 0..3 {
        window.click_pixel(clicks[window.app().selected_index().unwrap()]);
    }
    window.wait_for_text("3 of 3 are inliers");
    window.click("Use the known space");
    assert_eq!(window.selected_step().resolved_space.space, Space::grid(1000.0));
}
