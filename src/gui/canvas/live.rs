//! The canvas of the device's live frame. Only its clicks reach a device, and only while armed.

use egui::{Align2, CornerRadius, CursorIcon, Stroke, StrokeKind, Ui, vec2};

use super::{Canvas, CanvasContent, DragHandle, build_area_shapes, camera::PanButton};
use crate::{
    action::Gesture,
    app::{DeviceCommand, Devices, LiveFrame, SendOrigin},
    device::{Input, InputReport},
    geometry::format_point,
    gui::{
        context::PanelContext,
        loader::FrameSource,
        panels::DeviceTab,
        theme,
        widgets::{self, Icon},
    },
    overlay::{Role, Shape},
};

pub fn live_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    if let Some(frame) = find_frame_ui(ui, ctx.app.devices()) {
        frame_ui(ui, ctx, frame);
    }
}

/// Returns the live frame, or says why there is none.
pub(super) fn find_frame_ui<'a>(ui: &mut Ui, devices: &'a Devices) -> Option<&'a LiveFrame> {
    if let Some(error) = devices.selection_error() {
        let description = widgets::to_sentence(&error.to_string());
        widgets::empty_state(ui, Icon::Unplug, "The device is disconnected", &description);
    } else if devices.selected().is_none() {
        let description = "Plug in an Android device with USB debugging on, or connect to a phone, a \
                           browser or an Aiden board in the Device view.";
        widgets::empty_state(ui, Icon::Smartphone, "No device is chosen", description);
    } else if let Some(frame) = devices.live_frame() {
        return Some(frame);
    } else if let Some(error) = devices.capture_error() {
        let description = widgets::to_sentence(&error.to_string());
        widgets::empty_state(ui, Icon::ScreenShareOff, "There is no image", &description);
    } else {
        widgets::empty_state(ui, Icon::Smartphone, "Waiting for the first image…", "");
    }
    None
}

fn frame_ui(ui: &mut Ui, ctx: &mut PanelContext, frame: &LiveFrame) {
    let devices = ctx.app.devices();
    let source = FrameSource::Live(frame.clone());
    let size = frame.size;
    let pan_button = if devices.is_armed() { PanButton::ExceptPrimary } else { PanButton::Any };
    let content = CanvasContent {
        pane: super::Pane::Primary,
        accessible_name: "Live image",
        source: Some(&source),
        size,
        pan_button,
    };
    let canvas = Canvas::show(ui, ctx, &content);

    let mut shapes = canvas.build_element_shapes(ctx, devices.live_elements());
    if let Some(tree) = devices.element_tree() {
        let clicked_point = canvas.clicked_point().filter(|_| !devices.is_armed());
        let form = &mut ctx.forms.element_tree;
        if let Some(index) = clicked_point.and_then(|point| tree.find_at(point)) {
            form.reveal(tree, index);
            ctx.forms.device.tab = DeviceTab::Elements;
        }
        let to_shape = |role, index: Option<usize>| {
            let element = &tree.nodes.get(index?)?.element;
            Some(Shape::rect(role, element.bounds, element.label()))
        };
        shapes.extend(to_shape(Role::Candidate, form.hovered_index.take()));
        let selected_index = form.selected_index(tree);
        let hover_shape = to_shape(Role::Candidate, selected_index);
        shapes.retain(|shape| Some(shape) != hover_shape.as_ref());
        shapes.extend(to_shape(Role::Target, selected_index));
    }
    if let Some(report) = ctx.app.last_send_report(SendOrigin::LiveView)
        && report.display.is_some_and(|display| display.size == size)
    {
        shapes.extend(build_report_shapes(report));
    }
    if let Some(point) = canvas.pointer_on_image() {
        ctx.forms.status_text.pointer_position = format!(
            "device pixel  {}    normalized  {}",
            format_point(point.floor(), 0),
            format_point(size.normalized_from_image(point), 0)
        );
    }
    if devices.is_armed() {
        shapes.extend(send_pointer_input(ctx, &canvas));
    }
    canvas.paint_overlay(ui, ctx, &shapes);
    if devices.is_armed() {
        paint_armed_border(ui, ctx, canvas.response.rect);
    }
}

fn build_report_shapes(report: &InputReport) -> Vec<Shape> {
    let mut shapes: Vec<_> = build_area_shapes(&report.diff.areas).collect();
    let sent_point = report.plan.as_ref().and_then(|plan| plan.points.first());
    if let Some(point) = report.landing.as_ref().map(|landing| &landing.point).or(sent_point) {
        shapes.push(Shape::point(
            Role::Executed,
            point.cast_unit(),
            report.outcome.label().to_lowercase(),
        ));
    }
    shapes
}

/// Sends a click as a press, and a drag as a swipe. Returns the arrow of a drag in progress.
fn send_pointer_input(ctx: &mut PanelContext, canvas: &Canvas) -> Option<Shape> {
    let response = &canvas.response;
    if response.hovered() {
        response.ctx.set_cursor_icon(CursorIcon::Crosshair);
    }
    if let Some(start) = canvas.drag_start() {
        ctx.forms.drag_handle = Some(DragHandle::Corner { anchor: start });
    }
    let endpoints = match (ctx.forms.drag_handle, canvas.pointer()) {
        (Some(DragHandle::Corner { anchor }), Some(pointer)) => Some([anchor, pointer]),
        _ => None,
    };
    if !response.dragged() {
        ctx.forms.drag_handle = None;
    }
    if let Some(point) = canvas.clicked_point() {
        ctx.send(DeviceCommand::SendLive(Input::press(
            ctx.forms.device.click_gesture,
            point.floor(),
        )));
    } else if response.drag_stopped()
        && let Some(endpoints) = endpoints
    {
        ctx.send(DeviceCommand::SendLive(Input::stroke(Gesture::Swipe, endpoints, None)));
    }
    endpoints.map(|endpoints| Shape::Arrow(Role::Converted, endpoints.into()))
}

fn paint_armed_border(ui: &Ui, ctx: &PanelContext, rect: egui::Rect) {
    let painter = ui.painter();
    let galley = painter.layout_no_wrap(
        "Armed: a click taps the device. Esc disarms.".into(),
        theme::strong_font(theme::BODY_FONT_SIZE),
        ctx.tokens.on_primary,
    );
    let label_rect =
        Align2::CENTER_TOP.anchor_size(rect.center_top(), galley.size() + vec2(24.0, 10.0));
    painter.rect_stroke(rect, 0, Stroke::new(3.0, ctx.tokens.armed), StrokeKind::Inside);
    painter.rect_filled(label_rect, CornerRadius { sw: 6, se: 6, nw: 0, ne: 0 }, ctx.tokens.armed);
    painter.galley(label_rect.center() - galley.size() / 2.0, galley, ctx.tokens.on_primary);
}
