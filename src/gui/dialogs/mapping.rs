//! Maps the fields of a table to roles, with sample values and a preview.

use std::{iter, sync::Arc};

use egui::{Align, Button, Label, Layout, RichText, Ui, vec2};
use strum::IntoEnumIterator;

use crate::{
    app::{MappingCommand, MappingPreview},
    export::list_step_fields,
    gui::{
        command::Command,
        context::PanelContext,
        theme,
        widgets::{self, Icon, Property},
    },
    import::{FieldPreview, FieldRole},
    model::{Severity, format_mapping_flags},
    support::redaction,
};

const LABEL_WIDTH: f32 = 112.0;
const FIELD_WIDTH: f32 = 150.0;
const PREVIEW_WIDTH: f32 = 330.0;
const PREVIEW_HEIGHT: f32 = 220.0;
const NO_FIELD: &str = "(none)";

pub fn mapping_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(editor) = ctx.app.mapping_editor() else { return };
    let preview = match editor.preview() {
        None => return widgets::hint(ui, "Reading the first rows…"),
        Some(Err(diagnostic)) => return widgets::warning(ui, diagnostic),
        Some(Ok(preview)) => preview,
    };
    let file_name = editor.file.file_name().unwrap_or_default().display();
    widgets::hint(
        ui,
        format!(
            "Say which field of {file_name} holds what. Files with the same fields will open the same way."
        ),
    );
    ui.horizontal_top(|ui| {
        let roles_width = ui.available_width() - PREVIEW_WIDTH - ui.spacing().item_spacing.x;
        let layout = Layout::top_down(Align::Min);
        ui.allocate_ui_with_layout(vec2(roles_width, 0.0), layout, |ui| {
            ui.set_width(roles_width);
            roles_ui(ui, ctx, &preview.fields);
        });
        ui.allocate_ui_with_layout(vec2(PREVIEW_WIDTH, 0.0), layout, |ui| {
            preview_ui(ui, ctx, preview)
        });
    });
    problems_ui(ui, &preview.fields, editor.applicable_preview().is_some());
    let flags = format_mapping_flags(preview.fields.rows.as_deref(), &preview.fields.mapping);
    ui.horizontal(|ui| {
        let open_button = widgets::primary_button(ui, "Open with this mapping");
        let can_apply = editor.applicable_preview().is_some();
        ctx.on_click(ui.add_enabled(can_apply, open_button), || MappingCommand::Apply);
        ctx.on_click(widgets::button(ui, Icon::Copy, "Copy the flags"), || {
            Command::copy_text(&flags, "the flags")
        });
        let forget_button = ui.button("Forget the mapping");
        ctx.on_click(forget_button.on_hover_text("Infer the roles of these fields again"), || {
            MappingCommand::Forget
        });
    });
    if !flags.is_empty() {
        ui.add(Label::new(RichText::new(&flags).monospace().weak()).wrap().selectable(true));
    }
}

const fn describe_role(role: FieldRole) -> &'static str {
    match role {
        FieldRole::Image => "Screenshot",
        FieldRole::ImageAfter => "Screenshot after",
        FieldRole::Size => "Screenshot size",
        FieldRole::Instruction => "Instruction",
        FieldRole::Response => "Model response",
        FieldRole::Point => "Predicted point",
        FieldRole::Executed => "Executed point",
        FieldRole::Box => "Target box",
        FieldRole::Truth => "Target point",
        FieldRole::Model => "Model",
        FieldRole::Episode => "Episode",
        FieldRole::Id => "Step id",
    }
}

fn label_ui(ui: &mut Ui, text: RichText) {
    let size = vec2(LABEL_WIDTH, theme::CONTROL_HEIGHT);
    ui.allocate_ui_with_layout(size, Layout::left_to_right(Align::Center), |ui| {
        ui.set_width(LABEL_WIDTH);
        ui.label(text);
    });
}

fn roles_ui(ui: &mut Ui, ctx: &mut PanelContext, preview: &FieldPreview) {
    ui.spacing_mut().item_spacing.y = 2.0;
    if preview.row_paths.len() > 1 || preview.rows.is_none() && !preview.row_paths.is_empty() {
        ui.horizontal(|ui| {
            label_ui(ui, RichText::new("Rows").weak());
            let mut selected = preview.rows.clone().unwrap_or_default();
            let options = preview.row_paths.iter().map(|path| (path.clone(), path));
            if widgets::combo_box(ui, "List of rows", FIELD_WIDTH, &mut selected, options) {
                ctx.send(MappingCommand::SetRows(selected));
            }
        });
    }
    for role in FieldRole::iter() {
        ui.horizontal(|ui| role_ui(ui, ctx, preview, role));
    }
}

fn role_ui(ui: &mut Ui, ctx: &mut PanelContext, preview: &FieldPreview, role: FieldRole) {
    let paths = preview.mapping.get(role).unwrap_or_default();
    let is_ambiguous = preview.ambiguities.iter().any(|ambiguity| ambiguity.role == role);
    let color = if is_ambiguous { ctx.tokens.warning } else { ctx.tokens.weak };
    label_ui(ui, RichText::new(describe_role(role)).color(color));

    let joined_count = role.field_counts().last().copied().unwrap_or(1);
    let width = if paths.len() > 2 { FIELD_WIDTH / 2.0 } else { FIELD_WIDTH };
    for index in 0..paths.len().max(1) {
        let name = match index {
            0 => format!("Field for {}", describe_role(role)),
            _ => format!("Field {} for {}", index + 1, describe_role(role)),
        };
        let mut selected = paths.get(index);
        let fields = preview.fields.iter().map(|field| (Some(&field.path), field.path.as_str()));
        if widgets::combo_box(
            ui,
            &name,
            width,
            &mut selected,
            iter::once((None, NO_FIELD)).chain(fields),
        ) {
            let mut edited = paths.to_vec();
            match selected {
                Some(path) if index < edited.len() => edited[index].clone_from(path),
                Some(path) => edited.push(path.clone()),
                None => edited.clear(),
            }
            ctx.send(MappingCommand::SetFields(role, edited));
        }
    }
    if let Some(first) = paths.first()
        && joined_count > 1
    {
        let is_joined = paths.len() > 1;
        let label =
            format!("One field for each number of the {}", describe_role(role).to_lowercase());
        let toggle =
            widgets::icon_toggle(ui, Icon::Columns2, &label, is_joined).on_hover_text(label);
        ctx.on_click(toggle, || {
            // Columns that belong together are usually adjacent.
            let following =
                preview.fields.iter().map(|field| &field.path).skip_while(|path| *path != first);
            let count = if is_joined { 1 } else { joined_count };
            MappingCommand::SetFields(
                role,
                following.chain(iter::repeat(first)).take(count).cloned().collect(),
            )
        });
    }
    let samples =
        paths.iter().filter_map(|path| preview.fields.iter().find(|field| field.path == *path));
    let samples: Vec<_> =
        samples.map(|field| field.values.join("  ·  ").replace('\n', " ")).collect();
    ui.add(Label::new(widgets::small_text(samples.join("  |  ")).weak()).truncate());
}

fn preview_ui(ui: &mut Ui, ctx: &mut PanelContext, preview: &Arc<MappingPreview>) {
    let step_count = preview.scored_run.scores.len();
    if step_count == 0 {
        return widgets::hint(
            ui,
            "The preview appears once a response, a point or a target is mapped.",
        );
    }
    let index = preview.step_index;
    let scored_step = preview.scored_run.scored_step(index);
    ui.horizontal(|ui| {
        let previous_button = ui.add_enabled(index > 0, Button::new("Previous row"));
        ctx.on_click(previous_button, || MappingCommand::ShowStep(index - 1));
        let next_button = ui.add_enabled(index + 1 < step_count, Button::new("Next row"));
        ctx.on_click(next_button, || MappingCommand::ShowStep(index + 1));
        widgets::chip(
            ui,
            scored_step.outcome.label(),
            ctx.tokens.outcome_color(scored_step.outcome),
        );
    });
    let textures = ctx.textures.mapping.get_or_upload(ui.ctx(), preview, [preview.image.as_ref()]);
    for texture in textures.iter().flatten() {
        let image = egui::Image::new(texture).max_size(vec2(PREVIEW_WIDTH, PREVIEW_HEIGHT));
        ui.add(image.alt_text("Preview of the row"));
    }
    let fields = list_step_fields(&scored_step).into_iter();
    let properties = fields.map(|field| Property::new(field.name, redaction::redact(&field.value)));
    widgets::property_list(ui, properties);
}

fn problems_ui(ui: &mut Ui, preview: &FieldPreview, can_apply: bool) {
    for ambiguity in &preview.ambiguities {
        let choices: Vec<_> = ambiguity.candidates.iter().map(|paths| paths.join(", ")).collect();
        let role = describe_role(ambiguity.role).to_lowercase();
        widgets::warning(
            ui,
            format!("The {role} could be {}. Check the choice", choices.join(" or ")),
        );
    }
    if !can_apply && preview.problem.is_some() {
        widgets::warning(ui, "Choose the rows, and a field for a response, a point or a target");
    }
    match preview.diagnostics.first() {
        Some(note) if note.severity == Severity::Info => {
            widgets::hint(ui, widgets::to_sentence(&note.message))
        }
        Some(error) => widgets::warning(ui, &error.message),
        None => {}
    }
}
