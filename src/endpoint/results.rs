//! An evaluation's results directory: locking it, and resuming from what it records.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

use serde_json::Value;

use super::{EndpointError, ImageDetail, ResumeError};
use crate::{
    support::{file, file::OverwritePolicy, redaction},
    trace::Recorder,
};

/// The file that records the prompts, the schema and the sampling parameters.
const SETTINGS_FILE: &str = "settings.json";
/// The JSON Lines file of failures that were retried. Importers skip its extension.
pub const RETRY_LOG_FILE: &str = "retried.log";
/// The key of the image detail in the settings.
pub const DETAIL_SETTING: &str = "detail";
const LOCK_FILE: &str = ".lock";

/// One line of a results file.
pub(super) struct RecordedLine {
    text: String,
    /// Null if the line is not JSON, as after an interrupted write.
    pub fields: Value,
}

impl RecordedLine {
    fn id(&self) -> Option<&str> {
        self.fields["id"].as_str()
    }

    /// Whether the request got no response. An unusable response is a result, and is not retried.
    fn is_failure(&self) -> bool {
        !self.fields["error"].is_null() || !self.fields["timeout"].is_null()
    }
}

/// A results directory that this process has exclusive use of.
pub(super) struct ResultsDirectory<'a> {
    recorder: &'a Recorder,
    /// The trace, as it was when the directory was opened.
    pub trace: Vec<RecordedLine>,
    /// The retry log, as it was when the directory was opened.
    retry_log: Vec<RecordedLine>,
    _lock: File,
}

impl<'a> ResultsDirectory<'a> {
    /// Creates the directory with `settings`, which must be redacted already.
    pub fn create(recorder: &'a Recorder, settings: &Value) -> Result<Self, EndpointError> {
        fs::create_dir_all(&recorder.directory)?;
        file::write_atomically(
            &recorder.directory.join(SETTINGS_FILE),
            OverwritePolicy::Deny,
            |file| writeln!(file, "{settings:#}"),
        )?;
        Self::lock_and_read(recorder)
    }

    /// Opens existing results, if they were made with `settings`.
    pub fn resume(recorder: &'a Recorder, settings: &Value) -> Result<Self, EndpointError> {
        let text = file::read_text(&recorder.directory.join(SETTINGS_FILE)).unwrap_or_default();
        let mut recorded_settings: Value = serde_json::from_str(&text).unwrap_or_default();
        redaction::redact_strings(&mut recorded_settings, &redaction::redact);
        check_settings(recorded_settings, settings.clone()).map_err(|reason| {
            EndpointError::CannotResume { directory: recorder.directory.clone(), reason }
        })?;
        Self::lock_and_read(recorder)
    }

    fn lock_and_read(recorder: &'a Recorder) -> Result<Self, EndpointError> {
        let lock = File::create(recorder.directory.join(LOCK_FILE))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => EndpointError::CannotResume {
                directory: recorder.directory.clone(),
                reason: ResumeError::Locked,
            },
            TryLockError::Error(error) => error.into(),
        })?;
        Ok(Self {
            recorder,
            trace: read_lines(&recorder.trace_path())?,
            retry_log: read_lines(&recorder.directory.join(RETRY_LOG_FILE))?,
            _lock: lock,
        })
    }

    /// The ids of the requests that got a response.
    pub fn completed_ids(&self) -> HashSet<&str> {
        self.trace.iter().filter(|line| !line.is_failure()).filter_map(RecordedLine::id).collect()
    }

    /// The ids of the requests that have failed at least once.
    pub fn failed_ids(&self) -> HashSet<&str> {
        let lines = self.trace.iter().chain(&self.retry_log);
        lines.filter(|line| line.is_failure()).filter_map(RecordedLine::id).collect()
    }

    /// Moves the failures with `retry_ids`, and any truncated line, from the trace to the retry log.
    ///
    /// This precedes the retries, so that the trace never holds a request twice.
    pub fn archive_failures(&self, retry_ids: &HashSet<String>) -> io::Result<()> {
        let (archived, retained): (Vec<_>, Vec<_>) =
            self.trace.iter().partition(|line| is_superseded(line, retry_ids));
        if archived.is_empty() {
            return Ok(());
        }
        self.write_retry_log(archived)?;
        write_lines(&self.recorder.trace_path(), retained)
    }

    /// Returns the archived failures with `unsent_ids` to the trace, where they count again.
    pub fn restore_failures(
        &self,
        retry_ids: &HashSet<String>,
        unsent_ids: &HashSet<String>,
    ) -> io::Result<()> {
        let (restored, archived): (Vec<_>, Vec<_>) = (self.trace.iter())
            .filter(|line| is_superseded(line, retry_ids))
            .partition(|line| line.id().is_some_and(|id| unsent_ids.contains(id)));
        if restored.is_empty() {
            return Ok(());
        }
        let texts: Vec<_> = restored.iter().map(|line| line.text.as_str()).collect();
        file::append_lines(&self.recorder.trace_path(), &texts.join("\n"))?;
        self.write_retry_log(archived)
    }

    fn write_retry_log(&self, archived: Vec<&RecordedLine>) -> io::Result<()> {
        let path = self.recorder.directory.join(RETRY_LOG_FILE);
        write_lines(&path, self.retry_log.iter().chain(archived))
    }
}

fn check_settings(mut recorded: Value, mut requested: Value) -> Result<(), ResumeError> {
    // Version 0.1.0 sent and recorded no detail, which is equivalent to the default.
    let remove_detail = |settings: &mut Value| {
        let detail = settings.as_object_mut().and_then(|fields| fields.remove(DETAIL_SETTING));
        detail.as_ref().and_then(Value::as_str).unwrap_or(ImageDetail::default().into()).to_owned()
    };
    let recorded_detail = remove_detail(&mut recorded);
    let requested_detail = remove_detail(&mut requested);
    if recorded != requested {
        Err(ResumeError::SettingsMismatch)
    } else if recorded_detail != requested_detail {
        Err(ResumeError::DetailMismatch { recorded: recorded_detail, requested: requested_detail })
    } else {
        Ok(())
    }
}

fn is_superseded(line: &RecordedLine, retry_ids: &HashSet<String>) -> bool {
    line.fields.is_null() || line.is_failure() && line.id().is_some_and(|id| retry_ids.contains(id))
}

/// Reads a JSON Lines file. A missing file has no lines.
fn read_lines(path: &Path) -> io::Result<Vec<RecordedLine>> {
    let text = match file::read_text(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result?,
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty()).map(|line| RecordedLine {
        text: line.into(),
        fields: serde_json::from_str(line).unwrap_or_default(),
    });
    Ok(lines.collect())
}

fn write_lines<'a>(
    path: &Path,
    lines: impl IntoIterator<Item = &'a RecordedLine>,
) -> io::Result<()> {
    file::write_atomically(path, OverwritePolicy::Allow, |file| {
        lines.into_iter().try_for_each(|line| writeln!(file, "{}", line.text))
    })
}
