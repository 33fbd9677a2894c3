//! What the user adds to a run.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use serde::{Deserialize, Serialize};

use crate::{
    action,
    geometry::{Size, Space, Target},
    model::{ClickLabel, ContentHash, Group, Run, Step},
};

/// The user's additions to one step. A group or a run takes only a space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotation {
    /// The ground truth.
    pub target: Option<Target>,
    pub note: Option<String>,
    /// A pasted response or a typed point, for a screenshot that has none.
    #[serde(rename = "reply")]
    pub response: Option<String>,
    /// The size of a screenshot that is not available.
    pub size: Option<Size>,
    /// The chosen space.
    pub space: Option<Space>,
    /// Whether calibration and diagnosis leave the step out.
    #[serde(rename = "left_out")]
    pub is_excluded: bool,
    /// The spaces that the trace declared when `space` was chosen. The choice overrides no other.
    pub overridden_spaces: Option<Vec<Option<Space>>>,
    /// The case that an added screenshot was joined to.
    pub case: Option<String>,
    /// Whether the user deleted this step, which they had added.
    #[serde(rename = "deleted")]
    pub is_deleted: bool,
    /// The judgments of the step's click, which replace those of an exported trace.
    pub labels: Option<Vec<ClickLabel>>,
}

impl Annotation {
    /// The annotation that chooses `space` for all of `run`.
    pub fn with_run_space(space: Option<Space>, run: &Run) -> Self {
        let mut declared_spaces = Vec::new();
        for group in run.groups.iter().filter(|group| group.follows_run_space()) {
            if !declared_spaces.contains(&group.origin.space) {
                declared_spaces.push(group.origin.space);
            }
        }
        Self { space, overridden_spaces: space.and(Some(declared_spaces)), ..Self::default() }
    }

    /// The chosen space, unless the trace has since been rewritten to declare `declared_space`.
    pub fn space_over(&self, declared_space: Option<Space>) -> Option<Space> {
        match &self.overridden_spaces {
            Some(spaces) if !spaces.contains(&declared_space) => None,
            _ => self.space,
        }
    }

    /// The space that this annotation of a run chooses for `group`.
    pub fn space_for_group(&self, group: &Group) -> Option<Space> {
        if group.follows_run_space() { self.space_over(group.origin.space) } else { None }
    }
}

/// An annotation that changes a run's structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StructuralEdit<'a> {
    /// Removes the step.
    Delete,
    /// Moves the step to this case.
    JoinCase(&'a str),
}

/// The annotations of one run, by the key of their step, group or run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations(HashMap<ContentHash, Annotation>);

impl Annotations {
    /// The annotation on a step, a group or a run.
    pub fn get(&self, key: impl Into<ContentHash>) -> Option<&Annotation> {
        self.0.get(&key.into())
    }

    /// The space that was chosen for it.
    pub fn space(&self, key: impl Into<ContentHash>) -> Option<Space> {
        self.get(key)?.space
    }

    /// The deleted and joined steps, which change the run's list of steps or its groups.
    pub fn structural_edits(&self) -> BTreeMap<ContentHash, StructuralEdit<'_>> {
        let mut edits = BTreeMap::new();
        for (key, annotation) in &self.0 {
            if annotation.is_deleted {
                edits.insert(*key, StructuralEdit::Delete);
            } else if let Some(case) = &annotation.case {
                edits.insert(*key, StructuralEdit::JoinCase(case));
            }
        }
        edits
    }

    /// Sets an annotation. An empty one removes it.
    pub fn set(&mut self, key: impl Into<ContentHash>, annotation: Annotation) {
        let key = key.into();
        if annotation == Annotation::default() {
            self.0.remove(&key);
        } else {
            self.0.insert(key, annotation);
        }
    }

    /// The step as the user has left it.
    pub fn apply<'a>(&self, step: &'a Step) -> Cow<'a, Step> {
        let Some(annotation) = self.get(step.id) else { return Cow::Borrowed(step) };
        let mut step = step.clone();
        if let Some(text) = &annotation.response {
            let format = step.origin.model.as_deref().and_then(action::ActionFormat::for_model);
            step.action = action::parse(text, format).unwrap_or_default();
            step.response = Some(text.clone());
            step.is_attempted = true;
        }
        step.size = step.size.or(annotation.size);
        step.target = annotation.target.clone().or(step.target);
        let metadata = step.metadata_mut();
        metadata.has_annotated_target |= annotation.target.is_some();
        if let Some(labels) = &annotation.labels {
            metadata.labels.clone_from(labels);
        }
        metadata.note = annotation.note.clone().or(metadata.note.take());
        Cow::Owned(step)
    }
}
