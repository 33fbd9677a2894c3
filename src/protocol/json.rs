//! Borrowed views of JSON text. A value's address gives its offset in the source.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use smallvec::SmallVec;

/// The text of one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawJson<'a>(pub &'a str);

impl<'a> RawJson<'a> {
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Unescapes a string. One with an unpaired surrogate keeps its escapes.
    pub fn to_str(self) -> Option<Cow<'a, str>> {
        let content = self.0.strip_circumfix('"', '"')?;
        if !content.contains('\\') {
            return Some(content.into());
        }
        Some(serde_json::from_str::<String>(self.0).map_or(content.into(), Cow::Owned))
    }

    /// A string's content, or the JSON text of any other value.
    pub fn to_text(self) -> Cow<'a, str> {
        self.to_str().unwrap_or(self.0.into())
    }

    pub fn to_object(self) -> Option<RawObject<'a>> {
        if !self.0.starts_with('{') {
            return None;
        }
        RawObject::try_parse(self.0).ok()
    }

    /// The objects in an array. Any other value has none.
    pub fn to_objects(self) -> Vec<RawObject<'a>> {
        self.to_items().into_iter().filter_map(Self::to_object).collect()
    }

    /// The items of an array. Any other value has none.
    pub fn to_items(self) -> Vec<Self> {
        if !self.0.starts_with('[') {
            return Vec::new();
        }
        let items = serde_json::from_str::<Vec<&RawValue>>(self.0).unwrap_or_default();
        items.into_iter().map(|item| Self(item.get())).collect()
    }
}

type FieldList<'a> = SmallVec<(Cow<'a, str>, RawJson<'a>), 12>;

/// A JSON object whose values are unparsed. Field names are in lower case.
#[derive(Clone, Debug)]
pub struct RawObject<'a> {
    /// The source text of the whole object.
    pub(crate) text: &'a str,
    /// The fields in source order, including duplicates.
    pub(crate) fields: FieldList<'a>,
}

impl Default for RawObject<'_> {
    fn default() -> Self {
        Self { text: "{}", fields: FieldList::new() }
    }
}

impl<'a> RawObject<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        RawJson(text.trim()).to_object()
    }

    /// Like [`Self::parse`], but keeps the syntax error and the whitespace around `text`.
    pub fn try_parse(text: &'a str) -> serde_json::Result<Self> {
        let Fields(fields) = serde_json::from_str(text)?;
        Ok(Self { text, fields })
    }

    pub const fn json(&self) -> RawJson<'a> {
        RawJson(self.text)
    }

    /// Whether the field is present, even as null.
    pub fn contains(&self, name: &str) -> bool {
        self.fields.iter().any(|(field_name, _)| field_name == name)
    }

    /// The field's last value, unless it is null.
    pub fn get(&self, name: &str) -> Option<RawJson<'a>> {
        let (_, value) = self.fields.iter().rfind(|(field_name, _)| field_name == name)?;
        (!value.is_null()).then_some(*value)
    }

    /// The first of `names` that is present and not null.
    pub fn get_first(&self, names: &[&str]) -> Option<RawJson<'a>> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn get_str(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.to_str()
    }

    /// The field as text, unless it is empty.
    pub fn get_text(&self, name: &str) -> Option<Cow<'a, str>> {
        Some(self.get(name)?.to_text()).filter(|text| !text.is_empty())
    }

    /// Parses a number, quoted or not.
    pub fn get_number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.0.trim_matches('"').trim().parse().ok()
    }

    pub fn get_object(&self, name: &str) -> Option<Self> {
        self.get(name)?.to_object()
    }

    pub fn get_objects(&self, name: &str) -> Vec<Self> {
        self.get(name).map_or_default(RawJson::to_objects)
    }

    /// The `type` field, or an empty string.
    pub fn type_name(&self) -> Cow<'a, str> {
        self.get_str("type").unwrap_or_default()
    }
}

#[derive(Default)]
struct Fields<'a>(FieldList<'a>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(mut name), value)) = map.next_entry::<Name, &RawValue>()? {
            if name.bytes().any(|byte| byte.is_ascii_uppercase() || byte == b' ') {
                name = name.trim().to_ascii_lowercase().into();
            }
            self.0.push((name, RawJson(value.get())));
        }
        Ok(self)
    }
}
