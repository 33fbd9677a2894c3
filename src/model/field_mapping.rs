//! Which fields of a table fill which keys of the native trace.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use strum::VariantNames;

/// A key of the native trace that a field can fill.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FieldRole {
    Image,
    ImageAfter,
    Size,
    Instruction,
    #[serde(rename = "reply")]
    #[strum(serialize = "reply")]
    Response,
    Point,
    Executed,
    Box,
    Truth,
    Model,
    Episode,
    Id,
}

impl FieldRole {
    /// The key, as the trace and `--map` spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The numbers of fields that can fill it together.
    pub const fn field_counts(self) -> &'static [usize] {
        match self {
            Self::Size | Self::Point | Self::Executed | Self::Truth => &[1, 2],
            Self::Box | Self::Response => &[1, 4],
            _ => &[1],
        }
    }
}

/// The field paths of each role. A role with no entry is inferred, and one with no path is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FieldMapping(Arc<BTreeMap<FieldRole, Vec<String>>>);

impl FieldMapping {
    pub fn get(&self, role: FieldRole) -> Option<&[String]> {
        self.0.get(&role).map(Vec::as_slice)
    }

    pub fn set(&mut self, role: FieldRole, paths: Vec<String>) {
        Arc::make_mut(&mut self.0).insert(role, paths);
    }

    /// Leaves `role` to inference.
    pub fn remove(&mut self, role: FieldRole) {
        Arc::make_mut(&mut self.0).remove(&role);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a field fills `role`.
    pub fn is_filled(&self, role: FieldRole) -> bool {
        self.get(role).is_some_and(|paths| !paths.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (FieldRole, &[String])> {
        self.0.iter().map(|(role, paths)| (*role, paths.as_slice()))
    }

    /// The equivalent values of `--map`, such as `point=pred_x,pred_y`.
    pub fn to_flags(&self) -> Vec<String> {
        self.iter().map(|(role, paths)| format!("{role}={}", paths.join(","))).collect()
    }
}

impl FromIterator<FieldAssignment> for FieldMapping {
    fn from_iter<I: IntoIterator<Item = FieldAssignment>>(assignments: I) -> Self {
        Self(Arc::new(assignments.into_iter().map(|entry| (entry.role, entry.paths)).collect()))
    }
}

/// One value of `--map`: `KEY=PATH`, `KEY=PATH,PATH` or `KEY=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldAssignment {
    pub role: FieldRole,
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAssignment {
    #[error("expected KEY=PATH, where KEY is one of {}", FieldRole::VARIANTS.join(", "))]
    UnknownKey,
    #[error("`{role}` cannot be joined from {field_count} fields")]
    FieldCount { role: FieldRole, field_count: usize },
}

impl FromStr for FieldAssignment {
    type Err = InvalidAssignment;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or(InvalidAssignment::UnknownKey)?;
        let role: FieldRole = key.trim().parse().map_err(|_| InvalidAssignment::UnknownKey)?;
        let paths = value.split(',').map(str::trim).filter(|path| !path.is_empty());
        let paths: Vec<_> = paths.map(String::from).collect();
        if !paths.is_empty() && !role.field_counts().contains(&paths.len()) {
            return Err(InvalidAssignment::FieldCount { role, field_count: paths.len() });
        }
        Ok(Self { role, paths })
    }
}

/// The `--rows` and `--map` flags that select `rows` and `mapping`, quoted for a POSIX shell.
pub fn format_mapping_flags(rows: Option<&str>, mapping: &FieldMapping) -> String {
    let quote = |value: &str| {
        let is_plain =
            |character: char| character.is_alphanumeric() || "_-.,=/".contains(character);
        if value.chars().all(is_plain) {
            value.into()
        } else {
            format!("'{}'", value.replace('\'', r"'\''"))
        }
    };
    let rows = rows.map(|path| format!("--rows {}", quote(path)));
    let roles = mapping.to_flags().into_iter().map(|flag| format!("--map {}", quote(&flag)));
    rows.into_iter().chain(roles).collect::<Vec<_>>().join(" ")
}
