use std::{fs, sync::Arc};

use serde_json::json;
use tapscope::{
    analysis::ScoredRun,
    export,
    export::{ExportOptions, export},
    geometry::{Point, Space, Target},
    import::DEMO,
    model::{Annotation, Annotations},
    overlay,
    overlay::{Role, Stroke, View},
    support::{CancellationToken, file::OverwritePolicy},
};

use crate::support::{TestDirectory, create_png, fixture_path, score_path, score_path_with};

fn describe_outcomes(scored_run: &ScoredRun) -> Vec<String> {
    scored_run
        .step_indices()
        .into_iter()
        .map(|index| scored_run.scored_step(index))
        .map(|scored_step| {
            format!(
                "{:?} {:?} {:?} {}",
                scored_step.outcome,
                scored_step.click(),
                scored_step.step.action.gesture,
                scored_step.step.image.is_some()
            )
        })
        .collect()
}

#[test]
fn an_exported_trace_scores_the_same_as_its_source() {
    let live = score_path_with(
        fixture_path("samples/aiden-live-results"),
        &[fixture_path("samples/aiden-suite")],
    );
    for source in [
        score_path(DEMO),
        score_path(fixture_path("samples/aiden-episode")),
        score_path(fixture_path("samples/aiden-suite")),
        score_path(fixture_path("samples/openapps-run")),
        live,
    ] {
        let mut annotations = Annotations::default();
        annotations.set(
            source.run.steps[1].id,
            Annotation {
                target: Some(Target::Point(Point::new(249.0, 430.0))),
                note: Some("mine".into()),
                ..Annotation::default()
            },
        );
        annotations.set(
            source.run.groups[0].id,
            Annotation { space: Some(Space::grid(1024.0)), ..Annotation::default() },
        );
        for source in [source.rescored(Arc::new(annotations), None), source] {
            let directory = TestDirectory::new();
            export(
                &source,
                &source.step_indices(),
                &directory.path("out.jsonl"),
                OverwritePolicy::Deny,
                &Default::default(),
            )
            .unwrap();
            let reimported = score_path(directory.path("out.jsonl"));
            assert_eq!(describe_outcomes(&reimported), describe_outcomes(&source));
            assert_eq!(reimported.trace_target_counts, source.trace_target_counts);
            assert_eq!(reimported.annotated_target_counts, source.annotated_target_counts);
            assert_eq!(
                reimported.scored_step(1).step.metadata().note,
                source.scored_step(1).step.metadata().note
            );
        }
    }
}

#[test]
fn exports_escape_markup_and_redact_keys_and_directories() {
    let directory = TestDirectory::new();
    let image = directory.write("shots/a.png", create_png(300, 200, 99));
    let hostile = format!(
        "=cmd() <script>alert(1)</script> | [a](b) sk-abcdefghijklmnop1234 {}",
        image.display()
    );
    let line = json!({
        "image": image,
        "instruction": hostile,
        "model": hostile,
        "reply": format!("{hostile}\n```\nclick(5, 5)"),
        "box": [90, 90, 99, 99],
        "space": "pixels",
        "api_key": "word",
    });
    directory.write_lines("t.jsonl", &[line]);
    for name in ["o.html", "o.csv", "o.md", "o.jsonl"] {
        assert_eq!(directory.run(&format!("export t.jsonl -o {name}")).status, 0);
        let text = directory.read(name);
        assert!(text.contains("cmd()"), "{name}: {text}");
        for secret in ["sk-abc", "api_key", directory.path("").to_str().unwrap()] {
            assert!(!text.contains(secret), "{name} contains {secret}");
        }
    }
    let html = directory.read("o.html");
    for forbidden in ["<script", "http:", "https:"] {
        assert!(!html.contains(forbidden), "the report contains {forbidden}");
    }
    assert!(html.contains("data:image/jpeg"), "the report has no screenshot");
    let markdown = directory.read("o.md");
    assert!(markdown.contains(r"&lt;script\>"), "{markdown}");
    assert!(markdown.contains("````text"), "{markdown}");
    let row =
        csv::Reader::from_path(directory.path("o.csv")).unwrap().records().next().unwrap().unwrap();
    assert!(row[2].starts_with("'=cmd()"), "{}", &row[2]);
    assert_eq!(&row[3], "a.png");
}

#[test]
fn annotated_image_has_the_screenshot_size_and_markers() {
    let scored_run = score_path(DEMO);
    let image = export::render_image(&scored_run, &[0]).unwrap();
    assert_eq!(image.dimensions(), (1920, 1080));
    assert_eq!(image.get_pixel(945, 927 - 24).0[..3], Role::Converted.color());
    // The outline is drawn outside the target, whose bottom edge is at 1028.
    assert_eq!(image.get_pixel(1800, 1031).0[..3], Role::Target.color());
}

#[test]
fn output_is_overwritten_only_with_force_and_never_if_it_is_an_input() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(9, 9, 0));
    directory.write_lines("t.jsonl", &[json!({"image": "a.png", "executed": [1, 1]})]);
    directory.write("o.csv", "mine");
    directory.run("export t.jsonl -o o.csv").assert_failure(2, "exists");
    assert_eq!(directory.read("o.csv"), "mine");
    assert_eq!(directory.run("export t.jsonl -o o.csv --force").status, 0);
    directory.run("export t.jsonl -o a.png --force").assert_failure(2, "never changes");
    directory.run("export t.jsonl -o ./t.jsonl --force").assert_failure(2, "never changes");
    directory.run("export t.jsonl -o o.png --step 2").assert_failure(2, "from 1 to 1");
    assert_eq!(fs::read(directory.path("a.png")).unwrap(), create_png(9, 9, 0));
}

#[test]
fn labels_cover_neither_each_other_nor_the_target() {
    let scored_run = score_path(crate::support::get_grounding_run_path());
    for (index, space) in scored_run
        .step_indices()
        .into_iter()
        .flat_map(|index| [(index, Space::PIXELS), (index, Space::grid(1000.0))])
    {
        let scored_step = scored_run.score_step_in(index, space);
        let view = View::from_scale(scored_step.step.size.unwrap(), 0.35);
        let strokes =
            overlay::layout_shapes(&overlay::build_shapes(&scored_step), &view, &|text| {
                6.5 * text.len() as f64
            });
        let mut occupied =
            vec![
                view.screen_rect(
                    scored_step
                        .step
                        .target
                        .as_ref()
                        .unwrap()
                        .bounds(Point::origin(), view.size)
                        .unwrap(),
                ),
            ];
        for label_bounds in strokes.iter().filter_map(|stroke| {
            if let Stroke::Label(_, label_bounds, _) = stroke { Some(label_bounds) } else { None }
        }) {
            let overlap = occupied.iter().find(|other| other.intersects(label_bounds));
            assert_eq!(overlap, None, "step {index}: {label_bounds:?}");
            let visible = view.viewport.inflate(0.01, 0.01);
            assert!(visible.contains_box(label_bounds), "step {index}: {label_bounds:?}");
            occupied.push(*label_bounds);
        }
        assert!(occupied.len() >= 3, "step {index}");
    }
}

#[test]
fn a_cancelled_export_leaves_the_old_file() {
    let (directory, scored_run) = (TestDirectory::new(), score_path(DEMO));
    let (path, cancel) = (directory.write("steps.csv", "old"), CancellationToken::new());
    cancel.cancel();
    let options = ExportOptions { cancellation: cancel, ..ExportOptions::default() };
    assert!(export(&scored_run, &[0], &path, OverwritePolicy::Allow, &options).is_err());
    assert_eq!(directory.read("steps.csv"), "old");
}

#[test]
fn reports_say_how_many_rows_could_not_be_read() {
    let directory = TestDirectory::new();
    let line = json!({"size": [100, 100], "point": [5, 5], "box": [0, 0, 9, 9], "space": "pixels"});
    directory.write("t.jsonl", format!("{line}\n{{damaged\n{line}\n"));
    for name in ["report.md", "report.html"] {
        assert_eq!(directory.run(&format!("export t.jsonl -o {name}")).status, 0);
        assert!(directory.read(name).contains("omit 1 row of the run"), "{name}");
    }
}
