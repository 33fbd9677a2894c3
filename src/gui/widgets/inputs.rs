use egui::{
    Align2, ComboBox, FontId, Id, Key, Rect, Response, TextEdit, TextWrapMode, Ui,
    style::WidgetVisuals,
    text::{CCursor, CCursorRange},
    vec2,
};

use super::{Icon, to_glyph};
use crate::gui::theme;

pub fn text_field(
    ui: &mut Ui,
    text: &mut String,
    name: &str,
    placeholder: &str,
    width: f32,
) -> Response {
    let edit = configure_text_edit(TextEdit::singleline(text), name, placeholder);
    ui.add(edit.desired_width(width)).accessible_name(name)
}

pub fn text_area(
    ui: &mut Ui,
    text: &mut String,
    name: &str,
    placeholder: &str,
    row_count: usize,
) -> Response {
    let edit = configure_text_edit(TextEdit::multiline(text), name, placeholder);
    ui.add(edit.desired_width(f32::INFINITY).desired_rows(row_count)).accessible_name(name)
}

/// The id of the text field with the accessible name `name`.
pub fn field_id(name: &str) -> Id {
    Id::unique(("field", name))
}

pub fn configure_text_edit<'a>(edit: TextEdit<'a>, name: &str, placeholder: &str) -> TextEdit<'a> {
    edit.id(field_id(name)).hint_text(placeholder.to_owned()).margin(vec2(7.0, 4.0))
}

/// Whether Enter was pressed in `field`.
pub fn is_submitted(field: &Response) -> bool {
    field.lost_focus() && field.ctx.input(|input| input.key_pressed(Key::Enter))
}

/// Selects the field's `text` when it gains focus, so that typing replaces it.
pub fn select_all_on_focus(field: &Response, text: &str) {
    let memory_id = field.id.with("had focus");
    let had_focus = field.ctx.data(|data| data.get_temp(memory_id)) == Some(true);
    let has_focus = field.has_focus();
    field.ctx.data_mut(|data| data.insert_temp(memory_id, has_focus));
    if has_focus
        && !had_focus
        && let Some(mut state) = TextEdit::load_state(&field.ctx, field.id)
    {
        let range = CCursorRange::two(CCursor::new(0), CCursor::new(text.chars().count()));
        state.cursor.set_char_range(Some(range));
        state.store(&field.ctx, field.id);
    }
}

/// Shows `options`, each a value with its label. Returns whether one was picked.
pub fn combo_box<T: PartialEq>(
    ui: &mut Ui,
    name: &str,
    width: f32,
    value: &mut T,
    options: impl IntoIterator<Item = (T, impl Into<String>)>,
) -> bool {
    let options: Vec<(T, String)> =
        options.into_iter().map(|(option, label)| (option, label.into())).collect();
    let selected = options.iter().find(|(option, _)| option == value);
    let selected_text = selected.map_or_default(|(_, label)| label.clone());
    let mut is_picked = false;
    let options_ui = |ui: &mut Ui| {
        ui.style_mut().wrap_mode = Some(TextWrapMode::Extend);
        for (option, label) in options {
            if ui.selectable_label(option == *value, label).clicked() {
                *value = option;
                is_picked = true;
            }
        }
    };
    let combo_box = ComboBox::from_id_salt(name)
        .width(width)
        .truncate()
        .selected_text(selected_text)
        .icon(paint_chevron);
    ui.allocate_ui(vec2(width, theme::CONTROL_HEIGHT), |ui| {
        combo_box.show_ui(ui, options_ui).response.accessible_name(name)
    });
    is_picked
}

fn paint_chevron(ui: &Ui, rect: Rect, visuals: &WidgetVisuals, _is_open: bool) {
    let font = FontId::proportional(theme::BODY_FONT_SIZE);
    ui.painter().text(
        rect.center(),
        Align2::CENTER_CENTER,
        to_glyph(Icon::ChevronDown),
        font,
        visuals.text_color(),
    );
}
