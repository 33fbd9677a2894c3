//! Image decoding, resampling and PNG encoding.

use std::io::Cursor;

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer, images};
use image::{DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, RgbaImage, codecs::png};

use crate::{
    geometry::{Image, Rect, Size},
    support::{ExifOrientation, ImageError, ImageSource, image_header},
};

/// A screenshot's pixels, in the order that they are stored.
///
/// An EXIF rotation is not applied: coordinates mean the stored grid, as in Pillow and in most
/// model servers.
#[derive(Clone, Debug)]
pub struct DecodedImage {
    pub pixels: RgbaImage,
    /// Whether the image has an EXIF orientation other than the identity.
    pub has_exif_orientation: bool,
    pub format: ImageFormat,
}

impl DecodedImage {
    /// Decodes an image, or the first frame of an animation. The format is detected from the content.
    pub fn new(bytes: &[u8]) -> Result<Self, ImageError> {
        let _span = tracing::debug_span!("decode_image", byte_count = bytes.len()).entered();
        // Enforce the size limits before the decoder allocates.
        ImageSource::size_of_bytes(bytes)?;
        let to_decode_error = |error: image::ImageError| ImageError::Corrupt(error.to_string());
        let format = image::guess_format(bytes).map_err(|_| ImageError::UnsupportedFormat)?;
        if format == ImageFormat::Jpeg && !has_jpeg_end_marker(bytes) {
            return Err(ImageError::Corrupt("missing JPEG end-of-image marker".into()));
        }
        let mut reader = image::ImageReader::with_format(Cursor::new(bytes), format);
        reader.limits(image_header::create_decoder_limits());
        let mut decoder = reader.into_decoder().map_err(to_decode_error)?;
        let (width, height) = decoder.dimensions();
        Size::checked(width.into(), height.into())?;
        let has_exif_orientation =
            matches!(ExifOrientation::from_decoder(&mut decoder), Ok(Some(_)));
        let pixels = match DynamicImage::from_decoder(decoder).map_err(to_decode_error)? {
            DynamicImage::ImageRgb8(rgb) => rgba_from_rgb(&rgb),
            other => other.into_rgba8(),
        };
        Ok(Self { pixels, has_exif_orientation, format })
    }

    pub fn size(&self) -> Size {
        Size::new(self.pixels.width(), self.pixels.height())
    }

    /// Returns a copy that is downscaled, if necessary, to fit in `bounds`.
    pub fn shrink_to_fit(&self, bounds: Size) -> RgbaImage {
        resize_area(&self.pixels, self.size().rect(), self.size().shrunk_to_fit(bounds))
    }
}

/// Fast path for the most common conversion: several times faster than `into_rgba8`.
fn rgba_from_rgb(rgb: &image::RgbImage) -> RgbaImage {
    let pixels = rgb.as_chunks::<3>().0.iter().map(|&[red, green, blue]| [red, green, blue, 255]);
    let bytes = pixels.collect::<Vec<_>>().into_flattened();
    RgbaImage::from_raw(rgb.width(), rgb.height(), bytes).unwrap_or_default()
}

/// Detects truncation, which the JPEG decoder hides by filling the missing rows with gray.
fn has_jpeg_end_marker(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: u8 = 0xd9;
    let find_last_marker = |marker: u8| memchr::memmem::rfind(bytes, &[0xff, marker]);
    find_last_marker(END_OF_IMAGE) > find_last_marker(START_OF_SCAN)
}

/// Resamples `area` of `pixels` to `size`.
pub fn resize_area(pixels: &RgbaImage, area: Rect<Image>, size: Size) -> RgbaImage {
    let mut output = RgbaImage::new(size.width(), size.height());
    // From 2× downscaling, a box filter matches a wider kernel at half the cost.
    let is_strong_downscale = area.width() >= 2.0 * f64::from(size.width());
    let filter = if is_strong_downscale { FilterType::Box } else { FilterType::Hamming };
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(filter))
        .use_alpha(false)
        .crop(area.min.x, area.min.y, area.width(), area.height());
    let pixel_type = fast_image_resize::PixelType::U8x4;
    let source = images::ImageRef::new(pixels.width(), pixels.height(), pixels, pixel_type);
    let destination =
        images::Image::from_slice_u8(size.width(), size.height(), &mut output, pixel_type);
    // Resizing fails only for an area outside the image, and leaves `output` transparent.
    if let (Ok(source), Ok(mut destination)) = (source, destination)
        && let Err(error) = Resizer::new().resize(&source, &mut destination, &options)
    {
        tracing::debug!(%error, ?area, "failed to resize image area");
    }
    output
}

pub fn encode_png(pixels: &RgbaImage) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    png::PngEncoder::new_with_quality(&mut bytes, png::CompressionType::Fast, png::FilterType::Up)
        .write_image(pixels, pixels.width(), pixels.height(), image::ExtendedColorType::Rgba8)
        .map_err(std::io::Error::other)?;
    Ok(bytes)
}
