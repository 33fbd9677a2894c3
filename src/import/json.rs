//! Extends the protocol layer's borrowed JSON views with numbers, geometry and field errors.

use smallvec::SmallVec;

use super::error::RecordError;
use crate::geometry::{Point, Points, Size};
pub use crate::protocol::{RawJson, RawObject};

/// The number of bytes of a value that an error quotes.
const MAX_QUOTED_LENGTH: usize = 60;
/// A larger magnitude is not a plausible coordinate, size or duration.
const MAX_MAGNITUDE: f64 = 1e15;

/// The numbers of a list.
pub type Numbers = SmallVec<f64, 4>;

impl<'a> RawJson<'a> {
    /// A number, quoted or not.
    pub(super) fn to_f64(self) -> Option<f64> {
        parse_finite(self.0.trim_matches('"').trim())
    }

    pub(super) fn to_bool(self) -> Option<bool> {
        self.0.trim_matches('"').to_ascii_lowercase().parse().ok()
    }

    /// The value at the end of a path of field names.
    pub(super) fn get_path(self, path: &[&str]) -> Option<RawJson<'a>> {
        path.iter().try_fold(self, |json, name| json.to_object()?.get(name))
    }

    /// The numbers of `[1, 2]`, `[[1, 2], [3, 4]]`, `"(1, 2)"` or `{"x": 1, "y": 2}`.
    pub(super) fn to_numbers(self) -> Option<Numbers> {
        if let Some(object) = self.to_object() {
            let layouts = [&["x1", "y1", "x2", "y2"][..], &["x", "y"], &["width", "height"]];
            let mut candidates = layouts.iter().filter(|names| names.len() == object.fields.len());
            return candidates
                .find_map(|names| names.iter().map(|name| object.get_f64(name)).collect());
        }
        let tokens = self.0.split(|character: char| {
            character.is_whitespace()
                || matches!(character, ',' | ';' | '[' | ']' | '(' | ')' | '"' | 'x' | '×')
        });
        tokens.filter(|token| !token.is_empty()).map(parse_finite).collect()
    }

    /// Exactly `N` numbers.
    pub(super) fn to_array<const N: usize>(self) -> Option<[f64; N]> {
        self.to_numbers()?.as_slice().try_into().ok()
    }

    /// Exactly `N` numbers. The error names `field` and the `expected` form.
    pub(super) fn parse_array<const N: usize>(
        self,
        field: &str,
        expected: &'static str,
    ) -> Result<[f64; N], RecordError> {
        self.to_array().ok_or_else(|| self.to_error(field, expected))
    }

    /// One point or several.
    pub(super) fn parse_points<P>(self, field: &str) -> Result<Points<P>, RecordError> {
        let numbers = self.to_numbers().filter(|numbers| numbers.len() % 2 == 0);
        let numbers = numbers.ok_or_else(|| self.to_error(field, "[x, y]"))?;
        Ok(numbers.as_chunks::<2>().0.iter().copied().map(Point::from).collect())
    }

    pub(super) fn parse_size(self, field: &str) -> Result<Size, RecordError> {
        Size::try_from(self.parse_array(field, "[width, height]")?)
            .map_err(|source| RecordError::InvalidSize { field: field.into(), source })
    }

    /// The error for this value in `field`, with secrets redacted.
    pub(super) fn to_error(self, field: &str, expected: &'static str) -> RecordError {
        let redacted = crate::support::redaction::redact(self.0);
        let actual = redacted[..redacted.floor_char_boundary(MAX_QUOTED_LENGTH)].into();
        RecordError::InvalidField { field: field.into(), expected, actual }
    }
}

fn parse_finite(token: &str) -> Option<f64> {
    token.parse().ok().filter(|value: &f64| value.abs() < MAX_MAGNITUDE)
}

impl<'a> RawObject<'a> {
    /// A field as owned text, unless it is empty.
    pub(super) fn get_string(&self, name: &str) -> Option<String> {
        self.get_text(name).map(Into::into)
    }

    pub(super) fn get_f64(&self, name: &str) -> Option<f64> {
        self.get(name)?.to_f64()
    }

    pub(super) fn get_items(&self, name: &str) -> Vec<RawJson<'a>> {
        self.get(name).map_or_default(RawJson::to_items)
    }

    /// The size that two fields give.
    pub(super) fn get_size(&self, width: &str, height: &str) -> Option<Size> {
        Size::checked(self.get_f64(width)?, self.get_f64(height)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_point_notation_gives_the_same_numbers() {
        for text in ["[1, 2]", r#""(1, 2)""#, r#""1x2""#, r#"{"Y": 2, "x": "1"}"#] {
            assert_eq!(RawJson(text).to_array(), Some([1.0, 2.0]), "{text}");
        }
    }

    #[test]
    fn non_finite_and_implausible_numbers_are_rejected() {
        for text in ["NaN", "inf", "1e15"] {
            assert_eq!(RawJson(text).to_f64(), None, "{text}");
        }
    }
}
