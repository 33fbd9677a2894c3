//! Midscene's dumps, and the HTML reports that hold them.

mod delta;
mod manifest;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use self::delta::FrameCache;
use super::{Format, Reader};
use crate::{
    action::{Action, Gesture, Operation},
    geometry::Points,
    import::{
        context::Context,
        episode_file::is_image_data,
        error::RecordError,
        executed::add_typed_text,
        json::{RawJson, RawObject},
        records::RecordBytes,
    },
    model::{Diagnostic, Episode, Executed, Severity, SourceFormat, Step},
    support::{ImageHeader, ImageSource, RawRecord, file},
};

pub const DUMP: Format = Format {
    id: SourceFormat::MidsceneDump,
    reader: Reader::Rows {
        recognize: |record| !list_executions(record).is_empty() || manifest::is_manifest(record),
        read: read_dump,
    },
    companions: &[],
};

pub const REPORT: Format = Format {
    id: SourceFormat::MidsceneReport,
    reader: Reader::Text { recognize: is_report, read: read_report },
    companions: &[],
};

pub const DIRECTORY: Format = Format {
    id: SourceFormat::MidsceneReport,
    reader: Reader::Directory {
        recognize: manifest::recognize_directory,
        read: manifest::read_directory,
    },
    companions: &["index.html"],
};

#[derive(Clone, Copy)]
enum StoredImage<'a> {
    /// The image's data or path.
    Whole(RawJson<'a>),
    /// The changes from another image.
    Delta(RawJson<'a>),
}

/// The images of a report, by lower-case id.
type Images<'a> = HashMap<String, StoredImage<'a>>;

/// Resolves the screenshot references of one report.
#[derive(Default)]
struct Screenshots<'a, 'c> {
    images: Images<'a>,
    frames: FrameCache,
    /// The context that image paths are relative to, if that is not the dump's own.
    report_context: Option<Context<'c>>,
}

/// What a screenshot reference leads to.
enum Screenshot<'a> {
    /// Data or a path.
    Whole(RawJson<'a>),
    /// The id of a delta frame.
    Delta(String),
}

/// One item for each execution. A report repeats an execution each time that it grows.
struct ExecutionList<'a, T> {
    items: Vec<T>,
    /// By the execution's id and name.
    indices: HashMap<Option<[Option<RawJson<'a>>; 2]>, usize>,
}

impl<T> Default for ExecutionList<'_, T> {
    fn default() -> Self {
        Self { items: Vec::new(), indices: HashMap::new() }
    }
}

impl<'a, T> ExecutionList<'a, T> {
    /// Adds `item`, or replaces that of an earlier version of `execution`.
    fn insert(&mut self, execution: RawJson<'a>, item: T) {
        let identity = execution
            .to_object()
            .map(|fields| [fields.get_first(&["id", "logtime"]), fields.get("name")]);
        let index = *self.indices.entry(identity).or_insert(self.items.len());
        match self.items.get_mut(index) {
            Some(previous) => *previous = item,
            None => self.items.push(item),
        }
    }
}

/// A `<script>` element of a report.
struct Script<'a> {
    opening_tag: &'a str,
    content: &'a str,
}

impl<'a> Script<'a> {
    fn to_stored_image(&self) -> StoredImage<'a> {
        if self.opening_tag.contains(r#"data-encoding="delta""#) {
            StoredImage::Delta(RawJson(self.content))
        } else {
            StoredImage::Whole(RawJson(self.content))
        }
    }

    /// The `data-id` attribute, in lower case.
    fn id(&self) -> Option<String> {
        let (_, rest) = self.opening_tag.split_once("data-id=\"")?;
        rest.split('"').next().map(str::to_lowercase)
    }
}

/// An action that the model planned and that no task has executed yet.
struct PlannedAction {
    response: String,
    action: Action,
}

fn list_executions<'a>(record: &RawObject<'a>) -> Vec<RawJson<'a>> {
    let list = record.get("executions").or_else(|| record.get("dump")?.get_path(&["executions"]));
    list.map(RawJson::to_items).unwrap_or_default()
}

fn read_dump(record: &RawObject, context: &mut Context) -> Result<(), RecordError> {
    if manifest::is_manifest(record) {
        manifest::read_dumps(record, context);
        return Ok(());
    }
    let image_urls = record.get("images").and_then(RawJson::to_object).unwrap_or_default();
    let images =
        image_urls.fields.iter().map(|(id, url)| (id.to_string(), StoredImage::Whole(*url)));
    let mut screenshots = Screenshots { images: images.collect(), ..Screenshots::default() };
    list_executions(record)
        .into_iter()
        .try_for_each(|execution| read_execution(execution, &mut screenshots, context))
}

fn is_report(head: &str) -> bool {
    let head = head.to_lowercase();
    head.trim_start().starts_with('<')
        && ["<html", "<script", "midscene"].iter().any(|marker| head.contains(marker))
}

fn read_report(context: &mut Context) -> Result<(), Diagnostic> {
    let page =
        file::read_text(&context.source).map_err(|error| context.create_diagnostic(error))?;
    // The viewer's JavaScript also contains the tag, in a string literal.
    if find_scripts(&page, r#"type="midscene_report_artifact""#)
        .any(|script| serde_json::from_str::<String>(script.content).is_ok())
    {
        return manifest::read_directory(context);
    }
    context.set_current_record(&to_record_bytes(&page));
    let images = find_scripts(&page, r#"type="midscene-image""#)
        .filter_map(|script| Some((script.id()?, script.to_stored_image())))
        .collect();
    let mut screenshots = Screenshots { images, ..Screenshots::default() };
    let executions = collect_executions(&page, context);
    if executions.is_empty() && context.diagnostics.is_empty() {
        let severity =
            if page.contains("midscene_web_dump") { Severity::Error } else { Severity::Info };
        return Err(context
            .create_diagnostic("the HTML contains no readable Midscene dump")
            .with_severity(severity));
    }
    for execution in executions {
        read_execution(execution, &mut screenshots, context)
            .unwrap_or_else(|error| context.report_error(error));
    }
    Ok(())
}

fn to_record_bytes(text: &str) -> RecordBytes<'_> {
    RecordBytes { bytes: text.as_bytes(), offset: 0, line: 0, is_unterminated: false }
}

/// The scripts of `page` whose opening tag contains `attribute`.
fn find_scripts<'a>(page: &'a str, attribute: &str) -> impl Iterator<Item = Script<'a>> {
    page.match_indices("<script").filter_map(move |(offset, _)| {
        let (opening_tag, rest) = page[offset..].split_once('>')?;
        if !opening_tag.contains(attribute) {
            return None;
        }
        let (content, _) = rest.split_once("</script>")?;
        Some(Script { opening_tag, content: content.trim() })
    })
}

/// The last version of each execution.
fn collect_executions<'a>(page: &'a str, context: &mut Context) -> Vec<RawJson<'a>> {
    let mut executions = ExecutionList::default();
    for script in find_scripts(page, r#"type="midscene_web_dump""#) {
        // The viewer's JavaScript also contains the tag, in a string literal.
        if !script.content.starts_with('{') {
            continue;
        }
        let dump = match to_record_bytes(script.content).parse() {
            Ok(dump) => dump,
            Err(error) => {
                context.report_error(format!("invalid embedded dump: {}", error.kind));
                continue;
            }
        };
        for execution in list_executions(&dump) {
            executions.insert(execution, execution);
        }
    }
    executions.items
}

/// Restores the angle brackets that a report escapes.
fn restore_brackets(text: &str) -> String {
    text.replace("__midscene_lt__", "<").replace("__midscene_gt__", ">")
}

fn unescape_text(text: RawJson) -> String {
    restore_brackets(&text.to_text())
}

fn read_prose(object: &RawObject, field: &str) -> Option<String> {
    object.get_text(field).map(|text| restore_brackets(&text))
}

fn read_execution<'a>(
    execution: RawJson<'a>,
    screenshots: &mut Screenshots<'a, '_>,
    context: &mut Context,
) -> Result<(), RecordError> {
    let Some(execution) = execution.to_object() else { return Ok(()) };
    let name = execution.get("name").map(unescape_text).unwrap_or_default();
    let episode = Arc::new(Episode { goal: Some(name.clone()), name, success: None });
    let initial_count = context.steps.len();
    let mut model = None;
    let mut planned_actions = VecDeque::new();
    let mut reasoning = None;
    for task in execution.get_items("tasks").into_iter().filter_map(RawJson::to_object) {
        model = task
            .get("usage")
            .and_then(|usage| usage.get_path(&["model_name"]))
            .map(unescape_text)
            .or(model);
        let subtype = task.get_text("subtype");
        if task.get_text("type").as_deref() == Some("Planning")
            || subtype.as_deref() == Some("Locate")
        {
            if subtype.as_deref() != Some("Locate") {
                let plan = task.get_object("output").unwrap_or_default();
                reasoning = read_prose(&plan, "thought").or_else(|| read_prose(&plan, "log"));
            }
            let actions = parse_planned_actions(&task, context)?;
            if !actions.is_empty() || subtype.as_deref() == Some("Plan") {
                planned_actions = actions;
            }
            continue;
        }
        let locations =
            ["locate", "from", "start", "to", "end"].map(|key| task.get("param")?.get_path(&[key]));
        let centers =
            locations.iter().flatten().filter_map(|location| location.get_path(&["center"]));
        let centers =
            centers.map(|center| center.parse_array::<2>("center", "[x, y]").map(Into::into));
        let centers = match centers.collect::<Result<Points<_>, _>>() {
            Ok(centers) if centers.is_empty() && !task.type_name().starts_with("Action") => {
                continue;
            }
            Ok(centers) => centers,
            Err(error) => {
                context.report_error(error);
                continue;
            }
        };
        let mut step = context.create_step(|origin| {
            origin.model = model.clone();
            origin.episode = Some(episode.clone());
        });
        step.set_reasoning(read_prose(&task, "thought").or_else(|| reasoning.clone()).as_deref());
        step.external_id = task.get_string("taskid");
        step.record = context.span(task.json()).map_or(RawRecord::None, RawRecord::Span);
        let parameters = task.get("param").unwrap_or(RawJson("{}"));
        if centers.is_empty() {
            let name = subtype.as_deref().unwrap_or_default();
            step.set_operation(Operation::from_tool_call(name, &restore_brackets(parameters.0)));
            // No score depends on its screenshots, so a damaged one fails no gate.
            let diagnostic_count = context.diagnostics.len();
            screenshots.apply(&mut step, &task, context);
            context.diagnostics.truncate(diagnostic_count);
            context.steps.push(step);
            continue;
        }
        if let Some(planned) = planned_actions.pop_front() {
            step.response = Some(planned.response);
            step.action = planned.action;
        } else {
            let gesture = if centers.len() > 1 { Gesture::Drag } else { Gesture::Tap };
            step.action = Action::new(gesture, Points::new());
        }
        step.instruction = locations
            .iter()
            .flatten()
            .find_map(|location| location.get_path(&["description"]))
            .map(unescape_text);
        if subtype.as_deref() == Some("Input") {
            add_typed_text(&mut step.action, parameters.get_path(&["value"]).map(unescape_text));
        }
        step.executed = Some(Executed::Pixels(centers));
        screenshots.apply(&mut step, &task, context);
        context.steps.push(step);
    }
    context.number_steps(initial_count);
    if context.steps.len() == initial_count {
        context.report_episode_without_clicks(&episode);
    }
    Ok(())
}

/// The actions with coordinates in the model response of a planning `task`.
fn parse_planned_actions(
    task: &RawObject,
    context: &Context,
) -> Result<VecDeque<PlannedAction>, RecordError> {
    let raw_response = task.get("log").and_then(|log| log.get_path(&["rawresponse"]));
    let Some(response) = raw_response.map(unescape_text) else { return Ok(VecDeque::new()) };
    let actions = context.parse_actions(&response)?.into_iter();
    Ok(actions
        .filter(|action| !action.points.is_empty())
        .map(|action| PlannedAction { response: response.clone(), action })
        .collect())
}

impl<'a> Screenshots<'a, '_> {
    /// Sets the size of `step`, and its screenshots before and after `task`.
    fn apply(&mut self, step: &mut Step, task: &RawObject<'a>, context: &mut Context) {
        let ui_context = task.get_object("uicontext").unwrap_or_default();
        step.size = ui_context
            .get_first(&["shotsize", "size"])
            .and_then(|size| size.to_object()?.get_size("width", "height"));
        let before = ui_context.get_first(&["screenshot", "screenshotbase64"]);
        if let Some(screenshot) = before.and_then(|reference| self.resolve(reference)) {
            self.set_image(step, screenshot, context);
        }
        let recorder = task.get_items("recorder");
        let after = recorder.last().and_then(|last| self.resolve(last.get_path(&["screenshot"])?));
        step.metadata_mut().image_after = after.and_then(|screenshot| match screenshot {
            Screenshot::Whole(data) if is_image_data(data) => context.locate_embedded_image(data),
            Screenshot::Whole(path) => self.resolve_path(path, context),
            Screenshot::Delta(id) => self.load_frame(&id, context).map(|frame| frame.source),
        });
    }

    fn set_image(&mut self, step: &mut Step, screenshot: Screenshot, context: &mut Context) {
        match screenshot {
            Screenshot::Whole(path) if self.report_context.is_some() && !is_image_data(path) => {
                context.set_image(step, path);
                if let Some(image) = self.resolve_path(path, context)
                    && let Ok(header) = ImageHeader::from_file(image.path())
                {
                    step.image = Some(image);
                    step.apply_image_header(header);
                }
            }
            Screenshot::Whole(json) => context.set_image_path_or_data(step, json),
            Screenshot::Delta(id) => {
                let Some(frame) = self.load_frame(&id, context) else { return };
                step.image = Some(frame.source);
                if let Some(size) = frame.size {
                    step.set_measured_size(size);
                }
            }
        }
    }

    fn resolve(&self, screenshot: RawJson<'a>) -> Option<Screenshot<'a>> {
        let Some(reference) = screenshot.to_object() else {
            return Some(Screenshot::Whole(screenshot));
        };
        // `assetId` names an image that several references share.
        let ids = ["assetid", "id", "$screenshot"].iter().filter_map(|key| reference.get_text(key));
        let stored = ids.map(|id| id.to_lowercase()).find_map(|id| match self.images.get(&id)? {
            StoredImage::Whole(json) => Some(Screenshot::Whole(*json)),
            StoredImage::Delta(_) => Some(Screenshot::Delta(id)),
        });
        stored.or_else(|| reference.get_first(&["base64", "path"]).map(Screenshot::Whole))
    }

    fn resolve_path(&mut self, path: RawJson, context: &mut Context) -> Option<ImageSource> {
        let Some(report_context) = &mut self.report_context else {
            return context.resolve_after_image(path);
        };
        let image = report_context.resolve_after_image(path);
        context.diagnostics.append(&mut report_context.diagnostics);
        image
    }

    /// Reconstructs the delta frame `id`, or reports why it cannot be.
    fn load_frame(&mut self, id: &str, context: &mut Context) -> Option<delta::Frame> {
        let result = self.frames.load(id, &self.images, context);
        let report = |error| {
            let diagnostic = context.create_diagnostic(format!("the screenshot {id}: {error}"));
            context.diagnostics.push(diagnostic.with_severity(Severity::DamagedImage));
        };
        result.map_err(report).ok()
    }
}
