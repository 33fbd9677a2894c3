//! The legend below the canvas.

use egui::{Label, Sense, Ui, vec2};

use super::{from_egui_point, paint};
use crate::{
    action::Gesture,
    geometry::{Point, Vector},
    gui::{context::PanelContext, state::Toggle, widgets},
    overlay::{self, Role, Screen, Shape, Stroke},
};

const ROLES: [Role; 6] =
    [Role::Predicted, Role::Converted, Role::Executed, Role::Target, Role::Candidate, Role::Other];

/// Lists the roles that `shapes` have a marker or a target for.
pub fn legend_ui(ui: &mut Ui, ctx: &PanelContext, shapes: &[Shape]) {
    let is_drawn = |role: &Role| {
        let mut shapes = shapes.iter().filter(|shape| shape.role() == *role);
        shapes.any(|shape| *role == Role::Target || matches!(shape, Shape::Marker(..)))
    };
    ui.set_clip_rect(ui.max_rect());
    ui.horizontal_centered(|ui| {
        for role in ROLES.into_iter().filter(is_drawn) {
            let (rect, _) = ui.allocate_exact_size(vec2(20.0, 20.0), Sense::hover());
            let center = from_egui_point(rect.center());
            paint::paint_legend_symbol(
                ui.painter(),
                &build_symbol(role, center),
                center,
                ctx.tokens.role_color(role),
            );
            ui.add(Label::new(widgets::small_text(role.label()).weak()).extend());
            ui.add_space(6.0);
        }
        if ctx.state.is_enabled(Toggle::Heatmap) {
            let text = "click likelihood: dark is low, red is high, yellow is highest";
            ui.add(Label::new(widgets::small_text(text).weak()).truncate());
        }
    });
}

fn build_symbol(role: Role, center: Point<Screen>) -> Vec<Stroke> {
    if role != Role::Target {
        return overlay::build_marker(role, center, Gesture::Tap, overlay::MIN_OPENING);
    }
    let offsets = [[-9.0, -6.0], [9.0, -6.0], [9.0, 6.0], [-9.0, 6.0]];
    vec![Stroke::Polygon(role, offsets.map(|offset| center + Vector::from(offset)).into(), 2.0)]
}
