//! Resolves the image path that a step names, and reads the image's header.
//!
//! Every path that a trace supplies passes through [`ImportConfig::confine_path`].

use std::{
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::sink::ImportConfig;
use crate::{
    geometry::Size,
    model::{Diagnostic, Origin, Severity, SourceFormat, Step},
    support::{Directory, ImageError, ImageHeader, ImageSource, file},
};

/// The directories that are searched for a missing image, relative to the trace's directory.
const SEARCH_ROOTS: [&str; 3] = ["", "images/", "../images/"];
/// Formats that define image names as relative to an `images` directory.
const DATASET_FORMATS: [SourceFormat; 2] = [SourceFormat::AgentNet, SourceFormat::ScreenSpot];
/// Maximum number of trailing components of a foreign path that are searched for.
const MAX_SUFFIX_COMPONENTS: usize = 32;
const MIN_GENERATED_ID_LENGTH: usize = 8;

impl ImportConfig<'_> {
    /// Returns `path`, unless an archive is being read and `path` is outside it.
    ///
    /// The check is lexical, which suffices because links are never unpacked.
    pub fn confine_path(&self, path: PathBuf) -> Option<PathBuf> {
        let Some(mount) = self.archive_mount() else { return Some(path) };
        let root = mount.directory;
        let mut components = Vec::new();
        for component in path.strip_prefix(root).ok()?.components() {
            match component {
                Component::Normal(name) => components.push(name),
                Component::CurDir => {}
                Component::ParentDir => _ = components.pop()?,
                Component::RootDir | Component::Prefix(_) => return None,
            }
        }
        Some(root.join(PathBuf::from_iter(components)))
    }
}

/// An image that a trace refers to by path.
pub struct ImageReference<'a> {
    pub config: &'a ImportConfig<'a>,
    /// The trace file.
    pub source: &'a Path,
    pub format: SourceFormat,
    pub line: u64,
    /// The path as the trace gives it, with forward slashes.
    pub name: &'a str,
    /// The image size that the trace states.
    pub declared_size: Option<Size>,
}

/// An existing file, and the result of reading its header.
struct ImageFile {
    image: ImageSource,
    header: Result<ImageHeader, ImageError>,
}

/// A path at which a missing image may be: `suffix` of its name, under one of [`SEARCH_ROOTS`].
struct Relocation<'a> {
    root: &'static str,
    suffix: &'a str,
    path: PathBuf,
}

/// Why a file with the right name is not used.
#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("only its file name matches")]
    FileNameOnly,
    #[error("its size is not the declared {0}")]
    SizeMismatch(Size),
}

impl<'a> ImageReference<'a> {
    /// The path of the image, or else the path at which it is expected. Appends to `diagnostics`.
    pub fn resolve_path(&self, diagnostics: &mut Vec<Diagnostic>) -> Option<ImageSource> {
        let literal = self.resolve_literal_path();
        if literal.as_ref().is_some_and(|path| !is_foreign(self.name) || path.exists()) {
            return literal.map(ImageSource::file);
        }
        self.find_file(diagnostics).map(|file| file.image).or(literal.map(ImageSource::file))
    }

    /// Whether the name is a URL or a network share, which is never fetched.
    fn is_remote(&self) -> bool {
        self.name.starts_with("//") || self.name.contains("://")
    }

    /// Opens the literal path relative to the trace's `directory`, which is the common case.
    fn open_in_directory(&self, directory: &Directory) -> Option<ImageFile> {
        if self.is_remote() || self.config.archive_mount().is_some() {
            return None;
        }
        let header = ImageHeader::read(directory.open_file(self.name).ok()?);
        Some(ImageFile { image: ImageSource::file(directory.path().join(self.name)), header })
    }

    /// The path as written.
    fn resolve_literal_path(&self) -> Option<PathBuf> {
        if self.is_remote() {
            return None;
        }
        self.config.confine_path(self.config.source_directory(self.source)?.join(self.name))
    }

    /// Tries the literal path, then the images of `--with`, then relocations.
    fn find_file(&self, diagnostics: &mut Vec<Diagnostic>) -> Option<ImageFile> {
        self.resolve_literal_path()
            .and_then(|path| open_image(&path))
            .or_else(|| self.find_joined_file())
            .or_else(|| self.find_relocated_file(diagnostics))
    }

    fn find_joined_file(&self) -> Option<ImageFile> {
        let joined = self.config.joins.find_image(self.name)?;
        open_image(joined.path).filter(|file| joined.is_certain || self.check_size(file).is_ok())
    }

    fn find_relocated_file(&self, diagnostics: &mut Vec<Diagnostic>) -> Option<ImageFile> {
        if self.name.contains("://") {
            return None;
        }
        let mut first_rejection = None;
        for relocation in self.list_relocations() {
            let Some(file) = open_image(&relocation.path) else { continue };
            match self.check_directory(&relocation).and_then(|()| self.check_size(&file)) {
                Ok(()) => {
                    diagnostics.extend(self.describe_relocation(&relocation));
                    return Some(file);
                }
                Err(rejection) => _ = first_rejection.get_or_insert((relocation, rejection)),
            }
        }
        if let Some((Relocation { root, suffix, .. }, rejection)) = first_rejection {
            let message = format!(
                "image {} was not found, and {root}{suffix} is not used because {rejection}; \
                 supply the image's directory with --with PATH",
                self.name
            );
            diagnostics.push(self.create_note(message).at_line(self.line));
        } else if self.config.archive_mount().is_some() && self.resolve_literal_path().is_none() {
            diagnostics.push(self.create_note(
                "image paths outside the archive are not read; supply those images with --with PATH",
            ));
        }
        None
    }

    /// Longest suffix first. Only a foreign path loses leading directories.
    fn list_relocations(&self) -> Vec<Relocation<'a>> {
        let name = self.name;
        let Some(directory) = self.config.source_directory(self.source) else { return Vec::new() };
        let suffixes: Vec<_> = if is_foreign(name) {
            name.rmatch_indices('/')
                .take(MAX_SUFFIX_COMPONENTS)
                .map(|(offset, _)| &name[offset + 1..])
                .take_while(|suffix| !suffix.starts_with("../"))
                .filter(|suffix| !suffix.is_empty() && !suffix.starts_with('/'))
                .collect()
        } else {
            vec![name]
        };
        let literal = directory.join(name);
        let mut relocations = Vec::new();
        for suffix in suffixes.into_iter().rev() {
            for root in SEARCH_ROOTS {
                let path = self.config.confine_path(directory.join(root).join(suffix));
                let path = path.filter(|path| *path != literal);
                relocations.extend(path.map(|path| Relocation { root, suffix, path }));
            }
        }
        relocations
    }

    /// Requires more evidence than the file name.
    fn check_directory(&self, relocation: &Relocation) -> Result<(), Rejection> {
        let is_supported = match self.name.trim_start_matches("./").rsplit('/').nth(1) {
            Some(expected) => {
                relocation.suffix.contains('/')
                    || self.has_parent_named(&relocation.path, expected)
                    || DATASET_FORMATS.contains(&self.format) && is_generated_id(relocation.suffix)
            }
            // A bare file name has no directory to compare.
            None => {
                !relocation.root.starts_with("..")
                    || DATASET_FORMATS.contains(&self.format)
                    || self.declared_size.is_some()
            }
        };
        if is_supported { Ok(()) } else { Err(Rejection::FileNameOnly) }
    }

    /// The root directory of an archive has the archive's name, without its extension.
    fn has_parent_named(&self, path: &Path, expected: &str) -> bool {
        let actual = match self.config.archive_mount() {
            Some(mount) if path.parent() == Some(mount.directory) => mount.display_path.file_stem(),
            _ => path.parent().and_then(Path::file_name),
        };
        actual.is_some_and(|actual| actual.eq_ignore_ascii_case(expected))
    }

    /// A declared size must equal the stored size, or the size after the EXIF rotation.
    fn check_size(&self, file: &ImageFile) -> Result<(), Rejection> {
        match (self.declared_size, &file.header) {
            (None, _) => Ok(()),
            (Some(size), Ok(header)) if [header.size, header.upright_size()].contains(&size) => {
                Ok(())
            }
            (Some(size), _) => Err(Rejection::SizeMismatch(size)),
        }
    }

    /// The message names no image, so that the run lists it once for each relocated directory.
    fn describe_relocation(&self, relocation: &Relocation) -> Option<Diagnostic> {
        let prefix = self.name.strip_suffix(relocation.suffix)?;
        let root = if relocation.root.is_empty() { "./" } else { relocation.root };
        let paths = match prefix {
            "" if DATASET_FORMATS.contains(&self.format) => return None,
            "" => "relative image paths".to_owned(),
            _ => format!("image paths under {prefix}"),
        };
        Some(self.create_note(format!(
            "{paths} were not found, and are relocated to {root} relative to this file"
        )))
    }

    fn create_note(&self, message: impl ToString) -> Diagnostic {
        Diagnostic::new(self.source, message).with_severity(Severity::Info)
    }
}

/// Whether `name` may be valid only on the machine, or in the directory, where it was written.
fn is_foreign(name: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|prefix| name.starts_with(prefix))
        || name.get(1..2) == Some(":")
}

/// Reads the header at `path`. Returns `None` if there is no such file.
fn open_image(path: &Path) -> Option<ImageFile> {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    match ImageHeader::from_file(path) {
        Err(ImageError::Io(error))
            if matches!(
                error.kind(),
                NotFound | NotADirectory | InvalidFilename | InvalidInput
            ) =>
        {
            None
        }
        header => Some(ImageFile { image: ImageSource::file(path), header }),
    }
}

/// Completes the steps of one file. Caches the last lookup, since adjacent steps often share it.
#[derive(Default)]
pub struct ImageFinder {
    name: String,
    declared_size: Option<Size>,
    file: Option<ImageFile>,
    /// The trace file of the last lookup, and its directory if that could be opened.
    source: Option<Arc<Path>>,
    directory: Option<Directory>,
}

impl ImageFinder {
    /// Adds the data of the joined files and of the image's header. Returns the image's diagnostics.
    pub fn complete(&mut self, step: &mut Step, config: &ImportConfig) -> Vec<Diagnostic> {
        config.joins.fill_step(step);
        let mut diagnostics = Vec::new();
        if step.image.is_some() {
            return diagnostics;
        }
        let Some(name) = &step.image_name else { return diagnostics };
        if self.name != *name || self.declared_size != step.size {
            let Origin { source, format, .. } = &*step.origin;
            let reference = ImageReference {
                config,
                source,
                format: *format,
                line: step.line,
                name,
                declared_size: step.size,
            };
            self.name.clone_from(name);
            self.declared_size = step.size;
            if self.source.as_ref().is_none_or(|previous| !Arc::ptr_eq(previous, source)) {
                self.source = Some(source.clone());
                self.directory =
                    config.source_directory(source).and_then(|path| Directory::open(path).ok());
            }
            self.file = (self.directory.as_ref())
                .and_then(|directory| reference.open_in_directory(directory))
                .or_else(|| reference.find_file(&mut diagnostics));
            diagnostics.extend(self.file.as_ref().and_then(describe_header_error));
        }
        if let Some(file) = &self.file {
            step.image = Some(file.image.clone());
            if let Ok(header) = file.header {
                step.apply_image_header(header);
            }
        }
        diagnostics
    }
}

fn describe_header_error(image_file: &ImageFile) -> Option<Diagnostic> {
    let message = image_file.header.as_ref().err()?;
    let path = image_file.image.path();
    let severity =
        if file::is_being_written(path) { Severity::Incomplete } else { Severity::Error };
    Some(Diagnostic::new(path, message).with_severity(severity))
}

/// Whether `file_name` is a random id or a hash, which an unrelated file does not share by chance.
fn is_generated_id(file_name: &str) -> bool {
    let mut words = file_name.split(|character: char| !character.is_ascii_alphanumeric());
    words.any(|word| {
        // A counter such as `screenshot12` has no letter after its digits.
        let has_letter_after_digit = (word.as_bytes().array_windows())
            .any(|[first, second]| first.is_ascii_digit() && second.is_ascii_alphabetic());
        word.len() >= MIN_GENERATED_ID_LENGTH && has_letter_after_digit
    })
}
