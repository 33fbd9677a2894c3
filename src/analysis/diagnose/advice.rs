//! Selects the additional sample that would make a diagnosis conclusive.

use super::{
    Corner, Diagnosis, MIN_SAMPLE_COUNT, SampleAdvice, Tiebreaker, Verdict, evidence::Projection,
    range::Prediction,
};
use crate::{
    analysis::{Sample, ScoredRun, find_max_by_score, subsample_evenly},
    geometry::{Size, Space},
};

/// Maximum number of a group's steps that are considered as the next sample.
const MAX_CONSIDERED_STEP_COUNT: usize = 2000;
/// The precision of the prior on a calibration line, relative to that of one sample.
const PRIOR_PRECISION: f64 = 0.01;
/// Position of the test point at which two spaces are compared, as a fraction of each side.
const TEST_POINT_FRACTION: f64 = 0.9;
/// Minimum distance between two spaces that small targets resolve, as a fraction of the diagonal.
const SMALL_TARGET_RESOLUTION: f64 = 0.004;
/// The same for a single target of any size.
const ANY_TARGET_RESOLUTION: f64 = 0.02;
const ALTERNATIVE_SIZES: [Size; 3] =
    [Size::new(3840, 2160), Size::new(1080, 2400), Size::new(1280, 720)];

pub fn advise_next_sample(diagnosis: &Diagnosis, samples: &[Sample]) -> Option<SampleAdvice> {
    let Diagnosis { ref candidates, verdict, .. } = *diagnosis;
    if samples.len() < diagnosis.click_count.min(MIN_SAMPLE_COUNT) || samples.is_empty() {
        return (verdict == Verdict::Undecided).then_some(SampleAdvice::AnnotateTarget);
    }
    let (best, others) = candidates.split_first()?;
    let size = samples.first()?.size;
    if let [sample] = samples {
        let [width, height] = size.to_f64_array();
        let is_top_left = sample.center.x + sample.center.y < (width + height) / 2.0;
        let corner = if is_top_left { Corner::BottomRight } else { Corner::TopLeft };
        return (verdict != Verdict::RightSpace).then_some(SampleAdvice::SecondSample(corner));
    }
    match others.iter().find(|candidate| candidate.is_tied) {
        Some(runner_up) if verdict != Verdict::BadGrounding => {
            let spaces = Box::new([best.space, runner_up.space]);
            Some(SampleAdvice::Tie { tiebreaker: find_tiebreaker(&spaces, size), spaces })
        }
        _ => (verdict == Verdict::Undecided).then_some(SampleAdvice::MoreSamples),
    }
}

fn find_tiebreaker([first, second]: &[Space; 2], size: Size) -> Tiebreaker {
    let is_resolved = |size: Size, resolution| {
        let Ok(mapping) = first.mapping_for(size) else { return false };
        let point = mapping.model_from_image(size.rect().max * TEST_POINT_FRACTION);
        let [first, second] =
            [first, second].map(|space| Projection::new(&[Prediction { point, size }], space));
        !first.agrees_with(&second, resolution)
    };
    if is_resolved(size, SMALL_TARGET_RESOLUTION) {
        return Tiebreaker::SmallTargets;
    }
    ALTERNATIVE_SIZES
        .into_iter()
        .find(|size| is_resolved(*size, ANY_TARGET_RESOLUTION))
        .map_or(Tiebreaker::Indistinguishable, Tiebreaker::ScreenshotSize)
}

/// The sums that give the variance of a least-squares line on one axis.
#[derive(Clone, Copy)]
struct Design {
    count: f64,
    sum: f64,
    square_sum: f64,
}

impl Design {
    const PRIOR: Self = Self { count: PRIOR_PRECISION, sum: 0.0, square_sum: PRIOR_PRECISION };

    fn add(&mut self, x: f64) {
        self.count += 1.0;
        self.sum += x;
        self.square_sum += x * x;
    }

    /// The variance of the fitted line at `x`, relative to that of one sample.
    fn compute_leverage(&self, x: f64) -> f64 {
        (self.square_sum - 2.0 * x * self.sum + x * x * self.count)
            / (self.count * self.square_sum - self.sum * self.sum)
    }
}

/// Up to `max_count` steps of `group` whose targets would shrink the uncertainty of a calibration
/// most, best first. This is a greedy D-optimal design, given the `samples` that exist.
pub fn propose_calibration_steps(
    scored_run: &ScoredRun,
    group: usize,
    samples: &[Sample],
    max_count: usize,
) -> Vec<usize> {
    let step_indices = &scored_run.run.groups[group].step_indices;
    let mut options: Vec<_> = subsample_evenly(step_indices, MAX_CONSIDERED_STEP_COUNT)
        .map(|index| *index as usize)
        .filter(|index| scored_run.is_group_evidence(*index))
        .filter_map(|index| {
            let step = scored_run.annotate_step(index);
            let can_be_marked = step.target.is_none() && step.image.is_some();
            can_be_marked.then_some((index, step.action.primary_point()?.to_array()))
        })
        .collect();
    let sample_points = samples.iter().map(|sample| sample.predicted.to_array());
    let all_points = options.iter().map(|(_, point)| *point).chain(sample_points.clone());
    let extent = all_points.flatten().fold(f64::MIN_POSITIVE, |max, value| max.max(value.abs()));
    let mut designs = [Design::PRIOR; 2];
    let add_point = |designs: &mut [Design; 2], point: [f64; 2]| {
        designs.iter_mut().zip(point).for_each(|(design, value)| design.add(value / extent));
    };
    sample_points.for_each(|point| add_point(&mut designs, point));
    let mut proposed = Vec::new();
    while proposed.len() < max_count
        && let Some(best) = find_max_by_score((0..options.len()).rev(), |option| {
            let axes = designs.iter().zip(options[*option].1);
            Some(axes.map(|(design, value)| design.compute_leverage(value / extent).ln_1p()).sum())
        })
    {
        let (index, point) = options.remove(best);
        add_point(&mut designs, point);
        proposed.push(index);
    }
    proposed
}
