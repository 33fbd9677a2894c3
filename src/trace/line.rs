//! The schema of one line of the native trace. `docs/trace-formats.md` documents every key.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    action::{self, Operation},
    geometry::{Image, Model, Normalized, Points, Rect, Size, Space, Target},
    model::{ClickLabel, Element, Executed, Failure, Provenance, Rewritten, Step},
};

/// The version of the schema. It increases only if an older reader would misread a line.
pub const VERSION: u32 = 1;

/// The keys that carry tapscope's own state, and count only on a line that tapscope wrote.
pub const RESERVED_KEYS: [&str; 5] =
    ["chosen_space", "marked", "pending", "cut_off", "unreadable_input"];

/// One line. Keys are written in this order, and an absent value is omitted.
///
/// An invalid value of a field with `ignore_invalid` is taken for another program's key of the
/// same name. The importer reads the fields with `skip_deserializing` from the raw line, because
/// it needs their position in the file or their original text.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TraceLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub image_after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    #[serde(rename = "reply", skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub point: Option<[f64; 2]>,
    #[serde(deserialize_with = "deserialize_strictly", skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationField>,
    /// In the space notation, which is parsed once for all lines that share it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coord_scale: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub chosen_space: Option<Space>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub episode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    #[serde(
        rename = "hit",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub recorded_hit: Option<bool>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub note: Option<Message>,
    #[serde(
        rename = "marked",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub has_annotated_target: Option<bool>,
    #[serde(
        rename = "pending",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub is_pending: Option<bool>,
    #[serde(
        rename = "cut_off",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub is_truncated: Option<bool>,
    #[serde(
        rename = "display",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub declared_display: Option<Size>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub elements: Option<Arc<[Element]>>,
    #[serde(
        rename = "tapscope",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub writer: Option<WriterFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gesture: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub points: Option<PointList<Model>>,
    #[serde(deserialize_with = "deserialize_strictly", skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Rewritten>,
    #[serde(
        serialize_with = "serialize_single_point_flat",
        skip_serializing_if = "Option::is_none"
    )]
    pub executed: Option<PointList<Image>>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub executed_normalized: Option<PointList<Normalized>>,
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub target_box: Option<[f64; 4]>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub boxes: Option<Vec<[f64; 4]>>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub normalized_box: Option<[f64; 4]>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub polygon: Option<PointList<Image>>,
    #[serde(rename = "truth", skip_serializing_if = "Option::is_none")]
    pub target_point: Option<[f64; 2]>,
    #[serde(
        rename = "nowhere",
        deserialize_with = "ignore_invalid",
        skip_serializing_if = "Option::is_none"
    )]
    pub is_target_absent: Option<bool>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Message>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub error: Option<Message>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Message>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub tags: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exported_by: Option<String>,
    #[serde(deserialize_with = "ignore_invalid", skip_serializing_if = "Option::is_none")]
    pub unreadable_input: Option<UnreadableCounts>,
}

/// The value of the `tapscope` key.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriterFields {
    pub version: Option<u32>,
    /// Present for an added screenshot or a pasted response, and null if it is in no case.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "deserialize_present")]
    pub case: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_number: Option<u32>,
    #[serde(deserialize_with = "deserialize_strictly", skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<ClickLabel>>,
    /// See [`crate::model::Origin::episode_directory`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// On the first line of a whole run, its episodes that have no action and so no line.
    #[serde(deserialize_with = "deserialize_strictly", skip_serializing_if = "Option::is_none")]
    pub empty_episodes: Option<Vec<EmptyEpisode>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EmptyEpisode {
    pub episode: String,
    pub goal: Option<String>,
    pub success: Option<bool>,
    pub directory: String,
}

/// The value of the `operation` key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationField {
    Type(String),
    Press(String),
    /// In seconds.
    Wait(Option<f64>),
    Finish(Option<String>),
    Other(String),
}

impl From<Operation> for OperationField {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Type(text) => Self::Type(text),
            Operation::Key(chord) => Self::Press(chord),
            Operation::Wait(duration) => {
                Self::Wait(duration.map(|duration| duration.as_secs_f64()))
            }
            Operation::Finish(answer) => Self::Finish(answer),
            Operation::Other(call) => Self::Other(call),
        }
    }
}

impl From<OperationField> for Operation {
    fn from(field: OperationField) -> Self {
        match field {
            OperationField::Type(text) => Self::Type(text),
            OperationField::Press(chord) => Self::Key(chord.to_lowercase()),
            OperationField::Wait(seconds) => {
                Self::Wait(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
            }
            OperationField::Finish(answer) => Self::Finish(answer),
            OperationField::Other(call) => Self::Other(call),
        }
    }
}

/// The input that could not be read in the run that a trace was exported from.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UnreadableCounts {
    pub rows: usize,
    pub files: usize,
}

/// One point or several. The importer accepts any list of an even number of coordinates.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct PointList<P>(pub Points<P>);

/// A JSON string that is not empty, so that `"error": false` or `"timeout": 30` is no failure.
#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Message(pub Box<str>);

#[derive(Debug, thiserror::Error)]
#[error("expected a non-empty string")]
pub struct InvalidMessage;

impl TryFrom<Value> for Message {
    type Error = InvalidMessage;

    fn try_from(value: Value) -> Result<Self, InvalidMessage> {
        match value {
            Value::String(text) if !text.is_empty() => Ok(Self(text.into())),
            _ => Err(InvalidMessage),
        }
    }
}

fn ignore_invalid<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(deserializer).unwrap_or_default())
}

/// Like [`ignore_invalid`], without the importer's conversions between strings and other types.
fn deserialize_strictly<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    struct Strict<T>(T);

    impl<'de, T: DeserializeOwned> Deserialize<'de> for Strict<T> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let value = Value::deserialize(deserializer)?;
            serde_json::from_value(value).map(Self).map_err(serde::de::Error::custom)
        }
    }

    Ok(ignore_invalid(deserializer)?.map(|Strict(value)| value))
}

fn deserialize_present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn serialize_single_point_flat<S: Serializer>(
    points: &Option<PointList<Image>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match points {
        Some(PointList(points)) if points.len() == 1 => points[0].serialize(serializer),
        _ => points.serialize(serializer),
    }
}

fn to_corners<P>(rect: &Rect<P>) -> [f64; 4] {
    [rect.min.x, rect.min.y, rect.max.x, rect.max.y]
}

impl TraceLine {
    /// The line for `step`. `image` and `image_after` are the paths at which its images were saved.
    pub fn from_step(step: &Step, image: Option<&str>, image_after: Option<&str>) -> Self {
        let origin = &step.origin;
        let metadata = step.metadata();
        let episode = origin.episode.as_deref();
        let has_case =
            matches!(origin.provenance, Provenance::AddedScreenshot | Provenance::PastedResponse);
        let mut line = Self {
            id: step.external_id.clone(),
            instruction: step.instruction.clone(),
            image: image.map(String::from),
            image_after: image_after.map(String::from),
            size: step.size,
            response: step.response.clone(),
            // The operation of a counted step is parsed from its response again.
            operation: metadata.operation.clone().filter(|_| !step.is_counted).map(Into::into),
            space: origin.space.map(String::from),
            chosen_space: metadata.chosen_space,
            model: origin.model.clone(),
            variant: origin.variant.clone(),
            task: metadata.task.clone(),
            repeat: metadata.repeat,
            latency_ms: metadata.latency_ms,
            episode: episode.map(|episode| episode.name.clone()),
            goal: episode.and_then(|episode| episode.goal.clone()),
            success: episode.and_then(|episode| episode.success),
            recorded_hit: metadata.recorded_hit,
            note: metadata.note.as_deref().map(|note| Message(note.into())),
            has_annotated_target: metadata.has_annotated_target.then_some(true),
            is_pending: (!step.is_attempted).then_some(true),
            is_truncated: step.action.is_truncated.then_some(true),
            declared_display: metadata.declared_display,
            rewritten: metadata.rewritten.clone(),
            elements: metadata.elements.clone(),
            writer: Some(WriterFields {
                version: Some(VERSION),
                case: has_case.then(|| origin.case.clone()),
                reasoning: metadata.reasoning.clone(),
                action_number: metadata.action_number,
                labels: Some(metadata.labels.clone()).filter(|labels| !labels.is_empty()),
                directory: origin.episode_directory.clone(),
                empty_episodes: None,
            }),
            ..Self::default()
        };
        // A response can hold several calls, or be in a syntax that only its importer parses.
        let reparsed = step.response.as_deref().and_then(|text| action::parse(text, None).ok());
        let reparsed = reparsed.unwrap_or_default();
        if reparsed.gesture != step.action.gesture || reparsed.points != step.action.points {
            line.gesture = Some(step.action.gesture.name().into());
            line.points = Some(PointList(step.action.points.clone()));
        }
        match step.executed.clone() {
            Some(Executed::Pixels(points)) => line.executed = Some(PointList(points)),
            Some(Executed::Normalized(points)) => {
                line.executed_normalized = Some(PointList(points))
            }
            None => {}
        }
        if let Some(target) = &step.target {
            line.set_target(target);
        }
        match step.failure.clone() {
            Some(Failure::Timeout(message)) => line.timeout = Some(Message(message)),
            Some(Failure::Error(message)) => line.error = Some(Message(message)),
            Some(Failure::Rejected(message)) => line.rejected = Some(Message(message)),
            None => {}
        }
        if !metadata.tags.is_empty() {
            let tags = metadata.tags.iter().cloned();
            line.tags = Some(tags.map(|(name, value)| (name, value.into())).collect());
        }
        line
    }

    fn set_target(&mut self, target: &Target) {
        match target {
            Target::Boxes(boxes) if boxes.len() == 1 => {
                self.target_box = Some(to_corners(&boxes[0]))
            }
            Target::Boxes(boxes) => self.boxes = Some(boxes.iter().map(to_corners).collect()),
            Target::Normalized(rect) => self.normalized_box = Some(to_corners(rect)),
            Target::Polygon(points) => {
                self.polygon = Some(PointList(points.iter().copied().collect()));
            }
            Target::Point(point) => self.target_point = Some(point.to_array()),
            Target::Absent => self.is_target_absent = Some(true),
        }
    }

    /// The keys that have a value.
    pub fn to_object(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => unreachable!("a struct with string keys serializes as an object"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::de::{Error, Visitor, value};

    use super::*;

    /// A deserializer that only records the field names of the struct that it is asked for.
    struct FieldNames<'a>(&'a mut Vec<&'static str>);

    impl<'de> Deserializer<'de> for FieldNames<'_> {
        type Error = value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, value::Error> {
            Err(Error::custom("no data"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, value::Error> {
            self.0.extend(fields);
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    /// Every key of the schema, sorted.
    fn list_keys() -> Vec<&'static str> {
        // These have `skip_deserializing`.
        let mut keys = vec!["image", "image_after", "tags"];
        TraceLine::deserialize(FieldNames(&mut keys)).unwrap_err();
        keys.sort_unstable();
        keys
    }

    #[test]
    fn docs_have_one_row_for_each_key() {
        let docs = include_str!("../../docs/trace-formats.md");
        let section = docs.split("## Other formats").next().unwrap();
        let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
        let mut documented: Vec<_> = rows.map(|(key, _)| key).collect();
        documented.sort_unstable();
        assert_eq!(documented, list_keys());
    }

    #[test]
    fn released_keys_keep_their_names() {
        let released = "id instruction image image_after size reply point space coord_scale \
                        chosen_space model variant task repeat latency_ms episode goal success hit \
                        note marked pending cut_off display elements gesture points executed \
                        executed_normalized box boxes normalized_box polygon truth nowhere timeout \
                        error rejected tags";
        let keys = list_keys();
        for key in released.split(' ') {
            assert!(keys.contains(&key), "missing key `{key}`");
        }
    }
}
