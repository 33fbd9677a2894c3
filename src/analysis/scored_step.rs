//! One step, converted in a coordinate space and scored.

use std::borrow::Cow;

use super::{Outcome, ProtocolFailure, UnscoredReason, point_target};
use crate::{
    action::Gesture,
    geometry::{
        Image, Mapping, Normalized, Point, Points, Space, Target, format_number, rect_from_corners,
    },
    model::{Executed, Failure, Judgment, Step},
};

/// The origin of the space that a step is scored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpaceSource {
    /// The user chose it.
    Chosen,
    /// The trace declares it.
    Declared,
    /// The trace's predicted and executed points imply it.
    Implied,
    /// None is known, and this is the best guess.
    Guess,
}

impl SpaceSource {
    pub const fn label(self) -> &'static str {
        match self {
            Self::Chosen => "your choice",
            Self::Declared => "from the trace",
            Self::Implied => "implied by the executed points",
            Self::Guess => "a guess",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResolvedSpace {
    pub space: Space,
    pub source: SpaceSource,
}

impl ResolvedSpace {
    /// The space, unless it is only a guess.
    pub fn known_space(&self) -> Option<Space> {
        (self.source != SpaceSource::Guess).then_some(self.space)
    }
}

/// A step with its converted points and its outcome.
#[derive(Clone, Debug)]
pub struct ScoredStep<'a> {
    /// The step with its annotations applied.
    pub step: Cow<'a, Step>,
    pub resolved_space: ResolvedSpace,
    /// `None` if the screenshot's size is unknown, or the space refuses it.
    pub mapping: Option<Mapping>,
    /// The predicted points, converted.
    pub converted: Points<Image>,
    /// Where the harness clicked.
    pub executed: Points<Image>,
    pub outcome: Outcome,
}

impl<'a> ScoredStep<'a> {
    /// Converts and scores `step`.
    pub fn new(step: Cow<'a, Step>, resolved_space: ResolvedSpace) -> Self {
        let mapping = step.size.and_then(|size| resolved_space.space.mapping_for(size).ok());
        Self::with_mapping(step, resolved_space, mapping)
    }

    /// Like [`Self::new`], with the `mapping` already computed.
    pub(super) fn with_mapping(
        step: Cow<'a, Step>,
        resolved_space: ResolvedSpace,
        mapping: Option<Mapping>,
    ) -> Self {
        let predicted = step.action.points.iter();
        let converted = match mapping {
            Some(mapping) => predicted.map(|point| mapping.image_from_model(*point)).collect(),
            // Pixels need no size to be converted.
            None if resolved_space.space == Space::PIXELS => {
                predicted.map(|point| point.cast_unit()).collect()
            }
            None => Points::new(),
        };
        let executed = match (&step.executed, step.size) {
            (Some(Executed::Pixels(points)), _) => points.clone(),
            (Some(Executed::Normalized(points)), Some(size)) => {
                points.iter().map(|point| size.image_from_normalized(*point)).collect()
            }
            _ => Points::new(),
        };
        let mut scored_step =
            Self { step, resolved_space, mapping, converted, executed, outcome: Outcome::Miss };
        scored_step.outcome = scored_step.compute_outcome();
        scored_step
    }

    /// Whether the executed point is the one that is scored, as it is until a space is chosen.
    pub fn is_scored_as_executed(&self) -> bool {
        self.step.executed.is_some()
            && (self.resolved_space.source != SpaceSource::Chosen
                || self.step.action.points.is_empty())
    }

    /// Whether the outcome depends on a guessed space.
    pub fn depends_on_guessed_space(&self) -> bool {
        self.resolved_space.source == SpaceSource::Guess
            && !self.step.action.points.is_empty()
            && self.step.executed.is_none()
    }

    /// The points that are scored.
    pub fn scored_points(&self) -> &[Point<Image>] {
        if self.is_scored_as_executed() { &self.executed } else { &self.converted }
    }

    /// The one point that is scored.
    pub fn click(&self) -> Option<Point<Image>> {
        self.step.action.gesture.primary_point(self.scored_points())
    }

    /// The operator's label of the click, if it was given to a click at the same point.
    pub fn judgment(&self) -> Option<Judgment> {
        let mut labels = self.step.metadata().labels.iter();
        let label = labels.find(|label| self.click().is_some_and(|click| label.applies_to(click)));
        label.map(|label| label.judgment)
    }

    /// The converted points, or the executed ones where no known space gives any.
    pub fn pixels(&self) -> &[Point<Image>] {
        let is_unknown =
            self.converted.is_empty() || self.resolved_space.source == SpaceSource::Guess;
        if is_unknown && self.step.executed.is_some() { &self.executed } else { &self.converted }
    }

    /// [`Self::pixels`] on the 0–1000 plane.
    pub fn normalized(&self) -> Points<Normalized> {
        let has_no_conversion = self.step.action.points.is_empty() || self.step.size.is_none();
        let exact_points = if has_no_conversion {
            self.exact_normalized_scored()
        } else {
            self.exact_normalized_predicted()
        };
        exact_points.unwrap_or_else(|| {
            let Some(size) = self.step.size else { return Points::new() };
            self.pixels().iter().map(|point| size.normalized_from_image(*point)).collect()
        })
    }

    /// The predicted points, if they are on the 0–1000 plane without conversion.
    fn exact_normalized_predicted(&self) -> Option<Points<Normalized>> {
        (self.resolved_space.space == Space::NORMALIZED)
            .then(|| self.step.action.points.iter().map(|point| point.cast_unit()).collect())
    }

    /// The scored points, if they are on the 0–1000 plane without conversion.
    fn exact_normalized_scored(&self) -> Option<Points<Normalized>> {
        if !self.is_scored_as_executed() {
            return self.exact_normalized_predicted();
        }
        match &self.step.executed {
            Some(Executed::Normalized(points)) => Some(points.clone()),
            _ => None,
        }
    }

    /// The distance from the click to the target's center, on the 0–1000 plane.
    pub fn center_error(&self) -> Option<f64> {
        if !matches!(self.outcome, Outcome::Hit | Outcome::Miss) {
            return None;
        }
        let target = self.step.target.as_ref()?;
        let Some(size) = self.step.size else {
            let Target::Normalized(rect) = target else { return None };
            let points = self.exact_normalized_scored()?;
            return Some(
                self.step.action.gesture.primary_point(&points)?.distance_to(rect.center()),
            );
        };
        let click = self.click()?;
        let center = target.bounds(click, size)?.center();
        Some(size.normalized_from_image(click).distance_to(size.normalized_from_image(center)))
    }

    /// The point of the target that is nearest to a click that missed it.
    pub fn nearest_target_point(&self) -> Option<Point<Image>> {
        let click = self.click()?;
        let target = self.step.target.as_ref()?;
        let size = self.step.size?;
        let is_inside = target.contains(click, Some(size))? && !self.is_on_neighbor();
        if is_inside { None } else { target.nearest_point(click, size) }
    }

    /// The distance in pixels of a miss, or of any click from a point target.
    pub fn target_distance(&self) -> Option<f64> {
        match self.step.target {
            Some(Target::Point(center)) => Some(self.click()?.distance_to(center)),
            _ => self.miss_distance(),
        }
    }

    /// The name of [`Self::target_distance`] in a list of properties.
    pub fn distance_label(&self) -> &'static str {
        if self.outcome == Outcome::Hit { "distance" } else { "missed by" }
    }

    /// [`Self::target_distance`], with the reason if a click this near is a miss.
    pub fn describe_distance(&self) -> Option<String> {
        let reason = if self.is_on_neighbor() { ", on another control" } else { "" };
        Some(format_miss_distance(self.target_distance()?) + reason)
    }

    /// Whether the click is within the radius of a point target, but on another control.
    pub fn is_on_neighbor(&self) -> bool {
        let Some(Target::Point(center)) = self.step.target else { return false };
        self.click().zip(self.step.size).is_some_and(|(click, size)| {
            point_target::find_known_neighbors(&self.step).is_some_and(|neighbors| {
                point_target::is_on_neighbor(&neighbors, center, click, size)
            })
        })
    }

    /// Whether the step counts as a hit only until its screenshot has been inspected.
    pub(super) fn needs_inspection(&self) -> bool {
        let Some(Target::Point(center)) = self.step.target else { return false };
        let is_ambiguous = |(click, size)| point_target::is_ambiguous(center, click, size);
        self.outcome == Outcome::Hit
            && self.step.image.is_some()
            && self.click().zip(self.step.size).is_some_and(is_ambiguous)
            && point_target::find_known_neighbors(&self.step).is_none()
    }

    /// The distance in pixels from a click outside the target to the target's nearest point.
    pub fn miss_distance(&self) -> Option<f64> {
        Some(self.click()?.distance_to(self.nearest_target_point()?))
    }

    /// The hit or miss that the trace records, if it disagrees with the outcome and no annotation
    /// accounts for that.
    pub fn disputed_verdict(&self) -> Option<bool> {
        let is_comparable = self.outcome.is_scored()
            && self.resolved_space.source != SpaceSource::Chosen
            && !self.step.metadata().has_annotated_target;
        self.step
            .metadata()
            .recorded_hit
            .filter(|hit| is_comparable && *hit != (self.outcome == Outcome::Hit))
    }

    fn compute_outcome(&self) -> Outcome {
        let step = &*self.step;
        let has_point = step.executed.is_some() || !step.action.points.is_empty();
        match (&step.failure, &step.target) {
            _ if !step.is_counted => Outcome::Unscored(UnscoredReason::NoPointer),
            (Some(Failure::Timeout(_)), _) => Outcome::Timeout,
            (Some(Failure::Error(_)), _) => Outcome::Error,
            _ if !step.is_attempted => Outcome::Unscored(UnscoredReason::NoResponse),
            (_, Some(Target::Absent)) if self.is_refusal() => Outcome::Hit,
            (_, Some(Target::Absent)) => Outcome::Miss,
            (Some(Failure::Rejected(_)), _) => Outcome::Protocol(ProtocolFailure::Rejected),
            _ if !has_point && step.action.gesture == Gesture::Element => {
                Outcome::Unscored(UnscoredReason::ElementId)
            }
            (_, Some(_)) if !has_point => Outcome::Protocol(ProtocolFailure::NoPoint),
            _ if self.is_out_of_bounds() => Outcome::Protocol(ProtocolFailure::OutOfBounds),
            (_, None) => Outcome::Unscored(UnscoredReason::NoTarget),
            (_, Some(target)) => match self.test_hit(target) {
                Some(true) => Outcome::Hit,
                Some(false) => Outcome::Miss,
                None if step.size.is_some() => Outcome::Unscored(UnscoredReason::Refused),
                None => Outcome::Unscored(UnscoredReason::NoSize),
            },
        }
    }

    /// Whether the model gave no point, or a negative one as is OSWorld-G's convention.
    fn is_refusal(&self) -> bool {
        let action = &self.step.action;
        match action.primary_point().map(Point::to_array).or(self.click().map(Point::to_array)) {
            Some([x, y]) => x < 0.0 && y < 0.0,
            None => {
                self.step.executed.is_none()
                    && !action.is_truncated
                    && action.gesture != Gesture::Element
            }
        }
    }

    fn is_out_of_bounds(&self) -> bool {
        let gesture = self.step.action.gesture;
        if let Some(points) = self.exact_normalized_scored() {
            return has_point_outside(gesture, &points, |point| {
                rect_from_corners([0.0, 0.0, 1000.0, 1000.0]).contains_inclusive(point)
            });
        }
        has_point_outside(gesture, self.scored_points(), |point| {
            self.step.size.map_or(point.x >= 0.0 && point.y >= 0.0, |size| size.contains(point))
        })
    }

    /// Returns `None` if the click or the target cannot be converted to pixels.
    fn test_hit(&self, target: &Target) -> Option<bool> {
        if let Target::Normalized(rect) = target
            && let Some(points) = self.exact_normalized_scored()
        {
            return Some(rect.contains_inclusive(self.step.action.gesture.primary_point(&points)?));
        }
        // Without a size, a predicted point might be out of bounds.
        if self.step.size.is_none() && !self.is_scored_as_executed() {
            return None;
        }
        Some(target.contains(self.click()?, self.step.size)? && !self.is_on_neighbor())
    }
}

/// Whether any point is outside. For a box, only the center is tested.
fn has_point_outside<P>(
    gesture: Gesture,
    points: &[Point<P>],
    is_inside: impl Fn(Point<P>) -> bool,
) -> bool {
    match gesture {
        Gesture::Box => gesture.primary_point(points).is_some_and(|center| !is_inside(center)),
        _ => !points.iter().copied().all(is_inside),
    }
}

/// Formats a [`ScoredStep::target_distance`] with its unit: to one decimal below 10 px, and to whole
/// pixels otherwise. A miss is never rounded to zero.
pub fn format_miss_distance(distance: f64) -> String {
    match distance {
        0.0 => "0 px".into(),
        ..0.05 => "< 0.1 px".into(),
        ..10.0 => format!("{} px", format_number(distance, 1)),
        _ => format!("{} px", format_number(distance, 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn miss_distance_has_a_decimal_only_below_ten_pixels() {
        let actual = [0.01, 0.05, 3.26, 9.97, 861.4].map(format_miss_distance);
        assert_eq!(actual, ["< 0.1 px", "0.1 px", "3.3 px", "10 px", "861 px"]);
    }
}
