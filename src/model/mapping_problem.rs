//! Why a table cannot be read until the user maps its fields.

use crate::model::FieldRole;

/// Several fields could fill a role, and neither their names nor their values decide.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} could each be the `{role}`; say which with {}",
    format_choices(.candidates, "`", "`", " and "),
    format_choices(.candidates, &format!("--map {}=", .role), "", " or ")
)]
pub struct Ambiguity {
    pub role: FieldRole,
    /// The field paths of each choice.
    pub candidates: Vec<Vec<String>>,
}

fn format_choices(choices: &[Vec<String>], prefix: &str, suffix: &str, separator: &str) -> String {
    let choices = choices.iter().map(|paths| format!("{prefix}{}{suffix}", paths.join(",")));
    choices.collect::<Vec<_>>().join(separator)
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MappingProblem {
    #[error(
        "no action and no target could be read. Name the fields with --map KEY=PATH, such as --map \
         reply=text or --map point=x,y, and a list of rows inside a document with --rows PATH"
    )]
    NoSteps,
    #[error("a directory's documents are read as tables only if it holds no other run")]
    SideFile,
    #[error(transparent)]
    Ambiguous(Ambiguity),
    #[error("the lists {} could each be the rows; say which with --rows PATH", .candidates.join(", "))]
    AmbiguousRows { candidates: Vec<String> },
    #[error("invalid --rows {path}: no rows are there; the lists of objects are [{}]", .candidates.join(", "))]
    MissingRows { path: String, candidates: Vec<String> },
    #[error("invalid --map: no row has the field `{path}`")]
    MissingField { path: String },
}
