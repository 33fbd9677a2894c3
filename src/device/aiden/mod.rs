//! The Aiden backend, which drives a phone or a computer through a board's HTTP routes.
//!
//! A device pixel is a pixel of the board's screenshot, which shows only the active area.

mod board;
mod chain;
mod client;
mod commands;
mod error;
mod keys;
mod response;

use std::sync::Arc;

use board::AidenDevice;
pub use chain::{HidMode, adb_pixel, hid_value};
pub use client::Route;
pub use error::{AidenError, AidenErrorKind};
use reqwest::Url;

use super::{DeviceError, DeviceProvider, ListedDevice};

/// Lists the one board at a URL.
#[derive(Debug)]
pub struct AidenProvider {
    device: Arc<AidenDevice>,
}

impl AidenProvider {
    /// Ignores the path, query and fragment of `url`. Does no I/O.
    pub fn new(url: Url) -> Self {
        Self { device: Arc::new(AidenDevice::new(url)) }
    }
}

impl DeviceProvider for AidenProvider {
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError> {
        let error = self.device.read_platform().err().map(DeviceError::from);
        let state = if error.is_some() { "offline" } else { "device" };
        Ok(vec![ListedDevice { device: self.device.clone(), state: state.into(), error }])
    }
}
