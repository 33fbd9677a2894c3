//! Finds the actions in a response, by the same [`rules`] as the API log importer.

use std::collections::HashSet;

use super::{
    history::Mark,
    request::Request,
    response::{Ending, Response},
};
use crate::{
    action::{self, ActionFormat, Call, Operation, ParseError},
    geometry::Space,
    protocol::{
        self, MessageItem, RawObject, Speaker, ToolCall,
        rules::{self, CallKey, TurnProse},
    },
};

/// A text that ends with one of these does not end inside a number or a call's argument.
const CLOSING_CHARACTERS: [char; 5] = [')', ']', '}', '>', '`'];

/// One action or operation of a response.
pub struct OutputCall {
    pub call: Call,
    pub call_id: Option<String>,
    /// The text or the tool call that it was parsed from.
    pub text: String,
    /// The space of a built-in tool.
    pub space: Option<Space>,
}

#[derive(Default)]
pub struct Output {
    pub calls: Vec<OutputCall>,
    pub marks: Vec<Mark>,
    pub zoom_ids: Vec<String>,
    pub tool_actions: Vec<CallKey>,
}

impl Output {
    pub fn read(request: &Request, response: &Response) -> Result<Self, ParseError> {
        let model = response.model.as_deref().or(request.model.as_deref());
        let is_gemini =
            request.dialect.is_gemini() || model.and_then(ActionFormat::for_model).is_some();
        let mut reader = OutputReader {
            request,
            format: is_gemini.then_some(ActionFormat::INFERRED_GEMINI),
            is_truncated: response.ending != Ending::Complete,
            prose: TurnProse::default(),
            output: Self::default(),
        };
        for choice in response.choices.iter().filter_map(|choice| RawObject::parse(choice)) {
            reader.read_choice(&protocol::list_items(&choice, Speaker::Model))?;
        }
        Ok(reader.output)
    }

    /// Whether the model ends its episode.
    pub fn has_finish(&self) -> bool {
        self.calls.iter().any(|output| matches!(output.call.operation, Some(Operation::Finish(_))))
    }
}

struct OutputReader<'a> {
    request: &'a Request,
    /// Set for a Gemini model.
    format: Option<&'static ActionFormat>,
    is_truncated: bool,
    prose: TurnProse,
    output: Output,
}

impl OutputReader<'_> {
    fn read_choice(&mut self, items: &[MessageItem]) -> Result<(), ParseError> {
        let has_tool_call = items.iter().any(|item| matches!(item, MessageItem::Call(_)));
        self.prose.clear();
        for item in items {
            match item {
                MessageItem::Reasoning(texts) => self.prose.extend(texts.iter().cloned()),
                MessageItem::Call(call) => self.read_tool_call(call)?,
                // The model's text beside a tool call only describes that call.
                MessageItem::Text { speaker: Speaker::Model, text } if has_tool_call => {
                    self.prose.extend([text.to_text().into()]);
                }
                MessageItem::Text { speaker: Speaker::Model, text } => {
                    self.read_text(&text.to_text())?
                }
                MessageItem::Text { .. } | MessageItem::Image { .. } => continue,
            }
            self.output.marks.extend(Mark::list_for_output(item));
        }
        Ok(())
    }

    fn read_tool_call(&mut self, tool_call: &ToolCall) -> Result<(), ParseError> {
        let text = tool_call.to_compact_text();
        if self.is_truncated && RawObject::parse(&text).is_none() {
            return Ok(());
        }
        let actions = action::parse_all(&text, self.format)?;
        let call_id = tool_call.id.as_deref().map(String::from);
        self.output.tool_actions.extend(rules::list_tool_actions(&actions));
        self.output.zoom_ids.extend(call_id.clone().filter(|_| tool_call.is_zoom()));
        let space = self.request.input.tools.find_space(tool_call, self.format.is_some());
        let reasoning = Some(self.prose.explain_call()).filter(|text| !text.is_empty());
        for mut call in action::insert_operations(actions, &text) {
            call.reasoning = reasoning.clone().or(call.reasoning);
            self.output.calls.push(OutputCall {
                call,
                call_id: call_id.clone(),
                text: text.clone(),
                space,
            });
        }
        Ok(())
    }

    fn read_text(&mut self, text: &str) -> Result<(), ParseError> {
        let tool_actions: HashSet<_> = self.request.input.tool_actions.iter().copied().collect();
        let mut actions = action::parse_all(text, self.format)?;
        rules::discard_recalled_actions(&mut actions, &tool_actions);
        if !self.request.input.has_image {
            rules::discard_incidental_actions(text, &mut actions);
        }
        let mut calls = action::insert_operations(actions, text);
        if self.is_truncated {
            let text = text.trim_end();
            calls.pop_if(|call| {
                let reaches_end = call.operation.is_some() || call.action.span.end >= text.len();
                call.action.is_truncated || reaches_end && !text.ends_with(CLOSING_CHARACTERS)
            });
        }
        // A model that has tools only recalls its operations in its text.
        calls.retain(|call| call.operation.is_none() || tool_actions.is_empty());
        for mut call in calls {
            call.reasoning.get_or_insert_with(|| self.prose.explain_call());
            self.output.calls.push(OutputCall {
                call,
                call_id: None,
                text: text.into(),
                space: None,
            });
        }
        Ok(())
    }
}
