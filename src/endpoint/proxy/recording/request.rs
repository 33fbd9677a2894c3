//! What the recording keeps of a request until its response ends.

use std::{io, sync::Arc, time::Instant};

use super::{
    episodes::EpisodeTracker,
    history::{History, Mark},
    route::Dialect,
    storage::{Screenshot, Storage},
};
use crate::{
    action,
    endpoint::proxy::outline::Outline,
    model::ContentHash,
    protocol::{
        self, MessageItem, RawJson, RawObject, Speaker,
        rules::{self, CallKey, DeclaredTools},
    },
};

/// The fields by which a client tells its end users or its sessions apart.
const SESSION_FIELDS: [&str; 4] = ["user", "safety_identifier", "prompt_cache_key", "stream_id"];

/// What the model was shown. A chained request inherits the parts that it does not send.
#[derive(Clone, Default)]
pub struct ModelInput {
    /// Whether there was an image, even one that is not stored.
    pub has_image: bool,
    pub screenshot: Option<Arc<Screenshot>>,
    /// The latest user text.
    pub instruction: Option<Arc<str>>,
    pub tools: DeclaredTools,
    /// The pointer actions of earlier tool calls, oldest first.
    pub tool_actions: Vec<CallKey>,
}

impl ModelInput {
    pub fn inherit(&mut self, earlier: &Self) {
        if !self.has_image {
            self.has_image = earlier.has_image;
            self.screenshot = earlier.screenshot.clone();
        }
        self.instruction = self.instruction.take().or_else(|| earlier.instruction.clone());
        self.tools.display = self.tools.display.or(earlier.tools.display);
        self.tool_actions.splice(..0, earlier.tool_actions.iter().copied());
    }
}

#[derive(Clone)]
pub struct Request {
    pub dialect: Dialect,
    pub model: Option<String>,
    /// The first user text.
    pub goal: Option<Arc<str>>,
    pub input: ModelInput,
    pub history: History,
    /// The id of the stored response or conversation that it continues.
    pub continued_id: Option<String>,
    pub has_conversation: bool,
    pub is_background: bool,
    /// It is equal for a retry.
    pub hash: ContentHash,
    /// The hash of the agent and its user texts, which is equal for each turn of a stateless agent.
    pub prompt_hash: ContentHash,
    pub start_time: Instant,
}

impl Request {
    /// Reads `body`, and saves its screenshot. Returns `None` if it is no JSON object.
    pub fn read(
        body: &[u8],
        dialect: Dialect,
        path_model: Option<&str>,
        tracker: &EpisodeTracker,
        storage: &mut Storage,
    ) -> io::Result<Option<Self>> {
        let start_time = Instant::now();
        let outline = Outline::new(body);
        let Some(object) = RawObject::parse(&outline.text) else { return Ok(None) };
        let items = protocol::list_items(&object, Speaker::User);
        let model =
            protocol::decode_model_name(&object).as_deref().or(path_model).map(String::from);
        let continued_id = protocol::find_continued_id(&object).map(String::from);
        let zoom_ids = continued_id.as_deref().map_or_default(|id| tracker.get_zoom_ids(id));
        let image = protocol::select_screenshot(&items, zoom_ids);
        let screenshot = image
            .map(|image| storage.save_screenshot(outline.resolve(image)))
            .transpose()?
            .flatten();

        let opening = &items[..items.iter().position(is_model_output).unwrap_or(items.len())];
        let list_user_texts = |items| {
            let texts = list_texts(items, Speaker::User).map(|text| outline.read_text(text));
            texts.filter(|text| !text.is_empty())
        };
        let user_texts: Vec<_> = list_user_texts(&items).collect();
        let text_hashes: Vec<_> = user_texts.iter().map(ContentHash::from_bytes).collect();
        let opening_hash = list_user_texts(opening).next().map(ContentHash::from_bytes);
        let user_id = object.get_object("metadata").and_then(|metadata| metadata.get("user_id"));
        let agent_hash = (SESSION_FIELDS.iter().filter_map(|name| object.get(name)))
            .chain(user_id)
            .chain(list_texts(opening, Speaker::Other))
            .fold(ContentHash::from_bytes(model.as_deref().unwrap_or_default()), |hash, value| {
                hash.combine(value.0)
            });
        // Gemini's SDK sends each chunk of a streamed text back as a message of its own.
        let are_fragments = |first: &MessageItem, second: &MessageItem| {
            dialect == Dialect::GenerateContent && is_model_text(first) && is_model_text(second)
        };
        let marks = items.chunk_by(are_fragments).rev().flat_map(|group| {
            let marks = match group {
                [MessageItem::Image { image, .. }] => {
                    vec![Mark::Image(outline.fingerprint_image(*image))]
                }
                [item] if is_model_output(item) => Mark::list_for_output(item),
                fragments => {
                    let text: String =
                        list_texts(fragments, Speaker::Model).map(RawJson::to_text).collect();
                    Mark::list_for_text(&text)
                }
            };
            marks.into_iter().rev()
        });

        let mut input = ModelInput {
            has_image: image.is_some(),
            screenshot,
            instruction: user_texts.last().map(|text| text.as_str().into()),
            tools: DeclaredTools::default(),
            tool_actions: list_tool_actions(&items),
        };
        input.tools.update(&object);
        let image_path = input.screenshot.as_ref().map_or("", |screenshot| &screenshot.path);
        Ok(Some(Self {
            dialect,
            model,
            goal: user_texts.first().map(|text| text.as_str().into()),
            history: History::new(marks, opening_hash, &text_hashes, agent_hash),
            continued_id,
            has_conversation: object.get("conversation").is_some(),
            is_background: object.get("background") == Some(RawJson("true")),
            hash: agent_hash.combine(&outline.text).combine(image_path),
            prompt_hash: user_texts.iter().fold(agent_hash, ContentHash::combine),
            input,
            start_time,
        }))
    }
}

fn is_model_output(item: &MessageItem) -> bool {
    matches!(item, MessageItem::Call(_)) || is_model_text(item)
}

fn is_model_text(item: &MessageItem) -> bool {
    matches!(item, MessageItem::Text { speaker: Speaker::Model, .. })
}

fn list_texts<'a>(items: &[MessageItem<'a>], author: Speaker) -> impl Iterator<Item = RawJson<'a>> {
    items.iter().filter_map(move |item| match item {
        MessageItem::Text { speaker, text } if *speaker == author => Some(*text),
        _ => None,
    })
}

fn list_tool_actions(items: &[MessageItem]) -> Vec<CallKey> {
    let mut keys = Vec::new();
    for item in items {
        if let MessageItem::Call(call) = item {
            let actions = action::parse_all(&call.to_text(), None).unwrap_or_default();
            keys.extend(rules::list_tool_actions(&actions));
        }
    }
    keys
}
