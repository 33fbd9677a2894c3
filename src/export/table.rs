//! A CSV of steps.

use std::io;

use csv::StringRecord;
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::{
    BATCH_SIZE, CHUNK_SIZE,
    line::{add_run_fields, build_line},
    progress::ProgressTracker,
    redaction::{PathRedactor, get_relative_image_name},
    selection::Selection,
};
use crate::{
    analysis::ScoredRun,
    geometry::format_number,
    import::{
        exported::ExportKind,
        exported_table::{COLUMNS, Row, escape_formula},
    },
    model::Judgment,
};

/// The column after [`COLUMNS`], with the operator's judgment of the click.
const LABEL_COLUMN: &str = "label";

pub fn write_table(
    selection: &Selection,
    kind: ExportKind,
    writer: &mut dyn io::Write,
    progress: &ProgressTracker,
) -> io::Result<()> {
    let Selection { scored_run, counted_steps: steps, .. } = selection;
    progress.add_work(steps.len());
    let redactor = PathRedactor::for_run(&scored_run.run);
    let header = StringRecord::from(COLUMNS.as_slice());
    let action_count = selection.list_actions().len();
    let first_index = steps.first();
    let encode_rows = |steps: &[usize]| {
        let mut table = csv::Writer::from_writer(Vec::new());
        for index in steps {
            let mut cells = StringRecord::from(format_row(scored_run, *index, &redactor));
            let mut line = build_line(scored_run, *index, &redactor, |_| None);
            if Some(index) == first_index {
                add_run_fields(&mut line, scored_run, action_count, &redactor);
            }
            let mut details = build_details(line, &Row::new(&header, &cells));
            let judgment = scored_run.scores[*index].judgment;
            if judgment.is_some() {
                // The line has the label with its click. The column would be read as a tag.
                details.entry(LABEL_COLUMN).or_insert(Value::Null);
            }
            cells.push_field(&serde_json::to_string(&details)?);
            cells.push_field(kind.marker());
            cells.push_field(judgment.map_or("", Judgment::name));
            table.write_record(&cells)?;
        }
        progress.advance(steps.len())?;
        table.into_inner().map_err(|error| error.into_error())
    };
    writeln!(writer, "{},{LABEL_COLUMN}", COLUMNS.join(","))?;
    for batch in steps.chunks(BATCH_SIZE) {
        let chunks: Vec<_> = batch.par_chunks(CHUNK_SIZE).map(encode_rows).collect();
        chunks.into_iter().try_for_each(|chunk| writer.write_all(&chunk?))?;
    }
    Ok(())
}

/// The keys of the trace `line` that differ from what the plain columns of `row` state. Null
/// cancels a column, such as the bounds of a polygon.
///
/// Keys that agree are omitted, so that editing their cells takes effect.
fn build_details(mut line: Map<String, Value>, row: &Row) -> Map<String, Value> {
    // Elements do not affect a score, and would overflow a spreadsheet's cell.
    line.shift_remove("elements");
    if let Some(size) = line.get_mut("size") {
        *size = json!([size[0].as_f64(), size[1].as_f64()]);
    }
    let mut plain = row.parse_plain_columns().unwrap_or_default();
    // A line has no `point`: its response, or its `gesture` and `points`, take precedence.
    let is_bare_tap = plain.shift_remove("point").is_some_and(|point| {
        !line.contains_key("reply")
            && line.get("gesture") == Some(&json!("tap"))
            && line.get("points") == Some(&json!([point]))
    });
    if is_bare_tap {
        line.retain(|key, _| key != "gesture" && key != "points");
    }
    for (key, value) in plain {
        match line.get(&key) {
            Some(exact) if *exact == value => {
                line.shift_remove(&key);
            }
            Some(_) => {}
            None => {
                line.insert(key, Value::Null);
            }
        }
    }
    line
}

/// The plain columns of step `index`.
fn format_row(scored_run: &ScoredRun, index: usize, redactor: &PathRedactor) -> Vec<String> {
    let scored_step = scored_run.scored_step(index);
    let step = &*scored_step.step;
    let gesture = step.action.gesture;
    let format_text =
        |text: Option<&str>| text.map_or_default(|text| escape_formula(redactor.redact(text)));
    let format_value =
        |value: Option<f64>| value.map(|value| format_number(value, 6)).unwrap_or_default();
    let format_pair = |values: Option<[f64; 2]>| {
        [0, 1].map(|axis| format_value(values.map(|values| values[axis])))
    };
    let bounds =
        step.target.as_ref().zip(step.size).and_then(|(target, size)| {
            target.bounds(scored_step.click().unwrap_or_default(), size)
        });
    let mut cells = vec![scored_run.run.step_number(index).to_string()];
    cells.extend(
        [step.external_id.as_deref(), step.instruction.as_deref(), get_relative_image_name(step)]
            .map(format_text),
    );
    cells.extend(format_pair(step.size.map(|size| size.to_f64_array())));
    cells.extend(
        [step.origin.model.as_deref(), step.origin.variant.as_deref(), Some(gesture.kind())]
            .map(format_text),
    );
    cells.extend(format_pair(step.action.primary_point().map(Into::into)));
    cells.push(scored_step.resolved_space.known_space().map(String::from).unwrap_or_default());
    cells.extend(format_pair(gesture.primary_point(scored_step.pixels()).map(Into::into)));
    cells.extend(format_pair(gesture.primary_point(&scored_step.normalized()).map(Into::into)));
    cells.extend(format_pair(gesture.primary_point(&scored_step.executed).map(Into::into)));
    cells.extend(format_pair(bounds.map(|bounds| bounds.min.into())));
    cells.extend(format_pair(bounds.map(|bounds| bounds.max.into())));
    cells.extend([
        scored_step.outcome.name().into(),
        format_value(scored_step.center_error()),
        format_value(step.metadata().latency_ms),
    ]);
    cells.extend([step.metadata().note.as_deref(), step.response.as_deref()].map(format_text));
    cells
}
