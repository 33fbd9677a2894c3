//! The field mapping dialog, and the report of an import.

use serde_json::json;

use crate::support::{TestDirectory, create_png, window::Window};

/// Writes a table in which either of two fields could be the prediction. Only `beta` hits.
fn write_ambiguous_table(directory: &TestDirectory, name: &str) -> std::path::PathBuf {
    directory.write("a.png", create_png(400, 300, 200));
    let create_row = |x: u32| json!({"image": "a.png", "alpha": [x, 250], "beta": [x, 50], "gt_point": [x, 50], "space": "pixels"});
    directory.write_lines(name, &[40, 140, 240].map(create_row))
}

fn map_beta(directory: &TestDirectory) -> Window {
    let mut window = Window::open(directory, &[&write_ambiguous_table(directory, "first.jsonl")]);
    window.wait_for_text("could be alpha or beta");
    window.click_each(&["Field for Predicted point", "beta"]);
    window
}

#[test]
fn ambiguous_table_is_previewed_and_opened_with_the_chosen_field() {
    let directory = TestDirectory::new();
    let mut window = map_beta(&directory);
    window.wait_for_text("40, 50");
    window.click("Copy the flags");
    window.assert_copied("--map point=beta");
    let flags = window.copied_text.clone();
    assert_eq!(directory.run(&format!("score first.jsonl {flags} --json")).json()["hits"], 3);
    window.click("Open with this mapping");
    assert_eq!(window.hit_count(), 3);
}

#[test]
fn mapping_is_remembered_for_the_same_fields_until_it_is_forgotten() {
    let directory = TestDirectory::new();
    map_beta(&directory).click("Open with this mapping");
    let path = write_ambiguous_table(&directory, "second.jsonl");
    let mut window = Window::open(&directory, &[&path]);
    assert_eq!(window.hit_count(), 3);
    assert_eq!(directory.run("score second.jsonl --marks --json").json()["hits"], 3);
    directory.run("score second.jsonl").assert_failure(2, "--map point=");

    window.click("Check how it was read");
    window.assert_text("The field alpha has coordinates");
    window.click_each(&["Map its fields…", "Forget the mapping"]);
    window.wait_for_text("could be alpha or beta");
}

#[test]
fn closing_the_dialog_opens_nothing() {
    let directory = TestDirectory::new();
    let mut window = map_beta(&directory);
    window.click("Close");
    assert!(window.app().mapping_editor().is_none());
    assert_eq!(window.app().selected_index(), None);
}
