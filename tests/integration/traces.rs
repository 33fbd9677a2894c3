//! Importing native traces and screenshots, and the precedence of outcomes.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat};
use serde_json::json;
use tapscope::{
    analysis::SpaceSource,
    geometry::{Size, Space},
    model::Severity,
    support::DecodedImage,
};

use crate::support::{TestDirectory, base64, create_png, json_lines, score_path, score_path_with};

#[test]
fn outcomes_follow_the_documented_precedence() {
    let cases = [
        (json!({"point": [10, 20], "box": [10, 10, 20, 20]}), "hit"),
        (json!({"point": [20.01, 20], "box": [10, 10, 20, 20]}), "miss"),
        (json!({"point": [100, 100], "box": [90, 90, 100, 100]}), "hit"),
        (json!({"point": [100.5, 100], "box": [90, 90, 110, 110]}), "protocol_failure"),
        (json!({"point": [-1, 5]}), "protocol_failure"),
        (json!({"reply": "I cannot help.", "box": [1, 1, 9, 9]}), "protocol_failure"),
        (json!({"point": [5, 5], "box": [1, 1, 9, 9], "rejected": "no"}), "protocol_failure"),
        (json!({"point": [52, 50], "truth": [50, 50]}), "hit"),
        (json!({"point": [53, 50], "truth": [50, 50]}), "miss"),
        (json!({"reply": "[0, 0, 30, 30]", "box": [14, 14, 16, 16]}), "hit"),
        (json!({"reply": "It is not there.", "nowhere": true}), "hit"),
        (json!({"point": [5, 5], "nowhere": true}), "miss"),
        (json!({"reply": "click('21')", "box": [1, 1, 9, 9]}), "unscored"),
        (json!({"point": [5, 5]}), "unscored"),
        (json!({"point": [5, 5], "box": [1, 1, 9, 9], "size": null}), "unscored"),
        (json!({"point": [50, 50], "executed": [5, 5], "box": [1, 1, 9, 9]}), "hit"),
        (json!({"box": [1, 1, 9, 9], "error": "HTTP 500"}), "error"),
        (json!({"box": [1, 1, 9, 9], "timeout": "no answer"}), "timeout"),
    ];
    let directory = TestDirectory::new();
    let lines: Vec<_> = cases
        .iter()
        .map(|(case, _)| {
            let mut line = case.clone();
            line["size"] = case.get("size").cloned().unwrap_or(json!([100, 100]));
            line["space"] = json!("pixels");
            line
        })
        .collect();
    directory.write_lines("t.jsonl", &lines);
    let scores = json_lines(&directory.run("score t.jsonl --each --json").stdout);
    assert_eq!(scores.len(), cases.len());
    for (score, (case, expected_outcome)) in scores.iter().zip(&cases) {
        assert_eq!(score["outcome"], *expected_outcome, "{case}");
    }
    assert_eq!(
        directory.run("score t.jsonl --json").json(),
        json!({
            "steps": 18,
            "hits": 6,
            "misses": 3,
            "protocol_failures": 4,
            "errors": 1,
            "timeouts": 1,
            "unscored": 3,
            "unreadable_rows": 0,
            "unread_files": [],
            "unused_fields": [],
        })
    );
}

#[test]
fn space_is_resolved_from_each_source() {
    let directory = TestDirectory::new();
    let lines = [
        json!({"model": "a", "size": [2000, 1000], "point": [100, 100], "coord_scale": 1024}),
        json!({"model": "b", "size": [2000, 1000], "point": [611, 645], "executed": [1222, 645]}),
        json!({
            "model": "c",
            "size": [2000, 1000],
            "reply": r#"{"box_2d": [1, 2, 3, 4]}"#,
            "coord_scale": null,
        }),
        json!({"model": "d", "size": [2000, 1000], "point": [100, 100]}),
    ];
    let scored_run = score_path(directory.write_lines("t.jsonl", &lines));
    let expected = [
        ("grid:1024", SpaceSource::Declared),
        ("grid:1000", SpaceSource::Implied),
        ("grid:1000", SpaceSource::Declared),
        ("pixels", SpaceSource::Guess),
    ];
    for (index, (expected_space, expected_source)) in expected.into_iter().enumerate() {
        let resolved_space = scored_run.scored_step(index).resolved_space;
        assert_eq!(resolved_space.space.to_string(), expected_space, "step {index}");
        assert_eq!(resolved_space.source, expected_source, "step {index}");
    }
    directory
        .run("score t.jsonl")
        .assert_failure(2, "line 4: nothing says which space")
        .assert_failure(2, "--coord-scale");
    let in_pixels = scored_run.rescored(scored_run.annotations.clone(), Some(Space::PIXELS));
    assert_eq!(in_pixels.scored_step(1).click().unwrap().to_array(), [611.0, 645.0]);
}

#[test]
fn invalid_line_is_skipped_and_reported_with_its_number() {
    let directory = TestDirectory::new();
    let valid_line = r#"{"size": [9, 9], "point": [1, 1]}"#;
    let invalid_lines = [
        "{broken",
        r#"{"point": [1]}"#,
        r#"{"size": [0, 9]}"#,
        r#"{"box": [5, 5, 1, 1]}"#,
        r#"{"point": [NaN, 1]}"#,
        r#"{"point": [1e999, 1]}"#,
        r#"{"space": "grid"}"#,
        "[1, 2]",
    ];
    let text =
        invalid_lines.iter().map(|line| format!("{line}\n{valid_line}\n")).collect::<String>()
            + r#"{"size": [9"#;
    let scored_run = score_path(directory.write("t.jsonl", text));
    let lines: Vec<_> =
        scored_run.run.diagnostics.iter().map(|diagnostic| diagnostic.line.unwrap()).collect();
    assert_eq!(scored_run.scores.len(), 8);
    assert_eq!(lines, vec![1, 3, 5, 7, 9, 11, 13, 15, 17]);
    assert_eq!(scored_run.run.diagnostics[8].severity, Severity::Incomplete);
}

#[test]
fn encoding_and_layout_do_not_affect_the_score() {
    let directory = TestDirectory::new();
    directory.write("截图/é 1.png", create_png(200, 100, 9));
    let line = json!({
        "Image": "截图\\é 1.png",
        "Response": "click(500, 500)",
        "box": [90, 40, 110, 60],
        "coord_scale": "1000",
    });
    let data_url = format!("data:image/png;base64,{}", base64(&create_png(200, 100, 9)));
    let embedded = json!({
        "image": data_url,
        "point": {"x": 100, "y": 50},
        "truth": "(100, 50)",
        "space": "PIXELS",
    });
    let text = format!("{line}\n{embedded}\n");
    let encodings = [
        text.clone().into_bytes(),
        format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{:#}", json!([line, embedded])).into_bytes(),
        format!("{line:#}\n{embedded:#}").replace('/', "\\/").into_bytes(),
        format!("My run\n{text}\0\0\0").into_bytes(),
    ];
    for bytes in encodings {
        let scored_run = score_path(directory.write("run.txt", &bytes));
        assert_eq!(scored_run.counts().hits, 2, "{}", String::from_utf8_lossy(&bytes));
        assert_eq!(
            scored_run.run.steps[1].image.as_ref().unwrap().decode().unwrap().size(),
            Size::new(200, 100)
        );
    }
}

#[test]
fn measured_size_overrides_a_declared_size_and_a_url_is_never_fetched() {
    let directory = TestDirectory::new();
    directory.write("a.jpg", create_png(200, 100, 9));
    let scored_run = score_path(directory.write_lines(
        "t.jsonl",
        &[
            json!({"image": "a.jpg", "size": [50, 50]}),
            json!({"image": "http://example.invalid/a.jpg"}),
        ],
    ));
    assert_eq!(scored_run.run.steps[0].size, Some(Size::new(200, 100)));
    assert_eq!(scored_run.run.steps[0].metadata().declared_size, Some(Size::new(50, 50)));
    assert_eq!(scored_run.run.steps[1].image.as_ref().map(|image| image.path()), None);
}

#[test]
fn score_reports_each_warning_once() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 9));
    let line = json!({
        "image": "a.png",
        "size": [50, 50],
        "point": [5, 5],
        "box": [0.1, 0.2, 0.3, 0.4],
        "space": "grid:1000",
        "coord_scale": 1024,
    });
    directory.write_lines("t.jsonl", &vec![line; 3000]);
    let output = directory.run("score t.jsonl --json");
    for warning in ["a size of 50×50", "first pixel", "coord_scale 1024 disagree"] {
        assert_eq!(output.stderr.matches(warning).count(), 1, "{}", output.stderr);
    }
}

#[test]
fn consistent_trace_has_no_warnings() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 9));
    let line = json!({
        "image": "a.png",
        "point": [5, 5],
        "box": [0, 0, 9, 9],
        "space": "grid:1000",
        "coord_scale": 1000,
    });
    directory.write_lines("t.jsonl", &[line]);
    assert_eq!(directory.run("score t.jsonl --json").stderr, "");
}

#[test]
fn foreign_absolute_paths_resolve_for_both_images() {
    let directory = TestDirectory::new();
    let [before_path, after_path] =
        ["shots/a.png", "shots/b.png"].map(|name| directory.write(name, create_png(20, 10, 9)));
    let scored_run = score_path(directory.write_lines(
        "t.jsonl",
        &[json!({"image": r"D:\run\shots\a.png", "image_after": r"D:\run\shots\b.png"})],
    ));
    let step = &scored_run.run.steps[0];
    assert_eq!(step.image.as_ref().unwrap().path(), before_path);
    assert_eq!(step.metadata().image_after.as_ref().unwrap().path(), after_path);
}

#[test]
fn images_are_joined_by_path_suffix() {
    let directory = TestDirectory::new();
    directory.write("shots/word/1.png", create_png(10, 10, 0));
    directory.write("shots/excel/1.png", create_png(20, 20, 0));
    let lines = [
        json!({"image": "C:\\data\\excel\\1.png"}),
        json!({"image": "/data/word/1.png"}),
        json!({"image": "/data/paint/1.png"}),
    ];
    let scored_run =
        score_path_with(directory.write_lines("run/t.jsonl", &lines), &[directory.path("shots")]);
    assert_eq!(
        scored_run.run.steps.iter().map(|step| step.size.map(Size::width)).collect::<Vec<_>>(),
        [Some(20), Some(10), None]
    );
}

#[test]
fn image_directory_is_sorted_in_natural_order() {
    let directory = TestDirectory::new();
    for name in ["10.png", "2.PNG", "1.png"] {
        directory.write(name, create_png(4, 4, 0));
    }
    let scored_run = score_path(directory.path(""));
    assert_eq!(
        scored_run.run.steps.iter().map(|step| step.title()).collect::<Vec<_>>(),
        ["1.png", "2.PNG", "10.png"]
    );
}

#[test]
fn every_image_format_decodes_unless_truncated() {
    let source = DynamicImage::from(image::RgbImage::from_fn(64, 48, |x, y| {
        image::Rgb([(x * 4) as u8, (y * 5) as u8, (x * y) as u8])
    }));
    let cases = [
        (source.to_luma8().into(), ImageFormat::Png),
        (source.to_luma_alpha8().into(), ImageFormat::Png),
        (source.to_rgba16().into(), ImageFormat::Png),
        (source.clone(), ImageFormat::Jpeg),
        (source.to_luma8().into(), ImageFormat::Jpeg),
        (source.clone(), ImageFormat::WebP),
    ];
    for (image, format) in cases {
        let mut bytes = Vec::new();
        DynamicImage::write_to(&image, Cursor::new(&mut bytes), format).unwrap();
        assert_eq!(DecodedImage::new(&bytes).unwrap().size(), Size::new(64, 48));
        assert!(DecodedImage::new(&bytes[..bytes.len() * 3 / 4]).is_err(), "{format:?}");
    }
}

#[test]
fn paletted_progressive_and_rotated_images_decode() {
    for name in ["paletted.png", "progressive.jpg", "turned.jpg"] {
        let bytes = std::fs::read(crate::support::fixture_path("images").join(name)).unwrap();
        let decoded = DecodedImage::new(&bytes).unwrap();
        assert_eq!(decoded.size(), Size::new(40, 20), "{name}");
        assert_eq!(decoded.has_exif_orientation, name == "turned.jpg", "{name}");
    }
}

#[test]
fn raw_record_keeps_unknown_keys_and_redacts_secrets() {
    let directory = TestDirectory::new();
    let line = json!({
        "point": [1, 1],
        "mood": "fine",
        "headers": {"X-Api-Key": "abc"},
        "log": "used sk-abcdefghijklmnop1234 today",
    });
    let step = &score_path(directory.write_lines("t.jsonl", &[line])).run.steps[0];
    assert_eq!(
        step.record.read(&step.origin.source).unwrap(),
        json!({
            "point": [1, 1],
            "mood": "fine",
            "headers": {"X-Api-Key": "[hidden]"},
            "log": "used [hidden] today",
        })
    );
}

#[test]
fn python_nan_invalidates_only_its_field() {
    let line = concat!(
        r#"{"reply": "\"NaN\" (5, 5)", "latency_ms": NaN, "loss": [-Infinity, Infinity], "#,
        r#""size": [9, 9], "truth": [5, 5], "space": "pixels"}"#,
    );
    let directory = TestDirectory::new();
    let scored_run = score_path(directory.write("t.jsonl", line));
    let step = &scored_run.run.steps[0];
    assert_eq!(scored_run.counts().hits, 1);
    assert_eq!(step.metadata().latency_ms, None);
    assert_eq!(step.response.as_deref(), Some("\"NaN\" (5, 5)"));
    assert_eq!(step.record.read(&step.origin.source).unwrap()["loss"], json!(["?", "?"]));
}

#[test]
fn json_lines_may_end_in_a_bare_carriage_return() {
    let directory = TestDirectory::new();
    let lines = r#"{"executed": [1, 1]}|{"executed": [2, 2]}|"#.replace('|', "\r");
    assert_eq!(score_path(directory.write("t.jsonl", lines)).scores.len(), 2);
    let indented = format!("{:#}", json!({"executed": [1, 1]})).replace('\n', "\r");
    assert_eq!(score_path(directory.write("t.json", indented)).scores.len(), 1);
}

#[test]
fn midscene_task_with_an_invalid_center_is_reported() {
    let directory = TestDirectory::new();
    let tasks = [json!([null, 3]), json!([2, 3])]
        .map(|center| json!({"param": {"locate": {"center": center}}}));
    let run = score_path(
        directory.write_lines("dump.json", &[json!({"executions": [{"tasks": tasks}]})]),
    )
    .run;
    assert_eq!(run.steps.len(), 1);
    assert_eq!(run.diagnostics.len(), 1);
}
