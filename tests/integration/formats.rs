//! Importing small synthetic runs in each public format.

use std::io::Write;

use serde_json::{Value, json};
use tapscope::analysis::{Outcome, ScoredRun, diagnose_run};
use tapscope::vision::FeatureCache;

use crate::support::{TestDirectory, base64, create_png, score_path, score_path_with};

/// Each step's click and the name of its image.
fn list_clicks(scored_run: &ScoredRun) -> Value {
    scored_run
        .step_indices()
        .into_iter()
        .map(|index| {
            json!([
                scored_run.scored_step(index).click(),
                scored_run.run.steps[index].image_file_name()
            ])
        })
        .collect()
}

#[test]
fn screenspot_report_joins_annotation_sizes_and_reports_disputed_outcomes() {
    let directory = TestDirectory::new();
    let row = json!({
        "img_path": "D:\\set\\app\\a.png",
        "prompt_to_evaluate": "Go",
        "bbox": [10, 10, 20, 20],
        "pred": [20, 20],
        "raw_response": ["(1, 1)", "(100, 200)"],
        "correctness": "wrong",
    });
    let invalid_row = json!({"img_path": "b.png", "bbox": "none"});
    let report = json!({"details": [row, invalid_row], "metrics": {}});
    let report_path = directory.write("report.json", format!("{report:#}"));
    let annotation = json!({
        "img_filename": "app/a.png",
        "img_size": [200, 100],
        "bbox": [10, 10, 20, 20],
        "instruction": "Go",
    });
    let annotations_path = directory.write("notes.json", json!([annotation]).to_string());
    let scored_run = score_path_with(report_path, &[annotations_path]);
    assert_eq!(scored_run.scored_step(0).outcome, Outcome::Hit);
    assert_eq!(scored_run.scored_step(0).resolved_space.space.to_string(), "grid:1000");
    let disputes = scored_run.describe_disputes().unwrap();
    assert!(disputes.contains("1 of its misses hit here"), "{disputes}");
    assert_eq!(scored_run.run.diagnostics[0].line, Some(22));
}

#[test]
fn every_benchmark_target_type_is_parsed() {
    let rows = [
        (
            json!({
                "image_path": "a.png",
                "box_type": "bbox",
                "box_coordinates": [50, 50, 10, 10],
                "pred": [60, 60],
            }),
            Outcome::Hit,
        ),
        (
            json!({
                "image_path": "a.png",
                "box_type": "polygon",
                "box_coordinates": [0, 0, 40, 0, 0, 40],
                "pred": [30, 30],
            }),
            Outcome::Miss,
        ),
        (
            json!({
                "image_path": "a.png",
                "box_type": "refusal",
                "box_coordinates": [0, 0, 0, 0],
                "pred": [-1, -1],
            }),
            Outcome::Hit,
        ),
        (
            json!({
                "img_filename": "a.png",
                "bbox": [10, 10, 60, 20, 50, 50, 10, 50],
                "pred": [45, 12],
            }),
            Outcome::Hit,
        ),
        (
            json!({
                "img_filename": "a.png",
                "bbox": [50, 50, 10, 10],
                "data_type": "icon",
                "data_source": "ios",
                "pred": [55, 55],
            }),
            Outcome::Hit,
        ),
        (
            json!({"img_filename": "a.png", "bbox": [0.5, 0.5, 0.6, 0.6], "pred": [0.55, 0.55]}),
            Outcome::Hit,
        ),
    ];
    let directory = TestDirectory::new();
    directory.write("images/a.png", create_png(100, 100, 0));
    for (row, expected_outcome) in rows {
        let path = directory.write_lines("rows.json", std::slice::from_ref(&row));
        assert_eq!(score_path(path).scores[0].outcome, expected_outcome, "{row}");
    }
}

#[test]
fn osworld_pairs_each_action_with_the_preceding_screenshot() {
    let directory = TestDirectory::new();
    let actions = [
        json!("pyautogui.moveTo(5, 6)"),
        json!({"command": "pyautogui.click()\npyautogui.click(7, 8)"}),
        json!("DONE"),
    ];
    let mut lines = Vec::new();
    for (step_number, action) in (1..).zip(actions) {
        let screenshot = format!("step_{step_number}@x.png");
        lines.push(json!({
            "step_num": step_number,
            "action": action,
            "screenshot_file": screenshot,
        }));
    }
    directory.write_lines("traj.jsonl", &lines);
    directory.write("result.txt", "1.0\n");
    let scored_run = score_path(directory.path(""));
    assert_eq!(
        list_clicks(&scored_run),
        json!([[[5.0, 6.0], null], [[5.0, 6.0], "step_1@x.png"], [[7.0, 8.0], "step_1@x.png"]])
    );
    assert_eq!(scored_run.run.steps[0].origin.episode.as_ref().unwrap().success, Some(true));
}

#[test]
fn cua_reports_a_display_size_that_differs_from_the_screenshot() {
    let directory = TestDirectory::new();
    directory.write("metadata.json", "{}");
    let parameters = json!({"display_width_px": 64, "display_height_px": 48});
    let request = json!({"kwargs": {"tools": [{"function": {"parameters": parameters}}]}});
    directory.write("turn_000/0000_api_start.json", request.to_string());
    for (turn, action) in
        [(1, json!({"type": "screenshot"})), (2, json!({"type": "click", "x": 30, "y": 20}))]
    {
        directory.write(
            &format!("turn_00{turn}/00{turn}0_screenshot_after.png"),
            create_png(100, 60, turn),
        );
        directory.write(
            &format!("turn_00{turn}/00{turn}1_computer_call_result.json"),
            json!({"item": {"type": "computer_call", "action": action}}).to_string(),
        );
    }
    let scored_run = score_path(directory.path(""));
    assert_eq!(list_clicks(&scored_run), json!([[[30.0, 20.0], "0010_screenshot_after.png"]]));
    let findings = &diagnose_run(&scored_run, &FeatureCache::default())[0].findings;
    let expected = "64×48 display, but the screenshots are 100×60";
    assert!(findings.iter().any(|finding| finding.to_string().contains(expected)), "{findings:?}");
}

#[test]
fn midscene_report_and_dump_import_identically() {
    let directory = TestDirectory::new();
    let url = format!("data:image/png;base64,{}", base64(&create_png(400, 800, 5)));
    let response = concat!(
        "<action-type>Tap</action-type>",
        r#"<action-param-json>{"locate": {"bbox": [400, 100, 600, 200]}}</action-param-json>"#,
    );
    let plan = json!({"type": "Planning", "subType": "Plan", "log": {"rawResponse": response}});
    let tap = json!({
        "type": "Action Space",
        "subType": "Tap",
        "param": {"locate": {"center": [200, 120]}},
        "uiContext": {"screenshot": {"id": "Ab1"}},
    });
    let dump = json!({"executions": [{"id": "1", "name": "Book", "tasks": [plan, tap]}]});
    let script = format!(
        "<script type=\"midscene_web_dump\">\n{}\n</script>",
        dump.to_string().replace('<', "__midscene_lt__").replace('>', "__midscene_gt__")
    );
    let page = format!(
        "<!doctype html><script>{}x = '<script \
         type=\"midscene_web_dump\">'</script>{script}{script}<script type=\"midscene-image\" \
         data-id=\"Ab1\">{url}</script>",
        " ".repeat(70_000)
    );
    for path in [
        directory.write("dump.json", json!({"dump": dump, "images": {"Ab1": url}}).to_string()),
        directory.write("report.html", page),
    ] {
        let scored_run = score_path(path);
        assert_eq!(scored_run.scores.len(), 1);
        assert_eq!(
            scored_run.scored_step(0).resolved_space.known_space().unwrap().to_string(),
            "grid:1000"
        );
        assert_eq!(
            scored_run.run.steps[0].image.as_ref().unwrap().decode().unwrap().size().height(),
            800
        );
    }
}

#[test]
fn agentnet_accepts_an_alternative_target_box() {
    let directory = TestDirectory::new();
    directory.write("images/0.png", create_png(100, 100, 0));
    let create_actions = |bbox: [u32; 4]| {
        json!([{
            "type": "click",
            "params": {"position": {"x": 0.1, "y": 0.1}},
            "metadata": {"bboxes": [{"abs_bbox": bbox}]},
        }])
    };
    let step = json!({
        "image": "0.png",
        "action": "pyautogui.click(x=0.55, y=0.55)",
        "ground_truth_actions": create_actions([5, 5, 10, 10]),
        "alternative_options": [create_actions([50, 50, 10, 10])],
    });
    let path = directory.write("task.json", json!({"task_id": "t", "steps": [step]}).to_string());
    assert_eq!(score_path(path).counts().hits, 1);
}

#[test]
fn uiautomator_dump_has_elements_and_no_size() {
    let directory = TestDirectory::new();
    let xml = r#"<?xml version='1.0'?>
        <hierarchy>
            <node clickable="true" bounds="[0,0][100,50]">
                <node text="A &amp; B" bounds="[9,9][3,3]"/>
            </node>
        </hierarchy>"#;
    let step = &score_path(directory.write("dump.xml", xml)).run.steps[0];
    assert_eq!(step.size, None);
    assert_eq!(step.elements().len(), 1);
    assert_eq!(&*step.elements()[0].name, "A & B");
    assert_eq!(step.elements()[0].bounds.max.to_array(), [99.0, 49.0]);
}

#[test]
fn zip_imports_like_its_directory_and_skips_escaping_paths() {
    let directory = TestDirectory::new();
    let mut archive =
        zip::ZipWriter::new(std::fs::File::create(directory.path("run.zip")).unwrap());
    let line = json!({"image": "a.png", "point": [5, 5], "box": [0, 0, 9, 9], "space": "pixels"})
        .to_string();
    for (name, bytes) in [
        ("run/trace.jsonl", line.as_bytes()),
        ("run/a.png", &create_png(20, 20, 0)),
        ("../outside.jsonl", line.as_bytes()),
        (r"\..\....\\run\b.png", b""),
        ("__MACOSX/run/._trace.jsonl", b"\0"),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap();
    let scored_run = score_path(directory.path("run.zip"));
    assert_eq!(scored_run.scores.len(), 1);
    assert_eq!(scored_run.counts().hits, 1);
    assert_eq!(scored_run.run.diagnostics.len(), 0);
    let image = scored_run.run.steps[0].image.as_ref().unwrap().decode().unwrap();
    assert_eq!(image.size().width(), 20);
    assert_eq!(scored_run.run.steps[0].id, score_path(directory.path("run.zip")).run.steps[0].id);
}
