//! Edits a coordinate space's order, offset, rotation, crop, letterbox and second conversion.

use egui::{DragValue, Ui};

use crate::{
    app::Edit,
    geometry::{CoordinateUnit, Crop, Rotation, SecondaryTransform, Size, Space},
    gui::{context::PanelContext, theme, widgets},
    store,
};

const NOTATION_FIELD: &str = "Notation";
const MAX_MAGNITUDE: f64 = 1e5;
/// The initial crop of a step whose size is unknown.
const DEFAULT_CROP_SIZE: Size = Size::new(1000, 1000);
const DEFAULT_LETTERBOX_SIZE: Size = Size::new(1024, 1024);

pub fn space_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(scored_step) = ctx.app.selected_step() else { return };
    let mut space = scored_step.resolved_space.space;
    notation_ui(ui, ctx, &mut space);
    widgets::labeled_row(ui, "Order", |ui| ui.checkbox(&mut space.y_first, "y comes first"));
    widgets::labeled_row(ui, "Offset", |ui| {
        number_ui(ui, &mut space.offset.x, "Offset x", "x ", -MAX_MAGNITUDE);
        number_ui(ui, &mut space.offset.y, "Offset y", "y ", -MAX_MAGNITUDE);
    });
    widgets::labeled_row(ui, "Rotation", |ui| {
        for rotation in Rotation::ALL {
            ui.selectable_value(&mut space.rotation, rotation, format!("{}°", rotation.degrees()));
        }
    });
    let default_crop = Crop::from_size(scored_step.step.size.unwrap_or(DEFAULT_CROP_SIZE));
    optional_row_ui(ui, "Crop", &mut space.crop, default_crop, |ui, crop| {
        number_ui(ui, &mut crop.origin.x, "Crop x", "x ", -MAX_MAGNITUDE);
        number_ui(ui, &mut crop.origin.y, "Crop y", "y ", -MAX_MAGNITUDE);
        size_ui(ui, &mut crop.size, "Crop");
    });
    optional_row_ui(ui, "Letterbox", &mut space.letterbox, DEFAULT_LETTERBOX_SIZE, |ui, size| {
        size_ui(ui, size, "Letterbox");
    });
    widgets::labeled_row(ui, "Then", |ui| secondary_transform_ui(ui, &mut space));
    widgets::hint(
        ui,
        "On its way to the model the screenshot is cropped, then rotated, then letterboxed. The \
         offset is added last.",
    );
    if space != scored_step.resolved_space.space {
        ctx.send(Edit::AdjustSpace(ctx.app.space_scope(), space));
    }
}

fn notation_ui(ui: &mut Ui, ctx: &mut PanelContext, space: &mut Space) {
    let text = &mut ctx.forms.dialog.text;
    if !ui.memory(|memory| memory.has_focus(widgets::field_id(NOTATION_FIELD))) {
        *text = space.to_string();
    }
    let field = widgets::labeled_row(ui, NOTATION_FIELD, |ui| {
        widgets::text_field(ui, text, NOTATION_FIELD, "grid:1000+yx", f32::INFINITY)
    });
    match store::resolve_space(text, ctx.app.profiles()) {
        Ok(typed_space) if field.changed() => *space = typed_space,
        Ok(_) => {}
        Err(error) => widgets::warning(ui, error),
    }
}

fn secondary_transform_ui(ui: &mut Ui, space: &mut Space) {
    let units = [
        CoordinateUnit::grid(1000.0),
        CoordinateUnit::Ratio(2.0),
        CoordinateUnit::Ratio(3.0),
        space.unit,
    ];
    let transforms = units
        .into_iter()
        .filter(|unit| *unit != CoordinateUnit::Pixels)
        .flat_map(|unit| [SecondaryTransform::Then(unit), SecondaryTransform::Undo(unit)]);
    let mut options = vec![None];
    for transform in transforms.chain(space.secondary) {
        if !options.contains(&Some(transform)) {
            options.push(Some(transform));
        }
    }
    let labeled_options =
        options.into_iter().map(|option| (option, describe_secondary_transform(option)));
    widgets::combo_box(ui, "Second conversion", 300.0, &mut space.secondary, labeled_options);
}

fn describe_secondary_transform(transform: Option<SecondaryTransform>) -> String {
    match transform {
        None => "no second conversion".into(),
        Some(SecondaryTransform::Then(unit)) => format!("convert again from {}", unit.describe()),
        Some(SecondaryTransform::Undo(unit)) => {
            format!("undo a conversion from {}", unit.describe())
        }
    }
}

fn number_ui(ui: &mut Ui, value: &mut f64, name: &str, prefix: &str, min: f64) {
    let drag_value = DragValue::new(value)
        .prefix(prefix)
        .range(min..=MAX_MAGNITUDE)
        .clamp_existing_to_range(false)
        .max_decimals(1);
    ui.add_sized([68.0, theme::CONTROL_HEIGHT], drag_value).accessible_name(name);
}

fn size_ui(ui: &mut Ui, size: &mut Size, name: &str) {
    let [mut width, mut height] = size.to_f64_array();
    number_ui(ui, &mut width, &format!("{name} width"), "w ", 1.0);
    number_ui(ui, &mut height, &format!("{name} height"), "h ", 1.0);
    *size = Size::checked(width.round(), height.round()).unwrap_or(*size);
}

/// A checkbox that sets `value` to `default` or to `None`, and the value's editor while it is set.
fn optional_row_ui<T: Copy>(
    ui: &mut Ui,
    name: &str,
    value: &mut Option<T>,
    default: T,
    value_ui: impl FnOnce(&mut Ui, &mut T),
) {
    widgets::labeled_row(ui, name, |ui| {
        let mut is_enabled = value.is_some();
        ui.checkbox(&mut is_enabled, "").accessible_name(format!("Use a {}", name.to_lowercase()));
        if is_enabled {
            value_ui(ui, value.get_or_insert(default));
        } else {
            *value = None;
        }
    });
}
