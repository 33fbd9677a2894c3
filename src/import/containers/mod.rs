//! Files that hold a run in an encoding that the readers do not take.
//!
//! An archive is unpacked, and read as a directory. Any other container is converted to temporary
//! text files that stand in for it.

mod compression;
mod error;
mod mount;
mod pandas;
mod parquet;
pub mod staging;
mod xlsx;

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use self::staging::{ByteBudget, StagingDirectory};
pub use self::{
    compression::Compression,
    error::ContainerError,
    mount::{Mount, MountKind},
};
use super::{
    archive::{self, ArchiveFormat},
    formats::RecordReader,
    recognize::{Recognition, read_file},
    sink::{ImportConfig, Sink},
};
use crate::{
    model::{Batch, Diagnostic, Severity},
    support::{file, temporary},
};

/// The number of leading bytes that identify a container.
const HEAD_LENGTH: u64 = 8 << 10;

pub enum Container {
    Archive(ArchiveFormat),
    Convertible(Encoding),
}

/// A container that is converted to text files.
pub enum Encoding {
    Compressed(Compression),
    Xlsx,
    Parquet,
    Pandas(pandas::DataFrame),
    /// pandas' `values` orientation, which has no column names.
    UnnamedColumns,
}

impl Container {
    /// Identifies the container in `handle` by its content, and rewinds `handle`.
    pub fn detect(handle: &mut File) -> io::Result<Option<Self>> {
        let head = read_head(&mut *handle)?;
        handle.rewind()?;
        let container = if archive::is_tar(&head) {
            Some(Self::Archive(ArchiveFormat::Tar(None)))
        } else if let Some(compression) = Compression::detect(&head) {
            // Corrupt data is reported when the file is decompressed.
            let content = compression.decode(&*handle).and_then(read_head).unwrap_or_default();
            Some(if archive::is_tar(&content) {
                Self::Archive(ArchiveFormat::Tar(Some(compression)))
            } else {
                Self::Convertible(Encoding::Compressed(compression))
            })
        } else if archive::is_zip(&head) {
            Some(if xlsx::is_workbook(handle) {
                Self::Convertible(Encoding::Xlsx)
            } else {
                Self::Archive(ArchiveFormat::Zip)
            })
        } else if parquet::has_signature(&head) {
            Some(Self::Convertible(Encoding::Parquet))
        } else if pandas::has_unnamed_columns(&head) {
            Some(Self::Convertible(Encoding::UnnamedColumns))
        } else {
            let frame = pandas::DataFrame::parse(&head, handle);
            frame.map(|frame| Self::Convertible(Encoding::Pandas(frame)))
        };
        handle.rewind()?;
        Ok(container)
    }

    /// Reads the container at `path`. The parameters are those of [`read_file`].
    pub fn read(
        self,
        path: &Path,
        config: &ImportConfig,
        sink: &mut Sink,
        shared_reader: Option<&mut Option<Box<dyn RecordReader>>>,
    ) -> Result<Recognition, Diagnostic> {
        match self {
            Self::Archive(format) => {
                archive::read(path, format, config, sink).map(|()| Recognition::Read)
            }
            Self::Convertible(encoding) => {
                read_converted(path, encoding, config, sink, shared_reader)
            }
        }
    }
}

impl Encoding {
    /// Converts the file at `path` to files in `directory`, and returns their paths.
    fn convert(
        self,
        path: &Path,
        directory: &Path,
        budget: &ByteBudget,
    ) -> Result<Vec<PathBuf>, ContainerError> {
        // The copy keeps the file's name, which group ids and diagnostics depend on.
        let output_path = directory.join(path.file_name().unwrap_or_default());
        let input = file::open(path)?;
        match self {
            Self::Compressed(compression) => compression.decompress(input, &output_path, budget)?,
            Self::Xlsx => return xlsx::convert(input, &output_path, budget),
            Self::Parquet => parquet::convert(input, &output_path, budget)?,
            Self::Pandas(frame) => frame.write_json_lines(&output_path, budget)?,
            Self::UnnamedColumns => return Err(ContainerError::UnnamedColumns),
        }
        Ok(vec![output_path])
    }
}

fn read_head(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_LENGTH as usize);
    reader.take(HEAD_LENGTH).read_to_end(&mut head)?;
    Ok(head)
}

fn read_converted(
    path: &Path,
    encoding: Encoding,
    config: &ImportConfig,
    sink: &mut Sink,
    shared_reader: Option<&mut Option<Box<dyn RecordReader>>>,
) -> Result<Recognition, Diagnostic> {
    let to_diagnostic = |error: ContainerError| Diagnostic::new(&config.display_path(path), error);
    let original_directory = file::parent_directory(path);
    let staging = StagingDirectory::create().map_err(|error| to_diagnostic(error.into()))?;
    let own_budget = ByteBudget::default();
    let budget = config.mount.map_or(&own_budget, |mount| mount.budget);
    let paths = match encoding.convert(path, staging.path(), budget) {
        Err(error) if error.is_unrecognized() => {
            return Ok(Recognition::Unknown(to_diagnostic(error)));
        }
        result => result.map_err(to_diagnostic)?,
    };
    if config.mount.is_some() {
        // `path` is temporary itself. In its directory, the copies resolve paths as it would.
        let paths = move_files(&paths, original_directory).map_err(to_diagnostic)?;
        return read_copies(&paths, config, sink, shared_reader);
    }
    sink.send(Batch { temporary_directories: staging.share(), ..Batch::default() });
    let mount = Mount {
        kind: MountKind::Converted,
        directory: staging.path(),
        display_path: original_directory,
        budget,
    };
    let config = ImportConfig { mount: Some(mount), ..*config };
    read_copies(&paths, &config, sink, shared_reader)
}

fn move_files(paths: &[PathBuf], directory: &Path) -> Result<Vec<PathBuf>, ContainerError> {
    let move_file = |path: &PathBuf| {
        let destination = directory.join(path.file_name().unwrap_or_default());
        temporary::run_critical_section(|| fs::rename(path, &destination))?;
        Ok(destination)
    };
    paths.iter().map(move_file).collect()
}

/// Reads the converted files of one container. There are several only for a workbook.
fn read_copies(
    paths: &[PathBuf],
    config: &ImportConfig,
    sink: &mut Sink,
    shared_reader: Option<&mut Option<Box<dyn RecordReader>>>,
) -> Result<Recognition, Diagnostic> {
    let rename = |diagnostic: Diagnostic| {
        let file = config.display_path(&diagnostic.file);
        diagnostic.with_file(file)
    };
    if let [path] = paths {
        return match read_file(path, config, sink, shared_reader).map_err(rename)? {
            Recognition::Unknown(diagnostic) => Ok(Recognition::Unknown(rename(diagnostic))),
            recognition => Ok(recognition),
        };
    }
    let mut unknown_sheets = Vec::new();
    for path in paths {
        let recognition = read_file(path, config, sink, Some(&mut None)).map_err(rename)?;
        if let Recognition::Unknown(diagnostic) = recognition {
            unknown_sheets.push(rename(diagnostic));
        }
    }
    if unknown_sheets.len() == paths.len() {
        return Ok(Recognition::Unknown(unknown_sheets.remove(0)));
    }
    for mut diagnostic in unknown_sheets {
        diagnostic.message = format!("skipped this sheet: {}", diagnostic.message);
        sink.report(diagnostic.with_severity(Severity::Info));
    }
    Ok(Recognition::Read)
}
