//! Turns a frame's key presses, pastes and dropped files into commands.

use egui::{Event, Key};

use super::{
    command::Command,
    menu_items,
    state::{View, ViewState},
};
use crate::app::{self, Application, DocumentCommand, Navigation, SettingsCommand};

/// Shortcuts without the command key are ignored while a text field or a popup has the keyboard.
pub fn read_commands(
    egui_ctx: &egui::Context,
    app: &Application,
    state: &ViewState,
) -> Vec<Command> {
    let has_dialog = state.dialog().is_some();
    let is_keyboard_captured = egui_ctx.text_edit_focused() || egui::Popup::is_any_open(egui_ctx);
    let has_focused_widget = egui_ctx.memory(|memory| memory.focused().is_some());
    let to_command = |event: &Event| match event {
        Event::WindowFocused(true) => Some(SettingsCommand::ReloadStore.into()),
        Event::Key { key: Key::Escape, pressed: true, .. } => Some(Command::Escape),
        _ if has_dialog => None,
        Event::PasteImage(image) => Some(Command::PasteImage(image.clone())),
        Event::Paste(text) if !is_keyboard_captured => {
            Some(DocumentCommand::PasteText(text.clone()).into())
        }
        // These keys activate the focused widget.
        Event::Key { key: Key::Space | Key::Enter, modifiers, .. }
            if has_focused_widget && !modifiers.command =>
        {
            None
        }
        Event::Key { key, pressed: true, modifiers, .. }
            if state.view == View::Gallery
                && !is_keyboard_captured
                && modifiers.is_none()
                && let Some(command) = find_gallery_command(*key) =>
        {
            Some(command)
        }
        Event::Key { key, pressed: true, modifiers, .. } => {
            // A text field has its own undo.
            let is_active = !is_keyboard_captured || modifiers.command && *key != Key::Z;
            let item = menu_items::find_item(*key, *modifiers)?;
            (is_active && item.is_enabled(app)).then(item.create_command)
        }
        _ => None,
    };

    let mut commands = Vec::new();
    egui_ctx.input_mut(|input| {
        let dropped_files = &input.raw.dropped_files;
        if !dropped_files.is_empty() {
            commands.push(Command::DropPaths(
                dropped_files.iter().map(|file| file.path().into()).collect(),
            ));
        }
        commands.extend(input.events.iter().filter_map(to_command));
        // The character that focuses a field must not be typed into it.
        if commands.iter().any(|command| matches!(command, Command::Focus(_))) {
            input.events.retain(|event| !matches!(event, Event::Text(_)));
        }
    });
    // An arrow key that changes the step must not also move the focus.
    if commands.iter().any(|command| {
        matches!(command, Command::App(app::Command::Navigate(_)) | Command::MoveRows(_))
    }) {
        egui_ctx.memory_mut(|memory| memory.move_focus(egui::FocusDirection::None));
    }
    commands
}

fn find_gallery_command(key: Key) -> Option<Command> {
    match key {
        Key::ArrowRight => Some(Navigation::Clicks(1).into()),
        Key::ArrowLeft => Some(Navigation::Clicks(-1).into()),
        Key::ArrowDown => Some(Command::MoveRows(1)),
        Key::ArrowUp => Some(Command::MoveRows(-1)),
        Key::Enter => Some(Command::ShowView(View::Inspect)),
        _ => None,
    }
}
