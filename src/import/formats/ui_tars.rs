//! `from` and `value` turns as UI-TARS-desktop stores them: a session, or a list of its turns.

use std::sync::Arc;

use super::{Format, Reader, RecordReader, start};
use crate::{
    geometry::{Image, Point, Points, Size},
    import::{
        context::Context,
        episode_file::Role,
        error::RecordError,
        json::{RawJson, RawObject},
    },
    model::{Diagnostic, Episode, Executed, SourceFormat},
    support::{ImageHeader, ImageSource},
};

pub const FORMAT: Format = Format {
    id: SourceFormat::UiTarsDesktop,
    reader: Reader::Sequence { recognize, start: start::<SessionReader>, spans_files: false },
    companions: &[],
};

const TURN_LIST_FIELDS: [&str; 2] = ["conversations", "messages"];
/// The fields that the turns of a training sample do not have.
const SESSION_TURN_FIELDS: [&str; 4] =
    ["timing", "screenshotbase64", "screenshotcontext", "predictionparsed"];
/// The field in which an operator's log wraps a turn.
const TURN_WRAPPER: &str = "conversation";
const IMAGE_MARKER: &str = "<image>";

fn recognize(record: &RawObject) -> bool {
    // A lone model turn is an excerpt, which an export writes beside the whole session.
    let starts_turn_list = is_turn(record) && record.get_str("from").as_deref() == Some("human");
    if starts_turn_list || record.get_object(TURN_WRAPPER).is_some_and(|turn| is_turn(&turn)) {
        return true;
    }
    let turns = record.get_first(&TURN_LIST_FIELDS).map_or_default(RawJson::to_objects);
    let is_sample = ["conversations", "image", "images"].iter().any(|name| record.contains(name));
    turns
        .iter()
        .filter(|turn| is_turn(turn))
        .any(|turn| !is_sample || SESSION_TURN_FIELDS.iter().any(|name| turn.contains(name)))
}

fn is_turn(object: &RawObject) -> bool {
    object.contains("value") && matches!(object.get_str("from").as_deref(), Some("human" | "gpt"))
}

/// The last screenshot that the model saw.
struct Screenshot {
    source: Option<ImageSource>,
    header: Option<ImageHeader>,
}

/// The state of one episode.
#[derive(Default)]
struct Session {
    name: String,
    model: Option<String>,
    goal: Option<String>,
    /// The user's last message.
    instruction: Option<String>,
    screenshot: Option<Screenshot>,
    size: Option<Size>,
    /// The number of model turns so far.
    turn_count: u32,
    /// Created with the first step, when the goal is known.
    episode: Option<Arc<Episode>>,
}

#[derive(Default)]
struct SessionReader {
    session: Option<Session>,
    session_count: usize,
}

impl RecordReader for SessionReader {
    fn read_record(
        &mut self,
        record: &RawObject,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let turns = record.get_first(&TURN_LIST_FIELDS);
        if turns.is_some() {
            self.finish_session(context);
        }
        let session = self.session.get_or_insert_with(|| {
            self.session_count += 1;
            let file_stem = context.source.file_stem().unwrap_or_default().to_string_lossy();
            Session {
                name: format!("{file_stem} {}", self.session_count),
                model: record.get_string("modelname"),
                goal: record.get_string("instruction"),
                ..Session::default()
            }
        });
        match turns {
            Some(turns) => {
                context.read_items(record, turns, |turn, context| session.read_turn(turn, context));
                Ok(())
            }
            None => {
                let wrapped_turn = record.get_object(TURN_WRAPPER);
                session.read_turn(wrapped_turn.as_ref().unwrap_or(record), context)
            }
        }
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.finish_session(context);
        Ok(())
    }
}

impl SessionReader {
    fn finish_session(&mut self, context: &mut Context) {
        if let Some(session) = self.session.take().filter(|session| session.episode.is_none()) {
            context.report_episode_without_clicks(&session.create_episode());
        }
    }
}

impl Session {
    fn create_episode(&self) -> Episode {
        Episode { name: self.name.clone(), goal: self.goal.clone(), success: None }
    }

    fn read_turn(&mut self, turn: &RawObject, context: &mut Context) -> Result<(), RecordError> {
        let role = Role::read(turn, &["from"])?;
        let text = turn.get_text("value").unwrap_or_default();
        let size = turn.get("screenshotcontext").and_then(|json| json.get_path(&["size"]));
        self.size = size.and_then(|size| size.parse_size("size").ok()).or(self.size);
        if role == Role::Model {
            return self.read_model_turn(turn, &text, context);
        }
        if let Some(data) = turn.get("screenshotbase64") {
            self.screenshot = Some(Screenshot {
                source: context.locate_embedded_image(data),
                header: ImageHeader::from_base64(data.0).ok(),
            });
        } else if text.contains(IMAGE_MARKER) {
            self.screenshot = None;
        }
        let message = text.replace(IMAGE_MARKER, "");
        if role == Role::User && !message.trim().is_empty() {
            self.goal.get_or_insert_with(|| message.trim().into());
            self.instruction = Some(message.trim().into());
        }
        Ok(())
    }

    fn read_model_turn(
        &mut self,
        turn: &RawObject,
        response: &str,
        context: &mut Context,
    ) -> Result<(), RecordError> {
        let parsed_actions = turn.get_objects("predictionparsed");
        let mut inputs =
            parsed_actions.iter().filter_map(|action| action.get_object("action_inputs"));
        self.turn_count += 1;
        for call in context.parse_calls(response)? {
            if self.episode.is_none() {
                self.episode = Some(Arc::new(self.create_episode()));
            }
            let mut step = context.create_step(|origin| {
                origin.model.clone_from(&self.model);
                origin.episode.clone_from(&self.episode);
            });
            step.size = self.size;
            if let Some(screenshot) = &self.screenshot {
                step.image.clone_from(&screenshot.source);
                if let Some(header) = screenshot.header {
                    step.apply_image_header(header);
                }
            }
            if !call.action.points.is_empty() {
                let points = step
                    .size
                    .and_then(|size| inputs.find_map(|inputs| read_executed_points(&inputs, size)));
                step.executed = points.map(Executed::Pixels);
            }
            step.set_call(call);
            step.instruction = self
                .instruction
                .clone()
                .filter(|_| step.is_counted && self.instruction != self.goal);
            step.response = Some(response.into());
            step.metadata_mut().action_number = Some(self.turn_count);
            step.metadata_mut().latency_ms =
                turn.get_object("timing").and_then(|timing| timing.get_f64("cost"));
            context.push_step(step, turn.json());
        }
        Ok(())
    }
}

/// The centers of the boxes that the operator was given, which are fractions of `size`.
fn read_executed_points(inputs: &RawObject, size: Size) -> Option<Points<Image>> {
    let [width, height] = size.to_f64_array();
    let centers = ["start_box", "end_box"].into_iter().filter_map(|name| {
        let [x1, y1, x2, y2] = inputs.get(name)?.to_array()?;
        Some(Point::new(x1.midpoint(x2) * width, y1.midpoint(y2) * height))
    });
    Some(centers.collect::<Points<_>>()).filter(|points| !points.is_empty())
}
