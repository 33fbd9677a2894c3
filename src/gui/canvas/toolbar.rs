//! The tools and toggles above the canvas.

use egui::{Label, RichText, Ui};

use crate::{
    gui::{
        command::Command,
        context::PanelContext,
        menu_items::{self, MenuItem},
        state::{Toggle, Tool, View},
        widgets::{self, Icon},
    },
    model::Step,
};

pub fn toolbar_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    ui.spacing_mut().item_spacing.x = 2.0;
    widgets::split_row(
        ui,
        ctx,
        |ui, ctx| tools_ui(ui, ctx, step),
        |ui, ctx| toggles_ui(ui, ctx, step),
    );
}

fn tools_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    item_button_ui(ui, ctx, Icon::Hand, &menu_items::PAN_TOOL);
    item_button_ui(ui, ctx, Icon::Target, &menu_items::TARGET_POINT_TOOL);
    item_button_ui(ui, ctx, Icon::SquareDashed, &menu_items::TARGET_BOX_TOOL);
    if !step.elements().is_empty() {
        item_button_ui(ui, ctx, Icon::SquareMousePointer, &menu_items::TARGET_ELEMENT_TOOL);
    }
    item_button_ui(ui, ctx, Icon::Crosshair, &menu_items::CUSTOM_POINT_TOOL);
    item_button_ui(ui, ctx, Icon::Crop, &menu_items::ACTIVE_AREA_TOOL);
    ui.add_space(8.0);
    let instruction = match ctx.state.tool {
        Tool::Pan => "",
        Tool::TargetPoint => "Click the right control",
        Tool::TargetBox => "Click a control, or drag a box or a corner",
        Tool::TargetElement => "Click the right element",
        Tool::CustomPoint => "Click a point",
        Tool::ActiveArea => "Drag the active area",
    };
    ui.add(Label::new(RichText::new(instruction).color(ctx.tokens.accent)).truncate());
}

/// Laid out from right to left.
fn toggles_ui(ui: &mut Ui, ctx: &mut PanelContext, step: &Step) {
    item_button_ui(ui, ctx, Icon::Scan, &menu_items::ZOOM_TO_FIT);
    item_button_ui(ui, ctx, Icon::ZoomIn, &menu_items::MAGNIFIER);
    item_button_ui(ui, ctx, Icon::PictureInPicture2, &menu_items::INSET);
    item_button_ui(ui, ctx, Icon::Waypoints, &menu_items::CANDIDATES);
    if step.image.is_some() {
        item_button_ui(ui, ctx, Icon::Flame, &menu_items::HEATMAP);
    }
    if !step.elements().is_empty() {
        item_button_ui(ui, ctx, Icon::LayoutPanelTop, &menu_items::ELEMENT_BOXES);
    }
    if ctx.state.view == View::Inspect {
        item_button_ui(ui, ctx, Icon::MonitorSmartphone, &menu_items::LIVE_SCREEN);
    }
    ui.add_space(6.0);
    if step.image.is_some() && step.metadata().image_after.is_some() {
        let shows_after = ctx.state.is_enabled(Toggle::AfterImage);
        for (label, is_selected) in [("After", shows_after), ("Before", !shows_after)] {
            if ui.selectable_label(is_selected, label).clicked() && !is_selected {
                ctx.send(Command::Toggle(Toggle::AfterImage));
            }
        }
    }
}

fn item_button_ui(ui: &mut Ui, ctx: &mut PanelContext, icon: Icon, item: &MenuItem) {
    let button = widgets::icon_toggle(ui, icon, item.label, item.is_selected(ctx));
    let tooltip = format!("{} ({})", item.label, item.format_shortcut(ui.ctx()));
    ctx.on_click(button.on_hover_text(tooltip), item.create_command);
}
