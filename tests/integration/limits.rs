//! Input that exceeds a limit, is unrecognized, or is not a regular file.

use std::ops::Range;

use serde_json::json;
use tapscope::support::DecodedImage;

use crate::support::{CommandOutput, TestDirectory, create_png};

#[test]
fn invalid_image_size_is_rejected_from_the_header() {
    const PNG_SIZE_BYTES: Range<usize> = 16..24;
    const LIMIT_MESSAGE: &str = "32,768 px a side and 150 megapixels";
    for (width, height, expected_message) in
        [(40_000u32, 10u32, LIMIT_MESSAGE), (20_000, 20_000, LIMIT_MESSAGE), (0, 10, "above zero")]
    {
        let directory = TestDirectory::new();
        let mut bytes = create_png(1, 1, 0);
        bytes.splice(PNG_SIZE_BYTES, [width.to_be_bytes(), height.to_be_bytes()].concat());
        directory.write("a.png", &bytes);
        assert!(DecodedImage::new(&bytes).is_err(), "{width}×{height} was decoded");
        directory.run("score a.png").assert_failure(2, expected_message);
    }
}

#[test]
fn deep_nesting_is_rejected_by_every_parser() {
    let directory = TestDirectory::new();
    let nested = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    directory.write("t.jsonl", format!(r#"{{"point": [1, 1], "more": {nested}}}"#));
    directory.write("t.xml", format!("<hierarchy>{}", "<node>".repeat(50_000)));
    directory.write(
        "t.html",
        format!(r#"<html><script type="midscene_web_dump">{{"executions": {nested}}}</script>"#),
    );
    directory.write("run/experiment.log", "");
    directory.write(
        "run/exp_args.pkl",
        [b"\x80\x04".to_vec(), vec![b']'; 50_000], vec![b'a'; 49_999], vec![b'.']].concat(),
    );
    directory.run("score run").assert_failure(2, "exp_args.pkl: nested past the limit");
    directory.run("score t.jsonl").assert_failure(2, "128 levels");
    directory.run("score t.xml").assert_failure(2, "128 levels");
    directory.run("score t.html").assert_failure(2, "128 levels");
    CommandOutput::capture(&mut directory.command("parse"), format!("click({nested})").as_bytes())
        .assert_failure(2, "128 levels");
}

#[test]
fn oversized_response_is_rejected() {
    let directory = TestDirectory::new();
    let response = "a ".repeat(2 << 20) + "b";
    CommandOutput::capture(&mut directory.command("parse"), response.as_bytes())
        .assert_failure(2, "4 MiB");
    directory.write_lines("t.jsonl", &[json!({"reply": response}), json!({"executed": [1, 1]})]);
    let output = directory.run("score t.jsonl --json");
    output.assert_failure(0, "line 1: the response is past the limit");
    assert_eq!(output.json()["steps"], 1);
}

#[test]
fn oversized_archive_member_is_rejected_before_extraction() {
    let directory = TestDirectory::new();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("trace.jsonl", zip::write::SimpleFileOptions::default()).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    // Overwrite the uncompressed size in the central directory header.
    let header_offset = bytes.windows(4).position(|signature| signature == b"PK\x01\x02").unwrap();
    let size_offset = header_offset + 24;
    bytes.splice(size_offset..size_offset + 4, (2u32 << 30).to_le_bytes());
    directory.write("run.zip", bytes);
    directory.run("score run.zip").assert_failure(2, "trace.jsonl unpacks past the limit of 1 GiB");
}

#[test]
fn unrecognized_file_error_describes_the_content() {
    let directory = TestDirectory::new();
    for (content, expected_message) in [
        (&b""[..], "empty"),
        (b"\x00\x01\xff", "neither text"),
        (br#"{"weather": "fine"}"#, "JSON with the keys weather"),
        (b"{\n  \"image\": ,\n}", "line 2"),
    ] {
        directory.write("file", content);
        directory.run("score file").assert_failure(2, expected_message);
    }
    directory.run("score .").assert_failure(2, "holds no run");
}

#[cfg(unix)]
#[test]
fn pipes_and_link_cycles_neither_hang_nor_count_twice() {
    let directory = TestDirectory::new();
    directory.write_lines(
        "run/t.jsonl",
        &[
            json!({"image": "pipe.png", "executed": [1, 1]}),
            json!({"image": "/dev/zero", "executed": [1, 1]}),
        ],
    );
    std::os::unix::fs::symlink(directory.path("run"), directory.path("run/again")).unwrap();
    let status =
        directory.program("mkfifo").args(["run/pipe.png", "run/pipe.jsonl"]).status().unwrap();
    assert!(status.success(), "mkfifo: {status}");
    let output = directory.run("score run --json");
    output.assert_failure(0, "pipe.jsonl: not an ordinary file");
    assert_eq!(output.json()["steps"], 2);
    directory.run("export run -o o.png --step 2").assert_failure(2, "not an ordinary file");
}

#[test]
fn run_over_the_step_limit_is_rejected() {
    let directory = TestDirectory::new();
    directory.write("t.jsonl", "{\"point\": [1, 1]}\n".to_owned() + &"{}\n".repeat(5_000_000));
    directory.run("score t.jsonl").assert_failure(2, "5,000,000 steps");
}
