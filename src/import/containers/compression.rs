//! gzip and zstd streams.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::{
    ContainerError, read_head,
    staging::{self, ByteBudget},
};
use crate::support::file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// The compression of a file that starts with `head`.
    pub fn detect(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decodes all the concatenated streams of `input`, as a log that was appended to has.
    pub fn decode<'a>(self, input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input)?),
        })
    }

    /// Writes the content of `input` to `output_path`. The limit is that of an archive's member.
    pub(super) fn decompress(
        self,
        input: File,
        output_path: &Path,
        budget: &ByteBudget,
    ) -> Result<(), ContainerError> {
        let to_error = |error| ContainerError::Decompression(self, error);
        let mut decoder = self.decode(input).map_err(to_error)?;
        let head = read_head(&mut decoder).map_err(to_error)?;
        if Self::detect(&head).is_some() {
            return Err(ContainerError::NestedCompression);
        }
        let mut content = head.as_slice().chain(decoder).take(file::MAX_RECORD_BYTES + 1);
        let mut output = io::BufWriter::with_capacity(1 << 20, staging::create_file(output_path)?);
        let byte_count = io::copy(&mut content, &mut output).map_err(to_error)?;
        io::Write::flush(&mut output)?;
        budget.consume_member("the file", byte_count)
    }
}
