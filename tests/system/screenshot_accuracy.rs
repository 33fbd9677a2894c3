//! Accuracy of the diagnosis from screenshots alone, on real clicks. `--nocapture` prints the
//! rates, and `TAPSCOPE_DRAW_COUNT` sets the number of draws.

use std::{
    collections::HashMap,
    f64::consts::TAU,
    ops::RangeInclusive,
    path::Path,
    sync::{Arc, LazyLock},
};

use fastrand::Rng;
use image::{RgbaImage, imageops};
use rayon::prelude::*;
use serde::Deserialize;
use tapscope::{
    action::{Action, Gesture},
    analysis::{Diagnosis, ScoredRun, diagnose_group},
    geometry::{CoordinateUnit, Image, Point, Size, Space, Target, Vector, rect_from_corners},
    model::{Batch, Origin, Run, SourceFormat, Step},
    support::{ImageSource, resize_area},
    vision::{FeatureSource, ScreenFeatures},
};

use crate::{
    accuracy::{Measurement, assert_rates_within, round_as_a_model},
    datasets::dataset_path,
};

/// The screenshots with this prefix were used to fit the weights, and are left out here.
const FITTED_IMAGE_PREFIX: &str = "images/midscene-reports/android-";
const SIMULATED_SPACES: [&str; 8] = [
    "pixels",
    "grid:1000",
    "grid:1",
    "claude-4.6",
    "resize:long_edge,max_edge=1280",
    "ratio:2",
    "grid:1000+yx",
    "qwen2.5-vl-transformers",
];
/// A space is right if it puts every click within this fraction of the diagonal of its true pixel.
const TOLERANCE: f64 = 0.01;
const DEFAULT_DRAW_COUNT: usize = 96;

#[derive(Clone, Deserialize)]
struct Click {
    image: String,
    size: Size,
    point: Point<Image>,
    #[serde(rename = "box")]
    target: Option<[f64; 4]>,
    episode: Option<String>,
}

struct Dataset {
    clicks: Vec<Click>,
    features: HashMap<ImageSource, Arc<ScreenFeatures>>,
}

impl FeatureSource for Dataset {
    fn load_features(&self, image: &ImageSource) -> Option<Arc<ScreenFeatures>> {
        self.features.get(image).cloned()
    }
}

static HELD_OUT: LazyLock<Dataset> = LazyLock::new(|| Dataset::load(|_| true, |pixels, _| pixels));

impl Dataset {
    /// Loads the held-out clicks on screenshots of a selected size. `transform` changes a
    /// screenshot, and the clicks on it.
    fn load(
        is_selected: fn(Size) -> bool,
        transform: fn(RgbaImage, &mut [Click]) -> RgbaImage,
    ) -> Self {
        let text = std::fs::read_to_string(dataset_path("clicks/clicks.jsonl")).unwrap();
        let mut clicks: Vec<Click> =
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        clicks.retain(|click| {
            !click.image.starts_with(FITTED_IMAGE_PREFIX) && is_selected(click.size)
        });
        let mut by_image: Vec<Vec<Click>> = Vec::new();
        for click in clicks {
            match by_image.iter_mut().find(|others| others[0].image == click.image) {
                Some(others) => others.push(click),
                None => by_image.push(vec![click]),
            }
        }
        let extract_features = |clicks: &mut Vec<Click>| {
            let path = dataset_path("clicks").join(&clicks[0].image);
            let pixels = transform(ImageSource::file(path).decode().unwrap().pixels, clicks);
            clicks
                .iter_mut()
                .for_each(|click| click.size = Size::new(pixels.width(), pixels.height()));
            (ImageSource::file(&clicks[0].image), Arc::new(ScreenFeatures::extract(&pixels)))
        };
        let features = by_image.par_iter_mut().map(extract_features).collect();
        Self { clicks: by_image.concat(), features }
    }

    /// Draws `count` clicks of one orientation, as a run has.
    fn draw(&self, rng: &mut Rng, count: usize) -> Vec<Click> {
        let is_portrait = |click: &Click| click.size.height() > click.size.width();
        let is_portrait_draw = is_portrait(&self.clicks[rng.usize(..self.clicks.len())]);
        let mut clicks = self.clicks.clone();
        clicks.retain(|click| is_portrait(click) == is_portrait_draw);
        rng.shuffle(&mut clicks);
        clicks.truncate(count);
        clicks
    }

    /// Diagnoses `clicks` as a model that predicts in `space` would have written them.
    fn run_trial(&self, clicks: &[Click], space: Space) -> Trial {
        let mut origin = Origin::from_file(Path::new("trace").into(), SourceFormat::NativeTrace);
        origin.space = Some(Space::PIXELS);
        let origin = Arc::new(origin);
        let create_step = |click: &Click| {
            let mut step = Step::new(origin.clone());
            let predicted = round_as_a_model(click.point, space.mapping_for(click.size).unwrap());
            step.action = Action::new(Gesture::Tap, [predicted].into_iter().collect());
            step.image = Some(ImageSource::file(&click.image));
            step.size = Some(click.size);
            Arc::new(step)
        };
        let steps: Vec<_> = clicks.iter().map(create_step).collect();
        let mut run = Run::default();
        run.extend(Batch { steps: steps.clone(), ..Batch::default() });
        let diagnosis = diagnose_group(&ScoredRun::new(run.into(), Arc::default(), None), 0, self);
        let is_right = clicks.iter().zip(&steps).all(|(click, step)| {
            let mapping = diagnosis.candidates[0].space.mapping_for(click.size).unwrap();
            let actual = mapping.image_from_model(step.action.points[0]);
            actual.distance_to(click.point) <= TOLERANCE * click.size.diagonal()
        });
        Trial { diagnosis, is_right }
    }

    /// Runs one trial per draw. `prepare` returns its clicks and their space, given a simulated one.
    fn measure(
        &self,
        label: &str,
        prepare: impl Fn(&mut Rng, Space) -> (Vec<Click>, Space) + Sync,
    ) -> Rates {
        let draw_count = get_draw_count();
        let run_draw = |index: usize| {
            let space = SIMULATED_SPACES[index % SIMULATED_SPACES.len()].parse().unwrap();
            let (clicks, space) = prepare(&mut Rng::with_seed(index as u64), space);
            self.run_trial(&clicks, space)
        };
        let trials: Vec<_> = (0..draw_count).into_par_iter().map(run_draw).collect();
        let measure_rate = |name: &str, predicate: fn(&Trial) -> bool| Measurement {
            label: format!("{label}, {name}"),
            rate: trials.iter().filter(|trial| predicate(trial)).count() as f64 / draw_count as f64,
        };
        let rates = Rates {
            right: measure_rate("first candidate right", |trial| trial.is_right),
            decided: measure_rate("decided", Trial::is_decided),
            decided_wrongly: measure_rate("decided wrongly", |trial| {
                trial.is_decided() && !trial.is_right
            }),
        };
        let [right, decided, wrong] =
            [&rates.right, &rates.decided, &rates.decided_wrongly].map(|rate| rate.rate * 100.0);
        println!("| {label} | {right:.1}% | {decided:.1}% | {wrong:.1}% |");
        rates
    }

    fn measure_draws(&self, label: &str, count: usize) -> Rates {
        self.measure(label, |rng, space| (self.draw(rng, count), space))
    }
}

struct Trial {
    diagnosis: Diagnosis,
    is_right: bool,
}

impl Trial {
    fn is_decided(&self) -> bool {
        self.diagnosis.space.is_some()
    }
}

struct Rates {
    right: Measurement,
    decided: Measurement,
    decided_wrongly: Measurement,
}

fn get_draw_count() -> usize {
    std::env::var("TAPSCOPE_DRAW_COUNT").map_or(DEFAULT_DRAW_COUNT, |count| count.parse().unwrap())
}

/// Fails if the rate is over two binomial standard errors outside `goal`.
fn assert_rate(measurement: Measurement, goal: RangeInclusive<f64>) {
    let compute_margin = |rate: f64| 2.0 * (rate * (1.0 - rate) / get_draw_count() as f64).sqrt();
    let (low, high) = goal.into_inner();
    assert_rates_within(&[measurement], low - compute_margin(low)..=high + compute_margin(high));
}

fn draw_gaussian(rng: &mut Rng) -> Vector<Image> {
    let (sine, cosine) = (TAU * rng.f64()).sin_cos();
    Vector::new(cosine, sine) * (-2.0 * (1.0 - rng.f64()).ln()).sqrt()
}

#[test]
#[ignore = "needs the public datasets"]
fn ten_clicks_decide_the_space() {
    let rates = HELD_OUT.measure_draws("10 steps", 10);
    assert_rate(rates.right, 0.98..=1.0);
    assert_rate(rates.decided, 0.85..=1.0);
    assert_rate(rates.decided_wrongly, 0.0..=0.005);
}

#[test]
#[ignore = "needs the public datasets"]
fn five_clicks_rank_the_space_first() {
    assert_rate(HELD_OUT.measure_draws("5 steps", 5).right, 0.95..=1.0);
}

#[test]
#[ignore = "needs the public datasets"]
fn noisy_clicks_rank_the_space_first() {
    let rates = HELD_OUT.measure("10 steps, noise of 1% of the diagonal", |rng, space| {
        let mut clicks = HELD_OUT.draw(rng, 10);
        for Click { point, size, .. } in &mut clicks {
            let noise = draw_gaussian(rng) * 0.01 * size.diagonal();
            *point = (*point + noise).clamp(Point::origin(), size.rect().max);
        }
        (clicks, space)
    });
    assert_rate(rates.right, 0.85..=1.0);
}

#[test]
#[ignore = "needs the public datasets"]
fn random_clicks_decide_nothing() {
    for count in [10, 40] {
        let rates = HELD_OUT.measure(&format!("{count} random clicks"), |rng, space| {
            let mut clicks = HELD_OUT.draw(rng, count);
            for Click { point, size, .. } in &mut clicks {
                let [width, height] = size.to_f64_array();
                *point = Point::new(rng.f64() * width, rng.f64() * height);
            }
            (clicks, space)
        });
        assert_rate(rates.decided, 0.0..=0.005);
    }
}

#[test]
#[ignore = "needs the public datasets"]
fn space_outside_the_catalog_is_not_decided_wrongly() {
    let rates = HELD_OUT.measure("10 steps, random scales and offsets", |rng, _| {
        let clicks = HELD_OUT.draw(rng, 10);
        let scale = [(); 2].map(|()| 0.7 + 0.3 * rng.f64());
        let offset = clicks[0].size.to_f64_array().map(|side| side * 0.1 * (rng.f64() - 0.5));
        (clicks, Space { offset: offset.into(), ..CoordinateUnit::Scale(scale).into() })
    });
    assert_rate(rates.decided_wrongly, 0.0..=0.02);
}

#[test]
#[ignore = "needs the public datasets"]
fn repeated_clicks_are_not_new_evidence() {
    let rates = HELD_OUT.measure("2 steps, each 5 times", |rng, space| {
        (HELD_OUT.draw(rng, 2).into_iter().cycle().take(10).collect(), space)
    });
    assert_rate(rates.decided_wrongly, 0.0..=0.005);
}

#[test]
#[ignore = "needs the public datasets"]
fn consecutive_steps_of_an_episode_rank_the_space_first() {
    let windows: Vec<_> = (HELD_OUT.clicks.windows(5))
        .filter(|clicks| clicks[0].episode.is_some() && clicks[0].episode == clicks[4].episode)
        .collect();
    let rates = HELD_OUT.measure("5 consecutive steps of an episode", |rng, space| {
        (windows[rng.usize(..windows.len())].to_vec(), space)
    });
    assert_rate(rates.right, 0.9..=1.0);
    assert_rate(rates.decided_wrongly, 0.0..=0.01);
}

#[test]
#[ignore = "needs the public datasets"]
fn other_screens_rank_the_space_first() {
    let four_k = Dataset::load(
        |size| size == Size::new(1920, 1080),
        |pixels, clicks| {
            clicks.iter_mut().for_each(|click| click.point *= 2.0);
            resize_area(&pixels, clicks[0].size.rect(), Size::new(3840, 2160))
        },
    );
    let inverted = Dataset::load(
        |_| true,
        |mut pixels, _| {
            imageops::invert(&mut pixels);
            pixels
        },
    );
    let landscape_phone =
        Dataset::load(|size| size.width() < size.height() && size.width() > 1000, turn_phone);
    for (label, dataset) in [
        ("enlarged to 4K", four_k),
        ("inverted colors", inverted),
        ("landscape phone", landscape_phone),
    ] {
        let rates = dataset.measure_draws(&format!("10 steps, {label}"), 10);
        assert_rate(rates.right, 0.95..=1.0);
        assert_rate(rates.decided_wrongly, 0.0..=0.01);
    }
}

/// Rearranges a portrait screenshot into a landscape one of the same density: its top and bottom
/// halves go side by side.
fn turn_phone(pixels: RgbaImage, clicks: &mut [Click]) -> RgbaImage {
    let width = pixels.width();
    let half_height = pixels.height().div_ceil(2);
    let mut landscape = RgbaImage::new(2 * width, half_height);
    imageops::replace(&mut landscape, &pixels, 0, 0);
    imageops::replace(&mut landscape, &pixels, width.into(), -i64::from(half_height));
    for click in clicks.iter_mut().filter(|click| click.point.y >= f64::from(half_height)) {
        click.point += Vector::new(f64::from(width), -f64::from(half_height));
    }
    landscape
}

#[test]
#[ignore = "needs the public datasets"]
fn detected_control_judges_clicks_better_than_a_radius() {
    let mut box_agreement_count = 0;
    let mut radius_agreement_count = 0;
    let mut false_miss_count = 0;
    let mut total = 0;
    for Click { image, size, point, target, .. } in &HELD_OUT.clicks {
        let Some(target) = target.map(rect_from_corners) else { continue };
        let controls = &HELD_OUT.features[&ImageSource::file(image)].controls;
        let radius = Target::POINT_RADIUS * size.diagonal();
        let is_hit = target.contains_inclusive(*point);
        let is_near = target.center().distance_to(*point) <= radius;
        let is_in_control = controls
            .find_at(target.center())
            .map_or(is_near, |bounds| bounds.contains_inclusive(*point));
        let neighbors = controls.find_neighbors(target.center(), radius);
        total += 1;
        box_agreement_count += usize::from(is_in_control == is_hit);
        radius_agreement_count += usize::from(is_near == is_hit);
        false_miss_count +=
            usize::from(is_hit && is_near && neighbors.iter().any(|area| area.contains(*point)));
    }
    println!("of {total}: control {box_agreement_count}, radius {radius_agreement_count}");
    assert!(box_agreement_count > radius_agreement_count, "{box_agreement_count} agree");
    assert_eq!(false_miss_count, 0);
}
