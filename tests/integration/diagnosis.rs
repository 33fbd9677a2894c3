//! Diagnosis, calibration and fixes.

use std::collections::HashSet;

use serde_json::{Value, json};
use tapscope::vision::FeatureCache;
use tapscope::{
    analysis::{
        Calibration, Diagnosis, DiagnosisScope, Finding, OutlierReason, Sample, SampleAdvice,
        StepCount, Verdict, diagnose, diagnose_group, diagnose_run, diagnose_step, explain_step,
        fit::Intercept, select_fix_scope,
    },
    export::Fix,
    geometry::{Point, Size, Space, Target, Vector},
    import::DEMO,
};

use crate::support::{TestDirectory, create_png, fixture_path, from, json_lines_file, score_path};

const SIZES: [Size; 3] = [Size::new(1920, 1080), Size::new(2560, 1600), Size::new(1080, 2400)];

/// Samples in `space` with an error of at most 3 px. Every tenth is a uniformly random outlier.
fn generate_samples(space: &str, sizes: &[Size], count: usize) -> Vec<Sample> {
    let space: Space = space.parse().unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let sample = |index: usize| {
        let size = sizes[index % sizes.len()];
        let mut draw_point = || {
            Point::new(random.f64() * size.to_f64_array()[0], random.f64() * size.to_f64_array()[1])
        };
        let center = draw_point();
        let outlier = draw_point();
        let click = if index % 10 == 9 {
            outlier
        } else {
            center + Vector::new(random.f64() - 0.5, random.f64() - 0.5) * 6.0
        };
        let target =
            Target::from_box(tapscope::geometry::Rect::new(center, center).inflate(20.0, 12.0));
        Sample::new(index, space.mapping_for(size).unwrap().model_from_image(click), size, &target)
            .unwrap()
    };
    (0..count).map(sample).collect()
}

fn diagnose_lines(lines: &[Value]) -> Diagnosis {
    diagnose_run(
        &score_path(TestDirectory::new().write_lines("t.jsonl", lines)),
        &FeatureCache::default(),
    )
    .remove(0)
}

#[test]
fn best_candidate_recovers_the_expected_point_of_every_miss_vector() {
    for case in json_lines_file(fixture_path("vectors/misses.jsonl")) {
        let samples: Vec<Value> = case.get("samples").map_or(vec![case.clone()], from);
        // With the harness's own click in the trace, and without.
        for executed_key in ["landed", "absent"] {
            let line = |sample: &Value| {
                json!({
                    "size": case["image"],
                    "point": sample["stated"],
                    "box": sample["box"],
                    "truth": sample["truth"],
                    "executed": sample[executed_key],
                })
            };
            let diagnosis = diagnose_lines(&samples.iter().map(line).collect::<Vec<_>>());
            let best = &diagnosis.candidates[0];
            for sample in &samples {
                let actual = best
                    .space
                    .mapping_for(from(&case["image"]))
                    .unwrap()
                    .image_from_model(from(&sample["stated"]));
                match from::<Option<[f64; 2]>>(&sample["expect_point"]) {
                    Some(expected) => assert!(
                        actual.distance_to(expected.into())
                            <= if best.is_fitted { 5.0 } else { 0.2 },
                        "{}: {}",
                        case["id"],
                        best.space
                    ),
                    None => {
                        assert_eq!(diagnosis.verdict, Verdict::BadGrounding, "{}", case["id"]);
                        assert_eq!(diagnosis.space, None, "{}", case["id"]);
                    }
                }
            }
        }
    }
}

#[test]
fn demo_has_a_wrong_grid_a_hidden_resize_and_grounding_errors() {
    let [grid, resize, grounding] = diagnose_run(
        &score_path(crate::support::get_grounding_run_path()),
        &FeatureCache::default(),
    )
    .try_into()
    .unwrap();
    assert_eq!(
        grid.summary(),
        "These numbers are on a 0–1000 grid but were used as pixels. Set coord_scale to 1000."
    );
    let grid_999 = grid.candidates.iter().find(|candidate| candidate.space == Space::grid(999.0));
    assert_eq!(grid_999.map(|candidate| candidate.is_tied), Some(true));
    assert_eq!(resize.space.unwrap().to_string(), "resize:claude,max_edge=1568,max_tokens=1568");
    assert_eq!(grounding.verdict, Verdict::RightSpace);
    assert!(grounding.summary().contains("grounding error"), "{}", grounding.summary());
}

#[test]
fn single_sample_asks_for_a_second() {
    let advice = diagnose_step(&score_path(DEMO), 0, &FeatureCache::default()).sample_advice;
    assert!(matches!(advice, Some(SampleAdvice::SecondSample(_))), "{advice:?}");
}

#[test]
fn unnamed_budgets_and_scales_are_fitted() {
    let spaces = [
        "resize:long_edge,max_edge=1111",
        "resize:short_edge,max_edge=640",
        "resize:area,max_pixels=700000",
        "resize:smart_resize,factor=28,min_pixels=3136,max_pixels=1400000",
        "grid:850",
        "grid:640x480+yx",
        "scale:0.6,0.45",
        "grid:1000+offset:0,-80",
        "scale:0.7,0.8+offset:120,-60",
    ];
    for space in spaces {
        let samples = generate_samples(space, &SIZES, 40);
        let diagnosis = diagnose(&samples, Space::PIXELS, &[]);
        assert_eq!(diagnosis.verdict, Verdict::WrongSpace, "{space}");
        assert!(diagnosis.candidates[0].hits >= 35, "{space}: {:?}", diagnosis.candidates[0]);
    }
}

/// A step in pixels whose target is a 40 px box around `[x, y]`.
fn create_line(size: [u32; 2], [x, y]: [u32; 2], predicted: [u32; 2]) -> Value {
    let target = [x - 20, y - 20, x + 20, y + 20];
    json!({"size": size, "point": predicted, "box": target, "space": "pixels"})
}

fn create_hits() -> Vec<Value> {
    (1..=16).map(|n| create_line([1000, 2000], [n * 50, n * 110], [n * 50, n * 110])).collect()
}

#[test]
fn scrolled_screen_and_stale_size_are_outliers() {
    let mut lines = create_hits();
    lines.push(create_line([1000, 2000], [500, 600], [500, 1020]));
    lines.push(create_line([2000, 1000], [1600, 300], [800, 600]));
    let outliers = diagnose_lines(&lines).outliers;
    let actual: Vec<_> = outliers.iter().map(|outlier| (outlier.step, outlier.reason)).collect();
    assert_eq!(
        actual,
        [(16, OutlierReason::VerticalOffset(420.0)), (17, OutlierReason::StaleSize)]
    );
}

#[test]
fn screenshot_size_with_only_outliers_is_reported() {
    let mut lines = create_hits();
    lines.extend((1..=4).map(|n| create_line([900, 600], [n * 200, n * 140], [n * 100, n * 70])));
    let finding = diagnose_lines(&lines).findings[0].to_string();
    assert!(finding.starts_with("4 of 4 steps on 900×600 screenshots are outliers"), "{finding}");
}

#[test]
fn evidence_without_targets_is_weak() {
    let lines: Vec<_> =
        (1..=12).map(|n| json!({"size": [2560, 1440], "point": [n * 80, 1000 - n * 70]})).collect();
    let diagnosis = diagnose_lines(&lines);
    assert_eq!(diagnosis.verdict, Verdict::Undecided);
    assert_eq!(diagnosis.space, None);
    assert_eq!(diagnosis.candidates[0].space, Space::grid(1000.0));
    assert!(diagnosis.summary().contains("weak"), "{}", diagnosis.summary());
    let expected = Finding::GridRange { max_coordinate: 960.0, size: Size::new(2560, 1440) };
    assert_eq!(diagnosis.findings, [expected]);
}

#[test]
fn calibration_converges_and_excludes_outliers() {
    let [small_fit, large_fit] = [6, 60].map(|count| {
        let samples = generate_samples("scale:0.5,0.75+offset:30,-12", &SIZES[..1], count);
        Calibration::fit(&samples, Intercept::Free).unwrap()
    });
    let [kx, ky] = large_fit.k;
    assert!((kx.value - 0.5).abs() < 0.001, "kX {kx}");
    assert!((ky.value - 0.75).abs() < 0.002, "kY {ky}");
    assert!((large_fit.offset[0].value - 30.0).abs() < 2.0, "offset {}", large_fit.offset[0]);
    assert!(kx.error < small_fit.k[0].error, "{kx} against {}", small_fit.k[0]);
    assert_eq!(large_fit.inlier_count(), 54);
}

#[test]
fn fix_snippets_express_the_space() {
    for (space, expected) in [
        ("pixels", "coord_scale: 0 "),
        ("1024", "coord_scale: 1024\n"),
        ("grid:1000+yx", "(y, x)"),
        ("grid:1000+yx+offset:0,-30", "return y * width / 1000, x * height / 1000 - 30\n"),
        ("pixels+turn:90", "[y, height - x]"),
    ] {
        let fix = Fix::new(&space.parse().unwrap(), SIZES[0]).to_string();
        assert!(fix.contains(expected), "{space}: expected {expected:?} in {fix}");
    }
}

#[test]
fn single_step_export_has_the_diagnosis_of_its_group() {
    let directory = TestDirectory::new();
    let mut lines = create_hits();
    // By itself, this step fits a 0–1000 grid.
    lines.push(create_line([1000, 2000], [500, 1600], [500, 800]));
    let scored_run = score_path(directory.write_lines("t.jsonl", &lines));
    assert_ne!(diagnose_step(&scored_run, 16, &FeatureCache::default()).suggestion(), None);
    assert_eq!(
        explain_step(&scored_run, 16, &FeatureCache::default()).verdict,
        Verdict::RightSpace
    );
    assert_eq!(directory.run("export t.jsonl --step 17 -o step.md").status, 0);
    let summary = directory.read("step.md");
    assert!(summary.contains(Verdict::RightSpace.label()), "{summary}");
}

#[test]
fn fix_from_the_only_sample_applies_to_its_group() {
    let directory = TestDirectory::new();
    let line = create_line([1000, 2000], [500, 1600], [500, 800]);
    let scored_run = score_path(directory.write_lines("t.jsonl", &[line]));
    let group = diagnose_group(&scored_run, 0, &FeatureCache::default());
    let step = diagnose_step(&scored_run, 0, &FeatureCache::default());

    assert_eq!(select_fix_scope(&scored_run, 0, &group, &step), DiagnosisScope::Group);
}

#[test]
fn every_output_reports_unchanged_screens() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 200, 0));
    directory.write("b.png", create_png(200, 200, 255));
    let lines = ["a.png", "b.png"].map(|after| {
json!({"image": "a.png", "image_after": after, "point": [50, 50], "space": "pixels"})
});
    let scored_run = score_path(directory.write_lines("t.jsonl", &lines));
    let expected = Finding::UnchangedScreens(StepCount { count: 1, total: 2 });

    let mut diagnosis = diagnose_group(&scored_run, 0, &FeatureCache::default());
    // The second result replaces the first.
    diagnosis.add_unchanged_screens(&scored_run, &HashSet::from([0, 1]));
    diagnosis.add_unchanged_screens(&scored_run, &HashSet::from([0]));
    assert_eq!(json!(diagnosis.findings), json!([expected]));
    assert_eq!(directory.run("diagnose t.jsonl --json").json()["findings"], json!([expected]));
    for (name, options) in [("run.md", ""), ("run.html", ""), ("step.md", "--step 1 ")] {
        assert_eq!(directory.run(&format!("export t.jsonl {options}-o {name}")).status, 0);
        assert!(directory.read(name).contains(&expected.to_string()), "{name}");
    }
}

#[test]
fn diagnosis_of_a_step_has_the_findings_of_its_group() {
    let lines = [[900, 500], [50, 50], [300, 950], [100, 1020], [400, 1030]].map(
        |point| json!({"size": [498, 1080], "point": point, "executed": point, "space": "pixels"}),
    );
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &lines));
    let diagnosis = explain_step(&scored_run, 0, &FeatureCache::default());
    assert_eq!(diagnosis.scope, DiagnosisScope::Step);
    assert_eq!(
        diagnosis.findings.last(),
        Some(&Finding::ConsistentHarnessConversion(Space::PIXELS))
    );
}

#[test]
fn step_without_a_target_gets_the_diagnosis_from_the_only_target_of_its_group() {
    let lines = [
        json!({"size": [1280, 800], "point": [500, 500], "box": [620, 380, 660, 420], "space": "pixels"}),
        json!({"size": [1280, 800], "point": [300, 200], "space": "pixels"}),
    ];
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &lines));
    let diagnosis = explain_step(&scored_run, 1, &FeatureCache::default());
    assert_eq!(diagnosis.scope, DiagnosisScope::Group);
    assert_eq!(
        diagnosis.summary(),
        explain_step(&scored_run, 0, &FeatureCache::default()).summary()
    );
}

#[test]
fn untargeted_diagnosis_lists_the_current_space_once() {
    let lines = [[900, 950], [300, 200], [850, 990]]
        .map(|point| json!({"size": [1280, 800], "point": point, "space": "pixels"}));
    let scored_run = score_path(TestDirectory::new().write_lines("t.jsonl", &lines));
    let candidates = diagnose_group(&scored_run, 0, &FeatureCache::default()).candidates;
    let current = candidates.iter().filter(|candidate| candidate.space == Space::PIXELS);
    assert_eq!(current.count(), 1, "{candidates:?}");
}
