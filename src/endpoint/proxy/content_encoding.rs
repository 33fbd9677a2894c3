//! Decodes the copy of a body that has a `Content-Encoding`.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use hyper::{HeaderMap, header::CONTENT_ENCODING};

const BROTLI_BUFFER_SIZE: usize = 1 << 16;

/// The value of a `Content-Encoding` header, in lower case.
#[derive(Clone, Debug, Default)]
pub struct ContentEncoding(Option<String>);

impl ContentEncoding {
    pub fn from_headers(headers: &HeaderMap) -> Self {
        let value =
            headers.get(CONTENT_ENCODING).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let name = value.map(|name| name.trim().to_ascii_lowercase());
        Self(name.filter(|name| !matches!(name.as_str(), "" | "identity")))
    }

    pub fn is_identity(&self) -> bool {
        self.0.is_none()
    }

    /// Decodes up to `limit` bytes. A body that was cut gives the part that has arrived.
    pub fn decode<'a>(&self, body: &'a [u8], limit: usize) -> io::Result<Cow<'a, [u8]>> {
        let decoder: Box<dyn Read> = match self.0.as_deref() {
            None => return Ok(body.into()),
            Some("gzip" | "x-gzip") => Box::new(flate2::read::MultiGzDecoder::new(body)),
            Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(body)),
            Some("zstd") => Box::new(zstd::Decoder::new(body)?),
            Some("br") => {
                Box::new(brotli_decompressor::Decompressor::new(body, BROTLI_BUFFER_SIZE))
            }
            Some(name) => {
                return Err(io::Error::other(format!("unknown content encoding {name:?}")));
            }
        };
        let mut decoded = Vec::new();
        match decoder.take(limit as u64 + 1).read_to_end(&mut decoded) {
            Err(error) if decoded.is_empty() => Err(error),
            _ if decoded.len() > limit => Err(create_limit_error(limit)),
            _ => Ok(decoded.into()),
        }
    }
}

pub fn create_limit_error(limit: usize) -> io::Error {
    io::Error::other(format!("its body is past the limit of {} MiB", limit >> 20))
}
