//! Which file an image path resolves to: in archives, after relocation, and through `--with`.

use std::{io::Write, path::PathBuf, process::Command};

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{analysis::ScoredRun, geometry::Size};

use crate::support::{CommandOutput, TestDirectory, create_png, score_path, score_path_with};

fn write_zip(directory: &TestDirectory, name: &str, members: &[(&str, Vec<u8>)]) -> PathBuf {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    directory.write(name, archive.finish().unwrap().into_inner())
}

fn create_trace(line: Value) -> (&'static str, Vec<u8>) {
    ("trace.jsonl", line.to_string().into())
}

fn list_widths(scored_run: &ScoredRun) -> Vec<Option<u32>> {
    scored_run.run.steps.iter().map(|step| step.size.map(Size::width)).collect()
}

fn list_messages(scored_run: &ScoredRun) -> Vec<&str> {
    scored_run.run.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect()
}

/// Runs `command` so that it unpacks archives into a subdirectory of `directory`.
fn run_with_temp_directory(directory: &TestDirectory, command: &mut Command) -> CommandOutput {
    CommandOutput::capture(
        command.env("TMPDIR", directory.path("")).env("TMP", directory.path("")),
        b"",
    )
}

#[test]
fn export_of_an_archive_bundles_no_local_image() {
    let directory = TestDirectory::new();
    let local = directory.write("images/local.png", create_png(31, 17, 0));
    for name in
        [local.to_str().unwrap(), "../images/local.png", "local.png", "/ci/images/local.png"]
    {
        let line = json!({"image": name, "image_after": name, "executed": [1, 1]});
        write_zip(&directory, "run.zip", &[create_trace(line)]);
        let output = TestDirectory::new();
        let mut command = directory.command("export run.zip -o");
        run_with_temp_directory(&directory, command.arg(output.path("out.jsonl")))
            .assert_failure(0, "");
        let exported = score_path(output.path("out.jsonl"));
        let step = &exported.run.steps[0];
        assert_eq!(step.image, None, "image {name}");
        assert!(
            step.metadata().image_after.iter().all(|image| !image.path().exists()),
            "image_after {name}"
        );
    }
}

#[test]
fn archive_reports_a_path_outside_itself() {
    let directory = TestDirectory::new();
    let local = directory.write("local.png", create_png(31, 17, 0));
    write_zip(&directory, "run.zip", &[create_trace(json!({"image": local, "executed": [1, 1]}))]);
    directory.run("score run.zip").assert_failure(0, "outside the archive are not read");
}

#[test]
fn archive_ignores_an_openapps_config_outside_itself() {
    let directory = TestDirectory::new();
    directory.write("config.yaml", "agent:\n  model_name: local-model\n");
    let log = "2025-01-01 00:00:00,000 - 1 - browsergym.experiments.loop - INFO - go\naction:\nmouse_click(5, 5)\n";
    let members =
        [("experiment.log", log.into()), ("screenshot_step_0.png", create_png(20, 20, 0))];
    write_zip(&directory, "run.zip", &members);
    let output =
        run_with_temp_directory(&directory, &mut directory.command("score run.zip")).stdout;
    assert!(output.contains("1 step") && !output.contains("local-model"), "{output}");
}

#[test]
fn absolute_path_resolves_to_a_member_even_if_it_exists_locally() {
    let directory = TestDirectory::new();
    let local = directory.write("shots/0.png", create_png(31, 17, 0));
    let members = [create_trace(json!({"image": local})), ("shots/0.png", create_png(20, 20, 0))];
    assert_eq!(list_widths(&score_path(write_zip(&directory, "run.zip", &members))), [Some(20)]);
}

#[test]
fn archive_name_counts_as_the_parent_directory_of_its_root() {
    let directory = TestDirectory::new();
    let members =
        [create_trace(json!({"image": "/ci/run2/0.png"})), ("0.png", create_png(20, 20, 0))];
    assert_eq!(list_widths(&score_path(write_zip(&directory, "run2.zip", &members))), [Some(20)]);
}

#[test]
fn with_supplies_images_to_an_archive() {
    let directory = TestDirectory::new();
    let local = directory.write("shots/0.png", create_png(31, 17, 0));
    let archive = write_zip(&directory, "run.zip", &[create_trace(json!({"image": local}))]);
    assert_eq!(list_widths(&score_path_with(archive, &[directory.path("shots")])), [Some(31)]);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn archive_paths_never_leave_the_archive(
        components in prop::collection::vec(prop::sample::select(vec!["..", ".", "", "images", "a"]), 0..6),
        separator in prop::sample::select(vec!["/", "\\"]),
    ) {
        let directory = TestDirectory::new();
        let name = [components, vec!["0.png"]].concat().join(separator);
        let line = json!({"image": name, "image_after": name});
        let members = [create_trace(line), ("a/images/0.png", create_png(2, 2, 0))];
        let scored_run = score_path(write_zip(&directory, "run.zip", &members));
        let step = &scored_run.run.steps[0];
        for image in step.image.iter().chain(&step.metadata().image_after) {
            let relative = image.path().strip_prefix(step.origin.source.parent().unwrap());
            prop_assert!(relative.is_ok_and(|path| path.iter().all(|name| name != "..")), "{image:?}");
        }
    }
}

#[test]
fn file_name_match_is_reported_and_not_used() {
    for unrelated in ["images/0.png", "run/images/0.png", "run/0.png"] {
        let directory = TestDirectory::new();
        directory.write(unrelated, create_png(20, 20, 0));
        let line = json!({"image": "/home/ci/run2/shots/0.png", "image_after": "/home/ci/run2/shots/0.png"});
        let scored_run = score_path(directory.write_lines("run/trace.jsonl", &[line]));
        assert_eq!(list_widths(&scored_run), [None], "{unrelated}");
        assert!(
            !scored_run.run.steps[0].metadata().image_after.as_ref().unwrap().path().exists(),
            "{unrelated}"
        );
        let diagnostic = scored_run.run.diagnostics[0].to_string();
        assert!(diagnostic.contains("line 1") && diagnostic.contains("--with"), "{diagnostic}");
    }
}

#[test]
fn bare_file_name_does_not_resolve_to_a_sibling_directory() {
    let directory = TestDirectory::new();
    directory.write("images/0.png", create_png(20, 20, 0));
    let scored_run =
        score_path(directory.write_lines("run/trace.jsonl", &[json!({"image": "0.png"})]));
    assert_eq!(list_widths(&scored_run), [None]);
}

#[test]
fn relocation_requires_the_declared_size() {
    let directory = TestDirectory::new();
    directory.write("shots/0.png", create_png(20, 20, 0));
    let lines = [20, 40].map(|side| json!({"image": "/ci/shots/0.png", "size": [side, side]}));
    let scored_run = score_path(directory.write_lines("trace.jsonl", &lines));
    let has_image: Vec<_> = scored_run.run.steps.iter().map(|step| step.image.is_some()).collect();
    assert_eq!(has_image, [true, false]);
    assert!(
        list_messages(&scored_run)[1].contains("not the declared 40×40"),
        "{:?}",
        scored_run.run.diagnostics
    );
}

#[test]
fn relocation_is_reported_once() {
    let directory = TestDirectory::new();
    let create_line = |index| {
        directory.write(&format!("shots/{index}.png"), create_png(20, 20, 0));
        let name = format!("/home/ci/run2/shots/{index}.png");
        json!({"image": name, "image_after": name})
    };
    let scored_run = score_path(directory.write_lines("trace.jsonl", &[0, 1, 2].map(create_line)));
    assert_eq!(list_widths(&scored_run), [Some(20); 3]);
    assert_eq!(
        list_messages(&scored_run),
        [
            "image paths under /home/ci/run2/ were not found, and are relocated to ./ relative to this file"
        ]
    );
}

#[test]
fn with_zip_tells_equal_file_names_apart() {
    let directory = TestDirectory::new();
    let members = [("a/0.png", create_png(20, 20, 1)), ("b/0.png", create_png(20, 20, 2))];
    let archive = write_zip(&directory, "shots.zip", &members);
    let scored_run = score_path_with(
        directory.write_lines("trace.jsonl", &[json!({"image": "/ci/b/0.png"})]),
        &[archive],
    );
    let path = scored_run.run.steps[0].image.as_ref().unwrap().path();
    assert!(path.ends_with("b/0.png"), "{path:?}");
}

#[test]
fn with_matches_2_000_images_of_one_file_name() {
    let directory = TestDirectory::new();
    let image = create_png(2, 2, 0);
    let mut expected = Vec::new();
    let mut lines = Vec::new();
    for index in 0..2_000 {
        expected.push(directory.write(&format!("shots/{index}/screenshot.png"), &image));
        lines.push(json!({"image": format!("/ci/{index}/screenshot.png")}));
    }
    let scored_run = score_path_with(
        directory.write_lines("run/trace.jsonl", &lines),
        &[directory.path("shots")],
    );
    assert_eq!(scored_run.run.steps.len(), expected.len());
    for (step, expected) in scored_run.run.steps.iter().zip(&expected) {
        assert_eq!(step.image.as_ref().map(|image| image.path()), Some(expected.as_path()));
    }
}

#[test]
fn with_joins_30_000_annotations_of_one_file_name() {
    let directory = TestDirectory::new();
    let widths = 1..=30_000;
    let annotations: Vec<_> = widths
        .clone()
        .map(|width| json!({"image": format!("{width}/screenshot.png"), "size": [width, 9]}))
        .collect();
    let lines: Vec<_> = widths
        .clone()
        .map(|width| json!({"image": format!("/ci/{width}/screenshot.png")}))
        .collect();
    let annotations = directory.write_lines("annotations.jsonl", &annotations);
    let scored_run =
        score_path_with(directory.write_lines("run/trace.jsonl", &lines), &[annotations]);
    assert_eq!(scored_run.run.steps.len(), 30_000);
    for (actual, expected) in list_widths(&scored_run).into_iter().zip(widths) {
        assert_eq!(actual, Some(expected));
    }
}

#[test]
fn a_benchmark_image_with_a_generated_name_is_relocated() {
    let directory = TestDirectory::new();
    let row = |name: &str| {
        directory.write(&format!("images/{name}"), create_png(20, 10, 0));
        json!({"img_path": format!("/data/set/{name}"), "bbox": [0, 0, 5, 5], "correctness": "wrong"})
    };
    let report =
        directory.write_lines("report.jsonl", &[row("0FOB4CLBT2.png"), row("screenshot12.png")]);
    assert_eq!(list_widths(&score_path_with(report, &[])), [Some(20), None]);
}
