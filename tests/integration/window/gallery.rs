//! The gallery of clicks, and their labels.

use egui::{Key, Modifiers};
use egui_kittest::kittest::Queryable;
use serde_json::json;
use tapscope::analysis::LabelCounts;

use super::triage::open_episodes;
use crate::support::{TestDirectory, create_png, window::Window};

fn open_gallery(directory: &TestDirectory, space: &str) -> Window {
    let mut window = open_episodes(directory, space);
    window.click("Gallery");
    window
}

fn count_labels(window: &Window) -> LabelCounts {
    LabelCounts::from_scores(&window.app().scored_run().scores)
}

fn count_cells(window: &Window, text: &str) -> usize {
    use egui_kittest::kittest::NodeT;
    let labels = window
        .harness
        .query_all_by_label_contains(text)
        .filter_map(|node| node.accesskit_node().label());
    labels.filter(|label| label.starts_with("Click ")).count()
}

#[test]
fn cells_are_captioned_and_filtered_like_the_list() {
    let directory = TestDirectory::new();
    let mut window = open_gallery(&directory, "pixels");
    assert_eq!(count_cells(&window, "I will use control"), 12);
    window.click_each(&["Episodes", "Failed episodes (2)"]);
    assert_eq!(count_cells(&window, "I will use control"), 6);
}

#[test]
fn cells_follow_the_space() {
    let directory = TestDirectory::new();
    let mut window = open_gallery(&directory, "grid:1000");
    assert_ne!(count_cells(&window, "Out of bounds"), 0);
    window.submit("coord_scale", "1000");
    assert_eq!(count_cells(&window, "Out of bounds"), 0);
}

#[test]
fn keys_label_consecutive_clicks_and_the_labels_are_saved() {
    let directory = TestDirectory::new();
    let mut window = open_gallery(&directory, "pixels");
    [Key::O, Key::X, Key::X].into_iter().for_each(|key| window.press_key(key));
    window.assert_text("2 wrong");
    let json = directory.run("score run --marks --json").json();
    assert_eq!(json["labels"], json!({"right": 1, "wrong": 2}));
    window.press_shortcut(Modifiers::COMMAND, Key::Z);
    assert_eq!(count_labels(&window), LabelCounts { right: 1, wrong: 1 });
}

#[test]
fn label_holds_only_in_a_space_that_gives_the_same_click() {
    let directory = TestDirectory::new();
    let mut window = open_gallery(&directory, "pixels");
    window.press_key(Key::X);
    window.submit("coord_scale", "2000");
    assert_eq!(count_labels(&window).wrong, 0);
    window.submit("coord_scale", "0");
    assert_eq!(count_labels(&window).wrong, 1);
}

#[test]
fn only_the_visible_cells_of_a_large_run_are_laid_out() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 9));
    let create_line = |index| json!({"image": "a.png", "point": [9, 9], "box": [0, 0, 20, 20], "instruction": format!("task {index}")});
    let path = directory.write_lines("t.jsonl", &Vec::from_iter((0..3000).map(create_line)));
    let mut window = Window::open(&directory, &[&path]);
    window.click("Gallery");
    window.press_key(Key::End);
    assert_eq!(count_cells(&window, "task 2999"), 1);
    assert!(count_cells(&window, "task") < 80, "{}", count_cells(&window, "task"));
    window.press_key(Key::ArrowUp);
    assert!(matches!(window.app().selected_index(), Some(2990..2998)));
}
