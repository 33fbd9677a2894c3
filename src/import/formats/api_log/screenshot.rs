//! The screenshots that API messages embed.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use tempfile::TempDir;

use crate::{
    import::context::Context,
    model::{ContentHash, Diagnostic, Severity},
    protocol::RawJson,
    support::{ImageHeader, ImageSource, temporary},
};

/// A string with a colon in its first so many bytes is a URL, and a shorter one is a placeholder.
const BASE64_PREFIX_LENGTH: usize = 64;

/// Holds the images of decoded HTTP bodies until the process exits.
static EXTRACTION_DIRECTORY: Mutex<Option<TempDir>> = Mutex::new(None);

#[derive(Clone)]
pub struct Screenshot {
    pub source: ImageSource,
    /// `None` if it is unreadable.
    pub header: Option<ImageHeader>,
    pub hash: ContentHash,
}

impl Screenshot {
    /// Returns `None` if the JSON string `image` is a placeholder or a remote URL.
    pub fn locate(image: RawJson, context: &mut Context) -> Option<Self> {
        if !is_inline_image(image) {
            return None;
        }
        let hash = ContentHash::from_bytes(image.0);
        let source = match context.locate_embedded_image(image) {
            Some(source) => source,
            None => match extract_image(image, hash) {
                Ok(path) => ImageSource::Embedded(path.into(), 0..image.0.len() as u64),
                Err(error) => {
                    let message = format!("failed to extract a screenshot: {error}");
                    let diagnostic =
                        Diagnostic::new(&context.source, message).at_line(context.line);
                    context.diagnostics.push(diagnostic.with_severity(Severity::DamagedImage));
                    return None;
                }
            },
        };
        Some(Self { source, header: ImageHeader::from_base64(image.0).ok(), hash })
    }
}

fn is_inline_image(RawJson(text): RawJson) -> bool {
    let prefix = &text[..text.floor_char_boundary(BASE64_PREFIX_LENGTH)];
    text.starts_with("\"data:") || text.len() > BASE64_PREFIX_LENGTH && !prefix.contains(':')
}

/// Writes `image`, which is at no offset of the log, to a file that is named by its `hash`.
fn extract_image(image: RawJson, hash: ContentHash) -> io::Result<PathBuf> {
    let mut slot = EXTRACTION_DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner);
    let directory = match slot.take() {
        Some(directory) => directory,
        None => temporary::create_tracked(|| TempDir::with_prefix("tapscope-"))?,
    };
    let path = slot.insert(directory).path().join(format!("{hash}.base64"));
    if !path.metadata().is_ok_and(|file| file.len() == image.0.len() as u64) {
        temporary::run_critical_section(|| fs::write(&path, image.0))?;
    }
    Ok(path)
}
