//! From one miss to its explanation and its fix.

use std::sync::Arc;

use egui::{Color32, ColorImage, Event, Key, Modifiers};
use tapscope::{
    analysis::{Outcome, SpaceSource},
    geometry::Space,
};

use super::open_sample;
use crate::support::{TestDirectory, create_png, window::Window};

/// Pastes a screenshot and a response on a 0–1000 grid, and clicks the target.
fn paste_miss(directory: &TestDirectory) -> Window {
    let mut window = Window::open(directory, &[]);
    window.wait_for_text("Drop a screenshot");
    window.send_event(Event::PasteImage(Arc::new(ColorImage::filled([1920, 1080], Color32::GRAY))));
    window.wait_for_text("Add the model's response");
    window.send_event(Event::Paste("Action: click(point='<point>800 500</point>')".into()));
    window.click_pixel([1536.0, 540.0]);
    window
}

#[test]
fn pasted_miss_is_explained_and_its_fix_is_copied() {
    let directory = TestDirectory::new();
    let mut window = paste_miss(&directory);
    window.wait_for_text(
        "These numbers are on a 0–1000 grid, so they miss if used as pixels. Set coord_scale to 1000.",
    );
    window.click_each(&["Fix…", "OpenApps YAML", "Copy OpenApps YAML"]);
    assert_eq!(window.copied_text, "coord_scale: 1000");
}

#[test]
fn fix_of_a_pasted_miss_is_applied_and_stored() {
    let directory = TestDirectory::new();
    let mut window = paste_miss(&directory);
    window.click("Apply");
    assert_eq!(window.selected_step().outcome, Outcome::Hit);
    let mut reopened = Window::open(&directory, &[]);
    reopened.click("runs / session");
    assert_eq!(reopened.app().scored_run().annotated_target_counts.hits, 1);
}

#[test]
fn miss_is_entered_and_fixed_with_only_the_keyboard() {
    let directory = TestDirectory::new();
    let image_path = directory.write("shot.png", create_png(1920, 1080, 90));
    let mut window = Window::open(&directory, &[]);
    let mut type_after_shortcut = |modifiers, key, text: &str| {
        window.press_shortcut(modifiers, key);
        window.send_event(Event::Text(text.into()));
        window.press_key(Key::Enter);
    };
    type_after_shortcut(Modifiers::COMMAND, Key::L, image_path.to_str().unwrap());
    type_after_shortcut(Modifiers::NONE, Key::R, "800, 500");
    type_after_shortcut(Modifiers::NONE, Key::G, "1536, 540");
    window.press_key(Key::Y);
    assert_eq!(window.selected_step().resolved_space.space, Space::grid(1000.0));
    assert_eq!(window.selected_step().outcome, Outcome::Hit);
}

#[test]
fn suggestion_for_one_step_is_applied_only_to_that_step() {
    let directory = TestDirectory::new();
    let mut window = open_sample(&directory, "aiden-episode");
    window.press_key(Key::N);
    window.click("Apply to this step");
    assert_eq!(window.selected_step().resolved_space.space, Space::grid(1000.0));
    window.press_key(Key::ArrowRight);
    assert_eq!(window.selected_step().resolved_space.source, SpaceSource::Declared);
}

#[test]
fn inspector_shows_the_raw_record_and_the_device_chain() {
    let directory = TestDirectory::new();
    let mut window = open_sample(&directory, "aiden-episode");
    window.click_each(&["Step 7: Tap at 367, 930", "After", "Raw record", "Aiden's device chain"]);
    window.assert_text("\"tool_name\": \"touch_gesture\"");
    window.assert_text("24196, 28242");
    window.click("738.4, 861.9");
    assert_eq!(window.copied_text, "738.4, 861.9");
}
