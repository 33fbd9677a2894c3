//! Lazy references to encoded screenshots.

use std::{borrow::Cow, io, ops::Range, path::Path, sync::Arc};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};

use crate::{
    geometry::{Size, SizeError},
    support::{DecodedImage, ImageHeader, file},
};

/// The location of an encoded screenshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ImageSource {
    File(Arc<Path>),
    /// Base64 or a data URL, at this span of a text file.
    Embedded(Arc<Path>, Range<u64>),
}

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a PNG, JPEG, WebP, BMP, GIF or TIFF image")]
    UnsupportedFormat,
    /// Truncated or corrupt data.
    #[error("the image is damaged or cut short ({0})")]
    Corrupt(String),
    #[error(transparent)]
    Size(#[from] SizeError),
}

impl ImageSource {
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::File(path.as_ref().into())
    }

    /// The file that holds the bytes.
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Embedded(path, _)) = self;
        path
    }

    /// Reads the encoded bytes.
    pub fn read_bytes(&self) -> Result<Vec<u8>, ImageError> {
        match self {
            Self::File(path) => Ok(file::read(path)?),
            Self::Embedded(path, span) => decode_base64(
                &String::from_utf8_lossy(&file::read_span(path, span.clone())?),
                usize::MAX,
            ),
        }
    }

    /// Reads and decodes the entire image. A truncated image is an error.
    pub fn decode(&self) -> Result<DecodedImage, ImageError> {
        DecodedImage::new(&self.read_bytes()?)
    }

    /// The size in an image file's header.
    pub fn size_of_file(path: &Path) -> Result<Size, ImageError> {
        Ok(ImageHeader::from_file(path)?.size)
    }

    /// The size in an encoded image's header.
    pub fn size_of_bytes(bytes: &[u8]) -> Result<Size, ImageError> {
        match ImageHeader::read_with_decoder(bytes, io::Cursor::new(bytes)) {
            Some(header) => Ok(header?.size),
            None => validate_header_size(imagesize::blob_size(bytes)),
        }
    }
}

pub(crate) fn validate_header_size(
    header_size: imagesize::ImageResult<imagesize::ImageSize>,
) -> Result<Size, ImageError> {
    match header_size {
        Ok(size) => Ok(Size::checked(size.width as f64, size.height as f64)?),
        Err(imagesize::ImageError::NotSupported) => Err(ImageError::UnsupportedFormat),
        Err(_) => Err(ImageError::Corrupt("no dimensions in the header".into())),
    }
}

/// Decodes up to `max_length` characters of standard or URL-safe base64. `text` may be a quoted
/// JSON string or a data URL.
pub(crate) fn decode_base64(text: &str, max_length: usize) -> Result<Vec<u8>, ImageError> {
    let to_decode_error = |error: &dyn ToString| ImageError::Corrupt(error.to_string());
    let text = if text.starts_with('"') && text.contains('\\') {
        Cow::Owned(serde_json::from_str::<String>(text).map_err(|error| to_decode_error(&error))?)
    } else {
        Cow::Borrowed(text.trim().trim_matches('"'))
    };
    let url = text.strip_prefix("data:").and_then(|url| url.split_once(','));
    let payload = url.map_or(&*text, |(_, payload)| payload).as_bytes();
    let prefix = &payload[..payload.len().min(max_length)];
    let engines = [&STANDARD_PAD_INDIFFERENT, &URL_SAFE_PAD_INDIFFERENT];
    if let Some(bytes) = engines.iter().find_map(|engine| engine.decode(prefix).ok()) {
        return Ok(bytes);
    }
    // Removing line breaks takes several times as long as decoding.
    let standard_alphabet =
        payload.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| match byte {
            b'-' => b'+',
            b'_' => b'/',
            _ => byte,
        });
    STANDARD_PAD_INDIFFERENT
        .decode(standard_alphabet.take(max_length).collect::<Vec<_>>())
        .map_err(|error| to_decode_error(&error))
}
