//! Actions that use no pointer.

use std::{fmt, time::Duration};

/// An action that has no coordinates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Types this text. A line break is the Enter key.
    Type(String),
    /// Presses a key or a chord, in lower case with `+` between its keys: `ctrl+s`, `back`.
    Key(String),
    Wait(Option<Duration>),
    /// Ends the episode, with the agent's answer or status if it gave one.
    Finish(Option<String>),
    /// Any other call, by its name and arguments.
    Other(String),
}

impl Operation {
    /// What `response` does, if it has operations and no pointer action.
    pub fn from_response(response: &str) -> Option<Self> {
        let calls = super::parse_calls(response, None).ok()?.into_iter();
        let mut operations = calls.map(|call| call.operation).collect::<Option<Vec<_>>>()?;
        if operations.len() <= 1 {
            return operations.pop();
        }
        let descriptions: Vec<_> = operations.iter().map(Self::to_string).collect();
        Some(Self::Other(descriptions.join("; ")))
    }

    /// What a call to `tool` does, given that it has no coordinates. `arguments` is JSON.
    pub fn from_tool_call(tool: &str, arguments: &str) -> Self {
        Self::from_response(&super::format_tool_call(tool, arguments))
            .unwrap_or_else(|| Self::Other(format!("{tool}({arguments})")))
    }

    /// The name of the variant, as a list shows it.
    pub const fn kind(&self) -> &'static str {
        match self {
            Self::Type(_) => "type",
            Self::Key(_) => "key",
            Self::Wait(_) => "wait",
            Self::Finish(_) => "finish",
            Self::Other(_) => "other",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type(text) => write!(f, "Type “{}”", text.replace('\n', "↵")),
            Self::Key(chord) => write!(f, "Press {chord}"),
            Self::Wait(None) => f.write_str("Wait"),
            Self::Wait(Some(duration)) => write!(f, "Wait {} s", duration.as_secs_f64()),
            Self::Finish(None) => f.write_str("Finish"),
            Self::Finish(Some(answer)) => write!(f, "Finish: {answer}"),
            Self::Other(call) => f.write_str(call),
        }
    }
}
