//! A browser tab as a device.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::{
    CdpError, elements, input,
    session::{Session, TabAddress, Target},
    viewport::{PageState, Viewport, ViewportMetrics},
};
use crate::{
    device::{
        Capture, Device, DeviceError, DeviceInfo, DeviceInputEvent, Display, ElementTree,
        InjectError, Landing, PlanError, PointerKind,
    },
    geometry::Size,
    support::DecodedImage,
};

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const INFO_TIMEOUT: Duration = Duration::from_secs(4);
/// Replaces [`INFO_TIMEOUT`] after a timeout, so that a blocked tab does not delay every listing.
const UNRESPONSIVE_INFO_TIMEOUT: Duration = Duration::from_millis(400);
const MAX_READ_ATTEMPT_COUNT: usize = 6;
const READ_RETRY_DELAY: Duration = Duration::from_millis(100);
const MAX_SESSION_IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_TITLE_LENGTH: usize = 120;

/// A tab's `title`, or else its `url` without the query, which may hold secrets.
pub fn format_title(title: &str, url: &str) -> String {
    let text = if title.is_empty() { url.split(['?', '#']).next().unwrap_or(url) } else { title };
    text.chars().filter(|character| !character.is_control()).take(MAX_TITLE_LENGTH).collect()
}

/// Each purpose has its own sessions, so that listing does not keep a background tab rendering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Listing,
    Control,
}

#[derive(Debug)]
struct IdleSession {
    session: Session,
    purpose: Purpose,
    release_time: Instant,
}

#[derive(Debug, Default)]
struct TabState {
    idle_sessions: Vec<IdleSession>,
    /// The size of the last capture, which holds for as long as the metrics do.
    measured_size: Option<(ViewportMetrics, Size)>,
    is_unresponsive: bool,
}

/// Each operation has a session to itself, so no thread waits for another.
#[derive(Debug)]
pub struct Tab {
    address: TabAddress,
    serial: String,
    state: Mutex<TabState>,
}

impl Tab {
    pub fn new(address: TabAddress) -> Self {
        Self { serial: address.to_serial(), address, state: Mutex::default() }
    }

    pub fn close_idle_sessions(&self) {
        let is_recent = |idle: &IdleSession| idle.release_time.elapsed() < MAX_SESSION_IDLE_TIME;
        self.lock_state().idle_sessions.retain(is_recent);
    }

    fn lock_state(&self) -> MutexGuard<'_, TabState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns an idle session whose connection is still open, or else a new one.
    fn acquire_session(&self, purpose: Purpose, timeout: Duration) -> Result<Session, CdpError> {
        while let Some(mut session) = self.take_idle_session(purpose) {
            session.set_timeout(timeout);
            if matches!(session.check_ready(), Ok(()) | Err(CdpError::DialogOpen { .. })) {
                return Ok(session);
            }
        }
        Session::connect(&self.address, timeout)
    }

    fn take_idle_session(&self, purpose: Purpose) -> Option<Session> {
        let sessions = &mut self.lock_state().idle_sessions;
        let index = sessions.iter().rposition(|idle| idle.purpose == purpose)?;
        Some(sessions.remove(index).session)
    }

    /// Keeps `session` for reuse, unless `error` shows that it is broken.
    fn release_session(&self, mut session: Session, purpose: Purpose, error: Option<&CdpError>) {
        use CdpError::{DialogOpen, Navigated, Rejected};

        // A new session cannot detect a dialog that is already open.
        let is_usable =
            matches!(error, None | Some(DialogOpen { .. } | Navigated { .. } | Rejected { .. }));
        if is_usable && session.detach_frames().is_ok() {
            let idle = IdleSession { session, purpose, release_time: Instant::now() };
            self.lock_state().idle_sessions.push(idle);
        }
    }

    /// Runs the read-only `operation`, again if a navigation interrupts it.
    ///
    /// The caller releases the returned session.
    fn start_operation<T>(
        &self,
        purpose: Purpose,
        timeout: Duration,
        operation: impl Fn(&mut Session) -> Result<T, CdpError>,
    ) -> Result<(Session, T), CdpError> {
        let mut session = self.acquire_session(purpose, timeout)?;
        let mut attempt_count = 1;
        loop {
            match operation(&mut session) {
                Ok(value) => return Ok((session, value)),
                Err(CdpError::Navigated { .. } | CdpError::Rejected { .. })
                    if attempt_count < MAX_READ_ATTEMPT_COUNT =>
                {
                    attempt_count += 1;
                    thread::sleep(READ_RETRY_DELAY);
                }
                Err(error) => {
                    self.release_session(session, purpose, Some(&error));
                    return Err(error);
                }
            }
        }
    }

    fn run_query<T>(
        &self,
        purpose: Purpose,
        timeout: Duration,
        operation: impl Fn(&mut Session) -> Result<T, CdpError>,
    ) -> Result<T, CdpError> {
        let (session, value) = self.start_operation(purpose, timeout, operation)?;
        self.release_session(session, purpose, None);
        Ok(value)
    }

    fn find_measured_size(&self, page: &PageState) -> Option<Size> {
        let (metrics, size) = self.lock_state().measured_size?;
        (metrics == page.metrics).then_some(size)
    }

    fn capture_page(&self, session: &mut Session, page: &PageState) -> Result<Capture, CdpError> {
        const METHOD: &str = "Page.captureScreenshot";
        #[derive(Deserialize)]
        struct Screenshot {
            data: String,
        }

        // With `clip` or `captureBeyondViewport`, the browser would override the device metrics,
        // and so discard another client's emulation.
        let parameters = json!({"format": "png", "optimizeForSpeed": true});
        let Screenshot { data } = session.query(&Target::Tab, METHOD, parameters)?;
        let png = BASE64_STANDARD
            .decode(data)
            .map_err(|error| session.to_invalid_response(METHOD, error))?;
        let decoded =
            DecodedImage::new(&png).map_err(|error| session.to_invalid_response(METHOD, error))?;
        // After a resize during the capture, the size does not belong to `page.metrics`.
        let is_unchanged = PageState::read(session)?.metrics == page.metrics;
        self.lock_state().measured_size = is_unchanged.then(|| (page.metrics, decoded.size()));
        Ok(Capture { encoded: Some(png), decoded })
    }

    fn read_viewport(&self, session: &mut Session) -> Result<Viewport, CdpError> {
        let page = read_rendered_page(session)?;
        let capture_size = match self.find_measured_size(&page) {
            Some(size) => size,
            None => self.capture_page(session, &page)?.decoded.size(),
        };
        Ok(Viewport { page, capture_size })
    }
}

/// Reads the page, and makes it render until `session` closes if its tab is in the background.
///
/// A background tab produces no frames, so captures and mouse moves would stall.
fn read_rendered_page(session: &mut Session) -> Result<PageState, CdpError> {
    let page = PageState::read(session)?;
    if !page.window.is_hidden {
        return Ok(page);
    }
    session.execute("Emulation.setFocusEmulationEnabled", json!({"enabled": true}))?;
    // Without a screencast, the tab's compositor still skips the frames that captures wait for.
    // Its frames are never acknowledged, so the browser sends only the first few.
    session.execute("Page.startScreencast", json!({"maxWidth": 16, "maxHeight": 16}))?;
    PageState::read(session)
}

const fn create_display(size: Size) -> Display {
    Display { size, rotation: 0, physical_id: None }
}

impl Device for Tab {
    fn serial(&self) -> &str {
        &self.serial
    }

    /// Takes no capture, which would wake a background tab.
    fn read_info(&self) -> Result<DeviceInfo, DeviceError> {
        let is_unresponsive = self.lock_state().is_unresponsive;
        let timeout = if is_unresponsive { UNRESPONSIVE_INFO_TIMEOUT } else { INFO_TIMEOUT };
        let result = self.run_query(Purpose::Listing, timeout, |session| {
            let page = PageState::read(session)?;
            let size = (self.find_measured_size(&page))
                .map_or_else(|| page.metrics.compute_capture_size(), Ok)
                .map_err(|error| session.to_invalid_response("viewport size", error))?;
            let model = format_title(&page.window.title, &page.window.url);
            Ok(DeviceInfo { model, display: create_display(size) })
        });
        self.lock_state().is_unresponsive = matches!(result, Err(CdpError::Timeout { .. }));
        Ok(result?)
    }

    fn read_display(&self) -> Result<Display, DeviceError> {
        let viewport =
            self.run_query(Purpose::Control, READ_TIMEOUT, |session| self.read_viewport(session))?;
        Ok(create_display(viewport.capture_size))
    }

    fn capture(&self, _display: &Display) -> Result<Capture, DeviceError> {
        Ok(self.run_query(Purpose::Control, READ_TIMEOUT, |session| {
            let page = read_rendered_page(session)?;
            self.capture_page(session, &page)
        })?)
    }

    fn read_elements(&self, timeout: Duration) -> Result<ElementTree, DeviceError> {
        Ok(self.run_query(Purpose::Control, timeout, |session| {
            let viewport = self.read_viewport(session)?;
            elements::read_tree(session, &viewport)
        })?)
    }

    fn pointer_kind(&self) -> PointerKind {
        PointerKind::Mouse
    }

    fn describe_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
        input::plan_steps(events)?;
        Ok(events.iter().map(input::describe_event).collect())
    }

    fn inject(&self, events: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError> {
        let steps = input::plan_steps(events)?;
        let (mut session, viewport) = self
            .start_operation(Purpose::Control, READ_TIMEOUT, |session| {
                let viewport = self.read_viewport(session)?;
                session.check_ready().map(|()| viewport)
            })
            .map_err(|error| InjectError::NotDelivered(error.into()))?;
        let result = input::dispatch_steps(&mut session, &viewport, &steps);
        self.release_session(session, Purpose::Control, result.as_ref().err());
        result.map_err(|error| InjectError::DeliveryUnknown(error.into()))
    }
}
