//! Diagnosis from the content of screenshots and from recorded elements.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tapscope::{
    analysis::{EvidenceKind, Verdict, diagnose_group},
    app::Edit,
    geometry::{Point, Size, Space},
    support::ImageSource,
    vision::{FeatureCache, FeatureSource, NoScreenshots, ScreenFeatures},
};

use crate::support::{
    TestDirectory,
    application::TestApplication,
    score_path,
    screens::{create_lines, draw_labels, write_screens, write_untargeted_run},
};

fn diagnose_trace(directory: &TestDirectory) -> Value {
    directory.run("diagnose t.jsonl --json").assert_success().json()
}

#[test]
fn screenshots_decide_a_space_without_targets() {
    for (space, verdict) in
        [("pixels", "right_space"), ("grid:1000+yx", "wrong_space"), ("scale:0.76", "wrong_space")]
    {
        let directory = TestDirectory::new();
        write_untargeted_run(&directory, space);
        let output = diagnose_trace(&directory);
        assert_eq!(output["space"], json!(space.parse::<Space>().unwrap()), "{output:#}");
        assert_eq!(output["verdict"], verdict);
        assert_eq!(output["evidence"], json!(["screenshots", "range"]));
    }
}

#[test]
fn blank_or_unreadable_screenshots_decide_nothing() {
    for content in [draw_labels(Size::new(640, 400), &[]), b"not an image".to_vec()] {
        let directory = TestDirectory::new();
        let clicks = write_screens(&directory, 10);
        let extra = |_| json!({"space": "pixels", "size": [640, 400]});
        directory.write_lines("t.jsonl", &create_lines(&clicks, "ratio:2", extra));
        (0..10).for_each(|index| _ = directory.write(&format!("{index}.png"), &content));
        let output = directory.run("diagnose t.jsonl --json").json();
        assert_eq!(output["verdict"], "undecided", "{output:#}");
    }
}

#[test]
fn screenshots_give_the_initial_guess_in_both_front_ends() {
    let directory = TestDirectory::new();
    let clicks = write_screens(&directory, 10);
    let path = directory.write_lines("t.jsonl", &create_lines(&clicks, "ratio:2", |_| json!({})));
    directory.run("score t.jsonl").assert_failure(2, "the best guess is --space ratio:2,");
    let application = TestApplication::with_run(&directory, &path);
    assert_eq!(application.state().scored_run().group_space(0).space, "ratio:2".parse().unwrap());
}

#[test]
fn marked_target_adds_to_the_screenshots() {
    let directory = TestDirectory::new();
    let clicks = write_screens(&directory, 10);
    let mut lines = create_lines(&clicks, "pixels", |_| json!({"space": "pixels"}));
    // The model chose another control, and by itself this step fits a 0–1000 grid.
    lines[0]["truth"] = json!([clicks[0].x * 0.64, clicks[0].y * 0.4]);
    directory.write_lines("t.jsonl", &lines);
    let output = diagnose_trace(&directory);
    assert_eq!(output["verdict"], "right_space", "{output:#}");
    assert_eq!(output["evidence"], json!(["targets", "screenshots", "range"]));
}

#[test]
fn screenshots_tell_a_harness_error_without_targets() {
    let directory = TestDirectory::new();
    let clicks = write_screens(&directory, 10);
    let lines = create_lines(&clicks, "pixels", |click| json!({"executed": click / 1.25}));
    directory.write_lines("t.jsonl", &lines);
    let output = diagnose_trace(&directory);
    assert_eq!(output["verdict"], "harness_error", "{output:#}");
    assert_eq!(output["execution_error"]["scale"], json!([0.8, 0.8]));
    assert!(output["summary"].as_str().unwrap().contains("display scaling of 125%"), "{output:#}");
}

#[test]
fn harness_that_undid_a_resize_is_not_blamed() {
    let directory = TestDirectory::new();
    let clicks = write_screens(&directory, 10);
    let lines = create_lines(&clicks, "scale:0.76", |click| json!({"executed": click}));
    directory.write_lines("t.jsonl", &lines);
    let output = diagnose_trace(&directory);
    assert_eq!(output["verdict"], "right_space", "{output:#}");
    assert_eq!(output["execution_error"], Value::Null);
    assert_eq!(output["fix"], Value::Null);
}

/// Counts the screenshots that are asked for.
#[derive(Default)]
struct CountingSource {
    cache: FeatureCache,
    load_count: AtomicUsize,
}

impl FeatureSource for CountingSource {
    fn load_features(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        self.load_count.fetch_add(1, Ordering::Relaxed);
        self.cache.load_features(image)
    }
}

#[test]
fn long_run_is_decided_from_sixteen_screenshots() {
    let directory = TestDirectory::new();
    let lines =
        create_lines(&write_screens(&directory, 40), "ratio:2", |_| json!({"space": "pixels"}));
    let source = CountingSource::default();
    let diagnosis =
        diagnose_group(&score_path(directory.write_lines("t.jsonl", &lines)), 0, &source);
    assert_eq!(diagnosis.verdict, Verdict::WrongSpace);
    assert_eq!(source.load_count.into_inner(), 16);
}

#[test]
fn element_that_the_text_names_is_evidence() {
    // Controls tile the screen, so only their labels tell one space from another.
    let get_corner =
        |index: u32| Point::<()>::new((index % 10 * 128).into(), (index / 10 * 80).into());
    let create_element = |index| {
        let min = get_corner(index);
        json!({"name": format!("Item {index}"), "clickable": true, "bounds": [min, [min.x + 128.0, min.y + 80.0]]})
    };
    let elements: Vec<_> = (0..100).map(create_element).collect();
    let create_line = |index: u32| {
        let corner = get_corner(index);
        json!({
            "size": [1280, 800],
            "instruction": format!("Open item {index}"),
            "point": [(corner.x + 64.0) / 1.28, (corner.y + 40.0) / 0.8],
            "space": "pixels",
            "elements": elements,
        })
    };
    let directory = TestDirectory::new();
    let scored_run =
        score_path(directory.write_lines("t.jsonl", &[17, 42, 58, 66, 73].map(create_line)));
    let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
    let suggestion = diagnosis.suggestion().unwrap();
    assert_eq!(suggestion.space, Space::grid(1000.0));
    // Without the labels, five central clicks score about 6.
    assert!(suggestion.score > 20.0, "score {}", suggestion.score);
    assert_eq!(diagnosis.evidence, [EvidenceKind::Elements, EvidenceKind::Range]);
}

#[test]
fn reports_show_the_crops_and_the_fix() {
    let directory = TestDirectory::new();
    write_untargeted_run(&directory, "scale:0.76");
    for name in ["run.html", "run.md"] {
        directory.run(&format!("export t.jsonl -o {name}")).assert_success();
        assert!(directory.read(name).contains("def to_pixels"), "{name}");
    }
    assert_eq!(directory.read("run.html").matches(r#"<figure class="strip">"#).count(), 3);
}

/// A menu whose rows are 24 px apart, with a point target on the first and these `clicks`.
fn write_menu_run(directory: &TestDirectory, clicks: &[[f64; 2]]) -> std::path::PathBuf {
    let rows = [100.0, 124.0, 148.0].map(|y| Point::new(200.0, y));
    directory.write("menu.png", draw_labels(Size::new(1920, 1080), &rows));
    let create_line =
        |click| json!({"image": "menu.png", "point": click, "truth": rows[0], "space": "pixels"});
    directory.write_lines("t.jsonl", &clicks.iter().map(create_line).collect::<Vec<_>>())
}

#[test]
fn click_on_the_neighboring_row_misses_a_point_target_everywhere() {
    let directory = TestDirectory::new();
    let path = write_menu_run(&directory, &[[218.0, 102.0], [200.0, 124.0], [200.0, 80.0]]);
    let rows = directory.run("score t.jsonl --each").stdout;
    let expected_rows = [("Hit", "18 px"), ("Miss", "24 px"), ("Hit", "20 px")];
    assert_eq!(rows.lines().count(), 4, "{rows}");
    for (row, (outcome, distance)) in rows.lines().skip(1).zip(expected_rows) {
        assert!(row.contains(outcome) && row.contains(distance), "{row}");
    }
    assert_eq!(diagnose_trace(&directory)["candidates"][0]["hits"], 2);
    let application = TestApplication::with_run(&directory, &path);
    assert_eq!(application.state().scored_run().counts().hits, 2);
}

#[test]
fn click_on_another_recorded_element_misses_a_point_target() {
    let create_row = |y: u32| json!({"clickable": true, "bounds": [[100, y], [300, y + 24]]});
    let line = json!({
        "size": [1920, 1080],
        "point": [200, 124],
        "truth": [200, 100],
        "space": "pixels",
        "elements": [create_row(88), create_row(112)],
    });
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &[line]));
    let actual = scored_run.scored_step(0).describe_distance();
    assert_eq!(actual.as_deref(), Some("24 px, on another control"));
}

#[test]
fn suggestion_that_is_requested_early_is_applied_once_it_is_ready() {
    let directory = TestDirectory::new();
    write_untargeted_run(&directory, "ratio:2");
    let mut application = TestApplication::with_run(&directory, &directory.path("t.jsonl"));
    application
        .execute_all([Edit::SetNote("outdates the diagnosis".into()), Edit::ApplySuggestion]);
    assert_eq!(application.state().scored_run().group_space(0).space, "ratio:2".parse().unwrap());
}

#[test]
fn run_without_targets_has_no_hit_rate() {
    let directory = TestDirectory::new();
    let lines = [[5, 5], [500, 5]]
        .map(|point| json!({"size": [99, 99], "point": point, "space": "pixels"}));
    directory.write_lines("t.jsonl", &lines);
    let output = directory.run("score t.jsonl").stdout;
    assert!(!output.contains("0.0%"), "{output}");
}
