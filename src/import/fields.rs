//! Addresses the values of a row by dotted paths, and collects each field's values over many rows.

use std::collections::HashMap;

use super::{
    columns,
    field_name::FieldName,
    json::{Numbers, RawJson, RawObject},
};
use crate::action::{self, ActionFormat};

/// The `--rows` path of a document whose own values are the rows.
pub const ROOT_PATH: &str = ".";
/// The field that holds the key of a row that is a value of an object.
pub const ROW_KEY: &str = "row_key";
/// The number of levels of nested objects that are searched.
const MAX_FIELD_DEPTH: usize = 4;
const MAX_FIELD_COUNT: usize = 512;
/// A longer value is not tried as a model response during inference.
const MAX_PROBED_LENGTH: usize = 64 << 10;
/// The JSON texts that stand for a missing value.
const BLANK_VALUES: &[&str] = &["null", "\"\"", "[]", "{}", "[null, null]", "[null,null]"];
const IMAGE_SUFFIXES: &[&str] =
    &[".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff"];

pub fn is_blank(value: RawJson) -> bool {
    BLANK_VALUES.contains(&value.0)
}

/// The value at a lowercase dotted `path`. A number indexes a list, from its end if negative.
pub fn find_value<'a>(row: &RawObject<'a>, path: &str) -> Option<RawJson<'a>> {
    // A name may itself contain dots.
    row.get(path).or_else(|| {
        path.match_indices('.').find_map(|(offset, _)| {
            find_nested_value(row.get(&path[..offset])?, &path[offset + 1..])
        })
    })
}

fn find_nested_value<'a>(parent: RawJson<'a>, path: &str) -> Option<RawJson<'a>> {
    if let Some(object) = parent.to_object() {
        return find_value(&object, path);
    }
    let (index, rest) = path.split_once('.').unwrap_or((path, ""));
    let items = parent.to_items();
    let index: isize = index.parse().ok()?;
    let start = if index < 0 { items.len() } else { 0 };
    let item = *items.get(start.checked_add_signed(index)?)?;
    if rest.is_empty() { Some(item) } else { find_nested_value(item, rest) }
}

/// The only item of a list that has one, or else `value`.
pub fn unwrap_single_item(value: RawJson) -> RawJson {
    match value.to_items()[..] {
        [item] => item,
        _ => value,
    }
}

pub fn is_image_reference(value: RawJson) -> bool {
    let text = unwrap_single_item(value).0.trim_end_matches(['"', ' ']).as_bytes();
    let has_suffix = |suffix: &&str| {
        text[text.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes())
    };
    text.starts_with(b"\"data:image") || IMAGE_SUFFIXES.iter().any(has_suffix)
}

/// Whether `path` is `parent`, or a part of the value at `parent`.
pub fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The primary point of the action that `value` parses as.
pub fn parse_action_point(
    value: RawJson,
    format: Option<&'static ActionFormat>,
) -> Option<Numbers> {
    let is_probed = value.0.len() <= MAX_PROBED_LENGTH
        && value.0.starts_with(['"', '{', '['])
        && value.0.contains(|character: char| character.is_ascii_digit());
    let text = is_probed.then(|| unwrap_single_item(value).to_text())?;
    let point = action::parse(&text, format).ok()?.primary_point()?;
    Some(Numbers::from_iter(point.to_array()))
}

/// One field of the sampled rows.
pub struct Field<'a> {
    pub path: String,
    pub name: FieldName,
    /// The trace key that its name is documented to have.
    pub documented_key: Option<&'static str>,
    /// For each row, its value unless that is blank.
    pub values: Vec<Option<RawJson<'a>>>,
}

impl<'a> Field<'a> {
    pub fn present_values(&self) -> impl Iterator<Item = RawJson<'a>> {
        self.values.iter().flatten().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.present_values().next().is_none()
    }

    /// Whether it has values, and at least half of them satisfy `predicate`.
    pub fn is_mostly(&self, predicate: impl Fn(RawJson<'a>) -> bool) -> bool {
        let match_count = self.present_values().filter(|value| predicate(*value)).count();
        match_count > 0 && match_count * 2 >= self.present_values().count()
    }

    pub fn has_number_lists(&self, length: usize) -> bool {
        self.is_mostly(|value| value.to_numbers().is_some_and(|numbers| numbers.len() == length))
    }

    /// For each row, the first point of the action that its value parses as.
    pub fn parse_action_points(
        &self,
        format: Option<&'static ActionFormat>,
    ) -> Vec<Option<Numbers>> {
        self.values.iter().map(|value| parse_action_point((*value)?, format)).collect()
    }

    /// Whether it is `path`, or a part of the value at `path`.
    pub fn is_within(&self, path: &str) -> bool {
        is_within(&self.path, path)
    }
}

/// The fields of `rows` in order of appearance. A nested object is a field, and so are its own.
pub fn collect_fields<'a>(rows: &[RawObject<'a>]) -> Vec<Field<'a>> {
    let mut fields = Vec::new();
    let mut indices_by_path = HashMap::new();
    for (row_index, row) in rows.iter().enumerate() {
        visit_values(row, "", 1, &mut |path, value| {
            if !indices_by_path.contains_key(path) && fields.len() < MAX_FIELD_COUNT {
                indices_by_path.insert(path.to_owned(), fields.len());
                fields.push(Field {
                    path: path.into(),
                    name: FieldName::parse(path),
                    documented_key: columns::find_key(path),
                    values: vec![None; rows.len()],
                });
            }
            if let Some(index) = indices_by_path.get(path) {
                fields[*index].values[row_index] = Some(value).filter(|value| !is_blank(*value));
            }
        });
    }
    fields
}

fn visit_values<'a>(
    object: &RawObject<'a>,
    prefix: &str,
    depth: usize,
    visit: &mut impl FnMut(&str, RawJson<'a>),
) {
    let join = |name: &str| format!("{prefix}{name}");
    for (name, value) in &object.fields {
        visit(&join(name), *value);
    }
    for (name, value) in object.fields.iter().filter(|_| depth < MAX_FIELD_DEPTH) {
        if let Some(child) = value.to_object()
            && value.to_numbers().is_none()
        {
            visit_values(&child, &(join(name) + "."), depth + 1, visit);
        }
        for (turn, index) in find_single_exchange(*value).iter().flatten().zip([-2, -1]) {
            visit_values(turn, &format!("{}.{index}.", join(name)), depth + 1, visit);
        }
    }
}

/// Whether `item` is a turn of a conversation that the model did not write.
fn is_input_turn(item: RawJson) -> bool {
    let role = item.get_path(&["role"]).and_then(RawJson::to_str);
    role.is_some_and(|role| {
        ["system", "developer", "user", "human"].contains(&&*role.to_lowercase())
    })
}

/// The last two turns of a conversation in which only the last is the model's.
fn find_single_exchange(value: RawJson) -> Option<[RawObject; 2]> {
    let is_object_list = value.0.strip_prefix('[')?.trim_start().starts_with('{');
    let turns = is_object_list.then(|| value.to_items())?;
    let (response, inputs) = turns.split_last()?;
    let is_single = inputs.iter().all(|turn| is_input_turn(*turn)) && !is_input_turn(*response);
    is_single.then_some([inputs.last()?.to_object()?, response.to_object()?])
}

/// The paths in `record` of lists of objects, and of objects that hold like objects by key.
pub fn find_row_paths(record: &RawObject) -> Vec<String> {
    if has_keyed_rows(record) {
        return vec![ROOT_PATH.into()];
    }
    let mut paths: Vec<String> = Vec::new();
    visit_values(record, "", 1, &mut |path, value| {
        let is_object_list =
            value.0.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'));
        let is_nested = |parent: &String| is_within(path, parent);
        if paths.len() < MAX_FIELD_COUNT
            && !paths.iter().any(is_nested)
            && (is_object_list || value.to_object().is_some_and(|object| has_keyed_rows(&object)))
        {
            paths.push(path.into());
        }
    });
    paths
}

/// Whether all values are objects, under keys that are ids, and the first two share a field.
fn has_keyed_rows(object: &RawObject) -> bool {
    let [(_, first), (_, second), ..] = &object.fields[..] else { return false };
    let is_id = |name: &str| name.contains(|character: char| character.is_ascii_digit());
    object.fields.iter().all(|(name, value)| value.0.starts_with('{') && is_id(name))
        && first.to_object().zip(second.to_object()).is_some_and(|(first, second)| {
            first.fields.first().is_some_and(|(name, _)| second.contains(name))
        })
}

/// The list or the keyed object at the `--rows` `path` of `record`.
pub fn find_row_container<'a>(record: &RawObject<'a>, path: &str) -> Option<RawJson<'a>> {
    let value = if path == ROOT_PATH { record.json() } else { find_value(record, path)? };
    value.0.starts_with(['[', '{']).then_some(value)
}

/// The items of a list, or the values of an object. A prompt is no row, though it may quote a click.
pub fn list_rows(container: RawJson) -> Vec<RawJson> {
    match container.to_object() {
        Some(object) => object.fields.iter().map(|(_, value)| *value).collect(),
        None => container.to_items().into_iter().filter(|item| !is_input_turn(*item)).collect(),
    }
}

/// The fields of a document that hold for each of its rows, such as the model's name.
pub fn select_inherited_fields<'a>(record: &RawObject<'a>) -> RawObject<'a> {
    let is_inherited = |name: &str| {
        ["goal", "episode", "episode_id", "success"].contains(&name)
            || columns::find_key(name).map(columns::strip_index).is_some_and(|key| {
                ["model", "size", "space", "coord_scale", "image"].contains(&key)
            })
            || name == "instruction"
    };
    // A document's `path` or `file` is usually that of its dataset.
    let fields = record.fields.iter().filter(|(name, value)| {
        is_inherited(name)
            && (columns::find_key(name) != Some("image") || is_image_reference(*value))
    });
    RawObject { fields: fields.cloned().collect(), ..RawObject::default() }
}

/// The key of the value `item` of `container`, as it is written.
fn find_item_key<'a>(container: RawJson<'a>, item: RawJson) -> Option<RawJson<'a>> {
    let prefix = &container.0[..container.0.substr_range(item.0)?.start];
    let prefix = prefix.trim_end().strip_suffix(':')?.trim_end();
    let mut quotes = prefix.strip_suffix('"')?.rmatch_indices('"');
    let (start, _) = quotes.find(|(offset, _)| !prefix[..*offset].ends_with('\\'))?;
    Some(RawJson(&prefix[start..]))
}

/// The row that `item` of `container` is. An item that is no object is the field `value`.
pub fn create_row<'a>(
    container: RawJson<'a>,
    item: RawJson<'a>,
    inherited: &RawObject<'a>,
) -> RawObject<'a> {
    let mut row = item.to_object().unwrap_or_else(|| RawObject {
        text: item.0,
        fields: [("value".into(), item)].into_iter().collect(),
    });
    row.fields.extend(find_item_key(container, item).map(|key| (ROW_KEY.into(), key)));
    for (name, value) in &inherited.fields {
        let key = columns::find_key(name);
        let is_shadowed = (row.fields.iter())
            .any(|(own, _)| own == name || key.is_some() && columns::find_key(own) == key);
        if !is_shadowed {
            row.fields.push((name.clone(), *value));
        }
    }
    row
}
