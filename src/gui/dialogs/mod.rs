//! The modal dialogs. One is open at a time, and Esc closes it.

mod compare;
mod diagnostics;
mod endpoint;
mod export;
mod fix;
mod help;
mod import_report;
mod mapping;
mod metrics;
mod palette;
mod prompts;
mod sending;
mod space;

use std::path::PathBuf;

use egui::{Align2, Frame, Modal, Response, ScrollArea, Ui};
pub use metrics::breakdowns_ui;

use super::{
    command::Command,
    context::PanelContext,
    state::{Dialog, PathPurpose},
    theme,
    widgets::{self, Icon},
};
use crate::app::Application;

const BACKDROP_OPACITY: u8 = 110;
const SCREEN_PAIR_WIDTH: f32 = 980.0;

/// What has been entered in the open dialog. It is reset for each dialog.
#[derive(Default)]
pub struct DialogForm {
    dialog_id: u64,
    /// The dialog's only text field.
    text: String,
    /// The selected form of the fix.
    snippet_index: usize,
    /// The palette's selected entry.
    entry_index: usize,
    compared_groups: Option<[usize; 2]>,
    endpoint: Option<endpoint::EndpointForm>,
    export: Option<export::ExportForm>,
}

impl Dialog {
    fn title(&self) -> &'static str {
        match self {
            Self::Shortcuts => "Keyboard shortcuts",
            Self::Palette => "Command palette",
            Self::About => "About tapscope",
            Self::Metrics => "Run metrics",
            Self::Diagnostics => "Problems in the files",
            Self::ImportReport => "How the files were read",
            Self::Mapping => "Map the fields",
            Self::Space => "Edit the coordinate space",
            Self::Compare => "Compare",
            Self::Export => "Export",
            Self::Fix(_) => "Fix the agent",
            Self::Path(PathPurpose::Open) => "Open a path",
            Self::Path(PathPurpose::Join) => "Add screenshots or annotations",
            Self::Path(PathPurpose::Compare) => "Compare with another run",
            Self::BoxFormat { .. } => "Which format are the boxes in?",
            Self::AddEndpoint => "Add an endpoint",
            Self::EditEndpoint(_) => "Edit the endpoint",
            Self::ConfirmSend => "Send it anyway?",
            Self::LastSend => "Before and after",
            Self::Divergence => "The recording and the device",
        }
    }

    fn width(&self, app: &Application) -> f32 {
        match self {
            Self::ConfirmSend if app.devices().pending_screens().is_some() => SCREEN_PAIR_WIDTH,
            Self::LastSend | Self::Divergence => SCREEN_PAIR_WIDTH,
            Self::Mapping => 1000.0,
            Self::Metrics => 930.0,
            Self::Shortcuts => 860.0,
            Self::Fix(_) => 780.0,
            Self::Diagnostics | Self::ImportReport => 720.0,
            Self::AddEndpoint | Self::EditEndpoint(_) => 540.0,
            Self::Palette | Self::Compare | Self::Export | Self::Path(_) => 520.0,
            Self::Space | Self::BoxFormat { .. } => 480.0,
            Self::About | Self::ConfirmSend => 440.0,
        }
    }
}

pub fn dialog_ui(ui: &Ui, ctx: &mut PanelContext) {
    let Some(dialog) = ctx.state.dialog() else { return };
    if ctx.forms.dialog.dialog_id != ctx.state.dialog_id() {
        ctx.forms.dialog = DialogForm { dialog_id: ctx.state.dialog_id(), ..DialogForm::default() };
    }
    let window_size = ui.ctx().content_rect().size();
    let response =
        create_modal(dialog, window_size.y).frame(Frame::window(ui.style())).show(ui.ctx(), |ui| {
            ui.set_width((window_size.x - 90.0).min(dialog.width(ctx.app)));
            title_ui(ui, ctx, dialog.title());
            ui.add_space(4.0);
            let max_height = window_size.y * 0.82 - 76.0;
            let scroll_area =
                ScrollArea::vertical().max_height(max_height).min_scrolled_height(max_height);
            scroll_area.show(ui, |ui| contents_ui(ui, ctx, dialog));
        });
    // An accidental click outside must not discard a half-filled form.
    let is_long_form =
        matches!(dialog, Dialog::Mapping | Dialog::AddEndpoint | Dialog::EditEndpoint(_));
    if !(is_long_form && response.backdrop_response.clicked()) && response.should_close() {
        ctx.send(Command::CloseDialog);
    }
}

fn create_modal(dialog: &Dialog, window_height: f32) -> Modal {
    let id = egui::Id::unique(("dialog", dialog.title()));
    let area = Modal::default_area(id).accessible_name(dialog.title());
    // The space editor leaves the screenshot visible, since that follows each change.
    if *dialog == Dialog::Space {
        Modal::new(id)
            .area(area.anchor(Align2::LEFT_TOP, [12.0, 76.0]))
            .backdrop_color(theme::halo_color(0))
    } else {
        Modal::new(id)
            .area(area.anchor(Align2::CENTER_TOP, [0.0, (window_height * 0.09).round()]))
            .backdrop_color(theme::halo_color(BACKDROP_OPACITY))
    }
}

fn title_ui(ui: &mut Ui, ctx: &mut PanelContext, title: &str) {
    let heading_ui = |ui: &mut Ui, _: &mut PanelContext| {
        ui.heading(title);
    };
    widgets::split_row(ui, ctx, heading_ui, |ui, ctx| {
        ctx.on_click(widgets::icon_button(ui, Icon::X, "Close"), || Command::CloseDialog);
    });
}

fn contents_ui(ui: &mut Ui, ctx: &mut PanelContext, dialog: &Dialog) {
    match dialog {
        Dialog::Shortcuts => help::shortcuts_ui(ui),
        Dialog::Palette => palette::palette_ui(ui, ctx),
        Dialog::About => help::about_ui(ui, ctx),
        Dialog::Metrics => metrics::metrics_ui(ui, ctx),
        Dialog::Diagnostics => diagnostics::diagnostics_ui(ui, ctx),
        Dialog::ImportReport => import_report::import_report_ui(ui, ctx),
        Dialog::Mapping => mapping::mapping_ui(ui, ctx),
        Dialog::Space => space::space_ui(ui, ctx),
        Dialog::Compare => compare::compare_ui(ui, ctx),
        Dialog::Export => export::export_ui(ui, ctx),
        Dialog::Fix(fix) => fix::fix_ui(ui, ctx, fix),
        Dialog::Path(purpose) => prompts::path_ui(ui, ctx, *purpose),
        Dialog::BoxFormat { example } => prompts::box_format_ui(ui, ctx, *example),
        Dialog::AddEndpoint => endpoint::endpoint_ui(ui, ctx, None),
        Dialog::EditEndpoint(name) => endpoint::endpoint_ui(ui, ctx, Some(name)),
        Dialog::ConfirmSend => sending::confirm_send_ui(ui, ctx),
        Dialog::LastSend => sending::last_send_ui(ui, ctx),
        Dialog::Divergence => sending::divergence_ui(ui, ctx),
    }
}

/// Focuses a dialog's first field, unless another widget has the focus.
fn focus_by_default(field: &Response) {
    if !field.lost_focus() && field.ctx.memory(|memory| memory.focused().is_none()) {
        field.request_focus();
    }
}

/// Removes the quotes that a file manager copies with a path, and expands a leading `~/`.
pub fn parse_typed_path(text: &str) -> PathBuf {
    let text = text.trim().trim_matches(['"', '\'']);
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(relative_path), Some(home)) => home.join(relative_path),
        _ => text.into(),
    }
}
