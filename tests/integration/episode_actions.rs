//! Importing every action of an episode.

use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use tapscope::{
    action::{self, Operation},
    import::{self, ImportOptions},
    model::{ClickLabel, Judgment, Run},
};

use crate::support::{TestDirectory, create_png, json_lines_file};

fn load_run(path: &Path) -> Run {
    import::load(&[path], &ImportOptions::default()).unwrap()
}

fn describe_calls(response: &str) -> String {
    let calls = action::parse_calls(response, None).unwrap();
    let describe = |call: &action::Call| match &call.operation {
        Some(operation) => operation.to_string(),
        None => call.action.gesture.name().into(),
    };
    calls.iter().map(describe).collect::<Vec<_>>().join(" | ")
}

/// Each step as `NUMBER ACTION`, followed by its reasoning in brackets.
fn describe_steps(run: &Run) -> Vec<String> {
    let describe = |index: usize| {
        let step = &run.steps[index];
        let metadata = step.metadata();
        let action = match &metadata.operation {
            Some(operation) if !step.is_counted => operation.to_string(),
            _ => step.action.gesture.name().into(),
        };
        let reasoning = metadata.reasoning.as_ref().map_or_default(|text| format!(" [{text}]"));
        format!("{} {action}{reasoning}", run.action_number(index))
    };
    (0..run.steps.len()).map(describe).collect()
}

#[track_caller]
fn assert_steps(name: &str, lines: &[Value], expected: &[&str]) {
    let directory = TestDirectory::new();
    assert_eq!(describe_steps(&load_run(&directory.write_lines(name, lines))), expected);
}

#[test]
fn each_syntax_gives_its_operations_in_order() {
    let cases = [
        (
            r#"pyautogui.click(1, 2); time.sleep(1); pyautogui.write('a "b"\n')"#,
            "tap | Type “a \"b\"↵”",
        ),
        ("import time\ntime.sleep(1.5)", "Wait 1.5 s"),
        ("pyautogui.hotkey('ctrl', 'S')", "Press ctrl+s"),
        ("pyautogui.hotkey('ctrl', '+')", "Press ctrl+plus"),
        ("pyautogui.press('tab', presses=2)", "Press tab | Press tab"),
        ("pyautogui.press('H'); pyautogui.press('i')", "Type “Hi”"),
        (
            "pyautogui.keyDown('ctrl')\npyautogui.keyDown('a')\npyautogui.keyUp('a')\npyautogui.keyUp('ctrl')",
            "Press ctrl+a",
        ),
        ("pyperclip.copy('é')\npyautogui.hotkey('ctrl', 'v')", "Type “é”"),
        ("pyautogui.write(name)", "pyautogui.write(name)"),
        ("```DONE```", "Finish"),
        ("FAIL", "Finish: failure"),
        (r#"{"name": "computer", "input": {"action": "key", "text": "Return"}}"#, "Press enter"),
        (r#"{"name": "computer", "input": {"action": "wait", "duration": 2}}"#, "Wait 2 s"),
        (r#"{"name": "computer", "input": {"action": "screenshot"}}"#, "screenshot()"),
        (
            r#"{"type": "computer_call", "actions": [{"type": "keypress", "keys": ["CTRL", "A"]}, {"type": "click", "x": 1, "y": 2}, {"type": "type", "text": "x"}]}"#,
            "Press ctrl+a | tap | Type “x”",
        ),
        (
            r#"{"functionCall": {"name": "key_combination", "args": {"keys": "Control+C"}}}"#,
            "Press ctrl+c",
        ),
        (r#"{"name": "type", "arguments": {"text": "a", "press_enter": true}}"#, "Type “a↵”"),
        (
            r#"{"name": "type", "arguments": {"text": "a", "clear": true}}"#,
            r#"type(text="a", clear=true)"#,
        ),
        (r#"{"name": "bash", "arguments": {"command": "ls"}}"#, r#"bash(command="ls")"#),
        ("Thought: Not wait().\nAction: hotkey(key='ctrl c')", "Press ctrl+c"),
        ("Action: finished(content='42')", "Finish: 42"),
        (
            r#"<tool_call>{"name": "mobile_use", "arguments": {"action": "system_button", "button": "Back"}}</tool_call>"#,
            "Press back",
        ),
        (
            r#"{"name": "computer_use", "arguments": {"action": "key", "keys": ["ctrl", "a"]}}"#,
            "Press ctrl+a",
        ),
        (
            "<function=computer><parameter=action>type</parameter><parameter=text>\n\"a\" b\n</parameter></function>",
            "Type “\"a\" b”",
        ),
        ("keyboard_press('Enter')\nnoop(500)", "Press enter | Wait 0.5 s"),
        ("adb shell input text 'a%sb'\nadb shell input keyevent 4", "Type “a b” | Press back"),
        (r#"{"action_type": "status", "goal_status": "complete"}"#, "Finish: complete"),
        (r#"{"action_type": "navigate_home"}"#, "Press home"),
        (r#"do(action="Type", text="tea")"#, "Type “tea”"),
        (r#"{"PRESS": "BACK"}"#, "Press back"),
        ("action:TYPE\tvalue:tea", "Type “tea”"),
        ("I cannot find it.", ""),
    ];
    let actual = cases.map(|(response, _)| (response, describe_calls(response)));
    let mismatches: Vec<_> =
        actual.iter().zip(cases).filter(|(actual, case)| actual.1 != case.1).collect();
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[test]
fn reasoning_excludes_markup_and_code() {
    for response in [
        "Thought: Open it.\nAction: click(start_box='(1,2)')",
        "<think>Open it.</think>\n<action>mouse_click(1, 2)</action>",
        "Open it.\n```python\nimport pyautogui\nx = 1\npyautogui.click(1, 2)\n```",
        "import pyautogui\n# Open it.\npyautogui.click(1, 2)",
        r#"{"thought": "Open it.", "action_type": "click", "x": 1, "y": 2}"#,
        "Open it.\n```WAIT```",
    ] {
        assert_eq!(action::extract_reasoning(response).as_deref(), Some("Open it."), "{response}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn typed_text_is_exact(text in "[ -~\né😀]{0,30}") {
        let arguments = json!({"action": "type", "text": text}).to_string();
        prop_assert_eq!(Operation::from_tool_call("computer", &arguments), Operation::Type(text));
    }

    #[test]
    fn operations_leave_the_pointer_actions_unchanged(
        parts in prop::collection::vec(prop::sample::select(vec![
            "click(1, 2)", "click()", "mouseDown()", "mouseUp()", "status(3, 4)", "write('a')", "\n",
            "keyDown('a')", "# é\n", "Action:", "<think>", "</think>", "{\"action\": \"enter\", ",
            "\"x\": 1, \"y\": 2}", "[", "]", "input text ", "</answer>", "DONE",
        ]), 0..10),
    ) {
        let response = parts.concat();
        let calls = action::parse_calls(&response, None).unwrap().into_iter();
        let actual: Vec<_> = calls.filter(|call| call.operation.is_none()).map(|call| call.action).collect();
        prop_assert_eq!(actual, action::parse_all(&response, None).unwrap());
    }
}

fn write_osworld(directory: &TestDirectory, model: &str) {
    let actions = [
        json!("# Focus it\npyautogui.click(1, 2)\n# Fill it\npyautogui.write('token')"),
        json!({"action_space": "pyautogui", "action": "pyautogui.click()\npyautogui.hotkey(\"ctrl\", \"s\")"}),
        json!("DONE"),
    ];
    let lines = (1..).zip(actions).map(|(number, action)| {
        directory.write(&format!("results/{model}/os/task/{number}.png"), create_png(8, 8, number));
        json!({"step_num": number, "action": action, "screenshot_file": format!("{number}.png")})
    });
    directory
        .write_lines(&format!("results/{model}/os/task/traj.jsonl"), &lines.collect::<Vec<_>>());
}

const OSWORLD_STEPS: [&str; 5] =
    ["1 tap [Focus it]", "1 Type “token” [Fill it]", "2 tap", "2 Press ctrl+s", "3 Finish"];

#[test]
fn osworld_keeps_every_action_under_its_step_number() {
    let directory = TestDirectory::new();
    write_osworld(&directory, "a");
    assert_eq!(describe_steps(&load_run(&directory.path("results"))), OSWORLD_STEPS);
}

#[test]
fn osworld_takes_its_goal_from_the_task_file() {
    let directory = TestDirectory::new();
    write_osworld(&directory, "a");
    directory.write("evaluation_examples/examples/os/task.json", r#"{"instruction": "Save it"}"#);
    let run = load_run(&directory.path("results"));
    assert_eq!(run.episodes[0].episode.goal.as_deref(), Some("Save it"));
}

#[test]
fn damaged_screenshot_of_an_uncounted_step_is_no_error() {
    let directory = TestDirectory::new();
    write_osworld(&directory, "a");
    directory.write("results/a/os/task/2.png", "damaged");
    assert_eq!(load_run(&directory.path("results")).diagnostics, []);
}

#[test]
fn export_keeps_operations_reasoning_and_numbers() {
    for name in ["out.jsonl", "out.zip"] {
        let directory = TestDirectory::new();
        write_osworld(&directory, "a");
        directory.run(&format!("export results -o {name}")).assert_success();
        assert_eq!(describe_steps(&load_run(&directory.path(name))), OSWORLD_STEPS, "{name}");
    }
}

#[test]
fn export_keeps_the_directories_of_equal_episodes() {
    let directory = TestDirectory::new();
    write_osworld(&directory, "a");
    write_osworld(&directory, "b");
    directory.run("export results -o out.jsonl").assert_success();
    let run = load_run(&directory.path("out.jsonl"));
    let directories = run.episodes.iter().map(|span| run.episode_directory(span.step_range.start));
    assert_eq!(directories.flatten().collect::<Vec<_>>(), ["a/os", "b/os"]);
}

#[test]
fn export_redacts_typed_text_and_reasoning() {
    let directory = TestDirectory::new();
    let secret = "sk-ant-api03-abcdefghijklmnopqrstuvwxyz0123456789";
    let line = json!({"episode": "a", "operation": {"type": secret}, "thought": secret});
    directory.write_lines("in.jsonl", &[json!({"episode": "a", "point": [1, 2]}), line]);
    directory.run("export in.jsonl -o out.jsonl").assert_success();
    let line = &json_lines_file(directory.path("out.jsonl"))[1];
    assert!(line["operation"]["type"].is_string() && !line.to_string().contains(secret), "{line}");
}

#[test]
fn trace_line_keeps_labels() {
    let directory = TestDirectory::new();
    let run = load_run(&directory.write_lines("in.jsonl", &[json!({"point": [1, 2]})]));
    let mut step = (*run.steps[0]).clone();
    let labels = [ClickLabel { judgment: Judgment::Wrong, point: [1.5, 2.0].into() }];
    step.metadata_mut().labels = labels.into();
    let line = tapscope::trace::serialize_step(&step, None, None).into();
    assert_eq!(
        load_run(&directory.write_lines("out.jsonl", &[line])).steps[0].metadata().labels,
        labels
    );
}

#[test]
fn native_operation_key_makes_an_uncounted_step() {
    let lines = [
        json!({"episode": "a", "step": 0, "operation": {"wait": 2}}),
        json!({"episode": "a", "step": 1, "point": [1, 2], "reasoning": "Open it."}),
        json!({"episode": "a", "step": 2, "operation": {"finish": null}, "thought": "Done."}),
    ];
    assert_steps("trace.jsonl", &lines, &["0 Wait 2 s", "1 tap [Open it.]", "2 Finish [Done.]"]);
}

#[test]
fn native_response_that_is_an_operation_stays_counted() {
    let directory = TestDirectory::new();
    let line = json!({"episode": "a", "reply": "Action: press_back()"});
    let step = &load_run(&directory.write_lines("trace.jsonl", &[line])).steps[0];
    assert_eq!(
        (step.is_counted, &step.metadata().operation),
        (true, &Some(Operation::Key("back".into())))
    );
}

#[test]
fn foreign_operation_key_stays_a_tag() {
    let directory = TestDirectory::new();
    let line = json!({"point": [1, 2], "operation": "CLICK"});
    let step = &load_run(&directory.write_lines("trace.jsonl", &[line])).steps[0];
    assert_eq!(step.metadata().tags, [("operation".into(), "CLICK".into())]);
}

#[test]
fn cua_pairs_each_call_with_the_message_before_it() {
    let directory = TestDirectory::new();
    let call =
        json!({"type": "computer_call", "call_id": "a", "action": {"type": "type", "text": "x"}});
    let create_message = |text| json!({"type": "message", "content": [{"text": text}]});
    for (name, content) in [
        ("metadata.json", json!({})),
        (
            "turn_000/0_agent_response.json",
            json!({"response": {"output": [create_message("Fill it."), call]}}),
        ),
        ("turn_001/1_computer_call_result.json", json!({"item": call})),
        ("turn_002/2_agent_response.json", json!({"response": {"output": [create_message("42")]}})),
    ] {
        directory.write(&format!("run/{name}"), content.to_string());
    }
    assert_eq!(
        describe_steps(&load_run(&directory.path("run"))),
        ["1 Type “x” [Fill it.\n\nFinal answer: 42]"]
    );
}

#[test]
fn aiden_keeps_keyboard_calls_and_the_final_answer() {
    let lines = [
        json!({"event_id": "a", "type": "iteration_start", "metadata": {"iteration": 4}}),
        json!({"event_id": "b", "type": "tool_call", "tool_name": "enter_text", "tool_input": r#"{"text": "x"}"#, "content": "Fill it."}),
        json!({"event_id": "c", "type": "tool_result", "tool_name": "enter_text"}),
        json!({"event_id": "d", "type": "default_finish", "content": "42"}),
    ];
    assert_steps("events.jsonl", &lines, &["4 Type “x” [Fill it.]", "4 Finish: 42"]);
}

#[test]
fn atif_keeps_tool_calls_and_the_final_answer() {
    let call = json!({"function_name": "computer_action", "arguments": {"type": "keypress", "keys": ["Enter"]}});
    let trajectory = json!({"schema_version": "ATIF-v1.6", "steps": [
        {"step_id": 2, "source": "agent", "message": "Send it.", "tool_calls": [call]},
        {"step_id": 3, "source": "agent", "message": "42"},
    ]});
    assert_steps("trajectory.json", &[trajectory], &["2 Press enter [Send it.]", "3 Finish: 42"]);
}

#[test]
fn browser_use_numbers_actions_by_their_item() {
    let output = json!({"thinking": "Send it.", "action": [{"send_keys": {"keys": "Enter"}}, {"done": {"text": "42"}}]});
    let history = json!({"history": [{"model_output": output, "state": {"url": ""}}]});
    assert_steps(
        "history.json",
        &[history],
        &["1 Press enter [Send it.]", "1 Finish: 42 [Send it.]"],
    );
}

#[test]
fn ui_tars_keeps_typing() {
    let lines = [
        json!({"from": "human", "value": "Search"}),
        json!({"from": "gpt", "value": "Thought: Fill it.\nAction: type(content='x\\n')"}),
    ];
    assert_steps("session.jsonl", &lines, &["1 Type “x↵” [Fill it.]"]);
}

#[test]
fn api_conversation_is_one_episode_with_each_call_once() {
    let inputs = [
        json!({"action": "left_click", "coordinate": [1, 2]}),
        json!({"action": "type", "text": "x"}),
        json!({"action": "left_click", "coordinate": [3, 4]}),
    ];
    let mut messages = vec![json!({"role": "user", "content": "Search"})];
    let mut lines = Vec::new();
    for (id, input) in ["a", "b", "c"].into_iter().zip(inputs) {
        let response = json!({"role": "assistant", "content": [
            {"type": "thinking", "thinking": id},
            {"type": "tool_use", "id": id, "name": "computer", "input": input},
        ]});
        lines.push(json!({"request": {"messages": messages}, "response": response}));
        messages.extend([
            response,
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id}]}),
        ]);
    }
    assert_steps("log.jsonl", &lines, &["1 tap [a]", "2 Type “x” [b]", "3 tap [c]"]);
}

#[test]
fn osworld_model_is_read_from_the_path() {
    let directory = TestDirectory::new();
    let line =
        json!({"step_num": 1, "action": "pyautogui.click(5, 5)", "screenshot_file": "1.png"});
    for model in ["gpt-4o", "Qwen/Qwen3-VL"] {
        let path = format!("results/pyautogui/screenshot/{model}/chrome/task/traj.jsonl");
        let run =
            crate::support::score_path(directory.write_lines(&path, std::slice::from_ref(&line)))
                .run;
        assert_eq!(run.groups[0].label(), model);
    }
}
