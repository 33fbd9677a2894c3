//! Caches the textures of recent screenshots, of zoomed regions and of thumbnails.
//!
//! No texture is larger than the canvas, so memory is bounded and any screenshot fits any GPU.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use egui::{TextureFilter, TextureHandle, TextureOptions};
use image::RgbaImage;
use lru::LruCache;

use super::loader::{
    CropArea, FrameSource, ImageLoadError, ImageLoader, ImageRequest, ImageResponse, ImageVariant,
    LoadedImage, PixelRect, RegionSlot, to_color_image,
};
use crate::{
    app::{EvidenceStrips, MappingPreview},
    device::ScreenPair,
    geometry::Size,
};

const FULL_TEXTURE_CAPACITY: NonZeroUsize = NonZeroUsize::new(8).unwrap();
const THUMBNAIL_CAPACITY: NonZeroUsize = NonZeroUsize::new(400).unwrap();
/// More than fit on a 4K display.
const CROP_CAPACITY: NonZeroUsize = NonZeroUsize::new(360).unwrap();
/// How soon an image whose file is being written is loaded again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const REGION_OPTIONS: TextureOptions =
    TextureOptions { magnification: TextureFilter::Nearest, ..TextureOptions::LINEAR };

/// The order in which a frame's missing images are loaded, earliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Visible,
    Region,
    Prefetch,
    Thumbnail,
}

/// A whole screenshot.
#[derive(Clone)]
pub struct FullTexture {
    pub texture: TextureHandle,
    pub source_size: Size,
    pub has_exif_orientation: bool,
    /// The size that it was shrunk to fit.
    max_size: Size,
}

#[derive(Clone)]
pub struct RegionTexture {
    pub texture: TextureHandle,
    pub rect: PixelRect,
    request: ImageRequest,
}

struct FailedLoad {
    error: ImageLoadError,
    time: Instant,
}

/// The textures of the images in the latest analysis result of type `T`.
pub struct DerivedTextures<T>(Option<(Arc<T>, Vec<Option<TextureHandle>>)>);

impl<T> DerivedTextures<T> {
    /// The textures of `images`, which are uploaded only if `result` is a new one.
    pub fn get_or_upload<'a>(
        &mut self,
        egui_ctx: &egui::Context,
        result: &Arc<T>,
        images: impl IntoIterator<Item = Option<&'a RgbaImage>>,
    ) -> &[Option<TextureHandle>] {
        self.0.take_if(|(uploaded, _)| !Arc::ptr_eq(uploaded, result));
        let upload = |image| {
            egui_ctx.load_texture("analysis", to_color_image(image), TextureOptions::LINEAR)
        };
        let upload_all =
            || (result.clone(), images.into_iter().map(|image| image.map(upload)).collect());
        &self.0.get_or_insert_with(upload_all).1
    }
}

pub struct TextureCache {
    pub heatmap: DerivedTextures<RgbaImage>,
    pub mapping: DerivedTextures<MappingPreview>,
    pub crops: DerivedTextures<EvidenceStrips>,
    pub screen_pair: DerivedTextures<ScreenPair>,
    loader: ImageLoader,
    full_textures: LruCache<FrameSource, FullTexture>,
    regions: HashMap<RegionSlot, RegionTexture>,
    thumbnails: LruCache<FrameSource, TextureHandle>,
    crop_textures: LruCache<(FrameSource, CropArea), TextureHandle>,
    failed_loads: HashMap<FrameSource, FailedLoad>,
    /// What this frame has found missing.
    requests: Vec<(Priority, ImageRequest)>,
}

impl Drop for TextureCache {
    fn drop(&mut self) {
        self.loader.close();
    }
}

impl TextureCache {
    pub fn new(loader: ImageLoader) -> Self {
        Self {
            heatmap: DerivedTextures(None),
            crops: DerivedTextures(None),
            mapping: DerivedTextures(None),
            screen_pair: DerivedTextures(None),
            loader,
            full_textures: LruCache::new(FULL_TEXTURE_CAPACITY),
            regions: HashMap::new(),
            thumbnails: LruCache::new(THUMBNAIL_CAPACITY),
            crop_textures: LruCache::new(CROP_CAPACITY),
            failed_loads: HashMap::new(),
            requests: Vec::new(),
        }
    }

    pub fn loader(&self) -> &ImageLoader {
        &self.loader
    }

    /// Discards the textures of the files at or under `paths`, and every load error.
    pub fn invalidate(&mut self, paths: &[PathBuf]) {
        self.full_textures.retain(|source, _| !source.is_under(paths));
        self.thumbnails.retain(|source, _| !source.is_under(paths));
        self.regions.retain(|_, region| !region.request.source.is_under(paths));
        self.crop_textures.retain(|(source, _), _| !source.is_under(paths));
        self.failed_loads.clear();
        self.loader.invalidate(paths);
    }

    /// Uploads the images that have been loaded since the previous frame.
    pub fn receive(&mut self, egui_ctx: &egui::Context) {
        self.failed_loads.retain(|_, failed| {
            !failed.error.is_being_written || failed.time.elapsed() < RETRY_INTERVAL
        });
        for ImageResponse { request, result } in self.loader.take_responses() {
            match result {
                Ok(loaded) => self.upload(request, loaded, egui_ctx),
                Err(error) => {
                    self.failed_loads
                        .insert(request.source, FailedLoad { error, time: Instant::now() });
                }
            }
        }
        if self.failed_loads.values().any(|failed| failed.error.is_being_written) {
            egui_ctx.request_repaint_after(RETRY_INTERVAL);
        }
    }

    fn upload(&mut self, request: ImageRequest, loaded: LoadedImage, egui_ctx: &egui::Context) {
        let load_texture = |image, options| egui_ctx.load_texture("screenshot", image, options);
        if let Some(thumbnail) = loaded.thumbnail {
            self.thumbnails
                .put(request.source.clone(), load_texture(thumbnail, TextureOptions::LINEAR));
        }
        match request.variant {
            ImageVariant::Preload => {}
            ImageVariant::Thumbnail => {
                self.thumbnails
                    .put(request.source, load_texture(loaded.image, TextureOptions::LINEAR));
            }
            ImageVariant::Crop(area) => {
                self.crop_textures.put(
                    (request.source, area),
                    load_texture(loaded.image, TextureOptions::LINEAR),
                );
            }
            ImageVariant::Region { slot, rect, .. } => {
                let texture = load_texture(loaded.image, REGION_OPTIONS);
                self.regions.insert(slot, RegionTexture { texture, rect, request });
            }
            ImageVariant::Full(max_size) => {
                if request.source.is_live() {
                    self.full_textures.retain(|source, _| !source.is_live());
                }
                let full = FullTexture {
                    texture: load_texture(loaded.image, TextureOptions::LINEAR),
                    source_size: loaded.source_size,
                    has_exif_orientation: loaded.has_exif_orientation,
                    max_size,
                };
                self.full_textures.put(request.source, full);
            }
        }
    }

    /// Passes this frame's requests to the loader. Requests of equal priority keep their order.
    pub fn submit_requests(&mut self) {
        self.requests.sort_by_key(|(priority, _)| *priority);
        self.loader.set_requests(self.requests.drain(..).map(|(_, request)| request).collect());
    }

    fn request(&mut self, priority: Priority, source: &FrameSource, variant: ImageVariant) {
        let request = ImageRequest { source: source.clone(), variant };
        let is_requested = self.requests.iter().any(|(_, other)| *other == request);
        if !is_requested && !self.failed_loads.contains_key(source) {
            self.requests.push((priority, request));
        }
    }

    /// Requests the screenshot shrunk to fit `max_size`. Until then, it returns any cached size.
    pub fn request_full(
        &mut self,
        source: &FrameSource,
        max_size: Size,
        priority: Priority,
    ) -> Option<FullTexture> {
        let cached = self.full_textures.get(source).cloned();
        let has_requested_size = cached.as_ref().is_some_and(|full| {
            full.source_size.shrunk_to_fit(full.max_size)
                == full.source_size.shrunk_to_fit(max_size)
        });
        if !has_requested_size {
            self.request(priority, source, ImageVariant::Full(max_size));
        }
        if cached.is_none() && source.is_live() {
            // The previous frame is shown until this one is ready.
            let mut sources = self.full_textures.iter().map(|(source, _)| source);
            let previous = sources.find(|source| source.is_live())?.clone();
            return self.full_textures.get(&previous).cloned();
        }
        cached
    }

    /// Requests a region. Until it is ready, it returns the slot's previous region of `source`.
    pub fn request_region(
        &mut self,
        slot: RegionSlot,
        source: &FrameSource,
        rect: PixelRect,
        size: Size,
    ) -> Option<RegionTexture> {
        let variant = ImageVariant::Region { slot, rect, size };
        let cached =
            self.regions.get(&slot).filter(|region| region.request.source == *source).cloned();
        if cached.as_ref().is_none_or(|region| region.request.variant != variant) {
            self.request(Priority::Region, source, variant);
        }
        cached
    }

    pub fn request_crop(
        &mut self,
        source: &FrameSource,
        area: CropArea,
        priority: Priority,
    ) -> Option<TextureHandle> {
        let cached = self.crop_textures.get(&(source.clone(), area)).cloned();
        if cached.is_none() {
            self.request(priority, source, ImageVariant::Crop(area));
        }
        cached
    }

    pub fn request_thumbnail(&mut self, source: &FrameSource) -> Option<TextureHandle> {
        let cached = self.thumbnails.get(source).cloned();
        // A thumbnail would compete with the first screenshot for the CPU.
        if cached.is_none() && !self.loader.is_loading_first_image() {
            self.request(Priority::Thumbnail, source, ImageVariant::Thumbnail);
        }
        cached
    }

    pub fn cached_thumbnail(&self, source: &FrameSource) -> Option<&TextureHandle> {
        self.thumbnails.peek(source)
    }

    /// The size of a screenshot whose full texture is cached.
    pub fn cached_size(&self, source: &FrameSource) -> Option<Size> {
        self.full_textures.peek(source).map(|full| full.source_size)
    }

    pub fn load_error(&self, source: &FrameSource) -> Option<&ImageLoadError> {
        self.failed_loads.get(source).map(|failed| &failed.error)
    }
}
