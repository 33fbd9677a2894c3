//! The menu items and their shortcuts. The menus, the toolbar and the help dialog all list these.

use egui::{Key, KeyboardShortcut, Modifiers};

use super::{
    command::{Command, Field},
    context::PanelContext,
    file_dialog::PathKind,
    state::{Dialog, PathPurpose, Toggle, Tool, View, Zoom},
};
use crate::{
    app::{
        self, Application, DocumentCommand, Edit, Navigation, SettingsCommand, ShareCommand,
        ThemeChoice,
    },
    import::DEMO,
    model::Judgment,
};

pub struct MenuItem {
    pub label: &'static str,
    pub shortcut: Option<KeyboardShortcut>,
    pub create_command: fn() -> Command,
    requires_step: bool,
}

/// Items that the help dialog lists under one title.
pub struct Section {
    pub title: &'static str,
    groups: &'static [&'static [MenuItem]],
}

const NONE: Modifiers = Modifiers::NONE;
const COMMAND: Modifiers = Modifiers::COMMAND;
const COMMAND_SHIFT: Modifiers = COMMAND.plus(Modifiers::SHIFT);

/// An item that is enabled while a step is selected.
const fn step_item(label: &'static str, create_command: fn() -> Command) -> MenuItem {
    MenuItem { label, shortcut: None, create_command, requires_step: true }
}

/// An item that is always enabled.
const fn global_item(label: &'static str, create_command: fn() -> Command) -> MenuItem {
    MenuItem { requires_step: false, ..step_item(label, create_command) }
}

impl MenuItem {
    const fn with_key(self, modifiers: Modifiers, key: Key) -> Self {
        Self { shortcut: Some(KeyboardShortcut::new(modifiers, key)), ..self }
    }

    pub fn is_enabled(&self, app: &Application) -> bool {
        !self.requires_step || app.selected_index().is_some()
    }

    /// Whether the view, tool or toggle that the item selects is the current one.
    pub fn is_selected(&self, ctx: &PanelContext) -> bool {
        match (self.create_command)() {
            Command::ShowView(view) => ctx.state.view == view,
            Command::SelectTool(tool) => ctx.state.tool == tool,
            Command::Toggle(toggle) => ctx.state.is_enabled(toggle),
            Command::App(app::Command::Settings(SettingsCommand::SetTheme(theme))) => {
                ctx.app.settings().theme == theme
            }
            Command::ToggleStepList => ctx.state.shows_step_list(),
            Command::ToggleFollowLatest => ctx.app.follows_latest(),
            _ => false,
        }
    }

    /// The shortcut as the platform writes it, or an empty string.
    pub fn format_shortcut(&self, egui_ctx: &egui::Context) -> String {
        let text = self.shortcut.map_or_default(|shortcut| egui_ctx.format_shortcut(&shortcut));
        text.replace("Questionmark", "?")
    }
}

impl Section {
    pub fn items(&self) -> impl Iterator<Item = &'static MenuItem> {
        self.groups.iter().copied().flatten()
    }
}

pub const OPEN_FILE: MenuItem =
    global_item("Open…", || Command::Browse(PathPurpose::Open, PathKind::File))
        .with_key(COMMAND, Key::O);
pub const OPEN_DIRECTORY: MenuItem =
    global_item("Open directory…", || Command::Browse(PathPurpose::Open, PathKind::Directory))
        .with_key(COMMAND_SHIFT, Key::O);
pub const OPEN_TYPED_PATH: MenuItem =
    global_item("Type a path…", || Dialog::Path(PathPurpose::Open).into())
        .with_key(COMMAND, Key::L);
pub const OPEN_DEMO: MenuItem = global_item("Open the demo", || Command::open_path(DEMO));
pub const OPEN: &[MenuItem] = &[OPEN_FILE, OPEN_DIRECTORY, OPEN_TYPED_PATH, OPEN_DEMO];

pub const FILE: &[MenuItem] = &[
    step_item("Add screenshots or annotations…", || Dialog::Path(PathPurpose::Join).into()),
    step_item("How the files were read…", || Dialog::ImportReport.into()),
    step_item("Compare with…", || Dialog::Compare.into()).with_key(COMMAND, Key::D),
    step_item("Export…", || Dialog::Export.into()).with_key(COMMAND, Key::E),
    step_item("Copy annotated image", || ShareCommand::RenderSelectedStep.into())
        .with_key(NONE, Key::I),
    step_item("Copy step as Markdown", || ShareCommand::SummarizeSelectedStep.into()),
    step_item("Close", || DocumentCommand::Close.into()).with_key(COMMAND, Key::W),
];

pub const LABEL_RIGHT: MenuItem =
    step_item("Label the click right", || Command::Label(Some(Judgment::Right)))
        .with_key(NONE, Key::O);
pub const LABEL_WRONG: MenuItem =
    step_item("Label the click wrong", || Command::Label(Some(Judgment::Wrong)))
        .with_key(NONE, Key::X);
pub const EDIT: &[MenuItem] = &[
    global_item("Undo", || Edit::Undo.into()).with_key(COMMAND, Key::Z),
    step_item("Redo", || Edit::Redo.into()).with_key(COMMAND_SHIFT, Key::Z),
    step_item("Type a coord_scale", || Command::Focus(Field::CoordScale)).with_key(NONE, Key::S),
    step_item("Apply the suggested space", || Edit::ApplySuggestion.into()).with_key(NONE, Key::Y),
    step_item("Type a response", || Command::Focus(Field::Response)).with_key(NONE, Key::R),
    step_item("Type the target", || Command::Focus(Field::Target)).with_key(NONE, Key::G),
    step_item("Remove your target", || Edit::SetTarget(None).into()).with_key(NONE, Key::Delete),
    LABEL_RIGHT,
    LABEL_WRONG,
    step_item("Remove the label", || Command::Label(None)).with_key(Modifiers::SHIFT, Key::X),
    step_item("Delete this step", || Edit::DeleteStep.into()),
    step_item("Search the steps", || Command::Focus(Field::Search)).with_key(COMMAND, Key::F),
];

pub const PAN_TOOL: MenuItem =
    step_item("Pan", || Command::SelectTool(Tool::Pan)).with_key(NONE, Key::V);
pub const TARGET_POINT_TOOL: MenuItem =
    step_item("Click the target", || Command::SelectTool(Tool::TargetPoint)).with_key(NONE, Key::T);
pub const TARGET_BOX_TOOL: MenuItem =
    step_item("Draw or move a target box", || Command::SelectTool(Tool::TargetBox))
        .with_key(NONE, Key::B);
pub const TARGET_ELEMENT_TOOL: MenuItem =
    step_item("Pick an element as the target", || Command::SelectTool(Tool::TargetElement))
        .with_key(NONE, Key::K);
pub const CUSTOM_POINT_TOOL: MenuItem =
    step_item("Click a point", || Command::SelectTool(Tool::CustomPoint)).with_key(NONE, Key::P);
pub const ACTIVE_AREA_TOOL: MenuItem =
    step_item("Draw the active area", || Command::SelectTool(Tool::ActiveArea))
        .with_key(NONE, Key::W);
pub const TOOLS: &[MenuItem] = &[
    PAN_TOOL,
    TARGET_POINT_TOOL,
    TARGET_BOX_TOOL,
    TARGET_ELEMENT_TOOL,
    CUSTOM_POINT_TOOL,
    ACTIVE_AREA_TOOL,
];

pub const NAVIGATION: &[MenuItem] = &[
    step_item("Next step", || Navigation::Next.into()).with_key(NONE, Key::ArrowRight),
    step_item("Previous step", || Navigation::Previous.into()).with_key(NONE, Key::ArrowLeft),
    step_item("First step", || Navigation::First.into()).with_key(NONE, Key::Home),
    step_item("Last step", || Navigation::Last.into()).with_key(NONE, Key::End),
    step_item("Next miss", || Navigation::NextMiss.into()).with_key(NONE, Key::N),
    step_item("Previous miss", || Navigation::PreviousMiss.into())
        .with_key(Modifiers::SHIFT, Key::N),
    step_item("Next episode", || Navigation::NextEpisode.into()).with_key(NONE, Key::PageDown),
    step_item("Previous episode", || Navigation::PreviousEpisode.into())
        .with_key(NONE, Key::PageUp),
    step_item("Next failed episode", || Navigation::NextFailedEpisode.into())
        .with_key(NONE, Key::J),
    step_item("Play or pause the episode", || Command::TogglePlayback).with_key(NONE, Key::Space),
    step_item("Send to the device", || Command::SendReviewedStep).with_key(COMMAND, Key::Enter),
];

pub const ZOOM_TO_FIT: MenuItem =
    step_item("Fit to the window", || Command::Zoom(Zoom::Fit)).with_key(NONE, Key::F);
pub const MAGNIFIER: MenuItem =
    step_item("Magnifier", || Command::Toggle(Toggle::Magnifier)).with_key(NONE, Key::M);
pub const ELEMENT_BOXES: MenuItem =
    step_item("Element boxes", || Command::Toggle(Toggle::Elements)).with_key(NONE, Key::E);
pub const CANDIDATES: MenuItem =
    step_item("Where other spaces land", || Command::Toggle(Toggle::Candidates))
        .with_key(NONE, Key::C);
pub const HEATMAP: MenuItem =
    step_item("Click likelihood", || Command::Toggle(Toggle::Heatmap)).with_key(NONE, Key::H);
pub const INSET: MenuItem =
    step_item("Zoomed inset", || Command::Toggle(Toggle::Inset)).with_key(NONE, Key::Z);
pub const LIVE_SCREEN: MenuItem =
    step_item("Live screen beside the step", || Command::Toggle(Toggle::LiveScreen))
        .with_key(NONE, Key::L);
pub const CANVAS: &[MenuItem] = &[
    ZOOM_TO_FIT,
    step_item("Actual size", || Command::Zoom(Zoom::ActualSize)).with_key(NONE, Key::Num1),
    MAGNIFIER,
    INSET,
    step_item("Before or after", || Command::Toggle(Toggle::AfterImage)).with_key(NONE, Key::A),
    LIVE_SCREEN,
    ELEMENT_BOXES,
    CANDIDATES,
    HEATMAP,
    step_item("Follow latest", || Command::ToggleFollowLatest),
    step_item("Run metrics…", || Dialog::Metrics.into()).with_key(NONE, Key::U),
];

pub const STEP_LIST: MenuItem =
    step_item("Step list", || Command::ToggleStepList).with_key(COMMAND, Key::B);
pub const SIDE_PANEL: MenuItem =
    step_item("Side panel", || Command::Toggle(Toggle::SidePanel)).with_key(COMMAND, Key::I);
pub const PANELS: &[MenuItem] = &[STEP_LIST, SIDE_PANEL];

pub const THEMES: &[MenuItem] = &[
    global_item("System theme", || SettingsCommand::SetTheme(ThemeChoice::System).into()),
    global_item("Light theme", || SettingsCommand::SetTheme(ThemeChoice::Light).into()),
    global_item("Dark theme", || SettingsCommand::SetTheme(ThemeChoice::Dark).into()),
];

pub const VIEWS: &[MenuItem] = &[
    global_item("Overview", || Command::ShowView(View::Overview)).with_key(COMMAND, Key::Num5),
    global_item("Gallery", || Command::ShowView(View::Gallery)).with_key(COMMAND, Key::Num6),
    global_item("Inspect", || Command::ShowView(View::Inspect)).with_key(COMMAND, Key::Num1),
    global_item("Calibrate", || Command::ShowView(View::Calibrate)).with_key(COMMAND, Key::Num2),
    global_item("Endpoint", || Command::ShowView(View::Endpoint)).with_key(COMMAND, Key::Num3),
    global_item("Device", || Command::ShowView(View::Device)).with_key(COMMAND, Key::Num4),
];

pub const HELP: &[MenuItem] = &[
    global_item("Command palette…", || Dialog::Palette.into()).with_key(COMMAND, Key::K),
    global_item("Keyboard shortcuts…", || Dialog::Shortcuts.into())
        .with_key(NONE, Key::Questionmark),
    global_item("Copy the log", || Command::CopyLog),
    global_item("About tapscope…", || Dialog::About.into()),
];

pub const SECTIONS: &[Section] = &[
    Section { title: "Steps", groups: &[NAVIGATION] },
    Section { title: "Screenshot", groups: &[CANVAS] },
    Section { title: "Annotations and spaces", groups: &[EDIT] },
    Section { title: "Tools", groups: &[TOOLS] },
    Section { title: "Files", groups: &[OPEN, FILE] },
    Section { title: "Views", groups: &[VIEWS, PANELS, THEMES, HELP] },
];

/// The item whose shortcut, or a common alternative to it, is `key` with `modifiers`.
pub fn find_item(key: Key, modifiers: Modifiers) -> Option<&'static MenuItem> {
    let pressed = match key {
        Key::Questionmark => KeyboardShortcut::new(NONE, key),
        Key::Backspace => KeyboardShortcut::new(modifiers, Key::Delete),
        Key::ArrowDown => KeyboardShortcut::new(modifiers, Key::ArrowRight),
        Key::ArrowUp => KeyboardShortcut::new(modifiers, Key::ArrowLeft),
        Key::Y if modifiers.command => KeyboardShortcut::new(COMMAND_SHIFT, Key::Z),
        _ => KeyboardShortcut::new(modifiers, key),
    };
    let is_pressed = |shortcut: KeyboardShortcut| {
        shortcut.logical_key == pressed.logical_key
            && pressed.modifiers.matches_exact(shortcut.modifiers)
    };
    SECTIONS.iter().flat_map(Section::items).find(|item| item.shortcut.is_some_and(is_pressed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shortcut_finds_its_own_item() {
        for item in SECTIONS.iter().flat_map(Section::items) {
            let Some(shortcut) = item.shortcut else { continue };
            let actual = find_item(shortcut.logical_key, shortcut.modifiers);
            assert_eq!(actual.map(|actual| actual.label), Some(item.label));
        }
    }

    #[test]
    fn vertical_arrows_move_between_steps() {
        assert_eq!(find_item(Key::ArrowDown, NONE).unwrap().label, "Next step");
        assert_eq!(find_item(Key::ArrowUp, NONE).unwrap().label, "Previous step");
    }
}
