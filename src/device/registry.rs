//! The devices of every backend, as one list.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{DeviceAddress, DeviceError, DeviceProvider, ListedDevice};

/// Lists the Android devices, and those at each address that the operator has connected to.
#[derive(Debug)]
pub struct DeviceRegistry {
    android: Arc<dyn DeviceProvider>,
    remotes: Mutex<Vec<Remote>>,
}

#[derive(Clone, Debug)]
struct Remote {
    address: DeviceAddress,
    provider: Arc<dyn DeviceProvider>,
    /// They stay listed, with the error, while the address does not answer.
    last_devices: Vec<ListedDevice>,
}

impl Remote {
    fn refresh_devices(&mut self) {
        match self.provider.list_devices() {
            Ok(devices) => self.last_devices = devices,
            Err(error) => {
                for listed in &mut self.last_devices {
                    listed.state = "offline".into();
                    listed.error = Some(error.clone());
                }
            }
        }
    }
}

impl DeviceRegistry {
    pub fn new(android: Arc<dyn DeviceProvider>) -> Self {
        Self { android, remotes: Mutex::default() }
    }

    fn lock_remotes(&self) -> MutexGuard<'_, Vec<Remote>> {
        self.remotes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn store_remote(&self, remote: Remote) {
        let mut remotes = self.lock_remotes();
        match remotes.iter_mut().find(|stored| stored.address == remote.address) {
            Some(stored) => *stored = remote,
            None => remotes.push(remote),
        }
    }
}

impl DeviceProvider for DeviceRegistry {
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError> {
        // The lock is not held during I/O.
        let remotes = self.lock_remotes().clone();
        let mut devices = match self.android.list_devices() {
            Ok(devices) => devices,
            // The other backends need no adb server.
            Err(_) if !remotes.is_empty() => Vec::new(),
            Err(error) => return Err(error),
        };
        for mut remote in remotes {
            remote.refresh_devices();
            for listed in &remote.last_devices {
                if devices.iter().all(|other| other.serial() != listed.serial()) {
                    devices.push(listed.clone());
                }
            }
            self.store_remote(remote);
        }
        Ok(devices)
    }

    /// `address` is a [`DeviceAddress`], or the host and port of an Android device.
    fn connect(&self, address: &str) -> Result<(), DeviceError> {
        if !DeviceAddress::has_backend_prefix(address) {
            return self.android.connect(address);
        }
        let address: DeviceAddress = address.parse()?;
        if let Some(serial) = address.adb_serial() {
            return self.android.connect(serial);
        }
        let provider = address.create_provider();
        let last_devices = provider.list_devices()?;
        if let [ListedDevice { error: Some(error), .. }] = &last_devices[..] {
            return Err(error.clone());
        }
        self.store_remote(Remote { address, provider, last_devices });
        Ok(())
    }

    fn pair(&self, address: &str, code: &str) -> Result<(), DeviceError> {
        self.android.pair(address, code)
    }

    fn default_serial(&self) -> Option<String> {
        self.android.default_serial()
    }
}
