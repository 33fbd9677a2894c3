//! A reopened export scores as its source does.

use std::{path::Path, sync::Arc};

use proptest::{option, prelude::*, sample::select};
use serde_json::{Value, json};
use tapscope::{
    analysis::{Outcome, ScoredRun},
    export::export,
    import::DEMO,
    support::file::OverwritePolicy,
};

use crate::support::{TestDirectory, fixture_path, score_path, score_path_with};

/// The header that release 0.1.0 wrote.
const RELEASED_HEADER: &str = "step,id,instruction,image,width,height,model,variant,kind,stated_x,\
    stated_y,space,pixel_x,pixel_y,normalized_x,normalized_y,executed_x,executed_y,x1,y1,x2,y2,\
    outcome,centre_error,latency_ms,note,reply";
const RELEASED_COLUMN_COUNT: usize = 27;

fn export_all(source: &ScoredRun, path: &Path) {
    export(source, &source.step_indices(), path, OverwritePolicy::Deny, &Default::default())
        .unwrap();
}

/// Rewrites the CSV at `path` with semicolons, full quoting, CRLF and the result of `edit_row`.
fn resave_csv(path: &Path, edit_row: impl Fn(&mut Vec<String>)) {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
    let mut writer = csv::WriterBuilder::new()
        .delimiter(b';')
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer("\u{feff}".as_bytes().to_vec());
    for record in reader.records() {
        let mut cells = record.unwrap().iter().map(String::from).collect();
        edit_row(&mut cells);
        writer.write_record(cells).unwrap();
    }
    std::fs::write(path, writer.into_inner().unwrap()).unwrap();
}

fn use_decimal_commas(cells: &mut [String]) {
    for index in (9..11).chain(12..22) {
        cells[index] = cells[index].replace('.', ",");
    }
}

fn describe_steps(scored_run: &ScoredRun) -> Vec<String> {
    let describe_step = |index| {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        let score =
            (scored_step.outcome, scored_step.scored_points(), step.action.gesture, &step.target);
        format!("{score:?} {:?} {:?} {:?}", step.failure, step.instruction, step.response)
    };
    scored_run.step_indices().into_iter().map(describe_step).collect()
}

fn list_outcome_names(scored_run: &ScoredRun) -> Vec<&'static str> {
    scored_run.scores.iter().map(|score| score.outcome.name()).collect()
}

fn generate_action() -> impl Strategy<Value = Value> {
    let coordinate = || prop_oneof![(-5..110).prop_map(f64::from), 0.0..100.0];
    (coordinate(), coordinate()).prop_flat_map(|(x, y)| {
        select(vec![
            json!({"point": [x, y]}),
            json!({"reply": format!(" click({x}, {y})\n")}),
            json!({"reply": format!("-\u{fffd}; \"a\"\r\nclick({x}, {y})")}),
            json!({"reply": format!("click(1, 1)\nclick({x}, {y})"), "gesture": "tap", "points": [[x, y]]}),
            json!({"gesture": "drag", "points": [[x, y], [y, 120]]}),
            json!({"gesture": "box", "points": [[x, y], [60, 60]]}),
            json!({"point": [x, y], "executed": [y, x]}),
            json!({"executed_normalized": [[x.abs() * 9.0, y.abs() * 9.0]]}),
            json!({"point": [-1, -1]}),
            json!({"reply": "none"}),
            json!({"reply": "It is", "cut_off": true}),
            json!({"reply": "the button", "gesture": "element", "points": []}),
            json!({"pending": true}),
            json!({"timeout": "timed out"}),
            json!({"error": "HTTP 500"}),
            json!({"point": [x, y], "rejected": "invalid call"}),
        ])
    })
}

/// A trace line with any kind of action, target and space. `size` generates its `size` key.
fn generate_line(size: impl Strategy<Value = Option<[u32; 2]>>) -> impl Strategy<Value = Value> {
    let target = select(vec![
        json!({}),
        json!({"box": [10, 10, 70, 70]}),
        json!({"box": [10.123456789, 10, 70, 70.987654321]}),
        json!({"boxes": [[0, 0, 30, 30], [50, 50, 90, 90]]}),
        json!({"polygon": [[0, 0], [100, 0], [0, 100]]}),
        json!({"truth": [50, 50]}),
        json!({"normalized_box": [100, 100, 700, 700]}),
        json!({"nowhere": true}),
    ]);
    let space = || select(vec!["pixels", "100", "1000"]);
    let instruction = select(vec!["Save", "=1+1", "'=1+1", "'quoted'", " -", "NA", "a;b,\"c\""]);
    (generate_action(), target, size, space(), option::weighted(0.3, space()), instruction)
        .prop_map(|(action, target, size, space, chosen_space, instruction)| {
            let mut line = json!({
                "image": "missing.png", "instruction": instruction, "size": size, "space": space,
                "chosen_space": chosen_space,
            });
            for part in [action, target] {
                line.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
            }
            line
        })
}

fn generate_run() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(generate_line(option::weighted(0.8, Just([100, 100]))), 1..24)
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn reopened_trace_export_equals_its_source(lines in generate_run()) {
        let directory = TestDirectory::new();
        let source = score_path(directory.write_lines("run.jsonl", &lines));
        export_all(&source, &directory.path("out.jsonl"));
        prop_assert_eq!(describe_steps(&score_path(directory.path("out.jsonl"))), describe_steps(&source));
    }

    #[test]
    fn reopened_csv_export_equals_its_source(lines in generate_run()) {
        let directory = TestDirectory::new();
        let source = score_path(directory.write_lines("run.jsonl", &lines));
        export_all(&source, &directory.path("out.csv"));
        prop_assert_eq!(describe_steps(&score_path(directory.path("out.csv"))), describe_steps(&source));
    }

    #[test]
    fn csv_export_survives_a_spreadsheet(lines in generate_run()) {
        let directory = TestDirectory::new();
        let (source, path) = (score_path(directory.write_lines("run.jsonl", &lines)), directory.path("out.csv"));
        export_all(&source, &path);
        resave_csv(&path, |cells| use_decimal_commas(cells));
        prop_assert_eq!(describe_steps(&score_path(&path)), describe_steps(&source));
    }

    #[test]
    fn csv_with_only_the_released_columns_keeps_its_outcomes(
        lines in prop::collection::vec(generate_line(Just(Some([100, 100]))), 1..24),
    ) {
        let directory = TestDirectory::new();
        let (source, path) = (score_path(directory.write_lines("run.jsonl", &lines)), directory.path("out.csv"));
        export_all(&source, &path);
        resave_csv(&path, |cells| cells.truncate(RELEASED_COLUMN_COUNT));
        prop_assert_eq!(list_outcome_names(&score_path(&path)), list_outcome_names(&source));
    }
}

#[test]
fn csv_export_of_each_sample_equals_its_source() {
    let sources = [
        score_path(DEMO),
        score_path(fixture_path("samples/aiden-episode")),
        score_path(fixture_path("samples/aiden-suite")),
        score_path(fixture_path("samples/openapps-run")),
        score_path_with(
            fixture_path("samples/aiden-live-results"),
            &[fixture_path("samples/aiden-suite")],
        ),
    ];
    for source in sources {
        for forced_space in [None, Some("1024".parse().unwrap())] {
            let source = source.rescored(Arc::default(), forced_space);
            let directory = TestDirectory::new();
            export_all(&source, &directory.path("out.csv"));
            assert_eq!(
                score_path(directory.path("out.csv")).scores,
                Vec::from_iter(source.step_indices().into_iter().map(|index| source.scores[index])),
                "{}",
                source.run.name()
            );
        }
    }
}

#[test]
fn csv_export_starts_with_the_released_columns() {
    let directory = TestDirectory::new();
    export_all(&score_path(DEMO), &directory.path("out.csv"));
    let expected = format!("{RELEASED_HEADER},details,exported_by,label");
    assert_eq!(directory.read("out.csv").lines().next(), Some(&*expected));
}

#[test]
fn editing_a_box_in_a_csv_export_changes_the_outcome() {
    let directory = TestDirectory::new();
    let line =
        json!({"size": [100, 100], "point": [50, 50], "box": [0, 0, 9, 99], "space": "pixels"});
    let path = directory.path("out.csv");
    export_all(&score_path(directory.write_lines("run.jsonl", &[line])), &path);
    resave_csv(&path, |cells| cells[20] = cells[20].replace('9', "99"));
    assert_eq!(score_path(&path).scores[0].outcome, Outcome::Hit);
}

#[test]
fn invalid_details_cell_is_reported_with_its_line() {
    let directory = TestDirectory::new();
    directory.write("out.csv", format!("{RELEASED_HEADER},details\n1{}{{\n", ",".repeat(27)));
    directory.run("score out.csv").assert_failure(2, "line 2: invalid column `details`");
}
