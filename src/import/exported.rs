//! Recognizes tapscope's own exports, so that a directory scan can keep them out of a run.

use std::{
    io::{BufReader, Read},
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

use super::{archive, exported_table, formats::delimited};
use crate::{model::ContentHash, support::file};

/// The trace key and CSV column whose value is [`ExportKind::marker`].
pub const MARKER_KEY: &str = "exported_by";
/// The suffix that a trace export appends to its file stem to name its image directory.
pub const IMAGE_DIRECTORY_SUFFIX: &str = "_images";
/// The `tEXt` chunk that follows the header of a PNG export: length, type, data and CRC.
const PNG_MARKER_CHUNK: &[u8] = b"\0\0\0\x11tEXtSoftware\0tapscope\xe0\xcc\xab\x63";
/// The length of a PNG's signature and `IHDR` chunk.
const PNG_HEADER_LENGTH: usize = 33;
/// The number of hexadecimal digits in the file stem of an exported image.
const HASH_DIGIT_COUNT: usize = 16;
/// How many leading bytes of a text file are inspected.
const HEAD_LENGTH: u64 = 32 << 10;

static TRACE_MARKER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\A\s*\{[^\n]*?"exported_by"\s*:\s*"(tapscope[^"]*)""#).ok());
/// A trace export that has no marker names its images by their content hash.
static HASHED_IMAGE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""image":"[^"/]*_images/[0-9a-f]{16}\.[a-z]+""#).ok());

/// What an export stands for in a directory that holds no other run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportKind {
    /// A trace or a table that stands for its run.
    Standalone,
    /// A trace or a table whose source is bare screenshots or another export in the same
    /// directory. The source takes precedence.
    Derived,
    /// An HTML report, which holds no steps.
    Report,
}

impl ExportKind {
    /// The value of [`MARKER_KEY`].
    pub const fn marker(self) -> &'static str {
        match self {
            Self::Derived => "tapscope (derived)",
            Self::Standalone | Self::Report => "tapscope",
        }
    }

    fn from_marker(marker: &str) -> Self {
        if marker == Self::Derived.marker() { Self::Derived } else { Self::Standalone }
    }

    /// The kind of the export at `path`, or `None` if it is no export or is unreadable.
    pub fn detect(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        file::decode_text(file::open(path).ok()?).take(HEAD_LENGTH).read_to_end(&mut bytes).ok()?;
        if archive::is_zip(&bytes) {
            return Self::detect_archive(path);
        }
        let head = String::from_utf8_lossy(&bytes);
        match head.trim_start().chars().next()? {
            '<' => head.contains(" · tapscope</title>").then_some(Self::Report),
            '{' => Self::detect_trace(&head),
            _ => Self::detect_table(&head),
        }
    }

    /// A zip export has its marker as the archive's comment.
    fn detect_archive(path: &Path) -> Option<Self> {
        let archive = zip::ZipArchive::new(BufReader::new(file::open(path).ok()?)).ok()?;
        let mut kinds = [Self::Standalone, Self::Derived].into_iter();
        kinds.find(|kind| kind.marker().as_bytes() == archive.comment())
    }

    fn detect_trace(head: &str) -> Option<Self> {
        if let Some(captures) = TRACE_MARKER.as_ref()?.captures(head) {
            return Some(Self::from_marker(&captures[1]));
        }
        let is_bare_screenshot =
            |line: &str| line.starts_with(r#"{"image":"#) && line.contains(r#""pending":true"#);
        let complete_lines = head.rsplit_once('\n').map_or(head, |(lines, _)| lines);
        let is_derived = complete_lines.lines().all(is_bare_screenshot);
        let kind = if is_derived { Self::Derived } else { Self::Standalone };
        HASHED_IMAGE.as_ref()?.is_match(head).then_some(kind)
    }

    fn detect_table(head: &str) -> Option<Self> {
        let mut records = delimited::read_export_records(head)?;
        let names = records.next()?;
        let mut is_derived = true;
        for cells in records {
            let row = exported_table::Row::new(&names, &cells);
            if let Some(marker) = row.cell(MARKER_KEY) {
                return Some(Self::from_marker(marker));
            }
            is_derived &= row.is_bare_screenshot();
        }
        Some(if is_derived { Self::Derived } else { Self::Standalone })
    }
}

/// Inserts the chunk that identifies a PNG export into the encoded image `png`.
pub fn insert_png_marker(png: &mut Vec<u8>) {
    png.splice(PNG_HEADER_LENGTH..PNG_HEADER_LENGTH, PNG_MARKER_CHUNK.iter().copied());
}

/// The export that the image at `path` belongs to: the image itself, or a trace's image directory.
pub fn find_image_export(path: &Path) -> Option<&Path> {
    find_image_directory(path).or_else(|| has_png_marker(path).then_some(path))
}

fn has_png_marker(path: &Path) -> bool {
    let mut head = [0; PNG_HEADER_LENGTH + PNG_MARKER_CHUNK.len()];
    file::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head.ends_with(PNG_MARKER_CHUNK)
}

fn find_image_directory(image: &Path) -> Option<&Path> {
    let directory = image.parent()?;
    let trace_stem = directory.file_name()?.to_str()?.strip_suffix(IMAGE_DIRECTORY_SUFFIX)?;
    let hash: ContentHash =
        image.file_stem()?.to_str().filter(|stem| stem.len() == HASH_DIGIT_COUNT)?.parse().ok()?;
    // Hashing is slow, so it only decides when the trace has been moved or renamed.
    let is_exported = directory.with_file_name(format!("{trace_stem}.jsonl")).is_file()
        || file::read(image).is_ok_and(|bytes| ContentHash::from_bytes(bytes) == hash);
    is_exported.then_some(directory)
}
