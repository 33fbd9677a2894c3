//! `tapscope parse`.

use std::io::{self, Read};

use anyhow::Result;
use serde_json::{Map, json};

use super::output::Output;
use crate::{
    action::{self, ActionFormat, MAX_RESPONSE_BYTES},
    geometry::format_points,
    support::{file, redaction},
};

const DECIMAL_PLACES: usize = 6;

#[derive(clap::Args)]
pub struct ParseArguments {
    /// The action format; by default it is detected from the model response
    #[arg(long = "family", value_name = "NAME")]
    action_format: Option<&'static ActionFormat>,
}

impl ParseArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let action = action::parse(&read_response()?, self.action_format)?;
        let details = action.details();
        let format_name = action.format.map(|format| format.name);
        let arguments = (details.arguments.iter())
            .map(|(name, value)| (name.as_str(), redact_argument(name, value).to_owned()));
        let argument_map: Map<_, _> =
            arguments.clone().map(|(name, value)| (name.into(), value.into())).collect();
        let json = json!({
            "kind": action.gesture.kind(),
            "points": action.endpoints(),
            "gesture": action.gesture.name(),
            "family": format_name,
            "element": details.element,
            "arguments": argument_map,
        });
        output.print_result(&json, |output| {
            let fields = [
                ("action", action.gesture.label()),
                ("points", format_points(&action.points, DECIMAL_PLACES)),
                ("element", details.element.clone().unwrap_or_default()),
                ("action format", format_name.unwrap_or_default().into()),
            ];
            output.print_fields(fields.into_iter().chain(arguments))
        })
    }
}

/// Reads standard input up to one byte past the limit, so that the parser can reject the excess.
fn read_response() -> io::Result<String> {
    let mut bytes = Vec::new();
    file::decode_text(io::stdin()).take(MAX_RESPONSE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn redact_argument<'a>(name: &str, value: &'a str) -> &'a str {
    if redaction::is_secret_name(name) { redaction::REDACTED } else { value }
}
