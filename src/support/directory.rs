//! A directory whose files are opened without resolving its own path again.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

/// On Unix, it holds a descriptor for `openat`. Elsewhere, files are opened by their full path.
pub struct Directory {
    path: PathBuf,
    #[cfg(unix)]
    descriptor: std::os::fd::OwnedFd,
}

impl Directory {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(unix)]
impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self { path: path.into(), descriptor: rustix::fs::open(path, flags, Mode::empty())? })
    }

    /// Opens the file `name` for reading, without blocking on a FIFO.
    pub fn open_file(&self, name: &str) -> io::Result<File> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.descriptor, name, flags, Mode::empty())?.into())
    }
}

#[cfg(not(unix))]
impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into() })
    }

    /// Opens the file `name` for reading.
    pub fn open_file(&self, name: &str) -> io::Result<File> {
        File::open(self.path.join(name))
    }
}
