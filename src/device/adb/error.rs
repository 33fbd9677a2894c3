//! The errors that are specific to adb and Android.

use std::{io, net::SocketAddrV4, time::Duration};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AdbError {
    #[error(
        "no adb server responds at {0}. Install Android's platform-tools, put adb on the PATH, and \
         run `adb start-server`"
    )]
    NoServer(SocketAddrV4),
    #[error("{message}. Turn on wireless debugging, and pair it with `adb pair` if it asks")]
    ConnectFailed { message: String },
    #[error("invalid pairing code: expected the six digits that the device shows")]
    InvalidPairingCode,
    #[error(
        "cannot pair with {address}: {message}. Use the address and the code under “Pair device \
         with pairing code”, which needs Android 11 and adb 30"
    )]
    PairingFailed { address: SocketAddrV4, message: String },
    /// The server lists the device in a state other than `device`.
    #[error("{serial} is {state}. {}", get_state_remedy(state))]
    UnusableState { serial: String, state: String },
    /// The server rejected the request, so nothing reached the device.
    #[error("adb reports: {message}. Check the device with `adb devices`")]
    RequestRejected { message: String },
    #[error(
        "the device stopped responding ({message}). Check its cable or Wi-Fi, then run `adb \
         reconnect`"
    )]
    ConnectionLost { message: String },
    #[error(
        "the device stopped responding (`{command}` took over {} s). Check its cable or Wi-Fi, \
         then run `adb reconnect`",
        timeout.as_secs()
    )]
    CommandTimeout { command: String, timeout: Duration },
    #[error("`{program}` exited on the device with status {status}. {stderr}")]
    CommandExited { program: &'static str, status: u8, stderr: String },
    #[error("the device's video cannot be decoded: {message}")]
    InvalidVideo { message: String },
    #[error("`getevent -lp` lists no touchscreen. Give the point with the mouse instead")]
    NoTouchscreen,
    #[error("the device did not report its display's size and rotation. Wait until it has booted")]
    DisplayUnavailable,
    #[error("the capture failed: {message}. {stderr}")]
    InvalidCapture { message: String, stderr: String },
    #[error(
        "uiautomator dump failed: the UI did not become idle. Pause its animation or video, and \
         try again"
    )]
    DumpNotIdle,
    #[error(
        "uiautomator dump failed: no window is active. Wake and unlock the device, and try again"
    )]
    DumpNoWindow,
    #[error(
        "uiautomator dump failed: it was stopped. Close Appium or any other automation client, and \
         try again"
    )]
    DumpKilled,
    #[error("uiautomator dump failed: it did not finish. Try again")]
    DumpIncomplete,
    #[error("uiautomator dump failed: {message}")]
    DumpInvalid { message: String },
    #[error(
        "the device forbids input over adb (INJECT_EVENTS). Turn on “USB debugging (Security \
         Settings)” in its developer options, and restart it"
    )]
    InputForbidden,
    #[error("this Android has no `input motionevent`. Send the sequence as a swipe or a drag")]
    MotionEventUnsupported,
    #[error(
        "a key with a modifier needs Android 13 (API level 33), and the device has API level \
         {api_level}. Press it on the device instead"
    )]
    KeyChordUnsupported { api_level: u32 },
    #[error("the device did not report its API level. Wait until it has booted")]
    ApiLevelUnavailable,
    #[error(
        "the input was stopped before it finished (status {status}). If that keeps happening, turn \
         on “USB debugging (Security Settings)”"
    )]
    InputInterrupted { status: u8 },
}

impl From<io::Error> for AdbError {
    fn from(error: io::Error) -> Self {
        Self::ConnectionLost { message: error.to_string() }
    }
}

fn get_state_remedy(state: &str) -> &'static str {
    match state {
        "unauthorized" | "authorizing" => "Unlock it and accept the “Allow USB debugging?” prompt",
        "offline" | "connecting" => "Plug it in again, or run `adb reconnect offline`",
        // adb and adb_client spell "no permissions" differently.
        _ if state.starts_with("no") => {
            "Add a udev rule for it and join the plugdev group, then plug it in again"
        }
        _ => "Boot it into Android",
    }
}
