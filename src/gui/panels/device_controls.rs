//! Manual control of the selected device.

use egui::{Button, Frame, Margin, Ui};

use super::{
    devices::ConnectionForm,
    element_tree::element_tree_ui,
    send::{PRESS_GESTURES, send_report_ui},
};
use crate::{
    action::Gesture,
    app::{DeviceCommand, SendOrigin},
    device::{Input, InputEvent, NamedKey},
    gui::{
        context::PanelContext,
        widgets::{self, Icon},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeviceTab {
    Controls,
    Elements,
}

pub struct DeviceForm {
    pub connection: ConnectionForm,
    pub tab: DeviceTab,
    /// What a click on the armed live frame sends.
    pub click_gesture: Gesture,
    text_to_type: String,
}

impl Default for DeviceForm {
    fn default() -> Self {
        Self {
            connection: ConnectionForm::default(),
            tab: DeviceTab::Controls,
            click_gesture: Gesture::Tap,
            text_to_type: String::new(),
        }
    }
}

pub fn device_controls_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let tab = &mut ctx.forms.device.tab;
    Frame::NONE.inner_margin(Margin { left: 12, right: 12, top: 8, bottom: 0 }).show(ui, |ui| {
        ui.horizontal(|ui| {
            ui.selectable_value(tab, DeviceTab::Controls, "Controls");
            ui.selectable_value(tab, DeviceTab::Elements, "Elements");
        })
    });
    match ctx.forms.device.tab {
        DeviceTab::Controls => controls_ui(ui, ctx),
        DeviceTab::Elements => element_tree_ui(ui, ctx),
    }
}

fn controls_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::scroll_column(ui, |ui| {
        ui.label(widgets::strong("Screen"));
        screen_ui(ui, ctx);
        widgets::section_title(ui, "Touch");
        ui.horizontal(|ui| touch_ui(ui, ctx));
        widgets::hint(ui, "While armed, a click on the image presses there, and a drag swipes.");
        widgets::section_title(ui, "Keys and text");
        ui.horizontal_wrapped(|ui| keys_ui(ui, ctx));
        ui.horizontal(|ui| text_ui(ui, ctx));
        ui.add_space(6.0);
        send_report_ui(ui, ctx, SendOrigin::LiveView);
    });
}

fn screen_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let devices = ctx.app.devices();
    ui.horizontal_wrapped(|ui| {
        ctx.on_click(ui.add(widgets::primary_button(ui, "Capture as a step")), || {
            DeviceCommand::Capture
        });
        let read_button = ui.button("Read elements").on_hover_text("They show under the pointer");
        ctx.on_click(read_button, || DeviceCommand::ReadElements);
    });
    let mut is_live = !devices.is_paused();
    if ui.checkbox(&mut is_live, "Keep the image live").changed() {
        ctx.send(DeviceCommand::SetPaused(!is_live));
    }
    if devices.live_frame().is_some_and(|frame| frame.is_black) {
        widgets::warning(
            ui,
            "The capture is black: the screen is off, or its app forbids captures.",
        );
    }
}

fn touch_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let devices = ctx.app.devices();
    ui.add_enabled_ui(devices.live_frame().is_some(), |ui| {
        if devices.is_armed() {
            ctx.on_click(widgets::button(ui, Icon::LockOpen, "Disarm"), || DeviceCommand::Disarm);
        } else {
            ctx.on_click(widgets::button(ui, Icon::Lock, "Arm"), || DeviceCommand::Arm);
        }
    });
    let options = PRESS_GESTURES.map(|gesture| (gesture, gesture.label()));
    widgets::combo_box(
        ui,
        "What a click sends",
        120.0,
        &mut ctx.forms.device.click_gesture,
        options,
    );
}

fn keys_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let device = ctx.app.devices().selected().map(|status| &status.listed.device);
    for (icon, label, key) in [
        (Icon::ArrowLeft, "Back", NamedKey::Back),
        (Icon::House, "Home", NamedKey::Home),
        (Icon::GalleryHorizontal, "Recents", NamedKey::Recents),
        (Icon::CornerDownLeft, "Enter", NamedKey::Enter),
    ] {
        let events = [InputEvent::Key(key.into())];
        if device.is_some_and(|device| device.describe_commands(&events).is_ok()) {
            ctx.on_click(widgets::button(ui, icon, label), || {
                DeviceCommand::SendLive(Input::key(key))
            });
        }
    }
}

fn text_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let text = &mut ctx.forms.device.text_to_type;
    let field =
        widgets::text_field(ui, text, "Text to type", "Text to type", ui.available_width() - 60.0);
    let button = ui.add_enabled(!text.is_empty(), Button::new("Type"));
    if !text.is_empty() && (button.clicked() || widgets::is_submitted(&field)) {
        let input = Input::text(None, text);
        ctx.send(DeviceCommand::SendLive(input));
    }
}
