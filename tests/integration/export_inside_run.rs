//! An export saved inside a run directory is not part of the run.

use std::fs;

use serde_json::{Value, json};
use tapscope::model::Severity;

use crate::support::{TestDirectory, create_png, score_path};

/// Creates `run/`, with one hit and one miss.
fn create_run() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("run/s.png", create_png(100, 100, 9));
    let build_line =
        |x| json!({"image": "s.png", "point": [x, 5], "box": [0, 0, 9, 9], "space": "pixels"});
    directory.write_lines("run/own.jsonl", &[build_line(5), build_line(50)]);
    directory
}

/// Creates `run/`, with two bare screenshots.
fn create_screenshots() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("run/a.png", create_png(100, 100, 1));
    directory.write("run/b.png", create_png(100, 100, 2));
    directory
}

#[track_caller]
fn run_export(directory: &TestDirectory, arguments: &str) {
    let output = directory.run(&format!("export {arguments}"));
    assert_eq!(output.status, 0, "{}", output.stderr);
}

/// Asserts that `run/` has two steps, and a note for each of the `expected` names in order.
#[track_caller]
fn assert_skipped(directory: &TestDirectory, expected: &[&str]) {
    let run = score_path(directory.path("run")).run;
    let actual: Vec<_> = run
        .diagnostics
        .iter()
        .map(|diagnostic| (diagnostic.file.clone(), diagnostic.severity))
        .collect();
    let expected: Vec<_> =
        expected.iter().map(|name| (directory.path("run").join(name), Severity::Info)).collect();
    assert_eq!((run.steps.len(), actual), (2, expected));
}

#[test]
fn export_beside_a_trace_is_skipped_with_a_note() {
    for name in ["out.csv", "out.jsonl", "trace.jsonl", "sub/trace.jsonl", "out.html", "out.zip"] {
        let directory = create_run();
        fs::create_dir(directory.path("run/sub")).unwrap();
        run_export(&directory, &format!("run --misses -o run/{name}"));
        assert_skipped(&directory, &[name]);
    }
}

#[test]
fn export_among_screenshots_is_skipped_with_a_note() {
    for expected in [&["out.png"][..], &["out.csv"], &["out_images", "out.jsonl"]] {
        let directory = create_screenshots();
        run_export(&directory, &format!("run --step 1 -o run/{}", expected.last().unwrap()));
        assert_skipped(&directory, expected);
    }
}

#[test]
fn export_of_an_export_does_not_join_it() {
    let directory = create_run();
    fs::rename(directory.path("run"), directory.path("source")).unwrap();
    fs::create_dir(directory.path("run")).unwrap();
    run_export(&directory, "source -o run/baseline.jsonl");
    run_export(&directory, "run --misses -o run/misses.csv");
    assert_skipped(&directory, &["misses.csv"]);
}

#[test]
fn exports_without_a_marker_are_recognized() {
    for directory in [create_run(), create_screenshots()] {
        run_export(&directory, "run --step 1 -o run/out.jsonl");
        run_export(&directory, "run --step 1 -o run/out.csv");
        let mut line: Value = serde_json::from_str(&directory.read("run/out.jsonl")).unwrap();
        line.as_object_mut().unwrap().shift_remove("exported_by").unwrap();
        directory.write_lines("run/out.jsonl", &[line]);
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .from_path(directory.path("run/out.csv"))
            .unwrap();
        let released_rows = reader
            .records()
            .map(|record| record.unwrap().iter().take(27).collect::<Vec<_>>().join(",") + "\n");
        directory.write("run/out.csv", released_rows.collect::<String>());
        assert_eq!(score_path(directory.path("run")).scores.len(), 2);
    }
}

#[test]
fn export_opens_by_name_and_as_the_only_content_of_a_directory() {
    for name in ["out.csv", "trace.jsonl", "out.png"] {
        let directory = create_run();
        fs::create_dir(directory.path("run/sub")).unwrap();
        run_export(&directory, &format!("run --step 1 -o run/sub/{name}"));
        for path in [directory.path("run/sub"), directory.path("run/sub").join(name)] {
            let run = score_path(&path).run;
            assert_eq!((run.steps.len(), &run.diagnostics[..]), (1, &[][..]), "{path:?}");
        }
    }
}

#[test]
fn csv_export_opens_with_the_screenshots_that_it_names() {
    let directory = create_run();
    run_export(&directory, "run -o run/out.csv");
    fs::remove_file(directory.path("run/own.jsonl")).unwrap();
    assert_eq!(score_path(directory.path("run")).counts().hits, 1);
}

#[test]
fn png_export_has_valid_chunks() {
    let directory = create_run();
    run_export(&directory, "run --step 1 -o out.png");
    let bytes = fs::read(directory.path("out.png")).unwrap();
    let mut crc = flate2::Crc::new();
    crc.update(&bytes[37..58]);
    assert_eq!(bytes[58..62], crc.sum().to_be_bytes());
    assert_eq!(image::load_from_memory(&bytes).unwrap().width(), 100);
}
