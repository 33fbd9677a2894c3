//! Decides which calls of an API log are an episode.

use std::sync::Arc;

use crate::{import::context::Context, model::Episode};

#[derive(Default)]
pub struct EpisodeTracker {
    pub episode: Option<Arc<Episode>>,
    /// Whether the latest request continues after an output of the model.
    is_conversation: bool,
    /// The first user message.
    goal: Option<String>,
    /// Whether the newest step has this goal.
    pub has_step: bool,
    episode_count: usize,
}

impl EpisodeTracker {
    pub fn begin_request(&mut self, is_conversation: bool) {
        self.is_conversation = is_conversation;
        if !is_conversation {
            self.episode = None;
            self.has_step = false;
        }
    }

    pub fn set_goal(&mut self, goal: &str) {
        if self.goal.as_deref() != Some(goal) {
            self.goal = Some(goal.into());
            self.episode = None;
            self.has_step = false;
        }
    }

    /// Creates the episode, if the log has just shown that it is one.
    pub fn start_episode(&mut self, context: &Context) -> Option<Arc<Episode>> {
        if !self.is_conversation || self.episode.is_some() {
            return None;
        }
        self.episode_count += 1;
        let file_stem = context.source.file_stem().unwrap_or_default().to_string_lossy();
        let name = format!("{file_stem} {}", self.episode_count);
        self.episode = Some(Arc::new(Episode { name, goal: self.goal.clone(), success: None }));
        self.episode.clone()
    }
}
