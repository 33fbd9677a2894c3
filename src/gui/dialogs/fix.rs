//! The fix for an agent, with the form that applies first.

use egui::{Label, RichText, ScrollArea, Ui};

use crate::{
    export::Fix,
    gui::{
        command::Command,
        context::PanelContext,
        widgets::{self, Icon},
    },
};

const MAX_CODE_HEIGHT: f32 = 330.0;

pub fn fix_ui(ui: &mut Ui, ctx: &mut PanelContext, fix: &Fix) {
    let snippets = fix.snippets();
    ui.add(Label::new(&fix.instruction).wrap());
    ui.add_space(4.0);
    let selected_index = &mut ctx.forms.dialog.snippet_index;
    ui.horizontal(|ui| {
        for (index, snippet) in snippets.iter().enumerate() {
            ui.selectable_value(selected_index, index, snippet.label);
        }
    });
    let snippet = snippets[*selected_index];
    widgets::card(ui, |ui| {
        let label = Label::new(RichText::new(snippet.text).monospace()).selectable(true);
        // Wrapping would misalign code, so only a single line of prose wraps.
        if snippet.text.contains('\n') {
            let scroll_area = ScrollArea::both().id_salt(snippet.label).max_height(MAX_CODE_HEIGHT);
            scroll_area.auto_shrink([false, true]).show(ui, |ui| ui.add(label.extend()));
        } else {
            ui.add(label.wrap());
        }
    });
    ui.horizontal(|ui| {
        let button = ui.add(widgets::primary_button(ui, &format!("Copy {}", snippet.label)));
        ctx.on_click(button, || Command::copy_text(snippet.text, snippet.label));
        ctx.on_click(widgets::button(ui, Icon::Copy, "Copy all of them"), || {
            Command::copy_text(fix.to_string(), "the fix")
        });
    });
}
