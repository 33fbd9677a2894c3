//! Turns a step into device input.

use crate::{
    action::{self, Gesture, Operation},
    analysis::{ScoredRun, ScoredStep, SpaceSource},
    device::{ActionFrame, Input, InputRequest, InputSource, PlanError},
    geometry::{Crop, Image, Point, Points, Space},
    model::{Run, Step},
};

/// Which of a step's points is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PointChoice {
    /// The one that is scored.
    #[default]
    Scored,
    Converted,
    Executed,
    /// The predicted numbers, as pixels.
    Predicted,
    TargetCenter,
    /// The prediction, converted through this space.
    InSpace(Space),
    /// [`SendOptions::custom_point`].
    Custom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SendOptions {
    pub point: PointChoice,
    /// `None` stands for the step's own gesture.
    pub gesture: Option<Gesture>,
    /// A typed or clicked point, in screenshot pixels.
    pub custom_point: Option<Point<Image>>,
}

/// The choices that `scored_step` has a point for. The first is its default.
pub fn list_point_choices(
    scored_step: &ScoredStep,
    candidate_spaces: &[Space],
) -> Vec<PointChoice> {
    let step = &scored_step.step;
    let has_prediction = !step.action.points.is_empty();
    let mut choices = Vec::new();
    if scored_step.click().is_some() || needs_no_point(step) {
        choices.push(PointChoice::Scored);
    }
    if !scored_step.converted.is_empty() && !scored_step.executed.is_empty() {
        choices.extend([PointChoice::Converted, PointChoice::Executed]);
    }
    if has_prediction {
        choices.push(PointChoice::Predicted);
    }
    if step.target.is_some() {
        choices.push(PointChoice::TargetCenter);
    }
    choices.push(PointChoice::Custom);
    if has_prediction {
        choices.extend(candidate_spaces.iter().copied().map(PointChoice::InSpace));
    }
    choices
}

/// Whether `step` can be sent although it has no point.
fn needs_no_point(step: &Step) -> bool {
    !list_operations(step).is_empty() || step.action.gesture == Gesture::Scroll
}

/// Whether two steps are calls of one model response, and so share one screenshot.
pub(super) fn is_same_turn(run: &Run, first_index: usize, second_index: usize) -> bool {
    let [first, second] = [first_index, second_index].map(|index| &run.steps[index]);
    let [first_number, second_number] = [first, second].map(|step| step.metadata().action_number);
    let has_same_number = first_number.is_some() && first_number == second_number;
    let has_same_line = first.line > 0 && first.line == second.line;
    first.image == second.image && (has_same_number || has_same_line && first.image.is_some())
}

/// What `step` does without a pointer, in order. A counted step stands for its whole response.
pub(super) fn list_operations(step: &Step) -> Vec<Operation> {
    let has_own_response = step.is_counted && !step.action.is_pointer() && step.executed.is_none();
    let response = step.response.as_deref().filter(|_| has_own_response);
    let calls = response.and_then(|response| action::parse_calls(response, None).ok());
    let operations = calls.and_then(|calls| calls.into_iter().map(|call| call.operation).collect());
    (operations.filter(|list: &Vec<_>| !list.is_empty()))
        .unwrap_or_else(|| step.metadata().operation.iter().cloned().collect())
}

/// Where the latest earlier pointer action of the episode of step `index` ended.
fn find_pointer(scored_run: &ScoredRun, index: usize) -> Option<Point<Image>> {
    let start = scored_run.run.find_episode(index)?.step_range.start;
    (start..index)
        .rev()
        .find_map(|index| scored_run.scored_step(index).scored_points().last().copied())
}

/// Input on a step's screenshot.
#[derive(Clone, Debug)]
pub struct StepInput {
    pub input: Input,
    pub source: InputSource,
    /// The crop of the step's coordinate space.
    pub crop: Option<Crop>,
    /// Whether the points were converted through a space that is only a guess.
    pub is_space_guessed: bool,
}

impl StepInput {
    /// Builds the input for the step at `index`. It performs no I/O.
    pub fn new(
        scored_run: &ScoredRun,
        index: usize,
        options: &SendOptions,
    ) -> Result<Self, PlanError> {
        let scored_step = scored_run.scored_step(index);
        let step = &scored_step.step;
        let operations = list_operations(step);
        if !operations.is_empty() && options.point != PointChoice::Custom {
            let previous_step = scored_run.run.previous_step(index);
            let previous_image_after =
                previous_step.and_then(|step| step.metadata().image_after.clone());
            return Ok(Self {
                input: Input::from_operations(&operations)?,
                source: InputSource::Context {
                    image: step.image.clone().or(previous_image_after),
                    markers: scored_run.tap_marker_points(index),
                },
                crop: scored_step.resolved_space.space.crop,
                is_space_guessed: false,
            });
        }
        let size = step.size.ok_or(PlanError::UnknownSize)?;
        let points: Points<Image> = match options.point {
            PointChoice::Scored => scored_step.scored_points().into(),
            PointChoice::Converted => scored_step.converted.clone(),
            PointChoice::Executed => scored_step.executed.clone(),
            PointChoice::Predicted => {
                step.action.points.iter().map(|point| point.cast_unit()).collect()
            }
            PointChoice::InSpace(space) => scored_run.score_step_in(index, space).converted,
            PointChoice::TargetCenter => {
                let click = scored_step.click().unwrap_or_default();
                let bounds = step.target.as_ref().and_then(|target| target.bounds(click, size));
                bounds.map(|bounds| bounds.center()).into_iter().collect()
            }
            PointChoice::Custom => options.custom_point.into_iter().collect(),
        };
        let is_single_point =
            matches!(options.point, PointChoice::TargetCenter | PointChoice::Custom);
        let input = if options.gesture.is_none() && !is_single_point {
            let space = match options.point {
                PointChoice::InSpace(space) => space,
                PointChoice::Predicted => Space::PIXELS,
                _ => scored_step.resolved_space.space,
            };
            let pointer = if points.is_empty() { find_pointer(scored_run, index) } else { None };
            let frame = ActionFrame { size, mapping: space.mapping_for(size).ok(), pointer };
            Input::from_action(&step.action, &points, &frame)?
        } else {
            let point = step.action.gesture.primary_point(&points).ok_or(PlanError::NoPoint)?;
            Input::press(options.gesture.unwrap_or(Gesture::Tap), point)
        };
        let is_converted = match options.point {
            PointChoice::Converted => true,
            PointChoice::Scored => !scored_step.is_scored_as_executed(),
            _ => false,
        };
        Ok(Self {
            input,
            source: InputSource::from_step(scored_run, index).ok_or(PlanError::NoPoint)?,
            crop: scored_step.resolved_space.space.crop,
            is_space_guessed: is_converted
                && !points.is_empty()
                && scored_step.resolved_space.source == SpaceSource::Guess,
        })
    }

    /// Decodes the screenshot that the device's screen is checked against.
    pub fn into_request(self) -> InputRequest {
        InputRequest::new(self.input, self.source, self.crop)
    }
}
