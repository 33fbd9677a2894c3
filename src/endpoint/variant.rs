//! The prompts that ask a model for a point. Resumed results require their exact text.

use serde::Serialize;
use serde_json::{Value, json};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::EndpointError;
use crate::{
    geometry::{CoordinateUnit, Size, Space, format_number},
    protocol::Tool,
};

const PIXEL_CAPTION: &str = "The screenshot is {width}x{height} pixels. Give x from 0 to {max_x} \
                             and y from 0 to {max_y}, in pixels from its top left corner.";
/// Separates a variant's name from the resolution, in results.
const RESOLUTION_SEPARATOR: char = '@';
const NORMALIZED_MAX: f64 = 1000.0;

/// The form in which the model is asked to respond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ResponseMode {
    /// By calling a tap tool.
    #[default]
    Tool,
    /// As text.
    Text,
}

/// A prompt, with the coordinate space that it asks for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variant {
    /// The variant's name in results.
    pub name: String,
    pub space: Space,
    pub(super) system: String,
    /// Precedes the instruction. `{width}`, `{height}`, `{max_x}` and `{max_y}` are substituted.
    caption: String,
    pub(super) tool: Option<Tool>,
}

impl Variant {
    /// `name` is `pixel`, `normalized`, or a square grid such as `grid:1000`.
    pub fn from_name(name: &str, response_mode: ResponseMode) -> Result<Self, EndpointError> {
        let unit = name.parse::<Space>().ok().filter(Space::is_unit_only).map(|space| space.unit);
        let (space, caption) = match unit {
            Some(CoordinateUnit::Pixels) => (Space::PIXELS, PIXEL_CAPTION.into()),
            Some(CoordinateUnit::Normalized) => {
                (Space::NORMALIZED, format_grid_caption(NORMALIZED_MAX))
            }
            Some(CoordinateUnit::Grid([x, y])) if x == y => {
                (Space::grid(x), format_grid_caption(x))
            }
            _ => return Err(EndpointError::UnknownVariant { name: name.into() }),
        };
        let response_instruction = match response_mode {
            ResponseMode::Tool => "Call the tap tool once, with the centre of the element.",
            ResponseMode::Text => {
                "Answer with the centre of the element as (x, y), and nothing else."
            }
        };
        Ok(Self {
            name: name.trim().into(),
            space,
            system: format!("You find elements on screenshots. {response_instruction}"),
            caption,
            tool: (response_mode == ResponseMode::Tool).then(create_tap_tool),
        })
    }

    /// The operator's system prompt. `tool_json` is a JSON Schema or a vendor's tool definition.
    pub fn custom(
        system: &str,
        tool_json: Option<&str>,
        space: Space,
    ) -> Result<Self, EndpointError> {
        Ok(Self {
            name: "custom".into(),
            space,
            system: system.into(),
            caption: String::new(),
            tool: tool_json.map(parse_tool).transpose()?,
        })
    }

    /// This variant, named for images that are fitted to `bounds`.
    pub(super) fn with_bounds(&self, bounds: Option<Size>) -> Self {
        let suffix = bounds.map_or_default(|size| {
            format!("{RESOLUTION_SEPARATOR}{}x{}", size.width(), size.height())
        });
        Self { name: format!("{}{suffix}", self.name), ..self.clone() }
    }

    /// Whether results with `result_name` are of this variant, at any resolution.
    pub fn has_result_name(&self, result_name: &str) -> bool {
        result_name.split(RESOLUTION_SEPARATOR).next() == Some(&self.name)
    }

    pub(super) fn format_prompt(&self, instruction: &str, image_size: Size) -> String {
        let caption = (self.caption)
            .replace("{width}", &image_size.width().to_string())
            .replace("{height}", &image_size.height().to_string())
            .replace("{max_x}", &(image_size.width() - 1).to_string())
            .replace("{max_y}", &(image_size.height() - 1).to_string());
        format!("{caption}\n{instruction}").trim().into()
    }
}

fn format_grid_caption(grid_size: f64) -> String {
    let max = format_number(grid_size, 3);
    format!(
        "Give x and y from 0 to {max}, where 0 is the left or top edge and {max} is the right or \
         bottom edge."
    )
}

fn create_tap_tool() -> Tool {
    Tool {
        name: "tap".into(),
        description: "Taps one point of the screenshot.".into(),
        schema: json!({
            "type": "object",
            "properties": {"x": {"type": "number"}, "y": {"type": "number"}},
            "required": ["x", "y"],
        }),
    }
}

fn parse_tool(json: &str) -> Result<Tool, EndpointError> {
    let definition: Value = serde_json::from_str(json).map_err(EndpointError::InvalidToolJson)?;
    if !definition.is_object() {
        return Err(EndpointError::ToolNotAnObject);
    }
    Ok(Tool::from_definition(&definition))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn response_modes_keep_their_released_names() {
        let names: Vec<&str> = ResponseMode::VARIANTS.iter().map(Into::into).collect();
        assert_eq!(names, ["tool", "text"]);
    }

    #[test]
    fn pixel_prompt_states_the_image_size() {
        let variant = Variant::from_name("pixel", ResponseMode::Text).unwrap();
        let expected = "The screenshot is 200x100 pixels. Give x from 0 to 199 and y from 0 to 99, \
                        in pixels from its top left corner.\nGo";
        assert_eq!(variant.format_prompt("Go", Size::new(200, 100)), expected);
    }
}
