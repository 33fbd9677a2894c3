//! Pins the command line of release 0.1.0: subcommands, flags, enumerated values and JSON keys.
//!
//! Names may be added. The lists here come from the released binary, and must not be edited.

use clap::{Arg, Command, CommandFactory};
use serde_json::{Value, json};
use tapscope::cli::Arguments;

use crate::support::{CommandOutput, TestDirectory, create_png};

const SPACE_FLAGS: &str = "--space= --coord-scale=";
const IMPORT_FLAGS: &str = "--family= --with= --box-form= --space= --coord-scale=";
const RUN_FLAGS: &str = "--demo --family= --with= --box-form= --space= --coord-scale= --marks";
const ENDPOINT_FLAGS: &str = "--api= --base-url= --model= --key-variable= --auth= --extra=";
const CLIENT_FLAGS: &str = "--endpoint= --concurrency= --timeout=";
const DEVICE_FLAGS: &str = "-s= --serial=";
const SEND_FLAGS: &str = "-s= --serial= --dry-run --yes --record=";
const FRAME_FLAGS: &str = "--size= --image= --space= --coord-scale=";
const GLOBAL_FLAGS: &str = "--json -h --help";

/// Each subcommand path with its flags. A trailing `=` marks a flag that takes a value.
const RELEASED_FLAGS: &[(&str, &[&str])] = &[
    ("", &["--demo -V --version", IMPORT_FLAGS]),
    ("convert", &["--size=", SPACE_FLAGS]),
    ("parse", &["--family="]),
    ("score", &[RUN_FLAGS, "--each --min-hit-rate="]),
    ("diagnose", &[RUN_FLAGS, "--step="]),
    ("compare", &[IMPORT_FLAGS, "--marks --variant-a= --variant-b= --space-a= --space-b="]),
    ("export", &[RUN_FLAGS, "-o= --output= --step= --misses --force"]),
    (
        "probe",
        &[
            ENDPOINT_FLAGS,
            CLIENT_FLAGS,
            "--size= --suite= --budget= --out= --save-profile= --markdown",
        ],
    ),
    (
        "eval",
        &[
            RUN_FLAGS,
            ENDPOINT_FLAGS,
            CLIENT_FLAGS,
            "--variants= --answer= --system-prompt= --tool-schema= --repeats= --task=",
            "--resolution= --out= --resume",
        ],
    ),
    ("device", &[DEVICE_FLAGS]),
    ("device list", &[DEVICE_FLAGS]),
    ("device connect", &[DEVICE_FLAGS]),
    ("device capture", &[DEVICE_FLAGS, "-o= --output= --force"]),
    ("device elements", &[DEVICE_FLAGS]),
    ("device tap", &[SEND_FLAGS, FRAME_FLAGS, "--double --long --text="]),
    ("device swipe", &[SEND_FLAGS, FRAME_FLAGS, "--drag --ms="]),
    ("device type", &[SEND_FLAGS]),
    ("device key", &[SEND_FLAGS]),
    ("device replay", &[SEND_FLAGS, RUN_FLAGS, "--step="]),
    ("endpoint", &[]),
    ("endpoint list", &[]),
    ("endpoint save", &[ENDPOINT_FLAGS]),
    ("endpoint remove", &[]),
    ("profile", &[]),
    ("profile list", &[]),
    ("profile save", &[]),
    ("profile remove", &[]),
    ("spaces", &[]),
    ("completions", &[]),
];

const RELEASED_FAMILIES: &str = "claude openai gemini gemma-4 qwen2-vl qwen2.5-vl qwen3-vl \
                                 ui-tars glm-v autoglm mai-ui paligemma molmo molmo2 florence-2 \
                                 moondream showui seeclick os-atlas uground aguvis opencua holo \
                                 fara browsergym pyautogui tool-call adb";

const DIAGNOSIS_KEYS: &str = "verdict space candidates candidates[].space candidates[].hits \
                              candidates[].fixed candidates[].broken candidates[].score \
                              candidates[].tied candidates[].fitted current samples weak \
                              next_sample outliers findings group summary fix fix.yaml fix.python \
                              fix.javascript fix.prompt";

/// Finds the subcommand at a space-separated `path`, with the global flags that it inherits.
fn find_subcommand(path: &str) -> Command {
    let mut command = Arguments::command();
    command.build();
    for name in path.split_whitespace() {
        let subcommand = command.find_subcommand(name);
        command = subcommand.unwrap_or_else(|| panic!("no subcommand `{path}`")).clone();
    }
    command
}

/// Lists the spellings of `argument`, in the notation of [`RELEASED_FLAGS`].
fn list_spellings(argument: &Arg) -> Vec<String> {
    let suffix = if argument.get_action().takes_values() { "=" } else { "" };
    let short = argument.get_short().map(|name| format!("-{name}{suffix}"));
    let long = argument.get_long().map(|name| format!("--{name}{suffix}"));
    short.into_iter().chain(long).collect()
}

/// `name` is a long flag without its dashes, or the id of a positional argument.
fn find_argument(path: &str, name: &str) -> Arg {
    let command = find_subcommand(path);
    let mut arguments = command.get_arguments();
    let argument = arguments
        .find(|argument| argument.get_long().unwrap_or(argument.get_id().as_str()) == name);
    argument.unwrap_or_else(|| panic!("`{path}` has no argument `{name}`")).clone()
}

#[track_caller]
fn assert_accepts_values(path: &str, name: &str, released_values: &str) {
    let actual = find_argument(path, name).get_possible_values();
    for value in released_values.split_whitespace() {
        let is_accepted = actual.iter().any(|possible| possible.matches(value, false));
        assert!(is_accepted, "`{name}` of `{path}` rejects {value}: it accepts {actual:?}");
    }
}

/// Appends the distinct key paths below `value`, such as `candidates[].space`, in document order.
fn collect_key_paths(value: &Value, prefix: &str, paths: &mut Vec<String>) {
    match value {
        Value::Object(object) => {
            for (key, child) in object {
                let path = if prefix.is_empty() { key.clone() } else { format!("{prefix}.{key}") };
                if !paths.contains(&path) {
                    paths.push(path.clone());
                }
                collect_key_paths(child, &path, paths);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_key_paths(item, &format!("{prefix}[]"), paths);
            }
        }
        _ => {}
    }
}

/// Asserts that `json` has every one of `released_paths`, in that order. It may have others.
#[track_caller]
fn assert_has_keys(json: &Value, released_paths: &str) {
    let expected: Vec<_> = released_paths.split_whitespace().collect();
    let mut actual = Vec::new();
    collect_key_paths(json, "", &mut actual);
    actual.retain(|path| expected.contains(&path.as_str()));
    assert_eq!(actual, expected, "in {json}");
}

fn run_json(command_line: &str) -> Value {
    TestDirectory::new().run(&format!("{command_line} --json")).assert_success().json()
}

#[test]
fn subcommands_keep_their_flags() {
    for (path, flag_groups) in RELEASED_FLAGS {
        let command = find_subcommand(path);
        let actual: Vec<_> = command.get_arguments().flat_map(list_spellings).collect();
        let flag_groups = flag_groups.iter().chain([&GLOBAL_FLAGS]);
        for flag in flag_groups.flat_map(|group| group.split_whitespace()) {
            assert!(actual.contains(&flag.into()), "`{path}` lacks {flag}: it has {actual:?}");
        }
    }
}

#[test]
fn enumerated_arguments_keep_their_values() {
    for path in ["probe", "eval", "endpoint save"] {
        assert_accepts_values(path, "api", "anthropic openai-chat openai-responses gemini");
        assert_accepts_values(path, "auth", "bearer x-api-key x-goog-api-key api-key");
    }
    assert_accepts_values("eval", "answer", "tool text");
    for key in ["back", "home"] {
        let result = Arguments::command().try_get_matches_from(["tapscope", "device", "key", key]);
        assert!(result.is_ok(), "{key}: {result:?}");
    }
    assert_accepts_values("completions", "shell", "bash elvish fish powershell zsh");
}

#[test]
fn flags_keep_their_default_values() {
    for (path, name, expected) in [
        ("probe", "concurrency", "4"),
        ("probe", "timeout", "120"),
        ("probe", "budget", "32"),
        ("eval", "answer", "tool"),
        ("eval", "repeats", "1"),
    ] {
        let argument = find_argument(path, name);
        let actual: Vec<_> =
            argument.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
        assert_eq!(actual, [expected], "--{name} of `{path}`");
    }
}

#[test]
fn import_flags_keep_their_values() {
    let box_forms = ["xyxy", "xywh"].map(|name| ["--box-form", name]);
    let families = RELEASED_FAMILIES.split_whitespace().map(|name| ["--family", name]);
    for [flag, value] in box_forms.into_iter().chain(families) {
        let result = Arguments::command().try_get_matches_from(["tapscope", flag, value]);
        assert!(result.is_ok(), "{flag} {value}: {result:?}");
    }
}

#[test]
fn convert_keeps_its_keys() {
    let json = run_json("convert --size 10x10 --space pixels 1 1");
    assert_has_keys(&json, "pixel tap normalized model_size");
}

#[test]
fn parse_keeps_its_keys() {
    let directory = TestDirectory::new();
    let output = CommandOutput::capture(&mut directory.command("parse --json"), b"click(1, 2)");
    assert_has_keys(&output.json(), "kind points gesture family element arguments");
}

#[test]
fn score_keeps_its_keys() {
    let json = run_json("score --demo");
    assert_has_keys(&json, "steps hits misses protocol_failures errors timeouts unscored");
}

#[test]
fn score_each_keeps_its_keys() {
    let output = TestDirectory::new().run("score --demo --each --json");
    let first_line = serde_json::from_str(output.stdout.lines().next().unwrap()).unwrap();
    assert_has_keys(&first_line, "id image size kind stated pixel normalized executed outcome");
}

#[test]
fn diagnose_keeps_its_keys() {
    let json = run_json("diagnose --demo");
    assert_has_keys(&json, &format!("{DIAGNOSIS_KEYS} groups"));
    assert_has_keys(&json["groups"][0], DIAGNOSIS_KEYS);
}

#[test]
fn diagnose_keeps_the_keys_of_outliers() {
    let directory = TestDirectory::new();
    directory.write("a.png", create_png(100, 100, 0));
    let step =
        json!({"image": "a.png", "image_after": "a.png", "point": [5, 5], "space": "pixels"});
    directory.write_lines("trace.jsonl", &[step]);
    let json = directory.run("diagnose trace.jsonl --json").json();
    assert_has_keys(&json, "outliers outliers[].step outliers[].reason");
}

#[test]
fn compare_keeps_its_keys() {
    let directory = TestDirectory::new();
    directory.run("export --demo -o demo.jsonl").assert_success();
    let json = directory.run("compare demo.jsonl --space-b grid:1000 --json").json();
    assert_has_keys(
        &json,
        "matched fixed broken unmatched differences differences[].figure differences[].values \
         differences[].change differences[].p_value",
    );
}

/// Creates `trace.jsonl`, with one episode.
fn create_episode_run() -> TestDirectory {
    let directory = TestDirectory::new();
    let step = json!({"episode": "a", "goal": "Save", "success": true, "executed": [5, 5]});
    directory.write_lines("trace.jsonl", &[step]);
    directory
}

#[test]
fn episodes_keeps_its_keys() {
    let json = create_episode_run().run("episodes trace.jsonl --json").json();
    assert_has_keys(&json[0], "id goal success action_count anomaly_count directory steps");
}

#[test]
fn compare_keeps_the_keys_of_episodes() {
    let json = create_episode_run().run("compare trace.jsonl trace.jsonl --json").json();
    assert_has_keys(
        &json["episodes"],
        "matched fixed broken ambiguous unmatched fixed_episodes broken_episodes missing_episodes",
    );
}

#[test]
fn export_keeps_the_flag_for_a_comparison() {
    assert_eq!(list_spellings(&find_argument("export", "compare-with")), ["--compare-with="]);
}

#[test]
fn export_keeps_its_keys() {
    assert_has_keys(&run_json("export --demo -o demo.csv"), "file steps");
}

#[test]
fn spaces_keeps_its_keys() {
    assert_has_keys(
        &run_json("spaces"),
        "presets presets[].name presets[].models presets[].space presets[].unconfirmed families",
    );
}

#[test]
fn profile_list_keeps_its_keys() {
    let directory = TestDirectory::new();
    directory.run("profile save lab grid:1000").assert_success();
    assert_has_keys(&directory.run("profile list --json").json(), "lab lab.space");
}

#[test]
fn endpoint_list_keeps_its_keys() {
    let directory = TestDirectory::new();
    directory.run("endpoint save lab --api openai-chat --model m").assert_success();
    assert_has_keys(
        &directory.run("endpoint list --json").json(),
        "lab lab.api lab.base_url lab.model lab.key_variable lab.auth lab.extra",
    );
}
