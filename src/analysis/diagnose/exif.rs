//! EXIF orientation as a cause: the model saw the upright image, and its points were applied to
//! the stored pixels.

use std::collections::BTreeMap;

use super::{
    Diagnosis, Finding, MAX_OUTLIER_COUNT, Outlier, OutlierReason, Prior, StepCount, fit_spaces,
};
use crate::{
    analysis::Sample,
    geometry::{Image, Point, Rotation, Space, Vector},
    model::{Run, Step},
    support::ExifOrientation,
};

/// Penalty added to a space for a rotation that an EXIF tag predicts.
const EXIF_ROTATION_PENALTY: f64 = 0.5;
/// Minimum fraction of steps with one orientation for it to be a cause for their whole group.
const MIN_TAGGED_FRACTION: f64 = 0.25;
/// Minimum net fraction of tagged steps that an orientation must fix, to rule out chance hits.
const MIN_FIXED_FRACTION: f64 = 0.25;

/// The orientations that are frequent enough among `steps` to explain their group.
fn find_frequent_orientations(steps: &[&Step]) -> Vec<ExifOrientation> {
    let mut step_counts = BTreeMap::<_, usize>::new();
    for orientation in steps.iter().filter_map(|step| step.metadata().exif_rotation) {
        *step_counts.entry(orientation).or_default() += 1;
    }
    step_counts
        .retain(|_, step_count| *step_count as f64 >= MIN_TAGGED_FRACTION * steps.len() as f64);
    step_counts.into_keys().collect()
}

/// The frequent orientations of `steps` that are pure rotations.
pub fn find_rotations(steps: &[&Step]) -> Vec<ExifOrientation> {
    let mut orientations = find_frequent_orientations(steps);
    orientations.retain(|orientation| !orientation.is_mirrored());
    orientations
}

/// Each unrotated space of `priors`, applied to the upright image of each of `rotations`.
pub fn rotate_priors(priors: &[Prior], rotations: &[ExifOrientation]) -> Vec<Prior> {
    let mut rotated = Vec::new();
    for orientation in rotations {
        for prior in priors.iter().filter(|prior| prior.space.rotation == Rotation::None) {
            let space = Space { rotation: orientation.rotation(), ..prior.space };
            rotated.push(Prior::new(space, prior.penalty + EXIF_ROTATION_PENALTY));
        }
    }
    rotated
}

/// The units that fit `samples` in the upright image of each of `rotations`.
pub fn fit_upright_spaces(samples: &[Sample], rotations: &[ExifOrientation]) -> Vec<Prior> {
    let mut spaces = Vec::new();
    for orientation in rotations {
        let rotation = Space { rotation: orientation.rotation(), ..Space::PIXELS };
        let to_upright = |sample: &Sample| {
            let mut upright = sample.clone();
            upright.center =
                rotation.mapping_for(sample.size).ok()?.model_from_image(sample.center).cast_unit();
            if rotation.rotation.swaps_axes() {
                upright.size = sample.size.transposed();
            }
            Some(upright)
        };
        let upright_samples: Vec<_> = samples.iter().filter_map(to_upright).collect();
        let mut fits = fit_spaces(&upright_samples, Space::PIXELS);
        // Offsets and crops are in stored pixels, so they do not carry over from the upright image.
        fits.retain(|prior| prior.space.offset == Vector::zero() && prior.space.crop.is_none());
        spaces.extend(rotate_priors(&fits, &[*orientation]));
    }
    spaces
}

/// Sets the cause of each candidate that a frequent orientation of `steps` accounts for.
pub fn attribute_candidates(diagnosis: &mut Diagnosis, steps: &[&Step]) {
    let orientations = find_frequent_orientations(steps);
    let current = diagnosis.current;
    for candidate in &mut diagnosis.candidates {
        let Space { rotation, y_first, .. } = candidate.space;
        candidate.exif_orientation = orientations.iter().copied().find(|orientation| {
            match (orientation.is_mirrored(), orientation.rotation()) {
                (false, expected) => rotation == expected && rotation != current.rotation,
                // Orientation 5 transposes the image, which equals swapping x and y.
                (true, Rotation::Quarter) => {
                    rotation == Rotation::None && y_first != current.y_first
                }
                (true, _) => false,
            }
        });
    }
}

/// Reports the misses that hit under their own image's orientation.
///
/// No candidate explains these: their group mixes orientations, or the orientation is mirrored.
pub fn attribute_misses(diagnosis: &mut Diagnosis, samples: &[Sample], run: &Run) {
    let space = diagnosis.suggestion().map_or(diagnosis.current, |candidate| candidate.space);
    let mut by_orientation = BTreeMap::<_, Vec<&Sample>>::new();
    for sample in samples {
        if let Some(orientation) = run.steps[sample.step].metadata().exif_rotation {
            by_orientation.entry(orientation).or_default().push(sample);
        }
    }
    for (orientation, tagged) in by_orientation {
        let upright_space = Space { rotation: orientation.rotation(), ..space };
        let mut fixed_steps = Vec::new();
        let mut broken_count = 0;
        for sample in &tagged {
            let is_hit = convert_point(sample, space).is_some_and(|point| sample.is_hit_by(point));
            let is_upright_hit = convert_point(sample, upright_space)
                .is_some_and(|point| sample.is_hit_by(undo_mirroring(point, sample, orientation)));
            fixed_steps.extend((is_upright_hit && !is_hit).then_some(sample.step));
            broken_count += usize::from(is_hit && !is_upright_hit);
        }
        let net_fixed_count = fixed_steps.len().saturating_sub(broken_count);
        if (net_fixed_count as f64) < MIN_FIXED_FRACTION * tagged.len() as f64 {
            continue;
        }
        diagnosis.exif_miss_count += fixed_steps.len();
        let steps = StepCount { count: fixed_steps.len(), total: tagged.len() };
        diagnosis.findings.push(Finding::ExifMisses { orientation, steps, upright_space });
        diagnosis.outliers.retain(|outlier| fixed_steps.binary_search(&outlier.step).is_err());
        for step in fixed_steps.into_iter().take(MAX_OUTLIER_COUNT) {
            diagnosis
                .outliers
                .push(Outlier { step, reason: OutlierReason::ExifOrientation(orientation) });
        }
    }
}

fn convert_point(sample: &Sample, space: Space) -> Option<Point<Image>> {
    Some(space.mapping_for(sample.size).ok()?.image_from_model(sample.predicted))
}

/// Reflects `point` along the stored axis that is horizontal in the upright image.
fn undo_mirroring(
    point: Point<Image>,
    sample: &Sample,
    orientation: ExifOrientation,
) -> Point<Image> {
    let [width, height] = sample.size.to_f64_array();
    match (orientation.is_mirrored(), orientation.rotation().swaps_axes()) {
        (false, _) => point,
        (true, false) => Point::new(width - point.x, point.y),
        (true, true) => Point::new(point.x, height - point.y),
    }
}
