//! Annotations and chosen spaces follow a run's content, and apply to nothing else.

use std::{fs, sync::Arc};

use egui::{Event, Key, Modifiers};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    analysis::{Outcome, SpaceSource},
    geometry::{CoordinateUnit, Point, Space, Target},
    model::{Annotation, Annotations},
    store::{AnnotationStore, Store},
};

use crate::support::{
    TestDirectory, create_png, json_lines, score_path, server::Server, window::Window,
};

/// Writes `name/trace.jsonl`: three steps on a 0–1000 grid that declare `coord_scale`.
fn write_run(directory: &TestDirectory, name: &str, coord_scale: u32) {
    let create_step = |index: u8| {
        directory.write(&format!("{name}/{index}.png"), create_png(400, 200, index * 40));
        let x = 300 + 200 * u32::from(index);
        json!({"image": format!("{index}.png"), "point": [x, 500], "coord_scale": coord_scale})
    };
    directory.write_lines(&format!("{name}/trace.jsonl"), &[0, 1, 2].map(create_step));
}

fn open_run(directory: &TestDirectory, name: &str) -> Window {
    Window::open(directory, &[&directory.path(name)])
}

fn create_point_target(x: f64, y: f64) -> Option<Target> {
    Some(Target::Point(Point::new(x, y)))
}

fn get_target(window: &Window) -> Option<Target> {
    window.selected_step().step.target.clone()
}

fn get_space(window: &Window) -> Space {
    window.selected_step().resolved_space.space
}

/// A run whose first step has a target, and for which a 0–1000 grid was chosen.
fn write_annotated_run() -> TestDirectory {
    let directory = TestDirectory::new();
    write_run(&directory, "run", 0);
    let mut window = open_run(&directory, "run");
    window.submit("Target", "120, 100");
    window.submit("coord_scale", "1000");
    directory
}

#[track_caller]
fn assert_annotated(directory: &TestDirectory, name: &str) {
    let window = open_run(directory, name);
    assert_eq!(get_target(&window), create_point_target(120.0, 100.0), "in {name}");
    assert_eq!(get_space(&window), Space::grid(1000.0), "in {name}");
    let output = directory.run(&format!("score {name} --marks --json")).json();
    assert_eq!(output["hits"], 1, "in {name}");
}

fn rename_path(directory: &TestDirectory, old_name: &str, new_name: &str) {
    fs::rename(directory.path(old_name), directory.path(new_name)).unwrap();
}

#[test]
fn annotations_follow_a_moved_and_renamed_run() {
    let directory = write_annotated_run();
    rename_path(&directory, "run", "moved");
    assert_annotated(&directory, "moved");
    rename_path(&directory, "moved/trace.jsonl", "moved/renamed.jsonl");
    assert_annotated(&directory, "moved/renamed.jsonl");
}

#[cfg(unix)]
#[test]
fn annotations_apply_through_a_symlink() {
    let directory = write_annotated_run();
    fs::create_dir(directory.path("links")).unwrap();
    std::os::unix::fs::symlink(directory.path("run"), directory.path("links/latest")).unwrap();
    assert_annotated(&directory, "links");
}

#[test]
fn directory_and_its_trace_share_the_latest_chosen_space() {
    let directory = write_annotated_run();
    assert_annotated(&directory, "run/trace.jsonl");
    open_run(&directory, "run/trace.jsonl").submit("coord_scale", "1024");
    let mut window = open_run(&directory, "run");
    assert_eq!(get_space(&window), Space::grid(1024.0));
    window.click("Go back to the trace's space");
    assert_eq!(
        open_run(&directory, "run/trace.jsonl").selected_step().resolved_space.source,
        SpaceSource::Declared
    );
}

#[test]
fn edit_after_a_move_replaces_the_annotation() {
    let directory = write_annotated_run();
    rename_path(&directory, "run", "moved");
    open_run(&directory, "moved").press_key(Key::Delete);
    rename_path(&directory, "moved", "run");
    assert_eq!(get_target(&open_run(&directory, "run")), None);
}

#[test]
fn annotation_belongs_to_its_screenshot() {
    let directory = write_annotated_run();
    directory.write("run/0.png", create_png(400, 200, 255));
    let mut window = open_run(&directory, "run");
    assert_eq!(get_target(&window), None);
    window.submit("Target", "7, 8");
    directory.write("run/0.png", create_png(400, 200, 0));
    assert_eq!(get_target(&open_run(&directory, "run")), create_point_target(120.0, 100.0));
}

#[test]
fn renamed_screenshot_keeps_its_annotations() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(400, 200, 9));
    open_run(&directory, "a.png").submit("Target", "7, 8");
    rename_path(&directory, "a.png", "b.png");
    assert_eq!(get_target(&open_run(&directory, "b.png")), create_point_target(7.0, 8.0));
}

#[test]
fn chosen_space_does_not_override_a_rewritten_declaration() {
    let directory = write_annotated_run();
    let mut window = open_run(&directory, "run");
    window.click_each(&["What the space applies to", "this step"]);
    window.submit("coord_scale", "500");
    write_run(&directory, "run", 999);
    window.wait_until("the trace is read again", |window| get_space(window) == Space::grid(999.0));
    let window = open_run(&directory, "run");
    assert_eq!(get_space(&window), Space::grid(999.0));
    assert_eq!(window.selected_step().resolved_space.source, SpaceSource::Declared);
    assert_eq!(get_target(&window), create_point_target(120.0, 100.0));
}

#[test]
fn version_one_annotations_migrate_and_then_follow_a_move() {
    let directory = TestDirectory::new();
    write_run(&directory, "run", 0);
    let run = score_path(directory.path("run")).run;
    let released_entries = [
        json!({"version": 1, "name": run.steps[0].id, "set": {"target": {"spot": [120.0, 100.0]}}}),
        json!({"version": 1, "name": run.id(), "set": {"space": "grid:1000"}}),
        json!({"version": 1, "name": "00000000000000ff", "set": {"note": "of another run"}}),
    ];
    directory.write_lines(".data/marks.jsonl", &released_entries);
    assert_annotated(&directory, "run");
    rename_path(&directory, "run", "moved");
    assert_annotated(&directory, "moved");
    assert_eq!(json_lines(&directory.read(".data/marks.jsonl"))[..3], released_entries);
}

#[test]
fn version_one_session_keeps_its_chosen_space() {
    let directory = TestDirectory::new();
    let create_step = |gray_level: u8| {
        directory.write(&format!("session/{gray_level}.png"), create_png(400, 200, gray_level));
        json!({"id": "Pasted screenshot", "image": format!("{gray_level}.png"), "pending": true})
    };
    directory.write_lines("session/trace.jsonl", &[create_step(1), create_step(2)]);
    let run_key = score_path(directory.path("session")).run.id();
    let entry = json!({"version": 1, "name": run_key, "set": {"space": "grid:1000"}});
    directory.write_lines(".data/marks.jsonl", &[entry]);
    let mut window = open_run(&directory, "session");
    assert_eq!(get_space(&window), Space::grid(1000.0));
    window.press_key(Key::End);
    assert_eq!(get_space(&window), Space::grid(1000.0));
}

#[test]
fn failed_save_is_retried() {
    let directory = TestDirectory::new();
    let journal = directory.path(".data/marks.jsonl");
    fs::create_dir_all(&journal).unwrap();
    let mut window = Window::open(&directory, &[&crate::support::get_grounding_run_path()]);
    window.submit("Target", "5, 6");
    window.wait_for_text("could not save");
    fs::remove_dir(&journal).unwrap();
    window.wait_for_text("All annotations are saved now");
    window.assert_no_text("could not save");
    assert_eq!(
        get_target(&Window::open(&directory, &[&crate::support::get_grounding_run_path()])),
        create_point_target(5.0, 6.0)
    );
}

#[test]
fn space_chosen_for_the_run_does_not_rescore_an_endpoint_answer() {
    let server = Server::new(|request| request.reply(json!({"x": 1800, "y": 1000})));
    let directory = TestDirectory::new();
    directory.run(&format!("endpoint save m --api anthropic --base-url {} --model m", server.url));
    let mut window = Window::open(&directory, &[&crate::support::get_grounding_run_path()]);
    window.click_each(&["Endpoint", "Ask", "Send the question", "Inspect"]);
    window.click_each(&["What the space applies to", "the whole run"]);
    window.submit("coord_scale", "1000");
    let scored_run = window.app().scored_run();
    assert_eq!(scored_run.scored_step(19).outcome, Outcome::Hit);
    let forced = scored_run.rescored(scored_run.annotations.clone(), Some(Space::grid(1000.0)));
    assert_eq!(forced.scored_step(19).outcome, Outcome::Hit);
}

#[test]
fn exported_chosen_space_is_the_diagnosed_one() {
    let directory = TestDirectory::new();
    directory.run("export --demo --coord-scale 1000 -o all.jsonl");
    let rows: Vec<Value> = json_lines(&directory.read("all.jsonl"))
        .into_iter()
        .filter(|row| row["model"] == "grid-model")
        .collect();
    directory.write_lines("grid.jsonl", &rows);
    let diagnosis = directory.run("diagnose grid.jsonl --json").json();
    assert_eq!(diagnosis["verdict"], "right_space");
    assert_eq!(diagnosis["current"], "grid:1000");
}

fn paste_case(window: &mut Window, gray_level: u8, response: &str, target: &str) {
    let image = egui::ColorImage::filled([1600, 900], egui::Color32::from_gray(gray_level));
    window.send_event(Event::PasteImage(Arc::new(image)));
    window.send_event(Event::Paste(response.into()));
    window.submit("Target", target);
}

#[test]
fn each_pasted_screenshot_is_its_own_case() {
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[]);
    paste_case(&mut window, 10, "click(800, 500)", "1280, 450");
    window.click("Apply");
    paste_case(&mut window, 200, "click(700, 400)", "1400, 800");
    assert_eq!(window.selected_step().resolved_space.source, SpaceSource::Guess);
    window.click("Apply");
    assert_eq!(get_space(&window), CoordinateUnit::Ratio(2.0).into());
    assert_eq!(window.hit_count(), 2);
}

#[test]
fn cases_are_joined_in_calibrate() {
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[]);
    paste_case(&mut window, 10, "click(700, 350)", "1000, 500");
    paste_case(&mut window, 200, "click(980, 560)", "1400, 800");
    window.click("Calibrate");
    window.wait_for_text("1 of 1 are inliers");
    window.click("Join all 2 cases");
    window.wait_for_text("2 of 2 are inliers");
    let image = egui::ColorImage::filled([1600, 900], egui::Color32::RED);
    window.send_event(Event::PasteImage(Arc::new(image)));
    assert_eq!(window.app().scored_run().run.groups.len(), 1);
}

#[test]
fn added_step_is_deleted_and_restored() {
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[]);
    paste_case(&mut window, 10, "click(800, 500)", "800, 500");
    window.click("Delete this step");
    assert_eq!(window.app().scored_run().scores.len(), 0);
    window.press_shortcut(Modifiers::COMMAND, Key::Z);
    assert_eq!(window.hit_count(), 1);

    paste_case(&mut window, 200, "click(700, 400)", "1400, 800");
    window.click("Delete this step");
    let mut reopened = Window::open(&directory, &[]);
    reopened.click("runs / session");
    assert_eq!(reopened.app().scored_run().scores.len(), 1);
    assert_eq!(reopened.hit_count(), 1);
}

#[test]
fn step_of_a_trace_cannot_be_deleted() {
    let directory = TestDirectory::new();
    let window = Window::open(&directory, &[&crate::support::get_grounding_run_path()]);
    window.assert_no_text("Delete this step");
}

#[test]
fn save_profile_stores_the_fit_that_the_panel_shows() {
    let directory = TestDirectory::new();
    let create_step = |[x, y]: [f64; 2]| {
        json!({
            "size": [800, 600],
            "point": [x * 0.7, y * 0.7],
            "truth": [x, y],
            "space": "pixels",
        })
    };
    directory
        .write_lines("t.jsonl", &[[100.0, 100.0], [700.0, 120.0], [640.0, 520.0]].map(create_step));
    let mut window = open_run(&directory, "t.jsonl");
    window.click("Calibrate");
    window.submit("Profile name", "fit");
    let profiles = directory.run("profile list --json").json();
    assert_eq!(profiles["fit"]["space"], "scale:0.7,0.7");
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    /// Equal steps, in one file or in several, keep separate annotations after a move.
    #[test]
    fn each_annotation_stays_on_its_step_after_a_move(
        files in prop::collection::vec(prop::collection::vec((0u8..3, any::<bool>()), 1..5), 1..4),
    ) {
        let directory = TestDirectory::new();
        for (index, steps) in files.iter().enumerate() {
            let create_step = |(x, _): &(u8, bool)| json!({"size": [9, 9], "point": [x, 0]});
            let rows: Vec<Value> = steps.iter().map(create_step).collect();
            directory.write_lines(&format!("run/{index}/trace.jsonl"), &rows);
        }
        let expected: Vec<Option<String>> = files
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, (_, is_annotated))| is_annotated.then(|| index.to_string()))
            .collect();
        let create_store = || AnnotationStore::new(Store { directory: directory.path(".data") });
        let run = score_path(directory.path("run")).run;
        let mut annotations = Annotations::default();
        for (step, note) in run.steps.iter().zip(&expected) {
            annotations.set(step.id, Annotation { note: note.clone(), ..Annotation::default() });
        }
        let keys = run.steps.iter().map(|step| step.id.0).collect();
        create_store().save(&run, &annotations, &keys).unwrap();

        rename_path(&directory, "run", "moved");
        let moved = score_path(directory.path("moved")).run;
        let loaded = create_store().load(&moved).content;
        let actual: Vec<Option<String>> =
            moved.steps.iter().map(|step| loaded.get(step.id)?.note.clone()).collect();
        prop_assert_eq!(actual, expected);
    }
}
