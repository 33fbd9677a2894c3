use proptest::prelude::*;
use serde_json::json;
use tapscope::{
    action::{self, ActionFormat, Direction, Gesture},
    geometry::Preset,
};

use crate::support::{TestDirectory, fixture_path, from, json_lines_file, score_path};

#[test]
fn vectors_parse_with_explicit_and_detected_format() {
    for case in json_lines_file(fixture_path("vectors/replies.jsonl")) {
        for format in [ActionFormat::from_name(case["family"].as_str().unwrap()), None] {
            let action = action::parse(case["reply"].as_str().unwrap(), format).unwrap();
            let expected_points: Vec<[f64; 2]> = from(&case["points"]);
            assert_eq!(action.gesture.kind(), case["kind"], "{case}");
            assert_eq!(json!(action.endpoints()), json!(expected_points), "{case}");
        }
    }
}

#[test]
fn call_keeps_its_arguments_and_span() {
    let text = "Thought: not (1, 2).\nAction: mouse_click(y=300, x=500.5, button='right')";
    let action = action::parse(text, None).unwrap();
    assert_eq!(action.points[0].to_array(), [500.5, 300.0]);
    assert_eq!(action.argument(&["button"]), Some("right"));
    assert_eq!(&text[action.span], "mouse_click(y=300, x=500.5, button='right')");
}

#[test]
fn click_without_coordinates_uses_pointer_position() {
    let calls = action::parse_all("pyautogui.moveTo(5, 6)\n# click(1, 1)\rpyautogui.click()", None)
        .unwrap();
    let actual: Vec<_> =
        calls.iter().map(|call| (call.gesture, call.points[0].to_array())).collect();
    assert_eq!(actual, [(Gesture::Move, [5.0, 6.0]), (Gesture::Tap, [5.0, 6.0])]);
}

#[track_caller]
fn assert_parses_to(text: &str, kind: &str, points: &[[f64; 2]]) {
    let action = action::parse(text, None).unwrap();
    assert_eq!(action.gesture.kind(), kind, "{text}");
    assert_eq!(json!(action.endpoints()), json!(points), "{text}");
}

#[test]
fn xml_tool_call_is_parsed_by_parameter_name() {
    let call = |fields: &[(&str, &str)]| {
        let field =
            |(key, value): &(&str, &str)| format!("<parameter={key}>\n{value}\n</parameter>\n");
        format!(
            "<tool_call>\n<function=mobile_use>\n{}</function>\n</tool_call>",
            fields.iter().map(field).collect::<String>()
        )
    };
    let swipe = call(&[("action", "swipe"), ("coordinate", "[5, 6]"), ("coordinate2", "[7, 8]")]);
    assert_parses_to(&swipe, "drag", &[[5.0, 6.0], [7.0, 8.0]]);
    assert_parses_to(
        &call(&[("action", "double_click"), ("y", "6"), ("x", "5")]),
        "double_tap",
        &[[5.0, 6.0]],
    );
    assert_parses_to(&call(&[("action", "type"), ("text", "meet at (3, 4)")]), "none", &[]);
    assert_parses_to(
        r#"<invoke name="tap"><parameter name="point">[5, 6]</parameter></invoke>"#,
        "tap",
        &[[5.0, 6.0]],
    );
    for truncation_marker in ["coordinate2", "7, 8"] {
        assert_parses_to(&swipe[..swipe.find(truncation_marker).unwrap()], "none", &[]);
    }
}

#[test]
fn prose_coordinates_parse_in_any_order_and_script() {
    for text in [
        "Y=645, X=611",
        "It is at (611, 645) on the (0-1000) scale.",
        r#"<click x="611" y="645"/>"#,
        "按钮的坐标是（611，645）。",
        "点击 (611，645)，图片分辨率为（1920，1080）",
        "Click at [611, 645]. The image size is (1920, 1080).",
        "At a resolution of (1920, 1080), the font size button is at (611, 645).",
    ] {
        assert_parses_to(text, "tap", &[[611.0, 645.0]]);
    }
}

#[test]
fn non_numeric_coordinates_are_flagged_as_invalid() {
    for click in [
        "pyautogui.click(x, y)",
        "click(x=a, y=4)",
        r#"{"action": "left_click", "coordinate": [null, 7]}"#,
    ] {
        let calls = action::parse_all(&format!("moveTo(5, 6)\n{click}\nclick()"), None).unwrap();
        assert_eq!(calls.len(), 2, "{click}");
        assert!(calls[1].has_invalid_coordinates, "{click}");
        assert_eq!(calls[1].points.len(), 0, "{click}");
        assert_parses_to(click, "none", &[]);
    }
}

#[test]
fn vectors_of_current_models_parse() {
    for case in json_lines_file(fixture_path("vectors/more-replies.jsonl")) {
        let expected_points: Vec<[f64; 2]> = from(&case["points"]);
        let [text, kind] = ["reply", "kind"].map(|key| case[key].as_str().unwrap());
        assert_parses_to(text, kind, &expected_points);
    }
}

#[test]
fn point_is_y_first_only_in_gemini_syntax() {
    for text in [
        r#"{"point": [5, 6]}"#,
        r#"{"POINT": [5, 6]}"#,
        r#"[{"point": [5, 6]}]"#,
        r#"{"point": [5, 6], "label": "OK"}"#,
        r#"[{"point": [6, 5], "label": "OK"}]"#,
    ] {
        assert_parses_to(text, "tap", &[[5.0, 6.0]]);
    }
    assert_parses_to(r#"{"box_2d": [2, 1, 4, 3]}"#, "box", &[[1.0, 2.0], [3.0, 4.0]]);
}

#[test]
fn gemini_model_swaps_only_a_bare_point() {
    let format = ActionFormat::for_model("google/Gemma-4-31b");
    for (text, expected_format) in [
        (r#"{"point": [6, 5]}"#, Some("gemini")),
        (r#"{"action": "click", "point": [5, 6]}"#, None),
        ("mouse_click(5, 6)", Some("browsergym")),
    ] {
        let action = action::parse(text, format).unwrap();
        assert_eq!(action.points[0].to_array(), [5.0, 6.0], "{text}");
        assert_eq!(action.format.map(|format| format.name), expected_format, "{text}");
    }
}

#[test]
fn export_keeps_the_axis_order_of_a_bare_point() {
    let line = |model| json!({"size": [90, 90], "space": "pixels", "model": model, "reply": r#"{"point": [5, 6]}"#});
    let directory = TestDirectory::new();
    directory.write_lines("run.jsonl", &[line("gemini-3-pro"), line("other")]);
    for (index, (flags, expected)) in [
        ("", [[6.0, 5.0], [5.0, 6.0]]),
        ("--family gemini", [[6.0, 5.0]; 2]),
        ("--family qwen3-vl", [[5.0, 6.0]; 2]),
    ]
    .into_iter()
    .enumerate()
    {
        for name in [format!("{index}.jsonl"), format!("{index}.csv")] {
            directory.run(&format!("export run.jsonl -o {name} {flags}")).assert_success();
            let steps = &score_path(directory.path(&name)).run.steps;
            let actual: Vec<_> =
                steps.iter().map(|step| step.action.points[0].to_array()).collect();
            assert_eq!(actual, expected, "{name} {flags}");
        }
    }
}

#[test]
fn element_click_does_not_inherit_the_pointer_position() {
    for click in [
        r#"{"action": "click", "element_index": 4}"#,
        r#"{"name": "left_click", "input": {"target": {"type": "ref", "ref": "ref_7"}}}"#,
        r#"{"name": "click", "arguments": {"node": 12}}"#,
        r#"{"action": "double_click", "selector": "a.next"}"#,
        "click(text='Save')",
        "click('12')",
    ] {
        let calls = action::parse_all(&format!("click(5, 6)\n{click}\nclick()"), None).unwrap();
        let gestures: Vec<_> = calls.iter().map(|call| call.gesture).collect();
        assert_eq!(gestures, [Gesture::Tap, Gesture::Element], "{click}");
    }
}

#[test]
fn click_with_only_options_inherits_the_pointer_position() {
    for click in [
        "pyautogui.click(button='right', clicks=1)",
        r#"{"action": "left_click", "text": "ctrl+shift"}"#,
        r#"{"type": "tool_use", "id": "t1", "name": "left_click", "input": {}}"#,
    ] {
        assert_parses_to(&format!("moveTo(5, 6)\n{click}"), "tap", &[[5.0, 6.0]]);
    }
}

#[test]
fn agentcpm_duration_is_a_long_press() {
    let action = action::parse(r#"{"POINT":[5,6],"duration":900}"#, None).unwrap();
    assert_eq!(action.gesture, Gesture::LongPress);
    assert_eq!(action.numeric_argument(&["duration_ms"]), Some(900.0));
}

#[test]
fn agentcpm_direction_is_a_swipe() {
    let action = action::parse(r#"{"POINT":[5,6],"to":"up","duration":300}"#, None).unwrap();
    assert_eq!((action.gesture, action.direction()), (Gesture::Swipe, Some(Direction::Up)));
    assert_eq!(json!(action.points), json!([[5.0, 6.0]]));
}

#[test]
fn gelab_explanation_and_summary_are_not_actions() {
    let wrap = |pairs| format!("explain:click(1, 2) failed\t{pairs}\tsummary:tap(3, 4)\nat (7, 8)");
    assert_parses_to(&wrap("action:LONGPRESS\tpoint:5,6"), "long_press", &[[5.0, 6.0]]);
    assert_parses_to(&wrap("action:TYPE\tvalue:(9, 9)"), "none", &[]);
    assert_parses_to(&wrap("action:COMPLETE\treturn:done"), "none", &[]);
}

#[test]
fn midscene_action_type_names_the_gesture() {
    let text = r#"<action-type>DragAndDrop</action-type><action-param-json>
        {"from": {"prompt": "a", "point": [1, 2]}, "to": {"prompt": "b", "point": [3, 4]}}"#;
    assert_parses_to(text, "drag", &[[1.0, 2.0], [3.0, 4.0]]);
}

#[test]
fn thought_beside_a_quoted_call_is_not_an_action() {
    let text =
        r#"{"thought": "click(1, 2) missed", "action": "click(point='<point>5 6</point>')"}"#;
    assert_parses_to(text, "tap", &[[5.0, 6.0]]);
}

#[test]
fn current_models_have_presets() {
    for (model, expected) in [
        ("microsoft/Fara1.5-9B", Some("fara1.5")),
        ("microsoft/Fara-7B", Some("fara")),
        ("Qwen/Qwen3.8-27B", Some("qwen3.5")),
        ("qwen4-plus", Some("qwen3.5")),
        ("Qwen3-VL-8B", Some("qwen3-vl")),
        ("qwen25vl", Some("qwen2.5-vl")),
        ("Qwen3-8B", None),
        ("GUI-Owl-7B", Some("gui-owl")),
        ("GUI-Owl-1.5-8B-Think", Some("gui-owl-1.5")),
        ("moonshotai/Kimi-K2.5", Some("kimi")),
        ("gpt-6.1-sol", Some("gpt-6")),
        ("gpt-6-astra", Some("gpt-6-astra")),
    ] {
        assert_eq!(Preset::for_model(model).map(|preset| preset.name), expected, "{model}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn spliced_vectors_give_a_valid_span(
        indices in any::<[prop::sample::Index; 4]>(),
    ) {
        let cases = json_lines_file(fixture_path("vectors/more-replies.jsonl"));
        let [first, second] = [0, 1].map(|index| indices[index].get(&cases)["reply"].as_str().unwrap());
        let prefix = &first[..first.floor_char_boundary(indices[2].index(first.len()))];
        let suffix = &second[second.floor_char_boundary(indices[3].index(second.len()))..];
        let text = format!("{prefix}{suffix}");
        let action = action::parse(&text, None).unwrap();
        prop_assert!(text.get(action.span.clone()).is_some(), "invalid span in {text:?}");
    }

    #[test]
    fn coordinates_in_reasoning_are_ignored(
        x in 0u32..4000,
        y in 0u32..4000,
        reasoning in "[a-z0-9 ,().]{0,80}",
    ) {
        let text = format!("<think>{reasoning} click(7, 7)</think>\nclick(x={x}, y={y})");
        let actual = action::parse(&text, None).unwrap().primary_point();
        prop_assert_eq!(actual.map(|point| point.to_array()), Some([x.into(), y.into()]));
    }

    #[test]
    fn any_text_gives_finite_points_and_valid_span(
        text in r#"(click|drag|[(){}\[\],:='"<>\\#\n é]|x|y|point|1e999|-?[0-9]{1,3}){0,40}"#,
    ) {
        let action = action::parse(&text, None).unwrap();
        prop_assert!(text.get(action.span.clone()).is_some(), "invalid span {:?}", action.span);
        prop_assert!(action.points.iter().all(|point| point.is_finite()), "{:?}", action.points);
    }
}
