//! An evaluation's raw rate, corrected rate and diagnosis, for each variant.

use crate::{
    analysis::{Diagnosis, Metrics, OutcomeCounts, ScoredRun, diagnose_run},
    endpoint::{AppliedSpace, Endpoint, Variant},
    support::format_percent,
    vision::FeatureCache,
};

const TABLE_HEADER: [&str; 4] = ["Variant", "Diagnosis", "Raw", "Corrected"];
const EMPTY_CELL: &str = "–";

#[derive(Clone, Debug)]
pub struct VariantReport {
    pub name: String,
    /// In the space that the prompt requests.
    pub raw: Metrics,
    /// In the space that the endpoint's probe measured, if that applies.
    pub corrected: Option<Metrics>,
    /// `None` if the results name a variant that the evaluation does not have.
    pub applied_space: Option<AppliedSpace>,
    /// Of the raw results. It is independent of the probe.
    pub diagnosis: Diagnosis,
}

impl VariantReport {
    /// Returns a report for each group of `results`, in run order.
    pub(super) fn compute_all(
        results: &ScoredRun,
        endpoint: &Endpoint,
        variants: &[Variant],
        features: &FeatureCache,
    ) -> Vec<Self> {
        let corrected_results = endpoint.current_probe().map(|probe| {
            results
                .rescored(results.annotations.clone(), Some(probe.space))
                .into_inspected(features)
        });
        let mut diagnoses = diagnose_run(results, features);
        diagnoses.sort_by_key(|diagnosis| diagnosis.group);
        let create_report = |diagnosis: Diagnosis| {
            let group = &results.run.groups[diagnosis.group];
            let name = group.origin.variant.clone().unwrap_or_default();
            let indices: Vec<_> = group.step_indices.iter().map(|&index| index as usize).collect();
            let sizes = indices.iter().filter_map(|index| results.run.steps[*index].size);
            let applied_space = (variants.iter().find(|variant| variant.has_result_name(&name)))
                .map(|variant| AppliedSpace::select(endpoint, variant, sizes));
            let corrected = (corrected_results.as_ref())
                .filter(|_| applied_space.as_ref().is_some_and(AppliedSpace::is_measured))
                .map(|corrected_results| Metrics::compute(corrected_results, &indices));
            let raw = Metrics::compute(results, &indices);
            Self { name, raw, corrected, applied_space, diagnosis }
        };
        diagnoses.into_iter().map(create_report).collect()
    }

    /// The outcomes of all variants, corrected where the probe applies. `None` if it never does.
    pub fn sum_corrected_counts(reports: &[Self]) -> Option<OutcomeCounts> {
        let counts = reports.iter().map(|report| report.corrected.as_ref().unwrap_or(&report.raw));
        let total = counts.fold(OutcomeCounts::default(), |total, metrics| total + metrics.counts);
        reports.iter().any(|report| report.corrected.is_some()).then_some(total)
    }

    /// A header, then a row for each variant. The first two columns are text.
    pub fn to_table(reports: &[Self]) -> Vec<[String; 4]> {
        let rows = reports.iter().map(|report| {
            [
                report.name.clone(),
                report.diagnosis.verdict.label().into(),
                format_rate(Some(&report.raw)),
                format_rate(report.corrected.as_ref()),
            ]
        });
        [TABLE_HEADER.map(String::from)].into_iter().chain(rows).collect()
    }

    /// The diagnosis, then the space of the corrected rate or the reason that there is none.
    pub fn describe(&self) -> String {
        let space = self.applied_space.as_ref().map_or_default(|applied| {
            let prefix = if applied.is_measured() { "Corrected" } else { "Not corrected" };
            format!("\n{prefix}: {applied}.")
        });
        format!("{}: {}{space}", self.name, self.diagnosis.summary())
    }
}

fn format_rate(metrics: Option<&Metrics>) -> String {
    let format_counts =
        |counts: OutcomeCounts| Some(format!("{counts} ({})", format_percent(counts.hit_rate()?)));
    metrics.and_then(|metrics| format_counts(metrics.counts)).unwrap_or_else(|| EMPTY_CELL.into())
}
