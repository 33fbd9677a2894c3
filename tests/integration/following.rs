//! The application follows a run whose files are still being written.

use std::{fs::File, io::Write};

use serde_json::{Value, json};
use tapscope::{
    analysis::Anomaly,
    app::{DocumentCommand, Edit, Navigation},
    geometry::{Point, Target},
};

use crate::support::{TestDirectory, application::TestApplication, create_png};

const FIRST_TRACE: &str = "run/a/trace.jsonl";
const LAST_TRACE: &str = "run/b/trace.jsonl";

fn create_step(x: u32) -> Value {
    json!({"size": [400, 200], "point": [x, 50], "space": "pixels"})
}

fn append_line(directory: &TestDirectory, name: &str, line: &Value) {
    let mut file = File::options().append(true).open(directory.path(name)).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Opens a run of two files, with one step in the first and two in the last.
///
/// The application rereads only the last file when it starts watching. So the third step is
/// appended after opening, and its arrival shows that the watcher is running.
fn open_run(directory: &TestDirectory) -> TestApplication {
    directory.write_lines(FIRST_TRACE, &[create_step(10)]);
    directory.write_lines(LAST_TRACE, &[create_step(100)]);
    let mut app = TestApplication::with_run(directory, &directory.path("run"));
    append_line(directory, LAST_TRACE, &create_step(200));
    wait_for_step_count(&mut app, 3);
    app
}

#[track_caller]
fn wait_for_step_count(app: &mut TestApplication, step_count: usize) {
    app.wait_until(&format!("{step_count} steps"), |app| {
        app.scored_run().scores.len() == step_count
    });
}

fn list_x_coordinates(app: &TestApplication) -> Vec<f64> {
    app.state().scored_run().run.steps.iter().map(|step| step.action.points[0].x).collect()
}

#[test]
fn appended_line_becomes_a_step() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    append_line(&directory, LAST_TRACE, &create_step(300));
    wait_for_step_count(&mut app, 4);
    assert_eq!(list_x_coordinates(&app), [10.0, 100.0, 200.0, 300.0]);
    assert_eq!(app.state().rows().len(), 4);
    assert_eq!(app.state().selected_index(), Some(0));
}

#[test]
fn selection_stays_on_its_step_when_an_earlier_file_grows() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    app.execute(Navigation::Step(1));
    let expected_id = app.state().selected_step_id();
    append_line(&directory, FIRST_TRACE, &create_step(20));
    wait_for_step_count(&mut app, 4);
    assert_eq!(list_x_coordinates(&app), [10.0, 20.0, 100.0, 200.0]);
    assert_eq!(app.state().selected_step_id(), expected_id);
    assert_eq!(app.state().selected_index(), Some(2));
}

#[test]
fn follow_latest_selects_an_appended_step() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    app.execute(DocumentCommand::FollowLatest(true));
    append_line(&directory, LAST_TRACE, &create_step(300));
    wait_for_step_count(&mut app, 4);
    assert_eq!(app.state().selected_index(), Some(3));
}

#[test]
fn follow_latest_selects_a_new_step_of_an_earlier_file() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    app.execute(DocumentCommand::FollowLatest(true));
    append_line(&directory, FIRST_TRACE, &create_step(20));
    wait_for_step_count(&mut app, 4);
    assert_eq!(app.state().selected_index(), Some(1));
}

#[test]
fn after_image_that_is_written_after_its_line_is_compared() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    let png = create_png(400, 200, 90);
    directory.write("run/b/before.png", &png);
    let step = json!({
        "image": "before.png",
        "image_after": "after.png",
        "point": [300, 150],
        "space": "pixels",
    });
    append_line(&directory, LAST_TRACE, &step);
    wait_for_step_count(&mut app, 4);
    assert_ne!(app.state().find_anomaly(3), Some(Anomaly::Unchanged));

    directory.write("run/b/after.png", &png);
    app.wait_until("an unchanged screen", |app| app.unchanged_step_count() == 1);
    assert_eq!(app.state().find_anomaly(3), Some(Anomaly::Unchanged));
}

#[test]
fn annotation_stays_on_its_step_when_either_file_grows() {
    let directory = TestDirectory::new();
    let mut app = open_run(&directory);
    let target = Target::Point(Point::new(100.0, 50.0));
    app.execute(Navigation::Step(1));
    app.execute(Edit::SetTarget(Some(target.clone())));
    for (name, step_count) in [(LAST_TRACE, 4), (FIRST_TRACE, 5)] {
        append_line(&directory, name, &create_step(300));
        wait_for_step_count(&mut app, step_count);
        let selected_step = app.state().selected_step().unwrap();
        assert_eq!(selected_step.step.target.as_ref(), Some(&target), "after {name} grew");
        assert_eq!(app.state().scored_run().counts().hits, 1, "after {name} grew");
    }
}
