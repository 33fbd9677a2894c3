//! The list of coordinate spaces: common ones, profiles, presets by model name, and typed notation.

use std::collections::BTreeMap;

use egui::{Button, Popup, PopupCloseBehavior, ScrollArea, Ui};

use crate::{
    analysis::{ResolvedSpace, SpaceSource},
    app::{Edit, SettingsCommand},
    geometry::{PRESETS, Preset, Space},
    gui::{
        context::PanelContext,
        state::Dialog,
        theme,
        widgets::{self, Icon},
    },
    store::{self, Profile},
};

const SEARCH_FIELD: &str = "Model name or notation";
const POPUP_WIDTH: f32 = 400.0;
const LIST_HEIGHT: f32 = 340.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryKind {
    Notation,
    Profile,
    /// `unconfirmed` names what no primary source confirms about it.
    Preset {
        unconfirmed: Option<&'static str>,
    },
}

struct Entry {
    label: String,
    space: Space,
    kind: EntryKind,
}

impl Entry {
    fn from_space(space: Space) -> Self {
        Self { label: space.describe(), space, kind: EntryKind::Notation }
    }

    fn from_preset(preset: &Preset) -> Self {
        let kind = EntryKind::Preset { unconfirmed: preset.unconfirmed };
        Self { label: preset.models.into(), space: Space::from_unit(preset.unit), kind }
    }
}

/// The name of the profile that a chosen space came from, or else its description.
fn name_space(ctx: &PanelContext, resolved: ResolvedSpace) -> String {
    let profiles = ctx.app.profiles().iter().filter(|(_, profile)| profile.space == resolved.space);
    let mut names =
        profiles.map(|(name, _)| name).filter(|_| resolved.source == SpaceSource::Chosen);
    let picked = names.clone().find(|name| Some(*name) == ctx.forms.picked_profile.as_ref());
    // A common space keeps its usual name, unless it was picked as a profile.
    let name = picked.or_else(|| names.next().filter(|_| resolved.space.coord_scale().is_none()));
    name.cloned().unwrap_or_else(|| resolved.space.describe())
}

pub fn space_picker_ui(ui: &mut Ui, ctx: &mut PanelContext, resolved: ResolvedSpace, width: f32) {
    let current = resolved.space;
    let name = name_space(ctx, resolved);
    let button = Button::new(&name).right_text(Icon::ChevronDown.unicode().to_string()).truncate();
    let button = ui
        .add_sized([width, theme::CONTROL_HEIGHT], button)
        .accessible_name(format!("Coordinate space: {name}"))
        .on_hover_text(current.to_string());
    if button.clicked() {
        ctx.forms.space_search.clear();
    }
    let popup = Popup::from_toggle_button_response(&button)
        .close_behavior(PopupCloseBehavior::CloseOnClickOutside);
    popup.accessible_name("Spaces").width(POPUP_WIDTH).show(|ui| {
        ui.set_width(POPUP_WIDTH);
        let search = widgets::text_field(
            ui,
            &mut ctx.forms.space_search,
            SEARCH_FIELD,
            SEARCH_FIELD,
            f32::INFINITY,
        );
        let entries = list_entries(ctx.forms.space_search.trim(), ctx.app.profiles());
        if widgets::is_submitted(&search)
            && let Some(entry) = entries.first()
        {
            choose_entry(ui, ctx, entry);
        }
        if ui.memory(|memory| memory.focused().is_none_or(|focused| focused == button.id)) {
            search.request_focus();
        }
        let scroll_area =
            ScrollArea::vertical().max_height(LIST_HEIGHT).min_scrolled_height(LIST_HEIGHT);
        scroll_area.auto_shrink(false).show(ui, |ui| entries_ui(ui, ctx, &entries, current));
        if widgets::button(ui, Icon::SlidersHorizontal, "Offset, crop, rotation and more…")
            .clicked()
        {
            ctx.send(Dialog::Space);
            ui.close();
        }
    });
}

/// The entries whose label contains `search`, after the one that `search` names, if it names one.
fn list_entries(search: &str, profiles: &BTreeMap<String, Profile>) -> Vec<Entry> {
    let common_spaces = [
        Space::PIXELS,
        Space::grid(1000.0),
        Space::NORMALIZED,
        Space::grid(1.0),
        Space::grid(100.0),
        Space::grid(1024.0),
    ];
    let mut entries = Vec::from(common_spaces.map(Entry::from_space));
    for (name, profile) in profiles {
        entries.push(Entry { label: name.clone(), space: profile.space, kind: EntryKind::Profile });
    }
    entries.extend(PRESETS.iter().map(Entry::from_preset));
    let lowercase_search = search.to_lowercase();
    entries.retain(|entry| entry.label.to_lowercase().contains(&lowercase_search));

    let named_entry = match Preset::for_model(search) {
        Some(preset) => Some(Entry::from_preset(preset)),
        None => store::resolve_space(search, profiles).ok().map(Entry::from_space),
    };
    if let Some(named_entry) = named_entry
        && entries.iter().all(|entry| entry.label != named_entry.label)
    {
        entries.insert(0, named_entry);
    }
    entries
}

fn entries_ui(ui: &mut Ui, ctx: &mut PanelContext, entries: &[Entry], current: Space) {
    if entries.is_empty()
        && let Err(error) = ctx.forms.space_search.trim().parse::<Space>()
    {
        widgets::hint(ui, error);
    }
    ui.spacing_mut().item_spacing.y = 0.0;
    for entry in entries {
        let remove_button_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
            if entry.kind == EntryKind::Profile {
                let button = widgets::icon_button(
                    ui,
                    Icon::Trash2,
                    &format!("Remove the profile {}", entry.label),
                );
                ctx.on_click(button, || SettingsCommand::RemoveProfile(entry.label.clone()));
            }
        };
        widgets::split_row(ui, ctx, |ui, ctx| entry_ui(ui, ctx, entry, current), remove_button_ui);
    }
}

fn entry_ui(ui: &mut Ui, ctx: &mut PanelContext, entry: &Entry, current: Space) {
    let notation = entry.space.to_string();
    let mut detail = notation.split(',').next().unwrap_or_default();
    let mut tooltip = notation.clone();
    if let EntryKind::Preset { unconfirmed: Some(claim) } = entry.kind {
        detail = "unconfirmed";
        tooltip = format!("{notation}\nNo primary source confirms {claim}.");
    }
    let is_selected = entry.kind == EntryKind::Notation && entry.space == current;
    let button = Button::selectable(is_selected, &entry.label)
        .right_text(widgets::small_text(detail).weak())
        .truncate();
    let response = ui
        .add_sized([ui.available_width(), 24.0], button)
        .accessible_name(&entry.label)
        .on_hover_text(tooltip);
    if response.hovered() || response.has_focus() {
        ctx.forms.preview_space(entry.space);
    }
    if response.clicked() {
        choose_entry(ui, ctx, entry);
    }
}

fn choose_entry(ui: &Ui, ctx: &mut PanelContext, entry: &Entry) {
    ctx.forms.picked_profile = (entry.kind == EntryKind::Profile).then(|| entry.label.clone());
    ctx.send(Edit::SetSpace(ctx.app.space_scope(), Some(entry.space)));
    ui.close();
}
