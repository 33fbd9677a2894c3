//! The errors that are specific to an Aiden board.

use std::time::Duration;

use super::Route;
use crate::geometry::Size;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Aiden at {address} {kind}")]
pub struct AidenError {
    /// The board's URL, without credentials.
    pub address: String,
    pub kind: AidenErrorKind,
}

/// Each message continues a sentence whose subject is the board.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AidenErrorKind {
    #[error(
        "is unreachable ({message}). Check its cable or Wi-Fi, and the address: over USB it is \
         http://192.168.42.1:8080"
    )]
    Unreachable { message: String },
    #[error("lost the connection during {route} ({message}). Check its cable or Wi-Fi")]
    ConnectionLost { route: Route, message: String },
    #[error(
        "did not finish {route} within {} s. Check its cable or Wi-Fi, or restart it",
        timeout.as_secs()
    )]
    Timeout { route: Route, timeout: Duration },
    #[error("is shutting down. Wait until it has restarted")]
    ShuttingDown,
    #[error(
        "does not support {route}. Update its firmware to a build from {} or later, and check \
         that the port is the agent's (8080)",
        route.min_firmware_date()
    )]
    UnsupportedRoute { route: Route },
    /// The board or a proxy refused the request before any input.
    #[error(
        "rejected {route} ({message}). Check the device type and the input settings in its web UI"
    )]
    Rejected { route: Route, message: String },
    #[error("failed in {route} ({message}). Check its HDMI and USB cables to the device")]
    Failed { route: Route, message: String },
    #[error("sent the input, then failed to capture the screen ({message}). Check its HDMI cable")]
    FailedAfterInput { message: String },
    #[error(
        "gave an invalid response to {route} ({message}). Check that the address is that of the \
         board's agent"
    )]
    InvalidResponse { route: Route, message: String },
    #[error(
        "sent a {capture_size} screenshot of a {area_size} active area, so points cannot be \
         mapped. Update its firmware"
    )]
    ActiveAreaMismatch { capture_size: Size, area_size: Size },
    #[error(
        "has another screen size than the input was planned for; it may be rotating. Try again"
    )]
    ScreenResized,
}

impl AidenErrorKind {
    /// Whether the request that failed can have reached the device as input.
    pub(super) fn may_have_delivered(&self) -> bool {
        match self {
            Self::Unreachable { .. }
            | Self::ShuttingDown
            | Self::UnsupportedRoute { .. }
            | Self::Rejected { .. }
            | Self::ActiveAreaMismatch { .. }
            | Self::ScreenResized => false,
            Self::ConnectionLost { .. }
            | Self::Timeout { .. }
            | Self::Failed { .. }
            | Self::FailedAfterInput { .. }
            | Self::InvalidResponse { .. } => true,
        }
    }
}
