//! Runs a device's live view on a thread, and receives its updates.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use tapscope::{
    device::{Device, DeviceError, LiveImage, LiveImageKind, stream_live_images},
    support::CancellationToken,
};

const UPDATE_TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it cancels the live view.
pub struct LiveSession {
    updates: mpsc::Receiver<Result<LiveImage, DeviceError>>,
    cancellation: CancellationToken,
}

impl LiveSession {
    pub fn start(device: Arc<dyn Device>) -> Self {
        let (sender, updates) = mpsc::sync_channel(64);
        let cancellation = CancellationToken::new();
        let token = cancellation.clone();
        thread::spawn(move || {
            stream_live_images(&*device, &token, &mut |update| drop(sender.send(update)));
        });
        Self { updates, cancellation }
    }

    #[track_caller]
    pub fn receive_update(&self) -> Result<LiveImage, DeviceError> {
        self.updates.recv_timeout(UPDATE_TIMEOUT).expect("no live update")
    }

    /// Discards images until one of `kind` satisfies `predicate`.
    #[track_caller]
    pub fn wait_for_image(
        &self,
        kind: LiveImageKind,
        predicate: impl Fn(&LiveImage) -> bool,
    ) -> LiveImage {
        let start_time = Instant::now();
        while start_time.elapsed() < UPDATE_TIMEOUT {
            let image = self.receive_update().unwrap();
            if image.kind == kind && predicate(&image) {
                return image;
            }
        }
        panic!("no matching {kind:?} image");
    }
}

impl Drop for LiveSession {
    fn drop(&mut self) {
        self.cancellation.cancel();
    }
}
