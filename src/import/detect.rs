//! Chooses the format of a JSON file by the votes of its first records.

use std::{
    cmp::Reverse,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use super::{
    formats::{self, Format, Reader, screenspot},
    json::RawObject,
    plan::{self, Discovery, Sample, TablePlan},
    records::{RecordBytes, Records},
    sink::{ImportConfig, Purpose},
};
use crate::model::{Diagnostic, MappingProblem, MappingSource, SourceFormat};

/// The extent of a sample. It depends only on the start of the file, not on how that was read.
#[derive(Clone, Copy)]
struct SampleLimit {
    min_record_count: usize,
    max_record_count: usize,
    byte_count: usize,
}

const INITIAL_LIMIT: SampleLimit = SampleLimit {
    min_record_count: 1,
    max_record_count: plan::SAMPLE_ROW_COUNT,
    byte_count: 1 << 20,
};
/// For a file whose first records hold no action, as after an outage.
const EXTENDED_LIMIT: SampleLimit =
    SampleLimit { min_record_count: 2, max_record_count: 5000, byte_count: 16 << 20 };

/// How a JSON file is read.
pub struct Choice {
    pub format: &'static Format,
    /// If present, the table reader replaces the format's own.
    pub plan: Option<Arc<TablePlan>>,
    /// The file's entry in the import report.
    pub report: Option<Diagnostic>,
    /// Whether appended data cannot change this choice.
    pub is_final: bool,
}

pub enum Detection {
    Known(Choice),
    /// The file is not a run, or needs a mapping.
    Unknown(Diagnostic),
    /// The file has no record.
    NotJson,
}

struct Verdict {
    detection: Detection,
    /// Whether more records could reveal the field of the action.
    lacks_action: bool,
}

/// Leaves the sampled records as the current ones of `records`.
pub fn detect_json_format(
    records: &mut Records<impl Read>,
    path: &Path,
    discovery: Discovery,
    config: &ImportConfig,
) -> io::Result<Detection> {
    records.advance()?;
    let mut detection = Detection::NotJson;
    for limit in [INITIAL_LIMIT, EXTENDED_LIMIT] {
        records.extend_current(|record_count, byte_count| {
            record_count < limit.min_record_count
                || record_count < limit.max_record_count && byte_count < limit.byte_count
        })?;
        let mut raw_records = records.current();
        let is_last = |(index, raw): &(usize, &RecordBytes)| {
            let end_offset = raw.offset as usize + raw.bytes.len();
            index + 1 >= limit.max_record_count
                || index + 1 >= limit.min_record_count && end_offset >= limit.byte_count
        };
        let last = raw_records.iter().enumerate().find(is_last);
        let is_full = last.is_some_and(|(_, raw)| !raw.is_unterminated);
        raw_records.truncate(last.map_or(usize::MAX, |(index, _)| index + 1));
        let verdict = judge_records(&raw_records, path, discovery, config);
        detection = verdict.detection;
        if let Detection::Known(choice) = &mut detection {
            choice.is_final |= is_full;
        }
        if !is_full || !verdict.lacks_action {
            break;
        }
    }
    Ok(detection)
}

fn judge_records(
    raw_records: &[RecordBytes],
    path: &Path,
    discovery: Discovery,
    config: &ImportConfig,
) -> Verdict {
    let options = config.options;
    let is_preview = matches!(config.purpose, Purpose::Preview(_));
    let has_request = !options.mapping.is_empty() || options.rows.is_some();
    let accept = |format, is_final| Verdict {
        detection: Detection::Known(Choice { format, plan: None, report: None, is_final }),
        lacks_action: false,
    };
    let mut objects = Vec::new();
    let mut syntax_error = None;
    for raw in raw_records {
        match raw.parse() {
            Ok(object)
                if objects.is_empty()
                    && formats::is_tapscope_line(&object)
                    && !has_request
                    && !is_preview =>
            {
                return accept(&formats::native::FORMAT, !raw.is_unterminated);
            }
            Ok(object) => objects.push(object),
            Err(error) => _ = syntax_error.get_or_insert_with(|| error.to_diagnostic(path)),
        }
    }
    if objects.is_empty() {
        let detection = syntax_error.map_or(Detection::NotJson, Detection::Unknown);
        return Verdict { detection, lacks_action: true };
    }
    let forced = config.forced_format().and_then(|id| find_forced_format(id, &objects, discovery));
    let elected = forced.or_else(|| elect_format(&objects));
    let format = elected.unwrap_or(&formats::table::FORMAT);
    let is_mappable = [SourceFormat::Table, SourceFormat::NativeTrace, SourceFormat::ScreenSpot]
        .contains(&format.id);
    if !is_mappable && !is_preview && (forced.is_some() || !has_request) {
        return accept(format, false);
    }
    let mut analysis =
        plan::analyze_table(&Sample { records: &objects, format: format.id, discovery }, config);
    if let Purpose::Preview(request) = config.purpose {
        request.capture(&analysis, &objects, path, format.id, config);
        return Verdict {
            detection: Detection::Unknown(Diagnostic::new(path, "previewed")),
            lacks_action: false,
        };
    }
    let lacks_action = !analysis.plan.inference.has_action;
    if !is_mappable
        && analysis.problem.is_some()
        && (discovery == Discovery::Scanned || matches!(config.purpose, Purpose::Join))
    {
        return accept(format, false);
    }
    let is_misapplied = matches!(
        analysis.problem,
        Some(MappingProblem::MissingField { .. } | MappingProblem::MissingRows { .. })
    );
    let is_default = analysis.plan.explicit.is_empty() && !is_misapplied;
    let uses_own_reader = match format.id {
        SourceFormat::NativeTrace if forced.is_some() && is_default && options.rows.is_none() => {
            analysis.restrict_to(|role| vec![role.name()]);
            true
        }
        SourceFormat::NativeTrace => analysis.plan.is_identity(),
        SourceFormat::ScreenSpot if is_default && screenspot::reads_all_roles(&analysis) => {
            analysis.restrict_to(screenspot::list_keys);
            true
        }
        _ => false,
    };
    // A summary or a state dump beside a run often repeats its steps.
    let is_document = objects.len() == 1 && elected.is_none()
        || analysis.plan.rows.is_some() && format.id != SourceFormat::ScreenSpot;
    if is_document
        && discovery == Discovery::Scanned
        && !has_request
        && !config.reads_side_files
        && analysis.mapping_source != MappingSource::Remembered
        && analysis.problem != Some(MappingProblem::NoSteps)
    {
        analysis.problem = Some(MappingProblem::SideFile);
    }
    if let Some(refusal) = analysis.create_refusal(path, "JSON with the keys") {
        return Verdict { detection: Detection::Unknown(refusal), lacks_action };
    }
    let is_benchmark = format.id == SourceFormat::ScreenSpot;
    let format = if uses_own_reader || is_benchmark { format } else { &formats::table::FORMAT };
    let report = Some(analysis.create_report(path, format.id));
    let plan = (!uses_own_reader).then(|| Arc::new(analysis.plan));
    Verdict {
        detection: Detection::Known(Choice { format, plan, report, is_final: false }),
        lacks_action,
    }
}

/// The JSON format of `--format`. A directory's side files are left to detection.
fn find_forced_format(
    id: SourceFormat,
    records: &[RawObject],
    discovery: Discovery,
) -> Option<&'static Format> {
    let is_json =
        |format: &&Format| matches!(format.reader, Reader::Rows { .. } | Reader::Sequence { .. });
    let mut formats = formats::FORMATS.iter().filter(|format| format.id == id).filter(is_json);
    let accepts_any = |format: &&Format| records.iter().any(|record| format.reader.accepts(record));
    let is_unconditional = discovery == Discovery::Named || id == SourceFormat::Table;
    formats.clone().find(accepts_any).or_else(|| formats.next().filter(|_| is_unconditional))
}

/// The format that most `records` have. A tie goes to the one that appears first.
fn elect_format(records: &[RawObject]) -> Option<&'static Format> {
    let mut tallies: Vec<(&'static Format, usize)> = Vec::new();
    for format in records.iter().filter_map(formats::find_json_format) {
        match tallies.iter_mut().find(|(counted, _)| counted.id == format.id) {
            Some((_, vote_count)) => *vote_count += 1,
            None => tallies.push((format, 1)),
        }
    }
    // A tool's log may have a few telltale records, among many with a common key such as `image`.
    let is_generic =
        |format: &Format| matches!(format.id, SourceFormat::Table | SourceFormat::NativeTrace);
    let step_count = records.iter().filter(|record| {
        formats::find_json_format(record).is_some_and(is_generic)
            && formats::table::forms_step(record)
    });
    let step_count = step_count.count();
    tallies.sort_by_key(|(_, vote_count)| Reverse(*vote_count));
    let specific = tallies
        .iter()
        .find(|(format, vote_count)| !is_generic(format) && *vote_count >= step_count);
    specific.or(tallies.first()).map(|(format, _)| *format)
}
