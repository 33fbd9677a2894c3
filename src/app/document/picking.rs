//! Turns the operator's click into the control under it.

use super::DocumentMessage;
use crate::{
    app::{Application, TaskKind},
    geometry::{Image, Point, Target},
    model::{Element, StepId},
    vision::{FeatureSource, ScreenFeatures},
};

/// A larger element, as a fraction of the screenshot, is a container and not a control.
const MAX_CONTROL_AREA: f64 = 0.25;

/// The detected control at `point`, or the point itself if there is none.
fn find_detected_target(features: Option<&ScreenFeatures>, point: Point<Image>) -> Target {
    let bounds = features.and_then(|features| features.controls.find_at(point));
    bounds.map_or(Target::Point(point), Target::from_box)
}

impl Application {
    /// Sets the target of step `index` to the recorded element at `point`, else the detected
    /// control, else the point.
    pub(super) fn pick_target(&mut self, index: usize, point: Point<Image>) {
        let step = self.scored_run().annotate_step(index);
        let step_id = step.id;
        let max_area = step.size.map_or(f64::INFINITY, |size| MAX_CONTROL_AREA * size.area());
        let element = Element::find_at(step.elements(), point)
            .filter(|element| element.bounds.area() <= max_area);
        let cache = self.analyses.screenshots.features.clone();
        let target = match (element, step.image.clone()) {
            (Some(element), _) => Target::from_box(element.bounds),
            (None, None) => Target::Point(point),
            (None, Some(image)) if let Some(features) = cache.get_cached(&image) => {
                find_detected_target(Some(&features), point)
            }
            (None, Some(image)) => {
                self.tasks.spawn(TaskKind::Background, move |task| {
                    let target =
                        find_detected_target(cache.load_features(&image).as_deref(), point);
                    task.send(DocumentMessage::TargetPicked { step_id, target });
                    Ok(())
                });
                return;
            }
        };
        self.annotate_step(index, |annotation| annotation.target = Some(target));
    }

    /// Applies a pick whose screenshot had to be decoded first, unless its step is gone.
    pub(super) fn apply_picked_target(&mut self, step_id: StepId, target: Target) {
        let steps = &self.scored_run().run.steps;
        if let Some(index) = steps.iter().position(|step| step.id == step_id) {
            self.annotate_step(index, |annotation| annotation.target = Some(target));
        }
    }
}
