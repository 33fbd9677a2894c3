//! cua's trajectory directories, with one subdirectory a turn: those of its agent, which are read
//! here, of `cua do`, and of cua-driver.

mod cli;
mod driver;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use super::{Format, Reader};
use crate::{
    action::{Call, Operation},
    geometry::Space,
    import::{context::Context, error::RecordError, json::RawJson, listing::compare_naturally},
    model::{Diagnostic, Episode, Executed, SourceFormat},
    protocol,
    support::{ImageSource, file},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Cua,
    reader: Reader::Directory { recognize, read },
    companions: &["metadata.json"],
};

fn recognize(directory: &Path) -> bool {
    is_agent_trajectory(directory) || cli::recognize(directory) || driver::recognize(directory)
}

fn is_agent_trajectory(directory: &Path) -> bool {
    directory.join("turn_000").is_dir() && directory.join("metadata.json").is_file()
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let episode = Arc::new(Episode { name: context.directory_name(), ..Episode::default() });
    if is_agent_trajectory(&directory) {
        read_agent_trajectory(context)?;
    } else if cli::recognize(&directory) {
        context.source = directory.join(cli::FIRST_TURN).into();
        cli::read(&episode, context);
    } else {
        context.source = directory.join(driver::SESSION_FILE).into();
        driver::read(&episode, context);
    }
    context.number_steps(0);
    if context.steps.is_empty() {
        context.report_episode_without_clicks(&episode);
    }
    Ok(())
}

fn read_agent_trajectory(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let metadata =
        file::read_json(&context.source).map_err(|error| context.create_diagnostic(error))?;
    let arguments = RawJson(&metadata).get_path(&["kwargs"]);
    let get_argument = |name| Some(arguments?.get_path(&[name])?.to_str()?.trim().to_owned());
    let name = directory.file_name().unwrap_or_default().to_string_lossy().into();
    let episode = Some(Arc::new(Episode { name, goal: get_argument("messages"), success: None }));
    let model = get_argument("model");
    let mut declared_display = None;
    // The screenshot that the model saw before its next call.
    let mut current_image = None;
    // The newest screenshot that no call result has claimed.
    let mut pending_image = None;
    let mut turn = AgentTurn::default();
    for path in list_turn_files(&directory) {
        let has_suffix = |suffix: &str| path.to_string_lossy().ends_with(suffix);
        if has_suffix("screenshot_after.png") {
            current_image = pending_image.replace(path.clone()).or(current_image);
        } else if has_suffix("api_start.json") && declared_display.is_none() {
            let request = file::read_json(&path).unwrap_or_default();
            declared_display = RawJson(&request)
                .get_path(&["kwargs", "tools"])
                .and_then(protocol::find_declared_display);
        } else if has_suffix("agent_response.json") {
            turn = AgentTurn::parse(&file::read_json(&path).unwrap_or_default());
        } else if has_suffix("computer_call_result.json") {
            let image_after = pending_image.take();
            let image_before = current_image.clone();
            current_image = image_after.clone().or(current_image);
            let text = file::read_json(&path).map_err(|error| Diagnostic::new(&path, error))?;
            let Some(item) = RawJson(&text).get_path(&["item"]) else {
                context
                    .diagnostics
                    .push(Diagnostic::new(&path, "expected a JSON object with the field `item`"));
                continue;
            };
            let record: serde_json::Value = serde_json::from_str(item.0).unwrap_or_default();
            let response = record.to_string();
            for call in
                parse_item(&response, context).map_err(|error| Diagnostic::new(&path, error))?
            {
                let mut step = context.create_step(|origin| {
                    origin.model = model.clone();
                    origin.space = Some(Space::PIXELS);
                    origin.episode = episode.clone();
                });
                let name =
                    image_before.as_ref().and_then(|path| path.strip_prefix(&directory).ok());
                step.image_name = name.map(|name| name.to_string_lossy().replace('\\', "/"));
                step.external_id = item.get_path(&["call_id"]).map(|id| id.to_text().into());
                step.executed = Executed::from_predicted(&call.action);
                step.response = Some(response.clone());
                step.set_call(call);
                step.set_reasoning(Some(&turn.prose));
                step.record = record.clone().into();
                let metadata = step.metadata_mut();
                metadata.image_after = image_after.as_ref().map(ImageSource::file);
                metadata.declared_display = declared_display;
                context.steps.push(step);
            }
        }
    }
    // A message without a call ends the episode, and is no action of its own.
    if let Some(step) =
        context.steps.last_mut().filter(|_| !turn.has_call && !turn.prose.is_empty())
    {
        let reasoning = step.metadata().reasoning.clone().unwrap_or_default();
        step.set_reasoning(Some(&format!("{reasoning}\n\nFinal answer: {}", turn.prose)));
    }
    Ok(())
}

/// One response of the agent.
#[derive(Default)]
struct AgentTurn {
    prose: String,
    has_call: bool,
}

impl AgentTurn {
    fn parse(text: &str) -> Self {
        let items =
            RawJson(text).get_path(&["response", "output"]).map_or_default(RawJson::to_objects);
        Self {
            prose: items.iter().flat_map(protocol::read_prose).collect::<Vec<_>>().join("\n"),
            has_call: items.iter().any(|item| item.contains("call_id")),
        }
    }
}

/// The calls of an output `item`. An unknown action is kept as written.
fn parse_item(item: &str, context: &Context) -> Result<Vec<Call>, RecordError> {
    let mut calls = context.parse_calls(item)?;
    if let Some(action) = RawJson(item).get_path(&["action"]).filter(|_| calls.is_empty()) {
        calls.push(Operation::Other(action.0.into()).into());
    }
    Ok(calls)
}

/// The name of the turn's directory that holds the file at `path`.
fn get_turn_name(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into()
}

/// The files of every turn, in the order of their numbers.
fn list_turn_files(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory).follow_links(true).min_depth(2).max_depth(2).into_iter();
    let entries = entries.filter_map(|entry| {
        entry.inspect_err(|error| tracing::warn!(%error, "cannot list a turn directory")).ok()
    });
    let mut files: Vec<_> = entries.map(walkdir::DirEntry::into_path).collect();
    files.sort_by(|left, right| compare_naturally(left, right));
    files
}
