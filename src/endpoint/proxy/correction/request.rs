//! Reads the screenshot size of a request, and restores the model's own numbers in its history.

use std::collections::{BTreeMap, HashMap};

use super::{
    CapturedRequest, CorrectionFailure, Corrector,
    history::{Position, Record, Turn, compute_hash},
    value::{ModelValue, ParsedValue},
    walk::{Entry, list_request_entries},
};
use crate::{
    action::{ActionFilter, ActionFormat, ParseBudget, TextEdit, apply_edits},
    endpoint::proxy::outline::Outline,
    geometry::Size,
    protocol::{RawJson, RawObject, Speaker, find_continued_id, find_latest_screenshot},
    support::ImageHeader,
};

/// A request to a model has one of these fields.
const INPUT_FIELDS: [&str; 4] = ["messages", "contents", "input", "prompt"];
/// Routes that accept those fields, and generate no output.
const NON_GENERATING_SUFFIXES: [&str; 5] =
    ["/embeddings", "/embed", "/count_tokens", "/input_tokens", ":countTokens"];
/// Collections whose members are stored responses.
const RESPONSE_COLLECTIONS: [&str; 2] = ["/responses", "/interactions"];

/// What a response inherits from its request.
#[derive(Clone, Debug)]
pub(super) struct RequestContext {
    pub screenshot_size: Result<Size, CorrectionFailure>,
    pub action_format: Option<&'static ActionFormat>,
    pub text_filter: ActionFilter,
    pub turn: Turn,
}

impl RequestContext {
    pub fn from_failure(failure: CorrectionFailure) -> Self {
        Self {
            screenshot_size: Err(failure),
            action_format: None,
            text_filter: ActionFilter::All,
            turn: Turn::default(),
        }
    }
}

/// What correcting a response needs to know of its request.
#[derive(Default)]
pub struct PreparedRequest {
    /// `None` if the request is not to a model.
    pub(super) context: Option<RequestContext>,
    /// The number of values in the history with each key.
    pub(super) occurrence_counts: HashMap<u64, usize>,
    restored_body: Option<Vec<u8>>,
}

impl PreparedRequest {
    /// The request with the model's own numbers in its history, if that differs from the agent's.
    pub fn take_restored_body(&mut self) -> Option<Vec<u8>> {
        self.restored_body.take()
    }

    pub(super) fn from_context(context: RequestContext) -> Self {
        Self { context: Some(context), ..Self::default() }
    }

    pub(super) fn read(corrector: &Corrector, request: CapturedRequest) -> Self {
        if let Some(id) = find_fetched_id(request.path).filter(|_| request.body.is_empty()) {
            let unknown = RequestContext::from_failure(CorrectionFailure::MissingScreenshot);
            return Self::from_context(corrector.find_context(id).unwrap_or(unknown));
        }
        if !request.body.trim_ascii_start().starts_with(b"{") {
            return Self::default();
        }
        let body = str::from_utf8(request.body).unwrap_or_default();
        let outline = Outline::new(body.as_bytes());
        let Some(object) = RawObject::parse(&outline.text) else {
            return corrector.prepare_unreadable_request();
        };
        let continued_id = find_continued_id(&object);
        if continued_id.is_none() && object.get_first(&INPUT_FIELDS).is_none() {
            return Self::default();
        }

        let predecessor = continued_id.as_ref().and_then(|id| corrector.find_context(id));
        let entries = list_request_entries(&object);
        let conversation_hash = match &predecessor {
            Some(predecessor) => predecessor.turn.conversation_hash,
            None => hash_conversation(&entries),
        };
        let model = object.get_str("model");
        let action_format = ActionFormat::for_model(model.as_deref().unwrap_or(request.path));
        let outputs = Outputs::collect(&entries, &outline, conversation_hash, action_format);
        if continued_id.is_none() && !entries.iter().any(is_output) {
            corrector.lock_state().history.start_conversation(conversation_hash);
        }
        let has_tools = object.get("tools").is_some_and(|tools| !tools.to_items().is_empty());
        let context = RequestContext {
            screenshot_size: read_screenshot_size(&object, &outline, predecessor),
            action_format,
            text_filter: if has_tools { ActionFilter::Structured } else { ActionFilter::All },
            turn: outputs.next_turn,
        };
        // A response id is immutable, whereas a conversation id refers to its latest turn.
        if let Some(id) = continued_id.filter(|_| object.get("conversation").is_some()) {
            corrector.store_context(&id, &context);
        }

        let mut edits = outputs.restore_values(corrector, &outline.text);
        for TextEdit { range, .. } in &mut edits {
            *range = outline.find_body_offset(range.start)..outline.find_body_offset(range.end);
        }
        let is_generating =
            !NON_GENERATING_SUFFIXES.iter().any(|suffix| request.path.ends_with(suffix));
        Self {
            context: is_generating.then_some(context),
            occurrence_counts: (outputs.by_key.iter())
                .map(|(key, occurrences)| (*key, occurrences.len()))
                .collect(),
            restored_body: (!edits.is_empty()).then(|| apply_edits(body, &edits).into_bytes()),
        }
    }
}

/// The id in a `path` such as `/v1/responses/ID`.
fn find_fetched_id(path: &str) -> Option<&str> {
    let (collection, id) = path.trim_suffix("/cancel").rsplit_once('/')?;
    RESPONSE_COLLECTIONS.iter().any(|suffix| collection.ends_with(suffix)).then_some(id)
}

fn read_screenshot_size(
    request: &RawObject,
    outline: &Outline,
    predecessor: Option<RequestContext>,
) -> Result<Size, CorrectionFailure> {
    let Some(screenshot) = find_latest_screenshot(request) else {
        return predecessor.ok_or(CorrectionFailure::MissingScreenshot)?.screenshot_size;
    };
    let screenshot = RawJson(str::from_utf8(outline.resolve(screenshot)).unwrap_or_default());
    let source = screenshot.to_str().ok_or(CorrectionFailure::RemoteScreenshot)?;
    match ImageHeader::from_base64(&source) {
        Ok(header) => Ok(header.size),
        Err(_) if source.contains("://") => Err(CorrectionFailure::RemoteScreenshot),
        Err(error) => Err(CorrectionFailure::UnreadableScreenshot(error.to_string())),
    }
}

fn is_output(entry: &Entry) -> bool {
    matches!(entry, Entry::Output(_))
}

fn hash_conversation(entries: &[Entry]) -> u64 {
    let first_inputs = entries.iter().take_while(|entry| !is_output(entry));
    first_inputs.fold(0, |hash, entry| match entry {
        Entry::InputText(Speaker::User, text) => compute_hash((hash, text.to_text())),
        _ => hash,
    })
}

/// A value with points in the history of a request.
struct Occurrence<'a> {
    value: &'a ModelValue<'a>,
    parsed: ParsedValue,
    position: Position,
}

impl Occurrence<'_> {
    /// The edits of `body` that restore `record`, if they give exactly the model's points.
    fn restore_literals(
        &self,
        record: &Record,
        body: &str,
        budget: &mut ParseBudget,
    ) -> Option<Vec<TextEdit>> {
        let actions = &self.parsed.actions;
        let edits = actions.replace_literals(&record.original_literals, budget).ok()?;
        let restored_key = self.value.compute_key(&actions.parse_edited(&edits).ok()?);
        (restored_key == record.original_key)
            .then(|| self.value.locate_edits(body, self.parsed.map_edits(edits)))
    }
}

/// The model's outputs in the history of a request.
struct Outputs<'a> {
    by_key: BTreeMap<u64, Vec<Occurrence<'a>>>,
    /// The turn that the response will answer.
    next_turn: Turn,
}

impl<'a> Outputs<'a> {
    fn collect(
        entries: &'a [Entry<'a>],
        outline: &Outline,
        conversation_hash: u64,
        format: Option<&'static ActionFormat>,
    ) -> Self {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        let mut turn = Turn { conversation_hash, input_hash: 0 };
        for run in entries.chunk_by(|left, right| is_output(left) == is_output(right)) {
            if !run.iter().any(is_output) {
                turn.input_hash = run.iter().fold(0, |hash, entry| match entry {
                    Entry::InputText(_, text) => compute_hash((hash, text.to_text())),
                    Entry::Image(image) => compute_hash((hash, outline.fingerprint_image(*image))),
                    Entry::Output(_) => hash,
                });
            }
            for entry in run {
                if let Entry::Output(value) = entry
                    && let Ok(Some(parsed)) = value.parse_actions(format, ActionFilter::All)
                {
                    let occurrences = by_key.entry(value.compute_key(&parsed.actions)).or_default();
                    let call_id_hash = value.header.call_id.as_ref().map(compute_hash);
                    let position = Position { call_id_hash, turn, ordinal: occurrences.len() };
                    occurrences.push(Occurrence { value, parsed, position });
                }
            }
        }
        Self { by_key, next_turn: turn }
    }

    /// The edits of `body` that restore each value that was rewritten.
    fn restore_values(&self, corrector: &Corrector, body: &str) -> Vec<TextEdit> {
        let mut budget = ParseBudget::default();
        let mut edits = Vec::new();
        for (key, occurrences) in &self.by_key {
            let positions: Vec<_> =
                occurrences.iter().map(|occurrence| occurrence.position).collect();
            let records = corrector.lock_state().history.match_records(*key, &positions);
            for (occurrence, record) in occurrences.iter().zip(records) {
                let Some(record) = record else { continue };
                match occurrence.restore_literals(&record, body, &mut budget) {
                    Some(value_edits) => edits.extend(value_edits),
                    None => tracing::warn!("cannot restore the coordinates of an earlier action"),
                }
            }
        }
        edits
    }
}
