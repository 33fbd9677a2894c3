//! The dialogs that show a device's screen beside another one.

use egui::Ui;

use crate::{
    analysis::Verdict,
    app::{DeviceCommand, Edit, FinishedReplay},
    gui::{canvas::screen_pair_ui, context::PanelContext, widgets},
};

const CHECK_TITLES: [&str; 2] = ["Screenshot", "Device"];

pub fn confirm_send_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let devices = ctx.app.devices();
    let Some(confirmation) = devices.pending_confirmation() else { return };
    match ctx.app.last_replay().filter(|_| devices.is_replay_pending()) {
        Some(finished) => replay_summary_ui(ui, ctx, finished),
        None => _ = ui.label(widgets::to_sentence(&confirmation.to_string())),
    }
    ui.horizontal(|ui| {
        ctx.on_click(ui.add(widgets::primary_button(ui, "Do not send")), || {
            DeviceCommand::DiscardSend
        });
        ctx.on_click(ui.button("Send anyway"), || DeviceCommand::ConfirmSend);
        if devices.is_replay_pending() {
            widgets::hint(ui, "The replay then continues, and checks each later step.");
        }
    });
    if let Some(screens) = devices.pending_screens() {
        screen_pair_ui(ui, ctx, screens, CHECK_TITLES);
    }
}

pub fn last_send_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    if let Some(screens) = ctx.app.devices().last_send_screens() {
        screen_pair_ui(ui, ctx, screens, ["Before", "After"]);
    }
}

pub fn divergence_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    if let Some(finished) = ctx.app.last_replay()
        && let Some(screens) = finished.end.screens()
    {
        replay_summary_ui(ui, ctx, finished);
        screen_pair_ui(ui, ctx, screens, CHECK_TITLES);
    }
}

fn replay_summary_ui(ui: &mut Ui, ctx: &mut PanelContext, finished: &FinishedReplay) {
    ui.label(widgets::to_sentence(&finished.description));
    let Some(last_input) = &finished.last_input else { return };
    widgets::hint(ui, format!("The last input was {last_input}."));
    let diagnosis =
        ctx.app.group_diagnosis().filter(|diagnosis| diagnosis.verdict == Verdict::WrongSpace);
    if let Some(space) = diagnosis.and_then(|diagnosis| diagnosis.space) {
        ui.horizontal_wrapped(|ui| {
            ui.label(format!("The diagnosis finds another space: {}.", space.describe()));
            if ui.button("Apply it").clicked() {
                ctx.submit_dialog(Edit::ApplySuggestion);
            }
        });
    }
}
