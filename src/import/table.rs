//! Reads the rows of any table as lines of the native trace, by a [`TablePlan`].

use std::{borrow::Cow, sync::Arc};

use super::{
    BoxFormat, candidates, columns,
    context::Context,
    error::RecordError,
    field_name::{FieldName, Term},
    fields,
    formats::RecordReader,
    json::{RawJson, RawObject},
    pending_targets::{PendingTarget, PendingTargets, TargetUnit},
    plan::TablePlan,
    trace_line::{self, Author},
};
use crate::{
    geometry::Target,
    model::{Diagnostic, FieldRole, SourceFormat, Step},
    support::RawRecord,
};

/// The number of digits after a comma that may be a thousands separator.
const THOUSANDS_GROUP_LENGTH: usize = 3;
const FAILURE_KEYS: [&str; 3] = ["error", "timeout", "rejected"];

/// The fields that fill one role.
struct Binding {
    role: FieldRole,
    paths: Vec<String>,
    box_format: Option<BoxFormat>,
    unit: TargetUnit,
}

impl Binding {
    fn new(role: FieldRole, paths: &[String]) -> Self {
        let name = FieldName::parse(&paths[0]);
        let is_normalized = name.has_any(&[Term::Normalized, Term::Grid1000]);
        Self {
            role,
            paths: paths.into(),
            box_format: candidates::find_named_box_format(paths),
            unit: if is_normalized { TargetUnit::Normalized } else { TargetUnit::Pixels },
        }
    }

    /// The JSON text of its value in `row`. Several columns are joined into a list.
    fn read_value<'a>(&self, row: &RawObject<'a>) -> Result<Option<Cow<'a, str>>, RecordError> {
        let get_cell =
            |path: &String| fields::find_value(row, path).filter(|cell| !fields::is_blank(*cell));
        if let [path] = &self.paths[..] {
            return Ok(get_cell(path).map(|cell| cell.0.into()));
        }
        let cells = self.paths.iter().filter_map(get_cell);
        let numbers: Vec<_> =
            cells.map(|cell| parse_cell(cell, self.role.name())).collect::<Result<_, _>>()?;
        match numbers.len() {
            0 => Ok(None),
            count if count == self.paths.len() => Ok(Some(format!("{numbers:?}").into())),
            _ if self.paths.len() == 4 => Err(RecordError::IncompleteBox),
            _ => Err(RecordError::IncompletePair(self.role.name().into())),
        }
    }
}

#[derive(Default)]
pub struct TableReader {
    plan: Arc<TablePlan>,
    /// Of several for one role, the first that has a value counts.
    bindings: Vec<Binding>,
    pending: PendingTargets,
}

impl TableReader {
    pub fn new(plan: Arc<TablePlan>) -> Self {
        let fallbacks = plan.inference.fallbacks.iter().map(|(role, paths)| (*role, &paths[..]));
        let bindings = (plan.inference.mapping.iter().chain(fallbacks))
            .filter(|(_, paths)| !paths.is_empty())
            .map(|(role, paths)| Binding::new(role, paths))
            .collect();
        Self { plan, bindings, pending: PendingTargets::default() }
    }

    /// The bindings of the documented columns of `row` that no sampled row had.
    fn bind_new_columns(&self, row: &RawObject) -> Vec<Binding> {
        let names = row.fields.iter().map(|(name, _)| &**name);
        let new_names: Vec<_> =
            names.filter(|name| !self.plan.sampled_columns.contains(*name)).collect();
        let mut groups = columns::group_documented_columns(&new_names);
        groups.retain(|(role, _)| self.plan.explicit.get(*role).is_none());
        groups.iter().map(|(role, paths)| Binding::new(*role, paths)).collect()
    }

    /// Reads `row`, whose raw form is `record`.
    pub fn read_row(
        &mut self,
        row: &RawObject,
        record: RawRecord,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let new_bindings = self.bind_new_columns(row);
        let bindings = || self.bindings.iter().chain(&new_bindings);
        let mut values: Vec<(&Binding, Cow<str>)> = Vec::new();
        for binding in bindings() {
            if values.iter().all(|(earlier, _)| earlier.role != binding.role) {
                values.extend(binding.read_value(row)?.map(|value| (binding, value)));
            }
        }
        let is_bound =
            |name: &str| bindings().any(|binding| binding.paths.iter().any(|path| path == name));
        let file_stem = context.source.file_stem().map(|stem| stem.to_string_lossy());
        let default_model = file_stem
            .filter(|_| {
                context.format() == SourceFormat::ScreenSpot && self.plan.inference.has_action
            })
            .map(|stem| serde_json::Value::from(stem).to_string());
        let mut line = RawObject::default();
        line.fields.extend(default_model.as_deref().map(|name| ("model".into(), RawJson(name))));
        for (name, value) in row.fields.iter().filter(|(name, _)| !is_bound(name)) {
            line.fields.extend(self.pass_through(name, *value).map(|name| (name, *value)));
        }
        let mut pending_target = None;
        for (binding, value) in &values {
            let target = self.add_value(binding, RawJson(value), &mut line, context)?;
            pending_target = pending_target.or(target);
        }
        if let Some(space) = self.plan.inference.named_space
            && line.get_first(&["space", "coord_scale"]).is_none()
        {
            line.fields.push(("space".into(), RawJson(space)));
        }
        context.id_inputs = self.plan.id_inputs;
        let mut step = trace_line::read_step(&line, Author::Unknown, context)?;
        step.is_attempted &= row.contains("gesture")
            || bindings().any(|binding| {
                matches!(binding.role, FieldRole::Response | FieldRole::Point | FieldRole::Executed)
                    && (row.fields.iter())
                        .any(|(name, _)| fields::is_within(&binding.paths[0], name))
            });
        step.line = context.line;
        step.record = record;
        if read_benchmark_fields(row, &mut step) {
            pending_target = None;
        }

        self.pending.push(step, pending_target, context)
    }

    /// The key under which a column that fills no role goes into the line, if it does.
    fn pass_through<'a>(&self, name: &Cow<'a, str>, value: RawJson) -> Option<Cow<'a, str>> {
        // A number in such a column is a distance or a setting, and no message.
        let is_placeholder = FAILURE_KEYS.contains(&&**name)
            && (value.to_f64().is_some() || value.0.eq_ignore_ascii_case("\"no\""));
        if value.0 == "\"\"" || is_placeholder || name.parse::<FieldRole>().is_ok() {
            return None;
        }
        let renamed = self.plan.renamed_columns.get(&**name);
        Some(renamed.map_or_else(|| name.clone(), |key| Cow::Borrowed(*key)))
    }

    /// Adds the `value` of `binding` to `line`, or returns it as a target to be resolved.
    fn add_value<'a>(
        &self,
        binding: &Binding,
        value: RawJson<'a>,
        line: &mut RawObject<'a>,
        context: &Context,
    ) -> Result<Option<PendingTarget>, RecordError> {
        let mut add = |key: &'static str, value| line.fields.push((key.into(), value));
        let unit = binding.unit;
        let explicit = &self.plan.explicit;
        match binding.role {
            FieldRole::Box | FieldRole::Truth => match value.to_numbers().as_deref() {
                Some(&[x, y]) => return Ok(Some(PendingTarget::Point { point: [x, y], unit })),
                Some(&[x, y, third, fourth]) => {
                    let has_named_corners = value.0.starts_with('{');
                    let format =
                        binding.box_format.or(has_named_corners.then_some(BoxFormat::Xyxy));
                    return Ok(Some(PendingTarget::Box {
                        numbers: [x, y, third, fourth],
                        format,
                        unit,
                    }));
                }
                Some([_, _, _, _, _, _, ..]) => {
                    let is_box = |item: &RawJson| item.to_array::<4>().is_some();
                    add(
                        if value.to_items().first().is_some_and(is_box) {
                            "boxes"
                        } else {
                            "polygon"
                        },
                        value,
                    );
                }
                None if binding.role == FieldRole::Truth => {
                    let action =
                        context.parse_action(&fields::unwrap_single_item(value).to_text())?;
                    return Ok(PendingTarget::from_action(&action, unit));
                }
                _ => return Err(value.to_error(&binding.paths[0], "a list of four numbers")),
            },
            // A point that the user named takes precedence over an inferred response.
            FieldRole::Point
                if explicit.is_filled(FieldRole::Point)
                    && explicit.get(FieldRole::Response).is_none()
                    && self.plan.inference.has_response_points =>
            {
                add("gesture", RawJson("\"tap\""));
                add("points", value);
            }
            FieldRole::Image | FieldRole::ImageAfter | FieldRole::Response => {
                let item = fields::unwrap_single_item(value);
                add(binding.role.name(), if item.0.starts_with('"') { item } else { value });
            }
            role => add(role.name(), value),
        }
        Ok(None)
    }
}

/// Reads the columns that evaluation scripts share with ScreenSpot's. Returns whether they say
/// that the target is not on the screen.
fn read_benchmark_fields(row: &RawObject, step: &mut Step) -> bool {
    if let Some(verdict) = row.get_str("correctness") {
        step.metadata_mut().recorded_hit = Some(verdict.eq_ignore_ascii_case("correct"));
        step.metadata_mut().tags.retain(|(name, _)| name != "correctness");
    }
    if let Some(is_hit) = row.get_first(&["correct", "is_correct"]).and_then(RawJson::to_bool) {
        step.metadata_mut().recorded_hit.get_or_insert(is_hit);
    }
    let target_type = row.get_first(&["box_type", "gt_type"]).and_then(RawJson::to_str);
    let is_absent = target_type.is_some_and(|name| ["refusal", "negative"].contains(&&*name));
    if is_absent {
        step.target = Some(Target::Absent);
    }
    is_absent
}

impl RecordReader for TableReader {
    fn read_record(
        &mut self,
        record: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let read_row = |reader: &mut Self, row: &RawObject, context: &mut Context| {
            let span = context.span(row.json()).map_or(RawRecord::None, RawRecord::Span);
            reader.read_row(row, span, context)
        };
        let plan = self.plan.clone();
        let Some(path) = &plan.rows else { return read_row(self, record, context) };
        let container = fields::find_row_container(record, path)
            .ok_or_else(|| RecordError::MissingRows(path.clone()))?;
        let inherited = fields::select_inherited_fields(record);
        context.read_values(record, fields::list_rows(container), |item, context| {
            read_row(self, &fields::create_row(container, item, &inherited), context)
        });
        Ok(())
    }

    fn is_stateless(&self) -> bool {
        self.pending.is_empty()
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.pending.flush(self.plan.default_box_format, context)
    }
}

/// Parses a number that a spreadsheet may have written with a decimal comma.
pub fn parse_cell(cell: RawJson, field: &str) -> Result<f64, RecordError> {
    if let Some(number) = cell.to_f64() {
        return Ok(number);
    }
    let text = cell.to_text();
    match text.trim().split_once(',') {
        Some((whole, fraction)) if fraction.len() == THOUSANDS_GROUP_LENGTH && whole != "0" => {
            Err(RecordError::AmbiguousNumber {
                field: field.into(),
                whole: whole.into(),
                fraction: fraction.into(),
            })
        }
        _ => RawJson(&text.replacen(',', ".", 1).replace(['\u{a0}', '\u{202f}'], ""))
            .to_f64()
            .ok_or_else(|| cell.to_error(field, "a number")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comma_is_a_decimal_separator() {
        assert_eq!(parse_cell(RawJson("\"15,5\""), "point").unwrap(), 15.5);
    }
}
