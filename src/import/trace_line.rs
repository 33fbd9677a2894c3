//! Converts a line of the native trace to a step. Tables are mapped to such lines too.

use std::sync::Arc;

use super::{
    context::{Context, create_box_target},
    deserializer,
    error::RecordError,
    flat_call::join_flat_call,
    json::{RawJson, RawObject},
    pending_targets::{TargetUnit, set_point_target},
};
use crate::{
    action::{self, Action, ActionFormat, Gesture, Operation},
    geometry::{Space, Target, rect_from_corners},
    model::{ContentHash, Episode, Executed, Failure, MAX_STEPS, Origin, Provenance, Step},
    support::redaction,
    trace::{self, PointList, RESERVED_KEYS, TraceLine, UnreadableCounts},
};

/// The maximum length in bytes of a value that becomes a tag.
const MAX_TAG_LENGTH: usize = 64;
const ORIGIN_KEY_CAPACITY: usize = 128;
/// Delimiters in an origin's cache key. Neither byte occurs in UTF-8.
const FIELD_SEPARATOR: u8 = 0xff;
const VALUE_PREFIX: u8 = 0xfe;
const MIN_POLYGON_VERTICES: usize = 3;
const NO_FAILURE_TEXTS: [&str; 5] = ["false", "none", "null", "nan", "ok"];
/// The keys of a user's line with the model's reasoning, and with the action's number.
const REASONING_KEYS: [&str; 2] = ["reasoning", "thought"];
const ACTION_NUMBER_KEYS: [&str; 2] = ["step", "step_num"];
/// The keys that are no tag even if their value is invalid.
const UNTAGGED_KEYS: [&str; 6] = ["image", "image_after", "point", "points", "success", "tapscope"];
/// The keys of an unversioned line that tapscope wrote, in its order.
const UNVERSIONED_KEY_ORDER: [&str; 18] = [
    "id",
    "instruction",
    "image",
    "image_after",
    "size",
    "reply",
    "space",
    "chosen_space",
    "model",
    "marked",
    "pending",
    "cut_off",
    "gesture",
    "points",
    "executed",
    "box",
    "truth",
    "tags",
];

/// Who wrote a line, which decides whether its [`RESERVED_KEYS`] count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// tapscope, if the line shows it.
    Unknown,
    Tapscope,
}

pub fn read_step(
    object: &RawObject,
    author: Author,
    context: &mut Context,
) -> Result<Step, RecordError> {
    let mut unused_indices = Vec::new();
    let parsed = deserializer::from_object::<TraceLine>(object, &mut unused_indices);
    // A newer version may be why the line, or its `tapscope` key, is invalid.
    let version = match &parsed {
        Ok(TraceLine { writer: Some(writer), .. }) => writer.version.map(f64::from),
        _ => object.get("tapscope").and_then(|fields| fields.get_path(&["version"])?.to_f64()),
    };
    if let Some(version) = version.filter(|version| *version > f64::from(trace::VERSION)) {
        return Err(RecordError::UnsupportedVersion(version));
    }
    let mut line = parsed?;
    if author == Author::Unknown {
        discard_foreign_keys(&mut line, object, &mut unused_indices);
        discard_placeholders(&mut line, object);
    }
    line.response.take_if(|response| response.is_empty());

    let action = read_action(&line, object, context)?;
    let mut step = create_step(&line, object, action.format, context)?;
    step.action = action;
    step.action.is_truncated |= line.is_truncated == Some(true);
    step.is_attempted = line.is_pending != Some(true);
    step.size = line.size;
    step.target = read_target(&line, object)?;
    if let Some(Target::Point(point)) = step.target
        && author == Author::Unknown
        && line.writer.is_none()
    {
        set_point_target(&mut step, point.to_array(), TargetUnit::Pixels);
    }
    step.executed = read_executed(&line, object);
    step.failure = read_failure(&line, object);
    step.external_id = line.id.take();
    step.instruction = line.instruction.take();
    step.response = line.response.take();
    if let Some(counts) = &line.unreadable_input {
        report_unreadable_input(counts, context);
    }
    let empty_episodes = line.writer.as_mut().and_then(|writer| writer.empty_episodes.take());
    for trace::EmptyEpisode { episode: name, goal, success, directory } in
        empty_episodes.into_iter().flatten()
    {
        context.report_empty_episode(Episode { name, goal, success }, Some(directory));
    }
    move_metadata(&mut line, &mut step);
    read_call(&mut line, object, &mut step);
    for (name, value) in unused_indices.into_iter().map(|index| &object.fields[index]) {
        if name == "tags"
            && let Some(tags) = value.to_object()
        {
            tags.fields.iter().for_each(|(name, value)| add_tag(&mut step, name, *value));
        } else if !UNTAGGED_KEYS.contains(&&**name) {
            add_tag(&mut step, name, *value);
        }
    }
    if let Some(image) = object.get("image_after") {
        step.metadata_mut().image_after = context.resolve_after_image(image);
    }
    if let Some(image) = object.get("image") {
        if !image.0.starts_with('"') {
            return Err(image.to_error("image", "a path or a data URL"));
        }
        context.set_image(&mut step, image);
    }
    if line.writer.is_none() {
        join_flat_call(&mut step, object, context);
    }
    Ok(step)
}

/// Sets the operation, the reasoning and the number of `step`.
fn read_call(line: &mut TraceLine, object: &RawObject, step: &mut Step) {
    let has_pointer_action =
        step.action.is_pointer() || step.action.has_invalid_coordinates || step.executed.is_some();
    if let Some(operation) = line.operation.take().filter(|_| !has_pointer_action) {
        step.set_operation(operation.into());
    }
    step.set_reasoning(object.get_first(&REASONING_KEYS).and_then(RawJson::to_str).as_deref());
    if let Some(writer) = &mut line.writer {
        step.set_reasoning(writer.reasoning.as_deref());
        if writer.action_number.is_some() || writer.labels.is_some() {
            step.metadata_mut().action_number = writer.action_number;
            step.metadata_mut().labels = writer.labels.take().unwrap_or_default();
        }
    }
    // Independent rows are spared a second scan of their response.
    if step.origin.episode.is_none() {
        return;
    }
    if let Some(number) = ACTION_NUMBER_KEYS.iter().find_map(|key| object.get_number(key)) {
        step.metadata_mut().action_number.get_or_insert(number);
    }
    if step.metadata().reasoning.is_none() && line.writer.is_none() {
        step.set_reasoning(step.response.as_deref().and_then(action::extract_reasoning).as_deref());
    }
    if step.is_counted
        && !has_pointer_action
        && let Some(operation) = step.response.as_deref().and_then(Operation::from_response)
    {
        step.metadata_mut().operation = Some(operation);
    }
}

/// Clears a failure whose text means that there was none, and reduces a model's object to its name.
fn discard_placeholders(line: &mut TraceLine, object: &RawObject) {
    for failure in [&mut line.error, &mut line.timeout, &mut line.rejected] {
        failure.take_if(|message| {
            NO_FAILURE_TEXTS.iter().any(|text| message.0.eq_ignore_ascii_case(text))
        });
    }
    if line.model.as_ref().is_some_and(|model| model.starts_with('{'))
        && let Some(model) = object.get_object("model")
    {
        line.model = model.get_first(&["name", "id"]).map(|name| name.to_text().into());
    }
}

/// Turns the [`RESERVED_KEYS`] of a line that tapscope did not write into ordinary unknown keys.
fn discard_foreign_keys(line: &mut TraceLine, object: &RawObject, unused_indices: &mut Vec<usize>) {
    let has_reserved_key = line.chosen_space.is_some()
        || line.has_annotated_target.is_some()
        || line.is_pending.is_some()
        || line.is_truncated.is_some()
        || line.unreadable_input.is_some();
    if !has_reserved_key
        || line.writer.is_some()
        || line.exported_by.as_ref().is_some_and(|marker| marker.starts_with("tapscope"))
        || has_unversioned_layout(object)
    {
        return;
    }
    // With nothing to score, `pending` can only mean what it means to tapscope.
    let action_keys = ["reply", "point", "points", "executed", "executed_normalized"];
    if object.get_first(&action_keys).is_some() {
        line.is_pending = None;
    }
    line.chosen_space = None;
    line.has_annotated_target = None;
    line.is_truncated = None;
    line.unreadable_input = None;
    for (index, (name, _)) in object.fields.iter().enumerate() {
        let is_kept = name == "pending" && line.is_pending.is_some();
        if RESERVED_KEYS.contains(&&**name) && !is_kept {
            unused_indices.push(index);
        }
    }
    unused_indices.sort_unstable();
    unused_indices.dedup();
}

/// Whether `object` is laid out exactly as tapscope wrote lines before they had a version: no
/// whitespace, a fixed key order, no input-only key, and a decimal point in every coordinate.
fn has_unversioned_layout(object: &RawObject) -> bool {
    let is_compact = |json: &RawJson| {
        let range = object.text.substr_range(json.0);
        range.is_some_and(|range| object.text[..range.start].ends_with("\":"))
    };
    let has_only_floats = |json: &RawJson| {
        let mut numbers = json.0.split(['[', ']', ',']).filter(|number| !number.is_empty());
        numbers.all(|number| number.contains(['.', 'e']))
    };
    let coordinate_keys = ["points", "executed", "box", "boxes", "polygon", "truth"];
    let ranks = (object.fields.iter())
        .filter_map(|(name, _)| UNVERSIONED_KEY_ORDER.iter().position(|key| key == name));
    !object.contains("point")
        && !object.contains("coord_scale")
        && !(object.contains("pending") && object.get_first(&["reply", "executed"]).is_some())
        && object.fields.iter().all(|(_, json)| is_compact(json))
        && ranks.is_sorted()
        && coordinate_keys
            .iter()
            .filter_map(|key| object.get(key))
            .all(|json| has_only_floats(&json))
}

fn read_action(
    line: &TraceLine,
    object: &RawObject,
    context: &Context,
) -> Result<Action, RecordError> {
    let response = line.response.as_deref();
    let parsed =
        response.map(|text| context.parse_for(line, text)).transpose()?.unwrap_or_default();
    if let Some(gesture) = line.gesture.as_deref().and_then(Gesture::from_name)
        && let Some(json) = object.get("points")
    {
        let PointList(points) =
            line.points.as_ref().ok_or_else(|| json.to_error("points", "[x, y]"))?;
        let calls =
            response.map(|text| context.parse_actions(text)).transpose()?.unwrap_or_default();
        let call = calls.into_iter().find(|call| call.gesture == gesture && call.points == *points);
        return Ok(call.unwrap_or_else(|| Action::new(gesture, points.clone())));
    }
    if !parsed.points.is_empty() {
        return Ok(parsed);
    }
    if let Some(point) = line.point {
        return Ok(Action::tap(point.into()));
    }
    match object.get("point") {
        Some(json) if json.0 != "[]" => Err(json.to_error("point", "[x, y]")),
        _ => Ok(parsed),
    }
}

/// Creates a step with the origin of `line`, which consecutive equal lines share.
fn create_step(
    line: &TraceLine,
    object: &RawObject,
    action_format: Option<&ActionFormat>,
    context: &mut Context,
) -> Result<Step, RecordError> {
    let declared_space = line.space.as_ref().or(line.coord_scale.as_ref());
    // A null `coord_scale` means the action format's default space.
    let uses_default_space = declared_space.is_none() && object.contains("coord_scale");
    let provenance =
        Provenance::decode(line.id.as_deref(), line.task.as_deref(), line.model.as_deref());
    let case = read_case(line, object, provenance);
    let directory = line.writer.as_ref().and_then(|writer| writer.directory.clone());
    // A hash per field would cost more than the rest of the line.
    let mut origin_key = Vec::with_capacity(ORIGIN_KEY_CAPACITY);
    origin_key.push(provenance as u8);
    origin_key.push(line.success.map_or(u8::MAX, u8::from));
    origin_key.push(u8::from(uses_default_space));
    if uses_default_space && let Some(format) = action_format {
        origin_key.extend_from_slice(format.name.as_bytes());
    }
    let texts = [
        &line.space,
        &line.coord_scale,
        &line.model,
        &line.variant,
        &line.episode,
        &line.goal,
        &case,
        &directory,
    ];
    for text in &texts {
        origin_key.push(FIELD_SEPARATOR);
        if let Some(text) = text {
            origin_key.push(VALUE_PREFIX);
            origin_key.extend_from_slice(text.as_bytes());
        }
    }
    let origin_hash = ContentHash::from_bytes(origin_key);
    let step = context.create_step_cached(origin_hash, |origin: &mut Origin| {
        let clone_non_empty = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        origin.provenance = provenance;
        origin.case = case;
        origin.episode_directory = directory;
        origin.space = declared_space.map(|text| text.parse()).transpose()?;
        if uses_default_space {
            origin.space = Some(action_format.map_or(Space::PIXELS, ActionFormat::default_space));
        }
        origin.model = clone_non_empty(&line.model);
        origin.variant = clone_non_empty(&line.variant);
        origin.episode = clone_non_empty(&line.episode).map(|name| {
            Arc::new(Episode { name, goal: clone_non_empty(&line.goal), success: line.success })
        });
        Ok(())
    })?;
    if let (Some(_), Some(scale)) = (&line.space, &line.coord_scale)
        && scale.parse().ok() != step.origin.space
    {
        let [space, scale] =
            ["space", "coord_scale"].map(|key| object.get(key).map_or("", |json| json.0));
        context.report_info(format!(
            "space {space} and coord_scale {scale} disagree; the space is used"
        ));
    }
    Ok(step)
}

/// The case of an added screenshot. A line that records none takes its screenshot's name.
fn read_case(line: &TraceLine, object: &RawObject, provenance: Provenance) -> Option<String> {
    if !matches!(provenance, Provenance::AddedScreenshot | Provenance::PastedResponse) {
        return None;
    }
    match line.writer.as_ref().and_then(|writer| writer.case.as_ref()) {
        Some(case) => case.clone(),
        None if object.contains("model") => None,
        None => object.get_string("image"),
    }
}

/// Keeps the value whose key comes last in a line, of keys that exclude each other.
struct LastValue<'a, T> {
    object: &'a RawObject<'a>,
    selected: Option<(&'static str, T)>,
}

impl<'a, T> LastValue<'a, T> {
    fn new(object: &'a RawObject<'a>) -> Self {
        Self { object, selected: None }
    }

    fn offer(&mut self, key: &'static str, value: T) {
        let get_position = |key| self.object.fields.iter().rposition(|(name, _)| name == key);
        match &self.selected {
            Some((selected_key, _)) if get_position(*selected_key) > get_position(key) => {}
            _ => self.selected = Some((key, value)),
        }
    }

    fn into_value(self) -> Option<T> {
        Some(self.selected?.1)
    }
}

fn read_target(line: &TraceLine, object: &RawObject) -> Result<Option<Target>, RecordError> {
    let mut target = LastValue::new(object);
    if let Some(corners) = line.target_box {
        target.offer("box", create_box_target(corners, "box")?);
    }
    if let Some(boxes) = &line.boxes
        && !boxes.is_empty()
    {
        target
            .offer("boxes", Target::Boxes(boxes.iter().copied().map(rect_from_corners).collect()));
    }
    if let Some(corners) = line.normalized_box {
        target.offer("normalized_box", Target::Normalized(rect_from_corners(corners)));
    }
    if let Some(PointList(points)) = &line.polygon
        && points.len() >= MIN_POLYGON_VERTICES
    {
        target.offer("polygon", Target::Polygon(points.to_vec()));
    }
    if let Some(true) = line.is_target_absent {
        target.offer("nowhere", Target::Absent);
    }
    Ok(target.into_value().or_else(|| Some(Target::Point(line.target_point?.into()))))
}

fn read_executed(line: &TraceLine, object: &RawObject) -> Option<Executed> {
    let mut executed = LastValue::new(object);
    if let Some(PointList(points)) = &line.executed
        && !points.is_empty()
    {
        executed.offer("executed", Executed::Pixels(points.clone()));
    }
    if let Some(PointList(points)) = &line.executed_normalized {
        executed.offer("executed_normalized", Executed::Normalized(points.clone()));
    }
    executed.into_value()
}

fn read_failure(line: &TraceLine, object: &RawObject) -> Option<Failure> {
    let mut failure = LastValue::new(object);
    if let Some(message) = &line.timeout {
        failure.offer("timeout", Failure::Timeout(message.0.clone()));
    }
    if let Some(message) = &line.error {
        failure.offer("error", Failure::Error(message.0.clone()));
    }
    if let Some(message) = &line.rejected {
        failure.offer("rejected", Failure::Rejected(message.0.clone()));
    }
    failure.into_value()
}

/// Allocates the metadata of `step` only if `line` has any.
fn move_metadata(line: &mut TraceLine, step: &mut Step) {
    if line.chosen_space.is_some() {
        step.metadata_mut().chosen_space = line.chosen_space;
    }
    if line.task.is_some() {
        step.metadata_mut().task = line.task.take();
    }
    if line.repeat.is_some() {
        step.metadata_mut().repeat = line.repeat;
    }
    if line.latency_ms.is_some() {
        step.metadata_mut().latency_ms = line.latency_ms;
    }
    if line.recorded_hit.is_some() {
        step.metadata_mut().recorded_hit = line.recorded_hit;
    }
    if let Some(note) = line.note.take() {
        step.metadata_mut().note = Some(note.0.into());
    }
    if let Some(true) = line.has_annotated_target {
        step.metadata_mut().has_annotated_target = true;
    }
    if line.declared_display.is_some() {
        step.metadata_mut().declared_display = line.declared_display;
    }
    if line.rewritten.is_some() {
        step.metadata_mut().rewritten = line.rewritten.take();
    }
    if line.elements.is_some() {
        step.metadata_mut().elements = line.elements.take();
    }
}

/// Repeats the errors of the run that this trace was exported from.
fn report_unreadable_input(counts: &UnreadableCounts, context: &mut Context) {
    for _ in 0..counts.rows.min(MAX_STEPS) {
        context.report_error("a row of the run that this was exported from could not be read");
    }
    if counts.files > 0 {
        let message = "a file of the run that this was exported from could not be read";
        context.diagnostics.push(context.create_diagnostic(message));
    }
}

/// Adds `value` to the tags of `step`, if it is a short scalar and `name` is not a secret's.
pub fn add_tag(step: &mut Step, name: &str, value: RawJson) {
    let is_label =
        value.0.len() <= MAX_TAG_LENGTH && !value.0.starts_with(['{', '[']) && !value.is_null();
    if is_label && !redaction::is_secret_name(name) {
        step.metadata_mut().tags.push((name.into(), redaction::redact(&value.to_text()).into()));
    }
}
