//! Opening files, including incomplete, damaged and growing ones.

use std::{fs::File, io::Write, time::UNIX_EPOCH};

use egui::{Event, Key};
use serde_json::json;

use super::open_grounding_run;
use crate::support::{TestDirectory, create_png, window::Window};

#[test]
fn pasted_file_urls_are_opened() {
    let directory = TestDirectory::new();
    let urls = ["a shot.png", "截图.png"].map(|name| {
        reqwest::Url::from_file_path(directory.write(name, create_png(40, 20, 9))).unwrap()
    });
    let mut window = Window::open(&directory, &[]);
    window.send_event(Event::Paste(format!("{}\r\n{}\r\n", urls[0], urls[1])));
    window.wait_until("2 steps", |window| window.app().scored_run().scores.len() == 2);
}

#[test]
fn missing_screenshot_is_located_in_another_directory() {
    let directory = TestDirectory::new();
    directory.write("elsewhere/a.png", create_png(200, 100, 0));
    let step = json!({"image": "a.png", "point": [5, 5], "box": [0, 0, 9, 9], "space": "pixels"});
    let mut window = Window::open(&directory, &[&directory.write_lines("run/t.jsonl", &[step])]);
    window.click("Locate screenshots or annotations…");
    window.submit("Path", directory.path("elsewhere").to_str().unwrap());
    window.wait_for_text("1 / 1 hits");
}

#[test]
fn truncated_screenshot_is_reported() {
    let directory = TestDirectory::new();
    let image_path = directory.write("cut.png", &create_png(200, 100, 0)[..90]);
    // A recently modified image is assumed to be still being written.
    File::options().write(true).open(image_path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let trace = directory.write_lines("t.jsonl", &[json!({"image": "cut.png"})]);
    let mut window = Window::open(&directory, &[&trace]);
    window.wait_for_text("cut.png cannot be shown: the image is damaged or cut short");
}

#[test]
fn invalid_line_is_reported_with_its_number() {
    let directory = TestDirectory::new();
    let step = json!({"size": [200, 100], "point": [5, 5], "space": "pixels"});
    let trace = directory.write("t.jsonl", format!("{step}\noops\n{step}\n"));
    let mut window = Window::open(&directory, &[&trace]);
    window.click("1 problem in the files");
    window.wait_for_text("t.jsonl, line 2: not valid JSON");
}

#[test]
fn failed_open_is_reported_and_keeps_the_open_run() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    let path = directory.write("notes.txt", "Buy milk");
    window.send_event(Event::Paste(path.display().to_string()));
    window.wait_for_text("no run that tapscope knows");
    window.click("Copy the message");
    window.assert_copied("Buy milk");
    assert_eq!(window.hit_count(), 4);
}

#[test]
fn ambiguous_box_prompts_for_its_format() {
    let directory = TestDirectory::new();
    let table =
        directory.write("t.csv", "size,point,bbox,space\n100x100,35 35,10 10 30 30,pixels\n");
    let mut window = Window::open(&directory, &[&table]);
    window.click("A corner and a size");
    assert_eq!(window.hit_count(), 1);
}

const GROWING_TRACE: &str = "run/trace.jsonl";

fn format_line(index: usize) -> String {
    format!("{}\n", json!({"image": format!("{index}.png"), "executed": [index, index]}))
}

fn open_growing_run(directory: &TestDirectory) -> Window {
    directory.write(GROWING_TRACE, format_line(0) + &format_line(1));
    Window::open(directory, &[&directory.path("run")])
}

fn append_to_trace(directory: &TestDirectory, text: &str) {
    let mut file = File::options().append(true).open(directory.path(GROWING_TRACE)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[test]
fn partial_line_is_awaited_without_an_error() {
    let directory = TestDirectory::new();
    let mut window = open_growing_run(&directory);
    window.press_key(Key::ArrowRight);
    let last_line = format_line(3);
    let (start, rest) = last_line.split_at(20);
    append_to_trace(&directory, &(format_line(2) + start));
    window.wait_for_text("Waiting for the rest of a file");
    assert_eq!(window.app().scored_run().scores.len(), 3);
    assert_eq!(window.app().selected_index(), Some(1));
    window.assert_no_text("problem");
    append_to_trace(&directory, rest);
    window.wait_until("4 steps", |window| window.app().scored_run().scores.len() == 4);
    window.assert_no_text("Waiting for the rest of a file");
}

#[test]
fn partial_screenshot_of_the_latest_step_is_awaited() {
    let directory = TestDirectory::new();
    let mut window = open_growing_run(&directory);
    window.click_each(&["View", "Follow latest"]);
    let png = create_png(300, 200, 7);
    directory.write("run/2.png", &png[..100]);
    append_to_trace(&directory, &format_line(2));
    window.wait_for_text("Waiting for 2.png to be written");
    directory.write("run/2.png", &png);
    window.wait_until("the screenshot is shown", |window| !window.has_text("Waiting"));
    assert_eq!(window.app().selected_index(), Some(2));
}
