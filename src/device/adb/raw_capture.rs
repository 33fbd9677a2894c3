//! Decodes the output of `screencap` without `-p`: a header, then unpadded rows of pixels.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;
use image::RgbaImage;
use memchr::memmem;

use crate::geometry::Size;

const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b\x08";
/// Maximum length of the header and of any banner that a device prints before it.
const MAX_PREFIX_LENGTH: usize = 4096;
/// Width, height and pixel format. Newer releases add the color space.
const HEADER_LENGTHS: [usize; 2] = [12, 16];
const BYTES_PER_PIXEL: usize = 4;

const FORMAT_RGBA: u32 = 1;
const FORMAT_RGBX: u32 = 2;
const FORMAT_BGRA: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub(super) enum RawCaptureError {
    #[error("invalid gzip stream: {0}")]
    Gzip(#[from] io::Error),
    #[error("no header of a {0} image")]
    NoHeader(Size),
    #[error("unsupported pixel format {0}")]
    UnsupportedFormat(u32),
    #[error("{length} bytes are not a {size} image")]
    InvalidLength { length: usize, size: Size },
}

fn get_pixel_byte_count(size: Size) -> usize {
    size.width() as usize * size.height() as usize * BYTES_PER_PIXEL
}

pub(super) fn decode_gzip(output: &[u8], size: Size) -> Result<RgbaImage, RawCaptureError> {
    let stream = &output[memmem::find(output, GZIP_SIGNATURE).unwrap_or(0)..];
    let max_length = get_pixel_byte_count(size) + MAX_PREFIX_LENGTH;
    let mut bytes = Vec::with_capacity(max_length);
    GzDecoder::new(stream).take(max_length as u64).read_to_end(&mut bytes)?;
    decode(bytes, size)
}

/// Decodes a capture of a display of `size`, which may have rotated since.
pub(super) fn decode(mut bytes: Vec<u8>, size: Size) -> Result<RgbaImage, RawCaptureError> {
    let prefix = &bytes[..bytes.len().min(MAX_PREFIX_LENGTH)];
    let find_header = |size: Size| {
        let sides = [size.width(), size.height()].map(u32::to_le_bytes);
        let offset = memmem::find(prefix, sides.as_flattened())?;
        let format = prefix[offset + size_of_val(&sides)..].first_chunk()?;
        Some((offset, size, u32::from_le_bytes(*format)))
    };
    let headers = [size, size.transposed()].into_iter().filter_map(find_header);
    let (offset, size, format) =
        headers.min_by_key(|(offset, ..)| *offset).ok_or(RawCaptureError::NoHeader(size))?;
    if ![FORMAT_RGBA, FORMAT_RGBX, FORMAT_BGRA].contains(&format) {
        return Err(RawCaptureError::UnsupportedFormat(format));
    }
    let length = bytes.len() - offset;
    let header_length = length.saturating_sub(get_pixel_byte_count(size));
    if !HEADER_LENGTHS.contains(&header_length) {
        return Err(RawCaptureError::InvalidLength { length, size });
    }
    bytes.drain(..offset + header_length);
    let pixels = bytes.as_chunks_mut::<BYTES_PER_PIXEL>().0.iter_mut();
    match format {
        FORMAT_RGBX => pixels.for_each(|pixel| pixel[3] = u8::MAX),
        FORMAT_BGRA => pixels.for_each(|pixel| pixel.swap(0, 2)),
        _ => {}
    }
    RgbaImage::from_raw(size.width(), size.height(), bytes)
        .ok_or(RawCaptureError::InvalidLength { length, size })
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const SIZE: Size = Size::new(3, 2);

    fn create_output(header: &[u32]) -> Vec<u8> {
        let header = header.iter().flat_map(|field| field.to_le_bytes());
        b"banner\n".iter().copied().chain(header).chain([10, 20, 30, 40].repeat(6)).collect()
    }

    #[test]
    fn each_header_and_format_is_decoded() {
        for (header, expected) in [
            (&[3, 2, 1][..], [10, 20, 30, 40]),
            (&[3, 2, 1, 1], [10, 20, 30, 40]),
            (&[3, 2, 2, 0], [10, 20, 30, 255]),
            (&[2, 3, 5, 2], [30, 20, 10, 40]),
        ] {
            let expected = RgbaImage::from_pixel(header[0], header[1], expected.into());
            assert_eq!(decode(create_output(header), SIZE).unwrap(), expected, "{header:?}");
        }
    }

    #[test]
    fn unknown_format_is_an_error() {
        let actual = decode(create_output(&[3, 2, 43, 1]), SIZE);
        assert_matches!(actual, Err(RawCaptureError::UnsupportedFormat(43)));
    }

    #[test]
    fn truncated_output_is_an_error() {
        let output = create_output(&[3, 2, 1]);
        for length in 0..output.len() {
            assert_matches!(decode(output[..length].to_vec(), SIZE), Err(_), "length {length}");
        }
    }
}
