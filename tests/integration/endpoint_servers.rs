//! The behavior of real servers and gateways, reproduced by loopback mocks.

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::endpoint::{Api, Endpoint, EndpointError};

use crate::support::{
    CommandOutput, TestDirectory, create_png, json_file, json_lines_file,
    server::{Answer, Request, Server},
};

const VERTEX_PATH: &str = "/v1/projects/p/locations/global/endpoints/openapi";

fn run_eval(server: &Server, flags: &str) -> (TestDirectory, CommandOutput) {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 80));
    let task = json!({"image": "a.png", "instruction": "Go", "box": [90, 40, 110, 60]});
    directory.write_lines("suite.jsonl", &[task]);
    let flags = flags.replace("URL", &server.url);
    let output = directory
        .run(&format!("eval suite.jsonl --model m --variants pixel --out out --json {flags}"));
    (directory, output)
}

fn run_probe(server: &Server, flags: &str) -> CommandOutput {
    let url = &server.url;
    TestDirectory::new().run(&format!("probe --base-url {url} --size 640x360 --json {flags}"))
}

fn respond_with_status(status: u16, body: &Value) -> Answer {
    Answer::Reply(status, String::new(), body.to_string())
}

fn create_chat_hit() -> Answer {
    Answer::ok(json!({"choices": [{"message": {"content": "(100, 50)"}}]}))
}

fn create_endpoint(api: Api, base_url: &str) -> Endpoint {
    Endpoint { api, base_url: base_url.into(), model: "m".into(), ..Endpoint::default() }
}

#[test]
fn ollama_gets_its_own_request_format() {
    let server = Server::new(|request| {
        let message = match request.body.get("tools") {
            Some(_) => {
                json!({"tool_calls": [{"function": {"name": "tap", "arguments": {"x": 100, "y": 50}}}]})
            }
            None => json!({"content": "(100, 50)", "thinking": "(1, 1)"}),
        };
        Answer::ok(json!({"message": message, "done": true, "done_reason": "stop"}))
    });
    for mode in ["tool", "text"] {
        let (_, output) =
            run_eval(&server, &format!("--api ollama --base-url URL --answer {mode}"));
        assert_eq!(output.json()["hits"], 1, "{mode}");
    }
    let request = &server.requests()[0];
    assert!(request.head.starts_with("post /api/chat "), "{}", request.head);
    assert_eq!(request.body["stream"], false);
    assert_eq!(request.image(), create_png(200, 100, 80));
}

#[test]
fn rejected_tool_names_the_flag_that_works() {
    let vllm =
        "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set";
    for (status, body) in [
        (400, json!({"error": {"message": vllm, "type": "BadRequestError", "code": 400}})),
        (400, json!({"object": "error", "message": vllm, "code": 400})),
        (400, json!({"error": "registry.ollama.ai/library/gemma3:latest does not support tools"})),
        (500, json!({"error": {"message": "tools param requires --jinja flag", "code": 500}})),
        (404, json!({"error": {"message": "No endpoints found that support tool use."}})),
    ] {
        let server = Server::new(move |request| match request.body.get("tools") {
            Some(_) => respond_with_status(status, &body),
            None => create_chat_hit(),
        });
        run_eval(&server, "--api openai-chat --base-url URL").1.assert_failure(1, "--answer text");
        let (_, output) = run_eval(&server, "--api openai-chat --base-url URL --answer text");
        assert_eq!(output.json()["hits"], 1);
    }
}

#[test]
fn unrelated_error_does_not_name_the_answer_flag() {
    let server = Server::new(|_| respond_with_status(400, &json!({"error": "unsupported image"})));
    let (_, output) = run_eval(&server, "--api openai-chat --base-url URL");
    output.assert_failure(1, "unsupported image");
    assert!(!output.stderr.contains("--answer"), "{}", output.stderr);
}

#[test]
fn detail_is_sent_and_recorded() {
    for (api, pointer) in [
        ("openai-responses", "/input/0/content/0/detail"),
        ("openai-chat", "/messages/1/content/0/image_url/detail"),
    ] {
        for (flag, expected) in [("", "auto"), ("--detail original", "original")] {
            let server = Server::new(move |request| match request.body.pointer(pointer) {
                Some(_) => request.reply("(100, 50)".into()),
                None => respond_with_status(400, &json!({"error": "detail: Field required"})),
            });
            let (directory, output) =
                run_eval(&server, &format!("--api {api} --base-url URL {flag}"));
            assert_eq!(output.json()["hits"], 1, "{api}");
            assert_eq!(server.requests()[0].body.pointer(pointer), Some(&json!(expected)));
            assert_eq!(json_file(directory.path("out/settings.json"))["detail"], expected);
            let line = &json_lines_file(directory.path("out/trace.jsonl"))[0];
            assert_eq!(line["tags"]["detail"], expected);
        }
    }
}

#[test]
fn detail_is_refused_on_another_api() {
    TestDirectory::new()
        .run("endpoint save x --api gemini --model m --detail low")
        .assert_failure(2, "--detail applies only");
}

#[test]
fn vertex_and_azure_get_their_own_paths() {
    let vertex_url = format!("{VERTEX_PATH}/chat/completions");
    let azure_url = "/openai/deployments/d/chat/completions?api-version=2024-10-21";
    for (suffix, expected) in [
        (VERTEX_PATH, vertex_url.as_str()),
        ("/openai/deployments/d?api-version=2024-10-21", azure_url),
        (azure_url, azure_url),
    ] {
        let request_line = format!("post {expected} ");
        let server = Server::new(move |request| {
            if request.head.starts_with(&request_line) {
                create_chat_hit()
            } else {
                respond_with_status(404, &json!({"error": request.head}))
            }
        });
        run_eval(&server, &format!("--api openai-chat --base-url URL{suffix}")).1.assert_success();
    }
}

#[test]
fn base_urls_resolve_to_request_urls() {
    for (api, path, expected) in [
        (Api::OpenaiChat, "", "/v1/chat/completions"),
        (Api::OpenaiChat, "/v2/", "/v2/chat/completions"),
        (Api::OpenaiChat, "/vision", "/vision/v1/chat/completions"),
        (Api::OpenaiChat, "/v1beta/openai", "/v1beta/openai/chat/completions"),
        (Api::OpenaiChat, "/v2/id/openai", "/v2/id/openai/v1/chat/completions"),
        (Api::OpenaiChat, "/chat/completions", "/chat/completions"),
        (Api::OpenaiResponses, "/v1/chat/completions", "/v1/responses"),
        (Api::OpenaiResponses, "/openai", "/openai/v1/responses"),
        (Api::OpenaiResponses, "/openai?api-version=1", "/openai/responses?api-version=1"),
        (Api::OpenaiResponses, "/openai/v1/?api-version=p", "/openai/v1/responses?api-version=p"),
        (Api::Anthropic, "/v1/id/gateway/anthropic", "/v1/id/gateway/anthropic/v1/messages"),
        (Api::Anthropic, "/v1/messages", "/v1/messages"),
        (Api::Gemini, "", "/v1beta/models/m:generateContent"),
        (Api::Gemini, "/v1/models/x:streamGenerateContent?alt=sse", "/v1/models/m:generateContent"),
        (Api::Gemini, "/v1/publishers/google", "/v1/publishers/google/models/m:generateContent"),
        (Api::Ollama, "/v1", "/api/chat"),
        (Api::Ollama, "/ollama/api/", "/ollama/api/chat"),
    ] {
        let url = create_endpoint(api, &format!("http://v2.example{path}")).build_url().unwrap();
        assert_eq!(url.as_str(), format!("http://v2.example{expected}"), "{api:?} {path}");
    }
}

#[test]
fn parsed_base_url_has_its_query_and_no_route() {
    let endpoint =
        create_endpoint(Api::OpenaiResponses, "http://a.example/openai/responses?api-version=1");
    assert_eq!(
        endpoint.parse_base_url().unwrap().as_str(),
        "http://a.example/openai?api-version=1"
    );
}

#[test]
fn query_with_a_key_is_refused() {
    for query in [
        "key=a",
        "api-version=1&api-key=a",
        "%6Bey=a",
        "access_token=a",
        "code=a",
        "k=0123456789abcdef0123456789abcdef",
    ] {
        let endpoint = create_endpoint(Api::OpenaiChat, &format!("http://a.example/v1?{query}"));
        for result in [endpoint.build_url(), endpoint.parse_base_url()] {
            assert!(matches!(result, Err(EndpointError::SecretInUrl)), "{query}: {result:?}");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn pasted_request_url_is_unchanged(
        api in prop::sample::select(<Api as strum::VariantArray>::VARIANTS),
        path in "(/(v1|openai|api|models|messages|[a-z]{1,5})){0,4}(\\?api-version=1)?",
    ) {
        let url = create_endpoint(api, &format!("http://a.example{path}")).build_url().unwrap();
        prop_assert_eq!(&create_endpoint(api, url.as_str()).build_url().unwrap(), &url);
    }
}

#[test]
fn gateway_error_includes_the_provider_message() {
    let inner = json!({"error": {"message": "image exceeds 5 MB"}});
    for raw in [json!(inner.to_string()), inner, json!("image exceeds 5 MB")] {
        let metadata = json!({"raw": raw, "provider_name": "Vertex"});
        let error =
            json!({"code": 400, "message": "Provider returned error", "metadata": metadata});
        let server = Server::new(move |_| respond_with_status(400, &json!({"error": error})));
        let (_, output) = run_eval(&server, "--api openai-chat --base-url URL");
        output.assert_failure(1, "Provider returned error: Vertex: image exceeds 5 MB");
    }
}

#[test]
fn probe_names_the_cause_of_missing_answers() {
    let to_chat = |message: Value, reason: &str| json!({"choices": [{"message": message, "finish_reason": reason}]});
    let truncated_chat = to_chat(json!({"content": null, "reasoning": "So"}), "length");
    let ollama_flags = r#"openai-chat --extra {"max_completion_tokens":null,"max_tokens":5000}"#;
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    for (flags, body, expected) in [
        ("openai-chat", truncated_chat.clone(), r#"{"max_completion_tokens":16384}"#),
        (ollama_flags, truncated_chat, r#"{"max_tokens":20000}"#),
        ("anthropic", json!({"content": [], "stop_reason": "max_tokens"}), "token limit of 4096"),
        (
            "gemini",
            json!({"candidates": [{"finishReason": "MAX_TOKENS"}]}),
            r#"{"generationConfig":{"maxOutputTokens":16384}}"#,
        ),
        ("ollama", json!({"message": {}, "done": true, "done_reason": "length"}), "num_predict"),
        (
            "openai-responses",
            json!({"output": [], "usage": {"output_tokens": 4096}}),
            "limit of 4096",
        ),
        ("openai-responses", json!({"output": [refusal]}), r#"refused the request ("No.")"#),
        ("anthropic", json!({"content": [], "stop_reason": "refusal"}), "refused"),
        (
            "gemini",
            json!({"promptFeedback": {"blockReason": "SAFETY"}}),
            r#"refused the request ("SAFETY")"#,
        ),
        ("openai-chat", to_chat(json!({}), "content_filter"), "refused"),
        ("openai-chat", to_chat(json!({"content": ""}), "stop"), "the response is empty"),
        ("openai-chat", to_chat(json!({"content": "I see no image."}), "stop"), "I see no image."),
    ] {
        let server = Server::new(move |_| Answer::ok(body.clone()));
        let output = run_probe(&server, &format!("--model m --api {flags}"));
        let report = output.assert_failure(1, expected).json();
        assert_eq!(report["sizes"][0]["verdict"], "failed", "{expected}");
        let conclusion = report["advice"][0].as_str().unwrap();
        assert!(conclusion.contains(expected), "expected {expected:?} in {conclusion}");
    }
}

/// Responds with the red button's center on a square grid of `grid_size`.
fn point_on_grid(
    request: &Request,
    grid_size: f64,
    format_point: fn(f64, f64) -> String,
) -> Answer {
    let image = image::load_from_memory(&request.image()).unwrap().into_rgb8();
    let red_pixels: Vec<_> =
        image.enumerate_pixels().filter(|(_, _, pixel)| pixel.0 == [255, 0, 0]).collect();
    let (left, top, _) = red_pixels[0];
    let (right, bottom, _) = red_pixels[red_pixels.len() - 1];
    let x = f64::from(left + right + 1) / 2.0 / f64::from(image.width()) * grid_size;
    let y = f64::from(top + bottom + 1) / 2.0 / f64::from(image.height()) * grid_size;
    request.reply(format_point(x, y).into())
}

#[test]
fn model_warning_needs_a_confirmed_preset_that_the_prompt_cannot_explain() {
    type Handler = fn(&Request) -> Answer;
    let pixels: Handler = |request| request.point_at_red(|_| 1.0);
    let halved: Handler = |request| request.point_at_red(|_| 0.5);
    let grid: Handler =
        |request| point_on_grid(request, 1000.0, |x, y| format!("({x:.1}, {y:.1})"));
    let swapped_grid: Handler =
        |request| point_on_grid(request, 1000.0, |x, y| format!("({y:.1}, {x:.1})"));
    for (model, handler, is_warning_expected) in [
        ("microsoft/Fara1.5-9B", grid, false),
        ("microsoft/Fara1.5-9B", pixels, false),
        ("gemini-3-pro", pixels, false),
        ("gemini-3-pro", halved, false),
        ("gemini-3-pro", swapped_grid, false),
        ("gpt-5.4", halved, false),
        ("claude-opus-4-7", halved, true),
        ("claude-opus-4-7", grid, true),
    ] {
        let report =
            run_probe(&Server::new(handler), &format!("--api openai-chat --model {model}")).json();
        assert!(report["space"].is_string(), "{model}: {report}");
        let has_warning = report["advice"].to_string().contains("may serve another model");
        assert_eq!(has_warning, is_warning_expected, "{model}: {report}");
    }
}
