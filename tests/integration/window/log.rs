//! The log that the window copies for a bug report.

use tapscope::app::logging::{self, LogOutput};
use tracing_subscriber::util::TryInitError;

use crate::support::{TestDirectory, window::Window};

const API_KEY: &str = "sk-proj-MADEUP1234567890abc";

#[test]
fn copied_log_is_redacted() {
    // Under `cargo test`, another test in this process may have installed the logger.
    if let Err(error) = logging::install(LogOutput::Memory) {
        assert!(error.is::<TryInitError>(), "cannot install the logger: {error:#}");
    }
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[]);
    window.click("Help");
    tracing::warn!("status 401 for {API_KEY}");
    window.click("Copy the log");
    window.assert_copied("status 401 for [hidden]");
    assert!(!window.copied_text.contains(API_KEY), "log: {}", window.copied_text);
}
