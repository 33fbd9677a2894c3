//! Decides how a table is read: where its rows are, and which field fills which role.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use strum::IntoEnumIterator;

use super::{
    BoxFormat, ImportOptions, columns,
    field_name::{FieldName, Term},
    fields::{self, Field},
    finish::IdInputs,
    formats::screenspot,
    infer::{self, Inference},
    json::RawObject,
    sink::{ImportConfig, Purpose},
};
use crate::model::{
    ContentHash, Diagnostic, FieldMapping, FieldRole, MappingProblem, MappingSource, ReportEntry,
    SourceFormat, TableReport,
};

/// The number of rows that roles are inferred from.
pub const SAMPLE_ROW_COUNT: usize = 200;
/// The number of lists in a document that are tried as its rows.
const MAX_ROW_PATHS: usize = 32;
const MAX_QUOTED_FIELDS: usize = 40;
pub const NATIVE_TRACE_HINT: &str = "Or write one JSON object a line, such as {\"image\": \
                                     \"1.png\", \"reply\": \"click(611, 645)\", \"box\": [1100, \
                                     660, 1240, 730]}";

/// Whether the user named a file, or a directory scan found it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Discovery {
    Named,
    Scanned,
}

/// The first records of a file.
pub struct Sample<'a> {
    pub records: &'a [RawObject<'a>],
    /// The format that their keys suggest: a table, a native trace or ScreenSpot.
    pub format: SourceFormat,
    pub discovery: Discovery,
}

/// Everything that the table reader needs to read a row on its own.
#[derive(Clone, Default)]
pub struct TablePlan {
    pub rows: Option<String>,
    pub inference: Inference,
    /// The roles that the user assigned.
    pub explicit: FieldMapping,
    /// The top-level fields of the sample. Any other is read by its documented name.
    pub sampled_columns: HashSet<String>,
    /// The format of boxes whose names state none, if their numbers do not decide it either.
    pub default_box_format: Option<BoxFormat>,
    /// The native keys of the columns that fill no role, such as `Coord Scale`.
    pub renamed_columns: HashMap<String, &'static str>,
    pub id_inputs: IdInputs,
}

impl TablePlan {
    /// Whether the fields of `role` are inferred by more than a documented name.
    pub fn is_undocumented(&self, role: FieldRole) -> bool {
        let paths = self.inference.mapping.get(role).unwrap_or_default();
        paths.iter().any(|path| !columns::is_documented(path, role))
    }

    /// Whether each role is filled by its own key, as in a native trace.
    pub fn is_identity(&self) -> bool {
        let Inference { mapping, fallbacks, .. } = &self.inference;
        self.rows.is_none()
            && fallbacks.is_empty()
            && self.explicit.is_empty()
            && mapping.iter().all(|(role, paths)| paths == [role.name()])
    }
}

/// The plan for a sample, and the evidence for it.
pub struct TableAnalysis<'a> {
    pub plan: TablePlan,
    pub fields: Vec<Field<'a>>,
    pub row_paths: Vec<String>,
    pub signature: ContentHash,
    pub mapping_source: MappingSource,
    /// Why the plan must not be used without the user's decision.
    pub problem: Option<MappingProblem>,
}

/// The inference for one choice of rows.
struct Attempt<'a> {
    rows: Option<String>,
    fields: Vec<Field<'a>>,
    inference: Inference,
    explicit: FieldMapping,
    missing_paths: Vec<String>,
    /// 0 if the rows are no steps, and otherwise higher for more roles.
    score: usize,
}

pub fn analyze_table<'a>(sample: &Sample<'a>, config: &ImportConfig) -> TableAnalysis<'a> {
    let options = config.options;
    let row_paths = list_row_paths(sample.records);
    let signature = compute_signature(sample.records, &row_paths);
    let has_request = !options.mapping.is_empty() || options.rows.is_some();
    let remembered = options.remembered_mappings.get(&signature).filter(|_| !has_request);
    let (rows, mapping) = match remembered {
        Some(remembered) => (remembered.rows.as_ref(), &remembered.mapping),
        None => (options.rows.as_ref(), &options.mapping),
    };
    let is_joined = matches!(config.purpose, Purpose::Join);
    let rows =
        rows.map(|path| normalize_path(path)).filter(|path| !is_joined || row_paths.contains(path));
    let try_rows = |rows: Option<String>| try_rows(sample, rows, mapping, config);
    let mut problem = None;
    let has_keyed_rows = row_paths.iter().any(|path| path == fields::ROOT_PATH);
    let mut best =
        try_rows(rows.clone().or_else(|| has_keyed_rows.then(|| fields::ROOT_PATH.into())));
    if let Some(path) = rows {
        if best.fields.is_empty() {
            problem = Some(MappingProblem::MissingRows { path, candidates: row_paths.clone() });
        }
    } else if best.score == 0
        || !best.inference.has_action && sample.format != SourceFormat::NativeTrace
    {
        let mut attempts: Vec<_> =
            row_paths.iter().map(|path| try_rows(Some(path.clone()))).collect();
        let best_score = attempts.iter().map(|attempt| attempt.score).max().unwrap_or_default();
        attempts.retain(|attempt| attempt.score == best_score);
        if best_score > best.score && attempts.len() > 1 {
            let candidates = attempts.iter().filter_map(|attempt| attempt.rows.clone()).collect();
            problem = Some(MappingProblem::AmbiguousRows { candidates });
        }
        // The fields of a document's only list say more about it than the document's own.
        let is_only_list = best.score == 0 && attempts.len() == 1 && sample.records.len() == 1;
        if best_score > best.score || is_only_list {
            best = attempts.swap_remove(0);
        }
    }
    let problem = problem.or_else(|| best.find_problem());
    let is_benchmark = sample.format == SourceFormat::ScreenSpot;
    let default_box_format = match best.explicit.get(FieldRole::Box) {
        _ if is_benchmark => Some(screenspot::find_default_box_format(|name| {
            best.fields.iter().any(|field| field.path == name)
        })),
        Some([path]) if !columns::is_documented(path, FieldRole::Box) => Some(BoxFormat::Xyxy),
        _ => None,
    };
    let renamed_columns = best.fields.iter().filter_map(|field| {
        Some((
            field.path.clone(),
            field.documented_key.filter(|key| columns::is_passed_through(key))?,
        ))
    });
    let mut plan = TablePlan {
        rows: best.rows,
        inference: best.inference,
        explicit: best.explicit,
        sampled_columns: best.fields.iter().map(|field| field.path.clone()).collect(),
        default_box_format,
        renamed_columns: renamed_columns.collect(),
        id_inputs: IdInputs::default(),
    };
    let is_foreign = |role: FieldRole| {
        let is_native_key =
            plan.inference.mapping.get(role).is_none_or(|paths| paths == [role.name()]);
        plan.is_undocumented(role) || sample.format == SourceFormat::NativeTrace && !is_native_key
    };
    let is_omitted = |role: FieldRole| !is_benchmark && is_foreign(role);
    let has_omitted_response_only =
        is_omitted(FieldRole::Response) && !plan.inference.mapping.is_filled(FieldRole::Point);
    plan.id_inputs = IdInputs {
        omits_external_id: is_foreign(FieldRole::Id),
        omits_instruction: is_omitted(FieldRole::Instruction),
        omits_image_name: is_omitted(FieldRole::Image),
        omits_response: is_omitted(FieldRole::Response),
        omits_points: is_omitted(FieldRole::Point) || has_omitted_response_only,
    };
    let is_inferred = plan.rows.is_some()
        || plan.inference.mapping.iter().any(|(role, _)| plan.is_undocumented(role));
    let mapping_source = match remembered {
        Some(_) => MappingSource::Remembered,
        None if has_request => MappingSource::Explicit,
        None if is_inferred => MappingSource::Inferred,
        None => MappingSource::Documented,
    };
    TableAnalysis { plan, fields: best.fields, row_paths, signature, mapping_source, problem }
}

/// Field names are in lower case.
fn normalize_path(path: &str) -> String {
    path.trim().to_ascii_lowercase()
}

fn list_row_paths(records: &[RawObject]) -> Vec<String> {
    let mut paths = Vec::new();
    for path in records.iter().flat_map(fields::find_row_paths) {
        if paths.len() < MAX_ROW_PATHS && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The first rows at `path` in `records`, or else the records themselves.
pub fn sample_rows<'a>(records: &[RawObject<'a>], path: Option<&str>) -> Vec<RawObject<'a>> {
    let Some(path) = path else { return records.to_vec() };
    let rows = records.iter().flat_map(|record| {
        let inherited = fields::select_inherited_fields(record);
        let container = fields::find_row_container(record, path);
        let items = container.map_or_default(fields::list_rows);
        items
            .into_iter()
            .filter_map(move |item| Some(fields::create_row(container?, item, &inherited)))
    });
    rows.take(SAMPLE_ROW_COUNT).collect()
}

/// Mappings are stored under this hash, so its inputs must never change.
fn compute_signature(records: &[RawObject], row_paths: &[String]) -> ContentHash {
    let list_names = |rows: &[RawObject], prefix: &str| -> Vec<String> {
        let names: HashSet<_> =
            rows.iter().flat_map(|row| &row.fields).map(|(name, _)| name).collect();
        names.into_iter().map(|name| format!("{prefix}{name}")).collect()
    };
    let has_keyed_rows = row_paths.iter().any(|path| path == fields::ROOT_PATH);
    let mut paths = if has_keyed_rows { Vec::new() } else { list_names(records, "") };
    for path in row_paths {
        paths.extend(list_names(&sample_rows(records, Some(path)), &format!("{path}.")));
    }
    paths.sort_unstable();
    paths.iter().fold(ContentHash::default(), ContentHash::combine)
}

fn try_rows<'a>(
    sample: &Sample<'a>,
    rows_path: Option<String>,
    requested: &FieldMapping,
    config: &ImportConfig,
) -> Attempt<'a> {
    let rows = sample_rows(sample.records, rows_path.as_deref());
    let fields = fields::collect_fields(&rows);
    let is_present = |path: &String| {
        rows.iter().any(|row| row.contains(path) || fields::find_value(row, path).is_some())
    };
    let mut explicit = FieldMapping::default();
    let mut missing_paths = Vec::new();
    for (role, paths) in requested.iter() {
        let paths: Vec<_> = paths.iter().map(|path| normalize_path(path)).collect();
        match paths.iter().find(|path| !is_present(path)) {
            None => explicit.set(role, paths),
            Some(_) if may_be_in_other_file(role, config) => {}
            Some(path) => missing_paths.push(path.clone()),
        }
    }
    let is_nested_trace = sample.format == SourceFormat::NativeTrace && rows_path.is_some();
    let format = if is_nested_trace { SourceFormat::Table } else { sample.format };
    let inference = infer::infer_roles(&fields, &explicit, format, config.options.action_format);
    let mut attempt =
        Attempt { rows: rows_path, fields, inference, explicit, missing_paths, score: 0 };
    if attempt.missing_paths.is_empty() && attempt.has_steps(sample, config) {
        let Inference { has_action, has_target, mapping, .. } = &attempt.inference;
        let has_image = mapping.is_filled(FieldRole::Image);
        attempt.score =
            1 + 2 * usize::from(*has_action) + usize::from(*has_target) + usize::from(has_image);
    }
    attempt
}

/// Whether a `--map` of `role` may be meant for the run, or for a file of `--with`, and not both.
fn may_be_in_other_file(role: FieldRole, config: &ImportConfig) -> bool {
    let ImportOptions { joined_paths, .. } = config.options;
    matches!(config.purpose, Purpose::Join)
        || !joined_paths.is_empty()
            && matches!(
                role,
                FieldRole::Box
                    | FieldRole::Truth
                    | FieldRole::Size
                    | FieldRole::Image
                    | FieldRole::Instruction
            )
}

impl Attempt<'_> {
    fn has_steps(&self, sample: &Sample, config: &ImportConfig) -> bool {
        let Inference { has_action, has_target, has_response_points, mapping, .. } =
            &self.inference;
        let has_image = mapping.is_filled(FieldRole::Image);
        let has_size = mapping.is_filled(FieldRole::Size);
        let is_named = sample.discovery == Discovery::Named;
        if matches!(config.purpose, Purpose::Join)
            && has_size
            && (has_image || mapping.is_filled(FieldRole::Id))
        {
            return true;
        }
        if self.rows.is_none() && sample.format == SourceFormat::NativeTrace {
            return *has_action || *has_target || !self.may_hide_coordinates();
        }
        let is_documented = self.rows.is_none()
            && columns::can_form_step(
                self.fields.iter().filter_map(|field| columns::get_role(field.documented_key?)),
            );
        let is_requested = !self.explicit.is_empty() || config.options.rows.is_some();
        let has_named_point = (mapping.get(FieldRole::Point).and_then(<[_]>::first))
            .is_some_and(|path| FieldName::parse(path).is_prediction());
        let has_prediction = *has_response_points || has_named_point;
        let has_point = has_prediction
            || mapping.is_filled(FieldRole::Point)
            || mapping.is_filled(FieldRole::Executed);
        let is_joined = matches!(config.purpose, Purpose::Join);
        (*has_action || *has_target) && (is_documented || is_requested)
            || (has_point || *has_target) && has_image
            || has_prediction && (*has_target || has_size || is_named)
            || is_named && *has_target && (has_point || is_joined)
    }

    /// Whether fields that fill no role hold coordinates, or at least two columns of numbers.
    fn may_hide_coordinates(&self) -> bool {
        let unused = &self.inference.unused_fields;
        let number_columns = self.fields.iter().filter(|field| {
            unused.iter().any(|unused| unused.path == field.path)
                && !field.name.has_any(&[Term::Id, Term::Ordinal])
                && field.is_mostly(|value| value.to_f64().is_some())
        });
        let is_pending = self.fields.iter().any(|field| field.path == "pending");
        !is_pending
            && (unused.iter().any(|field| field.has_coordinates) || number_columns.count() >= 2)
    }

    fn find_problem(&self) -> Option<MappingProblem> {
        if let Some(path) = self.missing_paths.first() {
            Some(MappingProblem::MissingField { path: path.clone() })
        } else if self.score == 0 {
            Some(MappingProblem::NoSteps)
        } else {
            self.inference.ambiguities.first().cloned().map(MappingProblem::Ambiguous)
        }
    }
}

impl TableAnalysis<'_> {
    /// The error for a table that cannot be read as planned. `description` names the file's kind.
    pub fn create_refusal(&self, path: &Path, description: &str) -> Option<Diagnostic> {
        let problem = self.problem.clone()?;
        let mut names: Vec<_> = self.fields.iter().map(|field| field.path.as_str()).collect();
        if names.len() > MAX_QUOTED_FIELDS {
            names.truncate(MAX_QUOTED_FIELDS);
            names.push("…");
        }
        let names = names.join(", ");
        let location = self.plan.rows.as_ref().map_or_default(|rows| format!(" under `{rows}`"));
        let message = match &problem {
            MappingProblem::NoSteps => format!(
                "this is {description} {names}{location}, which is no run that tapscope knows: \
                 {problem}. {}. {NATIVE_TRACE_HINT}",
                columns::USAGE_HINT
            ),
            MappingProblem::MissingField { .. } => {
                format!("{problem}; the fields{location} are {names}")
            }
            _ => problem.to_string(),
        };
        Some(Diagnostic::new(path, message).with_mapping_problem(problem, self.is_run_like()))
    }

    /// Whether any value looks like a part of a step.
    fn is_run_like(&self) -> bool {
        let has_step_value = |field: &Field| {
            let mut items = field.present_values().flat_map(|value| value.to_items());
            let is_action = |item| fields::parse_action_point(item, None).is_some();
            field.is_mostly(fields::is_image_reference)
                || items.by_ref().take(SAMPLE_ROW_COUNT).any(|item| {
                    item.0.starts_with(['"', '{']) && is_action(item)
                        || fields::is_image_reference(item)
                })
        };
        let Inference { has_response_points, has_target, mapping, unused_fields, .. } =
            &self.plan.inference;
        *has_response_points
            || *has_target
            || mapping.is_filled(FieldRole::Point)
            || unused_fields.iter().any(|field| field.has_coordinates)
            || self.fields.iter().any(has_step_value)
    }

    /// The diagnostic that adds this table to the run's import report.
    pub fn create_report(&self, path: &Path, format: SourceFormat) -> Diagnostic {
        let inference = &self.plan.inference;
        let report = TableReport {
            file: path.into(),
            format,
            rows: self.plan.rows.clone(),
            mapping: inference.mapping.clone(),
            mapping_source: self.mapping_source,
            unused_fields: inference.unused_fields.clone(),
        };
        Diagnostic::new(path, "").with_report_entry(ReportEntry::Table(report))
    }

    /// Replaces the inference with the mapping of a reader that has fixed keys for each role.
    pub fn restrict_to(&mut self, list_keys: fn(FieldRole) -> Vec<&'static str>) {
        let mut mapping = FieldMapping::default();
        for role in FieldRole::iter() {
            let is_present = |key: &&str| self.fields.iter().any(|field| field.path == *key);
            mapping.set(
                role,
                list_keys(role)
                    .into_iter()
                    .find(is_present)
                    .into_iter()
                    .map(String::from)
                    .collect(),
            );
        }
        let mut inference = infer::infer_roles(&self.fields, &mapping, SourceFormat::Table, None);
        for (role, _) in mapping.iter().filter(|(_, paths)| paths.is_empty()) {
            inference.mapping.remove(role);
        }
        self.plan.inference = inference;
        self.mapping_source = MappingSource::Documented;
        self.problem = None;
    }
}
