//! The setting, the code and the prompt that correct an agent.

mod code;
mod rules;

use std::fmt;

use self::code::{Language, generate_conversion, generate_correction};
use crate::{
    analysis::{
        Diagnosis, ExecutionError, ExecutionMismatch, Finding, ScoredRun, SpaceSource, Verdict,
    },
    geometry::{Size, Space, format_number},
    model::Provenance,
};

/// Maximum number of a group's steps that are searched for a size and a mismatch.
const MAX_INSPECTED_STEP_COUNT: usize = 1000;

/// One copyable form of a [`Fix`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixSnippet<'a> {
    pub label: &'static str,
    pub text: &'a str,
}

/// Snippets that make the user's agent click where the model means.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Fix {
    /// What to change, and where.
    pub instruction: String,
    /// The OpenApps setting, or a comment on why there is none.
    pub yaml: String,
    /// The conversion as a Python function, after the correction of the harness if it needs one.
    pub python: String,
    /// The same in JavaScript.
    pub javascript: String,
    /// A sentence that declares the space to the model.
    pub prompt: String,
    #[serde(skip)]
    kind: FixKind,
}

/// The remedy that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FixKind {
    /// The harness has a `coord_scale` setting that expresses the space.
    Setting,
    /// A conversion in code, for a space that `coord_scale` expresses and a harness that may have it.
    ConversionOrSetting,
    Conversion,
    /// The inverse of the harness's error.
    Correction,
}

impl Fix {
    /// The fix for a model that predicts in `space`. Only the prompt is specific to `size`.
    pub fn new(space: &Space, size: Size) -> Self {
        let yaml = match space.coord_scale() {
            Some(0.0) => "coord_scale: 0  # pixels; null would mean the parser's default".into(),
            Some(scale) => format!("coord_scale: {}", format_number(scale, 6)),
            None => format!("# No single coord_scale expresses {space}. Convert in code instead."),
        };
        let can_be_set = space.coord_scale().is_some();
        Self {
            instruction: "Pass each point from the model through this function, with the size of \
                          its screenshot, in place of any conversion that the agent has now."
                .into(),
            yaml,
            python: generate_conversion(space, Language::Python),
            javascript: generate_conversion(space, Language::JavaScript),
            prompt: build_prompt(space, size),
            kind: if can_be_set { FixKind::ConversionOrSetting } else { FixKind::Conversion },
        }
    }

    /// The fix for a harness that adds `error` to the points of a model that predicts in `space`.
    pub fn for_execution_error(space: &Space, error: &ExecutionError) -> Self {
        let generate = |language| {
            let conversion = generate_conversion(space, language);
            format!("{}\n\n{conversion}", generate_correction(error, language))
        };
        Self {
            instruction: "Leave the model's space as it is. Pass each point through the first \
                          function just before the click is dispatched to the device or the \
                          browser. The second only states the model's space."
                .into(),
            yaml: "# coord_scale is not the cause. Correct the point before it is dispatched."
                .into(),
            python: generate(Language::Python),
            javascript: generate(Language::JavaScript),
            kind: FixKind::Correction,
            ..Self::new(space, error.size)
        }
    }

    /// The fix for a model in `space`, given what is known about the harness of `group`.
    pub fn for_group(scored_run: &ScoredRun, group: usize, space: &Space) -> Option<Self> {
        let group = &scored_run.run.groups[group];
        let indices =
            group.step_indices.iter().take(MAX_INSPECTED_STEP_COUNT).map(|index| *index as usize);
        let size = indices.clone().find_map(|index| scored_run.annotate_step(index).size)?;
        let mut fix = Self::new(space, size);
        if !group.origin.reads_coord_scale {
            // A trace identifies its harness. A pasted response may come from any.
            if group.origin.provenance == Provenance::Trace {
                fix.kind = FixKind::Conversion;
            }
            return Some(fix);
        }
        let mut mismatches =
            indices.filter_map(|index| ExecutionMismatch::detect(scored_run, index));
        if mismatches.any(|mismatch| mismatch == ExecutionMismatch::Unscaled) {
            fix.yaml += "\n# The harness ignores coord_scale for this call. OpenApps scales only \
                         clicks written as x=…, y=…, and no drag.";
        } else if fix.kind == FixKind::ConversionOrSetting {
            fix.kind = FixKind::Setting;
            fix.instruction = "Put this setting in the agent's configuration.".into();
        }
        Some(fix)
    }

    /// The fix that `diagnosis` calls for, if any.
    pub fn for_diagnosis(scored_run: &ScoredRun, diagnosis: &Diagnosis) -> Option<Self> {
        if !diagnosis.has_fix() {
            return None;
        }
        let space = &diagnosis.candidates.first()?.space;
        match diagnosis.execution_error {
            Some(error) if diagnosis.verdict == Verdict::HarnessError && error.is_invertible() => {
                Some(Self::for_execution_error(space, &error))
            }
            _ => Self::for_group(scored_run, diagnosis.group, space),
        }
    }

    /// Like [`Self::for_diagnosis`], or else the fix for a space that was chosen for step `index`,
    /// which still has to be copied into the agent.
    pub fn for_step(scored_run: &ScoredRun, diagnosis: &Diagnosis, index: usize) -> Option<Self> {
        Self::for_diagnosis(scored_run, diagnosis).or_else(|| {
            let resolved = scored_run.scored_step(index).resolved_space;
            for finding in diagnosis.headlines() {
                if let Finding::UncorrectedHarness(error) = finding
                    && error.is_invertible()
                {
                    return Some(Self::for_execution_error(&resolved.space, error));
                }
            }
            let is_chosen = resolved.source == SpaceSource::Chosen;
            is_chosen.then(|| Self::for_group(scored_run, diagnosis.group, &resolved.space))?
        })
    }

    /// The forms that apply, the most direct one first.
    pub fn snippets(&self) -> Vec<FixSnippet<'_>> {
        let yaml = FixSnippet { label: "OpenApps YAML", text: &self.yaml };
        let python = FixSnippet { label: "Python", text: &self.python };
        let javascript = FixSnippet { label: "JavaScript", text: &self.javascript };
        let prompt = FixSnippet { label: "Prompt", text: &self.prompt };
        match self.kind {
            FixKind::Setting => vec![yaml, python, javascript, prompt],
            FixKind::ConversionOrSetting => vec![python, javascript, yaml, prompt],
            FixKind::Conversion => vec![python, javascript, prompt],
            FixKind::Correction => vec![python, javascript],
        }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.instruction)?;
        (self.snippets().iter())
            .try_for_each(|FixSnippet { label, text }| write!(f, "\n\n{label}:\n{text}"))
    }
}

fn build_prompt(space: &Space, size: Size) -> String {
    let order = if space.y_first { "(y, x)" } else { "(x, y)" };
    let [first_extent, second_extent] = space
        .mapping_for(size)
        .map_or(size.to_f64_array(), |mapping| mapping.model_size())
        .map(|side| format_number(side, 0));
    if space.unit.is_relative() {
        return format!(
            "Give every point as {order} from 0 to {first_extent} on each axis, where 0 is the top or \
             left edge and {first_extent} the bottom or right edge."
        );
    }
    let [width, height] =
        if space.y_first { [second_extent, first_extent] } else { [first_extent, second_extent] };
    format!(
        "The screenshot is {width}x{height} pixels. Give every point as {order} in those pixels, \
         from the top left corner."
    )
}
