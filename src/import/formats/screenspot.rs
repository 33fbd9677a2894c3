//! The ScreenSpot family and OSWorld-G: reports, rows and annotations.

use super::{Format, Reader};
use crate::{
    action::Action,
    geometry::{Point, Space, Target, is_fractional_box},
    import::{
        BoxFormat,
        context::{Context, create_box_target},
        error::RecordError,
        json::{RawJson, RawObject},
        plan::TableAnalysis,
        trace_line::add_tag,
    },
    model::{Executed, FieldRole, SourceFormat, Step},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::ScreenSpot,
    reader: Reader::Rows { recognize, read },
    companions: &[],
};

const IMAGE_KEYS: &[&str] = &["img_path", "img_filename", "image_path"];
const TAG_KEYS: &[&str] =
    &["ui_type", "gui_types", "platform", "application", "group", "data_type", "data_source"];

/// A ScreenSpot row has at least one of these keys.
const IDENTIFYING_KEYS: &[&str] = &[
    "prompt_to_evaluate",
    "correctness",
    "raw_response",
    "img_size",
    "ui_type",
    "data_type",
    "img_filename",
];
/// A row without any of these keys is an annotation.
const PREDICTION_KEYS: &[&str] = &["pred", "raw_response", "correctness"];

fn recognize(record: &RawObject) -> bool {
    if is_row(record) {
        return true;
    }
    let first_row = record.get_items("details").first().and_then(|row| row.to_object());
    first_row.is_some_and(|row| is_row(&row))
}

fn is_row(row: &RawObject) -> bool {
    if row.contains("box_type") && row.contains("box_coordinates") {
        return true;
    }
    row.get_first(&["img_path", "img_filename"]).is_some()
        && IDENTIFYING_KEYS.iter().any(|key| row.contains(key))
        && (row.contains("bbox") || row.contains("pred"))
}

/// The keys that this reader takes for `role`, in order of precedence.
pub fn list_keys(role: FieldRole) -> Vec<&'static str> {
    match role {
        FieldRole::Image => IMAGE_KEYS.into(),
        FieldRole::Size => vec!["img_size", "image_size"],
        FieldRole::Instruction => vec!["prompt_to_evaluate", "instruction"],
        FieldRole::Response => vec!["raw_response"],
        FieldRole::Executed => vec!["pred"],
        FieldRole::Box => vec!["box_coordinates", "bbox"],
        FieldRole::Model | FieldRole::Id => vec![role.name()],
        _ => Vec::new(),
    }
}

/// Whether this reader has a key for the action, the target and the size that `analysis` found.
pub fn reads_all_roles(analysis: &TableAnalysis) -> bool {
    let inference = &analysis.plan.inference;
    let is_read =
        |role| analysis.fields.iter().any(|field| list_keys(role).contains(&&*field.path));
    let is_missed = |role| inference.mapping.is_filled(role) && !is_read(role);
    let misses_point = inference.mapping.is_filled(FieldRole::Point)
        && !inference.has_response_points
        && !is_read(FieldRole::Executed);
    let misses_response = is_missed(FieldRole::Response)
        && (inference.has_response_points || !is_read(FieldRole::Executed));
    let misses_target = inference.has_target && !is_read(FieldRole::Box);
    !(misses_point || misses_response || misses_target || is_missed(FieldRole::Size))
}

/// The box format of the benchmark whose rows have the keys that `has_key` accepts.
pub fn find_default_box_format(has_key: impl Fn(&str) -> bool) -> BoxFormat {
    let is_screenspot_v1 = has_key("data_type") && has_key("data_source") && !has_key("img_size");
    if is_screenspot_v1 || has_key("box_coordinates") { BoxFormat::Xywh } else { BoxFormat::Xyxy }
}

fn read(record: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    match record.get("details") {
        Some(rows) if !record.contains("bbox") => {
            context.read_items_in_parallel(record, rows, read_row)
        }
        _ => read_row(record, context)?,
    }
    Ok(())
}

fn read_row(row: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let attempted = PREDICTION_KEYS.iter().any(|key| row.contains(key));
    let corners = row.get("bbox").and_then(|bbox| bbox.to_array::<4>());
    let fractions = corners.filter(is_fractional_box);
    let prediction = row
        .get("pred")
        .map(|prediction| prediction.parse_points("pred"))
        .transpose()?
        .filter(|prediction| !prediction.is_empty());
    // If the box is normalized to 0–1, so is a prediction within that range.
    let fractional_point = prediction
        .as_ref()
        .map(|prediction| prediction[0])
        .filter(|point| fractions.is_some() && point.x <= 1.0 && point.y <= 1.0);
    // With no response, `pred` is the prediction itself, in pixels unless a space is chosen.
    let is_prediction_alone = row.contains("pred") && !row.contains("raw_response");
    let file_stem = context.source.file_stem().map(|stem| stem.to_string_lossy().into_owned());
    let mut step = context.create_step(|origin| {
        origin.model = if attempted {
            row.get_string("model").or(file_stem)
        } else {
            Some("annotations".into())
        };
        origin.space = match fractional_point {
            Some(_) => Some(Space::grid(1.0)),
            None => (is_prediction_alone && (fractions.is_none() || prediction.is_some()))
                .then_some(Space::PIXELS),
        };
    });
    step.external_id = row.get_string("id");
    step.is_attempted = attempted;
    step.instruction =
        row.get_string("prompt_to_evaluate").or_else(|| row.get_string("instruction"));
    step.size = row
        .get_first(&["img_size", "image_size"])
        .map(|size| size.parse_size("img_size"))
        .transpose()?;
    if let Some(name) = row.get_first(IMAGE_KEYS) {
        context.set_image(&mut step, name);
    }
    // A Parquet dataset has the screenshot beside its name.
    if let Some(image) = row.get("image").filter(|image| image.0.starts_with("\"data:")) {
        context.set_embedded_image(&mut step, image);
    }
    step.response = row.get("raw_response").map(extract_response);
    if let Some(response) = &step.response {
        step.action = context.parse_action(response)?;
    }
    match fractional_point {
        Some(point) => step.action = Action::tap(point.cast_unit()),
        // A failed parse is stored as a negative point, which is not a click.
        None if is_prediction_alone => {
            let point = prediction.map(|prediction| prediction[0]).filter(|point| point.x >= 0.0);
            step.action = point.map_or_default(|point| Action::tap(point.cast_unit()));
        }
        None => {
            step.executed = prediction
                .filter(|prediction| prediction[0].x >= 0.0 || !step.action.points.is_empty())
                .map(Executed::Pixels)
        }
    }
    match fractions {
        Some(corners) => step.metadata_mut().target_fractions = Some(corners),
        None => step.target = read_target(row, context)?,
    }
    step.metadata_mut().recorded_hit =
        row.get_string("correctness").map(|verdict| verdict.eq_ignore_ascii_case("correct"));
    add_tags(&mut step, row);
    context.steps.push(step);
    Ok(())
}

/// The text of a response. Of a list of turns, the last one is the answer.
fn extract_response(response: RawJson) -> String {
    response
        .to_items()
        .last()
        .and_then(|last| last.to_str())
        .unwrap_or_else(|| response.to_text())
        .into()
}

fn read_target(row: &RawObject, context: &Context) -> Result<Option<Target>, RecordError> {
    let target_type = row
        .get_string("box_type")
        .or_else(|| row.get_string("gt_type"))
        .unwrap_or_default()
        .to_lowercase();
    if target_type == "refusal" || target_type == "negative" {
        return Ok(Some(Target::Absent));
    }
    let Some(coordinates) = row.get_first(&["box_coordinates", "bbox"]) else { return Ok(None) };
    let is_osworld_g = row.contains("box_coordinates");
    let format = if is_osworld_g {
        BoxFormat::Xywh
    } else {
        let default_format = find_default_box_format(|key| row.contains(key));
        context.config.options.box_format.unwrap_or(default_format)
    };
    let create_error =
        || coordinates.to_error("bbox", "a list of four numbers, or a polygon's corners");
    Ok(Some(match *coordinates.to_numbers().ok_or_else(create_error)? {
        [0.0, 0.0, 0.0, 0.0] => Target::Absent,
        [x, y, third, fourth] => {
            create_box_target(format.to_corners([x, y, third, fourth]), "bbox")?
        }
        [_, _, _, _, _, _, ..] => {
            let mut corners: Vec<Point<_>> = coordinates.parse_points("bbox")?.into_vec();
            if !is_osworld_g {
                // The conversion from OSWorld-G added the first corner to the second.
                corners[1] = corners[1] - corners[0].to_vector();
            }
            Target::Polygon(corners)
        }
        _ => return Err(create_error()),
    }))
}

fn add_tags(step: &mut Step, row: &RawObject) {
    for (name, value) in row.fields.iter().filter(|(name, _)| TAG_KEYS.contains(&name.as_ref())) {
        for value in value.to_items().into_iter().chain([*value]) {
            add_tag(step, name, value);
        }
    }
}
