//! The text that names a device: `adb:SERIAL`, `aiden:URL` or `cdp:URL`.

use std::{str::FromStr, sync::Arc};

use reqwest::Url;

use super::{AdbProvider, DeviceError, DeviceProvider, aiden::AidenProvider, cdp::CdpProvider};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceAddress {
    /// With no serial, it is the default Android device, or the only one.
    Adb {
        serial: Option<String>,
    },
    Aiden(Url),
    /// A browser's debugging address. Its fragment, if any, selects a tab.
    Cdp(Url),
}

impl DeviceAddress {
    /// Whether `text` starts with the name of a backend.
    pub fn has_backend_prefix(text: &str) -> bool {
        matches!(text.split_once(':'), Some(("adb" | "aiden" | "cdp", _)))
    }

    /// The provider that lists this device. Does no I/O.
    pub fn create_provider(&self) -> Arc<dyn DeviceProvider> {
        match self {
            Self::Adb { .. } => Arc::new(AdbProvider::default()),
            Self::Aiden(url) => Arc::new(AidenProvider::new(url.clone())),
            Self::Cdp(url) => Arc::new(CdpProvider::new(url.clone())),
        }
    }

    pub fn adb_serial(&self) -> Option<&str> {
        match self {
            Self::Adb { serial } => serial.as_deref(),
            Self::Aiden(_) | Self::Cdp(_) => None,
        }
    }
}

impl FromStr for DeviceAddress {
    type Err = DeviceError;

    fn from_str(text: &str) -> Result<Self, DeviceError> {
        let address = match text.trim().split_once(':') {
            Some(("adb", serial)) => {
                Some(Self::Adb { serial: (!serial.is_empty()).then(|| serial.into()) })
            }
            Some(("aiden", url)) => parse_url(url, &["http", "https"]).map(Self::Aiden),
            Some(("cdp", url)) => parse_url(url, &["http", "ws"]).map(Self::Cdp),
            _ => None,
        };
        address.ok_or_else(|| DeviceError::DeviceAddress(text.into()))
    }
}

/// Parses a URL with one of `schemes`, or a bare host and port.
fn parse_url(text: &str, schemes: &[&str]) -> Option<Url> {
    let text = if text.contains("://") { text.into() } else { format!("http://{text}") };
    Url::parse(&text).ok().filter(|url| schemes.contains(&url.scheme()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_names_its_backend() {
        let url = |text| Url::parse(text).unwrap();
        for (text, expected) in [
            ("adb:10.0.0.2:5555", DeviceAddress::Adb { serial: Some("10.0.0.2:5555".into()) }),
            ("aiden:board:8080", DeviceAddress::Aiden(url("http://board:8080"))),
            ("cdp:http://[::1]:9222#AB", DeviceAddress::Cdp(url("http://[::1]:9222#AB"))),
        ] {
            assert_eq!(text.parse(), Ok(expected));
        }
    }

    #[test]
    fn invalid_address_is_rejected() {
        for text in ["emulator-5554", "cdp:", "cdp:file:///a", "usb:1", "http://host"] {
            assert_eq!(text.parse::<DeviceAddress>(), Err(DeviceError::DeviceAddress(text.into())));
        }
    }
}
