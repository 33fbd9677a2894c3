//! The steps and the episodes that the proxy records from exchanges.

use std::{fs, path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    action::Operation,
    endpoint::proxy::{
        BodyFormat, CapturedRequest, CapturedResponse, Correction,
        correction::{CorrectionFailure, CorrectionReport, RewrittenPoint},
        recording::ExchangeRecorder,
    },
    geometry::{Point, Space},
    import::{self, ImportOptions},
    model::{Run, Step},
    trace::Recorder,
};

use crate::support::{TestDirectory, base64, create_png, json_lines_file};

const MESSAGES: &str = "/v1/messages";
const CHAT: &str = "/v1/chat/completions";
const RESPONSES: &str = "/v1/responses";
const GEMINI: &str = "/v1beta/models/gemini-3:streamGenerateContent";
const GOAL: &str = "Open the settings";

struct Recording {
    directory: TestDirectory,
    recorder: ExchangeRecorder,
}

impl Recording {
    fn new() -> Self {
        Self::open(TestDirectory::new(), None)
    }

    fn open(directory: TestDirectory, space: Option<Space>) -> Self {
        let recorder = ExchangeRecorder::new(Recorder { directory: directory.path("run") }, space);
        Self { directory, recorder }
    }

    fn trace_path(&self) -> PathBuf {
        self.directory.path("run/trace.jsonl")
    }

    /// A null `request` has no body. Returns the number of steps.
    fn record(&mut self, path: &str, request: &Value, response: &CapturedResponse) -> usize {
        let body = if request.is_null() { String::new() } else { request.to_string() };
        let pending = self.recorder.begin(CapturedRequest { path, body: body.as_bytes() }).unwrap();
        pending.map_or(0, |pending| self.recorder.finish(pending, response).unwrap())
    }

    fn load_run(&self) -> Run {
        let run = import::load(&[self.directory.path("run")], &ImportOptions::default()).unwrap();
        assert!(run.diagnostics.is_empty(), "{:?}", run.diagnostics);
        run
    }

    /// The x of each click of each episode, with the episodes sorted.
    fn list_episodes(&self) -> Vec<Vec<u32>> {
        let run = self.load_run();
        let mut episodes = Vec::new();
        for span in &run.episodes {
            let steps = &run.steps[span.step_range.clone()];
            for (number, step) in (1..).zip(steps) {
                assert_eq!(step.metadata().action_number, Some(number));
            }
            episodes.push(Vec::from_iter(steps.iter().map(|step| step.action.points[0].x as u32)));
        }
        episodes.sort();
        episodes
    }

    fn list_widths(&self) -> Vec<Option<f64>> {
        self.load_run().steps.iter().map(|step| Some(step.size?.to_f64_array()[0])).collect()
    }
}

fn create_response(format: BodyFormat, body: String) -> CapturedResponse {
    let latency = Duration::from_millis(40);
    CapturedResponse { status: 200, format, body: body.into(), latency, correction: None }
}

fn encode_json(body: Value) -> CapturedResponse {
    create_response(BodyFormat::Json, body.to_string())
}

fn encode_events(events: &[Value]) -> CapturedResponse {
    let body = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    create_response(BodyFormat::ServerSentEvents, body)
}

fn encode_lines(events: &[Value]) -> CapturedResponse {
    create_response(
        BodyFormat::JsonLines,
        events.iter().map(|event| format!("{event}\n")).collect(),
    )
}

fn encode_screenshot(width: u32) -> String {
    base64(&create_png(width, 20, 90))
}

fn create_image_block(width: u32) -> Value {
    json!({"type": "image", "source": {"type": "base64", "data": encode_screenshot(width)}})
}

fn create_data_url(width: u32) -> String {
    format!("data:image/png;base64,{}", encode_screenshot(width))
}

fn create_opening(goal: &str, width: u32) -> Value {
    json!({"role": "user", "content": [{"type": "text", "text": goal}, create_image_block(width)]})
}

fn create_request(messages: &[Value]) -> Value {
    let tool = json!({"name": "computer", "display_width_px": 32, "display_height_px": 20});
    json!({"model": "claude", "messages": messages, "tools": [tool]})
}

fn create_click(id: &str, x: u32) -> Value {
    let input = json!({"action": "left_click", "coordinate": [x, 7]});
    json!({"type": "tool_use", "id": id, "name": "computer", "input": input})
}

fn create_message(blocks: &[Value]) -> Value {
    json!({"role": "assistant", "content": blocks})
}

fn create_result(id: &str, content: Value) -> Value {
    json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": [content]}]})
}

fn encode_click(x: u32) -> CapturedResponse {
    encode_json(create_message(&[create_click("t1", x)]))
}

/// The start, the delta and the stop of an Anthropic block.
fn list_click_events(index: u32, x: u32) -> [Value; 3] {
    let block =
        json!({"type": "tool_use", "id": format!("t{index}"), "name": "computer", "input": {}});
    let delta = json!({"type": "input_json_delta", "partial_json": create_click("", x)["input"].to_string()});
    [
        json!({"type": "content_block_start", "index": index, "content_block": block}),
        json!({"type": "content_block_delta", "index": index, "delta": delta}),
        json!({"type": "content_block_stop", "index": index}),
    ]
}

fn create_chat_chunk(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

fn create_chat_request() -> Value {
    let image = json!({"type": "image_url", "image_url": {"url": create_data_url(32)}});
    json!({"model": "qwen", "messages": [{"role": "user", "content": [{"type": "text", "text": GOAL}, image]}]})
}

fn create_responses_request() -> Value {
    let image = json!({"type": "input_image", "image_url": create_data_url(32)});
    json!({"model": "gpt", "input": [{"role": "user", "content": [{"type": "input_text", "text": GOAL}, image]}]})
}

fn create_stored_response(id: &str, x: u32) -> Value {
    let action = json!({"type": "click", "button": "left", "x": x, "y": 7});
    let item = json!({"type": "computer_call", "call_id": "c1", "actions": [action]});
    json!({"id": id, "status": "completed", "error": null, "output": [item]})
}

/// One exchange of each API and framing. Each clicks (11, 7) on a screenshot of width 32.
fn list_exchanges() -> Vec<(&'static str, Value, CapturedResponse)> {
    let anthropic = create_request(&[create_opening(GOAL, 32)]);
    let text = json!({"type": "text", "text": "Not (1, 2)."});
    let mut anthropic_events = list_click_events(0, 11).to_vec();
    anthropic_events.push(json!({"type": "message_stop"}));
    let call =
        json!({"index": 0, "id": "c1", "function": {"name": "tap", "arguments": "{\"x\":1"}});
    let chat_events = [
        create_chat_chunk(json!({"tool_calls": [call]}), None),
        create_chat_chunk(
            json!({"tool_calls": [{"index": 0, "function": {"arguments": "1,\"y\":7}"}}]}),
            None,
        ),
        create_chat_chunk(json!({}), Some("tool_calls")),
        json!({"choices": [], "usage": {}}),
    ];
    let chat_message = json!({"role": "assistant", "content": "click(11, 7)"});
    let stored = create_stored_response("r1", 11);
    let responses_events = [
        json!({"type": "response.created", "response": {"id": "r1", "status": "in_progress", "output": []}}),
        json!({"type": "response.output_item.done", "item": stored["output"][0]}),
        json!({"type": "response.completed", "response": stored}),
    ];
    let image = json!({"inlineData": {"data": BASE64_URL_SAFE.encode(create_png(32, 20, 90))}});
    let gemini = json!({"contents": [{"role": "user", "parts": [{"text": GOAL}, image]}]});
    let create_chunk = |part: Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]});
    let gemini_call =
        create_chunk(json!({"functionCall": {"name": "click_at", "args": {"x": 11, "y": 7}}}));
    let gemini_point = create_chunk(json!({"text": "{\"point\": [7, 11]}"}));
    let image = json!({"type": "image", "data": encode_screenshot(32)});
    let interaction =
        json!({"model": "gemini-3", "input": [{"type": "text", "text": GOAL}, image]});
    let step = json!({"type": "function_call", "id": "c1", "name": "click_at", "arguments": {"x": 11, "y": 7}});
    let interaction_events = [
        json!({"event_type": "step.start", "index": 0, "step": step}),
        json!({"event_type": "step.stop", "index": 0}),
        json!({"event_type": "interaction.completed", "interaction": {"id": "i1", "status": "requires_action"}}),
    ];
    let ollama = json!({"model": "qwen", "messages": [{"role": "user", "content": GOAL, "images": [encode_screenshot(32)]}]});
    let message = json!({"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "tap", "arguments": {"x": 11, "y": 7}}}]});
    let ollama_events = [
        json!({"created_at": "", "message": message, "done": false}),
        json!({"created_at": "", "message": {"role": "assistant", "content": ""}, "done": true}),
    ];
    let generate = json!({"model": "qwen", "prompt": GOAL, "images": [encode_screenshot(32)]});
    let generate_events =
        [json!({"response": "click(1", "done": false}), json!({"response": "1, 7)", "done": true})];
    vec![
        (MESSAGES, anthropic.clone(), encode_json(create_message(&[text, create_click("t1", 11)]))),
        (MESSAGES, anthropic, encode_events(&anthropic_events)),
        (CHAT, create_chat_request(), encode_events(&chat_events)),
        (CHAT, create_chat_request(), encode_json(json!({"choices": [{"message": chat_message}]}))),
        (RESPONSES, create_responses_request(), encode_json(stored)),
        (RESPONSES, create_responses_request(), encode_events(&responses_events)),
        (RESPONSES, create_responses_request(), encode_lines(&responses_events)),
        (GEMINI, gemini.clone(), encode_events(&[gemini_call])),
        (GEMINI, gemini, encode_json(json!([gemini_point]))),
        ("/v1beta/interactions", interaction.clone(), encode_events(&interaction_events)),
        (
            "/v1beta/interactions",
            interaction,
            encode_json(json!({"id": "i1", "status": "completed", "steps": [step]})),
        ),
        ("/api/chat", ollama, encode_lines(&ollama_events)),
        ("/api/generate", generate, encode_lines(&generate_events)),
    ]
}

#[test]
fn every_api_gives_a_step_with_its_context() {
    for (index, (path, request, response)) in list_exchanges().iter().enumerate() {
        let mut recording = Recording::new();
        assert_eq!(recording.record(path, request, response), 1, "exchange {index}");
        let step = &recording.load_run().steps[0];
        assert_eq!(step.action.points[..], [Point::new(11.0, 7.0)], "exchange {index}");
        assert_eq!(recording.list_widths(), [Some(32.0)], "exchange {index}");
        assert_eq!(
            step.origin.episode.as_ref().unwrap().goal.as_deref(),
            Some(GOAL),
            "exchange {index}"
        );
        assert_eq!(step.metadata().latency_ms, Some(40.0));
        assert!(step.origin.model.is_some() && step.external_id.is_some(), "exchange {index}");
        assert!(step.executed.is_none() && !step.action.is_truncated, "exchange {index}");
    }
}

#[test]
fn recording_agrees_with_the_importer() {
    let summarize = |run: Run| {
        let summarize_step = |step: &Step| {
            (
                step.action.points.clone(),
                step.origin.space,
                step.size,
                step.metadata().declared_display,
            )
        };
        Vec::from_iter(run.steps.iter().map(|step| summarize_step(step)))
    };
    // The importer does not read /api/generate.
    for (path, request, response) in
        list_exchanges().iter().filter(|(path, ..)| *path != "/api/generate")
    {
        let mut recording = Recording::new();
        recording.record(path, request, response);
        let entry = json!({
            "request": {"method": "POST", "url": format!("http://127.0.0.1{path}"), "postData": {"text": request.to_string()}},
            "response": {"status": 200, "content": {"text": String::from_utf8_lossy(&response.body)}},
        });
        let har = recording
            .directory
            .write("log.har", json!({"log": {"version": "1.2", "entries": [entry]}}).to_string());
        let imported = import::load(&[har], &ImportOptions::default()).unwrap();
        assert_eq!(
            summarize(recording.load_run()),
            summarize(imported),
            "{path} {:?}",
            response.format
        );
    }
}

#[test]
fn other_routes_and_error_statuses_give_no_step() {
    let mut recording = Recording::new();
    let request = create_request(&[create_opening(GOAL, 32)]);
    for path in [
        "/v1/messages/count_tokens",
        "/v1/responses/input_tokens",
        "/v1/embeddings",
        "/v1beta/models/m:countTokens",
        "/",
    ] {
        assert_eq!(recording.record(path, &request, &encode_click(1)), 0, "{path}");
    }
    assert_eq!(
        recording.record(MESSAGES, &request, &CapturedResponse { status: 529, ..encode_click(1) }),
        0
    );
    assert!(!recording.trace_path().exists());
}

#[test]
fn calls_of_one_response_share_their_number_and_reasoning() {
    let mut recording = Recording::new();
    let typing = json!({"type": "tool_use", "id": "t2", "name": "computer", "input": {"action": "type", "text": "hi"}});
    let thinking = json!({"type": "thinking", "thinking": "The gear."});
    let response = encode_json(create_message(&[thinking, create_click("t1", 3), typing]));
    assert_eq!(
        recording.record(MESSAGES, &create_request(&[create_opening(GOAL, 32)]), &response),
        2
    );
    let run = recording.load_run();
    assert_eq!(run.steps[1].metadata().operation, Some(Operation::Type("hi".into())));
    for step in &run.steps {
        assert_eq!(step.metadata().action_number, Some(1));
        assert_eq!(step.metadata().reasoning.as_deref(), Some("The gear."));
    }
}

#[test]
fn streamed_reasoning_is_kept() {
    let mut recording = Recording::new();
    let events = [
        create_chat_chunk(json!({"reasoning_content": "The "}), None),
        create_chat_chunk(json!({"reasoning_content": "gear."}), None),
        create_chat_chunk(json!({"content": "click(3, 7)"}), Some("stop")),
    ];
    recording.record(CHAT, &create_chat_request(), &encode_events(&events));
    assert_eq!(recording.load_run().steps[0].metadata().reasoning.as_deref(), Some("The gear."));
}

#[test]
fn cut_stream_keeps_only_its_finished_calls() {
    let mut recording = Recording::new();
    let events = [list_click_events(0, 3), list_click_events(1, 4)].concat();
    recording.record(
        MESSAGES,
        &create_request(&[create_opening(GOAL, 32)]),
        &encode_events(&events[..5]),
    );
    assert_eq!(recording.list_episodes(), [[3]]);
    assert!(recording.load_run().steps[0].action.is_truncated);
}

#[test]
fn unfinished_number_is_no_click() {
    let call = json!({"id": "c1", "function": {"name": "tap", "arguments": "{\"x\":611,\"y\":6"}});
    for delta in [json!({"tool_calls": [call]}), json!({"content": "click(611, 6"})] {
        for finish_reason in [None, Some("length")] {
            let response = encode_events(&[create_chat_chunk(delta.clone(), finish_reason)]);
            assert_eq!(
                Recording::new().record(CHAT, &create_chat_request(), &response),
                0,
                "{delta} {finish_reason:?}"
            );
        }
    }
}

#[test]
fn withdrawn_block_is_no_click() {
    let mut recording = Recording::new();
    let mut events = [list_click_events(0, 3), list_click_events(0, 4)].concat();
    events[2]["incomplete"] = true.into();
    events.push(json!({"type": "message_stop"}));
    recording.record(
        MESSAGES,
        &create_request(&[create_opening(GOAL, 32)]),
        &encode_events(&events),
    );
    assert_eq!(recording.list_episodes(), [[4]]);
}

#[test]
fn retry_replaces_the_interrupted_turn() {
    let mut recording = Recording::new();
    let request = create_request(&[create_opening(GOAL, 32)]);
    recording.record(MESSAGES, &request, &encode_events(&list_click_events(0, 3)));
    recording.record(MESSAGES, &request, &encode_click(4));
    assert_eq!(recording.list_episodes(), [[4]]);
}

#[test]
fn stateless_agent_repeats_a_click_on_an_unchanged_screen() {
    let mut recording = Recording::new();
    for (goal, x) in [(GOAL, 3), ("Close it", 5), (GOAL, 3), ("Close it", 6)] {
        recording.record(MESSAGES, &create_request(&[create_opening(goal, 32)]), &encode_click(x));
    }
    assert_eq!(recording.list_episodes(), [[3, 3], [5, 6]]);
}

#[test]
fn recalled_call_is_no_step() {
    let history = [
        create_opening(GOAL, 32),
        create_message(&[create_click("t1", 3)]),
        create_result("t1", create_image_block(33)),
    ];
    let response =
        encode_json(create_message(&[json!({"type": "text", "text": "I clicked at (3, 7)."})]));
    assert_eq!(Recording::new().record(MESSAGES, &create_request(&history), &response), 0);
}

#[test]
fn zoom_crop_is_no_screenshot() {
    let mut recording = Recording::new();
    let zoom = json!({"type": "tool_use", "id": "z", "name": "computer", "input": {"action": "zoom", "region": [1, 1, 5, 5]}});
    let history = [
        create_opening(GOAL, 32),
        create_message(&[zoom]),
        create_result("z", create_image_block(64)),
    ];
    recording.record(MESSAGES, &create_request(&history), &encode_click(3));
    assert_eq!(recording.list_widths(), [Some(32.0)]);
}

#[test]
fn chained_fork_is_an_episode_that_inherits_its_screenshot() {
    let mut recording = Recording::new();
    recording.record(
        RESPONSES,
        &create_responses_request(),
        &encode_json(create_stored_response("r1", 1)),
    );
    for (previous_id, id, x) in [("r1", "r2", 2), ("r1", "r3", 3), ("r2", "r4", 4)] {
        let request = json!({"previous_response_id": previous_id, "input": format!("Go on {x}")});
        recording.record(RESPONSES, &request, &encode_json(create_stored_response(id, x)));
    }
    assert_eq!(recording.list_episodes(), [vec![1, 2, 4], vec![3]]);
    assert_eq!(recording.list_widths(), [Some(32.0); 4]);
    assert_eq!(recording.load_run().episodes[1].episode.goal.as_deref(), Some(GOAL));
}

#[test]
fn stored_conversations_are_separate_episodes() {
    let mut recording = Recording::new();
    for (x, conversation) in (1..).zip(["a", "b", "a", "b"]) {
        let mut request = create_responses_request();
        request["conversation"] = json!({"id": conversation});
        recording.record(
            RESPONSES,
            &request,
            &encode_json(create_stored_response(&format!("r{x}"), x)),
        );
    }
    assert_eq!(recording.list_episodes(), [[1, 3], [2, 4]]);
}

#[test]
fn remote_screenshot_leaves_the_size_unknown() {
    for reference in ["file_id", "image_url"] {
        let mut recording = Recording::new();
        recording.record(
            RESPONSES,
            &create_responses_request(),
            &encode_json(create_stored_response("r1", 1)),
        );
        let output = json!({"type": "computer_screenshot", reference: "file-1"});
        let request = json!({"previous_response_id": "r1", "input": [{"type": "computer_call_output", "call_id": "c1", "output": output}]});
        recording.record(RESPONSES, &request, &encode_json(create_stored_response("r2", 2)));
        let sizes = Vec::from_iter(
            json_lines_file(recording.trace_path()).iter().map(|line| line["size"].clone()),
        );
        assert_eq!(sizes, [json!([32, 20]), Value::Null], "{reference}");
    }
}

#[test]
fn background_response_is_counted_once() {
    let mut recording = Recording::new();
    let queued = encode_json(json!({"id": "r1", "status": "queued", "output": []}));
    let completed = encode_json(create_stored_response("r1", 3));
    assert_eq!(recording.record(RESPONSES, &create_responses_request(), &queued), 0);
    let step_counts = [&queued, &completed, &completed]
        .map(|response| recording.record("/v1/responses/r1", &Value::Null, response));
    assert_eq!(step_counts, [0, 1, 0]);
    assert_eq!(recording.list_widths(), [Some(32.0)]);
}

fn record_corrected_click(failure: Option<CorrectionFailure>) -> Recording {
    let mut recording = Recording::open(TestDirectory::new(), Some(Space::grid(100.0)));
    let point =
        RewrittenPoint { original: Point::new(500.0, 7.0), rewritten: Point::new(16.0, 0.0) };
    let report = CorrectionReport {
        correction: Correction { model_space: Space::grid(1000.0), agent_space: Space::PIXELS },
        points: Vec::from_iter(failure.is_none().then_some(point)),
        failure,
    };
    let response = CapturedResponse { correction: Some(report), ..encode_click(500) };
    recording.record(MESSAGES, &create_request(&[create_opening(GOAL, 32)]), &response);
    recording
}

#[test]
fn corrected_step_has_both_points() {
    let recording = record_corrected_click(None);
    let step = &recording.load_run().steps[0];
    assert_eq!((step.action.points[0].x, step.origin.space), (500.0, Some(Space::grid(1000.0))));
    let expected = json!({"points": [[16.0, 0.0]], "space": Space::PIXELS});
    assert_eq!(json_lines_file(recording.trace_path())[0]["rewritten"], expected);
}

#[test]
fn rewritten_points_survive_an_export() {
    let recording = record_corrected_click(None);
    recording.directory.run("export run -o export.jsonl").assert_success();
    let exported = json_lines_file(recording.directory.path("export.jsonl"));
    assert_eq!(exported[0]["rewritten"]["points"], json!([[16.0, 0.0]]));
}

#[test]
fn correction_failure_is_a_note() {
    let run = record_corrected_click(Some(CorrectionFailure::CompressedResponse)).load_run();
    let note = run.steps[0].metadata().note.clone().unwrap();
    assert!(note.contains("compressed"), "{note}");
}

#[test]
fn operator_space_overrides_the_built_in_tool() {
    let mut recording = Recording::open(TestDirectory::new(), Some(Space::grid(100.0)));
    recording.record(MESSAGES, &create_request(&[create_opening(GOAL, 32)]), &encode_click(3));
    assert_eq!(recording.load_run().steps[0].origin.space, Some(Space::grid(100.0)));
}

#[test]
fn long_screenshot_is_stored_once() {
    let mut recording = Recording::new();
    let mut png = create_png(32, 20, 90);
    png.resize(20_000, 0xff);
    for data in [base64(&png), BASE64_URL_SAFE.encode(&png)] {
        let request = json!({"model": "qwen", "prompt": "Tap \"OK\" in C:\\", "images": [data]});
        recording.record(
            "/api/generate",
            &request,
            &encode_json(json!({"response": "click(3, 7)", "done": true})),
        );
    }
    let entries = fs::read_dir(recording.directory.path("run/images")).unwrap();
    assert_eq!(
        Vec::from_iter(entries.map(|entry| fs::read(entry.unwrap().path()).unwrap())),
        [png]
    );
    assert_eq!(recording.list_episodes(), [[3, 3]]);
}

#[test]
fn secrets_are_redacted() {
    let mut recording = Recording::new();
    let key = format!("sk-ant-api03-{}", "aB3dE6gH9".repeat(6));
    let typing = json!({"type": "tool_use", "id": "t2", "name": "computer", "input": {"action": "type", "text": key}});
    let response = encode_json(create_message(&[
        json!({"type": "text", "text": key}),
        create_click("t1", 3),
        typing,
    ]));
    assert_eq!(
        recording.record(MESSAGES, &create_request(&[create_opening(&key, 32)]), &response),
        2
    );
    let trace = recording.directory.read("run/trace.jsonl");
    assert!(!trace.contains("aB3dE6gH9"), "{trace}");
}

#[test]
fn second_recording_repairs_a_partial_line_and_takes_a_new_name() {
    let mut recording = Recording::new();
    let request = create_request(&[create_opening(GOAL, 32)]);
    recording.record(MESSAGES, &request, &encode_click(3));
    let trace = recording.directory.read("run/trace.jsonl");
    recording.directory.write("run/trace.jsonl", format!("{trace}{}", &trace[..30]));
    let mut recording = Recording::open(recording.directory, None);
    recording.record(MESSAGES, &request, &encode_click(4));
    assert_eq!(recording.list_episodes(), [[3], [4]]);
}

/// What an agent sends of its earlier turns.
#[derive(Clone, Copy, Debug)]
enum HistoryPolicy {
    Whole,
    WithoutOldScreenshots,
    LatestTurn,
    Stateless,
}

/// The second click of every conversation is equal, and so is every call id.
fn compute_click_x(agent_index: usize, turn_index: usize) -> u32 {
    if turn_index == 1 { 1 } else { (10 * (agent_index + 1) + turn_index) as u32 }
}

fn create_turn_request(policy: HistoryPolicy, agent_index: usize, turn_index: usize) -> Value {
    let get_width = |turn_index| (32 + 10 * agent_index + turn_index) as u32;
    let mut messages = vec![create_opening(GOAL, 32)];
    for index in 0..turn_index {
        let screenshot = match policy {
            HistoryPolicy::WithoutOldScreenshots if index + 1 < turn_index => {
                json!({"type": "text", "text": "[omitted]"})
            }
            _ => create_image_block(get_width(index + 1)),
        };
        messages.push(create_message(&[create_click("t1", compute_click_x(agent_index, index))]));
        messages.push(create_result("t1", screenshot));
    }
    match policy {
        HistoryPolicy::LatestTurn => drop(messages.drain(..messages.len().saturating_sub(3))),
        HistoryPolicy::Stateless => {
            messages = vec![create_opening(&format!("Task {agent_index}"), get_width(turn_index))]
        }
        HistoryPolicy::Whole | HistoryPolicy::WithoutOldScreenshots => {}
    }
    create_request(&messages)
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn any_interleaving_gives_the_same_episodes(
        policies in prop::array::uniform3(prop::sample::select(vec![
            HistoryPolicy::Whole,
            HistoryPolicy::WithoutOldScreenshots,
            HistoryPolicy::LatestTurn,
            HistoryPolicy::Stateless,
        ])),
        agent_indices in Just([0, 1, 2].repeat(4)).prop_shuffle(),
    ) {
        let mut recording = Recording::new();
        let mut expected = vec![Vec::new(); 3];
        for agent_index in agent_indices {
            let clicks: &mut Vec<u32> = &mut expected[agent_index];
            let request = create_turn_request(policies[agent_index], agent_index, clicks.len());
            let x = compute_click_x(agent_index, clicks.len());
            recording.record(MESSAGES, &request, &encode_click(x));
            clicks.push(x);
        }
        prop_assert_eq!(recording.list_episodes(), expected);
    }
}
