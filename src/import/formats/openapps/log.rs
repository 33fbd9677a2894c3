//! BrowserGym's `experiment.log`, the only file in which OpenApps keeps the raw model response.

/// The start of a log record, where `0` stands for any digit.
const TIMESTAMP_PATTERN: &[u8] = b"0000-00-00 00:00:00,000 - ";
const ACTION_LOGGER: &str = "browsergym.experiments.loop";

/// One iteration of the agent loop.
#[derive(Debug, Default)]
pub struct Turn {
    /// The last response before the action. Earlier ones were retried.
    pub response: Option<String>,
    pub thought: Option<String>,
    /// The executed call. A response that never parsed has none.
    pub action: Option<String>,
    pub line: u64,
}

pub struct ExperimentLog {
    pub turns: Vec<Turn>,
    /// A last response that no action follows.
    pub incomplete_turn: Option<Turn>,
}

/// One message of Python's `logging`, which may span lines.
struct LogRecord {
    line: u64,
    text: String,
}

fn starts_with_timestamp(line: &str) -> bool {
    line.len() >= TIMESTAMP_PATTERN.len()
        && line.bytes().zip(TIMESTAMP_PATTERN).all(|(byte, expected)| match expected {
            b'0' => byte.is_ascii_digit(),
            _ => byte == *expected,
        })
}

fn split_records(log: &str) -> Vec<LogRecord> {
    let mut records: Vec<LogRecord> = Vec::new();
    for (line_number, line) in (1..).zip(log.lines()) {
        // A carriage return starts a line too, though editors do not number it.
        for text in line.trim_end().split('\r').map(str::trim_end) {
            match records.last_mut() {
                Some(record) if !starts_with_timestamp(text) => record.text.extend(["\n", text]),
                _ => records.push(LogRecord { line: line_number, text: text.into() }),
            }
        }
    }
    records
}

/// The trimmed `text`, unless it is empty or Python's `None`.
fn parse_optional_text(text: &str) -> Option<String> {
    match text.trim() {
        "" | "None" => None,
        text => Some(text.into()),
    }
}

pub fn parse(log: &str) -> ExperimentLog {
    let mut turns = Vec::new();
    let mut incomplete_turn = None;
    for LogRecord { line, text } in split_records(log) {
        let fields: Vec<_> = text.splitn(5, " - ").collect();
        let [_timestamp, _process_id, logger, _level, message] = fields[..] else { continue };
        if let Some(rest) = message.strip_prefix("LLM response at try ")
            && let Some((_attempt, response)) = rest.split_once(':')
        {
            let response = Some(response.trim().into());
            incomplete_turn = Some(Turn { response, line, ..Turn::default() });
        } else if logger == ACTION_LOGGER
            && let Some((thought, action)) = format!("\n{message}").rsplit_once("\naction:\n")
        {
            let mut turn = incomplete_turn.take().unwrap_or(Turn { line, ..Turn::default() });
            turn.thought = parse_optional_text(thought);
            turn.action = parse_optional_text(action);
            turns.push(turn);
        }
    }
    ExperimentLog { turns, incomplete_turn }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_response_without_an_action_is_incomplete() {
        let log = parse("2027-01-04 22:48:48,000 - 1 - agent - INFO - LLM response at try 0: a\nb");
        assert_eq!(log.turns.len(), 0);
        assert_eq!(log.incomplete_turn.unwrap().response.as_deref(), Some("a\nb"));
    }
}
