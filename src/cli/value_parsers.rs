//! clap value parsers.

use std::{ops::RangeInclusive, str::FromStr, time::Duration};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

use crate::endpoint::{Api, Auth, ImageDetail, ResponseMode};

const MAX_COORDINATE_MAGNITUDE: f64 = 1e15;
const TIMEOUT_SECONDS_RANGE: RangeInclusive<f64> = 0.001..=86_400.0;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValue {
    #[error("expected a finite number of magnitude below {MAX_COORDINATE_MAGNITUDE:e}")]
    Coordinate,
    #[error("expected a rate from 0 to 1, such as 0.8")]
    Rate,
    #[error(
        "expected {} to {} seconds",
        TIMEOUT_SECONDS_RANGE.start(),
        TIMEOUT_SECONDS_RANGE.end()
    )]
    Timeout,
}

pub fn parse_coordinate(text: &str) -> Result<f64, InvalidValue> {
    match text.parse::<f64>() {
        Ok(value) if value.abs() < MAX_COORDINATE_MAGNITUDE => Ok(value),
        _ => Err(InvalidValue::Coordinate),
    }
}

pub fn parse_rate(text: &str) -> Result<f64, InvalidValue> {
    match text.parse() {
        Ok(rate) if (0.0..=1.0).contains(&rate) => Ok(rate),
        _ => Err(InvalidValue::Rate),
    }
}

pub fn parse_timeout(text: &str) -> Result<Duration, InvalidValue> {
    match text.parse() {
        Ok(seconds) if TIMEOUT_SECONDS_RANGE.contains(&seconds) => {
            Ok(Duration::from_secs_f64(seconds))
        }
        _ => Err(InvalidValue::Timeout),
    }
}

/// An enum whose strum names are the values of an argument.
pub trait EnumValue:
    VariantArray + FromStr<Err = strum::ParseError> + Into<&'static str> + Copy + Send + Sync
{
    /// The value's description in `--help` and in completions.
    fn help(self) -> &'static str;
}

pub fn create_enum_parser<T: EnumValue>() -> impl TypedValueParser<Value = T> {
    let values = T::VARIANTS.iter().map(|&variant| {
        let name: &str = variant.into();
        PossibleValue::new(name).help(variant.help())
    });
    PossibleValuesParser::new(values).try_map(|name| name.parse::<T>())
}

impl EnumValue for Api {
    fn help(self) -> &'static str {
        match self {
            Self::Anthropic => "Anthropic Messages",
            Self::OpenaiChat => {
                "OpenAI Chat Completions, which vLLM, OpenRouter, Ollama and llama.cpp also \
                 implement"
            }
            Self::OpenaiResponses => "OpenAI Responses",
            Self::Gemini => "Gemini generateContent",
            Self::Ollama => "Ollama's own /api/chat",
        }
    }
}

impl EnumValue for Auth {
    fn help(self) -> &'static str {
        match self {
            Self::Bearer => "`Authorization: Bearer`",
            Self::XApiKey => "`x-api-key`",
            Self::XGoogApiKey => "`x-goog-api-key`",
            Self::ApiKey => "`api-key`, as on Azure",
        }
    }
}

impl EnumValue for ImageDetail {
    fn help(self) -> &'static str {
        match self {
            Self::Auto => "The model's default",
            Self::Low => "A small copy",
            Self::High => "A copy within the model's standard budget",
            Self::Original => "The largest size, from gpt-5.4 on",
        }
    }
}

impl EnumValue for ResponseMode {
    fn help(self) -> &'static str {
        match self {
            Self::Tool => "By calling a tap tool",
            Self::Text => "As text",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_finite_coordinates_are_rejected() {
        for text in ["nan", "inf", "-inf", "1e15", "x"] {
            assert_eq!(parse_coordinate(text), Err(InvalidValue::Coordinate), "{text}");
        }
    }

    #[test]
    fn rates_outside_the_unit_interval_are_rejected() {
        for text in ["-0.1", "80", "nan"] {
            assert_eq!(parse_rate(text), Err(InvalidValue::Rate), "{text}");
        }
    }

    #[test]
    fn timeout_accepts_fractional_seconds() {
        assert_eq!(parse_timeout("0.25"), Ok(Duration::from_millis(250)));
    }

    #[test]
    fn timeouts_out_of_range_are_rejected() {
        for text in ["0", "-1", "86401", "nan"] {
            assert_eq!(parse_timeout(text), Err(InvalidValue::Timeout), "{text}");
        }
    }
}
