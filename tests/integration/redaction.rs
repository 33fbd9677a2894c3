//! Secrets reach no output, and ordinary text survives.

use clap::{CommandFactory, ValueEnum};
use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    cli::Arguments,
    export,
    support::{redaction, redaction::KeyMatcher},
};

use crate::support::{
    CommandOutput, TestDirectory, create_png, json_lines_file, score_path,
    server::{Answer, Server},
};

/// A key of no vendor's shape.
const CUSTOM_KEY: &str = "Zq8+MADEUP/wX3kT9vLm2Rr7==";
const VENDOR_KEY: &str = "sk-proj-abcdefghijkl+MADEUP/01==";

/// One way in which a server or a logger escapes text.
#[derive(Clone, Copy, Debug)]
enum Encoding {
    Json,
    JsonSlash,
    UnicodeLower,
    UnicodeUpper,
    Percent,
    Html,
}

impl Encoding {
    const ALL: [Self; 6] = [
        Self::Json,
        Self::JsonSlash,
        Self::UnicodeLower,
        Self::UnicodeUpper,
        Self::Percent,
        Self::Html,
    ];

    fn encode(self, text: &str) -> String {
        let encode_character = |character: char| match (self, u32::from(character)) {
            _ if character.is_ascii_alphanumeric() => character.to_string(),
            (Self::JsonSlash, _) if character == '/' => r"\/".into(),
            (Self::Json | Self::JsonSlash, _) => {
                let quoted = json!(character).to_string();
                quoted[1..quoted.len() - 1].into()
            }
            (Self::UnicodeLower, code) => format!(r"\u{code:04x}"),
            (Self::UnicodeUpper, code) => format!(r"\u{code:04X}"),
            (Self::Percent, code) => format!("%{code:02X}"),
            (Self::Html, code) => format!("&#{code};"),
        };
        text.chars().map(encode_character).collect()
    }
}

fn encode_nested(text: &str, encodings: &[Encoding]) -> String {
    encodings.iter().fold(text.into(), |text, encoding| encoding.encode(&text))
}

fn generate_encodings() -> impl Strategy<Value = Vec<Encoding>> {
    prop::collection::vec(prop::sample::select(&Encoding::ALL), 0..4)
}

/// Texts with `{}` where a secret goes.
const SECRET_TEMPLATES: &[&str] = &[
    "sk-ant-api03-{}",
    "AIzaSy{}",
    "hf_{}",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4In0.{}",
    "Bearer {}",
    "Authorization: Basic {}",
    "https://host/v1?alt=sse&key={}",
    "x-api-key: {}",
    "Cookie: theme=dark; session={}",
    "SERVICE_TOKEN={}",
    "login(password='{}')",
    r#"{"user": {"api_keys": ["a", ["{}"]]}}"#,
    r#"{"credentials": {"value": "{}"}}"#,
    r#"{"client_secret": "{}"#,
];

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn configured_key_is_hidden_in_any_encoding_and_truncation(
        key in "[A-Z][A-Za-z0-9+/=_-]{7}[A-Za-z0-9+/=._-]{8,30}[A-Z=]",
        length in 8_usize..60,
        encodings in generate_encodings(),
    ) {
        let encode = |text: &str| encode_nested(&format!("bad:\n{text} (1, 2)"), &encodings);
        let text = encode(&key[..length.min(key.len())]);
        let actual = redaction::redact_with_key(&text, KeyMatcher::for_responses(&key).as_ref());
        prop_assert_eq!(actual, encode("PLACEHOLDER").replace("PLACEHOLDER", redaction::REDACTED));
    }

    #[test]
    fn recognizable_secret_is_hidden_in_any_encoding(
        template in prop::sample::select(SECRET_TEMPLATES),
        secret in "MADEUP1[A-Za-z0-9]{8}[+/=.][A-Za-z0-9]{0,8}MADEUP={0,2}",
        encodings in generate_encodings(),
    ) {
        let text = encode_nested(&format!("line\n{}", template.replace("{}", &secret)), &encodings);
        let actual = redaction::redact(&text);
        prop_assert!(actual.starts_with("line"), "context was removed: {actual}");
        prop_assert!(!actual.contains("MADEUP"), "secret leaked: {actual}");
        prop_assert_eq!(redaction::redact(&actual), &*actual, "redaction is not idempotent");
    }

    #[test]
    fn coordinates_survive(
        label in "(Password|token|api_key|Cookie|Basic|Bearer|task-runner)",
        x in 0_u32..20_000,
        y in 0.0..4000.0_f64,
        encodings in generate_encodings(),
    ) {
        let response =
            format!(r#"{label}: ({x}, {y}) {{"{label}": [{x}, {y}]}} {label}: {y}, {x}"#);
        let text = encode_nested(&response, &encodings);
        prop_assert_eq!(redaction::redact(&text), &*text);
    }

    #[test]
    fn redacted_json_stays_valid(
        text in r#"(sk-|é|猫|\\|\\u00e9|\\u|%|%4|&#|"|'|:|=| |\[|\{|token|://|@|Bearer |a1B2c3D4){0,30}"#,
    ) {
        let json = json!({"auth": "bearer", "text": text, "x": 0.5}).to_string();
        let actual: Value = serde_json::from_slice(&redaction::redact_json_text(json.as_bytes()))?;
        let expected = json!({"auth": "bearer", "text": redaction::redact(&text), "x": 0.5});
        prop_assert_eq!(actual, expected);
    }
}

#[test]
fn only_the_secret_is_replaced() {
    let cases = [
        ("Use sk-abcdefghijklmnop.", "Use [hidden]."),
        (r"line\nsk-abcdefghijklmnop\nnext", r"line\n[hidden]\nnext"),
        ("https://user:p@ss%2Fword@proxy/a@b", "https://user:[hidden]@proxy/a@b"),
        ("redis://:hunter2@host", "redis://:[hidden]@host"),
        ("https://h/?key=abc&page=2", "https://h/?key=[hidden]&page=2"),
        ("sent Basic dXNlcjpwYXNz twice", "sent Basic [hidden] twice"),
        (r#"{\"password\":\"a b\",\"x\":5}"#, r#"{\"password\":\"[hidden]\",\"x\":5}"#),
    ];
    for (text, expected) in cases {
        assert_eq!(redaction::redact(text), expected);
    }
}

#[test]
fn ordinary_text_survives() {
    let texts = [
        "task-runner-something-long",
        r#"{"max_tokens": 4096, "skip_special_tokens": false}"#,
        "max_tokens=1000000",
        "press(key='enter') hotkey(key=ctrl)",
        "Bearer authentication is off in the Basic settings",
        "Password: required. Forgot your password: click here",
        r#"<node password="false" />"#,
        "hf_hub_download xai-grok-2-vision-1212 ASIA_PACIFIC_REGION",
        "https://example.com/sk-SK/docs/start http://host:8080?mail=a@b",
        r"C:\temp\new 100% a&b",
    ];
    for text in texts {
        assert_eq!(redaction::redact(text), text);
    }
}

/// Exports a one-step trace in a directory below the home directory, and returns the instruction.
#[cfg(unix)]
fn export_instruction(directory: &TestDirectory, instruction: &str) -> Value {
    directory
        .write_lines("home/run/t.jsonl", &[json!({"point": [1, 1], "instruction": instruction})]);
    let mut command = directory.command("export home/run/t.jsonl -o out.jsonl --force");
    let output = CommandOutput::capture(command.env("HOME", directory.path("home")), b"");
    assert_eq!(output.status, 0, "{}", output.stderr);
    json_lines_file(directory.path("out.jsonl"))[0]["instruction"].clone()
}

#[cfg(unix)]
#[test]
fn directories_are_removed_only_as_whole_path_prefixes() {
    let directory = TestDirectory::new();
    let home = directory.path("home").display().to_string();
    let unchanged = format!("/var{home}/x {home}2/x {home}.old/x https://host{home}/x");
    let cases = [
        (unchanged.clone(), unchanged.as_str()),
        (format!("Open {home}/run/a.png, {home}/run2/b and {home}."), "Open a.png, run2/b and ~."),
        (format!(r"log\n{home}/x “{home}/y”"), r"log\nx “y”"),
        (format!("{home}/a/b").replace('/', r"\/"), r"a\/b"),
    ];
    for (instruction, expected) in cases {
        assert_eq!(export_instruction(&directory, &instruction), expected);
    }
}

/// A trace with a secret in each of its text fields.
fn write_leaky_trace(directory: &TestDirectory) {
    directory.write("a.png", create_png(300, 200, 99));
    let build_line = |suffix: &str| {
        let secret = format!("{VENDOR_KEY} {suffix}");
        json!({
            "id": secret, "image": "a.png", "box": [90, 90, 99, 99], "space": "pixels",
            "instruction": secret, "model": secret, "variant": secret, "note": CUSTOM_KEY,
            "reply": format!("https://u:MADEUP@host/ {} click(5, 5)", "a ".repeat(988)),
            "tags": {VENDOR_KEY: suffix}, "elements": [{"name": secret}],
        })
    };
    let error = json!({"log": format!("line\n{VENDOR_KEY}"), "password": "MADEUP"}).to_string();
    let failure = json!({"image": "a.png", "box": [1, 1, 9, 9], "space": "pixels", "error": error});
    directory
        .write_lines("sk-abcdefghijklMADEUP/t.jsonl", &[build_line("a"), build_line("b"), failure]);
    directory.write("sk-abcdefghijklMADEUP/a.png", create_png(300, 200, 99));
}

fn run_with_key(directory: &TestDirectory, arguments: &str) -> CommandOutput {
    CommandOutput::capture(directory.command(arguments).env("OPENAI_API_KEY", CUSTOM_KEY), b"")
}

#[test]
fn no_export_contains_a_secret() {
    let directory = TestDirectory::new();
    write_leaky_trace(&directory);
    for name in ["o.html", "o.csv", "o.md", "o.jsonl"] {
        run_with_key(&directory, &format!("export sk-abcdefghijklMADEUP -o {name}"));
        let text = directory.read(name);
        assert!(text.contains("hidden"), "{name}: expected redacted output, got {text:?}");
        assert!(!text.contains("MADEUP"), "{name}: secret leaked: {text}");
    }
}

#[test]
fn no_command_prints_a_secret() {
    let directory = TestDirectory::new();
    write_leaky_trace(&directory);
    for command in ["score", "score --each", "score --each --json", "diagnose", "score missing"] {
        let output = run_with_key(&directory, &format!("{command} sk-abcdefghijklMADEUP"));
        let text = output.stdout + &output.stderr;
        assert!(!text.is_empty(), "{command}: expected redacted output, got {text:?}");
        assert!(!text.contains("MADEUP"), "{command}: secret leaked: {text}");
    }
}

#[test]
fn parse_hides_secret_arguments() {
    let response = format!("click(x=5, y=6, password='MADEUP', text='{VENDOR_KEY}')");
    let output = CommandOutput::capture(
        &mut TestDirectory::new().command("parse --json"),
        response.as_bytes(),
    );
    assert_eq!(output.json()["points"], json!([[5.0, 6.0]]));
    assert!(!output.stdout.contains("MADEUP"), "{}", output.stdout);
}

#[test]
fn completion_scripts_are_unchanged() {
    for shell in clap_complete::Shell::value_variants() {
        let mut expected = Vec::new();
        clap_complete::generate(*shell, &mut Arguments::command(), "tapscope", &mut expected);
        let actual = TestDirectory::new().run(&format!("completions {shell}")).stdout;
        for (actual, expected) in actual.lines().zip(String::from_utf8(expected).unwrap().lines()) {
            assert_eq!(actual, expected, "{shell}");
        }
        assert!(actual.contains("key-variable"), "{shell}: {actual}");
    }
}

#[test]
fn image_labels_are_redacted() {
    let render = |name: &str| {
        let directory = TestDirectory::new();
        let elements = json!([{"id": "7", "name": name, "bounds": [[100, 100], [200, 150]]}]);
        let line = json!({"size": [600, 300], "reply": "click('7')", "elements": elements});
        export::render_image(&score_path(directory.write_lines("t.jsonl", &[line])), &[0]).unwrap()
    };
    let expected = render(redaction::REDACTED);
    assert!(render("Save") != expected, "the label is not drawn");
    assert!(render(VENDOR_KEY) == expected, "the label shows the key");
}

#[test]
fn echoed_key_reaches_neither_results_nor_terminal() {
    let mut echoes: Vec<_> = Encoding::ALL.map(|encoding| encoding.encode(CUSTOM_KEY)).into();
    echoes.push(encode_nested(CUSTOM_KEY, &[Encoding::UnicodeUpper, Encoding::Json]));
    echoes.push(format!("{}...", &CUSTOM_KEY[..12]));
    echoes.push(format!("{}{}", "a ".repeat(194), Encoding::UnicodeLower.encode(CUSTOM_KEY)));
    let echo_count = echoes.len();
    let server = Server::new(move |request| {
        let echo = &echoes[request.number % echo_count];
        Answer::Reply(500, String::new(), format!(r#"{{"error": {{"message": "{echo}"}}}}"#))
    });
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(200, 100, 80));
    directory.write_lines("suite.jsonl", &[json!({"image": "a.png", "box": [90, 40, 110, 60]})]);
    let commands = [
        ("eval", format!("suite.jsonl --variants pixel --repeats {echo_count}")),
        ("probe", "--size 640x360 --json".into()),
    ];
    for (name, flags) in commands {
        let endpoint = format!("--api openai-chat --base-url {} --model m", server.url);
        let output = run_with_key(&directory, &format!("{name} {flags} {endpoint} --out {name}"));
        let text = output.stdout + &output.stderr + &directory.read(&format!("{name}/trace.jsonl"));
        assert!(text.contains("[hidden]"), "{name}: expected redacted output, got {text:?}");
        assert!(!text.contains("MADEUP"), "{name}: secret leaked: {text}");
    }
}
