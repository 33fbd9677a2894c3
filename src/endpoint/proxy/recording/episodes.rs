//! Assigns each exchange to an episode.
//!
//! A request continues the response that it names, or that its history ends with. One that continues
//! nothing is an *opening*: a turn of a stateless agent, or the start of a conversation. Only a later
//! request tells which, so openings with one prompt share an episode until one of them is continued.

use std::{io, num::NonZeroUsize, sync::Arc};

use lru::LruCache;

use super::{
    history::{History, Mark},
    lines::Exchange,
    request::{ModelInput, Request},
    storage::{EpisodeFile, Line, Storage},
};
use crate::{model::ContentHash, support::redaction};

/// The number of turns, and of episodes, that can still be continued.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// The number of tool actions that a chained request inherits.
const MAX_TOOL_ACTION_COUNT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TurnId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct EpisodeKey(u64);

#[derive(Default)]
struct EpisodeState {
    goal: Option<Arc<str>>,
    /// It is created with the first action.
    file: Option<EpisodeFile>,
    action_count: u64,
    /// The [`Request::prompt_hash`] of the openings that it accepts.
    prompt_hash: Option<ContentHash>,
}

/// Where the lines of a turn are.
#[derive(Clone, Copy)]
struct Position {
    episode_key: EpisodeKey,
    /// `None` if the turn has no lines.
    action_number: Option<u64>,
    /// Whether the episode may hold the openings of other conversations.
    is_provisional: bool,
}

/// One recorded exchange.
struct Turn {
    position: Position,
    parent_id: Option<TurnId>,
    is_continued: bool,
    /// The hash of its request, if the response was interrupted.
    retry_hash: Option<ContentHash>,
    /// With the marks of its response.
    history: History,
    output_marks: Vec<Mark>,
    stored: Option<StoredTurn>,
}

/// What the server keeps for a chained request.
struct StoredTurn {
    /// The ids of the response and its conversation.
    ids: Vec<String>,
    input: ModelInput,
    zoom_ids: Vec<String>,
}

/// How a request relates to the recorded turns.
#[derive(Clone, Copy)]
pub struct Lineage {
    parent_id: Option<TurnId>,
    /// The interrupted turn whose request it repeats.
    retried_id: Option<TurnId>,
}

pub struct EpisodeTracker {
    turns: LruCache<TurnId, Turn>,
    episodes: LruCache<EpisodeKey, EpisodeState>,
    last_id: u64,
}

impl EpisodeTracker {
    pub fn new() -> Self {
        Self { turns: LruCache::new(CAPACITY), episodes: LruCache::new(CAPACITY), last_id: 0 }
    }

    /// The ids of the zoom calls in the stored response or conversation `id`.
    pub fn get_zoom_ids(&self, id: &str) -> &[String] {
        let stored = self.find_stored_turn(id).and_then(|id| self.turns.peek(&id)?.stored.as_ref());
        stored.map_or_default(|stored| stored.zoom_ids.as_slice())
    }

    /// Finds the lineage of `request`, and adds what it inherits to its input.
    pub fn resolve_request(&self, request: &mut Request) -> Lineage {
        let mut turns = self.turns.iter();
        let retried =
            turns.find(|(_, turn)| turn.retry_hash == Some(request.hash) && !turn.is_continued);
        let parent_id = match (retried, &request.continued_id) {
            (Some((_, turn)), _) => turn.parent_id,
            (None, Some(id)) => self.find_stored_turn(id),
            (None, None) => self.find_turn_in_history(&request.history),
        };
        if request.continued_id.is_some()
            && let Some(stored) = parent_id.and_then(|id| self.turns.peek(&id)?.stored.as_ref())
        {
            request.input.inherit(&stored.input);
        }
        Lineage { parent_id, retried_id: retried.map(|(id, _)| *id) }
    }

    fn find_stored_turn(&self, id: &str) -> Option<TurnId> {
        let has_id = |turn: &Turn| {
            turn.stored.iter().flat_map(|stored| &stored.ids).any(|other| other == id)
        };
        self.turns.iter().find(|(_, turn)| has_id(turn)).map(|(id, _)| *id)
    }

    /// An agent can add outputs of its own, so earlier ones are tried if the last is unknown.
    fn find_turn_in_history(&self, history: &History) -> Option<TurnId> {
        let mut outputs =
            history.marks.iter().enumerate().rev().filter(|(_, mark)| mark.identifies_output());
        outputs.find_map(|(index, mark)| {
            let candidates = self.turns.iter().filter(|(_, turn)| turn.output_marks.contains(mark));
            let similarities = candidates.filter_map(|(id, turn)| {
                Some((*id, history.compare(index, &turn.history, !turn.is_continued)?))
            });
            similarities.max_by_key(|(_, similarity)| *similarity).map(|(id, _)| id)
        })
    }

    /// Writes the lines of `exchange` to its episode, and returns their number.
    pub fn record(
        &mut self,
        exchange: &Exchange,
        lineage: Lineage,
        storage: &mut Storage,
    ) -> io::Result<usize> {
        let Exchange { request, response, output, .. } = exchange;
        let lines = exchange.build_lines();
        let line_count = lines.len();
        let is_interrupted = response.ending.is_interrupted();
        if is_interrupted && lines.is_empty() {
            return Ok(0);
        }
        let retried = lineage.retried_id.and_then(|id| self.turns.pop(&id));
        let mut position =
            match retried.filter(|turn| self.episodes.contains(&turn.position.episode_key)) {
                Some(turn) => turn.position,
                None => self.select_episode(request, lineage.parent_id, storage)?,
            };
        let episode = self.episodes.get_or_insert_mut(position.episode_key, EpisodeState::default);
        if episode.file.is_none() && episode.goal.is_none() {
            episode.goal = request.goal.clone();
        }
        match position.action_number {
            Some(number) if !lines.is_empty() => episode.replace_turn(number, lines)?,
            None if !lines.is_empty() => {
                position.action_number = Some(episode.append_turn(lines, storage)?)
            }
            _ => {}
        }
        if output.has_finish() {
            episode.prompt_hash = None;
        }
        if let Some(parent) = lineage.parent_id.and_then(|id| self.turns.peek_mut(&id)) {
            parent.is_continued |= !is_interrupted;
        }
        let mut history = request.history.clone();
        history.marks.extend(&output.marks);
        let turn = Turn {
            position,
            parent_id: lineage.parent_id,
            is_continued: false,
            retry_hash: is_interrupted.then_some(request.hash),
            history,
            output_marks: output.marks.clone(),
            stored: request.dialect.has_stored_responses().then(|| StoredTurn::new(exchange)),
        };
        self.last_id += 1;
        self.turns.put(TurnId(self.last_id), turn);
        Ok(line_count)
    }

    fn select_episode(
        &mut self,
        request: &Request,
        parent_id: Option<TurnId>,
        storage: &mut Storage,
    ) -> io::Result<Position> {
        let parent = parent_id.and_then(|id| Some((id, self.turns.peek(&id)?)));
        let is_provisional = parent.is_none() && request.continued_id.is_none();
        let episode_key = match parent {
            // A fork.
            Some((_, parent)) if parent.is_continued => {
                self.create_sibling(parent.position.episode_key)
            }
            Some((id, parent)) if parent.position.is_provisional => {
                self.detach_opening(id, parent.position, storage)?
            }
            Some((_, parent)) => parent.position.episode_key,
            None => {
                let prompt_hash = is_provisional.then_some(request.prompt_hash);
                let existing = (self.episodes.iter())
                    .find(|(_, episode)| is_provisional && episode.prompt_hash == prompt_hash);
                match existing {
                    Some((key, _)) => *key,
                    None => {
                        self.add_episode(EpisodeState { prompt_hash, ..EpisodeState::default() })
                    }
                }
            }
        };
        Ok(Position { episode_key, action_number: None, is_provisional })
    }

    fn add_episode(&mut self, episode: EpisodeState) -> EpisodeKey {
        self.last_id += 1;
        self.episodes.put(EpisodeKey(self.last_id), episode);
        EpisodeKey(self.last_id)
    }

    /// Creates an episode with the goal of the episode `key`.
    fn create_sibling(&mut self, key: EpisodeKey) -> EpisodeKey {
        let goal = self.episodes.peek(&key).and_then(|episode| episode.goal.clone());
        self.add_episode(EpisodeState { goal, ..EpisodeState::default() })
    }

    /// Gives the opening `turn_id` at `position` an episode of its own, and returns that.
    fn detach_opening(
        &mut self,
        turn_id: TurnId,
        position: Position,
        storage: &mut Storage,
    ) -> io::Result<EpisodeKey> {
        let episode_key =
            match (self.episodes.get_mut(&position.episode_key), position.action_number) {
                (Some(shared), Some(_)) if shared.action_count == 1 => {
                    shared.prompt_hash = None;
                    position.episode_key
                }
                (Some(shared), Some(number)) => {
                    let detached = shared.extract_turn(number, storage)?;
                    for (_, Turn { position: other, .. }) in &mut self.turns {
                        if other.episode_key == position.episode_key {
                            other.action_number =
                                other.action_number.map(|other| other - u64::from(other > number));
                        }
                    }
                    self.add_episode(detached)
                }
                _ => self.create_sibling(position.episode_key),
            };
        if let Some(turn) = self.turns.peek_mut(&turn_id) {
            turn.position = Position {
                episode_key,
                action_number: position.action_number.map(|_| 1),
                is_provisional: false,
            };
        }
        Ok(episode_key)
    }
}

impl StoredTurn {
    fn new(Exchange { request, response, output, .. }: &Exchange) -> Self {
        let conversation_id = request.continued_id.iter().filter(|_| request.has_conversation);
        let mut input = request.input.clone();
        let tool_actions = input.tool_actions.iter().chain(&output.tool_actions).copied();
        input.tool_actions = tool_actions.rev().take(MAX_TOOL_ACTION_COUNT).collect();
        input.tool_actions.reverse();
        Self {
            ids: response.id.iter().chain(conversation_id).cloned().collect(),
            input,
            zoom_ids: output.zoom_ids.clone(),
        }
    }
}

impl EpisodeState {
    /// Returns the action number of `lines`.
    fn append_turn(&mut self, mut lines: Vec<Line>, storage: &mut Storage) -> io::Result<u64> {
        if self.file.is_none() {
            self.file = Some(storage.create_episode()?);
        }
        self.label_lines(&mut lines, self.action_count + 1);
        self.file.iter().try_for_each(|file| file.append_lines(&lines))?;
        self.action_count += 1;
        Ok(self.action_count)
    }

    /// Replaces the lines of action `number` with those of its retry.
    fn replace_turn(&self, number: u64, mut new_lines: Vec<Line>) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        self.label_lines(&mut new_lines, number);
        let mut lines = file.read_lines()?;
        lines.retain(|line| get_action_number(line) != number);
        let index = lines.partition_point(|line| get_action_number(line) < number);
        lines.splice(index..index, new_lines);
        file.replace_lines(&lines)
    }

    /// Moves the lines of action `number` to a new episode. They are copied first, so a kill loses none.
    fn extract_turn(&mut self, number: u64, storage: &mut Storage) -> io::Result<Self> {
        let mut detached = Self { goal: self.goal.clone(), ..Self::default() };
        let Some(file) = &self.file else { return Ok(detached) };
        let (moved, mut lines): (Vec<_>, Vec<_>) =
            file.read_lines()?.into_iter().partition(|line| get_action_number(line) == number);
        detached.append_turn(moved, storage)?;
        for line in &mut lines {
            let other = get_action_number(line);
            set_action_number(line, other - u64::from(other > number));
        }
        file.replace_lines(&lines)?;
        self.action_count -= 1;
        Ok(detached)
    }

    fn label_lines(&self, lines: &mut [Line], action_number: u64) {
        let name = self.file.as_ref().map(|file| file.name.as_str());
        let goal = self.goal.as_deref().map(redaction::redact);
        for line in lines {
            line.insert("episode".into(), name.into());
            line.extend(goal.as_deref().map(|goal| ("goal".into(), goal.into())));
            set_action_number(line, action_number);
        }
    }
}

fn get_action_number(line: &Line) -> u64 {
    line.get("tapscope").and_then(|fields| fields["action_number"].as_u64()).unwrap_or_default()
}

fn set_action_number(line: &mut Line, number: u64) {
    if let Some(fields) = line.get_mut("tapscope").and_then(|fields| fields.as_object_mut()) {
        fields.insert("action_number".into(), number.into());
    }
}
