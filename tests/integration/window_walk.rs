//! A seeded random walk through the window.

use std::path::Path;

use egui::{Event, Key, Modifiers, vec2};
use egui_kittest::kittest::Queryable;
use tapscope::{
    import::DEMO,
    store::{AnnotationStore, Store},
};

use crate::support::{TestDirectory, fixture_path, window::Window};

/// None of these keys, or of `LABELS`, uses a device, an endpoint or a file dialog.
const KEYS: &[Key] = &[
    Key::ArrowRight,
    Key::ArrowLeft,
    Key::Home,
    Key::End,
    Key::N,
    Key::Y,
    Key::T,
    Key::B,
    Key::K,
    Key::P,
    Key::W,
    Key::V,
    Key::F,
    Key::Num1,
    Key::M,
    Key::A,
    Key::E,
    Key::C,
    Key::U,
    Key::O,
    Key::X,
    Key::J,
    Key::Z,
    Key::PageDown,
    Key::Delete,
    Key::Questionmark,
    Key::Escape,
];
const LABELS: &[&str] = &[
    "Inspect",
    "Calibrate",
    "Sort by error",
    "Use this fit",
    "Fit an offset",
    "Exclude this sample",
    "Other explanations",
    "Raw record",
    "Aiden's device chain",
    "Go back to the trace's space",
    "The element is not on the screen",
    "Apply",
];
const COORD_SCALES: &[&str] = &["0", "1", "1000", "0.001", "999999"];
const ACTION_COUNT: usize = 70;
/// A walk that reaches no more states than this does not exercise undo.
const MIN_STATE_COUNT: usize = 5;
/// Keeps the pointer off the splitters around the canvas, in points.
const CANVAS_INSET: f32 = 8.0;
/// The fraction of the canvas's height that the pointer stays in.
const CANVAS_HEIGHT_FRACTION: f32 = 0.8;

fn perform_random_action(window: &mut Window, random: &mut fastrand::Rng) {
    let canvas = window.harness.get_by_label("Screenshot").rect().shrink(CANVAS_INSET);
    let mut pick_position =
        || canvas.min + canvas.size() * vec2(random.f32(), CANVAS_HEIGHT_FRACTION * random.f32());
    let start = pick_position();
    let end = pick_position();
    match random.usize(..10) {
        0..=3 => window.press_key(*random.choice(KEYS).unwrap()),
        4 => window.click_position(start),
        5 => window.drag_pointer(start, end),
        6 => window.send_event(Event::Zoom(0.2 + 4.0 * random.f32())),
        7 => window.submit("coord_scale", random.choice(COORD_SCALES).unwrap()),
        _ => {
            let label = random.choice(LABELS).unwrap();
            if let Some(control) = window.harness.query_all_by_label(label).next() {
                control.click_accesskit();
            }
            window.run_until_idle();
        }
    }
    // An open dialog would capture the keys that follow.
    if window.has_text("Close") {
        window.press_key(Key::Escape);
    }
}

/// Asserts that a random walk does not panic, is stored, and is undone and redone state by state.
fn assert_walk_is_reversible(run_path: &Path, seed: u64) {
    let directory = TestDirectory::new();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut window = Window::open(&directory, &[run_path]);
    window.click("Inspect");
    let get_annotations = |window: &Window| window.app().scored_run().annotations.clone();
    let mut states = vec![get_annotations(&window)];
    for _ in 0..ACTION_COUNT {
        perform_random_action(&mut window, &mut random);
        states.push(get_annotations(&window));
    }
    states.dedup();
    assert!(states.len() > MIN_STATE_COUNT, "the walk reached only {} states", states.len());
    let (final_state, earlier_states) = states.split_last().unwrap();

    let mut store = AnnotationStore::new(Store { directory: directory.path(".data") });
    let stored = store.load(window.app().scored_run().imported_run());
    assert_eq!(stored.content, **final_state, "stored annotations");

    for (index, expected) in earlier_states.iter().enumerate().rev() {
        window.press_shortcut(Modifiers::COMMAND, Key::Z);
        assert_eq!(get_annotations(&window), *expected, "after undoing to state {index}");
    }
    for _ in earlier_states {
        window.press_shortcut(Modifiers::COMMAND | Modifiers::SHIFT, Key::Z);
    }
    assert_eq!(get_annotations(&window), *final_state, "after redoing every change");
}

#[test]
fn walk_through_the_demo_is_reversible() {
    assert_walk_is_reversible(Path::new(DEMO), 1);
}

#[test]
fn walk_through_an_openapps_run_is_reversible() {
    assert_walk_is_reversible(&fixture_path("samples/openapps-run"), 2);
}

#[test]
fn walk_through_an_aiden_episode_is_reversible() {
    assert_walk_is_reversible(&fixture_path("samples/aiden-episode"), 3);
}
