//! Converts the values of one response, and accumulates its report.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Correction, CorrectionFailure, CorrectionReport, Corrector, RewrittenPoint,
    history::{Position, Record, compute_hash},
    request::RequestContext,
    value::{ModelValue, ValueKind},
};
use crate::{
    action::{ParseBudget, TextEdit},
    geometry::{CoordinateUnit, Mapping, Size, Space},
};

/// A grid with at least this many units has integer coordinates.
const MIN_INTEGER_GRID_SIZE: f64 = 100.0;
/// A coarser grid has enough decimals for this many steps per pixel.
const STEPS_PER_PIXEL: f64 = 10.0;
const MAX_DECIMALS: f64 = 12.0;

pub struct Converter {
    corrector: Arc<Corrector>,
    context: RequestContext,
    occurrence_counts: HashMap<u64, usize>,
    budget: ParseBudget,
    /// The hashes of the converted values, so that a later copy of one is not counted again.
    converted_hashes: HashSet<u64>,
    uncommitted_records: Vec<(u64, Record)>,
    uncommitted_points: Vec<RewrittenPoint>,
    report: CorrectionReport,
}

impl Converter {
    pub fn new(
        corrector: Arc<Corrector>,
        correction: Correction,
        context: RequestContext,
        occurrence_counts: HashMap<u64, usize>,
    ) -> Self {
        Self {
            corrector,
            context,
            occurrence_counts,
            budget: ParseBudget::default(),
            converted_hashes: HashSet::new(),
            uncommitted_records: Vec::new(),
            uncommitted_points: Vec::new(),
            report: CorrectionReport { correction, points: Vec::new(), failure: None },
        }
    }

    /// Lets later requests that name `response_id` inherit the screenshot size.
    pub fn register_response(&self, response_id: &str) {
        self.corrector.store_context(response_id, &self.context);
    }

    pub fn report_failure(&mut self, failure: CorrectionFailure) {
        self.report.failure.get_or_insert(failure);
    }

    pub fn into_report(self) -> CorrectionReport {
        self.report
    }

    /// Returns the sorted edits of the concatenated pieces of `value`.
    pub fn convert_value(
        &mut self,
        value: &ModelValue,
    ) -> Result<Vec<TextEdit>, CorrectionFailure> {
        let RequestContext { action_format, text_filter, turn, .. } = self.context;
        let Some(parsed) = value.parse_actions(action_format, text_filter)? else {
            return Ok(Vec::new());
        };
        let size = self.context.screenshot_size.clone()?;
        let Correction { model_space, agent_space } = self.report.correction;
        let model_mapping = resolve_space(model_space, size)?;
        let agent_mapping = resolve_space(agent_space, size)?;
        let conversion = parsed.actions.convert_points(
            |point| agent_mapping.model_from_image(model_mapping.image_from_model(point)),
            count_decimals(agent_space.unit, &agent_mapping, size),
            &mut self.budget,
        )?;

        let original_key = value.compute_key(&parsed.actions);
        let call_id_hash = value.header.call_id.as_ref().map(compute_hash);
        // No API repeats a call that has no id.
        let can_be_copy = call_id_hash.is_some() || value.header.kind == ValueKind::Text;
        if self.converted_hashes.insert(compute_hash((call_id_hash, original_key))) || !can_be_copy
        {
            let key = value.compute_key(&conversion.converted);
            let occurrence_count = self.occurrence_counts.entry(key).or_default();
            let position = Position { call_id_hash, turn, ordinal: *occurrence_count };
            *occurrence_count += 1;
            let original_literals = conversion.original_literals;
            self.uncommitted_records
                .push((key, Record { position, original_key, original_literals }));
            for [original, rewritten] in parsed.actions.pair_points(&conversion.converted) {
                self.uncommitted_points.push(RewrittenPoint { original, rewritten });
            }
        }
        Ok(parsed.map_edits(conversion.edits))
    }

    /// Adds the conversions so far to the report and to the history, since the agent will get them.
    pub fn commit_conversions(&mut self) {
        self.report.points.append(&mut self.uncommitted_points);
        for (key, record) in self.uncommitted_records.drain(..) {
            self.corrector.lock_state().history.insert_record(key, record);
        }
    }
}

fn resolve_space(space: Space, size: Size) -> Result<Mapping, CorrectionFailure> {
    space.mapping_for(size).map_err(|error| CorrectionFailure::InapplicableSpace(error.to_string()))
}

/// The number of decimals of a coordinate in `unit`, on a screenshot of `size`.
fn count_decimals(unit: CoordinateUnit, mapping: &Mapping, size: Size) -> usize {
    let [grid_width, grid_height] = mapping.model_size();
    let grid_size = grid_width.min(grid_height);
    let can_be_fraction = matches!(
        unit,
        CoordinateUnit::Grid(_) | CoordinateUnit::Bins(_) | CoordinateUnit::Scale(_)
    );
    if !can_be_fraction || grid_size >= MIN_INTEGER_GRID_SIZE {
        return 0;
    }
    let [width, height] = size.to_f64_array();
    let steps_per_unit = STEPS_PER_PIXEL * width.max(height) / grid_size;
    steps_per_unit.log10().ceil().clamp(0.0, MAX_DECIMALS) as usize
}
