//! Reconstructs the frames that a report stores as the changed tiles of another frame.
//!
//! A frame is written once per process, under the hash of its inputs, so that a report that is
//! followed or reloaded costs only its new frames. It is written as base64 and so counts as an
//! embedded image, for which no output names a file.

use std::{
    collections::HashMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use image::{GenericImageView, Rgba, RgbaImage, imageops};
use serde::Deserialize;

use super::{Images, StoredImage};
use crate::{
    action::MAX_DEPTH,
    geometry::Size,
    import::{context::Context, json::RawJson},
    model::ContentHash,
    support::{ImageError, ImageSource, encode_png, temporary},
};

/// The maximum number of pixels that are reconstructed for one report.
const MAX_TOTAL_PIXELS: u64 = 16 << 30;
const BLACK: Rgba<u8> = Rgba([0, 0, 0, u8::MAX]);

/// Created on first use, and removed when the process ends.
static FRAME_DIRECTORY: Mutex<Option<PathBuf>> = Mutex::new(None);

#[derive(Debug, thiserror::Error)]
pub enum DeltaError {
    #[error("the report has no image with the id {0}")]
    MissingImage(String),
    #[error("invalid delta: {0}")]
    InvalidJson(#[from] serde_json::Error),
    #[error("the chain of base frames is cyclic, or past the limit of {MAX_DEPTH} levels")]
    ChainTooLong,
    #[error("the delta frames are past the limit of {MAX_TOTAL_PIXELS} pixels in a report")]
    TooManyPixels,
    #[error("the delta is {width}x{height}, but its base frame is {base}")]
    SizeMismatch { width: u32, height: u32, base: Size },
    #[error("invalid tile size `t`: expected a positive number, got 0")]
    ZeroTileSize,
    #[error("invalid tile list `c`: expected at most {expected} tiles, got {actual}")]
    TooManyTiles { expected: u64, actual: usize },
    #[error("tile {0} is outside the frame or its patch")]
    TileOutOfBounds(u32),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("cannot write the frame: {0}")]
    Io(#[from] io::Error),
}

#[derive(Deserialize)]
struct Delta {
    #[serde(rename = "b")]
    base_id: String,
    #[serde(rename = "w")]
    width: u32,
    #[serde(rename = "h")]
    height: u32,
    #[serde(rename = "t")]
    tile_size: u32,
    /// Row y starts as row `y - scroll_offset` of the base frame.
    #[serde(rename = "dy", default)]
    scroll_offset: i32,
    /// Row-major indices in the frame, in the order of the patch's cells.
    #[serde(rename = "c")]
    tile_indices: Vec<u32>,
}

impl Delta {
    fn apply(&self, base: &RgbaImage, patch: &RgbaImage) -> Result<RgbaImage, DeltaError> {
        let Self { width, height, tile_size, .. } = *self;
        if base.dimensions() != (width, height) {
            let base = Size::new(base.width(), base.height());
            return Err(DeltaError::SizeMismatch { width, height, base });
        } else if tile_size == 0 {
            return Err(DeltaError::ZeroTileSize);
        }
        let column_count = width.div_ceil(tile_size);
        let row_count = height.div_ceil(tile_size);
        let tile_count = u64::from(column_count) * u64::from(row_count);
        if self.tile_indices.len() as u64 > tile_count {
            let actual = self.tile_indices.len();
            return Err(DeltaError::TooManyTiles { expected: tile_count, actual });
        }
        let mut frame = RgbaImage::from_pixel(width, height, BLACK);
        imageops::replace(&mut frame, base, 0, self.scroll_offset.into());
        let patch_column_count = (patch.width() / tile_size).max(1);
        for (cell_index, &tile_index) in (0u32..).zip(&self.tile_indices) {
            if tile_index / column_count >= row_count {
                return Err(DeltaError::TileOutOfBounds(tile_index));
            }
            let x = tile_index % column_count * tile_size;
            let y = tile_index / column_count * tile_size;
            let tile = patch.try_view(
                cell_index % patch_column_count * tile_size,
                (cell_index / patch_column_count).saturating_mul(tile_size),
                tile_size.min(width - x),
                tile_size.min(height - y),
            );
            let tile = tile.map_err(|_| DeltaError::TileOutOfBounds(tile_index))?;
            imageops::replace(&mut frame, &*tile, x.into(), y.into());
        }
        Ok(frame)
    }
}

/// A complete image of a report.
#[derive(Clone)]
pub struct Frame {
    pub source: ImageSource,
    /// `None` unless it was reconstructed.
    pub size: Option<Size>,
    /// The hash of the data of the frame and of its base frames.
    hash: ContentHash,
}

/// The frames of one report, by image id.
#[derive(Default)]
pub struct FrameCache {
    frames: HashMap<String, Result<Frame, Arc<DeltaError>>>,
    pixel_count: u64,
}

impl FrameCache {
    pub fn load(
        &mut self,
        id: &str,
        images: &Images,
        context: &Context,
    ) -> Result<Frame, Arc<DeltaError>> {
        self.load_at_depth(id, 0, images, context)
    }

    fn load_at_depth(
        &mut self,
        id: &str,
        depth: usize,
        images: &Images,
        context: &Context,
    ) -> Result<Frame, Arc<DeltaError>> {
        if let Some(result) = self.frames.get(id) {
            return result.clone();
        }
        if depth > MAX_DEPTH {
            return Err(DeltaError::ChainTooLong.into());
        }
        // A cycle finds this entry.
        self.frames.insert(id.into(), Err(DeltaError::ChainTooLong.into()));
        let result = match images.get(id) {
            Some(StoredImage::Whole(data)) => locate_image(*data, context)
                .map(|source| Frame { source, size: None, hash: ContentHash::from_bytes(data.0) })
                .map_err(Arc::new),
            Some(StoredImage::Delta(json)) => self.reconstruct(*json, depth, images, context),
            None => Err(DeltaError::MissingImage(id.into()).into()),
        };
        self.frames.insert(id.into(), result.clone());
        result
    }

    fn reconstruct(
        &mut self,
        json: RawJson,
        depth: usize,
        images: &Images,
        context: &Context,
    ) -> Result<Frame, Arc<DeltaError>> {
        let delta: Delta = serde_json::from_str(json.0).map_err(DeltaError::from)?;
        let base = self.load_at_depth(&delta.base_id.to_lowercase(), depth + 1, images, context)?;
        let size = Size::checked(delta.width.into(), delta.height.into())
            .map_err(|error| DeltaError::Image(error.into()))?;
        self.pixel_count += u64::from(delta.width) * u64::from(delta.height);
        if self.pixel_count > MAX_TOTAL_PIXELS {
            return Err(DeltaError::TooManyPixels.into());
        }
        let hash = base.hash.combine(json.0);
        let source = store_frame(hash, || {
            // A frame that only scrolls, or repeats its base, needs no patch.
            let patch = match json.get_path(&["p"]).filter(|_| !delta.tile_indices.is_empty()) {
                Some(data) => locate_image(data, context)?.decode()?.pixels,
                None => RgbaImage::default(),
            };
            delta.apply(&base.source.decode()?.pixels, &patch)
        })?;
        Ok(Frame { source, size: Some(size), hash })
    }
}

fn locate_image(data: RawJson, context: &Context) -> Result<ImageSource, DeltaError> {
    context.locate_embedded_image(data).ok_or(ImageError::UnsupportedFormat.into())
}

/// The stored frame with `hash`. Calls `render` if there is none yet.
fn store_frame(
    hash: ContentHash,
    render: impl FnOnce() -> Result<RgbaImage, DeltaError>,
) -> Result<ImageSource, DeltaError> {
    let directory = get_frame_directory()?;
    let path = directory.join(format!("{hash}.base64"));
    if !path.is_file() {
        write_frame(&directory, &path, &BASE64.encode(encode_png(&render()?)?))?;
    }
    let length = path.metadata()?.len();
    Ok(ImageSource::Embedded(path.into(), 0..length))
}

/// Writes `path` atomically, since another thread may be reading the same report.
fn write_frame(directory: &Path, path: &Path, text: &str) -> io::Result<()> {
    temporary::run_critical_section(|| {
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path)?;
        Ok(())
    })
}

fn get_frame_directory() -> io::Result<PathBuf> {
    let mut directory = FRAME_DIRECTORY.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(path) = directory.as_ref().filter(|path| path.is_dir()) {
        return Ok(path.clone());
    }
    let create = || Ok(tempfile::Builder::new().prefix("tapscope-").tempdir()?.keep());
    Ok(directory.insert(temporary::create_tracked(create)?).clone())
}
