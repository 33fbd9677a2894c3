//! Responses near the size limit. A quadratic parser needs minutes to hours for each.

use tapscope::action::{self, Gesture, MAX_RESPONSE_BYTES, ParseError};

/// Repeats `fragment` to fill just under `MAX_RESPONSE_BYTES / divisor` bytes.
fn repeat_fragment(fragment: &str, divisor: usize) -> String {
    fragment.repeat((MAX_RESPONSE_BYTES / divisor - 200) / fragment.len())
}

#[track_caller]
fn assert_parses_to(text: &str, gesture: Gesture, points: &[[f64; 2]]) {
    let action = action::parse(text, None).unwrap();
    let actual: Vec<_> = action.points.iter().map(|point| point.to_array()).collect();
    let prefix = &text[..text.floor_char_boundary(40)];
    assert_eq!(action.gesture, gesture, "{prefix}");
    assert_eq!(actual, points, "{prefix}");
}

#[test]
fn pairs_after_the_answer_are_skipped() {
    let text = format!("<answer><point>5 6</point></answer>{}", repeat_fragment("(1,2),", 2));
    assert_parses_to(&text, Gesture::Tap, &[[5.0, 6.0]]);
    let text = format!("</answer>{}.", repeat_fragment("(1,2),", 2));
    assert_parses_to(&text, Gesture::None, &[]);
}

#[test]
fn numeric_prefix_is_read_once_across_restarts() {
    let text = repeat_fragment("1 ", 2) + &repeat_fragment("Action: ),(3,4)", 2);
    assert_parses_to(&text, Gesture::Tap, &[[3.0, 4.0]]);
}

#[test]
fn box_without_its_opening_bracket_keeps_both_corners() {
    assert_parses_to("66,462),(934,551)", Gesture::Box, &[[66.0, 462.0], [934.0, 551.0]]);
}

#[test]
fn repeated_answer_tags_are_parsed() {
    for tag in ["<tool_call>", "<answer>", "<action>", "<|begin_of_box|>"] {
        let text = repeat_fragment(tag, 1) + "click(5, 6)";
        assert_parses_to(&text, Gesture::Tap, &[[5.0, 6.0]]);
    }
}

#[test]
fn repeated_answer_tags_inside_thinking_are_parsed() {
    let text = format!("<think>{}</think>click(5, 6)", repeat_fragment("<answer>", 1));
    assert_parses_to(&text, Gesture::Tap, &[[5.0, 6.0]]);
}

#[test]
fn release_does_not_search_actions_before_its_press() {
    let text =
        repeat_fragment("TYPE [\n", 2) + &repeat_fragment("mouseDown(1,1,9,9) mouseUp(7,8) ", 4);
    let actions = action::parse_all(&text, None).unwrap();
    assert_eq!(actions.last().map(|action| action.gesture), Some(Gesture::Drag));
}

#[test]
fn long_verb_name_is_not_reread_for_each_nested_call() {
    let name = format!("click{}", repeat_fragment("_", 2));
    let calls = repeat_fragment("{bid:1},", 16);
    assert_parses_to(&format!(r#"{{"action":"{name}","args":[{calls}]}}"#), Gesture::None, &[]);
}

#[test]
fn trailing_whitespace_is_not_trimmed_for_each_action() {
    let calls = repeat_fragment("{type:tap,x:1,y:2},", 8);
    let text = format!("[{calls}{{type:swipe,x:1,y:2}}{}", repeat_fragment(" ", 2));
    let action = action::parse(&text, None).unwrap();
    assert!(action.is_truncated, "the last swipe has no end point, got {action:?}");
}

#[test]
fn non_finite_number_counts_against_the_budget() {
    let text = format!("{}\n+{}", "(// ".repeat(4000), repeat_fragment("9", 4));
    assert_eq!(action::parse(&text, None), Err(ParseError::TooComplex));
}

#[test]
fn repeated_unclosed_tags_exhaust_the_budget() {
    for tag in ["<point", "<point x=\"", "<|object_ref_start|>"] {
        let result = action::parse(&repeat_fragment(tag, 4), None);
        assert_eq!(result, Err(ParseError::TooComplex), "{tag}");
    }
}

#[test]
fn repeated_fragments_before_a_call_are_skipped() {
    for fragment in [
        " ",
        "#\n",
        "x= ",
        "<function=a>",
        "<loc",
        "（",
        "input ",
        "*",
        "action:A ",
        "<action-type>",
    ] {
        let text = repeat_fragment(fragment, 16) + "\nclick(5, 6)</tool_call>";
        assert_parses_to(&text, Gesture::Tap, &[[5.0, 6.0]]);
    }
}

#[test]
fn many_arguments_are_all_kept() {
    let arguments = repeat_fragment(",k=1", 8);
    let action = action::parse(&format!("click(5, 6{arguments})"), None).unwrap();
    assert_eq!(action.details().arguments.len(), arguments.len() / 4);
}

#[test]
fn text_directly_after_an_object_label_is_read() {
    let label = "<|object_ref_start|>(1,2)<|object_ref_end|>";
    for suffix in ["(5,6)", "在(5,6)"] {
        assert_parses_to(&format!("{label}{suffix}"), Gesture::Tap, &[[5.0, 6.0]]);
    }
}

#[test]
fn nested_release_joins_an_earlier_press() {
    for release in [r#"[{"action":"mouse_up"}]"#, r#"{"args":{"action":"mouse_up"}}"#] {
        let text = format!("mouseDown(1,2) moveTo(3,4) moveTo(5,6) {release}");
        assert_parses_to(&text, Gesture::Drag, &[[1.0, 2.0], [5.0, 6.0]]);
    }
}

#[test]
fn repeated_key_value_pairs_are_read_once() {
    let text = format!("action:CLICK\tpoint:5,6{}", repeat_fragment("\taction:CLICK", 4));
    assert_parses_to(&text, Gesture::Tap, &[[5.0, 6.0]]);
}

#[test]
fn unclosed_argument_keys_are_read_once() {
    assert_parses_to(&repeat_fragment("tap<arg_key>", 2), Gesture::None, &[]);
}
