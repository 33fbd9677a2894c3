//! Tells a click near a point target from a click on the neighboring control.

use std::sync::Arc;

use rayon::prelude::*;

use super::Sample;
use crate::{
    geometry::{Image, Point, Rect, Size, Space, Target},
    model::{Element, Step},
    support::ImageSource,
    vision::FeatureSource,
};

/// No two controls are closer than this fraction of the diagonal.
const MIN_CONTROL_DISTANCE: f64 = 0.003;

/// The areas around a point target that belong to other controls.
pub type Neighbors = Arc<[Rect<Image>]>;

/// Whether `click` is within the radius of a point target at `center`, but may be on a neighbor.
pub fn is_ambiguous(center: Point<Image>, click: Point<Image>, size: Size) -> bool {
    let distance = center.distance_to(click) / size.diagonal();
    (MIN_CONTROL_DISTANCE..=Target::POINT_RADIUS).contains(&distance)
}

/// The neighbors of `center` that `image` shows. There are none if it cannot be read.
pub fn detect_neighbors(
    image: &ImageSource,
    center: Point<Image>,
    source: &dyn FeatureSource,
) -> Neighbors {
    source.load_features(image).map_or_default(|features| {
        let radius = Target::POINT_RADIUS * features.click_map.size().diagonal();
        features.controls.find_neighbors(center, radius).into()
    })
}

/// The neighbors of the point target of `step`, if its screenshot or its elements have shown them.
pub fn find_known_neighbors(step: &Step) -> Option<Neighbors> {
    let Some(Target::Point(center)) = step.target else { return None };
    let elements = step.elements();
    let Some(own) = Element::find_at(elements, center).filter(|own| own.clickable) else {
        return step.metadata().target_neighbors.clone();
    };
    let others =
        elements.iter().filter(|other| other.clickable && !other.bounds.intersects(&own.bounds));
    Some(others.map(|other| other.bounds).collect())
}

/// Whether `click` is on one of the `neighbors` of the point target at `center`.
pub fn is_on_neighbor(
    neighbors: &[Rect<Image>],
    center: Point<Image>,
    click: Point<Image>,
    size: Size,
) -> bool {
    is_ambiguous(center, click, size) && neighbors.iter().any(|area| area.contains(click))
}

/// Detects the neighbors of each of `samples` that is ambiguous in any of `spaces`. Returns those
/// samples, with their indices.
pub fn inspect_samples(
    samples: &[Sample],
    spaces: &[Space],
    source: &dyn FeatureSource,
) -> Vec<(usize, Sample)> {
    let pending: Vec<_> = (samples.iter().enumerate())
        .filter_map(|(index, sample)| Some((index, sample, sample.uninspected_image()?)))
        .filter(|(_, sample, _)| {
            spaces.iter().filter_map(|space| space.mapping_for(sample.size).ok()).any(|mapping| {
                is_ambiguous(sample.center, mapping.image_from_model(sample.predicted), sample.size)
            })
        })
        .collect();
    source.announce(pending.len());
    let inspect = |(index, sample, image): (usize, &Sample, &ImageSource)| {
        (index, sample.clone().with_neighbors(detect_neighbors(image, sample.center, source)))
    };
    pending.into_par_iter().map(inspect).collect()
}
