//! The model's space and the harness's execution as separate causes, and the wording of both.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    analysis::{Diagnosis, ScoredRun, Verdict, diagnose_group},
    export::Fix,
    geometry::{Image, Point, Size, Space, Vector},
    vision::NoScreenshots,
};

use crate::support::{TestDirectory, score_path};

const SIZE: Size = Size::new(1920, 1080);
const SPACES: [&str; 5] = ["pixels", "grid:1000", "claude-4.6", "ratio:2", "scale:0.6,0.45"];

fn score_lines(lines: &[Value]) -> ScoredRun {
    score_path(TestDirectory::new().write_lines("t.jsonl", lines))
}

fn diagnose_lines(lines: &[Value]) -> Diagnosis {
    diagnose_group(&score_lines(lines), 0, &NoScreenshots)
}

fn convert_to_model(space: &str, size: Size, pixel: Point<Image>) -> Value {
    json!(
        space.parse::<Space>().unwrap().mapping_for(size).unwrap().model_from_image(pixel).round()
    )
}

fn draw_pixel(rng: &mut fastrand::Rng) -> Point<Image> {
    Point::new(rng.u32(60..1860).into(), rng.u32(40..1040).into())
}

fn create_box(center: Point<Image>) -> Value {
    json!([center.x - 40.0, center.y - 14.0, center.x + 40.0, center.y + 14.0])
}

#[derive(Clone, Debug)]
struct Scenario {
    seed: u64,
    step_count: usize,
    model_space: &'static str,
    /// The space that the harness converts from.
    harness_space: &'static str,
    is_declared: bool,
    records_executed: bool,
    scale: f64,
    offset: f64,
    grounding_error_rate: f64,
}

impl Scenario {
    fn create_lines(&self) -> Vec<Value> {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let harness = self.harness_space.parse::<Space>().unwrap().mapping_for(SIZE).unwrap();
        let create_line = |_| {
            let center = draw_pixel(&mut rng);
            let aim =
                if rng.f64() < self.grounding_error_rate { draw_pixel(&mut rng) } else { center };
            let predicted = convert_to_model(self.model_space, SIZE, aim);
            let converted = harness.image_from_model(crate::support::from(&predicted));
            let executed = (converted * self.scale + Vector::new(0.0, self.offset)).round();
            json!({
                "size": SIZE,
                "point": predicted,
                "box": create_box(center),
                "executed": self.records_executed.then_some(executed),
                "space": (self.is_declared || !self.records_executed).then_some(self.harness_space),
            })
        };
        (0..self.step_count).map(create_line).collect()
    }
}

prop_compose! {
    fn any_scenario()(
        seed in any::<u64>(),
        step_count in prop::sample::select(&[1, 2, 3, 5, 12]),
        model_space in prop::sample::select(&SPACES),
        other_space in prop::option::of(prop::sample::select(&SPACES)),
        is_declared in any::<bool>(),
        records_executed in prop::bool::weighted(0.8),
        scale in prop::sample::select(&[1.0, 1.0, 1.0, 2.0, 1.04, 0.8]),
        offset in prop::sample::select(&[0.0, 0.0, 0.0, 4.0, -45.0]),
        grounding_error_rate in prop::sample::select(&[0.0, 0.0, 0.3, 1.0]),
    ) -> Scenario {
        let harness_space = other_space.unwrap_or(model_space);
        Scenario {
            seed, step_count, model_space, harness_space, is_declared, records_executed, scale,
            offset, grounding_error_rate,
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn diagnosis_never_contradicts_the_score(scenario in any_scenario()) {
        let scored_run = score_lines(&scenario.create_lines());
        let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
        let fix = Fix::for_diagnosis(&scored_run, &diagnosis);
        let hit_count = scored_run.counts().hits;
        let count_hits_in = |space| scored_run.rescored(Arc::default(), Some(space)).counts().hits;
        let first = &diagnosis.candidates[0];
        for candidate in &diagnosis.candidates {
            prop_assert_eq!(candidate.hits + candidate.broken - candidate.fixed, hit_count);
            if diagnosis.is_in_use(candidate.space) {
                prop_assert_eq!(candidate.hits, hit_count, "{:#?}", diagnosis);
            } else {
                prop_assert_eq!(candidate.hits, count_hits_in(candidate.space));
            }
        }
        match diagnosis.verdict {
            Verdict::RightSpace => {
                prop_assert_eq!(first.hits, hit_count);
                prop_assert!(count_hits_in(first.space) <= 2 * hit_count, "{:#?}", diagnosis);
                prop_assert_eq!(&fix, &None);
            }
            Verdict::HarnessError => {
                prop_assert!(first.hits > hit_count);
                prop_assert!(diagnosis.execution_error.is_some());
                prop_assert!(fix.is_some() || first.space == Space::PIXELS);
            }
            Verdict::WrongSpace => prop_assert!(first.hits >= hit_count, "{:#?}", diagnosis),
            Verdict::BadGrounding => prop_assert!(hit_count * 2 <= scenario.step_count),
            Verdict::Undecided => {}
        }
        if hit_count == scenario.step_count && scenario.step_count > 1 {
            prop_assert_eq!(&fix, &None, "{:#?}", diagnosis);
        }
    }

    #[test]
    fn stage_at_fault_is_identified(scenario in any_scenario()) {
        let scenario = Scenario {
            step_count: 8,
            harness_space: scenario.model_space,
            records_executed: true,
            grounding_error_rate: 0.0,
            ..scenario
        };
        let scored_run = score_lines(&scenario.create_lines());
        let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
        if scenario.scale == 1.0 && scenario.offset == 0.0 {
            prop_assert_eq!(diagnosis.verdict, Verdict::RightSpace);
            prop_assert_eq!(diagnosis.execution_error, None);
        } else if scored_run.counts().hits < 4 {
            prop_assert!(diagnosis.verdict >= Verdict::HarnessError, "{:#?}", diagnosis);
            let error = diagnosis.execution_error.unwrap();
            prop_assert!((error.scale[1] - scenario.scale).abs() < 0.02, "{:?}", error);
            prop_assert!((error.offset[1] - scenario.offset).abs() < 8.0, "{:?}", error);
        }
    }
}

#[test]
fn device_pixels_in_a_css_api_are_halved_before_dispatch() {
    let line = json!({"size": [2880, 1620], "point": [500, 380], "box": [440, 340, 560, 420], "executed": [1000, 760]});
    let scored_run = score_lines(&[line]);
    let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
    assert_eq!(diagnosis.verdict, Verdict::HarnessError);
    assert!(diagnosis.summary().contains("Retina"), "{}", diagnosis.summary());
    let fix = Fix::for_diagnosis(&scored_run, &diagnosis).unwrap();
    assert!(fix.python.contains("dispatched.\n    return x / 2, y / 2\n"), "{}", fix.python);
}

#[test]
fn harness_that_converts_against_another_viewport_is_not_told_to_set_coord_scale() {
    let line = json!({"size": [400, 700], "point": [400, 700], "truth": [160, 490], "executed": [512, 504]});
    let scored_run = score_lines(&[line]);
    let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
    assert!(diagnosis.summary().contains("against 1280×720"), "{}", diagnosis.summary());
    let fix = Fix::for_diagnosis(&scored_run, &diagnosis).unwrap();
    assert!(fix.python.contains("x * width / 1280, y * height / 720"), "{}", fix.python);
    assert!(!format!("{fix} {}", diagnosis.summary()).contains("coord_scale"), "{fix}");
}

#[test]
fn harness_without_a_conversion_gets_the_setting() {
    let line = json!({"size": SIZE, "point": [800, 500], "box": create_box(Point::new(1536.0, 540.0)), "executed": [800, 500]});
    let diagnosis = diagnose_lines(&[line]);
    assert_eq!(diagnosis.verdict, Verdict::WrongSpace);
    assert!(diagnosis.execution_error.is_some());
}

fn diagnose_claude_resize(sizes: &[Size], model: Option<&str>) -> Diagnosis {
    let mut rng = fastrand::Rng::with_seed(1);
    let create_line = |size: &Size| {
        let center = draw_pixel(&mut rng);
        let predicted = convert_to_model("claude-4.6", *size, center);
        json!({"size": size, "point": predicted, "box": create_box(center), "model": model, "space": "pixels"})
    };
    diagnose_lines(&sizes.iter().cycle().take(8).map(create_line).collect::<Vec<_>>())
}

#[test]
fn vendor_rule_is_named_only_with_support() {
    let unsupported = diagnose_claude_resize(&[SIZE], None).summary();
    assert!(!unsupported.contains("Claude"), "{unsupported}");
    assert!(unsupported.contains("a factor of 0.758"), "{unsupported}");
    for diagnosis in [
        diagnose_claude_resize(&[SIZE], Some("claude-sonnet-4-5")),
        diagnose_claude_resize(&[SIZE, Size::new(2000, 2000)], None),
    ] {
        let summary = diagnosis.summary();
        assert!(summary.contains("Claude's resize"), "{summary}");
        assert!(!summary.contains("resize:"), "{summary}");
    }
}

#[test]
fn few_marked_grounding_errors_rarely_get_a_cause() {
    const TRIAL_COUNT: u64 = 100;
    let mut suggestion_count = 0;
    for seed in 0..TRIAL_COUNT {
        let mut rng = fastrand::Rng::with_seed(seed);
        let create_line = |_| {
            json!({
                "size": SIZE,
                "point": draw_pixel(&mut rng),
                "truth": draw_pixel(&mut rng),
                "space": "pixels",
                "marked": true,
                "tapscope": {"version": 1},
            })
        };
        let lines: Vec<_> = (0..1 + seed % 4).map(create_line).collect();
        suggestion_count += usize::from(diagnose_lines(&lines).suggestion().is_some());
    }
    assert!(suggestion_count <= 2, "{suggestion_count} suggestions in {TRIAL_COUNT} trials");
}

#[test]
fn decided_space_does_not_change_as_targets_are_added() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lines = Vec::new();
        for index in 0..6 {
            let center = draw_pixel(&mut rng);
            let aim = if index % 3 == 1 { draw_pixel(&mut rng) } else { center };
            let marked = center + Vector::new(rng.f64() - 0.5, rng.f64() - 0.5) * 20.0;
            lines.push(json!({
                "size": SIZE,
                "point": convert_to_model("grid:1000", SIZE, aim),
                "truth": marked,
                "space": "pixels",
                "marked": true,
                "tapscope": {"version": 1},
            }));
            let diagnosis = diagnose_lines(&lines);
            let is_consistent = diagnosis.verdict == Verdict::Undecided
                || diagnosis.space == Some(Space::grid(1000.0));
            assert!(is_consistent, "seed {seed}, target {index}: {}", diagnosis.summary());
        }
    }
}

#[test]
fn declared_display_leads_the_summary() {
    let line = json!({"size": SIZE, "display": [1024, 768], "point": [500, 400]});
    let summary = diagnose_lines(&[line]).summary();
    assert!(summary.starts_with("The computer tool was declared with a 1024×768"), "{summary}");
}

#[test]
fn applied_space_is_still_named_as_the_fix_for_the_agent() {
    let line = json!({"size": SIZE, "point": [800, 500], "box": create_box(Point::new(1536.0, 540.0)), "space": "pixels"});
    let scored_run = score_lines(&[line]).rescored(Arc::default(), Some(Space::grid(1000.0)));
    let finding = diagnose_group(&scored_run, 0, &NoScreenshots).findings[0].to_string();
    assert!(
        finding.ends_with("reads the numbers as pixels. Set coord_scale to 1000."),
        "{finding}"
    );
}

#[test]
fn one_point_in_bounds_gets_no_suggestion() {
    let diagnosis =
        diagnose_lines(&[json!({"size": [2560, 1440], "point": [40, 60], "space": "pixels"})]);
    assert_eq!(diagnosis.suggestion(), None);
}

#[test]
fn choosing_the_space_of_the_model_does_not_hide_a_harness_error() {
    let center = Point::new(500.0, 380.0);
    let line =
        json!({"size": SIZE, "point": center, "box": create_box(center), "executed": [500, 420]});
    let scored_run = score_lines(&[line]).rescored(Arc::default(), Some(Space::PIXELS));
    let diagnosis = diagnose_group(&scored_run, 0, &NoScreenshots);
    assert!(diagnosis.summary().contains("moved the points 40 px down"), "{}", diagnosis.summary());
    let fix = Fix::for_step(&scored_run, &diagnosis, 0).unwrap();
    assert!(fix.python.contains("return x, y - 40"), "{}", fix.python);
}
