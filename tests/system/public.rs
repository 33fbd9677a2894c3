//! Import, scoring and export of the public datasets, checked against their `expected.json`.

use std::path::{Path, PathBuf};

use serde_json::json;
use tapscope::vision::FeatureCache;
use tapscope::{
    analysis::{ScoredRun, SpaceSource, Verdict, diagnose_run},
    export::export,
    geometry::Space,
    support::file::OverwritePolicy,
};

use crate::{
    datasets::{dataset_path, read_expected_results, score_dataset},
    support::{self, TestDirectory, score_path},
};

const AGENTNET_RUN: &str = "agentnetbench/s_7f27a11115e596eb.json";
const CUA_RUN: &str = "cua/2025-09-14_claude-opus-4-20_023639_17ab/";
/// Its tool definition declares a display size that differs from its screenshots'.
const CUA_MISMATCHED_DISPLAY_RUN: &str = "cua/2025-09-14_claude-opus-4-20_011013_b66b/";
/// Number of columns in a CSV export of version 0.1.0.
const RELEASED_CSV_COLUMN_COUNT: usize = 27;

#[test]
#[ignore = "needs the public datasets"]
fn hit_counts_match_the_published_ones_except_for_edges_and_polygons() {
    let expected_results = read_expected_results();
    let mut datasets = expected_results.as_object().unwrap().clone();
    datasets.retain(|_, expected| expected["hits_publisher"].is_number());
    assert_eq!(datasets.len(), 7);
    for (name, expected) in &datasets {
        let scored_run = score_dataset(name);
        let expected_hits = expected
            .get("hits_with_repaired_polygons_refusals_as_misses")
            .unwrap_or(&expected["hits_pred_in_box_inclusive"]);
        assert_eq!(scored_run.scores.len(), expected["samples"], "step count of {name}");
        assert_eq!(scored_run.counts().hits, *expected_hits, "hit count of {name}");
        let is_disputed = *expected_hits != expected["hits_publisher"];
        assert_eq!(scored_run.describe_disputes().is_some(), is_disputed, "disputes of {name}");

        let expected_steps = expected["first"].as_array().unwrap();
        for (step, expected_step) in scored_run.run.steps.iter().zip(expected_steps) {
            let image_name = step.image_name.as_ref().unwrap();
            let expected_suffix = expected_step["image"].as_str().unwrap();
            assert!(image_name.ends_with(expected_suffix), "{name}: image {image_name}");
            assert_eq!(json!(step.size), expected_step["size"], "size in {name}");
            let point = json!(step.action.primary_point());
            assert_eq!(point, expected_step["raw_point"], "point in {name}");
        }
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn rescoring_gives_the_expected_hit_count_in_each_space() {
    let spaces_by_key = [
        ("pixels", "0"),
        ("unit", "1"),
        ("grid1000", "1000"),
        ("grid999", "999"),
        ("grid1024", "1024"),
        ("smart_resize_28_max12845056", "qwen2.5-vl"),
        ("smart_resize_28_max1003520", "qwen2.5-vl-transformers"),
    ];
    let expected_results = read_expected_results();
    for name in ["mai-ui/screenspot-pro.jsonl", "mai-ui/screenspot-v2.json"] {
        let scored_run = score_dataset(name);
        assert_eq!(scored_run.trace_space(0).space, Space::grid(1000.0), "{name}");
        assert_eq!(scored_run.trace_space(0).source, SpaceSource::Implied, "{name}");
        for (key, space) in spaces_by_key {
            let annotations = scored_run.annotations.clone();
            let rescored = scored_run.rescored(annotations, Some(space.parse().unwrap()));
            let expected_hits = &expected_results[name]["hits_raw_by_space"][key];
            assert_eq!(rescored.counts().hits, *expected_hits, "{name} in {space}");
        }
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn every_annotation_has_a_target_and_a_size() {
    let expected_results = read_expected_results();
    for name in
        ["annotations/screenspot-pro/", "annotations/screenspot-v2/", "annotations/osworld-g/"]
    {
        let scored_run = score_dataset(name);
        let steps = scored_run.run.steps.iter();
        let complete_steps = steps.filter(|step| step.target.is_some() && step.size.is_some());
        assert_eq!(complete_steps.count(), expected_results[name]["samples"], "{name}");
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn images_are_resolved_relative_to_the_predictions() {
    let scored_run = score_dataset("mai-ui/osworld-g.jsonl");
    assert_eq!(scored_run.run.steps.iter().filter(|step| step.image.is_some()).count(), 16);
}

struct Trajectory {
    name: &'static str,
    step_count: usize,
    /// The step whose screenshot is checked.
    step_index: usize,
    image_suffix: &'static str,
}

const TRAJECTORIES: [Trajectory; 5] = [
    Trajectory { name: AGENTNET_RUN, step_count: 9, step_index: 1, image_suffix: "_3.png" },
    Trajectory {
        name: "osworld-traj/traj.jsonl",
        step_count: 28,
        step_index: 1,
        image_suffix: "step_1_20250130@092257.png",
    },
    Trajectory {
        name: CUA_RUN,
        step_count: 1,
        step_index: 0,
        image_suffix: "screenshot_after.png",
    },
    Trajectory {
        name: CUA_MISMATCHED_DISPLAY_RUN,
        step_count: 1,
        step_index: 0,
        image_suffix: "screenshot_after.png",
    },
    Trajectory {
        name: "midscene/android-booking.json",
        step_count: 16,
        step_index: 0,
        image_suffix: "android-booking.json",
    },
];

#[test]
#[ignore = "needs the public datasets"]
fn trajectory_steps_use_the_screenshot_that_the_model_saw() {
    let expected_results = read_expected_results();
    for Trajectory { name, step_count, step_index, image_suffix } in TRAJECTORIES {
        let scored_run = score_dataset(name);
        assert_eq!(scored_run.run.counted_step_count(), step_count, "step count of {name}");
        let index = scored_run.run.find_step(step_index + 1).unwrap();
        let image = scored_run.run.steps[index].image.as_ref().unwrap();
        assert!(image.path().to_str().unwrap().ends_with(image_suffix), "{name}: {image:?}");
        let image_size = json!(image.decode().unwrap().size());
        assert_eq!(image_size, expected_results[name]["image_size"], "image size of {name}");
    }
}

/// Returns the step's executed point, or else its predicted point.
fn get_recorded_point(scored_run: &ScoredRun, index: usize) -> Option<[f64; 2]> {
    let scored_step = scored_run.scored_step(index);
    match scored_step.executed.first() {
        Some(point) => Some(point.to_array()),
        None => scored_step.step.action.primary_point().map(Into::into),
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn trajectory_points_are_imported_in_order() {
    let expected_results = read_expected_results();
    for Trajectory { name, .. } in TRAJECTORIES {
        let scored_run = score_dataset(name);
        let indices = scored_run.step_indices().into_iter();
        let mut points = indices.filter_map(|index| get_recorded_point(&scored_run, index));
        for entry in expected_results[name]["first_points"].as_array().unwrap() {
            let expected: [f64; 2] = support::from(&entry["point"]);
            assert!(points.any(|point| point == expected), "{name} lacks {entry}");
        }
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn agentnet_trajectory_is_scored_against_its_targets() {
    assert_eq!(score_dataset(AGENTNET_RUN).counts().hits, 8);
}

#[test]
#[ignore = "needs the public datasets"]
fn mismatched_display_size_is_reported() {
    let path = dataset_path(CUA_MISMATCHED_DISPLAY_RUN);
    let directory = TestDirectory::new();
    let output = support::CommandOutput::capture(directory.command("diagnose").arg(path), b"");
    assert!(output.stdout.contains("1024×768 display"), "{output:#?}");
}

#[test]
#[ignore = "needs the public datasets"]
fn predictions_on_an_unrecorded_crop_yield_no_space() {
    let diagnoses = diagnose_run(&score_path(dataset_path("dimo-gui")), &FeatureCache::default());
    assert_eq!(diagnoses.len(), 2);
    for diagnosis in &diagnoses {
        assert_eq!(diagnosis.verdict, Verdict::BadGrounding);
        assert_eq!(diagnosis.space, None);
    }
}

/// Exports each dataset as `file_name`, and calls `check` with its name, its run and the export.
fn check_each_export(file_name: &str, check: impl Fn(&str, &ScoredRun, &Path)) {
    let expected_results = read_expected_results();
    let names = expected_results.as_object().unwrap().keys();
    for name in names.filter(|name| !name.ends_with(".png")) {
        let source = score_dataset(name);
        let directory = TestDirectory::new();
        let path = directory.path(file_name);
        export(&source, &source.step_indices(), &path, OverwritePolicy::Deny, &Default::default())
            .unwrap();
        check(name, &source, &path);
    }
}

fn assert_same_scores(name: &str, source: &ScoredRun, export_path: &Path) {
    let reimported = score_path(export_path);
    assert_eq!(reimported.counts(), source.counts(), "{name}");
    let list_counted_scores = |scored_run: &ScoredRun| {
        let steps = scored_run.run.steps.iter().zip(scored_run.scores.iter().cloned());
        steps.filter(|(step, _)| step.is_counted).map(|(_, score)| score).collect::<Vec<_>>()
    };
    let [actual_scores, expected_scores] = [&reimported, source].map(list_counted_scores);
    assert_eq!(actual_scores.len(), expected_scores.len(), "step count of {name}");
    for (index, (actual, expected)) in actual_scores.iter().zip(&expected_scores).enumerate() {
        assert_eq!(actual, expected, "step {index} of {name}");
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn trace_export_preserves_every_score() {
    check_each_export("out.jsonl", |name, source, path| {
        assert_same_scores(name, source, path);
        assert_eq!(score_path(path).scores.len(), source.scores.len(), "action count of {name}");
    });
}

#[test]
#[ignore = "needs the public datasets"]
fn csv_export_preserves_every_score() {
    check_each_export("out.csv", assert_same_scores);
}

fn copy_released_columns(csv_path: &Path) -> PathBuf {
    let output_path = csv_path.with_file_name("released.csv");
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(csv_path).unwrap();
    let mut writer = csv::Writer::from_path(&output_path).unwrap();
    for record in reader.records() {
        writer.write_record(record.unwrap().iter().take(RELEASED_CSV_COLUMN_COUNT)).unwrap();
    }
    writer.flush().unwrap();
    output_path
}

#[test]
#[ignore = "needs the public datasets"]
fn released_csv_columns_preserve_the_outcome_counts() {
    check_each_export("out.csv", |name, source, path| {
        assert_eq!(score_path(copy_released_columns(path)).counts(), source.counts(), "{name}");
    });
}
