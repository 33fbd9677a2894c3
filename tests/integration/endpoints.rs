//! All four APIs, against loopback servers.

use std::time::Duration;

use serde_json::{Value, json};
use tapscope::{
    endpoint::{self, Client, Endpoint, Evaluation, Probe, ResponseMode, StopReason, Variant},
    geometry::Size,
    support::CancellationToken,
    trace::Recorder,
};

use crate::support::{
    CommandOutput, TestDirectory, create_png, fixture_path, json_file, json_lines_file, score_path,
    server::{APIS, Answer, Request, Server},
    wait_until,
};

const KEY: &str = "plain-words-as-a-key";

/// A directory with a suite of one task, whose target is the center of a 200×100 image.
fn create_suite() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 80));
    let task = json!({
        "id": "go",
        "image": "a.png",
        "instruction": "Press <Go>",
        "box": [90, 40, 110, 60],
    });
    directory.write_lines("suite.jsonl", &[task]);
    directory
}

fn respond_with_hit(request: &Request) -> Answer {
    request.reply("(100, 50)".into())
}

fn run_eval(directory: &TestDirectory, api: &str, url: &str, flags: &str) -> CommandOutput {
    let mut command = directory.command(&format!(
        "eval suite.jsonl --api {api} --base-url {url} --model m --json {flags}"
    ));
    command.envs(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)));
    CommandOutput::capture(&mut command, b"")
}

struct SingleResult {
    summary: Value,
    /// Standard error and the result files.
    text: String,
}

fn run_single_request(
    api: &str,
    respond: impl Fn(&Request) -> Answer + Send + Sync + 'static,
) -> SingleResult {
    let directory = create_suite();
    let server = Server::new(respond);
    let output = run_eval(&directory, api, &server.url, "--variants pixel --out out --timeout 2");
    assert_eq!(server.requests().len(), 1, "{api}: request count");
    SingleResult {
        summary: output.json(),
        text: output.stderr
            + &directory.read("out/trace.jsonl")
            + &directory.read("out/settings.json"),
    }
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text}");
}

#[test]
fn each_api_gets_the_unmodified_image_and_is_scored_by_tool_or_text() {
    for api in APIS {
        for (suffix, mode) in [("", "tool"), ("/v1/", "text")] {
            let server = Server::new(move |request| {
                let is_pixel_variant =
                    request.body.to_string().contains("200x100 pixels. Give x from 0 to 199");
                let [x, y] = if is_pixel_variant { [100, 50] } else { [500, 500] };
                request.reply(match mode {
                    "tool" => json!({"x": x, "y": y}),
                    _ => json!(format!("({x}, {y})")),
                })
            });
            let directory = create_suite();
            let flags =
                format!("--variants pixel,normalized --repeats 2 --out out --answer {mode}");
            let summary =
                run_eval(&directory, api, &format!("{}{suffix}", server.url), &flags).json();
            assert_eq!(summary["hits"], 4, "{api} {mode}");
            assert_eq!(summary["variants"]["normalized"]["hits"], 2, "{api} {mode}");
            assert_eq!(directory.run("score out --json").json()["hits"], 4, "{api} {mode}");

            let request = &server.requests()[0];
            assert_eq!(request.image(), create_png(200, 100, 80), "{api} {mode}");
            assert_contains(&request.head, KEY);
            assert_eq!(request.body.get("tools").is_some(), mode == "tool", "{api} {mode}");

            let line = &json_lines_file(directory.path("out/trace.jsonl"))[0];
            assert_eq!(line["usage"]["input_tokens"], 100, "{api} {mode}");
            assert_eq!(line["hit"], true, "{api} {mode}");
        }
    }
}

#[test]
fn results_keep_their_released_keys() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    run_eval(&directory, "openai-chat", &server.url, "--variants pixel --out out");

    let mut released_settings = json_file(fixture_path("eval-v1/settings.json"));
    released_settings["detail"] = json!("auto");
    assert_eq!(json_file(directory.path("out/settings.json")), released_settings);
    let released_line = &json_lines_file(fixture_path("eval-v1/trace.jsonl"))[0];
    let line = &json_lines_file(directory.path("out/trace.jsonl"))[0];
    for key in released_line.as_object().unwrap().keys() {
        assert!(line.get(key).is_some(), "expected {key:?} in {line}");
    }
    assert_eq!(line["usage"], json!({"input_tokens": 100, "output_tokens": null, "model": null}));
}

#[test]
fn errors_are_recorded_without_the_key() {
    let to_body = |message: &str| json!({"error": {"message": message}}).to_string();
    for api in APIS {
        for (status, body, expected) in [
            (401, to_body(&format!("bad key {KEY}")), "bad key [hidden]"),
            (200, to_body("provider down"), "provider down"),
            (502, "<html>Bad gateway".into(), "Bad gateway"),
            (200, "{}".into(), "invalid response"),
        ] {
            let result = run_single_request(api, move |_| {
                Answer::Reply(status, String::new(), body.clone())
            });
            assert_eq!(result.summary["errors"], 1, "{api}: {expected}");
            assert_contains(&result.text, expected);
            assert!(!result.text.contains(KEY), "{api}: {}", result.text);
        }
    }
}

#[test]
fn refusals_and_truncated_responses_are_protocol_failures() {
    let partial_text = json!({"type": "text", "text": "(100, 5"});
    let partial_reasoning = json!({"content": "<think>(100, 50)"});
    let plan_error = json!({"type": "refusal", "refusal": "No."});
    let incomplete_details = json!({"reason": "max_output_tokens"});
    for (api, body) in [
        ("anthropic", json!({"content": [], "stop_reason": "refusal"})),
        ("anthropic", json!({"content": [partial_text], "stop_reason": "max_tokens"})),
        ("openai-chat", json!({"choices": [{"message": {"refusal": "No."}}]})),
        (
            "openai-chat",
            json!({"choices": [{"message": partial_reasoning, "finish_reason": "length"}]}),
        ),
        ("openai-responses", json!({"output": [{"type": "message", "content": [plan_error]}]})),
        ("openai-responses", json!({"output": [], "incomplete_details": incomplete_details})),
        ("gemini", json!({"promptFeedback": {"blockReason": "SAFETY"}})),
        ("gemini", json!({"candidates": [{"finishReason": "MAX_TOKENS"}]})),
    ] {
        let result = run_single_request(api, move |_| Answer::ok(body.clone()));
        assert_eq!(result.summary["protocol_failures"], 1, "{api}: {}", result.text);
    }
}

#[test]
fn empty_and_out_of_bounds_responses_are_protocol_failures() {
    for api in APIS {
        for text in ["", "(500, 500)"] {
            let result = run_single_request(api, move |request| request.reply(text.into()));
            assert_eq!(result.summary["protocol_failures"], 1, "{api}: {text:?}");
        }
    }
}

#[test]
fn unresponsive_server_gives_a_timeout() {
    std::thread::scope(|scope| {
        for api in APIS {
            scope.spawn(move || {
                assert_eq!(
                    run_single_request(api, |_| Answer::Hang).summary["timeouts"],
                    1,
                    "{api}"
                );
            });
        }
    });
}

#[test]
fn redirect_is_not_followed() {
    for api in APIS {
        let redirect_target = Server::new(respond_with_hit);
        let location = format!("location: {}/v1/messages\r\n", redirect_target.url);
        let result =
            run_single_request(api, move |_| Answer::Reply(307, location.clone(), String::new()));
        assert_eq!(result.summary["errors"], 1, "{api}");
        assert_contains(&result.text, "never followed");
        assert_eq!(redirect_target.requests().len(), 0, "{api}");
    }
}

#[test]
fn oversized_response_is_an_error() {
    let respond = |_: &Request| Answer::Reply(200, String::new(), " ".repeat(33 << 20));
    assert_contains(&run_single_request("gemini", respond).text, "32 MiB");
}

#[test]
fn retry_delay_is_honored() {
    for (header, body) in [
        ("retry-after: 0.4\r\n", json!({})),
        ("retry-after-ms: 400\r\n", json!({})),
        ("", json!({"error": {"details": [{"retryDelay": "0.4s"}]}})),
    ] {
        let server = Server::new(move |request| match request.number {
            0 => Answer::Reply(429, header.into(), body.to_string()),
            _ => respond_with_hit(request),
        });
        let flags = "--variants pixel --repeats 2 --concurrency 1 --out out";
        let summary = run_eval(&create_suite(), "gemini", &server.url, flags).json();
        assert_eq!(summary["errors"], 1, "{header:?}");
        assert_eq!(summary["hits"], 1, "{header:?}");
        let delay = server.requests()[1].at - server.requests()[0].at;
        assert!(delay >= Duration::from_millis(400), "{header:?}: {delay:?}");
    }
}

#[test]
fn killed_evaluation_keeps_its_results_and_resumes_only_on_request() {
    let directory = create_suite();
    let server = Server::new(|request| match request.number {
        2 => Answer::Hang,
        _ => respond_with_hit(request),
    });
    let url = &server.url;
    let flags = "--variants pixel --repeats 5 --concurrency 1 --out out";
    let arguments = format!("eval suite.jsonl --api gemini --base-url {url} --model m {flags}");
    let mut child = directory.command(&arguments).spawn().unwrap();
    wait_until("two results are recorded", || {
        server.requests().len() == 3
            && std::fs::read_to_string(directory.path("out/trace.jsonl"))
                .is_ok_and(|text| text.lines().count() == 2)
    });
    child.kill().and_then(|()| child.wait()).unwrap();

    run_eval(&directory, "gemini", url, flags).assert_failure(2, "the directory exists");
    run_eval(&directory, "gemini", url, "--variants normalized --out out --resume")
        .assert_failure(2, "cannot be resumed");
    let summary = run_eval(&directory, "gemini", url, &format!("{flags} --resume")).json();
    assert_eq!(summary["hits"], 5);
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn custom_prompt_extra_fields_and_resolution_are_sent_and_recorded() {
    let directory = create_suite();
    let server = Server::new(|request| request.reply(json!({"x": 50, "y": 50})));
    directory.write("prompt.txt", "Answer in percent.");
    let tool = json!({"name": "press", "input_schema": {"type": "object"}});
    directory.write("tool.json", tool.to_string());
    let extra = json!({"temperature": 0, "max_tokens": null});
    let flags = format!(
        "--system-prompt prompt.txt --tool-schema tool.json --coord-scale 100 --resolution 100x100 \
         --extra {extra} --out out --concurrency 1"
    );
    let summary = run_eval(&directory, "anthropic", &server.url, &flags).json();
    assert_eq!(summary["variants"]["custom@100x100"]["hits"], 1);

    let body = &server.requests()[0].body;
    assert_eq!(body["system"], "Answer in percent.");
    assert_eq!(body["tools"][0]["name"], "press");
    assert_eq!(body["temperature"], 0);
    assert_eq!(body.get("max_tokens"), None);
    let resized = image::load_from_memory(&server.requests()[1].image()).unwrap();
    assert_eq!([resized.width(), resized.height()], [100, 50]);

    let settings = json_file(directory.path("out/settings.json"));
    assert_eq!(settings["variants"][0]["system"], "Answer in percent.");
    assert_eq!(settings["extra"], extra);
}

#[test]
fn truncated_image_is_never_sent() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    directory.write("a.png", &create_png(200, 100, 80)[..80]);
    run_eval(&directory, "gemini", &server.url, "--out out").assert_failure(1, "was not sent");
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn vendor_key_is_not_sent_to_a_saved_endpoint_on_another_host() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    for (name, flags) in [("bare", ""), ("keyed", "--key-variable OPENAI_API_KEY")] {
        let url = &server.url;
        let arguments =
            format!("endpoint save {name} --api openai-chat --base-url {url} --model m {flags}");
        assert_eq!(directory.run(&arguments).status, 0, "{name}");
        let arguments = format!("eval suite.jsonl --endpoint {name} --variants pixel --out {name}");
        CommandOutput::capture(directory.command(&arguments).env("OPENAI_API_KEY", KEY), b"");
    }
    let has_key: Vec<_> =
        server.requests().iter().map(|request| request.head.contains(KEY)).collect();
    assert_eq!(has_key, [false, true]);
}

#[test]
fn settings_with_a_secret_are_not_saved() {
    let directory = TestDirectory::new();
    directory
        .run("endpoint save x --api gemini --model m --base-url http://me:word@127.0.0.1:1")
        .assert_failure(2, "no password");
    directory
        .run(r#"endpoint save x --api gemini --model m --extra {"api_key":"word"}"#)
        .assert_failure(2, "hold a key");
}

fn run_probe(directory: &TestDirectory, server: &Server, flags: &str) -> CommandOutput {
    directory.run(&format!("probe --api anthropic --base-url {} --json {flags}", server.url))
}

#[test]
fn probe_identifies_a_downscaling_relay_and_records_a_run() {
    let directory = TestDirectory::new();
    let server = Server::new(|request| {
        request.point_at_red(|width| if width == 1920 { 1456.0 / 1920.0 } else { 1.0 })
    });
    let flags = "--model claude-opus-4-7 --size 1280x720 1920x1080 --out run --save-profile relay";
    let report = run_probe(&directory, &server, flags).json();
    assert_eq!(report["space"], "resize:claude,max_edge=1568,max_tokens=1568");
    assert_eq!(report["sizes"][0]["verdict"], "unmodified");
    assert_eq!(report["sizes"][1]["verdict"], "downscaled");
    let kx = report["sizes"][1]["kx"].as_f64().unwrap();
    assert!((kx - 0.758).abs() < 0.002, "kx is {kx}");
    assert_contains(report["advice"][1].as_str().unwrap(), "Try another endpoint first");
    let summary = directory.run("score run --space relay --json").json();
    assert_eq!(summary["hits"], server.requests().len());
}

#[test]
fn probe_finds_no_scale_for_constant_predictions() {
    let server = Server::new(|request| request.reply("(250, 250)".into()));
    let report = run_probe(&TestDirectory::new(), &server, "--model m --size 640x360").json();
    assert_eq!(report["space"], Value::Null);
    assert_eq!(report["sizes"][0]["kx"], Value::Null);
    assert_eq!(report["sizes"][0]["verdict"], "inconsistent");
}

#[test]
fn probe_fails_on_an_authentication_error() {
    let server = Server::new(|_| Answer::Reply(401, String::new(), "no".into()));
    let output = run_probe(&TestDirectory::new(), &server, "--model m --size 640x360");
    assert_eq!(output.assert_failure(1, "HTTP 401").json()["sizes"][0]["verdict"], "failed");
}

fn create_client(name: &str, server: &Server) -> Client {
    let endpoint =
        Endpoint { base_url: server.url.clone(), model: "m".into(), ..Endpoint::default() };
    Client::new(name, &endpoint, None, Duration::from_secs(60)).unwrap()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().handle().block_on(future)
}

/// Responds once, then cancels `cancel` instead of responding.
fn start_cancelling_server(cancel: &CancellationToken) -> Server {
    let cancel = cancel.clone();
    Server::new(move |request| {
        if request.number == 0 {
            return respond_with_hit(request);
        }
        cancel.cancel();
        Answer::Hang
    })
}

#[test]
fn cancelled_evaluation_records_the_finished_requests() {
    let directory = create_suite();
    let cancel = CancellationToken::new();
    let server = start_cancelling_server(&cancel);
    let plan = Evaluation {
        tasks: endpoint::collect_tasks(&score_path(directory.path("suite.jsonl"))).unwrap(),
        selected_ids: None,
        variants: vec![Variant::from_name("pixel", ResponseMode::Text).unwrap()],
        resolutions: Vec::new(),
        repeats: 3,
        concurrency: 1,
        results: Recorder { directory: directory.path("out") },
        resume: false,
    };
    let client = create_client("m", &server);
    let outcome = block_on(endpoint::run_evaluation(&client, &plan, &|_, _| {}, &cancel)).unwrap();
    assert_eq!(outcome.stop_reason, Some(StopReason::Cancelled));
    assert_eq!(outcome.remaining_count, 2);
    assert_eq!(json_lines_file(plan.results.trace_path()).len(), 1);
}

#[test]
fn cancelled_probe_reports_the_finished_requests() {
    let directory = TestDirectory::new();
    let cancel = CancellationToken::new();
    let server = start_cancelling_server(&cancel);
    let plan = Probe { sizes: vec![Size::new(200, 100)], concurrency: 1, ..Probe::default() };
    let recorder = Recorder { directory: directory.path("out") };
    let client = create_client("m", &server);
    let report = block_on(endpoint::run_probe(&client, &plan, &recorder, &|_, _| {}, &cancel));
    assert_eq!(report.unwrap().sizes[0].request_count, 1);
    assert_eq!(json_lines_file(recorder.trace_path()).len(), 1);
}

#[test]
fn cancelled_ask_returns_the_finished_responses() {
    let directory = create_suite();
    let servers = [Server::new(|_| Answer::Hang), Server::new(respond_with_hit)];
    let clients = [create_client("slow", &servers[0]), create_client("fast", &servers[1])];
    let task =
        endpoint::collect_tasks(&score_path(directory.path("suite.jsonl"))).unwrap().remove(0);
    let variant = Variant::from_name("pixel", ResponseMode::Text).unwrap();
    let recorder = Recorder { directory: directory.path("out") };
    let cancel = CancellationToken::new();
    let results = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("a response is recorded", || recorder.trace_path().exists());
            cancel.cancel();
        });
        block_on(endpoint::ask_models(&clients, task, &variant, &recorder, &cancel)).unwrap()
    });
    let names: Vec<_> = results.iter().map(|result| &result.endpoint_name).collect();
    assert_eq!(names, ["fast"]);
}
