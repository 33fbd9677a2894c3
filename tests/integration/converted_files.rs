//! A compressed or tabular file refers to the files beside it, as its plain form would.

use serde_json::json;
use tapscope::geometry::Size;

use crate::{
    containers::{compress_gzip, list_points, load, read_fixture},
    support::{TestDirectory, base64, create_png},
};

#[test]
fn table_finds_the_screenshots_beside_it() {
    let directory = TestDirectory::new();
    directory.write("shots/a.png", create_png(200, 100, 0));
    for name in ["paths.parquet", "sheets.xlsx", "pandas-columns.json"] {
        let run = load(directory.write(name, read_fixture(name)));
        let sizes: Vec<_> = run.steps.iter().map(|step| step.size).collect();
        assert_eq!(sizes, [Some(Size::new(200, 100)); 3], "{name}");
    }
}

#[test]
fn compressed_trace_resolves_images_as_the_plain_trace_does() {
    let directory = TestDirectory::new();
    directory.write("shots/a.png", create_png(9, 8, 0));
    directory.write("images/b.png", create_png(9, 8, 0));
    let line = json!({"image": "/ci/shots/a.png", "image_after": "images/b.png", "point": [1, 2]});
    let plain = load(directory.write("t.jsonl", line.to_string()));
    let compressed = load(directory.write("t.jsonl.gz", compress_gzip(line.to_string())));
    assert_eq!(compressed.steps[0].size, Some(Size::new(9, 8)));
    assert_eq!(compressed.steps[0].image, plain.steps[0].image);
    assert_eq!(compressed.steps[0].metadata().image_after, plain.steps[0].metadata().image_after);
}

#[test]
fn embedded_image_of_a_screenspot_row_is_used() {
    let directory = TestDirectory::new();
    let url = format!("data:image/png;base64,{}", base64(&create_png(9, 8, 0)));
    let row = json!({"img_filename": "a.png", "bbox": [1, 1, 2, 2], "image": url});
    assert_eq!(load(directory.write_lines("t.jsonl", &[row])).steps[0].size, Some(Size::new(9, 8)));
}

#[test]
fn table_that_starts_like_a_bmp_is_a_table() {
    let directory = TestDirectory::new();
    let run = load(directory.write("t.csv", "BMW app results\nimage,x,y\na.png,1,2\n"));
    assert_eq!(list_points(&run), [[1.0, 2.0]]);
}

#[test]
fn missing_space_error_names_the_original_file() {
    let directory = TestDirectory::new();
    directory.write("run/t.parquet", read_fixture("images.parquet"));
    let expected = format!("run{}t.parquet, line 1", std::path::MAIN_SEPARATOR);
    directory.run("score run/t.parquet").assert_failure(2, &expected);
}
