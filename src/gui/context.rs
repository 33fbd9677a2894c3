//! What every panel is given.

use super::{
    command::Command, forms::Forms, state::ViewState, textures::TextureCache, theme::Tokens,
};
use crate::app::Application;

/// Read-only state, the panel's own drafts, and a queue of commands for after the frame.
pub struct PanelContext<'a> {
    pub app: &'a Application,
    pub state: &'a ViewState,
    pub forms: &'a mut Forms,
    pub textures: &'a mut TextureCache,
    pub tokens: &'static Tokens,
    pub commands: &'a mut Vec<Command>,
}

impl PanelContext<'_> {
    pub fn send(&mut self, command: impl Into<Command>) {
        self.commands.push(command.into());
    }

    /// Sends a command if `response` was clicked.
    pub fn on_click<C: Into<Command>>(
        &mut self,
        response: egui::Response,
        create_command: impl FnOnce() -> C,
    ) {
        if response.clicked() {
            self.send(create_command());
        }
    }

    /// Closes the open dialog, and sends the command that it was for.
    pub fn submit_dialog(&mut self, command: impl Into<Command>) {
        self.send(Command::CloseDialog);
        self.send(command);
    }
}
