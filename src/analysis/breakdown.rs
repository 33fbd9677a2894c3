//! A run's metrics, grouped by variant, size and tag.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::{Metrics, ScoredRun};
use crate::geometry::Size;

/// Maximum number of distinct values for which a property is listed.
const MAX_ROW_COUNT: usize = 32;
/// A tag groups steps only if at least one in this many of its values is on several steps.
const MAX_VALUES_PER_SHARED_VALUE: usize = 4;

/// Metrics for each value of one property.
#[derive(Clone, Debug, Serialize)]
pub struct Breakdown {
    /// The name of the property.
    pub title: String,

    pub rows: Vec<BreakdownRow>,
}

/// The metrics of the steps that share one value. Its JSON form is `[label, metrics]`.
#[derive(Clone, Debug, PartialEq)]
pub struct BreakdownRow {
    pub label: String,
    pub metrics: Metrics,
}

impl Serialize for BreakdownRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.label, &self.metrics).serialize(serializer)
    }
}

/// A range of the length of a target's short side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum TargetSizeBin {
    Tiny,
    Small,
    Medium,
    Large,
}

impl TargetSizeBin {
    fn from_short_side(pixels: f64) -> Self {
        match pixels {
            96.0.. => Self::Large,
            48.0.. => Self::Medium,
            24.0.. => Self::Small,
            _ => Self::Tiny,
        }
    }

    const fn label(self) -> &'static str {
        match self {
            Self::Tiny => "under 24 px",
            Self::Small => "24 to 47 px",
            Self::Medium => "48 to 95 px",
            Self::Large => "96 px and over",
        }
    }
}

/// The properties of a step that require scoring it, computed once for all breakdowns.
struct Measurement {
    index: usize,
    center_error: Option<f64>,
    image_size: Option<Size>,
    target_size_bin: Option<TargetSizeBin>,
}

impl Measurement {
    fn new(scored_run: &ScoredRun, index: usize) -> Self {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        let click = scored_step.click().unwrap_or_default();
        let bounds = step.size.and_then(|size| step.target.as_ref()?.bounds(click, size));
        let short_side = bounds.map(|bounds| bounds.width().min(bounds.height()));
        Self {
            index,
            center_error: scored_step.center_error(),
            image_size: step.size,
            target_size_bin: short_side.map(TargetSizeBin::from_short_side),
        }
    }
}

/// Steps, partitioned by one property.
struct Partition<'a> {
    title: &'a str,
    subsets: Vec<Subset<'a>>,
}

struct Subset<'a> {
    label: String,
    members: Vec<&'a Measurement>,
}

impl<'a> Partition<'a> {
    fn new<K: Ord>(
        title: &'a str,
        keyed_steps: impl Iterator<Item = (K, &'a Measurement)>,
        format_key: impl Fn(K) -> String,
    ) -> Self {
        let mut members_by_key: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for (key, step) in keyed_steps {
            members_by_key.entry(key).or_default().push(step);
        }
        let subsets = members_by_key
            .into_iter()
            .map(|(key, members)| Subset { label: format_key(key), members })
            .collect();
        Self { title, subsets }
    }

    fn into_breakdown(self, scored_run: &ScoredRun) -> Breakdown {
        let build_row = |Subset { label, members }| {
            let indices: Vec<_> = members.iter().map(|step| step.index).collect();
            let center_errors = members.iter().filter_map(|step| step.center_error).collect();
            let metrics = Metrics::with_center_errors(scored_run, &indices, center_errors);
            BreakdownRow { label, metrics }
        };
        let rows: Vec<_> = self.subsets.into_par_iter().map(build_row).collect();
        Breakdown { title: self.title.into(), rows }
    }
}

/// Computes the metrics of all `steps`, then by each property that has more than one value.
pub fn compute_breakdowns(scored_run: &ScoredRun, steps: &[usize]) -> Vec<Breakdown> {
    let run = &scored_run.run;
    let steps: Vec<_> =
        steps.par_iter().map(|index| Measurement::new(scored_run, *index)).collect();
    let mut partitions = vec![
        Partition::new(
            "Targets",
            steps.iter().map(|step| (scored_run.scores[step.index].has_annotated_target, step)),
            |is_annotated| if is_annotated { "marked by you" } else { "from the trace" }.into(),
        ),
        Partition::new(
            "Model and variant",
            steps.iter().map(|step| (run.group_index(step.index), step)),
            |group| run.groups[group].label(),
        ),
        Partition::new(
            "Screenshot size",
            steps.iter().filter_map(|step| Some((step.image_size?, step))),
            |size| size.to_string(),
        ),
        Partition::new(
            "Target's short side",
            steps.iter().filter_map(|step| Some((step.target_size_bin?, step))),
            |bin| bin.label().into(),
        ),
    ];
    partitions.extend(partition_by_tags(scored_run, &steps));
    partitions.retain(|partition| (2..=MAX_ROW_COUNT).contains(&partition.subsets.len()));
    let all_steps = Subset { label: "All steps".into(), members: steps.iter().collect() };
    partitions.insert(0, Partition { title: "Run", subsets: vec![all_steps] });
    partitions.into_iter().map(|partition| partition.into_breakdown(scored_run)).collect()
}

/// One partition per tag, except for tags that are nearly unique to each step.
fn partition_by_tags<'a>(
    scored_run: &'a ScoredRun,
    steps: &'a [Measurement],
) -> impl Iterator<Item = Partition<'a>> {
    let mut values_by_tag: BTreeMap<&str, Vec<(&str, &Measurement)>> = BTreeMap::new();
    for step in steps {
        for (name, value) in &scored_run.run.steps[step.index].metadata().tags {
            values_by_tag.entry(name).or_default().push((value, step));
        }
    }
    values_by_tag
        .into_iter()
        .map(|(name, values)| Partition::new(name, values.into_iter(), str::to_owned))
        .filter(|partition| {
            let shared = partition.subsets.iter().filter(|subset| subset.members.len() > 1);
            shared.count() * MAX_VALUES_PER_SHARED_VALUE >= partition.subsets.len()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_bins_include_their_lower_bound() {
        let actual =
            [23.9, 24.0, 48.0, 96.0].map(|side| TargetSizeBin::from_short_side(side).label());
        assert_eq!(actual, ["under 24 px", "24 to 47 px", "48 to 95 px", "96 px and over"]);
    }

    #[test]
    fn row_is_serialized_as_a_pair() {
        let row = BreakdownRow { label: "a".into(), metrics: Metrics::default() };
        assert_eq!(serde_json::json!(row), serde_json::json!(["a", Metrics::default()]));
    }
}
