//! Playwright's `trace.zip`, once unpacked: each input call, on the frame that precedes it.

mod events;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use self::events::{Call, EventLog};
use super::{Format, Reader};
use crate::{
    action::{Action, Gesture},
    geometry::{CoordinateUnit, Model, Point, Size, Space},
    import::{
        context::Context,
        json::RawJson,
        listing::{compare_naturally, has_extension},
        records::Records,
    },
    model::{Diagnostic, Episode, Executed, Failure, SourceFormat},
    support::{ImageSource, file},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Playwright,
    reader: Reader::Directory { recognize, read },
    companions: TRACE_FILES,
};

/// The library writes the first, and the test runner the others.
const TRACE_FILES: &[&str] = &["trace.trace", "test.trace", "0-trace.trace"];
/// The rounding error of each side of a scaled frame, in pixels.
const ROUNDING_TOLERANCE: f64 = 1.0;

fn recognize(directory: &Path) -> bool {
    TRACE_FILES.iter().any(|name| directory.join(name).is_file())
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let directory = context.directory().to_owned();
    let paths = list_trace_files(&directory).map_err(|error| Diagnostic::new(&directory, error))?;
    let mut logs = Vec::new();
    for path in paths {
        let mut file_context = Context::new(context.config, path.into(), FORMAT.id);
        let log = read_events(&mut file_context)
            .map_err(|error| file_context.create_diagnostic(error))?;
        logs.push((log, file_context));
    }
    let display_path = context.config.display_path(&directory);
    let episode = Arc::new(Episode {
        name: format_episode_name(&display_path),
        goal: logs.iter().find_map(|(log, _)| log.title.clone()),
        success: None,
    });
    for (log, mut file_context) in logs {
        let mut gestures = collect_gestures(&log.calls);
        let operations = log.calls.iter().filter(|call| call.operation.is_some());
        gestures.extend(operations.map(|call| InputCall {
            call,
            action: Action::default(),
            end_line: call.line,
        }));
        gestures.sort_by_key(|gesture| gesture.call.index);
        for gesture in gestures {
            add_step(gesture, &log, &episode, &mut file_context);
        }
        context.steps.append(&mut file_context.steps);
        context.diagnostics.append(&mut file_context.diagnostics);
    }
    context.number_steps(0);
    if context.steps.is_empty() {
        context.report_episode_without_clicks(&episode);
    }
    Ok(())
}

/// The test runner names each archive `trace.zip`, and its directory after the test.
fn format_episode_name(path: &Path) -> String {
    let named_path = path.parent().filter(|_| path.ends_with("trace.zip")).unwrap_or(path);
    named_path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into()
}

fn list_trace_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| has_extension(path, &["trace"]));
    paths.sort_by(|left, right| compare_naturally(left, right));
    Ok(paths)
}

fn read_events(context: &mut Context) -> io::Result<EventLog> {
    let mut log = EventLog::default();
    let mut records = Records::new(file::decode_text(file::open(&context.source)?))?;
    while records.advance()? {
        for raw in records.current() {
            context.read_record(&raw, |event, context| log.add_event(event, context.line));
        }
    }
    Ok(log)
}

/// An action, and the call that starts it.
struct InputCall<'a> {
    call: &'a Call,
    action: Action,
    /// The line of its last input.
    end_line: u64,
}

/// The gesture of a call that is one by itself.
fn classify_call(call: &Call) -> Option<Gesture> {
    Some(match &*call.method {
        "dblclick" => Gesture::DoubleTap,
        "click" | "mouseClick" if call.click_count > Some(1) => Gesture::DoubleTap,
        "click" | "mouseClick" | "tap" | "touchscreenTap" | "check" | "uncheck" => Gesture::Tap,
        "hover" | "mouseMove" => Gesture::Move,
        "dragAndDrop" => Gesture::Drag,
        "mouseWheel" => Gesture::Scroll,
        "drop" | "mouseDown" | "mouseUp" => Gesture::Points,
        _ => return None,
    })
}

/// Converts `calls` to gestures. A `mouseDown`, its moves and its `mouseUp` are one gesture.
fn collect_gestures(calls: &[Call]) -> Vec<InputCall<'_>> {
    let mut gestures: Vec<InputCall> = Vec::new();
    let mut pointer: Option<Point<Model>> = None;
    let mut is_button_down = false;
    for call in calls {
        let Some(gesture) = classify_call(call) else { continue };
        let point = call.points.last().copied();
        if !matches!(&*call.method, "tap" | "touchscreenTap") {
            pointer = point.or(pointer);
        }
        let continues_press = gesture == Gesture::Move || call.method == "mouseUp";
        if let Some(press) = gestures.last_mut().filter(|_| is_button_down && continues_press) {
            if let Some(point) = point.filter(|point| press.action.points.last() != Some(point)) {
                press.action.points.push(point);
                press.action.gesture = Gesture::Drag;
            }
            press.end_line = call.line;
            is_button_down = call.method != "mouseUp";
            continue;
        }
        let mut action = match (&*call.method, gesture, &*call.points) {
            ("mouseDown", ..) => Action::new(Gesture::Tap, pointer.into_iter().collect()),
            (_, Gesture::Scroll, _) => Action::new(gesture, pointer.into_iter().collect()),
            (_, Gesture::Drag, [start, .., end]) => Action::new(gesture, [*start, *end].into()),
            _ => Action::new(gesture, point.into_iter().collect()),
        };
        is_button_down = call.method == "mouseDown" && !action.points.is_empty();
        // A box that is checked already needs no input.
        if action.points.is_empty() && call.error.is_none() {
            continue;
        }
        if let Some(button) = &call.button {
            action.details_mut().arguments.push(("button".into(), button.clone()));
        }
        gestures.push(InputCall { call, action, end_line: call.line });
    }
    gestures
}

fn add_step(gesture: InputCall, log: &EventLog, episode: &Arc<Episode>, context: &mut Context) {
    let InputCall { call, action, end_line } = gesture;
    context.line = call.line;
    let frame = log.find_frame_before(call);
    let viewport = call.viewport.or_else(|| frame?.viewport);
    let mut image_name = call.screenshot.as_ref().or(frame.map(|frame| &frame.path));
    let mut image_size = image_name.and_then(|name| read_image_size(name, context));
    if image_size.zip(viewport).is_some_and(|(image, viewport)| !is_scaled_copy(image, viewport)) {
        context.report_info("frames whose aspect ratio is not the viewport's are not used");
        (image_name, image_size) = (None, None);
    }
    let space = viewport.map(|viewport| match image_size {
        Some(size) if size != viewport => {
            Space::from_unit(CoordinateUnit::Grid(viewport.to_f64_array()))
        }
        _ => Space::PIXELS,
    });
    let mut step = context.create_step(|origin| {
        origin.space = space;
        origin.episode = Some(episode.clone());
    });
    step.line = call.line;
    step.external_id = Some(call.id.clone());
    match &call.operation {
        Some(operation) => step.set_operation(operation.clone()),
        None => {
            step.instruction =
                call.selector.as_ref().map(|selector| format!("{} {selector}", call.method))
        }
    }
    step.image_name = image_name.cloned();
    step.size = image_size.or(viewport);
    step.failure = call.error.as_deref().map(Failure::from_message);
    if let Some((space, size)) =
        space.zip(step.size).filter(|_| step.is_counted && step.failure.is_none())
        && let Ok(mapping) = space.mapping_for(size)
    {
        let points = action.points.iter().map(|point| mapping.image_from_model(*point));
        step.executed = Some(Executed::Pixels(points.collect()));
    }
    let next_input_index = log.input_lines.partition_point(|line| *line <= end_line);
    let next_input_line = log.input_lines.get(next_input_index).copied().unwrap_or(u64::MAX);
    let frame_after = log
        .list_frames(call, next_input_line)
        .and_then(<[_]>::last)
        .filter(|frame| frame.line > end_line);
    let name_after = call.screenshot_after.as_ref().or(frame_after.map(|frame| &frame.path));
    if let Some(name) = name_after.filter(|_| image_name.is_some()) {
        let name = json!(name).to_string();
        step.metadata_mut().image_after = context.resolve_after_image(RawJson(&name));
    }
    step.record = json!({
        "callId": call.id,
        "method": call.method,
        "selector": call.selector,
        "points": action.points,
        "viewport": viewport,
        "error": call.error,
    })
    .into();
    step.action = action;
    context.steps.push(step);
}

fn read_image_size(name: &str, context: &Context) -> Option<Size> {
    ImageSource::size_of_file(&context.config.confine_path(context.directory().join(name))?).ok()
}

/// Whether `image` can show the whole `viewport`. A window that is too small crops its frames.
fn is_scaled_copy(image: Size, viewport: Size) -> bool {
    let [width, height] = image.to_f64_array();
    let [viewport_width, viewport_height] = viewport.to_f64_array();
    let scale_difference = (width / viewport_width - height / viewport_height).abs();
    scale_difference <= ROUNDING_TOLERANCE / viewport_width + ROUNDING_TOLERANCE / viewport_height
}
