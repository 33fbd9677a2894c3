//! `tapscope convert`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{output::Output, space_arguments::SpaceArguments, value_parsers::parse_coordinate};
use crate::geometry::{Point, Size, format_number, format_point};

const DECIMAL_PLACES: usize = 2;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct ConvertArguments {
    /// The screenshot's size
    #[arg(long, value_name = "WxH")]
    size: Size,
    #[command(flatten)]
    space: SpaceArguments,
    /// The first predicted coordinate
    #[arg(value_parser = parse_coordinate)]
    x: f64,
    /// The second predicted coordinate
    #[arg(value_parser = parse_coordinate)]
    y: f64,
}

impl ConvertArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mapping = self.space.resolve_required()?.mapping_for(self.size)?;
        let converted = mapping.image_from_model(Point::new(self.x, self.y));
        let tap = self.size.tap_pixel(converted);
        let normalized = self.size.normalized_from_image(converted);
        let model_size = mapping.model_size();
        let json = json!({
            "pixel": converted,
            "tap": tap,
            "normalized": normalized,
            "model_size": model_size.map(serialize_length),
        });
        output.print_result(&json, |output| {
            let tap_text = match tap {
                Some([x, y]) => format!("{x}, {y}"),
                None => "none: the point is out of bounds".into(),
            };
            let model_sides = model_size.map(|side| format_number(side, DECIMAL_PLACES));
            output.print_fields([
                ("converted", format_point(converted, DECIMAL_PLACES)),
                ("tap", tap_text),
                ("normalized", format_point(normalized, DECIMAL_PLACES)),
                ("model size", model_sides.join("×")),
            ])
        })
    }
}

/// Serializes a whole `length` as a JSON integer.
fn serialize_length(length: f64) -> Value {
    if length.fract() == 0.0 { json!(length as u64) } else { json!(length) }
}
