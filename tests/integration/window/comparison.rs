//! Comparing two spaces, and sharing the results.

use egui::{Key, Modifiers};

use super::open_grounding_run;
use crate::support::{TestDirectory, score_path, window::Window};

fn compare_run_with_grid(directory: &TestDirectory) -> Window {
    let mut window = open_grounding_run(directory);
    window.press_shortcut(Modifiers::COMMAND, Key::D);
    window.submit("Other space", "1000");
    window
}

#[test]
fn fixed_steps_are_filtered_and_exported() {
    let directory = TestDirectory::new();
    let mut window = compare_run_with_grid(&directory);
    window.click("8 fixed");
    window.press_shortcut(Modifiers::COMMAND, Key::E);
    window.click("The 8 listed");
    let path = directory.path("fixed.jsonl");
    window.submit("File to write", path.to_str().unwrap());
    assert_eq!(score_path(path).counts().misses, 8);
}

#[test]
fn metrics_of_a_comparison_are_shown_and_copied() {
    let directory = TestDirectory::new();
    let mut window = compare_run_with_grid(&directory);
    window.click("Every metric…");
    window.assert_text("statistically significant (p = 0.008)");
    window.assert_text("Screenshot size");
    window.click("Copy as Markdown");
    window.assert_copied("| 4 / 19 | 21.1% |");
}

#[test]
fn selected_step_is_copied_as_an_image() {
    let directory = TestDirectory::new();
    let mut window = compare_run_with_grid(&directory);
    window.press_key(Key::I);
    assert!(window.has_copied_image, "no image was copied");
}
