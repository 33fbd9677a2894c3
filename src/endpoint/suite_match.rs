//! Matches recorded results to the tasks of a suite by content: instruction, image and target.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use rayon::prelude::*;
use serde_json::Value;

use super::{GroundingTask, ResumeError};
use crate::{
    geometry::Size,
    model::{ContentHash, Origin, Provenance, Step},
    support::redaction,
    trace,
};

/// The fields in which a trace line records its target.
const TARGET_FIELDS: [&str; 6] = ["box", "boxes", "normalized_box", "polygon", "truth", "nowhere"];

/// The form in which a request sent its task's image.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ImageForm {
    Original,
    Fitted(Size),
    /// The image could not be decoded, so it was not recorded.
    Unsent,
}

impl ImageForm {
    fn from_line(line: &Value) -> Self {
        let bounds =
            line["variant"].as_str().and_then(|name| name.rsplit_once('@')?.1.parse().ok());
        if line["image"].is_null() {
            Self::Unsent
        } else {
            bounds.map_or(Self::Original, Self::Fitted)
        }
    }

    /// Lower ranks identify a task more exactly and at a lower cost.
    const fn rank(self) -> u8 {
        match self {
            Self::Original => 0,
            Self::Fitted(_) => 1,
            Self::Unsent => 2,
        }
    }
}

/// A task's content, as a result line records it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Fingerprint {
    form: ImageForm,
    instruction: String,
    image_hash: Option<ContentHash>,
    target: String,
}

impl Fingerprint {
    fn from_line(line: &Value) -> Self {
        // A recorded image is named by the hash of its bytes.
        let parse_hash = |name: &str| Path::new(name).file_stem()?.to_str()?.parse().ok();
        Self {
            form: ImageForm::from_line(line),
            instruction: redaction::redact(line["instruction"].as_str().unwrap_or_default()).into(),
            image_hash: line["image"].as_str().and_then(parse_hash),
            target: serialize_target(line),
        }
    }

    /// Returns `None` if `form` needs the image and it cannot be read.
    fn from_task(task: &GroundingTask, form: ImageForm) -> Option<Self> {
        let (image_hash, target) = match form {
            ImageForm::Original => {
                (Some(ContentHash::from_bytes(task.image.read_bytes().ok()?)), task.target.clone())
            }
            ImageForm::Fitted(bounds) => {
                let image = task.load_image(Some(bounds)).ok()?;
                (Some(ContentHash::from_bytes(&image.bytes)), image.target)
            }
            ImageForm::Unsent => (None, task.target.clone()),
        };
        let mut step = Step::new(Arc::new(Origin::generated(Provenance::Trace)));
        step.target = target;
        let target = serialize_target(&trace::serialize_step(&step, None, None).into());
        Some(Self {
            form,
            instruction: redaction::redact(&task.instruction).into(),
            image_hash,
            target,
        })
    }
}

fn serialize_target(line: &Value) -> String {
    Value::from_iter(TARGET_FIELDS.map(|name| line[name].clone())).to_string()
}

/// Returns the id that each task of `suite` has in the results.
///
/// A recorded task keeps its recorded id, even if the suite has renamed or reordered it. Any other
/// task gets its own id, with a numeric suffix if that id is taken.
pub(super) fn assign_task_ids<'a>(
    suite: &[GroundingTask],
    recorded_lines: impl Iterator<Item = &'a Value>,
) -> Result<Vec<String>, ResumeError> {
    let recorded = fingerprint_recorded_tasks(recorded_lines);
    let candidates = index_suite(suite, &recorded);
    let mut assigned_ids: Vec<Option<&str>> = vec![None; suite.len()];

    // Tasks can have equal content, so those that also kept their id are matched first.
    let mut renamed = Vec::new();
    for (id, fingerprint) in &recorded {
        let indices = candidates
            .get(fingerprint)
            .ok_or_else(|| ResumeError::UnknownTask { task_id: (*id).into() })?;
        match indices.iter().find(|index| suite[**index].id == *id) {
            Some(index) => assigned_ids[*index] = Some(id),
            None => renamed.push((*id, indices)),
        }
    }
    renamed.sort_by_key(|(_, indices)| indices.len());
    for (id, indices) in renamed {
        let index = indices.iter().find(|index| assigned_ids[**index].is_none());
        assigned_ids[*index.ok_or_else(|| ResumeError::UnknownTask { task_id: id.into() })?] =
            Some(id);
    }

    let mut used_ids: HashSet<String> = recorded.iter().map(|(id, _)| (*id).into()).collect();
    let mut allocate_id = |task: &GroundingTask| {
        let base = redaction::redact(&task.id);
        let mut id = base.to_string();
        let mut suffix = 1;
        while !used_ids.insert(id.clone()) {
            suffix += 1;
            id = format!("{base}-{suffix}");
        }
        id
    };
    let tasks = suite.iter().zip(assigned_ids);
    Ok(tasks.map(|(task, id)| id.map_or_else(|| allocate_id(task), String::from)).collect())
}

/// Returns each recorded task id with its content, in the best form that was recorded.
///
/// An id is listed more than once only if its lines disagree about its content.
fn fingerprint_recorded_tasks<'a>(
    lines: impl Iterator<Item = &'a Value>,
) -> Vec<(&'a str, Fingerprint)> {
    let mut lines_by_task: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for line in lines.filter(|line| !line.is_null()) {
        lines_by_task.entry(line["task"].as_str().unwrap_or_default()).or_default().push(line);
    }
    let mut recorded = Vec::new();
    for (id, lines) in lines_by_task {
        let fingerprints: HashSet<_> = lines.into_iter().map(Fingerprint::from_line).collect();
        let best_form =
            fingerprints.iter().map(|fingerprint| fingerprint.form).min_by_key(|form| form.rank());
        let best =
            fingerprints.into_iter().filter(|fingerprint| Some(fingerprint.form) == best_form);
        recorded.extend(best.map(|fingerprint| (id, fingerprint)));
    }
    recorded
}

/// Maps fingerprints to indices in `suite`. Reads only the images of tasks that could match.
fn index_suite(
    suite: &[GroundingTask],
    recorded: &[(&str, Fingerprint)],
) -> HashMap<Fingerprint, Vec<usize>> {
    let mut forms_by_instruction: HashMap<&str, HashSet<ImageForm>> = HashMap::new();
    for (_, fingerprint) in recorded {
        forms_by_instruction.entry(&fingerprint.instruction).or_default().insert(fingerprint.form);
    }
    let fingerprint_task = |task: &GroundingTask| -> Vec<Fingerprint> {
        let forms = forms_by_instruction.get(&*redaction::redact(&task.instruction));
        forms.into_iter().flatten().filter_map(|form| Fingerprint::from_task(task, *form)).collect()
    };
    let fingerprints: Vec<_> = suite.par_iter().map(fingerprint_task).collect();
    let mut indices: HashMap<_, Vec<_>> = HashMap::new();
    for (index, task_fingerprints) in fingerprints.into_iter().enumerate() {
        for fingerprint in task_fingerprints {
            indices.entry(fingerprint).or_default().push(index);
        }
    }
    indices
}
