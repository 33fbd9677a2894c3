//! The command line: one module for each subcommand, and the argument groups that they share.
//!
//! clap derives flag names from field names and help text from doc comments. Flag names and JSON
//! keys are released, and `tests/integration/released_names.rs` pins them.

mod compare;
mod convert;
mod device;
mod diagnose;
mod endpoint;
mod endpoint_arguments;
mod episodes;
mod error;
mod eval;
mod export;
mod import_report;
mod output;
mod parse;
mod probe;
mod profile;
mod record;
mod run_arguments;
mod score;
mod space_arguments;
mod spaces;
mod value_parsers;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::{
    output::{Output, OutputFormat, print_message},
    run_arguments::ImportArguments,
    space_arguments::SpaceArguments,
};
use crate::{
    app::{
        logging::{self, LogOutput},
        workflow::OpenRequest,
    },
    import::{self, ImportOptions},
};

/// Shows where a vision model clicked, why it missed, and what setting fixes it.
#[derive(Parser)]
#[command(
    name = "tapscope",
    version,
    after_help = "Exit status: 0 success; 1 a check, a device or an endpoint failed; 2 invalid \
                  input or usage."
)]
pub struct Arguments {
    /// Screenshots, traces or directories to open in the window
    paths: Vec<PathBuf>,
    /// Open the built-in run in the window
    #[arg(long, conflicts_with = "paths")]
    demo: bool,
    #[command(flatten)]
    import: ImportArguments,
    #[command(flatten)]
    space: SpaceArguments,
    /// Print only JSON on standard output
    #[arg(long, global = true)]
    json: bool,
    /// Print the debug log on standard error, with credentials redacted
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Convert a predicted point to screenshot pixels
    Convert(convert::ConvertArguments),
    /// Parse a model response from standard input
    Parse(parse::ParseArguments),
    /// Count a run's hits, misses and failures
    Score(score::ScoreArguments),
    /// Explain why a run missed, and what fixes it
    Diagnose(diagnose::DiagnoseArguments),
    /// List a run's episodes, with their outcomes and anomalies
    Episodes(episodes::EpisodesArguments),
    /// Compare two runs, variants or coordinate spaces
    Compare(compare::CompareArguments),
    /// Write an image, a report, a table or a trace
    Export(export::ExportArguments),
    /// Measure an endpoint's hidden rescaling
    Probe(probe::ProbeArguments),
    /// Evaluate an endpoint on a suite
    Eval(eval::EvalArguments),
    /// Record an agent's API traffic as a run, and optionally correct its points
    Record(record::RecordArguments),
    /// Capture a phone or a browser, send input to it, and replay episodes
    Device(device::DeviceArguments),
    /// List, save and remove named endpoints
    #[command(subcommand)]
    Endpoint(endpoint::EndpointCommand),
    /// List, save and remove named coordinate spaces
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// List the coordinate space notation, the model presets and the action formats
    Spaces,
    /// Print a shell's completion script
    Completions {
        /// The shell to generate the script for
        shell: Shell,
    },
}

impl Arguments {
    /// Runs the subcommand, or calls `open_window` if there is none.
    pub fn run(self, open_window: fn(OpenRequest) -> Result<()>) -> ExitCode {
        if let Some(log_output) = self.select_log_output()
            && let Err(error) = logging::install(log_output)
        {
            print_message(format_args!("cannot install the logger: {error:#}"));
        }
        match self.dispatch(open_window) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => error::report_error(&error),
        }
    }

    fn select_log_output(&self) -> Option<LogOutput> {
        if self.verbose {
            Some(LogOutput::MemoryAndStandardError)
        } else if self.command.is_none() {
            // The window can copy this log.
            Some(LogOutput::Memory)
        } else {
            None
        }
    }

    fn dispatch(self, open_window: fn(OpenRequest) -> Result<()>) -> Result<()> {
        let request = OpenRequest {
            paths: if self.demo { vec![import::DEMO.into()] } else { self.paths },
            options: self.import.to_options(),
            space: self.space.resolve()?,
        };
        let Some(command) = self.command else {
            return open_window(request);
        };
        let has_window_arguments = !request.paths.is_empty()
            || request.options != ImportOptions::default()
            || request.space.is_some();
        ensure!(!has_window_arguments, "paths and flags go after the subcommand's name");

        let format = if self.json { OutputFormat::Json } else { OutputFormat::Text };
        let mut output = Output::new(format);
        let result = command.run(&mut output);
        // A command that fails a check has still printed its result.
        let flush_result = output.flush();
        result.and(flush_result)
    }
}

impl Command {
    fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Convert(arguments) => arguments.run(output),
            Self::Parse(arguments) => arguments.run(output),
            Self::Score(arguments) => arguments.run(output),
            Self::Diagnose(arguments) => arguments.run(output),
            Self::Episodes(arguments) => arguments.run(output),
            Self::Compare(arguments) => arguments.run(output),
            Self::Export(arguments) => arguments.run(output),
            Self::Probe(arguments) => arguments.run(output),
            Self::Eval(arguments) => arguments.run(output),
            Self::Record(arguments) => arguments.run(output),
            Self::Device(arguments) => arguments.run(output),
            Self::Endpoint(command) => command.run(output),
            Self::Profile(command) => command.run(output),
            Self::Spaces => spaces::print_spaces(output),
            Self::Completions { shell } => print_completions(shell, output),
        }
    }
}

fn print_completions(shell: Shell, output: &mut Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tapscope", &mut script);
    output.print_line(String::from_utf8(script)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_log_output(command_line: &str) -> Option<LogOutput> {
        Arguments::try_parse_from(command_line.split(' ')).unwrap().select_log_output()
    }

    #[test]
    fn argument_definitions_are_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn window_logs_to_memory() {
        assert_eq!(select_log_output("tapscope --demo"), Some(LogOutput::Memory));
    }

    #[test]
    fn subcommand_does_not_log() {
        assert_eq!(select_log_output("tapscope spaces"), None);
    }

    #[test]
    fn verbose_flag_is_global() {
        for command_line in ["tapscope -v", "tapscope -v spaces", "tapscope device list --verbose"]
        {
            let expected = Some(LogOutput::MemoryAndStandardError);
            assert_eq!(select_log_output(command_line), expected, "{command_line}");
        }
    }
}
