//! Short prompts: for a path, and for a box format.

use egui::Ui;

use super::{focus_by_default, parse_typed_path};
use crate::{
    app::DocumentCommand,
    geometry::format_number,
    gui::{
        command::Command,
        context::PanelContext,
        file_dialog::PathKind,
        state::PathPurpose,
        widgets::{self, Icon},
    },
    import::BoxFormat,
};

pub fn path_ui(ui: &mut Ui, ctx: &mut PanelContext, purpose: PathPurpose) {
    let description = match purpose {
        PathPurpose::Open | PathPurpose::Compare => {
            "A screenshot, a trace, a directory or an archive. You can also drop it here."
        }
        PathPurpose::Join => {
            "A directory of screenshots, an annotation file or a suite. Its images, sizes and \
             targets fill in what this run lacks."
        }
    };
    widgets::hint(ui, description);
    let field = widgets::text_field(
        ui,
        &mut ctx.forms.dialog.text,
        "Path",
        "Type or paste a path",
        f32::INFINITY,
    );
    focus_by_default(&field);
    let path = parse_typed_path(&ctx.forms.dialog.text);
    ui.horizontal(|ui| {
        let label = if purpose == PathPurpose::Join { "Add" } else { "Open" };
        let button = ui.add_enabled(!path.is_empty(), widgets::primary_button(ui, label));
        if !path.is_empty() && (button.clicked() || widgets::is_submitted(&field)) {
            ctx.send(Command::UsePaths(purpose, vec![path]));
        }
        ctx.on_click(widgets::button(ui, Icon::File, "Choose a file…"), || {
            Command::Browse(purpose, PathKind::File)
        });
        ctx.on_click(widgets::button(ui, Icon::FolderOpen, "Choose a directory…"), || {
            Command::Browse(purpose, PathKind::Directory)
        });
    });
}

pub fn box_format_ui(ui: &mut Ui, ctx: &mut PanelContext, example: [f64; 4]) {
    let example = example.map(|value| format_number(value, 4)).join(", ");
    ui.label(format!("A box such as [{example}] could be x1, y1, x2, y2 or x, y, width, height."));
    ui.horizontal(|ui| {
        for (format, label) in
            [(BoxFormat::Xyxy, "Two corners"), (BoxFormat::Xywh, "A corner and a size")]
        {
            if ui.button(label).clicked() {
                ctx.submit_dialog(DocumentCommand::SetBoxFormat(format));
            }
        }
    });
}
