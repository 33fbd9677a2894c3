//! Collapsing panels, insets, and controls that apply only to some runs.

use egui::{Key, Modifiers, vec2};
use egui_kittest::kittest::Queryable;
use serde_json::json;

use super::{open_grounding_run, open_sample};
use crate::support::{TestDirectory, create_png, window::Window};

fn get_canvas_width(window: &Window) -> f32 {
    window.harness.get_by_label("Screenshot").rect().width()
}

#[test]
fn collapsed_panels_leave_the_window_to_the_screenshot() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.press_shortcut(Modifiers::COMMAND, Key::B);
    window.click("Side panel");
    assert_eq!(get_canvas_width(&window), window.harness.ctx.content_rect().width());
}

#[test]
fn small_window_hides_the_list_until_it_is_searched() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.harness.set_size(vec2(1024.0, 640.0));
    window.run_until_idle();
    assert!(get_canvas_width(&window) > 680.0, "{}", get_canvas_width(&window));
    window.press_shortcut(Modifiers::COMMAND, Key::F);
    window.assert_text("Step 2: Archive this mail");
}

#[test]
fn distant_click_and_target_have_an_inset_each_that_covers_neither() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    let click = window.selected_step().click().unwrap().to_f32().to_array();
    for label in ["Close-up of the click", "Close-up of the target"] {
        let inset = window.harness.get_by_label(label).rect();
        for pixel in [click, [1811.0, 1003.0]] {
            assert!(!inset.contains(window.screen_position(pixel)), "{label} covers {pixel:?}");
        }
    }
    window.press_key(Key::Y);
    window.assert_text("Close-up of the click and target");
}

#[test]
fn device_chain_is_shown_only_for_aiden() {
    let directory = TestDirectory::new();
    open_grounding_run(&directory).assert_no_text("Aiden's device chain");
    open_sample(&directory, "aiden-episode").assert_text("Aiden's device chain");
}

#[test]
fn chosen_profile_keeps_its_name() {
    let directory = TestDirectory::new();
    directory.run("profile save lab grid:1000").assert_success();
    let mut window = open_grounding_run(&directory);
    window.click_each(&["Coordinate space:", "lab"]);
    window.assert_text("Coordinate space: lab");
}

#[test]
fn row_names_its_variant() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 9));
    let line = json!({"image": "a.png", "point": [9, 9], "variant": "normalized"});
    let window = Window::open(&directory, &[&directory.write_lines("t.jsonl", &[line])]);
    window.assert_text("Step 1: a.png (normalized)");
}
