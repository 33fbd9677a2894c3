//! Resuming an import gives the same run as loading its files again.

use std::{
    fs,
    io::Write,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
};

use proptest::{prelude::*, sample::Index};
use serde_json::json;
use tapscope::{
    analysis::ScoredRun,
    import::{self, ImportOptions, Importer, Resumed},
    model::{Run, Severity},
};

use crate::support::{TestDirectory, create_png};

const HIT_LINE: &str =
    "{\"size\": [9, 9], \"point\": [1, 1], \"truth\": [1, 1], \"space\": \"pixels\"}\n";

#[derive(Debug, PartialEq)]
enum Change {
    Unchanged,
    Updated(Vec<usize>),
    Reloaded,
}

struct Follower {
    importer: Importer,
    scored_run: ScoredRun,
}

impl Follower {
    fn new(root: &Path) -> Self {
        let importer = Importer::new(import::canonicalize_roots(&[root]), ImportOptions::default());
        let mut follower = Self { importer, scored_run: ScoredRun::default() };
        follower.reload();
        follower
    }

    fn reload(&mut self) {
        let mut run = Run::new(self.importer.roots().into());
        let result = self.importer.read(&mut |batch| {
            run.extend(batch);
            ControlFlow::Continue(())
        });
        let run = if result.is_ok() { run } else { Run::default() };
        self.scored_run = ScoredRun::new(Arc::new(run), Arc::default(), None);
    }

    /// Resumes after `path` changed, and compares the result with a fresh load.
    #[track_caller]
    fn resume(&mut self, path: &Path) -> Change {
        let paths = import::canonicalize_roots(&[path]);
        let change = match self.importer.resume(self.scored_run.imported_run(), &paths) {
            Ok(Resumed::Unchanged) => Change::Unchanged,
            Ok(Resumed::Updated(update)) => Change::Updated(self.scored_run.apply_update(update)),
            Ok(Resumed::ReloadRequired) | Err(_) => {
                self.reload();
                Change::Reloaded
            }
        };
        let run = import::load(self.importer.roots(), self.importer.options()).unwrap_or_default();
        let expected = ScoredRun::new(Arc::new(run), Arc::default(), None);
        let actual = &self.scored_run;
        assert_eq!(actual.run.steps, expected.run.steps);
        assert_eq!(actual.run.diagnostics, expected.run.diagnostics);
        assert_eq!(actual.run.unreadable_input(), expected.run.unreadable_input());
        assert_eq!(actual.run.import_report, expected.run.import_report);
        assert_eq!(actual.run.episodes, expected.run.episodes);
        assert_eq!(format!("{:?}", actual.run.groups), format!("{:?}", expected.run.groups));
        assert_eq!(actual.scores, expected.scores);
        assert_eq!(actual.counts(), expected.counts());
        change
    }

    #[track_caller]
    fn append(&mut self, path: &Path, bytes: impl AsRef<[u8]>) -> Change {
        let mut file = fs::File::options().append(true).create(true).open(path).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        self.resume(path)
    }
}

fn follow_file(content: &str) -> (TestDirectory, PathBuf, Follower) {
    let directory = TestDirectory::new();
    let path = directory.write("t.jsonl", content);
    let follower = Follower::new(&path);
    (directory, path, follower)
}

#[test]
fn appended_rows_can_change_the_inferred_mapping() {
    let (_directory, path, mut follower) =
        follow_file("{\"image\": \"a.png\", \"error\": \"HTTP 500\"}\n");
    let row = "{\"size\": [9, 9], \"pred_px\": [1, 1], \"gt_point\": [1, 1]}\n";
    // The second append completes the sample, and the third is read with the stored mapping.
    for row_count in [1, 250, 1] {
        follower.append(&path, row.repeat(row_count));
    }
    assert_eq!(follower.scored_run.counts().hits, 252);
}

#[test]
fn importer_is_send() {
    let (_directory, _, follower) = follow_file(HIT_LINE);
    let root_count = std::thread::spawn(move || follower.importer.roots().len()).join().unwrap();
    assert_eq!(root_count, 1);
}

#[test]
fn appended_line_changes_one_step_in_place() {
    let (_directory, path, mut follower) = follow_file(&HIT_LINE.repeat(3));
    let address = Arc::as_ptr(&follower.scored_run.run);
    assert_eq!(follower.append(&path, HIT_LINE), Change::Updated(vec![3]));
    assert_eq!(Arc::as_ptr(&follower.scored_run.run), address);
}

#[test]
fn append_does_not_parse_earlier_lines() {
    let table_line = "{\"resolution\": [9, 9], \"pred\": [1, 1], \"space\": \"pixels\"}\n";
    for line in [HIT_LINE, table_line] {
        let (_directory, path, mut follower) = follow_file(&line.repeat(1000));
        // Parsing the overwritten line again would lose its step.
        let damaged_line = "x".repeat(line.len() - 1) + "\n";
        fs::write(&path, line.repeat(500) + &damaged_line + &line.repeat(500)).unwrap();
        let paths = import::canonicalize_roots(&[path]);
        let resumed = follower.importer.resume(&follower.scored_run.run, &paths).unwrap();
        let Resumed::Updated(update) = resumed else { panic!("expected an update: {resumed:?}") };
        assert_eq!(update.changed_indices(), [1000]);
    }
}

#[test]
fn unfinished_line_is_retried() {
    let (_directory, path, mut follower) = follow_file(HIT_LINE);
    assert_eq!(follower.append(&path, &HIT_LINE[..20]), Change::Updated(vec![]));
    assert_eq!(follower.scored_run.run.diagnostics[0].severity, Severity::Incomplete);
    assert_eq!(follower.append(&path, &HIT_LINE[20..]), Change::Updated(vec![1]));
    assert_eq!(follower.scored_run.run.diagnostics, []);
}

#[test]
fn truncated_or_rewritten_file_requires_a_reload() {
    let edited_line = HIT_LINE.replace('9', "8");
    for content in [HIT_LINE.to_owned(), edited_line.repeat(2), edited_line.repeat(3)] {
        let (_directory, path, mut follower) = follow_file(&HIT_LINE.repeat(2));
        fs::write(&path, &content).unwrap();
        assert_eq!(follower.resume(&path), Change::Reloaded, "{content}");
    }
}

#[test]
fn unrelated_paths_change_nothing() {
    let (directory, path, mut follower) = follow_file(HIT_LINE);
    for name in ["other.jsonl", "other.png", "notes.txt"] {
        assert_eq!(follower.resume(&directory.write(name, HIT_LINE)), Change::Unchanged, "{name}");
    }
    assert_eq!(follower.resume(&path), Change::Unchanged);
}

#[test]
fn new_file_is_inserted_in_reading_order() {
    let directory = TestDirectory::new();
    directory.write("run/2.jsonl", HIT_LINE);
    directory.write("run/a/1.jsonl", HIT_LINE);
    let mut follower = Follower::new(&directory.path("run"));
    for (name, index) in [("10.jsonl", 1), ("b/1.jsonl", 3), ("1.jsonl", 0), ("trace.jsonl", 0)] {
        let path = directory.write(&format!("run/{name}"), HIT_LINE);
        assert_eq!(follower.resume(&path), Change::Updated(vec![index]), "{name}");
    }
    assert_eq!(follower.append(&directory.path("run/2.jsonl"), HIT_LINE), Change::Updated(vec![3]));
}

#[test]
fn new_directory_is_read_from_its_own_path() {
    let directory = TestDirectory::new();
    directory.write("run/a/t.jsonl", HIT_LINE);
    let mut follower = Follower::new(&directory.path("run"));
    directory.write("run/b/c/t.jsonl", HIT_LINE);
    assert_eq!(follower.resume(&directory.path("run/b")), Change::Updated(vec![1]));
}

#[test]
fn new_screenshot_is_added_to_a_screenshot_directory() {
    let directory = TestDirectory::new();
    directory.write("run/1.png", create_png(4, 4, 0));
    let mut follower = Follower::new(&directory.path("run"));
    let path = directory.write("run/2.png", create_png(4, 4, 0));
    assert_eq!(follower.resume(&path), Change::Updated(vec![1]));
    assert_eq!(follower.resume(&directory.write("run/t.jsonl", HIT_LINE)), Change::Reloaded);
}

#[test]
fn late_or_replaced_image_updates_the_steps_that_name_it() {
    let directory = TestDirectory::new();
    let lines = [0, 1, 2].map(|index| {
        let after = format!("{}.png", index + 1);
        json!({"image": format!("{index}.png"), "image_after": after, "space": "pixels"})
    });
    let mut follower = Follower::new(&directory.write_lines("t.jsonl", &lines));
    let cases = [
        ("1.png", create_png(4, 4, 0)[..10].to_vec(), vec![0, 1]),
        ("1.png", create_png(4, 4, 0), vec![0, 1]),
        ("1.png", create_png(4, 4, 9), vec![0, 1]),
        ("3.png", create_png(4, 4, 0), vec![2]),
        ("images/0.png", create_png(4, 4, 0), vec![0]),
    ];
    for (name, bytes, indices) in cases {
        assert_eq!(
            follower.resume(&directory.write(name, bytes)),
            Change::Updated(indices),
            "{name}"
        );
    }
}

#[test]
fn side_file_updates_its_episode() {
    let line = "{\"step_num\": 1, \"screenshot_file\": \"1.png\", \"action\": \"pyautogui.click(1, 2)\"}\n";
    let (directory, path, mut follower) = follow_file(line);
    assert_eq!(follower.append(&path, line), Change::Updated(vec![1]));
    assert_eq!(follower.resume(&directory.write("result.txt", "1")), Change::Updated(vec![0, 1]));
    assert_eq!(follower.scored_run.run.episodes[0].episode.success, Some(true));
}

const LINE_SETS: [&[&str]; 4] = [
    &[
        r#"{"image": "a.png", "point": [5, 5], "box": [1, 1, 9, 9], "space": "pixels"}"#,
        r#"{"image": "a.png", "reply": "click(500, 500) é", "truth": [10, 10], "episode": "e"}"#,
        r#"{"image": "bad.png", "point": [1, 1], "model": "m", "latency_ms": NaN}"#,
        r#"{"size": [20, 20], "point": [500, 500], "executed": [10, 10], "model": "m"}"#,
        r#"{"point": [1, 1], "space": "pixels", "coord_scale": 1000}"#,
        r#"{"point": [1, 1], "space": "pixels"} trailing"#,
        r#"{"point": [1]}"#,
        "{broken",
        "",
    ],
    &[
        r#"{"screenshot": "a.png", "pred": [5, 5], "xyxy": [1, 1, 9, 9], "space": "pixels"}"#,
        r#"{"screenshot": "a.png", "pred": [5, 5], "bbox": [9, 9, 2, 2], "space": "pixels"}"#,
    ],
    &[
        r#"{"step_num": 1, "screenshot_file": "a.png", "action": "pyautogui.moveTo(1, 2)"}"#,
        r#"{"step_num": 2, "screenshot_file": "b.png", "action": "pyautogui.click()"}"#,
    ],
    &[
        r#"{"event_id": 1, "type": "tool_call", "tool_name": "mouse_click", "tool_input": "{\"x\": 1, \"y\": 2}"}"#,
        r#"{"event_id": 2, "type": "tool_result", "tool_name": "mouse_click", "screenshot_ref": "a.png"}"#,
    ],
];

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn resuming_at_any_byte_equals_a_fresh_load(
        line_set in prop::sample::select(&[0, 0, 0, 1, 2, 3][..]),
        line_indices in prop::collection::vec(any::<Index>(), 1..12),
        cuts in prop::collection::vec(any::<Index>(), 1..8),
        prefix in prop::sample::select(&["", "\u{feff}"][..]),
        terminator in prop::sample::select(&["\n", "\r\n"][..]),
        root_name in prop::sample::select(&["run", "run/t.jsonl"][..]),
    ) {
        let directory = TestDirectory::new();
        directory.write("run/a.png", create_png(20, 20, 0));
        directory.write("run/bad.png", "not an image");
        directory.write("run/z.jsonl", HIT_LINE);
        let path = directory.write("run/t.jsonl", "");
        let lines = line_indices.iter().map(|index| format!("{}{terminator}", index.get(LINE_SETS[line_set])));
        let content = (prefix.to_owned() + &lines.collect::<String>()).into_bytes();
        let mut offsets: Vec<_> = cuts.iter().map(|cut| cut.index(content.len())).collect();
        offsets.extend([0, content.len()]);
        offsets.sort_unstable();

        let mut follower = Follower::new(&directory.path(root_name));
        for [start, end] in offsets.array_windows() {
            let had_steps = !follower.scored_run.scores.is_empty();
            let change = follower.append(&path, &content[*start..*end]);
            if had_steps && !follower.scored_run.scores.is_empty() {
                prop_assert_ne!(change, Change::Reloaded);
            }
        }
    }
}
