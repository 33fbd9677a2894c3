//! Inferring and overriding the roles of a table's fields, the import report, and refusals.

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    import::{self, FieldAssignment, FieldRole, ImportOptions, MappingProblem, RememberedMapping},
    model::{MappingSource, Run, SourceFormat},
};

use crate::support::{TestDirectory, create_png, json_lines};

const BOX: [u32; 4] = [150, 40, 190, 60];

/// A directory with the 200×100 screenshot `a.png`.
fn create_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 9));
    directory
}

/// Two rows for `BOX`. `create_row` gets a point inside it, then one outside it.
fn create_rows(create_row: impl Fn(u32, u32) -> Value) -> Vec<Value> {
    vec![create_row(160, 45), create_row(20, 80)]
}

fn score_rows(rows: &[Value], flags: &str) -> Value {
    let directory = create_directory();
    directory.write_lines("t.jsonl", rows);
    directory.run(format!("score t.jsonl --json --space pixels {flags}").trim()).json()
}

#[track_caller]
fn assert_one_hit_and_one_miss(counts: &Value, input: &impl std::fmt::Debug) {
    assert_eq!([&counts["hits"], &counts["misses"]], [1, 1], "{counts} for {input:?}");
}

fn load_rows(rows: &[Value], options: &ImportOptions) -> Result<Run, tapscope::model::Diagnostic> {
    import::load(&[create_directory().write_lines("t.jsonl", rows)], options)
}

#[test]
fn roles_are_inferred_from_names_and_values() {
    let layouts: [fn(u32, u32) -> Value; 20] = [
        |x, y| json!({"input": {"screen": "a.png"}, "output": {"click": {"x": x, "y": y}}, "gt_bbox": BOX}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt_cxcywh": [170, 50, 40, 20]}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt_yxyx": [40, 150, 60, 190]}),
        |x, y| json!({"img": "a.png", "generation": format!("<click>{x}, {y}</click>"), "gt_bbox": BOX}),
        |x, y| {
            json!({"expected": {"area": BOX}, "dialog": [
                {"role": "system", "content": "Answer like click(10, 20)"},
                {"role": "user", "content": "Click it", "attachment": "a.png"},
                {"role": "assistant", "content": format!("click({x}, {y})")},
            ]})
        },
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt": {"x_min": 150, "y_min": 40, "x_max": 190, "y_max": 60}}),
        |x, y| json!({"img": "a.png", "raw_output": format!("click({x}, {y})"), "action": {"coordinate": [x, y], "css_coordinate": [x / 2, y / 2]}, "gt_bbox": BOX}),
        |x, y| json!({"shot": "a.png", "predXY": [x, y], "gold_rect": BOX}),
        |x, y| json!({"in": {"png": "a.png"}, "out": {"pred": {"x": x, "y": y}}, "gt": {"bbox": BOX}}),
        |x, y| json!({"img": "a.png", "said": format!("click({x}, {y})"), "target_bbox": BOX}),
        |x, y| json!({"img": "a.png", "guess_x": x, "guess_y": y, "gt": {"x": 150, "y": 40, "width": 40, "height": 20}}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt_bbox_norm": [0.75, 0.4, 0.95, 0.6]}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "bbox_1000": [750, 400, 950, 600]}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt_point": [0.8, 0.45]}),
        |x, y| json!({"img": "a.png", "pred": [x, y], "gt_action": "click(x=800, y=450)"}),
        |x, y| json!({"image": "a.png", "point": [170, 50], "box": BOX, "pred": [x, y]}),
        |x, y| json!({"img": "a.png", "pred_bbox": [x - 2, y - 2, x + 2, y + 2], "gt_bbox": BOX}),
        |x, y| json!({"image": "a.png", "box": BOX, "vendor_x": x, "vendor_y": y}),
        |x, y| json!({"image": "a.png", "box": BOX, "pred_x1": x - 2, "pred_y1": y - 2, "pred_x2": x + 2, "pred_y2": y + 2}),
        |x, y| json!({"img": ["a.png"], "answer": BOX, "output": [format!("({x}, {y})")]}),
    ];
    for layout in layouts {
        let rows = create_rows(layout);
        assert_one_hit_and_one_miss(&score_rows(&rows, ""), &rows);
    }
}

#[test]
fn pixel_column_beside_a_response_is_the_executed_point() {
    let directory = create_directory();
    let row = json!({"img": "a.png", "output": "click(800, 450)", "final_px": [160, 45]});
    directory.write_lines("t.jsonl", &[row]);
    let step =
        &json_lines(&directory.run("score t.jsonl --each --json --space grid:1000").stdout)[0];
    assert_eq!(
        [&step["stated"], &step["executed"]],
        [&json!([[800.0, 450.0]]), &json!([[160.0, 45.0]])]
    );
}

#[test]
fn unknown_key_does_not_change_a_native_trace() {
    for key in ["right", "x", "width", "bbox", "target", "output", "file", "truth_x", "executed_y"]
    {
        for value in [json!([1, 2]), json!(7), json!("text"), json!([1, 2, 3, 4])] {
            let rows = create_rows(
                |x, y| json!({"image": "a.png", "point": [x, y], "box": BOX, key: value}),
            );
            assert_one_hit_and_one_miss(&score_rows(&rows, ""), &rows);
        }
    }
}

#[test]
fn ambiguous_unknown_keys_of_a_native_trace_stay_unused() {
    let rows = [
        json!({"image": "a.png", "point": [1, 2], "gt_a": [3, 4], "gt_b": [50, 60], "region": [1, 2, 3, 4]}),
    ];
    assert_eq!(score_rows(&rows, "")["unused_fields"], json!(["gt_a", "gt_b", "region"]));
}

#[test]
fn number_columns_may_have_exponents() {
    let directory = create_directory();
    directory.write("t.csv", "image,x,y,box\na.png,1.6E+02,4.5E+01,150 40 190 60\n");
    assert_eq!(directory.run("score t.csv --space pixels --json").json()["hits"], 1);
}

#[test]
fn number_columns_with_units_are_errors() {
    let directory = create_directory();
    directory.write("t.csv", "image,x,y,box\na.png,160 px,45 px,150 40 190 60\n");
    directory.run("score t.csv --space pixels").assert_failure(2, "line 2: invalid field `point`");
}

#[test]
fn targets_with_no_prediction_name_the_unused_fields() {
    let directory = create_directory();
    directory.write("t.csv", "image,u,v,box\na.png,160,45,150 40 190 60\n");
    let stderr = directory.run("score t.csv").stderr;
    assert!(stderr.contains("Name one of u, v with --map"), "{stderr}");
}

#[test]
fn two_predictions_are_refused_with_both_names() {
    let directory = create_directory();
    directory.write("t.csv", "image,pred_a,pred_b\na.png,1 2,30 40\n");
    directory.run("score t.csv").assert_failure(2, "--map point=pred_a or --map point=pred_b");
}

#[test]
fn map_overrides_one_role() {
    let rows = create_rows(
        |x, y| json!({"img": "a.png", "response": "click(1, 1)", "r": {"UV": [[x, y]]}, "gt_bbox": BOX}),
    );
    assert_one_hit_and_one_miss(&score_rows(&rows, "--map point=r.UV.-1"), &rows);
}

#[test]
fn empty_map_leaves_a_role_empty() {
    let rows = create_rows(|x, y| json!({"image": "a.png", "point": [x, y], "box": BOX}));
    assert_eq!(score_rows(&rows, "--map box=")["unscored"], 2);
}

#[test]
fn map_of_a_missing_field_lists_the_fields() {
    let directory = create_directory();
    directory.write("t.csv", "image,u,v\na.png,1,2\n");
    directory
        .run("score t.csv --map point=u,w")
        .assert_failure(2, "`w`; the fields are image, u, v");
}

#[test]
fn rows_are_found_inside_a_document() {
    let rows = create_rows(|x, y| json!({"img": "a.png", "pred": [x, y], "gt_bbox": BOX}));
    let documents = [
        json!({"model": "m", "eval": {"results": rows, "groups": [{"name": "all"}]}}),
        json!({"case_1": rows[0], "case_2": rows[1]}),
    ];
    for document in documents {
        assert_one_hit_and_one_miss(&score_rows(std::slice::from_ref(&document), ""), &document);
    }
}

#[test]
fn two_lists_of_rows_need_the_rows_flag() {
    let rows = create_rows(|x, y| json!({"img": "a.png", "pred": [x, y], "gt_bbox": BOX}));
    let document = [json!({"dev": [rows[0]], "test": rows})];
    let error = load_rows(&document, &ImportOptions::default()).unwrap_err();
    assert!(
        matches!(error.mapping_problem(), Some(MappingProblem::AmbiguousRows { .. })),
        "{error}"
    );
    assert_one_hit_and_one_miss(&score_rows(&document, "--rows test"), &document);
}

#[test]
fn fields_that_follow_many_failed_rows_are_read() {
    let mut rows = vec![json!({"image": "a.png", "error": "HTTP 503"}); 300];
    rows.extend(create_rows(|x, y| json!({"image": "a.png", "pred_px": [x, y], "box": BOX})));
    assert_one_hit_and_one_miss(&score_rows(&rows, ""), &"300 errors");
}

#[test]
fn most_records_decide_the_format() {
    let mut rows = vec![json!({"step_num": 0, "screenshot_file": "a.png"})];
    rows.extend(create_rows(|x, y| json!({"image": "a.png", "point": [x, y], "box": BOX})));
    assert_one_hit_and_one_miss(&score_rows(&rows, ""), &rows);
}

#[test]
fn format_flag_skips_detection() {
    let rows = [json!({"step_num": 0, "screenshot_file": "a.png", "pred": [1, 2]})];
    let options = ImportOptions {
        format: import::parse_format_name("table").ok(),
        ..ImportOptions::default()
    };
    assert_eq!(load_rows(&rows, &options).unwrap().import_report.formats, [SourceFormat::Table]);
}

#[test]
fn score_accounts_for_rows_files_and_fields() {
    let directory = create_directory();
    let line = json!({"image": "a.png", "point": [1, 2], "hover": [3, 4]});
    directory.write("t.jsonl", format!("{line}\n{{broken\n"));
    directory.write("config.json", r#"{"seed": 1}"#);
    let output = directory.run("score . --json --space pixels");
    let counts = output.json();
    assert_eq!(counts["unreadable_rows"], 1);
    assert_eq!(counts["unread_files"], json!(["config.json"]));
    assert_eq!(counts["unused_fields"], json!(["hover"]));
    assert!(output.stderr.contains("unused fields with coordinates: hover"), "{}", output.stderr);
}

#[test]
fn screenshots_beside_an_unknown_table_are_refused() {
    let directory = create_directory();
    directory.write("t.csv", "shot,u,v\na.png,1,2\n");
    directory.run("score .").assert_failure(2, "shot, u, v").assert_failure(2, "--map");
}

#[test]
fn screenshots_beside_unrelated_json_open() {
    let directory = create_directory();
    directory.write("config.json", r#"{"seed": 1}"#);
    assert_eq!(directory.run("score . --json").json()["steps"], 1);
}

#[test]
fn document_in_a_directory_is_read_only_if_there_is_no_other_run() {
    let directory = create_directory();
    let rows = create_rows(|x, y| json!({"image": "a.png", "point": [x, y], "box": BOX}));
    directory.write("summary.json", json!({"worst": [rows[1]]}).to_string());
    let alone = directory.run("score . --json --space pixels").json();
    assert_eq!([&alone["steps"], &alone["unread_files"]], [&json!(1), &json!([])]);
    directory.write_lines("t.jsonl", &rows);
    let beside = directory.run("score . --json --space pixels").json();
    assert_eq!([&beside["steps"], &beside["unread_files"]], [&json!(2), &json!(["summary.json"])]);
}

#[test]
fn table_with_no_rows_is_refused() {
    let directory = create_directory();
    directory.write("t.csv", "image,x,y\n");
    directory.run("score t.csv").assert_failure(2, "no action and no target");
}

#[test]
fn with_joins_boxes_by_id_or_by_image() {
    let keys: [fn(u32) -> Value; 2] =
        [|x| json!({"question_id": x}), |x| json!({"img": format!("{x}.png")})];
    for create_key in keys {
        let directory = TestDirectory::new();
        let create_row = |x, fields: Value| {
            let mut row = create_key(x);
            row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            row
        };
        let truth = json!({"img_size": [200, 100], "gt_bbox": [0.75, 0.4, 0.95, 0.6]});
        directory
            .write_lines("p.jsonl", &create_rows(|x, y| create_row(x, json!({"pred": [x, y]}))));
        directory.write_lines("gt.jsonl", &create_rows(|x, _| create_row(x, truth.clone())));
        let counts = directory.run("score p.jsonl --with gt.jsonl --space pixels --json").json();
        assert_one_hit_and_one_miss(&counts, &create_key(0));
    }
}

#[test]
fn preview_shows_a_refused_table_under_a_mapping() {
    let directory = create_directory();
    let path = directory.write("t.csv", "shot,u,v\na.png,1,2\n");
    let mut options = ImportOptions::default();
    let preview = import::preview_fields(&path, &options).unwrap();
    assert_eq!(preview.problem, Some(MappingProblem::NoSteps));
    assert_eq!(preview.fields[2].values, ["2"]);
    options.mapping.set(FieldRole::Point, vec!["u".into(), "v".into()]);
    let preview = import::preview_fields(&path, &options).unwrap();
    assert_eq!(preview.mapping.to_flags(), ["image=shot", "point=u,v"]);
    assert_eq!(preview.steps[0].action.points[0].to_array(), [1.0, 2.0]);
    assert!(preview.steps[0].image.is_some());
}

#[test]
fn preview_reads_a_member_of_a_zip() {
    use std::io::Write;
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [("a.csv", "shot,p,q\na.png,1,2\n"), ("b.csv", "shot,u,v\na.png,1,2\n")] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    let directory = TestDirectory::new();
    let path = directory.write("run.zip", archive.finish().unwrap().into_inner());
    let preview = import::preview_fields(&path.join("b.csv"), &ImportOptions::default()).unwrap();
    assert_eq!(preview.fields[1].path, "u");
}

#[test]
fn remembered_mapping_applies_to_a_file_with_the_same_fields() {
    let directory = create_directory();
    let first = directory.write_lines("1.jsonl", &[json!({"shot": "a.png", "u": 1, "v": 2})]);
    let second = directory.write_lines("2.jsonl", &[json!({"v": 4, "u": 3, "shot": "a.png"})]);
    let mut options = ImportOptions::default();
    let signature = import::preview_fields(&first, &options).unwrap().signature;
    let mapping = ["point=u,v".parse::<FieldAssignment>().unwrap()].into_iter().collect();
    std::sync::Arc::make_mut(&mut options.remembered_mappings)
        .insert(signature, RememberedMapping { rows: None, mapping });
    let run = import::load(&[second], &options).unwrap();
    assert_eq!(run.steps[0].action.points[0].to_array(), [3.0, 4.0]);
    assert_eq!(run.import_report.tables[0].mapping_source, MappingSource::Remembered);
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn column_order_does_not_change_the_mapping(
        columns in Just(vec![
            ("image", "a.png", "a.png"),
            ("x", "170", "170"),
            ("y", "50", "50"),
            ("pred_x", "160", "20"),
            ("pred_y", "45", "80"),
            ("action", "click", "click"),
            ("box", "150 40 190 60", "150 40 190 60"),
            ("error", "0", "False"),
        ]).prop_shuffle()
    ) {
        let lines: (Vec<_>, Vec<_>, Vec<_>) = columns.into_iter().collect();
        let text = [lines.0, lines.1, lines.2].map(|cells| cells.join(",")).join("\n");
        let directory = create_directory();
        directory.write("t.csv", &text);
        assert_one_hit_and_one_miss(&directory.run("score t.csv --space pixels --json").json(), &text);
    }
}

#[test]
fn point_that_the_response_confirms_has_no_rival() {
    let rows = create_rows(|x, y| {
        let action = json!({"coordinate": [x, y], "css_coordinate": [x / 2, y / 2]});
        json!({"img": "a.png", "raw_output": format!("click({x}, {y})"), "action": action})
    });
    let run = load_rows(&rows, &ImportOptions::default()).unwrap();
    assert_eq!(run.steps[0].action.primary_point(), Some([160.0, 45.0].into()));
}

/// Version 0.1.0 stored annotations under ids that it computed without these fields.
#[test]
fn inferred_action_keeps_the_step_ids() {
    let directory = create_directory();
    let list_ids = |create_row: fn(u32, u32) -> Value| -> Vec<_> {
        let path = directory.write_lines("t.jsonl", &create_rows(create_row));
        let run = import::load(&[path], &ImportOptions::default()).unwrap();
        run.steps.iter().map(|step| step.id).collect()
    };
    let expected = list_ids(|_, _| json!({"image": "a.png", "box": BOX}));
    let layouts: [fn(u32, u32) -> Value; 2] = [
        |x, y| json!({"image": "a.png", "box": BOX, "said": format!("click({x}, {y})")}),
        |x, y| json!({"image": "a.png", "box": BOX, "guess_x": x, "guess_y": y}),
    ];
    for layout in layouts {
        assert_eq!(list_ids(layout), expected, "{}", layout(0, 0));
    }
}

#[test]
fn keys_of_rows_are_their_images() {
    let directory = create_directory();
    directory.write("Shot 2.png", create_png(200, 100, 9));
    directory.write("shot1.png", create_png(200, 100, 9));
    let row = |point| json!({"guess": point, "gt_xyxy": BOX});
    directory.write_lines(
        "t.json",
        &[json!({"shot1.png": row([160, 45]), "Shot 2.png": row([20, 80])})],
    );
    assert_one_hit_and_one_miss(
        &directory.run("score t.json --json --space pixels").json(),
        &"keys",
    );
}

/// Writes predictions to `t.jsonl` and their boxes to `boxes.jsonl`, related by the field `name`.
fn write_joined_rows(name: &str) -> TestDirectory {
    let directory = create_directory();
    directory.write_lines("t.jsonl", &create_rows(|x, y| json!({name: x, "pred_xy": [x, y]})));
    let boxes = create_rows(|x, _| json!({name: x, "file": "a.png", "gt_xyxy": BOX}));
    directory.write_lines("boxes.jsonl", &boxes);
    directory
}

#[test]
fn sample_key_joins_two_files() {
    let directory = write_joined_rows("sample_key");
    let output = directory.run("score t.jsonl --with boxes.jsonl --json --space pixels");
    assert_one_hit_and_one_miss(&output.json(), &output.stderr);
}

#[test]
fn join_that_matches_nothing_is_reported() {
    let output = write_joined_rows("q").run("score t.jsonl --with boxes.jsonl --space pixels");
    assert!(output.stderr.contains("no row matches a step"), "{}", output.stderr);
}

#[test]
fn numbers_in_an_unknown_syntax_are_reported() {
    let directory = create_directory();
    let rows =
        create_rows(|x, y| json!({"image": "a.png", "box": BOX, "reply": format!("@{x}|{y}")}));
    directory.write_lines("t.jsonl", &rows);
    let output = directory.run("score t.jsonl --space pixels");
    assert!(output.stderr.contains("no syntax that tapscope knows"), "{}", output.stderr);
}
