//! The conversion of points in responses, and their restoration in later requests.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    action::{self, RewriteError},
    endpoint::proxy::{
        BodyFormat, CapturedRequest, Correction,
        correction::{CorrectionFailure, CorrectionReport, Corrector, ResponseRewriter},
    },
    geometry::Point,
    protocol::{RawObject, StreamAssembler, StreamState, sse},
    support::encode_png,
};

const PATH: &str = "/v1/model";
/// On the 320×200 screenshot, this point of the 0–1000 grid is the pixel 196, 129.
const ARGUMENTS: &str = r#"{"x":611,"y":645}"#;
const CONVERTED_ARGUMENTS: &str = r#"{"x":196,"y":129}"#;

fn create_corrector(model_space: &str, agent_space: &str) -> Arc<Corrector> {
    let corrector = Arc::<Corrector>::default();
    corrector.set_correction(Some(Correction {
        model_space: model_space.parse().unwrap(),
        agent_space: agent_space.parse().unwrap(),
    }));
    corrector
}

fn create_grid_corrector() -> Arc<Corrector> {
    create_corrector("grid:1000", "pixels")
}

fn build_user_message(text: &str, width: u32, height: u32) -> Value {
    let png = BASE64.encode(encode_png(&image::RgbaImage::new(width, height)).unwrap());
    let url = format!("data:image/png;base64,{png}");
    let image = json!({"type": "image_url", "image_url": {"url": url}});
    json!({"role": "user", "content": [{"type": "text", "text": text}, image]})
}

/// A request with a 320×200 screenshot, followed by `history`.
fn build_request(goal: &str, history: &[Value]) -> Value {
    let messages = [&[build_user_message(goal, 320, 200)], history].concat();
    json!({"model": "test", "messages": messages})
}

fn start_response(
    corrector: &Arc<Corrector>,
    request: &Value,
    format: BodyFormat,
) -> ResponseRewriter {
    let body = request.to_string();
    let prepared = corrector.prepare_request(CapturedRequest { path: PATH, body: body.as_bytes() });
    corrector.start_response(prepared, format).unwrap()
}

fn rewrite_bytes(
    mut rewriter: ResponseRewriter,
    body: &[u8],
    chunk_length: usize,
) -> (Vec<u8>, CorrectionReport) {
    let output: Vec<_> = body.chunks(chunk_length).flat_map(|chunk| rewriter.push(chunk)).collect();
    let finished = rewriter.finish();
    ([output, finished.rest].concat(), finished.report)
}

fn rewrite_response(
    corrector: &Arc<Corrector>,
    request: &Value,
    response: &Value,
) -> (Value, CorrectionReport) {
    let rewriter = start_response(corrector, request, BodyFormat::Json);
    let (output, report) = rewrite_bytes(rewriter, response.to_string().as_bytes(), 7);
    (serde_json::from_slice(&output).unwrap(), report)
}

fn rewrite_message(corrector: &Arc<Corrector>, request: &Value, message: &Value) -> Value {
    let (response, report) =
        rewrite_response(corrector, request, &json!({"choices": [{"message": message}]}));
    assert_eq!(report.failure, None, "{message}");
    response["choices"][0]["message"].clone()
}

fn build_text_message(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn build_call_message(id: Option<&str>, name: &str, arguments: impl Into<Value>) -> Value {
    let call = json!({"id": id, "function": {"name": name, "arguments": arguments.into()}});
    json!({"role": "assistant", "tool_calls": [call]})
}

fn rewrite_text(corrector: &Arc<Corrector>, text: &str) -> String {
    let message =
        rewrite_message(corrector, &build_request("goal", &[]), &build_text_message(text));
    message["content"].as_str().unwrap().into()
}

fn restore_request(corrector: &Corrector, request: &Value) -> Value {
    let body = request.to_string();
    let mut prepared =
        corrector.prepare_request(CapturedRequest { path: PATH, body: body.as_bytes() });
    serde_json::from_slice(&prepared.take_restored_body().unwrap_or(body.into())).unwrap()
}

#[test]
fn only_coordinate_literals_change() {
    for (text, expected) in [
        (
            "Not (611, 645).\nAction: click(start_box='(611,645)')",
            "Not (611, 645).\nAction: click(start_box='(196,129)')",
        ),
        (
            r#"type_text_at(x=500, y=500, text="500, 500")"#,
            r#"type_text_at(x=160, y=100, text="500, 500")"#,
        ),
        ("input swipe 500 500 500 500 500", "input swipe 160 100 160 100 500"),
        (
            "scroll(x=500, y=500, scroll_x=0, scroll_y=500)",
            "scroll(x=160, y=100, scroll_x=0, scroll_y=500)",
        ),
        (
            "drag(start_box='[0,0,100,100]', end_box='[500,500,600,600]')",
            "drag(start_box='[0,0,32,20]', end_box='[160,100,192,120]')",
        ),
        (
            "mouse_down(100, 100)\nmouse_move(200, 200)\nmouse_up(300, 300)",
            "mouse_down(32, 20)\nmouse_move(64, 40)\nmouse_up(96, 60)",
        ),
        (r#"[{"box_2d": [100, 200, 300, 400]}]"#, r#"[{"box_2d": [20, 64, 60, 128]}]"#),
        ("<loc0100><loc0200><loc0300><loc0400> ok", "<loc0020><loc0064><loc0060><loc0128> ok"),
        ("😀 click(-100, 2000)", "😀 click(-32, 400)"),
        ("click(0, 12.5); click(0, 17.5)", "click(0, 2); click(0, 4)"),
        (
            "wheel_nudge(column_x=500, center_y=500, row_spacing=50, steps=3)",
            "wheel_nudge(column_x=160, center_y=100, row_spacing=10, steps=3)",
        ),
    ] {
        assert_eq!(rewrite_text(&create_grid_corrector(), text), expected);
    }
}

#[test]
fn spaces_determine_digits_and_axes() {
    for (model_space, agent_space, text, expected) in [
        ("pixels", "grid:1", "click(107, 50)", "click(0.3344, 0.25)"),
        ("grid:1", "pixels", "click(0.5, .25)", "click(160, 50)"),
        (
            "pixels+offset:10,20",
            "pixels",
            "moveTo(5, 5); moveRel(7, 8)",
            "moveTo(15, 25); moveRel(7, 8)",
        ),
        (
            "pixels+turn:90",
            "pixels",
            "zoom(region=[10, 20, 30, 40])",
            "zoom(region=[20, 170, 40, 190])",
        ),
    ] {
        assert_eq!(rewrite_text(&create_corrector(model_space, agent_space), text), expected);
    }
}

#[test]
fn every_response_vector_is_converted_and_restored() {
    let vectors = [
        include_str!("../fixtures/vectors/replies.jsonl"),
        include_str!("../fixtures/vectors/more-replies.jsonl"),
    ];
    let mut converted_count = 0;
    for line in vectors.into_iter().flat_map(str::lines) {
        let vector: Value = serde_json::from_str(line).unwrap();
        let text = vector["reply"].as_str().unwrap();
        let parse_points = |text: &str| -> Vec<_> {
            let actions = action::parse_all(text, None).unwrap();
            actions.into_iter().flat_map(|action| action.points).collect()
        };
        let originals = parse_points(text);
        if originals.is_empty() {
            continue;
        }
        let corrector = create_grid_corrector();
        let rewritten = rewrite_text(&corrector, text);
        let points = parse_points(&rewritten);
        for (index, original) in originals.iter().enumerate() {
            let expected = Point::new(original.x * 0.32, original.y * 0.2);
            let error = (points[index.min(points.len() - 1)] - expected).abs();
            assert!(error.x.max(error.y) <= 1.0, "{text} became {rewritten}");
        }
        let restored =
            restore_request(&corrector, &build_request("goal", &[build_text_message(&rewritten)]));
        assert_eq!(restored["messages"][1]["content"], text, "from {rewritten}");
        converted_count += 1;
    }
    assert!(converted_count > 80, "{converted_count}");
}

#[test]
fn gemini_model_keeps_y_first_points() {
    let mut request = build_request("goal", &[]);
    request["model"] = "gemini-3-flash".into();
    let message = rewrite_message(
        &create_grid_corrector(),
        &request,
        &build_text_message(r#"{"point": [645, 611]}"#),
    );
    assert_eq!(message["content"], r#"{"point": [129, 196]}"#);
}

#[test]
fn escapes_and_whitespace_are_preserved() {
    let body = r#" { "content": [{"type":"tool_use", "id":"t611", "name":"click", "input":{"note":"\ud83d\ude00","point":"\u003cpoint\u003e611 645\u003c/point\u003e"}},
        {"type":"text","text":"\ud83d\ude00\u00e9\n\/ click(611, 645)"}] }"#;
    let rewriter =
        start_response(&create_grid_corrector(), &build_request("goal", &[]), BodyFormat::Json);
    let (output, _) = rewrite_bytes(rewriter, body.as_bytes(), 1);
    let expected = body.replace("611 645", "196 129").replace("611, 645", "196, 129");
    assert_eq!(String::from_utf8(output).unwrap(), expected);
}

#[test]
fn action_in_the_text_argument_of_a_tool_is_unchanged() {
    let message = build_call_message(Some("a"), "write_file", r#"{"content": "click(611, 645)"}"#);
    assert_eq!(
        rewrite_message(&create_grid_corrector(), &build_request("goal", &[]), &message),
        message
    );
}

#[test]
fn prose_is_converted_only_without_tools() {
    let message = build_text_message("It is at (611, 645).");
    let mut request = build_request("goal", &[]);
    assert_eq!(
        rewrite_message(&create_grid_corrector(), &request, &message)["content"],
        "It is at (196, 129)."
    );
    request["tools"] = json!([{"name": "tap"}]);
    assert_eq!(rewrite_message(&create_grid_corrector(), &request, &message), message);
}

#[test]
fn one_failure_leaves_a_whole_response_unchanged() {
    for (arguments, expected) in [
        (r#"{"x":611,"y":64"#, CorrectionFailure::MalformedArguments),
        (r#"{"x":"left","y":645}"#, RewriteError::InvalidCoordinates.into()),
    ] {
        let choices = [ARGUMENTS, arguments]
            .map(|arguments| json!({"message": build_call_message(None, "tap", arguments)}));
        let response = json!({"choices": choices});
        let (output, report) =
            rewrite_response(&create_grid_corrector(), &build_request("goal", &[]), &response);
        assert_eq!((output, report.failure, report.points), (response, Some(expected), vec![]));
    }
}

#[test]
fn quadratic_input_exhausts_the_budget() {
    let label = format!("<|object_ref_start|>{}<|object_ref_end|>", "0".repeat(1 << 20));
    let text = format!("drag(path=[{}]) {label}", "[1,2],".repeat(200));
    let actions = action::ActionText::parse(text, None, action::ActionFilter::All).unwrap();
    let result = actions.convert_points(|point| point, 0, &mut action::ParseBudget::default());
    assert_eq!(result.err(), Some(RewriteError::BudgetExhausted));
}

fn build_computer_response(id: &str) -> Value {
    let actions = json!([{"type": "click", "x": 500, "y": 500}]);
    json!({"id": id, "output": [{"type": "computer_call", "call_id": id, "actions": actions}]})
}

#[test]
fn chained_request_uses_the_size_of_its_predecessor() {
    let corrector = create_grid_corrector();
    for (id, width) in [("wide", 320), ("narrow", 100)] {
        let request = json!({"input": [build_user_message("goal", width, 200)]});
        rewrite_response(&corrector, &request, &build_computer_response(id));
    }
    let request = json!({"previous_response_id": "wide", "input": "continue"});
    let (output, _) = rewrite_response(&corrector, &request, &build_computer_response("next"));
    assert_eq!(output["output"][0]["actions"][0]["x"], 160);
}

#[test]
fn unknown_size_is_never_replaced_by_another() {
    let corrector = create_grid_corrector();
    rewrite_response(&corrector, &build_request("goal", &[]), &build_computer_response("first"));
    let chain_image = |image: Value| json!({"previous_response_id": "first", "input": [{"role": "user", "content": [image]}]});
    for (request, expected) in [
        (json!({"input": "no image"}), CorrectionFailure::MissingScreenshot),
        (json!({"previous_response_id": "unknown"}), CorrectionFailure::MissingScreenshot),
        (
            chain_image(json!({"type": "input_image", "file_id": "f"})),
            CorrectionFailure::RemoteScreenshot,
        ),
        (
            chain_image(
                json!({"type": "input_image", "image_url": "https://example.invalid/a.png"}),
            ),
            CorrectionFailure::RemoteScreenshot,
        ),
    ] {
        let response = build_computer_response("next");
        let (output, report) = rewrite_response(&corrector, &request, &response);
        assert_eq!((output, report.failure), (response, Some(expected)), "{request}");
    }
}

#[test]
fn background_response_uses_the_size_of_its_request() {
    let corrector = create_grid_corrector();
    rewrite_response(&corrector, &build_request("goal", &[]), &json!({"id": "r1", "output": []}));
    let prepared =
        corrector.prepare_request(CapturedRequest { path: "/v1/responses/r1", body: b"" });
    let rewriter = corrector.start_response(prepared, BodyFormat::Json).unwrap();
    let (_, report) =
        rewrite_bytes(rewriter, build_computer_response("r1").to_string().as_bytes(), 9);
    assert_eq!(report.points[0].rewritten.to_array(), [160.0, 100.0]);
}

#[test]
fn other_route_is_not_rewritten() {
    let corrector = create_grid_corrector();
    for (path, body) in [("/v1/models", ""), ("/v1/embeddings", r#"{"input": "a"}"#)] {
        let prepared = corrector.prepare_request(CapturedRequest { path, body: body.as_bytes() });
        assert!(corrector.start_response(prepared, BodyFormat::Json).is_none(), "{path}");
    }
}

#[test]
fn reserialized_call_is_restored_after_the_correction_ends() {
    let corrector = create_grid_corrector();
    rewrite_message(
        &corrector,
        &build_request("goal", &[]),
        &build_call_message(Some("a"), "tap", ARGUMENTS),
    );
    corrector.set_correction(None);
    assert!(corrector.is_active());
    let build_history =
        |arguments| build_request("goal", &[build_call_message(Some("a"), "tap", arguments)]);
    let restored =
        restore_request(&corrector, &build_history(r#"{"y": 129.0, "x": 196, "keys": null}"#));
    assert_eq!(restored, build_history(r#"{"y": 645, "x": 611, "keys": null}"#));
}

#[test]
fn only_literals_change_in_a_large_request() {
    let corrector = create_grid_corrector();
    let call = build_call_message(Some("a"), "tap", ARGUMENTS);
    rewrite_message(&corrector, &build_request("goal", &[]), &call);
    let image = format!(r#"{{"role": "user", "images": ["{}"]}}"#, "A".repeat(20 << 20));
    let screenshot = build_user_message("next", 320, 200);
    let build_body = |arguments| {
        let call = build_call_message(Some("a"), "tap", arguments);
        format!(r#" {{"seed": 1.50, "messages": [{image}, {call:#}, {screenshot}]}} "#)
    };
    let body = build_body(CONVERTED_ARGUMENTS);
    let mut prepared =
        corrector.prepare_request(CapturedRequest { path: PATH, body: body.as_bytes() });
    let is_equal = prepared.take_restored_body().unwrap() == build_body(ARGUMENTS).as_bytes();
    assert!(is_equal, "the restored body differs from the model's history");
}

#[test]
fn user_text_and_thinking_are_not_restored() {
    let corrector = create_grid_corrector();
    let text = rewrite_text(&corrector, "click(611, 645)");
    let thinking = json!({"type": "thinking", "thinking": text, "signature": "AAAA"});
    let history = [
        json!({"role": "assistant", "content": [thinking]}),
        json!({"role": "user", "content": text}),
    ];
    let request = build_request("goal", &history);
    assert_eq!(restore_request(&corrector, &request), request);
}

#[test]
fn repeated_id_is_restored_by_conversation() {
    let corrector = create_grid_corrector();
    let build_call = |x: u32| build_call_message(Some("call_0"), "tap", json!({"x": x, "y": 0}));
    for (goal, x) in [("first", 611), ("second", 612)] {
        assert_eq!(
            rewrite_message(&corrector, &build_request(goal, &[]), &build_call(x)),
            build_call(196)
        );
    }
    restore_request(&corrector, &build_request("uncorrected", &[]));
    for (goal, x) in [("first", 611), ("second", 612), ("uncorrected", 196)] {
        let restored = restore_request(&corrector, &build_request(goal, &[build_call(196)]));
        assert_eq!(restored["messages"][1], build_call(x), "{goal}");
    }
}

#[test]
fn gemini_text_is_restored_across_messages() {
    let corrector = create_grid_corrector();
    rewrite_text(&corrector, "click(611, 645)");
    let build_contents = |texts: [&str; 3]| json!({"contents": texts.map(|text| json!({"role": "model", "parts": [{"text": text}]}))});
    let restored = restore_request(&corrector, &build_contents(["click(", "19", "6, 129)"]));
    assert_eq!(restored, build_contents(["click(", "611", ", 645)"]));
}

#[derive(Clone, Copy, Debug)]
enum Dialect {
    Anthropic,
    Chat,
    Responses,
    ResponsesWebSocket,
    Gemini,
    GeminiArray,
    Interactions,
    Ollama,
}

const DIALECTS: [Dialect; 8] = [
    Dialect::Anthropic,
    Dialect::Chat,
    Dialect::Responses,
    Dialect::ResponsesWebSocket,
    Dialect::Gemini,
    Dialect::GeminiArray,
    Dialect::Interactions,
    Dialect::Ollama,
];

fn split_fragments(text: &str, length: usize) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(length).map(String::from_iter).collect()
}

impl Dialect {
    fn get_format(self) -> BodyFormat {
        match self {
            Self::ResponsesWebSocket | Self::Ollama => BodyFormat::JsonLines,
            Self::GeminiArray => BodyFormat::Json,
            _ => BodyFormat::ServerSentEvents,
        }
    }

    fn start_stream(self, corrector: &Arc<Corrector>) -> ResponseRewriter {
        start_response(corrector, &build_request("goal", &[]), self.get_format())
    }

    /// The events of a response with `text` and then a call of `tap`.
    fn build_events(self, text: &str, arguments: &str, fragment_length: usize) -> Vec<Value> {
        let texts = split_fragments(text, fragment_length).into_iter();
        let fragments = split_fragments(arguments, fragment_length).into_iter();
        let object: Value = serde_json::from_str(arguments).unwrap();
        let mut events = Vec::new();
        match self {
            Self::Anthropic => {
                let build_delta = |index: u32, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
                events.push(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}));
                events.extend(
                    texts.map(|text| build_delta(0, json!({"type": "text_delta", "text": text}))),
                );
                events.push(json!({"type": "content_block_stop", "index": 0}));
                let block = json!({"type": "tool_use", "id": "t1", "name": "tap", "input": {}});
                events.push(
                    json!({"type": "content_block_start", "index": 1, "content_block": block}),
                );
                events.extend(fragments.map(|json| {
                    build_delta(1, json!({"type": "input_json_delta", "partial_json": json}))
                }));
                events.push(json!({"type": "content_block_stop", "index": 1}));
                events.push(json!({"type": "message_stop"}));
            }
            Self::Chat => {
                let build_chunk = |delta: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
                events.extend(texts.map(|text| build_chunk(json!({"content": text}))));
                let call =
                    json!({"index": 0, "id": "t1", "function": {"name": "tap", "arguments": ""}});
                events.push(build_chunk(json!({"tool_calls": [call]})));
                events.extend(fragments.map(|json| {
                    build_chunk(
                        json!({"tool_calls": [{"index": 0, "function": {"arguments": json}}]}),
                    )
                }));
                events.push(
                    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
                );
            }
            Self::Responses | Self::ResponsesWebSocket => {
                let part = json!({"type": "output_text", "text": text});
                let message = json!({"type": "message", "role": "assistant", "content": [part]});
                let build_call = |arguments| json!({"type": "function_call", "call_id": "t1", "name": "tap", "arguments": arguments});
                let build_event = |name: &str, index: u32, field: &str, value: Value| json!({"type": format!("response.{name}"), "output_index": index, field: value});
                events.extend(
                    texts.map(|text| build_event("output_text.delta", 0, "delta", text.into())),
                );
                events.push(build_event("output_text.done", 0, "text", text.into()));
                events.push(build_event("content_part.done", 0, "part", part));
                events.push(build_event("output_item.done", 0, "item", message.clone()));
                events.push(build_event("output_item.added", 1, "item", build_call("")));
                events.extend(fragments.map(|json| {
                    build_event("function_call_arguments.delta", 1, "delta", json.into())
                }));
                events.push(build_event(
                    "function_call_arguments.done",
                    1,
                    "arguments",
                    arguments.into(),
                ));
                events.push(build_event("output_item.done", 1, "item", build_call(arguments)));
                events.push(json!({"type": "response.completed", "response": {"id": "r", "output": [message, build_call(arguments)]}}));
                for (index, event) in events.iter_mut().enumerate() {
                    event["sequence_number"] = index.into();
                }
            }
            Self::Gemini | Self::GeminiArray => {
                let build_content = |part: Value| json!({"role": "model", "parts": [part]});
                events.extend(texts.map(|text| json!({"candidates": [{"content": build_content(json!({"text": text}))}]})));
                let part = json!({"functionCall": {"name": "tap", "args": object}, "thoughtSignature": "AAAA"});
                events.push(json!({"candidates": [{"content": build_content(part), "finishReason": "STOP"}]}));
            }
            Self::Interactions => {
                let build_delta = |index: u32, delta: Value| json!({"event_type": "step.delta", "index": index, "delta": delta});
                events.push(json!({"event_type": "step.start", "index": 0, "step": {"type": "model_output"}}));
                events.extend(
                    texts.map(|text| build_delta(0, json!({"type": "text", "text": text}))),
                );
                events.push(json!({"event_type": "step.stop", "index": 0}));
                let step =
                    json!({"type": "function_call", "id": "t1", "name": "tap", "arguments": {}});
                events.push(json!({"event_type": "step.start", "index": 1, "step": step}));
                events.extend(fragments.map(|json| {
                    build_delta(1, json!({"type": "arguments_delta", "arguments": json}))
                }));
                events.push(json!({"event_type": "step.stop", "index": 1}));
                events.push(
                    json!({"event_type": "interaction.completed", "interaction": {"id": "i"}}),
                );
            }
            Self::Ollama => {
                let build_chunk = |message: Value, is_done: bool| json!({"created_at": "0", "message": message, "done": is_done});
                events.extend(texts.map(|text| build_chunk(build_text_message(&text), false)));
                events.push(build_chunk(build_call_message(None, "tap", object), false));
                events.push(build_chunk(build_text_message(""), true));
            }
        }
        events
    }

    fn encode_events(self, events: &[Value], line_ending: &str) -> String {
        let encode_event =
            |event: &Value| format!("event: e{line_ending}data: {event}{line_ending}{line_ending}");
        match self.get_format() {
            BodyFormat::Json => format!("{:#}", Value::from(events)),
            BodyFormat::JsonLines => events.iter().map(|event| format!("{event}\n")).collect(),
            BodyFormat::ServerSentEvents => events.iter().map(encode_event).collect(),
        }
    }

    fn decode_events(self, body: &[u8]) -> Vec<Value> {
        let body = str::from_utf8(body).unwrap();
        let texts = match self.get_format() {
            BodyFormat::Json => return serde_json::from_str(body).unwrap(),
            BodyFormat::JsonLines => body.lines().map(String::from).collect(),
            BodyFormat::ServerSentEvents => sse::split_event_data(body),
        };
        let texts = texts.iter().filter(|text| !text.is_empty());
        texts.map(|text| serde_json::from_str(text).unwrap()).collect()
    }

    fn rewrite_events(self, events: &[Value]) -> (Vec<Value>, CorrectionReport) {
        let body = self.encode_events(events, "\n");
        let (output, report) =
            rewrite_bytes(self.start_stream(&create_grid_corrector()), body.as_bytes(), 5);
        (self.decode_events(&output), report)
    }

    /// The message that the events form, without a final event that repeats them.
    fn assemble_message(self, events: &[Value]) -> Value {
        let mut assembler = StreamAssembler::default();
        for event in events.iter().filter(|event| event["type"] != "response.completed") {
            let text = event.to_string();
            let event = RawObject::parse(&text).unwrap();
            match self {
                Self::Gemini | Self::GeminiArray => assembler.push_gemini_chunk(&event),
                _ => assert_ne!(assembler.push_event(&event), StreamState::NotConsumed, "{text}"),
            }
        }
        let response: Value = serde_json::from_str(&assembler.take_response().unwrap()).unwrap();
        response["choices"][0]["message"].clone()
    }
}

#[test]
fn every_copy_in_a_responses_stream_is_rewritten() {
    let dialect = Dialect::Responses;
    let (mut events, _) = dialect.rewrite_events(&dialect.build_events("(611, 645)", ARGUMENTS, 3));
    assert!(events.is_sorted_by(
        |left, right| left["sequence_number"].as_u64() < right["sequence_number"].as_u64()
    ));
    let mut expected = dialect.build_events("(196, 129)", CONVERTED_ARGUMENTS, 100);
    for event in events.iter_mut().chain(&mut expected) {
        event["sequence_number"].take();
    }
    assert_eq!(events, expected);
}

#[test]
fn chat_calls_with_one_index_are_each_one_delta() {
    let build_chunk = |id: &str, json: &str| {
        let call = json!({"index": 0, "id": id, "function": {"name": "tap", "arguments": json}});
        json!({"choices": [{"delta": {"tool_calls": [call]}}]})
    };
    let (head, tail) = ARGUMENTS.split_at(6);
    let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]});
    let events = [
        build_chunk("a", head),
        build_chunk("a", tail),
        build_chunk("b", head),
        build_chunk("b", tail),
        end.clone(),
    ];
    let expected =
        [build_chunk("a", CONVERTED_ARGUMENTS), build_chunk("b", CONVERTED_ARGUMENTS), end];
    assert_eq!(Dialect::Chat.rewrite_events(&events).0, expected);
}

#[test]
fn ollama_generate_stream_is_rewritten() {
    let build_chunk = |text: &str, is_done: bool| json!({"response": text, "done": is_done});
    let events = [build_chunk("(6", false), build_chunk("11, 645)", false), build_chunk("", true)];
    assert_eq!(
        Dialect::Ollama.rewrite_events(&events).0,
        [build_chunk("(196, 129)", false), build_chunk("", true)]
    );
}

#[test]
fn only_digits_and_calls_are_held() {
    let mut rewriter = Dialect::Chat.start_stream(&create_grid_corrector());
    for (delta, is_sent) in [
        (json!({"content": "Action: click("}), true),
        (json!({"content": "6"}), false),
        (json!({"reasoning_content": "611"}), true),
        (json!({"content": ","}), false),
    ] {
        let event = Dialect::Chat.encode_events(&[json!({"choices": [{"delta": delta}]})], "\n");
        assert_eq!(
            rewriter.push(event.as_bytes()),
            if is_sent { event.as_bytes() } else { b"" },
            "{event}"
        );
    }
    for ping in [": ping\r\n\r\n", "event: ping\ndata: {\"type\": \"ping\"}\n\n"] {
        assert_eq!(rewriter.push(ping.as_bytes()), ping.as_bytes());
    }
}

#[test]
fn stream_without_points_is_unchanged() {
    for dialect in DIALECTS {
        let events = dialect.build_events("Step 1. Wait - 2 s.", r#"{"duration":611}"#, 3);
        let body = dialect.encode_events(&events, "\r\n").replace("\"tap\"", "\"wait\"");
        let (output, report) =
            rewrite_bytes(dialect.start_stream(&create_grid_corrector()), body.as_bytes(), 1);
        assert_eq!((String::from_utf8(output).unwrap(), report.failure), (body, None));
    }
}

#[test]
fn truncated_call_is_released_unchanged() {
    for dialect in DIALECTS {
        let body = dialect.encode_events(&dialect.build_events("Go", ARGUMENTS, 100), "\n");
        let body = &body[..body.find("645").unwrap() + 3];
        let (output, report) =
            rewrite_bytes(dialect.start_stream(&create_grid_corrector()), body.as_bytes(), 3);
        assert_eq!(
            (str::from_utf8(&output).unwrap(), report.failure),
            (body, Some(CorrectionFailure::IncompleteStream))
        );
    }
}

#[test]
fn withdrawn_block_is_unchanged() {
    let mut events = Dialect::Anthropic.build_events("Go", ARGUMENTS, 3);
    let stop_index = events.len() - 2;
    events[stop_index]["incomplete"] = true.into();
    assert_eq!(Dialect::Anthropic.rewrite_events(&events).0, events);
}

#[test]
fn oversized_response_is_released() {
    let mut rewriter =
        start_response(&create_grid_corrector(), &build_request("goal", &[]), BodyFormat::Json);
    let chunk = vec![b'{'; 33 << 20];
    assert_eq!([rewriter.push(&chunk).len(), rewriter.push(&chunk).len()], [0, 66 << 20]);
    assert_eq!(rewriter.finish().report.failure, Some(CorrectionFailure::BufferLimitExceeded));
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_split_of_a_stream_is_converted_and_restored(
        dialect in prop::sample::select(&DIALECTS),
        line_ending in prop::sample::select(&["\n", "\r\n", "\r"]),
        [x, y] in [-100..1100, -100..1100],
        fragment_length in 1..30_usize,
        chunk_length in 1..200_usize,
    ) {
        let build_events = |x: i32, y: i32| {
            let text = format!("Café \"😀\".\nAction: click({x}, {y})");
            dialect.build_events(&text, &json!({"x": x, "y": y}).to_string(), fragment_length)
        };
        let corrector = create_grid_corrector();
        let body = dialect.encode_events(&build_events(x, y), line_ending);
        let (output, report) =
            rewrite_bytes(dialect.start_stream(&corrector), body.as_bytes(), chunk_length);
        prop_assert_eq!((report.failure, report.points.len()), (None, 2));

        let message = dialect.assemble_message(&dialect.decode_events(&output));
        let scale = |value: i32, side: i32| (f64::from(value * side) / 1000.0).round() as i32;
        let expected = dialect.assemble_message(&build_events(scale(x, 320), scale(y, 200)));
        prop_assert_eq!(&message, &expected);

        let restored = restore_request(&corrector, &build_request("goal", &[message]));
        prop_assert_eq!(&restored["messages"][1], &dialect.assemble_message(&build_events(x, y)));
    }

    /// Several originals round to one point, and the point 0, 0 is converted to itself.
    #[test]
    fn conversation_without_ids_is_restored(x_values in prop::collection::vec(0..8, 1..6)) {
        let corrector = create_grid_corrector();
        let mut agent_history = Vec::new();
        let mut model_history = Vec::new();
        for x in x_values {
            let call = build_call_message(None, "tap", json!({"x": x, "y": 0}));
            let rewritten = rewrite_message(&corrector, &build_request("goal", &agent_history), &call);
            let result = json!({"role": "tool", "content": "ok"});
            agent_history.extend([rewritten, result.clone()]);
            model_history.extend([call, result]);
        }
        let restored = restore_request(&corrector, &build_request("goal", &agent_history));
        prop_assert_eq!(restored, build_request("goal", &model_history));
    }

    #[test]
    fn mutated_stream_is_unchanged_or_reported(
        dialect in prop::sample::select(&DIALECTS),
        mutations in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        chunk_length in 1..200_usize,
    ) {
        let events = dialect.build_events("click(611, 645)", ARGUMENTS, 4);
        let mut body = dialect.encode_events(&events, "\n").into_bytes();
        for (index, byte) in mutations {
            *index.get_mut(&mut body) = byte;
        }
        let rewriter = dialect.start_stream(&create_grid_corrector());
        let (output, report) = rewrite_bytes(rewriter, &body, chunk_length);
        prop_assert!(output == body || report.failure.is_some() || !report.points.is_empty());
    }

    #[test]
    fn event_splitter_keeps_every_byte(body in "[a:\r\n]{0,40}", chunk_length in 1..9_usize) {
        let mut splitter = sse::EventSplitter::default();
        let chunks = body.as_bytes().chunks(chunk_length);
        let events: Vec<_> = chunks.flat_map(|chunk| splitter.push_chunk(chunk)).collect();
        prop_assert_eq!(&events, &sse::EventSplitter::default().push_chunk(body.as_bytes()));
        prop_assert_eq!([events.concat(), splitter.take_pending()].concat(), body.as_bytes());
    }
}
