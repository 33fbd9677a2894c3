//! A lenient serde deserializer over a [`RawObject`]: keys in any letter case, quoted numbers and
//! booleans, and coordinates in any form that [`RawJson::to_numbers`] accepts.

use std::{borrow::Cow, cell::Cell, collections::HashMap, fmt};

use serde::{
    Deserialize,
    de::{self, Deserializer, IntoDeserializer, Visitor, value::SeqDeserializer},
};

use super::{
    error::RecordError,
    json::{RawJson, RawObject},
};

/// Deserializes `object`. A null field is absent, and the last of equal keys wins.
///
/// `unused_indices` receives the fields that `T` does not have, or whose invalid value it ignores.
pub fn from_object<'a, T: Deserialize<'a>>(
    object: &RawObject<'a>,
    unused_indices: &mut Vec<usize>,
) -> Result<T, RecordError> {
    let mut deserialize = |last_indices| {
        unused_indices.clear();
        let fields = Fields { object, last_indices, next_index: 0, unused_indices };
        T::deserialize(de::value::MapAccessDeserializer::new(fields))
    };
    let mut result = deserialize(None);
    if matches!(result, Err(Error::DuplicateField)) {
        let names = object.fields.iter().map(|(name, _)| &**name);
        result = deserialize(Some(names.zip(0..).collect()));
    }
    result.map_err(|error| match error {
        Error::InField(error) => *error,
        error => RecordError::InvalidValue { field: String::new(), message: error.to_string() },
    })
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("{0}")]
    Custom(String),
    #[error("duplicate field")]
    DuplicateField,
    #[error(transparent)]
    InField(Box<RecordError>),
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn duplicate_field(_: &'static str) -> Self {
        Self::DuplicateField
    }
}

struct Fields<'a, 'b> {
    object: &'b RawObject<'a>,
    /// The index of the last field of each name, if any name is repeated.
    last_indices: Option<HashMap<&'b str, usize>>,
    next_index: usize,
    unused_indices: &'b mut Vec<usize>,
}

impl<'a> de::MapAccess<'a> for Fields<'a, '_> {
    type Error = Error;

    fn next_key_seed<K: de::DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        while let Some((name, json)) = self.object.fields.get(self.next_index) {
            let is_shadowed =
                self.last_indices.as_ref().is_some_and(|last| last[&**name] != self.next_index);
            if !json.is_null() && !is_shadowed {
                return seed.deserialize((&**name).into_deserializer()).map(Some);
            }
            self.next_index += 1;
        }
        Ok(None)
    }

    fn next_value_seed<V: de::DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (name, json) = &self.object.fields[self.next_index];
        let is_unused = Cell::new(false);
        let result = seed.deserialize(Value { json: *json, is_unused: &is_unused });
        if is_unused.get() {
            self.unused_indices.push(self.next_index);
        }
        self.next_index += 1;
        result.map_err(|error| {
            Error::InField(Box::new(match error {
                Error::Expected(expected) => json.to_error(name, expected),
                error => RecordError::InvalidValue {
                    field: name.to_string(),
                    message: error.to_string(),
                },
            }))
        })
    }
}

struct Value<'a, 'b> {
    json: RawJson<'a>,
    is_unused: &'b Cell<bool>,
}

impl<'a> IntoDeserializer<'a, Error> for Value<'a, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Value<'a, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json.to_str() {
            Some(text) => visitor.visit_string(text.into_owned()),
            None => (serde_json::Deserializer::from_str(self.json.0).deserialize_any(visitor))
                .map_err(de::Error::custom),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.is_unused.set(true);
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let is_unused = self.is_unused;
        visitor.visit_some(self).inspect_err(|_| is_unused.set(true))
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json.to_text() {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_string(text),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.json.to_bool().ok_or(Error::Expected("true or false"))?)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.json.to_f64().ok_or(Error::Expected("a number"))?)
    }

    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.json.to_f64().ok_or(Error::Expected("a number"))? as u32)
    }

    fn deserialize_tuple<V: Visitor<'a>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let expected = if length == 4 { "[x1, y1, x2, y2]" } else { "a pair of numbers" };
        let numbers = self.json.to_numbers().filter(|numbers| numbers.len() == length);
        visitor
            .visit_seq(SeqDeserializer::new(numbers.ok_or(Error::Expected(expected))?.into_iter()))
    }

    /// The only newtype of the schema is a list of points.
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let numbers = self.json.to_numbers().filter(|numbers| numbers.len() % 2 == 0);
        let numbers = numbers.ok_or(Error::Expected("[x, y]"))?;
        let points = numbers.chunks(2).map(|pair| SeqDeserializer::new(pair.iter().copied()));
        visitor.visit_newtype_struct(SeqDeserializer::new(points))
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.json.0.starts_with('[') {
            return Err(Error::Expected("a list"));
        }
        let items = self.json.to_items().into_iter();
        let values = items.map(|json| Value { json, is_unused: self.is_unused });
        visitor.visit_seq(SeqDeserializer::new(values))
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u64 f32 char str bytes byte_buf unit unit_struct tuple_struct map
        struct enum identifier
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::TraceLine;

    fn parse_line(text: &str) -> Result<TraceLine, RecordError> {
        from_object(&RawObject::try_parse(text).unwrap(), &mut Vec::new())
    }

    #[test]
    fn quoted_number_is_a_number() {
        assert_eq!(parse_line(r#"{"Latency_ms": "12"}"#).unwrap().latency_ms, Some(12.0));
    }

    #[test]
    fn last_duplicate_key_wins() {
        assert_eq!(parse_line(r#"{"id": 1, "ID": 2}"#).unwrap().id.as_deref(), Some("2"));
    }

    #[test]
    fn error_names_the_field_and_the_value() {
        let message = parse_line(r#"{"box": [1, 2]}"#).unwrap_err().to_string();
        assert_eq!(message, "invalid field `box`: expected [x1, y1, x2, y2], got [1, 2]");
    }
}
