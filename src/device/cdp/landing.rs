//! Observes where a page receives a press.
//!
//! A listener in the isolated world reports the press at once, so a navigation cannot lose it.

use std::time::Duration;

use euclid::Transform2D;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    CdpError,
    session::{Session, WORLD_NAME, World},
    viewport::{Css, Viewport},
};
use crate::{
    device::{DevicePoint, Landing},
    model::Element,
};

const OBSERVE_PRESS_FUNCTION: &str = include_str!("observe_press.js");
const BINDING_NAME: &str = "reportPress";
const MAX_FRAME_DEPTH: usize = 8;
/// The maximum delay of the page's report after the last input.
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);
/// Points are rounded to the reciprocal of this, since the browser stores them as `f32`.
const SUBPIXEL_COUNT: f64 = 100.0;

/// A frame's `clientX` and `clientY`.
#[derive(Clone, Copy, Debug)]
enum Client {}

/// A child frame's viewport, in the client coordinates of its parent.
#[derive(Deserialize)]
struct FramePlacement {
    origin: [f64; 2],
    scale: [f64; 2],
}

#[derive(Deserialize)]
struct PressReport {
    token: u32,
    point: [f64; 2],
    element: Option<Element>,
}

struct ObservedFrame {
    /// Distinguishes its report from those of other frames and of earlier inputs.
    token: u32,
    css_from_client: Transform2D<f64, Client, Css>,
}

/// The frames under a point, each with a listener for the next press.
pub struct PressObserver {
    frames: Vec<ObservedFrame>,
}

impl PressObserver {
    pub fn install(
        session: &mut Session,
        viewport: &Viewport,
        point: DevicePoint,
    ) -> Result<Self, CdpError> {
        session.binding_payloads.clear();
        let mut observer = Self { frames: Vec::new() };
        match observer.observe_frames(session, viewport, point) {
            // A frame that cannot be observed still accepts input.
            Err(error @ (CdpError::Rejected { .. } | CdpError::Navigated { .. })) => {
                tracing::debug!(%error, "cannot observe the press");
            }
            result => result?,
        }
        Ok(observer)
    }

    fn observe_frames(
        &mut self,
        session: &mut Session,
        viewport: &Viewport,
        point: DevicePoint,
    ) -> Result<(), CdpError> {
        let mut world = viewport.page.world.clone();
        let offset = viewport.page.visual_offset;
        let mut css_from_client = Transform2D::translation(-offset.x, -offset.y);
        while self.frames.len() < MAX_FRAME_DEPTH
            && let Some(client_from_css) = css_from_client.inverse()
        {
            let binding = json!({"name": BINDING_NAME, "executionContextName": WORLD_NAME});
            session.query::<Value>(&world.target, "Runtime.addBinding", binding)?;
            let token = fastrand::u32(..);
            self.frames.push(ObservedFrame { token, css_from_client });
            let client_point = client_from_css.transform_point(viewport.css_from_device(point));
            let arguments = [json!(token), json!(client_point.x), json!(client_point.y)];
            let Some(FramePlacement { origin, scale }) =
                session.call_function(&world, OBSERVE_PRESS_FUNCTION, &arguments)?
            else {
                break;
            };
            css_from_client = Transform2D::<f64, Client, Client>::scale(scale[0], scale[1])
                .then_translate(origin.into())
                .then(&css_from_client);
            world = create_child_world(session, &world)?;
        }
        Ok(())
    }

    /// Returns `None` if no frame reports the press.
    pub fn read_landing(&self, session: &mut Session, viewport: &Viewport) -> Option<Landing> {
        session.set_timeout(REPORT_TIMEOUT);
        loop {
            let mut payloads = session.binding_payloads.iter();
            if let Some(landing) = payloads.find_map(|text| self.parse_report(text, viewport)) {
                return Some(landing);
            }
            if let Err(error) = session.wait_for_message() {
                tracing::debug!(%error, "the page did not report the press");
                return None;
            }
        }
    }

    fn parse_report(&self, payload: &str, viewport: &Viewport) -> Option<Landing> {
        let report: PressReport = serde_json::from_str(payload).ok()?;
        let frame = self.frames.iter().find(|frame| frame.token == report.token)?;
        let point =
            viewport.device_from_css(frame.css_from_client.transform_point(report.point.into()));
        Some(Landing {
            point: (point * SUBPIXEL_COUNT).round() / SUBPIXEL_COUNT,
            element: report.element.as_ref().map(Element::label),
        })
    }
}

/// Creates the world of the child frame that [`OBSERVE_PRESS_FUNCTION`] found in `parent`.
fn create_child_world(session: &mut Session, parent: &World) -> Result<World, CdpError> {
    let parameters = json!({"expression": "frameOwner", "contextId": parent.context_id});
    let owner: Value = session.query(&parent.target, "Runtime.evaluate", parameters)?;
    let node = json!({"objectId": owner["result"]["objectId"]});
    let frame_id = session.read_frame_id(&parent.target, node)?;
    match session.create_world(parent.target.clone(), &frame_id) {
        // The frame is in another process.
        Err(CdpError::Rejected { .. }) => {
            let target = session.attach_frame(&frame_id)?;
            session.create_world(target, &frame_id)
        }
        result => result,
    }
}
