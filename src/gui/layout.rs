//! Arranges the panels of each view.

use egui::{CentralPanel, Frame, Margin, Panel, Ui, UiBuilder};

use super::{
    canvas,
    context::PanelContext,
    dialogs, panels,
    state::{EndpointTab, Toggle, View},
};

const STATUS_BAR_HEIGHT: f32 = 30.0;
const FILMSTRIP_HEIGHT_FRACTION: f32 = 0.095;
const FILMSTRIP_HEIGHT_RANGE: [f32; 2] = [50.0, 78.0];
const PLOTS_HEIGHT_FRACTION: f32 = 0.3;
const MIN_PLOTS_HEIGHT: f32 = 150.0;

/// The default width of a side panel.
struct SidePanelWidth {
    window_fraction: f32,
    min: f32,
}

const LEFT_PANEL_WIDTH: SidePanelWidth = SidePanelWidth { window_fraction: 0.19, min: 230.0 };
const RIGHT_PANEL_WIDTH: SidePanelWidth = SidePanelWidth { window_fraction: 0.245, min: 310.0 };

pub fn window_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let shows_run = ctx.app.selected_index().is_some() && ctx.state.view.shows_run();
    Panel::top("menu").frame(create_bar_frame(5)).show(ui, |ui| panels::menu_ui(ui, ctx));
    if let Some(recording) = ctx.app.recording() {
        let bar = Panel::top("recording").frame(create_bar_frame(5));
        bar.show(ui, |ui| panels::recording_bar_ui(ui, ctx, recording));
    }
    if shows_run && ctx.state.view != View::Overview {
        Panel::top("space").frame(create_bar_frame(7)).show(ui, |ui| panels::space_bar_ui(ui, ctx));
    }
    if shows_run && ctx.app.comparison_target().is_some() {
        Panel::top("compare")
            .frame(create_bar_frame(6))
            .show(ui, |ui| panels::compare_bar_ui(ui, ctx));
    }
    // The status bar is filled last, since it shows what the pointer is over in this frame.
    let status_bar =
        Panel::bottom("status").frame(create_bar_frame(3)).exact_size(STATUS_BAR_HEIGHT);
    let status_rect = status_bar.show(ui, |ui| ui.max_rect()).inner;
    view_ui(ui, ctx);
    panels::status_bar_ui(&mut ui.new_child(UiBuilder::new().max_rect(status_rect)), ctx);
    dialogs::dialog_ui(ui, ctx);
    panels::notifications_ui(ui, ctx);
}

fn view_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let has_step = ctx.app.selected_index().is_some();
    let left = configure_side_panel(Panel::left("left"), &LEFT_PANEL_WIDTH, ui.available_width());
    let right =
        configure_side_panel(Panel::right("right"), &RIGHT_PANEL_WIDTH, ui.available_width());
    let central_ui: fn(&mut Ui, &mut PanelContext) = match ctx.state.view {
        View::Overview if !ctx.app.scored_run().run.roots.is_empty() => panels::overview_ui,
        View::Overview => panels::welcome_ui,
        View::Gallery | View::Inspect | View::Calibrate if !has_step => panels::welcome_ui,
        View::Gallery => {
            step_list_ui(ui, ctx, left);
            panels::gallery_ui
        }
        View::Inspect if ctx.state.shows_side_by_side(ctx.app) => {
            step_list_ui(ui, ctx, left);
            filmstrip_ui(ui, ctx);
            canvas::side_by_side_ui
        }
        View::Inspect => {
            step_list_ui(ui, ctx, left);
            if ctx.state.is_enabled(Toggle::SidePanel) {
                right.show(ui, |ui| panels::inspector_ui(ui, ctx));
            }
            filmstrip_ui(ui, ctx);
            canvas::step_ui
        }
        View::Calibrate => {
            step_list_ui(ui, ctx, left);
            if ctx.state.is_enabled(Toggle::SidePanel) {
                right.show(ui, |ui| panels::calibrate_ui(ui, ctx));
            }
            let height = (PLOTS_HEIGHT_FRACTION * ui.available_height()).max(MIN_PLOTS_HEIGHT);
            let plots = Panel::bottom("plots").frame(create_bar_frame(6)).exact_size(height);
            plots.show(ui, |ui| panels::plots_ui(ui, ctx));
            canvas::step_ui
        }
        View::Endpoint => {
            left.show(ui, |ui| panels::endpoints_ui(ui, ctx));
            Panel::top("tabs")
                .frame(create_bar_frame(7))
                .show(ui, |ui| panels::endpoint_tabs_ui(ui, ctx));
            match ctx.state.endpoint_tab {
                EndpointTab::Probe => panels::probe_ui,
                EndpointTab::Record => panels::record_ui,
                EndpointTab::Evaluate => panels::evaluate_ui,
                EndpointTab::Ask if !has_step => panels::welcome_ui,
                EndpointTab::Ask => {
                    right.show(ui, |ui| panels::ask_ui(ui, ctx));
                    canvas::step_ui
                }
            }
        }
        View::Device => {
            left.show(ui, |ui| panels::devices_ui(ui, ctx));
            if ctx.app.devices().selected().is_some() {
                right.show(ui, |ui| panels::device_controls_ui(ui, ctx));
            }
            canvas::live_ui
        }
    };
    CentralPanel::no_frame().show(ui, |ui| central_ui(ui, ctx));
}

fn step_list_ui(ui: &mut Ui, ctx: &mut PanelContext, panel: Panel) {
    if ctx.state.shows_step_list() {
        panel.show(ui, |ui| panels::step_list_ui(ui, ctx));
    }
}

fn filmstrip_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(index) = ctx.app.selected_index() else { return };
    let span = ctx.app.scored_run().run.find_episode(index);
    let Some(steps) = span.map(|span| span.step_range.clone()).filter(|steps| steps.len() > 1)
    else {
        return;
    };
    let [min_height, max_height] = FILMSTRIP_HEIGHT_RANGE;
    let height = (FILMSTRIP_HEIGHT_FRACTION * ui.available_height()).clamp(min_height, max_height);
    let panel = Panel::bottom("filmstrip").frame(create_bar_frame(3)).exact_size(height.round());
    panel.show(ui, |ui| panels::filmstrip_ui(ui, ctx, steps, index));
}

fn create_bar_frame(vertical_margin: i8) -> Frame {
    Frame::NONE.inner_margin(Margin::symmetric(12, vertical_margin))
}

fn configure_side_panel(panel: Panel, width: &SidePanelWidth, window_width: f32) -> Panel {
    let default_width = (width.window_fraction * window_width).max(width.min);
    // Both panels at this width still leave room for the canvas.
    let max_width = (0.6 * window_width - 500.0).max(default_width);
    panel
        .frame(Frame::NONE)
        .resizable(true)
        .default_size(default_width)
        .size_range(width.min..=max_width)
}
