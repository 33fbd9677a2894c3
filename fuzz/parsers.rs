//! Fuzzes the parser that `PARSER` names. One binary serves all of them, since each link is slow.

#![no_main]

use std::{
    fs,
    io::{Cursor, Write},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use tapscope::{
    action,
    analysis::ScoredRun,
    device::{DeviceEntry, Display},
    endpoint::proxy::{
        BodyFormat, CapturedRequest, Correction,
        correction::{CorrectionReport, Corrector},
    },
    geometry::{Point, Size, Space},
    import, overlay,
    protocol::{RawObject, StreamAssembler, split_server_sent_events, sse::EventSplitter},
};

/// ASCII's file separator.
const ZIP_PREFIX: &[u8] = b"\x1c";
/// A request whose screenshot is the header of a 320×200 GIF.
const STREAM_REQUEST: &[u8] =
    br#"{"messages": [{"role": "user", "images": ["R0lGODlhQAHIAAAAADs="]}]}"#;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("responses") => fuzz_responses,
    Ok("notation") => fuzz_notation,
    Ok("importers") => fuzz_importers,
    Ok("adb") => fuzz_adb,
    Ok("streams") => fuzz_streams,
    _ => panic!("set PARSER to responses, notation, importers, adb or streams"),
});

libfuzzer_sys::fuzz_target!(
    // libFuzzer's hook aborts on every panic, also on those that the Parquet and xlsx readers turn
    // into errors. A panic that reaches the target still aborts.
    init: drop(std::panic::take_hook()),
    |bytes: &[u8]| PARSER(bytes)
);

fn fuzz_responses(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for action in action::parse_all(&text, None).unwrap_or_default() {
        assert!(text.get(action.span.clone()).is_some());
        assert!(action.points.iter().all(|point| point.is_finite()));
    }
}

fn fuzz_notation(bytes: &[u8]) {
    let Ok(space) = String::from_utf8_lossy(bytes).parse::<Space>() else { return };
    assert_eq!(space.to_string().parse(), Ok(space));
    for size in [Size::new(1, 1), Size::new(1920, 1080), Size::new(30, 30_000)] {
        if let Ok(mapping) = space.mapping_for(size) {
            assert!(mapping.image_from_model(Point::new(611.0, 645.0)).is_finite());
        }
    }
}

/// Writes `bytes` into `directory`, and returns the path to open.
///
/// The bytes are a file by itself, unless they start like an OpenApps log or with [`ZIP_PREFIX`].
fn write_input(bytes: &[u8], directory: &Path) -> PathBuf {
    let is_log = bytes.starts_with(b"20");
    let path = directory.join(if is_log { "experiment.log" } else { "input" });
    let archive = bytes.strip_prefix(ZIP_PREFIX).map(build_zip);
    fs::write(&path, archive.as_deref().unwrap_or(bytes)).unwrap();
    if is_log {
        fs::write(directory.join("summary_info.json"), "{}").unwrap();
    }
    path
}

/// Builds a zip from `members`, which are separated by [`ZIP_PREFIX`] and start with a line that
/// is their name. A checksum would reject nearly every mutation of a real zip.
fn build_zip(members: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for member in members.split(|byte| ZIP_PREFIX == [*byte]) {
        let Some(name_length) = member.iter().position(|byte| *byte == b'\n') else { continue };
        // A duplicate name is an error.
        if archive.start_file(String::from_utf8_lossy(&member[..name_length]), options).is_ok() {
            archive.write_all(&member[name_length + 1..]).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

fn fuzz_importers(bytes: &[u8]) {
    let directory = tempfile::tempdir().unwrap();
    let path = write_input(bytes, directory.path());
    let Ok(run) = import::load(&[path], &import::ImportOptions::default()) else { return };
    let scored_run = ScoredRun::new(Arc::new(run), Arc::default(), None);
    for scored_step in
        scored_run.step_indices().into_iter().map(|index| scored_run.scored_step(index))
    {
        let view = overlay::View::from_scale(overlay::frame_size(&scored_step), 0.5);
        overlay::layout_shapes(&overlay::build_shapes(&scored_step), &view, &|_| 40.0);
        scored_step.step.title();
        scored_step.center_error();
    }
}

fn fuzz_adb(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let displays = [Display::from_dumpsys(&text), Display::from_viewport(&text)];
    assert!(displays.iter().flatten().all(|display| display.rotation < 4));
    DeviceEntry::parse_all(&text);
    import::parse_uiautomator_dump(&text).ok();
}

fn fuzz_streams(bytes: &[u8]) {
    let chunk_length = 1 + bytes.len() % 16;
    let mut splitter = EventSplitter::default();
    let events: Vec<_> =
        bytes.chunks(chunk_length).flat_map(|chunk| splitter.push_chunk(chunk)).collect();
    assert_eq!([events.concat(), splitter.take_pending()].concat(), bytes);

    let text = String::from_utf8_lossy(bytes);
    let event_texts = split_server_sent_events(&text);
    let mut assembler = StreamAssembler::default();
    let event_texts = event_texts.iter().map(String::as_str).chain(text.lines());
    for event in event_texts.filter_map(RawObject::parse) {
        assembler.push_event(&event);
        assembler.push_gemini_chunk(&event);
    }
    assembler.take_response();

    let corrector = Arc::<Corrector>::default();
    let correction = Correction { model_space: Space::grid(1000.0), agent_space: Space::PIXELS };
    corrector.set_correction(Some(correction));
    for format in [BodyFormat::Json, BodyFormat::ServerSentEvents, BodyFormat::JsonLines] {
        let (output, report) = rewrite_body(&corrector, format, bytes, chunk_length);
        assert_eq!(output, rewrite_body(&corrector, format, bytes, bytes.len().max(1)).0);
        // Events that are not held can precede those that are, so only the length is invariant.
        assert!(output.len() == bytes.len() || !report.points.is_empty());
    }
    corrector.prepare_request(CapturedRequest { path: "/api/chat", body: bytes });
}

fn rewrite_body(
    corrector: &Arc<Corrector>,
    format: BodyFormat,
    body: &[u8],
    chunk_length: usize,
) -> (Vec<u8>, CorrectionReport) {
    let request = CapturedRequest { path: "/api/chat", body: STREAM_REQUEST };
    let mut rewriter =
        corrector.start_response(corrector.prepare_request(request), format).unwrap();
    let output: Vec<_> = body.chunks(chunk_length).flat_map(|chunk| rewriter.push(chunk)).collect();
    let finished = rewriter.finish();
    ([output, finished.rest].concat(), finished.report)
}
