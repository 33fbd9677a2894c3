//! The size and the EXIF orientation of an image, read without decoding its pixels.

use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read, Seek},
    path::Path,
};

use image::{ImageDecoder, ImageFormat, ImageReader, ImageResult, metadata::Orientation};
use memchr::memmem;

use crate::{
    geometry::{Rotation, Size},
    support::{ImageError, file, image_source},
};

/// Length of the first read of a file. It suffices for an image without metadata.
const HEAD_LENGTH: usize = 512;
/// Lengths of the base64 prefixes that are tried before a whole embedded image is decoded.
const BASE64_PREFIX_LENGTHS: [usize; 2] = [2048, 32_768];
/// Bytes read past a JPEG's frame header, to cover the tables that precede its first scan.
const JPEG_TABLES_LENGTH: u64 = 4096;
/// Enough for the largest permitted image at 8 bytes a pixel, and a decoder's own buffers.
const MAX_DECODER_BYTES: u64 = 2 << 30;

/// An EXIF orientation other than the identity: the transform from stored to upright pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExifOrientation(u8);

impl ExifOrientation {
    /// Reads the orientation in the metadata of `decoder`.
    pub(crate) fn from_decoder(decoder: &mut impl ImageDecoder) -> ImageResult<Option<Self>> {
        let chunk = decoder.exif_metadata()?.unwrap_or_default();
        // Some encoders copy JPEG's segment identifier into PNG and WebP chunks.
        let tiff = chunk.strip_prefix(b"Exif\0\0").unwrap_or(&chunk);
        // A TIFF file has the tag itself, and no EXIF chunk.
        let orientation = Orientation::from_exif_chunk(tiff).or_else(|| decoder.orientation().ok());
        Ok(orientation.map(Orientation::to_exif).filter(|value| *value != 1).map(Self))
    }

    /// The clockwise rotation, which is applied before any mirroring.
    pub const fn rotation(self) -> Rotation {
        match self.0 {
            5 | 6 => Rotation::Quarter,
            3 | 4 => Rotation::Half,
            7 | 8 => Rotation::ThreeQuarters,
            _ => Rotation::None,
        }
    }

    /// Whether the rotated image is also flipped horizontally.
    pub const fn is_mirrored(self) -> bool {
        matches!(self.0, 2 | 4 | 5 | 7)
    }
}

impl std::fmt::Display for ExifOrientation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "EXIF orientation {} ", self.0)?;
        let degrees = self.rotation().degrees();
        if degrees == 0 {
            write!(f, "(mirrored)")
        } else if self.is_mirrored() {
            write!(f, "(rotated {degrees}° clockwise, then mirrored)")
        } else {
            write!(f, "(rotated {degrees}° clockwise)")
        }
    }
}

/// The header fields of an image. Invalid EXIF data counts as absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageHeader {
    /// The size of the stored pixel grid.
    pub size: Size,
    /// The transform that viewers apply.
    pub orientation: Option<ExifOrientation>,
}

impl ImageHeader {
    /// Reads the header of the file at `path`.
    pub fn from_file(path: &Path) -> Result<Self, ImageError> {
        Self::read(file::open_nonblocking(path)?)
    }

    /// Reads the header of a `file` that is positioned at its start.
    pub fn read(mut file: File) -> Result<Self, ImageError> {
        let mut buffer = [0; HEAD_LENGTH];
        let length = file.read(&mut buffer)?;
        let head = &buffer[..length];
        if let Some(header) = Self::read_with_decoder(head, &file) {
            return header;
        }
        let mut reader = None;
        let size = match imagesize::blob_size(head) {
            // A JPEG's size can follow any amount of metadata.
            Err(imagesize::ImageError::IoError(_)) if length == HEAD_LENGTH => {
                let reader = reader.insert(BufReader::new(&file));
                reader.rewind()?;
                imagesize::reader_size(reader)
            }
            size => size,
        };
        let size = image_source::validate_header_size(size)?;
        let orientation = detect_exif_container(head).and_then(|format| {
            let reader = reader.unwrap_or_else(|| BufReader::new(&file));
            read_orientation(reader, format).unwrap_or_else(|error| {
                tracing::debug!(%error, "ignoring unreadable EXIF data");
                None
            })
        });
        Ok(Self { size, orientation })
    }

    /// Reads the header of a BMP or TIFF image that starts with `head`, and of no other format.
    ///
    /// Their headers have variants, such as a negative height, that only the decoder handles.
    pub(crate) fn read_with_decoder(
        head: &[u8],
        input: impl Read + Seek,
    ) -> Option<Result<Self, ImageError>> {
        let format = detect_image_format(head)
            .filter(|format| matches!(format, ImageFormat::Bmp | ImageFormat::Tiff))?;
        let read_header = || {
            let mut reader = BufReader::new(input);
            reader.rewind()?;
            let mut reader = ImageReader::with_format(reader, format);
            reader.limits(create_decoder_limits());
            let mut decoder =
                reader.into_decoder().map_err(|error| ImageError::Corrupt(error.to_string()))?;
            let (width, height) = decoder.dimensions();
            let size = Size::checked(width.into(), height.into())?;
            Ok(Self {
                size,
                orientation: ExifOrientation::from_decoder(&mut decoder).unwrap_or(None),
            })
        };
        Some(read_header())
    }

    /// Reads the header of an image that `text` holds as base64 or as a data URL.
    pub fn from_base64(text: &str) -> Result<Self, ImageError> {
        let parse_prefix = |length| -> Result<_, ImageError> {
            let bytes = image_source::decode_base64(text, length)?;
            if let Some(header) = Self::read_with_decoder(&bytes, Cursor::new(&bytes)) {
                return header.map(|header| (header.size, Ok(header.orientation)));
            }
            let size = image_source::validate_header_size(imagesize::blob_size(&bytes))?;
            let orientation = detect_exif_container(&bytes[..bytes.len().min(HEAD_LENGTH)])
                .map_or(Ok(None), |format| read_orientation(Cursor::new(&bytes), format));
            Ok((size, orientation))
        };
        for length in BASE64_PREFIX_LENGTHS {
            if let Ok((size, Ok(orientation))) = parse_prefix(length) {
                return Ok(Self { size, orientation });
            }
        }
        match parse_prefix(usize::MAX) {
            Ok((size, orientation)) => Ok(Self { size, orientation: orientation.unwrap_or(None) }),
            // Invalid base64 after the header does not invalidate the size.
            Err(error) => parse_prefix(BASE64_PREFIX_LENGTHS[0])
                .map(|(size, _)| Self { size, orientation: None })
                .map_err(|_| error),
        }
    }

    /// The size after the EXIF orientation is applied.
    pub fn upright_size(self) -> Size {
        match self.orientation {
            Some(orientation) if orientation.rotation().swaps_axes() => self.size.transposed(),
            _ => self.size,
        }
    }
}

/// The format of an image that starts with `head`, if it can be decoded.
pub fn detect_image_format(head: &[u8]) -> Option<ImageFormat> {
    /// The high bytes of a BMP's header length. They tell it from text that starts with `BM`.
    const BMP_ZERO_BYTES: std::ops::Range<usize> = 15..18;
    let format = image::guess_format(head).ok().filter(ImageFormat::reading_enabled)?;
    (format != ImageFormat::Bmp || head.get(BMP_ZERO_BYTES) == Some(&[0; 3])).then_some(format)
}

/// Bounds a decoder's buffers, whose sizes a GIF frame or a TIFF strip declares apart from the
/// image's size.
pub(super) fn create_decoder_limits() -> image::Limits {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(MAX_DECODER_BYTES);
    limits
}

/// The format of an image that starts with `head`, unless `head` rules out EXIF data.
fn detect_exif_container(head: &[u8]) -> Option<ImageFormat> {
    const WEBP_EXIF_FLAG: u8 = 0x08;
    let contains = |marker: &[u8]| memmem::find(head, marker).is_some();
    image::guess_format(head).ok().filter(|format| match format {
        // EXIF data precedes a PNG's pixel data, and a JPEG's frame header.
        ImageFormat::Png => !contains(b"IDAT") || contains(b"eXIf"),
        ImageFormat::Jpeg => imagesize::blob_size(head).is_err() || contains(b"Exif"),
        ImageFormat::WebP => {
            head.get(12..16) == Some(b"VP8X")
                && head.get(20).is_some_and(|flags| flags & WEBP_EXIF_FLAG != 0)
        }
        _ => false,
    })
}

fn read_orientation(
    mut reader: impl BufRead + Seek,
    format: ImageFormat,
) -> ImageResult<Option<ExifOrientation>> {
    reader.rewind()?;
    if format != ImageFormat::Jpeg {
        return decode_orientation(reader, format);
    }
    // The JPEG decoder reads its whole input, so end the input after the headers.
    imagesize::reader_size(&mut reader).map_err(std::io::Error::other)?;
    let length = reader.stream_position()? + JPEG_TABLES_LENGTH;
    reader.rewind()?;
    decode_orientation(reader.take(length), format)
}

fn decode_orientation(
    reader: impl BufRead + Seek,
    format: ImageFormat,
) -> ImageResult<Option<ExifOrientation>> {
    ExifOrientation::from_decoder(&mut ImageReader::with_format(reader, format).into_decoder()?)
}
