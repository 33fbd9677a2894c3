//! Aiden's and OpenApps's runs, against their `expected.json`.

use std::{fs, path::Path, sync::Arc};

use serde_json::{Value, json};
use tapscope::vision::FeatureCache;
use tapscope::{
    analysis::{Anomaly, ExecutionMismatch, Outcome, ScoredRun, Verdict, diagnose_run},
    geometry::{Point, Size, Space, Target, rect_from_corners},
    model::{Annotation, Annotations, Element},
    support::ImageSource,
};

use crate::support::{
    TestDirectory, create_png, fixture_path, from, json_file, score_path, score_path_with,
};

/// The distance, in pixels, that rounding both coordinates can add.
const ROUNDING_TOLERANCE: f64 = 0.71;

fn read_expected(sample: &str, list_key: &str) -> Vec<Value> {
    from(&json_file(fixture_path(&format!("samples/{sample}/expected.json")))[list_key])
}

/// Rescores the run with each action's `target[box_key]` as an annotation.
fn annotate_targets(scored_run: &ScoredRun, actions: &[Value], box_key: &str) -> ScoredRun {
    let mut annotations = Annotations::default();
    for (step, action) in scored_run
        .run
        .steps
        .iter()
        .filter(|step| step.is_counted)
        .zip(actions)
        .filter(|(_, action)| !action["target"].is_null())
    {
        annotations.set(
            step.id,
            Annotation {
                target: Some(Target::from_box(rect_from_corners(from(&action["target"][box_key])))),
                size: Some(Size::new(498, 1080)),
                ..Annotation::default()
            },
        );
    }
    scored_run.rescored(Arc::new(annotations), None)
}

#[track_caller]
fn assert_near<P>(actual: Option<&Point<P>>, expected: &Value, tolerance: f64) {
    if !expected.is_null() {
        assert!(
            actual.unwrap().distance_to(from::<[f64; 2]>(expected).into()) <= tolerance,
            "{actual:?} is not {expected}"
        );
    }
}

#[track_caller]
fn assert_image(actual: Option<&ImageSource>, expected: &Value) {
    match expected.as_str() {
        Some(expected_path) => {
            let path = actual.expect(expected_path).path();
            let suffix = expected_path.trim_start_matches("../");
            assert!(path.ends_with(suffix), "{} does not end with {suffix}", path.display());
        }
        None => assert_eq!(actual.map(ImageSource::path), None),
    }
}

#[test]
fn aiden_episodes_match_the_expected_steps() {
    let unannotated = score_path(fixture_path("samples/aiden-episode"));
    let actions = read_expected("aiden-episode", "actions");
    let annotated = annotate_targets(&unannotated, &actions, "box_px");
    assert_eq!(unannotated.run.counted_step_count(), actions.len());
    assert_eq!(unannotated.run.episodes.len(), 2);
    assert_eq!(annotated.annotated_target_counts.steps, 11);
    for (number, action) in (1..).zip(&actions) {
        let index = unannotated.run.find_step(number).unwrap();
        let scored_step = unannotated.scored_step(index);
        let step = &*scored_step.step;
        assert_eq!(json!(step.line), action["tool_call_line"]);
        assert_eq!(json!(step.size), action["size"]);
        assert_eq!(json!(step.failure.as_ref().map(|failure| failure.message())), action["error"]);
        assert_eq!(
            scored_step.resolved_space.space,
            action["stated_space"].as_str().unwrap().parse().unwrap()
        );
        assert_image(step.image.as_ref(), &action["screenshot"]);
        assert_image(step.metadata().image_after.as_ref(), &action["screenshot_after"]);
        assert_near(step.action.points.first(), &action["stated"], 0.0);
        assert_near(scored_step.normalized().first(), &action["converted"], 1e-6);
        assert_near(scored_step.executed.first(), &action["pixel"], ROUNDING_TOLERANCE);
        let outcome = annotated.scores[index].outcome;
        assert_eq!(
            json!(outcome.is_scored().then_some(outcome == Outcome::Hit)),
            action["hit"],
            "{action}"
        );
    }
    let episode = unannotated.run.steps[0].origin.episode.clone().unwrap();
    assert_eq!(episode.goal.as_deref(), Some("Set an alarm for eight called Swim"));
    assert_eq!(episode.success, Some(true));
}

#[test]
fn only_the_missed_save_leaves_the_screen_unchanged() {
    let scored_run = score_path(fixture_path("samples/aiden-episode"));
    assert_eq!(
        scored_run.find_unchanged_steps(&[1, 2, 3, 4, 5, 6, 7, 8], &ImageSource::decode),
        [6]
    );
}

#[test]
fn one_rejected_call_does_not_trigger_a_space_suggestion() {
    for diagnosis in
        diagnose_run(&score_path(fixture_path("samples/aiden-episode")), &FeatureCache::default())
    {
        assert_eq!(diagnosis.suggestion().map(|suggestion| suggestion.space), None);
    }
}

#[test]
fn aiden_suite_matches_the_expected_targets() {
    let scored_run = score_path(fixture_path("samples/aiden-suite"));
    for (step, task) in scored_run.run.steps.iter().zip(read_expected("aiden-suite", "tasks")) {
        let [x1, x2, y1, y2] = from(&task["target"]["bounds"]);
        assert_eq!(json!(step.external_id), task["task"]);
        assert_eq!(json!(step.size), task["size"]);
        assert_eq!(step.target, Some(Target::Normalized(rect_from_corners([x1, y1, x2, y2]))));
        for probe in task["probes"].as_array().unwrap() {
            assert_eq!(
                json!(step.target.as_ref().unwrap().contains(from(&probe["stated"]), step.size)),
                probe["hit"]
            );
        }
    }
    assert_eq!(scored_run.scores.len(), 6);
}

#[test]
fn aiden_live_results_score_the_same_with_their_suite_and_without() {
    let results = fixture_path("samples/aiden-live-results");
    let standalone = score_path(&results);
    let joined =
        score_path_with(&results, &[fixture_path("samples/aiden-suite/perception_demo.json")]);
    let shape_count = tapscope::overlay::build_shapes(&standalone.scored_step(0)).len();
    assert!(shape_count >= 2, "a step without a size has {shape_count} shapes");
    assert_eq!(standalone.counts(), joined.counts());
    assert_eq!(joined.counts().timeouts, 1);
    assert_eq!(joined.counts().protocol_failures, 1);
    for action in read_expected("aiden-live-results", "actions") {
        let index = joined
            .run
            .steps
            .iter()
            .position(|step| step.origin.source.ends_with(action["file"].as_str().unwrap()))
            .unwrap();
        let scored_step = joined.scored_step(index);
        assert_eq!(json!(scored_step.outcome == Outcome::Hit), action["hit"]);
        assert_eq!(json!(scored_step.step.size), action["size"]);
        assert_image(scored_step.step.image.as_ref(), &action["screenshot"]);
        assert_near(scored_step.normalized().first(), &action["converted"], 1e-6);
        assert_near(scored_step.pixels().first(), &action["pixel"], ROUNDING_TOLERANCE);
    }
}

#[test]
fn openapps_runs_match_the_expected_steps() {
    let unannotated = score_path(fixture_path("samples/openapps-run"));
    let actions = read_expected("openapps-run", "actions");
    let annotated = annotate_targets(&unannotated, &actions, "bbox_xyxy");
    assert_eq!(unannotated.scores.len(), actions.len());
    for (index, action) in actions.iter().enumerate() {
        let scored_step = annotated.scored_step(index);
        let clicked_element =
            Element::find_at(scored_step.step.elements(), scored_step.click().unwrap());
        assert_image(scored_step.step.image.as_ref(), &action["screenshot"]);
        assert_near(scored_step.step.action.points.first(), &action["stated"], 0.0);
        assert_near(scored_step.executed.first(), &action["converted"], 0.0);
        assert_eq!(json!(clicked_element.map(|element| &element.id)), action["mark_under_point"]);
        assert_eq!(json!(scored_step.outcome == Outcome::Hit), action["hit"]);
    }
}

#[test]
fn openapps_runs_match_the_expected_episodes() {
    let run = score_path(fixture_path("samples/openapps-run")).run;
    let experiments = read_expected("openapps-run", "experiments");
    assert_eq!(run.episodes.len(), experiments.len());
    for (span, experiment) in run.episodes.iter().zip(experiments) {
        let origin = &run.steps[span.step_range.start].origin;
        let episode = origin.episode.as_ref().unwrap();
        assert_eq!(json!(episode.goal), experiment["goal"]);
        assert_eq!(json!(episode.success), experiment["success"]);
        assert_eq!(
            origin.space.unwrap().coord_scale(),
            Some(experiment["coord_scale_effective"].as_f64().unwrap_or(0.0))
        );
    }
}

#[test]
fn openapps_grid_is_suggested_without_targets() {
    let scored_run = score_path(fixture_path("samples/openapps-run"));
    assert_eq!(Anomaly::detect(&scored_run, 1, &Default::default()), Some(Anomaly::NoElement));
    let suggested_spaces: Vec<_> = diagnose_run(&scored_run, &FeatureCache::default())
        .iter()
        .filter(|diagnosis| diagnosis.is_untargeted)
        .filter_map(|diagnosis| Some(diagnosis.suggestion()?.space))
        .collect();
    assert!(suggested_spaces.contains(&Space::grid(1000.0)), "{suggested_spaces:?}");
}

#[test]
fn openapps_grid_is_diagnosed_with_targets() {
    let unannotated = score_path(fixture_path("samples/openapps-run"));
    let actions = read_expected("openapps-run", "actions");
    let diagnosis = &diagnose_run(
        &annotate_targets(&unannotated, &actions, "bbox_xyxy"),
        &FeatureCache::default(),
    )[0];
    assert_eq!(diagnosis.verdict, Verdict::WrongSpace);
    assert_eq!(diagnosis.space, Some(Space::grid(1000.0)));
}

/// Copies the second OpenApps experiment to `run`, except `excluded_names`.
fn copy_experiment(directory: &TestDirectory, excluded_names: &[&str]) {
    let run = fixture_path("samples/openapps-run/2027-01-04_22-48-48-demo");
    let experiment = fs::read_dir(&run)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap();
    for path in fs::read_dir(experiment)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([run.join("config.yaml")])
    {
        let name = path.file_name().unwrap().to_str().unwrap();
        if !excluded_names.contains(&name) {
            directory.write(&format!("run/{name}"), fs::read(&path).unwrap());
        }
    }
}

#[test]
fn openapps_falls_back_to_pickles_without_exposing_the_api_key() {
    let directory = TestDirectory::new();
    copy_experiment(&directory, &["experiment.log", "config.yaml"]);
    let scored_run = score_path(directory.path("run"));
    let step = &scored_run.run.steps[2];
    assert_eq!(scored_run.scores.len(), 3);
    assert_eq!(scored_run.scored_step(2).executed[0].to_array(), [499.0, 683.0]);
    assert_eq!(step.origin.model.as_deref(), Some("demo-unscaled"));
    let record = step.record.read(Path::new("")).unwrap().to_string();
    assert!(!record.contains("not-a-real-key"), "{record}");
}

#[test]
fn openapps_leaves_positional_clicks_unscaled_and_names_elements_by_id() {
    let directory = TestDirectory::new();
    copy_experiment(&directory, &[]);
    directory.write(
        "run/config.yaml",
        directory.read("run/config.yaml").replace("coord_scale: null", "coord_scale: 1000"),
    );
    let log = directory
        .read("run/experiment.log")
        .replace("mouse_click(x=734, y=378)", "mouse_click(734, 378)");
    let log = log.replace('\n', " \r\n");
    directory.write(
        "run/experiment.log",
        log.replace("click(point='(265,378)')", "click('12')")
            .replace("mouse_click(x=265, y=378)", "click('12')"),
    );
    let scored_run = score_path(directory.path("run"));
    assert_eq!(ExecutionMismatch::detect(&scored_run, 0), Some(ExecutionMismatch::Unscaled));
    assert_eq!(scored_run.run.steps[1].action.details().element.as_deref(), Some("12"));
    let findings = &diagnose_run(&scored_run, &FeatureCache::default())[0].findings;
    let expected = "never scales a positional click";
    assert!(findings.iter().any(|finding| finding.to_string().contains(expected)), "{findings:?}");
}

#[test]
fn openapps_log_is_parsed_with_any_line_ending() {
    let directory = TestDirectory::new();
    copy_experiment(&directory, &[]);
    let log = directory.read("run/experiment.log");
    let expected_output = directory.run("score run --each --json").stdout;
    for ending in ["\r", "\r\n", "\r\r\n"] {
        directory.write("run/experiment.log", log.replace('\n', ending));
        assert_eq!(directory.run("score run --each --json").stdout, expected_output, "{ending:?}");
    }
}

#[test]
fn device_scale_factor_is_applied_and_reported() {
    let directory = TestDirectory::new();
    copy_experiment(&directory, &[]);
    directory.write("run/screenshot_step_0.png", create_png(2560, 1440, 200));
    let scored_run = score_path(directory.path("run"));
    assert_eq!(scored_run.scored_step(0).executed[0].to_array(), [1468.0, 756.0]);
    let message = &scored_run.run.diagnostics[0].message;
    assert!(message.contains("2 times the 1280×720 viewport"), "{message}");
}

#[test]
fn first_aiden_adapter_predicts_pixels_of_a_downscaled_frame() {
    let directory = TestDirectory::new();
    let predicted = json!({"type": "tap", "point": {"x": 1279, "y": 0}});
    let normalized = json!({"type": "tap", "point": {"x": 1000, "y": 0}});
    let metadata = json!({
        "tool": "touch_gesture",
        "image_width": 1280,
        "image_height": 720,
        "source_width": 1920,
        "source_height": 1080,
        "pixel_input": predicted,
        "normalized_input": normalized,
    });
    let events = [
        json!({"event_id": "1", "type": "visual_coordinate_mapping", "metadata": metadata}),
        json!({
            "event_id": "2",
            "type": "tool_call",
            "tool_name": "touch_gesture",
            "tool_input": predicted.to_string(),
        }),
    ];
    for path in [
        directory.write_lines("a/events.jsonl", &events),
        directory.write(
            "b/episode.json",
            format!("{:#}", json!({"id": "ep", "user_goal": "Go", "events": events})),
        ),
    ] {
        let scored_run = score_path(path);
        assert_eq!(scored_run.scored_step(0).converted[0].to_array(), [1919.0, 0.0]);
        assert_eq!(scored_run.scored_step(0).executed[0].to_array(), [1919.0, 0.0]);
    }
}
