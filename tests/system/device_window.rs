//! Device input from the window, driven through its accessibility labels.

use std::{path::PathBuf, sync::Arc};

use egui::{Event, Key, Modifiers, Pos2};
use egui_kittest::kittest::Queryable;
use serde_json::json;
use tapscope::{app::workflow::OpenRequest, device::AdbProvider};

use crate::{
    rig::{Rig, run_on_newest_sdk},
    support::{TestDirectory, window::Window},
};

fn open_window(directory: &TestDirectory, paths: Vec<PathBuf>) -> Window {
    Window::launch_with_devices(
        directory,
        OpenRequest::from_paths(paths),
        Arc::new(AdbProvider::default()),
    )
}

fn open_live_view(directory: &TestDirectory) -> Window {
    let mut window = open_window(directory, Vec::new());
    window.click("Device");
    window.wait_for_text("Live image");
    window
}

fn locate_settings_button(window: &Window) -> Pos2 {
    window.screen_position_on("Live image", [1080.0, 2400.0], [540.0, 600.0])
}

fn count_steps(window: &Window) -> usize {
    window.app().scored_run().scores.len()
}

#[test]
fn click_reaches_the_device_only_while_armed() {
    run_on_newest_sdk(|rig| {
        let mut window = open_live_view(&rig.directory);
        let settings_button = locate_settings_button(&window);
        window.drag_pointer(settings_button, settings_button);
        window.click("Arm");
        window.press_key(Key::Escape);
        window.drag_pointer(settings_button, settings_button);
        rig.assert_no_input();
        window.click("Arm");
        window.drag_pointer(settings_button, settings_button);
        window.wait_for_text("The screen changed");
        assert_eq!(rig.read_input_field("hit"), ["settings"]);
        window.click("Capture as a step");
        window.wait_until("the capture is recorded as a step", |window| count_steps(window) == 1);
        let elements = window.selected_step().step.elements().to_vec();
        let has_wifi_button = elements.iter().any(|element| element.name == "Wi-Fi & \"more\"");
        assert!(has_wifi_button, "{elements:?}");
        window.click("Device");
        assert!(!window.has_text("Disarm"), "the device is still armed after a view change");
        rig.set_state("unplugged", "");
        window.wait_for_text("The device is disconnected");
    });
}

#[test]
fn replay_requires_confirmation_of_a_guessed_space_and_a_stale_screenshot() {
    run_on_newest_sdk(|rig| {
        rig.capture_home_screen();
        let steps =
            [[540, 600], [200, 360]].map(|point| json!({"image": "home.png", "point": point}));
        let mut window =
            open_window(&rig.directory, vec![rig.directory.write_lines("t.jsonl", &steps)]);
        window.click("Find a device");
        window.wait_for_text("input tap 540 600");
        window.click("Send, then go to the next step");
        window.wait_for_text("only a guess");
        rig.assert_no_input();
        window.click("Send anyway");
        window.wait_for_text("input tap 200 360");
        window.submit("coord_scale", "0.0");
        window.click("Send tap to Rig Phone");
        window.wait_for_text("no longer looks like");
        window.click("Do not send");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn response_entered_for_a_capture_is_sent() {
    run_on_newest_sdk(|rig| {
        let mut window = open_live_view(&rig.directory);
        window.click("Capture as a step");
        window.wait_for_text("Type a point");
        window.submit("Response", "500, 250");
        window.submit("coord_scale", "1000");
        window.wait_for_text("input tap 540 600");
        window.click("Send tap to Rig Phone");
        window.wait_for_text("The screen changed");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
        window.click("Open what was sent");
        assert_eq!(window.selected_step().click().unwrap().to_array(), [540.0, 600.0]);
    });
}

/// Opens a run of two steps whose taps open the settings. `image` is their screenshot.
fn open_run(rig: &Rig, image: &str) -> Window {
    rig.capture_home_screen();
    let steps = [540, 560].map(
        |x| json!({"image": image, "size": [1080, 2400], "space": "pixels", "point": [x, 600]}),
    );
    open_window(&rig.directory, vec![rig.directory.write_lines("t.jsonl", &steps)])
}

/// egui marks a press as a repeat if no release preceded it.
fn create_key_event(key: Key, modifiers: Modifiers, pressed: bool) -> Event {
    Event::Key { key, physical_key: None, pressed, repeat: false, modifiers }
}

fn focus_control(window: &mut Window, label: &str) {
    window.harness.query_all_by_label(label).next_back().unwrap().focus();
    window.run_until_idle();
}

#[test]
fn held_ctrl_enter_only_finds_the_device() {
    run_on_newest_sdk(|rig| {
        let mut window = open_run(rig, "home.png");
        let press = create_key_event(Key::Enter, Modifiers::COMMAND, true);
        let release = create_key_event(Key::Enter, Modifiers::COMMAND, false);
        window.send_event(press.clone());
        window.wait_for_text("input tap 540 600");
        for (name, events) in [
            ("key repeat", vec![]),
            ("repeat reported as a release and a press", vec![release.clone()]),
            ("focus change", vec![Event::WindowFocused(false), Event::WindowFocused(true)]),
        ] {
            window.harness.input_mut().events.extend(events);
            window.send_event(press.clone());
            assert_eq!(rig.read_inputs(), [""; 0], "{name}");
        }
        window.send_event(release);
        window.harness.run_steps(8);
        window.send_event(press);
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn held_key_on_a_focused_button_sends_once() {
    run_on_newest_sdk(|rig| {
        let mut window = open_live_view(&rig.directory);
        for (label, key) in [("Back", Key::Enter), ("Home", Key::Space)] {
            focus_control(&mut window, label);
            for pressed in [true, true, true, false] {
                window.send_event(create_key_event(key, Modifiers::NONE, pressed));
            }
        }
        assert_eq!(rig.read_inputs(), ["keyevent KEYCODE_BACK", "keyevent KEYCODE_HOME"]);
    });
}

#[test]
fn missing_screenshot_needs_a_confirmation_that_a_held_key_cannot_give() {
    run_on_newest_sdk(|rig| {
        let mut window = open_run(rig, "absent.png");
        window.click("Find a device");
        window.wait_for_text("input tap 540 600");
        focus_control(&mut window, "Send tap to Rig Phone");
        window.send_event(create_key_event(Key::Enter, Modifiers::NONE, true));
        window.wait_for_text("cannot be checked");
        focus_control(&mut window, "Send anyway");
        window.send_event(create_key_event(Key::Enter, Modifiers::NONE, true));
        rig.assert_no_input();
        window.click("Send anyway");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn first_armed_tap_leaves_the_device_armed() {
    run_on_newest_sdk(|rig| {
        let mut window = open_live_view(&rig.directory);
        let settings_button = locate_settings_button(&window);
        window.click("Arm");
        window.drag_pointer(settings_button, settings_button);
        window.wait_for_text("The screen changed");
        assert!(window.has_text("Disarm"), "the tap disarmed the device");
    });
}

#[test]
fn result_card_shows_only_on_its_own_step_view_and_run() {
    run_on_newest_sdk(|rig| {
        let mut window = open_run(rig, "home.png");
        let has_card = |window: &Window| window.has_text("Show before and after");
        window.click("Find a device");
        window.wait_for_text("input tap 540 600");
        window.click("Send tap to Rig Phone");
        window.press_key(Key::ArrowRight);
        assert!(!has_card(&window), "another step");
        window.press_key(Key::ArrowLeft);
        assert!(has_card(&window), "its own step");
        window.click("Device");
        assert!(!has_card(&window), "another view");
        window.click("Back");
        assert!(has_card(&window), "its own view");
        window.press_shortcut(Modifiers::COMMAND, Key::W);
        assert!(!has_card(&window), "another run");
    });
}

#[test]
fn tap_in_a_crop_is_previewed_and_sent_at_the_converted_point() {
    run_on_newest_sdk(|rig| {
        rig.capture_home_screen();
        let space = "pixels+crop:540,1200,540,1200";
        let step = json!({"image": "home.png", "space": space, "point": [100, 200]});
        let mut window =
            open_window(&rig.directory, vec![rig.directory.write_lines("t.jsonl", &[step])]);
        window.click("Find a device");
        window.wait_for_text("input tap 640 1400");
        window.click("Send tap to Rig Phone");
        assert_eq!(rig.read_inputs(), ["tap 640 1400"]);
    });
}
