//! Parsing and formatting of the space notation, such as `grid:1000+yx+offset:0,-30`.

use std::{fmt, str::FromStr};

use super::{
    CoordinateUnit, Crop, Point, Preset, Resize, ResizeRuleError, Rotation, SecondaryTransform,
    Size, SizeError, Space, Vector,
};

/// Maximum absolute value of any number in the notation.
const MAX_MAGNITUDE: f64 = 1e9;
/// Minimum grid size, scale or ratio.
const MIN_FACTOR: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("invalid coordinate space {text:?}: {kind}")]
pub struct NotationError {
    pub text: String,
    pub kind: NotationErrorKind,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotationErrorKind {
    #[error(
        "expected pixels, grid:N, grid:WxH, normalized, scale:KX,KY, ratio:R, \
         resize:RULE,KEY=VALUE or a preset (`tapscope spaces` lists them)"
    )]
    UnknownUnit,
    #[error(
        "unknown modifier {0:?}: expected yx, offset:DX,DY, crop:X,Y,W,H, letterbox:WxH, \
         turn:DEGREES, then:UNIT or undo:UNIT"
    )]
    UnknownModifier(String),
    #[error("duplicate modifier `{0}`")]
    DuplicateModifier(String),
    #[error("expected a number within ±1,000,000,000, got {0:?}")]
    InvalidNumber(String),
    #[error("wrong number of values: expected {expected}, got {actual}")]
    WrongNumberCount { expected: usize, actual: usize },
    #[error("expected a number above zero and up to 1,000,000,000, got {0}")]
    FactorOutOfRange(f64),
    #[error("expected a rotation of 90, 180 or 270 degrees, got {0}")]
    InvalidRotation(f64),
    #[error("expected KEY=N with a positive integer N, got {0:?}")]
    InvalidResizeParameter(String),
    #[error(transparent)]
    ResizeRule(#[from] ResizeRuleError),
    #[error(transparent)]
    Size(#[from] SizeError),
}

impl Space {
    /// Converts an OpenApps `coord_scale`: 0 is pixels, and any other value is a square grid.
    pub fn from_coord_scale(scale: f64) -> Result<Self, NotationError> {
        scale.to_string().parse()
    }
}

impl FromStr for Space {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, NotationError> {
        parse_space(&normalize_text(text))
            .map_err(|kind| NotationError { text: text.to_owned(), kind })
    }
}

/// Lowercases `text` and removes whitespace and numeric plus signs, so that every remaining `+`
/// starts a modifier.
fn normalize_text(text: &str) -> String {
    let mut compact = text.to_lowercase();
    compact.retain(|character| !character.is_whitespace());
    let precedes_digit =
        |offset: usize| compact[offset + 1..].starts_with(|next: char| next.is_ascii_digit());
    compact
        .char_indices()
        .filter(|&(offset, character)| character != '+' || !precedes_digit(offset))
        .map(|(_, character)| character)
        .collect()
}

fn parse_space(text: &str) -> Result<Space, NotationErrorKind> {
    let mut parts = text.split('+');
    let mut space = Space::from_unit(parse_unit(parts.next().unwrap_or_default())?);
    for modifier in parts {
        apply_modifier(&mut space, modifier)?;
    }
    Ok(space)
}

fn parse_unit(text: &str) -> Result<CoordinateUnit, NotationErrorKind> {
    if let Ok(scale) = text.parse::<f64>() {
        return if scale == 0.0 {
            Ok(CoordinateUnit::Pixels)
        } else {
            validate_factor(scale).map(CoordinateUnit::grid)
        };
    }
    let (name, value) = text.split_once(':').unwrap_or((text, ""));
    Ok(match name {
        "pixels" | "pixel" | "px" if value.is_empty() => CoordinateUnit::Pixels,
        "normalized" | "normalised" if value.is_empty() => CoordinateUnit::Normalized,
        "grid" => CoordinateUnit::Grid(parse_axis_factors(value)?),
        "scale" => CoordinateUnit::Scale(parse_axis_factors(value)?),
        "ratio" => CoordinateUnit::Ratio(parse_factor(value)?),
        "bins" => CoordinateUnit::Bins(parse_factor(value)?),
        "aligned" => CoordinateUnit::Aligned(parse_size(value)?),
        "resize" => CoordinateUnit::Resize(parse_resize(value)?),
        _ => Preset::from_name(text).ok_or(NotationErrorKind::UnknownUnit)?.unit,
    })
}

fn apply_modifier(space: &mut Space, text: &str) -> Result<(), NotationErrorKind> {
    /// Assigns `value`, and returns whether `field` was already set.
    fn replace_field<T: Default + PartialEq>(field: &mut T, value: T) -> bool {
        std::mem::replace(field, value) != T::default()
    }

    let (name, value) = text.split_once(':').unwrap_or((text, ""));
    let is_duplicate = match name {
        "yx" if value.is_empty() => replace_field(&mut space.y_first, true),
        "offset" => replace_field(&mut space.offset, parse_numbers::<2>(value)?.into()),
        "crop" => {
            let [x, y, width, height] = parse_numbers(value)?;
            let crop = Crop { origin: Point::new(x, y), size: Size::checked(width, height)? };
            replace_field(&mut space.crop, Some(crop))
        }
        "letterbox" => replace_field(&mut space.letterbox, Some(parse_size(value)?)),
        "turn" => replace_field(&mut space.rotation, parse_rotation(value)?),
        "then" => {
            replace_field(&mut space.secondary, Some(SecondaryTransform::Then(parse_unit(value)?)))
        }
        "undo" => {
            replace_field(&mut space.secondary, Some(SecondaryTransform::Undo(parse_unit(value)?)))
        }
        _ => return Err(NotationErrorKind::UnknownModifier(text.to_owned())),
    };
    if is_duplicate {
        return Err(NotationErrorKind::DuplicateModifier(name.to_owned()));
    }
    Ok(())
}

fn parse_numbers<const N: usize>(text: &str) -> Result<[f64; N], NotationErrorKind> {
    let parse_number = |token: &str| match token.parse::<f64>() {
        Ok(value) if value.abs() <= MAX_MAGNITUDE => Ok(value),
        _ => Err(NotationErrorKind::InvalidNumber(token.to_owned())),
    };
    let values = text.split([',', 'x', '×']).map(parse_number).collect::<Result<Vec<_>, _>>()?;
    let actual = values.len();
    values.try_into().map_err(|_| NotationErrorKind::WrongNumberCount { expected: N, actual })
}

/// Parses one factor for both axes, or one for each.
fn parse_axis_factors(text: &str) -> Result<[f64; 2], NotationErrorKind> {
    let [x, y] = match parse_numbers(text) {
        Ok([factor]) => [factor; 2],
        Err(_) => parse_numbers(text)?,
    };
    Ok([validate_factor(x)?, validate_factor(y)?])
}

fn parse_factor(text: &str) -> Result<f64, NotationErrorKind> {
    let [factor] = parse_numbers(text)?;
    validate_factor(factor)
}

fn validate_factor(value: f64) -> Result<f64, NotationErrorKind> {
    if (MIN_FACTOR..=MAX_MAGNITUDE).contains(&value) {
        Ok(value)
    } else {
        Err(NotationErrorKind::FactorOutOfRange(value))
    }
}

fn parse_size(text: &str) -> Result<Size, NotationErrorKind> {
    let [width, height] = parse_numbers(text)?;
    Ok(Size::checked(width, height)?)
}

fn parse_rotation(text: &str) -> Result<Rotation, NotationErrorKind> {
    let [degrees] = parse_numbers(text)?;
    Rotation::ALL
        .into_iter()
        .find(|rotation| f64::from(rotation.degrees()) == degrees.rem_euclid(360.0))
        .ok_or(NotationErrorKind::InvalidRotation(degrees))
}

fn parse_resize(text: &str) -> Result<Resize, NotationErrorKind> {
    let mut parts = text.split(',');
    let name = parts.next().unwrap_or_default();
    let mut parameters = Vec::new();
    for part in parts.filter(|part| !part.ends_with("=null")) {
        if let Some((key, value)) = part.split_once('=')
            && let Ok(value @ 1..) = value.parse::<u32>()
        {
            parameters.push((key, value));
        } else {
            return Err(NotationErrorKind::InvalidResizeParameter(part.to_owned()));
        }
    }
    Ok(Resize::from_parameters(name, &parameters)?)
}

impl fmt::Display for CoordinateUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pixels => write!(f, "pixels"),
            Self::Normalized => write!(f, "normalized"),
            Self::Grid([x, y]) if x == y => write!(f, "grid:{x}"),
            Self::Grid([x, y]) => write!(f, "grid:{x}x{y}"),
            Self::Aligned(size) => write!(f, "aligned:{}x{}", size.width(), size.height()),
            Self::Bins(bins) => write!(f, "bins:{bins}"),
            Self::Scale([x, y]) => write!(f, "scale:{x},{y}"),
            Self::Ratio(ratio) => write!(f, "ratio:{ratio}"),
            Self::Resize(rule) => {
                write!(f, "resize:{}", rule.name())?;
                rule.parameters().iter().try_for_each(|(key, value)| write!(f, ",{key}={value}"))
            }
        }
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.unit)?;
        if self.y_first {
            write!(f, "+yx")?;
        }
        match self.secondary {
            Some(SecondaryTransform::Then(unit)) => write!(f, "+then:{unit}")?,
            Some(SecondaryTransform::Undo(unit)) => write!(f, "+undo:{unit}")?,
            None => {}
        }
        if let Some(canvas) = self.letterbox {
            write!(f, "+letterbox:{}x{}", canvas.width(), canvas.height())?;
        }
        if self.rotation != Rotation::None {
            write!(f, "+turn:{}", self.rotation.degrees())?;
        }
        if let Some(Crop { origin, size }) = self.crop {
            write!(f, "+crop:{},{},{},{}", origin.x, origin.y, size.width(), size.height())?;
        }
        if self.offset != Vector::zero() {
            // Adding zero turns -0 into 0.
            write!(f, "+offset:{},{}", self.offset.x + 0.0, self.offset.y + 0.0)?;
        }
        Ok(())
    }
}

impl From<Space> for String {
    fn from(space: Space) -> Self {
        space.to_string()
    }
}

impl TryFrom<String> for Space {
    type Error = NotationError;

    fn try_from(text: String) -> Result<Self, NotationError> {
        text.parse()
    }
}
