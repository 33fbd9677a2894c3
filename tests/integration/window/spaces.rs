//! Choosing a coordinate space.

use egui::{Key, Modifiers};
use tapscope::{analysis::SpaceSource, app::workflow::OpenRequest, geometry::Space};

use super::open_grounding_run;
use crate::support::{TestDirectory, window::Window};

fn select_scope(window: &mut Window, scope: &str) {
    window.click_each(&["What the space applies to", scope]);
}

#[test]
fn command_line_space_applies_until_another_is_chosen() {
    let directory = TestDirectory::new();
    let request = OpenRequest {
        space: Some(Space::grid(1000.0)),
        ..OpenRequest::from_paths(vec![crate::support::get_grounding_run_path()])
    };
    let mut window = Window::launch(&directory, request);
    window.press_key(Key::Delete);
    assert_eq!(window.selected_step().resolved_space.space, Space::grid(1000.0));
    window.submit("coord_scale", "1024");
    assert_eq!(window.selected_step().resolved_space.space, Space::grid(1024.0));
}

#[test]
fn coord_scale_rescores_the_selected_group() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.wait_for_text("4 / 19 hits");
    window.submit("coord_scale", "1000");
    window.wait_for_text("11 / 19 hits");
}

#[test]
fn choices_for_a_group_the_run_and_a_step_are_undone_in_order() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.submit("coord_scale", "1000");

    select_scope(&mut window, "the whole run");
    window.submit("coord_scale", "0");
    assert_eq!(window.hit_count(), 1);

    select_scope(&mut window, "this step");
    window.click("Coordinate space:");
    window.submit("Model name or notation", "Qwen/Qwen3-VL-8B");
    assert_eq!(window.hit_count(), 2);
    assert_eq!(window.selected_step().resolved_space.source, SpaceSource::Chosen);

    for expected_hit_count in [1, 11, 4] {
        window.press_shortcut(Modifiers::COMMAND, Key::Z);
        assert_eq!(window.hit_count(), expected_hit_count);
    }
    window.wait_for_text("from the trace");
    window.press_shortcut(Modifiers::COMMAND | Modifiers::SHIFT, Key::Z);
    assert_eq!(window.hit_count(), 11);
}

#[test]
fn space_editor_adds_transforms() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.click_each(&["Coordinate space:", "Offset, crop, rotation and more…"]);
    window.click_each(&["y comes first", "90°", "Use a letterbox"]);
    let space = window.selected_step().resolved_space.space;
    assert_eq!(space.to_string(), "pixels+yx+letterbox:1024x1024+turn:90");
}
