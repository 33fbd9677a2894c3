//! Chooses what to export, and where.

use std::path::PathBuf;

use egui::Ui;

use super::{focus_by_default, parse_typed_path};
use crate::{
    app::{Application, ShareCommand},
    export::ExportFormat,
    gui::{
        command::Command,
        context::PanelContext,
        widgets::{self, Icon},
    },
    support::{file::OverwritePolicy, format_count},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum StepSelection {
    Selected,
    Episode,
    Listed,
    All,
}

impl StepSelection {
    fn to_step_indices(self, app: &Application) -> Vec<usize> {
        match self {
            Self::Selected => Vec::from_iter(app.selected_index()),
            Self::Episode => find_episode_steps(app).into_iter().flatten().collect(),
            Self::Listed => app.step_list().steps.clone(),
            Self::All => app.scored_run().step_indices(),
        }
    }
}

fn find_episode_steps(app: &Application) -> Option<std::ops::Range<usize>> {
    Some(app.scored_run().run.find_episode(app.selected_index()?)?.step_range.clone())
}

pub struct ExportForm {
    steps: StepSelection,
    path: String,
    /// The path from the save dialog, which has already asked about replacing the file.
    browsed_path: Option<PathBuf>,
    allows_overwrite: bool,
}

impl ExportForm {
    fn new(app: &Application) -> Self {
        let stem = app.scored_run().run.name().replace(['.', ' '], "-");
        let path = std::env::home_dir().unwrap_or_default().join(format!("{stem}-report.html"));
        Self {
            steps: StepSelection::All,
            path: path.display().to_string(),
            browsed_path: None,
            allows_overwrite: false,
        }
    }
}

pub fn export_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let form = ctx.forms.dialog.export.get_or_insert_with(|| ExportForm::new(app));
    if let Some(path) = &ctx.state.export_path
        && form.browsed_path.as_ref() != Some(path)
    {
        form.path = path.display().to_string();
        form.browsed_path = Some(path.clone());
    }
    widgets::labeled_row(ui, "Steps", |ui| {
        let listed_label = format!("The {} listed", format_count(app.step_list().steps.len()));
        ui.radio_value(&mut form.steps, StepSelection::Selected, "This step");
        if find_episode_steps(app).is_some() {
            ui.radio_value(&mut form.steps, StepSelection::Episode, "This episode");
        }
        ui.radio_value(&mut form.steps, StepSelection::Listed, listed_label);
        ui.radio_value(&mut form.steps, StepSelection::All, "The whole run");
    });
    widgets::labeled_row(ui, "Format", |ui| format_ui(ui, &mut form.path));
    let field = widgets::labeled_row(ui, "File", |ui| {
        widgets::text_field(ui, &mut form.path, "File to write", "", f32::INFINITY)
    });
    focus_by_default(&field);
    widgets::select_all_on_focus(&field, &form.path);
    widgets::labeled_row(ui, "", |ui| {
        ui.checkbox(&mut form.allows_overwrite, "Replace it if it exists")
    });

    let path = parse_typed_path(&form.path);
    let steps = form.steps;
    let overwrite = if form.allows_overwrite || form.browsed_path.as_ref() == Some(&path) {
        OverwritePolicy::Allow
    } else {
        OverwritePolicy::Deny
    };
    let format = ExportFormat::from_path(&path);
    let has_format = format.is_some();
    if format == Some(ExportFormat::Html)
        && let Some(comparison) = app.comparison()
    {
        widgets::hint(
            ui,
            format!("The report includes the comparison with {}.", comparison.b.label),
        );
    }
    ui.add_space(4.0);
    ui.horizontal(|ui| {
        let export_button = ui.add_enabled(has_format, widgets::primary_button(ui, "Export"));
        if has_format && (export_button.clicked() || widgets::is_submitted(&field)) {
            let step_indices = steps.to_step_indices(app);
            ctx.submit_dialog(ShareCommand::Export { step_indices, path: path.clone(), overwrite });
        }
        ctx.on_click(widgets::button(ui, Icon::FolderOpen, "Choose a file…"), || {
            Command::BrowseExport(path.file_name().unwrap_or_default().to_string_lossy().into())
        });
        ctx.on_click(widgets::button(ui, Icon::Copy, "Copy as Markdown"), || {
            ShareCommand::Summarize(steps.to_step_indices(app))
        });
    });
}

/// Shows the format that the extension of `path_text` stands for, and changes that extension.
fn format_ui(ui: &mut Ui, path_text: &mut String) {
    let path = parse_typed_path(path_text);
    let mut format = ExportFormat::from_path(&path);
    let options = ExportFormat::ALL.map(|format| (Some(format), format.label()));
    if widgets::combo_box(ui, "Export format", 220.0, &mut format, options)
        && let Some(format) = format
    {
        *path_text = path.with_extension(format.extension()).display().to_string();
    }
}
