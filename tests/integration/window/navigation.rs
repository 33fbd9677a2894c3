//! Moving through the step list and across the canvas.

use egui::{Event, Key, vec2};
use egui_kittest::kittest::Queryable;

use super::{open_grounding_run, open_sample};
use crate::support::TestDirectory;

#[test]
fn keys_change_the_selected_step() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    for (key, expected_index) in
        [(Key::ArrowRight, 1), (Key::End, 18), (Key::ArrowLeft, 17), (Key::N, 0), (Key::Home, 0)]
    {
        window.press_key(key);
        assert_eq!(window.app().selected_index(), Some(expected_index), "after {key:?}");
    }
}

#[test]
fn shortcuts_are_ignored_until_a_text_field_loses_focus() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.fill("Search", "RELAY cart");
    window.press_key(Key::End);
    assert_eq!(window.app().selected_index(), Some(0));
    window.press_key(Key::Escape);
    window.press_key(Key::Questionmark);
    window.wait_for_text("Next miss");
}

#[test]
fn search_lists_the_steps_that_match_every_word() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.fill("Search", "RELAY cart");
    window.assert_text("Step 13: Open the cart");
    window.assert_no_text("Step 4:");
}

#[test]
fn sorting_by_error_lists_the_smallest_error_last() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.click("Sort by error");
    window.press_key(Key::End);
    let scored_run = window.app().scored_run();
    let min_error = (0..scored_run.scores.len())
        .map(|index| scored_run.scored_step(index).center_error().unwrap())
        .min_by(f64::total_cmp);
    assert_eq!(window.selected_step().center_error(), min_error);
}

#[test]
fn hits_filter_lists_only_hits() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.click_each(&["Filter", "Hits (4)"]);
    assert_eq!(window.harness.query_all_by_label_contains(", Hit").count(), 4);
    window.assert_no_text(", Miss");
}

#[test]
fn next_miss_visits_the_anomalies_of_an_untargeted_run() {
    let directory = TestDirectory::new();
    let mut window = open_sample(&directory, "aiden-episode");
    window.press_key(Key::N);
    window.wait_for_text("x: pixel value must be between 0 and 497");
    window.press_key(Key::N);
    window.wait_for_text("Step 7: Tap at 367, 930, Screen unchanged");
    assert_eq!(window.app().selected_index(), Some(6));
}

#[test]
fn pointer_position_is_shown_in_every_space_at_any_zoom() {
    let directory = TestDirectory::new();
    let mut window = open_grounding_run(&directory);
    window.press_key(Key::Y);
    window.press_key(Key::Num1);
    let center = window.harness.get_by_label("Screenshot").rect().center();
    window.send_event(Event::PointerMoved(center + vec2(-0.3, 0.3)));
    window.wait_for_text("100%");
    window.wait_for_text("normalized  945, 928    model  945, 927");
    window.send_event(Event::Zoom(4.0));
    window.wait_for_text("400%");
    window.wait_for_text("model  945, 927");
}
