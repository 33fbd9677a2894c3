//! The messages above the status bar.

use std::time::Instant;

use egui::{Align2, Area, Frame, Id, Label, Order, Ui};

use crate::gui::{
    command::Command,
    context::PanelContext,
    notifications::Notification,
    widgets::{self, Icon},
};

const MAX_VISIBLE_NOTIFICATIONS: usize = 3;

pub fn notifications_ui(ui: &Ui, ctx: &mut PanelContext) {
    let notifications = ctx.state.notifications.as_slice();
    if notifications.is_empty() {
        return;
    }
    if let Some(expiry) = notifications.iter().filter_map(Notification::expires_at).min() {
        ui.ctx().request_repaint_after(expiry.saturating_duration_since(Instant::now()));
    }
    let area = Area::new(Id::unique("notifications"))
        .anchor(Align2::CENTER_BOTTOM, [0.0, -68.0])
        .order(Order::Tooltip);
    area.accessible_name("Messages").show(ui.ctx(), |ui| {
        ui.set_width(460.0);
        let hidden_count = notifications.len().saturating_sub(MAX_VISIBLE_NOTIFICATIONS);
        for (index, notification) in notifications.iter().enumerate().skip(hidden_count) {
            notification_ui(ui, ctx, index, notification);
        }
    });
}

fn notification_ui(ui: &mut Ui, ctx: &mut PanelContext, index: usize, notification: &Notification) {
    let is_error = notification.expires_at().is_none();
    let icon = if is_error { Icon::CircleAlert } else { Icon::Info };
    let color = if is_error { ctx.tokens.miss } else { ctx.tokens.accent };
    Frame::popup(ui.style()).inner_margin(10).stroke((1.0, color)).show(ui, |ui| {
        ui.horizontal_top(|ui| {
            widgets::icon(ui, icon, 16.0, color);
            ui.vertical(|ui| {
                ui.set_width(340.0);
                ui.add(Label::new(&notification.text).wrap().selectable(true));
            });
            if is_error {
                ctx.on_click(widgets::icon_button(ui, Icon::Copy, "Copy the message"), || {
                    Command::copy_text(&notification.text, "the message")
                });
                ctx.on_click(widgets::icon_button(ui, Icon::X, "Dismiss"), || {
                    Command::DismissNotification(index)
                });
            }
        });
    });
}
