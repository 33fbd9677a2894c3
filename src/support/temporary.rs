//! Removes temporary files and directories when the process ends without running their
//! destructors: on a signal, or while a background thread still owns them.

use std::{
    cell::Cell,
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError, RwLock},
};

/// Every temporary path that may still exist.
static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
/// Shared by critical sections, and held exclusively from shutdown until the process ends.
static SHUTDOWN_LOCK: RwLock<()> = RwLock::new(());

thread_local! {
    static IS_IN_CRITICAL_SECTION: Cell<bool> = const { Cell::new(false) };
}

/// Runs a short `operation` either completely before shutdown or not at all. Calls may nest.
///
/// Every entry of a temporary directory must be created this way, or it could outlive the cleanup.
pub fn run_critical_section<T>(operation: impl FnOnce() -> T) -> T {
    struct NestingGuard {
        was_nested: bool,
    }
    impl Drop for NestingGuard {
        fn drop(&mut self) {
            IS_IN_CRITICAL_SECTION.set(self.was_nested);
        }
    }

    let nesting = NestingGuard { was_nested: IS_IN_CRITICAL_SECTION.replace(true) };
    // A second read lock on one thread would deadlock with a waiting shutdown.
    let _guard = (!nesting.was_nested).then(|| SHUTDOWN_LOCK.read());
    operation()
}

/// Calls `create`, and registers the path of its result for removal at shutdown.
pub fn create_tracked<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    run_critical_section(|| {
        let created = create()?;
        let mut paths = PATHS.lock().unwrap_or_else(PoisonError::into_inner);
        paths.retain(|path| path.exists());
        paths.push(created.as_ref().into());
        Ok(created)
    })
}

/// Waits for running critical sections, blocks all later ones, and removes every registered path.
///
/// The process must exit next. A second call blocks until it does.
pub fn shut_down() {
    std::mem::forget(SHUTDOWN_LOCK.write());
    for path in PATHS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        remove_path(&path);
    }
}

/// Removes the file or directory at `path` on a best-effort basis. It may be gone already.
pub fn remove_path(path: &Path) {
    if let Err(error) = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(path = %path.display(), %error, "failed to remove temporary path");
    }
}

/// Makes SIGINT, SIGTERM and SIGHUP call [`shut_down`] before they terminate the process.
#[cfg(unix)]
pub fn install_signal_handler() -> io::Result<()> {
    use signal_hook::{iterator::Signals, low_level::emulate_default_handler};

    // `nohup` and a shell's background jobs rely on an ignored signal staying ignored.
    let is_ignored = |signal| {
        // SAFETY: all zeros is a valid `sigaction`, and a null new action makes the call a query.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    };
    let handled = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
    let mut signals = Signals::new(handled.into_iter().filter(|signal| !is_ignored(*signal)))?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        if let Some(signal) = signals.forever().next() {
            shut_down();
            // A shell stops its script only if the child is terminated by the signal itself.
            if let Err(error) = emulate_default_handler(signal) {
                tracing::warn!(signal, %error, "failed to re-raise signal");
            }
            std::process::exit(128 + signal);
        }
    })?;
    Ok(())
}

/// Makes Ctrl-C call [`shut_down`] and exit with status 130.
#[cfg(windows)]
pub fn install_signal_handler() -> io::Result<()> {
    ctrlc::set_handler(|| {
        shut_down();
        std::process::exit(130);
    })
    .map_err(io::Error::other)
}
