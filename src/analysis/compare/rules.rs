//! The conditions under which two steps are the same task, strongest first.

use super::identity::{Digest, Identity};

/// A condition on one field of two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldRule {
    Ignored,
    /// Equal, or absent from both steps.
    Equal,
    /// Present in both steps, and equal.
    Required,
    /// Present in exactly one of the steps.
    OneSided,
}

/// A condition on the screenshots of two steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageRule {
    Ignored,
    /// The same file, or the same span of a file.
    Location,
    /// The same bytes.
    Content,
    /// The same path in the trace. With no path and no readable image, the same size.
    Name,
    /// The same last component of that path.
    FileName,
    /// Readable for exactly one of the steps.
    OneSided,
}

/// Which fields of a rule must select a single step among all those of each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uniqueness {
    NotRequired,
    WithoutImage,
    WithImage,
}

/// Two steps match under a rule if they meet all of its conditions.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    stable_id: FieldRule,
    positional_id: FieldRule,
    instruction: FieldRule,
    target: FieldRule,
    pub image: ImageRule,
    pub uniqueness: Uniqueness,
}

const ANY: Rule = Rule {
    stable_id: FieldRule::Ignored,
    positional_id: FieldRule::Ignored,
    instruction: FieldRule::Ignored,
    target: FieldRule::Ignored,
    image: ImageRule::Ignored,
    uniqueness: Uniqueness::NotRequired,
};

/// A file's content outranks its name, which an export changes and another run may reuse.
const SAME_IMAGE: [ImageRule; 4] =
    [ImageRule::Location, ImageRule::Content, ImageRule::Name, ImageRule::FileName];

/// Every rule, in the order of application. Each sees only the steps that are still unmatched.
pub fn list_rules() -> Vec<Rule> {
    use FieldRule::{Equal, OneSided, Required};
    use Uniqueness::{WithImage, WithoutImage};

    let same_id = Rule { stable_id: Required, ..ANY };
    let same_content = Rule { instruction: Equal, target: Equal, ..ANY };
    let on_same_image = |rule: Rule| SAME_IMAGE.map(|image| Rule { image, ..rule });

    let mut rules = vec![Rule { uniqueness: WithoutImage, ..same_id }];
    // Content that is unique on both sides needs no image to be read.
    let unique_content = Rule { uniqueness: WithoutImage, ..same_content };
    rules.push(Rule { target: Required, ..unique_content });
    rules.push(Rule { image: ImageRule::Name, ..unique_content });
    // Steps with two different stable ids are different tasks, even if their content is equal.
    for stable_id in [Equal, OneSided] {
        let rule = Rule { stable_id, ..same_content };
        rules.extend(on_same_image(rule));
        // One side lost a field.
        rules.push(Rule { image: ImageRule::OneSided, ..rule });
        rules.extend(on_same_image(Rule { target: OneSided, ..rule }));
        rules.extend(on_same_image(Rule { instruction: OneSided, target: Required, ..rule }));
    }
    // An id that several steps share.
    rules.push(Rule { target: Required, ..same_id });
    rules.push(Rule { instruction: Required, ..same_id });
    // A reworded instruction. A position counts only if the target and the screenshot confirm it.
    rules.extend(on_same_image(Rule { positional_id: Required, target: Required, ..ANY }));
    // A corrected or rescaled target.
    let same_instruction = Rule { instruction: Required, ..ANY };
    rules.push(Rule { image: ImageRule::FileName, uniqueness: WithImage, ..same_instruction });
    rules.push(Rule { image: ImageRule::Content, uniqueness: WithoutImage, ..same_instruction });
    rules
}

impl FieldRule {
    /// A key that is equal for values that meet the condition. `None` meets it with no value.
    ///
    /// `side` is 0 for A and 1 for B.
    pub fn make_key(self, value: Option<Digest>, side: usize) -> Option<FieldKey> {
        match self {
            Self::Ignored => Some(FieldKey::Absent),
            Self::Equal => Some(value.map_or(FieldKey::Absent, FieldKey::Value)),
            Self::Required => value.map(FieldKey::Value),
            Self::OneSided if value.is_some() => Some(FieldKey::PresentOnSide(side)),
            Self::OneSided => Some(FieldKey::PresentOnSide(1 - side)),
        }
    }
}

/// One field's part of the key that steps are grouped by.
#[derive(Clone, Copy, Debug, Hash)]
pub enum FieldKey {
    Absent,
    Value(Digest),
    PresentOnSide(usize),
}

impl Rule {
    /// The key of every field but the image, or `None` if the rule does not apply to `step`.
    pub fn make_key(&self, step: &Identity, side: usize) -> Option<Digest> {
        // A target alone does not identify a task: many screens have a button in one position.
        let is_target_alone = self.image == ImageRule::Ignored
            && self.stable_id != FieldRule::Required
            && step.instruction.is_none()
            && !step.has_goal;
        if is_target_alone {
            return None;
        }
        let fields = [
            self.stable_id.make_key(step.stable_id, side)?,
            self.positional_id.make_key(step.positional_id, side)?,
            self.instruction.make_key(step.instruction, side)?,
            self.target.make_key(step.target, side)?,
        ];
        Some(Digest::of((step.scope, fields)))
    }
}

/// Whether the instructions and the targets show that two steps are different tasks.
///
/// Both must differ. With a numeric id, one difference suffices unless the other field agrees.
pub fn are_contradictory(step_a: &Identity, step_b: &Identity) -> bool {
    let agreements = [step_a.instruction.zip(step_b.instruction), step_a.target.zip(step_b.target)]
        .map(|values| values.map(|(value_a, value_b)| value_a == value_b));
    match agreements {
        [Some(false), Some(false)] => true,
        [Some(false), None] | [None, Some(false)] => step_a.has_numeric_id,
        _ => false,
    }
}
