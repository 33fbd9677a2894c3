//! Decodes an H.264 byte stream (Annex B) that arrives in arbitrary chunks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use image::RgbaImage;
use memchr::memmem;
use rusty_h264_decoder::Decoder;
use yuv::{YuvPlanarImage, YuvRange, YuvStandardMatrix};

use super::AdbError;

const START_CODE: &[u8] = &[0, 0, 1];
/// Far above the length of a key frame.
const MAX_UNIT_LENGTH: usize = 8 << 20;

/// A frame in planar YUV 4:2:0.
struct YuvFrame {
    width: u32,
    height: u32,
    planes: [Vec<u8>; 3],
}

#[derive(Default)]
pub(super) struct StreamDecoder {
    decoder: Decoder,
    /// The last NAL unit, whose end is unknown until the next one starts.
    pending: Vec<u8>,
    has_started: bool,
    newest_yuv_frame: Option<YuvFrame>,
}

impl StreamDecoder {
    /// Decodes the NAL units that `chunk` completes.
    pub fn push_chunk(&mut self, chunk: &[u8]) -> Result<(), AdbError> {
        self.pending.extend_from_slice(chunk);
        if let Some(offset) = memmem::rfind(&self.pending, START_CODE) {
            // A start code can have a third zero.
            let has_zero_byte = self.pending[..offset].ends_with(&[0]);
            self.decode_pending(offset - usize::from(has_zero_byte))?;
        }
        if self.pending.len() > MAX_UNIT_LENGTH {
            return Err(create_error(format!("a NAL unit exceeds {MAX_UNIT_LENGTH} bytes")));
        }
        Ok(())
    }

    /// Decodes the last NAL unit, on the assumption that it is complete.
    pub fn flush(&mut self) -> Result<(), AdbError> {
        self.decode_pending(self.pending.len())
    }

    pub fn has_pending_bytes(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn has_frame(&self) -> bool {
        self.newest_yuv_frame.is_some()
    }

    fn decode_pending(&mut self, length: usize) -> Result<(), AdbError> {
        let bytes: Vec<u8> = self.pending.drain(..length).collect();
        if self.has_started && !bytes.is_empty() && !bytes.starts_with(&[0, 0]) {
            return Err(create_error("a NAL unit was decoded before all of it had arrived"));
        }
        // Some devices print a banner before the stream.
        let Some(offset) = memmem::find(&bytes, START_CODE) else { return Ok(()) };
        self.has_started = true;
        let frame = catch_unwind(AssertUnwindSafe(|| self.decoder.decode(&bytes[offset..])))
            .map_err(|_| create_error("the decoder panicked"))?
            .map_err(create_error)?;
        if let Some(frame) = frame {
            self.newest_yuv_frame = Some(YuvFrame {
                width: frame.width as u32,
                height: frame.height as u32,
                planes: [frame.y, frame.u, frame.v],
            });
        }
        Ok(())
    }

    /// Converts the newest frame, if there is one since the last call.
    pub fn take_frame(&mut self) -> Result<Option<RgbaImage>, AdbError> {
        let Some(YuvFrame { width, height, planes }) = self.newest_yuv_frame.take() else {
            return Ok(None);
        };
        let source = YuvPlanarImage {
            y_plane: &planes[0],
            y_stride: width,
            u_plane: &planes[1],
            u_stride: width / 2,
            v_plane: &planes[2],
            v_stride: width / 2,
            width,
            height,
        };
        let mut frame = RgbaImage::new(width, height);
        // The decoder does not report the color space, so this assumes that of HD video.
        let matrix = YuvStandardMatrix::Bt709;
        yuv::yuv420_to_rgba(&source, &mut frame, width * 4, YuvRange::Limited, matrix)
            .map_err(create_error)?;
        Ok(Some(frame))
    }
}

fn create_error(cause: impl ToString) -> AdbError {
    AdbError::InvalidVideo { message: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    /// Three 32x48 frames from x264, with the gray levels 50, 120 and 200.
    const STREAM: &[u8] = include_bytes!("../../../tests/fixtures/gray-frames.h264");

    fn take_gray_level(decoder: &mut StreamDecoder) -> u8 {
        let frame = decoder.take_frame().unwrap().unwrap();
        assert_eq!(frame.dimensions(), (32, 48));
        // Rounding removes the codec's error.
        (frame[(16, 24)][1] + 5) / 10 * 10
    }

    #[test]
    fn flush_gives_the_last_frame_for_any_chunk_length() {
        let stream = [b"banner\n", STREAM].concat();
        for chunk_length in [1, 2, 3, 5, 64, stream.len()] {
            let mut decoder = StreamDecoder::default();
            stream.chunks(chunk_length).for_each(|chunk| decoder.push_chunk(chunk).unwrap());
            assert_eq!(take_gray_level(&mut decoder), 120, "chunk length {chunk_length}");
            decoder.flush().unwrap();
            assert_eq!(take_gray_level(&mut decoder), 200, "chunk length {chunk_length}");
        }
    }

    #[test]
    fn unit_that_continues_after_a_flush_is_an_error() {
        let mut decoder = StreamDecoder::default();
        decoder.push_chunk(STREAM).unwrap();
        decoder.flush().unwrap();
        let actual = decoder.push_chunk(&[b"rest", STREAM].concat());
        assert_matches!(actual, Err(AdbError::InvalidVideo { .. }));
    }

    #[test]
    fn unit_length_is_bounded() {
        let actual = StreamDecoder::default().push_chunk(&vec![7; MAX_UNIT_LENGTH + 1]);
        assert_matches!(actual, Err(AdbError::InvalidVideo { .. }));
    }
}
