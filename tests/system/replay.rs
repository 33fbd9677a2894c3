//! A recorded episode diverges in the wrong coordinate space, and succeeds in the diagnosed one.

use serde_json::{Map, Value, json};
use tapscope::{geometry::Size, model::Element};

use crate::{
    chromium::Chromium,
    rig::run_on_newest_sdk,
    support::{self, CommandOutput, TestDirectory},
};

/// The center of the button that leads on from each screen, in fractions of the screen.
const BUTTON_CENTERS: [[f64; 2]; 5] =
    [[0.25, 0.3], [0.7, 0.55], [0.4, 0.8], [0.8, 0.2], [0.2, 0.65]];
const BUTTON_HALF_SIZE: [f64; 2] = [0.1, 0.03];
const SCREEN_COLORS: [&str; 6] = ["eef2f7", "f7d9a0", "b0e0b8", "c9b8f0", "f5b0b0", "a0d8f0"];
const TYPED_TEXT: &str = "tents";

struct Session<'a> {
    directory: &'a TestDirectory,
    device: String,
    show_first_screen: &'a dyn Fn(),
}

impl Session<'_> {
    fn run_device(&self, arguments: &str) -> CommandOutput {
        self.directory.run(&format!("device {arguments} --device {} --json", self.device))
    }

    /// Captures the screen as the image of a new trace line.
    fn capture_line(&self, lines: &[Value]) -> Value {
        let image = format!("{}.png", lines.len());
        self.run_device(&format!("capture -o {image}")).assert_success();
        json!({"episode": "wizard", "image": image, "coord_scale": 0})
    }

    /// Records an episode whose points are on a 0–1000 grid, and whose trace declares pixels.
    fn record_episode(&self) {
        let mut lines = Vec::new();
        for center in BUTTON_CENTERS {
            let [x, y] = center.map(|fraction| (fraction * 1000.0).round());
            let mut line = self.capture_line(&lines);
            let elements: Vec<Element> = support::from(&self.run_device("elements").json());
            line["elements"] = json!(elements);
            line["reply"] = json!(format!("click({x}, {y})"));
            lines.push(line);
            self.run_device(&format!("tap --space grid:1000 {x} {y}")).assert_success();
        }
        let mut typing = self.capture_line(&lines);
        typing["operation"] = json!({"type": TYPED_TEXT});
        lines.push(typing);
        self.run_device(&format!("type {TYPED_TEXT}")).assert_success();
        let mut finish = self.capture_line(&lines);
        finish["operation"] = json!({"finish": null});
        lines.push(finish);
        self.directory.write_lines("t.jsonl", &lines);
    }

    /// Returns the result of the successful replay.
    fn check_diagnosis_fixes_replay(&self) -> Value {
        self.record_episode();

        (self.show_first_screen)();
        let output = self.run_device("replay t.jsonl --all");
        output.assert_failure(1, "the replay stopped before step 2");
        let result = output.json();
        assert_eq!(result["outcome"], "diverged");
        assert_eq!(result["steps"].as_array().unwrap().len(), 1);
        assert_ne!(result["differing"], json!([]));

        let diagnosis = self.directory.run("diagnose t.jsonl --json").json();
        assert_eq!(diagnosis["verdict"], "wrong_space", "{diagnosis}");
        let space = diagnosis["space"].as_str().unwrap();

        (self.show_first_screen)();
        let output =
            self.run_device(&format!("replay t.jsonl --all --space {space} --record sent"));
        let result = output.assert_success().json();
        assert_eq!(result["outcome"], "completed");
        assert_eq!(result["final_screen_matches"], true);
        let episodes = self.directory.run("episodes sent --json").json();
        assert_eq!(episodes[0]["action_count"], BUTTON_CENTERS.len() + 1, "{episodes}");
        result
    }
}

fn get_button_fractions([x, y]: [f64; 2]) -> [f64; 4] {
    let [half_width, half_height] = BUTTON_HALF_SIZE;
    [x - half_width, y - half_height, x + half_width, y + half_height]
}

fn create_page() -> String {
    let buttons = json!(BUTTON_CENTERS.map(get_button_fractions));
    let colors = json!(SCREEN_COLORS);
    format!(
        "<body style='margin:0'><script>
        function show(index) {{
            document.body.style.background = '#' + {colors}[index];
            const box = {buttons}[index];
            const control = document.createElement(box ? 'button' : 'input');
            const [left, top, right, bottom] = (box ?? [0.3, 0.4, 0.7, 0.5]).map(value => value * 100);
            control.style = `position:fixed; left:${{left}}%; top:${{top}}%;
                width:${{right - left}}%; height:${{bottom - top}}%; font-size:20px`;
            control.textContent = 'Next';
            control.onclick = () => show(index + 1);
            document.body.replaceChildren(control);
            if (!box) control.focus();
        }}
        show(0)</script>"
    )
}

#[test]
fn diagnosis_fixes_a_replay_on_chromium() {
    let chromium = Chromium::start(Size::new(600, 400), 2.0, &create_page());
    let directory = TestDirectory::new();
    let session = Session {
        directory: &directory,
        device: format!("cdp:{}", chromium.debugging_url()),
        show_first_screen: &|| chromium.show(&create_page()),
    };
    let result = session.check_diagnosis_fixes_replay();
    assert_eq!(chromium.evaluate("document.querySelector('input').value"), TYPED_TEXT);
    assert_eq!(result["steps"][0]["sent"], json!([300, 240]));
    let recorded_step = &support::json_lines_file(directory.path("sent/trace.jsonl"))[0];
    assert_eq!(support::from::<[f64; 2]>(&result["steps"][0]["executed"]), [300.0, 240.0]);
    assert!(recorded_step["instruction"].as_str().unwrap().contains("Next"), "{recorded_step}");
}

fn create_rig_screens() -> Map<String, Value> {
    let create_screen = |(index, color): (usize, &&str)| {
        let button = BUTTON_CENTERS.get(index).map(|center| {
            let next_screen = format!("screen{}", index + 1);
            let fraction = get_button_fractions(*center);
            json!({"id": "next", "text": "Next", "fraction": fraction, "goto": next_screen})
        });
        (format!("screen{index}"), json!({"color": color, "buttons": button.as_slice()}))
    };
    SCREEN_COLORS.iter().enumerate().map(create_screen).collect()
}

#[test]
fn diagnosis_fixes_a_replay_on_android() {
    run_on_newest_sdk(|rig| {
        rig.set_state("screens.json", json!(create_rig_screens()).to_string());
        let show_first_screen = || rig.set_state("screen", "screen0");
        show_first_screen();
        let listing = rig.run_device("list").json();
        let session = Session {
            directory: &rig.directory,
            device: format!("adb:{}", listing[0]["serial"].as_str().unwrap()),
            show_first_screen: &show_first_screen,
        };
        session.check_diagnosis_fixes_replay();
        assert_eq!(rig.read_input_field("typed").last().unwrap(), TYPED_TEXT);
    });
}
