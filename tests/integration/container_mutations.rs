//! A truncated or corrupt container gives a run or an error that names it, and never a panic.

use std::io::{Cursor, Read, Write};

use tapscope::import::{self, ImportOptions};

use crate::{
    containers::{TRACE, compress_gzip, compress_zstd, create_tar, read_fixture},
    image_formats::{FORMATS, encode_image},
    support::TestDirectory,
};

const MUTATION_COUNT: usize = 60;

fn mutate(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut mutated = bytes.to_vec();
    if bytes.is_empty() || random.u8(..4) == 0 {
        mutated.truncate(random.usize(..=bytes.len()));
        return mutated;
    }
    for _ in 0..random.usize(1..4) {
        // A byte from elsewhere in the file often keeps text parseable.
        let replacements = [0, 0xff, random.u8(..), bytes[random.usize(..bytes.len())]];
        mutated[random.usize(..bytes.len())] = random.choice(replacements).unwrap();
    }
    mutated
}

/// Mutates the members of a zip, whose checksums would otherwise stop most mutations.
fn mutate_members(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut input = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let mut output = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for index in 0..input.len() {
        let mut member = input.by_index(index).unwrap();
        let mut content = Vec::new();
        member.read_to_end(&mut content).unwrap();
        if random.u8(..3) == 0 {
            content = mutate(&content, random);
        }
        output.start_file(member.name().unwrap(), options).unwrap();
        output.write_all(&content).unwrap();
    }
    output.finish().unwrap().into_inner()
}

fn check_mutations(sample: &[u8], mutate: fn(&[u8], &mut fastrand::Rng) -> Vec<u8>) {
    let directory = TestDirectory::new();
    let mut random = fastrand::Rng::with_seed(7);
    for index in 0..MUTATION_COUNT {
        let path = directory.write("mutated", mutate(sample, &mut random));
        match import::load(&[path], &ImportOptions::default()) {
            Ok(run) => {
                let image = run.steps.first().and_then(|step| step.image.as_ref());
                if let Some(Ok(decoded)) = image.map(|image| image.decode()) {
                    assert!(!decoded.pixels.is_empty(), "mutation {index}");
                }
            }
            Err(error) => {
                assert!(error.to_string().contains("mutated"), "mutation {index}: {error}");
            }
        }
    }
}

#[test]
fn mutated_stream_or_tar_never_panics() {
    let tar = create_tar(&[("t.jsonl", TRACE.as_bytes())]);
    let samples =
        [compress_gzip(TRACE), compress_zstd(TRACE), compress_gzip(&tar), compress_zstd(&tar), tar];
    for sample in samples {
        check_mutations(&sample, mutate);
    }
}

#[test]
fn mutated_table_never_panics() {
    let names = [
        "paths.parquet",
        "images.parquet",
        "sheets.xlsx",
        "pandas-columns.json",
        "pandas-index-labels.json",
        "pandas-split.json",
        "pandas-table.json",
    ];
    for name in names {
        check_mutations(&read_fixture(name), mutate);
    }
}

#[test]
fn mutated_zip_member_never_panics() {
    for name in ["sheets.xlsx", "inspect.eval", "playwright.zip"] {
        check_mutations(&read_fixture(name), mutate_members);
    }
}

#[test]
fn mutated_image_never_panics() {
    for format in FORMATS {
        check_mutations(&encode_image(format), mutate);
    }
}
