//! Inspect AI's logs: an unpacked `.eval` with one file a sample, or one JSON document.
//!
//! A sample with tool calls is an episode. A sample with one image and one answer is a single step.

use std::{
    borrow::Cow,
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rayon::prelude::*;
use serde_json::json;

use super::{Format, Reader};
use crate::{
    action::{self, Operation},
    geometry::{Space, is_fractional_box},
    import::{
        context::{Context, create_box_target},
        error::RecordError,
        json::{RawJson, RawObject},
        listing::{compare_naturally, is_hidden},
        records::Records,
    },
    model::{Diagnostic, Episode, Failure, Severity, SourceFormat, Step},
    support::{RawRecord, file},
};

pub const ARCHIVE_FORMAT: Format = Format {
    id: SourceFormat::Inspect,
    reader: Reader::Directory { recognize: recognize_directory, read: read_directory },
    companions: &[HEADER_FILE],
};

pub const JSON_FORMAT: Format = Format {
    id: SourceFormat::Inspect,
    reader: Reader::Rows { recognize: recognize_log, read: read_log },
    companions: &[],
};

const HEADER_FILE: &str = "header.json";
/// The header of an evaluation that is running or was interrupted.
const START_FILE: &str = "_journal/start.json";
const SAMPLES_DIRECTORY: &str = "samples";
const COMPUTER_TOOL: &str = "computer";
/// Inspect's tools whose arguments are prose or code, in which numbers are not a click.
const TEXT_TOOLS: &[&str] =
    &["bash", "bash_session", "memory", "python", "submit", "text_editor", "think", "web_search"];

fn recognize_directory(directory: &Path) -> bool {
    let has_file = |name| directory.join(name).is_file();
    has_file(START_FILE) || has_file(HEADER_FILE) && has_file("summaries.json")
}

fn recognize_log(log: &RawObject) -> bool {
    log.contains("plan") && log.get_object("eval").is_some_and(|eval| eval.contains("task_id"))
}

fn get_model(header: RawJson) -> Option<String> {
    Some(header.get_path(&["eval", "model"])?.to_text().into())
}

fn read_log(log: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    let model = get_model(log.json());
    let samples = log.get("samples").ok_or(RecordError::MissingField("samples"))?;
    context.read_items_in_parallel(log, samples, |sample, context| {
        read_sample(sample, model.as_deref(), context)
    });
    Ok(())
}

fn read_directory(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let header = file::read_json(&context.source)
        .or_else(|_| file::read_json(&directory.join(START_FILE)))
        .map_err(|error| context.create_diagnostic(error))?;
    let model = get_model(RawJson(&header));
    let paths = list_samples(&directory.join(SAMPLES_DIRECTORY))
        .map_err(|error| context.create_diagnostic(format!("cannot list the samples: {error}")))?;
    let config = context.config;
    let read_path = |path: PathBuf| {
        let mut context = Context::new(config, path.into(), ARCHIVE_FORMAT.id);
        if let Err(error) = read_sample_file(model.as_deref(), &mut context) {
            context.report_error(error);
        }
        context
    };
    for sample_context in paths.into_par_iter().map(read_path).collect::<Vec<_>>() {
        context.steps.extend(sample_context.steps);
        context.diagnostics.extend(sample_context.diagnostics);
    }
    Ok(())
}

fn list_samples(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.file_name().is_some_and(is_hidden));
    paths.sort_by(|left, right| compare_naturally(left, right));
    Ok(paths)
}

fn read_sample_file(model: Option<&str>, context: &mut Context) -> io::Result<()> {
    if context.source.is_dir() {
        return Err(io::Error::other("a chunked sample is not read; open the unconverted log"));
    }
    let mut records = Records::new(file::decode_text(file::open(&context.source)?))?;
    while records.advance()? {
        for raw in records.current() {
            context.read_record(&raw, |sample, context| read_sample(sample, model, context));
        }
    }
    Ok(())
}

/// The large values of a sample, by the id in their `attachment://` references.
struct Attachments<'a>(HashMap<Cow<'a, str>, RawJson<'a>>);

impl<'a> Attachments<'a> {
    fn resolve(&self, json: RawJson<'a>) -> RawJson<'a> {
        let id = json.0.strip_circumfix("\"attachment://", '"');
        id.and_then(|id| self.0.get(id)).copied().unwrap_or(json)
    }

    /// The values of the content blocks of `message` whose type is `block_type`.
    fn list_blocks(&self, message: &RawObject<'a>, block_type: &str) -> Vec<RawJson<'a>> {
        match message.get("content") {
            Some(text) if text.0.starts_with('"') && block_type == "text" => {
                vec![self.resolve(text)]
            }
            _ => (message.get_objects("content").iter())
                .filter(|block| block.type_name() == block_type)
                .filter_map(|block| Some(self.resolve(block.get(block_type)?)))
                .collect(),
        }
    }

    fn join_text(&self, message: &RawObject<'a>) -> String {
        let blocks = self.list_blocks(message, "text").into_iter().map(RawJson::to_text);
        blocks.collect::<Vec<_>>().join("\n").trim().into()
    }
}

/// A text or a tool call of the model.
struct ModelOutput<'a> {
    response: String,
    /// The tool's name, for a call.
    function: Option<String>,
    call_id: Option<String>,
    /// The reasoning in its message, and the text beside a call.
    reasoning: String,
    json: RawJson<'a>,
    image: Option<RawJson<'a>>,
    image_after: Option<RawJson<'a>>,
}

impl ModelOutput<'_> {
    fn is_text_tool(&self) -> bool {
        self.function.as_deref().is_some_and(|function| TEXT_TOOLS.contains(&function))
    }
}

#[derive(Default)]
struct Conversation<'a> {
    /// The first text of the user.
    goal: Option<String>,
    last_image: Option<RawJson<'a>>,
    texts: Vec<ModelOutput<'a>>,
    calls: Vec<ModelOutput<'a>>,
}

impl<'a> Conversation<'a> {
    fn from_sample(sample: &RawObject<'a>) -> Self {
        let fields = sample.get_object("attachments").unwrap_or_default().fields;
        let attachments = Attachments(fields.into_iter().collect());
        let mut conversation = Self::default();
        // For each call id, the call's index, or `None` for a zoom, whose result is not the screen.
        let mut call_indices = HashMap::new();
        for message in sample.get_objects("messages") {
            let role = message.get_str("role").unwrap_or_default();
            let text = attachments.join_text(&message);
            if role == "assistant" {
                let blocks = attachments.list_blocks(&message, "reasoning").into_iter();
                let reasoning = blocks.map(RawJson::to_text).collect::<Vec<_>>().join("\n");
                conversation.add_model_message(&message, text, &reasoning, &mut call_indices);
                continue;
            }
            if role == "user" && conversation.goal.is_none() && !text.is_empty() {
                conversation.goal = Some(text);
            }
            let Some(image) = attachments.list_blocks(&message, "image").pop() else { continue };
            match message.get_string("tool_call_id").and_then(|id| call_indices.get(&id)) {
                Some(None) => continue,
                Some(Some(index)) => conversation.calls[*index].image_after = Some(image),
                None => {}
            }
            conversation.last_image = Some(image);
        }
        conversation
    }

    /// Whether the model calls a tool that may use the pointer.
    fn has_screen_calls(&self) -> bool {
        self.calls.iter().any(|call| !call.is_text_tool())
    }

    fn add_model_message(
        &mut self,
        message: &RawObject<'a>,
        text: String,
        reasoning: &str,
        call_indices: &mut HashMap<String, Option<usize>>,
    ) {
        let image = self.last_image;
        let create_output = |response, json| ModelOutput {
            response,
            function: None,
            call_id: None,
            reasoning: reasoning.into(),
            json,
            image,
            image_after: None,
        };
        let prose = format!("{reasoning}\n{text}");
        self.texts.push(create_output(text, message.json()));
        for call in message.get_objects("tool_calls") {
            let function = call.get_string("function").unwrap_or_default();
            let arguments = call.get("arguments").unwrap_or(RawJson("{}"));
            let call_id = call.get_string("id");
            let is_zoom = arguments.get_path(&["action"]) == Some(RawJson("\"zoom\""));
            if is_zoom {
                call_indices.extend(call_id.map(|id| (id, None)));
            } else {
                call_indices.extend(call_id.clone().map(|id| (id, Some(self.calls.len()))));
                // Compact, so that both log formats give the same response.
                let arguments: serde_json::Value =
                    serde_json::from_str(arguments.0).unwrap_or_default();
                let response = json!({"name": function, "arguments": arguments}).to_string();
                let output = create_output(response, call.json());
                self.calls.push(ModelOutput {
                    function: Some(function),
                    call_id,
                    reasoning: prose.clone(),
                    ..output
                });
            }
        }
    }
}

fn read_sample(
    sample: &RawObject,
    model: Option<&str>,
    context: &mut Context,
) -> Result<(), RecordError> {
    let id = sample.get_string("id").ok_or(RecordError::MissingField("id"))?;
    let epoch = sample.get_number::<u32>("epoch");
    let conversation = Conversation::from_sample(sample);
    let error = sample.get("error").and_then(|error| error.get_path(&["message"]));
    let first_step_index = context.steps.len();
    let is_single_answer = !conversation.has_screen_calls() && conversation.texts.len() <= 1;
    if is_single_answer && conversation.last_image.is_some() {
        let mut step = context.create_step(|origin| origin.model = model.map(Into::into));
        step.external_id = Some(id.clone());
        step.instruction = conversation.goal.clone();
        match conversation.texts.first() {
            Some(output) => {
                step.action = action::parse(&output.response, context.select_action_format(model))?;
                fill_step(&mut step, output, context);
            }
            None => set_image(&mut step, conversation.last_image, context),
        }
        let error = error.filter(|_| step.response.is_none());
        step.failure = error.map(|message| Failure::from_message(&message.to_text()));
        let metadata = step.metadata_mut();
        metadata.recorded_hit = read_verdict(sample);
        metadata.task = Some(id);
        metadata.repeat = epoch;
        set_target(&mut step, sample, context)?;
        context.steps.push(step);
    } else {
        let episode = Arc::new(Episode {
            name: epoch
                .filter(|epoch| *epoch > 1)
                .map_or(id.clone(), |epoch| format!("{id}, epoch {epoch}")),
            goal: conversation.goal.clone(),
            success: read_verdict(sample),
        });
        add_episode_steps(&conversation, &episode, model, context)?;
        context.number_steps(first_step_index);
        if context.steps.len() == first_step_index {
            context.report_episode_without_clicks(&episode);
        }
        if let Some(message) = error {
            context.report_info(format!("sample {id} ended with: {}", message.to_text()));
        }
    }
    Ok(())
}

fn add_episode_steps(
    conversation: &Conversation,
    episode: &Arc<Episode>,
    model: Option<&str>,
    context: &mut Context,
) -> Result<(), RecordError> {
    // The prose of a model that calls tools only recalls those calls.
    let texts = if conversation.has_screen_calls() { &[][..] } else { &conversation.texts };
    let mut outputs: Vec<_> = texts.iter().chain(&conversation.calls).collect();
    // A message contains its calls, so this is the order in the file.
    outputs.sort_by_key(|output| output.json.0.as_ptr());
    for output in outputs {
        let is_computer_call = output.function.as_deref() == Some(COMPUTER_TOOL);
        // Inspect rewrites a provider's computer call in its own syntax.
        let action_format = context.select_action_format(model.filter(|_| !is_computer_call));
        let calls = if !output.is_text_tool() && (output.image.is_some() || is_computer_call) {
            action::parse_calls(&output.response, action_format)?
        } else if let Some(function) = &output.function {
            let arguments = RawJson(&output.response).get_path(&["arguments"]);
            vec![Operation::from_tool_call(function, arguments.map_or("{}", |json| json.0)).into()]
        } else {
            continue;
        };
        for call in calls {
            let mut step = context.create_step(|origin| {
                origin.model = model.map(Into::into);
                // Inspect converts each provider's coordinates to pixels for this tool.
                origin.space = is_computer_call.then_some(Space::PIXELS);
                origin.episode = Some(episode.clone());
            });
            step.external_id = output.call_id.clone();
            step.set_call(call);
            step.set_reasoning(Some(&output.reasoning));
            fill_step(&mut step, output, context);
            context.steps.push(step);
        }
    }
    Ok(())
}

fn fill_step(step: &mut Step, output: &ModelOutput, context: &mut Context) {
    step.response = Some(output.response.clone());
    step.line = context.line;
    step.record = context.span(output.json).map_or(RawRecord::None, RawRecord::Span);
    set_image(step, output.image, context);
    if let Some(image) = output.image_after.filter(|image| is_logged_image(*image)) {
        step.metadata_mut().image_after = context.resolve_after_image(image);
    }
}

fn set_image(step: &mut Step, image: Option<RawJson>, context: &mut Context) {
    match image {
        Some(image) if is_logged_image(image) => context.set_image(step, image),
        Some(_) => context.report_info("the log was written without its images"),
        None => {}
    }
}

fn is_logged_image(image: RawJson) -> bool {
    image.0 != "\"<base64-data-removed>\""
}

/// Whether the sample is correct, if it has one score and that is binary.
fn read_verdict(sample: &RawObject) -> Option<bool> {
    let scores = sample.get_object("scores")?;
    let [(_, score)] = scores.fields.as_slice() else { return None };
    match &*score.get_path(&["value"])?.to_text() {
        "C" | "true" | "1" | "1.0" => Some(true),
        "I" | "N" | "false" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// Takes four numbers in `target` or `metadata.bbox` as a box, if the user has named its format.
fn set_target(
    step: &mut Step,
    sample: &RawObject,
    context: &mut Context,
) -> Result<(), RecordError> {
    let candidates = [sample.get("target"), sample.json().get_path(&["metadata", "bbox"])];
    let Some(numbers) = candidates.into_iter().flatten().find_map(RawJson::to_array::<4>) else {
        return Ok(());
    };
    match context.config.options.box_format.map(|format| format.to_corners(numbers)) {
        Some(corners) if is_fractional_box(&corners) => {
            step.metadata_mut().target_fractions = Some(corners);
        }
        Some(corners) => step.target = Some(create_box_target(corners, "target")?),
        None => {
            // One note for the log, and not one for each sample file.
            let log_path = context.source.parent().filter(|path| path.ends_with(SAMPLES_DIRECTORY));
            let message = "the targets are four numbers, and are not used; say what they are with \
                           --box-form xyxy or --box-form xywh";
            let diagnostic = Diagnostic::new(log_path.unwrap_or(&context.source), message);
            context.diagnostics.push(diagnostic.with_severity(Severity::Info));
        }
    }
    Ok(())
}
