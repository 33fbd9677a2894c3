//! Holds back the steps that later messages can still change.

use std::{collections::VecDeque, sync::Arc};

use super::repeats::CallSource;
use crate::{
    action::Action,
    import::context::Context,
    model::{Episode, Step},
    protocol::rules::CallKey,
    support::ImageSource,
};

struct StreamedStep {
    step: Step,
    key: CallKey,
}

#[derive(Default)]
pub struct StepQueue {
    /// The latest step, which may still get the screenshot after its action.
    pending: Option<Step>,
    /// The uncounted steps that follow `pending`.
    operations: Vec<Step>,
    /// Steps of a streamed response. If the next request repeats one, that copy replaces it: a
    /// step's id depends on its file and its text, and annotations are stored under the copy's.
    streamed: VecDeque<StreamedStep>,
}

impl StepQueue {
    pub fn push(
        &mut self,
        mut step: Step,
        key: CallKey,
        source: CallSource,
        context: &mut Context,
    ) {
        if source == CallSource::Stream {
            self.emit_pending(None, context);
            return self.streamed.push_back(StreamedStep { step, key });
        }
        if source == CallSource::History && self.awaits_action(&step.action) {
            // The copy's history may have dropped the screenshot.
            if let Some(original) = self
                .streamed
                .pop_front()
                .map(|streamed| streamed.step)
                .filter(|step| step.image.is_some())
            {
                step.metadata_mut().exif_rotation = original.metadata().exif_rotation;
                step.size = original.size;
                step.image = original.image;
            }
        } else {
            self.release_streamed(context);
        }
        self.emit_pending(None, context);
        self.pending = Some(step);
    }

    /// Whether the oldest streamed step is the call `key`.
    pub fn awaits_call(&self, key: CallKey) -> bool {
        self.streamed.front().is_some_and(|streamed| streamed.key == key)
    }

    /// Whether the oldest streamed step has the gesture and the points of `action`. An agent can
    /// give a call another id, or turn a text into a call, before it repeats it.
    fn awaits_action(&self, action: &Action) -> bool {
        self.streamed.front().is_some_and(|StreamedStep { step, .. }| {
            step.action.gesture == action.gesture && step.action.points == action.points
        })
    }

    /// Stops waiting for copies of the streamed steps.
    pub fn release_streamed(&mut self, context: &mut Context) {
        for StreamedStep { step, .. } in std::mem::take(&mut self.streamed) {
            self.emit_pending(None, context);
            self.pending = Some(step);
        }
    }

    /// Emits the pending step. A tool call gets `image_after`, the screenshot that answered it.
    pub fn emit_pending(&mut self, image_after: Option<&ImageSource>, context: &mut Context) {
        let Some(mut step) = self.pending.take() else {
            return context.steps.append(&mut self.operations);
        };
        if step.external_id.is_some() && image_after.is_some() && image_after != step.image.as_ref()
        {
            step.metadata_mut().image_after = image_after.cloned();
        }
        context.steps.push(step);
        context.steps.append(&mut self.operations);
    }

    pub fn push_operation(&mut self, step: Step) {
        self.operations.push(step);
    }

    pub fn has_streamed_steps(&self) -> bool {
        !self.streamed.is_empty()
    }

    /// Adds the steps of the first response to `episode`, which only the next request reveals.
    pub fn assign_episode(&mut self, episode: &Arc<Episode>) {
        let streamed = self.streamed.iter_mut().map(|streamed| &mut streamed.step);
        let is_response_streamed = streamed.len() > 0;
        for step in self.pending.iter_mut().filter(|_| !is_response_streamed).chain(streamed) {
            Arc::make_mut(&mut step.origin).episode.get_or_insert_with(|| episode.clone());
        }
    }

    /// Discards the pending step if it is a text that only announces a tool call with `actions`.
    pub fn discard_announcement(&mut self, actions: &[Action]) {
        self.pending.take_if(|step| {
            step.action.is_prose || actions.iter().any(|action| action.points == step.action.points)
        });
    }
}
