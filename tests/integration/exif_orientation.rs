//! EXIF orientation: reading it from headers, reporting it, and diagnosing it.

use std::io::Cursor;

use image::{
    DynamicImage, ExtendedColorType, ImageEncoder, ImageFormat, RgbImage,
    codecs::{jpeg::JpegEncoder, png::PngEncoder, webp::WebPEncoder},
    metadata::Orientation,
};
use serde_json::{Value, json};
use tapscope::vision::FeatureCache;
use tapscope::{
    analysis::{Diagnosis, Verdict, diagnose_run, diagnose_step},
    export::Fix,
    geometry::Size,
};

use crate::support::{TestDirectory, base64, score_path};

const WIDTH: u32 = 640;
const HEIGHT: u32 = 360;
const TARGETS: [[u32; 2]; 8] =
    [[600, 40], [520, 300], [90, 60], [450, 110], [200, 320], [560, 200], [40, 250], [400, 30]];

/// Encodes `pixels` with an EXIF `orientation`, after an ICC profile of `profile_length` bytes.
fn encode_image(
    pixels: &RgbImage,
    format: ImageFormat,
    orientation: u8,
    profile_length: usize,
) -> Vec<u8> {
    fn encode(mut encoder: impl ImageEncoder, pixels: &RgbImage, exif: Vec<u8>, profile: Vec<u8>) {
        if !profile.is_empty() {
            encoder.set_icc_profile(profile).unwrap();
        }
        encoder.set_exif_metadata(exif).unwrap();
        encoder
            .write_image(pixels, pixels.width(), pixels.height(), ExtendedColorType::Rgb8)
            .unwrap();
    }
    let exif =
        [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[orientation], &[0; 7]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    let profile = (0..profile_length).map(|_| random.u8(..)).collect();
    let mut output = Cursor::new(Vec::new());
    match format {
        ImageFormat::Jpeg => encode(JpegEncoder::new(&mut output), pixels, exif, profile),
        ImageFormat::Png => encode(PngEncoder::new(&mut output), pixels, exif, profile),
        _ => encode(WebPEncoder::new_lossless(&mut output), pixels, exif, profile),
    }
    output.into_inner()
}

/// The position of the stored pixel `target` in the upright image, as the `image` crate rotates it.
fn find_upright_point([x, y]: [u32; 2], orientation: u8, grid: Option<f64>) -> [f64; 2] {
    // One pixel stands for a cell of 10×10.
    let mut marked = image::GrayImage::new(WIDTH / 10, HEIGHT / 10);
    marked.put_pixel(x / 10, y / 10, image::Luma([255]));
    let mut upright = DynamicImage::from(marked);
    upright.apply_orientation(Orientation::from_exif(orientation).unwrap());
    let upright = upright.into_luma8();
    let (x, y, _) = upright.enumerate_pixels().find(|(_, _, pixel)| pixel[0] > 0).unwrap();
    [(x, upright.width()), (y, upright.height())].map(|(cell, side)| {
        (f64::from(cell) + 0.5) * grid.map_or(10.0, |grid| grid / f64::from(side))
    })
}

/// One step for each target, from a model that saw the upright image. Orientations alternate.
fn create_lines(directory: &TestDirectory, orientations: &[u8], grid: Option<f64>) -> Vec<Value> {
    for orientation in orientations {
        let bytes = encode_image(&RgbImage::new(WIDTH, HEIGHT), ImageFormat::Png, *orientation, 0);
        directory.write(&format!("{orientation}.png"), bytes);
    }
    let create_line = |(target @ [x, y], orientation): ([u32; 2], &u8)| {
        json!({
            "image": format!("{orientation}.png"), "coord_scale": grid.unwrap_or(0.0),
            "point": find_upright_point(target, *orientation, grid),
            "box": [x - 5, y - 5, x + 15, y + 15],
        })
    };
    TARGETS.into_iter().zip(orientations.iter().cycle()).map(create_line).collect()
}

fn remove_targets(lines: &mut [Value]) {
    for line in lines {
        line.as_object_mut().unwrap().remove("box");
    }
}

fn diagnose_lines(directory: &TestDirectory, lines: &[Value]) -> Diagnosis {
    diagnose_run(&score_path(directory.write_lines("trace.jsonl", lines)), &FeatureCache::default())
        .remove(0)
}

#[track_caller]
fn assert_exif_cause(diagnosis: &Diagnosis, orientation: u8, expected_space: &str) {
    let summary = diagnosis.summary();
    let actual_space = diagnosis.suggestion().map(|candidate| candidate.space.to_string());
    assert_eq!(actual_space.as_deref(), Some(expected_space), "{summary}");
    assert!(summary.contains(&format!("EXIF orientation {orientation}")), "{summary}");
}

#[test]
fn orientation_is_read_from_every_container() {
    let directory = TestDirectory::new();
    let mut random = fastrand::Rng::with_seed(2);
    let pixels = RgbImage::from_fn(128, 96, |_, _| {
        image::Rgb([random.u8(..), random.u8(..), random.u8(..)])
    });
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::WebP] {
        for (orientation, profile_length) in [(1, 0), (6, 0), (6, 3000), (6, 100_000)] {
            let bytes = encode_image(&pixels, format, orientation, profile_length);
            directory.write("image", &bytes);
            let url = format!("data:image/png;base64,{}", base64(&bytes));
            let scored_run =
                score_path(directory.write_lines(
                    "trace.jsonl",
                    &[json!({"image": "image"}), json!({"image": url})],
                ));
            for step in &scored_run.run.steps {
                let actual = step.metadata().exif_rotation.map(|tag| tag.rotation().degrees());
                let expected = (orientation == 6).then_some(90);
                assert_eq!(
                    actual, expected,
                    "{format:?}, profile {profile_length}, line {}",
                    step.line
                );
                assert_eq!(step.size, Some(Size::new(128, 96)));
            }
        }
    }
}

#[test]
fn commands_and_reports_mention_the_orientation() {
    for orientation in [2, 6] {
        let directory = TestDirectory::new();
        directory.write_lines("trace.jsonl", &create_lines(&directory, &[orientation], None));
        let expected = format!("EXIF orientation {orientation}");
        directory.run("score trace.jsonl").assert_failure(0, &expected);
        for arguments in ["diagnose trace.jsonl", "diagnose trace.jsonl --step 1"] {
            let output = directory.run(arguments).stdout;
            assert!(output.contains(&expected), "{arguments}: {output}");
        }
        for report in ["report.md", "report.html"] {
            directory.run(&format!("export trace.jsonl -o {report}")).assert_failure(0, "");
            assert!(directory.read(report).contains(&expected), "{report} lacks {expected}");
        }
    }
}

#[test]
fn rotation_is_the_cause_for_a_group_and_for_one_step() {
    for (orientation, degrees) in [(6, 90), (3, 180), (8, 270)] {
        for (grid, unit) in
            [(None, "pixels"), (Some(1000.0), "grid:1000"), (Some(1024.0), "grid:1024")]
        {
            let directory = TestDirectory::new();
            let scored_run = score_path(
                directory
                    .write_lines("trace.jsonl", &create_lines(&directory, &[orientation], grid)),
            );
            for diagnosis in [
                diagnose_run(&scored_run, &FeatureCache::default()).remove(0),
                diagnose_step(&scored_run, 0, &FeatureCache::default()),
            ] {
                assert_exif_cause(&diagnosis, orientation, &format!("{unit}+turn:{degrees}"));
                assert_eq!(diagnosis.verdict, Verdict::WrongSpace, "{unit}, {orientation}");
            }
        }
    }
}

#[test]
fn rotation_combines_with_a_fitted_unit() {
    let directory = TestDirectory::new();
    let mut lines = create_lines(&directory, &[6], Some(850.0));
    for line in &mut lines {
        line["coord_scale"] = 0.into();
    }
    assert_exif_cause(&diagnose_lines(&directory, &lines), 6, "grid:850+turn:90");
}

#[test]
fn out_of_bounds_points_suggest_the_rotation_without_targets() {
    let directory = TestDirectory::new();
    let mut lines = create_lines(&directory, &[6], None);
    remove_targets(&mut lines);
    let scored_run = score_path(directory.write_lines("trace.jsonl", &lines));
    assert_exif_cause(&diagnose_run(&scored_run, &FeatureCache::default())[0], 6, "pixels+turn:90");
    assert_exif_cause(
        &diagnose_step(&scored_run, 0, &FeatureCache::default()),
        6,
        "pixels+turn:90",
    );
}

#[test]
fn rotated_grid_is_named_but_not_suggested_without_evidence() {
    let directory = TestDirectory::new();
    let mut lines = create_lines(&directory, &[6], Some(1000.0));
    remove_targets(&mut lines);
    let diagnosis = diagnose_lines(&directory, &lines);
    assert_eq!(diagnosis.suggestion(), None);
    assert!(diagnosis.summary().contains("0–1000 grid, rotated 90°"), "{}", diagnosis.summary());
}

#[test]
fn tag_is_not_the_cause_if_the_model_saw_the_stored_pixels() {
    let directory = TestDirectory::new();
    create_lines(&directory, &[6], None);
    let mut lines = create_lines(&directory, &[1], None);
    for line in &mut lines {
        line["image"] = "6.png".into();
    }
    let diagnosis = diagnose_lines(&directory, &lines);
    assert_eq!(diagnosis.verdict, Verdict::RightSpace);
    assert!(!diagnosis.summary().contains("EXIF"), "{}", diagnosis.summary());
}

#[test]
fn tagged_minority_is_not_blamed_on_the_model() {
    let directory = TestDirectory::new();
    let diagnosis = diagnose_lines(&directory, &create_lines(&directory, &[1, 1, 1, 8], None));
    assert!(
        diagnosis.summary().starts_with("EXIF orientation explains 2 of 2"),
        "{}",
        diagnosis.summary()
    );
    assert_eq!(diagnosis.outliers.iter().map(|outlier| outlier.step).collect::<Vec<_>>(), [3, 7]);
}

#[test]
fn mirrored_orientations_are_not_blamed_on_the_model() {
    for orientation in [2, 4, 5, 7] {
        let directory = TestDirectory::new();
        let diagnosis = diagnose_lines(&directory, &create_lines(&directory, &[orientation], None));
        assert!(
            diagnosis.summary().contains("EXIF orientation"),
            "{orientation}: {}",
            diagnosis.summary()
        );
    }
}

#[test]
fn fix_for_a_rotation_holds_at_any_size() {
    for (space, expected) in [
        ("grid:1000+turn:90", "y * width / 1000, height - x * height / 1000"),
        ("pixels+turn:180+offset:0,5", "width - x, height - y + 5"),
        ("grid:1000+yx+turn:270", "width - x * width / 1000, y * height / 1000"),
    ] {
        let python = Fix::new(&space.parse().unwrap(), Size::new(WIDTH, HEIGHT)).python;
        assert!(python.ends_with(&format!("return {expected}")), "{python}");
    }
}
