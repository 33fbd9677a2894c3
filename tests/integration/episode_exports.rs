//! Exporting episodes, labels and comparisons.

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tapscope::{
    analysis::{LabelCounts, ScoredRun, summarize_episodes},
    export::{ExportFormat, ExportOptions, ExportProgress, Fix, export},
    geometry::{Point, Space, Target},
    import::DEMO,
    model::{Annotation, Annotations, ClickLabel, EpisodeSpan, Judgment},
    support::{CancellationToken, file::OverwritePolicy},
};

use crate::support::{TestDirectory, create_png, fixture_path, score_path};

/// Writes an OSWorld episode: a key press, a click, typing and a second click.
fn write_episode(directory: &TestDirectory, path: &str, goal: &str, score: f64) {
    let actions = ["press('esc')", "click(20, 30)", "typewrite('hello')", "click(60, 70)"];
    let mut lines = Vec::new();
    for (number, action) in (1..).zip(actions) {
        let image = format!("step_{number}_20250130@0922{number}0.png");
        directory.write(&format!("{path}/{image}"), create_png(100, 100, 40 * number));
        lines.push(json!({
            "step_num": number, "action_timestamp": "20250130@092200", "instruction": goal,
            "action": format!("import pyautogui\n# Reason {number}\npyautogui.{action}"),
            "reward": 0, "done": false, "info": {}, "screenshot_file": image,
        }));
    }
    directory.write_lines(&format!("{path}/traj.jsonl"), &lines);
    directory.write(&format!("{path}/result.txt"), score.to_string());
}

/// Creates `run/`, with three episodes in two directories. One of them succeeded.
fn create_run() -> TestDirectory {
    let directory = TestDirectory::new();
    write_episode(&directory, "run/chrome/a", "Clear the history", 1.0);
    write_episode(&directory, "run/chrome/b", "Open a tab", 0.0);
    write_episode(&directory, "run/gimp/c", "Crop the photo", 0.0);
    directory
}

/// Scores `run/`, with a label, a note and a target on its first step, and a space for all.
fn score_annotated_run(directory: &TestDirectory) -> ScoredRun {
    let source = score_path(directory.path("run"));
    let label = ClickLabel { judgment: Judgment::Wrong, point: Point::new(20.0, 30.0) };
    let mut annotations = Annotations::default();
    annotations.set(
        source.run.steps[source.step_indices()[0]].id,
        Annotation {
            labels: Some(vec![label]),
            note: Some("Too far left".into()),
            target: Some(Target::Point(Point::new(80.0, 30.0))),
            ..Annotation::default()
        },
    );
    source.rescored(Arc::new(annotations), Some(Space::grid(100.0)))
}

fn export_all(source: &ScoredRun, path: &Path) {
    let options = ExportOptions::default();
    export(source, &source.step_indices(), path, OverwritePolicy::Deny, &options).unwrap();
}

fn export_text(directory: &TestDirectory, arguments: &str, name: &str) -> String {
    directory.run(&format!("export {arguments} -o {name}")).assert_success();
    directory.read(name)
}

#[track_caller]
fn assert_contains(text: &str, expected_texts: &[&str]) {
    for expected in expected_texts {
        assert!(text.contains(expected), "expected {expected:?} in: {text}");
    }
}

fn read_column(path: &Path, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let column = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|record| record.unwrap()[column].into()).collect()
}

fn describe_steps(scored_run: &ScoredRun) -> Vec<String> {
    let describe = |index| {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        let image = step.image.as_ref().map(|image| image.read_bytes().unwrap());
        let annotations = (&step.target, &step.metadata().note, scored_step.judgment());
        let space = step.is_counted.then_some(scored_step.resolved_space.space);
        let action = (step.title(), &step.metadata().reasoning, scored_step.outcome);
        format!("{action:?} {space:?} {annotations:?} {image:?}")
    };
    (0..scored_run.run.steps.len()).map(describe).collect()
}

#[test]
fn zip_reopens_with_the_same_steps_and_annotations() {
    let directory = create_run();
    let source = score_annotated_run(&directory);
    export_all(&source, &directory.path("run.zip"));
    let expected = describe_steps(&source);
    std::fs::remove_dir_all(directory.path("run")).unwrap();
    let reopened = score_path(directory.path("run.zip"));
    assert_eq!(describe_steps(&reopened), expected);
    assert_eq!(LabelCounts::from_scores(&reopened.scores), LabelCounts { right: 0, wrong: 1 });
}

#[test]
fn zip_reopens_with_the_same_episodes_and_directories() {
    let directory = create_run();
    directory.run("export run -o run.zip").assert_success();
    let [expected, actual] = ["run", "run.zip"].map(|name| {
        let run = score_path(directory.path(name)).run;
        let describe = |span: &EpisodeSpan| {
            let episode_directory = run.episode_directory(span.step_range.start);
            (episode_directory, span.episode.clone(), span.step_range.clone())
        };
        run.episodes.iter().map(describe).collect::<Vec<_>>()
    });
    assert_eq!(actual, expected);
    assert_eq!(actual[2].0.as_deref(), Some("gimp"));
}

#[test]
fn zip_stores_each_distinct_screenshot_once() {
    let directory = create_run();
    directory.run("export run -o run.zip").assert_success();
    let archive = zip::ZipArchive::new(File::open(directory.path("run.zip")).unwrap()).unwrap();
    assert_eq!(archive.len(), 4 + 1, "four screenshots and the trace");
}

#[test]
fn zip_never_replaces_its_own_source() {
    let directory = create_run();
    directory.run("export run -o run.zip").assert_success();
    directory.run("export run.zip --step 1 -o run.zip --force").assert_failure(2, "never changes");
}

#[test]
fn zip_that_is_cancelled_midway_leaves_the_old_file() {
    let directory = TestDirectory::new();
    let path = directory.write("run.zip", "old");
    let cancellation = CancellationToken::new();
    let cancel = |progress: ExportProgress| {
        if progress.completed > 0 {
            cancellation.cancel();
        }
    };
    let options = ExportOptions {
        cancellation: cancellation.clone(),
        on_progress: Some(&cancel),
        comparison: None,
    };
    export(&score_path(DEMO), &[0, 1], &path, OverwritePolicy::Allow, &options).unwrap_err();
    assert_eq!(directory.read("run.zip"), "old");
    assert_eq!(std::fs::read_dir(directory.path("")).unwrap().count(), 1);
}

#[test]
fn trace_of_one_step_keeps_the_other_actions_of_its_episode() {
    let directory = create_run();
    directory.run("export run --step 3 -o out.jsonl").assert_success();
    let run = score_path(directory.path("out.jsonl")).run;
    let is_counted: Vec<_> = run.steps.iter().map(|step| step.is_counted).collect();
    assert_eq!(is_counted, [false, true, false]);
    assert_eq!(summarize_episodes(&run)[0].episode.name, "b");
}

#[test]
fn csv_numbers_only_the_counted_steps() {
    let directory = create_run();
    directory.run("export run -o out.csv").assert_success();
    assert_eq!(read_column(&directory.path("out.csv"), "step"), ["1", "2", "3", "4", "5", "6"]);
}

#[test]
fn csv_has_the_label_and_reopens_with_it() {
    let directory = create_run();
    let path = directory.path("out.csv");
    export_all(&score_annotated_run(&directory), &path);
    assert_eq!(read_column(&path, "label"), ["wrong", "", "", "", "", ""]);
    let reopened = score_path(&path);
    assert_eq!(reopened.scores[0].judgment, Some(Judgment::Wrong));
    assert_eq!(reopened.run.steps[0].metadata().tags, []);
}

#[test]
fn reports_give_the_success_rate_and_the_label_counts() {
    let directory = create_run();
    for name in ["out.md", "out.html"] {
        export_all(&score_annotated_run(&directory), &directory.path(name));
        let expected = ["1 of 3 episodes succeeded (33.3%)", "0 right, 1 wrong", "Step 1: "];
        assert_contains(&directory.read(name), &expected);
    }
}

#[test]
fn partial_report_separates_its_success_rate_from_that_of_the_run() {
    let markdown = export_text(&create_run(), "run --step 1", "out.md");
    assert_contains(&markdown, &["In this export: 1 of 1 episode", "In the whole run: 1 of 3"]);
}

#[test]
fn html_lists_episodes_with_their_actions_and_crops() {
    let html = export_text(&create_run(), "run", "out.html");
    let expected =
        ["Success by directory", "Crop the photo", "Type “hello”", "Reason 3", "All clicks"];
    assert_contains(&html, &expected);
    assert_eq!(html.matches("<figure id=\"click-").count(), 6);
}

#[test]
fn html_of_a_large_run_is_bounded_and_says_so() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(40, 40, 9));
    // A click that is out of bounds has a tile but no crop to encode, which keeps the test quick.
    let create_line = |index: usize| json!({"episode": index, "success": index < 600, "image": "a.png", "executed": [50, 5]});
    directory.write_lines("t.jsonl", &(0..601).map(create_line).collect::<Vec<_>>());
    let html = export_text(&directory, "t.jsonl", "out.html");
    assert_contains(
        &html,
        &["500 of 601", "300 of 601 clicks", "omits the other clicks", ">failed<"],
    );
    assert_eq!(html.matches("<figure id=\"click-").count(), 300);
}

#[test]
fn html_shows_a_comparison() {
    let directory = create_run();
    write_episode(&directory, "new/chrome/a", "Clear the history", 0.0);
    write_episode(&directory, "new/chrome/b", "Open a tab", 1.0);
    let html = export_text(&directory, "run --compare-with new", "out.html");
    let expected = ["2 episodes matched: 1 fixed, 1 broken", "Episodes missing from B", "B · "];
    assert_contains(&html, &expected);
}

#[test]
fn comparison_needs_an_html_report() {
    create_run().run("export run --compare-with run -o out.csv").assert_failure(2, ".html");
}

#[test]
fn text_of_both_compared_runs_stays_redacted_text() {
    let directory = TestDirectory::new();
    directory.write("second/deep/a.png", create_png(40, 40, 9));
    let private_path = directory.path("second/deep/notes.txt");
    let text = format!("<script>\"x\" sk-abcdefghijklmnop1234 {}", private_path.display());
    let create_line = |success: bool| -> Value {
        json!({
            "episode": text, "goal": text, "model": text, "instruction": text, "reasoning": text,
            "note": text, "success": success, "executed": [5, 5], "image": "a.png",
        })
    };
    directory.write("first/a.png", create_png(40, 40, 9));
    directory.write_lines("first/t.jsonl", &[create_line(true)]);
    directory.write_lines("second/deep/t.jsonl", &[create_line(false)]);
    let html =
        export_text(&directory, "first/t.jsonl --compare-with second/deep/t.jsonl", "o.html");
    assert_contains(&html, &["&lt;script&gt;", "Broken episodes"]);
    for forbidden in ["<script", "\"x\"", "sk-abc", "deep"] {
        assert!(!html.contains(forbidden), "the report contains {forbidden}");
    }
}

#[test]
fn progress_of_every_format_rises_to_its_total() {
    let directory = create_run();
    let source = score_path(directory.path("run"));
    for extension in ExportFormat::ALL.map(ExportFormat::extension) {
        let reports = Mutex::new(Vec::new());
        let record = |progress| reports.lock().unwrap().push(progress);
        let options = ExportOptions { on_progress: Some(&record), ..ExportOptions::default() };
        let path = directory.path(&format!("out.{extension}"));
        export(&source, &source.step_indices(), &path, OverwritePolicy::Deny, &options).unwrap();
        let reports = reports.into_inner().unwrap();
        assert!(reports.is_sorted_by_key(|report| report.completed), "{extension}: {reports:?}");
        let last = reports.last().unwrap();
        assert!(last.total > 0 && last.completed == last.total, "{extension}: {last:?}");
    }
}

#[test]
fn only_a_harness_that_reads_coord_scale_gets_the_yaml() {
    let directory = create_run();
    for (path, expected) in
        [(directory.path("run"), false), (fixture_path("samples/openapps-run"), true)]
    {
        let fix = Fix::for_group(&score_path(&path), 0, &Space::grid(1000.0)).unwrap();
        assert_eq!(fix.to_string().contains("OpenApps YAML"), expected, "{}", path.display());
    }
}

#[test]
fn episode_with_no_action_stays_in_the_success_rate_of_an_export() {
    let directory = create_run();
    let error = json!({"step_num": 1, "screenshot_file": "1.png", "error": "the VM crashed"});
    directory.write_lines("run/gimp/d/traj.jsonl", &[error]);
    directory.write("run/gimp/d/result.txt", "0");
    directory.run("export run -o out.zip").assert_success();
    let expected = directory.run("episodes run --json").json();
    assert_eq!(expected[3]["action_count"], 0, "{expected}");
    assert_eq!(directory.run("episodes out.zip --json").json(), expected);
}
