//! Decodes and resamples screenshots on every core, in order of priority.

use std::{
    hash::{Hash, Hasher},
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use egui::ColorImage;
use image::RgbaImage;
use lru::LruCache;

use super::{canvas::Pane, waker::Waker};
use crate::{
    app::LiveFrame,
    device::LiveImageKind,
    geometry::{Image, Size},
    support::{DecodedImage, ImageError, ImageSource, file, resize_area},
};

const THUMBNAIL_SIZE: Size = Size::new(112, 88);
/// How long an import waits for the window's first screenshot.
const FIRST_IMAGE_TIMEOUT: Duration = Duration::from_millis(400);
/// Thumbnails arrive in bursts, so one frame after this delay shows several.
const THUMBNAIL_REPAINT_DELAY: Duration = Duration::from_millis(90);
const DECODE_CACHE_CAPACITY: NonZeroUsize = NonZeroUsize::new(2).unwrap();
/// Each worker holds one decoded screenshot, so their number is bounded.
const MAX_WORKER_COUNT: usize = 16;
/// An image with more pixels than this has the decode cache to itself.
const MAX_SHARED_CACHE_AREA: f64 = 10e6;

#[derive(Clone, Debug)]
pub enum FrameSource {
    Stored(ImageSource),
    Live(LiveFrame),
}

#[derive(PartialEq, Eq, Hash)]
enum FrameIdentity<'a> {
    Stored(&'a ImageSource),
    Live(u64),
}

impl FrameSource {
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    pub fn is_video(&self) -> bool {
        matches!(self, Self::Live(frame) if frame.kind == LiveImageKind::Video)
    }

    /// Whether this is a file at or under one of `paths`.
    pub fn is_under(&self, paths: &[impl AsRef<Path>]) -> bool {
        let Self::Stored(ImageSource::File(file)) = self else { return false };
        paths.iter().any(|path| file.starts_with(path))
    }

    fn identity(&self) -> FrameIdentity<'_> {
        match self {
            Self::Stored(image) => FrameIdentity::Stored(image),
            Self::Live(frame) => FrameIdentity::Live(frame.id),
        }
    }
}

impl PartialEq for FrameSource {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for FrameSource {}

impl Hash for FrameSource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A rectangle of whole screenshot pixels.
pub type PixelRect = euclid::Box2D<u32, Image>;

/// Where a region is shown. Each slot keeps one texture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionSlot {
    Canvas(Pane),
    Magnifier,
}

/// The pixels of `rect`, resampled to `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CropArea {
    pub rect: PixelRect,
    pub size: Size,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageVariant {
    /// Only fills the decode cache.
    Preload,
    Thumbnail,
    /// The whole screenshot, shrunk to fit this size.
    Full(Size),
    Crop(CropArea),
    /// The pixels of `rect`, resampled to `size`.
    Region {
        slot: RegionSlot,
        rect: PixelRect,
        size: Size,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ImageRequest {
    pub source: FrameSource,
    pub variant: ImageVariant,
}

impl ImageRequest {
    fn is_thumbnail(&self) -> bool {
        self.variant == ImageVariant::Thumbnail
    }

    fn is_full(&self) -> bool {
        matches!(self.variant, ImageVariant::Full(_))
    }
}

pub struct LoadedImage {
    pub image: ColorImage,
    /// Set for a full stored image, from which it is cheap to derive.
    pub thumbnail: Option<ColorImage>,
    pub source_size: Size,
    pub has_exif_orientation: bool,
}

pub struct ImageLoadError {
    pub error: ImageError,
    /// The file was modified so recently that it may be incomplete.
    pub is_being_written: bool,
}

pub struct ImageResponse {
    pub request: ImageRequest,
    pub result: Result<LoadedImage, ImageLoadError>,
}

struct Queue {
    /// Highest priority first.
    pending: Vec<ImageRequest>,
    running: Vec<ImageRequest>,
    finished: Vec<ImageResponse>,
    decode_cache: LruCache<FrameSource, Arc<DecodedImage>>,
    /// Whether the window has taken an image, or an error.
    has_delivered_first_image: bool,
    is_closed: bool,
}

struct Shared {
    queue: Mutex<Queue>,
    queue_changed: Condvar,
}

/// The requests that a worker thread takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkerKind {
    General,
    /// Stays available for the selected step while thumbnails load.
    NoThumbnails,
}

#[derive(Clone)]
pub struct ImageLoader(Arc<Shared>);

impl ImageLoader {
    pub fn new(waker: &Waker) -> Self {
        let queue = Mutex::new(Queue {
            pending: Vec::new(),
            running: Vec::new(),
            finished: Vec::new(),
            decode_cache: LruCache::new(DECODE_CACHE_CAPACITY),
            has_delivered_first_image: false,
            is_closed: false,
        });
        let loader = Self(Arc::new(Shared { queue, queue_changed: Condvar::new() }));
        let core_count = std::thread::available_parallelism().map_or(2, NonZeroUsize::get);
        for index in 0..core_count.clamp(2, MAX_WORKER_COUNT) {
            let kind = if index == 0 { WorkerKind::NoThumbnails } else { WorkerKind::General };
            let loader = loader.clone();
            let waker = waker.clone();
            std::thread::spawn(move || loader.run_worker(kind, &waker));
        }
        loader
    }

    /// Replaces the pending requests, so that images that have scrolled out of view are skipped.
    pub fn set_requests(&self, mut requests: Vec<ImageRequest>) {
        let mut queue = self.lock_queue();
        requests.retain(|request| {
            !queue.running.contains(request)
                && queue.finished.iter().all(|response| response.request != *request)
        });
        queue.pending = requests;
        self.0.queue_changed.notify_all();
    }

    pub fn preload(&self, image: &ImageSource) {
        let source = FrameSource::Stored(image.clone());
        self.set_requests(vec![ImageRequest { source, variant: ImageVariant::Preload }]);
    }

    pub fn take_responses(&self) -> Vec<ImageResponse> {
        let mut queue = self.lock_queue();
        let responses = std::mem::take(&mut queue.finished);
        queue.has_delivered_first_image |= responses.iter().any(|response| {
            !matches!(response.request.variant, ImageVariant::Preload | ImageVariant::Thumbnail)
                || response.result.is_err()
        });
        responses
    }

    /// Blocks until the window has its first screenshot, for at most [`FIRST_IMAGE_TIMEOUT`].
    pub fn wait_for_first_image(&self) {
        let is_waiting = |queue: &mut Queue| !queue.has_delivered_first_image;
        drop(self.0.queue_changed.wait_timeout_while(
            self.lock_queue(),
            FIRST_IMAGE_TIMEOUT,
            is_waiting,
        ));
    }

    pub fn is_busy(&self) -> bool {
        let queue = self.lock_queue();
        !(queue.pending.is_empty() && queue.running.is_empty() && queue.finished.is_empty())
    }

    /// Whether the window's first screenshot is loading, which other work should wait for.
    pub fn is_loading_first_image(&self) -> bool {
        let queue = self.lock_queue();
        let finished = queue.finished.iter().map(|response| &response.request);
        let mut requests = queue.pending.iter().chain(&queue.running).chain(finished);
        !queue.has_delivered_first_image && requests.any(|request| !request.is_thumbnail())
    }

    /// Discards the decoded images of the files at or under `paths`.
    pub fn invalidate(&self, paths: &[impl AsRef<Path>]) {
        self.lock_queue().decode_cache.retain(|source, _| !source.is_under(paths));
    }

    /// Ends the worker threads.
    pub fn close(&self) {
        self.lock_queue().is_closed = true;
        self.0.queue_changed.notify_all();
    }

    fn lock_queue(&self) -> MutexGuard<'_, Queue> {
        self.0.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` once the loader is closed.
    fn wait_for_request(&self, kind: WorkerKind) -> Option<ImageRequest> {
        let mut queue = self.lock_queue();
        while !queue.is_closed {
            let is_available = |request: &ImageRequest| {
                (kind == WorkerKind::General || !request.is_thumbnail())
                    && queue.running.iter().all(|running| running.source != request.source)
            };
            // A request whose image is already decoded takes almost no time, so it goes first.
            let is_decoded = |request: &ImageRequest| {
                is_available(request) && queue.decode_cache.contains(&request.source)
            };
            let pending = queue.pending.iter();
            if let Some(index) = pending
                .clone()
                .position(is_decoded)
                .or_else(|| pending.clone().position(is_available))
            {
                let request = queue.pending.remove(index);
                queue.running.push(request.clone());
                return Some(request);
            }
            queue = self.0.queue_changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    fn run_worker(&self, kind: WorkerKind, waker: &Waker) {
        while let Some(request) = self.wait_for_request(kind) {
            let result = self.load(&request);
            let mut queue = self.lock_queue();
            queue.running.retain(|running| *running != request);
            if request.is_full() {
                queue.pending.retain(|pending| {
                    !(pending.is_thumbnail() && pending.source == request.source)
                });
            }
            let is_small =
                matches!(request.variant, ImageVariant::Thumbnail | ImageVariant::Crop(_));
            let is_burst = is_small && queue.pending.len() > 1;
            queue.finished.push(ImageResponse { request, result });
            self.0.queue_changed.notify_all();
            waker.request_repaint_after(if is_burst {
                THUMBNAIL_REPAINT_DELAY
            } else {
                Duration::ZERO
            });
        }
    }

    fn load(&self, request: &ImageRequest) -> Result<LoadedImage, ImageLoadError> {
        let result =
            catch_unwind(AssertUnwindSafe(|| Ok(resample(&*self.decode(request)?, request))))
                .unwrap_or_else(|_| Err(ImageError::Corrupt("the decoder panicked".into())));
        result.map_err(|error| ImageLoadError {
            error,
            is_being_written: match &request.source {
                FrameSource::Stored(image) => file::is_being_written(image.path()),
                FrameSource::Live(_) => false,
            },
        })
    }

    fn decode(&self, request: &ImageRequest) -> Result<Arc<DecodedImage>, ImageError> {
        let image = match &request.source {
            FrameSource::Stored(image) => image,
            FrameSource::Live(frame) => return Ok(frame.image.clone()),
        };
        if let Some(decoded) = self.lock_queue().decode_cache.get(&request.source) {
            return Ok(decoded.clone());
        }
        let decoded = Arc::new(image.decode()?);
        let mut queue = self.lock_queue();
        // Only an image that is zoomed into, or about to be shown or cropped, is needed again.
        if matches!(request.variant, ImageVariant::Preload | ImageVariant::Region { .. })
            || queue
                .pending
                .iter()
                .any(|pending| pending.source == request.source && !pending.is_thumbnail())
        {
            let cache = &mut queue.decode_cache;
            if decoded.size().area() > MAX_SHARED_CACHE_AREA {
                cache.clear();
            }
            cache.put(request.source.clone(), decoded.clone());
        }
        Ok(decoded)
    }
}

fn resample(decoded: &DecodedImage, request: &ImageRequest) -> LoadedImage {
    let pixels = match request.variant {
        ImageVariant::Preload => RgbaImage::default(),
        ImageVariant::Thumbnail => decoded.shrink_to_fit(THUMBNAIL_SIZE),
        ImageVariant::Full(max_size) => decoded.shrink_to_fit(max_size),
        ImageVariant::Region { rect, size, .. } | ImageVariant::Crop(CropArea { rect, size }) => {
            resize_area(&decoded.pixels, rect.cast(), size)
        }
    };
    let thumbnail = (request.is_full() && !request.source.is_live()).then(|| {
        let size = Size::new(pixels.width(), pixels.height());
        to_color_image(&resize_area(&pixels, size.rect(), size.shrunk_to_fit(THUMBNAIL_SIZE)))
    });
    LoadedImage {
        image: to_color_image(&pixels),
        thumbnail,
        source_size: decoded.size(),
        has_exif_orientation: decoded.has_exif_orientation,
    }
}

pub fn to_color_image(pixels: &RgbaImage) -> ColorImage {
    ColorImage::from_rgba_unmultiplied([pixels.width() as usize, pixels.height() as usize], pixels)
}
