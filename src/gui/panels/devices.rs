//! The list of devices.

use egui::{Button, Label, RadioButton, Ui};

use crate::{
    app::{DeviceCommand, DeviceStatus, Devices},
    device::{DeviceAddress, DeviceError},
    gui::{context::PanelContext, widgets},
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Backend {
    #[default]
    Android,
    Chromium,
    Aiden,
}

impl Backend {
    const OPTIONS: [(Self, &str); 3] = [
        (Self::Android, "Android over Wi-Fi"),
        (Self::Chromium, "Chromium"),
        (Self::Aiden, "Aiden"),
    ];

    fn address_prefix(self) -> &'static str {
        match self {
            Self::Android => "",
            Self::Chromium => "cdp:",
            Self::Aiden => "aiden:",
        }
    }

    fn example_address(self) -> &'static str {
        match self {
            Self::Android => "192.168.1.20:5555",
            Self::Chromium => "127.0.0.1:9222",
            Self::Aiden => "192.168.42.1:8080",
        }
    }
}

#[derive(Default)]
pub struct ConnectionForm {
    backend: Backend,
    address: String,
    pairing_code: String,
}

pub fn devices_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let devices = ctx.app.devices();
    widgets::scroll_column(ui, |ui| {
        ui.label(widgets::strong("Devices"));
        listing_status_ui(ui, devices);
        if let Some(Ok(listing)) = devices.listing() {
            for status in listing {
                widgets::card(ui, |ui| device_ui(ui, ctx, status));
            }
        }
        widgets::section_title(ui, "Add a device");
        connect_ui(ui, ctx);
    });
}

/// Says why no device is selected.
pub fn listing_status_ui(ui: &mut Ui, devices: &Devices) {
    if let Some(error) = devices.selection_error() {
        return widgets::warning(ui, error);
    }
    match devices.listing() {
        None => widgets::hint(ui, "Looking for devices…"),
        Some(Err(error)) => widgets::warning(ui, error),
        Some(Ok(listing)) if listing.is_empty() => widgets::warning(ui, DeviceError::NoDevice),
        Some(Ok(_)) if devices.selected().is_some() => {}
        Some(Ok(listing)) if listing.len() > 1 => {
            widgets::hint(ui, "Several are connected. Choose one.")
        }
        Some(Ok(_)) => widgets::hint(ui, "No usable device is chosen."),
    }
}

fn device_ui(ui: &mut Ui, ctx: &mut PanelContext, status: &DeviceStatus) {
    let serial = status.listed.serial();
    let radio_button =
        RadioButton::new(ctx.app.devices().selected() == Some(status), status.name());
    let response = ui.add_enabled(status.listed.error.is_none(), radio_button);
    ctx.on_click(response.accessible_name(format!("Device {serial}")), || {
        DeviceCommand::Select(serial.into())
    });
    if let Some(error) = &status.listed.error {
        widgets::warning(ui, error);
    } else if let Some(info) = &status.info {
        let rotation = match u32::from(info.display.rotation) * 90 {
            0 => String::new(),
            degrees => format!(", rotated {degrees}°"),
        };
        ui.add(Label::new(widgets::small_text(serial).weak()).truncate());
        widgets::hint(ui, format!("{}{rotation}", info.display.size));
    } else {
        widgets::warning(ui, "It is listed, but does not respond.");
    }
}

fn connect_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let ConnectionForm { backend, address, pairing_code } = &mut ctx.forms.device.connection;
    widgets::combo_box(ui, "Kind of device", ui.available_width(), backend, Backend::OPTIONS);
    let mut field = widgets::text_field(
        ui,
        address,
        "Device address",
        backend.example_address(),
        f32::INFINITY,
    );
    match backend {
        Backend::Android => {
            let placeholder = "Pairing code, the first time";
            let code_field =
                widgets::text_field(ui, pairing_code, "Pairing code", placeholder, f32::INFINITY);
            if code_field.lost_focus() {
                field = code_field;
            }
        }
        Backend::Chromium => {
            widgets::hint(ui, "Start it with --remote-debugging-port and its own --user-data-dir.")
        }
        Backend::Aiden => {}
    }
    let is_pairing = *backend == Backend::Android && !pairing_code.trim().is_empty();
    let address = address.trim();
    let label = if is_pairing { "Pair" } else { "Connect" };
    let button = ui.add_enabled(!address.is_empty(), Button::new(label));
    if address.is_empty() || !(button.clicked() || widgets::is_submitted(&field)) {
        return;
    }
    let command = if is_pairing {
        let code = std::mem::take(pairing_code).trim().into();
        DeviceCommand::Pair { address: address.into(), code }
    } else if DeviceAddress::has_backend_prefix(address) {
        DeviceCommand::Connect(address.into())
    } else {
        DeviceCommand::Connect(format!("{}{address}", backend.address_prefix()))
    };
    ctx.send(command);
}
