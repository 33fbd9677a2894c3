//! An OpenApps or BrowserGym experiment directory.

mod log;
mod pickle;
mod settings;

use std::{
    borrow::Cow,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use self::{log::Turn, pickle::Pickle, settings::Settings};
use super::{Format, Reader};
use crate::{
    action::{self, Action, ActionFormat, Operation},
    geometry::{Size, format_number, rect_from_corners},
    import::{
        context::Context,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Element, Episode, Executed, Failure, Severity, SourceFormat, Step},
    support::{ImageSource, file},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::OpenApps,
    reader: Reader::Directory { recognize, read },
    companions: &[
        "experiment.log",
        "config.yaml",
        "exp_args.pkl",
        "summary_info.json",
        "set_of_marks_coordinates.json",
    ],
};

/// How far an element may extend past the viewport, in pixels, through rounding.
const VIEWPORT_TOLERANCE: f64 = 1.0;

fn recognize(directory: &Path) -> bool {
    ["experiment.log", "step_0.pkl.gz"].iter().any(|name| directory.join(name).is_file())
        && ["screenshot_step_0.png", "exp_args.pkl", "summary_info.json", "../config.yaml"]
            .iter()
            .any(|name| directory.join(name).is_file())
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let settings = Settings::read(&directory, context.config).unwrap_or_else(|diagnostic| {
        context.diagnostics.push(diagnostic);
        Settings::default()
    });
    let summary = read_side_file("summary_info.json", context);
    let reward =
        summary.as_deref().and_then(|summary| RawJson(summary).get_path(&["cum_reward"])?.to_f64());
    let goal = Pickle::read(&directory.join("goal_object.pkl.gz"))
        .ok()
        .and_then(|goal| goal.get_scalar(&["0", "text"]));
    let name = directory.file_name().unwrap_or_default().to_string_lossy().into();
    let episode =
        Some(Arc::new(Episode { name, goal, success: reward.map(|reward| reward > 0.0) }));
    let log = log::parse(&file::read_text(&context.source).unwrap_or_default());
    let mut turns = log.turns;
    // The summary is written last. Until then, a response may still get its action.
    if summary.is_some() {
        turns.extend(log.incomplete_turn);
    }
    if turns.is_empty() {
        turns = read_pickled_turns(&directory, context);
    }
    let mut elements = read_elements(context);
    for (index, turn) in turns.into_iter().enumerate() {
        context.line = turn.line;
        let mut step = context.create_step(|origin| {
            origin.model = settings.model.clone();
            origin.space = settings.space();
            origin.episode = episode.clone();
            origin.reads_coord_scale = true;
        });
        step.set_numbered_id(Some(index.to_string()));
        step.image_name = Some(format_screenshot_name(index));
        let after_path = directory.join(format_screenshot_name(index + 1));
        step.metadata_mut().image_after =
            after_path.is_file().then(|| ImageSource::file(after_path));
        // Only the device scale factor needs the screenshot's size this early.
        let size = if settings.viewport.is_some() {
            ImageSource::size_of_file(&directory.join(format_screenshot_name(index))).ok()
        } else {
            None
        };
        let scale = size
            .zip(settings.viewport)
            .map_or(1.0, |(size, viewport)| f64::from(size.width()) / f64::from(viewport.width()));
        step.size = size.or(settings.viewport);
        step.metadata_mut().elements = elements
            .remove(&index)
            .map(|elements| scale_elements(elements, scale, settings.viewport));
        step.metadata_mut().device_scale = (scale != 1.0).then_some(scale);
        match apply_turn(step, turn, &settings, scale, context) {
            Ok(step) => context.steps.extend(step),
            Err(error) => context.report_error(error),
        }
    }
    if let Some(scale) = context.steps.iter().find_map(|step| step.metadata().device_scale)
        && let Some(viewport) = settings.viewport
    {
        context.report_info(format!(
            "the screenshots are {} times the {viewport} viewport (a device scale factor). \
             Actions run in viewport pixels, so executed points were multiplied to match",
            format_number(scale, 3)
        ));
    }
    Ok(())
}

fn format_screenshot_name(index: usize) -> String {
    format!("screenshot_step_{index}.png")
}

/// Sets the response and the executed action of `step`. An empty turn gives no step.
fn apply_turn(
    mut step: Step,
    turn: Turn,
    settings: &Settings,
    scale: f64,
    context: &Context,
) -> Result<Option<Step>, RecordError> {
    let executed_action = action::parse(
        turn.action.as_deref().unwrap_or_default(),
        ActionFormat::from_name("browsergym"),
    )?;
    let predicted = turn
        .response
        .as_deref()
        .map(|response| context.parse_action(response))
        .transpose()?
        .unwrap_or_default();
    step.set_reasoning(turn.response.as_deref().and_then(action::extract_reasoning).as_deref());
    step.set_reasoning(turn.thought.as_deref());
    if turn.action.is_none() {
        step.failure = Some(Failure::Rejected("the harness could not parse the response".into()));
    } else if let Some(call) = &turn.action
        && !executed_action.is_pointer()
        && !predicted.is_pointer()
    {
        step.set_operation(
            Operation::from_response(call).unwrap_or_else(|| Operation::Other(call.clone())),
        );
    }
    step.executed = Executed::from_predicted(&Action::new(
        executed_action.gesture,
        executed_action.points.iter().map(|point| *point * scale).collect(),
    ));
    step.record = json!({
        "action": turn.action,
        "action_parser": settings.parser,
        "coord_scale": settings.coord_scale,
        "viewport": settings.viewport,
        "think": turn.thought,
    })
    .into();
    step.action = predicted;
    if !step.action.is_pointer() {
        step.action = executed_action;
        step.action.points.clear();
        step.action.span = 0..0;
    }
    step.response = turn.response;
    step.instruction = turn.thought.filter(|_| step.is_counted);
    step.line = turn.line;
    let has_content = step.response.is_some() || turn.action.is_some();
    Ok(has_content.then_some(step))
}

/// The executed actions, for a directory whose log is missing. The responses are in no other file.
fn read_pickled_turns(directory: &Path, context: &mut Context) -> Vec<Turn> {
    let paths = (0..)
        .map(|index| directory.join(format!("step_{index}.pkl.gz")))
        .take_while(|path| path.is_file());
    let read_turn = |path: PathBuf| match Pickle::read(&path) {
        Ok(step) => Turn {
            action: step.get_scalar(&["action"]),
            thought: step.get_scalar(&["agent_info", "think"]),
            ..Turn::default()
        },
        Err(error) => {
            context.diagnostics.push(Diagnostic::new(&path, error));
            Turn::default()
        }
    };
    paths.map(read_turn).collect()
}

/// The text of one of the directory's JSON files, if it exists and is valid.
fn read_side_file(name: &str, context: &mut Context) -> Option<String> {
    let path = context.directory().join(name);
    let text = file::read_json(&path).ok()?;
    let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&text) else {
        return Some(text);
    };
    let severity = if error.is_eof() { Severity::Incomplete } else { Severity::Error };
    context
        .diagnostics
        .push(Diagnostic::new(&path, format!("not valid JSON: {error}")).with_severity(severity));
    None
}

/// The marked elements of each step.
fn read_elements(context: &mut Context) -> HashMap<usize, Vec<Element>> {
    let text = read_side_file("set_of_marks_coordinates.json", context).unwrap_or_default();
    let parse_element = |(id, fields): &(Cow<str>, RawJson)| {
        let fields = fields.to_object()?;
        Some(Element {
            id: id.to_string(),
            name: fields.get_string("name").unwrap_or_default(),
            role: fields.get_string("role").unwrap_or_default(),
            bounds: rect_from_corners(fields.get("bbox_xyxy")?.to_array()?),
            clickable: fields.get("clickable").and_then(RawJson::to_bool) == Some(true),
        })
    };
    let parse_step_entry = |entry: RawObject| {
        let marks = entry.get("marks")?.to_object()?;
        Some((
            entry.get_f64("step")? as usize,
            marks.fields.iter().filter_map(parse_element).collect(),
        ))
    };
    RawJson(&text)
        .to_items()
        .into_iter()
        .filter_map(RawJson::to_object)
        .filter_map(parse_step_entry)
        .collect()
}

/// Elements in screenshot pixels. Boxes that extend past the viewport's width are in them already.
fn scale_elements(
    mut elements: Vec<Element>,
    scale: f64,
    viewport: Option<Size>,
) -> Arc<[Element]> {
    let width = viewport.map_or(0.0, |viewport| f64::from(viewport.width()));
    if elements.iter().all(|element| element.bounds.max.x <= width + VIEWPORT_TOLERANCE) {
        for element in &mut elements {
            element.bounds = element.bounds.scale(scale, scale);
        }
    }
    elements.into()
}
