//! Parses a model response or tool call into an [`Action`].
//!
//! The parser is structural: it skips reasoning, comments, labels and typed text, and tolerates the
//! malformed JSON that models produce. It runs for every scored step, so it is hand-written and
//! linear in the length of the response.

mod agentcpm;
mod arguments;
mod calls;
mod edit;
mod format;
mod gelab;
mod gesture;
mod interpreter;
mod literal;
mod markup;
mod operation;
mod parsed_action;
mod prose;
mod raw_operation;
mod reasoning;
mod rewrite;
mod scanner;
mod touch;
mod verbs;
mod xml_call;

pub use calls::{Call, extract_reasoning, insert_operations, parse_calls};
pub use edit::{TextEdit, apply_edits};
pub use format::{ACTION_FORMATS, ActionFormat, UnknownFormatError};
pub use gesture::Gesture;
pub use operation::Operation;
pub use parsed_action::{Action, ActionDetails, Direction, Touch};
pub use rewrite::{ActionFilter, ActionText, Conversion, ParseBudget, RewriteError};

/// Maximum length of a response.
pub const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// Maximum nesting depth, in responses and in files.
pub const MAX_DEPTH: usize = 128;

/// A response that exceeds a parser limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// Longer than [`MAX_RESPONSE_BYTES`].
    #[error("the response is past the limit of 4 MiB")]
    TooLong,
    /// Deeper than [`MAX_DEPTH`].
    #[error("the response is nested past the limit of 128 levels")]
    TooDeep,
    /// The backtracking budget is exhausted: parsing on would take quadratic time.
    #[error("the response has too many unclosed brackets or quotes to parse")]
    TooComplex,
}

/// Parses the primary action of a response. If `format` is `None`, it is detected from `text`.
///
/// Of several calls, the first with coordinates wins. A hover ranks below any other.
///
/// ```
/// let response = "Not (1, 2).\nAction: click(start_box='(235,512)')";
/// let action = tapscope::action::parse(response, None)?;
/// assert_eq!(action.gesture.kind(), "tap");
/// assert_eq!(action.points[0].to_array(), [235.0, 512.0]);
/// # Ok::<(), tapscope::action::ParseError>(())
/// ```
pub fn parse(text: &str, format: Option<&'static ActionFormat>) -> Result<Action, ParseError> {
    let mut actions = scanner::scan_actions(text, format)?;
    let rank = |action: &Action| match action.gesture {
        Gesture::None => 3,
        _ if action.points.is_empty() => 2,
        Gesture::Move => 1,
        _ => 0,
    };
    let best_index = (0..actions.len()).min_by_key(|index| rank(&actions[*index]));
    Ok(best_index.map(|index| actions.swap_remove(index)).unwrap_or_default())
}

/// Parses every pointer action of a response in order, including those with invalid coordinates.
pub fn parse_all(
    text: &str,
    format: Option<&'static ActionFormat>,
) -> Result<Vec<Action>, ParseError> {
    let actions = scanner::scan_actions(text, format)?;
    Ok(actions
        .into_iter()
        .filter(|action| action.is_pointer() || action.has_invalid_coordinates)
        .collect())
}

/// Whether `name` is only the name of a known call, such as `scroll` or `double click`.
pub fn is_call_name(name: &str) -> bool {
    !name.contains('.')
        && (verbs::Verb::from_name(name).is_some() || raw_operation::is_operation_name(name))
}

/// Formats a call to `tool` as text that [`parse`] accepts. `arguments` is JSON.
pub fn format_tool_call(tool: &str, arguments: &str) -> String {
    format!(r#"{{"name": {}, "arguments": {arguments}}}"#, serde_json::Value::from(tool))
}
