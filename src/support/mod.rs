//! File access, image decoding, redaction, number formatting and the async runtime.

mod decoded_image;
mod directory;
pub mod file;
mod format;
mod image_header;
mod image_source;
pub mod python_json;
mod raw_record;
pub mod redaction;
pub mod runtime;
pub mod temporary;

pub use decoded_image::{DecodedImage, encode_png, resize_area};
pub use directory::Directory;
pub use format::{format_count, format_percent, pluralize};
pub use image_header::{ExifOrientation, ImageHeader, detect_image_format};
pub(crate) use image_source::decode_base64;
pub use image_source::{ImageError, ImageSource};
pub use raw_record::RawRecord;
pub use tokio_util::sync::CancellationToken;
