//! Size-limited reads that never block on a pipe, and atomic writes.

use std::{
    fs::File,
    io::{self, Read, Seek},
    ops::Range,
    path::Path,
    time::Duration,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::support::temporary;

/// Maximum size of one record, image or extracted archive member.
pub const MAX_RECORD_BYTES: u64 = 1 << 30;

/// Opens `path` with `O_NONBLOCK`, so that a FIFO without a writer reads as empty.
pub(crate) fn open_nonblocking(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options.read(true).open(path)
}

/// Opens a regular file. Pipes, devices and directories are errors.
pub fn open(path: &Path) -> io::Result<File> {
    let file = open_nonblocking(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("not an ordinary file; save a pipe's contents to a file first"))
    }
}

/// Strips a byte order mark, and transcodes UTF-16 to UTF-8.
pub fn decode_text(file: impl Read + Send) -> impl Read + Send {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// The error for input past [`MAX_RECORD_BYTES`].
pub fn create_size_limit_error() -> io::Error {
    io::Error::other("past the limit of 1 GiB for one record")
}

/// Reads `reader` to its end. More than [`MAX_RECORD_BYTES`] is an error.
pub fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_RECORD_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_RECORD_BYTES { Err(create_size_limit_error()) } else { Ok(bytes) }
}

fn open_within_limit(path: &Path) -> io::Result<File> {
    let file = open(path)?;
    if file.metadata()?.len() > MAX_RECORD_BYTES {
        Err(create_size_limit_error())
    } else {
        Ok(file)
    }
}

/// Reads a regular file of at most [`MAX_RECORD_BYTES`].
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_within_limit(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file through [`decode_text`], without validating UTF-8.
pub fn read_text_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = open_within_limit(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len() as usize + 1);
    decode_text(file).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file through [`decode_text`], replacing invalid UTF-8.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_bytes(path).map(String::from_utf8_lossy_owned)
}

/// Like [`read_text`], and also trims the text and replaces Python's non-finite literals.
pub fn read_json(path: &Path) -> io::Result<String> {
    let mut bytes = read_text_bytes(path)?;
    crate::support::python_json::replace_non_finite_literals(&mut bytes);
    Ok(String::from_utf8_lossy_owned(bytes).trim().into())
}

/// Reads the byte range `span` of the output of [`decode_text`].
pub fn read_span(path: &Path, span: Range<u64>) -> io::Result<Vec<u8>> {
    let mut file = open(path)?;
    let mut first_byte = [0];
    file.read_exact(&mut first_byte)?;
    let mut bytes = vec![0; (span.end - span.start) as usize];
    // With a byte order mark, text offsets differ from file offsets.
    if first_byte.is_ascii() {
        file.seek(io::SeekFrom::Start(span.start))?;
        file.read_exact(&mut bytes)?;
    } else {
        file.rewind()?;
        let mut text = decode_text(file);
        io::copy(&mut text.by_ref().take(span.start), &mut io::sink())?;
        text.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}

/// Time since the last modification during which a file may be partially written.
pub const WRITE_GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Whether `path` was modified within [`WRITE_GRACE_PERIOD`].
pub fn is_being_written(path: &Path) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < WRITE_GRACE_PERIOD))
}

/// Whether a write may replace an existing file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverwritePolicy {
    Deny,
    Allow,
}

impl OverwritePolicy {
    pub const fn from_force_flag(force: bool) -> Self {
        if force { Self::Allow } else { Self::Deny }
    }
}

/// The directory that contains `path`, which is `.` for a bare file name.
pub fn parent_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.is_empty()).unwrap_or(Path::new("."))
}

/// A complete temporary file beside its destination. It is removed unless it is committed.
pub struct PendingFile<'a> {
    file: tempfile::NamedTempFile,
    destination: &'a Path,
}

impl<'a> PendingFile<'a> {
    /// Fills a new draft of `destination` with `write`, and syncs it to the disk.
    pub fn write(
        destination: &'a Path,
        write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let mut file = temporary::create_tracked(|| {
            tempfile::Builder::new().make_in(parent_directory(destination), create)
        })?;
        let mut buffered = io::BufWriter::new(file.as_file_mut());
        write(&mut buffered)?;
        buffered.into_inner()?.sync_data()?;
        Ok(Self { file, destination })
    }

    /// Renames the draft to its destination.
    pub fn commit(self, policy: OverwritePolicy) -> io::Result<()> {
        tracing::debug!(path = %self.destination.display(), ?policy, "committing file");
        temporary::run_critical_section(|| match policy {
            OverwritePolicy::Deny => self.file.persist_noclobber(self.destination),
            OverwritePolicy::Allow => self.file.persist(self.destination),
        })
        .map(drop)
        .map_err(|error| error.error)
    }
}

/// Writes a temporary file and renames it to `path`.
pub fn write_atomically(
    path: &Path,
    policy: OverwritePolicy,
    write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> io::Result<()> {
    PendingFile::write(path, write)?.commit(policy)
}

/// Appends `lines` and a newline under an exclusive lock. A failed write is rolled back.
pub fn append_lines(path: &Path, lines: &str) -> io::Result<()> {
    tracing::debug!(path = %path.display(), byte_count = lines.len(), "appending lines");
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let length = file.metadata()?.len();
    let mut last_byte = *b"\n";
    if length > 0 {
        file.seek(io::SeekFrom::End(-1))?;
        file.read_exact(&mut last_byte)?;
    }
    let separator = if last_byte == *b"\n" { "" } else { "\n" };
    temporary::run_critical_section(|| {
        let written = io::Write::write_all(&mut file, format!("{separator}{lines}\n").as_bytes());
        written.and_then(|()| file.sync_data()).inspect_err(|_| {
            // The caller receives the write error, so a rollback error is only logged.
            if let Err(error) = file.set_len(length) {
                tracing::warn!(path = %path.display(), %error, "failed to roll back append");
            }
        })
    })
}
