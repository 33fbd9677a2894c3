//! The window.
//!
//! Panels read the [`Application`](crate::app::Application) and the view state, and emit commands.
//! The frame loop executes those commands and handles the application's events.

mod app;
mod canvas;
#[cfg(target_os = "linux")]
mod clipboard;
mod command;
mod context;
mod dialogs;
mod file_dialog;
mod forms;
mod input;
mod key_repeat;
mod layout;
mod loader;
mod menu_items;
mod notifications;
mod panels;
mod state;
mod textures;
mod theme;
mod waker;
mod widgets;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub use app::App;

use crate::{
    app::workflow::OpenRequest,
    device::{AdbProvider, DeviceRegistry},
    store::Store,
    support::DecodedImage,
};

const INITIAL_WINDOW_SIZE: [f32; 2] = [1440.0, 900.0];
const MIN_WINDOW_SIZE: [f32; 2] = [900.0, 560.0];

#[derive(Debug, thiserror::Error)]
enum WindowError {
    #[error(
        "the window needs a display. On Linux, set DISPLAY or WAYLAND_DISPLAY, and install \
         libx11-6, libxcursor1 and libxi6 ({0}). The subcommands work without it: see `tapscope \
         --help`"
    )]
    NoDisplay(String),
    #[error(
        "the window needs OpenGL 2 or later. Install a graphics driver; on Linux without a GPU, \
         libgl1 and libgl1-mesa-dri ({0}). The subcommands work without it: see `tapscope --help`"
    )]
    NoOpenGl(String),
    #[error(
        "the window stopped. If a library is named above, install it; on Debian that is often \
         libxkbcommon-x11-0"
    )]
    Panicked,
}

/// Opens the window, and returns when it is closed.
pub fn run(request: OpenRequest) -> anyhow::Result<()> {
    // The run is read, and its first screenshot decoded, while the window is being created.
    let devices = DeviceRegistry::new(Arc::new(AdbProvider::default()));
    let mut app = App::new(request, Store::for_current_user(), Arc::new(devices));
    let icon = DecodedImage::new(include_bytes!("../../assets/icon.png"))?.pixels;
    let icon = egui::IconData { width: icon.width(), height: icon.height(), rgba: icon.into_raw() };
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("tapscope")
        .with_icon(icon)
        .with_inner_size(INITIAL_WINDOW_SIZE)
        .with_min_inner_size(MIN_WINDOW_SIZE);
    let clipboard_shortcuts = !app.take_over_clipboard();
    let options = eframe::NativeOptions {
        viewport,
        clipboard_shortcuts,
        dithering: false,
        ..Default::default()
    };
    let run_event_loop = || {
        let create_app: eframe::AppCreator =
            Box::new(|creation| Ok(Box::new(app.attach(&creation.egui_ctx))));
        eframe::run_native("tapscope", options, create_app)
    };
    // winit panics when a system library is missing.
    let error = match catch_unwind(AssertUnwindSafe(run_event_loop)) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(eframe::Error::WinitEventLoop(error))) => {
            WindowError::NoDisplay(describe_root_cause(&error))
        }
        Ok(Err(error)) => WindowError::NoOpenGl(describe_root_cause(&error)),
        Err(_) => WindowError::Panicked,
    };
    Err(error.into())
}

/// winit and glutin prefix their messages with the source location of the error.
fn describe_root_cause(error: &dyn std::error::Error) -> String {
    let message = error.to_string();
    message.rsplit(": ").next().unwrap_or_default().trim_end_matches('.').into()
}
