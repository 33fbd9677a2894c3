//! Walks the messages of an API log, and creates a step for each new action.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    CHILD_FIELDS, ChildField, INTERACTION_FIELDS, RESPONSE_WRAPPERS, ReadResult,
    episode::EpisodeTracker,
    queue::StepQueue,
    repeats::{CallSource, RepeatFilter, Transcript},
    screenshot::Screenshot,
};
use crate::{
    action::{self, Action, ActionFormat, Call, Gesture, Operation},
    geometry::Space,
    import::{context::Context, formats::RecordReader},
    model::{ContentHash, Diagnostic, Episode, Step, StepId},
    protocol::{
        self, FieldRole, RawJson, RawObject, Speaker, StreamAssembler, StreamState, ToolCall,
        gemini_interactions,
        rules::{self, CallKey, DeclaredTools, TurnProse},
    },
    support::RawRecord,
};

/// Fields that only Gemini's generateContent has.
const GEMINI_FIELDS: [&str; 2] = ["contents", "candidates"];

/// What a value inherits from the objects that contain it.
#[derive(Clone, Copy, Default)]
struct Scope {
    source: CallSource,
    speaker: Speaker,
    is_gemini: bool,
}

/// A tool call or a text of the model.
struct ModelOutput<'a> {
    call_id: Option<&'a str>,
    text: &'a str,
    space: Option<Space>,
    json: RawJson<'a>,
    /// The prose beside a tool call.
    reasoning: Option<String>,
}

/// What the reader has just passed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LastOutput {
    #[default]
    Other,
    /// A text that became the pending step.
    TextStep,
    /// A call whose result is a crop.
    Zoom,
}

#[derive(Default)]
pub struct LogReader {
    pub model: Option<String>,
    pub screenshot: Option<Screenshot>,
    pub stream: StreamAssembler,
    tools: DeclaredTools,
    prose: TurnProse,
    /// Whether the log has had an image block, even one without data.
    has_image: bool,
    instruction: Option<String>,
    /// Whether the server stores the earlier messages of the latest request.
    is_continuation: bool,
    repeats: RepeatFilter,
    queue: StepQueue,
    tracker: EpisodeTracker,
    /// The pointer actions of this conversation's tool calls, without their ids.
    tool_actions: HashSet<CallKey>,
    /// The key of the newest step.
    step_key: Option<CallKey>,
    /// The key of the model's latest output, if that was a pointer action.
    output_key: Option<CallKey>,
    last_output: LastOutput,
    /// The file of the latest request.
    request_path: Option<Arc<Path>>,
}

impl RecordReader for LogReader {
    fn read_record(&mut self, record: &RawObject, context: &mut Context) -> ReadResult {
        match self.stream.push_event(record) {
            StreamState::Open => Ok(()),
            StreamState::Complete => self.end_stream(context),
            StreamState::NotConsumed => {
                self.end_stream(context)?;
                self.visit_object(record, Scope::default(), context)
            }
        }
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.end_stream(context).unwrap_or_else(|error| context.report_error(error));
        let request_path = self.request_path.as_deref().filter(|path| *path != &*context.source);
        let next_request = request_path.and_then(increment_file_number);
        if next_request.is_some_and(|path| path.metadata().is_ok_and(|file| file.len() > 0)) {
            self.queue.emit_pending(None, context);
        } else {
            self.finish(context);
        }
        Ok(())
    }
}

impl LogReader {
    /// Emits every step that is held back.
    pub fn finish(&mut self, context: &mut Context) {
        self.queue.release_streamed(context);
        self.queue.emit_pending(None, context);
    }

    /// Lists the log at `path` as an episode without clicks, if it gave no step.
    pub fn report_missing_clicks(&self, path: &Path, context: &mut Context) {
        if self.step_key.is_none() && self.tracker.episode.is_none() && self.request_path.is_some()
        {
            let path = context.config.display_path(path);
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            context.report_episode_without_clicks(&Episode { name, goal: None, success: None });
        }
    }

    /// Reads the response that the stream events so far make, if there are any.
    pub fn end_stream(&mut self, context: &mut Context) -> ReadResult {
        let Some(response) = self.stream.take_response() else { return Ok(()) };
        let scope = Scope { source: CallSource::Stream, ..Scope::default() };
        self.visit_value(RawJson(&response), scope, context)
    }

    fn visit_value(&mut self, value: RawJson, scope: Scope, context: &mut Context) -> ReadResult {
        if let Some(object) = value.to_object() {
            return self.visit_object(&object, scope, context);
        }
        match value.to_str() {
            Some(text) => self.visit_text(&text, value, scope, context),
            None => self.visit_blocks(&value.to_objects(), scope, context),
        }
    }

    fn visit_blocks(
        &mut self,
        blocks: &[RawObject],
        scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        if blocks.first().is_some_and(protocol::is_stream_event) {
            blocks.iter().try_for_each(|event| self.read_record(event, context))?;
            return self.end_stream(context);
        }
        // The model's text beside a tool call only describes that call.
        let skips_text = scope.speaker == Speaker::Model
            && blocks.iter().any(|block| protocol::decode_tool_call(block).is_some());
        blocks
            .iter()
            .filter(|block| !(skips_text && block.contains("text")))
            .try_for_each(|block| self.visit_object(block, scope, context))
    }

    fn visit_object(
        &mut self,
        object: &RawObject,
        mut scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        if let Some(model) = protocol::decode_model_name(object) {
            self.model = Some(model.into());
        }
        self.tools.update(object);
        if let Some(call) = protocol::decode_tool_call(object) {
            return self.visit_tool_call(&call, object.json(), scope, context);
        }
        if let Some(image) = protocol::find_image(object) {
            self.set_screenshot(image, context);
            return Ok(());
        }
        let speaker = protocol::decode_speaker(object);
        let is_reasoning = protocol::is_reasoning(object);
        if is_reasoning || speaker == Some(Speaker::Model) {
            self.prose.extend(protocol::read_prose(object));
        } else if speaker.is_some() {
            self.prose.clear();
        }
        if is_reasoning {
            return Ok(());
        }
        scope.speaker = speaker.unwrap_or(scope.speaker);
        // Ollama lists a message's images apart from its content.
        if object.contains("role")
            && let Some(image) = object.get_items("images").pop()
        {
            self.set_screenshot(image, context);
        }
        match object
            .get("text")
            .filter(|text| text.0.starts_with('"') || !is_responses_body(object))
        {
            Some(text) => self.visit_value(text, scope, context),
            None => self.visit_children(object, scope, context),
        }
    }

    fn visit_children(
        &mut self,
        object: &RawObject,
        scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        let mut has_history = false;
        for field in CHILD_FIELDS.iter() {
            let Some(child) = object.get(field.name) else { continue };
            let mut scope = scope;
            scope.is_gemini |= GEMINI_FIELDS.contains(&field.name);
            if field.is_history() {
                has_history = true;
                self.visit_history(object, field, scope, context)?;
                continue;
            }
            match field.role {
                Some(FieldRole::Candidates) => {
                    scope.speaker = Speaker::Model;
                    self.last_output = LastOutput::Other;
                }
                Some(FieldRole::Content) if has_tool_call_list(object) => continue,
                // A logger can keep only the text of the response.
                None if has_history && field.name == RESPONSE_WRAPPERS[0] => {
                    scope.speaker = Speaker::Model;
                }
                _ => {}
            }
            self.visit_value(child, scope, context)?;
        }
        for field in INTERACTION_FIELDS {
            if gemini_interactions::has_items(object, field) {
                let scope = Scope { speaker: Speaker::Model, is_gemini: true, ..scope };
                self.visit_blocks(&object.get_objects(field), scope, context)?;
            }
        }
        Ok(())
    }

    fn visit_history(
        &mut self,
        request: &RawObject,
        field: &ChildField,
        scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        let history = request.get(field.name).unwrap_or(RawJson("[]"));
        let messages = history.to_objects();
        let first_output = messages.iter().find(|message| is_model_message(message));
        let ends_with_output = messages.last().is_some_and(is_model_message);
        self.repeats.begin_history(first_output.filter(|_| ends_with_output).map(|message| {
            Transcript {
                opening_hash: ContentHash::from_bytes(message.json().0),
                message_count: messages.len(),
            }
        }));
        self.request_path = Some(context.source.clone());
        let mut later_messages = messages.iter().skip_while(|message| !is_model_message(message));
        let has_reply = later_messages
            .any(|message| !is_model_message(message) && !protocol::is_reasoning(message));
        self.is_continuation = request.get_first(&protocol::CONTINUATION_FIELDS).is_some();
        self.tracker.begin_request(has_reply || self.is_continuation);
        let is_whole = field.role == Some(FieldRole::History);
        if is_whole {
            self.screenshot = None;
        }
        if is_whole || first_output.is_some() {
            // Its first screenshot does not follow the latest action.
            self.output_key = None;
            self.last_output = LastOutput::Other;
        } else {
            self.queue.release_streamed(context);
        }
        let earlier_tool_actions =
            self.is_continuation.then(|| std::mem::take(&mut self.tool_actions));
        let scope = Scope { source: CallSource::History, ..scope };
        let result = if messages.is_empty() {
            self.visit_value(history, scope, context)
        } else {
            self.visit_blocks(&messages, scope, context)
        };
        if let Some(actions) = earlier_tool_actions {
            self.tool_actions = actions;
        }
        self.repeats.end_history();
        self.queue.release_streamed(context);
        result
    }

    fn visit_text(
        &mut self,
        text: &str,
        json: RawJson,
        scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        match scope.speaker {
            Speaker::Model => {
                let mut actions = self.parse_actions(text, scope, context)?;
                rules::discard_recalled_actions(&mut actions, &self.tool_actions);
                if !self.has_image && rules::discard_incidental_actions(text, &mut actions) > 0 {
                    context.report_info(
                        "numbers inside a long answer are not read as a click: the log has no image",
                    );
                }
                let output =
                    ModelOutput { call_id: None, text, space: None, json, reasoning: None };
                let has_new_step = self.add_steps(&output, actions, scope, context) > 0;
                self.last_output =
                    if has_new_step { LastOutput::TextStep } else { LastOutput::Other };
            }
            Speaker::User if !text.trim().is_empty() => {
                if self.repeats.observe_user_text(text) {
                    self.tool_actions.clear();
                    if !self.is_continuation {
                        self.tracker.set_goal(text.trim());
                    }
                }
                self.instruction = Some(text.trim().into());
                self.last_output = LastOutput::Other;
            }
            Speaker::User | Speaker::Other => {}
        }
        Ok(())
    }

    fn visit_tool_call(
        &mut self,
        call: &ToolCall,
        json: RawJson,
        scope: Scope,
        context: &mut Context,
    ) -> ReadResult {
        let text = call.to_text();
        let actions = self.parse_actions(&text, scope, context)?;
        if self.last_output == LastOutput::TextStep {
            self.queue.discard_announcement(&actions);
        }
        self.tool_actions.extend(rules::list_tool_actions(&actions));
        let is_zoom = actions.iter().any(|action| action.gesture == Gesture::Box) && call.is_zoom();
        let space = self.tools.find_space(call, self.is_gemini(scope));
        let reasoning = Some(self.prose.explain_call());
        let output =
            ModelOutput { call_id: call.id.as_deref(), text: &text, space, json, reasoning };
        self.add_steps(&output, actions, scope, context);
        self.last_output = if is_zoom { LastOutput::Zoom } else { LastOutput::Other };
        Ok(())
    }

    fn is_gemini(&self, scope: Scope) -> bool {
        scope.is_gemini || self.model.as_deref().and_then(ActionFormat::for_model).is_some()
    }

    fn parse_actions(
        &self,
        text: &str,
        scope: Scope,
        context: &Context,
    ) -> Result<Vec<Action>, action::ParseError> {
        let inferred_format = self.is_gemini(scope).then_some(ActionFormat::INFERRED_GEMINI);
        action::parse_all(text, context.config.options.action_format.or(inferred_format))
    }

    /// An `image` that is a placeholder or a remote URL leaves the screenshot unknown.
    fn set_screenshot(&mut self, image: RawJson, context: &mut Context) {
        self.has_image = true;
        if std::mem::take(&mut self.last_output) == LastOutput::Zoom {
            return;
        }
        self.screenshot = Screenshot::locate(image, context);
        if let Some(screenshot) = &self.screenshot {
            self.repeats.observe_screenshot(screenshot.hash);
        }
        if self.output_key.is_some() && self.output_key == self.step_key {
            let source = self.screenshot.as_ref().map(|screenshot| &screenshot.source);
            self.queue.emit_pending(source, context);
        }
    }

    /// Adds a step for each of `actions` that has not been counted, and returns how many.
    fn add_steps(
        &mut self,
        output: &ModelOutput,
        actions: Vec<Action>,
        scope: Scope,
        context: &mut Context,
    ) -> usize {
        self.repeats.observe_output();
        self.output_key = None;
        let mut step_count = 0;
        let mut has_earlier_point = false;
        if let Some(episode) = self.tracker.start_episode(context).filter(|_| self.tracker.has_step)
        {
            self.queue.assign_episode(&episode);
        }
        for call in action::insert_operations(actions, output.text) {
            if call.operation.is_some() {
                self.add_operation(output, call, scope, context);
                continue;
            }
            let action = &call.action;
            let key = CallKey::new(output.call_id, action);
            self.output_key = Some(key);
            has_earlier_point |= !action.points.is_empty();
            let is_copy = scope.source == CallSource::History
                && self.queue.awaits_call(key)
                && self.repeats.is_last_counted(key);
            if !self.repeats.count_call(key, scope.source) && !is_copy {
                continue;
            }
            let mut step = self.build_step(output, call, context);
            self.tracker.has_step = true;
            // Steps of one output are told apart by their order. Stored ids do not count these.
            if !has_earlier_point && step.action.has_element_reference() {
                step.id = StepId(ContentHash::from_bytes(Gesture::Element.name()));
            }
            self.queue.push(step, key, scope.source, context);
            self.step_key = Some(key);
            step_count += 1;
        }
        step_count
    }

    /// Adds the uncounted step of `call`, if it is new and in an episode.
    fn add_operation(
        &mut self,
        output: &ModelOutput,
        call: Call,
        scope: Scope,
        context: &mut Context,
    ) {
        let Some(operation) = call.operation.as_ref().filter(|_| self.tracker.episode.is_some())
        else {
            return;
        };
        // The next request repeats a streamed call, perhaps under another id.
        let will_repeat = scope.source == CallSource::Stream
            && (self.queue.has_streamed_steps() || !matches!(operation, Operation::Finish(_)));
        // A model that has tools only recalls its calls in its text.
        let is_recalled = output.reasoning.is_none() && !self.tool_actions.is_empty();
        let key = CallKey::for_operation(output.call_id, operation);
        if !will_repeat && !is_recalled && self.repeats.count_operation(key, scope.source) {
            let step = self.build_step(output, call, context);
            self.queue.push_operation(step);
        }
    }

    fn build_step(&self, output: &ModelOutput, call: Call, context: &mut Context) -> Step {
        let mut step = context.create_step(|origin| {
            origin.model = self.model.clone();
            origin.space = output.space;
            origin.episode = self.tracker.episode.clone();
        });
        step.external_id = output.call_id.map(Into::into);
        step.set_call(call);
        step.set_reasoning(output.reasoning.as_deref());
        step.instruction = self.instruction.clone().filter(|_| step.is_counted);
        if let Some(screenshot) = &self.screenshot {
            step.image = Some(screenshot.source.clone());
            if let Some(header) = screenshot.header {
                step.apply_image_header(header);
            }
        }
        step.response = Some(output.text.into());

        step.line = context.line;
        step.record = match context.span(output.json) {
            Some(span) => RawRecord::Span(span),
            None => RawRecord::Fields(output.json.0.into()),
        };
        step.metadata_mut().declared_display = self.tools.display;
        step
    }
}

fn is_model_message(message: &RawObject) -> bool {
    protocol::decode_speaker(message) == Some(Speaker::Model)
        || protocol::decode_tool_call(message).is_some()
}

/// Whether `object` is a request or a response of OpenAI Responses, whose `text` is a setting.
fn is_responses_body(object: &RawObject) -> bool {
    object.contains("output") || object.contains("input")
}

fn has_tool_call_list(message: &RawObject) -> bool {
    (CHILD_FIELDS.iter().filter(|field| field.role == Some(FieldRole::ToolCalls)))
        .filter_map(|field| message.get(field.name))
        .any(|calls| !calls.to_items().is_empty())
}

/// `path` with the last number in its file name increased by one, and padded alike.
fn increment_file_number(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (head, suffix) = name.split_at(name.rfind(|last: char| last.is_ascii_digit())? + 1);
    let prefix = head.trim_end_matches(|last: char| last.is_ascii_digit());
    let digits = &head[prefix.len()..];
    let number = digits.parse::<u64>().ok()?.checked_add(1)?;
    Some(path.with_file_name(format!("{prefix}{number:0width$}{suffix}", width = digits.len())))
}
