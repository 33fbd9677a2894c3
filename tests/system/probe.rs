//! Probes and evaluations against `with_model.py`, which locates the target in the sent image.

use serde_json::Value;

use crate::{
    rig::rig_path,
    support::{self, BINARY, CommandOutput, TestDirectory, server::APIS},
};

const SCALE_TOLERANCE: f64 = 0.01;

/// A transform that the mock model applies, and that the probe must recover.
#[derive(Clone, Copy)]
enum ModelScaling {
    Identity,
    MaxLongEdge(f64),
    MaxArea(f64),
    Grid(f64),
}

impl ModelScaling {
    fn to_flag(self) -> String {
        match self {
            Self::Identity => String::new(),
            Self::MaxLongEdge(length) => format!("--long-edge {length}"),
            Self::MaxArea(area) => format!("--area {area}"),
            Self::Grid(size) => format!("--grid {size}"),
        }
    }

    /// Model units per image pixel, along x and y.
    fn compute_scale(self, [width, height]: [f64; 2]) -> [f64; 2] {
        match self {
            Self::Identity => [1.0; 2],
            Self::MaxLongEdge(length) => [(length / width.max(height)).min(1.0); 2],
            Self::MaxArea(area) => [(area / (width * height)).sqrt().min(1.0); 2],
            Self::Grid(size) => [size / width, size / height],
        }
    }
}

fn run_with_model(directory: &TestDirectory, model_flags: &str, arguments: &str) -> Value {
    let mut command = directory.program(rig_path("with_model.py"));
    command
        .args(model_flags.split_whitespace())
        .args(["--", BINARY])
        .args(arguments.split_whitespace())
        .args(["--base-url", "{url}", "--model", "m", "--json"]);
    CommandOutput::capture(&mut command, b"").json()
}

#[test]
fn probe_recovers_the_scale_despite_noise_outliers_and_rate_limits() {
    let cases = [
        (ModelScaling::Identity, ""),
        (ModelScaling::MaxLongEdge(1568.0), ""),
        (ModelScaling::MaxLongEdge(1111.0), ""),
        (ModelScaling::MaxArea(700_000.0), ""),
        (ModelScaling::MaxArea(1_234_567.0), "--fail-every 7"),
        (ModelScaling::Grid(1000.0), ""),
        (ModelScaling::Grid(850.0), ""),
        (ModelScaling::Grid(1000.0), "--yx"),
    ];
    for (seed, (scaling, extra_flags)) in cases.into_iter().enumerate() {
        let flags = format!("{} {extra_flags}", scaling.to_flag());
        let result = run_with_model(
            &TestDirectory::new(),
            &format!("{flags} --noise 4 --outlier-rate 0.1 --seed {seed}"),
            &format!("probe --api {}", APIS[seed % APIS.len()]),
        );
        let mut max_error = 0.0_f64;
        let mut request_count = 0;
        for row in result["sizes"].as_array().unwrap() {
            let expected_scale = scaling.compute_scale(support::from(&row["size"]));
            for (key, expected) in ["kx", "ky"].into_iter().zip(expected_scale) {
                max_error = max_error.max((support::from::<f64>(&row[key]) - expected).abs());
            }
            request_count += support::from::<u32>(&row["requests"]);
        }
        let space = &result["space"];
        println!("{flags:32} max error {max_error:.4}, {request_count} requests, {space}");
        assert!(max_error <= SCALE_TOLERANCE, "{flags}: scale error {max_error} in {result:#}");
        assert!(space.is_string(), "{flags}: no space in {result:#}");
    }
}

#[test]
fn probe_of_a_random_model_is_inconsistent() {
    let arguments = "probe --api gemini --size 1280x720";
    let result = run_with_model(&TestDirectory::new(), "--outlier-rate 1", arguments);
    assert_eq!(result["space"], Value::Null);
    assert_eq!(result["sizes"][0]["verdict"], "inconsistent");
}

#[test]
fn eval_of_a_saved_probe_hits_only_in_the_space_of_the_model() {
    let directory = TestDirectory::new();
    run_with_model(&directory, "", "probe --api anthropic --size 1920x1080 --out suite");
    let arguments = "eval suite --api openai-responses --repeats 2 --out results";
    let result = run_with_model(&directory, "--grid 1000", arguments);
    assert_eq!(result["variants"]["normalized"]["hits"], 12);
    assert_eq!(result["variants"]["pixel"]["hits"], 0);
}
