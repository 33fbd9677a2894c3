//! Maps errors to exit statuses.

use std::{io, process::ExitCode};

use super::output::print_message;
use crate::{
    analysis::{Comparison, GateError},
    app::workflow::Regression,
    device::{ConfirmationReason, DeviceError, InputFailure},
    geometry::Size,
};

const EXIT_FAILURE: u8 = 1;
const EXIT_INVALID_INPUT: u8 = 2;

/// The failure of a check, a device or an endpoint, as opposed to invalid input.
#[derive(Debug, thiserror::Error)]
pub enum CommandFailed {
    #[error(transparent)]
    Gate(GateError),
    #[error("{}", Comparison::NOTHING_MATCHED)]
    NothingMatched,
    #[error("regression: {}", format_regressions(.0))]
    Regressions(Vec<Regression>),
    #[error("{description}; continue with --resume")]
    EvaluationStopped { description: String },
    #[error("every request failed: {first_message}")]
    AllRequestsFailed { first_message: String },
    #[error("the probe failed at {size}: {message}")]
    Probe { size: Size, message: String },
    #[error("no coordinate space explains every size, so no profile was saved")]
    NoProfileSpace,
    #[error("{0}; pass --yes to send anyway")]
    UnconfirmedInput(ConfirmationReason),
    #[error(transparent)]
    Input(InputFailure),
    #[error("{0}")]
    Replay(String),
}

/// The exit code of a command that tapscope ran, and exits with.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with status {0}")]
pub struct ChildFailed(pub i32);

impl From<InputFailure> for CommandFailed {
    fn from(failure: InputFailure) -> Self {
        match failure {
            InputFailure::Unconfirmed(reason) => Self::UnconfirmedInput(reason),
            failure => Self::Input(failure),
        }
    }
}

fn format_regressions(regressions: &[Regression]) -> String {
    regressions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Prints `error` with its causes, and returns its exit status. A closed pipe is a quiet success.
pub fn report_error(error: &anyhow::Error) -> ExitCode {
    let io_error_kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if io_error_kind == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    print_message(format_args!("{error:#}"));
    ExitCode::from(select_exit_status(error))
}

fn select_exit_status(error: &anyhow::Error) -> u8 {
    if let Some(ChildFailed(code)) = error.downcast_ref() {
        return u8::try_from(*code).unwrap_or(EXIT_FAILURE);
    }
    match error.downcast_ref::<DeviceError>() {
        Some(DeviceError::Address(_) | DeviceError::DeviceAddress(_)) => EXIT_INVALID_INPUT,
        Some(_) => EXIT_FAILURE,
        None if error.is::<CommandFailed>() => EXIT_FAILURE,
        None => EXIT_INVALID_INPUT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_check_exits_with_1() {
        assert_eq!(select_exit_status(&CommandFailed::NothingMatched.into()), 1);
    }

    #[test]
    fn device_error_exits_with_1() {
        assert_eq!(select_exit_status(&DeviceError::NoDevice.into()), 1);
    }

    #[test]
    fn invalid_device_address_exits_with_2() {
        assert_eq!(select_exit_status(&DeviceError::Address("x".into()).into()), 2);
    }

    #[test]
    fn unconfirmed_input_names_the_flag() {
        let failure = InputFailure::from(ConfirmationReason::ScreenChanged);
        let message = CommandFailed::from(failure).to_string();
        assert!(message.ends_with("; pass --yes to send anyway"), "{message}");
    }
}
