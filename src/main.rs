//! The `tapscope` binary: the window, or a subcommand.

#![cfg_attr(windows, windows_subsystem = "windows")]

use std::process::ExitCode;

use clap::Parser;
use tapscope::{app::workflow::OpenRequest, cli::Arguments, support::temporary};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Removes the temporary files that background threads still own when `main` returns or panics.
struct ShutdownGuard;

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        temporary::shut_down();
    }
}

fn main() -> ExitCode {
    #[cfg(windows)]
    // SAFETY: the call takes no pointer. It fails harmlessly when there is no parent console.
    unsafe {
        use windows_sys::Win32::System::Console::{ATTACH_PARENT_PROCESS, AttachConsole};
        AttachConsole(ATTACH_PARENT_PROCESS);
    }
    let arguments = Arguments::parse();
    if let Err(error) = temporary::install_signal_handler() {
        eprintln!("tapscope: cannot install the signal handler: {error}");
    }
    let _guard = ShutdownGuard;
    arguments.run(open_window)
}

#[cfg(feature = "gui")]
fn open_window(request: OpenRequest) -> anyhow::Result<()> {
    tapscope::gui::run(request)
}

#[cfg(not(feature = "gui"))]
fn open_window(_request: OpenRequest) -> anyhow::Result<()> {
    anyhow::bail!(
        "this build has no window, because its `gui` feature is disabled; `tapscope --help` lists \
         the subcommands"
    )
}
