//! JSON records whose keys are common column names.

use super::{Format, Reader, start};
use crate::{
    import::{columns, json::RawObject, table::TableReader},
    model::SourceFormat,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Table,
    reader: Reader::Sequence { recognize, start: start::<TableReader>, spans_files: false },
    companions: &[],
};

const NATIVE_KEYS: &[&str] = &["image", "size", "reply", "point", "executed", "box", "truth"];

/// Whether the names in `row` give a click or a target, and one other role.
pub fn forms_step(row: &RawObject) -> bool {
    let keys = row.fields.iter().filter_map(|(name, _)| columns::find_key(name));
    columns::can_form_step(keys.filter_map(columns::get_role))
}

/// Whether `row` needs a key other than the native ones to give its image, click or target.
fn recognize(row: &RawObject) -> bool {
    let mut roles = Vec::new();
    let mut native_roles = Vec::new();
    for (name, value) in &row.fields {
        // A name such as `right` stands for one number, so a list under it is an unknown key.
        let key = columns::find_key(name)
            .filter(|key| !key.contains('.') || !value.0.starts_with(['[', '{']));
        let role = key.and_then(columns::get_role);
        roles.extend(role);
        if NATIVE_KEYS.contains(&&**name) {
            native_roles.extend(role);
        }
    }
    !row.contains("gesture")
        && columns::can_form_step(roles.iter().copied())
        && roles.iter().any(|role| !native_roles.contains(role))
}
