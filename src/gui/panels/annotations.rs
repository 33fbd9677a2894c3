//! The operator's target and note.

use egui::Ui;

use crate::{
    app::Edit,
    geometry::{Point, Target, rect_from_corners},
    gui::{
        command::{Command, Field},
        context::PanelContext,
        forms::parse_numbers,
        state::Tool,
        widgets::{self, Icon},
    },
    model::{Provenance, Step},
};

pub fn annotations_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    ui.horizontal_wrapped(|ui| target_buttons_ui(ui, ctx, step));
    target_field_ui(ui, ctx);
    let mut note = step.metadata().note.clone().unwrap_or_default();
    if widgets::text_area(ui, &mut note, "Note", "Note", 1).changed() {
        ctx.send(Edit::SetNote(note));
    }
    if step.origin.provenance != Provenance::Trace {
        ctx.on_click(widgets::button(ui, Icon::Trash2, "Delete this step"), || Edit::DeleteStep);
    }
}

fn target_buttons_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    ctx.on_click(widgets::button(ui, Icon::Target, "Target"), || {
        Command::SelectTool(Tool::TargetPoint)
    });
    ctx.on_click(widgets::button(ui, Icon::SquareDashed, "Box"), || {
        Command::SelectTool(Tool::TargetBox)
    });
    if step.image.is_some() {
        super::send::record_touch_ui(ui, ctx);
    }
    let label = "The element is not on the screen";
    let absent_toggle =
        widgets::icon_toggle(ui, Icon::Ban, label, step.target == Some(Target::Absent));
    ctx.on_click(absent_toggle.on_hover_text(label), || Edit::SetTarget(Some(Target::Absent)));
    let annotation = ctx.app.scored_run().annotations.get(step.id);
    if annotation.is_some_and(|annotation| annotation.target.is_some()) {
        ctx.on_click(widgets::icon_button(ui, Icon::Trash2, "Remove your target"), || {
            Edit::SetTarget(None)
        });
    }
}

fn target_field_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let placeholder = "Or type x, y or x1, y1, x2, y2";
    let field = widgets::text_field(
        ui,
        &mut ctx.forms.step.target,
        Field::Target.name(),
        placeholder,
        f32::INFINITY,
    );
    if widgets::is_submitted(&field) {
        let text = std::mem::take(&mut ctx.forms.step.target);
        let target = parse_target(&text);
        ctx.forms.step.is_target_invalid = target.is_none() && !text.trim().is_empty();
        if target.is_some() {
            ctx.send(Edit::SetTarget(target));
        }
    }
    if ctx.forms.step.is_target_invalid {
        widgets::warning(ui, "A target is two numbers, or a top left and a bottom right corner.");
    }
}

fn parse_target(text: &str) -> Option<Target> {
    match *parse_numbers(text)? {
        [x, y] => Some(Target::Point(Point::new(x, y))),
        [x1, y1, x2, y2] if x1 <= x2 && y1 <= y2 => {
            Some(Target::from_box(rect_from_corners([x1, y1, x2, y2])))
        }
        _ => None,
    }
}
