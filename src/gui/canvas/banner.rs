//! The messages over the canvas: why there is no screenshot, or how to read it.

use egui::{Align, Frame, Label, Layout, Ui, UiBuilder};

use super::Canvas;
use crate::{
    gui::{
        context::PanelContext,
        state::{Dialog, PathPurpose},
        widgets::{self, Icon},
    },
    model::Step,
};

struct ImageMessage {
    text: String,
    /// Whether adding files to the run could resolve it.
    offers_locate: bool,
}

/// Shows the message about the screenshot, if there is one, and `notes`.
pub fn banner_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    canvas: &Canvas,
    step: &Step,
    notes: &[&str],
) {
    let message = describe_image(ctx, canvas, step);
    if message.is_none() && notes.is_empty() {
        return;
    }
    let builder = UiBuilder::new()
        .max_rect(canvas.response.rect.shrink(22.0))
        .layout(Layout::bottom_up(Align::Min));
    let ui = &mut ui.new_child(builder);
    Frame::popup(ui.style()).inner_margin(10).show(ui, |ui| {
        if message.as_ref().is_some_and(|message| message.offers_locate) {
            let button =
                widgets::button(ui, Icon::FolderSearch, "Locate screenshots or annotations…");
            ctx.on_click(button, || Dialog::Path(PathPurpose::Join));
        }
        for text in message.iter().map(|message| message.text.as_str()).chain(notes.iter().copied())
        {
            ui.add(Label::new(text).wrap().selectable(true));
        }
    });
}

fn describe_image(ctx: &PanelContext, canvas: &Canvas, step: &Step) -> Option<ImageMessage> {
    let name = step.image_file_name().unwrap_or("The screenshot");
    let Some(source) = canvas.source else { return Some(describe_missing_image(step, name)) };
    let text = match ctx.textures.load_error(source) {
        Some(failure) if failure.is_being_written => format!("Waiting for {name} to be written…"),
        Some(failure) => format!("{name} cannot be shown: {}.", failure.error),
        None if step.image.is_none() => match step.image_file_name() {
            Some(name) => format!("{name} was not found. This is the screen after the action."),
            None => {
                "No screenshot was stored before this action. This is the screen after it.".into()
            }
        },
        None if canvas.has_exif_orientation => {
            "This image has an EXIF orientation tag. It is shown as stored, \
            since coordinates refer to the stored pixels."
                .into()
        }
        None => return None,
    };
    Some(ImageMessage { text, offers_locate: false })
}

fn describe_missing_image(step: &Step, name: &str) -> ImageMessage {
    if step.size.is_none() {
        let text = "The screenshot and its size are unknown, so this frame is not to scale.".into();
        ImageMessage { text, offers_locate: true }
    } else if step.image_name.is_some() {
        ImageMessage { text: format!("{name} was not found."), offers_locate: true }
    } else {
        let text = "The trace holds no screenshot for this step.".into();
        ImageMessage { text, offers_locate: step.origin.episode.is_none() }
    }
}
