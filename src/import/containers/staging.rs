//! Temporary directories and size-limited files for unpacked and converted data.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use tempfile::TempDir;

use super::ContainerError;
use crate::support::{file, temporary};

/// The maximum unpacked size of a whole container.
pub const MAX_UNPACKED_BYTES: u64 = 16 << 30;

/// The parent of all staging directories. Registering a path for removal at shutdown checks every
/// earlier one, so one registration for each container would take quadratic time.
static SHARED_PARENT: Mutex<Weak<TempDir>> = Mutex::new(Weak::new());

/// A temporary directory that is removed with its last owner, or at shutdown.
pub struct StagingDirectory {
    directory: Arc<TempDir>,
    parent: Arc<TempDir>,
}

impl StagingDirectory {
    pub fn create() -> io::Result<Self> {
        let parent = get_or_create_parent()?;
        let directory = temporary::run_critical_section(|| tempfile::tempdir_in(parent.path()))?;
        Ok(Self { directory: Arc::new(directory), parent })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The handles that keep the directory alive.
    pub fn share(&self) -> Vec<Arc<TempDir>> {
        vec![self.directory.clone(), self.parent.clone()]
    }
}

fn get_or_create_parent() -> io::Result<Arc<TempDir>> {
    let mut shared = SHARED_PARENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(parent) = shared.upgrade().filter(|parent| parent.path().is_dir()) {
        return Ok(parent);
    }
    let create = || tempfile::Builder::new().prefix("tapscope-").tempdir();
    let parent = Arc::new(temporary::create_tracked(create)?);
    *shared = Arc::downgrade(&parent);
    Ok(parent)
}

/// Counts the bytes that one container unpacks to, against [`MAX_UNPACKED_BYTES`].
#[derive(Default)]
pub struct ByteBudget {
    used_byte_count: AtomicU64,
}

impl ByteBudget {
    pub fn consume(&self, byte_count: u64) -> Result<(), ContainerError> {
        let byte_count = byte_count.min(MAX_UNPACKED_BYTES + 1);
        let previous = self.used_byte_count.fetch_add(byte_count, Ordering::Relaxed);
        if previous + byte_count > MAX_UNPACKED_BYTES {
            return Err(ContainerError::TotalTooLarge);
        }
        Ok(())
    }

    /// Like [`Self::consume`], and also checks the limit for one member, which is called `name`.
    pub fn consume_member(&self, name: &str, byte_count: u64) -> Result<(), ContainerError> {
        if byte_count > file::MAX_RECORD_BYTES {
            return Err(ContainerError::MemberTooLarge(name.into()));
        }
        self.consume(byte_count)
    }
}

/// Creates the file at `path` in a staging directory, with its parent directories.
pub fn create_file(path: &Path) -> io::Result<File> {
    temporary::run_critical_section(|| {
        fs::create_dir_all(file::parent_directory(path))?;
        File::create(path)
    })
}

/// Writes a JSON Lines file within a budget.
pub struct LineWriter<'a> {
    output: BufWriter<File>,
    budget: &'a ByteBudget,
}

impl<'a> LineWriter<'a> {
    pub fn create(path: &Path, budget: &'a ByteBudget) -> io::Result<Self> {
        Ok(Self { output: BufWriter::new(create_file(path)?), budget })
    }

    pub fn write_line(&mut self, line: &[u8]) -> Result<(), ContainerError> {
        self.budget.consume_member("a row", line.len() as u64)?;
        self.output.write_all(line)?;
        Ok(self.output.write_all(b"\n")?)
    }

    pub fn finish(mut self) -> Result<(), ContainerError> {
        Ok(self.output.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_within_their_limit_exhaust_the_budget() {
        let budget = ByteBudget::default();
        let results = (0..20).map(|_| budget.consume_member("member", file::MAX_RECORD_BYTES));
        assert_eq!(results.take_while(Result::is_ok).count(), 16);
    }
}
