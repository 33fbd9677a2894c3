//! The services that poll the list of devices and a device's screen.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::{DeviceMessage, DeviceStatus};
use crate::{
    app::tasks::TaskContext,
    device::{self, Device, DeviceError, DeviceProvider, ListedDevice, LiveImage},
};

/// The fewest characters of a serial that tell two devices apart.
const MIN_SUFFIX_LENGTH: usize = 4;
const LISTING_INTERVAL: Duration = Duration::from_secs(1);
const LISTING_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How often the model and the display of a listed device are read again.
const INFO_REFRESH_INTERVAL: Duration = Duration::from_secs(4);

/// Delivers the list of devices each time that it changes, until the task is cancelled.
pub fn poll_devices(provider: &dyn DeviceProvider, task: &TaskContext) {
    let mut previous_listing: Option<Result<Vec<DeviceStatus>, DeviceError>> = None;
    let mut last_refresh = Instant::now();
    while !task.is_cancelled() {
        let mut cached: &[DeviceStatus] = &[];
        if last_refresh.elapsed() > INFO_REFRESH_INTERVAL {
            last_refresh = Instant::now();
        } else if let Some(Ok(devices)) = &previous_listing {
            cached = devices;
        }
        let listing = provider.list_devices().map(|devices| {
            assign_names(devices.into_iter().map(|listed| read_status(listed, cached)).collect())
        });
        let interval = if listing.is_ok() { LISTING_INTERVAL } else { LISTING_RETRY_INTERVAL };
        if previous_listing.as_ref() != Some(&listing) {
            task.send(DeviceMessage::Listed(listing.clone()));
            previous_listing = Some(listing);
        }
        task.sleep(interval);
    }
}

fn read_status(listed: ListedDevice, cached: &[DeviceStatus]) -> DeviceStatus {
    if let Some(status) =
        cached.iter().find(|status| status.listed == listed && status.info.is_some())
    {
        return status.clone();
    }
    let mut info = None;
    if listed.error.is_none() {
        match listed.device.read_info() {
            Ok(read) => info = Some(read),
            Err(error) => {
                tracing::debug!(serial = listed.serial(), %error, "reading the device failed")
            }
        }
    }
    DeviceStatus { name: String::new(), listed, info }
}

/// Names each device by its model, with the end of its serial if another has that model too.
fn assign_names(mut statuses: Vec<DeviceStatus>) -> Vec<DeviceStatus> {
    let names: Vec<_> = statuses.iter().map(|status| choose_name(status, &statuses)).collect();
    for (status, name) in statuses.iter_mut().zip(names) {
        status.name = name;
    }
    statuses
}

fn choose_name(status: &DeviceStatus, statuses: &[DeviceStatus]) -> String {
    let serial = status.listed.serial();
    let Some(model) = status.model() else { return serial.into() };
    let same_model = statuses.iter().filter(|other| other.model() == Some(model));
    let other_serials: Vec<_> =
        same_model.map(|other| other.listed.serial()).filter(|other| *other != serial).collect();
    if other_serials.is_empty() {
        return model.into();
    }
    let suffixes = serial.char_indices().rev().map(|(offset, _)| &serial[offset..]);
    let is_unique = |suffix: &&str| other_serials.iter().all(|other| !other.ends_with(suffix));
    match suffixes.skip(MIN_SUFFIX_LENGTH - 1).find(is_unique) {
        Some(suffix) if suffix != serial => format!("{model} (…{suffix})"),
        _ => format!("{model} ({serial})"),
    }
}

/// Holds the newest live image until the application takes it, so that frames never queue up.
#[derive(Clone, Default)]
pub(in crate::app) struct LatestImage(Arc<Mutex<Option<LiveImage>>>);

impl LatestImage {
    pub fn take(&self) -> Option<LiveImage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Returns whether the previous image had been taken.
    fn replace(&self, mut image: LiveImage) -> bool {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        image.has_content_changed |=
            latest.as_ref().is_some_and(|skipped| skipped.has_content_changed);
        latest.replace(image).is_none()
    }
}

/// Delivers each capture that differs from the previous one, until the task is cancelled.
pub fn stream_frames(device: &dyn Device, task: &TaskContext) {
    let mut latest = LatestImage::default();
    device::stream_live_images(device, &task.cancellation, &mut |update| match update {
        Ok(image) => {
            if latest.replace(image) {
                task.send(DeviceMessage::Frame(latest.clone()));
            }
        }
        Err(error) => {
            // An image after the error must not be applied before it.
            latest = LatestImage::default();
            task.send(DeviceMessage::CaptureFailed(error));
        }
    });
}
