//! Lists a browser's tabs, and selects one.

use std::{
    collections::HashMap,
    error::Error,
    mem,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use reqwest::{Client, Url};
use serde::Deserialize;

use super::{
    CdpError,
    session::TabAddress,
    tab::{Tab, format_title},
};
use crate::{
    device::{Device, DeviceError, DeviceProvider, ListedDevice},
    support::runtime::block_on,
};

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_QUOTED_BODY_LENGTH: usize = 120;

/// An entry of `/json/list`. Its `webSocketDebuggerUrl` is ignored, as it may name another host.
#[derive(Debug, Deserialize)]
struct TargetEntry {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    /// HTML-escaped. For a page with no title, it is the URL without its scheme.
    #[serde(default)]
    title: String,
    #[serde(default)]
    url: String,
}

impl TargetEntry {
    fn format_title(&self) -> String {
        let entities =
            [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
        let title = entities
            .iter()
            .fold(self.title.clone(), |title, (entity, text)| title.replace(entity, text));
        let is_url = title.split_once('?').is_some_and(|(start, _)| self.url.contains(start));
        format_title(if is_url { "" } else { &title }, &self.url)
    }
}

/// The tabs of one browser.
#[derive(Debug)]
pub struct CdpProvider {
    /// `http://host:port`.
    origin: String,
    /// A tab's id, or a prefix of it.
    selector: Option<String>,
    client: OnceLock<Result<Client, CdpError>>,
    /// By id. A tab keeps its connections between listings.
    tabs: Mutex<HashMap<String, Arc<Tab>>>,
}

impl CdpProvider {
    /// `url` is `http://host:port`, optionally with `#TAB_ID`, or a page's `ws://` URL. Does no I/O.
    pub fn new(url: Url) -> Self {
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        let selector = url.fragment().or_else(|| url.path().strip_prefix("/devtools/page/"));
        Self {
            origin: format!("http://{host}:{port}"),
            selector: selector.filter(|selector| !selector.is_empty()).map(Into::into),
            client: OnceLock::new(),
            tabs: Mutex::default(),
        }
    }

    fn create_address(&self, tab_id: &str) -> TabAddress {
        TabAddress { origin: self.origin.clone(), tab_id: tab_id.into() }
    }

    fn convert_http_error(&self, error: &reqwest::Error) -> CdpError {
        let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
        let message = causes.last().map_or_default(ToString::to_string);
        CdpError::Unreachable { address: self.origin.clone(), message }
    }

    /// Returns the pages, sorted by id. It involves no tab's renderer, so no tab can block it.
    fn fetch_pages(&self) -> Result<Vec<TargetEntry>, CdpError> {
        let client = self.client.get_or_init(|| {
            Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .tls_certs_only([])
                .timeout(LIST_TIMEOUT)
                .build()
                .map_err(|error| self.convert_http_error(&error))
        });
        let request = client.clone()?.get(format!("{}/json/list", self.origin));
        let (status, body) = block_on(async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        })
        .map_err(|error| self.convert_http_error(&error))?;
        let mut targets: Vec<TargetEntry> = serde_json::from_slice(&body).map_err(|_| {
            let start = String::from_utf8_lossy(&body[..body.len().min(MAX_QUOTED_BODY_LENGTH)]);
            let message = format!("expected a list of tabs, got HTTP {status} {start:?}");
            CdpError::InvalidResponse { address: self.origin.clone(), message }
        })?;
        targets.retain(|target| target.kind == "page" && !target.url.starts_with("devtools:"));
        // The browser sorts by last activity, which would reorder the window's list.
        targets.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(targets)
    }

    /// Returns the tab of each of `pages`, and drops every other tab.
    fn update_tabs(&self, pages: &[TargetEntry]) -> Vec<Arc<Tab>> {
        let mut tabs = self.tabs.lock().unwrap_or_else(PoisonError::into_inner);
        let mut previous_tabs = mem::take(&mut *tabs);
        let update_tab = |page: &TargetEntry| {
            let tab = previous_tabs
                .remove(&page.id)
                .unwrap_or_else(|| Arc::new(Tab::new(self.create_address(&page.id))));
            tab.close_idle_sessions();
            tabs.insert(page.id.clone(), tab.clone());
            tab
        };
        pages.iter().map(update_tab).collect()
    }

    /// Returns the index of the only page whose id starts with `selector`.
    fn select_page(&self, pages: &[TargetEntry], selector: &str) -> Result<usize, CdpError> {
        let prefix = selector.to_lowercase();
        let indices: Vec<usize> = (0..pages.len())
            .filter(|&index| pages[index].id.to_lowercase().starts_with(&prefix))
            .collect();
        let describe = |page: &TargetEntry| {
            format!("{}  {}", self.create_address(&page.id).to_serial(), page.format_title())
        };
        let address = self.origin.clone();
        match indices[..] {
            [index] => Ok(index),
            [] if pages.is_empty() => Err(CdpError::NoTab { address }),
            [] => {
                let tabs = pages.iter().map(describe).collect();
                Err(CdpError::UnknownTab { address, selector: selector.into(), tabs })
            }
            _ => {
                let tabs = indices.iter().map(|&index| describe(&pages[index])).collect();
                Err(CdpError::MultipleTabs { address, tabs })
            }
        }
    }
}

impl DeviceProvider for CdpProvider {
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError> {
        let to_listed =
            |tab: Arc<Tab>| ListedDevice { device: tab, state: "tab".into(), error: None };
        Ok(self.update_tabs(&self.fetch_pages()?).into_iter().map(to_listed).collect())
    }

    fn default_serial(&self) -> Option<String> {
        self.selector.as_deref().map(|selector| self.create_address(selector).to_serial())
    }

    /// `serial` may also be a tab's id, or a prefix of either.
    fn open_device(&self, serial: Option<&str>) -> Result<Arc<dyn Device>, DeviceError> {
        let serial_prefix = self.create_address("").to_serial();
        let selector = serial
            .map(|serial| serial.strip_prefix(&serial_prefix).unwrap_or(serial))
            .or(self.selector.as_deref());
        let pages = self.fetch_pages()?;
        let index = self.select_page(&pages, selector.unwrap_or_default())?;
        Ok(self.update_tabs(&pages).swap_remove(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_selects_a_tab() {
        for (url, expected) in [
            ("http://host:9222", None),
            ("http://host:9222/#", None),
            ("ws://host:9222/devtools/browser/AB", None),
            ("http://[::1]:9222#AB", Some("cdp:http://[::1]:9222#AB")),
            ("ws://host:9222/devtools/page/AB", Some("cdp:http://host:9222#AB")),
        ] {
            let actual = CdpProvider::new(url.parse().unwrap()).default_serial();
            assert_eq!(actual.as_deref(), expected, "{url}");
        }
    }
}
