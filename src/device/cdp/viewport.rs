//! Relates a page's CSS pixels to the pixels of its capture.

use serde::Deserialize;
use serde_json::json;

use super::{
    CdpError,
    session::{Session, Target, World},
};
use crate::{
    device::DevicePoint,
    geometry::{Device, Point, Size, SizeError, Vector},
};

const READ_WINDOW_FUNCTION: &str = "() => ({
    title: document.title,
    url: location.href,
    isHidden: document.hidden,
    innerSize: [innerWidth, innerHeight],
})";

/// CSS pixels from the corner of the visual viewport, as `Input.dispatchMouseEvent` takes them.
#[derive(Clone, Copy, Debug)]
pub enum Css {}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowState {
    pub title: String,
    pub url: String,
    pub is_hidden: bool,
    /// The layout viewport in CSS pixels, with its scrollbars.
    pub inner_size: [f64; 2],
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LayoutMetrics {
    css_layout_viewport: ClientSize,
    css_visual_viewport: VisualViewport,
    /// In layout pixels.
    visual_viewport: ClientSize,
}

/// It excludes scrollbars.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientSize {
    client_width: f64,
    client_height: f64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VisualViewport {
    #[serde(flatten)]
    size: ClientSize,
    offset_x: f64,
    offset_y: f64,
    scale: f64,
    zoom: Option<f64>,
}

/// Everything that determines the size of a capture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ViewportMetrics {
    /// The area that a capture shows. It is `innerWidth` by `innerHeight`, unless pinch-zoomed.
    visible_size: Vector<Css>,
    /// The pinch zoom, or the factor that fits a page to a mobile screen.
    page_scale: f64,
    browser_zoom: f64,
    /// Layout pixels per CSS pixel. It follows the real device scale, not an emulated one.
    pub layout_scale: f64,
}

impl ViewportMetrics {
    /// The size of a capture. With a fractional scale, it may be one pixel off.
    pub fn compute_capture_size(&self) -> Result<Size, SizeError> {
        let size = (self.visible_size * self.page_scale * self.layout_scale).round();
        Size::checked(size.x, size.y)
    }
}

/// A tab's main frame at one moment.
#[derive(Debug)]
pub struct PageState {
    pub world: World,
    pub window: WindowState,
    pub metrics: ViewportMetrics,
    /// The corner of the visual viewport within the layout viewport.
    pub visual_offset: Vector<Css>,
}

impl PageState {
    pub fn read(session: &mut Session) -> Result<Self, CdpError> {
        let world = session.create_main_world()?;
        let window: WindowState = session.call_function(&world, READ_WINDOW_FUNCTION, &[])?;
        let layout: LayoutMetrics =
            session.query(&Target::Tab, "Page.getLayoutMetrics", json!({}))?;
        let to_vector = |size: &ClientSize| Vector::new(size.client_width, size.client_height);
        let visual = layout.css_visual_viewport;
        let scrollbar_size =
            Vector::from(window.inner_size) - to_vector(&layout.css_layout_viewport);
        let metrics = ViewportMetrics {
            visible_size: to_vector(&visual.size) + scrollbar_size / visual.scale,
            page_scale: visual.scale,
            browser_zoom: visual.zoom.unwrap_or(1.0),
            layout_scale: layout.visual_viewport.client_width / visual.size.client_width,
        };
        let visual_offset = Vector::new(visual.offset_x, visual.offset_y);
        Ok(Self { world, window, metrics, visual_offset })
    }
}

/// A page, and the size of its capture.
#[derive(Debug)]
pub struct Viewport {
    pub page: PageState,
    pub capture_size: Size,
}

impl Viewport {
    /// Capture pixels per CSS pixel. `devicePixelRatio` differs from it under emulation.
    pub fn capture_scale(&self) -> f64 {
        f64::from(self.capture_size.width()) / self.page.metrics.visible_size.x
    }

    pub fn css_from_device(&self, point: DevicePoint) -> Point<Css> {
        point.cast_unit() / self.capture_scale()
    }

    pub fn device_from_css(&self, point: Point<Css>) -> DevicePoint {
        point.cast_unit() * self.capture_scale()
    }

    /// The wheel delta that scrolls by `delta`. Unlike points, wheel deltas ignore every zoom.
    pub fn wheel_from_device(&self, delta: Vector<Device>) -> [f64; 2] {
        let ViewportMetrics { page_scale, browser_zoom, .. } = self.page.metrics;
        (delta / self.capture_scale() * page_scale * browser_zoom).to_array()
    }
}
