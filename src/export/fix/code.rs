//! Generates Python and JavaScript that convert points as [`Space`] does, at any screenshot size.

use super::rules;
use crate::{
    analysis::ExecutionError,
    geometry::{CoordinateUnit, Rotation, SecondaryTransform, Size, Space, format_number},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
}

impl Language {
    /// Converts a name from snake case to the language's convention.
    fn format_name(self, name: &str) -> String {
        let mut words = name.split('_');
        match self {
            Self::Python => name.into(),
            Self::JavaScript => {
                let first = words.next().unwrap_or_default().to_owned();
                words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
            }
        }
    }

    fn format_call(self, math_function: &str, arguments: &str) -> String {
        match self {
            Self::Python => format!("{math_function}({arguments})"),
            Self::JavaScript => format!("Math.{math_function}({arguments})"),
        }
    }

    fn format_pair(self, [first, second]: &[String; 2]) -> String {
        match self {
            Self::Python => format!("{first}, {second}"),
            Self::JavaScript => format!("[{first}, {second}]"),
        }
    }
}

/// An expression for each axis.
type Pair = [String; 2];

/// A function of `x`, `y`, `width` and `height` that is being built.
struct Function {
    language: Language,
    /// Nested functions, which make the result self-contained.
    helpers: Vec<&'static str>,
    statements: Vec<String>,
    /// The point so far. Each expression is a product, so it can be a factor.
    point: Pair,
}

impl Function {
    fn new(language: Language) -> Self {
        Self {
            language,
            helpers: Vec::new(),
            statements: Vec::new(),
            point: ["x", "y"].map(String::from),
        }
    }

    /// Adds `names = value`, and returns the names in the language's convention.
    fn declare<const N: usize>(&mut self, names: [&str; N], value: &str) -> [String; N] {
        let names = names.map(|name| self.language.format_name(name));
        let list = names.join(", ");
        self.statements.push(match self.language {
            Language::Python => format!("{list} = {value}"),
            Language::JavaScript if N == 1 => format!("const {list} = {value};"),
            Language::JavaScript => format!("const [{list}] = {value};"),
        });
        names
    }

    fn map_point(&mut self, build_term: impl Fn(&str, usize) -> String) {
        self.point = [0, 1].map(|axis| build_term(&self.point[axis], axis));
    }

    /// Converts the point between `unit` and the pixels of an image with these `sides`.
    fn convert(&mut self, unit: CoordinateUnit, sides: &Pair, direction: Direction, prefix: &str) {
        let format_constants = |values: [f64; 2]| Some(values.map(|value| value.to_string()));
        let spans = || {
            let format_span = |side| self.language.format_call("max", &format!("{side} - 1, 1"));
            Some(sides.each_ref().map(format_span))
        };
        // pixel = (value + bias) * pixels / units, where an absent factor is 1.
        let (pixels, units) = match unit {
            CoordinateUnit::Pixels => (None, None),
            CoordinateUnit::Grid(grid_size) => (Some(sides.clone()), format_constants(grid_size)),
            CoordinateUnit::Bins(count) => (Some(sides.clone()), format_constants([count; 2])),
            CoordinateUnit::Normalized => (spans(), format_constants([1000.0; 2])),
            CoordinateUnit::Aligned(size) => {
                (spans(), format_constants(size.to_f64_array().map(|side| (side - 1.0).max(1.0))))
            }
            CoordinateUnit::Scale(scale) => (None, format_constants(scale)),
            CoordinateUnit::Ratio(ratio) => (format_constants([ratio; 2]), None),
            CoordinateUnit::Resize(rule) => {
                let source = rules::get_source(rule, self.language);
                for helper in source.helpers {
                    if !self.helpers.contains(&helper) {
                        self.helpers.push(helper);
                    }
                }
                let name = self.language.format_name(source.function_name);
                let call = format!("{name}({}, {}, {})", sides[0], sides[1], source.arguments);
                let names = [format!("{prefix}_width"), format!("{prefix}_height")];
                (
                    Some(sides.clone()),
                    Some(self.declare(names.each_ref().map(String::as_str), &call)),
                )
            }
        };
        let is_binned = matches!(unit, CoordinateUnit::Bins(_));
        let scale = |term: &str, axis: usize, factor: &Option<Pair>, divisor: &Option<Pair>| {
            let factor = factor.as_ref().map_or_default(|factor| format!(" * {}", factor[axis]));
            let divisor =
                divisor.as_ref().map_or_default(|divisor| format!(" / {}", divisor[axis]));
            format!("{term}{factor}{divisor}")
        };
        self.map_point(|term, axis| match direction {
            Direction::ToPixels if is_binned => {
                scale(&format!("({term} + 0.5)"), axis, &pixels, &units)
            }
            Direction::ToPixels => scale(term, axis, &pixels, &units),
            Direction::FromPixels if is_binned => {
                format!("({} - 0.5)", scale(term, axis, &units, &pixels))
            }
            Direction::FromPixels => scale(term, axis, &units, &pixels),
        });
    }

    fn render(&self, name: &str, comment: &str, result: &Pair) -> String {
        let name = self.language.format_name(name);
        let result = self.language.format_pair(result);
        let (header, indent, ending, footer) = match self.language {
            Language::Python => {
                (format!("def {name}(x, y, width, height):\n    # {comment}"), "    ", "", "")
            }
            Language::JavaScript => (
                format!("function {name}(x, y, width, height) {{\n  // {comment}"),
                "  ",
                ";",
                "\n}",
            ),
        };
        let mut lines = vec![header];
        for helper in &self.helpers {
            lines.extend(helper.lines().map(|line| format!("{indent}{line}")));
            lines.push(String::new());
        }
        lines.extend(self.statements.iter().map(|statement| format!("{indent}{statement}")));
        lines.push(format!("{indent}return {result}{ending}{footer}"));
        lines.join("\n")
    }
}

#[derive(Clone, Copy)]
enum Direction {
    ToPixels,
    FromPixels,
}

fn add_offset(term: &str, offset: f64) -> String {
    match format_number(offset.abs(), 6) {
        amount if amount == "0" => term.into(),
        amount => format!("{term} {} {amount}", if offset < 0.0 { '-' } else { '+' }),
    }
}

/// The function `to_pixels`, which follows the steps of `Mapping::image_from_model`.
pub fn generate_conversion(space: &Space, language: Language) -> String {
    let format_sides = |size: Size| size.to_f64_array().map(|side| side.to_string());
    let mut function = Function::new(language);
    if space.y_first {
        function.point.reverse();
    }
    let cropped =
        space.crop.map_or(["width", "height"].map(String::from), |crop| format_sides(crop.size));
    let mut rotated = cropped.clone();
    if space.rotation.swaps_axes() {
        rotated.reverse();
    }
    let input = space.letterbox.map_or(rotated.clone(), format_sides);
    function.convert(space.unit, &input, Direction::ToPixels, "resized");
    match space.secondary {
        Some(SecondaryTransform::Then(unit)) => {
            function.convert(unit, &input, Direction::ToPixels, "second");
        }
        Some(SecondaryTransform::Undo(unit)) => {
            function.convert(unit, &input, Direction::FromPixels, "second");
        }
        None => {}
    }
    if space.letterbox.is_some() {
        let ratios = format!("{} / {}, {} / {}", input[0], rotated[0], input[1], rotated[1]);
        function.declare(["scale"], &language.format_call("min", &ratios));
        function.map_point(|term, axis| {
            format!("({term} - ({} - {} * scale) / 2) / scale", input[axis], rotated[axis])
        });
    }
    let [x, y] = function.point.clone();
    let [width, height] = cropped;
    let [x, y] = match space.rotation {
        Rotation::None => [x, y],
        Rotation::Quarter => [y, format!("{height} - {x}")],
        Rotation::Half => [format!("{width} - {x}"), format!("{height} - {y}")],
        Rotation::ThreeQuarters => [format!("{width} - {y}"), x],
    };
    let offset = space.crop.map_or_default(|crop| crop.origin.to_vector()) + space.offset;
    let result = [add_offset(&x, offset.x), add_offset(&y, offset.y)];
    function.render("to_pixels", &format!("From {space} to screenshot pixels."), &result)
}

/// The function `correct_click`, which is the inverse of `error`.
pub fn generate_correction(error: &ExecutionError, language: Language) -> String {
    let result = [0, 1].map(|axis| {
        let shifted = add_offset(["x", "y"][axis], -error.offset[axis]);
        match (error.viewport, error.scale[axis], error.offset[axis]) {
            (Some(viewport), ..) => {
                format!(
                    "{shifted} * {} / {}",
                    ["width", "height"][axis],
                    viewport.to_f64_array()[axis]
                )
            }
            (None, 1.0, _) => shifted,
            (None, scale, 0.0) => format!("{shifted} / {scale}"),
            (None, scale, _) => format!("({shifted}) / {scale}"),
        }
    });
    let comment = "Call this on the point just before the click is dispatched.";
    Function::new(language).render("correct_click", comment, &result)
}
