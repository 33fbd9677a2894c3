//! The vendors' Python SDKs as the command of `tapscope record`, against `proxy/upstream.py`.
//!
//! Importing an SDK takes seconds, so the tests of an API share two recordings: one that is only
//! forwarded, and one that is corrected.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde::Serialize;
use serde_json::{Value, json};

use crate::support::{self, BINARY, CommandOutput, TestDirectory};

const API_KEY: &str = "c0ffee5ecre7";
const KEY_VARIABLES: [&str; 4] =
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OLLAMA_API_KEY"];
const CORRECTION_FLAGS: &str = "--space grid:1000 --rewrite-to pixels";
const GRID_SIZE: u32 = 1000;
/// No integer of the grid converts to a half pixel at these sizes, so rounding has no ties.
const SCREENSHOT_SIZES: [[u32; 2]; 2] = [[320, 200], [240, 400]];
/// Has multibyte characters to split, and numbers that are no point.
const TYPED_TEXT: &str = "café \"日本\" (611, 645)";

type Point = [u32; 2];

pub fn get_script_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system/proxy").join(name)
}

/// Builds `upstream.py UPSTREAM_FLAGS -- tapscope record RECORD_FLAGS -- python3`.
pub fn create_record_command(
    directory: &TestDirectory,
    api: &str,
    upstream_flags: &str,
    record_flags: &str,
) -> Command {
    let mut command = directory.program("python3");
    command
        .arg(get_script_path("upstream.py"))
        .arg(api)
        .args(upstream_flags.split_whitespace())
        .args(["--", BINARY, "record", "--api", api, "--base-url", "{url}"])
        .args(record_flags.split_whitespace())
        .args(["--", "python3"])
        .env_remove("OLLAMA_HOST")
        .envs(KEY_VARIABLES.map(|name| (name, API_KEY)));
    command
}

#[derive(Clone, Copy, PartialEq)]
enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Ollama,
}

impl Api {
    const fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }
}

#[derive(Clone, Copy)]
enum Action {
    Click(Point),
    Scroll(Point),
    Drag(Point, Point),
    Type,
}

impl Action {
    fn map_points(self, convert: impl Fn(Point) -> Point) -> Self {
        match self {
            Self::Click(point) => Self::Click(convert(point)),
            Self::Scroll(point) => Self::Scroll(convert(point)),
            Self::Drag(start, end) => Self::Drag(convert(start), convert(end)),
            Self::Type => Self::Type,
        }
    }

    fn list_points(self) -> Vec<Point> {
        match self {
            Self::Click(point) | Self::Scroll(point) => vec![point],
            Self::Drag(start, end) => vec![start, end],
            Self::Type => Vec::new(),
        }
    }

    /// The name and the arguments of the tool call that is usual on `api`.
    fn to_tool_call(self, api: Api) -> (&'static str, Value) {
        match (api, self) {
            (Api::Anthropic, Self::Click(point)) => {
                ("computer", json!({"action": "left_click", "coordinate": point, "text": "shift"}))
            }
            (Api::Anthropic, Self::Scroll(point)) => (
                "computer",
                json!({"action": "scroll", "coordinate": point, "scroll_direction": "down", "scroll_amount": 15}),
            ),
            (Api::Anthropic, Self::Drag(start, end)) => (
                "computer",
                json!({"action": "left_click_drag", "start_coordinate": start, "coordinate": end}),
            ),
            (Api::Anthropic, Self::Type) => {
                ("computer", json!({"action": "type", "text": TYPED_TEXT}))
            }
            (Api::Gemini, Self::Click([x, y])) => {
                ("click_at", json!({"y": y, "x": x, "intent": TYPED_TEXT}))
            }
            (Api::Gemini, Self::Scroll([x, y])) => {
                ("scroll_at", json!({"x": x, "y": y, "direction": "down", "magnitude": 800}))
            }
            (Api::Gemini, Self::Drag([x, y], [end_x, end_y])) => (
                "drag_and_drop",
                json!({"x": x, "y": y, "destination_x": end_x, "destination_y": end_y}),
            ),
            (_, Self::Click([x, y])) => {
                ("tap", json!({"x": x, "y": y, "description": TYPED_TEXT, "confidence": 0.75}))
            }
            (_, Self::Scroll([x, y])) => {
                ("scroll", json!({"x": x, "y": y, "direction": "down", "amount": 300}))
            }
            (_, Self::Drag(start, end)) => {
                ("swipe", json!({"start": start, "end": end, "duration_ms": 400}))
            }
            (_, Self::Type) => ("type", json!({"text": TYPED_TEXT})),
        }
    }

    fn to_computer_action(self) -> Value {
        match self {
            Self::Click([x, y]) => json!({"type": "click", "button": "left", "x": x, "y": y}),
            Self::Scroll([x, y]) => {
                json!({"type": "scroll", "x": x, "y": y, "scroll_x": 0, "scroll_y": 300})
            }
            Self::Drag(start, end) => {
                json!({"type": "drag", "path": ([start, end].map(|[x, y]| json!({"x": x, "y": y})))})
            }
            Self::Type => json!({"type": "type", "text": TYPED_TEXT}),
        }
    }

    fn to_text(self) -> String {
        match self {
            Self::Click([x, y]) => format!("click(start_box='({x},{y})')"),
            Self::Scroll([x, y]) => format!("scroll(start_box='({x},{y})', direction='down')"),
            Self::Drag([x, y], [end_x, end_y]) => {
                format!("drag(start_box='({x},{y})', end_box='({end_x},{end_y})')")
            }
            Self::Type => format!("type(content='{TYPED_TEXT}')"),
        }
    }
}

#[derive(Clone, Copy, Default)]
enum ActionSyntax {
    #[default]
    ToolCall,
    ComputerCall,
    Text,
}

/// How a conversation is held. The Python scripts read these fields.
#[derive(Clone, Copy, Default, Serialize)]
struct Options {
    name: &'static str,
    #[serde(skip)]
    syntax: ActionSyntax,
    is_streamed: bool,
    is_compressed: bool,
    is_parallel: bool,
    is_chained: bool,
    uses_websocket: bool,
}

fn list_options(api: Api) -> Vec<Options> {
    let whole = Options::default();
    let streamed = Options { is_streamed: true, ..whole };
    let mut options = vec![
        Options { name: "whole", ..whole },
        Options { name: "streamed", ..streamed },
        Options { name: "whole-gzip", is_compressed: true, ..whole },
        Options { name: "streamed-gzip", is_compressed: true, ..streamed },
        Options { name: "whole-text", syntax: ActionSyntax::Text, ..whole },
        Options { name: "streamed-text", syntax: ActionSyntax::Text, ..streamed },
        Options { name: "first-parallel", is_parallel: true, ..streamed },
        Options { name: "second-parallel", is_parallel: true, ..streamed },
    ];
    if api == Api::Responses {
        let syntax = ActionSyntax::ComputerCall;
        let websocket = Options { uses_websocket: true, ..streamed };
        options.extend([
            Options { name: "streamed-computer", syntax, ..streamed },
            Options { name: "whole-chained", syntax, is_chained: true, ..whole },
            Options { name: "streamed-chained", is_chained: true, ..streamed },
            Options { name: "websocket", ..websocket },
            Options { name: "websocket-chained", syntax, is_chained: true, ..websocket },
        ]);
    }
    options
}

struct Turn {
    size: [u32; 2],
    screenshot: Vec<u8>,
    /// On the model's grid.
    actions: Vec<Action>,
}

#[derive(Clone, Copy)]
enum Units {
    Grid,
    Pixels,
}

impl Turn {
    fn convert_point(&self, point: Point, units: Units) -> Point {
        match units {
            Units::Grid => point,
            Units::Pixels => {
                [0, 1].map(|axis| (point[axis] * self.size[axis] + GRID_SIZE / 2) / GRID_SIZE)
            }
        }
    }
}

struct Conversation {
    api: Api,
    options: Options,
    turns: Vec<Turn>,
}

impl Conversation {
    /// Every conversation starts on the same screenshot. Its others are its own.
    fn generate(api: Api, options: Options, conversation_index: u8) -> Self {
        let mut rng = fastrand::Rng::with_seed(conversation_index.into());
        let mut draw_point = || [rng.u32(10..990), rng.u32(10..990)];
        let turn_actions = [
            vec![Action::Click(draw_point())],
            vec![Action::Click(draw_point()), Action::Scroll(draw_point())],
            vec![Action::Type],
            vec![Action::Drag(draw_point(), draw_point())],
            vec![Action::Click(draw_point())],
        ];
        let create_turn = |(turn_index, actions): (u8, Vec<Action>)| {
            let size = SCREENSHOT_SIZES[usize::from(turn_index % 2)];
            let gray_level = if turn_index == 0 { 0 } else { conversation_index * 8 + turn_index };
            Turn { size, screenshot: support::create_png(size[0], size[1], gray_level), actions }
        };
        Self { api, options, turns: (0..).zip(turn_actions).map(create_turn).collect() }
    }

    fn format_goal(&self) -> String {
        format!("Open the {} page.", self.options.name)
    }

    /// The reply in the form of `wire_formats.py`.
    fn create_reply(&self, turn_index: usize, units: Units) -> Value {
        let turn = &self.turns[turn_index];
        let convert = |action: &Action| action.map_points(|point| turn.convert_point(point, units));
        let actions = turn.actions.iter().map(convert);
        let create_call = |(call_index, (name, arguments)): (usize, (&str, Value))| {
            let id = format!("call_{}_{turn_index}_{call_index}", self.options.name);
            let id = match self.api {
                Api::Gemini => Some(support::base64(id.as_bytes())),
                Api::Ollama => None,
                _ => Some(id),
            };
            json!({"id": id, "name": name, "arguments": arguments})
        };
        let thought = "The café’s menu, メニュー, is next.";
        let calls: Vec<_> = match self.options.syntax {
            ActionSyntax::ToolCall => actions.map(|action| action.to_tool_call(self.api)).collect(),
            ActionSyntax::ComputerCall => {
                let actions: Vec<_> = actions.map(Action::to_computer_action).collect();
                vec![("computer_call", json!({"actions": actions}))]
            }
            ActionSyntax::Text => {
                let calls = actions.map(Action::to_text).collect::<Vec<_>>().join("\n\n");
                return json!({"text": format!("Thought: {thought}\nAction: {calls}"), "calls": []});
            }
        };
        let calls: Vec<_> = calls.into_iter().enumerate().map(create_call).collect();
        json!({"text": thought, "calls": calls})
    }

    /// Writes the screenshots, and returns the conversation's entry in the script.
    fn write_script_entry(&self, directory: &TestDirectory) -> Value {
        let write_turn = |(index, turn): (usize, &Turn)| {
            let name = format!("input/{}-{index}.png", self.options.name);
            let path = directory.write(&name, &turn.screenshot);
            json!({"screenshot": path, "reply": self.create_reply(index, Units::Grid)})
        };
        let mut entry = json!(self.options);
        entry["goal"] = self.format_goal().into();
        entry["turns"] = self.turns.iter().enumerate().map(write_turn).collect();
        entry
    }
}

/// What the SDK, the upstream and tapscope saw of every conversation.
struct Recording {
    conversations: Vec<Conversation>,
    sdk_replies: Value,
    upstream_requests: Vec<Value>,
    scored_steps: Vec<Value>,
    episodes: Vec<Value>,
    files: BTreeMap<PathBuf, Vec<u8>>,
    stderr: String,
}

impl Recording {
    fn create(api: Api, record_flags: &str, score_flags: &str) -> Self {
        let directory = TestDirectory::new();
        let generate = |(index, options)| Conversation::generate(api, options, index);
        let conversations: Vec<_> = (0..).zip(list_options(api)).map(generate).collect();
        let script: Value =
            conversations.iter().map(|item| item.write_script_entry(&directory)).collect();
        directory.write("script.json", script.to_string());

        let record_flags = format!("--out run {record_flags}");
        let mut command =
            create_record_command(&directory, api.name(), "--script script.json", &record_flags);
        command.arg(get_script_path("converse.py")).args([api.name(), "script.json"]);
        let output = CommandOutput::capture(&mut command, b"");
        let sdk_replies = output.assert_success().json();
        let score = directory.run(&format!("score run --each --json {score_flags}"));
        Self {
            conversations,
            sdk_replies,
            upstream_requests: support::json_lines_file(directory.path("upstream.jsonl")),
            scored_steps: support::json_lines(&score.assert_success().stdout),
            episodes: support::from(&directory.run("episodes run --json").assert_success().json()),
            files: read_files(&directory.path("run")),
            stderr: output.stderr,
        }
    }

    fn assert_sdk_replies(&self, units: Units) {
        for conversation in &self.conversations {
            let name = conversation.options.name;
            for index in 0..conversation.turns.len() {
                let expected = conversation.create_reply(index, units);
                for (copy, actual) in self.sdk_replies[name][index].as_object().unwrap() {
                    assert_eq!(*actual, expected, "{name}, turn {index}, {copy}\n{}", self.stderr);
                }
            }
        }
    }

    fn assert_upstream_requests(&self) {
        for conversation in &self.conversations {
            let Options { name, is_chained, .. } = conversation.options;
            let is_own = |request: &&Value| request["conversation"] == name;
            let requests: Vec<_> = self.upstream_requests.iter().filter(is_own).collect();
            assert_eq!(requests.len(), conversation.turns.len(), "request count of {name}");
            for (index, request) in requests.into_iter().enumerate() {
                let first_index = if is_chained { index } else { 0 };
                let create_reply = |index| conversation.create_reply(index, Units::Grid);
                let history: Value = (first_index..index).map(create_reply).collect();
                assert_eq!(request["history"], history, "history of {name}, turn {index}");
                let turns = conversation.turns[first_index..=index].iter();
                let screenshots: Value =
                    turns.map(|turn| support::base64(&turn.screenshot)).collect();
                assert_eq!(request["screenshots"], screenshots, "{name}, turn {index}");
            }
        }
    }

    /// Checks that each action with a point is one step, on its own screenshot.
    fn assert_scored_steps(&self) {
        let mut unmatched_steps: Vec<_> = self.scored_steps.iter().collect();
        for conversation in &self.conversations {
            for (index, turn) in conversation.turns.iter().enumerate() {
                let point_lists = turn.actions.iter().map(|action| action.list_points());
                for points in point_lists.filter(|points| !points.is_empty()) {
                    let context = format!("{}, turn {index}", conversation.options.name);
                    let stated: Vec<_> = points.iter().map(|point| point.map(f64::from)).collect();
                    let is_match = |step: &&Value| step["stated"] == json!(stated);
                    let Some(step_index) = unmatched_steps.iter().position(is_match) else {
                        panic!("{context}: no step has {points:?}: {}", json!(unmatched_steps));
                    };
                    let step = unmatched_steps.remove(step_index);
                    assert_eq!(step["size"], json!(turn.size), "{context}: {step}");
                    let image = &self.files[Path::new(step["image"].as_str().unwrap())];
                    assert!(*image == turn.screenshot, "{context}: wrong screenshot in {step}");
                }
            }
        }
        assert_eq!(json!(unmatched_steps), json!([]), "steps that the model did not send");
    }

    fn assert_episodes(&self) {
        let summarize_episode = |episode: &Value| {
            (support::from(&episode["goal"]), support::from(&episode["action_count"]))
        };
        let mut actual: Vec<(String, usize)> =
            self.episodes.iter().map(summarize_episode).collect();
        let summarize_conversation = |item: &Conversation| {
            (item.format_goal(), item.turns.iter().map(|turn| turn.actions.len()).sum())
        };
        let mut expected: Vec<_> = self.conversations.iter().map(summarize_conversation).collect();
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "goals and action counts");
    }

    fn assert_screenshots_are_stored_once(&self) {
        let turns = self.conversations.iter().flat_map(|conversation| &conversation.turns);
        let expected: BTreeSet<_> = turns.map(|turn| &turn.screenshot).collect();
        let images = self.files.values().filter(|content| content.starts_with(b"\x89PNG"));
        assert_eq!(images.clone().count(), expected.len(), "images in {:#?}", self.files.keys());
        assert!(images.collect::<BTreeSet<_>>() == expected, "a stored screenshot differs");
        self.assert_no_file_contains("iVBORw0KGgo");
    }

    fn assert_key_is_only_forwarded(&self) {
        for request in &self.upstream_requests {
            let key = request["key"].as_str().unwrap().trim_start_matches("Bearer ");
            assert_eq!(key, API_KEY, "key of {}", request["conversation"]);
        }
        self.assert_no_file_contains(API_KEY);
        assert!(!self.stderr.contains(API_KEY), "the key is in stderr: {}", self.stderr);
    }

    fn assert_no_file_contains(&self, text: &str) {
        for (path, content) in &self.files {
            let content = String::from_utf8_lossy(content);
            assert!(!content.contains(text), "{} contains {text:?}", path.display());
        }
    }

    fn assert_compression_is_negotiated(&self) {
        let requests = self.upstream_requests.iter();
        let compressed = requests.filter(|request| request["is_compressed"] == true);
        let names: BTreeSet<_> =
            compressed.map(|request| request["conversation"].as_str()).collect();
        assert_eq!(names, [Some("streamed-gzip"), Some("whole-gzip")].into());
    }
}

fn read_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(read_files(&path));
        } else {
            let content = fs::read(&path).unwrap();
            files.insert(path, content);
        }
    }
    files
}

macro_rules! define_api_tests {
    ($module:ident, $api:expr) => {
        mod $module {
            use super::*;

            static FORWARDED: LazyLock<Recording> =
                LazyLock::new(|| Recording::create($api, "", "--space grid:1000"));
            static CORRECTED: LazyLock<Recording> =
                LazyLock::new(|| Recording::create($api, CORRECTION_FLAGS, ""));

            #[test]
            fn sdk_receives_the_replies_unchanged() {
                FORWARDED.assert_sdk_replies(Units::Grid);
            }

            #[test]
            fn upstream_receives_the_history_unchanged() {
                FORWARDED.assert_upstream_requests();
            }

            #[test]
            fn sdk_and_upstream_negotiate_gzip() {
                FORWARDED.assert_compression_is_negotiated();
            }

            #[test]
            fn trace_has_the_predicted_points() {
                FORWARDED.assert_scored_steps();
            }

            #[test]
            fn each_conversation_is_an_episode() {
                FORWARDED.assert_episodes();
            }

            #[test]
            fn each_screenshot_is_stored_once() {
                FORWARDED.assert_screenshots_are_stored_once();
            }

            #[test]
            fn key_is_forwarded_and_not_stored() {
                FORWARDED.assert_key_is_only_forwarded();
            }

            #[test]
            fn correction_converts_only_the_points_in_every_copy() {
                CORRECTED.assert_sdk_replies(Units::Pixels);
            }

            #[test]
            fn correction_restores_the_predicted_points_in_the_history() {
                CORRECTED.assert_upstream_requests();
            }

            #[test]
            fn correction_keeps_the_predicted_points_in_the_trace() {
                CORRECTED.assert_scored_steps();
            }

            #[test]
            fn correction_keeps_each_conversation_an_episode() {
                CORRECTED.assert_episodes();
            }
        }
    };
}

define_api_tests!(anthropic, Api::Anthropic);
define_api_tests!(openai_chat, Api::Chat);
define_api_tests!(openai_responses, Api::Responses);
define_api_tests!(gemini, Api::Gemini);
define_api_tests!(ollama, Api::Ollama);
