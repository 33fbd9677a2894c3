//! Annotating a step with a target or a note.

use std::fs;

use egui::{Event, Key, Modifiers};
use tapscope::geometry::{Point, Target};

use super::{open_grounding_run, open_sample};
use crate::support::{TestDirectory, window::Window};

const SAMPLE: &str = "openapps-run";
const DRAWN_BOX: [f64; 4] = [1000.0, 600.0, 1200.0, 700.0];
/// In screenshot pixels. The canvas is scaled down, so a pointer position is not exact.
const BOX_TOLERANCE: f64 = 5.0;

#[track_caller]
fn assert_target_box(window: &Window, expected: [f64; 4]) {
    let step = window.selected_step().step;
    let target = step.target.as_ref().unwrap();
    let bounds = target.bounds(Point::origin(), step.size.unwrap()).unwrap();
    let actual = [bounds.min.x, bounds.min.y, bounds.max.x, bounds.max.y];
    for (actual_edge, expected_edge) in actual.into_iter().zip(expected) {
        let error = (actual_edge - expected_edge).abs();
        assert!(error <= BOX_TOLERANCE, "expected the box {expected:?}, got {actual:?}");
    }
}

/// Opens the sample, and draws `DRAWN_BOX` as the target of its first step.
fn draw_box(directory: &TestDirectory) -> Window {
    let mut window = open_sample(directory, SAMPLE);

    window.press_key(Key::Home);
    window.assert_text("Water the plants\" as done.: Succeeded");
    window.press_key(Key::B);
    window.drag_pixels([1000.0, 600.0], [1200.0, 700.0]);
    window
}

#[test]
fn box_is_drawn_moved_and_resized() {
    let directory = TestDirectory::new();
    let mut window = draw_box(&directory);
    assert_target_box(&window, DRAWN_BOX);
    window.drag_pixels([1100.0, 650.0], [1300.0, 850.0]);
    assert_target_box(&window, [1200.0, 800.0, 1400.0, 900.0]);
    window.drag_pixels([1200.0, 800.0], [1100.0, 700.0]);
    assert_target_box(&window, [1100.0, 700.0, 1400.0, 900.0]);
}

#[test]
fn picked_element_replaces_the_target_until_it_is_undone() {
    let directory = TestDirectory::new();
    let mut window = draw_box(&directory);
    window.click("Pick an element as the target");
    window.click_pixel([400.0, 400.0]);
    assert_target_box(&window, [360.0, 300.0, 660.0, 520.0]);
    window.wait_for_text("1 / 1 annotated");
    window.press_shortcut(Modifiers::COMMAND, Key::Z);
    assert_target_box(&window, DRAWN_BOX);
}

#[test]
fn note_is_saved_as_it_is_typed_and_undone_as_a_whole() {
    let directory = TestDirectory::new();
    let mut window = draw_box(&directory);
    window.fill("Note", "The right tile");
    let mut reopened = open_sample(&directory, SAMPLE);
    reopened.press_key(Key::Home);
    assert_eq!(reopened.selected_step().step.metadata().note.as_deref(), Some("The right tile"));
    window.press_key(Key::Escape);
    window.press_shortcut(Modifiers::COMMAND, Key::Z);
    assert_eq!(window.selected_step().step.metadata().note, None);
    assert_target_box(&window, DRAWN_BOX);
}

#[test]
fn unsaved_annotation_is_reported_and_survives_a_reload_of_the_store() {
    let directory = TestDirectory::new();
    fs::create_dir_all(directory.path(".data/marks.jsonl")).unwrap();
    let mut window = open_grounding_run(&directory);
    window.submit("Target", "5, 6");
    window.wait_for_text("could not save");
    window.send_event(Event::WindowFocused(true));
    assert_eq!(window.selected_step().step.target, Some(Target::Point(Point::new(5.0, 6.0))));
}
