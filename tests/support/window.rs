//! Drives the window through its accessibility labels, with no display.

use std::{path::Path, sync::Arc};

use egui::{Event, Key, Modifiers, OutputCommand, PointerButton, Pos2, Vec2, accesskit::Role};
use egui_kittest::{
    Harness, Node,
    kittest::{NodeT, Queryable},
};
use tapscope::{
    analysis::ScoredStep,
    app::{Application, workflow::OpenRequest},
    device::{DeviceProvider, FakeProvider},
    gui::App,
    store::Store,
};

use super::{TestDirectory, wait_until};

const WINDOW_SIZE: [f32; 2] = [1440.0, 1200.0];
/// The number of consecutive frames with no running task after which the window is idle.
const IDLE_FRAME_COUNT: usize = 3;
/// The canvas's margin around a fitted image, summed over both sides, in points.
const CANVAS_MARGIN: f32 = 28.0;
/// The largest scale at which the canvas fits an image.
const MAX_FIT_SCALE: f32 = 2.0;

pub struct Window {
    pub harness: Harness<'static, App>,
    /// The text that was last copied to the clipboard.
    pub copied_text: String,
    pub has_copied_image: bool,
}

impl Window {
    pub fn open(directory: &TestDirectory, paths: &[&Path]) -> Self {
        Self::launch(directory, OpenRequest::from_paths(paths.iter().map(Into::into).collect()))
    }

    /// Opens a window that has no device.
    pub fn launch(directory: &TestDirectory, request: OpenRequest) -> Self {
        Self::launch_with_devices(directory, request, Arc::new(FakeProvider::new([])))
    }

    pub fn launch_with_devices(
        directory: &TestDirectory,
        request: OpenRequest,
        device_provider: Arc<dyn DeviceProvider>,
    ) -> Self {
        let app = App::new(request, Store { directory: directory.path(".data") }, device_provider);
        let harness = Harness::builder()
            .with_size(WINDOW_SIZE)
            .allow_missing_glyphs()
            .build_eframe(|creation| app.attach(&creation.egui_ctx));
        let mut window = Self { harness, copied_text: String::new(), has_copied_image: false };
        window.run_until_idle();
        window
    }

    pub fn app(&self) -> &Application {
        self.harness.state().application()
    }

    pub fn is_busy(&self) -> bool {
        self.harness.state().is_busy()
    }

    pub fn selected_step(&self) -> ScoredStep<'_> {
        self.app().scored_run().scored_step(self.app().selected_index().unwrap())
    }

    pub fn hit_count(&self) -> usize {
        self.app().scored_run().counts().hits
    }

    fn run_frame(&mut self) {
        self.harness.step();
        for command in &self.harness.output().platform_output.commands {
            match command {
                OutputCommand::CopyText(text) => self.copied_text.clone_from(text),
                OutputCommand::CopyImage(_) => self.has_copied_image = true,
                _ => {}
            }
        }
    }

    pub fn run_until_idle(&mut self) {
        let mut idle_frame_count = 0;
        wait_until("the window is idle", || {
            self.run_frame();
            idle_frame_count = if self.is_busy() { 0 } else { idle_frame_count + 1 };
            idle_frame_count >= IDLE_FRAME_COUNT
        });
    }

    /// Runs frames until `condition` holds, and then until the window is idle.
    #[track_caller]
    pub fn wait_until(&mut self, description: &str, condition: impl Fn(&Self) -> bool) {
        self.run_frames_until(description, condition);
        self.run_until_idle();
    }

    #[track_caller]
    pub fn run_frames_until(&mut self, description: &str, condition: impl Fn(&Self) -> bool) {
        wait_until(description, || {
            self.run_frame();
            condition(self)
        });
    }

    /// Whether any label contains `text`.
    pub fn has_text(&self, text: &str) -> bool {
        self.harness.query_all_by_label_contains(text).next().is_some()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) {
        self.wait_until(text, |window| window.has_text(text));
    }

    #[track_caller]
    pub fn assert_text(&self, text: &str) {
        assert!(self.has_text(text), "no label contains {text:?}");
    }

    #[track_caller]
    pub fn assert_no_text(&self, text: &str) {
        assert!(!self.has_text(text), "a label contains {text:?}");
    }

    /// Asserts that the text that was last copied contains `expected`.
    #[track_caller]
    pub fn assert_copied(&self, expected: &str) {
        let actual = &self.copied_text;
        assert!(actual.contains(expected), "expected {expected:?} in the copied text: {actual}");
    }

    /// Clicks the topmost control whose label equals `label`, or else contains it.
    #[track_caller]
    pub fn click(&mut self, label: &str) {
        self.start_click(label);
        self.run_until_idle();
    }

    /// Like [`Self::click`], with no wait for the work that the click starts.
    #[track_caller]
    pub fn start_click(&mut self, label: &str) {
        let control = self
            .harness
            .query_all_by_label(label)
            .next_back()
            .or_else(|| self.harness.query_all_by_label_contains(label).next_back());
        let Some(control) = control else { panic!("no label contains {label:?}") };
        control.click();
    }

    #[track_caller]
    pub fn click_each(&mut self, labels: &[&str]) {
        for label in labels {
            self.click(label);
        }
    }

    pub fn press_key(&mut self, key: Key) {
        self.press_shortcut(Modifiers::NONE, key);
    }

    pub fn press_shortcut(&mut self, modifiers: Modifiers, key: Key) {
        self.harness.key_press_modifiers(modifiers, key);
        self.run_until_idle();
    }

    pub fn send_event(&mut self, event: Event) {
        self.harness.event(event);
        self.run_until_idle();
    }

    /// Replaces the text of the field with `label`.
    #[track_caller]
    pub fn fill(&mut self, label: &str, text: &str) {
        let is_text_field = |node: &Node| {
            let role = node.accesskit_node().role();
            matches!(role, Role::TextInput | Role::MultilineTextInput | Role::PasswordInput)
        };
        let Some(field) = self.harness.query_all_by_label(label).find(is_text_field) else {
            panic!("no text field has the label {label:?}");
        };
        field.focus();
        self.run_until_idle();
        self.press_shortcut(Modifiers::COMMAND, Key::A);
        self.send_event(Event::Text(text.into()));
    }

    /// Replaces the text of the field with `label`, and presses Enter.
    #[track_caller]
    pub fn submit(&mut self, label: &str, text: &str) {
        self.fill(label, text);
        self.press_key(Key::Enter);
    }

    /// The window position of `pixel`, in an image of `size` that is fitted to the canvas `label`.
    pub fn screen_position_on(&self, label: &str, size: [f32; 2], pixel: [f32; 2]) -> Pos2 {
        let canvas = self.harness.get_by_label(label).rect();
        let size = Vec2::from(size);
        let available_size = canvas.size() - Vec2::splat(CANVAS_MARGIN);
        let scale = (available_size / size).min_elem().min(MAX_FIT_SCALE);
        canvas.center() + (Vec2::from(pixel) - size / 2.0) * scale
    }

    /// The window position of `pixel` of the selected step's screenshot.
    pub fn screen_position(&self, pixel: [f32; 2]) -> Pos2 {
        let size = self.selected_step().step.size.unwrap().to_f64_array().map(|side| side as f32);
        self.screen_position_on("Screenshot", size, pixel)
    }

    /// Presses the primary button at `start` and releases it at `end`. Equal positions are a click.
    pub fn drag_pointer(&mut self, start: Pos2, end: Pos2) {
        let create_button_event = |pos, pressed| Event::PointerButton {
            pos,
            button: PointerButton::Primary,
            pressed,
            modifiers: Modifiers::NONE,
        };
        self.harness.event(Event::PointerMoved(start));
        self.harness.event(create_button_event(start, true));
        if start != end {
            self.harness.event(Event::PointerMoved(start.lerp(end, 0.5)));
            self.harness.event(Event::PointerMoved(end));
        }
        self.send_event(create_button_event(end, false));
    }

    pub fn click_position(&mut self, position: Pos2) {
        self.drag_pointer(position, position);
    }

    /// Drags between two pixels of the selected step's screenshot.
    pub fn drag_pixels(&mut self, start: [f32; 2], end: [f32; 2]) {
        self.drag_pointer(self.screen_position(start), self.screen_position(end));
    }

    pub fn click_pixel(&mut self, pixel: [f32; 2]) {
        self.click_position(self.screen_position(pixel));
    }
}
