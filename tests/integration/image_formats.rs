//! BMP, GIF and TIFF screenshots.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::json;
use tapscope::{geometry::Size, support::DecodedImage};

use crate::{
    containers::load,
    support::{TestDirectory, base64, server::Server},
};

pub const FORMATS: [ImageFormat; 3] = [ImageFormat::Bmp, ImageFormat::Gif, ImageFormat::Tiff];
const SIZE: Size = Size::new(64, 48);

/// An image of [`SIZE`] whose first row is red, and the others blue.
pub fn encode_image(format: ImageFormat) -> Vec<u8> {
    let get_color = |_, y| Rgb(if y == 0 { [255, 0, 0] } else { [0, 0, 255] });
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::from_fn(SIZE.width(), SIZE.height(), get_color).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn directory_scan_measures_and_decodes_each_format() {
    for format in FORMATS {
        let directory = TestDirectory::new();
        directory.write(&format!("run/a.{}", format.extensions_str()[0]), encode_image(format));
        let run = load(directory.path("run"));
        assert_eq!(run.steps[0].size, Some(SIZE), "{format:?}");
        let decoded = run.steps[0].image.as_ref().unwrap().decode().unwrap();
        assert_eq!(decoded.pixels.get_pixel(0, 0).0, [255, 0, 0, 255], "{format:?}");
    }
}

#[test]
fn embedded_image_is_measured() {
    for format in FORMATS {
        let directory = TestDirectory::new();
        let url =
            format!("data:{};base64,{}", format.to_mime_type(), base64(&encode_image(format)));
        let run = load(directory.write_lines("t.jsonl", &[json!({"image": url, "point": [1, 2]})]));
        assert_eq!(run.steps[0].size, Some(SIZE), "{format:?}");
    }
}

#[test]
fn top_down_bmp_has_a_positive_height() {
    const HEIGHT_BYTES: std::ops::Range<usize> = 22..26;
    let mut bytes = encode_image(ImageFormat::Bmp);
    bytes.splice(HEIGHT_BYTES, (-48i32).to_le_bytes());
    assert_eq!(DecodedImage::new(&bytes).unwrap().size(), SIZE);
    let directory = TestDirectory::new();
    assert_eq!(load(directory.write("a.bmp", bytes)).steps[0].size, Some(SIZE));
}

#[test]
fn truncated_image_does_not_decode() {
    for format in FORMATS {
        let bytes = encode_image(format);
        assert!(DecodedImage::new(&bytes[..bytes.len() * 3 / 4]).is_err(), "{format:?}");
    }
}

#[test]
fn exported_trace_keeps_the_image() {
    for format in FORMATS {
        let directory = TestDirectory::new();
        directory.write("run/shot", encode_image(format));
        directory.write_lines("run/t.jsonl", &[json!({"image": "shot", "point": [1, 2]})]);
        directory.run("export run/t.jsonl -o out.jsonl").assert_success();
        let run = load(directory.path("out.jsonl"));
        assert_eq!(run.steps[0].image.as_ref().unwrap().decode().unwrap().size(), SIZE);
    }
}

#[test]
fn endpoint_receives_a_png() {
    let directory = TestDirectory::new();
    directory.write("a.bmp", encode_image(ImageFormat::Bmp));
    let task = json!({"image": "a.bmp", "instruction": "Save", "box": [0, 0, 9, 9]});
    directory.write_lines("suite.jsonl", &[task]);
    let server = Server::new(|request| request.reply("(5, 5)".into()));
    let arguments = "--api openai-chat --model m --variants pixel --out out";
    directory
        .run(&format!("eval suite.jsonl --base-url {} {arguments}", server.url))
        .assert_success();
    let run = load(directory.path("out/trace.jsonl"));
    assert_eq!(run.steps[0].image.as_ref().unwrap().decode().unwrap().format, ImageFormat::Png);
}
