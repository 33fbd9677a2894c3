//! The window, the command line and the exports report the same results for one run.

use egui::{Key, Modifiers};
use regex::Regex;
use serde_json::{Value, json};
use tapscope::{
    analysis::{Diagnosis, OutcomeCounts, format_miss_distance},
    app::{ComparisonTarget, DocumentCommand},
    geometry::Space,
};

use crate::support::{TestDirectory, application::TestApplication, create_png, window::Window};

/// The number of misses that a Markdown summary lists.
const MAX_MARKDOWN_MISS_COUNT: usize = 10;
/// The centers of the targets on an 800×600 screenshot.
const TARGET_CENTERS: [[f64; 2]; 4] =
    [[200.0, 150.0], [640.0, 120.0], [560.0, 480.0], [120.0, 420.0]];

/// What the window reports about a run.
struct WindowResults {
    counts: OutcomeCounts,
    /// The diagnosis of each group, in the order of the groups.
    diagnoses: Vec<Diagnosis>,
    /// The formatted distance of each miss, in the order of the steps.
    miss_distances: Vec<String>,
}

impl WindowResults {
    /// Selects each step in turn, and asserts that the window displays the values that it returns.
    fn collect(window: &mut Window) -> Self {
        let counts = window.app().scored_run().counts();
        if counts.scored_count() > 0 {
            window.assert_text(&counts.to_string());
        }
        let mut diagnoses = Vec::new();
        let mut miss_distances = Vec::new();
        window.press_key(Key::Home);
        for index in 0..counts.steps {
            assert_eq!(window.app().selected_index(), Some(index));
            if window.app().selected_group() == Some(diagnoses.len()) {
                let diagnosis = window.app().group_diagnosis().unwrap().clone();
                for finding in &diagnosis.findings {
                    window.assert_text(&finding.to_string());
                }
                diagnoses.push(diagnosis);
            }
            if let Some(distance) = window.selected_step().miss_distance() {
                let text = format_miss_distance(distance);
                window.assert_text(&text);
                miss_distances.push(text);
            }
            window.press_key(Key::ArrowRight);
        }
        Self { counts, diagnoses, miss_distances }
    }

    fn list_suggested_spaces(&self) -> Vec<Option<Space>> {
        self.diagnoses.iter().map(|diagnosis| Some(diagnosis.suggestion()?.space)).collect()
    }

    /// Compares with every subcommand and export. `input` is the arguments that name the run.
    fn assert_matches_command_line(&self, directory: &TestDirectory, input: &str) {
        self.assert_matches_score(directory, input);
        self.assert_matches_diagnose(directory, input);
        let export = |name: &str| {
            directory.run(&format!("export {input} -o {name}")).assert_success();
            directory.read(name)
        };
        self.assert_matches_markdown(&export("export.md"));
        self.assert_matches_html(&export("export.html"));
        self.assert_matches_csv(&export("export.csv"));
        export("export.jsonl");
        self.assert_matches_score(directory, "export.jsonl");
    }

    fn assert_matches_score(&self, directory: &TestDirectory, input: &str) {
        let actual = directory.run(&format!("score {input} --json")).assert_success().json();
        for (key, expected) in json!(self.counts).as_object().unwrap() {
            assert_eq!(&actual[key], expected, "`{key}` of score {input}");
        }
    }

    fn assert_matches_diagnose(&self, directory: &TestDirectory, input: &str) {
        let output = directory.run(&format!("diagnose {input} --json")).assert_success().json();
        let groups = output["groups"].as_array().unwrap();
        assert_eq!(groups.len(), self.diagnoses.len(), "number of groups");
        for (actual, diagnosis) in groups.iter().zip(&self.diagnoses) {
            let mut expected = json!(diagnosis);
            expected["summary"] = diagnosis.summary().into();
            for key in ["verdict", "space", "current", "samples", "findings", "outliers", "summary"]
            {
                assert_eq!(actual[key], expected[key], "`{key}` of group {}", actual["group"]);
            }
        }
    }

    fn assert_matches_markdown(&self, markdown: &str) {
        let text = markdown.replace('\\', "").replace("&lt;", "<").replace("&amp;", "&");
        self.assert_summary_in(&text);
        let expected_count = self.miss_distances.len().min(MAX_MARKDOWN_MISS_COUNT);
        let actual = list_captures(r"\| missed by \| (.+) \|", &text);
        assert_eq!(actual, self.miss_distances[..expected_count], "miss distances in Markdown");
    }

    fn assert_matches_html(&self, html: &str) {
        let text = html.replace("&#x27;", "'").replace("&#x2f;", "/").replace("&quot;", "\"");
        let text = Regex::new("base64,[^\"]+").unwrap().replace_all(&text, "");
        self.assert_summary_in(&text);
        let actual = list_captures(r"missed by(?:\s|<[^>]*>)+([^<]+)<", &text);
        assert_eq!(actual, self.miss_distances, "miss distances in HTML");
    }

    fn assert_matches_csv(&self, csv: &str) {
        let mut reader = csv::Reader::from_reader(csv.as_bytes());
        let column = reader.headers().unwrap().iter().position(|name| name == "outcome").unwrap();
        let outcomes: Vec<String> =
            reader.records().map(|record| record.unwrap()[column].into()).collect();
        let count_rows = |name: &str| outcomes.iter().filter(|outcome| *outcome == name).count();
        assert_eq!(outcomes.len(), self.counts.steps, "rows in CSV");
        assert_eq!(count_rows("hit"), self.counts.hits, "hits in CSV");
        assert_eq!(count_rows("miss"), self.counts.misses, "misses in CSV");
    }

    /// Asserts that `text` has the hit count, and the summary and findings of each group.
    #[track_caller]
    fn assert_summary_in(&self, text: &str) {
        let mut expected_texts = Vec::new();
        if self.counts.scored_count() > 0 {
            expected_texts.push(self.counts.to_string());
        }
        for diagnosis in &self.diagnoses {
            expected_texts.push(diagnosis.summary());
            expected_texts.extend(diagnosis.findings.iter().map(ToString::to_string));
        }
        for expected in expected_texts {
            assert!(text.contains(&expected), "expected {expected:?} in: {text}");
        }
    }
}

/// The first capture group of each match of `pattern`.
fn list_captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|captures| captures[1].into()).collect()
}

/// Writes two variants that both declare pixels. The variant `grid` predicts on a 0–1000 grid.
fn write_variants(directory: &TestDirectory) {
    directory.write("run/screen.png", create_png(800, 600, 200));
    let mut steps = Vec::new();
    for (variant, [scale_x, scale_y]) in [("grid", [1.25, 1.0 / 0.6]), ("pixel", [1.0, 1.0])] {
        for (index, [x, y]) in TARGET_CENTERS.into_iter().enumerate() {
            steps.push(json!({
                "id": format!("task-{index}"),
                "variant": variant,
                "image": "screen.png",
                "point": [f64::round(x * scale_x), f64::round(y * scale_y)],
                "box": [x - 20.0, y - 20.0, x + 20.0, y + 20.0],
                "space": "pixels",
            }));
        }
    }
    directory.write_lines("run/trace.jsonl", &steps);
}

#[track_caller]
fn assert_same_comparison(actual: &Value, expected: &Value) {
    for (key, expected_value) in expected.as_object().unwrap() {
        // Both sides pass through JSON text, since parsing can change a float's last digit.
        let expected_value: Value = serde_json::from_str(&expected_value.to_string()).unwrap();
        assert_eq!(actual[key], expected_value, "`{key}` of compare");
    }
}

#[test]
fn demo_has_the_same_results_everywhere() {
    let directory = TestDirectory::new();
    let path = crate::support::get_grounding_run_path();
    let results = WindowResults::collect(&mut Window::open(&directory, &[&path]));
    assert_eq!(results.counts.hits, 4);
    assert_eq!(results.miss_distances.len(), 15);
    assert_eq!(results.list_suggested_spaces()[0], Some(Space::grid(1000.0)));
    results.assert_matches_command_line(&directory, path.to_str().unwrap());
}

#[test]
fn untargeted_run_with_unchanged_screens_has_the_same_results_everywhere() {
    let directory = TestDirectory::new();
    directory.write("run/before.png", create_png(400, 200, 200));
    directory.write("run/unchanged.png", create_png(400, 200, 200));
    directory.write("run/changed.png", create_png(400, 200, 60));
    let steps = [(50, "unchanged.png"), (150, "changed.png"), (300, "unchanged.png")].map(
        |(x, image_after)| {
            json!({
                "image": "before.png",
                "image_after": image_after,
                "point": [x, 100],
                "space": "pixels",
            })
        },
    );
    directory.write_lines("run/trace.jsonl", &steps);
    let results = WindowResults::collect(&mut Window::open(&directory, &[&directory.path("run")]));
    assert_eq!(results.counts.unscored, 3);
    let findings = json!(results.diagnoses[0].findings).to_string();
    assert!(findings.contains("2 of 3"), "findings: {findings}");
    results.assert_matches_command_line(&directory, "run");
}

#[test]
fn run_with_two_variants_has_the_same_results_everywhere() {
    let directory = TestDirectory::new();
    write_variants(&directory);
    let results = WindowResults::collect(&mut Window::open(&directory, &[&directory.path("run")]));
    assert_eq!(results.counts.hits, 4);
    assert_eq!(results.list_suggested_spaces(), [Some(Space::grid(1000.0)), None]);
    results.assert_matches_command_line(&directory, "run");
}

#[test]
fn annotated_run_with_a_chosen_space_has_the_same_results_everywhere() {
    let directory = TestDirectory::new();
    directory.write("run/screen.png", create_png(800, 600, 200));
    let steps = [[250, 250], [800, 200]]
        .map(|point| json!({"image": "screen.png", "point": point, "space": "pixels"}));
    directory.write_lines("run/trace.jsonl", &steps);
    let mut window = Window::open(&directory, &[&directory.path("run")]);
    window.submit("coord_scale", "1000");
    window.submit("Target", "200, 150");
    window.press_key(Key::ArrowRight);
    window.submit("Target", "100, 500");
    let results = WindowResults::collect(&mut window);
    assert_eq!(results.counts.hits, 1);
    assert_eq!(results.counts.misses, 1);
    assert_eq!(results.diagnoses[0].current, Space::grid(1000.0));
    results.assert_matches_command_line(&directory, "run --marks");
}

#[test]
fn comparison_of_variants_is_the_same_as_on_the_command_line() {
    let directory = TestDirectory::new();
    write_variants(&directory);
    let mut app = TestApplication::with_run(&directory, &directory.path("run"));
    app.execute(DocumentCommand::Compare(ComparisonTarget::Groups([0, 1])));
    app.wait_until("a comparison", |app| app.comparison().is_some());
    let expected = json!(app.state().comparison().unwrap().comparison);
    assert_eq!(expected["fixed"], 4);
    let output = directory.run("compare run --variant-a grid --variant-b pixel --json");
    assert_same_comparison(&output.assert_success().json(), &expected);
}

#[test]
fn comparison_of_spaces_is_the_same_as_on_the_command_line() {
    let directory = TestDirectory::new();
    write_variants(&directory);
    let mut window = Window::open(&directory, &[&directory.path("run")]);
    window.press_shortcut(Modifiers::COMMAND, Key::D);
    window.submit("Other space", "1000");
    window.wait_for_text("4 fixed");
    window.assert_text("4 broken");
    let expected = json!(window.app().comparison().unwrap().comparison);
    let output = directory.run("compare run --space-b grid:1000 --json");
    assert_same_comparison(&output.assert_success().json(), &expected);
}
