//! Parses a response with what is known about the model that wrote it.

use super::{context::Context, error::RecordError};
use crate::{
    action::{self, Action, ActionFormat},
    trace::TraceLine,
};

impl Context<'_> {
    /// The format that the user chose, else the one that `model` implies.
    pub fn select_action_format(&self, model: Option<&str>) -> Option<&'static ActionFormat> {
        self.config.options.action_format.or_else(|| ActionFormat::for_model(model?))
    }

    /// The action of `response`, which is a field of `line`.
    pub fn parse_for(&self, line: &TraceLine, response: &str) -> Result<Action, RecordError> {
        // tapscope writes `points` whenever the response alone gives other ones.
        let model = line.model.as_deref().filter(|_| line.writer.is_none());
        Ok(action::parse(response, self.select_action_format(model))?)
    }
}
