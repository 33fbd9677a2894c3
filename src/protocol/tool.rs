//! Tool definitions and tool calls.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::{ApiSpec, RawJson, RawObject, anthropic, codec::all_codecs, openai_responses};
use crate::{
    action::format_tool_call,
    geometry::{Size, Space},
};

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

impl Tool {
    /// Decodes a tool definition of any API, or a bare schema, which describes a tap.
    pub fn from_definition(definition: &Value) -> Self {
        let function = definition.get("function").unwrap_or(definition);
        let schema = all_codecs().find_map(|codec| function.get(codec.spec().tool_schema_field));
        Self {
            name: function["name"].as_str().unwrap_or("tap").into(),
            description: function["description"].as_str().unwrap_or("Taps the screen.").into(),
            schema: schema.unwrap_or(function).clone(),
        }
    }

    pub(super) fn encode(&self, spec: &ApiSpec) -> Value {
        json!({
            "name": self.name,
            "description": self.description,
            spec.tool_schema_field: self.schema,
        })
    }
}

/// Returns the display size that a computer tool in the array `tools` declares.
pub fn find_declared_display(tools: RawJson) -> Option<Size> {
    tools.to_objects().into_iter().find_map(|tool| {
        // Gateways wrap a computer tool's fields in a function definition.
        let fields =
            match tool.get_object("function").and_then(|function| function.get("parameters")) {
                Some(parameters) => parameters.to_object()?,
                None => tool,
            };
        [anthropic::DISPLAY_SIZE_FIELDS, openai_responses::DISPLAY_SIZE_FIELDS]
            .into_iter()
            .find_map(|[width, height]| {
                Size::checked(fields.get_number(width)?, fields.get_number(height)?).ok()
            })
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall<'a> {
    pub id: Option<Cow<'a, str>>,
    pub name: Cow<'a, str>,
    /// The coordinate space, if the tool is a vendor's built-in one.
    pub space: Option<Space>,
    payload: Payload<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Payload<'a> {
    /// An object, or a string that contains one.
    Arguments(RawJson<'a>),
    /// An item that the action parser reads whole.
    Item(RawJson<'a>),
}

impl<'a> ToolCall<'a> {
    /// Decodes the name and arguments in `function`, which is `block` or one of its fields.
    ///
    /// Gateways translate between APIs, so any API's field names are accepted.
    pub(super) fn from_function(block: &RawObject<'a>, function: &RawObject<'a>) -> Self {
        let arguments = function.get_first(&["input", "arguments", "args"]);
        Self {
            id: decode_call_id(block).or_else(|| function.get_text("id")),
            name: function.get_text("name").unwrap_or_default(),
            space: anthropic::is_computer_tool_call(function).then_some(Space::PIXELS),
            payload: Payload::Arguments(arguments.unwrap_or(RawJson("{}"))),
        }
    }

    pub(super) fn from_item(item: &RawObject<'a>, space: Space) -> Self {
        Self {
            id: decode_call_id(item),
            name: item.type_name(),
            space: Some(space),
            payload: Payload::Item(item.json()),
        }
    }

    /// The text of the argument `name`.
    pub(super) fn find_argument(&self, name: &str) -> Option<String> {
        let Payload::Arguments(arguments) = self.payload else { return None };
        RawObject::parse(&arguments.to_text())?.get_text(name).map(Into::into)
    }

    /// Whether it is Claude's `zoom`, whose result is an enlarged crop and not the screen.
    pub fn is_zoom(&self) -> bool {
        self.name == "zoom" || self.find_argument("action").is_some_and(|action| action == "zoom")
    }

    /// The call in a syntax that [`crate::action::parse`] accepts, with its JSON as written.
    pub fn to_text(&self) -> String {
        match self.payload {
            Payload::Arguments(arguments) => format_tool_call(&self.name, &arguments.to_text()),
            Payload::Item(item) => item.0.into(),
        }
    }

    /// Like [`Self::to_text`], but without the server's JSON indentation.
    pub fn to_compact_text(&self) -> String {
        let (Payload::Arguments(json) | Payload::Item(json)) = self.payload;
        let Ok(value) = serde_json::from_str::<Value>(json.0) else { return self.to_text() };
        let compact = value.to_string();
        let payload = match self.payload {
            Payload::Arguments(_) => Payload::Arguments(RawJson(&compact)),
            Payload::Item(_) => Payload::Item(RawJson(&compact)),
        };
        ToolCall { payload, ..self.clone() }.to_text()
    }
}

fn decode_call_id<'a>(block: &RawObject<'a>) -> Option<Cow<'a, str>> {
    block.get_text("call_id").or_else(|| block.get_text("id"))
}
