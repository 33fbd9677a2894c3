//! The window, driven by its labels and keys.

mod accessibility;
mod calibration;
mod comparison;
mod diagnosis;
mod endpoints;
mod evidence;
mod gallery;
mod layout;
mod log;
mod mapping;
mod navigation;
mod opening;
mod spaces;
mod targets;
mod triage;

use crate::support::{TestDirectory, fixture_path, get_grounding_run_path, window::Window};

fn open_grounding_run(directory: &TestDirectory) -> Window {
    Window::open(directory, &[&get_grounding_run_path()])
}

/// Opens the run `name` of `tests/fixtures/samples` in the Inspect view.
fn open_sample(directory: &TestDirectory, name: &str) -> Window {
    let mut window = Window::open(directory, &[&fixture_path("samples").join(name)]);
    window.click("Inspect");
    window
}
