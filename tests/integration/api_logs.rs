//! Importing raw logs of each vendor API.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    geometry::Space,
    import::{self, ImportOptions},
    model::Severity,
};

use crate::support::{TestDirectory, base64, create_png, score_path};

/// Builds the JSON of one API.
struct Vendor {
    build_screenshot: fn(base64: &str) -> Value,
    build_click: fn(turn: u32, x: u32) -> Value,
    build_response: fn(click: Value) -> Value,
    history_field: &'static str,
}

fn to_data_url(base64: &str) -> String {
    format!("data:image/png;base64,{base64}")
}

const ANTHROPIC: Vendor = Vendor {
    build_screenshot: |base64| {
        let image = json!({"type": "image", "source": {"type": "base64", "data": base64}});
        json!({"role": "user", "content": [{"type": "tool_result", "content": [image]}]})
    },
    build_click: |turn, x| {
        let call = json!({
            "type": "tool_use",
            "id": format!("t{turn}"),
            "name": "computer",
            "input": {"action": "left_click", "coordinate": [x, 5]},
        });
        json!({"role": "assistant", "content": [{"type": "text", "text": "Not (1, 1)."}, call]})
    },
    build_response: |message| message,
    history_field: "messages",
};

const OPENAI_CHAT: Vendor = Vendor {
    build_screenshot: |base64| {
        let image = json!({"type": "image_url", "image_url": {"url": to_data_url(base64)}});
        json!({"role": "user", "content": [image]})
    },
    build_click: |_, x| json!({"role": "assistant", "content": format!("click(x={x}, y=5)")}),
    build_response: |message| json!({"choices": [{"message": message}]}),
    history_field: "messages",
};

const OPENAI_RESPONSES: Vendor = Vendor {
    build_screenshot: |base64| {
        let image = json!({"type": "input_image", "image_url": to_data_url(base64)});
        json!({"type": "computer_call_output", "output": image})
    },
    build_click: |turn, x| {
        let action = json!({"type": "click", "x": x, "y": 5});
        json!({"type": "computer_call", "call_id": format!("c{turn}"), "action": action})
    },
    build_response: |item| json!({"output": [item]}),
    history_field: "input",
};

const GEMINI: Vendor = Vendor {
    build_screenshot: |base64| {
        let image = json!({"mimeType": "image/png", "data": base64});
        json!({"role": "user", "parts": [{"inlineData": image}]})
    },
    build_click: |_, x| {
        let call = json!({"name": "click_at", "args": {"x": x, "y": 5}});
        json!({"role": "model", "parts": [{"functionCall": call}]})
    },
    build_response: |content| json!({"candidates": [{"content": content}]}),
    history_field: "contents",
};

/// Writes one conversation in each log layout. Its screenshots are 100, 101 and 102 pixels wide.
fn write_logs(vendor: &Vendor, directory: &TestDirectory, click_xs: [u32; 3]) -> [PathBuf; 5] {
    let mut history = Vec::new();
    let mut pairs = Vec::new();
    let mut records = Vec::new();
    for (turn, x) in (0..).zip(click_xs) {
        history.push((vendor.build_screenshot)(&base64(&create_png(100 + turn, 50, 0))));
        let request = json!({"model": "m", vendor.history_field: history});
        let response = (vendor.build_response)((vendor.build_click)(turn, x));
        pairs.push(json!({"request": request, "response": response}));
        records.extend([request, response]);
        history.push((vendor.build_click)(turn, x));
    }
    for (index, record) in records.iter().enumerate() {
        directory.write(&format!("files/{index}.json"), format!("{record:#}"));
    }
    [
        directory.write_lines("pairs.jsonl", &pairs),
        directory.write_lines("records.jsonl", &records),
        directory.path("files"),
        directory.write_lines("messages.jsonl", &[&[build_task("Go")], &*history].concat()),
        directory.write_lines("last.json", &[json!({vendor.history_field: history})]),
    ]
}

const GEMINI_INTERACTIONS: Vendor = Vendor {
    build_screenshot: |base64| json!({"type": "function_result", "result": [{"type": "image", "data": base64}]}),
    build_click: |turn, x| {
        let arguments = json!({"x": x, "y": 5, "intent": "press"});
        json!({"type": "function_call", "id": format!("c{turn}"), "name": "click", "arguments": arguments})
    },
    build_response: |step| json!({"steps": [{"type": "thought"}, step]}),
    history_field: "input",
};

const VENDORS: [Vendor; 5] =
    [ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES, GEMINI, GEMINI_INTERACTIONS];

#[test]
fn repeated_history_counts_once_and_each_click_has_the_preceding_screenshot() {
    for (index, vendor) in VENDORS.iter().enumerate() {
        let directory = TestDirectory::new();
        // The same click twice in a row is two steps.
        for path in write_logs(vendor, &directory, [10, 20, 20]) {
            let steps = &score_path(&path).run.steps;
            let click_xs: Vec<_> = steps.iter().map(|step| step.action.points[0].x).collect();
            assert_eq!(click_xs, [10.0, 20.0, 20.0], "vendor {index}, {}", path.display());
            let images = steps.iter().map(|step| step.image.as_ref().unwrap().decode().unwrap());
            let widths: Vec<_> = images.map(|image| image.size().width()).collect();
            assert_eq!(widths, [100, 101, 102], "vendor {index}, {}", path.display());
        }
    }
}

const SECRET: &str = "opaque-credential-value";

fn build_task(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn build_answer(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn build_screen(width: u32) -> Value {
    (OPENAI_CHAT.build_screenshot)(&base64(&create_png(width, 50, 0)))
}

/// The x of each click, and the width of its decoded screenshot or else 0.
fn list_clicks(path: &Path) -> Vec<(f64, u32)> {
    let run = import::load(&[path], &ImportOptions::default()).unwrap();
    let errors: Vec<_> =
        run.diagnostics.iter().filter(|item| item.severity != Severity::Info).collect();
    assert!(errors.is_empty(), "{errors:?}");
    let clicks = run.steps.iter().map(|step| {
        let width = step.image.as_ref().map(|image| image.decode().unwrap().size().width());
        (step.action.points[0].x, width.unwrap_or(0))
    });
    clicks.collect()
}

fn list_clicks_in(records: &[Value]) -> Vec<(f64, u32)> {
    list_clicks(&TestDirectory::new().write_lines("log.jsonl", records))
}

#[test]
fn identical_finished_rows_are_all_steps() {
    for click in [(OPENAI_CHAT.build_click)(0, 7), (ANTHROPIC.build_click)(0, 7)] {
        let row = json!({"messages": [build_task("Go"), build_screen(60), click]});
        assert_eq!(list_clicks_in(&[row.clone(), row.clone(), row]), [(7.0, 60); 3]);
    }
}

#[test]
fn conversations_with_the_same_click_and_call_id_are_independent() {
    let request = |task, width| {
        let click = (ANTHROPIC.build_click)(0, 7);
        json!({"messages": [build_task(task), build_screen(width), click, build_screen(99)]})
    };
    let requests = [request("Go", 60), request("Stop", 60), request("Go", 61)];
    assert_eq!(list_clicks_in(&requests), [(7.0, 60), (7.0, 60), (7.0, 61)]);
}

#[test]
fn restarted_conversation_counts_again_and_a_retry_does_not() {
    let first = json!({"messages": [build_task("Go"), build_screen(60)]});
    let click = build_answer("click(7, 5)");
    let second = json!({"messages": [build_task("Go"), build_screen(60), click, build_screen(61)]});
    let records = [first.clone(), second.clone(), second.clone(), first, second];
    assert_eq!(list_clicks_in(&records), [(7.0, 60); 2]);
}

#[test]
fn response_after_the_history_that_repeats_it_counts_once() {
    let mut click = (ANTHROPIC.build_click)(0, 7);
    click["content"][1]["id"] = "toolu_01A09q90qw90lq917835lq9".into();
    let request = json!({"messages": [build_screen(60), click, build_screen(61)]});
    assert_eq!(list_clicks_in(&[request, click]), [(7.0, 60)]);
}

#[test]
fn text_that_announces_or_recalls_a_tool_call_is_no_step() {
    for text in ["The button is at (7, 5).", "Near (8, 6).", "I use click(7, 5)."] {
        let call = (OPENAI_RESPONSES.build_click)(0, 7);
        let output = json!({"output": [build_answer(text), call]});
        let request = json!({"previous_response_id": "r", "input": [build_task("Go on")]});
        let records = [output, request, json!({"output": [build_answer(text)]})];
        assert_eq!(list_clicks_in(&records), [(7.0, 0)], "{text}");
    }
}

#[test]
fn prose_answer_of_another_conversation_is_a_step() {
    let row = |answer| json!({"messages": [build_task("Go"), answer]});
    let rows = [row((ANTHROPIC.build_click)(0, 7)), row(build_answer("At (8, 5)."))];
    assert_eq!(list_clicks_in(&rows), [(7.0, 0), (8.0, 0)]);
}

#[test]
fn pair_inside_a_long_answer_needs_an_image() {
    let answer = build_answer(&format!("The vertex is (7, 5).\n{}", "Some algebra. ".repeat(50)));
    let without_image = json!({"messages": [build_task("Solve"), answer]});
    let with_image = json!({"messages": [build_screen(60), answer]});
    assert_eq!(list_clicks_in(&[without_image, with_image]), [(7.0, 60)]);
}

#[test]
fn history_counts_once_across_the_turn_directories_of_each_run() {
    let directory = TestDirectory::new();
    for run in ["a", "b"] {
        let mut messages = vec![build_task("Go")];
        for turn in 1..=2 {
            messages.extend([build_screen(60 + turn), (ANTHROPIC.build_click)(turn, turn)]);
            let name = format!("runs/{run}/step_{turn}/request.json");
            directory.write_lines(&name, &[json!({"messages": messages})]);
        }
    }
    assert_eq!(list_clicks(&directory.path("runs")), [(1.0, 61), (2.0, 62)].repeat(2));
}

#[test]
fn zoomed_crop_is_not_the_screenshot_of_the_next_click() {
    let input = json!({"action": "zoom", "region": [1, 2, 30, 40]});
    let zoom = json!({"role": "assistant", "content": [{"type": "tool_use", "input": input}]});
    let messages = [build_screen(60), zoom, build_screen(99), (ANTHROPIC.build_click)(1, 7)];
    assert_eq!(list_clicks_in(&[json!({"messages": messages})]), [(1.0, 60), (7.0, 60)]);
}

#[test]
fn screenshot_after_a_click_is_the_one_that_answers_it() {
    let directory = TestDirectory::new();
    let [pairs_path, ..] = write_logs(&ANTHROPIC, &directory, [10, 20, 30]);
    let scored = score_path(pairs_path);
    let images = scored.run.steps.iter().map(|step| step.metadata().image_after.as_ref());
    let widths: Vec<_> =
        images.map(|image| Some(image?.decode().unwrap().size().width())).collect();
    assert_eq!(widths, [Some(101), Some(102), None]);
}

#[test]
fn settings_of_a_responses_body_do_not_hide_its_output() {
    let call = (OPENAI_RESPONSES.build_click)(0, 7);
    let response = json!({"text": {"format": {"type": "text"}}, "output": [call]});
    assert_eq!(list_clicks_in(&[response]), [(7.0, 0)]);
}

#[test]
fn gemini_click_has_a_grid_only_as_the_built_in_tool() {
    let call = json!({"functionCall": {"name": "click", "args": {"x": 7, "y": 5}}});
    for (tool, expected) in [
        (json!({"computerUse": {}}), Some(Space::grid(1000.0))),
        (json!({"functionDeclarations": []}), None),
    ] {
        let log = json!({"tools": [tool], "contents": [{"role": "model", "parts": [call]}]});
        let scored = score_path(TestDirectory::new().write_lines("log.json", &[log]));
        assert_eq!(scored.run.steps[0].origin.space, expected, "{tool}");
    }
}

#[test]
fn bare_point_in_a_gemini_log_is_y_first() {
    let content = json!({"role": "model", "parts": [{"text": r#"{"point": [5, 7]}"#}]});
    assert_eq!(list_clicks_in(&[json!({"candidates": [{"content": content}]})]), [(7.0, 0)]);
}

fn build_chat_stream(call_id: &str, x: u32) -> Vec<Value> {
    let chunk = |call: Value| json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]});
    vec![
        chunk(
            json!({"index": 0, "id": call_id, "function": {"name": "tap", "arguments": "{\"x\":"}}),
        ),
        chunk(json!({"index": 0, "function": {"arguments": format!("{x},\"y\":5}}")}})),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
        json!({"choices": [], "usage": {}}),
    ]
}

/// A stream of each API, with one click at x = 75.
fn build_streams() -> [Vec<Value>; 6] {
    let anthropic_delta = |text: &str| json!({"type": "content_block_delta", "index": 1, "delta": {"partial_json": text}});
    let tool_use = json!({"type": "tool_use", "id": "t", "name": "left_click", "input": {}});
    let item = (OPENAI_RESPONSES.build_click)(0, 75);
    let step = json!({"type": "function_call", "id": "c", "name": "click", "arguments": {}});
    let arguments = json!({"type": "arguments_delta", "arguments": "{\"x\":75,\"y\":5}"});
    let ollama_chunk = |text: &str, is_done: bool| json!({"created_at": "", "message": build_answer(text), "done": is_done});
    [
        build_chat_stream("c", 75),
        vec![
            json!({"type": "message_start", "message": {"role": "assistant", "content": []}}),
            json!({"type": "content_block_start", "index": 1, "content_block": tool_use}),
            anthropic_delta("{\"coordinate\":[7"),
            json!({"type": "ping"}),
            anthropic_delta("5,5]}"),
            json!({"type": "message_stop"}),
        ],
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"output": [item]}}),
        ],
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {}}),
        ],
        vec![
            json!({"event_type": "step.start", "index": 0, "step": step}),
            json!({"event_type": "step.delta", "index": 0, "delta": arguments}),
        ],
        vec![ollama_chunk("click(7", false), ollama_chunk("5, 5)", true)],
    ]
}

#[test]
fn streamed_response_is_one_step() {
    for events in build_streams() {
        let records = [&[json!({"messages": [build_screen(60)]})], &*events].concat();
        assert_eq!(list_clicks_in(&records), [(75.0, 60)], "{events:?}");
    }
}

#[test]
fn withdrawn_block_is_no_step() {
    let [_, mut events, ..] = build_streams();
    events.insert(5, json!({"type": "content_block_stop", "index": 1, "incomplete": true}));
    events.extend(build_chat_stream("c", 9));
    assert_eq!(list_clicks_in(&events), [(9.0, 0)]);
}

/// Writes three turns, to the paths that `name_file` gives for a turn and `request` or `response`.
/// Each request has only its latest screenshot.
fn write_streamed_turns(directory: &TestDirectory, name_file: fn(u32, &str) -> String) {
    let mut history = vec![build_task("Go")];
    for turn in 1..=3 {
        let messages = [&*history, &[build_screen(60 + turn)]].concat();
        let request = json!({"provider": "p", "request": {"messages": messages}});
        directory.write(&name_file(turn, "request"), format!("{request:#}"));
        directory
            .write_lines(&name_file(turn, "response"), &build_chat_stream(&format!("c{turn}"), 7));
        let function = json!({"name": "tap", "arguments": "{\"x\":7,\"y\":5}"});
        let call = json!({"id": format!("c{turn}"), "function": function});
        history.push(json!({"role": "assistant", "tool_calls": [call]}));
    }
}

const TURN_LAYOUTS: [fn(u32, &str) -> String; 2] = [
    |turn, kind| format!("run/loop-{turn}/llm-{kind}.jsonl"),
    |turn, kind| format!("run/{turn:02}-{kind}.jsonl"),
];

#[test]
fn streamed_turns_count_once_with_their_own_screenshots() {
    for name_file in TURN_LAYOUTS {
        let directory = TestDirectory::new();
        write_streamed_turns(&directory, name_file);
        let expected = [(7.0, 61), (7.0, 62), (7.0, 63)];
        assert_eq!(list_clicks(&directory.path("run")), expected, "{}", name_file(1, ""));
    }
}

#[test]
fn streamed_step_has_the_id_of_its_copy_in_the_next_request() {
    for name_file in TURN_LAYOUTS {
        let directory = TestDirectory::new();
        write_streamed_turns(&directory, name_file);
        for (index, turn) in [2, 3].into_iter().enumerate() {
            let request_name = name_file(turn, "request");
            let actual = score_path(directory.path("run")).run.steps[index].id;
            let expected = score_path(directory.path(&request_name)).run.steps[index].id;
            assert_eq!(actual, expected, "{request_name}");
        }
    }
}

fn to_server_sent_events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: e\r\ndata: {event}\r\n\r\n")).collect()
}

/// An archive with one API call, whose response has `content`, and one other entry.
fn build_har(content: &Value) -> Value {
    let headers = json!([{"name": "x-relay", "value": SECRET}]);
    let body = json!({"model": "m", "user": SECRET, "messages": [build_screen(60)]});
    let request = json!({
        "method": "POST",
        "url": format!("http://relay.invalid/model?key={SECRET}"),
        "headers": headers,
        "cookies": headers,
        "postData": {"text": body.to_string()},
    });
    let page = json!({"request": {"method": "GET", "url": "http://relay.invalid/"}});
    let response = json!({"status": 200, "headers": headers, "content": content});
    json!({"log": {"entries": [page, {"request": request, "response": response}]}})
}

fn build_har_contents() -> Vec<Value> {
    let gemini_chunks = ["click(7", "5, 5)"]
        .map(|text| json!({"candidates": [{"content": {"parts": [{"text": text}]}}]}));
    let whole = (ANTHROPIC.build_click)(0, 75).to_string();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(whole.as_bytes()).unwrap();
    let mut contents = vec![
        json!({"text": whole}),
        json!({"text": base64(whole.as_bytes()), "encoding": "base64"}),
        json!({"text": base64(&encoder.finish().unwrap()), "encoding": "base64"}),
        json!({"text": to_server_sent_events(&gemini_chunks)}),
        json!({"text": json!(gemini_chunks).to_string()}),
    ];
    contents.extend(build_streams().map(|events| json!({"text": to_server_sent_events(&events)})));
    contents
}

#[test]
fn har_bodies_are_read_in_every_encoding() {
    for content in build_har_contents() {
        let directory = TestDirectory::new();
        directory.write("run/calls.har", format!("{:#}", build_har(&content)));
        assert_eq!(list_clicks(&directory.path("run")), [(75.0, 60)], "{content}");
    }
}

#[test]
fn har_counts_the_entries_that_it_ignores() {
    let har = build_har(&build_har_contents()[0]);
    let scored = score_path(TestDirectory::new().write_lines("calls.har", &[har]));
    let diagnostics = format!("{:?}", scored.run.diagnostics);
    assert!(diagnostics.contains("ignored 1 of 2 HAR entries"), "{diagnostics}");
}

#[test]
fn har_credentials_reach_no_record_and_no_export() {
    let directory = TestDirectory::new();
    let path = directory.write_lines("calls.har", &[build_har(&build_har_contents()[0])]);
    let record = score_path(&path).run.steps[0].record.read(&path).unwrap();
    assert_eq!(record, (ANTHROPIC.build_click)(0, 75)["content"][1]);
    for name in ["out.jsonl", "out.csv", "out.html", "out.md"] {
        directory.run(&format!("export calls.har -o {name}")).assert_success();
        assert!(!directory.read(name).contains(SECRET), "{name}");
    }
}

#[test]
fn invalid_har_body_is_reported_with_its_field() {
    let har = build_har(&json!({"text": "!", "encoding": "base64"}));
    let directory = TestDirectory::new();
    directory.write_lines("calls.har", &[har]);
    let stderr = directory.run("score calls.har").stderr;
    assert!(stderr.contains("`response.content.text`: invalid base64"), "{stderr}");
}

/// Truncates `text` at `offset`, or replaces one byte there.
fn mutate_text(text: &str, offset: prop::sample::Index, replacement: Option<u8>) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let offset = offset.index(bytes.len());
    match replacement {
        Some(byte) => bytes[offset] = byte,
        None => bytes.truncate(offset),
    }
    bytes
}

proptest! {
    #![proptest_config(crate::seeded(120))]

    #[test]
    fn mutated_logs_give_an_error_or_no_extra_steps(
        sample_index in any::<prop::sample::Index>(),
        offset in any::<prop::sample::Index>(),
        replacement in prop::option::of(prop::sample::select(b"{}[]\",:\\\n0\xff".to_vec())),
    ) {
        let mutate = |text: &str| mutate_text(text, offset, replacement);
        let content = sample_index.get(&build_har_contents()).clone();
        let body = String::from_utf8_lossy(&mutate(content["text"].as_str().unwrap())).into_owned();
        let body_har = build_har(&json!({"text": body, "encoding": content["encoding"]}));
        let interaction = (GEMINI_INTERACTIONS.build_response)((GEMINI_INTERACTIONS.build_click)(0, 7));
        let directory = TestDirectory::new();
        write_streamed_turns(&directory, TURN_LAYOUTS[0]);
        let turn_file = TURN_LAYOUTS[0](3, sample_index.get::<&str>(&["request", "response"]));
        directory.write(&turn_file, mutate(&directory.read(&turn_file)));
        for (path, max_step_count) in [
            (directory.write("file.har", mutate(&build_har(&content).to_string())), 1),
            (directory.write_lines("body.har", &[body_har]), 1),
            (directory.write("interaction.json", mutate(&interaction.to_string())), 1),
            // A corrupt task or id makes the two calls in the history new ones.
            (directory.path("run"), 5),
        ] {
            let result = import::load(&[&path], &ImportOptions::default());
            let step_count = result.map_or(0, |run| run.steps.len());
            prop_assert!(step_count <= max_step_count, "{step_count} steps in {path:?}");
        }
    }
}
