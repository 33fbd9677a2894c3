//! Converts the orientations of pandas' `DataFrame.to_json` to JSON Lines.
//!
//! `records` needs no conversion, and `values` has no column names.

use std::{
    fmt,
    fs::File,
    io::{BufReader, Read, Seek},
    marker::PhantomData,
    path::Path,
    sync::LazyLock,
};

use regex::bytes::Regex;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned},
};
use serde_json::{Value, value::RawValue};

use super::{
    ContainerError,
    staging::{ByteBudget, LineWriter},
};
use crate::{
    import::json::RawJson,
    support::{file, python_json},
};

/// Fewer objects with names for labels may be the fields of one record, such as `pred` and `gt`.
const MIN_NAMED_ROW_COUNT: usize = 3;

/// The start of a document in the `split` orientation, the `table` one, or an object of objects.
static DOCUMENT_START: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u) ^ (?:\xEF\xBB\xBF)? \s* \{ \s* (?:
        (?<split> "(?:columns|index)" \s* : \s* \[ | "data" \s* : \s* \[ \s* \[ )
        | (?<table> "schema" \s* : \s* \{ \s* "fields" )
        | "(?:[^"\\]|\\.)*" \s* : \s* \{
    )"#;
    Regex::new(pattern).expect("the pattern is valid")
});

type Cell = Box<RawValue>;

/// The entries of a JSON object, in order and with their keys as written.
struct Entries<T>(Vec<(String, T)>);

impl<T> Entries<T> {
    fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().map(|(_, value)| value)
    }
}

#[derive(Deserialize)]
pub struct SplitDocument {
    columns: Vec<Cell>,
    #[serde(default)]
    index: Vec<Cell>,
    data: Vec<Vec<Cell>>,
}

#[derive(Deserialize)]
pub struct TableDocument {
    data: Vec<Entries<Cell>>,
}

/// An object of objects: by column and then by row label, or the reverse.
pub struct NestedDocument(Entries<Entries<Cell>>);

/// A document, by its orientation.
pub enum DataFrame {
    Split(SplitDocument),
    Table(TableDocument),
    Columns(NestedDocument),
    Index(NestedDocument),
}

impl DataFrame {
    /// Parses the file in `handle`, which starts with `head`, if it is one data frame.
    ///
    /// Parsing stops at the first value of another shape, and after the first line of JSON Lines.
    pub fn parse(head: &[u8], handle: &File) -> Option<Self> {
        let start = DOCUMENT_START.captures(head)?;
        if start.name("split").is_some() {
            parse_document(handle).map(Self::Split)
        } else if start.name("table").is_some() {
            parse_document(handle).map(Self::Table)
        } else {
            NestedDocument(parse_document(handle)?).into_data_frame()
        }
    }

    pub fn write_json_lines(&self, path: &Path, budget: &ByteBudget) -> Result<(), ContainerError> {
        let mut output = LineWriter::create(path, budget)?;
        let mut write_row = |label: Option<&str>, cells: Vec<(&str, &Cell)>| {
            output.write_line(format_row(label, &cells).as_bytes())
        };
        match self {
            Self::Split(SplitDocument { columns, index, data }) => {
                let names: Vec<_> = columns.iter().map(format_label).collect();
                let labels: Vec<_> = index.iter().map(format_label).collect();
                let has_labels = !is_default_index(labels.iter().map(String::as_str));
                for (row_index, cells) in data.iter().enumerate() {
                    if cells.len() != names.len() {
                        return Err(ContainerError::RowLengthMismatch {
                            row_number: row_index + 1,
                            cell_count: cells.len(),
                            column_count: names.len(),
                        });
                    }
                    let label = labels.get(row_index).filter(|_| has_labels).map(String::as_str);
                    write_row(label, names.iter().map(String::as_str).zip(cells).collect())?;
                }
            }
            Self::Table(TableDocument { data }) => {
                // An index without a name is the first column, `index`.
                let get_label = |row: &Entries<Cell>| {
                    let (name, cell) = row.0.first()?;
                    (name == "index").then(|| format_label(cell))
                };
                let labels: Vec<_> = data.iter().map(get_label).collect();
                let has_labels = !is_default_index(labels.iter().flatten().map(String::as_str));
                for (row, label) in data.iter().zip(&labels) {
                    let cells = row.keys().zip(row.values()).skip(usize::from(label.is_some()));
                    write_row(label.as_deref().filter(|_| has_labels), cells.collect())?;
                }
            }
            Self::Columns(NestedDocument(columns)) => {
                let labels = columns.values().take(1).flat_map(Entries::keys);
                let has_labels = !is_default_index(labels.clone());
                for (row_index, label) in labels.enumerate() {
                    let cells = columns.values().map(|column| &column.0[row_index].1);
                    write_row(has_labels.then_some(label), columns.keys().zip(cells).collect())?;
                }
            }
            Self::Index(NestedDocument(rows)) => {
                let has_labels = !is_default_index(rows.keys());
                for (label, row) in rows.keys().zip(rows.values()) {
                    write_row(has_labels.then_some(label), row.keys().zip(row.values()).collect())?;
                }
            }
        }
        output.finish()
    }
}

impl NestedDocument {
    /// Decides which keys are row labels: those that are integers, or else those along which the
    /// type of the cells is constant. Returns `None` if nothing decides.
    fn into_data_frame(self) -> Option<DataFrame> {
        let outer = &self.0;
        let first = outer.values().next()?;
        let is_rectangular = outer.values().all(|inner| inner.keys().eq(first.keys()));
        let has_integer_outer_keys = outer.keys().all(is_integer);
        let has_integer_inner_keys = first.keys().all(is_integer);
        match (has_integer_outer_keys, has_integer_inner_keys) {
            (true, false) => return Some(DataFrame::Index(self)),
            _ if !is_rectangular || first.0.is_empty() => return None,
            (false, true) => return (outer.0.len() > 1).then_some(DataFrame::Columns(self)),
            (true, true) => return None,
            (false, false) => {}
        }
        // Other formats keep whole episodes under named keys.
        if !outer.values().flat_map(Entries::values).all(is_flat) {
            return None;
        }
        let is_inner_uniform = outer.values().all(|inner| have_one_type(inner.values()));
        let is_outer_uniform = (0..first.0.len())
            .all(|index| have_one_type(outer.values().map(|inner| &inner.0[index].1)));
        match (is_outer_uniform, is_inner_uniform) {
            (true, false) if outer.0.len() >= MIN_NAMED_ROW_COUNT => Some(DataFrame::Index(self)),
            (false, true) if first.0.len() >= MIN_NAMED_ROW_COUNT => Some(DataFrame::Columns(self)),
            _ => None,
        }
    }
}

/// Whether `head` starts a list of lists whose first row holds no object.
pub fn has_unnamed_columns(head: &[u8]) -> bool {
    let Some(rows) = head.trim_ascii_start().strip_prefix(b"[") else { return false };
    let first_row = serde_json::Deserializer::from_slice(rows).into_iter::<Vec<Cell>>().next();
    matches!(first_row, Some(Ok(cells)) if !cells.is_empty() && cells.iter().all(is_flat))
}

fn parse_document<T: DeserializeOwned>(mut handle: &File) -> Option<T> {
    let text = file::decode_text(handle.take(file::MAX_RECORD_BYTES));
    let mut deserializer = serde_json::Deserializer::from_reader(BufReader::new(text));
    match T::deserialize(&mut deserializer) {
        Ok(document) => deserializer.end().ok().map(|()| document),
        // `json.dump(frame.to_dict())` writes a missing value as `NaN`.
        Err(error) if error.is_syntax() => {
            handle.rewind().ok()?;
            let mut bytes = file::read_capped(file::decode_text(handle)).ok()?;
            python_json::replace_non_finite_literals(&mut bytes);
            serde_json::from_slice(&bytes).ok()
        }
        Err(_) => None,
    }
}

fn is_integer(label: &str) -> bool {
    label.parse::<i64>().is_ok()
}

/// Whether `labels` are 0, 1, 2 and so on, and so carry no information.
fn is_default_index<'a>(labels: impl Iterator<Item = &'a str>) -> bool {
    labels.enumerate().all(|(index, label)| label.parse() == Ok(index as f64))
}

/// Whether `cell` is a scalar, or a list that does not start with an object.
fn is_flat(cell: &Cell) -> bool {
    let is_list_start = |character: char| character == '[' || character.is_whitespace();
    !cell.get().trim_start_matches(is_list_start).starts_with('{')
}

/// Whether all `cells` that are not null have the same JSON type.
fn have_one_type<'a>(cells: impl Iterator<Item = &'a Cell>) -> bool {
    let mut types = cells.filter_map(|cell| match cell.get().bytes().next()? {
        b'n' => None,
        b't' | b'f' => Some("boolean"),
        b'"' => Some("string"),
        b'[' => Some("list"),
        b'{' => Some("object"),
        _ => Some("number"),
    });
    let first_type = types.next();
    types.all(|actual| Some(actual) == first_type)
}

/// A row or column label as text. The levels of a `MultiIndex` are joined with underscores.
fn format_label(label: &Cell) -> String {
    let label = RawJson(label.get());
    let levels: Vec<_> = label.to_items().into_iter().map(RawJson::to_text).collect();
    if levels.is_empty() { label.to_text().into() } else { levels.join("_") }
}

/// One line of JSON. The row's `label` becomes its `id`, or its `index` if a column has that name.
fn format_row(label: Option<&str>, cells: &[(&str, &Cell)]) -> String {
    let has_id = cells.iter().any(|(name, _)| name.eq_ignore_ascii_case("id"));
    let label_name = if has_id { "index" } else { "id" };
    let label_field = label.map(|label| format!("\"{label_name}\":{}", Value::from(label)));
    let fields = cells.iter().map(|(name, cell)| format!("{}:{cell}", Value::from(*name)));
    let fields: Vec<_> = label_field.into_iter().chain(fields).collect();
    // A line break in JSON text is whitespace between tokens, as in an indented list.
    format!("{{{}}}", fields.join(",")).replace(['\r', '\n'], " ")
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EntriesVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for EntriesVisitor<T> {
            type Value = Entries<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Entries)
            }
        }

        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}
