//! The canvas's zoom and pan.

use egui::{PointerButton, Response};

use super::from_egui_point;
use crate::{
    geometry::{Image, Point, Rect, Size, Vector},
    gui::state::{Zoom, ZoomRequest},
    overlay::View,
};

/// The space around a fitted image, in points.
const FIT_MARGIN: f64 = 14.0;
const MIN_FIT_SIDE: f64 = 16.0;
const MAX_FIT_SCALE: f64 = 2.0;
const MAX_SCALE: f64 = 48.0;
/// The scroll distance, in points, that multiplies the scale by e.
const SCROLL_ZOOM_DISTANCE: f32 = 180.0;

/// The buttons that pan when dragged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PanButton {
    Any,
    /// A primary drag belongs to a tool.
    ExceptPrimary,
}

#[derive(Clone, Copy)]
struct Transform {
    /// Points for each image pixel.
    scale: f64,
    /// The image pixel at the center of the canvas.
    center: Point<Image>,
}

#[derive(Default)]
pub struct Camera {
    /// `None` while the image is fitted.
    transform: Option<Transform>,
    image_size: Option<Size>,
    last_zoom_request_id: u64,
    /// What is centered when a zoom request leaves the fitted view.
    pub focus_point: Option<Point<Image>>,
}

/// The size, in physical pixels, that is available to a fitted image.
pub fn compute_fit_size(response: &Response) -> Size {
    let pixels_per_point = f64::from(response.ctx.pixels_per_point());
    let to_pixels = |side: f32| {
        ((f64::from(side) - 2.0 * FIT_MARGIN) * pixels_per_point).max(MIN_FIT_SIDE) as u32
    };
    Size::new(to_pixels(response.rect.width()), to_pixels(response.rect.height()))
}

impl Camera {
    /// Applies a new zoom request and the pointer's input, and returns the resulting view.
    pub fn update(
        &mut self,
        response: &Response,
        size: Size,
        request: ZoomRequest,
        pan_button: PanButton,
    ) -> View {
        let visible =
            Rect::new(from_egui_point(response.rect.min), from_egui_point(response.rect.max));
        let pixels_per_point = f64::from(response.ctx.pixels_per_point());
        let fitted_width = f64::from(size.scaled_to_fit(compute_fit_size(response)).width());
        let fit_scale =
            (fitted_width / f64::from(size.width()) / pixels_per_point).min(MAX_FIT_SCALE);
        let fitted = Transform { scale: fit_scale, center: size.rect().center() };

        if self.image_size.replace(size) != Some(size) {
            self.transform = None;
        }
        if self.last_zoom_request_id != request.id {
            self.last_zoom_request_id = request.id;
            let current_center = self.transform.map(|transform| transform.center);
            let center = current_center.or(self.focus_point).unwrap_or(fitted.center);
            self.transform = match request.zoom {
                Zoom::Fit => None,
                Zoom::ActualSize => Some(Transform { scale: 1.0 / pixels_per_point, center }),
            };
        }
        self.apply_pointer_input(response, fitted, pan_button);
        if let Some(transform) = &mut self.transform {
            transform.center = transform.center.clamp(Point::origin(), size.rect().max);
        }

        let Transform { scale, center } = self.transform.unwrap_or(fitted);
        let origin = visible.center() - center.to_vector().cast_unit() * scale;
        // On whole physical pixels, a fitted image is not resampled a second time.
        let origin = (origin * pixels_per_point).round() / pixels_per_point;
        View { size, scale, origin, viewport: visible }
    }

    fn apply_pointer_input(
        &mut self,
        response: &Response,
        fitted: Transform,
        pan_button: PanButton,
    ) {
        let current = self.transform.unwrap_or(fitted);
        let zoom_factor = response.ctx.input(|input| {
            f64::from(
                input.zoom_delta() * (input.smooth_scroll_delta().y / SCROLL_ZOOM_DISTANCE).exp(),
            )
        });
        let is_panning = response.dragged_by(PointerButton::Middle)
            || response.dragged_by(PointerButton::Secondary)
            || pan_button == PanButton::Any && response.dragged();
        if zoom_factor != 1.0
            && let Some(pointer) = response.hover_pos()
        {
            let min_scale = fitted.scale.min(1.0 / f64::from(response.ctx.pixels_per_point()));
            let scale = (current.scale * zoom_factor).clamp(min_scale, MAX_SCALE);
            // The pixel under the pointer stays there.
            let offset: Vector<Image> =
                (from_egui_point(pointer) - from_egui_point(response.rect.center())).cast_unit();
            let center = current.center + offset / current.scale - offset / scale;
            self.transform = (scale != fitted.scale).then_some(Transform { scale, center });
        } else if is_panning {
            let delta = from_egui_point(response.drag_delta().to_pos2()).to_vector().cast_unit();
            self.transform =
                Some(Transform { center: current.center - delta / current.scale, ..current });
        }
    }
}
