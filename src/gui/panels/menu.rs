//! The top bar: the menus, the view tabs and the selected device.

use egui::{Align, Button, Label, Layout, MenuBar, RichText, Ui};

use super::recent::recent_runs_ui;
use crate::gui::{
    context::PanelContext,
    menu_items::{self, MenuItem},
    state::View,
    widgets::{self, Icon},
};

pub fn menu_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    MenuBar::new().ui(ui, |ui| {
        ui.spacing_mut().button_padding.x = 7.0;
        ui.spacing_mut().item_spacing.x = 2.0;
        ui.menu_button("File", |ui| file_menu_ui(ui, ctx));
        ui.menu_button("Edit", |ui| {
            items_ui(ui, ctx, menu_items::EDIT);
            ui.separator();
            items_ui(ui, ctx, menu_items::TOOLS);
        });
        ui.menu_button("View", |ui| view_menu_ui(ui, ctx));
        ui.menu_button("Go", |ui| items_ui(ui, ctx, menu_items::NAVIGATION));
        ui.menu_button("Help", |ui| items_ui(ui, ctx, menu_items::HELP));
        ui.add_space(18.0);
        ui.spacing_mut().button_padding.x = 12.0;
        for item in menu_items::VIEWS {
            let tab =
                ui.add(Button::selectable(item.is_selected(ctx), widgets::strong(item.label)));
            ctx.on_click(tab.on_hover_text(item.format_shortcut(ui.ctx())), item.create_command);
        }
        ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
            panel_toggles_ui(ui, ctx);
            device_indicator_ui(ui, ctx);
        });
    });
}

fn file_menu_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    items_ui(ui, ctx, menu_items::OPEN);
    ui.add_enabled_ui(!ctx.app.settings().recent_paths.is_empty(), |ui| {
        ui.menu_button("Recent", |ui| recent_runs_ui(ui, ctx))
    });
    ui.separator();
    items_ui(ui, ctx, menu_items::FILE);
}

fn view_menu_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    items_ui(ui, ctx, menu_items::CANVAS);
    ui.separator();
    items_ui(ui, ctx, menu_items::PANELS);
    ui.menu_button("Theme", |ui| items_ui(ui, ctx, menu_items::THEMES));
}

fn items_ui(ui: &mut Ui, ctx: &mut PanelContext, items: &[MenuItem]) {
    ui.spacing_mut().item_spacing.y = 0.0;
    ui.spacing_mut().button_padding.x = 8.0;
    ui.set_min_width(250.0);
    for item in items {
        let button = Button::new(item.label)
            .selected(item.is_selected(ctx))
            .shortcut_text(item.format_shortcut(ui.ctx()))
            .gap(24.0);
        let response = ui.add_enabled(item.is_enabled(ctx.app), button).accessible_name(item.label);
        ctx.on_click(response, item.create_command);
    }
}

fn device_indicator_ui(ui: &mut Ui, ctx: &PanelContext) {
    let devices = ctx.app.devices();
    let Some(status) = devices.selected() else { return };
    let text = if devices.is_armed() {
        RichText::new(format!("● {} · armed", status.name())).color(ctx.tokens.miss)
    } else {
        RichText::new(format!("● {}", status.name())).color(ctx.tokens.hit)
    };
    ui.add(Label::new(text).truncate());
}

/// Laid out from right to left.
fn panel_toggles_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let toggles =
        [(Icon::PanelRight, menu_items::SIDE_PANEL), (Icon::PanelLeft, menu_items::STEP_LIST)];
    let visible_toggles = match ctx.state.view {
        _ if ctx.app.selected_index().is_none() => &[],
        View::Inspect | View::Calibrate => &toggles[..],
        View::Gallery => &toggles[1..],
        View::Overview | View::Endpoint | View::Device => &[],
    };
    for (icon, item) in visible_toggles {
        let button = widgets::icon_toggle(ui, *icon, item.label, item.is_selected(ctx));
        let tooltip = format!("{} ({})", item.label, item.format_shortcut(ui.ctx()));
        ctx.on_click(button.on_hover_text(tooltip), item.create_command);
    }
}
