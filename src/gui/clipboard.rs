//! Pastes on X11, where a large image arrives in segments that the toolkit does not wait for.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    time::Duration,
};

use egui::{Event, Key, RawInput, ViewportCommand};
use image::RgbaImage;

use super::waker::Waker;
use crate::support::{DecodedImage, runtime};

const IMAGE_TIMEOUT: Duration = Duration::from_secs(10);
const TEXT_TIMEOUT: Duration = Duration::from_millis(300);

/// `None` if the clipboard has no image, or has text too.
type ImageResult = anyhow::Result<Option<RgbaImage>>;

/// Translates the clipboard shortcuts in place of the toolkit.
pub struct X11Clipboard {
    waker: Waker,
    sender: Sender<ImageResult>,
    receiver: Receiver<ImageResult>,
}

impl X11Clipboard {
    /// Returns `None` unless the window will use X11.
    pub fn new(waker: &Waker) -> Option<Self> {
        let is_wayland = std::env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
        let (sender, receiver) = mpsc::channel();
        (!is_wayland).then(|| Self { waker: waker.clone(), sender, receiver })
    }

    pub fn translate_shortcuts(&self, egui_ctx: &egui::Context, input: &mut RawInput) {
        input.events.retain_mut(|event| {
            let Event::Key { key, pressed: true, modifiers, .. } = *event else { return true };
            match key {
                Key::C if modifiers.command => *event = Event::Copy,
                Key::X if modifiers.command => *event = Event::Cut,
                Key::V if modifiers.command => {
                    self.start_reading(egui_ctx);
                    return false;
                }
                _ => {}
            }
            true
        });
    }

    fn start_reading(&self, egui_ctx: &egui::Context) {
        if egui_ctx.text_edit_focused() {
            // Keys that follow must not overtake the text.
            return egui_ctx.send_viewport_cmd(ViewportCommand::RequestPaste);
        }
        let (sender, waker) = (self.sender.clone(), self.waker.clone());
        runtime::spawn_blocking(move || {
            // The receiver is gone once the window has closed.
            sender.send(read_image()).ok();
            waker.request_repaint_after(Duration::ZERO);
        });
    }

    /// Returns a pasted image. For any other content, it asks the toolkit to paste.
    pub fn try_receive(&self, egui_ctx: &egui::Context) -> Option<anyhow::Result<RgbaImage>> {
        let result = self.receiver.try_recv().ok()?.transpose();
        if result.is_none() {
            egui_ctx.send_viewport_cmd(ViewportCommand::RequestPaste);
        }
        result
    }
}

fn read_image() -> ImageResult {
    use x11_clipboard::error::Error;
    let clipboard = x11_clipboard::Clipboard::new()?;
    let atoms = &clipboard.getter.atoms;
    let load = |target, timeout| clipboard.load(atoms.clipboard, target, atoms.property, timeout);
    let bytes = match load(clipboard.getter.get_atom("image/png")?, IMAGE_TIMEOUT) {
        Err(Error::UnexpectedType(_)) => return Ok(None),
        result => result?,
    };
    // A spreadsheet offers a copied cell as an image too.
    if bytes.is_empty() || load(atoms.utf8_string, TEXT_TIMEOUT).is_ok_and(|text| !text.is_empty())
    {
        return Ok(None);
    }
    Ok(Some(DecodedImage::new(&bytes)?.pixels))
}
