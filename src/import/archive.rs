//! Runs that must be unpacked before they are read: zip and tar archives, and the built-in demo.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    path::{Component, Path, PathBuf},
};

use super::{
    containers::{
        Compression, ContainerError, Mount, MountKind,
        staging::{self, ByteBudget, StagingDirectory},
    },
    sink::{ImportConfig, Sink},
    walk,
};
use crate::{
    model::{Batch, Diagnostic},
    support::{file, temporary},
};

/// The path that stands for the built-in run.
pub const DEMO: &str = "tapscope demo";
const TAR_SIGNATURE_OFFSET: usize = 257;
/// The maximum length of a tar member's headers, which are held in memory, and of the end padding.
const MAX_TAR_HEADER_BYTES: u64 = 16 << 20;

macro_rules! demo_files {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../../assets/demo/", $name)).as_slice())),*] };
}

#[derive(Clone, Copy)]
pub enum ArchiveFormat {
    Zip,
    Tar(Option<Compression>),
}

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04")
}

pub fn is_tar(head: &[u8]) -> bool {
    let signature = head.get(TAR_SIGNATURE_OFFSET..).unwrap_or_default();
    signature.starts_with(b"ustar\0") || signature.starts_with(b"ustar  \0")
}

pub fn read_demo(config: &ImportConfig, sink: &mut Sink) -> Result<(), Diagnostic> {
    let files = demo_files!(
        "trace.jsonl",
        "phone-settings.png",
        "phone-shop.png",
        "desktop-mail.png",
        "untargeted.jsonl",
        "mail-00.png",
        "mail-01.png",
        "mail-02.png",
        "mail-03.png",
        "mail-04.png",
        "mail-05.png",
        "mail-06.png",
        "mail-07.png",
        "mail-08.png",
        "mail-09.png"
    );
    unpack_and_read(Path::new(DEMO), config, sink, |directory, _| {
        Ok(temporary::run_critical_section(|| {
            files.iter().try_for_each(|(name, bytes)| fs::write(directory.join(name), bytes))
        })?)
    })
}

pub fn read(
    path: &Path,
    format: ArchiveFormat,
    config: &ImportConfig,
    sink: &mut Sink,
) -> Result<(), Diagnostic> {
    if config.mount.is_some() {
        return Err(Diagnostic::new(&config.display_path(path), ContainerError::NestedArchive));
    }
    unpack_and_read(path, config, sink, |directory, budget| {
        let input = file::open(path)?;
        match format {
            ArchiveFormat::Zip => unpack_zip(&input, directory, budget),
            ArchiveFormat::Tar(None) => unpack_tar(BufReader::new(input), directory, budget),
            ArchiveFormat::Tar(Some(compression)) => {
                unpack_tar(compression.decode(input)?, directory, budget)
            }
        }
    })
}

fn unpack_and_read(
    archive: &Path,
    config: &ImportConfig,
    sink: &mut Sink,
    unpack: impl FnOnce(&Path, &ByteBudget) -> Result<(), ContainerError>,
) -> Result<(), Diagnostic> {
    let staging = StagingDirectory::create().map_err(|error| Diagnostic::new(archive, error))?;
    let budget = ByteBudget::default();
    unpack(staging.path(), &budget).map_err(|error| Diagnostic::new(archive, error))?;
    sink.send(Batch { temporary_directories: staging.share(), ..Batch::default() });
    let mount = Mount {
        kind: MountKind::Archive,
        directory: staging.path(),
        display_path: archive,
        budget: &budget,
    };
    let config = ImportConfig { mount: Some(mount), ..*config };
    walk::read(staging.path(), &config, sink).map_err(|diagnostic| {
        let file = config.display_path(&diagnostic.file);
        diagnostic.with_file(file)
    })
}

/// Opens a zip, and checks the sizes that it declares before anything is decompressed.
fn open_zip<'a>(
    input: &'a File,
    budget: &ByteBudget,
) -> Result<zip::ZipArchive<BufReader<&'a File>>, ContainerError> {
    let mut archive = zip::ZipArchive::new(BufReader::new(input))?;
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        budget.consume_member(&member.name()?, member.size())?;
    }
    Ok(archive)
}

/// Checks the limits for a zip that a library will decompress.
pub fn verify_zip_sizes(input: &File, budget: &ByteBudget) -> Result<(), ContainerError> {
    let mut archive = open_zip(input, budget)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let (name, size) = (member.name()?.to_string(), member.size());
        copy_member(member, &name, size, io::sink())?;
    }
    Ok(())
}

fn unpack_zip(input: &File, directory: &Path, budget: &ByteBudget) -> Result<(), ContainerError> {
    let mut archive = open_zip(input, budget)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        // Links, and names that escape the archive, are not unpacked.
        if !member.is_file() {
            continue;
        }
        let Some(name) = member.enclosed_name() else { continue };
        let name = name.to_string_lossy();
        let Some(relative_path) = to_enclosed_path(&name) else { continue };
        let output = staging::create_file(&directory.join(relative_path))?;
        let size = member.size();
        copy_member(member, &name, size, output)?;
    }
    Ok(())
}

fn copy_member(
    member: impl Read,
    name: &str,
    declared_size: u64,
    mut output: impl Write,
) -> Result<(), ContainerError> {
    if io::copy(&mut member.take(declared_size + 1), &mut output)? > declared_size {
        return Err(ContainerError::SizeMismatch(name.into()));
    }
    Ok(())
}

fn unpack_tar(
    input: impl Read,
    directory: &Path,
    budget: &ByteBudget,
) -> Result<(), ContainerError> {
    let remaining_byte_count = Cell::new(MAX_TAR_HEADER_BYTES);
    let mut archive =
        tar::Archive::new(BoundedReader { input, remaining_byte_count: &remaining_byte_count });
    for member in archive.entries().map_err(ContainerError::Tar)? {
        let mut member = member.map_err(ContainerError::Tar)?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        budget.consume(MAX_TAR_HEADER_BYTES - remaining_byte_count.get())?;
        budget.consume_member(&name, member.size())?;
        remaining_byte_count.set(member.size());
        let kind = member.header().entry_type();
        let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
        // Links, and names that escape the archive, are not unpacked.
        let mut output: Box<dyn Write> = match to_enclosed_path(&name) {
            Some(path) if is_file && !name.ends_with('/') => {
                Box::new(staging::create_file(&directory.join(path))?)
            }
            _ => Box::new(io::sink()),
        };
        if io::copy(&mut member, &mut output).map_err(ContainerError::Tar)? < member.size() {
            let error = io::Error::other(format!("the file ends inside {name}"));
            return Err(ContainerError::Tar(error));
        }
        remaining_byte_count.set(MAX_TAR_HEADER_BYTES);
    }
    // A decoder verifies its checksum only at the end of the stream.
    let mut padding = archive.into_inner().input.take(MAX_TAR_HEADER_BYTES);
    io::copy(&mut padding, &mut io::sink()).map_err(ContainerError::Tar)?;
    Ok(())
}

/// Fails once `remaining_byte_count` bytes were read. The count can be reset while it is in use.
struct BoundedReader<'a, R> {
    input: R,
    remaining_byte_count: &'a Cell<u64>,
}

impl<R: Read> Read for BoundedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let remaining = self.remaining_byte_count.get().checked_sub(length as u64);
        let remaining =
            remaining.ok_or_else(|| io::Error::other("a header is past the limit of 16 MiB"))?;
        self.remaining_byte_count.set(remaining);
        Ok(length)
    }
}

/// The relative path of the member `name`, unless it leaves the archive. A root is dropped.
fn to_enclosed_path(name: &str) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    // Windows tools write backslashes, which must not allow an escape either.
    for part in name.split(['/', '\\']) {
        match Path::new(part).components().next() {
            Some(Component::Normal(part)) => path.push(part),
            Some(Component::ParentDir) if !path.pop() => return None,
            _ => {}
        }
    }
    (!path.is_empty()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn member_path_never_leaves_the_archive() {
        for (name, expected) in [
            ("./a/b.png", Some("a/b.png")),
            ("/a/../b.png", Some("b.png")),
            ("a/../../b.png", None),
            ("..\\b.png", None),
        ] {
            assert_eq!(to_enclosed_path(name), expected.map(PathBuf::from), "{name}");
        }
    }
}
