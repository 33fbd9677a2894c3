//! The `tracing` log. Every line is redacted before it is stored or printed.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tracing::{Event, Level, Subscriber};
use tracing_log::NormalizeEvent;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::Context, prelude::*};

use crate::support::redaction;

const MAX_STORED_LINES: usize = 2000;

static STORED_LINES: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
static ERROR_COUNTS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogOutput {
    /// Only the buffer that [`read_log`] returns.
    Memory,
    MemoryAndStandardError,
}

/// Installs the process's logger: tapscope's debug events, and its libraries' warnings.
pub fn install(output: LogOutput) -> anyhow::Result<()> {
    let filter = Targets::new().with_target("tapscope", Level::DEBUG).with_default(Level::WARN);
    let layer =
        fmt::layer().with_timer(fmt::time::uptime()).with_writer(move || LineWriter(output));
    Ok(tracing_subscriber::registry().with(layer).with(ErrorCounter).with(filter).try_init()?)
}

/// The number of errors that the crate `crate_name` has logged since [`install`].
pub fn count_errors(crate_name: &str) -> usize {
    lock(&ERROR_COUNTS).get(crate_name).copied().unwrap_or(0)
}

/// The most recent lines, oldest first.
pub fn read_log() -> String {
    lock(&STORED_LINES).iter().map(String::as_str).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct ErrorCounter;

impl<S: Subscriber> Layer<S> for ErrorCounter {
    fn on_event(&self, event: &Event, _: Context<S>) {
        // An event that came through the `log` crate has its target in a field.
        let normalized = event.normalized_metadata();
        let metadata = normalized.as_ref().unwrap_or(event.metadata());
        if *metadata.level() == Level::ERROR {
            let crate_name = metadata.target().split("::").next().unwrap_or_default();
            *lock(&ERROR_COUNTS).entry(crate_name.into()).or_default() += 1;
        }
    }
}

struct LineWriter(LogOutput);

impl Write for LineWriter {
    /// The formatter writes each event with one call, so no secret is split between two.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = redaction::redact(&String::from_utf8_lossy(event)).into_owned();
        if self.0 == LogOutput::MemoryAndStandardError {
            io::stderr().write_all(line.as_bytes())?;
        }
        let mut lines = lock(&STORED_LINES);
        if lines.len() == MAX_STORED_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_lines_are_redacted() {
        LineWriter(LogOutput::Memory).write_all(b"401 for sk-proj-MADEUP1234567890abc\n").unwrap();
        assert_eq!(read_log(), "401 for [hidden]\n");
    }
}
