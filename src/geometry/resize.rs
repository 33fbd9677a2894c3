//! The rules by which servers and preprocessors resize an image before a model sees it.

use strum::VariantNames;

use super::Size;

/// Side of one of Claude's image tokens, in pixels.
const CLAUDE_PATCH_SIZE: u32 = 28;
/// Side of one of OpenAI's patches, in pixels.
const OPENAI_PATCH_SIZE: u32 = 32;
const OPENAI_MAX_PATCH_COUNT: u64 = 30_000;
const SMART_RESIZE_MAX_ASPECT_RATIO: f64 = 200.0;

/// A resize rule with its parameters. Edges are in pixels, and rounding is half to even.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Resize {
    /// Anthropic's rule: the largest size within `max_edge` and `max_tokens` 28 px tokens.
    Claude { max_edge: u32, max_tokens: u32 },
    /// Qwen's `smart_resize`: sides are multiples of `factor`, and the area is within the limits.
    #[strum(serialize = "smart_resize")]
    Smart { factor: u32, min_pixels: u32, max_pixels: u32 },
    /// OpenAI's rule, with an optional budget of 32 px patches.
    #[strum(serialize = "openai_patch")]
    OpenAiPatch { max_edge: u32, max_patches: Option<u32> },
    /// OpenAI's tile-based rule: limits the long edge, then the short edge.
    #[strum(serialize = "openai_tile")]
    OpenAiTile { max_edge: u32, short_edge: u32 },
    /// Maximum length of the long edge.
    LongEdge(u32),
    /// Maximum length of the short edge.
    ShortEdge(u32),
    /// Maximum pixel count.
    Area(u32),
}

/// An image size that a rule rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResizeError {
    #[error("smart_resize rejects size {0}: the aspect ratio exceeds 200")]
    AspectRatioTooLarge(Size),
    #[error("openai_patch rejects size {0}: the patch count exceeds 30,000")]
    TooManyPatches(Size),
}

/// An invalid rule name or parameter list.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResizeRuleError {
    #[error(
        "unknown resize rule {0:?}: expected one of {names}",
        names = Resize::VARIANTS.join(", ")
    )]
    UnknownRule(String),
    #[error("resize rule `{rule}` requires {key}=N")]
    MissingParameter { rule: String, key: &'static str },
    #[error("unexpected parameter {key}={value} for resize rule `{rule}`")]
    UnexpectedParameter { rule: String, key: String, value: u32 },
}

impl Resize {
    /// Returns the size of the model's input image for an original of `size`.
    ///
    /// ```
    /// use tapscope::geometry::{Resize, Size};
    /// let rule = Resize::Claude { max_edge: 1568, max_tokens: 1568 };
    /// assert_eq!(rule.apply(Size::new(1920, 1080)), Ok(Size::new(1456, 819)));
    /// ```
    pub fn apply(self, size: Size) -> Result<Size, ResizeError> {
        let short = short_side(size);
        let long = long_side(size);
        Ok(match self {
            Self::Claude { max_edge, max_tokens } => resize_for_claude(size, max_edge, max_tokens),
            Self::Smart { factor, min_pixels, max_pixels } => {
                if long / short > SMART_RESIZE_MAX_ASPECT_RATIO {
                    return Err(ResizeError::AspectRatioTooLarge(size));
                }
                smart_resize(size, factor.into(), min_pixels.into(), max_pixels.into())
            }
            Self::OpenAiPatch { max_edge, max_patches } => {
                let fitted = downscale(size, max_edge.into(), long, f64::round_ties_even);
                let resized = max_patches.map_or(fitted, |budget| fit_patch_budget(fitted, budget));
                if count_patches(resized, OPENAI_PATCH_SIZE) > OPENAI_MAX_PATCH_COUNT {
                    return Err(ResizeError::TooManyPatches(size));
                }
                resized
            }
            Self::OpenAiTile { max_edge, short_edge } => {
                let fitted = downscale(size, max_edge.into(), long, f64::round_ties_even);
                downscale(fitted, short_edge.into(), short_side(fitted), f64::floor)
            }
            Self::LongEdge(edge) => downscale(size, edge.into(), long, f64::round_ties_even),
            Self::ShortEdge(edge) => downscale(size, edge.into(), short, f64::round_ties_even),
            Self::Area(pixels) => {
                downscale(size, f64::from(pixels).sqrt(), size.area().sqrt(), f64::round_ties_even)
            }
        })
    }

    /// The rule's name in the notation.
    pub(super) fn name(self) -> &'static str {
        self.into()
    }

    /// The rule's keys and values, in the order of the notation.
    pub(super) fn parameters(self) -> Vec<(&'static str, u32)> {
        match self {
            Self::Claude { max_edge, max_tokens } => {
                vec![("max_edge", max_edge), ("max_tokens", max_tokens)]
            }
            Self::Smart { factor, min_pixels, max_pixels } => {
                vec![("factor", factor), ("min_pixels", min_pixels), ("max_pixels", max_pixels)]
            }
            Self::OpenAiPatch { max_edge, max_patches: Some(max_patches) } => {
                vec![("max_edge", max_edge), ("max_patches", max_patches)]
            }
            Self::OpenAiTile { max_edge, short_edge } => {
                vec![("max_edge", max_edge), ("short_edge", short_edge)]
            }
            Self::OpenAiPatch { max_edge, max_patches: None }
            | Self::LongEdge(max_edge)
            | Self::ShortEdge(max_edge) => vec![("max_edge", max_edge)],
            Self::Area(max_pixels) => vec![("max_pixels", max_pixels)],
        }
    }

    /// The inverse of [`Self::name`] and [`Self::parameters`].
    pub(super) fn from_parameters(
        name: &str,
        parameters: &[(&str, u32)],
    ) -> Result<Self, ResizeRuleError> {
        let get_optional = |key: &str| {
            parameters.iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| *value)
        };
        let get_required = |key| {
            get_optional(key)
                .ok_or_else(|| ResizeRuleError::MissingParameter { rule: name.to_owned(), key })
        };
        let rule = match name {
            "claude" => Self::Claude {
                max_edge: get_required("max_edge")?,
                max_tokens: get_required("max_tokens")?,
            },
            "smart_resize" => Self::Smart {
                factor: get_required("factor")?,
                min_pixels: get_required("min_pixels")?,
                max_pixels: get_required("max_pixels")?,
            },
            "openai_patch" => Self::OpenAiPatch {
                max_edge: get_required("max_edge")?,
                max_patches: get_optional("max_patches"),
            },
            "openai_tile" => Self::OpenAiTile {
                max_edge: get_required("max_edge")?,
                short_edge: get_required("short_edge")?,
            },
            "long_edge" => Self::LongEdge(get_required("max_edge")?),
            "short_edge" => Self::ShortEdge(get_required("max_edge")?),
            "area" => Self::Area(get_required("max_pixels")?),
            _ => return Err(ResizeRuleError::UnknownRule(name.to_owned())),
        };
        let accepted = rule.parameters();
        match parameters.iter().find(|parameter| !accepted.contains(parameter)) {
            Some(&(key, value)) => Err(ResizeRuleError::UnexpectedParameter {
                rule: name.to_owned(),
                key: key.to_owned(),
                value,
            }),
            None => Ok(rule),
        }
    }

    /// A short description for display.
    pub fn describe(self) -> String {
        let format_megapixels = |pixels: u32| super::format_number(f64::from(pixels) / 1e6, 2);
        match self {
            Self::Claude { max_edge, max_tokens } => {
                format!("Claude's resize ({max_edge} px, {max_tokens} tokens)")
            }
            Self::Smart { factor, max_pixels, .. } => {
                format!("smart_resize (factor {factor}, {} MP)", format_megapixels(max_pixels))
            }
            Self::OpenAiPatch { max_patches: Some(patches), max_edge } => {
                format!("OpenAI's resize ({max_edge} px, {patches} patches)")
            }
            Self::OpenAiPatch { max_edge, .. } => format!("OpenAI's resize ({max_edge} px)"),
            Self::OpenAiTile { short_edge, .. } => {
                format!("OpenAI's tiling ({short_edge} px short edge)")
            }
            Self::LongEdge(edge) => format!("a resize to a long edge of {edge} px"),
            Self::ShortEdge(edge) => format!("a resize to a short edge of {edge} px"),
            Self::Area(pixels) => format!("a resize to {} MP", format_megapixels(pixels)),
        }
    }
}

fn short_side(size: Size) -> f64 {
    size.width().min(size.height()).into()
}

fn long_side(size: Size) -> f64 {
    size.width().max(size.height()).into()
}

fn map_sides(size: Size, transform: impl Fn(f64) -> f64) -> Size {
    let [width, height] = size.to_f64_array().map(transform);
    Size::new(width as u32, height as u32)
}

/// Number of square patches that cover an image of `size`.
fn count_patches(size: Size, patch_size: u32) -> u64 {
    u64::from(size.width().div_ceil(patch_size)) * u64::from(size.height().div_ceil(patch_size))
}

/// Scales by `numerator / denominator`, unless that would upscale.
fn downscale(size: Size, numerator: f64, denominator: f64, round: fn(f64) -> f64) -> Size {
    if numerator >= denominator {
        size
    } else {
        map_sides(size, |side| round(side * numerator / denominator))
    }
}

fn resize_for_claude(size: Size, max_edge: u32, max_tokens: u32) -> Size {
    let fits = |size: Size| {
        size.width().max(size.height()) <= max_edge
            && count_patches(size, CLAUDE_PATCH_SIZE) <= max_tokens.into()
    };
    if fits(size) {
        return size;
    }
    let aspect_ratio = long_side(size) / short_side(size);
    let with_long_side = |side: u32| {
        let landscape = Size::new(side, (f64::from(side) / aspect_ratio).round_ties_even() as u32);
        if size.width() >= size.height() { landscape } else { landscape.transposed() }
    };
    // Binary search for the longest side that fits.
    let mut low = 1;
    let mut high = long_side(size) as u32;
    while high - low > 1 {
        let middle = low.midpoint(high);
        if fits(with_long_side(middle)) {
            low = middle;
        } else {
            high = middle;
        }
    }
    with_long_side(low)
}

fn smart_resize(size: Size, factor: f64, min_pixels: f64, max_pixels: f64) -> Size {
    let to_pixels = |patch_count: f64| patch_count.max(1.0) * factor;
    let rounded = map_sides(size, |side| to_pixels((side / factor).round_ties_even()));
    if rounded.area() > max_pixels {
        let beta = (size.area() / max_pixels).sqrt();
        map_sides(size, |side| to_pixels((side / beta / factor).floor()))
    } else if rounded.area() < min_pixels {
        let beta = (min_pixels / size.area()).sqrt();
        map_sides(size, |side| to_pixels((side * beta / factor).ceil()))
    } else {
        rounded
    }
}

fn fit_patch_budget(size: Size, budget: u32) -> Size {
    if count_patches(size, OPENAI_PATCH_SIZE) <= budget.into() {
        return size;
    }
    // The side that shrinks most when rounded down to whole patches determines the scale. Keeping
    // the scale as a fraction makes the final rounding exact.
    let patch_size = f64::from(OPENAI_PATCH_SIZE);
    let scale = (patch_size * patch_size * f64::from(budget) / size.area()).sqrt();
    let [width, height] = size.to_f64_array();
    let [new_width, new_height] =
        size.to_f64_array().map(|side| (side * scale / patch_size).floor().max(1.0) * patch_size);
    if new_width / width <= new_height / height {
        downscale(size, new_width, width, f64::floor)
    } else {
        downscale(size, new_height, height, f64::floor)
    }
}
