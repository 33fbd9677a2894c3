//! Compressed files, tar archives, workbooks, Parquet and pandas' orientations.
//!
//! pandas, pyarrow, datasets and openpyxl wrote the files in `tests/fixtures/containers`.

use std::{fs, io::Write, path::Path};

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    geometry::Size,
    import::{self, ImportOptions},
    model::{Run, Severity},
};

use crate::support::{TestDirectory, create_png, fixture_path};

pub const TRACE: &str = "{\"image\": \"a.png\", \"point\": [1, 2]}\n{\"point\": [3, 4]}\n";
const TRACE_POINTS: [[f64; 2]; 2] = [[1.0, 2.0], [3.0, 4.0]];
/// The predictions in each table fixture.
const TABLE_POINTS: [[f64; 2]; 3] = [[10.0, 20.0], [30.5, 40.0], [150.0, 90.0]];

pub fn compress_gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn compress_zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

/// A header whose `name` is not validated, as another tool may write it.
fn create_tar_header(name: &str, size: u64, kind: tar::EntryType) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size);
    header.set_entry_type(kind);
    header.set_cksum();
    header
}

pub fn create_tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let header = create_tar_header(name, bytes.len() as u64, tar::EntryType::Regular);
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(fixture_path("containers").join(name)).unwrap()
}

#[track_caller]
pub fn load(path: impl AsRef<Path>) -> Run {
    import::load(&[path], &ImportOptions::default()).unwrap()
}

#[track_caller]
pub fn load_fixture(name: &str) -> Run {
    load(fixture_path("containers").join(name))
}

#[track_caller]
fn load_error(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let directory = TestDirectory::new();
    let path = directory.write(name, bytes);
    import::load(&[path], &ImportOptions::default()).unwrap_err().to_string()
}

#[track_caller]
fn assert_contains(actual: &str, expected: &str) {
    assert!(actual.contains(expected), "expected {expected:?} in {actual:?}");
}

/// All points of all steps.
pub fn list_points(run: &Run) -> Vec<[f64; 2]> {
    run.steps.iter().flat_map(|step| &step.action.points).map(|point| point.to_array()).collect()
}

#[test]
fn compression_is_detected_by_content() {
    let directory = TestDirectory::new();
    for bytes in [compress_gzip(TRACE), compress_zstd(TRACE)] {
        assert_eq!(list_points(&load(directory.write("run.jsonl", bytes))), TRACE_POINTS);
    }
}

#[test]
fn concatenated_streams_are_all_read() {
    let directory = TestDirectory::new();
    for stream in [compress_gzip(TRACE), compress_zstd(TRACE)] {
        assert_eq!(load(directory.write("run", stream.repeat(3))).steps.len(), 6);
    }
}

#[test]
fn truncated_stream_is_an_error() {
    let bytes = compress_gzip(TRACE);
    let message = load_error("run.jsonl.gz", &bytes[..bytes.len() - 4]);
    assert_contains(&message, "run.jsonl.gz: cannot decompress the gzip data");
}

#[test]
fn repeated_compression_is_refused() {
    assert_contains(&load_error("run", compress_gzip(compress_zstd(TRACE))), "compressed twice");
}

#[test]
fn diagnostic_names_the_compressed_file_and_its_line() {
    let directory = TestDirectory::new();
    let run = load(directory.write("run.jsonl.gz", compress_gzip(format!("{TRACE}{{oops}}\n"))));
    let error = run.diagnostics.iter().find(|actual| actual.severity == Severity::Error).unwrap();
    assert_eq!((&error.file, error.line), (&run.roots[0], Some(3)));
    assert_eq!(run.unreadable_input().row_count, 1);
}

#[test]
fn step_ids_do_not_depend_on_the_temporary_path() {
    for name in ["sheets.xlsx", "images.parquet", "inspect.eval", "playwright.zip"] {
        let list_ids = || load_fixture(name).steps.iter().map(|step| step.id).collect::<Vec<_>>();
        assert_eq!(list_ids(), list_ids(), "{name}");
    }
}

#[test]
fn converted_copy_is_removed_with_its_run() {
    let run = load_fixture("paths.parquet");
    let copy_path = run.steps[0].origin.source.clone();
    assert!(copy_path.is_file(), "{copy_path:?}");
    drop(run);
    assert!(!copy_path.exists(), "{copy_path:?}");
}

#[test]
fn tar_is_read_with_each_compression() {
    let directory = TestDirectory::new();
    let tar = create_tar(&[("./r/t.jsonl", TRACE.as_bytes()), ("./r/a.png", &create_png(9, 8, 0))]);
    for bytes in [compress_gzip(&tar), compress_zstd(&tar), tar] {
        let run = load(directory.write("run", bytes));
        assert_eq!(list_points(&run), TRACE_POINTS);
        assert_eq!(run.steps[0].size, Some(Size::new(9, 8)));
    }
}

#[test]
fn compressed_member_finds_images_in_its_archive() {
    let directory = TestDirectory::new();
    let tar = create_tar(&[("t.jsonl.gz", &compress_gzip(TRACE)), ("a.png", &create_png(9, 8, 0))]);
    assert_eq!(load(directory.write("run.tar", tar)).steps[0].size, Some(Size::new(9, 8)));
}

#[test]
fn compressed_member_reads_no_image_outside_its_archive() {
    let directory = TestDirectory::new();
    let image_path = directory.write("a.png", create_png(9, 8, 0));
    let line = json!({"image": image_path, "point": [1, 2]}).to_string();
    let run = load(directory.write("run.tar", create_tar(&[("t.json.gz", &compress_gzip(line))])));
    assert_eq!(run.steps[0].image, None);
}

#[test]
fn tar_links_and_escaping_paths_are_not_unpacked() {
    let directory = TestDirectory::new();
    let image_path = directory.write("outside.png", create_png(9, 8, 0));
    let mut archive = tar::Builder::new(Vec::new());
    let mut link = create_tar_header("", 0, tar::EntryType::Symlink);
    archive.append_link(&mut link, "a.png", image_path).unwrap();
    let mut bytes = archive.into_inner().unwrap();
    const END_MARKER_LENGTH: usize = 1024;
    bytes.truncate(bytes.len() - END_MARKER_LENGTH);
    bytes.extend(create_tar(&[("../up.jsonl", TRACE.as_bytes()), ("t.jsonl", TRACE.as_bytes())]));
    let run = load(directory.write("run.tar", bytes));
    assert_eq!(list_points(&run), TRACE_POINTS);
    assert_eq!(run.steps[0].image, None);
    let escaped_path = run.steps[0].origin.source.with_file_name("..").join("up.jsonl");
    assert!(!escaped_path.exists(), "{escaped_path:?}");
}

#[test]
fn oversized_tar_member_is_refused_from_its_header() {
    let header = create_tar_header("t.jsonl", 2 << 30, tar::EntryType::Regular);
    let message = load_error("run.tgz", compress_gzip(header.as_bytes()));
    assert_contains(&message, "t.jsonl unpacks past the limit of 1 GiB");
}

#[test]
fn oversized_tar_name_is_refused() {
    let header = create_tar_header("././@LongLink", 4 << 30, tar::EntryType::GNULongName);
    let bytes = [compress_zstd(header.as_bytes()), compress_zstd([b'a'; 1 << 16]).repeat(300)];
    assert_contains(&load_error("run.tar.zst", bytes.concat()), "past the limit of 16 MiB");
}

#[test]
fn truncated_tar_is_an_error() {
    let tar = create_tar(&[("t.jsonl", TRACE.as_bytes())]);
    assert_contains(&load_error("run.tar", &tar[..512 + 37]), "ends inside t.jsonl");
}

#[test]
fn directory_scan_reads_containers_and_no_other_compressed_file() {
    let directory = TestDirectory::new();
    directory.write("run/1.jsonl.gz", compress_gzip(TRACE));
    directory.write("run/2.ndjson.zst", compress_zstd(TRACE));
    directory.write("run/3.tgz", compress_gzip(create_tar(&[("t.jsonl", TRACE.as_bytes())])));
    directory.write("run/4.parquet", read_fixture("paths.parquet"));
    directory.write("run/5.xlsx", read_fixture("sheets.xlsx"));
    directory.write("run/weights.pkl.gz", compress_gzip(TRACE));
    let expected = [TRACE_POINTS.repeat(3), TABLE_POINTS.repeat(2)].concat();
    assert_eq!(list_points(&load(directory.path("run"))), expected);
}

#[test]
fn compressed_copy_beside_its_original_counts_once() {
    let directory = TestDirectory::new();
    directory.write("run/t.jsonl", TRACE);
    directory.write("run/t.jsonl.gz", compress_gzip(TRACE));
    let run = load(directory.path("run"));
    assert_eq!(list_points(&run), TRACE_POINTS);
    assert_contains(&format!("{:?}", run.diagnostics), "also holds the decompressed file");
}

#[test]
fn every_table_container_gives_the_same_steps() {
    let orientations = ["columns", "index", "split", "table"].into_iter().flat_map(|orientation| {
        [format!("pandas-{orientation}.json"), format!("pandas-{orientation}-labels.json")]
    });
    let others = ["paths.parquet", "images.parquet", "sheets.xlsx"].map(String::from);
    for name in orientations.chain(others) {
        let run = load_fixture(&name);
        assert_eq!(list_points(&run), TABLE_POINTS, "{name}");
        let instructions: Vec<_> = run.steps.iter().flat_map(|step| &step.instruction).collect();
        assert_eq!(instructions, ["Save “all”", "Open\nfile", "Close"], "{name}");
        assert!(run.steps.iter().all(|step| step.target.is_some()), "{name}: {:?}", run.steps);
    }
}

#[test]
fn pandas_row_labels_become_ids() {
    for orientation in ["columns", "index", "split", "table"] {
        let run = load_fixture(&format!("pandas-{orientation}-labels.json"));
        let ids: Vec<_> = run.steps.iter().flat_map(|step| &step.external_id).collect();
        assert_eq!(ids, ["Save", "Open", "Close"], "{orientation}");
    }
}

#[test]
fn pandas_values_orientation_is_refused() {
    assert_contains(
        &load_error("t.json", read_fixture("pandas-values.json")),
        "orient=\"records\"",
    );
}

#[test]
fn record_of_point_objects_is_not_a_data_frame() {
    let directory = TestDirectory::new();
    let record = json!({"point": {"x": 1, "y": 2}, "truth": {"x": 3, "y": 4}});
    assert_eq!(list_points(&load(directory.write_lines("t.json", &[record]))), [[1.0, 2.0]]);
}

#[test]
fn data_frame_that_the_json_module_wrote_is_read() {
    let documents = [
        r#"{"image": {"0": "a.png"}, "point": {"0": [1, 2]}, "latency_ms": {"0": NaN}}"#,
        r#"{"data": [["a.png", [1, 2]]], "index": [0], "columns": ["image", "point"]}"#,
        r#"{"4": {"image": "a.png", "point": [1, 2]}, "7": {"image": "a.png"}}"#,
    ];
    let directory = TestDirectory::new();
    for document in documents {
        let run = load(directory.write("t.json", document));
        assert_eq!(list_points(&run), [[1.0, 2.0]], "{document}");
    }
}

#[test]
fn compressed_data_frame_is_read() {
    let directory = TestDirectory::new();
    let path = directory.write("t.json.gz", compress_gzip(read_fixture("pandas-columns.json")));
    assert_eq!(list_points(&load(path)), TABLE_POINTS);
}

#[test]
fn sheet_that_is_not_a_table_is_reported() {
    let run = load_fixture("sheets.xlsx");
    let messages: Vec<_> = run.diagnostics.iter().map(ToString::to_string).collect();
    assert_contains(&messages.join("\n"), "sheets.xlsx[Notes]: skipped this sheet");
}

#[test]
fn formula_without_a_result_is_not_an_empty_cell() {
    let run = load_fixture("formula.xlsx");
    let messages: Vec<_> = run.diagnostics.iter().map(ToString::to_string).collect();
    assert_contains(&messages.join("\n"), "=5+5");
    assert_eq!(list_points(&run), TABLE_POINTS[..1]);
}

#[test]
fn parquet_images_decode() {
    let run = load_fixture("images.parquet");
    let images = run.steps.iter().flat_map(|step| &step.image);
    let sizes: Vec<_> = images.map(|image| image.decode().unwrap().size()).collect();
    assert_eq!(sizes, [200, 201, 202].map(|width| Size::new(width, 100)));
}

#[test]
fn parquet_lists_and_structs_keep_their_shape() {
    let run = load_fixture("images.parquet");
    let record = run.steps[0].record.read(&run.steps[0].origin.source).unwrap();
    assert!(record["history"][0].is_string(), "{record}");
    assert_eq!(record["history"][1], "old.png");
    assert_eq!(record["source"]["app"], json!({"name": "mail"}));
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn column_and_index_orientations_keep_the_row_order(
        rows in prop::collection::btree_map(0u32..500, [0u16..999, 0u16..999], 1..15)
            .prop_map(Vec::from_iter).prop_shuffle(),
    ) {
        let collect_rows = |get_value: &dyn Fn([u16; 2]) -> Value| -> Value {
            rows.iter().map(|(label, point)| (label.to_string(), get_value(*point))).collect()
        };
        let by_index = collect_rows(&|point| json!({"image": "a.png", "point": point}));
        let by_column = json!({
            "image": collect_rows(&|_| json!("a.png")),
            "point": collect_rows(&|point| json!(point)),
        });
        let expected: Vec<_> = rows.iter().map(|(_, point)| point.map(f64::from)).collect();
        let directory = TestDirectory::new();
        for document in [by_index, by_column] {
            let run = load(directory.write("t.json", format!("{document:#}")));
            prop_assert_eq!(&list_points(&run), &expected);
        }
    }
}
