//! What is extracted from a screenshot, and a bounded cache of it.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use image::RgbaImage;
use lru::LruCache;

use super::{ClickMap, Controls, layout::Layout};
use crate::support::ImageSource;

/// An entry takes about 0.4 MB for a desktop screenshot.
const CACHE_CAPACITY: NonZeroUsize = NonZeroUsize::new(96).unwrap();

#[derive(Debug)]
pub struct ScreenFeatures {
    pub click_map: ClickMap,
    pub controls: Controls,
}

impl ScreenFeatures {
    pub fn extract(pixels: &RgbaImage) -> Self {
        let layout = Layout::detect(pixels);
        Self { click_map: ClickMap::new(&layout), controls: Controls::new(&layout) }
    }
}

/// Supplies the features of screenshots, so that analysis performs no I/O of its own.
pub trait FeatureSource: Sync {
    /// Returns `None` if `image` cannot be read.
    fn load_features(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>>;

    /// Announces that `image_count` more calls of [`Self::load_features`] follow.
    fn announce(&self, _image_count: usize) {}
}

/// A source for analyses that must not wait for a disk.
pub struct NoScreenshots;

impl FeatureSource for NoScreenshots {
    fn load_features(&self, _: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        None
    }
}

/// Decodes screenshots on demand, and keeps the features of the most recent ones.
pub struct FeatureCache(Mutex<LruCache<ImageSource, Arc<ScreenFeatures>>>);

impl Default for FeatureCache {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(CACHE_CAPACITY)))
    }
}

impl FeatureCache {
    fn lock(&self) -> MutexGuard<'_, LruCache<ImageSource, Arc<ScreenFeatures>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The features of `image`, if they need no decoding.
    pub fn get_cached(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        self.lock().get(image).cloned()
    }

    /// Discards the features of the image files at or under `paths`.
    pub fn invalidate(&self, paths: &[PathBuf]) {
        // An embedded image keeps its span when its file grows.
        self.lock().retain(|image, _| {
            !matches!(image, ImageSource::File(file) if paths.iter().any(|path| file.starts_with(path)))
        });
    }
}

impl FeatureSource for FeatureCache {
    fn load_features(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        if let Some(features) = self.get_cached(image) {
            return Some(features);
        }
        let decoded = image.decode().inspect_err(|error| {
            tracing::debug!(path = %image.path().display(), %error, "skipping a screenshot");
        });
        let features = Arc::new(ScreenFeatures::extract(&decoded.ok()?.pixels));
        self.lock().put(image.clone(), features.clone());
        Some(features)
    }
}
