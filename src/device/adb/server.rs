//! Locates the adb server, and lists and connects its devices.

use std::{
    env,
    io::{self, Read, Write},
    net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream, ToSocketAddrs},
    sync::{Arc, OnceLock},
    time::Duration,
};

use adb_client::{RustADBError, server::ADBServer};

use super::{AdbDevice, AdbError, shell::run_with_timeout};
use crate::device::{DeviceError, DeviceProvider, ListedDevice};

/// Long enough for adb to start its server.
const LIST_TIMEOUT: Duration = Duration::from_secs(8);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(16);
const DEFAULT_SERVER_PORT: u16 = 5037;
const DEFAULT_DEVICE_PORT: u16 = 5555;
const PAIRING_CODE_LENGTH: usize = 6;
const MAX_LISTING_LENGTH: u64 = 1 << 16;

/// The devices of the adb server that the environment names.
///
/// Construction does no I/O: the server's address is resolved on first use.
#[derive(Debug, Default)]
pub struct AdbProvider {
    server: OnceLock<AdbServer>,
}

impl AdbProvider {
    /// Caches only success, so that a failed DNS lookup is repeated.
    fn resolve_server(&self) -> Result<AdbServer, DeviceError> {
        if let Some(server) = self.server.get() {
            return Ok(*server);
        }
        let server = AdbServer::from_environment()?;
        Ok(*self.server.get_or_init(|| server))
    }
}

impl DeviceProvider for AdbProvider {
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError> {
        let server = self.resolve_server()?;
        Ok(server.list_entries()?.iter().map(|entry| entry.to_listed_device(server)).collect())
    }

    fn connect(&self, address: &str) -> Result<(), DeviceError> {
        self.resolve_server()?.connect(address)
    }

    fn pair(&self, address: &str, code: &str) -> Result<(), DeviceError> {
        self.resolve_server()?.pair(address, code)
    }

    fn default_serial(&self) -> Option<String> {
        read_variable("ANDROID_SERIAL")
    }
}

/// A row of `adb devices`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceEntry {
    pub serial: String,
    /// `device` if it is usable.
    pub state: String,
}

impl DeviceEntry {
    /// Parses the payload of a `host:devices` response.
    pub fn parse_all(listing: &str) -> Vec<Self> {
        let rows = listing.lines().filter_map(|line| line.split_once('\t'));
        rows.map(|(serial, state)| Self { serial: serial.into(), state: state.trim().into() })
            .collect()
    }

    pub(super) fn check_state(&self) -> Result<(), DeviceError> {
        if self.state == "device" {
            return Ok(());
        }
        // adb appends an explanation in parentheses to some states.
        let state = self.state.split(" (").next().unwrap_or_default().into();
        Err(AdbError::UnusableState { serial: self.serial.clone(), state }.into())
    }

    pub(super) fn to_listed_device(&self, server: AdbServer) -> ListedDevice {
        ListedDevice {
            device: Arc::new(AdbDevice { server, serial: self.serial.clone() }),
            state: self.state.clone(),
            error: self.check_state().err(),
        }
    }
}

/// The address of an adb server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdbServer(pub SocketAddrV4);

impl AdbServer {
    /// Resolves the address from the environment variables that adb itself reads.
    pub fn from_environment() -> Result<Self, DeviceError> {
        Self::from_variables(read_variable)
    }

    fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Result<Self, DeviceError> {
        let socket = get_variable("ADB_SERVER_SOCKET");
        let address = match socket.as_deref().map(|socket| socket.trim_start_matches("tcp:")) {
            Some(address) if address.contains(':') => address.to_owned(),
            Some(port) => format!("{}:{port}", Ipv4Addr::LOCALHOST),
            None => {
                let host = get_variable("ANDROID_ADB_SERVER_ADDRESS")
                    .unwrap_or_else(|| Ipv4Addr::LOCALHOST.to_string());
                let port = get_variable("ANDROID_ADB_SERVER_PORT")
                    .unwrap_or_else(|| DEFAULT_SERVER_PORT.to_string());
                format!("{host}:{port}")
            }
        };
        resolve_address(&address).map(Self)
    }

    /// Lists the devices in every state. Starts a local server if none is running.
    pub fn list_entries(self) -> Result<Vec<DeviceEntry>, DeviceError> {
        let result = run_with_timeout(LIST_TIMEOUT, move || self.request_devices());
        result.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|error| {
            tracing::debug!(server = %self.0, %error, "cannot list devices");
            AdbError::NoServer(self.0).into()
        })
    }

    fn request_devices(self) -> io::Result<Vec<DeviceEntry>> {
        match ADBServer::new(self.0).devices() {
            Ok(devices) => Ok((devices.iter())
                .map(|device| DeviceEntry {
                    serial: device.identifier.clone(),
                    state: device.state.to_string(),
                })
                .collect()),
            Err(error @ (RustADBError::IOError(_) | RustADBError::CannotStartServer { .. })) => {
                Err(io::Error::other(error.to_string()))
            }
            // One unusual serial or state makes adb_client reject the whole listing.
            Err(_) => Ok(DeviceEntry::parse_all(&self.request_raw_listing()?)),
        }
    }

    fn request_raw_listing(self) -> io::Result<String> {
        let mut socket = TcpStream::connect(self.0)?;
        socket.write_all(b"000chost:devices")?;
        let mut response = String::new();
        socket.take(MAX_LISTING_LENGTH).read_to_string(&mut response)?;
        Ok(response.get("OKAY0000".len()..).unwrap_or_default().into())
    }

    /// Connects to the wireless device at `address`, whose port is optional.
    pub fn connect(self, address: &str) -> Result<(), DeviceError> {
        let address = address.trim();
        let address = if address.contains(':') {
            resolve_address(address)?
        } else {
            resolve_address(&format!("{address}:{DEFAULT_DEVICE_PORT}"))?
        };
        tracing::debug!(%address, "connecting to a device");
        // Listing starts the server, and reports a missing one.
        self.list_entries()?;
        let connect = move || ADBServer::new(self.0).connect_device(address);
        match run_with_timeout(CONNECT_TIMEOUT, connect)? {
            Err(error) if !error.to_string().contains("already connected") => {
                Err(AdbError::ConnectFailed { message: error.to_string() }.into())
            }
            _ => Ok(()),
        }
    }

    /// Pairs with the device at `address`. `code` appears in no log and in no error.
    pub fn pair(self, address: &str, code: &str) -> Result<(), DeviceError> {
        let address = resolve_address(address.trim())?;
        let code = code.trim();
        if code.len() != PAIRING_CODE_LENGTH || !code.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AdbError::InvalidPairingCode.into());
        }
        tracing::debug!(%address, "pairing with a device");
        self.list_entries()?;
        let owned_code = code.to_owned();
        let pair = move || ADBServer::new(self.0).pair(address, owned_code);
        run_with_timeout(CONNECT_TIMEOUT, pair)?.map_err(|error| {
            let message = match error {
                RustADBError::ADBRequestFailed(message) => message,
                other => other.to_string(),
            };
            // A server that rejects the request can quote it.
            let message = message.trim().trim_end_matches('.').replace(code, "[redacted]");
            AdbError::PairingFailed { address, message }.into()
        })
    }
}

fn read_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn resolve_address(address: &str) -> Result<SocketAddrV4, DeviceError> {
    let mut candidates = address.to_socket_addrs().into_iter().flatten();
    let resolved = candidates.find_map(|candidate| match candidate {
        SocketAddr::V4(candidate) => Some(candidate),
        SocketAddr::V6(_) => None,
    });
    resolved.ok_or_else(|| DeviceError::Address(address.into()))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn resolve_with(name: &str, value: &str) -> Result<String, DeviceError> {
        let get_variable = |requested: &str| (requested == name).then(|| value.into());
        Ok(AdbServer::from_variables(get_variable)?.0.to_string())
    }

    #[test]
    fn variables_select_the_server() {
        for (name, value, expected) in [
            ("", "", "127.0.0.1:5037"),
            ("ANDROID_ADB_SERVER_PORT", "5099", "127.0.0.1:5099"),
            ("ADB_SERVER_SOCKET", "tcp:127.0.0.2:6000", "127.0.0.2:6000"),
        ] {
            assert_eq!(resolve_with(name, value).unwrap(), expected, "{name}");
        }
    }

    #[test]
    fn invalid_port_is_an_error() {
        let actual = resolve_with("ANDROID_ADB_SERVER_PORT", "many");
        assert_matches!(actual, Err(DeviceError::Address(_)));
    }

    #[test]
    fn serial_may_contain_spaces() {
        let entries = DeviceEntry::parse_all("adb-X (2)._adb-tls-connect._tcp\tdevice\n");
        assert_eq!(entries[0].serial, "adb-X (2)._adb-tls-connect._tcp");
        assert_eq!(entries[0].check_state(), Ok(()));
    }

    #[test]
    fn unusable_state_names_its_remedy() {
        for (row, expected) in [
            ("A\tunauthorized", "Allow USB debugging"),
            ("B\toffline", "reconnect"),
            ("C\tno permissions (user not in plugdev); see [x]", "udev"),
        ] {
            let message = DeviceEntry::parse_all(row)[0].check_state().unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
