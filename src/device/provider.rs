//! Device discovery and selection.

use std::{fmt::Debug, sync::Arc};

use super::{Capability, Device, DeviceError};

/// A source of devices. Methods block, unless they state otherwise.
pub trait DeviceProvider: Send + Sync + Debug {
    /// Lists every device, usable or not.
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError>;

    /// Connects to the network device at `address`, so that it is listed.
    fn connect(&self, _address: &str) -> Result<(), DeviceError> {
        Err(DeviceError::Unsupported(Capability::Connection))
    }

    /// Pairs with the wireless device that shows `code` and listens for it at `address`.
    fn pair(&self, _address: &str, _code: &str) -> Result<(), DeviceError> {
        Err(DeviceError::Unsupported(Capability::Pairing))
    }

    /// The serial that the environment selects. Does no I/O.
    fn default_serial(&self) -> Option<String> {
        None
    }

    /// Returns the device with `serial`, else the default one, else the only one.
    fn open_device(&self, serial: Option<&str>) -> Result<Arc<dyn Device>, DeviceError> {
        let serial = serial.map(str::to_owned).or_else(|| self.default_serial());
        let serial = serial.filter(|serial| !serial.is_empty());
        select_device(&self.list_devices()?, serial.as_deref())
    }
}

/// A device with its connection state. Equality compares the device by its serial.
#[derive(Clone, Debug)]
pub struct ListedDevice {
    pub device: Arc<dyn Device>,
    /// The state in the backend's terms, for display.
    pub state: String,
    /// Why the device is unusable, if it is.
    pub error: Option<DeviceError>,
}

impl ListedDevice {
    pub fn serial(&self) -> &str {
        self.device.serial()
    }
}

impl PartialEq for ListedDevice {
    fn eq(&self, other: &Self) -> bool {
        self.serial() == other.serial() && self.state == other.state && self.error == other.error
    }
}

/// Returns the device with `serial`, or the only one if `serial` is `None`, provided it is usable.
pub fn select_device(
    devices: &[ListedDevice],
    serial: Option<&str>,
) -> Result<Arc<dyn Device>, DeviceError> {
    let selected = match (serial, devices) {
        (Some(serial), _) => devices
            .iter()
            .find(|listed| listed.serial() == serial)
            .ok_or_else(|| DeviceError::NotConnected { serial: serial.into() })?,
        (None, []) => return Err(DeviceError::NoDevice),
        (None, [only]) => only,
        // Unusable devices count, since the operator may mean one of them.
        (None, _) => {
            let serials = devices.iter().map(|listed| listed.serial().into()).collect();
            return Err(DeviceError::MultipleDevices { serials });
        }
    };
    match &selected.error {
        Some(error) => Err(error.clone()),
        None => Ok(selected.device.clone()),
    }
}
