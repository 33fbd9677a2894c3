use std::fmt::Display;

use egui::{
    Align2, Color32, CursorIcon, FontId, Id, Label, Response, RichText, Sense, Ui, WidgetInfo, vec2,
};

use super::{Icon, button, card, to_glyph};
use crate::{
    gui::theme::{self, tokens},
    support::redaction,
};

/// Longer text takes more than a frame to lay out.
const MAX_CODE_BYTES: usize = 12_000;
/// Names that stay lowercase at the start of a sentence.
const LOWERCASE_NAMES: [&str; 2] = ["adb", "tapscope"];

pub fn strong(text: impl Into<String>) -> RichText {
    RichText::new(text).font(theme::strong_font(theme::BODY_FONT_SIZE))
}

pub fn small_text(text: impl Into<String>) -> RichText {
    RichText::new(text).size(theme::HINT_FONT_SIZE)
}

pub fn section_title(ui: &mut Ui, title: &str) {
    ui.add_space(6.0);
    ui.label(strong(title));
}

pub fn hint(ui: &mut Ui, text: impl Display) {
    ui.add(Label::new(small_text(text.to_string()).weak()).wrap());
}

/// Shows `message` as a selectable sentence, in the warning color.
pub fn warning(ui: &mut Ui, message: impl Display) {
    let text = small_text(to_sentence(&message.to_string())).color(tokens(ui).warning);
    ui.add(Label::new(text).wrap().selectable(true));
}

/// Capitalizes an error message, unless it starts with a path or a name, and ends it with a period.
pub fn to_sentence(message: &str) -> String {
    let first_word = message.split(' ').next().unwrap_or_default().trim_end_matches(',');
    let is_plain_word = !first_word.is_empty()
        && first_word.chars().all(|character| character.is_ascii_alphabetic())
        && !LOWERCASE_NAMES.contains(&first_word);
    let mut sentence = message.to_owned();
    if is_plain_word {
        sentence[..1].make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?', '…']) {
        sentence.push('.');
    }
    sentence
}

/// The content of a panel that has nothing to show.
pub fn empty_state(ui: &mut Ui, icon: Icon, title: &str, description: &str) {
    ui.vertical_centered(|ui| {
        ui.add_space((ui.available_height() * 0.3).min(220.0));
        ui.set_max_width(ui.available_width().min(420.0) - 24.0);
        self::icon(ui, icon, 30.0, tokens(ui).weak);
        ui.heading(title);
        ui.add(Label::new(RichText::new(description).weak()).wrap());
    });
}

/// A decorative icon, which has no accessible name.
pub fn icon(ui: &mut Ui, icon: Icon, size: f32, color: Color32) {
    let (rect, _) = ui.allocate_exact_size(vec2(size + 2.0, size + 2.0), Sense::hover());
    ui.painter().text(
        rect.center(),
        Align2::CENTER_CENTER,
        to_glyph(icon),
        FontId::proportional(size),
        color,
    );
}

pub fn chip(ui: &mut Ui, text: &str, color: Color32) -> Response {
    let galley =
        ui.painter().layout_no_wrap(text.into(), theme::strong_font(theme::SMALL_FONT_SIZE), color);
    let (rect, response) =
        ui.allocate_exact_size(vec2(galley.size().x + 16.0, 21.0), Sense::hover());
    ui.painter().rect_filled(rect, 11, color.gamma_multiply(0.16));
    ui.painter().galley(rect.center() - galley.size() / 2.0, galley, color);
    response.widget_info(|| WidgetInfo::labeled(egui::Role::Label, true, text));
    response
}

/// A value that a click copies.
pub(super) fn copyable_label(ui: &mut Ui, text: &str, color: Color32) {
    let memory_id = Id::unique("last copied label");
    let was_copied =
        ui.data(|data| data.get_temp::<String>(memory_id)).is_some_and(|copied| copied == text);
    let response = ui
        .add(Label::new(RichText::new(text).color(color)).wrap().sense(Sense::click()))
        .on_hover_cursor(CursorIcon::PointingHand)
        .on_hover_text(if was_copied { "Copied" } else { "Click to copy" });
    if response.clicked() {
        ui.ctx().copy_text(redaction::redact(text).into_owned());
        ui.data_mut(|data| data.insert_temp(memory_id, text.to_owned()));
    }
}

/// Monospace text, truncated to [`MAX_CODE_BYTES`].
pub fn code_block(ui: &mut Ui, text: &str) {
    let visible_text = &text[..text.floor_char_boundary(MAX_CODE_BYTES)];
    card(ui, |ui| {
        ui.add(Label::new(RichText::new(visible_text).monospace()).wrap().selectable(true));
    });
    if visible_text.len() < text.len() && button(ui, Icon::Copy, "Copy all of it").clicked() {
        ui.ctx().copy_text(redaction::redact(text).into_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sentence_is_capitalized_and_terminated() {
        assert_eq!(to_sentence("no device is connected"), "No device is connected.");
    }

    #[test]
    fn sentence_keeps_the_case_of_a_leading_name() {
        for message in ["run.jsonl is empty.", "adb is not installed.", "écran.png is empty."] {
            assert_eq!(to_sentence(message), message);
        }
    }
}
