//! The screenshot, with its overlay.

mod banner;
mod camera;
mod inset;
mod legend;
mod live;
mod live_pane;
mod paint;
mod screen_pair;
mod side_by_side;
mod step;
mod toolbar;
mod tools;

pub use camera::Camera;
use egui::{PointerButton, Pos2, Response, Sense, Ui, WidgetInfo};
pub use live::live_ui;
pub use paint::{from_egui_rect, paint_crop, paint_tag, paint_unlabeled_shapes, request_crop};
pub use screen_pair::screen_pair_ui;
pub use side_by_side::side_by_side_ui;
pub use step::step_ui;
pub use tools::DragHandle;

use self::camera::PanButton;
use super::{context::PanelContext, loader::FrameSource, state::Toggle};
use crate::{
    geometry::{Image, Point, Rect, Size},
    model::{Element, Step},
    overlay::{Role, Screen, Shape, View},
    support::ImageSource,
};

const MAX_DRAWN_ELEMENTS: usize = 600;
const MAX_DRAWN_CHANGED_AREAS: usize = 100;
const CHANGED_AREA_PADDING: f64 = 3.0;

fn build_area_shapes(areas: &[Rect<Image>]) -> impl Iterator<Item = Shape> {
    let outline = |area: &Rect<Image>| area.inflate(CHANGED_AREA_PADDING, CHANGED_AREA_PADDING);
    areas
        .iter()
        .take(MAX_DRAWN_CHANGED_AREAS)
        .map(move |area| Shape::rect(Role::Area, outline(area), ""))
}

/// A marker on the first of the touched `points`, and an arrow along them.
fn build_input_shapes(points: &[Point<Image>]) -> impl Iterator<Item = Shape> + use<> {
    let marker = points.first().map(|point| Shape::point(Role::Converted, *point, ""));
    let arrow =
        (points.first() != points.last()).then(|| Shape::Arrow(Role::Converted, points.into()));
    marker.into_iter().chain(arrow)
}

fn to_egui_point(point: Point<Screen>) -> Pos2 {
    Pos2::new(point.x as f32, point.y as f32)
}

fn from_egui_point(point: Pos2) -> Point<Screen> {
    Point::new(point.x.into(), point.y.into())
}

fn to_egui_rect(rect: Rect<Screen>) -> egui::Rect {
    egui::Rect::from_min_max(to_egui_point(rect.min), to_egui_point(rect.max))
}

/// The screenshot of `step`, or the one after it if none was stored before it.
pub fn find_shown_image(step: &Step) -> Option<&ImageSource> {
    step.image.as_ref().or(step.metadata().image_after.as_ref())
}

/// Which of two canvases that are side by side. Each has its own camera.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pane {
    Primary,
    Secondary,
}

struct CanvasContent<'a> {
    accessible_name: &'a str,
    /// `None` shows an empty frame.
    source: Option<&'a FrameSource>,
    size: Size,
    pan_button: PanButton,
    pane: Pane,
}

/// A canvas whose image has been painted.
struct Canvas<'a> {
    response: Response,
    source: Option<&'a FrameSource>,
    view: View,
    /// The size, in physical pixels, that a fitted image is shrunk to.
    fit_size: Size,
    has_exif_orientation: bool,
}

impl<'a> Canvas<'a> {
    /// Allocates the rest of `ui`, moves the camera, and paints the image.
    fn show(ui: &mut Ui, ctx: &mut PanelContext, content: &CanvasContent<'a>) -> Self {
        let CanvasContent { accessible_name, source, size, pan_button, pane } = *content;
        let (rect, response) =
            ui.allocate_exact_size(ui.available_size(), Sense::CLICK | Sense::DRAG);
        response.widget_info(|| WidgetInfo::labeled(egui::Role::Image, true, accessible_name));
        let camera = match pane {
            Pane::Primary => &mut ctx.forms.camera,
            Pane::Secondary => &mut ctx.forms.secondary_camera,
        };
        let view = camera.update(&response, size, ctx.state.zoom_request, pan_button);
        let fit_size = camera::compute_fit_size(&response);
        let zoom_percent = view.scale * f64::from(ui.pixels_per_point()) * 100.0;
        ctx.forms.status_text.size_and_zoom = format!("{size}    {zoom_percent:.0}%");
        let texture = paint::paint_image(&ui.painter_at(rect), ctx, source, &view, fit_size, pane);
        let has_exif_orientation = texture.is_some_and(|texture| texture.has_exif_orientation);
        // The magnifier addresses pixels at full size, which a video frame does not have.
        let source = source.filter(|source| !source.is_video());
        Self { response, source, view, fit_size, has_exif_orientation }
    }

    /// The pointer's position, which may be outside the image.
    fn pointer(&self) -> Option<Point<Image>> {
        let position = self.response.interact_pointer_pos().or(self.response.hover_pos())?;
        Some(self.view.image_from_screen(from_egui_point(position)))
    }

    fn pointer_on_image(&self) -> Option<Point<Image>> {
        self.pointer().filter(|point| self.view.size.contains(*point))
    }

    fn clicked_point(&self) -> Option<Point<Image>> {
        if self.response.clicked() { self.pointer_on_image() } else { None }
    }

    /// Where the primary button was pressed, in the frame in which that became a drag.
    fn drag_start(&self) -> Option<Point<Image>> {
        if !self.response.drag_started_by(PointerButton::Primary) {
            return None;
        }
        let origin = self.response.ctx.input(|input| input.pointer.press_origin())?;
        Some(self.view.image_from_screen(from_egui_point(origin)))
    }

    /// The boxes of the clickable elements, and the labeled box of the one under the pointer.
    fn build_element_shapes(&self, ctx: &PanelContext, elements: &[Element]) -> Vec<Shape> {
        let mut shapes = Vec::new();
        if ctx.state.is_enabled(Toggle::Elements) {
            let clickable =
                elements.iter().filter(|element| element.clickable).take(MAX_DRAWN_ELEMENTS);
            shapes.extend(clickable.map(|element| Shape::rect(Role::Element, element.bounds, "")));
        }
        if let Some(element) = self.pointer().and_then(|point| Element::find_at(elements, point)) {
            shapes.push(Shape::rect(Role::Candidate, element.bounds, element.label()));
        }
        shapes
    }

    fn paint_heatmap(&self, ui: &Ui, ctx: &mut PanelContext) {
        let Some(heatmap) = ctx.app.heatmap() else { return };
        let textures = ctx.textures.heatmap.get_or_upload(ui.ctx(), heatmap, [Some(&**heatmap)]);
        let rect = self.view.screen_rect(self.view.size.rect());
        for texture in textures.iter().flatten() {
            paint::paint_texture(&ui.painter_at(self.response.rect), texture, rect);
        }
    }

    fn paint_overlay(&self, ui: &Ui, ctx: &mut PanelContext, shapes: &[Shape]) {
        let painter = ui.painter_at(self.response.rect);
        paint::paint_shapes(&painter, shapes, &self.view);
        if ctx.state.is_enabled(Toggle::Magnifier)
            && let Some(point) = self.pointer_on_image()
        {
            paint::paint_magnifier(&painter, ctx, self.source, shapes, &self.view, point);
        }
    }
}
