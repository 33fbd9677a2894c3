//! The errors of the Chromium backend.

use std::time::Duration;

/// Why a browser operation failed. `address` is the browser's or the tab's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CdpError {
    #[error(
        "cannot connect to the browser at {address}: {message}. Start it with \
         --remote-debugging-port=PORT and --user-data-dir=DIRECTORY"
    )]
    Unreachable { address: String, message: String },
    #[error(
        "invalid DevTools response from {address}: {message}. Name a browser's debugging port, by \
         IP address or as localhost"
    )]
    InvalidResponse { address: String, message: String },
    #[error("the browser at {address} has no tab. Open one")]
    NoTab { address: String },
    #[error(
        "the browser at {address} has several tabs. Name one with --device:\n  {}",
        tabs.join("\n  ")
    )]
    MultipleTabs { address: String, tabs: Vec<String> },
    #[error(
        "the browser at {address} has no tab {selector:?}. Name one of these with --device:\n  {}",
        tabs.join("\n  ")
    )]
    UnknownTab { address: String, selector: String, tabs: Vec<String> },
    #[error("the tab {address} is closed. Choose another tab")]
    TabClosed { address: String },
    #[error("the tab {address} has crashed. Reload it")]
    TabCrashed { address: String },
    #[error(
        "the connection to {address} was lost: {message}. Check that the browser is running and \
         the tab is open"
    )]
    ConnectionLost { address: String, message: String },
    #[error(
        "{address} did not respond within {:.1} s. Close any dialog in the tab, or let its page \
         finish loading",
        timeout.as_secs_f64()
    )]
    Timeout { address: String, timeout: Duration },
    #[error("the tab {address} shows a JavaScript dialog ({message:?}). Close it in the browser")]
    DialogOpen { address: String, message: String },
    #[error("the tab {address} navigated while it was being read. Try again")]
    Navigated { address: String },
    #[error("the tab {address} rejected {method}: {message}. Reload the tab, or choose another")]
    Rejected { address: String, method: &'static str, message: String },
}
