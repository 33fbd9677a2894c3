//! Resuming an evaluation, and stopping one at an authentication error.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    CommandOutput, TestDirectory, create_png, fixture_path, json_lines_file,
    server::{Answer, Request, Server},
    window::Window,
};

fn build_task(name: &str) -> Value {
    json!({"id": name, "image": "a.png", "instruction": name, "box": [90, 40, 110, 60]})
}

/// A directory with `suite.jsonl`, whose tasks are "one", "two" and "three".
fn create_suite() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 80));
    directory.write_lines("suite.jsonl", &["one", "two", "three"].map(build_task));
    directory
}

fn respond_with_hit(request: &Request) -> Answer {
    request.reply("(100, 50)".into())
}

fn respond_with_error(status: u16, error: Value) -> Answer {
    Answer::Reply(status, String::new(), json!({"error": error}).to_string())
}

fn run_eval(directory: &TestDirectory, server: &Server, arguments: &str) -> CommandOutput {
    directory.run(&format!(
        "eval {arguments} --api openai-chat --base-url {} --model m --variants pixel \
         --concurrency 1 --out out",
        server.url
    ))
}

#[track_caller]
fn assert_fields(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "{name} in {actual}");
    }
}

#[test]
fn resume_refuses_a_suite_with_other_content() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    run_eval(&directory, &server, "suite.jsonl");
    let trace = directory.read("out/trace.jsonl");
    directory.write("b.png", create_png(200, 100, 81));
    let changes =
        [("instruction", json!("other")), ("image", json!("b.png")), ("box", json!([1, 1, 9, 9]))];
    for (field, value) in changes {
        let mut tasks = ["one", "two", "three"].map(build_task);
        tasks[1][field] = value;
        directory.write_lines("other.jsonl", &tasks);
        for flags in ["", "--task one"] {
            run_eval(&directory, &server, &format!("other.jsonl --resume {flags}"))
                .assert_failure(2, "another suite");
        }
    }
    assert_eq!(server.requests().len(), 3);
    assert_eq!(directory.read("out/trace.jsonl"), trace);
}

#[test]
fn resume_matches_moved_and_renamed_tasks_by_content() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    run_eval(&directory, &server, "suite.jsonl");
    directory.write("moved/b.png", create_png(200, 100, 80));
    let ids_and_instructions = [("one", "new"), ("x", "three"), ("three", "two"), ("two", "one")];
    let tasks = ids_and_instructions.map(|(id, instruction)| {
        json!({"id": id, "image": "b.png", "instruction": instruction, "box": [90, 40, 110, 60]})
    });
    directory.write_lines("moved/suite.jsonl", &tasks);
    let summary = run_eval(&directory, &server, "moved/suite.jsonl --resume --json").json();
    assert_fields(&summary, json!({"steps": 4, "hits": 4}));
    let last_line = &json_lines_file(directory.path("out/trace.jsonl"))[3];
    assert_fields(last_line, json!({"instruction": "new", "task": "one-2"}));
}

#[test]
fn resume_accepts_other_task_subsets_and_more_repeats() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    run_eval(&directory, &server, "suite.jsonl --task one");
    run_eval(&directory, &server, "suite.jsonl --task two --resume");
    let summary = run_eval(&directory, &server, "suite.jsonl --repeats 2 --resume --json").json();
    assert_fields(&summary, json!({"steps": 6, "hits": 6, "retried": 0}));
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn resume_identifies_a_task_by_its_resized_image() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    let arguments = "suite.jsonl --task one --resolution 100x100 --resume --json";
    run_eval(&directory, &server, arguments);
    directory
        .write_lines("out/trace.jsonl", &json_lines_file(directory.path("out/trace.jsonl"))[1..]);
    directory.write("a.png", create_png(200, 100, 81));
    run_eval(&directory, &server, arguments).assert_failure(2, "another suite");
    directory.write("a.png", create_png(200, 100, 80));
    assert_fields(&run_eval(&directory, &server, arguments).json(), json!({"steps": 2}));
}

/// Copies results that version 0.1.0 wrote: "one" is a hit, "two" an error, "three" is missing.
fn copy_released_results(directory: &TestDirectory) {
    for name in ["settings.json", "trace.jsonl"] {
        directory
            .write(&format!("out/{name}"), fs::read(fixture_path("eval-v1").join(name)).unwrap());
    }
    directory.write("a.png", fs::read(fixture_path("eval-v1/a.png")).unwrap());
}

#[test]
fn released_results_resume() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    copy_released_results(&directory);
    let summary = run_eval(&directory, &server, "suite.jsonl --resume --json").json();
    assert_fields(&summary, json!({"steps": 3, "hits": 3, "retried": 1}));
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn released_results_refuse_another_detail() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    copy_released_results(&directory);
    run_eval(&directory, &server, "suite.jsonl --resume --detail high")
        .assert_failure(2, "image detail auto, not high");
}

#[test]
fn released_results_refuse_another_suite() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    copy_released_results(&directory);
    directory.write("a.png", create_png(200, 100, 7));
    run_eval(&directory, &server, "suite.jsonl --resume").assert_failure(2, "another suite");
}

#[test]
fn resume_retries_errors_and_timeouts_and_counts_each_request_once() {
    let directory = create_suite();
    let server = Server::new(|request| match request.number {
        0 | 3 => respond_with_error(500, "overloaded".into()),
        1 => Answer::Hang,
        2 => request.reply("I cannot see it".into()),
        _ => respond_with_hit(request),
    });
    run_eval(&directory, &server, "suite.jsonl --timeout 2");
    let text = run_eval(&directory, &server, "suite.jsonl --resume").stdout;
    assert!(text.contains("Retried 2 failed requests"), "{text}");
    let summary = run_eval(&directory, &server, "suite.jsonl --resume --json").json();
    assert_fields(&summary, json!({"steps": 3, "hits": 2, "protocol_failures": 1, "retried": 1}));
    assert_fields(&directory.run("score out --json").json(), json!({"steps": 3, "errors": 0}));
    let failures = json_lines_file(directory.path("out/retried.log"));
    let ids: Vec<_> = failures.iter().map(|line| &line["id"]).collect();
    assert_eq!(ids, ["one-pixel-01", "two-pixel-01", "one-pixel-01"]);
}

#[test]
fn failures_that_are_not_retried_still_count() {
    let directory = create_suite();
    let server = Server::new(|request| {
        respond_with_error(if request.number < 3 { 500 } else { 401 }, "no".into())
    });
    run_eval(&directory, &server, "suite.jsonl");
    let summary = run_eval(&directory, &server, "suite.jsonl --resume --json").json();
    assert_fields(&summary, json!({"steps": 3, "errors": 3, "retried": 1, "remaining": 2}));
    assert_eq!(json_lines_file(directory.path("out/retried.log")).len(), 1);
}

#[test]
fn resume_retries_a_repaired_image() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    directory.write("a.png", &create_png(200, 100, 80)[..80]);
    run_eval(&directory, &server, "suite.jsonl").assert_failure(1, "was not sent");
    directory.write("a.png", create_png(200, 100, 80));
    let summary = run_eval(&directory, &server, "suite.jsonl --resume --json").json();
    assert_fields(&summary, json!({"steps": 3, "hits": 3, "retried": 3}));
}

#[test]
fn resume_replaces_a_truncated_line() {
    let directory = create_suite();
    let server = Server::new(respond_with_hit);
    run_eval(&directory, &server, "suite.jsonl");
    let trace = directory.read("out/trace.jsonl");
    directory.write("out/trace.jsonl", &trace[..trace.len() - 20]);
    run_eval(&directory, &server, "suite.jsonl --resume");
    assert_eq!(json_lines_file(directory.path("out/trace.jsonl")).len(), 3);
}

#[test]
fn authentication_error_stops_the_evaluation_and_is_resumable() {
    let rejections = [
        (401, json!({"message": "bad key"})),
        (403, json!({"message": "bad key"})),
        (400, json!({"message": "bad key", "details": [{"reason": "API_KEY_INVALID"}]})),
        (200, json!({"message": "bad key", "code": 401})),
    ];
    for (status, error) in rejections {
        let directory = create_suite();
        let server = Server::new(move |request| match request.number {
            1 => respond_with_error(status, error.clone()),
            _ => respond_with_hit(request),
        });
        run_eval(&directory, &server, "suite.jsonl --repeats 2")
            .assert_failure(1, "4 requests left: authentication failed")
            .assert_failure(1, "bad key");
        assert_eq!(server.requests().len(), 2, "status {status}");
        let summary =
            run_eval(&directory, &server, "suite.jsonl --repeats 2 --resume --json").json();
        assert_fields(&summary, json!({"steps": 6, "hits": 6, "retried": 1}));
    }
}

#[test]
fn moderation_error_does_not_stop_the_evaluation() {
    let server = Server::new(|request| match request.number {
        0 => respond_with_error(403, json!({"code": 403, "metadata": {"reasons": ["flagged"]}})),
        _ => respond_with_hit(request),
    });
    let summary = run_eval(&create_suite(), &server, "suite.jsonl --json").json();
    assert_fields(&summary, json!({"errors": 1, "hits": 2}));
}

#[test]
fn window_reports_an_authentication_error_and_the_retries() {
    let directory = create_suite();
    let server = Server::new(|request| match request.number {
        0 => respond_with_error(401, "bad key".into()),
        _ => respond_with_hit(request),
    });
    let mut window = Window::open(&directory, &[&directory.path("suite.jsonl")]);
    window.click_each(&["Endpoint", "Add an endpoint…"]);
    window.fill("Base URL", &server.url);
    window.fill("Model", "m");
    window.click_each(&["Save", "Evaluate"]);
    window.fill("Results directory", directory.path("out").to_str().unwrap());
    window.click("Start 6 requests");
    window.wait_for_text("authentication failed");
    window.click_each(&["Resume", "Start 6 requests"]);
    window.wait_for_text("Retried 1 failed request");
}
