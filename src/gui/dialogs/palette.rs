//! The command palette: finds a command, an episode or a recent run by a part of its name.

use egui::{Button, Key, Modifiers, Ui};

use crate::{
    app::Navigation,
    gui::{
        command::Command,
        context::PanelContext,
        menu_items::{SECTIONS, Section},
        state::View,
        widgets,
    },
};

const MAX_LISTED_ENTRIES: usize = 12;

struct Entry {
    label: String,
    /// Its shortcut, or its kind.
    detail: String,
    commands: Vec<Command>,
}

pub fn palette_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let is_pressed = |key| ui.input_mut(|input| input.consume_key(Modifiers::NONE, key));
    let movement = isize::from(is_pressed(Key::ArrowDown)) - isize::from(is_pressed(Key::ArrowUp));
    let placeholder = "A command, an episode or a recent run";
    let field =
        widgets::text_field(ui, &mut ctx.forms.dialog.text, "Command", placeholder, f32::INFINITY);
    super::focus_by_default(&field);
    let entries = list_entries(ui, ctx);
    let Some(last_index) = entries.len().checked_sub(1) else {
        return widgets::hint(ui, "Nothing has such a name. Try one word of it.");
    };
    let form = &mut ctx.forms.dialog;
    let previous_index = if field.changed() { 0 } else { form.entry_index };
    let selected_index = previous_index.saturating_add_signed(movement).min(last_index);
    form.entry_index = selected_index;
    ui.spacing_mut().item_spacing.y = 0.0;
    for (index, entry) in entries.into_iter().enumerate() {
        let is_selected = index == selected_index;
        let button = Button::selectable(is_selected, &entry.label)
            .right_text(widgets::small_text(&entry.detail).weak())
            .truncate();
        let response =
            ui.add_sized([ui.available_width(), 26.0], button).accessible_name(&entry.label);
        if response.clicked() || is_selected && widgets::is_submitted(&field) {
            ctx.send(Command::CloseDialog);
            ctx.commands.extend(entry.commands);
        }
    }
}

fn list_entries(ui: &Ui, ctx: &PanelContext) -> Vec<Entry> {
    let search = ctx.forms.dialog.text.to_lowercase();
    let matches = |label: &str| {
        let label = label.to_lowercase();
        search.split_whitespace().all(|word| label.contains(word))
    };
    let mut items: Vec<_> = (SECTIONS.iter().flat_map(Section::items))
        .filter(|item| item.is_enabled(ctx.app) && matches(item.label))
        .collect();
    items.sort_by_key(|item| !item.label.to_lowercase().starts_with(search.trim()));
    let commands = items.into_iter().map(|item| Entry {
        label: item.label.into(),
        detail: item.format_shortcut(ui.ctx()),
        commands: vec![(item.create_command)()],
    });
    let episodes = (ctx.app.scored_run().run.episodes.iter())
        .filter(|span| matches(span.episode.title()) || matches(&span.episode.name))
        .map(|span| Entry {
            label: span.episode.title().into(),
            detail: "episode".into(),
            commands: vec![
                Command::ShowView(View::Inspect),
                Navigation::Step(span.step_range.start).into(),
            ],
        });
    let recent_runs = (ctx.app.settings().list_recent_runs())
        .filter(|recent| matches(&recent.title))
        .map(|recent| Entry {
            commands: vec![Command::open_path(&recent.path)],
            label: recent.title,
            detail: "recent run".into(),
        });
    commands.chain(episodes).chain(recent_runs).take(MAX_LISTED_ENTRIES).collect()
}
