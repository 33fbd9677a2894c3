//! Accuracy of the diagnosis on real predictions. `--nocapture` prints the rates.

use std::ops::RangeInclusive;

use fastrand::Rng;
use tapscope::{
    analysis::{Sample, diagnose},
    geometry::{Image, Mapping, Model, Point, Space},
};

use crate::datasets::score_dataset;

const DATASETS: [&str; 3] =
    ["mai-ui/screenspot-pro.jsonl", "mai-ui/screenspot-v2.json", "mai-ui/osworld-g.jsonl"];
/// The space in which the datasets' model predicts.
const NATIVE_SPACE: Space = Space::grid(1000.0);
const SIMULATED_SPACES: [&str; 10] = [
    "grid:1000",
    "pixels",
    "grid:1",
    "grid:100",
    "grid:1024",
    "grid:1000+yx",
    "ratio:2",
    "claude-4.6",
    "qwen2.5-vl-transformers",
    "gpt-4o",
];
/// Two spaces are equivalent if they agree on every sample to this fraction of the diagonal.
const EQUIVALENCE_TOLERANCE: f64 = 0.005;
/// In a space narrower than this, a model writes decimals instead of integers.
const MIN_INTEGER_SPACE_WIDTH: f64 = 150.0;
/// Number of distinct values per axis that such decimals resolve.
const DECIMAL_RESOLUTION: f64 = 1000.0;
const REQUIRED_ACCURACY: RangeInclusive<f64> = 0.95..=1.0;
const ALLOWED_FALSE_POSITIVE_RATE: RangeInclusive<f64> = 0.0..=0.01;

pub struct Measurement {
    pub label: String,
    pub rate: f64,
}

fn load_samples(dataset: &str) -> Vec<Sample> {
    Sample::collect_group(&score_dataset(dataset), 0)
}

fn convert_prediction(sample: &Sample) -> Point<Image> {
    NATIVE_SPACE.mapping_for(sample.size).unwrap().image_from_model(sample.predicted)
}

/// Returns `pixel` as a model with `mapping` would have written it, rounding included.
pub fn round_as_a_model(pixel: Point<Image>, mapping: Mapping) -> Point<Model> {
    let [width, _] = mapping.model_size();
    let steps_per_unit =
        if width < MIN_INTEGER_SPACE_WIDTH { DECIMAL_RESOLUTION / width } else { 1.0 };
    (mapping.model_from_image(pixel) * steps_per_unit).round() / steps_per_unit
}

fn simulate_space(sample: &Sample, space: Space) -> Sample {
    let mut simulated = sample.clone();
    simulated.predicted =
        round_as_a_model(convert_prediction(sample), space.mapping_for(sample.size).unwrap());
    simulated.scored_hit = None;
    simulated
}

fn are_equivalent(samples: &[Sample], actual: &Space, expected: &Space) -> bool {
    let mut pairs = Sample::project(samples, actual).zip(Sample::project(samples, expected));
    pairs.all(|((sample, actual_point), (_, expected_point))| {
        actual_point.distance_to(expected_point) <= EQUIVALENCE_TOLERANCE * sample.size.diagonal()
    })
}

/// Returns the fraction of random subsets of `population` whose top candidate is `space`.
fn measure_accuracy(
    population: &[Sample],
    space: Space,
    sample_count: usize,
    trial_count: u32,
) -> f64 {
    let mut rng = Rng::with_seed(1);
    let mut correct_count = 0;
    for _ in 0..trial_count {
        let subset = rng.choose_multiple(population, sample_count);
        let samples: Vec<_> = subset.iter().map(|sample| simulate_space(sample, space)).collect();
        let top_candidate = diagnose(&samples, Space::PIXELS, &[]).candidates[0].space;
        if are_equivalent(&samples, &top_candidate, &space) {
            correct_count += 1;
        }
    }
    f64::from(correct_count) / f64::from(trial_count)
}

/// Prints every rate before asserting, so that a failure still shows them all.
pub fn assert_rates_within(measurements: &[Measurement], expected: RangeInclusive<f64>) {
    for Measurement { label, rate } in measurements {
        println!("{label}: {:.1}%", rate * 100.0);
    }
    for Measurement { label, rate } in measurements {
        assert!(expected.contains(rate), "{label}: expected a rate in {expected:?}, got {rate}");
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn ten_samples_identify_the_space() {
    let mut measurements = Vec::new();
    for dataset in DATASETS {
        let population = load_samples(dataset);
        for space in SIMULATED_SPACES {
            measurements.push(Measurement {
                label: format!("10 samples of {dataset} in {space}"),
                rate: measure_accuracy(&population, space.parse().unwrap(), 10, 200),
            });
        }
    }
    assert_rates_within(&measurements, REQUIRED_ACCURACY);
}

#[test]
#[ignore = "needs the public datasets"]
fn twenty_samples_of_a_weak_model_identify_the_space() {
    let measurements = DATASETS.map(|dataset| {
        let (hits, misses): (Vec<_>, Vec<_>) = load_samples(dataset)
            .into_iter()
            .partition(|sample| sample.is_hit_by(convert_prediction(sample)));
        let retained_hits = Rng::with_seed(2).choose_multiple(hits, misses.len() / 4);
        let population = [misses, retained_hits].concat();
        Measurement {
            label: format!("20 samples of {dataset} with 20% hits"),
            rate: measure_accuracy(&population, NATIVE_SPACE, 20, 400),
        }
    });
    assert_rates_within(&measurements, REQUIRED_ACCURACY);
}

#[test]
#[ignore = "needs the public datasets"]
fn random_predictions_yield_no_space() {
    let population = DATASETS.map(load_samples).concat();
    let mut rng = Rng::with_seed(3);
    let mut measurements = Vec::new();
    for (sample_count, trial_count) in [(10, 1000_u32), (30, 500), (100, 200)] {
        let mut false_positive_count = 0;
        for trial in 0..trial_count {
            let subset = rng.choose_multiple(&population, sample_count);
            let mut samples: Vec<_> = subset.into_iter().cloned().collect();
            for sample in &mut samples {
                // Trials alternate between the ranges of a grid and of pixels.
                let [width, height] =
                    if trial.is_multiple_of(2) { [1000.0; 2] } else { sample.size.to_f64_array() };
                sample.predicted = Point::new(rng.f64() * width, rng.f64() * height);
            }
            if diagnose(&samples, Space::PIXELS, &[]).space.is_some() {
                false_positive_count += 1;
            }
        }
        measurements.push(Measurement {
            label: format!("false positives on {sample_count} random points"),
            rate: f64::from(false_positive_count) / f64::from(trial_count),
        });
    }
    assert_rates_within(&measurements, ALLOWED_FALSE_POSITIVE_RATE);
}
