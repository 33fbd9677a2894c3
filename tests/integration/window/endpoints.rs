//! The Endpoint view, against a server on loopback.

use serde_json::json;
use tapscope::analysis::Outcome;

use super::open_grounding_run;
use crate::support::{TestDirectory, server::Server, window::Window};

const API_KEY: &str = "key-that-is-never-stored";

/// Starts a server that halves a probe's coordinates, and otherwise hits the demo's first target.
fn start_server() -> Server {
    Server::new(|request| {
        if request.body.to_string().contains("red square") {
            request.point_at_red(|_| 0.5)
        } else {
            request.reply(json!({"x": 1800, "y": 1000}))
        }
    })
}

fn add_endpoint(directory: &TestDirectory, server: &Server) -> Window {
    let mut window = open_grounding_run(directory);
    window.click_each(&["Endpoint", "Add an endpoint…"]);
    window.fill("Base URL", &server.url);
    window.fill("Model", "local");
    window.fill("Key", API_KEY);
    window.click("Save");
    window
}

#[track_caller]
fn assert_requests_have_key(server: &Server) {
    let requests = server.requests();
    assert_ne!(requests.len(), 0, "number of requests");
    for request in requests.iter() {
        assert!(request.head.contains(API_KEY), "no key in: {}", request.head);
    }
}

#[test]
fn probe_reports_downscaling() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.fill("Sizes", "640x360");
    window.wait_for_text("6 to 32 requests");
    window.click_each(&["Start the probe", "Copy as Markdown"]);
    window.assert_copied("| local | 640×360 | 100 | 0.50");
    window.assert_copied("downscaled");
    assert_requests_have_key(&server);
}

#[test]
fn answer_is_added_as_a_scored_step() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.click_each(&["Ask", "Send the question"]);
    window.wait_for_text("1800, 1000");
    assert_eq!(window.app().scored_run().scored_step(19).outcome, Outcome::Hit);
}

#[test]
fn typed_key_is_sent_but_neither_shown_nor_stored() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.click_each(&["Ask", "Send the question", "Request"]);
    window.wait_for_text("/v1/messages");
    window.assert_no_text(API_KEY);
    assert_requests_have_key(&server);
    let stored_endpoints = directory.read(".data/endpoints.jsonl");
    assert!(!stored_endpoints.contains(API_KEY), "stored endpoints: {stored_endpoints}");
}

#[test]
fn evaluation_results_open_in_the_inspector() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.click_each(&["Evaluate", "Only the selected step", "Start 2 requests"]);
    window.click("Open in the inspector");
    window.wait_for_text("1 / 2 hits");
    assert_requests_have_key(&server);
}

#[test]
fn probe_is_listed_and_applied_to_answers_and_evaluations() {
    let directory = TestDirectory::new();
    let server = Server::new(|request| {
        if request.body.to_string().contains("red square") {
            request.point_at_red(|_| 0.5)
        } else {
            request.reply("(900, 500)".into())
        }
    });
    let mut window = add_endpoint(&directory, &server);
    window.fill("Sizes", "640x360 400x600");
    window.click("Start the probe");
    window.wait_for_text("Probed on 20");
    window.click_each(&["Evaluate", "Only the selected step", "Start 2 requests"]);
    window.wait_for_text("1 / 1 (100");
    window.assert_text("applies only to requests for pixels");
    window.click_each(&["Ask", "Send the question"]);
    window.wait_for_text("as probed on 20");
    assert_eq!(window.app().scored_run().scored_step(19).outcome, Outcome::Hit);
}

#[test]
fn default_question_has_no_tool() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.click_each(&["Ask", "Send the question"]);
    window.wait_for_text("1800, 1000");
    assert_eq!(server.requests()[0].body.get("tools"), None);
}

#[test]
fn choosing_an_api_selects_its_key_header() {
    let directory = TestDirectory::new();
    let mut window = Window::open(&directory, &[]);
    window.click_each(&["Endpoint", "Add an endpoint…", "API", "OpenAI Chat"]);
    window.fill("Model", "local");
    window.click("Save");
    let endpoint = window.app().endpoints().saved.values().next().unwrap();
    assert_eq!(endpoint.auth, tapscope::endpoint::Auth::Bearer);
}

#[test]
fn answer_stays_visible_while_the_latest_step_is_followed() {
    let directory = TestDirectory::new();
    let server = start_server();
    let mut window = add_endpoint(&directory, &server);
    window.click_each(&["View", "Follow latest"]);
    let selected_index = window.app().selected_index();
    window.click_each(&["Ask", "Send the question"]);
    window.wait_for_text("1800, 1000");
    window.click("Send the question");
    assert_eq!(window.app().selected_index(), selected_index);
}
