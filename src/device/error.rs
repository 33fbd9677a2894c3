//! The errors of device operations. Each message names the remedy, if there is one.

use std::time::Duration;

use super::{AdbError, CdpError, ConfirmationReason, InputOutcome, PlanError, aiden::AidenError};
use crate::geometry::Size;

/// An operation that only some backends have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Capability {
    #[strum(to_string = "list its elements")]
    Elements,
    #[strum(to_string = "stream video")]
    Video,
    #[strum(to_string = "record touches")]
    TouchRecording,
    #[strum(to_string = "connect by address")]
    Connection,
    #[strum(to_string = "be paired")]
    Pairing,
}

/// Why a device operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeviceError {
    #[error("invalid address {0:?}: expected an IPv4 host and port, such as 192.168.1.20:5555")]
    Address(String),
    #[error("invalid device {0:?}: expected adb:SERIAL, aiden:URL or cdp:URL")]
    DeviceAddress(String),
    #[error("this device cannot {0}")]
    Unsupported(Capability),
    #[error(
        "no device is connected. Plug one in with USB debugging on, or connect to one by its \
         address"
    )]
    NoDevice,
    #[error(
        "several devices are connected ({}). Name one with --serial or ANDROID_SERIAL",
        serials.join(", ")
    )]
    MultipleDevices { serials: Vec<String> },
    #[error("device {serial} is not connected. Plug it in, or name another")]
    NotConnected { serial: String },
    #[error(
        "the device stopped responding (timeout after {} s). Check its cable or Wi-Fi, then \
         reconnect it",
        .0.as_secs()
    )]
    Timeout(Duration),
    /// The foreground app forbids captures.
    #[error(
        "the screen is secure and cannot be captured. Taps still work, and its elements can be \
         read: run `device elements`, or send with --elements"
    )]
    Secure,
    #[error("the device rejected the input: {message}")]
    InputRejected { message: String },
    #[error(transparent)]
    Adb(#[from] AdbError),
    #[error(transparent)]
    Aiden(#[from] AidenError),
    #[error(transparent)]
    Cdp(#[from] CdpError),
}

/// Why [`Device::inject`](super::Device::inject) failed, and whether the input can have arrived.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InjectError {
    /// The backend cannot express the events. None was sent.
    #[error(transparent)]
    Unsupported(#[from] PlanError),
    /// No event was delivered.
    #[error(transparent)]
    NotDelivered(DeviceError),
    /// Any number of the events may have been delivered.
    #[error("{0}. The input may have arrived, or may yet, so it was not sent again")]
    DeliveryUnknown(DeviceError),
}

/// Why a send was refused, or why its outcome is unknown.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InputFailure {
    /// The input cannot be mapped to the device.
    #[error(transparent)]
    InputPlan(#[from] PlanError),
    /// The device failed before the input was injected.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The screen check failed, and the operator did not confirm the input.
    #[error(transparent)]
    Unconfirmed(#[from] ConfirmationReason),
    #[error(
        "the device's capture is {capture_size}, but its display is {display_size}; it may be \
         rotating. Try again"
    )]
    SizeMismatch { capture_size: Size, display_size: Size },
    #[error("the input was cancelled before it was sent")]
    Cancelled,
    #[error(transparent)]
    Inject(#[from] InjectError),
    #[error("the device accepted the input, but its effect cannot be observed: {0}")]
    EffectUnobservable(DeviceError),
}

impl InputFailure {
    /// [`InputOutcome::Unknown`] if the input can have arrived, else [`InputOutcome::Refused`].
    pub const fn outcome(&self) -> InputOutcome {
        match self {
            Self::Inject(InjectError::DeliveryUnknown(_)) | Self::EffectUnobservable(_) => {
                InputOutcome::Unknown
            }
            Self::Inject(InjectError::Unsupported(_) | InjectError::NotDelivered(_))
            | Self::InputPlan(_)
            | Self::Device(_)
            | Self::Unconfirmed(_)
            | Self::Cancelled
            | Self::SizeMismatch { .. } => InputOutcome::Refused,
        }
    }
}
