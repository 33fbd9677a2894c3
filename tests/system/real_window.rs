//! The real window under Xvfb, driven by xdotool.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::json;
use tapscope::overlay::Role;

use crate::{
    rig::run_on_newest_sdk,
    support::{CommandOutput, TestDirectory, create_png, wait_until},
};

/// Without a socket file, servers in different network namespaces cannot collide.
const XVFB_ARGUMENTS: &str =
    "-displayfd 1 -nolisten tcp -nolisten unix -screen 0 1440x900x24 -fbdir .";
const WHITE: [u8; 3] = [255; 3];
/// Fewer pixels than the outline of any target in these tests.
const MIN_TARGET_PIXEL_COUNT: usize = 50;
/// Bounds of the Settings button on the rig's home screen.
const SETTINGS_BOX: [u32; 4] = [108, 480, 972, 720];

/// Kills its process with SIGKILL when dropped.
struct ChildGuard(Child);

impl ChildGuard {
    fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            eprintln!("cannot stop process {}: {error}", self.0.id());
        }
    }
}

/// tapscope running on a private X server.
struct XSession<'a> {
    directory: &'a TestDirectory,
    display: String,
    // Fields drop in order, so the client is killed before its server.
    _tapscope: ChildGuard,
    _server: ChildGuard,
}

impl<'a> XSession<'a> {
    fn start(directory: &'a TestDirectory, arguments: &str) -> Self {
        let mut server = ChildGuard::spawn(
            directory
                .program("Xvfb")
                .args(XVFB_ARGUMENTS.split(' '))
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        );
        let mut server_output = BufReader::new(server.0.stdout.take().unwrap()).lines();
        let display_number = server_output.next().expect("Xvfb exited at startup").unwrap();
        let display = format!(":{display_number}");
        let tapscope = ChildGuard::spawn(
            directory.command(arguments).env("DISPLAY", &display).env_remove("WAYLAND_DISPLAY"),
        );
        let session = Self { directory, display, _tapscope: tapscope, _server: server };
        wait_until("the window opens", || {
            let arguments = "search --onlyvisible --name tapscope windowfocus --sync";
            session.run_xdotool(arguments).status == 0
        });
        session
    }

    fn create_command(&self, program: &str, arguments: &str) -> Command {
        let mut command = self.directory.program(program);
        command.args(arguments.split(' ')).env("DISPLAY", &self.display);
        command
    }

    fn run_xdotool(&self, arguments: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.create_command("xdotool", arguments), b"")
    }

    /// Pastes a file's content. The returned process owns the clipboard and must outlive the paste.
    fn paste_file(&self, file_name: &str, target_type: &str) -> ChildGuard {
        let arguments = format!("-quiet -selection clipboard -t {target_type} {file_name}");
        let clipboard_owner =
            ChildGuard::spawn(self.create_command("xclip", &arguments).stderr(Stdio::null()));
        wait_until(&format!("the clipboard offers {target_type}"), || {
            let mut command = self.create_command("xclip", "-o -selection clipboard -t TARGETS");
            CommandOutput::capture(&mut command, b"").stdout.contains(target_type)
        });
        self.run_xdotool("key ctrl+v");
        clipboard_owner
    }

    fn count_pixels(&self, [red, green, blue]: [u8; 3]) -> usize {
        // An XWD file: a header, then BGRX pixels.
        let framebuffer = fs::read(self.directory.path("Xvfb_screen0")).unwrap();
        let (_, pixels) = framebuffer.as_rchunks::<4>();
        pixels.iter().filter(|pixel| pixel[..3] == [blue, green, red]).count()
    }

    fn wait_for_color(&self, color: [u8; 3], min_pixel_count: usize) {
        wait_until(&format!("{min_pixel_count} pixels have the color {color:?}"), || {
            self.count_pixels(color) >= min_pixel_count
        });
    }

    fn wait_for_target(&self) {
        self.wait_for_color(Role::Target.color(), MIN_TARGET_PIXEL_COUNT);
    }

    fn wait_for_saved_annotation(&self, text: &str) {
        wait_until(&format!("a saved annotation contains {text:?}"), || {
            fs::read_to_string(self.directory.path(".data/marks.jsonl"))
                .is_ok_and(|journal| journal.contains(text))
        });
    }
}

#[test]
fn demo_is_rendered_and_an_annotation_survives_sigkill() {
    let directory = TestDirectory::new();
    let session = XSession::start(&directory, "--demo");
    wait_until("the first step is shown", || {
        session.run_xdotool("key ctrl+1 Home sleep 0.3");
        session.count_pixels(Role::Target.color()) >= MIN_TARGET_PIXEL_COUNT
    });
    session.wait_for_color(WHITE, 50_000);
    session.run_xdotool("key y");
    session.wait_for_saved_annotation("grid:1000");
    drop(session);
    assert_eq!(directory.run("score --demo --marks --json").json()["hits"], 11);
}

#[test]
fn screenshot_and_response_are_pasted() {
    let gray_level = 123;
    let directory = TestDirectory::new();
    directory.write("screenshot.png", create_png(1920, 1080, gray_level));
    directory.write("response.txt", "Action: click(800, 500)");
    let session = XSession::start(&directory, "");
    let _image_owner = session.paste_file("screenshot.png", "image/png");
    session.wait_for_color([gray_level; 3], 100_000);
    let _text_owner = session.paste_file("response.txt", "UTF8_STRING");
    session.wait_for_saved_annotation("click(800, 500)");
}

/// X11 transfers more than about 1 MB in segments.
#[test]
fn large_screenshot_is_pasted() {
    let mut random = fastrand::Rng::with_seed(1);
    let pixels = image::RgbaImage::from_fn(1920, 1080, |_, y| match y {
        ..540 => image::Rgba([123, 123, 123, 255]),
        _ => image::Rgba([random.u8(..), random.u8(..), random.u8(..), 255]),
    });
    let png = tapscope::support::encode_png(&pixels).unwrap();
    assert!(png.len() > 3 << 20, "the PNG has only {} bytes", png.len());
    let directory = TestDirectory::new();
    directory.write("screenshot.png", png);
    let session = XSession::start(&directory, "");
    let _owner = session.paste_file("screenshot.png", "image/png");
    session.wait_for_color([123; 3], 50_000);
}

#[test]
fn ctrl_enter_sends_the_selected_step() {
    run_on_newest_sdk(|rig| {
        rig.capture_home_screen();
        let step = json!({
            "image": "home.png",
            "reply": "click(500, 250)",
            "coord_scale": 1000,
            "box": SETTINGS_BOX,
        });
        rig.directory.write_lines("t.jsonl", &[step]);
        let session = XSession::start(&rig.directory, "t.jsonl");
        session.wait_for_target();
        // The first press finds the device. A later one sends, once the command is previewed.
        wait_until("the device receives the tap", || {
            session.run_xdotool("key ctrl+Return sleep 1");
            !rig.read_inputs().is_empty()
        });
        assert_eq!(rig.read_inputs(), ["tap 540 600"]);
        assert_eq!(rig.read_input_field("hit"), ["settings"]);
    });
}

#[test]
fn held_ctrl_enter_sends_nothing_even_across_a_focus_change() {
    run_on_newest_sdk(|rig| {
        rig.capture_home_screen();
        let step = json!({
            "image": "home.png", "point": [540, 600], "space": "pixels", "box": SETTINGS_BOX,
        });
        rig.directory.write_lines("t.jsonl", &[step]);
        let session = XSession::start(&rig.directory, "t.jsonl");
        session.wait_for_target();
        let window_id = session.run_xdotool("getwindowfocus").stdout.trim().to_owned();
        session.run_xdotool("sleep 1.5 keydown ctrl+Return sleep 3");
        // Window 0 is X11's `None`, which takes the focus from every window.
        session.run_xdotool("windowfocus 0 sleep 0.3");
        session.run_xdotool(&format!("windowfocus {window_id} sleep 3 keyup ctrl+Return"));
        rig.assert_no_input();
        session.run_xdotool("sleep 0.5 key ctrl+Return");
        wait_until("a new key press sends the tap", || rig.read_inputs() == ["tap 540 600"]);
    });
}
