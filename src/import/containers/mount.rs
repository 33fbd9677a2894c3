//! Relates temporary files to the container that they came from.

use std::path::Path;

use super::staging::ByteBudget;
use crate::import::sink::ImportConfig;

/// A temporary directory that is being read in place of a container.
#[derive(Clone, Copy)]
pub struct Mount<'a> {
    pub kind: MountKind,
    pub directory: &'a Path,
    /// The path that users know `directory` by.
    pub display_path: &'a Path,
    /// Shared with the containers inside this one.
    pub budget: &'a ByteBudget,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MountKind {
    /// The members of the archive at `display_path`. They refer only to each other.
    Archive,
    /// The converted form of a file in the directory `display_path`. It refers to files on disk.
    Converted,
}

impl<'a> ImportConfig<'a> {
    /// The mount of the archive that is being read, if there is one.
    pub fn archive_mount(&self) -> Option<Mount<'a>> {
        self.mount.filter(|mount| mount.kind == MountKind::Archive)
    }

    /// The directory that the paths in the file `source` are relative to.
    pub fn source_directory<'b>(&'b self, source: &'b Path) -> Option<&'b Path> {
        match self.mount {
            Some(Mount { kind: MountKind::Converted, display_path, .. }) => Some(display_path),
            _ => source.parent(),
        }
    }
}
