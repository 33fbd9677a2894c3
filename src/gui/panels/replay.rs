//! Starts a replay, and shows how it ended.

use egui::{Button, Label, Ui};

use crate::{
    app::{DeviceCommand, FinishedReplay, ReplayExtent, workflow::ReplayEnd},
    gui::{
        command::Command,
        context::PanelContext,
        state::Dialog,
        widgets::{self, Icon},
    },
    support::pluralize,
};

pub fn replay_buttons_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let count_steps = |extent| app.find_replay_steps(extent).map_or(0, |steps| steps.len());
    if count_steps(ReplayExtent::Episode) < 2 {
        return;
    }
    ui.horizontal(|ui| {
        ui.weak("Replay");
        for (extent, label) in [
            (ReplayExtent::ToSelected, "to here"),
            (ReplayExtent::FromSelected, "from here"),
            (ReplayExtent::Episode, "all"),
        ] {
            let tooltip = format!(
                "Send {}, for as long as the screen follows the recording",
                pluralize(count_steps(extent), "action")
            );
            let button = ui.add_enabled(!app.is_sending(), Button::new(label));
            let button = button.accessible_name(format!("Replay {label}")).on_hover_text(tooltip);
            ctx.on_click(button, || DeviceCommand::Replay(extent));
        }
    });
}

pub fn replay_result_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    if let Some(finished) = ctx.app.last_replay() {
        widgets::card(ui, |ui| {
            let heading_ui = |ui: &mut Ui, ctx: &mut PanelContext| heading_ui(ui, ctx, finished);
            widgets::split_row(ui, ctx, heading_ui, |ui, ctx| buttons_ui(ui, ctx, finished));
            let description = widgets::to_sentence(&finished.description);
            ui.add(Label::new(widgets::small_text(description)).wrap().selectable(true));
        });
    }
}

fn heading_ui(ui: &mut Ui, ctx: &PanelContext, finished: &FinishedReplay) {
    let (title, color) = match &finished.end {
        ReplayEnd::Matched | ReplayEnd::Unchecked => ("Replayed", ctx.tokens.hit),
        ReplayEnd::Similar(_) => ("Replayed", ctx.tokens.warning),
        ReplayEnd::Diverged(divergence) if divergence.reason.is_difference() => {
            ("Diverged", ctx.tokens.miss)
        }
        ReplayEnd::Diverged(_) => ("Stopped", ctx.tokens.warning),
        ReplayEnd::Failed { failure, .. } => (failure.outcome().label(), ctx.tokens.miss),
        ReplayEnd::Cancelled { .. } => ("Cancelled", ctx.tokens.warning),
    };
    ui.label(widgets::strong(title).color(color));
    ui.weak(format!("{} sent", pluralize(finished.sent_count, "input")));
}

fn buttons_ui(ui: &mut Ui, ctx: &mut PanelContext, finished: &FinishedReplay) {
    if let Some(directory) = finished.recording_directory() {
        let button = widgets::icon_button(ui, Icon::FolderOpen, "Open what was sent");
        ctx.on_click(button, || Command::open_path(directory));
    }
    if finished.end.screens().is_some() {
        let button = widgets::icon_button(ui, Icon::Columns2, "Show both screens");
        ctx.on_click(button, || Dialog::Divergence);
    }
}
