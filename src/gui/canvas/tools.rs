//! What clicks and drags on a step's screenshot do.

use egui::CursorIcon;

use super::Canvas;
use crate::{
    analysis::ScoredStep,
    app::{
        DeviceCommand, Edit, Navigation,
        workflow::{PointChoice, SendOptions},
    },
    geometry::{Crop, Image, Point, Rect, Size, Space, Target, format_point},
    gui::{
        command::Command,
        context::PanelContext,
        state::{Tool, View},
    },
    model::Element,
    overlay::{Role, Shape},
};

/// Maximum distance, in points, from a corner at which a drag resizes a box.
const HANDLE_RADIUS: f64 = 9.0;
/// A drag that gives a box with a shorter side, in pixels, is ignored.
const MIN_BOX_SIDE: f64 = 2.0;
/// A model space narrower than this, such as fractions or percent, is written with decimals.
const MIN_INTEGER_SPACE_WIDTH: f64 = 200.0;

/// What a drag started on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DragHandle {
    /// The corner opposite `anchor`, which stays fixed.
    Corner {
        anchor: Point<Image>,
    },
    Interior {
        rect: Rect<Image>,
        start: Point<Image>,
    },
}

impl DragHandle {
    fn hit_test(point: Point<Image>, existing: Option<Rect<Image>>, radius: f64) -> Self {
        let Some(rect) = existing else { return Self::Corner { anchor: point } };
        let corners = list_corners(rect);
        match corners.iter().position(|corner| corner.distance_to(point) <= radius) {
            Some(index) => Self::Corner { anchor: corners[(index + 2) % corners.len()] },
            None if rect.contains(point) => Self::Interior { rect, start: point },
            None => Self::Corner { anchor: point },
        }
    }

    /// The box that results with the pointer at `pointer`, within an image of `size`.
    fn to_rect(self, pointer: Point<Image>, size: Size) -> Rect<Image> {
        let bounds = size.rect();
        match self {
            Self::Corner { anchor } => Rect::from_points(
                [anchor, pointer].map(|point| point.clamp(bounds.min, bounds.max)),
            )
            .round(),
            Self::Interior { rect, start } => {
                let translation = (pointer - start).round();
                rect.translate(translation.min(bounds.max - rect.max).max(bounds.min - rect.min))
            }
        }
    }
}

/// Clockwise from the top left.
fn list_corners(Rect { min, max }: Rect<Image>) -> [Point<Image>; 4] {
    [min, Point::new(max.x, min.y), max, Point::new(min.x, max.y)]
}

/// Formats `point` in the step's coordinate space, as the model would give it.
pub fn format_model_point(scored_step: &ScoredStep, point: Point<Image>) -> Option<String> {
    let mapping = scored_step.mapping?;
    let decimals = if mapping.model_size()[0] < MIN_INTEGER_SPACE_WIDTH { 4 } else { 0 };
    Some(format_point(mapping.model_from_image(point), decimals))
}

/// Handles the pointer for the selected tool, and returns the shapes of a box being edited.
pub fn apply_tool(ctx: &mut PanelContext, canvas: &Canvas, scored_step: &ScoredStep) -> Vec<Shape> {
    let step = &*scored_step.step;
    let tool = ctx.state.tool;
    if canvas.response.hovered() {
        canvas.response.ctx.set_cursor_icon(match tool {
            Tool::Pan if canvas.response.dragged() => CursorIcon::Grabbing,
            Tool::Pan => CursorIcon::Grab,
            _ => CursorIcon::Crosshair,
        });
    }
    // Without a size the frame is a placeholder, and a position on it has no meaning.
    if step.size.is_none() && tool != Tool::TargetElement {
        return Vec::new();
    }
    match (tool, canvas.clicked_point()) {
        (Tool::TargetPoint | Tool::TargetBox, Some(point)) => {
            pick_target(ctx, canvas, scored_step, point.round())
        }
        (Tool::TargetElement, Some(point)) => {
            if let Some(element) = Element::find_at(step.elements(), point) {
                ctx.send(Edit::SetTarget(Some(Target::from_box(element.bounds))));
            }
        }
        (Tool::CustomPoint, Some(point)) => set_custom_point(ctx, scored_step, point),
        (Tool::TargetBox, _) => {
            let existing = match &step.target {
                None | Some(Target::Point(_)) => None,
                Some(target) => {
                    target.bounds(canvas.pointer().unwrap_or_default(), canvas.view.size)
                }
            };
            let create_edit = |rect| Edit::SetTarget(Some(Target::from_box(rect)));
            return drag_box(ctx, canvas, existing, Role::Target, create_edit);
        }
        (Tool::ActiveArea, _) => {
            let space = scored_step.resolved_space.space;
            let scope = ctx.app.space_scope();
            let create_edit = |rect: Rect<Image>| {
                let crop = Crop {
                    origin: rect.min,
                    size: Size::new(rect.width() as u32, rect.height() as u32),
                };
                Edit::SetSpace(scope, Some(Space { crop: Some(crop), ..space }))
            };
            return drag_box(ctx, canvas, space.crop.map(Crop::rect), Role::Area, create_edit);
        }
        _ => {}
    }
    Vec::new()
}

/// Selects the control at `point`, or with Shift the point itself.
fn pick_target(
    ctx: &mut PanelContext,
    canvas: &Canvas,
    scored_step: &ScoredStep,
    point: Point<Image>,
) {
    if canvas.response.ctx.input(|input| input.modifiers.shift) {
        ctx.send(Edit::SetTarget(Some(Target::Point(point))));
    } else {
        ctx.send(Edit::PickTarget(point));
    }
    if ctx.state.view != View::Calibrate {
        // The box tool shows the handles that adjust the result.
        ctx.send(Command::SelectTool(Tool::TargetBox));
    } else if scored_step.step.target.is_none()
        && !scored_step.step.action.points.is_empty()
        && let Some(index) = ctx.app.list_proposed_steps().next()
    {
        ctx.send(Navigation::Step(index));
    }
}

fn set_custom_point(ctx: &mut PanelContext, scored_step: &ScoredStep, point: Point<Image>) {
    ctx.forms.step.custom_point = format_point(point, 0);
    ctx.send(DeviceCommand::SetSendOptions(SendOptions {
        point: PointChoice::Custom,
        custom_point: Some(point.round()),
        ..ctx.app.devices().send_options()
    }));
    let steps = &ctx.app.scored_run().run.steps;
    let has_recorded_response =
        ctx.app.selected_index().is_some_and(|index| steps[index].is_attempted);
    if !has_recorded_response
        && scored_step.step.target.is_none()
        && let Some(model_point) = format_model_point(scored_step, point)
    {
        ctx.send(Edit::SetClickedPoint(format!("({model_point})")));
    }
}

/// Draws a new box, or moves or resizes the `existing` one.
fn drag_box(
    ctx: &mut PanelContext,
    canvas: &Canvas,
    existing: Option<Rect<Image>>,
    role: Role,
    create_edit: impl FnOnce(Rect<Image>) -> Edit,
) -> Vec<Shape> {
    if let Some(start) = canvas.drag_start() {
        ctx.forms.drag_handle =
            Some(DragHandle::hit_test(start, existing, HANDLE_RADIUS / canvas.view.scale));
    }
    let dragged_rect = match (ctx.forms.drag_handle, canvas.pointer()) {
        (Some(handle), Some(pointer)) => Some(handle.to_rect(pointer, canvas.view.size)),
        _ => None,
    };
    if !canvas.response.dragged() {
        ctx.forms.drag_handle = None;
    }
    if canvas.response.drag_stopped()
        && let Some(rect) = dragged_rect
        && rect.width().min(rect.height()) >= MIN_BOX_SIDE
    {
        ctx.send(create_edit(rect));
    }

    let corners = dragged_rect.or(existing).into_iter().flat_map(list_corners);
    let mut shapes: Vec<_> = corners.map(|corner| Shape::point(role, corner, "")).collect();
    if let Some(rect) = dragged_rect {
        shapes.push(Shape::rect(role, rect, format!("{}×{}", rect.width(), rect.height())));
    }
    shapes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::rect_from_corners;

    const IMAGE_SIZE: Size = Size::new(200, 100);

    fn drag(start: [f64; 2], end: [f64; 2]) -> Rect<Image> {
        let existing = rect_from_corners([20.0, 20.0, 60.0, 50.0]);
        DragHandle::hit_test(start.into(), Some(existing), 3.0).to_rect(end.into(), IMAGE_SIZE)
    }

    #[test]
    fn dragging_a_corner_keeps_the_opposite_one() {
        assert_eq!(drag([59.0, 21.0], [80.0, 10.0]), rect_from_corners([20.0, 10.0, 80.0, 50.0]));
    }

    #[test]
    fn moved_box_stops_at_the_image_edge() {
        assert_eq!(
            drag([40.0, 35.0], [500.0, 35.0]),
            rect_from_corners([160.0, 20.0, 200.0, 50.0])
        );
    }

    #[test]
    fn dragging_outside_the_box_draws_a_new_one() {
        assert_eq!(
            drag([100.0, 60.0], [120.0, 400.0]),
            rect_from_corners([100.0, 60.0, 120.0, 100.0])
        );
    }
}
