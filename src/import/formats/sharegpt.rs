//! ShareGPT and LLaMA-Factory rows: independent conversations, each with its images.
//!
//! Each pointer action becomes a table row, so that its `bbox` is resolved as any table's is.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Format, Reader, RecordReader, start};
use crate::{
    action::{self, Action},
    import::{
        context::Context,
        episode_file::Role,
        error::RecordError,
        json::{RawJson, RawObject},
        table::TableReader,
    },
    model::{Diagnostic, Episode, SourceFormat},
    support::RawRecord,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::ShareGpt,
    reader: Reader::Sequence { recognize, start: start::<SampleReader>, spans_files: false },
    companions: &[],
};

const TURN_LIST_FIELDS: [&str; 3] = ["conversations", "conversation", "messages"];
const IMAGE_FIELDS: [&str; 4] = ["images", "image", "image_path", "img_path"];
const SIZE_FIELDS: [&str; 4] = ["image_size", "img_size", "size", "resolution"];
const BOX_FIELDS: [&str; 4] = ["bbox", "gt_bbox", "bbox_gt", "target_bbox"];
/// A row with one of these fields has its click outside the conversation.
const CLICK_FIELDS: [&str; 4] = ["reply", "point", "executed", "gesture"];
const PREDICTION_PREFIX: &str = "pred";
const IMAGE_MARKER: &str = "<image>";

fn recognize(row: &RawObject) -> bool {
    let has_click_field = (row.fields.iter())
        .any(|(name, _)| CLICK_FIELDS.contains(&&**name) || name.starts_with(PREDICTION_PREFIX));
    let messages = row.get_first(&TURN_LIST_FIELDS).map_or_default(RawJson::to_objects);
    let Some(first) = messages.first().filter(|_| !has_click_field) else { return false };
    // Without an image of its own, a row of `role` and `content` messages is an API log.
    let has_image = || {
        row.get_first(&IMAGE_FIELDS).is_some()
            || (messages.iter().flat_map(|message| message.get_objects("content")))
                .any(|part| part.type_name() == "image" && part.get_str("image").is_some())
    };
    first.contains("from") && first.contains("value") || first.contains("role") && has_image()
}

struct Turn<'a> {
    role: Role,
    text: String,
    /// The turn's images in order. `None` stands for the next image of the row's list.
    images: Vec<Option<RawJson<'a>>>,
    /// The box that the turn itself states.
    target: Option<RawJson<'a>>,
}

impl<'a> Turn<'a> {
    fn parse(json: RawJson<'a>) -> Result<Self, RecordError> {
        let message = json.to_object().ok_or_else(|| json.to_error("turn", "an object"))?;
        let role = Role::read(&message, &["role", "from"])?;
        let target = read_box(&message)?;
        let mut turn = Self { role, text: String::new(), images: Vec::new(), target };
        if let Some(content) = message.get_first(&["value", "content"]) {
            turn.add_content(content);
        }
        for call in message.get_objects("tool_calls") {
            let function = call.get_object("function").unwrap_or(call);
            let name = function.get_text("name").unwrap_or_default();
            let arguments = function.get_text("arguments").unwrap_or("{}".into());
            turn.add_text(&action::format_tool_call(&name, &arguments));
        }
        Ok(turn)
    }

    fn add_content(&mut self, content: RawJson<'a>) {
        let parts = content.to_objects();
        if !parts.iter().any(|part| part.contains("type")) {
            return self.add_text(&content.to_text());
        }
        for part in parts {
            if part.type_name().starts_with("image") {
                let image = part.get_first(&["image", "image_url", "path", "url"]);
                self.images.push(image.map(|image| image.get_path(&["url"]).unwrap_or(image)));
            } else if let Some(text) = part.get_text("text") {
                self.add_text(&text);
            }
        }
    }

    fn add_text(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        if self.role == Role::Model {
            self.text.push_str(text);
        } else {
            self.images.extend(text.matches(IMAGE_MARKER).map(|_| None));
            self.text.push_str(text.replace(IMAGE_MARKER, "").trim());
        }
    }
}

/// A model turn, and the input that it responds to.
struct Exchange<'t, 'a> {
    instruction: Option<&'t str>,
    image: Option<RawJson<'a>>,
    /// `None` if the conversation ends before the model's turn.
    response: Option<&'t str>,
    target: Option<RawJson<'a>>,
}

/// The box of a row or a turn. An empty list means that it has none.
fn read_box<'a>(object: &RawObject<'a>) -> Result<Option<RawJson<'a>>, RecordError> {
    let Some(json) = object.get_first(&BOX_FIELDS) else { return Ok(None) };
    let numbers =
        json.to_numbers().ok_or_else(|| json.to_error("bbox", "a list of four numbers"))?;
    Ok((!numbers.is_empty()).then_some(json))
}

/// The images that `row` lists. A Hugging Face dataset stores each as `{bytes, path}`.
fn list_images<'a>(row: &RawObject<'a>) -> Vec<RawJson<'a>> {
    let Some(json) = row.get_first(&IMAGE_FIELDS) else { return Vec::new() };
    let images = if json.0.starts_with('[') { json.to_items() } else { vec![json] };
    images.into_iter().map(|image| image.get_path(&["path"]).unwrap_or(image)).collect()
}

/// Pairs each model turn with the last image and the last user text before it.
fn list_exchanges<'t, 'a>(
    turns: &'t [Turn<'a>],
    images: &[RawJson<'a>],
) -> Result<Vec<Exchange<'t, 'a>>, RecordError> {
    let markers = turns.iter().flat_map(|turn| &turn.images).filter(|image| image.is_none());
    let marker_count = markers.count();
    if images.len() > 1 && marker_count != images.len() {
        return Err(RecordError::InvalidValue {
            field: "images".into(),
            message: format!(
                "expected one {IMAGE_MARKER} marker for each of {} images, got {marker_count}",
                images.len()
            ),
        });
    }
    let mut listed_images = images.iter().copied().cycle();
    let mut image = images.first().copied().filter(|_| images.len() == 1);
    let mut instruction = None;
    let mut exchanges = Vec::new();
    for turn in turns {
        for turn_image in &turn.images {
            image = turn_image.or_else(|| listed_images.next());
        }
        match turn.role {
            Role::User if !turn.text.is_empty() => instruction = Some(turn.text.trim()),
            Role::Model => {
                exchanges.push(Exchange {
                    instruction,
                    image,
                    response: Some(&turn.text),
                    target: turn.target,
                });
            }
            Role::User | Role::Other => {}
        }
    }
    if turns.last().is_none_or(|turn| turn.role == Role::User) {
        exchanges.push(Exchange { instruction, image, response: None, target: None });
    }
    Ok(exchanges)
}

/// The cells of a table row, as JSON text under native trace keys.
#[derive(Clone, Default)]
struct Cells<'a>(Vec<(&'static str, Cow<'a, str>)>);

impl<'a> Cells<'a> {
    /// Borrows `json`, so that an embedded image keeps its position in the file.
    fn add_raw(&mut self, key: &'static str, json: Option<RawJson<'a>>) {
        self.0.extend(json.map(|json| (key, json.0.into())));
    }

    fn add_value(&mut self, key: &'static str, value: impl Into<Value>) {
        let value = Some(value.into()).filter(|value| !value.is_null());
        self.0.extend(value.map(|value| (key, value.to_string().into())));
    }

    fn to_object(&self) -> RawObject<'_> {
        let fields = self.0.iter().map(|(key, json)| (Cow::Borrowed(*key), RawJson(json)));
        RawObject { fields: fields.collect(), ..RawObject::default() }
    }
}

#[derive(Default)]
struct SampleReader {
    table: TableReader,
}

impl RecordReader for SampleReader {
    fn read_record(&mut self, row: &RawObject, context: &mut Context) -> Result<(), RecordError> {
        let list = row.get_first(&TURN_LIST_FIELDS);
        let list = list.ok_or(RecordError::MissingField(TURN_LIST_FIELDS[0]))?;
        let turns = list.to_items().into_iter().map(Turn::parse).collect::<Result<Vec<_>, _>>()?;
        let mut exchanges = list_exchanges(&turns, &list_images(row))?;
        // Inference tools write the model's answer beside the prompt.
        let separate_response = row.get_str("response");
        if let Some((exchange, response)) = exchanges.last_mut().zip(separate_response.as_deref()) {
            exchange.response = Some(response);
        }
        if let Some(exchange) = exchanges.last_mut() {
            exchange.target = exchange.target.or(read_box(row)?);
        }
        let episode = create_episode(row, &exchanges, context);
        let mut row_cells = read_row_cells(row);
        // Turns about one image are separate questions, and turns on several are a trajectory.
        if exchanges.iter().any(|exchange| exchange.image != exchanges[0].image) {
            row_cells.add_value("episode", episode.name.as_str());
            row_cells.add_value("goal", episode.goal.as_deref());
        }
        let mut has_steps = false;
        for exchange in &exchanges {
            for cells in list_step_cells(&row_cells, exchange, context)? {
                let record = context.span(row.json()).map_or(RawRecord::None, RawRecord::Span);
                self.table.read_row(&cells.to_object(), record, context)?;
                has_steps = true;
            }
        }
        if !has_steps {
            context.report_episode_without_clicks(&episode);
        }
        Ok(())
    }

    fn flush(&mut self, context: &mut Context) -> Result<(), Diagnostic> {
        self.table.flush(context)
    }

    fn is_stateless(&self) -> bool {
        self.table.is_stateless()
    }
}

fn create_episode(row: &RawObject, exchanges: &[Exchange], context: &Context) -> Episode {
    let offset = context.span(row.json()).unwrap_or_default().start;
    let name = row.get_string("id");
    Episode {
        name: name.unwrap_or_else(|| format!("line {}, byte {offset}", context.line)),
        goal: exchanges.iter().find_map(|exchange| exchange.instruction).map(Into::into),
        success: None,
    }
}

/// The cells that every step of `row` shares.
fn read_row_cells<'a>(row: &RawObject<'a>) -> Cells<'a> {
    let mut cells = Cells::default();
    for key in ["id", "model", "space", "coord_scale"] {
        cells.add_raw(key, row.get(key));
    }
    if let Some(size) = row.get_first(&SIZE_FIELDS) {
        cells.add_raw("size", Some(size));
    } else if let Some(size) =
        row.get_size("width", "height").or(row.get_size("image_width", "image_height"))
    {
        cells.add_value("size", [size.width(), size.height()]);
    }
    cells
}

/// One table row for each pointer action of `exchange`. With a target there is exactly one, for
/// the primary action, even if the response has no point.
fn list_step_cells<'a>(
    row_cells: &Cells<'a>,
    exchange: &Exchange<'_, 'a>,
    context: &Context,
) -> Result<Vec<Cells<'a>>, RecordError> {
    let mut cells = row_cells.clone();
    cells.add_value("instruction", exchange.instruction);
    cells.add_raw("image", exchange.image);
    cells.add_value("reply", exchange.response);
    if exchange.target.is_some() {
        cells.add_raw("bbox", exchange.target);
        return Ok(vec![cells]);
    }
    let actions = context.parse_actions(exchange.response.unwrap_or_default())?;
    if actions.len() == 1 {
        return Ok(vec![cells]);
    }
    let select_action = |action: Action| {
        let mut cells = cells.clone();
        let points = action.points.iter().map(|point| json!(point.to_array()));
        cells.add_value("gesture", action.gesture.name());
        cells.add_value("points", points.collect::<Value>());
        cells
    };
    Ok(actions.into_iter().map(select_action).collect())
}
