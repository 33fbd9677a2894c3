//! The journals in the data directory, and their compatibility with store version 1.

use std::{collections::HashSet, fs};

use serde_json::{Value, json};
use tapscope::{
    endpoint::{Api, Endpoint},
    geometry::{Point, Size, Space, Target, rect_from_corners},
    import::DEMO,
    model::{Annotation, Annotations},
    store::{AnnotationStore, Change, Profile, Store, Stored},
};

use crate::support::{TestDirectory, fixture_path, json_lines_file, score_path};

fn create_note(text: &str) -> Annotation {
    Annotation { note: Some(text.into()), ..Annotation::default() }
}

fn create_store(directory: &TestDirectory) -> Store {
    Store { directory: directory.path("") }
}

#[track_caller]
fn load_version_1<T: Stored>() -> std::collections::BTreeMap<String, T> {
    let loaded = Store { directory: fixture_path("store-v1") }.load::<T>();
    assert_eq!(loaded.diagnostics, []);
    loaded.content
}

/// One target of each variant, with its stored form.
fn create_targets() -> [(Target, &'static str); 5] {
    let corners = [1.0, 2.0, 3.0, 4.0];
    let vertices = [[0.0, 0.0], [9.0, 0.0], [0.0, 9.0]].map(Point::from);
    [
        (Target::Absent, r#""nowhere""#),
        (
            Target::from_box(rect_from_corners(corners)),
            r#"{"boxes":[{"min":[1.0,2.0],"max":[3.0,4.0]}]}"#,
        ),
        (Target::Point(Point::new(5.0, 6.0)), r#"{"spot":[5.0,6.0]}"#),
        (Target::Polygon(vertices.into()), r#"{"polygon":[[0.0,0.0],[9.0,0.0],[0.0,9.0]]}"#),
        (
            Target::Normalized(rect_from_corners(corners)),
            r#"{"normalized":{"min":[1.0,2.0],"max":[3.0,4.0]}}"#,
        ),
    ]
}

fn create_version_1_annotation() -> Annotation {
    Annotation {
        response: Some("(1, 2)".into()),
        size: Some(Size::new(4, 3)),
        space: Some(Space::grid(1000.0)),
        is_excluded: true,
        target: Some(Target::Absent),
        ..create_note("Look here")
    }
}

#[test]
fn version_1_annotations_load() {
    let annotations = load_version_1::<Annotation>();
    assert_eq!(annotations["0000000000000001"], create_version_1_annotation());
    let actual: Vec<_> = annotations.into_values().map(|annotation| annotation.target).collect();
    assert_eq!(actual, create_targets().map(|(target, _)| Some(target)));
}

#[test]
fn version_1_profiles_load() {
    let profiles = load_version_1::<Profile>();
    assert_eq!(profiles.keys().collect::<Vec<_>>(), ["lab"]);
    assert_eq!(profiles["lab"].space.to_string(), "scale:0.7583,0.7583+offset:0,-30");
}

#[test]
fn version_1_endpoints_load() {
    let endpoint = &load_version_1::<Endpoint>()["local"];
    assert_eq!(endpoint.api, Api::OpenaiChat);
    assert_eq!(endpoint.extra["temperature"], json!(0));
}

#[test]
fn version_1_evaluation_run_loads() {
    assert_eq!(score_path(fixture_path("store-v1/runs/eval")).counts().hits, 1);
}

#[test]
fn annotation_is_written_as_version_1() {
    let directory = TestDirectory::new();
    let annotation = Annotation {
        overridden_spaces: Some(vec![None, Some(Space::PIXELS)]),
        case: Some("c".into()),
        is_deleted: true,
        ..create_version_1_annotation()
    };
    create_store(&directory).put("01", Some(annotation)).unwrap();
    let expected = concat!(
        r#"{"version":1,"name":"01","set":{"target":"nowhere","note":"Look here","#,
        r#""reply":"(1, 2)","size":[4,3],"space":"grid:1000","left_out":true,"#,
        r#""overridden_spaces":[null,"pixels"],"case":"c","deleted":true,"labels":null}}"#,
        "\n",
    );
    assert_eq!(directory.read("marks.jsonl"), expected);
}

#[test]
fn targets_are_written_as_version_1() {
    for (target, expected) in create_targets() {
        assert_eq!(serde_json::to_string(&target).unwrap(), expected);
    }
}

#[test]
fn profile_and_its_deletion_are_written_as_version_1() {
    let directory = TestDirectory::new();
    let store = create_store(&directory);
    store.put("lab", Some(Profile { space: Space::grid(1000.0) })).unwrap();
    store.put::<Profile>("lab", None).unwrap();
    let expected = [
        r#"{"version":1,"name":"lab","set":{"space":"grid:1000"}}"#,
        r#"{"version":1,"name":"lab","set":null}"#,
    ];
    assert_eq!(directory.read("profiles.jsonl").lines().collect::<Vec<_>>(), expected);
}

/// Anchors contain paths, so this pins their field names and their path-independent hashes.
#[test]
fn anchors_are_written_as_version_1() {
    let directory = TestDirectory::new();
    let step = json!({"id": "a", "point": [1, 2], "size": [40, 30], "box": [0, 0, 9, 9]});
    let run = score_path(directory.write_lines("t.jsonl", &[step])).run;
    let mut annotations = Annotations::default();
    annotations.set(run.steps[0].id.0, create_note("x"));
    annotations.set(run.id().0, Annotation::with_run_space(Some(Space::PIXELS), &run));
    let changed_ids = HashSet::from([run.steps[0].id.0, run.id().0]);
    AnnotationStore::new(create_store(&directory)).save(&run, &annotations, &changed_ids).unwrap();

    let records = json_lines_file(directory.path("marks.jsonl"));
    let find_anchor = |name| records.iter().find_map(|record| record["set"].get(name)).unwrap();
    let source = run.steps[0].origin.source.to_str();
    let expected_step_anchor = json!({
        "location": run.steps[0].id.0,
        "source": source,
        "content": "3529538681e71cb6",
        "occurrence": 0,
        "screenshot": null,
        "geometry": "ecc89bd01240f4cd",
    });
    assert_eq!(*find_anchor("step_anchor"), expected_step_anchor);
    let expected_run_anchor = json!({
        "root": run.roots[0].to_str(),
        "revision": 1,
        "fingerprints": {"fc7ff9ab93b8fcaa": run.groups[0].id.0},
    });
    assert_eq!(*find_anchor("run_anchor"), expected_run_anchor);
}

#[test]
fn stored_ids_are_stable() {
    let run = score_path(DEMO).run;
    assert_eq!(run.id().0.to_string(), "02b08edfd9b51dab");
    assert_eq!(run.groups[0].id.0.to_string(), "e96b259052a1a54b");
    assert_eq!(run.steps[0].id.0.to_string(), "70b58b57ce1292dc");
}

#[test]
fn step_ids_are_stable_when_lines_are_added() {
    let directory = TestDirectory::new();
    let load_step_ids = |lines: &[Value]| -> Vec<_> {
        let run = score_path(directory.write_lines("t.jsonl", lines)).run;
        run.steps.iter().map(|step| step.id).collect()
    };
    let create_line = |coordinate: u32| json!({"point": [coordinate, coordinate]});
    let before = load_step_ids(&[1, 1].map(create_line));
    let after = load_step_ids(&[2, 1, 1, 1].map(create_line));
    assert_ne!(before[0], before[1]);
    assert_eq!(before, after[1..3]);
}

#[test]
fn concurrent_writes_are_merged() {
    const WRITE_COUNT: usize = 40;
    let directory = TestDirectory::new();
    let store = &Store { directory: directory.path("data") };
    let edits = [create_note("first"), Annotation { is_excluded: true, ..Annotation::default() }];
    std::thread::scope(|scope| {
        for (writer_index, edit) in edits.into_iter().enumerate() {
            scope.spawn(move || {
                for index in 0..WRITE_COUNT {
                    store.put(&format!("{writer_index} {index}"), Some(create_note("x"))).unwrap();
                }
                let change = Change {
                    name: "shared".into(),
                    before: Some(Annotation::default()),
                    after: Some(edit),
                };
                store.save_changes(&[change]).unwrap();
            });
        }
    });
    let annotations = store.load::<Annotation>().content;
    assert_eq!(annotations.len(), 2 * WRITE_COUNT + 1);
    assert_eq!(annotations["shared"], Annotation { is_excluded: true, ..create_note("first") });
}

#[test]
fn append_preserves_truncated_corrupt_or_newer_journal() {
    let directory = TestDirectory::new();
    let store = create_store(&directory);
    let journal = fs::read_to_string(fixture_path("store-v1/marks.jsonl")).unwrap();
    let truncated = (0..journal.len()).step_by(23).map(|end| journal[..end].to_owned());
    let prefixed =
        ["garbage", r#"{"version": 2, "shape": []}"#].map(|line| format!("{line}\n{journal}"));
    for text in truncated.chain(prefixed) {
        directory.write("marks.jsonl", &text);
        let before = store.load::<Annotation>();
        store.put("ff", Some(create_note("new"))).unwrap();
        let after = store.load::<Annotation>();
        let actual = directory.read("marks.jsonl");
        assert!(actual.starts_with(&text), "expected prefix {text:?}, got {actual:?}");
        assert_eq!(after.content.len(), before.content.len() + 1, "{text}");
        assert_eq!(after.diagnostics, before.diagnostics, "{text}");
    }
}

#[test]
fn skipped_entry_is_reported_with_line_and_reason() {
    let cases = [
        (r#"{"version": 2, "shape": []}"#, "line 2: a newer tapscope"),
        ("garbage", "line 2: invalid JSON at column 1"),
        (r#"{"version": 1}"#, "line 2: invalid entry: missing field `name`"),
    ];
    let directory = TestDirectory::new();
    for (line, expected) in cases {
        directory.write("marks.jsonl", format!("\n{line}\n"));
        let message = create_store(&directory).load::<Annotation>().diagnostics[0].to_string();
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn score_uses_annotations_only_with_marks_flag() {
    let directory = TestDirectory::new();
    let annotation = Annotation { space: Some(Space::grid(1000.0)), ..Annotation::default() };
    let store = Store { directory: directory.path(".data") };
    store.put(&score_path(DEMO).run.id().to_string(), Some(annotation)).unwrap();
    assert_eq!(directory.run("score --demo --json").json()["hits"], 4);
    assert_eq!(directory.run("score --demo --marks --json").json()["hits"], 12);
}
