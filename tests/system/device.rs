//! `tapscope device` against a real adb server, in every state that the rig can simulate.

use std::{fs, thread};

use image::{Rgba, RgbaImage};
use serde_json::{Value, json};
use tapscope::support::{ImageSource, encode_png};

use crate::{
    datasets::dataset_path,
    rig::{OLDEST_SDK, Rig, run_on_each_sdk, run_on_newest_sdk, run_with_extra_devices},
    support::{CommandOutput, create_png, fixture_path, score_path, wait_until},
};

/// Taps the home screen's Settings button, at pixel (540, 600).
const TAP_SETTINGS: &str = "tap --space grid:1000 500 250";

const STALE_SCREENSHOT_ERROR: &str = "no longer looks";
const UNKNOWN_OUTCOME_ERROR: &str = "not sent again";
const TIMEOUT_ERROR: &str = "stopped responding";

#[track_caller]
fn assert_refused(output: &CommandOutput, expected_message: &str) {
    assert_eq!(output.assert_failure(1, expected_message).json()["outcome"], "refused");
}

#[track_caller]
fn assert_outcome_unknown(output: &CommandOutput) {
    assert_eq!(output.assert_failure(1, UNKNOWN_OUTCOME_ERROR).json()["outcome"], "unknown");
}

fn get_first_device(rig: &Rig) -> Value {
    rig.run_device("list").json()[0].clone()
}

#[test]
fn list_describes_the_device() {
    run_on_each_sdk(|rig| {
        let expected = json!([{
            "serial": "emulator-5554",
            "state": "device",
            "model": "Rig Phone",
            "size": [1080, 2400],
            "rotation": 0,
        }]);
        assert_eq!(rig.run_device("list").json(), expected);
        rig.set_state("model", "手机 7");
        assert_eq!(get_first_device(rig)["model"], "手机 7");
    });
}

#[test]
fn dry_run_prints_the_command_and_sends_nothing() {
    run_on_each_sdk(|rig| {
        let result = rig.run_device(&format!("{TAP_SETTINGS} --dry-run")).json();
        assert_eq!(result["command"], "input tap 540 600");
        rig.assert_no_input();
    });
}

#[test]
fn tap_is_sent_once_and_names_its_element() {
    run_on_each_sdk(|rig| {
        let result = rig.run_device(&format!("{TAP_SETTINGS} --elements")).json();
        assert_eq!(result["sent"], json!([540, 600]));
        assert_eq!(result["outcome"], "changed");
        assert!(result["element"].as_str().unwrap().contains("Settings"), "{result}");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn recorded_taps_keep_their_before_and_after_screenshots() {
    run_on_each_sdk(|rig| {
        let idle_tap = rig.run_device("tap --space pixels 780 1080 --record run").json();
        assert_eq!(idle_tap["outcome"], "unchanged");
        rig.run_device(&format!("{TAP_SETTINGS} --elements --record run")).assert_success();
        assert_eq!(rig.read_inputs(), ["tap 780 1080", "tap 540 600"]);
        let scored_run = score_path(rig.directory.path("run"));
        assert_eq!(scored_run.find_unchanged_steps(&[0, 1], &ImageSource::decode), [0]);
    });
}

#[test]
fn tap_hits_its_target_under_any_size_override_and_rotation() {
    run_on_each_sdk(|rig| {
        rig.set_state("physical_size", "1440x3200");
        rig.set_state("override_size", "720x1600");
        rig.set_state("density", "560");
        rig.set_state("override_density", "280");
        for rotation in 0..4 {
            rig.set_state("rotation", rotation.to_string());
            rig.set_state("screen", "home");
            let is_portrait = rotation % 2 == 0;
            let image_size = if is_portrait { "450x1000" } else { "1000x450" };
            let expected_size = if is_portrait { [720, 1600] } else { [1600, 720] };
            let expected_point = if is_portrait { [666, 1456] } else { [1480, 655] };

            let capture = rig.run_device("capture -o s.png --force").json();
            assert_eq!(capture, json!({"size": expected_size, "rotation": rotation}));
            let tap = rig.run_device(&format!("tap --size {image_size} --space 1000 925 910"));
            assert_eq!(tap.json()["sent"], json!(expected_point), "rotation {rotation}");
        }
        assert_eq!(rig.read_input_field("hit"), ["tiny"; 4]);
    });
}

#[test]
fn tap_is_scaled_only_between_equal_aspect_ratios() {
    run_on_each_sdk(|rig| {
        let arguments = "tap --space pixels --size 498x1080 300 600";
        assert_refused(&rig.run_device(arguments), "another aspect ratio");
        rig.assert_no_input();
        rig.set_state("physical_size", "1080x2340");
        rig.run_device(arguments).assert_success();
        assert_eq!(rig.read_inputs(), ["tap 651 1300"]);
    });
}

#[test]
fn out_of_bounds_tap_is_refused() {
    run_on_each_sdk(|rig| {
        assert_refused(&rig.run_device("tap --space pixels 1081 5"), "out of bounds");
        rig.assert_no_input();
    });
}

#[test]
fn tap_on_a_stale_screenshot_is_sent_only_with_yes() {
    run_on_each_sdk(|rig| {
        rig.capture_home_screen();
        rig.set_state("screen", "settings");
        let arguments = "tap --space pixels --image home.png 200 360";
        assert_refused(&rig.run_device(arguments), STALE_SCREENSHOT_ERROR);
        rig.assert_no_input();
        rig.run_device(&format!("{arguments} --yes")).assert_success();
        assert_eq!(rig.read_inputs(), ["tap 200 360"]);
    });
}

#[test]
fn gestures_and_keys_are_sent() {
    run_on_each_sdk(|rig| {
        for (arguments, expected_outcome) in [
            ("swipe --space pixels 500 1800 500 900", "changed"),
            ("key back", "changed"),
            ("swipe --drag --space pixels 100 1500 800 1500", "changed"),
            ("key home", "changed"),
            ("tap --long --space pixels 5 1500", "unchanged"),
            ("tap --double --space pixels 5 1500", "unchanged"),
        ] {
            let result = rig.run_device(arguments).json();
            assert_eq!(result["outcome"], expected_outcome, "{arguments}");
        }
        let expected = [
            "swipe 500 1800 500 900 300",
            "keyevent KEYCODE_BACK",
            "draganddrop 100 1500 800 1500 1500",
            "keyevent KEYCODE_HOME",
            "swipe 5 1500 5 1500 800",
            "tap 5 1500",
            "tap 5 1500",
        ];
        assert_eq!(rig.read_inputs(), expected);
    });
}

#[test]
fn touch_sequence_is_replayed_only_where_motionevent_exists() {
    run_on_each_sdk(|rig| {
        let response = json!({"actions": [
            {"action": "touch_down", "x": 5, "y": 700},
            {"action": "move_to", "x": 400, "y": 700},
            {"action": "touch_up"},
        ]});
        let step = json!({"size": [540, 1200], "space": "pixels", "reply": response});
        rig.directory.write_lines("t.jsonl", &[step]);
        let output = rig.run_device("replay t.jsonl --step 1 --yes");
        if rig.sdk == OLDEST_SDK {
            assert_refused(&output, "motionevent");
            let results = rig.read_input_field("result");
            assert!(!results.contains(&json!("ok")), "{results:?}");
        } else {
            let expected = ["DOWN 10 1400", "MOVE 800 1400", "UP 800 1400"];
            assert_eq!(rig.read_inputs(), expected.map(|event| format!("motionevent {event}")));
        }
    });
}

#[test]
fn shell_metacharacters_are_typed_literally() {
    run_on_each_sdk(|rig| {
        let text = r#"-d it's "a" $(echo no) `b`; c && d | e > f \ 100%s *"#;
        let mut command = rig.directory.command("device type --json");
        CommandOutput::capture(command.arg(text), b"").assert_success();
        let chunks = rig.read_input_field("typed");
        let typed_text: String = chunks.iter().map(|chunk| chunk.as_str().unwrap()).collect();
        assert_eq!(typed_text, text);
    });
}

#[test]
fn denied_input_permission_is_a_refusal() {
    run_on_each_sdk(|rig| {
        rig.set_state("refuse", "");
        assert_refused(&rig.run_device(TAP_SETTINGS), "Security Settings");
        assert_eq!(rig.read_input_field("result"), ["refused"]);
    });
}

#[test]
fn timed_out_tap_has_an_unknown_outcome_and_is_not_retried() {
    run_on_each_sdk(|rig| {
        rig.set_state("hang", "input");
        assert_outcome_unknown(&rig.run_device(TAP_SETTINGS));
        assert_eq!(rig.count_commands("input tap"), 1);
    });
}

#[test]
fn timed_out_capture_prevents_the_tap() {
    run_on_each_sdk(|rig| {
        rig.set_state("hang", "screencap");
        assert_refused(&rig.run_device(TAP_SETTINGS), TIMEOUT_ERROR);
        rig.clear_state("hang");
        assert_eq!(rig.count_commands("input tap"), 0);
    });
}

#[test]
fn frozen_or_unplugged_device_is_refused_until_it_reconnects() {
    run_on_each_sdk(|rig| {
        let is_online = || get_first_device(rig)["state"] == "device";
        rig.set_state("frozen", "");
        wait_until("adbd stops responding", || get_first_device(rig)["model"].is_null());
        assert_refused(&rig.run_device(TAP_SETTINGS), TIMEOUT_ERROR);
        rig.clear_state("frozen");

        rig.set_state("unplugged", "");
        wait_until("the device disconnects", || !is_online());
        assert_refused(&rig.run_device(TAP_SETTINGS), "Plug");
        rig.clear_state("unplugged");

        wait_until("the device reconnects", is_online);
        assert_eq!(rig.run_device(TAP_SETTINGS).json()["outcome"], "changed");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn disconnection_during_a_tap_has_an_unknown_outcome() {
    run_on_each_sdk(|rig| {
        rig.set_state("hang", "input");
        thread::scope(|scope| {
            let tap = scope.spawn(|| rig.run_device(TAP_SETTINGS));
            wait_until("the tap starts", || rig.count_commands("input tap") > 0);
            rig.set_state("unplugged", "");
            assert_outcome_unknown(&tap.join().unwrap());
        });
    });
}

#[test]
fn foldable_is_captured_on_its_active_display() {
    run_on_each_sdk(|rig| {
        for mode in ["", "folded"] {
            rig.set_state("multi_display", mode);
            rig.set_state("screen", "home");
            assert_eq!(rig.run_device("capture -o s.png --force").stderr, "", "mode {mode:?}");
            assert_eq!(rig.run_device(TAP_SETTINGS).json()["outcome"], "changed", "mode {mode:?}");
        }
        assert_eq!(rig.read_inputs(), ["tap 540 600"; 2]);
    });
}

#[test]
fn delayed_screen_change_is_detected() {
    run_on_each_sdk(|rig| {
        rig.set_state("delay_ms", "900");
        assert_eq!(rig.run_device(TAP_SETTINGS).json()["outcome"], "changed");
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn secure_screen_is_reported_and_compared_by_its_elements() {
    run_on_each_sdk(|rig| {
        for (mode, expected_status, expected_message) in [("", 0, "black"), ("fail", 1, "secure")] {
            rig.set_state("secure", mode);
            rig.set_state("screen", "home");
            let capture = rig.run_device("capture -o s.png --force");
            capture.assert_failure(expected_status, expected_message);
            let tap = rig.run_device(&format!("{TAP_SETTINGS} --elements")).json();
            assert_eq!(tap["outcome"], "changed", "mode {mode:?}");
        }
        assert_eq!(rig.read_inputs(), ["tap 540 600"; 2]);
    });
}

#[test]
fn failed_dump_is_reported_and_the_previous_dump_is_not_reused() {
    run_on_each_sdk(|rig| {
        let elements = rig.run_device("elements").stdout;
        assert!(elements.contains("Settings"), "{elements}");
        for (mode, expected_message) in
            [("idle", "did not become idle"), ("null", "no window"), ("killed", "was stopped")]
        {
            rig.set_state("dump_error", mode);
            rig.run_device("elements").assert_failure(1, expected_message);
        }
        assert_eq!(rig.run_device(TAP_SETTINGS).json()["element"], Value::Null);
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn capture_is_saved_byte_for_byte() {
    run_on_each_sdk(|rig| {
        let expected = create_png(1080, 2400, 10);
        rig.set_state("home.png", &expected);
        rig.run_device("capture -o s.png").assert_success();
        let actual = fs::read(rig.directory.path("s.png")).unwrap();
        assert!(actual == expected, "s.png differs from the device's PNG");
    });
}

#[test]
#[ignore = "needs the public datasets"]
fn dump_of_a_real_device_is_parsed() {
    run_on_each_sdk(|rig| {
        let dump = fs::read(dataset_path("uiautomator/window_dump.example.xml")).unwrap();
        rig.set_state("home.xml", dump);
        let elements = rig.run_device("elements").stdout;
        assert!(elements.contains("GOT IT"), "{elements}");
    });
}

#[test]
fn only_the_selected_device_is_tapped() {
    run_with_extra_devices(&["second", "unauthorized", "offline"], |rig| {
        let tap_serial = |serial| rig.run_device(&format!("{TAP_SETTINGS} -s {serial}"));
        rig.run_device(TAP_SETTINGS).assert_failure(1, "several devices");
        tap_serial("emulator-5558").assert_failure(1, "Allow USB debugging");
        tap_serial("emulator-5560").assert_failure(1, "offline");

        let mut command = rig.directory.command(&format!("device {TAP_SETTINGS} --json"));
        command.env("ANDROID_SERIAL", "emulator-5556");
        CommandOutput::capture(&mut command, b"").assert_success();
        rig.assert_no_input();
        assert_eq!(rig.read_log("second/input.log").len(), 1);
    });
}

#[test]
fn connect_succeeds_only_where_adbd_listens() {
    run_on_newest_sdk(|rig| {
        rig.run_device("connect 127.0.0.1:9").assert_failure(1, "wireless debugging");
        let stdout = rig.run_device("connect 127.0.0.1:5555").stdout;
        assert!(stdout.contains("127.0.0.1:5555"), "{stdout}");
    });
}

#[test]
fn pairing_rejects_an_invalid_address() {
    run_on_newest_sdk(|rig| {
        rig.run_device("pair no-port 123456").assert_failure(2, "invalid address");
    });
}

#[test]
fn missing_adb_is_reported_with_the_server_address() {
    run_on_newest_sdk(|rig| {
        let mut command = rig.directory.command("device list");
        command.env("PATH", "").env("ANDROID_ADB_SERVER_PORT", "5099");
        CommandOutput::capture(&mut command, b"").assert_failure(1, "127.0.0.1:5099. Install");
    });
}

#[test]
fn tap_in_a_crop_is_sent_at_the_converted_point() {
    run_on_newest_sdk(|rig| {
        rig.run_device("tap --size 1080x2400 --space pixels+crop:540,1200,540,1200 100 200")
            .assert_success();
        assert_eq!(rig.read_inputs(), ["tap 640 1400"]);
    });
}

#[test]
fn tap_on_a_pillarboxed_image_excludes_the_black_bars() {
    run_on_newest_sdk(|rig| {
        rig.set_state("home.png", create_png(1080, 2400, 200));
        let image = RgbaImage::from_fn(1920, 1080, |x, _| {
            let gray_level = if (717..1203).contains(&x) { 200 } else { 0 };
            Rgba([gray_level, gray_level, gray_level, 255])
        });
        rig.directory.write("bars.png", encode_png(&image).unwrap());
        rig.run_device("tap --image bars.png --space pixels 960 270").assert_success();
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
    });
}

#[test]
fn tap_on_a_changed_button_is_refused() {
    run_on_newest_sdk(|rig| {
        let read_image = |name| fs::read(fixture_path("changed-button").join(name)).unwrap();
        rig.directory.write("recorded.png", read_image("recorded.png"));
        rig.set_state("home.png", read_image("live.png"));
        let output = rig.run_device("tap --image recorded.png --space pixels 540 1200");
        assert_refused(&output, STALE_SCREENSHOT_ERROR);
        rig.assert_no_input();
    });
}

#[test]
fn step_without_a_usable_screenshot_is_replayed_only_with_yes() {
    run_on_newest_sdk(|rig| {
        rig.directory.write("truncated.png", &create_png(1080, 2400, 9)[..200]);
        for image in [None, Some("absent.png"), Some("truncated.png")] {
            let step = json!({
                "image": image, "size": [1080, 2400], "space": "pixels", "point": [540, 600],
            });
            rig.directory.write_lines("t.jsonl", &[step]);
            rig.set_state("screen", "home");
            let unconfirmed = rig.run_device("replay t.jsonl --step 1");
            unconfirmed.assert_failure(1, "cannot be checked; pass --yes");
            let confirmed = rig.run_device("replay t.jsonl --step 1 --yes").json();
            assert_eq!(confirmed["outcome"], "changed", "image {image:?}");
        }
        assert_eq!(rig.read_inputs(), ["tap 540 600"; 3]);
    });
}

#[test]
fn send_runs_no_dump_by_default() {
    run_on_newest_sdk(|rig| {
        rig.run_device(TAP_SETTINGS).assert_success();
        rig.run_device("key back").assert_success();
        assert_eq!(rig.read_inputs(), ["tap 540 600", "keyevent KEYCODE_BACK"]);
        assert_eq!(rig.count_commands("uiautomator"), 0);
    });
}

#[test]
fn screen_that_changes_during_a_requested_dump_is_not_tapped() {
    run_on_newest_sdk(|rig| {
        rig.capture_home_screen();
        rig.set_state("hang", "uiautomator");
        let arguments = format!("{TAP_SETTINGS} --image home.png --elements");
        thread::scope(|scope| {
            let tap = scope.spawn(|| rig.run_device(&arguments));
            wait_until("the dump starts", || rig.count_commands("uiautomator") > 0);
            rig.set_state("screen", "settings");
            rig.clear_state("hang");
            assert_refused(&tap.join().unwrap(), STALE_SCREENSHOT_ERROR);
        });
        rig.assert_no_input();
    });
}

#[test]
fn input_directly_follows_the_capture() {
    run_on_newest_sdk(|rig| {
        rig.run_device(TAP_SETTINGS).assert_success();
        let commands = rig.read_commands();
        let tap_index = commands.iter().position(|line| line.starts_with("input tap")).unwrap();
        assert!(commands[tap_index - 1].starts_with("screencap"), "{commands:?}");
    });
}
