//! The small controls that panels are made of. Each has an accessible name.

mod buttons;
mod containers;
mod inputs;
mod labels;
mod row_scroll;
mod tables;

pub use buttons::{button, icon_button, icon_toggle, primary_button};
pub use containers::{card, collapsing_section, labeled_row, scroll_column, split_row};
pub use inputs::{
    combo_box, configure_text_edit, field_id, is_submitted, select_all_on_focus, text_area,
    text_field,
};
pub use labels::{
    chip, code_block, empty_state, hint, icon, section_title, small_text, strong, to_sentence,
    warning,
};
pub use lucide_icons::Icon;
pub use row_scroll::{RowLayout, RowScroll, SelectedRow};
pub use tables::{Property, TableRow, property_list, table};

fn to_glyph(icon: Icon) -> String {
    icon.unicode().to_string()
}
